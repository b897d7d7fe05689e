//! Instructions whose results come from outside the program: `cpuid`, the clock and system calls.

use super::attempt::Engine;
use super::stop::Stop;
use crate::emulate::fixed_cpu;
use crate::explore::cause::Cause;
use crate::ir::{Callee, Intrinsic, Passing, Scalar, Target, Value};
use crate::types::System;

impl Engine<'_> {
    pub(super) fn call_intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[Value]) -> Result<Vec<Value>, Stop> {
        let (name, results, width) = match intrinsic {
            Intrinsic::Cpuid => ("cpuid", 4, 32),
            Intrinsic::Rdtsc => ("rdtsc", 2, 32),
            Intrinsic::Rdtscp => ("rdtscp", 3, 32),
            Intrinsic::Xgetbv => ("xgetbv", 2, 32),
            Intrinsic::Syscall => ("syscall", 3, 64),
            Intrinsic::Int80 => ("int80", 1, 32),
            Intrinsic::Atomic(update) => return Ok(self.update_atomically(update, arguments)),
            other => unreachable!("no instruction asks for {other}"),
        };
        if intrinsic == Intrinsic::Rdtsc && self.plan.ignores_clock {
            self.seen.ignores_clock = true;
            return Ok(vec![Value::constant(0, width); 2]);
        }
        let leaf = arguments.first().and_then(|leaf| leaf.as_constant()).filter(|_| intrinsic == Intrinsic::Cpuid);
        let check = leaf.filter(|&leaf| self.image.is_cpu_check(self.terms.origin, leaf));
        if let Some(results) = check.and_then(|leaf| fixed_cpu(intrinsic, &[leaf])) {
            self.seen.passes_cpu_check = true;
            return Ok(results.into_iter().map(|bits| Value::constant(bits, width)).collect());
        }
        if intrinsic == Intrinsic::Cpuid && self.request.started.is_some() && self.image.loaded().is_none() {
            self.presume_for_address(arguments[0])?;
            if let Some(results) = arguments[0].as_constant().and_then(|leaf| fixed_cpu(intrinsic, &[leaf])) {
                self.seen.fixes_cpu = true;
                return Ok(results.into_iter().map(|bits| Value::constant(bits, width)).collect());
            }
        }
        let is_system_call = matches!(intrinsic, Intrinsic::Syscall | Intrinsic::Int80);
        if is_system_call && self.abi.system == System::Windows {
            return Err(Stop::Stuck(Cause::WindowsSystemCall));
        }
        let scalar = |width| Scalar::Integer { width, signed: false };
        let parameters = arguments.iter().map(|argument| scalar(argument.width())).collect();
        let callee = Callee {
            name: name.to_owned(),
            target: Target::Intrinsic(intrinsic),
            parameters,
            variadic: false,
            results: vec![scalar(width); results],
            passing: Passing::default(),
        };
        let results = self.emit_call(callee, arguments.to_vec(), is_system_call)?;
        let number = arguments.first().and_then(|number| number.as_constant());
        if number.is_some_and(|number| self.abi.is_exit(intrinsic, number)) { Err(Stop::Trap) } else { Ok(results) }
    }
}
