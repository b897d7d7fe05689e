//! One lift from start to end: options in, a function and its report out.

use crate::ir::{Block, Declarations, Exit, Function};
use crate::types::{Abi, Convention, Signature, Types};
use crate::{Error, Image, NativeBlock, Options, Report};
use serde::Serialize;

/// A recovered function, with what is known of it.
pub struct Lifted {
    pub(crate) function: Function,
    pub(crate) signature: Signature,
    pub(crate) types: Types,
    pub(crate) report: Report,
    /// The memory that was lifted from: the file's, or what start-up left.
    pub(crate) image: Image,
    /// What `--private` named.
    pub(crate) private: Vec<std::ops::Range<u64>>,
    /// For each parameter, the value that `--arg` gave it.
    pub(crate) fixed_arguments: Vec<Option<u64>>,
    native: Vec<NativeBlock>,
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
        self.native.clone()
    }

    /// Whether every path was followed to its end.
    pub fn is_complete(&self) -> bool {
        self.report.unresolved.is_empty()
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
    let types = Types::parse(options.types.as_deref(), Abi::of(image))?;
    let signature = match &options.signature {
        Some(text) => types.signature(text)?,
        None => Signature::untyped("f", Convention::default_for(types.abi()), Vec::new(), None),
    };
    progress(Progress { phase: Phase::Explore, steps: 0, blocks: 0 });
    let cause = "the explorer is not written yet".to_owned();
    let report = Report { unresolved: vec![crate::Unresolved { address, cause: cause.clone() }], ..Report::default() };
    let declarations = Declarations {
        name: signature.name.clone(),
        address,
        pointer_width: image.bits(),
        parameters: signature.parameters(),
        result: signature.result(),
        objects: Vec::new(),
        callees: Vec::new(),
    };
    let blocks = vec![Block { instructions: Vec::new(), exit: Exit::Unresolved { address, cause }, origin: address }];
    let function = Function { declarations, instructions: Vec::new(), blocks };
    let (image, private, fixed_arguments) = (image.clone(), Vec::new(), Vec::new());
    Ok(Lifted { function, signature, types, report, image, private, fixed_arguments, native: Vec::new() })
}
