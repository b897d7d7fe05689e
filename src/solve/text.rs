//! Strings, numbers and formats, over bytes that may be unknown.

use super::imports::int;
use super::state::State;
use super::walk::Walk;
use crate::ir::{Op, Value};

pub const LONGEST_STRING: u64 = 8192;
/// Where the address is unknown, no byte is surely the end.
const LONGEST_UNPLACED: u64 = 128;
const SPACES: &[u8] = b" \t\n\r\x0b\x0c";

/// One `%` of a format.
struct Conversion<'a> {
    /// The flags, the width and the length, as written.
    modifiers: &'a [u8],
    letter: u8,
}

impl Conversion<'_> {
    /// Reads what follows a `%`.
    fn take<'a>(rest: &mut &'a [u8]) -> Option<Conversion<'a>> {
        let length = rest.iter().position(|byte| !b"0123456789-+ #.*hlzjt".contains(byte))?;
        let conversion = Conversion { modifiers: &rest[..length], letter: rest[length] };
        *rest = &rest[length + 1..];
        Some(conversion)
    }

    fn width(&self) -> Option<u64> {
        let digits = self.modifiers.iter().filter(|byte| byte.is_ascii_digit());
        digits.map(|&digit| char::from(digit)).collect::<String>().parse().ok()
    }

    fn bits(&self, word: u8) -> u8 {
        match self.modifiers {
            [.., b'h', b'h'] => 8,
            [.., b'h'] => 16,
            [.., b'l', b'l'] | [.., b'j'] => 64,
            [.., b'l' | b'z' | b't'] => word,
            _ => 32,
        }
    }
}

