//! Loads, stores and the addressing modes that they use.

use super::Selector;
use super::build::Source;
use crate::codegen::machine::{Address, Argument, Origin, Symbol};
use crate::codegen::opcodes::{self, at_word};
use crate::codegen::places::{Location, TEB_MODULE_BLOCKS};
use crate::codegen::{Addressing, Unsupported, unsupported};
use crate::ir::{Op, Operand, Storage, signed};
use crate::types::System;
use regalloc2::{Operand as Use, VReg};

/// How many additions deep an address is taken apart.
const DEEPEST_SUM: u32 = 3;
/// Leaves a displacement of 32 bits room for a place in the frame or the file as well.
const LARGEST_OFFSET: u64 = 1 << 30;

/// An address as one instruction could compute it, given registers for its terms.
#[derive(Clone, Default)]
struct Sum {
    object: Option<Location>,
    /// At most two, each with its scale. At most one is scaled.
    terms: Vec<(Operand, u8)>,
    offset: i64,
}

impl Selector<'_> {
    /// `sum` with an operand added, if one instruction can still compute that.
    fn gather(&self, mut sum: Sum, operand: Operand, depth: u32) -> Option<Sum> {
        let mut term = (operand, 1);
        let is_scale_free = sum.terms.iter().all(|&(_, scale)| scale == 1);
        match (operand, self.definition(operand)) {
            (Operand::Constant { bits, width }, _) => {
                let offset = signed((sum.offset as u64).wrapping_add(bits), width);
                if self.bits == 32 || offset.unsigned_abs() < LARGEST_OFFSET {
                    return Some(Sum { offset, ..sum });
                }
            }
            (Operand::Object(id), _) if sum.object.is_none() => {
                return Some(Sum { object: self.locations[id.0], ..sum });
            }
            (_, Some((Op::Add, &[a, b]))) if depth < DEEPEST_SUM => {
                // Taking apart a sum that is computed anyway would only keep more values alive.
                let has_fixed_part =
                    [a, b].iter().any(|side| matches!(side, Operand::Constant { .. } | Operand::Object(_)));
                if (depth == 0 || has_fixed_part || self.is_used_once(operand))
                    && let Some(first) = self.gather(sum.clone(), a, depth + 1)
                    && let Some(both) = self.gather(first, b, depth + 1)
                {
                    return Some(both);
                }
                // The first part may have taken the room that the second needed.
                if depth == 0 {
                    return self.gather(self.gather(sum, a, DEEPEST_SUM)?, b, DEEPEST_SUM);
                }
            }
            (_, Some((Op::Shl, &[index, Operand::Constant { bits: count @ 1..=3, .. }]))) if is_scale_free => {
                term = (index, 1 << count);
            }
            (_, Some((Op::Mul, &[index, Operand::Constant { bits: scale @ (2 | 4 | 8), .. }]))) if is_scale_free => {
                term = (index, scale as u8);
            }
            _ => {}
        }
        sum.terms.push(term);
        (sum.terms.len() <= 2).then_some(sum)
    }

    fn sum_of(&self, address: Operand) -> Sum {
        self.gather(Sum::default(), address, 0).expect("two terms always fit")
    }

    /// Whether `lea` does the work of several instructions for this addition.
    pub fn suits_lea(&self, addition: Operand) -> bool {
        if self.width(addition) != self.bits {
            return false;
        }
        let Sum { object, terms, offset } = self.sum_of(addition);
        object.is_some() || terms.iter().any(|&(_, scale)| scale > 1) || terms.len() == 2 && offset != 0
    }

    pub fn address(&mut self, operand: Operand) -> Address {
        let Sum { object, mut terms, offset } = self.sum_of(operand);
        terms.sort_by_key(|&(_, scale)| scale);
        let mut variable = Address::default();
        for (term, scale) in terms {
            let register = Use::reg_use(self.register(term));
            if scale == 1 && variable.base.is_none() {
                variable.base = Some(register);
            } else {
                variable.index = Some((register, scale));
            }
        }
        let Some(location) = object else { return variable.plus(offset) };
        let mut fixed = self.address_of(location);
        let is_relative = matches!(fixed.origin, Origin::Symbol(_)) && self.platform.addressing == Addressing::Relative;
        if is_relative && (variable.base.is_some() || variable.index.is_some()) {
            fixed = self.pointed_to_by(|selector| selector.effective(fixed));
        }
        let has_base = fixed.base.is_some() || fixed.origin == Origin::Entry;
        let whole = match (variable.base, variable.index) {
            (base, index) if !has_base => Address { base, index, ..fixed },
            (None, index) => Address { index, ..fixed },
            (Some(base), None) => Address { index: Some((base, 1)), ..fixed },
            (Some(_), Some(_)) => Address { index: Some((Use::reg_use(self.effective(variable)), 1)), ..fixed },
        };
        whole.plus(offset)
    }

    fn pointed_to_by(&mut self, pointer: impl FnOnce(&mut Self) -> VReg) -> Address {
        Address { base: Some(Use::reg_use(pointer(self))), ..Address::default() }
    }

    /// It has no index.
    fn address_of(&mut self, location: Location) -> Address {
        let (bits, segment) = (self.bits, Origin::Segment(self.platform.thread_segment()));
        let thread_field = |field| Address::at(segment, field * i64::from(bits / 8));
        let (pointer, offset) = match location {
            Location::File(address) => return self.symbol(Symbol::Address(address)),
            Location::Frame(offset) => return Address::at(Origin::Entry, offset),
            Location::Indirect { slot, offset } => (self.symbol(Symbol::Address(slot)), offset),
            Location::Thread { field, offset } => (thread_field(field), offset),
            Location::ModuleBlock(index) => {
                let blocks = self.pointed_to_by(|selector| selector.load_from(thread_field(TEB_MODULE_BLOCKS), bits));
                let index = self.symbol(Symbol::Address(index));
                (Address { index: Some((Use::reg_use(self.load_from(index, 32)), bits / 8)), ..blocks }, 0)
            }
        };
        self.pointed_to_by(|selector| selector.load_from(pointer, bits)).plus(offset)
    }

    pub fn symbol(&mut self, symbol: Symbol) -> Address {
        Address { base: self.anchor().map(Use::reg_use), ..Address::at(Origin::Symbol(symbol), 0) }
    }

    /// The register with the anchor's address, if the file's code needs one.
    pub fn anchor(&mut self) -> Option<VReg> {
        if matches!(self.platform.addressing, Addressing::Anchored(_)) && self.anchor.is_none() {
            self.anchor = Some(self.fresh());
        }
        self.anchor
    }

    pub fn effective(&mut self, address: Address) -> VReg {
        match address {
            Address { origin: Origin::Zero, base: Some(base), index: None, offset: 0 } => base.vreg(),
            _ => self.define(at_word(self.bits, opcodes::LOAD_ADDRESS), self.bits, &[Argument::Memory(address)]),
        }
    }

    /// Computes an object's address, or an addition.
    pub fn address_value(&mut self, operand: Operand) -> VReg {
        let address = self.address(operand);
        self.effective(address)
    }

    /// A sum that is in a register anyway is not computed again.
    fn accessed(&mut self, address: Operand) -> Address {
        if self.names.contains_key(&(address, 0)) && self.sum_of(address).terms.len() == 2 {
            return self.pointed_to_by(|selector| selector.register(address));
        }
        self.address(address)
    }

    pub fn load(&mut self, value: Operand, address: Operand) {
        let address = self.accessed(address);
        self.load_value(value, address);
    }

    /// Loads into the kind of register that is wanted.
    pub fn load_value(&mut self, value: Operand, address: Address) {
        let width = self.width(value).max(8);
        if self.is_wanted(value) && (0..2).all(|part| !self.names.contains_key(&(value, part))) {
            let register = self.load_vector(address, width);
            return self.bind_vector(value, register);
        }
        let parts = self.load_parts(address, width);
        self.bind(value, &parts);
    }

    pub fn load_parts(&mut self, address: Address, width: u8) -> Vec<Source> {
        let (part, offsets) = (width.min(self.bits), (0..width).step_by(self.bits.into()));
        offsets.map(|bit| self.load_from(address.plus((bit / 8).into()), part).into()).collect()
    }

    pub fn store(&mut self, address: Operand, value: Operand) -> Result<(), Unsupported> {
        if let Operand::Object(id) = address
            && self.platform.abi.system == System::Windows
            && self.function.declarations.objects[id.0].storage == (Storage::Thread { offset: 0 })
        {
            return unsupported("it installs an exception handler, which expects the original's frame");
        }
        if self.is_vector(value) {
            let address = self.accessed(address);
            self.store_vector(address, value);
            return Ok(());
        }
        let (parts, address) = (self.parts(value), self.accessed(address));
        self.store_parts(address, self.width(value), &parts);
        Ok(())
    }

    pub fn store_parts(&mut self, address: Address, width: u8, parts: &[Source]) {
        for (&part, offset) in parts.iter().zip([0, 4]) {
            self.store_to(address.plus(offset), width.min(self.bits), part);
        }
    }
}
