//! Asking the prover whether conditions can hold, for as long as it gives answers.

use crate::explore::paths::symbols::strip_not;
use crate::ir::{Op, Terms, Value};
use crate::simplify::{self, Answer};
use rustc_hash::FxHashMap;

/// The most entries that a jump table is taken to have.
pub const LARGEST_TABLE: u64 = 4096;
const CONFLICTS: u64 = 2000;
/// How often the prover may give up on one kind of question in an attempt, before it is asked no more.
const MOST_FAILURES: u32 = 32;
/// The same for the size of all its questions. This many conflicts cost as much as building a circuit.
const MOST_GATES: usize = 30_000_000;
const CONFLICTS_PER_BUILD: usize = 16;
/// A compiler's test of an index takes fewer gates than this. Larger questions stop sooner, and leave a jump unbounded.
const SMALL_BOUND: usize = 4000;
const MOST_GATES_OF_LARGE_BOUNDS: usize = 2_000_000;

#[derive(Default)]
pub struct Refuter {
    failures: u32,
    gates: usize,
}

impl Refuter {
    pub fn is_spent(&self) -> bool {
        self.failures >= MOST_FAILURES || self.gates >= MOST_GATES
    }

    /// Whether `conditions` are proved never to hold together.
    pub fn refutes(&mut self, terms: &Terms, conditions: &[Value], conflicts: u64) -> bool {
        let answer = simplify::solve(terms, conditions, conflicts);
        let has_failed = matches!(answer, Answer::Unknown);
        self.failures += u32::from(has_failed);
        let weight = if has_failed { 1 + conflicts as usize / CONFLICTS_PER_BUILD } else { 1 };
        self.gates += weight * simplify::gates_under(terms, conditions);
        matches!(answer, Answer::Never)
    }
}

/// What the prover has said of indexes, each under a list of conditions.
#[derive(Default)]
pub struct Bounds {
    answers: FxHashMap<(Value, Vec<Value>), Option<u64>>,
    refuter: Refuter,
}

impl Bounds {
    /// A value that `index` does not exceed while all of `known` hold.
    pub fn largest(&mut self, terms: &mut Terms, index: Value, known: Vec<Value>) -> Option<u64> {
        *self.answers.entry((index, known)).or_insert_with_key(|(_, known)| {
            let tests = known.iter().filter_map(|&test| terms.node(strip_not(terms, test).0.term()?));
            let likely =
                tests.filter(|test| test.op == Op::Ult).find_map(|test| test.iter().find_map(|it| it.as_constant()));
            let mut is_bound = |most: u64| {
                let conditions = [&known[..], &[terms.ult(index.like(most), index)]].concat();
                let is_too_costly = self.refuter.gates >= MOST_GATES_OF_LARGE_BOUNDS
                    && simplify::gates_under(terms, &conditions) > SMALL_BOUND;
                !self.refuter.is_spent() && !is_too_costly && self.refuter.refutes(terms, &conditions, CONFLICTS)
            };
            let (mut low, mut high) = (0, LARGEST_TABLE - 1);
            if !is_bound(high) {
                return None;
            }
            // A range check's constant is the bound, or one more.
            let mut likely = likely.into_iter().flat_map(|limit| [limit, limit.wrapping_sub(1), limit.wrapping_sub(2)]);
            while low < high {
                let middle = likely.find(|guess| (low..high).contains(guess)).unwrap_or((low + high) / 2);
                if is_bound(middle) { high = middle } else { low = middle + 1 }
            }
            Some(high)
        })
    }
}
