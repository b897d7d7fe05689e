//! Branches, jumps and fetches that are not constant: decide them, or fork on their cut.

use super::attempt::Engine;
use super::bounds::GUARDS;
use super::refuter::LARGEST_TABLE;
use super::stop::{Arm, Fork, Outcomes, Stop};
use super::writable::Use;
use crate::analysis::ranges::{Query, decided_by_order};
use crate::explore::cause::Cause;
use crate::explore::learn::returns;
use crate::explore::paths::cut::{Cut, Search};
use crate::explore::paths::graph::{EdgeId, Position, Start};
use crate::explore::paths::state::{State, as_loaded};
use crate::explore::paths::symbols::{Conditions, Leaves, strip_not};

use crate::ir::{Exit, Value};
use crate::memory::{Cells, span};
use crate::simplify::{self, Effort};

/// How many assignments of a cut's inputs are tried.
const BRANCH_ASSIGNMENTS: u64 = 256;
const FETCH_ASSIGNMENTS: u64 = 32;
/// The most ways that anything but a jump forks.
pub const MOST_WAYS: usize = 64;
/// The prover's budget for one branch. The finished function gets a larger one.
const CONFLICTS: u64 = 100;
/// How many branches of one block the ranges of its guards may decide. In a long run of tests of one value, every
/// path would otherwise run alone to the end. An arm that cannot be taken costs only size, and the passes remove it.
const MOST_DECIDED: u32 = 12;
/// Stands for a jump target that comes from unknown memory. Nothing is mapped there.
const NOWHERE: u64 = u64::MAX;

