//! Running with a [`Shadow`]: the registers hold terms while instructions run, and numbers at every halt.

use super::bus::Detour;
use super::{Emulator, Halt};
use crate::emulate::shadow::{Choice, Shadow};
use crate::x86::{Control, Slot};

/// Instructions between two looks at whether the shadow has had enough.
const STRETCH: u64 = 1 << 12;

impl Emulator {
    /// `None` once the shadow no longer follows.
    pub(super) fn run_shadowed(&mut self, limit: u64, mut passes_breakpoint: bool) -> Option<Halt> {
        while self.steps < limit {
            let mut shadow = self.shadow.take_if(|shadow| shadow.is_following())?;
            shadow.show_terms(&mut self.cpu);
            self.bus.lend(shadow);
            let stopped = self.run_with_terms(limit.min(self.steps + STRETCH), std::mem::take(&mut passes_breakpoint));
            let mut shadow = self.bus.take_back();
            shadow.hide_terms(&mut self.cpu);
            self.shadow = Some(shadow);
            // What cannot be done on terms is done on numbers, which also tells why it halts.
            if let Some(halt) = stopped.and_then(|halt| halt.or_else(|| self.step())) {
                return Some(halt);
            }
        }
        Some(Halt::OutOfSteps)
    }

    /// Gives `Some(None)` at an instruction that it cannot run.
    fn run_with_terms(&mut self, limit: u64, mut passes_breakpoint: bool) -> Option<Option<Halt>> {
        while self.steps < limit {
            let recent = self.recent_block().map(|block| Ok(block.instructions.clone()));
            let block = match recent.unwrap_or_else(|| self.find_block(passes_breakpoint)) {
                Ok(block) => block,
                Err(halt) => return Some(Some(halt)),
            };
            passes_breakpoint = false;
            for instruction in &self.decoded[block.start as usize..block.end as usize] {
                self.pc = instruction.address();
                if let Some(Detour::Shadow(shadow)) = self.bus.detour.as_deref_mut() {
                    shadow.address = self.pc;
                }
                let target = match self.bus.execute(instruction, &mut self.cpu) {
                    Ok(Control::Next) => None,
                    Ok(Control::Jump(target) | Control::Call(target) | Control::Return(target)) => Some(target),
                    _ => return Some(None),
                };
                (self.steps, self.shadowed_steps) = (self.steps + 1, self.shadowed_steps + 1);
                let pin = |value, choice| move |shadow: &mut Shadow, _: &mut _| shadow.pin(value, choice);
                let top = self.cpu.stored(Slot::SP);
                if !top.is_constant() {
                    self.cpu.set(Slot::SP, top.like(self.bus.with_shadow(pin(top, Choice::Pin))));
                }
                self.pc = match target {
                    None => instruction.next(),
                    Some(target) if target.is_constant() => target.offset(),
                    Some(target) => {
                        // The next target may be computed from this one, and would then depend on every byte so far.
                        let to = self.bus.with_shadow(pin(target, Choice::Jump(target)));
                        self.cpu.map_values(|value| if value == target { target.like(to) } else { value });
                        to
                    }
                };
                if target.is_some() || self.bus.memory.code_changed {
                    break;
                }
            }
        }
        None
    }
}
