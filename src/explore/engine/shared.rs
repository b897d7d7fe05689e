//! Memory that changes behind the function's back, and instructions that stay as they are.

use super::attempt::Engine;
use crate::explore::paths::state::{ENTRY_SP, frame_position};
use crate::ir::{Action, Callee, CalleeId, Facts, Intrinsic, Opaque, Scalar, Target, Update, Value};
use crate::x86::{Cpu, Slot, decode};

fn unsigned(width: u8) -> Scalar {
    Scalar::Integer { width, signed: false }
}

impl Engine<'_> {
    pub(super) fn declare_intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        name: String,
        parameters: Vec<Scalar>,
        results: Vec<Scalar>,
    ) -> CalleeId {
        let target = Target::Intrinsic(intrinsic);
        let callee = Callee { name, target, parameters, variadic: false, results, passing: Default::default() };
        CalleeId(self.callees.iter().position(|known| *known == callee).unwrap_or_else(|| {
            self.callees.push(callee);
            self.callees.len() - 1
        }))
    }

    fn emit_intrinsic(&mut self, callee: CalleeId, arguments: Vec<Value>) -> Vec<Value> {
        let declared = &self.callees[callee.0];
        let results: Vec<Value> =
            declared.results.iter().map(|it| self.terms.symbol(Facts::unknown(it.width(self.bits)))).collect();
        if declared.target.touches_memory() {
            self.path.memory.retain_bases(|_| false);
        }
        self.emit(Action::Call { callee, arguments, results: results.clone() });
        results
    }

    /// No other thread sees the frame, or the state that a protector keeps beside its code or in its interpreter.
    pub(super) fn may_be_shared(&mut self, address: Value) -> bool {
        match address.as_constant() {
            Some(at) => {
                let is_code = self.image.segment_at(at).is_some_and(|segment| segment.executable);
                !(is_code || self.is_tracked(at) || self.survey.is_interpreted())
            }
            None => !self.is_in_frame(address) && !self.evidence().is_control_like(address),
        }
    }

    pub(super) fn update_atomically(&mut self, update: Update, arguments: &[Value]) -> Vec<Value> {
        let (address, value, intrinsic) = (arguments[0], arguments[1], Intrinsic::Atomic(update));
        let (word, name) = (unsigned(value.width()), format!("{intrinsic}{}", value.width()));
        let parameters = [Scalar::Pointer, word, word][..arguments.len()].to_vec();
        let callee = self.declare_intrinsic(intrinsic, name, parameters, vec![word]);
        match address.as_constant() {
            Some(at) => self.note_store(at, value),
            None => self.seen.stores_outside = true,
        }
        self.note_escape(value);
        self.emit_intrinsic(callee, arguments.to_vec())
    }

    /// Whatever was read from real memory must be read again after this.
    pub(super) fn emit_barrier(&mut self, intrinsic: Intrinsic) {
        let callee = self.declare_intrinsic(intrinsic, intrinsic.to_string(), Vec::new(), Vec::new());
        self.emit_intrinsic(callee, Vec::new());
    }

    /// `setjmp` returns again with the frame as it is by then, so the frame must be real memory that stays written.
    pub(super) fn keep_frame(&mut self, cpu: &Cpu) {
        let locals = cpu.stored(Slot::SP).plus(self.word());
        let position = frame_position(locals.offset(), self.bits);
        let lowest = self.path.memory.frame.starting_at(position);
        let is_saved_register = lowest.width() == self.bits && self.symbols.is_undefined(lowest);
        if self.is_in_frame(locals) && position < ENTRY_SP && !is_saved_register {
            let callee =
                self.declare_intrinsic(Intrinsic::Barrier, "keep".to_owned(), vec![Scalar::Pointer], Vec::new());
            self.note_escape(locals);
            self.emit_intrinsic(callee, vec![locals]);
        }
    }

    pub(super) fn emit_opaque(&mut self, opaque: Opaque, arguments: &[Value]) -> Vec<Value> {
        let [parameters, results] =
            [opaque.reads, opaque.writes].map(|ports| ports.iter().map(|it| unsigned(it.width(self.bits))).collect());
        let name = decode(opaque.bytes(), 0, self.bits).mnemonic();
        let callee = self.declare_intrinsic(Intrinsic::Opaque(opaque), name, parameters, results);
        self.emit_intrinsic(callee, arguments.to_vec())
    }

    /// Whether the action does nothing but give its results.
    pub(super) fn is_opaque(&self, action: &Action) -> bool {
        matches!(action, Action::Call { callee, .. } if matches!(self.callees[callee.0].target, Target::Intrinsic(Intrinsic::Opaque(_))))
    }
}
