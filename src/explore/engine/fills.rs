//! Carrying out `memset` and `memcpy` on an interpreter's frame.
//!
//! A compiler sets up a VM's registers with these. As calls they would make the registers real memory, and
//! nothing in it would fold. In any other function they stay calls.

use super::attempt::Engine;
use super::stop::Stop;
use crate::ir::Value;
use crate::types::Convention;
use crate::x86::{Control, Cpu};

/// The functions that are carried out. All take a destination, a byte or a source, and a length.
pub const FILLS: [&str; 3] = ["memset", "memcpy", "memmove"];
const LONGEST_FILL: u64 = 1 << 14;

impl Engine<'_> {
    /// Carries out the call, if `name` is one of [`FILLS`] and it fills a known part of the frame.
    pub(super) fn call_fill(&mut self, cpu: &mut Cpu, name: &str) -> Result<Option<Control>, Stop> {
        if !FILLS.contains(&name) || self.plan.keeps_fills {
            return Ok(None);
        }
        let convention = Convention::default_for(self.abi);
        let mut argument = |index| self.read_place(cpu, convention.place(index), self.bits);
        let (to, from, length) = (argument(0)?, argument(1)?, argument(2)?);
        let is_program = self.request.program.is_some();
        let is_known = if is_program {
            to.is_constant() && (name == "memset" || from.is_constant())
        } else {
            to.base() == self.inputs.sp
        };
        let length = length.as_constant().filter(|&length| length <= LONGEST_FILL && is_known);
        let Some(length) = length else { return Ok(None) };
        let (mut done, mut pieces) = (0, Vec::new());
        while done < length {
            let width = 8 << (length - done).min(self.word()).ilog2();
            let value = if name == "memset" {
                let byte = self.terms.extract(from, 0, 8);
                let wide = self.terms.resize(byte, width);
                self.terms.mul(wide, Value::constant(u64::MAX / 0xff, width))
            } else {
                // One instruction reads all of these, which must not look like a loop's rounds.
                self.cursor.has_fixed_address = true;
                self.load_anywhere(from.plus(done), width)?
            };
            pieces.push((to.plus(done), value));
            done += u64::from(width / 8);
        }
        for (address, value) in pieces {
            self.store_anywhere(address, value)?;
        }
        self.seen.fills |= !is_program;
        self.return_from_import(cpu, name, to, 0).map(Some)
    }
}
