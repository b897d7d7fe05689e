//! Runs the recovered function on one input, and notes what it reaches.

use super::broken::Divergence;
use super::coverage::Coverage;
use super::input::Input;
use super::moved::{Moved, Source};
use super::original::Original;
use super::setup::Setup;
use super::trace::Event;
use crate::effort::{self, Work};
use crate::emulate::{Process, fixed_cpu};
use crate::ir::{BlockId, Callee, Environment, Exit, InstructionId, Intrinsic, Kind, Stop, Storage, Target};
use crate::ir::{interpret, mask};
use crate::memory::Extents;
use crate::x86::Slot;
use std::ops::Range;

/// A call has memory compared, which takes about as long as this many instructions.
const FUEL_PER_CALL: u64 = 64;
/// So does filling a page.
const FUEL_PER_PAGE: u64 = 64;
const LONGEST_TRACE: usize = 2048;

/// What one run did.
#[derive(Default)]
pub struct Seen {
    pub coverage: Coverage,
    /// The loads and stores that ran, by instruction, and those of them where an input chose the place in an object.
    pub accesses: Coverage,
    pub indexed: Coverage,
    /// The start of the run.
    pub trace: Vec<Event>,
    /// About the instructions run.
    pub work: u64,
    /// An outside pointer led into the program's own memory, so that a difference would prove nothing.
    pub is_doubtful: bool,
    /// Constant bytes that an indexed store or a callee wrote to.
    pub frozen_written: Extents,
    /// Values that left the function and may be taken for the wrong thing, number or address, and where they left.
    pub suspects: Vec<u64>,
    pub suspect_sites: Coverage,
}

pub struct Recovered<'a, 'b> {
    pub(super) setup: &'a Setup<'a>,
    pub(super) input: &'a Input,
    pub(super) moved: Moved<'a>,
    pub(super) seen: Seen,
    /// Some branch so far depended on the input.
    pub(super) is_steered: bool,
    process: &'a mut Process,
    /// Kept in step at every call. A rehearsal has none.
    original: Option<&'a mut Original<'b>>,
    fuel: u64,
    block: BlockId,
    calls: usize,
    divergence: Option<Divergence>,
}

/// How a run ended, unless it diverged before that.
pub type Ending = Result<Result<Option<u64>, Stop>, Divergence>;

/// `process` has been staged.
pub fn run<'a>(
    setup: &'a Setup,
    input: &'a Input,
    process: &'a mut Process,
    original: Option<&'a mut Original<'_>>,
    fuel: u64,
) -> (Ending, Seen) {
    let (function, pages) = (setup.subject.function, process.memory().page_count());
    let moved = Moved::new(setup, input, objects(setup, process));
    let (seen, block) = (Seen::default(), BlockId(0));
    let mut run = Recovered {
        setup,
        input,
        moved,
        seen,
        is_steered: false,
        process,
        original,
        fuel,
        block,
        calls: 0,
        divergence: None,
    };
    let ending = match interpret(function, &input.arguments, &mut run, fuel) {
        Err(Stop::Call(_) | Stop::Memory(_)) => Err(Stop::OutOfFuel),
        ending => ending,
    };
    if let (Ok(_), &Exit::Return(Some(value))) = (ending, &function.blocks[run.block.0].exit) {
        let judged = run.judge_output(function.instructions.len() + run.block.0, value, None);
        run.keep_fault(judged);
    }
    run.seen.work += FUEL_PER_PAGE * (run.process.memory().page_count() - pages) as u64;
    (run.divergence.map_or(Ok(ending), Err), run.seen)
}

/// Where each object is in a staged process.
pub fn objects(setup: &Setup, process: &Process) -> Vec<Range<u64>> {
    let declared = &setup.subject.function.declarations;
    let ranges = declared.objects.iter().map(|object| {
        let start = match object.storage {
            Storage::Global { address, .. } | Storage::External { address } => address,
            Storage::Local { offset } => process.emulator.get(Slot::SP).wrapping_add_signed(offset),
            Storage::Thread { offset } => setup.places.thread_pointer().wrapping_add_signed(offset),
        } & mask(declared.pointer_width);
        start..start.saturating_add(object.size)
    });
    ranges.collect()
}

impl Recovered<'_, '_> {
    fn note(&mut self, event: Event) {
        if self.seen.trace.len() < LONGEST_TRACE {
            self.seen.trace.push(event);
        }
    }

    /// The first fault ends the run, at the next access or call. With the image moved, only the original judges.
    fn keep_fault<T>(&mut self, judged: Result<T, Divergence>) -> Option<T> {
        match judged {
            Err(fault) if self.divergence.is_none() && self.setup.rebased.is_none() => self.divergence = Some(fault),
            Err(_) => {}
            Ok(value) => return Some(value),
        }
        None
    }

    /// The rest of the local that each argument points into.
    fn locals_passed(&self, arguments: &[u64]) -> Vec<Range<u64>> {
        let on_stack = arguments.iter().filter(|address| self.setup.places.stack.contains(address));
        // Locals that were joined have the return address between them.
        let (objects, top) = (&self.moved.objects, self.stack_pointer());
        let end =
            |at: &u64| Some(objects.iter().find(|it| it.contains(at))?.end.min(if *at < top { top } else { u64::MAX }));
        on_stack.filter_map(|at| Some(*at..end(at)?)).collect()
    }

