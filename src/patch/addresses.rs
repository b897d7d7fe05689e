//! Finds the constants that are addresses, and names an object for each.
//!
//! The passes have done so where a value is plainly used as an address. Other addresses are only stored, compared or
//! returned, and would be wrong in new code once the loader has moved the file. See `base` for why they can be told.

use super::base::Base;
use crate::codegen::{Unsupported, surroundings};
use crate::ir::{Exit, Function, Kind, Object, ObjectId, Op, Operand, Storage, mask};
use crate::{Image, Lifted};
use rustc_hash::FxHashSet;

/// Gives the same function at another base, with that base's slide.
pub type SecondOpinion<'a> = &'a dyn Fn() -> Option<(Lifted, u64)>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Meaning {
    Number,
    Address,
    /// Minus an address, as in `pointer - table`.
    NegatedAddress,
}

struct Judge<'a> {
    /// What the functions were lifted from.
    memory: &'a Image,
    has_named: bool,
    base: &'a Base,
    ask: SecondOpinion<'a>,
    /// The low halves of the constants at the other base, and how far that is from this one.
    elsewhere: Option<(FxHashSet<u32>, u32)>,
}

/// Gives whether there was any.
pub fn name_all(
    functions: &mut [Function],
    memory: &Image,
    base: &Base,
    ask: SecondOpinion,
) -> Result<bool, Unsupported> {
    let mut judge = Judge { memory, has_named: false, base, ask, elsewhere: None };
    for Function { declarations, instructions, blocks } in functions {
        let objects = &mut declarations.objects;
        for id in blocks.iter().flat_map(|block| &block.instructions) {
            let kind = &mut instructions[id.0].kind;
            if let Kind::Pure(op @ Op::Add, operands) = kind
                && let Operand::Constant { bits, width } = operands[1]
                && judge.meaning(bits, width)? == Meaning::NegatedAddress
            {
                (*op, operands[1]) = (Op::Sub, Operand::Constant { bits: bits.wrapping_neg() & mask(width), width });
            }
            operands_of(kind).into_iter().try_for_each(|operand| judge.rewrite(operand, objects))?;
        }
        for block in blocks.iter_mut() {
            block.exit.value_mut().into_iter().try_for_each(|operand| judge.rewrite(operand, objects))?;
            let Exit::Switch { cases, .. } = &block.exit else { continue };
            for &(case, _) in cases {
                if judge.meaning(case, base.image.bits())? != Meaning::Number {
                    return Err(Unsupported(format!("it switches on the address {case:#x}")));
                }
            }
        }
    }
    Ok(judge.has_named)
}

fn operands_of(kind: &mut Kind) -> Vec<&mut Operand> {
    match kind {
        Kind::Pure(_, operands) | Kind::Call { arguments: operands, .. } => operands.iter_mut().collect(),
        Kind::Phi(inputs) => inputs.iter_mut().map(|(_, input)| input).collect(),
        Kind::Load { address } => vec![address],
        Kind::Store { address, value } => vec![address, value],
        Kind::Project { .. } => Vec::new(),
    }
}

fn untranslatable(bits: u64) -> Unsupported {
    Unsupported(format!("it uses {bits:#x}, which it computed from an address, in a way that cannot be relocated"))
}

impl Judge<'_> {
    fn rewrite(&mut self, operand: &mut Operand, objects: &mut Vec<Object>) -> Result<(), Unsupported> {
        let Operand::Constant { bits: address, width } = *operand else { return Ok(()) };
        match self.meaning(address, width)? {
            Meaning::Number => return Ok(()),
            Meaning::NegatedAddress => return Err(untranslatable(address)),
            Meaning::Address => *operand = Operand::Object(ObjectId(objects.len())),
        }
        let (name, storage) = match self.memory.import_at(address).filter(|import| import.address == address) {
            Some(import) => (import.name.clone(), Storage::External { address }),
            None => (format!("data_{address:x}"), Storage::Global { address, writable: true }),
        };
        self.has_named = true;
        objects.push(Object { name, storage, size: 0, bytes: Vec::new(), pointers: Vec::new() });
        Ok(())
    }

    fn meaning(&mut self, bits: u64, width: u8) -> Result<Meaning, Unsupported> {
        let (memory, file, word) = (self.memory, surroundings(&self.base.image), self.base.image.bits());
        // Imports and start-up's heap have addresses only in the emulator, whether or not the file can move.
        let is_import = memory.import_at(bits).is_some_and(|import| import.address == bits);
        if width == word && !file.contains(&bits) && (is_import || memory.segment_at(bits).is_some()) {
            return Ok(Meaning::Address);
        }
        if self.base.slide == 0 || width < 32 {
            return Ok(Meaning::Number);
        }
        let is_near = |value: u64, width| value.wrapping_sub(file.start) & mask(width) < file.end - file.start;
        for (meaning, value) in [(Meaning::Address, bits), (Meaning::NegatedAddress, bits.wrapping_neg())] {
            if width == 64 && word == 64 && is_near(value, 64) {
                return Ok(meaning);
            }
            // 32 bits may also come near by chance. An address may also be part of a wider constant.
            for half in (0..width).step_by(32).map(|low| (value >> low) as u32).filter(|&half| is_near(half.into(), 32))
            {
                match self.moves(half) {
                    Some(false) => {}
                    Some(true) if width == 32 && word == 32 => return Ok(meaning),
                    _ => return Err(untranslatable(bits)),
                }
            }
        }
        Ok(Meaning::Number)
    }

    /// Whether this half of a constant moves with the file. `None` if a lift at another base does not tell.
    fn moves(&mut self, half: u32) -> Option<bool> {
        if self.elsewhere.is_none() {
            let (other, slide) = (self.ask)()?;
            self.elsewhere = Some((halves(&other), slide.wrapping_sub(self.base.slide) as u32));
        }
        let (halves, distance) = self.elsewhere.as_ref()?;
        let has_moved = halves.contains(&half.wrapping_add(*distance));
        (has_moved != halves.contains(&half)).then_some(has_moved)
    }
}

/// Of all constants and their negations.
fn halves(lifted: &Lifted) -> FxHashSet<u32> {
    let mut constants = Vec::new();
    for function in &lifted.module.functions {
        let of_exits = function.blocks.iter().filter_map(|block| block.exit.value().copied());
        for operand in function.instructions.iter().flat_map(|it| it.kind.operands()).chain(of_exits) {
            if let Operand::Constant { bits, .. } = operand {
                constants.push(bits);
            }
        }
        for block in &function.blocks {
            if let Exit::Switch { cases, .. } = &block.exit {
                constants.extend(cases.iter().map(|&(case, _)| case));
            }
        }
    }
    let signed = constants.into_iter().flat_map(|bits| [bits, bits.wrapping_neg()]);
    signed.flat_map(|bits| [bits as u32, (bits >> 32) as u32]).collect()
}
