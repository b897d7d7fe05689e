//! The state of one attempt. The other files of the engine are its methods.

use super::allowance::Allowance;
use super::inputs::{Inputs, Thread};
use super::refuter::{Bounds, Refuter};
use super::stop::Stop;
use crate::Image;
use crate::explore::cause::Cause;
use crate::explore::evidence::Evidence;
use crate::explore::evidence::seen::Seen;
use crate::explore::evidence::survey::Survey;
use crate::explore::learn::{Learner, returns};
use crate::explore::paths::graph::{Body, Graph};
use crate::explore::paths::marks::MarkId;
use crate::explore::paths::state::Path;
use crate::explore::paths::symbols::Symbols;
use crate::explore::plan::{Choice, Plan};
use crate::explore::request::Request;
use crate::ir::{Action, BlockId, Callee, Effect, Terms, Value};
use crate::memory::Extents;
use crate::types::Abi;
use crate::x86::Slot;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// An interpreter reads the same few thousand places again and again. A prime spreads tables of any stride.
pub(super) const RECENT_ACCESSES: usize = 2039;

/// An attempt that has run this long is looked at for lessons that would make it void, and again each time it doubles.
const FIRST_REVIEW: u64 = 1 << 14;

pub struct Engine<'a> {
    pub(super) request: &'a Request<'a>,
    pub(super) image: &'a Image,
    pub(super) abi: Abi,
    pub(super) bits: u8,
    pub(super) plan: &'a Plan,
    pub survey: Survey,
    pub(super) progress: &'a mut dyn FnMut(u64, usize),
    pub allowance: Allowance,
    /// With a cause, every path ends at once.
    pub given_up: Option<Cause>,
    /// The lessons that have made this attempt void while it ran.
    pub restart: Option<(Learner, Vec<Choice>)>,

    /// The count of instructions as this attempt began, and at which to look for an interpreter's state next.
    pub(super) first_step: u64,
    pub(super) next_review: u64,

    pub(super) terms: Terms,
    pub(super) symbols: Symbols,
    pub(super) graph: Graph,
    pub seen: Seen,
    pub(super) inputs: Inputs,
    pub(super) thread: Thread,
    pub(super) callees: Vec<Callee>,
    /// What each call, by its address and callee, leaves in the registers that it clobbers.
    pub(super) clobbered: FxHashMap<(u64, String), FxHashMap<Slot, Value>>,
    /// What calls leave in the second result register.
    pub(super) second_results: FxHashSet<Value>,
    /// Those of them that the callee's code shows to be left-overs.
    pub(super) unset_results: FxHashSet<Value>,
    /// Of the call being made: the argument that its result may point into.
    pub(super) returns_into: Option<usize>,
    /// The results of callees that are declared to return a floating-point number.
    pub(super) float_results: FxHashSet<Value>,
    /// For each call with no prototype: where it returns to, and what it leaves in `rax` and the halves of `xmm0`.
    pub(super) guessed_results: Vec<(u64, [Value; 3])>,
    /// The upper halves of the registers that may hold arguments, while they are taken to be undefined.
    pub(super) upper_arguments: Vec<Value>,
    /// And those of callees' floating-point results.
    pub(super) upper_results: Vec<Value>,
    pub(super) allocations: super::stack::Allocations,
    /// The return address that signal handlers are given.
    pub(super) handler_return: Value,
    /// Symbols of writable data that are not presumed yet, which the next opcode may show to be operands.
    pub(super) recent_reads: Vec<Value>,
    /// The reads that have just been presumed to give the current instruction an address.
    pub(super) addressed_by: Vec<u64>,
    /// Conditions that the prover was already asked about.
    pub(super) proved: FxHashMap<Value, Option<bool>>,
    pub(super) branch_refuter: Refuter,
    pub(super) bounds: Bounds,
    /// What the e-graph made of each term that it was given.
    pub(super) simplified: FxHashMap<Value, Value>,
    pub(super) hindsight: super::hindsight::Hindsight,
    pub(super) tried_joins: FxHashSet<MarkId>,

    /// The block being run, and its path so far.
    pub(super) block: BlockId,
    pub(super) path: Path,
    pub(super) body: Body,
    pub(super) cursor: Cursor,
    /// For some addresses and widths, whether they are tracked.
    pub(super) recently_tracked: Vec<std::cell::Cell<(u64, u8, Option<bool>)>>,
}

