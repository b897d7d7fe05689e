//! Naming positions in a virtual program without knowing its program counter.
//!
//! A *mark* is the start of a run of instructions, or one instruction fetching from one address of
//! the image. A block's *trace* is the marks that it passed. An address alone recurs with every
//! virtual instruction, but a fetch of byte code recurs only if the virtual program comes back there.

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MarkId(u32);

impl MarkId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Passed,
    /// Paths that share a tail meet here.
    Join,
    /// A loop that no fork closes is rolled up here.
    Loop,
    /// Rolling up a loop here did harm, so it is not tried again unless the loop turns out long.
    Banned,
    /// A loop that is too long to leave unrolled.
    LongLoop,
}

#[derive(Clone, Default)]
pub struct Mark {
    pub role: Role,
    /// The instruction's address.
    pub address: u64,
    pub fetched: Option<u64>,
    /// The run of a block that last passed it, and how often that run has.
    run: u32,
    count: u32,
    /// The trace position and the work done at the last pass.
    position: u32,
    work: u64,
    /// How many passes in a row came after some work, and at an unchanged distance.
    busy: u32,
    steady: u32,
    distance: u32,
}

/// The first pass at which a recurring mark may be a loop's head: fewer rounds are better unrolled.
const FEWEST_ROUNDS: u32 = 4;
/// Rounds at an unchanged distance, after which reads of a constant table do not hide a loop.
const STEADY_ROUNDS: u32 = 4;
/// Rounds after which a loop that only stores constants is rolled up.
const MOST_STORING_ROUNDS: u32 = 64;
/// Rounds after which a loop that leaves nothing is rolled up, for it may never end.
const MOST_IDLE_ROUNDS: u32 = 1 << 18;

/// Rounds after which a loop is rolled up even though that turns its VM registers or buffer into an array.
const MOST_BANNED_ROUNDS: u32 = 300;

/// The work that a block has done so far.
#[derive(Clone, Copy)]
pub struct Work {
    pub terms: u64,
    pub effects: u64,
}

#[derive(Default)]
pub struct Marks {
    marks: Vec<Mark>,
    ids: FxHashMap<(u64, Option<u64>), MarkId>,
    /// The marks in one round of each loop.
    rounds: FxHashMap<MarkId, Vec<MarkId>>,
    /// The positions in the trace of the rare marks that last showed a round to be no loop's.
    refuters: Vec<usize>,
    run: u32,
}

/// What a path must do at a mark.
#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    GoOn,
    Merge,
    /// The mark has just been found to head a loop.
    RollUp,
}

impl std::ops::Index<MarkId> for Marks {
    type Output = Mark;
    fn index(&self, id: MarkId) -> &Mark {
        &self.marks[id.index()]
    }
}

impl Marks {
    pub fn count(&self) -> usize {
        self.marks.len()
    }

    pub fn all(&self) -> &[Mark] {
        &self.marks
    }

    #[inline]
    pub fn id(&mut self, address: u64, fetched: Option<u64>) -> MarkId {
        *self.ids.entry((address, fetched)).or_insert_with(|| {
            self.marks.push(Mark { address, fetched, ..Mark::default() });
            MarkId(self.marks.len() as u32 - 1)
        })
    }

    pub fn set_role(&mut self, id: MarkId, role: Role) {
        self.marks[id.index()].role = role;
    }

    pub fn forget_roles(&mut self) {
        self.marks.iter_mut().for_each(|mark| mark.role = Role::Passed);
    }

    pub fn begin_run(&mut self) {
        self.run += 1;
    }

    /// Adds a mark to the trace, unless the block must end there.
    #[inline]
    pub fn pass(&mut self, id: MarkId, trace: &mut Vec<MarkId>, work: Work) -> Passing {
        let mark = &mut self.marks[id.index()];
        if matches!(mark.role, Role::Join | Role::Loop | Role::LongLoop) {
            return Passing::Merge;
        }
        let position = trace.len() as u32;
        trace.push(id);
        if mark.run != self.run {
            (mark.run, mark.count, mark.busy, mark.steady, mark.distance) = (self.run, 0, 0, 0, 0);
        }
        mark.count += 1;
        let work = work.terms + if mark.count >= MOST_STORING_ROUNDS { work.effects } else { 0 };
        if mark.count > 1 {
            let distance = position - mark.position;
            mark.busy = if work > mark.work { mark.busy + 1 } else { 0 };
            mark.steady = if distance == mark.distance { mark.steady + 1 } else { 0 };
            mark.distance = distance;
        }
        (mark.position, mark.work) = (position, work);
        let is_busy = mark.busy >= FEWEST_ROUNDS - 2;
        let is_due = mark.count >= FEWEST_ROUNDS && mark.count.is_power_of_two();
        let worth_a_look =
            (is_due && (is_busy || mark.count >= MOST_IDLE_ROUNDS)) || (is_busy && mark.steady == STEADY_ROUNDS);
        let is_long = is_busy && mark.steady == MOST_BANNED_ROUNDS;
        let is_tried = if mark.role == Role::Banned { is_long } else { worth_a_look };
        if is_tried && self.heads_loop(id, trace) { Passing::RollUp } else { Passing::GoOn }
    }

    /// A loop's head is as rare as anything in its round. An interpreter's is not: each of its rounds
    /// fetches byte code that has been passed far less often.
    #[cold]
    fn heads_loop(&mut self, id: MarkId, trace: &[MarkId]) -> bool {
        let head = self[id].clone();
        let start = trace.len() - 1 - head.distance as usize;
        let round = &trace[start..];
        let is_rare = |other: &MarkId| self[*other].count < FEWEST_ROUNDS - 1 || self[*other].count * 3 <= head.count;
        let may_read_tables = head.steady >= STEADY_ROUNDS;
        let tables = if may_read_tables { (round.len() / 32).max(2) } else { 0 };
        let is_table = |other: &MarkId| self[*other].count == 1 && self[*other].fetched.is_some();
        // Every mark of a long round comes here, and the same few rare ones refute them all.
        let known = self.refuters.iter().filter_map(|&position| trace.get(position).filter(|_| position >= start));
        let refutes = |rare: &[&MarkId]| rare.len() > tables || !rare.iter().all(|other| is_table(other));
        if refutes(&known.filter(|other| is_rare(other)).collect::<Vec<_>>()) {
            return false;
        }
        // Under an interpreter only a fetch names a position, so wait for one if the round has any.
        let recurs_once =
            |&other: &MarkId| self[other].fetched.is_some() && self[other].count.abs_diff(head.count) <= 1;
        if head.fetched.is_none() && round.iter().rev().any(recurs_once) {
            return false;
        }
        let mut refuters = Vec::new();
        for position in (start..trace.len()).rev().filter(|&position| is_rare(&trace[position])) {
            let is_enough = !is_table(&trace[position]);
            if is_enough {
                refuters.clear();
            }
            refuters.push(position);
            if is_enough || refuters.len() > tables {
                self.refuters = refuters;
                return false;
            }
        }
        self.set_role(id, if head.role == Role::Banned { Role::LongLoop } else { Role::Loop });
        self.rounds.insert(id, round.to_vec());
        true
    }

    /// Stops trying the loop that `id` heads, at any of its marks.
    pub fn ban_loop(&mut self, id: MarkId) {
        for other in self.rounds.remove(&id).unwrap_or_default() {
            if other == id || self[other].role == Role::Passed {
                self.set_role(other, Role::Banned);
            }
        }
    }
}
