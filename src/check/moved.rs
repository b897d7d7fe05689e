//! Follows a run of the recovered function as it would go with every object somewhere else.
//!
//! The trial has objects where the original has them, but a compiler puts them anywhere. So each value gets a *twin*:
//! what it would be if each object lay at a distance of its own from its place in the file. The distance between a
//! value and its twin then names the object that the value points into, however it was computed or stored, and an
//! address that was left as a number is the one that did not move. Control always goes as in the trial.

use super::input::Input;
use super::setup::Setup;
use crate::ir::{BlockId, Declarations, InstructionId, Kind, ObjectId, Op, Operand, Storage, mask};
use fastrand::Rng;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Objects keep their place within a page, so that aligning an address means the same.
const PAGE_BITS: u32 = 12;
/// A mask up to this makes an index of any value.
const LARGEST_INDEX_MASK: u64 = 1 << 20;

/// How far each object is moved.
pub struct Shifts {
    distances: Vec<u64>,
    objects: FxHashMap<u64, ObjectId>,
}

/// What a value is computed from, besides objects. Of two operands, the later kind wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// Only constants and the file's data.
    Fixed,
    /// An input, in a way that no pointer survives.
    Index,
    /// An index, added to a number that lies in the file.
    FileAddress,
    /// An input that may be a pointer.
    Outside,
    /// An object's address, less a number that lies in that object. Only adding such a number makes sense of it again.
    Unbalanced,
}

#[derive(Clone, Copy)]
pub struct Twin {
    pub bits: u64,
    pub moved: u64,
    pub source: Source,
}

/// The twins of eight aligned bytes of memory.
#[derive(Clone, Copy)]
struct Word {
    /// The bits in which the twin differs.
    flipped: [u8; 8],
    /// `None` for a byte that is as the run found it.
    sources: [Option<Source>; 8],
}

pub struct Moved<'a> {
    setup: &'a Setup<'a>,
    input: &'a Input,
    /// Where each object is in the trial.
    pub objects: Vec<Range<u64>>,
    /// The number that the latest [`Source::Unbalanced`] value lacks.
    pub subtracted: u64,
    values: Vec<Twin>,
    words: FxHashMap<u64, Word>,
    phis: Vec<Twin>,
}

impl Shifts {
    pub fn new(declared: &Declarations) -> Shifts {
        let (mut random, mut objects) = (Rng::with_seed(0), FxHashMap::default());
        let mut distances = Vec::new();
        for id in (0..declared.objects.len()).map(ObjectId) {
            // The limit on terms keeps the count of objects far below that of the distances.
            let mut draws = std::iter::repeat_with(|| (random.u64(..) << PAGE_BITS) & mask(declared.pointer_width));
            let distance = draws.find(|distance| *distance != 0 && !objects.contains_key(distance)).unwrap_or(0);
            objects.insert(distance, id);
            distances.push(distance);
        }
        Shifts { distances, objects }
    }

    pub fn of(&self, object: ObjectId) -> u64 {
        self.distances[object.0]
    }
}

impl Twin {
    fn still(bits: u64, source: Source) -> Twin {
        Twin { bits, moved: bits, source }
    }

    pub fn has_moved(self) -> bool {
        self.bits != self.moved
    }
}

