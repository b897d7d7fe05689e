//! `std::string` in a whole program, where the emulator's models fail since a length or a character is not known.
//!
//! Such a string moves to a block of [`ROOM`] bytes and stays there, so its text has a constant address whatever its
//! length. The result copies and compares that text with the C library. `emulate/cxx/string.rs` describes the layouts.

use crate::emulate::cxx::{Kind, Signature};
use crate::explore::cause::Cause;
use crate::explore::engine::attempt::Engine;
use crate::explore::engine::stop::Stop;
use crate::explore::evidence::seen::STRING_ROOM as ROOM;
use crate::ir::Value;
use crate::program::Program;
use crate::x86::Cpu;

/// A known count of bytes up to this is copied in the tracker, which keeps what is known of each.
const LONGEST_TRACKED: u64 = 256;
/// The size of a `wchar_t` where libstdc++ is a shared library.
const WIDE: u64 = 4;

#[derive(Clone, Copy)]
pub struct Object {
    pub this: Value,
    pub is_old: bool,
}

#[derive(Clone, Copy)]
pub enum Piece {
    Text { start: Value, count: Value },
    Character(Value),
}

impl Engine<'_> {
    /// Carries out the member that `key` names, and gives its result and the bytes that it pops.
    pub(super) fn call_on_string(
        &mut self,
        program: &Program,
        cpu: &Cpu,
        key: &str,
        signature: &Signature,
    ) -> Result<Option<(Value, u64)>, Stop> {
        let member = key.strip_prefix("string::").or((key == "operator+").then_some(key));
        let only_looks =
            |member: &&str| matches!(*member, "size" | "length" | "empty" | "c_str" | "data" | "operator[]" | "at");
        let Some(member) = member.filter(|member| !signature.is_wide || only_looks(member)) else { return Ok(None) };
        let given = (0..5).map(|index| self.word_argument(cpu, index)).collect::<Result<Vec<_>, _>>()?;
        let [own, other] = [given[0], given[1]].map(|this| Object { this, is_old: signature.is_old });
        let (zero, kinds) = (self.pointer(0), signature.parameters());
        let piece = |engine: &mut Self, skipped: usize| {
            engine.piece(kinds.get(skipped..).unwrap_or_default(), &given[1 + skipped..], own.is_old)
        };
        let result = match member {
            "size" | "length" => self.length_of(own)?,
            "empty" => {
                let length = self.length_of(own)?;
                let is_empty = self.terms.equal(length, zero);
                self.terms.resize(is_empty, self.bits)
            }
            "c_str" | "data" | "front" => self.text_of(own)?,
            "begin" | "cbegin" if self.bits == 64 => self.text_of(own)?,
            "end" | "cend" if self.bits == 64 => self.end_of(own)?,
            "back" => self.end_of(own)?.plus(u64::MAX),
            "operator[]" | "at" => {
                if member == "at" {
                    let length = self.length_of(own)?;
                    let is_inside = self.terms.ult(given[1], length);
                    self.require(cpu, is_inside)?;
                }
                let text = self.text_of(own)?;
                let offset = self.terms.mul(given[1], self.pointer(if signature.is_wide { WIDE } else { 1 }));
                self.terms.add(text, offset)
            }
            "string" if kinds == [Kind::MovedString] => self.move_string(program, own, other)?,
            "string" | "_M_construct" => {
                let Some(piece) = piece(self, 0)? else { return Ok(None) };
                self.make_string(program, own, &[piece])?
            }
            "operator=" | "assign" | "_M_assign" => {
                let Some(piece) = piece(self, 0)? else { return Ok(None) };
                self.put_at(program, own, zero, piece)?
            }
            "append" | "operator+=" | "push_back" | "_M_append" => {
                let Some(piece) = piece(self, 0)? else { return Ok(None) };
                let length = self.length_of(own)?;
                self.put_at(program, own, length, piece)?
            }
            "_M_replace" | "replace" if kinds.len() > 2 => {
                let (end, length) = (self.terms.add(given[1], given[2]), self.length_of(own)?);
                let Some(piece) = piece(self, 2)?.filter(|_| end == length) else { return Ok(None) };
                self.put_at(program, own, given[1], piece)?
            }
            "clear" | "pop_back" => {
                let length = if member == "clear" { zero } else { self.length_of(own)?.plus(u64::MAX) };
                self.set_length(own, length)?
            }
            "get_allocator" => return Ok(Some((own.this, if self.bits == 32 { 4 } else { 0 }))),
            // It only makes room, which every later change does for itself.
            "reserve" => self.make_room(program, own)?,
            "compare" => {
                let Some(Piece::Text { start, count }) = piece(self, 0)? else { return Ok(None) };
                let (text, length) = (self.text_of(own)?, self.length_of(own)?);
                let shared = self.least(length, count);
                let order = self.call_library("memcmp", &[text, start, shared])?;
                let (is_same, longer) = (self.terms.equal(order, zero), self.terms.sub(length, count));
                self.terms.select(is_same, longer, order)
            }
            "substr" => {
                let (text, length) = (self.text_of(other)?, self.length_of(other)?);
                let is_past = self.terms.ult(length, given[2]);
                let is_inside = self.terms.not(is_past);
                self.require(cpu, is_inside)?;
                let (start, left) = (self.terms.add(text, given[2]), self.terms.sub(length, given[2]));
                let count = self.least(left, given[3]);
                return self.make_result(program, own, &[Piece::Text { start, count }]).map(Some);
            }
            "operator+" => {
                let left = self.piece(&signature.kinds[..1], &given[1..], own.is_old)?;
                let right = self.piece(&signature.kinds[1..2], &given[2..], own.is_old)?;
                let Some((left, right)) = left.zip(right) else { return Ok(None) };
                return self.make_result(program, own, &[left, right]).map(Some);
            }
            "_M_create" => {
                self.store_anywhere(given[1], self.pointer(ROOM))?;
                self.new_room(program, false)?
            }
            "_M_set_length" => self.set_length(own, given[1])?,
            "_M_length" => self.store_anywhere(own.this.plus(self.word()), given[1]).map(|()| zero)?,
            "_M_check_length" | "_M_destroy" => zero,
            "_S_copy" | "_S_move" | "_S_copy_chars" | "_S_assign" => {
                let Some(piece) = self.piece(&kinds[1..], &given[1..], own.is_old)? else { return Ok(None) };
                self.write_piece(given[0], piece)?
            }
            _ => return Ok(None),
        };
        Ok(Some((result, 0)))
    }

    pub(super) fn text_of(&mut self, string: Object) -> Result<Value, Stop> {
        self.load_anywhere(string.this, self.bits)
    }

    fn length_field(&mut self, string: Object) -> Result<Value, Stop> {
        Ok(match string.is_old {
            true => self.text_of(string)?.plus((3 * self.word()).wrapping_neg()),
            false => string.this.plus(self.word()),
        })
    }

    pub(super) fn length_of(&mut self, string: Object) -> Result<Value, Stop> {
        let field = self.length_field(string)?;
        self.load_anywhere(field, self.bits)
    }

    fn end_of(&mut self, string: Object) -> Result<Value, Stop> {
        let (text, length) = (self.text_of(string)?, self.length_of(string)?);
        Ok(self.terms.add(text, length))
    }

    /// Gives the object.
    fn set_length(&mut self, string: Object, length: Value) -> Result<Value, Stop> {
        self.note_length(string, length)?;
        let end = self.end_of(string)?;
        self.store_anywhere(end, Value::constant(0, 8)).map(|()| string.this)
    }

    /// For text that has its terminator already.
    pub(super) fn note_length(&mut self, string: Object, length: Value) -> Result<(), Stop> {
        let field = self.length_field(string)?;
        self.store_anywhere(field, length)
    }

    fn least(&mut self, a: Value, b: Value) -> Value {
        let is_less = self.terms.ult(a, b);
        self.terms.select(is_less, a, b)
    }

    /// Unless `condition` holds, the library throws.
    fn require(&mut self, cpu: &Cpu, condition: Value) -> Result<(), Stop> {
        if self.branch(condition)? { Ok(()) } else { Err(self.throw_from_library(cpu)) }
    }

    /// An exception that nothing catches aborts the program.
    pub(super) fn throw_from_library(&mut self, cpu: &Cpu) -> Stop {
        if self.may_catch(cpu) {
            return Stop::Stuck(Cause::UnfollowedHandler);
        }
        self.call_library("abort", &[]).err().unwrap_or(Stop::Trap)
    }

    /// The characters that the parameters of these kinds stand for.
    fn piece(&mut self, kinds: &[Kind], given: &[Value], is_old: bool) -> Result<Option<Piece>, Stop> {
        let start = given[0];
        let count = match kinds {
            [Kind::String | Kind::MovedString] => {
                let string = Object { this: start, is_old };
                return Ok(Some(Piece::Text { start: self.text_of(string)?, count: self.length_of(string)? }));
            }
            [Kind::Character] => return Ok(Some(Piece::Character(self.terms.resize(start, 8)))),
            [Kind::Integer { .. }, Kind::Character] if start == start.like(1) => {
                return Ok(Some(Piece::Character(self.terms.resize(given[1], 8))));
            }
            [Kind::Text] => match self.known_text(start) {
                Some(text) => self.pointer(text.len() as u64),
                None => self.call_library("strlen", &[start])?,
            },
            [Kind::Text, Kind::Integer { .. }] => given[1],
            [Kind::Text, Kind::Text, ..] | [Kind::Iterator, Kind::Iterator, ..] => self.terms.sub(given[1], start),
            _ => return Ok(None),
        };
        Ok(Some(Piece::Text { start, count }))
    }

    /// Gives the count of its characters.
    fn write_piece(&mut self, to: Value, piece: Piece) -> Result<Value, Stop> {
        let (start, count) = match piece {
            Piece::Character(byte) => return self.store_anywhere(to, byte).map(|()| self.pointer(1)),
            Piece::Text { start, count } => (start, count),
        };
        let known = count.as_constant().or(self.path.guards.lookup(count));
        match known.filter(|&count| count <= LONGEST_TRACKED && to.is_constant() && start.is_constant()) {
            Some(count) => {
                let bytes: Result<Vec<_>, _> = (0..count).map(|at| self.load_anywhere(start.plus(at), 8)).collect();
                (0..).zip(bytes?).try_for_each(|(at, byte)| self.store_anywhere(to.plus(at), byte))?;
                Ok(self.pointer(count))
            }
            None => self.call_library("memmove", &[to, start, count]).map(|_| count),
        }
    }

    /// Gives the address of the text.
    fn new_room(&mut self, program: &Program, is_old: bool) -> Result<Value, Stop> {
        let (word, header) = (self.word(), if is_old { 3 * self.word() } else { 0 });
        let block = self.path.heap.allocate(&program.areas.arena, header + ROOM + 1, 2 * word);
        let block = self.pointer(block.ok_or_else(|| Stop::Stuck(Cause::UnknownEffects("operator new".into())))?);
        self.seen.bounds_strings = true;
        if is_old {
            self.store_anywhere(block.plus(word), self.pointer(ROOM))?;
            self.store_anywhere(block.plus(2 * word), self.pointer(0))?;
        }
        Ok(block.plus(header))
    }

    /// Carries out C's `getline` on standard input, as `fgets` into a block with room. Gives its result.
    pub(super) fn read_own_line(&mut self, program: &Program, cpu: &Cpu, name: &str) -> Result<Option<Value>, Stop> {
        let (line, size, last) =
            (self.word_argument(cpu, 0)?, self.word_argument(cpu, 1)?, 2 + usize::from(name != "getline"));
        let stream = self.word_argument(cpu, last)?;
        let is_input = stream.as_constant().and_then(|it| self.standard_descriptor(program, it)) == Some(0);
        if !is_input || (last == 3 && self.known_argument(cpu, 2, 8)? != Some(b'\n'.into())) {
            return Ok(None);
        }
        let (mut text, room) = (self.load_anywhere(line, self.bits)?, self.pointer(ROOM + 1));
        if self.known(text)?.and_then(|text| self.path.heap.size_at(text)).is_none_or(|size| size <= ROOM) {
            text = self.new_room(program, false)?;
            self.store_anywhere(line, text)?;
            self.store_anywhere(size, room)?;
        }
        let (read, length) =
            (self.call_library("fgets", &[text, room, stream])?, self.call_library("strlen", &[text])?);
        let has_failed = self.terms.equal(read, read.like(0));
        Ok(Some(self.terms.select(has_failed, length.like(u64::MAX), length)))
    }

    /// Gives the object a new block, whatever it held.
    fn give_room(&mut self, program: &Program, string: Object) -> Result<Value, Stop> {
        let text = self.new_room(program, string.is_old)?;
        self.store_anywhere(string.this, text)?;
        if !string.is_old {
            self.store_anywhere(string.this.plus(2 * self.word()), self.pointer(ROOM))?;
        }
        Ok(text)
    }

    /// Moves the text to a block with room, unless it is in one. Gives its address.
    pub(super) fn make_room(&mut self, program: &Program, string: Object) -> Result<Value, Stop> {
        let start = self.text_of(string)?;
        let block = self.known(start)?.and_then(|start| self.path.heap.around(start));
        let is_inside = |block: &std::ops::Range<u64>| string.this.as_constant().is_some_and(|it| block.contains(&it));
        let block = block.filter(|block| !is_inside(block));
        if block.as_ref().is_some_and(|block| block.end - start.offset() > ROOM) {
            return Ok(start);
        }
        let count = self.length_of(string)?;
        let text = self.give_room(program, string)?;
        self.write_piece(text, Piece::Text { start, count })?;
        self.set_length(string, count).map(|_| text)
    }

    /// Replaces all from `position` on. Gives the object.
    fn put_at(&mut self, program: &Program, string: Object, position: Value, piece: Piece) -> Result<Value, Stop> {
        let text = self.make_room(program, string)?;
        let to = self.terms.add(text, position);
        let count = self.write_piece(to, piece)?;
        let length = self.terms.add(position, count);
        self.set_length(string, length)
    }

    fn make_string(&mut self, program: &Program, string: Object, pieces: &[Piece]) -> Result<Value, Stop> {
        let (text, mut length) = (self.give_room(program, string)?, self.pointer(0));
        for &piece in pieces {
            let to = self.terms.add(text, length);
            let count = self.write_piece(to, piece)?;
            length = self.terms.add(length, count);
        }
        self.set_length(string, length)
    }

    /// A 32-bit callee takes the address of its result off the stack.
    fn make_result(&mut self, program: &Program, string: Object, pieces: &[Piece]) -> Result<(Value, u64), Stop> {
        Ok((self.make_string(program, string, pieces)?, if self.bits == 32 { 4 } else { 0 }))
    }

    fn move_string(&mut self, program: &Program, string: Object, from: Object) -> Result<Value, Stop> {
        let piece = Piece::Text { start: self.text_of(from)?, count: self.length_of(from)? };
        self.make_string(program, string, &[piece])?;
        self.set_length(from, self.pointer(0))
    }
}
