//! Computes each traced address a second time, from objects, and has its uses as an address read that.

use super::declare::Declared;
use super::trace::Tracer;
use super::uses;
use crate::ir::{Facts, Op, Substitution, TermId, Terms, Value, signed};
use crate::passes::support::census::live_terms;
use crate::passes::values::addends;
use rustc_hash::FxHashMap;

struct Twins {
    of: FxHashMap<Value, Value>,
    /// Of a pointer.
    width: u8,
}

impl Twins {
    fn get(&self, value: Value) -> Value {
        self.of.get(&value).copied().unwrap_or(value)
    }

    /// A twin has a pointer's width, even if its value is narrower. What is added to an address may be negative.
    fn wide(&self, terms: &mut Terms, value: Value, is_addend: bool) -> Value {
        if is_addend {
            terms.resize_signed(self.get(value), self.width)
        } else {
            terms.resize(self.get(value), self.width)
        }
    }

    /// The twin of a term whose operands have theirs. A phi's is a new symbol.
    fn of_term(&self, terms: &mut Terms, term: TermId) -> Value {
        let Some(node) = terms.node(term).copied() else { return terms.symbol(Facts::unknown(self.width)) };
        match node.op {
            Op::ZExt => self.wide(terms, node[0], false),
            Op::Select => {
                let [if_set, if_clear] = [1, 2].map(|arm| self.wide(terms, node[arm], false));
                terms.select(node[0], if_set, if_clear)
            }
            op => {
                let first = self.wide(terms, node[0], true);
                let second = match op {
                    Op::Add => self.wide(terms, node[1], true),
                    _ => terms.resize_signed(node[1], self.width),
                };
                terms.binary(op, first, second)
            }
        }
    }
}

pub fn rewrite(mut tracer: Tracer, objects: &Declared) {
    let twins = build(&mut tracer, objects);
    let Tracer { flow, reads_twin, meetings, differences, .. } = tracer;
    for ((value, ..), _) in uses::all(flow).into_iter().zip(reads_twin).filter(|&(_, reads)| reads) {
        *value = twins.get(*value);
    }
    if meetings.is_empty() && differences.is_empty() {
        return;
    }
    // What is put in holds only older terms, so those are replaced first.
    let mut substitution = Substitution::default();
    let operand = |terms: &mut Terms, substitution: &mut Substitution, value: Value| match differences.get(&value) {
        Some(&anchor) => {
            let (object, start) = objects.at(anchor);
            let cut = terms.as_op(value.base(), Op::Extract(0));
            let (pointer, object) =
                (twins.get(cut.map_or(value.base(), |node| node[0])), terms.extract(object, 0, value.width()));
            let pointer = substitution.apply(terms, pointer);
            let pointer = terms.extract(pointer, 0, value.width());
            terms.sub(pointer, object).plus(value.offset().wrapping_add(start))
        }
        None => substitution.apply(terms, value),
    };
    for term in live_terms(flow) {
        let (value, terms) = (flow.terms.value(term), &mut flow.terms);
        let Some(node) = terms.node(term).copied() else { continue };
        let meets = meetings.binary_search(&term).is_ok();
        if meets || node.iter().any(|part| differences.contains_key(part)) {
            let node = node.map(|part| operand(terms, &mut substitution, if meets { twins.get(part) } else { part }));
            terms.origin = terms.origin_of(value);
            substitution.replace(value, terms.apply(node.op, node.width, &node));
        }
    }
    flow.replace_uses(|terms, value| operand(terms, &mut substitution, value));
}

fn build(tracer: &mut Tracer, objects: &Declared) -> Twins {
    // Only what leads to an anchor needs a twin.
    let mut moved: Vec<Value> = tracer.anchors.keys().copied().collect();
    let mut next = 0;
    while let Some(value) = moved.get(next) {
        moved.extend(tracer.users.remove(value).unwrap_or_default());
        next += 1;
    }
    moved.sort_unstable();
    moved.dedup();
    let (flow, structure) = (&mut *tracer.flow, &tracer.structure);
    let mut twins = Twins { of: FxHashMap::default(), width: flow.declarations.pointer_width };
    let (mut bases, mut phis) = (FxHashMap::<TermId, Value>::default(), Vec::new());
    for value in moved {
        let terms = &mut flow.terms;
        terms.origin = terms.origin_of(value);
        let twin = if let Some(&anchor) = tracer.anchors.get(&value) {
            let (object, start) = objects.at(anchor);
            let address = addends::as_sum(terms, value, twins.width);
            terms.add(object, address).plus(start.wrapping_neg())
        } else {
            let base = bases.entry(value.id()).or_insert_with(|| {
                let twin = twins.of_term(terms, value.id());
                phis.extend(structure.phis.get(&value.id()).map(|&place| (place, twin)));
                twin
            });
            base.plus(signed(value.offset(), value.width()) as u64)
        };
        twins.of.insert(value, twin);
    }
    for ((block, position), twin) in phis {
        flow.blocks[block].phis.push(twin);
        for link in &structure.predecessors[block] {
            let inputs = &mut link.edge_mut(&mut flow.blocks).inputs;
            inputs.push(twins.wide(&mut flow.terms, inputs[position], false));
        }
    }
    twins
}
