//! Learning which locations hold control state, from the harm that merging them does.
//!
//! A phi is *constant-like* when every input seen is a constant, a frame address, or made only of such
//! phis. One is to blame when it steers dispatch: its location then joins the key of its point, and the
//! blocks there are dealt out again. A plain loop counter steers only its own exit, so loops stay loops.

use super::Explorer;
use super::graph::{EdgeId, Point};
use super::marks::{MarkId, Role};
use super::run::Stop;
use super::state::Location;
use super::symbols::{Conditions, Leaves, Source, strip_not};
use crate::ir::{Op, Value, View, signed};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// A value that is compared with this many constants is an opcode or a flattening state.
const FEWEST_COMPARISONS: usize = 3;
/// Constants this far from zero and from each other are arbitrary labels, as flattening uses.
const LABEL_DISTANCE: u64 = 1 << 16;
/// Variants of one point after which a location that only counts is merged anyway, and after which any is.
const MOST_COUNTING_VARIANTS: usize = 64;
const MOST_VARIANTS: usize = 4096;
/// How many phis one question looks through.
const MOST_PHIS: usize = 256;

#[derive(Default)]
pub struct Control {
    locations: FxHashMap<Point, Vec<Location>>,
    /// Those that took too many values, and are never blamed again.
    pardoned: FxHashSet<(Point, Location)>,
    /// Those that addressed a fetch or chose a handler.
    pub program_counters: BTreeSet<Location>,
}

impl Control {
    pub fn at(&self, point: Point) -> &[Location] {
        self.locations.get(&point).map_or(&[], Vec::as_slice)
    }

    pub fn is_empty(&self) -> bool {
        self.locations.values().all(Vec::is_empty)
    }
}

pub enum Charge {
    Locations(Vec<(Point, Location)>),
    /// A loop with a constant trip count is better left unrolled.
    Loop(MarkId),
}

