//! The state in which the function is entered.

use super::attempt::Engine;
use super::stop::Stop;
use crate::boundary::Input;
use crate::explore::paths::state::{Path, State, describe_position, frame_position};
use crate::explore::paths::symbols::Source;
use crate::explore::plan::Class;
use crate::ir::{Facts, Scalar, Value};
use crate::types::Place;
use crate::x86::{Cpu, Slot};

impl Engine<'_> {
    pub(super) fn undefined(&mut self, name: String, width: u8) -> Value {
        self.symbols.make(&mut self.terms, Facts::unknown(width), Source::Undefined { name })
    }

    pub(super) fn unset_cell(&mut self, width: u8) -> Value {
        let known = self.inputs.unset.get(&width).copied();
        let value = known.unwrap_or_else(|| self.undefined("unwritten stack".to_owned(), width));
        self.inputs.unset.insert(width, value);
        value
    }

    /// A narrow value as it sits in a register or stack slot.
    ///
    /// Compilers extend narrow arguments to 32 bits, and Clang's code relies on that.
    pub(super) fn widened(&mut self, value: Value, scalar: Scalar, place: &str) -> Value {
        let value = match scalar {
            Scalar::Integer { width: ..32, signed: true } => self.terms.resize_signed(value, 32),
            Scalar::Integer { width: ..32, .. } => self.terms.resize(value, 32),
            _ => value,
        };
        if value.width() >= self.bits {
            return value;
        }
        let upper = self.undefined(format!("the upper half of {place}"), self.bits - value.width());
        self.terms.concat(upper, value)
    }

    fn argument(&mut self, index: usize) -> Value {
        let Input { parameter, place, fixed } = &self.request.boundary.inputs[index];
        let symbol = self.inputs.parameters[index];
        let place = match *place {
            Place::Register(number) => Slot::gpr(number).name(self.bits),
            Place::Vector(_) | Place::Upper(_) => return fixed.map_or(symbol, |bits| symbol.like(bits)),
            Place::Stack(offset) => format!("[{}]", describe_position(frame_position(offset, self.bits))),
        };
        self.widened(fixed.map_or(symbol, |bits| symbol.like(bits)), parameter.scalar, &place)
    }

    pub(super) fn entry_state(&mut self) -> State {
        if let Some(program) = self.request.program {
            return State { cpu: program.cpu.clone(), path: Path { heap: program.blocks.clone(), ..Path::default() } };
        }
        let mut cpu = Cpu::for_system(self.abi);
        for slot in Slot::all(self.bits).filter(|slot| ![Slot::DF, Slot::OTHER_FLAGS].contains(slot)) {
            cpu.set(slot, self.undefined(slot.name(self.bits), slot.width(self.bits)));
        }
        cpu.set(Slot::SP, self.inputs.sp);
        self.set_segments(&mut cpu);
        for (index, Input { place, .. }) in self.request.boundary.inputs.iter().enumerate() {
            match *place {
                Place::Register(number) => cpu.set(Slot::gpr(number), self.argument(index)),
                Place::Vector(number) => {
                    let value = self.argument(index);
                    self.set_vector(&mut cpu, number, value);
                }
                Place::Upper(number) if self.plan.whole_vectors || self.request.boundary.declared.is_some() => {
                    cpu.set(Slot::xmm(number, 1), self.argument(index));
                }
                Place::Upper(number) => self.upper_arguments.push(cpu.stored(Slot::xmm(number, 1))),
                Place::Stack(_) => {}
            }
        }
        let registers =
            (0..self.bits / 4).flat_map(|number| [(number, Slot::gpr(number)), (16 + number, Slot::xmm(number, 0))]);
        self.seen.entry_registers = registers.map(|(bit, slot)| (bit, slot, cpu.stored(slot))).collect();
        let mut path = Path::default();
        for range in [Class::Scratch, Class::Mirrored].into_iter().flat_map(|class| self.plan.memory.ranges(class)) {
            path.memory.fixed.lose(&mut self.terms, &range);
        }
        State { cpu, path }
    }

    /// Goes through ordinary stores, because an argument whose address is taken is part of a local.
    pub(super) fn store_stack_arguments(&mut self) -> Result<(), Stop> {
        self.store_anywhere(self.inputs.sp, self.inputs.return_address)?;
        for (index, Input { place, .. }) in self.request.boundary.inputs.iter().enumerate() {
            if let Place::Stack(offset) = *place {
                let value = self.argument(index);
                self.store_anywhere(self.inputs.sp.plus(offset), value)?;
            }
        }
        Ok(())
    }
}
