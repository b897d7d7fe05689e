//! Learning which locations hold control state, from the harm that merging them does.
//!
//! A constant-like phi is to blame when it steers dispatch: its location then joins the key of its point, and the
//! blocks there are dealt out again. A plain loop counter steers only its own exit, so loops stay loops.

use crate::explore::evidence::Evidence;
use crate::explore::paths::graph::Point;
use crate::explore::paths::marks::{MarkId, Role};
use crate::explore::paths::state::Location;
use crate::explore::paths::symbols::{Conditions, Leaves, Phi, strip_not};
use crate::ir::{Op, Terms, Value, View, signed};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};

/// A value that is compared with this many constants is an opcode or a flattening state.
pub const FEWEST_COMPARISONS: usize = 3;
/// Constants this far from zero and from each other are arbitrary labels, as flattening uses.
const LABEL_DISTANCE: u64 = 1 << 16;
/// This learner's budget: the variants of one point after which a location that only counts is merged anyway, and
/// after which any is.
const MOST_COUNTING_VARIANTS: usize = 64;
const MOST_VARIANTS: usize = 4096;
const MOST_LOCATIONS: usize = 16;
/// A program counter, a stack pointer, a frame pointer and a key.
const FEW_LOCATIONS: usize = 4;
/// In a whole program a counter that is merged takes arrays with it, so loops over an input's bytes are unrolled.
const MOST_PROGRAM_ROUNDS: usize = 256;
/// If that has run into a limit, only this many are kept apart at one place in the byte code.
const FEW_VARIANTS: usize = 8;

#[derive(Debug, PartialEq)]
pub enum Charge {
    Locations(Vec<(Point, Location)>),
    /// A loop with a constant trip count is better left unrolled.
    Loop(MarkId),
}

/// What is compared with a constant, and the comparison.
pub type Test = (Value, Value);

/// The head of the rolled-up loop that `phi` belongs to, if that may still be unrolled.
fn optional_loop(evidence: &Evidence, phi: Value) -> Option<MarkId> {
    let (point, marks) = (evidence.symbols.phi(phi)?.point, &evidence.survey.marks);
    point.mark.filter(|&mark| marks[mark].role == Role::Loop && marks[mark].address == point.address)
}

/// What there is to learn from `suspects`, or from the phis that feed them.
pub fn charge(evidence: &Evidence, mut suspects: Vec<Value>) -> Option<Charge> {
    let keys = &evidence.survey.keys;
    let mut seen: FxHashSet<Value> = suspects.iter().copied().collect();
    while !suspects.is_empty() {
        if let Some(mark) = suspects.iter().find_map(|&phi| optional_loop(evidence, phi)) {
            return Some(Charge::Loop(mark));
        }
        let phis = suspects.iter().filter_map(|&phi| evidence.symbols.phi(phi));
        let phis: Vec<&Phi> = phis.filter(|phi| !keys.is_pardoned(phi.point, phi.location)).collect();
        let news = phis.iter().filter(|phi| !keys.at(phi.point).contains(&phi.location));
        let news: Vec<_> = news.map(|phi| (phi.point, phi.location)).collect();
        if !news.is_empty() {
            return Some(Charge::Locations(news));
        }
        let inputs = phis.iter().flat_map(|phi| &phi.samples);
        let leaves = inputs.flat_map(|&input| evidence.leaves(input, Conditions::Skip).found).map(|(leaf, _)| leaf);
        suspects = leaves.filter(|&leaf| evidence.symbols.phi(leaf).is_some() && seen.insert(leaf)).collect();
    }
    None
}

/// The constant-like phis under a jump's target, each with whether it addresses a fetch.
pub fn behind_jump(evidence: &Evidence, target: Value) -> Vec<(Value, bool)> {
    let leaves = evidence.leaves(target, Conditions::Skip);
    if evidence.fetches_variable(&leaves) {
        return Vec::new();
    }
    let is_suspect =
        |&(leaf, _): &(Value, bool)| evidence.symbols.phi(leaf).is_some() && evidence.is_control_like(leaf);
    leaves.found.into_iter().filter(is_suspect).collect()
}

