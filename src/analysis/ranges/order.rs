//! What earlier comparisons of two values say about a further one. Ranges cannot tell, if both values are unknown.

use super::Guards;
use crate::ir::{Op, Terms, Value};

/// The ways that two values can compare, as bits: equal, or less or greater both with and without their sign.
const EQUAL: u8 = 1;
const SIGNED_LESS: u8 = 0b00110;
const UNSIGNED_LESS: u8 = 0b01010;
const ANY_WAY: u8 = 0b11111;
/// A three-way comparison takes two guards, each of which may be noted twice.
const CONSULTED: usize = 6;

/// The outcome of `condition`, if the latest guards compare the same two values and leave it no other.
pub fn decided_by_order(terms: &Terms, condition: Value, guards: &Guards) -> Option<bool> {
    let node = terms.node(condition.term()?).filter(|node| node.op.is_comparison())?;
    let pair = [node[0], node[1]];
    let narrow = |possible: u8, (guard, bits)| match ways(terms, guard, pair) {
        Some(ways) => possible & if bits == 1 { ways } else { !ways },
        None => possible,
    };
    let (possible, wanted) = (guards.iter().take(CONSULTED).fold(ANY_WAY, narrow), ways(terms, condition, pair)?);
    if possible & wanted == 0 { Some(false) } else { (possible & !wanted == 0).then_some(true) }
}

/// Those in which `test` holds, if it compares the two.
fn ways(terms: &Terms, test: Value, [a, b]: [Value; 2]) -> Option<u8> {
    let node = terms.node(test.term().filter(|_| test.offset() == 0)?).filter(|node| node.op.is_comparison())?;
    let (left, right) = (node[0], node[1]);
    // An equation is the same with any addend on both sides.
    let equates = |a: Value, b: Value| {
        let shift = left.offset().wrapping_sub(a.offset());
        a.plus(shift) == left && b.plus(shift) == right
    };
    let less = match node.op {
        Op::Eq | Op::Ne => {
            let ways = if node.op == Op::Eq { EQUAL } else { ANY_WAY & !EQUAL };
            return (equates(a, b) || equates(b, a)).then_some(ways);
        }
        Op::Slt | Op::Sle => SIGNED_LESS,
        _ => UNSIGNED_LESS,
    };
    let equal = if matches!(node.op, Op::Sle | Op::Ule) { EQUAL } else { 0 };
    if [left, right] == [a, b] {
        Some(less | equal)
    } else {
        ([left, right] == [b, a]).then_some(ANY_WAY & !less & !EQUAL | equal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Facts, Node};

    #[test]
    fn two_guards_decide_a_third_comparison_exactly_when_no_values_contradict_it() {
        let mut terms = Terms::default();
        let [a, b] = [(); 2].map(|()| terms.symbol(Facts::unknown(8)));
        let ops = [Op::Eq, Op::Ne, Op::Ult, Op::Ule, Op::Slt, Op::Sle];
        let nodes = ops.into_iter().flat_map(|op| [[a, b], [b, a]].map(|pair| Node::new(op, 1, &pair)));
        let tests: Vec<Value> = nodes.map(|node| terms.verbatim(node)).collect();
        let worlds = [[1, 1], [1, 2], [2, 1], [1, 0x80], [0x80, 1]];
        let outcome = |test, world: [u64; 2]| terms.evaluate(test, |symbol| world[usize::from(symbol == b)]);
        for (&first, &second) in tests.iter().flat_map(|first| tests.iter().map(move |second| (first, second))) {
            for (&third, world) in tests.iter().flat_map(|third| worlds.map(|world| (third, world))) {
                let guards = Guards::default().with(first, outcome(first, world)).with(second, outcome(second, world));
                let is_like = |other: &[u64; 2]| guards.iter().all(|(guard, bits)| outcome(guard, *other) == bits);
                let is_forced =
                    worlds.into_iter().filter(is_like).all(|it| outcome(third, it) == outcome(third, world));
                assert_eq!(decided_by_order(&terms, third, &guards), is_forced.then_some(outcome(third, world) == 1));
            }
        }
    }
}
