//! Floating-point arguments and results, of the function and of its callees.

use super::attempt::Engine;
use super::stop::Stop;
use crate::explore::cause::Cause;
use crate::explore::evidence::live::Live;
use crate::explore::learn::Learner;
use crate::explore::plan::{Choice, Lesson, Reason};
use crate::ir::{Exit, Flow, Op, Scalar, Value, View};
use crate::types::{Convention, Place};
use crate::x86::{Cpu, Slot};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

const X87_PRECISION: u64 = 0x300;
pub const DOUBLE: Scalar = Scalar::Float { width: 64 };

impl Engine<'_> {
    /// The type of the result in this attempt.
    pub(super) fn result_type(&self) -> Option<Scalar> {
        let other = if self.plan.returns_float { Some(DOUBLE) } else { self.request.boundary.result };
        let other = if self.plan.returns_vector { Some(Scalar::VECTOR[0]) } else { other };
        if self.returns_long_double() { Some(Scalar::LONG_DOUBLE[0]) } else { other }
    }

    pub(super) fn returns_long_double(&self) -> bool {
        self.plan.returns_long_double || self.request.boundary.pair == Some(Scalar::LONG_DOUBLE)
    }

    /// Puts a `float` or a `double` in the first lane of a vector register.
    pub(super) fn set_vector(&mut self, cpu: &mut Cpu, number: u8, value: Value) {
        let slot = Slot::xmm(number, 0);
        let above = (value.width() < 64).then(|| self.undefined(format!("the second lane of xmm{number}"), 32));
        cpu.set(slot, above.map_or(value, |above| self.terms.concat(above, value)));
    }

    /// Puts a callee's floating-point result where its caller looks for it.
    pub(super) fn receive_float(&mut self, cpu: &mut Cpu, value: Value) {
        self.float_results.insert(value);
        if self.bits == 32 { cpu.push_x87(&mut self.terms, value) } else { self.set_vector(cpu, 0, value) }
    }

    /// Emitted code runs under the default rounding, and so would whatever it hands control to.
    pub(super) fn require_usual_rounding(&self, cpu: &Cpu) -> Result<(), Stop> {
        // Every return and call comes here, so nothing made from such a number leaves the function that way.
        if self.seen.receives_complex {
            return Err(Stop::Stuck(Cause::LongDouble));
        }
        let usual = self.request.program.map_or_else(|| Cpu::for_system(self.abi), |program| program.cpu.clone());
        // A C runtime may reset the x87's precision as it starts, and each operation names its own.
        let setting =
            |cpu: &Cpu, slot: Slot, ignored: u64| cpu.stored_or_rare(slot).as_constant().map(|it| it & !ignored);
        let is_changed = [(Slot::X87_CONTROL, X87_PRECISION), (Slot::MXCSR, 0)]
            .into_iter()
            .any(|(slot, ignored)| setting(cpu, slot, ignored) != setting(&usual, slot, ignored));
        if is_changed { Err(Stop::Stuck(Cause::FloatEnvironment)) } else { Ok(()) }
    }

    /// What a return gives, if it is a floating-point number.
    pub(super) fn float_result(&mut self, cpu: &Cpu) -> Result<Option<Value>, Stop> {
        self.require_usual_rounding(cpu)?;
        let (first, is_open) = (cpu.stored(Slot::xmm(0, 0)), self.request.boundary.declared.is_none());
        self.seen.is_result_open = is_open;
        self.seen.leaves_only_float |= self.is_number(first) && self.symbols.is_undefined(cpu.stored(Slot::AX));
        Ok(match self.result_type() {
            _ if self.returns_long_double() => {
                // After a tail call, the callee's result is this one.
                if !cpu.has_x87_result() {
                    self.note_empty_x87();
                }
                let [significand, exponent] = cpu.long_double_result().ok_or(Stop::Stuck(Cause::LongDouble))?;
                self.emit_second_result(exponent, Scalar::LONG_DOUBLE[1]);
                Some(significand)
            }
            _ if is_open && self.bits == 64 && cpu.has_x87_result() => {
                return Err(Stop::Restart(Learner::Calls, vec![(Lesson::ReturnsLongDouble, Reason::ResultRegister)]));
            }
            Some(Scalar::Half { .. }) => {
                self.emit_second_result(cpu.stored(Slot::xmm(0, 1)), Scalar::VECTOR[1]);
                Some(first)
            }
            Some(Scalar::Float { .. }) if is_open && self.leaves_whole_vector(cpu) => {
                let lessons = [Lesson::WholeVectors, Lesson::ReturnsVector].map(|it| (it, Reason::UpperHalf));
                return Err(Stop::Restart(Learner::Calls, lessons.into()));
            }
            Some(Scalar::Float { width }) if self.bits == 32 => Some(cpu.top_of_x87(&mut self.terms, width)),
            Some(Scalar::Float { width }) => Some(self.terms.extract(first, 0, width)),
            _ if is_open && cpu.has_x87_result() => {
                return Err(Stop::Restart(Learner::Calls, vec![(Lesson::ReturnsFloat, Reason::ResultRegister)]));
            }
            _ => None,
        })
    }

    /// Whether the first lane of this word was made by floating-point arithmetic, or by a callee that is declared to.
    pub(super) fn is_number(&self, word: Value) -> bool {
        match self.terms.view(word) {
            View::Node(node) if matches!(node.op, Op::Concat | Op::ZExt) => {
                let lane = node[node.len() - 1];
                lane.width() == 32 && self.is_number(lane)
            }
            View::Node(node) => matches!(node.op, Op::Float(_)),
            _ => self.float_results.contains(&word),
        }
    }

    /// Whether the caller seems to have put an argument in this vector register: it made a value and did not use it.
    pub(super) fn holds_argument(&self, cpu: &Cpu, number: u8) -> bool {
        let (low, high) = (cpu.stored(Slot::xmm(number, 0)), cpu.stored(Slot::xmm(number, 1)));
        let boundary = self.request.boundary;
        let is_declared =
            boundary.declared.is_some() && boundary.inputs.iter().any(|it| it.place == Place::Vector(number));
        let is_untouched = self.symbols.is_undefined(high) && !self.symbols.is_undefined(low);
        let is_handed_on = number == 0 && self.plan.whole_vectors && self.inputs.parameters.contains(&high);
        is_handed_on
            || cpu.is_vector_unread(number)
            || (self.bits == 64 && self.is_number(low))
            || (is_declared && is_untouched)
    }

    /// How many vector registers a call with no prototype seems to pass under System V.
    pub(super) fn guess_vector_count(&self, cpu: &Cpu, convention: Convention) -> usize {
        let registers = if convention == Convention::SystemV { convention.vector_count() } else { 0 };
        let unread = (0..registers).rfind(|&number| cpu.is_vector_unread(number)).map_or(0, |last| last + 1);
        usize::from(unread) + (unread..registers).take_while(|&number| self.holds_argument(cpu, number)).count()
    }

    /// A System V caller of a variadic function says in `al` how many vector registers it passes.
    pub(super) fn told_vector_count(&mut self, cpu: &Cpu, convention: Convention) -> Option<usize> {
        let told = self.terms.extract(cpu.stored(Slot::AX), 0, 8).as_constant();
        told.filter(|&count| convention == Convention::SystemV && count <= 8).map(|count| count as usize)
    }

    /// Of two calls that meet, an empty x87 can only be put down to one that is not known to fill it.
    pub(super) fn merge_guessed_calls(&self, held: &mut Option<u64>, arriving: Option<u64>) -> bool {
        let is_open =
            |site: u64| !self.plan.long_double_calls.contains(&site) && !self.plan.float_calls.contains(&site);
        let changes = held.is_some_and(|site| !is_open(site)) && arriving.is_some_and(is_open);
        if changes {
            *held = arriving;
        }
        changes
    }

    /// A callee that was guessed to return an integer has evidently pushed a number on the x87.
    pub(super) fn note_empty_x87(&mut self) {
        let Some(site) = self.path.guessed_call else { return };
        let lesson = if self.bits == 32 { Lesson::CallReturnsFloat(site) } else { Lesson::CallReturnsLongDouble(site) };
        if self.plan.long_double_calls.contains(&site) {
            self.seen.receives_complex = true;
        } else {
            self.restart.get_or_insert((Learner::Calls, vec![(lesson, Reason::ResultRegister)]));
        }
    }

    /// The calls with no prototype whose callers use `xmm0` and not `rax`.
    pub fn calls_with_float_results(&self, live: &Live) -> Vec<Choice> {
        // A branch on one takes it for zero.
        let is_used = |half: &Value| live.has(*half) || self.seen.presumed.contains_key(half);
        // A call has an entry for each time that it was run.
        let sites = |is_shown: &dyn Fn(&[Value; 3]) -> bool| -> BTreeSet<u64> {
            self.guessed_results.iter().filter(|(_, left)| is_shown(left)).map(|&(site, _)| site).collect()
        };
        let floats = sites(&|[_, low, high]| self.bits == 64 && (is_used(low) || is_used(high)));
        // `rax` may be live only as what the function itself leaves there.
        let is_whole = |low, high| self.plan.whole_vectors && low != high && is_used(&low) && is_used(&high);
        let words = sites(&|&[word, low, high]| live.has(word) && !is_whole(low, high));
        floats.difference(&words).map(|&site| (Lesson::CallReturnsFloat(site), Reason::ResultRegister)).collect()
    }

    /// An inferred result is a `float` if all that makes it has 32 bits.
    pub(super) fn narrow_float_result(&self, flow: &mut Flow) {
        if !self.plan.returns_float || self.result_type() != Some(DOUBLE) || self.bits != 64 {
            return;
        }
        let mut inputs: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
        for edge in flow.blocks.iter().flat_map(|block| block.exit.edges()) {
            flow.blocks[edge.target.0]
                .phis
                .iter()
                .zip(&edge.inputs)
                .for_each(|(phi, &input)| inputs.entry(*phi).or_default().push(input));
        }
        let returned = flow.blocks.iter().filter(|block| matches!(block.exit, Exit::Return(_)));
        let (mut pending, mut seen): (Vec<Value>, _) =
            (returned.filter_map(|it| it.exit.value().copied()).collect(), FxHashSet::default());
        let mut is_single = false;
        while let Some(value) = pending.pop() {
            let is_leftover = |high: Value| flow.terms.as_op(high, Op::Extract(32)).is_some();
            match flow.terms.view(value) {
                _ if !seen.insert(value) => {}
                View::Constant(bits) if bits >> 32 == 0 => is_single |= bits != 0,
                // A mask may be the same in every lane.
                View::Constant(bits) if bits >> 32 == bits & 0xffff_ffff => {}
                View::Node(node) if node.op == Op::ZExt => is_single = true,
                View::Node(node) if node.op == Op::Concat && node[1].width() == 32 && is_leftover(node[0]) => {
                    is_single = true
                }
                View::Node(node) if matches!(node.op, Op::And | Op::Or | Op::Xor | Op::Not) => {
                    pending.extend(node.iter())
                }
                View::Node(node) if node.op == Op::Select => pending.extend(&node[1..]),
                View::Symbol if inputs.contains_key(&value) => pending.extend(&inputs[&value]),
                View::Symbol if flow.parameters.contains(&value) => {}
                _ => return,
            }
        }
        if is_single {
            flow.declarations.result = Some(Scalar::Float { width: 32 });
            for block in flow.blocks.iter_mut().filter(|block| matches!(block.exit, Exit::Return(_))) {
                block.exit.value_mut().into_iter().for_each(|value| *value = flow.terms.extract(*value, 0, 32));
            }
        }
    }
}
