//! Short formulas for Boolean functions: the shortest for three variables, and by decomposition for up to six.

use super::form::positions;
use crate::ir::Op;
use crate::simplify::graph::{Graph, Id};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

/// A function of six variables, with one bit for each corner.
pub type Truth = u64;

pub const VARIABLES: [Truth; 6] = [
    0xaaaa_aaaa_aaaa_aaaa,
    0xcccc_cccc_cccc_cccc,
    0xf0f0_f0f0_f0f0_f0f0,
    0xff00_ff00_ff00_ff00,
    0xffff_0000_ffff_0000,
    0xffff_ffff_0000_0000,
];

/// The last step of a formula, and how many operations it has in all.
#[derive(Clone, Copy)]
struct Formula {
    cost: u32,
    /// `None` for a variable or a constant.
    step: Option<(Op, Truth, Truth)>,
}

const LEAF: Formula = Formula { cost: 0, step: None };

/// The shortest formula for each function of three variables, built up by cost.
static SHORTEST: LazyLock<[Formula; 256]> = LazyLock::new(|| {
    let mut found = [None; 256];
    let mut levels: Vec<Vec<Truth>> = vec![VARIABLES[..3].iter().map(|variable| variable & 0xff).collect()];
    levels[0].iter().chain(&[0, 0xff]).for_each(|&leaf| found[leaf as usize] = Some(LEAF));
    while found.iter().any(Option::is_none) {
        let (cost, mut level) = (levels.len(), Vec::new());
        let pairs = levels.iter().zip(levels.iter().rev());
        let pairs = pairs.flat_map(|(left, right)| left.iter().flat_map(move |&a| right.iter().map(move |&b| (a, b))));
        let binary = pairs.flat_map(|(a, b)| [Op::And, Op::Or, Op::Xor].map(|op| (op, a, b)));
        for (op, a, b) in levels[cost - 1].iter().map(|&a| (Op::Not, a, 0)).chain(binary) {
            let truth = op.fold(8, 8, [a, b, 0]);
            found[truth as usize].get_or_insert_with(|| {
                level.push(truth);
                Formula { cost: cost as u32, step: Some((op, a, b)) }
            });
        }
        levels.push(level);
    }
    found.map(|formula| formula.unwrap_or(LEAF))
});

/// The cost of the function of three variables with this table, or of its complement if that is less.
pub fn small_cost(table: u8) -> u32 {
    SHORTEST[usize::from(table)].cost.min(SHORTEST[usize::from(!table)].cost)
}

/// `table` as a function of the first three variables in the set `support`.
pub fn widened(table: u8, support: u64) -> Truth {
    let mut entries: [Truth; 8] = std::array::from_fn(|corner| Truth::from(table >> corner & 1).wrapping_neg());
    for variable in positions(support).take(3).map(|at| VARIABLES[at]) {
        (0..4).for_each(|at| entries[at] = entries[2 * at] & !variable | entries[2 * at + 1] & variable);
    }
    entries[0]
}

/// The function with a variable clear, and with it set.
fn cofactors(truth: Truth, variable: usize) -> [Truth; 2] {
    let (clear, set) = (truth & !VARIABLES[variable], truth & VARIABLES[variable]);
    [clear | clear << (1 << variable), set | set >> (1 << variable)]
}

fn support(truth: Truth) -> u64 {
    (0..6).filter(|&variable| cofactors(truth, variable)[0] != truth).map(|variable| 1 << variable).sum()
}

/// Remembers the formulas found so far.
#[derive(Default)]
pub struct Formulas(FxHashMap<Truth, Formula>);

impl Formulas {
    /// Roughly the work done so far, in the units of a ring's.
    pub fn work(&self) -> usize {
        16 * self.0.len()
    }

    /// The cost of `truth` or of its complement, since a sum can use either.
    pub fn cost(&mut self, truth: Truth) -> u32 {
        self.formula(truth).cost.min(self.formula(!truth).cost)
    }

    pub fn build(&mut self, graph: &mut Graph, truth: Truth, atoms: &[Id]) -> Id {
        match self.formula(truth).step {
            None => match VARIABLES.iter().position(|&variable| variable == truth) {
                Some(variable) => atoms[variable],
                None => graph.constant(truth, graph.width(atoms[0])),
            },
            Some((op, a, b)) => {
                let a = self.build(graph, a, atoms);
                if op == Op::Not {
                    return graph.unary(op, a);
                }
                let b = self.build(graph, b, atoms);
                graph.binary(op, a, b)
            }
        }
    }

    fn formula(&mut self, truth: Truth) -> Formula {
        if let Some(&known) = self.0.get(&truth) {
            return known;
        }
        let support = support(truth);
        if support.count_ones() <= 3 {
            let corner =
                |small: usize| positions(support).enumerate().map(|(at, to)| (small >> at & 1) << to).sum::<usize>();
            let Formula { cost, step } =
                SHORTEST[(0..8).map(|small| (truth >> corner(small) & 1) << small).sum::<u64>() as usize];
            let step = step.map(|(op, a, b)| (op, widened(a as u8, support), widened(b as u8, support)));
            self.0.insert(truth, Formula { cost, step });
        } else {
            let direct = [truth, !truth].map(|truth| self.decomposed(truth, support));
            for (truth, own, other) in [(truth, direct[0], direct[1]), (!truth, direct[1], direct[0])] {
                let negated = Formula { cost: other.cost + 1, step: Some((Op::Not, !truth, 0)) };
                self.0.insert(truth, if negated.cost < own.cost { negated } else { own });
            }
        }
        self.0[&truth]
    }

    /// Every step leads to functions of fewer variables, or to one that splits into such.
    fn decomposed(&mut self, truth: Truth, support: u64) -> Formula {
        let without =
            |set: u64, merge: fn([Truth; 2]) -> Truth| positions(set).fold(truth, |f, at| merge(cofactors(f, at)));
        let mut steps = Vec::new();
        for left in (1..support).filter(|&left| left & !support == 0 && left < support ^ left) {
            let halves = |merge| [left, support ^ left].map(|set| without(set, merge));
            let ([a, b], [c, d], [e, f]) = (halves(|[x, y]| x | y), halves(|[x, y]| x & y), halves(|[x, _]| x));
            let splits = [(Op::And, a, b), (Op::Or, c, d), (Op::Xor, e, f), (Op::Xor, !e, f), (Op::Xor, e, !f)];
            steps.extend(splits.into_iter().filter(|&(op, a, b)| op.fold(64, 64, [a, b, 0]) == truth));
            if !steps.is_empty() {
                break;
            }
        }
        let tried = if !steps.is_empty() {
            0
        } else if support.count_ones() == 4 {
            4
        } else {
            1
        };
        for at in positions(support).take(tried) {
            let ([clear, set], x) = (cofactors(truth, at), VARIABLES[at]);
            let expansions = [
                (Op::Xor, clear, x & (clear ^ set)),
                (Op::Xor, set, !x & (clear ^ set)),
                (Op::Or, x & set, !x & clear),
                (Op::Or, clear, x & set),
                (Op::Or, set, !x & clear),
                (Op::And, set, x | clear),
                (Op::And, clear, !x | set),
            ];
            steps.extend(expansions.into_iter().filter(|&(op, a, b)| op.fold(64, 64, [a, b, 0]) == truth));
        }
        let costed = steps.into_iter().map(|(op, a, b)| Formula {
            cost: self.formula(a).cost + self.formula(b).cost + 1,
            step: Some((op, a, b)),
        });
        costed.min_by_key(|formula| formula.cost).expect("a function of some variables can be expanded")
    }
}
