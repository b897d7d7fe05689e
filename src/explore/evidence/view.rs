//! A read-only view of an attempt, finished or not.

use super::seen::{Seen, is_near};
use super::survey::Survey;
use crate::Image;
use crate::explore::paths::exposure::Site;
use crate::explore::paths::graph::Graph;
use crate::explore::paths::state::frame_position;
use crate::explore::paths::symbols::{Conditions, DISTANCE_BIAS, Leaves, Source, Symbols};
use crate::explore::plan::{Choice, Class, Lesson, Place, Plan, Reason};
use crate::ir::{Terms, Value};
use rustc_hash::FxHashSet;

/// How many phis one question looks through. Past that a value counts as data, which only makes a result larger.
const MOST_PHIS: usize = 256;
/// How many phis deep a typical value is looked for. Deeper ones count as their least value.
const SAMPLE_DEPTH: u32 = 6;

#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub image: &'a Image,
    pub plan: &'a Plan,
    pub survey: &'a Survey,
    pub terms: &'a Terms,
    pub symbols: &'a Symbols,
    pub graph: &'a Graph,
    pub seen: &'a Seen,
    /// The stack pointer at entry.
    pub sp: Value,
    /// The last opcodes on the path being run.
    pub dispatched: &'a [u64],
}

impl Evidence<'_> {
    pub fn bits(&self) -> u8 {
        self.sp.width()
    }

    /// The bytes in a pointer.
    pub fn word(&self) -> u64 {
        u64::from(self.bits() / 8)
    }

    /// A site by its addresses, which last from one attempt to the next.
    pub fn place_of(&self, (instruction, fetch): Site) -> Place {
        (instruction, fetch.and_then(|mark| self.survey.marks[mark].fetched))
    }

    pub fn leaves(&self, root: Value, conditions: Conditions) -> Leaves {
        self.symbols.leaves(self.terms, root, conditions)
    }

    /// Whether `value` is made only of constants, constant-like phis, and what tables hold at such places. A phi is
    /// *constant-like* when every input seen is a constant, a frame address, or made only of such phis.
    pub fn is_control_like(&self, value: Value) -> bool {
        let (mut pending, mut seen) = (vec![value], FxHashSet::default());
        while let Some(value) = pending.pop() {
            if value.is_constant() || value.base() == self.sp || (value.width() == 1 && !seen.is_empty()) {
                continue;
            }
            let leaves = self.leaves(value, Conditions::Skip);
            for &(leaf, _) in leaves.found.iter().filter(|(leaf, _)| seen.insert(*leaf)) {
                match self.symbols.source(leaf) {
                    Some(Source::Phi(phi)) => pending.extend(&phi.samples),
                    Some(Source::Table { .. } | Source::Undefined { .. }) => {}
                    Some(Source::Global { .. }) if self.looks_like_operand(leaf) => {}
                    None if leaf == self.sp => {}
                    _ => return false,
                }
            }
            if leaves.partial || seen.len() > MOST_PHIS {
                return false;
            }
        }
        true
    }

    /// Whether these are constant-like phis, and what they fetched, and nothing else.
    pub fn depends_on_control(&self, leaves: &Leaves) -> bool {
        let is_control = |&(leaf, _): &(Value, bool)| match self.symbols.source(leaf) {
            Some(Source::Phi(_)) => self.is_control_like(leaf),
            Some(Source::Table { .. }) => true,
            _ => leaf == self.sp,
        };
        !leaves.partial
            && leaves.found.iter().all(is_control)
            && leaves.found.iter().any(|&(leaf, _)| self.symbols.phi(leaf).is_some())
    }

    /// Whether any of these was fetched from data that is known not to be byte code. Knowing where would decide nothing.
    pub fn fetches_variable(&self, leaves: &Leaves) -> bool {
        let is_variable = |address| {
            matches!(self.plan.memory.class_at(self.typical(address, 0)), Some(Class::Variable | Class::Changing))
        };
        leaves.found.iter().any(|&(leaf, _)| matches!(self.symbols.source(leaf), Some(&Source::Table { address, .. }) if is_variable(address)))
    }

    /// Whether `symbol` was read beside an opcode, so that it is worth presuming even among real inputs.
    pub fn looks_like_operand(&self, symbol: Value) -> bool {
        let is_beside_opcode = |address| self.dispatched.iter().any(|&at| at != 0 && is_near(at, address));
        let read = self.symbols.global(symbol).and_then(|(address, _)| Some((address, self.seen.reads.get(&address)?)));
        self.seen.presumed.contains_key(&symbol)
            || read.is_some_and(|(address, read)| read.is_presumed || (read.is_computed && is_beside_opcode(address)))
    }

    /// What `value` is on the first visit (`round` 0) or a later one, with each input at its least.
    pub fn typical(&self, value: Value, round: usize) -> u64 {
        self.typical_from(value, round, 0)
    }

    fn typical_from(&self, value: Value, round: usize, depth: u32) -> u64 {
        if let Some(bits) = value.as_constant() {
            return bits;
        }
        let mut known = self.symbols.typical.borrow_mut().remove(&(round, depth)).unwrap_or_default();
        let bits = self.terms.evaluate_further(&mut known, value, |symbol| {
            let sample = self.symbols.phi(symbol).filter(|_| depth < SAMPLE_DEPTH).and_then(|phi| {
                let bits = self.typical_from(*phi.samples.get(round)?, 0, depth + 1);
                let distance = bits.wrapping_sub(self.terms.facts(self.sp).min).wrapping_add(DISTANCE_BIAS);
                Some(symbol.like(if phi.is_distance { distance } else { bits }).offset())
            });
            sample.unwrap_or(self.terms.facts(symbol).min)
        });
        self.symbols.typical.borrow_mut().insert((round, depth), known);
        bits
    }

    /// A position that a frame address typically has.
    pub fn typical_position(&self, address: Value, round: usize) -> u64 {
        frame_position(self.typical(address, round).wrapping_sub(self.terms.facts(self.sp).min), self.bits())
    }

    /// Whether anything shows that start-up code may prepare memory for this function.
    pub fn may_need_startup(&self) -> bool {
        let is_unset = |(lesson, reason): &Choice| match (lesson, reason) {
            (Lesson::Memory(range, _), Reason::NotDispatched) => self.image.read(range.start, 1) == Some(0),
            (_, Reason::WrittenElsewhere(_) | Reason::PassedOn(_)) => true,
            _ => false,
        };
        self.seen.reads_unmapped || self.seen.follows_null || self.plan.choices().iter().any(is_unset)
    }
}
