//! Runs the recovered function on one input, and notes what it reaches.

use super::Subject;
use super::bounds::{self, Base};
use super::compare::{Divergence, Original};
use super::coverage::{Coverage, Goals};
use super::input::Input;
use super::trace::Event;
use crate::emulate::{Places, Process, fixed_cpu};
use crate::ir::{BlockId, Callee, Environment, InstructionId, Intrinsic, Kind, Object, Stop, Storage, Target};
use crate::ir::{interpret, mask};
use crate::types::Signature;
use crate::x86::Slot;
use std::ops::Range;

/// A call has memory compared, which takes about as long as this many instructions.
const FUEL_PER_CALL: u64 = 64;
/// So does filling a page.
const FUEL_PER_PAGE: u64 = 64;
const LONGEST_TRACE: usize = 2048;

/// What is worked out once for all the runs of a function.
pub struct Plan<'a> {
    pub subject: &'a Subject<'a>,
    pub places: Places,
    pub goals: Goals,
    /// The globals that the result must be right for, whatever they hold.
    pub variables: Vec<Range<u64>>,
    /// The result relies on indexes staying in bounds, so an input that leaves them shows nothing.
    assumes_bounds: bool,
    /// By callee.
    prototypes: Vec<Option<Signature>>,
    /// By instruction.
    bases: Vec<Base>,
}

impl<'a> Plan<'a> {
    pub fn new(subject: &'a Subject, places: &Places) -> Plan<'a> {
        let (function, declared) = (subject.function, &subject.function.declarations);
        let globals = declared.objects.iter().filter_map(|object| match object.storage {
            Storage::Global { address, writable: true } if object.pointers.is_empty() => {
                Some(address..address + object.size)
            }
            _ => None,
        });
        Plan {
            subject,
            places: places.clone(),
            goals: Goals::of(function),
            variables: globals.filter(|at| !subject.pinned.overlaps(at) && !subject.private.overlaps(at)).collect(),
            assumes_bounds: subject.assumes("extent") || subject.assumes("object-bounds"),
            prototypes: declared.callees.iter().map(|callee| subject.prototype(callee)).collect(),
            bases: bounds::of_accesses(function, subject.image),
        }
    }

    /// Whether an address is the program's own: an outside pointer is assumed to reach little there.
    pub fn is_inside(&self, address: u64) -> bool {
        let Places { stack, thread, .. } = &self.places;
        stack.contains(&address) || thread.contains(&address) || self.subject.image.segment_at(address).is_some()
    }

    pub fn prototype(&self, callee: &Callee) -> Option<&Signature> {
        let callees = &self.subject.function.declarations.callees;
        self.prototypes[callees.iter().position(|known| known == callee)?].as_ref()
    }
}

/// What one run did.
#[derive(Default)]
pub struct Seen {
    pub coverage: Coverage,
    /// The start of the run.
    pub trace: Vec<Event>,
    /// About the instructions run.
    pub work: u64,
    /// The input may break an assumption, so that a difference would prove nothing.
    pub is_doubtful: bool,
}

pub struct Recovered<'a, 'b> {
    plan: &'a Plan<'a>,
    input: &'a Input,
    process: &'a mut Process,
    /// Kept in step at every call. A rehearsal has none.
    original: Option<&'a mut Original<'b>>,
    objects: Vec<Range<u64>>,
    fuel: u64,
    /// The latest load or store.
    access: Range<u64>,
    calls: usize,
    divergence: Option<Divergence>,
    seen: Seen,
}

/// How a run ended, unless it diverged before that.
pub type Ending = Result<Result<Option<u64>, Stop>, Divergence>;

/// `process` has been staged.
pub fn run<'a>(
    plan: &'a Plan,
    input: &'a Input,
    process: &'a mut Process,
    original: Option<&'a mut Original<'_>>,
    fuel: u64,
) -> (Ending, Seen) {
    let (function, objects, seen) = (plan.subject.function, Vec::new(), Seen::default());
    let mut run =
        Recovered { plan, input, process, original, objects, fuel, access: 0..0, calls: 0, divergence: None, seen };
    let starts = function.declarations.objects.iter().map(|object| (object.storage.address(&run), object.size));
    let width = function.declarations.pointer_width;
    run.objects = starts.map(|(start, size)| start & mask(width)..(start & mask(width)).saturating_add(size)).collect();
    let pages = run.process.memory().page_count();
    let ending = match interpret(function, &input.arguments, &mut run, fuel) {
        Err(Stop::Call(_) | Stop::Memory(_)) => Err(Stop::OutOfFuel),
        ending => ending,
    };
    run.seen.work += FUEL_PER_PAGE * (run.process.memory().page_count() - pages) as u64;
    (run.divergence.map_or(Ok(ending), Err), run.seen)
}

impl Recovered<'_, '_> {
    fn note(&mut self, event: Event) {
        if self.seen.trace.len() < LONGEST_TRACE {
            self.seen.trace.push(event);
        }
    }

