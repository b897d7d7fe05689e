//! Finding the *cut* of a value: the lowest subterm with few outcomes that alone decides it.
//!
//! The walk goes down from the root, newest term first, keeping a *frontier*: terms, and the bits of
//! each, that together decide the root. The lowest frontier with few bits is tried exhaustively. Each
//! frontier of a single term on the way there is a candidate for the cut.

use super::symbols::{Source, Symbols};
use crate::effort::{self, Work};
use crate::ir::{Facts, Node, TermId, Terms, Value, demanded_bits, mask, smear};
use crate::memory::Cells;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

const MOST_OPENED: usize = 256;
/// How far under a guard the inputs of a cut are looked for. What lies deeper only leaves an outcome in.
const GUARD_DEPTH: u8 = 6;
/// How deeply a comparison inside a condition is searched for a cut of its own.
const MOST_NESTING: u32 = 3;

/// One outcome of a cut.
pub struct Case {
    pub bits: u64,
    /// What the root then is; `None` if that takes a read of unknown memory.
    pub root: Option<u64>,
    /// The terms that this outcome makes constant.
    pub replacements: Vec<(Value, Value)>,
}

pub struct Cut {
    /// The cut is these bits of this value.
    pub value: Value,
    pub bits: u64,
    pub cases: Vec<Case>,
    /// Whether a table is read at an address that itself comes from a table.
    pub fetches_twice: bool,
}

impl Cut {
    /// The root's value, if every outcome gives the same.
    pub fn unanimous(&self) -> Option<u64> {
        let first = self.cases.first()?.root?;
        self.cases.iter().all(|case| case.root == Some(first)).then_some(first)
    }
}

/// Reads constant memory: `(what the path stored, address, width)`.
pub type ReadTable<'a> = &'a mut dyn FnMut(&Cells, u64, u8) -> Option<u64>;

pub struct Search<'a> {
    pub terms: &'a Terms,
    pub symbols: &'a Symbols,
    /// Without it, a value read from a table is an unknown like any other.
    pub read_table: Option<ReadTable<'a>>,
    /// What the guards say of a value.
    pub facts: &'a mut dyn FnMut(Value) -> Facts,
    /// Values with the bits that they are known to have. No outcome is given that would contradict them.
    pub guards: &'a [(Value, u64)],
    pub most_assignments: u64,
}

/// A term, and the bits of it that matter.
type Demand = (TermId, u64);
type Frontier = BTreeMap<TermId, u64>;

#[derive(Default)]
struct Walk {
    /// The terms opened, newest first, each with its demanded bits.
    opened: Vec<(TermId, u64)>,
    /// The frontiers of one term, as positions in `opened`; the last may be one past its end.
    singles: Vec<(usize, TermId, u64)>,
    /// The lowest small frontier, how many terms were open then, and its assignments.
    lowest: Option<(Vec<Demand>, usize, Vec<Vec<u64>>)>,
}

/// The values of a cut's inputs and then of its opened terms, oldest first, as far as they are known.
type Run = Vec<u64>;
/// Where each term is in a run, and its demanded bits.
type Places = FxHashMap<TermId, (usize, u64)>;

/// How to get an operand from a run.
struct Operand {
    place: Option<usize>,
    otherwise: u64,
    addend: Option<(u64, Facts)>,
}

impl Operand {
    fn bits(&self, run: &Run) -> u64 {
        let base = self.place.and_then(|place| run.get(place).copied()).unwrap_or(self.otherwise);
        self.addend.map_or(base, |(addend, facts)| tidy(facts, base.wrapping_add(addend)))
    }
}

/// Bits that nobody demanded hold rubbish, which must not leak into bits taken as known.
fn tidy(facts: Facts, bits: u64) -> u64 {
    bits & facts.unknown_bits() | facts.ones
}

/// The facts of a value, given those of some terms within `depth` levels under it.
fn facts_given(terms: &Terms, value: Value, given: &dyn Fn(TermId) -> Option<Facts>, depth: u8) -> Facts {
    let computed = |term| {
        let node = terms.node(term).filter(|_| depth > 0)?;
        Some(node.facts(|operand| facts_given(terms, operand, given, depth - 1)))
    };
    let base = value.term().and_then(|term| given(term).or_else(|| computed(term)));
    base.map_or_else(|| terms.facts(value), |base| base.plus(value.offset()))
}

/// Every number made of `facts.ones` and some of the `free` bits.
fn subsets(free: u64, ones: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(0u64), move |&bits| (bits != free).then(|| bits.wrapping_sub(free) & free))
        .map(move |bits| bits | ones)
}

