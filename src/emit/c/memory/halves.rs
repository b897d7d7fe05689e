//! Reads a field whole where the machine read its two halves, as 32-bit code does with 64 bits.

use super::{Typing, Want};
use crate::analysis::ranges::Ranges;
use crate::emit::c::code::{Address, Code, Definition, Id};
use crate::ir::Op;

pub fn join(code: &mut Code, typing: &Typing, ranges: &Ranges) {
    // For each value, how many effects and starts of blocks come before it.
    let (mut epochs, mut epoch, mut block) = (vec![0; code.values.len()], 0, 0);
    for id in code.live() {
        let width = code.values[id].width;
        epoch += usize::from(code[id].has_effect() || code.values[id].block != block);
        (epochs[id], block) = (epoch, code.values[id].block);
        let Some((Op::Or | Op::Add, &[a, b])) = code.as_pure(id) else { continue };
        let half = |extended: Id| match code.as_pure(extended)? {
            (Op::ZExt, &[load]) if code.values[load].width * 2 == width && epochs[load] == epoch => match &code[load] {
                Definition::Load(address) => Some(address),
                _ => None,
            },
            _ => None,
        };
        let whole = |low: Id, high: Id| {
            let (_, high, _) =
                code.with_constant(high).filter(|&(op, _, count)| (op, count) == (Op::Shl, u64::from(width / 2)))?;
            let (low, high) = (half(low)?, half(high)?);
            let path = typing.path(code, ranges, low, block, Want::Access(u64::from(width / 8), false))?;
            let next = Address { offset: low.offset.wrapping_add(i64::from(width / 16)), ..low.clone() };
            (path.is_exact && *high == next).then(|| low.clone())
        };
        if let Some(address) = whole(a, b).or_else(|| whole(b, a)) {
            code.values[id].definition = Definition::Load(address);
        }
    }
}
