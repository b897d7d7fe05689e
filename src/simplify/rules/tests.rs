//! Checks every rule of the product's table: exhaustively at small widths, and on seeded values at machine widths.

use super::*;
use crate::ir::mask;
use crate::ir::tests::edgy;
use crate::simplify::graph::TRUNC;
use fastrand::Rng;

/// A left side with a width at every node.
enum Typed {
    Variable(usize),
    Constant(u64),
    Op(Op, u8, u8, Vec<Typed>),
}

impl Typed {
    /// Picks the widths that the pattern leaves open from `choices`, as a match might find them.
    fn new(pattern: &Pattern, width: u8, widths: &mut [u8], choices: &[u8], random: &mut Rng) -> Option<Typed> {
        let (op, operands) = match pattern {
            &Pattern::Variable { index, .. } => {
                let before = std::mem::replace(&mut widths[index], width);
                return (before == 0 || before == width).then_some(Typed::Variable(index));
            }
            Pattern::Literal(literal) => return Some(Typed::Constant(literal.bits(width))),
            Pattern::Op(op, operands) => (*op, operands),
            _ => panic!("a left side that cannot match"),
        };
        let other = choices[random.usize(..choices.len())];
        let inner = match op {
            Op::ZExt | Op::SExt => (other < width).then_some(other)?,
            TRUNC => (other > width).then_some(other)?,
            Op::ByteSwap => width.is_multiple_of(8).then_some(width)?,
            _ if op.is_comparison() => (width == 1).then_some(other)?,
            _ => width,
        };
        let typed = operands.iter().enumerate().map(|(index, operand)| {
            Typed::new(operand, if op == Op::Select && index == 0 { 1 } else { inner }, widths, choices, random)
        });
        Some(Typed::Op(op, width, inner, typed.collect::<Option<_>>()?))
    }

    fn evaluate(&self, values: &[u64]) -> u64 {
        match self {
            &Typed::Variable(index) => values[index],
            &Typed::Constant(bits) => bits,
            Typed::Op(op, width, inner, operands) => {
                op.fold(*width, *inner, [0, 1, 2].map(|at| operands.get(at).map_or(0, |typed| typed.evaluate(values))))
            }
        }
    }

    fn shape(&self) -> Vec<u8> {
        let Typed::Op(_, width, inner, operands) = self else { return Vec::new() };
        [*width, *inner].into_iter().chain(operands.iter().flat_map(Typed::shape)).collect()
    }
}

fn evaluate(pattern: &Pattern, width: u8, widths: &[u8], values: &[u64]) -> Option<u64> {
    let made = pattern.build(width, widths, &mut |step: Step<(u64, u8)>| match step {
        Step::Variable(index) => (values[index], widths[index]),
        Step::Constant(bits, width) => (bits, width),
        Step::Op(op, width, operands) => {
            (op.fold(width, operands[0].1, [0, 1, 2].map(|at| operands.get(at).map_or(0, |made| made.0))), width)
        }
    });
    made.map(|(bits, _)| bits)
}

/// How often `rule` applied, or the values on which it is wrong.
fn check(rule: &Rule, choices: &[u8]) -> Result<usize, String> {
    let (mut random, mut seen, mut applied) = (Rng::with_seed(0), Vec::new(), 0);
    for _ in 0..2000 {
        let (width, mut widths) = (choices[random.usize(..choices.len())], [0; VARIABLES]);
        let typed = Typed::new(&rule.from, width, &mut widths, choices, &mut random);
        let Some(typed) = typed.filter(|typed| !seen.contains(&typed.shape())) else { continue };
        seen.push(typed.shape());
        let total: u32 = widths.iter().map(|&width| u32::from(width)).sum();
        let is_exhaustive = total <= 20;
        for mut case in 0..if is_exhaustive { 1u64 << total } else { 3000 } {
            let values = widths.map(|width| match width {
                0 => 0,
                _ if is_exhaustive => (case & mask(width), case >>= width).0,
                _ => edgy(&mut random, width),
            });
            if rule.condition.as_ref().is_none_or(|condition| evaluate(condition, 1, &widths, &values) == Some(1))
                && let Some(result) = evaluate(&rule.to, width, &widths, &values)
            {
                if result != typed.evaluate(&values) {
                    return Err(format!("wrong on {values:x?} at widths {widths:?}"));
                }
                applied += 1;
            }
        }
    }
    Ok(applied)
}

#[test]
fn every_rule_holds() {
    let verdict = |rule: &Rule| match check(rule, &[1, 2, 3, 4])? + check(rule, &[1, 8, 32, 64])? {
        0 => Err("never applies".to_string()),
        _ => Ok(()),
    };
    let fault =
        |line| Rule::parse(line).iter().find_map(|rule| verdict(rule).err()).map(|why| format!("{line}: {why}"));
    let faults: Vec<String> = lines().filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_wrong_rule_is_caught() {
    for line in
        ["x + y => x | y", "(x << A) >> A => x", "zext(x) + zext(y) => zext(x + y)", "x < y => slt(x, y) if x <= MAX"]
    {
        assert!(check(&Rule::parse(line)[0], &[1, 2, 3, 4]).is_err(), "{line}");
        assert!(check(&Rule::parse(line)[0], &[1, 32, 64]).is_err(), "{line}");
    }
}
