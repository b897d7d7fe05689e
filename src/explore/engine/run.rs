//! Running one block: straight on through jumps, calls and returns, until something stops it.

use super::attempt::Engine;
use super::stop::Stop;
use crate::effort;
use crate::explore::cause::Cause;
use crate::explore::learn::loops::{self, Passing, Work};
use crate::explore::learn::{Learner, scratch};
use crate::explore::paths::code::Run;
use crate::explore::paths::graph::{Body, Point, Position, Start, StuckAt};
use crate::explore::paths::marks::MarkId;
use crate::explore::paths::state::{Location, State};
use crate::explore::plan::{Class, Lesson, Reason};
use crate::ir::{BlockId, Exit, Substitution, Value};
use crate::memory::{Space, span};
use crate::x86::{Control, Cpu, LONGEST_INSTRUCTION, Slot, decode, step};
use std::rc::Rc;

/// Instructions run between two looks at the limits, and between two reports of progress.
const STEPS_PER_LOOK: u64 = 1 << 10;
const STEPS_PER_REPORT: u64 = 1 << 20;

impl Engine<'_> {
    pub(super) fn run_block(&mut self, id: BlockId) {
        let State { mut cpu, path } = self.graph[id].entry.clone();
        (self.block, self.path, self.body) = (id, path, Body::default());
        (self.cursor.fetch, self.cursor.is_quiet, self.cursor.next_look) = (None, false, 0);
        self.cursor.substituted.clear();
        self.cursor.printing = None;
        self.cursor.decided_branches = 0;
        self.survey.marks.begin_run();
        effort::spend(effort::Work::ExploredBlock, 1);
        let mut pending = Vec::new();
        let (position, stop) = match self.graph[id].start.clone() {
            Start::Entry => {
                let address = self.request.boundary.address;
                self.terms.origin = address;
                let begun = match self.request.program {
                    Some(program) => self.begin_program(program),
                    None => self.store_stack_arguments().map(|()| Position::Instruction { address }),
                };
                match begun {
                    Ok(position) => self.run_from(&mut cpu, position, None),
                    Err(stop) => (Position::Instruction { address }, stop),
                }
            }
            Start::Point(point @ Point { address, mark }) => match self.blame_entry(point) {
                Ok(()) => {
                    self.terms.origin = address;
                    self.run_from(
                        &mut cpu,
                        Position::Instruction { address },
                        mark.filter(|&mark| self.survey.marks[mark].address == address),
                    )
                }
                Err(stop) => (Position::Arrival(point), stop),
            },
            Start::Arm { position, replacements } => {
                pending = replacements;
                self.run_arm(&mut cpu, position, &pending)
            }
            Start::Split { point, value } => (Position::Arrival(point), self.split(value)),
        };
        self.end_block(cpu, position, stop, pending);
    }

    /// `resumed` is the mark that made this a merge point, and so must not stop the block again.
    fn run_from(&mut self, cpu: &mut Cpu, mut position: Position, mut resumed: Option<MarkId>) -> (Position, Stop) {
        if matches!(position, Position::Instruction { address } if self.plan.polling.contains(&address)) {
            self.emit_barrier(crate::ir::Intrinsic::Barrier);
        }
        loop {
            if let Err(stop) = self.advance(cpu, &mut position, resumed.take(), usize::MAX) {
                return (position, stop);
            }
        }
    }

    /// Finishes what a fork interrupted. Only then can the outcome be put in: the guards name the old terms.
    fn run_arm(&mut self, cpu: &mut Cpu, mut position: Position, replacements: &[(Value, Value)]) -> (Position, Stop) {
        let point = match position {
            Position::Arrival(point) => point,
            _ => loop {
                self.cursor.is_quiet = true;
                if let Err(stop) = self.advance(cpu, &mut position, None, 1) {
                    return (position, stop);
                }
                if let Position::Instruction { address } = position {
                    // What an instruction with `rep` reads in each round is no byte code.
                    break Point { address, mark: self.cursor.fetch.filter(|_| address != self.terms.origin) };
                }
            },
        };
        self.substitute(cpu, &mut position, replacements);
        if self.survey.range_checked.contains(&point) {
            self.meet_before_range_check();
            self.cursor.is_quiet = false;
            self.terms.origin = point.address;
            return self.run_from(cpu, Position::Instruction { address: point.address }, None);
        }
        (position, Stop::Merge(point))
    }

    /// Runs up to `most` instructions of one run, and the transfer that ends it.
    #[inline]
    fn advance(
        &mut self,
        cpu: &mut Cpu,
        position: &mut Position,
        resumed: Option<MarkId>,
        most: usize,
    ) -> Result<(), Stop> {
        if self.survey.steps >= self.cursor.next_look {
            self.look_up()?;
        }
        let mut run = None;
        if let Position::Instruction { address } = *position {
            self.leave_region(cpu, Control::Next, address)?;
            let run = run.insert(self.run_at(address)?);
            let until = self.request.boundary.region.as_ref().and_then(|region| region.until);
            let before = until.and_then(|until| run.instructions.iter().position(|it| it.address() == until));
            let most = before.map_or(most, |count| count.min(most));
            match resumed {
                Some(mark) => {
                    self.body.trace.push(mark);
                    self.cursor.is_quiet = self.survey.marks[mark].fetched.is_some();
                }
                None => self.pass_mark(run.mark)?,
            }
            self.execute(cpu, run, most, position)?;
        }
        let is_return = matches!(position, Position::Transfer { control: Control::Return(_), .. });
        while let Position::Transfer { control, address, next } = *position {
            self.terms.origin = address;
            match self.transfer(cpu, control, address, next) {
                Ok(after) => *position = after,
                Err(Stop::Substitute(replacements)) => self.substitute(cpu, position, &replacements),
                Err(stop) => return Err(stop),
            }
        }
        match (run, *position) {
            (Some(run), Position::Instruction { address }) => self.survey.code.note_jump(&run, address, is_return),
            (None, Position::Instruction { address }) => self.survey.code.note_arm(self.terms.origin, address),
            _ => {}
        }
        Ok(())
    }

    #[cold]
    fn look_up(&mut self) -> Result<(), Stop> {
        let steps = self.survey.steps;
        self.cursor.next_look = (steps + STEPS_PER_LOOK).min(self.allowance.steps);
        if steps >= self.cursor.next_report {
            self.cursor.next_report = steps + STEPS_PER_REPORT;
            self.report_progress();
        }
        if steps >= self.next_review {
            self.next_review = steps + (steps - self.first_step);
            let lessons = scratch::review(&self.evidence());
            if !lessons.is_empty() {
                return Err(Stop::Restart(Learner::Scratch, lessons));
            }
        }
        self.exhausted().map_or(Ok(()), |cause| Err(Stop::Stuck(cause)))
    }

    #[inline]
    pub(super) fn pass_mark(&mut self, mark: MarkId) -> Result<(), Stop> {
        effort::spend(effort::Work::Mark, 1);
        if self.cursor.is_quiet {
            return Ok(());
        }
        let work = Work {
            terms: self.terms.requests(),
            effects: self.body.effects.len() as u64,
            rolls_up_early: self.plan.rolls_up_early,
        };
        match loops::visit(&mut self.survey.marks, mark, &mut self.body.trace, work) {
            Passing::GoOn => Ok(()),
            Passing::Merge => Err(Stop::Merge(Point { address: self.survey.marks[mark].address, mark: Some(mark) })),
            Passing::RollUp => Err(Stop::RollUp(mark)),
        }
    }

    #[inline]
    fn run_at(&mut self, address: u64) -> Result<Rc<Run>, Stop> {
        let run = self.survey.code.run_at(address, self.image, &mut self.survey.marks);
        if run.instructions.is_empty() {
            Err(Stop::Stuck(Cause::UnmappedCode(address)))
        } else if self.cursor.written_code.overlaps(&run.bytes) {
            self.written_instruction(address)
        } else {
            Ok(run)
        }
    }

    /// One instruction, decoded from what this path has stored.
    #[cold]
    fn written_instruction(&mut self, address: u64) -> Result<Rc<Run>, Stop> {
        let mut bytes = [0; LONGEST_INSTRUCTION];
        let mut length = self.image.read_into(address, &mut bytes);
        let mut unknown = None;
        for index in (0..length).rev() {
            let held = self.path.memory.fixed.known(&mut self.terms, address + index as u64, 8);
            match held.map(Value::as_constant) {
                Some(Some(byte)) => bytes[index] = byte as u8,
                Some(None) => (length, unknown) = (index, held),
                None if self.path.memory.fixed.has_lost(&span(address + index as u64, 8)) => length = index,
                None => {}
            }
        }
        let instruction = decode(&bytes[..length], address, self.bits);
        // A cached store could be forgotten, and the file's stale bytes run in its place.
        if let Some(cached) = (address..instruction.next().max(address + 1))
            .filter(|&at| self.cursor.written_code.contains(at) && !self.is_tracked(at))
            .find_map(|at| self.cursor.written_code.around(at))
        {
            let lesson = Lesson::Memory(cached.clone(), Class::Constant);
            return Err(Stop::Restart(Learner::Constants, vec![(lesson, Reason::RunAsCode)]));
        }
        if decode(&bytes, address, self.bits).bytes().len() > length {
            // A merge may have lost a byte that every path knows.
            if let Some(byte) = unknown {
                self.blame_jump(byte)?;
            }
            return Err(Stop::Stuck(Cause::UnknownCode(address)));
        }
        Ok(Run::new(vec![instruction], address, &mut self.survey.marks))
    }

    #[inline]
    fn execute(&mut self, cpu: &mut Cpu, run: &Run, most: usize, position: &mut Position) -> Result<(), Stop> {
        let instructions = &run.instructions[..most.min(run.instructions.len())];
        let mut done = 0;
        self.cursor.wrote_code = false;
        self.cursor.stack_pointer = Some(cpu.stored(Slot::SP));
        let outcome = loop {
            let instruction = &instructions[done];
            let (address, next) = (instruction.address(), instruction.next());
            self.terms.origin = address;
            self.cursor.has_fixed_address = instruction.has_fixed_address();
            let stack =
                (instruction.stack_use() >= self.allocations.watched).then(|| self.show_stack(cpu, instruction));
            let mut outcome = step(instruction, cpu, self);
            if let Some(stack) = stack {
                self.settle_stack(cpu, instruction, stack);
            }
            if outcome == Ok(Control::Fault) {
                outcome = self.fault(cpu, instruction.exception()).map_err(|stop| self.interrupt(stop));
            }
            let stop = match outcome {
                Ok(Control::Next) => {
                    (done, self.cursor.is_quiet) = (done + 1, false);
                    if done < instructions.len() && !self.cursor.wrote_code {
                        continue;
                    }
                    *position = Position::Instruction { address: next };
                    break Ok(());
                }
                Ok(Control::Unsupported) => Stop::Stuck(Cause::Unsupported(instruction.text())),
                Ok(control) => {
                    (done, self.cursor.is_quiet) = (done + 1, false);
                    *position = Position::Transfer { control, address, next };
                    break Ok(());
                }
                Err(_) => self.cursor.stop.take().expect("an interruption has a cause"),
            };
            *position = Position::Instruction { address };
            match stop {
                Stop::Substitute(replacements) => self.substitute(cpu, position, &replacements),
                stop => break Err(stop),
            }
        };
        self.survey.steps += done as u64;
        effort::spend(effort::Work::ExploredInstruction, done);
        if self.cursor.is_fetch_new {
            self.look_for_program_counter(cpu);
        }
        outcome
    }

    /// Notes which locations point at the byte code that was just fetched.
    fn look_for_program_counter(&mut self, cpu: &Cpu) {
        self.cursor.is_fetch_new = false;
        let Some(mark) = self.cursor.fetch.map(|mark| &self.survey.marks[mark]) else { return };
        let Some(fetched) = mark.fetched else { return };
        let in_space = |space| {
            let cells = self.path.memory.cells(space).map(|cells| cells.all()).unwrap_or_default();
            cells.into_iter().map(move |(offset, cell)| (Location::Memory { space, offset, width: cell.width() }, cell))
        };
        self.survey.sightings.look(mark.address, fetched, || {
            let registers = Slot::all(self.bits).filter(|slot| !slot.is_status_flag());
            let spaces = [Space::Frame, Space::Fixed, Space::Based(Value::constant(0, self.bits))];
            registers
                .map(|slot| (Location::Register(slot), cpu.stored(slot)))
                .chain(spaces.into_iter().flat_map(in_space))
        });
    }

    fn substitute(&mut self, cpu: &mut Cpu, position: &mut Position, replacements: &[(Value, Value)]) {
        let mut substitution = Substitution::default();
        replacements.iter().for_each(|&(old, new)| substitution.replace(old, new));
        let mut apply = |value| substitution.apply(&mut self.terms, value);
        cpu.map_values(&mut apply);
        self.path.memory.map_values(&mut apply);
        if let Position::Transfer {
            control: Control::Jump(target) | Control::Call(target) | Control::Return(target),
            ..
        } = position
        {
            *target = apply(*target);
        }
    }

    fn stuck_at(&self, cpu: &Cpu, position: Position) -> StuckAt {
        let target = match position {
            Position::Transfer { control: Control::Jump(to) | Control::Call(to) | Control::Return(to), .. } => Some(to),
            _ => None,
        };
        let value = [Some(cpu.stored(Slot::SP)), target].into_iter().flatten().find(|&value| !self.is_settled(value));
        let calls = self.path.calls.iter().filter(|call| call.is_intact(&self.path.memory.frame));
        StuckAt { fetch: self.cursor.fetch, calls: calls.map(|call| call.target).collect(), value }
    }

    /// `pending` are an arm's replacements, which a further fork inside it hands on.
    fn end_block(&mut self, cpu: Cpu, position: Position, stop: Stop, pending: Vec<(Value, Value)>) {
        let (id, origin) = (self.block, self.terms.origin);
        let is_fault = matches!((&stop, position), (Stop::Trap, Position::Instruction { .. }));
        let is_handled = is_fault && self.request.program.is_some_and(|program| program.handles_faults);
        let stop = if is_handled { Stop::Stuck(Cause::HandledFault) } else { stop };
        let stuck_in = (matches!(stop, Stop::Stuck(_)) && self.request.program.is_none())
            .then(|| self.outermost_call(&cpu))
            .flatten();
        match stop {
            Stop::Return(_) => self.note_changes(),
            Stop::Stuck(_) => self.body.stuck_at = Some(self.stuck_at(&cpu, position)),
            _ => {}
        }
        let state = State { cpu, path: std::mem::take(&mut self.path) };
        self.graph[id].body = Body { origin, stuck_in, ..std::mem::take(&mut self.body) };
        log::trace!(
            "{id:?} ends at {origin:#x} after {} marks and {:x?}, with the key {:x?}",
            self.graph[id].body.trace.len(),
            self.cursor.fetch.and_then(|mark| self.survey.marks[mark].fetched),
            self.graph[id]
                .key
                .iter()
                .flat_map(|key| &key.values[1..])
                .map(|it| it.map(Value::offset))
                .collect::<Vec<_>>()
        );
        let exit = match stop {
            Stop::Fork(fork) => self.fork_edges(fork, position, &pending, &state),
            Stop::Merge(point) => Exit::Jump(self.graph.add_edge(id, Start::Point(point), state)),
            Stop::Return(value) => Exit::Return(value),
            Stop::Trap => Exit::Trap,
            Stop::Stuck(cause) => Exit::Unresolved { address: origin, cause: cause.to_string() },
            Stop::RollUp(mark) => return self.stop_at(&[mark]),
            Stop::Blame(charge) => {
                let edges = self.apply_charge(charge);
                return self.deliver(edges);
            }
            Stop::Restart(learner, lessons) => return self.restart = Some((learner, lessons)),
            // Only an instruction or a transfer can be tried again.
            Stop::Substitute(_) => Exit::Unresolved { address: origin, cause: Cause::UnboundedControl.to_string() },
        };
        let edges = exit.edges().into_iter().copied().collect();
        self.graph[id].body.exit = Some(exit);
        self.deliver(edges);
    }
}
