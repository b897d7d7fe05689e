//! One conversion of a `printf` format: how it is written, and the text that it makes of a number.

use super::numbers::digits;
use crate::emulate::Guest;
use crate::ir::{mask, signed};
use crate::types::System;

/// A width or precision past this is refused.
pub const WIDEST: u64 = 1 << 26;

/// A width or a precision.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Count {
    Given(u64),
    /// `*`, or `*N$` for the argument at this index.
    Argument(Option<usize>),
}

#[derive(Clone, Copy, Default)]
pub struct Conversion {
    /// From `N$`, counted from zero.
    pub position: Option<usize>,
    pub is_left: bool,
    pub shows_sign: bool,
    pub has_space: bool,
    pub is_alternate: bool,
    pub pads_with_zeros: bool,
    pub width: Option<Count>,
    pub precision: Option<Count>,
    pub size: Size,
    pub letter: u8,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Size {
    Char,
    Short,
    #[default]
    Int,
    Long,
    LongLong,
    LongDouble,
    Pointer,
}

impl Size {
    /// Takes a length modifier off the front of `text`.
    pub fn parse(text: &mut &[u8], system: System) -> Size {
        let (size, rest) = match *text {
            [b'h', b'h', rest @ ..] => (Size::Char, rest),
            [b'h', rest @ ..] => (Size::Short, rest),
            [b'l', b'l', rest @ ..] | [b'q' | b'j', rest @ ..] => (Size::LongLong, rest),
            [b'l', rest @ ..] => (Size::Long, rest),
            [b'L', rest @ ..] => (Size::LongDouble, rest),
            [b'z' | b't' | b'Z', rest @ ..] => (Size::Pointer, rest),
            [b'I', b'6', b'4', rest @ ..] if system == System::Windows => (Size::LongLong, rest),
            [b'I', b'3', b'2', rest @ ..] if system == System::Windows => (Size::Int, rest),
            [b'I', rest @ ..] if system == System::Windows => (Size::Pointer, rest),
            [b'w', rest @ ..] if system == System::Windows => (Size::Long, rest),
            rest => (Size::Int, rest),
        };
        *text = rest;
        size
    }

    pub fn width(self, guest: &dyn Guest) -> u8 {
        match self {
            Size::Char => 8,
            Size::Short => 16,
            Size::Int => 32,
            Size::Long => guest.long_width(),
            Size::LongLong | Size::LongDouble => 64,
            Size::Pointer => guest.abi().bits,
        }
    }