    fn begin_access(&mut self, address: u64, bytes: u8) -> Option<()> {
        self.access = address..address.saturating_add(bytes.into());
        self.divergence.is_none().then_some(())
    }

    fn judge_access(&mut self, id: InstructionId, is_store: bool) {
        let (plan, access) = (self.plan, self.access.clone());
        let holds = |object: &Range<u64>| object.start <= access.start && access.end <= object.end;
        let is_inside = || plan.is_inside(access.start) || plan.is_inside(access.end - 1);
        let is_in_image = || plan.subject.image.segment_at(access.start).is_some();
        let function = plan.subject.function;
        let reaches = |what| {
            Divergence::Differs(format!("at {:#x} the result reaches {what}", function.instructions[id.0].origin))
        };
        let by_address = || reaches(format!("{:#x} by its address in the file", access.start));
        self.divergence = Some(match plan.bases[id.0] {
            Base::Object(object) if holds(&self.objects[object.0]) => return,
            Base::Object(_) if !is_inside() => {
                return self.seen.is_doubtful |= !plan.places.buffers.contains(&access.start);
            }
            Base::Object(object) if !plan.assumes_bounds => {
                let offset = access.start.wrapping_sub(self.objects[object.0].start) as i64;
                let Object { name, size, .. } = &function.declarations.objects[object.0];
                reaches(format!("offset {offset} of {name}, which has {size} bytes"))
            }
            Base::Absolute | Base::Computed if is_in_image() => by_address(),
            _ if !is_inside() => return,
            Base::Other | Base::FromFile if self.objects.iter().any(holds) => {
                return self.seen.is_doubtful |= is_store && is_in_image();
            }
            Base::FromFile if is_in_image() && !plan.assumes_bounds => by_address(),
            _ => Divergence::Unknown("every input led an access out of bounds".to_owned()),
        });
    }

    /// The rest of the local that each argument points into.
    fn locals_passed(&self, arguments: &[u64]) -> Vec<Range<u64>> {
        let on_stack = arguments.iter().filter(|address| self.plan.places.stack.contains(address));
        on_stack.filter_map(|at| Some(*at..self.objects.iter().find(|object| object.contains(at))?.end)).collect()
    }
}

impl Environment for Recovered<'_, '_> {
    fn stack_pointer(&self) -> u64 {
        self.process.emulator.get(Slot::SP)
    }

    fn thread_pointer(&self) -> u64 {
        self.plan.places.thread_pointer()
    }

    fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        self.begin_access(address, bytes)?;
        self.process.memory().load(address, bytes)
    }

    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        self.begin_access(address, bytes)?;
        self.process.memory().store(address, bytes, value)
    }

    /// No callee runs. Its results are drawn, and it changes one byte behind each pointer, which must then be read anew.
    fn call(&mut self, callee: &Callee, arguments: &[u64]) -> Option<Vec<u64>> {
        self.seen.work += FUEL_PER_CALL;
        self.calls += 1;
        if self.divergence.is_some() || self.calls as u64 * FUEL_PER_CALL > self.fuel {
            return None;
        }
        if callee.target == Target::Intrinsic(Intrinsic::Cpuid) && self.plan.subject.assumes("cpu") {
            return fixed_cpu(Intrinsic::Cpuid, arguments)
                .inspect(|results| self.note(Event::Results(results.clone())));
        }
        let (results, locals) =
            (self.input.results_of(self.plan, self.calls, &callee.results), self.locals_passed(arguments));
        if let Some(original) = &mut self.original {
            self.divergence = original.follow_call(self.process, callee, arguments, &locals, &results).err();
        }
        if callee.target.touches_memory() {
            let buffers = arguments.iter().copied().filter(|address| self.plan.places.buffers.contains(address));
            for address in buffers.chain(locals.iter().map(|local| local.start)) {
                let byte = self.input.seed.wrapping_mul(self.calls as u64).wrapping_add(1);
                self.process.memory().store(address, 1, byte)?;
                self.original.iter_mut().try_for_each(|original| original.process.memory().store(address, 1, byte))?;
            }
        }
        self.note(Event::Results(results.clone()));
        self.divergence.is_none().then_some(results)
    }

    fn take_edge(&mut self, from: BlockId, edge: usize) {
        self.seen.work += self.plan.subject.function.blocks[from.0].instructions.len() as u64 + 1;
        self.plan.goals.edge(from, edge).inspect(|&goal| self.seen.coverage.insert(goal));
        self.note(Event::Edge(edge));
    }

    #[inline]
    fn observe(&mut self, id: InstructionId, bits: u64) {
        match self.plan.subject.function.instructions[id.0].kind {
            Kind::Load { .. } => {
                self.judge_access(id, false);
                self.note(Event::Load { address: self.access.start, bits });
            }
            Kind::Store { .. } => {
                self.judge_access(id, true);
                self.note(Event::Store { address: self.access.start });
            }
            _ => _ = self.plan.goals.outcome(id, bits).inspect(|&goal| self.seen.coverage.insert(goal)),
        }
    }
}
