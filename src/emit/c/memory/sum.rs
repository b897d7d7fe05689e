//! Takes an address apart into a constant and strided terms.

use crate::analysis::ranges::{Interval, Ranges};
use crate::analysis::{factor_of, summands};
use crate::emit::c::code::{Address, Code, Definition, Id};
use crate::ir::{Op, mask, signed};
use rustc_hash::FxHashMap;

/// Operations looked through for one address.
const MAX_STEPS: usize = 32;
/// A larger factor is a hash's, and not the size of anything.
const MAX_STRIDE: u64 = 1 << 28;
/// An address with so large an offset is written in bytes, which is always right and only reads worse.
const WRAPPING_OFFSET: u64 = 1 << 26;

pub struct Splitter<'a> {
    ranges: &'a Ranges,
    /// Whether something besides addresses needs the value, so that it is computed in any case.
    is_wanted_whole: Vec<bool>,
    /// For a value that is a multiple in disguise: the index and its stride.
    rescaled: FxHashMap<Id, Option<(Id, i64)>>,
}

impl<'a> Splitter<'a> {
    pub fn new(code: &Code, live: &[Id], ranges: &'a Ranges) -> Splitter<'a> {
        let mut is_wanted_whole = vec![false; code.values.len()];
        let in_phis =
            live.iter().filter(|&&id| matches!(code[id], Definition::Phi(_))).flat_map(|&id| code[id].operands());
        in_phis
            .chain(code.exits.iter().filter_map(|exit| exit.value().copied()))
            .for_each(|id| is_wanted_whole[id] = true);
        for &id in live.iter().rev() {
            match &code[id] {
                Definition::Load(_) => {}
                Definition::Store(_, stored) => is_wanted_whole[*stored] = true,
                Definition::Pure(Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Neg, _) if !is_wanted_whole[id] => {}
                other => other.operands().into_iter().for_each(|operand| is_wanted_whole[operand] = true),
            }
        }
        Splitter { ranges, is_wanted_whole, rescaled: FxHashMap::default() }
    }

    /// `root` as a sum, for use in `block`.
    pub fn split(&mut self, code: &mut Code, root: Id, block: usize) -> Address {
        let sum = self.split_to(code, root, block, MAX_STRIDE);
        // Only wrapping takes such an offset back into an object, and a subscript does not wrap as its multiple does.
        let wraps = sum.offset.unsigned_abs() >= WRAPPING_OFFSET && sum.terms.iter().any(|term| term.1.abs() > 1);
        if wraps { self.split_to(code, root, block, 1) } else { sum }
    }

    fn split_to(&mut self, code: &mut Code, root: Id, block: usize, most_stride: u64) -> Address {
        let width = code.pointer_width();
        let (mut sum, mut pending) = (Address::default(), vec![(root, 1i64)]);
        let mut steps = 0;
        while let Some((id, stride)) = pending.pop() {
            if let Some(bits) = code.as_constant(id) {
                sum.offset = sum.offset.wrapping_add((bits as i64).wrapping_mul(stride));
                continue;
            }
            steps += 1;
            // Looking into a finished loop would keep the values of its last round but one alive.
            let outline = &code.outline;
            let is_at_hand =
                outline.innermost[code.values[id].block].is_none_or(|header| outline.is_in_loop(block, header));
            let parts = if steps <= MAX_STEPS && is_at_hand { self.parts(code, id, stride) } else { None };
            let fits = |&(part, factor): &(Id, i64)| {
                code.as_constant(part).is_some()
                    || factor.unsigned_abs().saturating_mul(stride.unsigned_abs()) <= most_stride
            };
            match (parts.filter(|parts| parts.iter().all(fits)), sum.terms.iter_mut().find(|term| term.0 == id)) {
                (Some(parts), _) => {
                    pending.extend(parts.iter().rev().map(|&(part, factor)| (part, factor.wrapping_mul(stride))))
                }
                (None, Some(term)) => term.1 += stride,
                (None, None) => sum.terms.push((id, stride)),
            }
        }
        sum.terms.retain(|&(_, stride)| stride != 0);
        sum.terms.iter_mut().for_each(|(index, stride)| *index = without_lost_bits(code, *index, *stride));
        Address { offset: signed(sum.offset as u64, width), ..sum }
    }

    fn parts(&mut self, code: &mut Code, id: Id, stride: i64) -> Option<Vec<(Id, i64)>> {
        if let Some(multiple) = as_multiple(code, id) {
            return Some(vec![multiple]);
        }
        // An index that is computed anyway is better named than spelled out again.
        let is_named = stride != 1 && self.is_wanted_whole.get(id.0) == Some(&true) && code.as_increment(id).is_none();
        match code.as_pure(id)? {
            (Op::Add | Op::Sub, &[a, b]) if is_named && !is_one_multiple(code, a, b) => None,
            (op, operands) if let Some((addend, factors)) = summands(op, None, code.pointer_width()) => {
                let mut parts: Vec<_> = operands.iter().copied().zip(factors.into_iter().flatten()).collect();
                parts.extend((addend != 0).then(|| (code.constant(1, code.pointer_width()), addend)));
                Some(parts)
            }
            (Op::Or | Op::Xor, &[a, b]) if self.are_disjoint(code, a, b) || self.are_disjoint(code, b, a) => {
                Some(vec![(a, 1), (b, 1)])
            }
            _ => {
                if !self.rescaled.contains_key(&id) {
                    let found = unmask(code, id).or_else(|| self.unextend(code, id));
                    self.rescaled.insert(id, found);
                }
                self.rescaled[&id].map(|term| vec![term])
            }
        }
    }

    /// Whether `low` fits in the zeros at the bottom of the multiple `high`.
    fn are_disjoint(&self, code: &Code, high: Id, low: Id) -> bool {
        let zeros = as_multiple(code, high).map_or(0, |(_, factor)| factor.trailing_zeros());
        zeros > 0 && self.ranges.of(code, low).unsigned.high >> zeros == 0
    }

    /// The extension of a multiple that does not wrap is a multiple of the extension.
    fn unextend(&self, code: &mut Code, id: Id) -> Option<(Id, i64)> {
        let (op @ (Op::ZExt | Op::SExt), &[narrow]) = code.as_pure(id)? else { return None };
        let (width, is_signed) = (code.values[narrow].width, op == Op::SExt);
        let stays = |&(index, factor): &(Id, i64)| {
            let product = self.ranges.of(code, index).read(is_signed).times(Interval::point(factor));
            product.within(Interval::of(width, is_signed))
        };
        let multiple = as_multiple(code, narrow).filter(stays);
        let (index, factor) = multiple.or_else(|| if is_signed { None } else { unmask(code, narrow) })?;
        Some((code.insert(id, op, code.values[id].width, vec![index]), factor))
    }
}

fn as_multiple(code: &Code, id: Id) -> Option<(Id, i64)> {
    let width = code.values[id].width;
    let (op, index, constant) = code.with_constant(id)?;
    // A shift into the sign bit or past it scales nothing.
    let factor = factor_of(op, constant, width).filter(|&factor| op == Op::Mul || factor > 0)?;
    Some((index, factor))
}

/// A stride shifts out the top bits of its index, so a mask may leave them as they were. A subscript would not lose them.
fn without_lost_bits(code: &mut Code, index: Id, stride: i64) -> Id {
    let width = code.values[index].width;
    let Some((op, source, bits)) = code.with_constant(index) else { return index };
    let lasting = mask(width).checked_shr(stride.trailing_zeros()).unwrap_or(0);
    let is_negative = bits & lasting > lasting >> 1;
    let extended = match op {
        Op::And if !is_negative => bits & lasting,
        Op::Or if is_negative => bits | mask(width) & !lasting,
        _ => bits,
    };
    if extended == bits {
        return index;
    }
    let extended = code.constant(extended, width);
    code.insert(index, op, width, vec![source, extended])
}

/// Whether both are multiples of one value, as in the `x + x * 2` of an `lea`.
fn is_one_multiple(code: &Code, a: Id, b: Id) -> bool {
    let index = |id| as_multiple(code, id).map_or(id, |(index, _)| index);
    index(a) == index(b)
}

/// Compilers fold a stride into a shift and a mask: `x >> 8 & 0x18` is `(x >> 11 & 3) * 8`.
fn unmask(code: &mut Code, id: Id) -> Option<(Id, i64)> {
    let width = code.values[id].width;
    let (Op::And, shifted, mask) = code.with_constant(id)? else { return None };
    let zeros = u64::from(mask.trailing_zeros());
    if zeros == 0 || zeros > 12 || signed(mask, width) < 0 {
        return None;
    }
    let (op, source, count) = match code.with_constant(shifted)? {
        (Op::LShr, source, count) if count < u64::from(width).saturating_sub(zeros) => {
            (Op::LShr, source, count + zeros)
        }
        (Op::Shl, source, count) if count >= zeros => (Op::Shl, source, count - zeros),
        _ => return None,
    };
    let (amount, mask) = (code.constant(count, width), code.constant(mask >> zeros, width));
    let shifted = if count == 0 { source } else { code.insert(id, op, width, vec![source, amount]) };
    Some((code.insert(id, Op::And, width, vec![shifted, mask]), 1 << zeros))
}
