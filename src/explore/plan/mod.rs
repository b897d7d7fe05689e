//! Every choice that an attempt rests on, as plain data. The engine only reads it.

mod lesson;
mod objects;

pub use lesson::{Choice, Lesson, Place, Reason};
pub use objects::{Class, Object, Objects};

use crate::Image;
use crate::memory::Extents;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Clone, Default)]
pub struct Plan {
    /// By address.
    pub memory: Objects,
    /// By position in the frame.
    pub frame: Objects,
    pub frame_escapes: bool,
    pub overwritten: BTreeMap<Place, Extents>,
    pub lost_pointers: BTreeSet<Place>,
    pub fences: BTreeSet<u64>,
    pub not_fences: BTreeSet<u64>,
    pub settled: BTreeSet<u64>,
    pub stopped_presuming: bool,
    pub kept_calls: BTreeSet<u64>,
    pub followed: BTreeSet<u64>,
    pub keeps_native_calls: bool,
    pub keeps_fills: bool,
    pub ignores_clock: bool,
    pub keeps_allocations: bool,
    pub is_trusting: bool,
    pub has_arrived: bool,
    pub is_plain: bool,
    pub merges_early: bool,
    pub keeps_random: bool,
    pub rolls_up_early: bool,
    pub recurses: bool,
    /// The attempt is cut short if its byte code seems to recurse, since another lift is to follow.
    pub suspects_recursion: bool,
    pub isolated: BTreeSet<usize>,
    pub real_signals: BTreeSet<u64>,
    pub returns_float: bool,
    pub float_calls: BTreeSet<u64>,
    /// The same for a `long double` in 64-bit code.
    pub returns_long_double: bool,
    pub returns_vector: bool,
    pub whole_vectors: bool,
    pub long_double_calls: BTreeSet<u64>,
    pub allocations: BTreeSet<u64>,
    pub polling: BTreeSet<u64>,
    /// Those that changed the plan, in order.
    choices: Vec<Choice>,
}

impl Plan {
    /// Returns whether the plan changed.
    pub fn learn(&mut self, lesson: Lesson, reason: Reason) -> bool {
        let raise = |flag: &mut bool| !std::mem::replace(flag, true);
        let is_news = match &lesson {
            Lesson::Memory(range, class) => self.memory.assign(range.clone(), *class, |old| rank(old) < rank(*class)),
            Lesson::Local(range) => self.frame.assign(range.clone(), Class::Real, |_| true),
            Lesson::Overwrites(place, range) => self.overwritten.entry(*place).or_default().insert(range.clone()),
            Lesson::LostPointer(place) => self.lost_pointers.insert(*place),
            Lesson::Fence(address) => self.fences.insert(*address),
            Lesson::NoFence(address) => self.not_fences.insert(*address),
            Lesson::FrameEscapes => raise(&mut self.frame_escapes),
            Lesson::SettleByteCode(reads) => reads.iter().fold(false, |any, &at| any | self.settled.insert(at)),
            Lesson::StopPresuming => raise(&mut self.stopped_presuming),
            Lesson::KeepCall(address) => self.kept_calls.insert(*address),
            Lesson::KeepAllocations => raise(&mut self.keeps_allocations),
            Lesson::Isolate(parameter) => self.isolated.insert(*parameter),
            Lesson::MergeEarly => raise(&mut self.merges_early),
            Lesson::KeepRandom => raise(&mut self.keeps_random),
            Lesson::RollUpEarly => raise(&mut self.rolls_up_early),
            Lesson::Recurses => raise(&mut self.recurses),
            Lesson::Arrived => raise(&mut self.has_arrived),
            Lesson::Plain => {
                (self.keeps_allocations, self.keeps_fills, self.stopped_presuming) = (true, true, true);
                raise(&mut self.is_plain)
            }
            Lesson::Trust => raise(&mut self.is_trusting),
            Lesson::Follow(address) => self.followed.insert(*address),
            Lesson::KeepNativeCalls => raise(&mut self.keeps_native_calls),
            Lesson::IgnoreClock => raise(&mut self.ignores_clock),
            Lesson::KeepFills => raise(&mut self.keeps_fills),
            Lesson::ReturnsFloat => raise(&mut self.returns_float),
            Lesson::ReturnsVector => raise(&mut self.returns_vector),
            Lesson::WholeVectors => raise(&mut self.whole_vectors),
            Lesson::ReturnsLongDouble => raise(&mut self.returns_long_double),
            Lesson::CallReturnsLongDouble(address) => self.long_double_calls.insert(*address),
            Lesson::CallReturnsFloat(address) => self.float_calls.insert(*address),
            Lesson::Allocates(address) => self.allocations.insert(*address),
            Lesson::Polls(address) => self.polling.insert(*address),
            Lesson::RealSignal(number) => self.real_signals.insert(*number),
        };
        if is_news {
            self.choices.push((lesson, reason));
        }
        is_news
    }