impl Walk<'_> {
    /// Up to `most` bytes of standard input.
    pub fn take(&mut self, state: &mut State, most: u64) -> Vec<Value> {
        let rest = &self.stdin[state.position.0..];
        let bytes = rest[..most.min(rest.len() as u64) as usize].to_vec();
        state.position = (state.position.0 + bytes.len(), state.position.1 || (bytes.len() as u64) < most);
        self.has_seen_end |= state.position.0 == self.stdin.len();
        bytes
    }

    /// The input before the first of `stops`. Unknown bytes are assumed to be none of them.
    pub fn take_until(&mut self, state: &mut State, most: u64, stops: &[u8]) -> Vec<Value> {
        let rest = &self.stdin[state.position.0..];
        let is_stop = |byte: &Value| byte.as_constant().is_some_and(|byte| stops.contains(&(byte as u8)));
        let end = rest.iter().position(is_stop).map_or(u64::MAX, |end| end as u64);
        self.has_seen_end |= end <= most;
        let bytes = self.take(state, most.min(end));
        for &byte in &bytes {
            let goes_on = self.is_none_of(byte, stops);
            self.assume(state, goes_on);
        }
        bytes
    }

    fn is_none_of(&mut self, byte: Value, stops: &[u8]) -> Value {
        stops.iter().fold(Value::TRUE, |all, &stop| {
            let differs = self.compare(Op::Ne, byte, stop.into());
            self.terms.and(all, differs)
        })
    }

    /// Each byte up to one that is surely zero, with the condition that no zero comes before it.
    pub fn string(&mut self, state: &mut State, text: Value) -> Vec<(Value, Value)> {
        let (mut bytes, mut is_inside) = (Vec::new(), Value::TRUE);
        for offset in 0..if text.is_constant() { LONGEST_STRING } else { LONGEST_UNPLACED } {
            let byte = self.load(state, text.plus(offset), 8);
            bytes.push((byte, is_inside));
            let goes_on = self.compare(Op::Ne, byte, 0);
            is_inside = self.terms.and(is_inside, goes_on);
            if is_inside == Value::FALSE || state.guard == Value::FALSE || self.fuel == 0 {
                break;
            }
        }
        self.spend(bytes.len());
        bytes
    }

    pub fn known_string(&mut self, state: &mut State, text: Value) -> Option<Vec<u8>> {
        let bytes = self.string(state, text).into_iter().map(|(byte, _)| byte.as_constant().map(|byte| byte as u8));
        bytes.filter(|&byte| byte != Some(0)).collect()
    }

    /// The length of a string up to its end or the first of `stops`. Unknown bytes are assumed not to end it.
    pub fn span(&mut self, state: &mut State, text: Value, stops: &[u8]) -> Value {
        let (mut length, stops) = (0, [stops, &[0]].concat());
        for (byte, _) in self.string(state, text) {
            let goes_on = self.is_none_of(byte, &stops);
            if goes_on == Value::FALSE {
                break;
            }
            self.assume(state, goes_on);
            length += 1;
        }
        int(length)
    }

    /// The number that some bytes start with, and its length. Unknown bytes are assumed to be digits.
    pub fn number(&mut self, state: &mut State, bytes: &[Value], radix: u64) -> (Value, u64) {
        let (mut number, mut length) = (int(0), 0);
        for &byte in bytes {
            let [decimal, letter] = [b'0', b'a'].map(|first| byte.plus(u64::from(first).wrapping_neg()));
            let (is_decimal, is_letter) =
                (self.compare(Op::Ult, decimal, 10), self.compare(Op::Ult, letter, radix - 10));
            let is_digit = self.terms.or(is_decimal, is_letter);
            if is_digit == Value::FALSE {
                break;
            }
            self.assume(state, is_digit);
            let digit = if radix == 10 { decimal } else { self.choose(is_decimal, decimal, letter.plus(10)) };
            let digit = self.terms.resize(digit, 4);
            let (digit, scaled) = (self.terms.resize(digit, 64), self.terms.mul(number, int(radix)));
            (number, length) = (self.terms.add(scaled, digit), length + 1);
        }
        // The library clamps a number that is too long, where this would wrap.
        self.assume(state, Value::constant((length <= if radix == 10 { 19 } else { 16 }).into(), 1));
        (number, length)
    }

    pub fn scan(&mut self, state: &mut State, format: Value, mut arguments: &[Value]) -> Option<Value> {
        let (format, word) = (self.known_string(state, format)?, format.width());
        let (mut rest, mut count) = (&format[..], 0);
        while let Some(&byte) = rest.split_off_first() {
            let conversion = if byte == b'%' { Conversion::take(&mut rest) } else { None };
            if SPACES.contains(&byte) || conversion.as_ref().is_some_and(|it| !matches!(it.letter, b'c' | b'[')) {
                let is_space = |byte: &Value| byte.as_constant().is_some_and(|byte| SPACES.contains(&(byte as u8)));
                let spaces = self.stdin[state.position.0..].iter().take_while(|byte| is_space(byte)).count();
                self.take(state, spaces as u64);
            }
            let Some(conversion) = conversion else {
                for given in self.take(state, (!SPACES.contains(&byte)).into()) {
                    let is_same = self.compare(Op::Eq, given, byte.into());
                    self.assume(state, is_same);
                }
                continue;
            };
            let most = conversion.width().unwrap_or(u64::MAX);
            let mut bytes = match conversion.letter {
                b'c' => self.take(state, conversion.width().unwrap_or(1)),
                b'[' => {
                    let set = rest.split_off(..=rest.iter().position(|&byte| byte == b']')?)?;
                    self.take_until(
                        state,
                        most,
                        set.strip_prefix(b"^").map_or(b"\n", |stops| &stops[..stops.len() - 1]),
                    )
                }
                _ => self.take_until(state, most, SPACES),
            };
            if bytes.is_empty() {
                return Some(int(if count == 0 { u64::MAX } else { count }));
            }
            if conversion.modifiers.contains(&b'*') {
                continue;
            }
            let &place = arguments.split_off_first()?;
            if let b'c' | b's' | b'[' = conversion.letter {
                bytes.extend((conversion.letter != b'c').then_some(Value::constant(0, 8)));
                self.store_all(state, place, &bytes);
            } else {
                let (number, _) = self.number(state, &bytes, if conversion.letter | 0x20 == b'x' { 16 } else { 10 });
                let number = self.terms.resize(number, conversion.bits(word));
                self.store(state, place, number);
            }
            count += 1;
        }
        Some(int(count))
    }

    pub fn print_string(&mut self, state: &mut State, text: Value) {
        for (byte, is_inside) in self.string(state, text) {
            let is_text = self.compare(Op::Ne, byte, 0);
            let is_printed = self.terms.and(is_inside, is_text);
            self.print(state, is_printed, byte);
        }
    }

    pub fn print_formatted(&mut self, state: &mut State, format: Value, mut arguments: &[Value]) -> Option<()> {
        let Some(known) = self.known_string(state, format) else {
            self.print_string(state, format);
            return Some(());
        };
        let mut rest = &known[..];
        while let Some(&byte) = rest.split_off_first() {
            let conversion = if byte == b'%' { Conversion::take(&mut rest) } else { None };
            let Some(conversion) = conversion.filter(|conversion| conversion.letter != b'%') else {
                self.print(state, Value::TRUE, Value::constant(byte.into(), 8));
                continue;
            };
            let &argument = arguments.split_off_first()?;
            match conversion.letter {
                b's' => self.print_string(state, argument),
                b'c' => {
                    let byte = self.terms.resize(argument, 8);
                    self.print(state, Value::TRUE, byte);
                }
                _ => self.print_number(state, argument, &conversion, format.width()),
            }
        }
        Some(())
    }

    fn print_number(&mut self, state: &mut State, argument: Value, conversion: &Conversion, word: u8) {
        let mut number = self.terms.resize(argument, conversion.bits(word));
        let character = |byte: u8| Value::constant(byte.into(), 8);
        if matches!(conversion.letter, b'd' | b'i') {
            let (is_negative, negated) = (self.compare(Op::Slt, number, 0), self.terms.neg(number));
            self.print(state, is_negative, character(b'-'));
            number = self.choose(is_negative, negated, number);
        }
        let radix: u64 = if conversion.letter | 0x20 == b'x' { 16 } else { 10 };
        let fewest = conversion.width().filter(|_| conversion.modifiers.starts_with(b"0")).unwrap_or(1);
        for place in (0..=crate::ir::mask(number.width()).ilog(radix)).rev() {
            let (op, by) = if radix == 16 { (Op::LShr, 4 * u64::from(place)) } else { (Op::UDiv, radix.pow(place)) };
            let upper = self.terms.binary(op, number, number.like(by));
            let digit = if radix == 16 { upper } else { self.terms.binary(Op::URem, upper, upper.like(radix)) };
            let digit = self.terms.resize(digit, 4);
            let digit = self.terms.resize(digit, 8);
            let letter = digit.plus(u64::from(if conversion.letter == b'X' { b'A' } else { b'a' }) - 10);
            let is_decimal = self.compare(Op::Ult, digit, 10);
            let byte = self.choose(is_decimal, digit.plus(b'0'.into()), letter);
            let is_shown = if u64::from(place) < fewest { Value::TRUE } else { self.compare(Op::Ne, upper, 0) };
            self.print(state, is_shown, byte);
        }
    }
}