impl Explorer<'_> {
    /// Whether `value` is made only of constants, constant-like phis, and what tables hold at such places.
    pub(super) fn is_control_like(&self, value: Value) -> bool {
        let (mut pending, mut seen) = (vec![value], FxHashSet::default());
        while let Some(value) = pending.pop() {
            if self.is_settled(value) || (value.width() == 1 && !seen.is_empty()) {
                continue;
            }
            let leaves = self.symbols.leaves(&self.terms, value, Conditions::Skip);
            for &(leaf, _) in leaves.found.iter().filter(|(leaf, _)| seen.insert(*leaf)) {
                match self.symbols.source(leaf) {
                    Some(Source::Phi(phi)) => pending.extend(&phi.samples),
                    Some(Source::Table { .. } | Source::Undefined { .. }) => {}
                    Some(Source::Global { .. }) if self.looks_like_operand(leaf) => {}
                    None if leaf == self.inputs.sp => {}
                    _ => return false,
                }
            }
            if leaves.partial || seen.len() > MOST_PHIS {
                return false;
            }
        }
        true
    }

    fn constant_like_phis(&self, leaves: &Leaves) -> Vec<(Value, bool)> {
        leaves
            .found
            .iter()
            .copied()
            .filter(|&(leaf, _)| self.symbols.phi(leaf).is_some() && self.is_control_like(leaf))
            .collect()
    }

    /// Whether these are constant-like phis, and what they fetched, and nothing else.
    pub(super) fn depends_on_control(&self, leaves: &Leaves) -> bool {
        let is_control = |&(leaf, _): &(Value, bool)| match self.symbols.source(leaf) {
            Some(Source::Phi(_)) => self.is_control_like(leaf),
            Some(Source::Table { .. }) => true,
            _ => leaf == self.inputs.sp,
        };
        !leaves.partial
            && leaves.found.iter().all(is_control)
            && leaves.found.iter().any(|&(leaf, _)| self.symbols.phi(leaf).is_some())
    }

    /// The head of the rolled-up loop that `phi` belongs to, if that may still be unrolled.
    pub(super) fn optional_loop(&self, phi: Value) -> Option<MarkId> {
        let point = self.symbols.phi(phi)?.point;
        point.mark.filter(|&mark| {
            self.lessons.marks[mark].role == Role::Loop && self.lessons.marks[mark].address == point.address
        })
    }

    /// Stops the block if there is something to learn from `suspects`, or from the phis that feed them.
    pub(super) fn accuse(&mut self, mut suspects: Vec<Value>) -> Result<(), Stop> {
        let mut seen: FxHashSet<Value> = suspects.iter().copied().collect();
        while !suspects.is_empty() {
            if let Some(mark) = suspects.iter().find_map(|&phi| self.optional_loop(phi)) {
                return Err(Stop::Blame(Charge::Loop(mark)));
            }
            let phis = || suspects.iter().filter_map(|&phi| self.symbols.phi(phi));
            let control = &self.lessons.control;
            let is_news = |&(point, location): &(Point, Location)| {
                !control.at(point).contains(&location) && !control.pardoned.contains(&(point, location))
            };
            let news: Vec<_> = phis().map(|phi| (phi.point, phi.location)).filter(is_news).collect();
            if !news.is_empty() {
                return Err(Stop::Blame(Charge::Locations(news)));
            }
            let inputs = phis()
                .filter(|phi| !control.pardoned.contains(&(phi.point, phi.location)))
                .flat_map(|phi| &phi.samples);
            let leaves = inputs.flat_map(|&input| self.symbols.leaves(&self.terms, input, Conditions::Skip).found);
            suspects = leaves
                .map(|(leaf, _)| leaf)
                .filter(|&leaf| self.symbols.phi(leaf).is_some() && seen.insert(leaf))
                .collect();
        }
        Ok(())
    }

    pub(super) fn blame_jump(&mut self, target: Value) -> Result<(), Stop> {
        let phis = self.constant_like_phis(&self.symbols.leaves(&self.terms, target, Conditions::Skip));
        self.note_program_counters(phis.iter().filter(|(_, fetched)| *fetched).map(|&(phi, _)| phi));
        self.accuse(phis.into_iter().map(|(phi, _)| phi).collect())
    }

    /// Blames the merge that made a control location one of several places in the image. A virtual jump's
    /// target may be merged in another location, before anything is fetched through it.
    pub(super) fn blame_entry(&mut self, point: Point) -> Result<(), Stop> {
        let is_place = |&sample: &Value| {
            let at = self.global(sample.base()).map_or_else(|| self.typical(sample, 0, 0), |(_, value)| value.offset());
            at >= LABEL_DISTANCE && self.image.segment_at(at).is_some()
        };
        let values = self.graph[self.block].key.iter().flat_map(|key| &key.values[1..]);
        let unknown = self.lessons.control.at(point).iter().zip(values).filter(|(_, value)| value.is_none());
        let mut suspects = Vec::new();
        for (&location, _) in unknown {
            let held = match location {
                Location::Register(slot) => self.graph[self.block].entry.cpu.stored(slot),
                Location::Memory { space, offset, .. } => {
                    self.path.memory.cells(space).map_or(Value::ABSENT, |cells| cells.starting_at(offset))
                }
            };
            let leaves = self.symbols.leaves(&self.terms, held, Conditions::Skip).found;
            let phis = leaves.into_iter().filter(|&(_, fetched)| !fetched).map(|(leaf, _)| leaf);
            suspects.extend(
                phis.filter(|&leaf| self.symbols.phi(leaf).is_some_and(|phi| phi.samples.iter().any(is_place))),
            );
        }
        self.accuse(suspects)
    }

    fn note_program_counters(&mut self, phis: impl Iterator<Item = Value>) {
        let locations = phis.filter_map(|phi| self.symbols.phi(phi)).map(|phi| phi.location);
        self.lessons.control.program_counters.extend(locations);
    }

    /// Counts a branch on `comparison` against the phis that alone decide it.
    pub(super) fn blame_branch(&mut self, comparison: Value, leaves: &Leaves) -> Result<(), Stop> {
        let comparison = if comparison.width() == 1 { strip_not(&self.terms, comparison).0 } else { comparison };
        let Some(operand) = self.compared_operand(comparison).filter(|_| self.depends_on_control(leaves)) else {
            return Ok(());
        };
        let mut suspects = Vec::new();
        for (leaf, _) in self.symbols.leaves(&self.terms, operand, Conditions::Skip).found {
            let Some(phi) = self.symbols.phi_mut(leaf) else { continue };
            if !phi.tests.contains(&(operand, comparison)) {
                phi.tests.push((operand, comparison));
            }
            let tests = || phi.tests.iter().filter(|(other, _)| *other == operand);
            let is_opcode = tests().count() >= FEWEST_COMPARISONS
                && tests().any(|&(_, test)| self.terms.as_op(test, Op::Eq).is_some());
            if is_opcode || (leaf == operand && self.is_state_test(leaf, comparison)) {
                suspects.push(leaf);
            }
        }
        self.note_program_counters(suspects.iter().copied());
        self.accuse(suspects)
    }

    /// Whether `comparison` asks if the phi holds one of its own inputs, and those are labels and not counts.
    fn is_state_test(&self, phi: Value, comparison: Value) -> bool {
        let (Some(test), Some(phi)) = (self.terms.as_op(comparison, Op::Eq), self.symbols.phi(phi)) else {
            return false;
        };
        let (asked, others): (Vec<Value>, Vec<Value>) =
            phi.samples.iter().partition(|sample| sample.as_constant() == test[1].as_constant());
        let is_far = |other: &Value| {
            let distance = signed(other.plus(asked[0].offset().wrapping_neg()).offset(), test[1].width());
            other.as_constant().is_none_or(|_| distance.unsigned_abs() >= LABEL_DISTANCE)
        };
        asked.first().is_some_and(|label| signed(label.offset(), test[1].width()).unsigned_abs() >= LABEL_DISTANCE)
            && others.iter().all(is_far)
    }

    /// What a comparison with a constant compares, without addends and changes of width.
    fn compared_operand(&self, comparison: Value) -> Option<Value> {
        let View::Node(node) = self.terms.view(comparison) else { return None };
        let mut operand = node.iter().find(|operand| !operand.is_constant())?.base();
        while let View::Node(inner) = self.terms.view(operand)
            && matches!(inner.op, Op::ZExt | Op::SExt | Op::Extract(0))
        {
            operand = inner[0].base();
        }
        (node.op.is_comparison() && node.iter().any(|operand| operand.is_constant())).then_some(operand)
    }

    pub(super) fn learn(&mut self, charge: Charge) {
        self.graph.reopen(self.block);
        match charge {
            Charge::Locations(locations) => {
                let points: BTreeSet<Point> = locations.iter().map(|&(point, _)| point).collect();
                for (point, location) in locations {
                    let known = self.lessons.control.locations.entry(point).or_default();
                    if !known.contains(&location) {
                        known.push(location);
                    }
                }
                let edges = points.into_iter().flat_map(|point| self.dissolve(point)).collect();
                self.deliver(edges);
            }
            Charge::Loop(mark) => {
                self.lessons.marks.ban_loop(mark);
                for edge in self.dissolve(Point { address: self.lessons.marks[mark].address, mark: Some(mark) }) {
                    if self.graph.has_edge(edge) {
                        self.graph.reopen(self.graph[edge].from);
                    }
                }
            }
        }
    }

    /// Removes the blocks at `point`, and returns the edges that led to them.
    fn dissolve(&mut self, point: Point) -> Vec<EdgeId> {
        let mut edges = Vec::new();
        for block in self.graph.variants(point) {
            if self.graph.block(block).is_some() {
                edges.extend(self.graph.dissolve(block));
            }
        }
        edges
    }

    /// Takes the most varied location out of a point's key when the variants look endless: the result is larger,
    /// and still right. Returns the edges to deliver again.
    pub(super) fn pardon_if_endless(&mut self, point: Point) -> Vec<EdgeId> {
        let count = self.graph.variant_count(point);
        if count < MOST_COUNTING_VARIANTS || !count.is_power_of_two() {
            return Vec::new();
        }
        let keys: Vec<_> =
            self.graph.variants(point).into_iter().filter_map(|block| self.graph[block].key.as_ref()).collect();
        let values_at = |index: usize| {
            keys.iter().filter_map(|key| Some(key.values[index + 1]?.offset())).collect::<BTreeSet<u64>>()
        };
        let locations = self.lessons.control.at(point);
        let Some((index, values)) =
            (0..locations.len()).map(|index| (index, values_at(index))).max_by_key(|(_, values)| values.len())
        else {
            return Vec::new();
        };
        let steps: BTreeSet<u64> = values.iter().zip(values.iter().skip(1)).map(|(low, high)| high - low).collect();
        let counts = steps.len() == 1
            && values.len() >= MOST_COUNTING_VARIANTS / 2
            && !self.walks_bytecode(&values, locations[index]);
        if !counts && count < MOST_VARIANTS {
            return Vec::new();
        }
        let location = self.lessons.control.locations.entry(point).or_default().remove(index);
        self.lessons.control.pardoned.insert((point, location));
        self.dissolve(point)
    }

    /// Byte code of equal-sized instructions also advances in equal steps.
    fn walks_bytecode(&self, values: &BTreeSet<u64>, location: Location) -> bool {
        self.lessons.control.program_counters.contains(&location)
            && (values.iter().all(|&value| self.image.segment_at(value).is_some())
                || values.iter().nth(1).zip(values.first()).is_some_and(|(b, a)| b - a > 1))
    }
}
