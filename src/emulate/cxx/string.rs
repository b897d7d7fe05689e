//! How a `std::string` is laid out and changed. All of its state is in the program's memory.
//!
//! Since C++11 it is a pointer, a length, and then its capacity or sixteen bytes of short text. Before, it was only
//! a pointer, to text that follows three words: the length, the capacity and a count of other owners.

use super::signature::{Kind, Signature};
use crate::emulate::Guest;
use crate::emulate::guest::LONGEST;

const LOCAL_BYTES: u64 = 15;
const OLD_HEADER_WORDS: u64 = 3;
pub const OUT_OF_RANGE: &str = "St12out_of_range";

/// Characters to put in a string, or to compare it with.
#[derive(Clone, Copy)]
pub enum Source {
    Memory { start: u64, count: u64 },
    Repeated { character: u64, count: u64 },
}

impl Source {
    pub const EMPTY: Source = Source::Memory { start: 0, count: 0 };

    pub fn count(self) -> u64 {
        let (Source::Memory { count, .. } | Source::Repeated { count, .. }) = self;
        count
    }
}

/// The strings of one ABI and one kind of character, for the length of a call.
pub struct Strings<'a> {
    pub guest: &'a mut dyn Guest,
    pub signature: Signature,
    /// The bytes in a character.
    pub unit: u64,
    /// The standard exception that the call throws, by its mangled name.
    pub thrown: Option<&'static str>,
    /// For `rdx`.
    pub second_result: Option<u64>,
    pub pops_result_slot: bool,
}