    /// All that was ever given `class` for a reason that `is_wanted`, even if a later lesson took part of it.
    pub fn ever(&self, class: Class, is_wanted: impl Fn(Reason) -> bool) -> Extents {
        let ranges = self.choices.iter().filter_map(|(lesson, reason)| match lesson {
            Lesson::Memory(range, given) if *given == class && is_wanted(*reason) => Some(range.clone()),
            _ => None,
        });
        ranges.collect()
    }

    pub fn is_whole_program(&self) -> bool {
        matches!(self.choices.first(), Some((_, Reason::WholeProgram)))
    }

    pub fn choices(&self) -> &[Choice] {
        &self.choices
    }

    /// The memory that still has `class`, of all that was given it for a reason that `is_wanted`.
    pub fn still(&self, class: Class, is_wanted: impl Fn(Reason) -> bool) -> Extents {
        let given = self.ever(class, is_wanted);
        self.memory.ranges(class).flat_map(|range| given.within(&range).collect::<Vec<_>>()).collect()
    }

    /// The writable data whose loaded value the result relies on, though neither the user nor start-up vouches for it.
    pub fn frozen_by_learners(&self) -> Extents {
        let mut frozen: Extents = self.memory.ranges(Class::ByteCode).collect();
        frozen.include(
            &self.still(Class::Constant, |reason| matches!(reason, Reason::Rewritten | Reason::NeededForJump)),
        );
        frozen
    }

    pub fn rewritten(&self) -> Extents {
        self.still(Class::Constant, |reason| reason == Reason::Rewritten)
    }

    /// Whether dispatch went through any of `range`.
    pub fn is_walked(&self, range: &Range<u64>) -> bool {
        self.ever(Class::ByteCode, |reason| reason == Reason::Dispatched).overlaps(range)
    }

    /// Whether the loaded value of any of `range` may not be presumed.
    pub fn bans(&self, range: &Range<u64>) -> bool {
        self.memory.within(range).any(|object| matches!(object.class, Class::Variable | Class::Changing | Class::Real))
    }

    pub fn has_byte_code(&self) -> bool {
        self.choices.iter().any(|(lesson, _)| matches!(lesson, Lesson::Memory(_, Class::ByteCode)))
    }

    /// Whether the byte at a constant address keeps its value unless this code stores to that very address.
    #[inline]
    pub fn is_tracked(&self, image: &Image, address: u64) -> bool {
        image.segment_at(address).is_some_and(|segment| match self.memory.class_at(address) {
            Some(Class::Real) => false,
            Some(Class::Private | Class::Scratch | Class::Mirrored | Class::Constant) => true,
            _ => !segment.writable || !image.is_writable(address),
        })
    }
}

/// A class only ever gives way to one of a higher rank, so that lessons about memory cannot go round in circles.
fn rank(class: Class) -> u8 {
    match class {
        Class::Variable => 0,
        Class::ByteCode => 1,
        Class::Constant => 2,
        Class::Scratch => 3,
        Class::Private => 4,
        Class::Mirrored => 5,
        Class::Changing => 6,
        Class::Real => 7,
    }
}