    /// Changes a byte behind each pointer that the callee may write through, which must then be read anew.
    fn write_as_callee(&mut self, callee: &Callee, arguments: &[u64]) -> Option<()> {
        let (setup, image) = (self.setup, self.setup.subject.image);
        let given = &arguments[usize::from(callee.target == Target::Indirect)..];
        for (_, &address) in given.iter().enumerate().filter(|&(index, _)| setup.may_write(callee, index)) {
            let is_object = self.moved.objects.iter().any(|object| object.contains(&address));
            let is_data = image.is_writable(address) && image.segment_at(address).is_some_and(|at| !at.executable);
            if !(setup.places.buffers.contains(&address)
                || is_object && (is_data || setup.places.stack.contains(&address)))
            {
                continue;
            }
            if setup.subject.pinned.contains(address) {
                self.seen.frozen_written.insert(address..address + 1);
            }
            let byte = self.input.seed.wrapping_mul(self.calls as u64).wrapping_add(1);
            self.moved.forget(address);
            self.process.memory().store(address, 1, byte)?;
            self.original.iter_mut().try_for_each(|original| original.process.memory().store(address, 1, byte))?;
        }
        Some(())
    }
}

impl Environment for Recovered<'_, '_> {
    fn stack_pointer(&self) -> u64 {
        self.process.emulator.get(Slot::SP)
    }

    fn thread_pointer(&self) -> u64 {
        self.setup.places.thread_pointer()
    }

    fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        self.process.memory().load(address, bytes).filter(|_| self.divergence.is_none())
    }

    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        self.process.memory().store(address, bytes, value).filter(|()| self.divergence.is_none())
    }

    /// No callee runs, and its results are drawn.
    fn call(&mut self, callee: &Callee, arguments: &[u64]) -> Option<Vec<u64>> {
        self.seen.work += FUEL_PER_CALL;
        self.calls += 1;
        if self.divergence.is_some() || self.calls as u64 * FUEL_PER_CALL > self.fuel {
            return None;
        }
        if callee.target == Target::Intrinsic(Intrinsic::Cpuid) && self.setup.subject.assumes("cpu") {
            return fixed_cpu(Intrinsic::Cpuid, arguments)
                .inspect(|results| self.note(Event::Results(results.clone())));
        }
        if let Target::Intrinsic(opaque @ Intrinsic::Opaque(_)) = callee.target {
            return self
                .process
                .answer(opaque, arguments)
                .inspect(|results| self.note(Event::Results(results.clone())));
        }
        let (results, locals) =
            (self.input.results_of(self.setup, self.calls, &callee.results), self.locals_passed(arguments));
        if let Some(original) = &mut self.original {
            self.divergence = original.follow_call(self.process, callee, arguments, &locals, &results).err();
        }
        if callee.target.touches_memory() {
            self.write_as_callee(callee, arguments)?;
        }
        self.note(Event::Results(results.clone()));
        self.divergence.is_none().then_some(results)
    }

    fn take_edge(&mut self, from: BlockId, edge: usize) {
        let block = &self.setup.subject.function.blocks[from.0];
        effort::spend(Work::InterpretedOperation, block.instructions.len() + 1);
        self.seen.work += block.instructions.len() as u64 + 1;
        self.setup.goals.edge(from, edge).inspect(|&goal| self.seen.coverage.insert(goal));
        self.note(Event::Edge(edge));
        self.is_steered |= block.exit.value().is_some_and(|&tested| self.moved.get(tested).source != Source::Fixed);
        if let Exit::Switch { value, ref cases, .. } = block.exit
            && edge < cases.len()
        {
            let judged = self.judge_switch(value);
            self.keep_fault(judged);
        }
        self.block = self.setup.goals.target(from, edge);
        self.moved.enter(from, self.block);
    }

    #[inline]
    fn observe(&mut self, id: InstructionId, bits: u64) {
        let function = self.setup.subject.function;
        match function.instructions[id.0].kind {
            Kind::Load { address } => {
                let judged = self.judge_access(id, address, function.instructions[id.0].width, false);
                self.keep_fault(judged).flatten().inspect(|_| self.seen.indexed.insert(id.0));
                let address = self.moved.get(address);
                self.note(Event::Load { address: address.bits, object: self.moved.object_of(address), bits });
            }
            Kind::Store { address, value } => {
                let judged = self.judge_access(id, address, function.width(value), true);
                self.keep_fault(judged).flatten().inspect(|_| self.seen.indexed.insert(id.0));
                let address = self.moved.get(address);
                let judged = self.judge_output(id.0, value, Some(address.bits));
                self.keep_fault(judged);
                self.note(Event::Store { address: address.bits, object: self.moved.object_of(address) });
            }
            Kind::Call { callee, ref arguments } => {
                let is_result =
                    function.declarations.callees[callee.0].target == Target::Intrinsic(Intrinsic::SecondResult);
                if let Some(original) = self.original.as_mut().filter(|_| is_result) {
                    original.second_result = Some(self.moved.get(arguments[0]).bits);
                }
                let allocates =
                    function.declarations.callees[callee.0].target == Target::Intrinsic(Intrinsic::Allocate);
                if allocates && !self.setup.places.stack.contains(&bits) {
                    self.keep_fault::<()>(Err(Divergence::Unknown("an allocation overflows the stack".to_owned())));
                }
                let judged = arguments.iter().try_for_each(|&argument| self.judge_output(id.0, argument, None));
                self.keep_fault(judged);
            }
            Kind::Pure(crate::ir::Op::Select, ref operands) => {
                let judged = self.judge_choice(id, operands);
                self.keep_fault(judged);
            }
            Kind::Pure(op, ref operands) if op.is_comparison() => {
                self.setup.goals.outcome(id, bits).inspect(|&goal| self.seen.coverage.insert(goal));
                let judged = self.judge_comparison(id, operands);
                self.keep_fault(judged);
            }
            _ => {}
        }
        self.moved.follow(id, bits);
    }
}
