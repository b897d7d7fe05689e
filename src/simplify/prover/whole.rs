//! Solving for an input, where nothing may be cut off or guessed.

use super::circuit::{Circuit, Outcome, Wire};
use super::{Answer, words};
use crate::ir::{ByteTables, Op, TermId, Terms, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// By the estimate that ignores constants, which is several times too high. It keeps memory to a few hundred megabytes.
const MOST_GATES: usize = 20_000_000;
/// An operation of more gates than this, on one unknown byte, is easier to solve as a table.
const TABLE_GATES: usize = 500;
/// Each takes two kilobytes.
const MOST_TABLES: usize = 1 << 16;

/// Looks for symbols that make all the one-bit `conditions` true. A model gives the bits of each of `wanted`, in order.
pub fn solve_whole(terms: &Terms, conditions: &[Value], wanted: &[Value], conflicts: u64) -> Answer {
    let roots = [conditions, wanted].concat();
    let mut cone = terms.cone(roots.iter().copied());
    let (tabled, mut tables) = (tabled_terms(terms, &cone), ByteTables::default());
    let mut needed: FxHashSet<TermId> = roots.iter().filter_map(|root| root.term()).collect();
    for term in cone.iter().rev() {
        match tabled.get(term) {
            _ if !needed.contains(term) => {}
            Some(&byte) => _ = needed.insert(byte),
            None => {
                needed.extend(terms.node(*term).into_iter().flat_map(|node| node.iter().filter_map(|it| it.term())))
            }
        }
    }
    cone.retain(|term| needed.contains(term));
    let computed: Vec<TermId> = cone.iter().copied().filter(|term| !tabled.contains_key(term)).collect();
    if gates_of(terms, &computed) + (cone.len() - computed.len()) * TABLE_GATES > MOST_GATES {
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
        let word = if let Some(byte) = tabled.get(&term) {
            look_up(&mut circuit, &built[byte], tables.of(terms, term), value.width())
        } else if let Some(node) = terms.node(term).filter(|node| !node.op.is_opaque()) {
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

/// The terms that take a costly operation on just one unknown byte, each with that byte.
fn tabled_terms(terms: &Terms, cone: &[TermId]) -> FxHashMap<TermId, TermId> {
    let (mut bytes, mut tabled) = (FxHashMap::<TermId, TermId>::default(), FxHashMap::default());
    for &term in cone {
        let Some(node) = terms.node(term) else {
            bytes.extend((terms.value(term).width() == 8).then_some((term, term)));
            continue;
        };
        let operands = || node.iter().filter_map(|operand| operand.term());
        let Some(&byte) = operands().next().and_then(|first| bytes.get(&first)) else { continue };
        if node.op.is_opaque() || operands().any(|it| bytes.get(&it) != Some(&byte)) || bytes.len() >= MOST_TABLES {
            continue;
        }
        bytes.insert(term, byte);
        if gates_of(terms, &[term]) > TABLE_GATES || operands().any(|operand| tabled.contains_key(&operand)) {
            tabled.insert(term, byte);
        }
    }
    tabled
}

fn look_up(circuit: &mut Circuit, index: &[Wire], entries: &[u64], width: u8) -> words::Word {
    let Some((&top, rest)) = index.split_last() else { return words::constant(entries[0], width.into()) };
    let (clear, set) = entries.split_at(entries.len() / 2);
    let [if_set, if_clear] = [set, clear].map(|half| look_up(circuit, rest, half, width));
    circuit.operation(Op::Select, width, &[&[top], &if_set, &if_clear])
}

/// Roughly how many gates it takes to compute `roots`.
pub fn gates_under(terms: &Terms, roots: &[Value]) -> usize {
    gates_of(terms, &terms.cone(roots.iter().copied()))
}

fn gates_of(terms: &Terms, cone: &[TermId]) -> usize {
    let nodes = cone.iter().filter_map(|&term| terms.node(term));
    nodes.map(|node| words::gates(node.op, node[node.len() - 1].width())).sum()
}
