//! Looks for a node among the combinations of two nodes below it.
//!
//! Obfuscation replaces `a op b` by a larger expression in `a` and `b`, which therefore are still there, however hard
//! their own forms are to spell. Samples only suggest a combination: algebra or the prover must then confirm it.

use super::algebra::Algebra;
use crate::ir::{Op, mask};
use crate::simplify::conditions::region;
use crate::simplify::cost::{Goal, OPERATION};
use crate::simplify::graph::{Graph, Id, Kind, Table, allowed, ids};
use crate::simplify::prover::{self, Outcome};

const SAMPLES: usize = 6;
/// How many nodes are combined, nearest first.
const NEIGHBOURS: usize = 20;
/// In an expression with this few variables, they are always among the neighbours.
const FEW_SYMBOLS: usize = 5;
/// How many of the smallest suggestions for one node are checked.
const SUGGESTIONS: usize = 3;
const CONFLICTS: u64 = 1500;
const GATES: usize = 8000;
/// How many proofs one graph may fail before the prover is no longer asked.
const FAILURES: usize = 3;

type Samples = [u64; SAMPLES];

/// A neighbour or its complement.
#[derive(Clone, Copy)]
struct Operand {
    id: Id,
    is_complement: bool,
    samples: Samples,
    size: f64,
}

/// `outer(a op b)`, where no `op` means `a` alone.
struct Suggestion {
    outer: Option<Op>,
    op: Option<Op>,
    operands: [Operand; 2],
    size: f64,
}

pub struct Search {
    samples: Table<Samples>,
    symbols: Vec<Id>,
    failures: usize,
}

impl Search {
    pub fn new(graph: &Graph) -> Search {
        let mut random = fastrand::Rng::with_seed(0);
        let runs: [_; SAMPLES] = std::array::from_fn(|_| graph.evaluate(|id| allowed(graph.facts[id], random.u64(..))));
        let mut symbols: Vec<Id> = ids(graph.len()).filter(|&id| matches!(graph[id].kind, Kind::Symbol(_))).collect();
        if graph.goal == Goal::Code || symbols.len() > FEW_SYMBOLS {
            symbols.clear();
        }
        Search {
            samples: Table(ids(graph.len()).map(|id| runs.each_ref().map(|run| run[id])).collect()),
            symbols,
            failures: 0,
        }
    }

    /// A smaller node that is proved equal to `id`. `same` gives the first node with each node's form.
    pub fn combination(&mut self, graph: &mut Graph, algebra: &mut Algebra, same: &Table<Id>, id: Id) -> Option<Id> {
        let (wanted, width, operation) = (self.samples[id], graph.width(id), f64::from(OPERATION));
        // Samples say little about a narrow or nearly constant value.
        let is_varied = (1..SAMPLES).filter(|&at| !wanted[..at].contains(&wanted[at])).count() > SAMPLES / 2;
        if graph.goal == Goal::Text && graph.sizes[id] > 1.0 && wanted.iter().all(|&bits| bits == wanted[0]) {
            let constant = graph.constant(wanted[0], width);
            return self.is_proved(graph, algebra, [id, constant], &[]).then_some(constant);
        }
        if !is_varied || graph.sizes[id] < 1.5 * operation {
            return None;
        }
        let operands = self.operands(graph, same, id);
        let mut found = Vec::new();
        for outer in [None, Some(Op::Not), Some(Op::Neg)] {
            let inner = wanted.map(|bits| outer.map_or(bits, |op| op.fold(width, width, [bits, 0, 0])));
            let mut suggest = |op: Option<Op>, a: &Operand, b: &Operand| {
                let size = a.size + op.map_or(0.0, |_| b.size + operation) + outer.map_or(0.0, |_| operation - 1.0);
                let result =
                    |at: usize| op.map_or(a.samples[at], |op| op.fold(width, width, [a.samples[at], b.samples[at], 0]));
                if size < graph.sizes[id] - operation / 2.0 && (0..SAMPLES).all(|at| result(at) == inner[at]) {
                    found.push(Suggestion { outer, op, operands: [*a, *b], size });
                }
            };
            let (target, all) = (inner[0], mask(width));
            for (index, a) in operands.iter().enumerate() {
                let x = a.samples[0];
                if x == target {
                    suggest(None, a, a);
                }
                for b in &operands[..=index] {
                    let y = b.samples[0];
                    let results = [
                        x.wrapping_add(y),
                        x.wrapping_sub(y),
                        x.wrapping_mul(y),
                        x & y,
                        x | y,
                        x ^ y,
                        y.wrapping_sub(x),
                    ];
                    if results.iter().fold(false, |any, result| any | (result & all == target)) {
                        [Op::Add, Op::Sub, Op::Mul, Op::And, Op::Or, Op::Xor]
                            .into_iter()
                            .for_each(|op| suggest(Some(op), a, b));
                        suggest(Some(Op::Sub), b, a);
                    }
                }
            }
        }
        found.sort_by(|a, b| a.size.total_cmp(&b.size));
        found.into_iter().take(SUGGESTIONS).find_map(|Suggestion { outer, op, operands, .. }| {
            let [a, b] = operands
                .map(|operand| if operand.is_complement { graph.unary(Op::Not, operand.id) } else { operand.id });
            let inner = op.map_or(a, |op| graph.binary(op, a, b));
            let combined = outer.map_or(inner, |op| graph.unary(op, inner));
            self.is_proved(graph, algebra, [id, combined], &operands.map(|operand| operand.id)).then_some(combined)
        })
    }