/// The phis that make `held` one of several places in the image. A virtual jump's target may be merged in another
/// location, before anything is fetched through it.
pub fn merged_places(evidence: &Evidence, held: Value) -> Vec<Value> {
    let is_place = |&sample: &Value| {
        let loaded = evidence.symbols.global(sample.base());
        let at = loaded.map_or_else(|| evidence.typical(sample, 0), |(_, value)| value.offset());
        at >= LABEL_DISTANCE && evidence.image.segment_at(at).is_some()
    };
    let leaves = evidence.leaves(held, Conditions::Skip).found;
    let direct = leaves.into_iter().filter(|&(_, fetched)| !fetched).map(|(leaf, _)| leaf);
    direct.filter(|&leaf| evidence.symbols.phi(leaf).is_some_and(|phi| phi.samples.iter().any(is_place))).collect()
}

/// The phis under an index that only a merge made unknown: it picks a VM register, or counts a short loop.
pub fn behind_index(evidence: &Evidence, leaves: &Leaves) -> Vec<Value> {
    if evidence.plan.recurses || !evidence.depends_on_control(leaves) || evidence.fetches_variable(leaves) {
        return Vec::new();
    }
    let picks_register = |phi: &Phi| {
        evidence.graph.block(phi.block).is_some_and(|block| !block.heads_loop)
            && phi.samples.iter().all(|sample| sample.is_constant())
            && evidence.survey.is_interpreted()
    };
    let is_suspect = |&&(leaf, fetched): &&(Value, bool)| {
        let phi = evidence.symbols.phi(leaf);
        phi.is_some_and(|phi| fetched || optional_loop(evidence, leaf).is_some() || picks_register(phi))
    };
    leaves.found.iter().filter(is_suspect).map(|&(leaf, _)| leaf).collect()
}

/// Every phi under a value that control state alone decides, and that must be known to go on.
pub fn behind_state(evidence: &Evidence, leaves: &Leaves) -> Vec<Value> {
    let leaves = leaves.found.iter().filter(|_| evidence.depends_on_control(leaves)).map(|&(leaf, _)| leaf);
    leaves.filter(|&leaf| evidence.symbols.phi(leaf).is_some()).collect()
}

/// Whether `phi` counts the rounds of a loop that the input may end, outside any interpreter.
pub fn counts_native_loop(evidence: &Evidence, phi: Value) -> bool {
    let Some(phi) = evidence.symbols.phi(phi).filter(|_| optional_loop(evidence, phi).is_none()) else { return false };
    !has_program_counter(evidence, phi.point, phi.location)
}

fn has_program_counter(evidence: &Evidence, point: Point, besides: Location) -> bool {
    evidence.survey.keys.at(point).iter().any(|&other| other != besides && evidence.survey.is_program_counter(other))
}

/// The test that a branch makes, if control state alone decides it.
pub fn test_of_control(evidence: &Evidence, comparison: Value, leaves: &Leaves) -> Option<Test> {
    let comparison = if comparison.width() == 1 { strip_not(evidence.terms, comparison).0 } else { comparison };
    let operand = compared_operand(evidence.terms, comparison)?;
    (evidence.depends_on_control(leaves) && !evidence.fetches_variable(leaves)).then_some((operand, comparison))
}

/// Whether the tests of the phi `leaf`, of which this is the latest, choose among handlers.
pub fn is_dispatched_on(evidence: &Evidence, leaf: Value, (operand, comparison): Test) -> bool {
    let Some(phi) = evidence.symbols.phi(leaf) else { return false };
    let tests = || phi.tests.iter().filter(|(other, _)| *other == operand);
    let is_opcode =
        tests().count() >= FEWEST_COMPARISONS && tests().any(|&(_, test)| evidence.terms.as_op(test, Op::Eq).is_some());
    is_opcode || (leaf == operand && is_state_test(evidence.terms, phi, comparison))
}

