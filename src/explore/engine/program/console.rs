//! The console functions of Windows in a whole program. The result uses `read` and `write` in their place.

use crate::emulate::{descriptor_of, handle_of};
use crate::explore::engine::attempt::Engine;
use crate::explore::engine::stop::Stop;
use crate::ir::Value;
use crate::x86::Cpu;

impl Engine<'_> {
    /// Carries out `name` if it works on a standard handle, and gives its result and the bytes that it pops.
    pub(super) fn call_on_console(&mut self, cpu: &Cpu, name: &str) -> Result<Option<(Value, u64)>, Stop> {
        let popped = |words: u64| if self.bits == 32 { 4 * words } else { 0 };
        let (one, five) = (popped(1), popped(5));
        let replacement = match name {
            "GetStdHandle" => {
                let descriptor = self.known_argument(cpu, 0, 32)?.map(|which| (-10i32).wrapping_sub(which as i32));
                let descriptor = descriptor.filter(|descriptor| (0..3).contains(descriptor));
                return Ok(descriptor.map(|descriptor| (self.pointer(handle_of(descriptor as u64)), one)));
            }
            "ReadFile" | "ReadConsoleA" => "read",
            "WriteFile" | "WriteConsoleA" => "write",
            _ => return Ok(None),
        };
        let descriptor = self.known_argument(cpu, 0, self.bits)?.map(descriptor_of);
        let Some(descriptor) = descriptor.filter(|&descriptor| descriptor < 3) else { return Ok(None) };
        let (buffer, count, done) =
            (self.word_argument(cpu, 1)?, self.word_argument(cpu, 2)?, self.word_argument(cpu, 3)?);
        let count = self.terms.resize(count, 32);
        let moved = self.call_library(replacement, &[self.pointer(descriptor), buffer, count])?;
        let has_failed = self.terms.equal(moved, moved.like(u64::MAX));
        let (moved, has_worked) = (self.terms.select(has_failed, moved.like(0), moved), self.terms.not(has_failed));
        if done != self.pointer(0) {
            let moved = self.terms.resize(moved, 32);
            self.store_anywhere(done, moved)?;
        }
        Ok(Some((self.terms.resize(has_worked, self.bits), five)))
    }
}