impl Search<'_> {
    fn table(&self, term: TermId) -> Option<(Value, &Cells)> {
        match self.symbols.source(self.terms.value(term))? {
            Source::Table { address, stored } if self.read_table.is_some() => Some((*address, stored)),
            _ => None,
        }
    }

    fn demand(&self, frontier: &mut Frontier, value: Value, bits: u64) {
        let Some(term) = value.term() else { return };
        let wanted = bits & self.terms.facts(value).unknown_bits();
        let wanted =
            if value.offset() == 0 { wanted } else { smear(wanted) } & self.terms.facts(value.base()).unknown_bits();
        if wanted != 0 {
            *frontier.entry(term).or_default() |= wanted;
        }
    }

    fn open(&self, frontier: &mut Frontier, node: &Node, bits: u64) {
        let facts: Vec<Facts> = node.iter().map(|&operand| self.terms.facts(operand)).collect();
        for (index, &operand) in node.iter().enumerate() {
            self.demand(frontier, operand, demanded_bits(node.op, node.width, bits, &facts, index));
        }
    }

    /// The values that one term can take, as far as its `bits` matter.
    fn candidates(&mut self, term: TermId, bits: u64, alone: bool) -> Option<Vec<u64>> {
        let value = self.terms.value(term);
        let own = self.terms.facts(value);
        let facts = if alone && bits.count_ones() > 1 { (self.facts)(value) } else { own };
        let free = bits & facts.unknown_bits();
        let by_bits = 1u64.checked_shl(free.count_ones()).unwrap_or(u64::MAX);
        let step = facts.unknown_bits().trailing_zeros().min(63);
        let by_range = ((facts.max - facts.min) >> step).saturating_add(1);
        if by_range <= by_bits.min(self.most_assignments) {
            Some((0..by_range).map(|n| facts.min + (n << step)).filter(|&n| facts.allows(n)).collect())
        } else {
            (by_bits <= self.most_assignments).then(|| subsets(free, facts.ones).collect())
        }
    }

    fn assignments(&mut self, frontier: &[(TermId, u64)]) -> Option<Vec<Vec<u64>>> {
        let bits: u32 = frontier.iter().map(|(_, bits)| bits.count_ones()).sum();
        if frontier.len() > 1 && bits > self.most_assignments.ilog2() {
            return None;
        }
        frontier.iter().map(|&(term, bits)| self.candidates(term, bits, frontier.len() == 1)).collect()
    }

    fn walk(&mut self, root: Value, nesting: u32) -> Walk {
        let (mut walk, mut frontier, mut closed) = (Walk::default(), Frontier::new(), Vec::new());
        self.demand(&mut frontier, root, u64::MAX);
        loop {
            let whole: Vec<(TermId, u64)> =
                closed.iter().copied().chain(frontier.iter().map(|(&term, &bits)| (term, bits))).collect();
            if let [(term, bits)] = whole[..] {
                walk.singles.push((walk.opened.len(), term, bits));
            }
            if let Some(assignments) = self.assignments(&whole) {
                walk.lowest = Some((whole, walk.opened.len(), assignments));
            }
            // Close terms until one can be opened.
            loop {
                let Some((term, bits)) = frontier.pop_last().filter(|_| walk.opened.len() < MOST_OPENED) else {
                    return walk;
                };
                if let Some((address, _)) = self.table(term) {
                    self.demand(&mut frontier, address, u64::MAX);
                } else if let Some(node) =
                    self.terms.node(term).filter(|node| self.is_worth_opening(term, node, root, nesting))
                {
                    self.open(&mut frontier, node, bits);
                } else {
                    closed.push((term, bits));
                    if closed.iter().map(|(_, bits)| bits.count_ones()).sum::<u32>() > self.most_assignments.ilog2() {
                        return walk;
                    }
                    continue;
                }
                walk.opened.push((term, bits));
                effort::spend(Work::CutValue, 16);
                break;
            }
        }
    }

    /// A comparison of wide unknowns is one bit as it stands, and would be dozens if opened.
    fn is_worth_opening(&mut self, term: TermId, node: &Node, root: Value, nesting: u32) -> bool {
        !node.op.is_comparison()
            || Some(term) == root.term()
            || (nesting < MOST_NESTING
                && self.walk(self.terms.value(term), nesting + 1).lowest.is_some_and(|(_, opened, _)| opened > 0))
    }

    /// Adds to an assignment the value of each opened term, oldest first, until a table cannot be read.
    fn evaluate(&mut self, steps: &[(Value, Vec<Operand>)], run: &mut Run) {
        for (value, operands) in steps {
            let mut operands = operands.iter().map(|operand| operand.bits(run));
            let mut next = || operands.next().unwrap_or(0);
            let bits = match (self.terms.node(value.id()), &mut self.read_table) {
                (Some(node), _) => Some(node.fold(|_| next())),
                (_, Some(read)) if let Some(Source::Table { stored, .. }) = self.symbols.source(*value) => {
                    read(stored, next(), value.width())
                }
                _ => None,
            };
            let Some(bits) = bits else { return };
            run.push(tidy(self.terms.facts(*value), bits));
        }
    }

    /// Whether the guards allow a run so far. They may test the inputs in another spelling than the root reads them.
    fn is_possible(&self, places: &Places, run: &Run) -> bool {
        let assigned = |term: TermId| {
            let (&(place, demanded), own) = (places.get(&term)?, self.terms.value(term));
            let given = run.get(place)?;
            Facts::bits(!given & demanded, given & demanded, own.width()).intersect(self.terms.facts(own))
        };
        self.guards.iter().all(|&(value, bits)| facts_given(self.terms, value, &assigned, GUARD_DEPTH).allows(bits))
    }

    /// Every assignment of the inputs that the guards allow, with what follows from it.
    fn runs(&mut self, places: &Places, candidates: &[Vec<u64>], opened: &[Demand]) -> Vec<Run> {
        let operand = |value: Value| Operand {
            place: value.term().and_then(|term| Some(places.get(&term)?.0)),
            otherwise: if value.is_constant() { 0 } else { self.terms.facts(value.base()).ones },
            addend: (value.offset() != 0).then(|| (value.offset(), self.terms.facts(value))),
        };
        let step = |&(term, _): &Demand| {
            let address = self.table(term).map(|(address, _)| address);
            let operands = self.terms.node(term).into_iter().flat_map(|node| node.iter().copied()).chain(address);
            (self.terms.value(term), operands.map(operand).collect())
        };
        let steps: Vec<_> = opened.iter().rev().map(step).collect();
        let count: usize = candidates.iter().map(Vec::len).product();
        effort::spend(Work::CutValue, count * (opened.len() + GUARD_DEPTH as usize * self.guards.len() + 4));
        let run = |mut number: usize| {
            let mut run = Run::with_capacity(places.len());
            for values in candidates {
                run.push(values[number % values.len()]);
                number /= values.len();
            }
            self.is_possible(places, &run).then(|| self.evaluate(&steps, &mut run))?;
            // A guard may test a term that lies far above the inputs.
            self.is_possible(places, &run).then_some(run)
        };
        (0..count).filter_map(run).collect()
    }

    /// The cut of `root`. With `two_way`, it has at most two outcomes unless it steers a fetch.
    pub fn cut(&mut self, root: Value, two_way: bool) -> Option<Cut> {
        let root_term = root.term()?;
        let mut walk = self.walk(root, 0);
        let (inputs, open, candidates) = walk.lowest.take()?;
        let opened = &walk.opened[..open];
        walk.singles.retain(|&(position, ..)| position <= open);
        let in_order = inputs.iter().chain(opened.iter().rev()).enumerate();
        let places: Places = in_order.map(|(place, &(term, bits))| (term, (place, bits))).collect();
        let runs = self.runs(&places, &candidates, opened);
        let value_in = |run: &Run, term: TermId| run.get(places.get(&term)?.0).copied();

        let tables: Vec<usize> = (0..open).filter(|&position| self.table(opened[position].0).is_some()).collect();
        let fetches_twice = tables.len() > 1
            && walk.singles.iter().any(|&(position, ..)| position > tables[0] && position <= tables[tables.len() - 1]);
        let outcomes = |&(_, term, bits): &(usize, TermId, u64)| {
            let place = places.get(&term)?.0;
            let mut values: Vec<u64> = runs.iter().map(|run| Some(run.get(place)? & bits)).collect::<Option<_>>()?;
            values.sort_unstable();
            values.dedup();
            Some(values.len())
        };
        // Forking above a table would leave the table in the result, and its index unknown.
        let lowest_table = tables.last().filter(|_| !two_way || fetches_twice);
        let mut singles: Vec<_> =
            walk.singles.iter().filter(|single| lowest_table.is_none_or(|&table| single.0 > table)).collect();
        if singles.is_empty() {
            singles = walk.singles.iter().collect();
        }
        let &(position, term, bits) = singles
            .into_iter()
            .rev()
            .filter_map(|single| Some((outcomes(single)?, single)))
            .min_by_key(|(count, _)| *count)?
            .1;

        let is_whole = |term, bits: u64| self.terms.facts(self.terms.value(term)).unknown_bits() & !bits == 0;
        let mut cases: BTreeMap<u64, Case> = BTreeMap::new();
        let place = places.get(&term)?.0;
        for run in &runs {
            cases.entry(run[place] & bits).or_insert_with(|| {
                let decided = opened[..position]
                    .iter()
                    .copied()
                    .chain([(term, bits)])
                    .filter(|&(term, bits)| is_whole(term, bits));
                let constant = |term| Some((self.terms.value(term), self.terms.value(term).like(value_in(run, term)?)));
                Case {
                    bits: if is_whole(term, bits) { run[place] } else { run[place] & bits },
                    root: value_in(run, root_term).map(|base| base.wrapping_add(root.offset()) & mask(root.width())),
                    replacements: decided.filter_map(|(term, _)| constant(term)).collect(),
                }
            });
        }
        let value = self.terms.value(term);
        let bits = if is_whole(term, bits) { mask(value.width()) } else { bits };
        Some(Cut { value, bits, cases: cases.into_values().collect(), fetches_twice })
    }
}