/// The known text that a whole program's block printed last, and the effects that do it.
pub struct Printing {
    pub sink: Sink,
    pub text: Vec<u8>,
    pub effects: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sink {
    Stream(usize),
    Descriptor(u64),
}

/// Where in its block the engine is.
#[derive(Default)]
pub struct Cursor {
    /// Why the current instruction was interrupted.
    pub stop: Option<Stop>,
    /// Whether the current instruction names its memory operand's address outright.
    pub has_fixed_address: bool,
    /// The instruction is being finished or resumed, so its marks have been dealt with.
    pub is_quiet: bool,
    /// The last fetch from the image, and whether no path had made it before.
    pub fetch: Option<MarkId>,
    pub is_fetch_new: bool,
    /// Executable bytes that some path stored to, and whether the current instruction did.
    pub written_code: Extents,
    pub wrote_code: bool,
    /// What the e-graph has replaced in this block.
    pub substituted: FxHashSet<Value>,
    /// The address that the current instruction has asked to have replaced. It may be one that it makes itself.
    pub decided: Option<Value>,
    /// The stack pointer as the current run of instructions began.
    pub stack_pointer: Option<Value>,
    /// How many branches of this block were not constant, and yet could go only one way.
    pub decided_branches: u32,
    pub printing: Option<Printing>,
    pub next_look: u64,
    pub next_report: u64,
}

impl<'a> Engine<'a> {
    /// `progress` is told the instructions run and the blocks alive.
    pub fn new(
        request: &'a Request<'a>,
        plan: &'a Plan,
        survey: Survey,
        progress: &'a mut dyn FnMut(u64, usize),
    ) -> Engine<'a> {
        let (mut terms, mut symbols, bits) = (Terms::default(), Symbols::default(), request.image.bits());
        Engine {
            request,
            image: request.image,
            abi: request.types.abi(),
            bits,
            plan,
            first_step: survey.steps,
            next_review: survey.steps + FIRST_REVIEW,
            survey,
            progress,
            allowance: Allowance::of(request),
            given_up: None,
            restart: None,
            inputs: Inputs::new(&mut terms, &mut symbols, request.boundary, bits),
            thread: Thread::new(&mut terms, &mut symbols, bits),
            terms,
            symbols,
            graph: Graph::default(),
            seen: Seen::default(),
            callees: Vec::new(),
            clobbered: FxHashMap::default(),
            recently_tracked: vec![Default::default(); RECENT_ACCESSES],
            second_results: FxHashSet::default(),
            unset_results: FxHashSet::default(),
            returns_into: None,
            float_results: FxHashSet::default(),
            upper_arguments: Vec::new(),
            upper_results: Vec::new(),
            guessed_results: Vec::new(),
            allocations: Default::default(),
            handler_return: Value::ABSENT,
            recent_reads: Vec::new(),
            addressed_by: Vec::new(),
            proved: FxHashMap::default(),
            branch_refuter: Refuter::default(),
            bounds: Bounds::default(),
            simplified: FxHashMap::default(),
            hindsight: Default::default(),
            tried_joins: FxHashSet::default(),
            block: BlockId(0),
            path: Path::default(),
            body: Body::default(),
            cursor: Cursor::default(),
        }
    }

    #[inline]
    pub fn evidence(&self) -> Evidence<'_> {
        let Engine { image, plan, survey, terms, symbols, graph, seen, .. } = self;
        let (sp, dispatched) = (self.inputs.sp, &self.path.dispatched);
        Evidence { image, plan, survey, terms, symbols, graph, seen, sp, dispatched }
    }

    /// Why no path may go on, if a limit has been passed.
    pub fn exhausted(&self) -> Option<Cause> {
        let limits = self.request.limits;
        if returns::is_suspected(self.plan, &self.survey) {
            return Some(Cause::Postponed);
        }
        let (what, limit, option) = if self.allowance.is_out_of_steps(self.request, &self.survey) {
            ("instructions", limits.steps, "steps")
        } else if self.terms.count() > limits.terms {
            ("terms", limits.terms as u64, "terms")
        } else if self.graph.live() > limits.blocks || self.survey.runs > self.allowance.runs {
            ("blocks", limits.blocks as u64, "blocks")
        } else {
            return self.given_up.clone();
        };
        Some(Cause::Limit { limit, what, option })
    }

    pub(super) fn report_progress(&mut self) {
        (self.progress)(self.survey.steps, self.graph.live());
    }

    pub(super) fn emit(&mut self, action: Action) {
        self.body.effects.push(Effect { action, origin: self.terms.origin });
    }

    pub(super) fn pointer(&self, address: u64) -> Value {
        Value::constant(address, self.bits)
    }

    /// The bytes in a pointer.
    pub(super) fn word(&self) -> u64 {
        u64::from(self.bits / 8)
    }

    /// Whether `value` is a constant or a constant distance from the stack pointer.
    pub(super) fn is_settled(&self, value: Value) -> bool {
        value.is_constant() || value.base() == self.inputs.sp
    }

    #[inline]
    pub(super) fn is_tracked(&self, address: u64) -> bool {
        self.plan.is_tracked(self.image, address)
    }

    /// Whether `base` is a parameter whose object no other pointer reaches.
    pub(super) fn is_isolated(&self, base: Value) -> bool {
        self.plan.isolated.iter().any(|&index| self.inputs.parameters[index] == base)
    }
}