    /// Whether `%s` or `%c` means wide characters. In a wide format on Windows, the two letters' cases swap.
    pub fn is_wide(self, letter: u8, swaps_case: bool) -> bool {
        self == Size::Long || self != Size::Short && letter.is_ascii_uppercase() != swaps_case
    }
}

/// Takes a decimal numeral off the front of `text`.
pub fn take_number(text: &mut &[u8]) -> Option<u64> {
    let (numeral, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    *text = rest;
    let value = numeral.iter().fold(0u64, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
    (!numeral.is_empty()).then_some(value)
}

/// Takes `N$` off the front of `text`.
pub fn take_position(text: &mut &[u8]) -> Option<usize> {
    let mut rest = *text;
    let position = take_number(&mut rest).filter(|&position| position > 0)?;
    *text = rest.strip_prefix(b"$")?;
    Some(position.min(WIDEST) as usize - 1)
}

fn take_count(text: &mut &[u8]) -> Option<Count> {
    let Some(rest) = text.strip_prefix(b"*") else { return take_number(text).map(Count::Given) };
    *text = rest;
    Some(Count::Argument(take_position(text)))
}

impl Conversion {
    /// Takes a conversion off the front of `text`, which starts just after the `%`.
    pub fn parse(text: &mut &[u8], system: System) -> Conversion {
        let mut conversion = Conversion { position: take_position(text), ..Conversion::default() };
        while let [flag @ (b'-' | b'+' | b' ' | b'#' | b'0' | b'\''), rest @ ..] = *text {
            conversion.is_left |= *flag == b'-';
            conversion.shows_sign |= *flag == b'+';
            conversion.has_space |= *flag == b' ';
            conversion.is_alternate |= *flag == b'#';
            conversion.pads_with_zeros |= *flag == b'0';
            *text = rest;
        }
        conversion.width = take_count(text);
        if let Some(rest) = text.strip_prefix(b".") {
            *text = rest;
            conversion.precision = take_count(text).or(Some(Count::Given(0)));
        }
        conversion.size = Size::parse(text, system);
        conversion.letter = text.split_off_first().copied().unwrap_or(0);
        conversion
    }

    pub fn given_width(&self) -> usize {
        if let Some(Count::Given(width)) = self.width { width as usize } else { 0 }
    }

    pub fn given_precision(&self) -> Option<usize> {
        if let Some(Count::Given(precision)) = self.precision { Some(precision as usize) } else { None }
    }

    pub fn takes_double(&self) -> bool {
        b"aefg".contains(&self.letter.to_ascii_lowercase())
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        let signs = [(is_negative, "-"), (self.shows_sign, "+"), (self.has_space, " ")];
        signs.into_iter().find(|&(applies, _)| applies).map_or("", |(_, sign)| sign)
    }

    /// Zeros go between the two parts. Spaces are left to the caller.
    fn join(&self, prefix: &str, body: &str, may_pad: bool) -> String {
        let is_padded = may_pad && self.pads_with_zeros && !self.is_left;
        let zeros = if is_padded { self.given_width().saturating_sub(prefix.len() + body.len()) } else { 0 };
        let text = [prefix, &"0".repeat(zeros), body].concat();
        if self.letter.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text }
    }

    pub fn integer(&self, bits: u64, width: u8) -> String {
        let (bits, is_signed) = (bits & mask(width), matches!(self.letter, b'd' | b'i'));
        let (base, mark) = match self.letter.to_ascii_lowercase() {
            b'x' => (16, "0x"),
            b'b' => (2, "0b"),
            b'o' => (8, ""),
            _ => (10, ""),
        };
        let magnitude = if is_signed { signed(bits, width).unsigned_abs() } else { bits };
        let body = digits(magnitude, base).filter(|_| magnitude != 0).unwrap_or_default();
        let least = self.given_precision().unwrap_or(1).max(body.len() + usize::from(self.is_alternate && base == 8));
        let prefix = match is_signed {
            true => self.sign(signed(bits, width) < 0),
            false if self.is_alternate && bits != 0 => mark,
            false => "",
        };
        self.join(prefix, &("0".repeat(least - body.len()) + &body), self.precision.is_none())
    }

    pub fn float(&self, value: f64) -> String {
        let (sign, magnitude) = (self.sign(value.is_sign_negative()), value.abs());
        if !value.is_finite() {
            return self.join(sign, if value.is_nan() { "nan" } else { "inf" }, false);
        }
        let precision = self.given_precision().unwrap_or(6);
        let (mut body, exponent) = match self.letter.to_ascii_lowercase() {
            b'f' => (fixed(magnitude, precision), None),
            b'e' => scientific(magnitude, precision),
            b'a' => return self.join(&format!("{sign}0x"), &hexadecimal(magnitude, self.given_precision()), true),
            _ => match scientific(magnitude, precision.max(1) - 1) {
                (_, Some(exponent)) if (-4..precision.max(1) as i64).contains(&exponent) => {
                    (fixed(magnitude, (precision.max(1) as i64 - 1 - exponent) as usize), None)
                }
                with_exponent => with_exponent,
            },
        };
        if self.is_alternate && !body.contains('.') {
            body.push('.');
        } else if !self.is_alternate && body.contains('.') && self.letter.eq_ignore_ascii_case(&b'g') {
            body = body.trim_end_matches('0').trim_end_matches('.').to_owned();
        }
        self.join(sign, &(body + &exponent.map(|exponent| format!("e{exponent:+03}")).unwrap_or_default()), true)
    }
}

/// No `double` has a digit other than zero after this many places.
const MOST_PLACES: usize = 1100;

fn fixed(magnitude: f64, places: usize) -> String {
    format!("{magnitude:.*}", places.min(MOST_PLACES)) + &"0".repeat(places.saturating_sub(MOST_PLACES))
}

fn scientific(magnitude: f64, places: usize) -> (String, Option<i64>) {
    let text = format!("{magnitude:.*e}", places.min(MOST_PLACES));
    let (digits, exponent) = text.split_once('e').unwrap_or_default();
    (digits.to_owned() + &"0".repeat(places.saturating_sub(MOST_PLACES)), exponent.parse().ok())
}

fn hexadecimal(magnitude: f64, places: Option<usize>) -> String {
    const PLACES: usize = 13;
    let (field, fraction) = (magnitude.to_bits() >> 52, magnitude.to_bits() & mask(52));
    let exponent = if magnitude == 0.0 { 0 } else { field.max(1) as i64 - 1023 };
    let kept = places.unwrap_or(PLACES - (fraction.trailing_zeros() as usize / 4).min(PLACES));
    let unit = 1u64 << (4 * PLACES.saturating_sub(kept));
    let significand = u64::from(field != 0) << 52 | fraction;
    let rounded = (significand as f64 / unit as f64).round_ties_even() as u64 * unit;
    let digits = format!("{:013x}", rounded & mask(52)) + &"0".repeat(kept.saturating_sub(PLACES));
    format!("{}{}{}p{exponent:+}", rounded >> 52, if kept > 0 { "." } else { "" }, &digits[..kept])
}
