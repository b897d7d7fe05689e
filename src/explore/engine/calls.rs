//! Transfers of control: following jumps, calls and returns, and leaving the calls that cannot be followed.
//!
//! A call is recognised by where control arrives, never by the instruction: `push; ret` and a VM's exit
//! reach an import just as `call` does.

use super::attempt::Engine;
use super::stop::Stop;
use crate::emulate::fixed_cpu;
use crate::explore::cause::Cause;
use crate::explore::learn::{Learner, calls};
use crate::explore::paths::graph::Position;
use crate::explore::paths::state::{ActiveCall, frame_position};
use crate::explore::paths::symbols::Source;
use crate::explore::plan::{Lesson, Reason};
use crate::ir::{Action, Callee, CalleeId, Facts, Intrinsic, Scalar, Target, Value, View};
use crate::types::{Convention, Place, Signature};
use crate::x86::{Control, Cpu, Slot};

/// The most arguments guessed for one call.
const MOST_GUESSED_ARGUMENTS: usize = 12;
const LONGEST_FORMAT: u64 = 4096;

impl Engine<'_> {
    /// Where control goes after the instruction at `address`.
    #[inline]
    pub(super) fn transfer(
        &mut self,
        cpu: &mut Cpu,
        control: Control,
        address: u64,
        next: u64,
    ) -> Result<Position, Stop> {
        let (Control::Jump(target) | Control::Call(target) | Control::Return(target)) = control else {
            return Ok(Position::Instruction { address: next });
        };
        if !self.is_settled(cpu.stored(Slot::SP)) {
            self.presume_for_address(cpu.stored(Slot::SP))?;
            self.blame_jump(cpu.stored(Slot::SP))?;
            return Err(Stop::Stuck(Cause::UnknownStackPointer));
        }
        let resume = |target| Position::Transfer { control: Control::Return(target), address, next };
        let destination = match target.as_constant() {
            Some(destination) => destination,
            None if target == self.inputs.return_address => return Err(self.leave(cpu)),
            None if target == self.handler_return => return self.return_from_handler(cpu).map(resume),
            None => match self.jump_target(target)? {
                Some(destination) => destination,
                None => return self.call_unknown(cpu, control, target).map(resume),
            },
        };
        if self.survey.code.end_of(destination).is_none()
            && let Some(import) = self.image.import_at(destination)
        {
            let carried_out = self.call_signal_function(cpu, &import.name)?;
            return match carried_out.or(self.carry_out(cpu, &import.name)?) {
                Some(control) => Ok(Position::Transfer { control, address, next }),
                None => self.call_named(cpu, &import.name, Target::Import).map(resume),
            };
        }
        let is_call = matches!(control, Control::Call(_));
        if self.plan.kept_calls.contains(&destination) && (is_call || destination != self.request.boundary.address) {
            return self
                .call_named(cpu, &self.function_name(destination), Target::Internal { address: destination })
                .map(resume);
        }
        if is_call {
            self.enter(cpu, destination, next)?;
        }
        Ok(Position::Instruction { address: destination })
    }

    fn function_name(&self, address: u64) -> String {
        match self.image.symbol_at(address).filter(|symbol| symbol.address == address) {
            _ if address == self.request.boundary.address => self.request.boundary.name.clone(),
            Some(symbol) => symbol.name.clone(),
            None => format!("sub_{address:x}"),
        }
    }

    /// Notes a followed call, unless it is recursive.
    fn enter(&mut self, cpu: &Cpu, target: u64, next: u64) -> Result<(), Stop> {
        let (slot, depth) = (frame_position(cpu.stored(Slot::SP).offset(), self.bits), self.graph[self.block].depth);
        let (calls, frame) = (&mut self.path.calls, &self.path.memory.frame);
        while calls.pop_if(|call| call.slot <= slot || !call.is_intact(frame)).is_some() {}
        if calls::is_recursive(calls, target, depth) {
            return Err(Stop::Restart(Learner::Calls, vec![(Lesson::KeepCall(target), Reason::Recursive)]));
        }
        calls.push(ActiveCall { target, slot, returns_to: Value::constant(next, self.bits), depth });
        Ok(())
    }

    pub(super) fn outermost_call(&self, cpu: &Cpu) -> Option<u64> {
        let (top, frame) = (frame_position(cpu.stored(Slot::SP).offset(), self.bits), &self.path.memory.frame);
        let is_active = |call: &&ActiveCall| call.slot >= top && call.is_intact(frame);
        self.path.calls.iter().find(is_active).map(|call| call.target)
    }

    fn leave(&mut self, cpu: &Cpu) -> Stop {
        self.seen.popped_bytes = cpu.stored(Slot::SP).offset().saturating_sub(self.word());
        self.seen.returns_value |= !self.symbols.is_undefined(cpu.stored(Slot::AX));
        let Some(width) = self.request.boundary.result.map(|scalar| scalar.width(self.bits)) else {
            return Stop::Return(None);
        };
        let result = if width > self.bits {
            self.terms.concat(cpu.stored(Slot::DX), cpu.stored(Slot::AX))
        } else {
            self.terms.extract(cpu.stored(Slot::AX), 0, width)
        };
        Stop::Return(Some(result))
    }

    /// A transfer to a pointer that comes from outside is a call, if there is somewhere to return to.
    fn call_unknown(&mut self, cpu: &mut Cpu, control: Control, target: Value) -> Result<Value, Stop> {
        let top = self.return_address(cpu)?;
        let can_return = top == self.inputs.return_address || top.as_constant().is_some_and(|to| self.is_code(to));
        let is_pointer = self.terms.view(target) == View::Symbol
            && match self.symbols.source(target) {
                Some(Source::Table { address, .. }) => !self.is_tracked(self.evidence().typical(*address, 0)),
                Some(Source::Phi(_)) => !self.evidence().is_control_like(target),
                _ => true,
            };
        if !(matches!(control, Control::Call(_)) || (can_return && is_pointer)) {
            return Err(Stop::Stuck(Cause::UnboundedJump));
        }
        self.call_guessing(cpu, "indirect", Target::Indirect, vec![target])
    }

    /// Makes a call, and gives the address that it returns to.
    fn call_named(&mut self, cpu: &mut Cpu, name: &str, target: Target) -> Result<Value, Stop> {
        let boundary = self.request.boundary;
        let is_own = target == Target::Internal { address: boundary.address };
        if is_own && boundary.inputs.iter().any(|input| input.fixed.is_some()) {
            return Err(Stop::Stuck(Cause::RecursionWithFixedArguments));
        }
        let own = boundary.declared.as_ref().filter(|_| is_own);
        match own.cloned().or_else(|| self.request.types.prototype(name)) {
            Some(signature) => self.call_declared(cpu, name, target, &signature),
            None => self.call_guessing(cpu, name, target, Vec::new()),
        }
    }

    pub(super) fn read_place(&mut self, cpu: &Cpu, place: Place, width: u8) -> Result<Value, Stop> {
        match place {
            Place::Register(number) => Ok(self.terms.extract(cpu.stored(Slot::gpr(number)), 0, width)),
            Place::Stack(offset) => self.load_anywhere(cpu.stored(Slot::SP).plus(offset), width),
        }
    }

    fn call_declared(
        &mut self,
        cpu: &mut Cpu,
        name: &str,
        target: Target,
        signature: &Signature,
    ) -> Result<Value, Stop> {
        let parameters: Vec<Scalar> = signature.parameters().iter().map(|parameter| parameter.scalar).collect();
        let mut arguments = Vec::new();
        for (place, scalar) in signature.places().into_iter().zip(&parameters) {
            arguments.push(self.read_place(cpu, place, scalar.width(self.bits))?);
        }
        if signature.variadic {
            let slots = parameters.iter().map(|scalar| usize::from(scalar.width(self.bits).div_ceil(self.bits))).sum();
            let by_format = arguments.last().and_then(|&format| self.formatted_slots(name, format));
            let count = by_format
                .map_or_else(|| self.guess_argument_count(cpu, signature.convention, name), |more| slots + more);
            for index in slots..count {
                arguments.push(self.read_place(cpu, signature.convention.place(index), self.bits)?);
            }
        }
        let callee = Callee {
            name: name.to_owned(),
            target,
            parameters,
            variadic: signature.variadic,
            results: signature.result().into_iter().collect(),
        };
        let returns_to = self.return_address(cpu)?;
        let results = self.emit_call(callee, arguments, true)?;
        if signature.never_returns {
            return Err(Stop::Trap);
        }
        self.finish_call(cpu, signature.convention, signature.popped_bytes(), name);
        match (&results[..], signature.result()) {
            (&[pair], _) if pair.width() > self.bits => {
                cpu.set(Slot::AX, self.terms.extract(pair, 0, self.bits));
                cpu.set(Slot::DX, self.terms.extract(pair, self.bits, self.bits));
            }
            (&[result], Some(scalar)) => {
                cpu.set(Slot::AX, self.widened(result, scalar, &format!("the result of {name}")))
            }
            _ => {}
        }
        Ok(returns_to)
    }

    fn call_guessing(
        &mut self,
        cpu: &mut Cpu,
        name: &str,
        target: Target,
        mut arguments: Vec<Value>,
    ) -> Result<Value, Stop> {
        let convention = Convention::default_for(self.abi);
        let word = Scalar::Integer { width: self.bits, signed: false };
        let mut parameters = vec![Scalar::Pointer; arguments.len()];
        for index in 0..self.guess_argument_count(cpu, convention, name) {
            arguments.push(self.read_place(cpu, convention.place(index), self.bits)?);
            parameters.push(if self.is_in_frame(arguments[arguments.len() - 1]) { Scalar::Pointer } else { word });
        }
        // One name has one type, so calls that disagree with the first pass the rest as further arguments.
        let mut callee = Callee { name: name.to_owned(), target, parameters, variadic: false, results: vec![word; 2] };
        if let Some(earlier) = self
            .callees
            .iter_mut()
            .find(|earlier| earlier.target == target && earlier.name == name && target != Target::Indirect)
        {
            earlier.variadic |= earlier.parameters.len() != arguments.len();
            earlier.parameters.truncate(arguments.len());
            callee = earlier.clone();
        }
        let returns_to = self.return_address(cpu)?;
        let results = self.emit_call(callee, arguments, true)?;
        self.finish_call(cpu, convention, 0, name);
        cpu.set(Slot::AX, results[0]);
        cpu.set(Slot::DX, results[1]);
        Ok(returns_to)
    }

    /// Counts the places up to the last that holds something which this function put there.
    fn guess_argument_count(&mut self, cpu: &Cpu, convention: Convention, name: &str) -> usize {
        self.seen.guessed_calls.insert(name.to_owned());
        let (boundary, mut count) = (self.request.boundary, 0);
        for index in 0..MOST_GUESSED_ARGUMENTS {
            let place = convention.place(index);
            let value = match place {
                Place::Register(number) => cpu.stored(Slot::gpr(number)),
                Place::Stack(_) if count < index => break,
                Place::Stack(offset) => self
                    .path
                    .memory
                    .frame
                    .starting_at(frame_position(cpu.stored(Slot::SP).plus(offset).offset(), self.bits)),
            };
            let is_junk = value == Value::ABSENT
                || self.second_results.contains(&value)
                || matches!(self.symbols.source(value), Some(Source::Undefined { .. } | Source::Token { .. }));
            let is_untouched = || {
                boundary
                    .inputs
                    .iter()
                    .zip(&self.inputs.parameters)
                    .any(|(input, &own)| input.place == place && own == value)
            };
            if !is_junk && (boundary.declared.is_some() || index == 0 || !is_untouched()) {
                count = index + 1;
            }
        }
        count
    }

    /// How many argument slots a constant `printf` or `scanf` format takes.
    fn formatted_slots(&self, name: &str, format: Value) -> Option<usize> {
        let (is_scan, start) = (name.contains("scanf"), format.as_constant()?);
        let text: Option<Vec<u64>> = (start..start + LONGEST_FORMAT)
            .map(|at| self.image.read(at, 1))
            .take_while(|&byte| byte != Some(0))
            .collect();
        let text: Vec<u8> = text
            .filter(|_| (is_scan || name.contains("printf")) && !name.contains('w'))?
            .iter()
            .map(|&byte| byte as u8)
            .collect();
        let (mut slots, mut rest) = (0, &text[..]);
        while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
            rest = &rest[percent + 1..];
            let length = rest.iter().position(|byte| !b"0123456789.*+-# 'hlLqjztI".contains(byte))?;
            let (modifiers, stars) = (&rest[..length], rest[..length].iter().filter(|&&byte| byte == b'*').count());
            let is_long = self.bits == 32
                && (modifiers.ends_with(b"ll") || modifiers.ends_with(b"I64") || modifiers.ends_with(b"j"));
            slots += match rest[length] {
                b'%' => 0,
                _ if is_scan => usize::from(stars == 0),
                b'a' | b'e' | b'f' | b'g' | b'A' | b'E' | b'F' | b'G' | b'$' => return None,
                _ => 1 + stars + usize::from(is_long),
            };
            rest = &rest[length + 1..];
        }
        Some(slots)
    }

    fn emit_call(
        &mut self,
        callee: Callee,
        mut arguments: Vec<Value>,
        touches_memory: bool,
    ) -> Result<Vec<Value>, Stop> {
        if touches_memory {
            self.hand_over(&callee, &mut arguments)?;
        }
        let widths = callee.results.iter().map(|scalar| scalar.width(self.bits));
        let results: Vec<Value> = widths.map(|width| self.terms.symbol(Facts::unknown(width))).collect();
        self.second_results.extend(results.get(1).filter(|_| touches_memory));
        let id = self.callees.iter().position(|known| *known == callee).unwrap_or_else(|| {
            self.callees.push(callee);
            self.callees.len() - 1
        });
        if touches_memory {
            self.seen.calls_out = true;
        }
        self.emit(Action::Call { callee: CalleeId(id), arguments, results: results.clone() });
        Ok(results)
    }

    /// To be read before the call: its slot may later be part of a local, which any call is taken to change.
    pub(super) fn return_address(&mut self, cpu: &Cpu) -> Result<Value, Stop> {
        self.load_anywhere(cpu.stored(Slot::SP), self.bits)
    }

    /// Does what the callee's `ret` does, and makes undefined what it need not preserve.
    pub(super) fn finish_call(&mut self, cpu: &mut Cpu, convention: Convention, popped: u64, name: &str) {
        cpu.set(Slot::SP, cpu.stored(Slot::SP).plus(self.word() + popped));
        let is_vector_kept = |slot| {
            convention == Convention::Windows64 && (6..16).any(|n| [Slot::xmm(n, 0), Slot::xmm(n, 1)].contains(&slot))
        };
        for slot in Slot::all(self.bits) {
            let is_kept = [Slot::SP, Slot::FS_BASE, Slot::GS_BASE, Slot::DF, Slot::OTHER_FLAGS].contains(&slot)
                || convention.preserved().iter().any(|&number| Slot::gpr(number) == slot)
                || is_vector_kept(slot);
            if !is_kept {
                cpu.set(slot, self.undefined(format!("{} after {name}", slot.name(self.bits)), slot.width(self.bits)));
            }
        }
    }

    pub(super) fn call_intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[Value]) -> Result<Vec<Value>, Stop> {
        let (name, results, width) = match intrinsic {
            Intrinsic::Cpuid => ("cpuid", 4, 32),
            Intrinsic::Rdtsc => ("rdtsc", 2, 32),
            Intrinsic::Rdtscp => ("rdtscp", 3, 32),
            Intrinsic::Xgetbv => ("xgetbv", 2, 32),
            Intrinsic::Syscall => ("syscall", 3, 64),
            Intrinsic::Int80 => ("int80", 1, 32),
        };
        if intrinsic == Intrinsic::Cpuid && self.request.started.is_some() {
            self.presume_for_address(arguments[0])?;
            if let Some(results) = arguments[0].as_constant().and_then(|leaf| fixed_cpu(intrinsic, &[leaf])) {
                self.seen.fixes_cpu = true;
                return Ok(results.into_iter().map(|bits| Value::constant(bits, width)).collect());
            }
        }
        let scalar = |width| Scalar::Integer { width, signed: false };
        let parameters = arguments.iter().map(|argument| scalar(argument.width())).collect();
        let callee = Callee {
            name: name.to_owned(),
            target: Target::Intrinsic(intrinsic),
            parameters,
            variadic: false,
            results: vec![scalar(width); results],
        };
        self.emit_call(callee, arguments.to_vec(), matches!(intrinsic, Intrinsic::Syscall | Intrinsic::Int80))
    }
}
