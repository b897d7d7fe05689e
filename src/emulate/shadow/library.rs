//! Follows the input through the models, which know nothing of terms.
//!
//! Nearly all of them only move bytes, or read a number. So what a call writes is matched, in order, with the input that
//! it has read. Only the functions that compare need more.

use super::{Choice, Shadow};
use crate::emulate::{Guest, Process, cxx};
use crate::ir::{Op, Value};
use crate::types::{Convention, Place};
use crate::x86::Slot;

/// A call that writes more than this is taken to move no input in the rest.
const MOST_WRITES: usize = 1 << 14;
const LONGEST_COMPARISON: u64 = 1 << 12;
/// How many bytes that were read may be passed over for the next that is written.
const MOST_SKIPPED: usize = 64;
/// The most digits of a number that is followed.
const MOST_DIGITS: usize = 19;

/// What the model now running has done.
#[derive(Clone, Default)]
pub struct Call {
    /// Each byte of input, or that was computed from it, with its address.
    reads: Vec<(u64, Value)>,
    writes: Vec<(u64, Value)>,
    is_copying: bool,
    /// How much of standard input had been read before it.
    position: usize,
    /// The bytes that end what it reads.
    stops: &'static [u8],
    /// What it gives if this holds is zero.
    is_equal: Option<Value>,
    /// Its result, where that is a term of its arguments.
    result: Option<Value>,
}

impl Shadow {
    pub(in crate::emulate) fn note_load(&mut self, address: u64, bytes: u8, bits: u64) {
        if self.call.is_copying || !self.has_begun {
            return;
        }
        for (at, &byte) in (address..).zip(&bits.to_le_bytes()[..bytes.into()]) {
            let value = self.recall(at, Value::constant(byte.into(), 8));
            // A model often measures a text before it reads it.
            if !value.is_constant()
                && !self.call.reads.iter().rev().take(LONGEST_COMPARISON as usize).any(|it| it.0 == at)
            {
                self.call.reads.push((at, value));
            }
        }
    }

    pub(in crate::emulate) fn note_store(&mut self, address: u64, bytes: u8, bits: u64) {
        if !self.call.is_copying {
            let value = Value::constant(bits, 8 * bytes);
            self.remember(address, value);
            self.call.writes.extend((self.call.writes.len() < MOST_WRITES).then_some((address, value)));
        }
    }

    /// Call before the bytes are moved, and [`Shadow::end_copy`] after.
    pub(in crate::emulate) fn begin_copy(&mut self, to: u64, from: u64, length: u64) {
        self.call.is_copying = true;
        if !self.has_begun {
            return;
        }
        let mut moved = Vec::new();
        for offset in 0..length {
            moved.extend(self.cells.known(&mut self.terms, from.wrapping_add(offset), 8).map(|byte| (offset, byte)));
        }
        self.cells.forget(&mut self.terms, to, length);
        moved.into_iter().for_each(|(offset, byte)| self.remember(to.wrapping_add(offset), byte));
    }

    pub(in crate::emulate) fn end_copy(&mut self) {
        self.call.is_copying = false;
    }

    /// A byte that has not ended the text must not come to, or every later byte would move.
    fn keep_apart(&mut self, byte: Value) {
        let (own, mut goes_on) = (self.bits(byte) as u8, Value::TRUE);
        for &stop in self.call.stops.iter().filter(|_| !self.call.stops.contains(&own)) {
            let differs = self.terms.binary(Op::Ne, byte, byte.like(stop.into()));
            goes_on = self.terms.and(goes_on, differs);
        }
        self.note(goes_on, Choice::Pin);
    }

