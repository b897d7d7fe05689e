//! One lift from start to end: options in, a function and its report out.

mod infer;
mod interface;
mod output;

use crate::check::{self, Runs, Subject};
use crate::explore::{Class, Lesson, Plan, Reason, Request, Trail, explore};
use crate::ir::{Argument, Exit, Function, Module};
use crate::memory::Extents;
use crate::types::{Abi, Signature, Types};
use crate::{Error, Image, NativeBlock, Options, Report, Unresolved, Verdict, passes, startup};
use serde::Serialize;
use std::collections::BTreeSet;

#[cfg(any(target_arch = "wasm32", test))]
pub(crate) use interface::parse_value;

/// A recovered function, with what is known of it.
pub struct Lifted {
    pub(crate) module: Module,
    /// One for each function of the module.
    pub(crate) signatures: Vec<Signature>,
    pub(crate) types: Types,
    pub(crate) report: Report,
    /// The memory that was lifted from: the file's, or what start-up left.
    pub(crate) image: Image,
    /// What `--private` named, and start-up's heap.
    pub(crate) private: Vec<std::ops::Range<u64>>,
    /// For each parameter, the value that `--arg` gave it.
    pub(crate) fixed_arguments: Vec<Option<u64>>,
    native: Trail,
    pinned: Extents,
    check_steps: u64,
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
        let fills = report.assumptions.iter().any(|assumption| assumption.kind == "fills");
        let carried_out = crate::explore::FILLS.iter().filter(|_| fills).map(|&name| name.to_owned()).collect();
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
    let address = image.resolve(&options.at)?;
    let abi = Abi::of(image);
    let types = Types::parse_within(options.types.as_deref(), abi, options.limits.nesting)?;
    let symbol = image.symbol_at(address).filter(|symbol| symbol.address == address);
    let declared = match &options.signature {
        Some(text) => Some(types.signature(text)?),
        None => symbol.and_then(|symbol| types.declared_function(&symbol.name)?.ok()),
    };
    let name = symbol.map_or_else(|| format!("sub_{address:x}"), |symbol| symbol.name.clone());
    let boundary = interface::boundary(name, address, declared, abi, &options.arguments)?;
    let mut plan = Plan::default();
    for name in &options.keep_calls {
        plan.learn(Lesson::KeepCall(image.resolve(name)?), Reason::Asked);
    }
    let mut private = options.private.iter().map(|text| image.regions(text)).collect::<Result<Vec<_>, _>>()?.concat();
    let mut report = Report::default();

    let (memory, started) = if options.startup {
        progress(Progress { phase: Phase::Startup, steps: 0, blocks: 0 });
        let started = startup::run(image, address, &options.argv, options.limits.startup_steps);
        (report.assumptions, report.startup_steps) = (started.assumptions(), started.steps);
        private.push(started.heap);
        for range in &started.written {
            plan.learn(Lesson::Memory(range.clone(), Class::Constant), Reason::WrittenByStartup);
        }
        (started.image, Some(started.written.into_iter().collect()))
    } else {
        (image.clone(), None)
    };
    for range in &private {
        plan.learn(Lesson::Memory(range.clone(), Class::Private), Reason::Asked);
    }
    let request = Request { image: &memory, types: &types, boundary: &boundary, started, limits: &options.limits };
    progress(Progress { phase: Phase::Explore, steps: 0, blocks: 0 });
    let mut explored =
        explore(&request, plan, &mut |steps, blocks| progress(Progress { phase: Phase::Explore, steps, blocks }));

    progress(Progress { phase: Phase::Simplify, steps: explored.steps, blocks: explored.flow.blocks.len() });
    let (signature, fixed_arguments) = match boundary.declared.clone() {
        Some(signature) => (signature, boundary.inputs.iter().map(|input| input.fixed).collect()),
        None => {
            let (draft, _) = passes::finish(explored.flow.clone(), &memory, &|| explored.native.mentions(&memory));
            infer::signature(&mut explored, &boundary, &draft, abi)
        }
    };
    let (function, assumptions) = passes::finish(explored.flow, &memory, &|| explored.native.mentions(&memory));
    report.assumptions.extend(explored.assumptions.into_iter().chain(assumptions));
    report.unresolved = unresolved(&function);
    report.advice = explored.advice;
    if !report.unresolved.is_empty() {
        report.advice.extend(explored.advice_if_partial);
    }
    (report.vm, report.steps) = (explored.vm, explored.steps);

    image.check_omitted()?;

    // One call of a slow VM takes about as long as lifting it did.
    let check_steps = options.limits.check_steps.saturating_add(2 * explored.steps);
    let (native, pinned) = (explored.native, explored.pinned);
    let mut lifted = Lifted {
        module: function.into(),
        signatures: vec![signature],
        types,
        report,
        image: memory,
        private,
        fixed_arguments,
        native,
        pinned,
        check_steps,
    };
    if !options.no_check {
        progress(Progress { phase: Phase::Check, steps: explored.steps, blocks: lifted.block_count() });
        lifted.report.check = Some(check::check(&lifted.subject(), check_steps));
    }
    Ok(lifted)
}

/// Read off the finished function, since simplifying may show that a stuck path is never taken.
fn unresolved(function: &Function) -> Vec<Unresolved> {
    let ends = function.blocks.iter().filter_map(|block| match &block.exit {
        Exit::Unresolved { address, cause } => Some(Unresolved { address: *address, cause: cause.clone() }),
        _ => None,
    });
    ends.collect::<BTreeSet<_>>().into_iter().collect()
}
