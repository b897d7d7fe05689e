//! What a lift says about its own result.

use serde::Serialize;
use std::ops::Range;

/// How far a result can be trusted, and what was found on the way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// If the result is still an interpreter: the x86 address at which it chooses a handler.
    #[serde(serialize_with = "crate::hex::maybe")]
    pub interpreter: Option<u64>,
    /// Where lifting could not go on. The result is complete when there is none.
    pub unresolved: Vec<Unresolved>,
    /// Everything taken on trust.
    pub assumptions: Vec<Assumption>,
    /// What lifting decided, and why.
    pub choices: Vec<Choice>,
    /// Options that are likely to give a better result.
    pub advice: Vec<Advice>,
    /// What was found of the virtual machine.
    pub vm: VirtualMachine,
    /// x86 instructions run while lifting.
    pub steps: u64,
    /// x86 instructions run by start-up.
    pub startup_steps: u64,
    /// How the result compared with the original, unless that was skipped.
    pub check: Option<Check>,
}

/// What running the original and the result on the same inputs showed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Check {
    /// The outcome in a word.
    pub verdict: Verdict,
    /// The inputs on which both were compared.
    pub inputs: u32,
    /// How many of `edges` were taken on an input where both agreed.
    pub edges_covered: usize,
    /// The edges that leave a branch or a switch of the result.
    pub edges: usize,
    /// x86 instructions run.
    pub steps: u64,
    /// Why the check is inconclusive.
    pub cause: Option<String>,
    /// How it failed.
    pub mismatch: Option<Mismatch>,
    /// A call changed data that the result relies on, and no second call could be compared.
    #[serde(skip)]
    pub(crate) doubts_changes: bool,
}

/// The outcome of a [`Check`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Verdict {
    /// Both agreed on every input tried.
    Passed,
    /// They differ on some input: the result is wrong, or an assumption does not hold.
    Failed,
    /// No input ran to the end on both.
    Inconclusive,
}

/// An input on which the result is not the original.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Mismatch {
    /// The arguments, then the first values read from memory or returned by calls.
    pub input: String,
    /// What each did.
    pub difference: String,
    /// The assumption that the input breaks, if the check can tell.
    #[serde(skip)]
    pub(crate) broken: Option<crate::check::Broken>,
}

impl std::fmt::Display for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Check { inputs, edges_covered, edges, .. } = self;
        let inputs = match inputs {
            1 => "only 1 input, which shows little".to_owned(),
            _ => format!("{inputs} inputs"),
        };
        match (&self.mismatch, &self.cause) {
            (Some(Mismatch { input, difference, .. }), _) => write!(f, "with {input}: {difference}"),
            (_, Some(cause)) => write!(f, "inconclusive: {cause}"),
            _ if *edges == 0 => write!(f, "passed on {inputs}; there are no branches to cover"),
            _ => write!(f, "passed on {inputs}, covering {edges_covered} of {edges} edges"),
        }
    }
}

/// A path that ends before the function does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Unresolved {
    /// The x86 instruction where it ends.
    #[serde(serialize_with = "crate::hex::one")]
    pub address: u64,
    /// Why.
    pub cause: String,
    /// Under an interpreter, the address of the last byte code fetched.
    #[serde(rename = "byteCode", serialize_with = "crate::hex::maybe")]
    pub byte_code: Option<u64>,
    /// The followed calls that had not returned, the outermost first.
    #[serde(serialize_with = "crate::hex::all")]
    pub calls: Vec<u64>,
    /// The value that could not be bounded.
    pub expression: Option<String>,
}

impl Unresolved {
    pub(crate) fn new(address: u64, cause: String) -> Unresolved {
        Unresolved { address, cause, byte_code: None, calls: Vec::new(), expression: None }
    }
}

/// Something that lifting decided.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Choice {
    /// What was decided.
    pub text: String,
    /// Why.
    pub reason: String,
    /// The option that decides it the other way, if there is one.
    pub overrule: Option<Overrule>,
}

/// An option with its value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Overrule {
    /// As on the command line, such as `--variable`.
    pub option: &'static str,
    /// The text to give it.
    pub value: String,
}

/// Something that the result relies on and that was not proved.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Assumption {
    /// A stable name, explained in `docs/assumptions.md`.
    pub kind: &'static str,
    /// What exactly was assumed.
    pub text: String,
}

/// An option to try.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Advice {
    /// Lifting stopped on memory that the program's start-up code may fill in.
    Startup,
    /// The program opens a file that it was not given.
    File {
        /// As the program spells it.
        name: String,
    },
    /// This memory looks like the VM's scratch space.
    Private {
        /// The value for `--private`.
        memory: String,
    },
}

impl std::fmt::Display for Advice {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Advice::Startup => write!(f, "the function may need memory that start-up fills in: try --startup"),
            Advice::File { name } => write!(
                f,
                "the program opens {name:?}, which it was not given: supply it with --file {}=PATH",
                name.escape_debug()
            ),
            Advice::Private { memory } => {
                write!(f, "{memory} looks like the VM's scratch space: try --private {memory}")
            }
        }
    }
}

/// The interpreter, as far as lifting had to understand it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct VirtualMachine {
    /// Where its program counter lives, such as `rsi` or `[entry sp-0x10]`.
    pub program_counters: Vec<String>,
    /// The addresses of its byte code.
    #[serde(serialize_with = "crate::hex::ranges")]
    pub bytecode: Vec<Range<u64>>,
}

/// A straight run of x86 instructions that lifting went through.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NativeBlock {
    /// Each instruction's address and text.
    #[serde(serialize_with = "crate::hex::keyed")]
    pub instructions: Vec<(u64, String)>,
    /// The first addresses of the blocks that control went to.
    #[serde(serialize_with = "crate::hex::all")]
    pub successors: Vec<u64>,
}
