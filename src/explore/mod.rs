//! Partial evaluation of x86 code: from an entry point to a [`Flow`] that holds what depends on the inputs.
//!
//! A *pass* explores the whole function. Blocks run straight on while control is constant (`run`), fork
//! where it is not (`steer`), and meet again where their keys agree (`merge`). What belongs in a key is
//! learnt from the harm that a merge does (`blame`), and only the blocks concerned run again. A lesson
//! about memory, such as where byte code or a local array lies, changes what earlier loads meant: that
//! takes a new pass.

mod access;
mod blame;
mod bounds;
mod bytecode;
mod calls;
mod code;
mod cut;
mod entry;
mod fills;
mod findings;
mod graph;
mod joins;
mod liveness;
mod locals;
mod marks;
mod merge;
mod presume;
mod ranges;
mod refuter;
mod resolve;
mod run;
mod sightings;
mod signals;
mod state;
mod steer;
mod symbols;
mod thread;
mod verdict;

pub use code::Trail;
pub use entry::Interface;
pub use fills::FILLS;

use crate::ir::{BlockId, Callee, Flow, Terms, Value};
use crate::memory::Extents;
use crate::types::{Abi, Types};
use crate::{Advice, Assumption, Image, Limits, VirtualMachine};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// Passes after which no more lessons are taken, and the result is partial if it needed one.
const MOST_PASSES: u32 = 24;
/// Blocks run between two reports of progress.
const BLOCKS_PER_REPORT: u32 = 64;
/// How often a block may run, on average over the limit on blocks.
const RUNS_PER_BLOCK: usize = 10;
/// Blocks run between two looks for callees that are not worth following.
const BLOCKS_PER_REVIEW: u32 = 4096;

pub struct Request<'a> {
    pub image: &'a Image,
    pub types: &'a Types,
    pub interface: &'a Interface,
    pub private: Extents,
    pub kept_calls: BTreeSet<u64>,
    /// What start-up wrote, if it ran. Then the CPU is start-up's too.
    pub started: Option<Extents>,
    pub limits: &'a Limits,
}

pub struct Explored {
    pub flow: Flow,
    /// How many bytes of arguments the function removes from the stack.
    pub popped_bytes: u64,
    /// Whether any path leaves something of its own in the result register.
    pub returns_value: bool,
    pub assumptions: Vec<Assumption>,
    /// Writable memory whose value the result relies on, as data or as code.
    pub pinned: Extents,
    /// To give if the result stays partial, and in any case.
    pub advice_if_partial: Vec<Advice>,
    pub advice: Vec<Advice>,
    pub vm: VirtualMachine,
    pub native: Trail,
    pub steps: u64,
}

/// What one pass hands to the next. None of it refers to a term.
#[derive(Default)]
struct Lessons {
    code: code::Code,
    marks: marks::Marks,
    control: blame::Control,
    sightings: sightings::Sightings,
    /// Writable data whose value from the file is trusted, and data whose value is not.
    pinned: Extents,
    banned: Extents,
    /// Byte code, and the interpreter's own data. It is still read as symbols, unless it is pinned too.
    confirmed: Extents,
    /// The reads of it that are constants from the start, since they did harm as symbols, with their evidence.
    settled: FxHashMap<u64, bytecode::Read>,
    /// Frame positions and private addresses that are real memory, and whether any is reachable from outside.
    locals: Extents,
    exposed: Extents,
    frame_escapes: bool,
    kept_calls: BTreeSet<u64>,
    keeps_fills: bool,
    /// Signals whose handler is installed for the outside world, not for `raise`.
    real_signals: BTreeSet<u64>,
    passes: u32,
    runs: usize,
    steps: u64,
}

/// One pass.
struct Explorer<'a> {
    request: &'a Request<'a>,
    image: &'a Image,
    abi: Abi,
    bits: u8,
    lessons: Lessons,
    progress: &'a mut dyn FnMut(u64, usize),

    terms: Terms,
    symbols: symbols::Symbols,
    graph: graph::Graph,
    inputs: entry::Inputs,
    callees: Vec<Callee>,
    bytecode: bytecode::Bytecode,
    thread: thread::Thread,
    signals: signals::Signals,
    findings: findings::Findings,
    /// Symbols that have been given a constant for all their uses.
    presumed: FxHashMap<Value, Value>,
    /// Conditions that the prover was already asked about.
    verdicts: FxHashMap<Value, Option<bool>>,
    branch_refuter: refuter::Refuter,
    bounds: bounds::Bounds,
    /// What the e-graph made of each term that it was given.
    simplified: FxHashMap<Value, Value>,
    /// Every constant address stored to outside private memory, on any path.
    written: Extents,
    tried_joins: FxHashSet<marks::MarkId>,
    wants_new_pass: bool,

    /// The block being run, and its path so far.
    block: BlockId,
    path: state::Path,
    body: graph::Body,
    cursor: run::Cursor,
}

