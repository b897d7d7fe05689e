//! Whether a value reads better as signed: each operation votes for the reading that spares it a cast.

use super::code::{Code, Definition};
use crate::analysis::ranges::{Interval, Ranges};
use crate::ir::{Exit, Op, Scalar};

/// For each value; above zero means signed.
pub fn votes(code: &Code, ranges: &Ranges) -> Vec<i32> {
    let mut votes = vec![0; code.values.len()];
    let hint = |scalar: Option<&Scalar>| match scalar {
        Some(&Scalar::Integer { signed, .. }) => 2 * i32::from(signed) - 1,
        _ => 0,
    };
    for id in code.live() {
        let (width, block) = (code.values[id].width, code.values[id].block);
        match &code[id] {
            Definition::Pure(op, operands) => {
                let range = |index: usize| ranges.at(code, operands[index], block).signed;
                let overflows = |exact: Interval| width >= 32 && !exact.within(Interval::of(width, true));
                let (voters, vote, own) = match op {
                    Op::Slt | Op::Sle => (2, 4, 0),
                    Op::SDiv | Op::SRem | Op::SMulHigh => (2, 4, 2),
                    Op::AShr | Op::SExt => (1, 4, 2),
                    Op::Ult | Op::Ule | Op::UDiv | Op::URem | Op::UMulHigh => (2, -4, 0),
                    Op::LShr | Op::ZExt | Op::Shl => (1, -4, 0),
                    Op::Add if overflows(range(0).plus(range(1))) => (2, -2, 0),
                    Op::Sub if overflows(range(0).plus(range(1).negated())) => (2, -2, 0),
                    Op::Mul if overflows(range(0).times(range(1))) => (2, -2, 0),
                    _ => continue,
                };
                // A value that is never negative reads as unsigned at no cost.
                let is_free = |index: &usize| matches!(op, Op::ZExt | Op::LShr | Op::Shl) && range(*index).low >= 0;
                (0..voters).filter(|index| !is_free(index)).for_each(|index| votes[operands[index]] += vote);
                votes[id] += own;
            }
            Definition::Call(callee, arguments) => {
                let parameters = &code.callee(*callee).parameters;
                arguments
                    .iter()
                    .enumerate()
                    .for_each(|(index, &argument)| votes[argument] += hint(parameters.get(index)));
            }
            _ => {}
        }
    }
    for exit in &code.exits {
        if let &Exit::Return(Some(result)) = exit {
            votes[result] += hint(code.declarations.result.as_ref());
        }
    }
    votes
}