impl<'a> Moved<'a> {
    pub fn new(setup: &'a Setup, input: &'a Input, objects: Vec<Range<u64>>) -> Moved<'a> {
        let function = setup.subject.function;
        let values = vec![Twin::still(0, Source::Fixed); function.instructions.len()];
        let mut moved =
            Moved { setup, input, objects, subtracted: 0, values, words: FxHashMap::default(), phis: Vec::new() };
        let word = function.declarations.pointer_width / 8;
        for (index, object) in function.declarations.objects.iter().enumerate() {
            for &(position, target, offset) in &object.pointers {
                let address = moved.objects[index].start.wrapping_add(position);
                if !input.memory.contains_key(&address) {
                    moved.store(address, word, moved.address(target, offset));
                }
            }
        }
        moved
    }

    fn pointer_width(&self) -> u8 {
        self.setup.subject.function.declarations.pointer_width
    }

    fn address(&self, object: ObjectId, offset: u64) -> Twin {
        let bits = self.objects[object.0].start.wrapping_add(offset) & mask(self.pointer_width());
        let moved = bits.wrapping_add(self.setup.shifts.of(object)) & mask(self.pointer_width());
        Twin { bits, moved, source: Source::Fixed }
    }

    #[inline]
    pub fn get(&self, operand: Operand) -> Twin {
        match operand {
            Operand::Constant { bits, .. } => Twin::still(bits, Source::Fixed),
            Operand::Parameter(index) => Twin::still(self.input.arguments[index], Source::Outside),
            Operand::Object(id) => self.address(id, 0),
            Operand::Result(id) => self.values[id.0],
        }
    }

    /// The object that a value is an address into, or a distance from.
    pub fn object_of(&self, value: Twin) -> Option<ObjectId> {
        self.setup.shifts.objects.get(&(value.moved.wrapping_sub(value.bits) & mask(self.pointer_width()))).copied()
    }

    /// Whether `address` is in the object, or at its end.
    pub fn is_at(&self, object: ObjectId, address: u64) -> bool {
        (self.objects[object.0].start..=self.objects[object.0].end).contains(&address)
    }

    /// Control has come to `to`.
    pub fn enter(&mut self, from: BlockId, to: BlockId) {
        let (function, mut phis) = (self.setup.subject.function, std::mem::take(&mut self.phis));
        let instructions = &function.blocks[to.0].instructions;
        phis.clear();
        phis.extend(instructions.iter().map_while(|id| match &function.instructions[id.0].kind {
            Kind::Phi(inputs) => inputs.iter().find(|(source, _)| *source == from).map(|&(_, input)| self.get(input)),
            _ => None,
        }));
        instructions.iter().zip(&phis).for_each(|(id, &value)| self.values[id.0] = value);
        self.phis = phis;
    }

    /// An instruction has run in the trial, with this result.
    #[inline]
    pub fn follow(&mut self, id: InstructionId, bits: u64) {
        let function = self.setup.subject.function;
        let instruction = &function.instructions[id.0];
        self.values[id.0] = match instruction.kind {
            Kind::Pure(op, ref operands) => self.compute(op, instruction.width, operands, bits),
            Kind::Load { address } => self.load(self.get(address), instruction.width / 8, bits),
            Kind::Store { address, value } => {
                return self.store(self.get(address).bits, function.width(value) / 8, self.get(value));
            }
            _ => Twin::still(bits, Source::Outside),
        };
    }

    #[inline]
    fn compute(&mut self, op: Op, width: u8, operands: &[Operand], bits: u64) -> Twin {
        let get = |index: usize| operands.get(index).map_or(Twin::still(0, Source::Fixed), |&at| self.get(at));
        let (a, b, c) = (get(0), get(1), get(2));
        if op == Op::Select {
            let chosen = if a.bits != 0 { b } else { c };
            let is_place =
                chosen.source == Source::Fixed && !chosen.has_moved() && self.setup.is_own_address(chosen.bits);
            let choice = if is_place { Source::FileAddress } else { Source::Index };
            return Twin {
                source: if a.source == Source::Fixed { chosen.source } else { chosen.source.max(choice) },
                ..chosen
            };
        }
        let is_file_address = |value: Twin| value.source == Source::Fixed && self.setup.may_be_address(value.bits);
        let mut source = a.source.max(b.source).max(c.source);
        source = match op {
            _ if op.is_comparison() => return Twin::still(bits, source.min(Source::Index)),
            _ if source == Source::Unbalanced || source == Source::Fixed => source,
            Op::ZExt | Op::SExt | Op::Mul | Op::Shl | Op::LShr | Op::AShr | Op::URem | Op::SRem => Source::Index,
            Op::And if b.source == Source::Fixed && b.bits <= LARGEST_INDEX_MASK => Source::Index,
            Op::Add | Op::Or | Op::Xor if source == Source::Index && !a.has_moved() && !b.has_moved() => {
                let is_based = width == self.pointer_width() && (is_file_address(a) || is_file_address(b));
                if is_based { Source::FileAddress } else { source }
            }
            _ => source,
        };
        if !(a.has_moved() || b.has_moved() || c.has_moved()) {
            return Twin::still(bits, source);
        }
        let first_width = self.setup.subject.function.width(operands[0]);
        let mut result = Twin { bits, moved: op.fold(width, first_width, [a.moved, b.moved, c.moved]), source };
        if matches!(op, Op::Add | Op::Sub) && width == self.pointer_width() {
            let taken = if op == Op::Sub { b.bits } else { b.bits.wrapping_neg() & mask(width) };
            match self.object_of(result) {
                Some(object) if self.is_at(object, bits) && source == Source::Unbalanced => {
                    result.source = Source::Index;
                }
                Some(object) if b.source == Source::Fixed && !b.has_moved() && self.is_at(object, taken) => {
                    (result.source, self.subtracted) = (Source::Unbalanced, taken);
                }
                None if op == Op::Sub && self.are_in_different_globals(a, b) => {
                    (result.source, self.subtracted) = (Source::Unbalanced, b.bits);
                }
                _ => {}
            }
        }
        result
    }

    fn are_in_different_globals(&self, a: Twin, b: Twin) -> bool {
        let objects = &self.setup.subject.function.declarations.objects;
        let global = |value| self.object_of(value).filter(|id| matches!(objects[id.0].storage, Storage::Global { .. }));
        global(a).zip(global(b)).is_some_and(|(first, second)| first != second)
    }

    fn load(&self, address: Twin, bytes: u8, bits: u64) -> Twin {
        let (mut flipped, mut source, mut is_untouched) = ([0; 8], address.source.min(Source::Index), false);
        let mut word = self.words.get(&(address.bits / 8));
        for (offset, flipped) in (0..).zip(&mut flipped[..bytes.into()]) {
            let at = address.bits.wrapping_add(offset);
            if offset > 0 && at.is_multiple_of(8) {
                word = self.words.get(&(at / 8));
            }
            match word.and_then(|word| Some((word.flipped[at as usize % 8], word.sources[at as usize % 8]?))) {
                Some(known) => (*flipped, source) = (known.0, source.max(known.1)),
                None => is_untouched = true,
            }
        }
        if is_untouched && !self.is_from_file(address.bits, bytes) {
            source = source.max(Source::Outside);
        }
        let moved = bits ^ u64::from_le_bytes(flipped);
        // An entry that an index picks from a table may be an address too.
        if source == Source::Index && moved == bits && is_untouched && self.setup.may_be_address(bits) {
            source = Source::FileAddress;
        }
        Twin { bits, moved, source }
    }

    fn is_from_file(&self, address: u64, bytes: u8) -> bool {
        self.setup.subject.image.segment_at(address).is_some()
            && self.input.memory.range(address..address.saturating_add(bytes.into())).next().is_none()
    }

    fn store(&mut self, address: u64, bytes: u8, value: Twin) {
        let (flipped, mut done) = ((value.bits ^ value.moved).to_le_bytes(), 0);
        while done < usize::from(bytes) {
            let at = address.wrapping_add(done as u64);
            let word = self.words.entry(at / 8).or_insert(Word { flipped: [0; 8], sources: [None; 8] });
            let first = at as usize % 8;
            let count = (usize::from(bytes) - done).min(8 - first);
            word.flipped[first..first + count].copy_from_slice(&flipped[done..done + count]);
            word.sources[first..first + count].fill(Some(value.source));
            done += count;
        }
    }

    /// A callee has changed the byte at `address`, and so any pointer that it is part of.
    pub fn forget(&mut self, address: u64) {
        let word = self.pointer_width() / 8;
        self.store(address - address % u64::from(word), word, Twin::still(0, Source::Outside));
    }
}