    fn operands(&self, graph: &Graph, same: &Table<Id>, top: Id) -> Vec<Operand> {
        let (mut near, mut next) = (vec![top], 0);
        while let Some(&id) = near.get(next).filter(|_| near.len() <= NEIGHBOURS) {
            next += 1;
            for &operand in graph[id].iter().filter(|&&operand| graph.width(operand) == graph.width(top)) {
                if !near.contains(&operand) {
                    near.push(operand);
                }
            }
        }
        let mut operands: Vec<Operand> = Vec::new();
        let symbols = self.symbols.iter().filter(|&&symbol| symbol < top && graph.width(symbol) == graph.width(top));
        for &id in near[1..].iter().chain(symbols) {
            let size = graph.sizes[id].min(graph.sizes[same[id]]);
            let plain = Operand { id, is_complement: false, samples: self.samples[id], size };
            let samples = plain.samples.map(|bits| !bits & mask(graph.width(id)));
            for new in [plain, Operand { id, is_complement: true, samples, size: size + f64::from(OPERATION - 1) }] {
                match operands.iter_mut().find(|known| known.samples == new.samples) {
                    Some(known) if new.size < known.size => *known = new,
                    None if new.size < graph.sizes[top] => operands.push(new),
                    _ => {}
                }
            }
        }
        operands
    }

    fn is_proved(&mut self, graph: &mut Graph, algebra: &mut Algebra, [a, b]: [Id; 2], cut: &[Id]) -> bool {
        if algebra.analyse(graph, a) == algebra.analyse(graph, b) {
            return true;
        }
        // What is below the cut may have hidden the identity, by outgrowing the limits on forms.
        let local = region(graph, a, cut);
        if local.is_some() {
            let mut algebra = Algebra::default();
            cut.iter().filter(|&&id| graph.as_constant(id).is_none()).for_each(|&id| algebra.cut(graph, id));
            if algebra.analyse(graph, a) == algebra.analyse(graph, b) {
                return true;
            }
        }
        if self.failures >= FAILURES {
            return false;
        }
        let cut = if local.is_some() { cut } else { &[] };
        let Some(nodes) = local.or_else(|| region(graph, a, &self.symbols)) else { return false };
        if nodes.iter().map(|&id| prover::gates(graph, id)).sum::<usize>() > GATES {
            return false;
        }
        let differs = graph.binary(Op::Ne, a, b);
        let is_proved = matches!(prover::satisfy(graph, &[differs], cut, CONFLICTS), Outcome::Never);
        self.failures += usize::from(!is_proved);
        is_proved
    }
}
