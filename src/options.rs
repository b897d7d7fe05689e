//! What the user asks of one lift. The command line, the page and links all carry this.

use crate::Invocation;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The settings of one lift. Text fields hold what the user typed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Options {
    /// The function: a hexadecimal address or a symbol.
    pub at: String,
    /// Lift the whole program instead, as a `main`. An argument of `?` is unknown, and so is standard input.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub program: bool,
    /// Lift from `at`, in the middle of a function, to where that leaves the VM. Registers are its inputs and outputs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub region: bool,
    /// The address at which a region ends instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// The name of the program's own file, which it is run by. A link or project has it with the file.
    #[serde(skip)]
    pub file_name: Option<String>,
    /// The files that the program can open, by the names that it uses.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Vec<u8>>,
    /// A C prototype. Without one, arguments are inferred from their use.
    pub signature: Option<String>,
    /// The text of a C header, for the signature, callees and fields.
    pub types: Option<String>,
    /// Fixed arguments, each as `NAME=VALUE`.
    pub arguments: Vec<String>,
    /// Memory that only the VM reads, each a section's name or `START-END`.
    pub private: Vec<String>,
    /// Writable memory that has its loaded value at every call, given like `private`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub constant: Vec<String>,
    /// Writable memory that is never frozen and never private, given like `private`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variable: Vec<String>,
    /// Internal functions that stay calls, each an address or a symbol.
    pub keep_calls: Vec<String>,
    /// Internal functions that are followed whatever that costs, each an address or a symbol.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub follow: Vec<String>,
    /// Every internal function that shows no protection stays a call.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_native_calls: bool,
    /// Run the program's start-up code first, even if the function does not seem to need it.
    pub startup: bool,
    /// Never run it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_startup: bool,
    /// The program's arguments for start-up, after its name.
    pub argv: Vec<String>,
    /// Skip comparing the result with the original.
    pub no_check: bool,
    /// Bounds on the work done.
    pub limits: Limits,
}

impl Options {
    /// What the program is given.
    pub(crate) fn invocation(&self) -> Invocation {
        let argv = self.argv.iter().map(|text| text.clone().into()).collect();
        let name = self.file_name.clone().unwrap_or(Invocation::default().name);
        Invocation { name, argv, files: self.files.clone(), stdin: Vec::new() }
    }

    /// How many instructions a packed file's loader may run: none if start-up is not to run.
    pub fn loader_steps(&self) -> u64 {
        if self.no_startup { 0 } else { self.limits.startup_steps.max(crate::LOADER_STEPS) }
    }

    /// The defaults, for the function at an address or symbol.
    pub fn at(function: impl Into<String>) -> Options {
        Options { at: function.into(), ..Options::default() }
    }
}

/// Bounds on the work of one lift. None depends on a clock, so a result is the same everywhere.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Limits {
    /// x86 instructions run while lifting.
    pub steps: u64,
    /// Terms made while lifting.
    pub terms: usize,
    /// Blocks alive while lifting.
    pub blocks: usize,
    /// x86 instructions run by start-up.
    pub startup_steps: u64,
    /// x86 instructions run by the self-check, beyond four times those run while lifting.
    pub check_steps: u64,
    /// Nesting in a header or signature. Raising it far needs a larger stack.
    pub nesting: usize,
}

/// The budget of a whole lift, for each instruction that it may run.
const EFFORT_PER_STEP: u64 = 18;
/// A limit of fewer instructions than this counts nothing else.
const FEWEST_WEIGHED_STEPS: u64 = 100_000_000;

impl Limits {
    /// The budget for all the work of a lift, its retries included, on the clock of [`crate::effort`].
    pub(crate) fn effort(&self) -> u64 {
        self.steps.max(FEWEST_WEIGHED_STEPS).saturating_mul(EFFORT_PER_STEP)
    }
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            steps: 1_000_000_000,
            terms: 4_000_000,
            blocks: 20_000,
            startup_steps: 50_000_000,
            check_steps: 50_000_000,
            nesting: 16,
        }
    }
}
