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
    pub tally: Tally,
}

/// How a mark has recurred in one run of a block.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// The run of a block that last passed it, and how often that run has.
    pub run: u32,
    pub count: u32,
    /// The trace position and the work done at the last visit.
    pub position: u32,
    pub work: u64,
    /// How many visits in a row came after some work, and at an unchanged distance.
    pub busy: u32,
    pub steady: u32,
    pub distance: u32,
}

#[derive(Default)]
pub struct Marks {
    marks: Vec<Mark>,
    ids: FxHashMap<(u64, Option<u64>), MarkId>,
    /// The marks in one round of each loop.
    pub rounds: FxHashMap<MarkId, Vec<MarkId>>,
    /// The positions in the trace of the rare marks that last showed a round to be no loop's.
    pub refuters: Vec<usize>,
    pub run: u32,
    /// Whether a loop of many rounds was left unrolled.
    pub has_long_unrolled: bool,
}

impl std::ops::Index<MarkId> for Marks {
    type Output = Mark;
    fn index(&self, id: MarkId) -> &Mark {
        &self.marks[id.index()]
    }
}

impl std::ops::IndexMut<MarkId> for Marks {
    fn index_mut(&mut self, id: MarkId) -> &mut Mark {
        &mut self.marks[id.index()]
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
}