    /// Gives terms to what the call wrote, and gives one for `result` if it has one.
    fn match_up(&mut self, read: &[Value], result: Value) -> Option<Value> {
        let (bytes, mut next): (Vec<u8>, _) = (read.iter().map(|&byte| self.bits(byte) as u8).collect(), 0);
        let writes = std::mem::take(&mut self.call.writes);
        let has_text = writes.iter().any(|(_, value)| value.width() == 8);
        for (address, value) in writes {
            let found = match value.width() {
                8 => bytes[next..].iter().take(MOST_SKIPPED).position(|&byte| u64::from(byte) == value.offset()),
                _ => None,
            };
            if let Some(skipped) = found {
                self.remember(address, read[next + skipped]);
                next += skipped + 1;
            } else if let Some((number, end)) = self.number(&read[next..], &bytes[next..], value).filter(|_| !has_text)
            {
                self.remember(address, number);
                next += end;
            }
        }
        let result = result.offset() & u64::from(u32::MAX);
        match (read, next) {
            (&[byte], 0) if u64::from(bytes[0]) == result => Some(byte),
            (_, 0) => self.number(read, &bytes, Value::constant(result, 32)).map(|(number, _)| number),
            _ => None,
        }
    }

    /// The first number in some text, if that is `value`, and where it ends. Its digits must stay digits.
    fn number(&mut self, text: &[Value], bytes: &[u8], value: Value) -> Option<(Value, usize)> {
        let start = bytes.iter().position(u8::is_ascii_hexdigit).filter(|_| value.width() >= 16)?;
        let parse = |radix: u32| {
            let digits = bytes[start..].iter().map_while(|&byte| char::from(byte).to_digit(radix));
            let (sum, count) = digits.fold((0u64, 0), |(sum, count), digit| {
                (sum.wrapping_mul(radix.into()).wrapping_add(digit.into()), count + 1)
            });
            ((1..=MOST_DIGITS).contains(&count) && sum > 1 && value.like(sum) == value)
                .then_some((u64::from(radix), count))
        };
        let (radix, count) = parse(10).or_else(|| parse(16))?;
        let mut number = Value::constant(0, 64);
        for &byte in &text[start..start + count] {
            let [decimal, letter] = [b'0', b'a'].map(|first| byte.plus(u64::from(first).wrapping_neg()));
            let (is_decimal, is_letter) =
                (self.terms.ult(decimal, decimal.like(10)), self.terms.ult(letter, letter.like(radix - 10)));
            let is_digit = self.terms.or(is_decimal, is_letter);
            if self.bits(is_digit) == 1 {
                self.note(is_digit, Choice::Pin);
            }
            let digit = if radix == 10 { decimal } else { self.terms.select(is_decimal, decimal, letter.plus(10)) };
            let digit = self.terms.resize(digit, 4);
            let (digit, scaled) = (self.terms.resize(digit, 64), self.terms.mul(number, number.like(radix)));
            number = self.terms.add(scaled, digit);
        }
        Some((self.terms.resize(number, value.width()), start + count))
    }
}

impl Process {
    /// Call before the import `name`, or a system call, is served.
    pub(in crate::emulate) fn begin_shadowed_call(&mut self, name: Option<&str>) {
        let Some(mut shadow) = self.emulator.shadow.take() else { return };
        shadow.call = Call { position: self.input_position(), ..Call::default() };
        shadow.call.stops = name.map_or(&[], stops_of);
        if let Some(name) = name.filter(|_| shadow.is_following()) {
            let steps = self.emulator.steps;
            shadow.call.is_equal = self.comparison(&mut shadow, name);
            shadow.call.result = self.changed_case(&mut shadow, name);
            shadow.registers.retain(|&(slot, _)| slot != Slot::AX);
            (self.emulator.steps, self.call.bad_address) = (steps, None);
        }
        self.emulator.shadow = Some(shadow);
    }

