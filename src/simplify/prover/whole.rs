//! Solving for an input, where nothing may be cut off or guessed.

use super::circuit::{Circuit, Outcome, Wire};
use super::{Answer, words};
use crate::ir::{Op, TermId, Terms, Value};
use rustc_hash::FxHashMap;

/// By the estimate that ignores constants, which is several times too high. It keeps memory to a few hundred megabytes.
const MOST_GATES: usize = 20_000_000;

/// Looks for symbols that make all the one-bit `conditions` true. A model gives the bits of each of `wanted`, in order.
pub fn solve_whole(terms: &Terms, conditions: &[Value], wanted: &[Value], conflicts: u64) -> Answer {
    let cone = terms.cone(conditions.iter().chain(wanted).copied());
    if gates_of(terms, &cone) > MOST_GATES {
        return Outcome::Unknown;
    }
    let (mut circuit, mut goals) = (Circuit::new(), Vec::new());
    let mut built: FxHashMap<TermId, words::Word> = FxHashMap::default();
    let word_of = |circuit: &mut Circuit, built: &FxHashMap<TermId, words::Word>, value: Value| {
        let offset = words::constant(value.offset(), value.width().into());
        match value.term() {
            None => offset,
            Some(term) if value.offset() == 0 => built[&term].clone(),
            Some(term) => circuit.operation(Op::Add, value.width(), &[&built[&term], &offset]),
        }
    };
    for term in cone {
        let value = terms.value(term);
        let word = if let Some(node) = terms.node(term).filter(|node| !node.op.is_opaque()) {
            let operands: Vec<words::Word> =
                node.iter().map(|&operand| word_of(&mut circuit, &built, operand)).collect();
            let operands: Vec<&[Wire]> = operands.iter().map(Vec::as_slice).collect();
            match node.op {
                Op::Concat => [operands[1], operands[0]].concat(),
                Op::Extract(low) => operands[0][low.into()..][..value.width().into()].to_vec(),
                op => circuit.operation(op, value.width(), &operands),
            }
        } else {
            let (word, bounds) = circuit.unknown(terms.facts(value));
            goals.extend(bounds);
            word
        };
        built.insert(term, word);
    }
    goals.extend(conditions.iter().map(|&condition| word_of(&mut circuit, &built, condition)[0]));
    let shown: Vec<_> = wanted.iter().map(|&value| (value, word_of(&mut circuit, &built, value))).collect();
    match circuit.satisfy(&goals, conflicts) {
        Outcome::Never => Outcome::Never,
        Outcome::Unknown => Outcome::Unknown,
        Outcome::Model(model) => {
            Outcome::Model(shown.iter().map(|(value, word)| (*value, model.number(word))).collect())
        }
    }
}

/// Roughly how many gates it takes to compute `roots`.
pub fn gates_under(terms: &Terms, roots: &[Value]) -> usize {
    gates_of(terms, &terms.cone(roots.iter().copied()))
}

fn gates_of(terms: &Terms, cone: &[TermId]) -> usize {
    let nodes = cone.iter().filter_map(|&term| terms.node(term));
    nodes.map(|node| words::gates(node.op, node[node.len() - 1].width())).sum()
}