/// `progress` is told the instructions run and the blocks alive.
pub fn explore(request: &Request, progress: &mut dyn FnMut(u64, usize)) -> Explored {
    let mut lessons = Lessons { pinned: request.started.clone().unwrap_or_default(), ..Lessons::default() };
    lessons.kept_calls.clone_from(&request.kept_calls);
    loop {
        let mut explorer = Explorer::new(request, lessons, progress);
        if let Some(explored) = explorer.pass() {
            return explored;
        }
        lessons = explorer.lessons;
        lessons.passes += 1;
    }
}

impl<'a> Explorer<'a> {
    fn new(request: &'a Request, lessons: Lessons, progress: &'a mut dyn FnMut(u64, usize)) -> Explorer<'a> {
        let (mut terms, mut symbols) = (Terms::default(), symbols::Symbols::default());
        let (bits, bytecode) = (request.image.bits(), bytecode::Bytecode::knowing(lessons.settled.clone()));
        Explorer {
            request,
            image: request.image,
            abi: request.types.abi(),
            bits,
            lessons,
            progress,
            inputs: entry::Inputs::new(&mut terms, &mut symbols, request.interface, bits),
            thread: thread::Thread::new(&mut terms, &mut symbols, bits),
            terms,
            symbols,
            graph: graph::Graph::default(),
            callees: Vec::new(),
            bytecode,
            signals: signals::Signals::default(),
            findings: findings::Findings::default(),
            presumed: FxHashMap::default(),
            verdicts: FxHashMap::default(),
            branch_refuter: refuter::Refuter::default(),
            bounds: bounds::Bounds::default(),
            simplified: FxHashMap::default(),
            written: Extents::default(),
            tried_joins: FxHashSet::default(),
            wants_new_pass: false,
            block: BlockId(0),
            path: state::Path::default(),
            body: graph::Body::default(),
            cursor: run::Cursor::default(),
        }
    }

    /// The result, unless the pass learnt something that calls for another.
    fn pass(&mut self) -> Option<Explored> {
        let entry = self.entry_state();
        self.graph.add_block(graph::Start::Entry, None, entry, 0);
        self.run_waiting();
        if !self.wants_new_pass {
            self.review_bytecode();
            self.review_signals();
            self.review_fills();
        }
        while !self.wants_new_pass && self.exhausted().is_none() && self.join_tails() {
            self.run_waiting();
        }
        if self.wants_new_pass {
            return None;
        }
        self.review_bytecode();
        let live = self.liveness();
        self.review_operands(&live);
        if !self.wants_new_pass {
            self.review_locals(&live);
        }
        (!self.wants_new_pass).then(|| self.resolve(live))
    }

    fn run_waiting(&mut self) {
        let mut count = 0;
        while let Some(block) = self.graph.next_waiting().filter(|_| !self.wants_new_pass) {
            self.run_block(block);
            count += 1;
            self.lessons.runs += 1;
            if count % BLOCKS_PER_REVIEW == 0 {
                self.review_calls();
            }
            if count % BLOCKS_PER_REPORT == 0 {
                self.report_progress();
            }
        }
    }

    fn report_progress(&mut self) {
        (self.progress)(self.lessons.steps, self.graph.live());
    }

    /// Which limit has been passed, if any.
    fn exhausted(&self) -> Option<String> {
        let limits = self.request.limits;
        let (what, limit, option) = if self.lessons.steps >= limits.steps {
            ("instructions", limits.steps, "steps")
        } else if self.terms.count() > limits.terms {
            ("terms", limits.terms as u64, "terms")
        } else if self.graph.live().max(self.lessons.runs / RUNS_PER_BLOCK) > limits.blocks {
            ("blocks", limits.blocks as u64, "blocks")
        } else if self.lessons.passes >= MOST_PASSES {
            return Some(format!("the layout of memory was still changing after {MOST_PASSES} passes"));
        } else {
            return None;
        };
        Some(format!("the budget of {limit} {what} ran out (raise it with --max-{option})"))
    }

    fn pointer(&self, address: u64) -> Value {
        Value::constant(address, self.bits)
    }

    /// The bytes in a pointer.
    fn word(&self) -> u64 {
        u64::from(self.bits / 8)
    }

    /// Whether `value` is a constant or a constant distance from the stack pointer.
    fn is_settled(&self, value: Value) -> bool {
        value.is_constant() || value.base() == self.inputs.sp
    }
}