impl<'a> Strings<'a> {
    pub fn new(guest: &'a mut dyn Guest, signature: Signature) -> Strings<'a> {
        let unit = if signature.is_wide { guest.wide_unit().into() } else { 1 };
        Strings { guest, signature, unit, thrown: None, second_result: None, pops_result_slot: false }
    }

    /// The bytes that the object itself takes up.
    pub fn object_size(&self) -> u64 {
        if self.signature.is_old { self.guest.word() } else { 2 * self.guest.word() + LOCAL_BYTES + 1 }
    }

    pub fn local(&self, this: u64) -> u64 {
        this.wrapping_add(2 * self.guest.word())
    }

    pub fn data(&mut self, this: u64) -> Option<u64> {
        self.guest.load_word(this)
    }

    pub fn header_size(&self) -> u64 {
        OLD_HEADER_WORDS * self.guest.word()
    }

    fn header(&mut self, this: u64) -> Option<u64> {
        Some(self.data(this)?.wrapping_sub(self.header_size()))
    }

    fn length_field(&mut self, this: u64) -> Option<u64> {
        if self.signature.is_old { self.header(this) } else { Some(this.wrapping_add(self.guest.word())) }
    }

    pub fn length(&mut self, this: u64) -> Option<u64> {
        let field = self.length_field(this)?;
        self.guest.load_word(field).filter(|&length| length <= LONGEST)
    }

    pub fn capacity(&mut self, this: u64) -> Option<u64> {
        if self.signature.is_old {
            let header = self.header(this)?;
            return self.guest.field(header, 1);
        }
        if self.data(this)? == self.local(this) { Some(LOCAL_BYTES / self.unit) } else { self.guest.field(this, 2) }
    }

    /// How many other strings share the text.
    fn sharers(&mut self, this: u64) -> Option<u64> {
        if !self.signature.is_old {
            return Some(0);
        }
        let count = self.data(this)?.wrapping_sub(self.guest.word());
        Some((self.guest.load(count, 4)? as i32).max(0) as u64)
    }

    /// The address of a character.
    pub fn at(&mut self, this: u64, index: u64) -> Option<u64> {
        Some(self.advance(0, index).wrapping_add(self.data(this)?))
    }

    pub fn advance(&self, address: u64, count: u64) -> u64 {
        address.wrapping_add(count.wrapping_mul(self.unit))
    }

    pub fn set_length(&mut self, this: u64, length: u64) -> Option<()> {
        let (field, end) = (self.length_field(this)?, self.at(this, length)?);
        self.guest.store_word(field, length)?;
        self.guest.store(end, self.unit as u8, 0)
    }

    /// Room for text, with its header if it has one. Gives the text's address.
    pub fn create(&mut self, capacity: u64) -> Option<u64> {
        if capacity > self.guest.all_ones() / 2 / self.unit {
            self.thrown = Some("St12length_error");
            return None;
        }
        let header = if self.signature.is_old { self.header_size() } else { 0 };
        let block = self.guest.allocate(header + (capacity + 1) * self.unit)?;
        if self.signature.is_old {
            // Only the library's shared empty string has no capacity, and that is never written or freed.
            self.guest.set_field(block, 1, capacity)?;
        }
        Some(block + header)
    }

    /// A string that must grow at least doubles.
    pub fn grown(wanted: u64, old: u64) -> u64 {
        if wanted > old { wanted.max(old.saturating_mul(2)) } else { wanted }
    }

    /// Makes an empty string with room for `capacity` characters.
    pub fn construct(&mut self, this: u64, capacity: u64) -> Option<()> {
        let is_local = !self.signature.is_old && capacity <= LOCAL_BYTES / self.unit;
        let data = if is_local { self.local(this) } else { self.create(capacity.max(1))? };
        self.guest.store_word(this, data)?;
        if !is_local && !self.signature.is_old {
            self.guest.set_field(this, 2, capacity)?;
        }
        self.set_length(this, 0)
    }

    pub fn construct_from(&mut self, this: u64, source: Source) -> Option<u64> {
        self.construct(this, source.count())?;
        self.replace(this, 0, 0, source)
    }

    /// Leaves `from` empty.
    pub fn construct_by_moving(&mut self, this: u64, from: u64) -> Option<u64> {
        self.guest.copy(this, from, self.object_size())?;
        if !self.signature.is_old && self.data(from)? == self.local(from) {
            self.guest.store_word(this, self.local(this))?;
        }
        self.construct(from, 0).map(|()| this)
    }

    pub fn dispose(&mut self, this: u64) -> Option<()> {
        let data = self.data(this)?;
        match (self.signature.is_old, self.sharers(this)?) {
            (false, _) if data == self.local(this) => Some(()),
            (false, _) => self.guest.free(data),
            (true, _) if self.capacity(this)? == 0 => Some(()),
            (true, 0) => self.guest.free(data.wrapping_sub(self.header_size())),
            (true, sharers) => self.guest.store(data - self.guest.word(), 4, sharers - 1),
        }
    }

    pub fn write(&mut self, to: u64, source: Source) -> Option<()> {
        match source {
            Source::Memory { start, count } => self.guest.copy(to, start, count.checked_mul(self.unit)?),
            Source::Repeated { character, count } => (0..Some(count).filter(|&count| count <= LONGEST)?)
                .try_for_each(|index| self.guest.store(self.advance(to, index), self.unit as u8, character)),
        }
    }

    /// Throws unless `position` is in the string. Gives how many of `count` characters from there are too.
    pub fn limit(&mut self, this: u64, position: u64, count: u64) -> Option<u64> {
        let rest = self.length(this)?.checked_sub(position);
        self.thrown = rest.is_none().then_some(OUT_OF_RANGE);
        Some(rest?.min(count))
    }

    pub fn part(&mut self, this: u64, position: u64, count: u64) -> Option<Source> {
        Some(Source::Memory { count: self.limit(this, position, count)?, start: self.at(this, position)? })
    }

    pub fn whole(&mut self, this: u64) -> Option<Source> {
        self.part(this, 0, u64::MAX)
    }

    /// Moves the text to a new block, with a gap of `added` in place of `removed` characters. The length stays.
    pub fn rebuild(
        &mut self,
        this: u64,
        [position, removed, added]: [u64; 3],
        source: Option<Source>,
        capacity: u64,
    ) -> Option<()> {
        let (length, head, tail) =
            (self.length(this)?, self.part(this, 0, position)?, self.part(this, position + removed, u64::MAX)?);
        let data = self.create(capacity.max(1))?;
        self.write(data, head)?;
        self.write(self.advance(data, position), source.unwrap_or(Source::EMPTY))?;
        self.write(self.advance(data, position + added), tail)?;
        self.dispose(this)?;
        self.guest.store_word(this, data)?;
        if self.signature.is_old {
            self.guest.store_word(data - self.header_size(), length)
        } else {
            self.guest.set_field(this, 2, capacity.max(1))
        }
    }

    /// Makes room for `wanted` characters, in text that no other string shares.
    pub fn reserve(&mut self, this: u64, wanted: u64) -> Option<()> {
        let capacity = self.capacity(this)?;
        if wanted <= capacity && self.sharers(this)? == 0 {
            return Some(());
        }
        self.rebuild(this, [0; 3], None, Strings::grown(wanted.max(capacity), capacity))
    }

    /// Every change to a string is one of these. Gives `this`.
    pub fn replace(&mut self, this: u64, position: u64, removed: u64, source: Source) -> Option<u64> {
        let (removed, added) = (self.limit(this, position, removed)?, source.count());
        let (length, capacity, data) = (self.length(this)?, self.capacity(this)?, self.data(this)?);
        let new_length = (length - removed).saturating_add(added);
        let tail = self.part(this, position + removed, u64::MAX)?;
        let is_own =
            matches!(source, Source::Memory { start, .. } if (data..self.advance(data, length)).contains(&start));
        if new_length > capacity || capacity == 0 || self.sharers(this)? > 0 || is_own && tail.count() > 0 {
            self.rebuild(
                this,
                [position, removed, added],
                Some(source),
                Strings::grown(new_length.max(capacity), capacity),
            )?;
        } else {
            if removed != added {
                self.write(self.advance(data, position + added), tail)?;
            }
            self.write(self.advance(data, position), source)?;
        }
        self.set_length(this, new_length).map(|()| this)
    }

    pub fn append(&mut self, this: u64, source: Source) -> Option<u64> {
        let length = self.length(this)?;
        self.replace(this, length, 0, source)
    }

    /// The characters that parameters of these kinds name.
    pub fn source(&mut self, kinds: &[Kind], arguments: &[u64]) -> Option<Source> {
        use Kind::{Character, Integer, Iterator, MovedString, String, Text};
        Some(match (kinds, arguments) {
            ([], _) => Source::EMPTY,
            ([String | MovedString], &[other, ..]) => self.whole(other)?,
            ([String, Integer { .. }], &[other, position, ..]) => self.part(other, position, u64::MAX)?,
            ([String, Integer { .. }, Integer { .. }], &[other, position, count, ..]) => {
                self.part(other, position, count)?
            }
            ([Text], &[start, ..]) => {
                Source::Memory { start, count: self.guest.length(start, self.unit as u8, u64::MAX)? }
            }
            ([Text, Integer { .. }], &[start, count, ..]) => Source::Memory { start, count },
            ([Text | Iterator, Text | Iterator, ..], &[start, end, ..]) => {
                Source::Memory { start, count: end.checked_sub(start)? / self.unit }
            }
            ([Character], &[character, ..]) => Source::Repeated { character, count: 1 },
            ([Integer { .. }, Character], &[count, character, ..]) => Source::Repeated { character, count },
            _ => return None,
        })
    }

    pub fn character(&mut self, source: Source, index: u64) -> Option<u64> {
        match source {
            Source::Memory { start, .. } => self.guest.load(self.advance(start, index), self.unit as u8),
            Source::Repeated { character, .. } => Some(character & crate::ir::mask(8 * self.unit as u8)),
        }
    }

    /// As bytes for a stream: wide characters become UTF-8.
    pub fn encoded(&mut self, source: Source) -> Option<Vec<u8>> {
        let characters =
            (0..Some(source.count()).filter(|&count| count <= LONGEST)?).map(|index| self.character(source, index));
        let characters: Vec<u64> = characters.collect::<Option<_>>()?;
        if !self.signature.is_wide {
            return Some(characters.into_iter().map(|byte| byte as u8).collect());
        }
        Some(
            characters
                .into_iter()
                .map(|wide| char::from_u32(wide as u32).unwrap_or('?'))
                .collect::<String>()
                .into_bytes(),
        )
    }

    /// Bytes from a stream as those of characters.
    pub fn decoded(&self, text: &[u8]) -> Vec<u8> {
        if self.signature.is_wide { self.guest.widen(text) } else { text.to_vec() }
    }

    /// Makes the string hold bytes from a stream.
    pub fn assign_text(&mut self, this: u64, text: &[u8]) -> Option<()> {
        let bytes = self.decoded(text);
        self.replace(this, 0, u64::MAX, Source::Repeated { character: 0, count: bytes.len() as u64 / self.unit })?;
        let data = self.data(this)?;
        self.guest.write(data, &bytes)
    }
}
