//! One lift from start to end: options in, a function and its report out.

mod callees;
mod choose;
mod infer;
mod interface;
mod interpreter;
mod missing;
mod once;
mod output;
mod program;
mod protections;
mod region;
mod replay;
mod retry;

use crate::check::{self, Runs, Subject};
use crate::explore::{Class, Lesson, Plan, Reason, Trail};
use crate::ir::{Argument, Module};
use crate::memory::Extents;
use crate::types::{Abi, Signature, Types};
use crate::{Error, Image, NativeBlock, Options, Report, Verdict};
use once::{Job, Leads};
use serde::Serialize;

#[cfg(any(target_arch = "wasm32", test))]
pub(crate) use interface::{parse_float, parse_value};

pub use choose::lift_likeliest;

/// A recovered function, with what is known of it.
pub struct Lifted {
    pub(crate) module: Module,
    /// One for each function of the module.
    pub(crate) signatures: Vec<Signature>,
    pub(crate) types: Types,
    pub(crate) report: Report,
    /// The memory that was lifted from: the file's, or what start-up left.
    pub(crate) image: Image,
    /// The memory whose stores are not effects.
    pub(crate) private: Vec<std::ops::Range<u64>>,
    /// For each parameter, the value that `--arg` gave it.
    pub(crate) fixed_arguments: Vec<Option<u64>>,
    native: Trail,
    pinned: Extents,
    links: Vec<std::ops::Range<i64>>,
    carried_out: Vec<String>,
    pub(crate) check_steps: u64,
    /// What the original does at its returns, whatever its signature says: see [`crate::explore::Explored`].
    pub(crate) popped_bytes: u64,
    pub(crate) changed_registers: u32,
    leads: Leads,
}

/// The stages of a lift, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Phase {
    /// Running the program's start-up code.
    Startup,
    /// Following every path of the function.
    Explore,
    /// Making the result small.
    Simplify,
    /// Comparing the result with the original.
    Check,
}

/// How far a lift has come. One is sent as each phase begins, and more while exploring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// The phase under way.
    pub phase: Phase,
    /// x86 instructions explored so far.
    pub steps: u64,
    /// Blocks found so far.
    pub blocks: usize,
}

impl Lifted {
    /// How far the result can be trusted.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The x86 code that lifting went through, the entry's block first.
    pub fn native_blocks(&self) -> Vec<NativeBlock> {
        self.native.blocks()
    }

    /// Whether every path was followed to its end.
    pub fn is_complete(&self) -> bool {
        self.report.unresolved.is_empty()
    }

    /// Whether the self-check found an input on which the result is not the original.
    pub fn failed_check(&self) -> bool {
        self.report.check.as_ref().is_some_and(|check| check.verdict == Verdict::Failed)
    }

    /// Runs the original and the recovered function, with one argument for each parameter. One that was fixed for the
    /// lift keeps that value. Nothing runs on the host: imports have the models that start-up uses.
    pub fn run(&self, arguments: &[Argument]) -> Result<Runs, Error> {
        let (given, wanted) = (arguments.len(), self.fixed_arguments.len());
        if given != wanted {
            let cause = format!("the function takes {wanted}");
            return Err(Error::BadOption { option: "number of arguments", value: given.to_string(), cause });
        }
        let runs = check::run(&self.subject(), arguments, self.check_steps);
        self.image.check_omitted().map(|()| runs)
    }

    pub(crate) fn subject(&self) -> Subject<'_> {
        let (function, signature) = (self.function(), self.signature());
        let Lifted { module, signatures, fixed_arguments, types, image, report, pinned, .. } = self;
        let carried_out = self.carried_out.clone();
        let private = self.private.iter().cloned().collect();
        Subject {
            module,
            signatures,
            function,
            signature,
            fixed_arguments,
            types,
            image,
            report,
            private,
            pinned,
            links: &self.links,
            carried_out,
        }
    }
}

/// Recovers the function that `options` name. A lift that stops early is a partial result, not an error.
pub fn lift(image: &Image, options: &Options) -> Result<Lifted, Error> {
    lift_with_progress(image, options, &mut |_| {})
}

/// [`lift`], telling `progress` how far it has come.
pub fn lift_with_progress(
    image: &Image,
    options: &Options,
    progress: &mut dyn FnMut(Progress),
) -> Result<Lifted, Error> {
    if options.program {
        return program::lift(image, options, progress);
    }
    let mut tell = |steps| progress(Progress { phase: Phase::Startup, steps, blocks: 0 });
    let image = &crate::unpack::opened(image, options.loader_steps(), &mut tell);
    let address = image.resolve(&options.at)?;
    let abi = Abi::of(image);
    let types = Types::parse_within(options.types.as_deref(), abi, options.limits.nesting)?;
    // Scripts count on a function that the file leaves unnamed being called by the address that they gave.
    let is_unnamed = image.listed().inferred_main == Some(address) && !["main", "WinMain"].contains(&options.at.trim());
    let symbol = (!is_unnamed).then(|| image.symbol_at(address)).flatten().filter(|symbol| symbol.address == address);
    types.check_needs(options.signature.as_deref().or(symbol.map(|symbol| &*symbol.name)).unwrap_or_default())?;
    let declared = match &options.signature {
        Some(text) => Some(types.signature(text)?),
        None => symbol.and_then(|symbol| types.declared_function(&symbol.name)?.ok()),
    };
    let name = symbol.map_or_else(|| format!("sub_{address:x}"), |symbol| symbol.name.clone());
    let mut boundary = interface::boundary(name, address, declared, abi, &options.arguments)?;
    interface::infer_second_result(&mut boundary, image, &types);
    let mut plan = Plan::default();
    for name in &options.keep_calls {
        plan.learn(Lesson::KeepCall(image.resolve(name)?), Reason::Asked);
    }
    for name in &options.follow {
        plan.learn(Lesson::Follow(image.resolve(name)?), Reason::Asked);
    }
    if options.keep_native_calls {
        plan.learn(Lesson::KeepNativeCalls, Reason::Asked);
    }
    let ranges = [
        (&options.private, Class::Private),
        (&options.constant, Class::Constant),
        (&options.variable, Class::Changing),
    ];
    for (texts, class) in ranges {
        for range in texts.iter().map(|text| image.regions(text)).collect::<Result<Vec<_>, _>>()?.concat() {
            plan.learn(Lesson::Memory(range, class), Reason::Asked);
        }
    }
    let is_replay = image.recorded_lift().is_some();
    let image = &if is_replay { image.clone() } else { protections::prepare(image, address, &mut plan) };
    let job = &mut Job::new(options, types, boundary, None, progress);
    crate::effort::within(options.limits.effort(), || match image.recorded_lift() {
        _ if options.region => region::lift(job, image, &plan),
        Some(record) => replay::lift(job, image, record, &plan),
        None => retry::best(job, image, &plan),
    })
}