/// Whether `comparison` asks if the phi holds one of its own inputs, and those are labels and not counts.
fn is_state_test(terms: &Terms, phi: &Phi, comparison: Value) -> bool {
    let Some(test) = terms.as_op(comparison, Op::Eq) else { return false };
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
pub fn compared_operand(terms: &Terms, comparison: Value) -> Option<Value> {
    let View::Node(node) = terms.view(comparison) else { return None };
    let mut operand = node.iter().find(|operand| !operand.is_constant())?.base();
    while let View::Node(inner) = terms.view(operand)
        && matches!(inner.op, Op::ZExt | Op::SExt | Op::Extract(0))
    {
        operand = inner[0].base();
    }
    (node.op.is_comparison() && node.iter().any(|operand| operand.is_constant())).then_some(operand)
}

/// The most varied location of a point's key, if the variants look endless. Without it the result is larger, and
/// still right.
#[inline]
pub fn endless_location(evidence: &Evidence, point: Point) -> Option<Location> {
    let (graph, locations) = (evidence.graph, evidence.survey.keys.at(point));
    let count = graph.variant_count(point);
    let is_program = evidence.plan.is_whole_program();
    if evidence.plan.merges_early
        && count > FEW_VARIANTS
        && count.is_multiple_of(FEW_VARIANTS)
        && let Some(location) = crowded_location(evidence, point)
    {
        return Some(location);
    }
    // Each level of a recursion in byte code adds a location, and doubles the variants.
    if count >= MOST_COUNTING_VARIANTS && locations.len() > MOST_LOCATIONS {
        return locations.last().copied();
    }
    if count < if is_program { MOST_PROGRAM_ROUNDS } else { MOST_COUNTING_VARIANTS } || !count.is_power_of_two() {
        return None;
    }
    let keys: Vec<_> = graph.variants(point).into_iter().filter_map(|block| graph[block].key.as_ref()).collect();
    let values_at =
        |index: usize| keys.iter().filter_map(|key| Some(key.values[index + 1]?.offset())).collect::<BTreeSet<u64>>();
    let varied = locations.iter().enumerate().map(|(index, &location)| (location, values_at(index)));
    let (location, values) = varied.max_by_key(|(_, values)| values.len())?;
    let steps: BTreeSet<u64> = values.iter().zip(values.iter().skip(1)).map(|(low, high)| high - low).collect();
    let counts =
        steps.len() == 1 && values.len() >= MOST_COUNTING_VARIANTS / 2 && !walks_byte_code(evidence, &values, location);
    // A stack that grows as the byte code goes on has few depths at any one place.
    let is_passing = || {
        locations.len() <= FEW_LOCATIONS
            && !evidence.survey.is_program_counter(location)
            && largest_crowd(evidence, point).len() < MOST_COUNTING_VARIANTS / 2
    };
    ((counts && !is_passing()) || count >= MOST_VARIANTS).then_some(location)
}

/// The keys of the blocks at that place in the byte code which has the most.
fn largest_crowd<'a>(evidence: &Evidence<'a>, point: Point) -> Vec<&'a [Option<Value>]> {
    let (graph, locations) = (evidence.graph, evidence.survey.keys.at(point));
    let counters: Vec<usize> =
        (0..locations.len()).filter(|&index| evidence.survey.is_program_counter(locations[index])).collect();
    let mut places: BTreeMap<Vec<_>, Vec<_>> = BTreeMap::new();
    for key in graph.variants(point).into_iter().filter_map(|block| graph[block].key.as_ref()) {
        let values = &key.values[1..];
        places.entry(counters.iter().map(|&index| values[index]).collect()).or_default().push(values);
    }
    places.into_values().max_by_key(Vec::len).unwrap_or_default()
}

/// The most varied location among the blocks at one place in the byte code, if there are more than a few.
fn crowded_location(evidence: &Evidence, point: Point) -> Option<Location> {
    let crowd = Some(largest_crowd(evidence, point)).filter(|crowd| crowd.len() > FEW_VARIANTS)?;
    let variety = |index: usize| crowd.iter().map(|values| values[index]).collect::<BTreeSet<_>>().len();
    let locations = evidence.survey.keys.at(point).iter().enumerate();
    let varied = locations.map(|(index, &location)| (variety(index), location)).filter(|&(values, _)| values > 1);
    varied.max_by_key(|&(values, _)| values).map(|(_, location)| location)
}

/// Whether merging early would merge anything.
pub fn has_crowds(evidence: &Evidence) -> bool {
    evidence.survey.keys.points().any(|point| crowded_location(evidence, point).is_some())
}

/// Byte code of equal-sized instructions also advances in equal steps.
fn walks_byte_code(evidence: &Evidence, values: &BTreeSet<u64>, location: Location) -> bool {
    let is_in_image =
        values.iter().all(|&value| evidence.image.segment_at(value).is_some_and(|it| !it.name.is_empty()));
    let is_counter = evidence.survey.keys.program_counters.contains(&location);
    let steps_by_one = values.iter().nth(1).zip(values.first()).is_some_and(|(b, a)| b - a == 1);
    (is_in_image && (is_counter || !evidence.plan.is_whole_program()))
        || (is_counter && (!steps_by_one || evidence.survey.code.has_dispatch()))
}