    pub(in crate::emulate) fn end_shadowed_call(&mut self, is_import: bool) {
        let Some(mut shadow) = self.emulator.shadow.take() else { return };
        let taken = shadow.call.position..self.input_position();
        let mut read: Vec<Value> = shadow.input.get(taken).filter(|_| shadow.is_on_stdin).unwrap_or_default().to_vec();
        read.extend(shadow.call.reads.iter().map(|&(_, byte)| byte));
        for &byte in read.iter().filter(|_| read.len() > 1) {
            shadow.keep_apart(byte);
        }
        let real = self.emulator.cpu.stored(Slot::AX);
        let matched = if read.is_empty() { None } else { shadow.match_up(&read, real) };
        let compared = shadow.call.is_equal.map(|is_equal| {
            let other = if real.offset() as u32 == 0 { real.like(1) } else { real };
            shadow.terms.select(is_equal, real.like(0), other)
        });
        if let Some(result) = compared.or(shadow.call.result).or(matched).filter(|it| is_import && !it.is_constant()) {
            // A narrow result keeps the rest of the register, which only the real call knows.
            let upper = real.like(real.offset() & !crate::ir::mask(result.width()));
            let wide = shadow.terms.resize(result, real.width());
            let whole = shadow.terms.or(wide, upper);
            shadow.registers.push((Slot::AX, whole));
            shadow.has_begun = true;
        }
        self.emulator.shadow = Some(shadow);
    }

    /// When the two texts that `name` compares are equal.
    fn comparison(&mut self, shadow: &mut Shadow, name: &str) -> Option<Value> {
        let [a, b, count] = [0, 1, 2].map(|index| self.word_argument(index));
        let (mut a, mut b, most, is_text) = match name.trim_start_matches('_') {
            "strcmp" | "lstrcmpA" | "strcasecmp" | "stricmp" | "strcoll" => (a?, b?, u64::MAX, true),
            "strncmp" | "strncasecmp" | "strnicmp" => (a?, b?, count?, true),
            "memcmp" | "bcmp" => (a?, b?, count?, false),
            _ if name.contains("7compare") => {
                let (_, signature) = cxx::parse(name);
                let b = match signature.parameters() {
                    [cxx::Kind::Text] => b?,
                    [cxx::Kind::String] => self.load_word(b?)?,
                    _ => return None,
                };
                (self.load_word(a?)?, b, u64::MAX, true)
            }
            _ => return None,
        };
        let mut is_equal = Value::TRUE;
        for _ in 0..most.min(LONGEST_COMPARISON) {
            let (left, right) = (shadow.load_at(self.memory(), a, 8)?, shadow.load_at(self.memory(), b, 8)?);
            let is_same = shadow.terms.equal(left, right);
            is_equal = shadow.terms.and(is_equal, is_same);
            if is_equal == Value::FALSE || (is_text && [left, right].contains(&left.like(0))) {
                break;
            }
            (a, b) = (a.wrapping_add(1), b.wrapping_add(1));
        }
        Some(is_equal)
    }

    fn changed_case(&mut self, shadow: &mut Shadow, name: &str) -> Option<Value> {
        let (first, step) = match name {
            "toupper" => (b'a', 32u64.wrapping_neg()),
            "tolower" => (b'A', 32),
            _ => return None,
        };
        let letter = match Convention::default_for(self.abi).place(0) {
            Place::Stack(offset) => {
                let address = self.emulator.get(Slot::SP).wrapping_add(offset);
                shadow.load_at(self.memory(), address, 32)?
            }
            Place::Register(number) | Place::Vector(number) | Place::Upper(number) => {
                let &(_, whole) = shadow.registers.iter().find(|&&(slot, _)| slot == Slot::gpr(number))?;
                shadow.terms.resize(whole, 32)
            }
        };
        let is_other = shadow.terms.binary(Op::Ult, letter.plus(u64::from(first).wrapping_neg()), letter.like(26));
        Some(shadow.terms.select(is_other, letter.plus(step), letter))
    }
}

fn stops_of(name: &str) -> &'static [u8] {
    match name {
        _ if name.contains("scanf") || name.starts_with("_ZStrs") || name.contains("istream_extract") => {
            b" \t\n\r\x0b\x0c"
        }
        _ if name.contains("gets") || name.contains("getline") => b"\n",
        "strlen" | "strcpy" | "strdup" => b"\0",
        _ => b"",
    }
}
