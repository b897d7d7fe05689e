//! The state in which the function is entered.

use super::Explorer;
use super::run::Stop;
use super::state::{Path, State, describe_position, frame_position};
use super::symbols::{Source, Symbols};
use crate::ir::{Facts, Parameter, Scalar, Terms, Value};
use crate::types::{Place, Signature};
use crate::x86::{Cpu, Slot};
use rustc_hash::FxHashMap;

/// How the function is called.
pub struct Interface {
    pub name: String,
    pub address: u64,
    /// Each parameter with its place, and the value that the user fixed it to.
    pub parameters: Vec<(Parameter, Place, Option<u64>)>,
    pub result: Option<Scalar>,
    /// With none, the parameters are only the places where arguments could be.
    pub declared: Option<Signature>,
}

/// The symbols that exist before the first instruction.
pub struct Inputs {
    pub sp: Value,
    pub return_address: Value,
    pub parameters: Vec<Value>,
    /// By width: what a frame cell holds on a path that never touched it.
    unset: FxHashMap<u8, Value>,
}

/// A user-mode stack, far enough from both ends of its range that no offset carries into the known bits.
/// The low twelve bits are fixed, because protectors take parity and carry flags from stack addresses.
pub fn stack_facts(bits: u8) -> Facts {
    let (low, high) = if bits == 64 { (0x7ff0_1000_0000, 0x7fff_0000_0000) } else { (0x7100_0000, 0x7e00_0000) };
    let in_page = 0x810 - u64::from(bits / 8);
    let range = Facts::range(low, high, bits);
    range.intersect(Facts::bits(!in_page & 0xfff, in_page, bits)).unwrap_or(range)
}

impl Inputs {
    pub fn new(terms: &mut Terms, symbols: &mut Symbols, interface: &Interface, bits: u8) -> Inputs {
        let sp = terms.symbol(stack_facts(bits));
        let return_address = symbols.make(terms, Facts::unknown(bits), Source::Token { name: "the return address" });
        let widths = interface.parameters.iter().map(|(parameter, ..)| parameter.scalar.width(bits));
        let parameters = widths.map(|width| terms.symbol(Facts::unknown(width))).collect();
        Inputs { sp, return_address, parameters, unset: FxHashMap::default() }
    }
}

impl Explorer<'_> {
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
        let (parameter, place, fixed) = &self.request.interface.parameters[index];
        let symbol = self.inputs.parameters[index];
        let place = match *place {
            Place::Register(number) => Slot::gpr(number).name(self.bits),
            Place::Stack(offset) => format!("[{}]", describe_position(frame_position(offset, self.bits))),
        };
        self.widened(fixed.map_or(symbol, |bits| symbol.like(bits)), parameter.scalar, &place)
    }

    pub(super) fn entry_state(&mut self) -> State {
        let mut cpu = Cpu::new(self.bits);
        for slot in Slot::all(self.bits).filter(|slot| ![Slot::DF, Slot::OTHER_FLAGS].contains(slot)) {
            cpu.set(slot, self.undefined(slot.name(self.bits), slot.width(self.bits)));
        }
        cpu.set(Slot::SP, self.inputs.sp);
        self.set_segments(&mut cpu);
        for (index, (_, place, _)) in self.request.interface.parameters.iter().enumerate() {
            if let Place::Register(number) = *place {
                cpu.set(Slot::gpr(number), self.argument(index));
            }
        }
        State { cpu, path: Path::default() }
    }

    /// Goes through ordinary stores, because an argument whose address is taken is part of a local.
    pub(super) fn store_stack_arguments(&mut self) -> Result<(), Stop> {
        self.store_anywhere(self.inputs.sp, self.inputs.return_address)?;
        for (index, (_, place, _)) in self.request.interface.parameters.iter().enumerate() {
            if let Place::Stack(offset) = *place {
                let value = self.argument(index);
                self.store_anywhere(self.inputs.sp.plus(offset), value)?;
            }
        }
        Ok(())
    }
}