impl Engine<'_> {
    /// With `entries`, tables are read, and those of their entries that are writable are listed there.
    pub(super) fn find_cut(
        &self,
        root: Value,
        most: u64,
        two_way: bool,
        entries: Option<&mut Vec<(u64, u8)>>,
    ) -> Option<Cut> {
        let mut ranges = Query::new(&self.terms, None);
        let mut facts = |value| ranges.of(value, &self.path.guards);
        let (reads_tables, mut entries) = (entries.is_some(), entries);
        let mut read = |stored: &Cells, address: u64, width: u8| {
            let bytes = span(address, width);
            if !self.is_tracked(address) {
                let is_trusted = !self.plan.bans(&bytes);
                entries.as_mut().filter(|_| is_trusted)?.push((address, width));
            }
            bytes.rev().try_fold(0, |bits, at| {
                let byte = match stored.covering(at) {
                    Some((start, cell)) => cell.as_constant()? >> (8 * (at - start)) & 0xff,
                    None => as_loaded(self.image, stored, at, 8)?.offset(),
                };
                Some(bits << 8 | byte)
            })
        };
        let read_table = reads_tables.then_some(&mut read as _);
        // Only a many-way fork has outcomes enough to be worth sifting.
        let guards: &Vec<_> = &self.path.guards.iter().take(if two_way { 0 } else { GUARDS }).collect();
        Search {
            terms: &self.terms,
            symbols: &self.symbols,
            read_table,
            facts: &mut facts,
            guards,
            most_assignments: most,
        }
        .cut(root, two_way)
    }

    /// The outcomes of `cut` that the guards leave. `unknown` stands in for a root that could not be read.
    pub(super) fn outcomes(&mut self, root: Value, cut: Cut, unknown: Option<u64>) -> Option<Outcomes> {
        if let Some(bits) = cut.unanimous() {
            return Some(Outcomes::One(bits));
        }
        let tested = self.terms.and(cut.value, cut.value.like(cut.bits));
        let known = self.path.guards.lookup(tested);
        let mut arms = Vec::new();
        for case in cut.cases.into_iter().filter(|case| known.is_none_or(|bits| bits == case.bits)) {
            let mut replacements = case.replacements;
            replacements.extend(case.root.map(|bits| (root, root.like(bits))));
            arms.push(Arm { bits: case.bits, root: (root, case.root.or(unknown)?), replacements });
        }
        match &arms[..] {
            [] => None,
            [only] => Some(Outcomes::One(only.root.1)),
            _ => Some(Outcomes::Several(Fork { tested, arms })),
        }
    }

    /// [`Engine::outcomes`] through constant tables, and writable ones whose entries are then presumed.
    pub(super) fn outcomes_through_tables(&mut self, root: Value, is_jump: bool) -> Option<Outcomes> {
        let mut entries = Vec::new();
        let most = if is_jump { LARGEST_TABLE } else { BRANCH_ASSIGNMENTS };
        let cut = self.find_cut(root, most, !is_jump, Some(&mut entries))?;
        if !is_jump
            && cut.unanimous().is_none_or(|_| !entries.is_empty())
            && !(cut.fetches_twice && cut.cases.len() <= MOST_WAYS)
        {
            return None;
        }
        entries.into_iter().for_each(|(address, width)| self.presume_entry(address, width));
        self.outcomes(root, cut, is_jump.then_some(self.pointer(NOWHERE).offset()))
    }

    pub(super) fn branch(&mut self, condition: Value) -> Result<bool, Stop> {
        let (root, negated) = strip_not(&self.terms, condition);
        match self.condition_outcomes(root)? {
            Outcomes::One(bits) => Ok((bits == 1) != negated),
            Outcomes::Several(mut fork) => {
                // The taken arm comes first.
                fork.arms.sort_by_key(|arm| (arm.root.1 == 1) == negated);
                Err(Stop::Fork(fork))
            }
        }
    }

    fn condition_outcomes(&mut self, root: Value) -> Result<Outcomes, Stop> {
        if let Some(bits) = root.as_constant().or_else(|| self.path.guards.lookup(root)) {
            return Ok(Outcomes::One(bits));
        }
        if let Some(holds) = decided_by_order(&self.terms, root, &self.path.guards) {
            return Ok(Outcomes::One(holds.into()));
        }
        self.survey.analyses += 1;
        let leaves = self.symbols.leaves(&self.terms, root, Conditions::Follow);
        if let Some(bits) = self.presume(root, &leaves, Use::Branch)? {
            return Ok(Outcomes::One(bits));
        }
        let cut = if self.cursor.decided_branches < MOST_DECIDED {
            self.find_cut(root, BRANCH_ASSIGNMENTS, true, None)
        } else {
            let guards = std::mem::take(&mut self.path.guards);
            let cut = self.find_cut(root, BRANCH_ASSIGNMENTS, true, None);
            self.path.guards = guards;
            cut
        };
        let comparison = cut.as_ref().map_or(root, |cut| cut.value);
        let outcomes = cut.and_then(|cut| self.outcomes(root, cut, None));
        if let Some(Outcomes::One(bits)) = outcomes {
            self.cursor.decided_branches += 1;
            return Ok(Outcomes::One(bits));
        }
        self.presume_undefined(&leaves)?;
        if self.plan.recurses && returns::is_in_chain(&self.evidence(), &self.path.guards, root) {
            self.find_return(&leaves)?;
        }
        self.blame_branch(comparison, &leaves)?;
        if leaves.found.iter().any(|&(_, fetched)| fetched)
            && let Some(outcomes) = self.outcomes_through_tables(root, false)
        {
            return Ok(outcomes);
        }
        if let Some(holds) = self.prove(root, &leaves) {
            return Ok(Outcomes::One(holds.into()));
        }
        let arm = |bits| Arm { bits, root: (root, bits), replacements: vec![(root, root.like(bits))] };
        Ok(outcomes.unwrap_or_else(|| Outcomes::Several(Fork { tested: root, arms: vec![arm(1), arm(0)] })))
    }

    /// Sees through an opaque predicate, so that the code behind it is never explored.
    fn prove(&mut self, condition: Value, leaves: &Leaves) -> Option<bool> {
        if leaves.partial || self.branch_refuter.is_spent() {
            return self.proved.get(&condition).copied().flatten();
        }
        let opposite = self.terms.not(condition);
        *self.proved.entry(condition).or_insert_with(|| {
            let mut never = |value| self.branch_refuter.refutes(&self.terms, &[value], CONFLICTS);
            if never(condition) { Some(false) } else { never(opposite).then_some(true) }
        })
    }

    /// The target of a jump, or `None` if nothing bounds it.
    pub(super) fn jump_target(&mut self, target: Value, is_call: bool) -> Result<Option<u64>, Stop> {
        if let Some(bits) = self.path.guards.lookup(target) {
            return Ok(Some(bits));
        }
        let leaves = self.symbols.leaves(&self.terms, target, Conditions::Follow);
        self.presume(target, &leaves, Use::Jump)?;
        self.presume_junk(target, &leaves)?;
        if self.plan.recurses {
            self.find_return(&leaves)?;
        }
        self.blame_jump(target)?;
        self.keep_range_check()?;
        let mut outcomes = self.outcomes_through_tables(target, true);
        // In plain code, an entry that is no code shows that the index is narrower than its range says.
        let overruns = |engine: &Engine, outcomes: &Option<Outcomes>| {
            matches!(outcomes, Some(Outcomes::Several(fork)) if fork.arms.iter().any(|arm| !engine.is_code(arm.root.1)))
                && !engine.survey.is_interpreted()
        };
        if (outcomes.is_none() || overruns(self, &outcomes)) && self.bound_index(target) {
            outcomes = self.outcomes_through_tables(target, true);
        }
        match outcomes {
            _ if is_call && self.request.program.is_none() && overruns(self, &outcomes) => Ok(None),
            Some(Outcomes::One(bits)) => Ok(Some(bits)),
            Some(Outcomes::Several(fork)) if fork.arms.iter().any(|arm| self.is_code(arm.root.1)) => {
                Err(Stop::Fork(fork))
            }
            _ => {
                self.simplify_in_place(target)?;
                self.reprieve(target).map(|()| None)
            }
        }
    }

    /// Hands `value` to the e-graph, and asks for a substitution if it comes back changed.
    pub(super) fn simplify_in_place(&mut self, value: Value) -> Result<(), Stop> {
        let base = value.base();
        let simplified = || simplify::terms(&mut self.terms, &[base], Effort::Quick)[0];
        let simpler = *self.simplified.entry(base).or_insert_with(simplified);
        self.simplified.entry(simpler.base()).or_insert(simpler.base());
        // The value may be one that the instruction makes itself, which no substitution reaches.
        if simpler == base || !self.cursor.substituted.insert(base) {
            return Ok(());
        }
        Err(Stop::Substitute(vec![(base, simpler)]))
    }

    pub(super) fn is_code(&self, address: u64) -> bool {
        self.image.segment_at(address).is_some_and(|segment| segment.executable)
            || self.image.import_at(address).is_some()
    }

    /// Forks if `address` is one of two places in the image. Both sides of a virtual branch often begin with the
    /// same handlers, so waiting for a jump to differ would leave the program counter unknown for too long.
    pub(super) fn fork_on_fetch(&mut self, address: Value) -> Result<Option<u64>, Stop> {
        let cut = self.find_cut(address, FETCH_ASSIGNMENTS, true, None);
        let is_mapped = |arm: &Arm| self.image.segment_at(arm.root.1).is_some();
        match cut.and_then(|cut| self.outcomes(address, cut, None)) {
            Some(Outcomes::One(only)) => Ok(Some(only)),
            Some(Outcomes::Several(fork)) if fork.ways() == 2 && fork.arms.iter().all(is_mapped) => {
                Err(Stop::Fork(fork))
            }
            _ => Ok(None),
        }
    }

    /// The fork that settles `value`, if it is a choice among few constants or frame addresses.
    pub(super) fn choice(&mut self, value: Value) -> Option<Fork> {
        let base = if self.is_in_frame(value) { self.inputs.sp } else { value.like(0) };
        let root = self.distance(value, base);
        let cut =
            self.find_cut(root, MOST_WAYS as u64, false, Some(&mut Vec::new())).filter(|cut| cut.cases.len() > 1)?;
        let tested = self.terms.and(cut.value, cut.value.like(cut.bits));
        let mut arms = Vec::new();
        for mut case in cut.cases {
            case.replacements.push((value, base.plus(case.root?)));
            arms.push(Arm { bits: case.bits, root: (root, case.root?), replacements: case.replacements });
        }
        Some(Fork { tested, arms })
    }

    pub(super) fn split(&mut self, value: Value) -> Stop {
        self.choice(value).map_or_else(|| Stop::Stuck(Cause::UnboundedControl), Stop::Fork)
    }

    pub(super) fn fork_edges(
        &mut self,
        fork: Fork,
        position: Position,
        pending: &[(Value, Value)],
        state: &State,
    ) -> Exit<Value, EdgeId> {
        let Fork { tested, arms } = fork;
        let mut cases = Vec::new();
        for Arm { bits, root, mut replacements } in arms {
            let mut state = state.clone();
            state.path.guards = state.path.guards.with(tested, bits);
            if root.0 != tested {
                state.path.guards = state.path.guards.with(root.0, root.1);
            }
            replacements.extend(pending);
            cases.push((bits, self.graph.add_edge(self.block, Start::Arm { position, replacements }, state)));
        }
        match cases[..] {
            [(bits, taken), (_, not_taken)] => {
                Exit::Branch { condition: self.terms.equal(tested, tested.like(bits)), taken, not_taken }
            }
            _ => Exit::Switch { value: tested, cases, default: None },
        }
    }
}
