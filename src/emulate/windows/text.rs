//! Code pages, locales and strings. The machine's language is US English, with code page 1252.

use super::calls::{one, zero};
use super::fields::{from_ansi, to_ansi};
use super::{Row, errors};
use crate::emulate::{Guest, Process};

const WESTERN: u64 = 1252;
const CONSOLE: u64 = 437;
const UTF8: u64 = 65001;
const US_ENGLISH: u64 = 0x409;
const TO_LOWER: u64 = 0x100;
const TO_UPPER: u64 = 0x200;
const IGNORE_CASE: u64 = 1;
const RETURN_NUMBER: u64 = 0x2000_0000;

pub const FUNCTIONS: &[Row] = &[
    ("GetACP", "", |_, _| Some(WESTERN)),
    ("GetOEMCP GetConsoleCP GetConsoleOutputCP", "", |_, _| Some(CONSOLE)),
    (
        "GetThreadLocale GetUserDefaultLCID GetSystemDefaultLCID GetUserDefaultLangID GetSystemDefaultLangID \
         GetUserDefaultUILanguage GetSystemDefaultUILanguage GetThreadUILanguage",
        "",
        |_, _| Some(US_ENGLISH),
    ),
    ("LocaleNameToLCID", "pd", |_, _| Some(US_ENGLISH)),
    ("GetUserDefaultLocaleName", "pd", |process, [buffer, room, ..]| process.put_wide(buffer, room, "en-US")),
    ("LCIDToLocaleName", "dpdd", |process, [_, buffer, room, ..]| process.put_wide(buffer, room, "en-US")),
    ("IsValidCodePage IsValidLocaleName SetThreadLocale", "p", one),
    ("IsValidLocale", "dd", one),
    ("IsDBCSLeadByte", "b", zero),
    ("IsDBCSLeadByteEx", "db", zero),
    ("EnumCalendarInfo*", "pddd", one),
    ("GetCPInfo", "dp", |process, [page, result, ..]| {
        process.put_fields(result, "dbb wddd", &[if page == UTF8 { 4 } else { 1 }, b'?'.into()])
    }),
    ("GetLocaleInfo*", "ddpd", |process, [_, kind, buffer, room, ..]| process.locale_fact(kind, buffer, room)),
    ("GetLocaleInfoEx", "pdpd", |process, [_, kind, buffer, room, ..]| process.wide().locale_fact(kind, buffer, room)),
    ("MultiByteToWideChar", "ddpdpd", |process, [page, _, from, count, to, room, ..]| {
        let bytes = process.counted_units(from, count, false)?.into_iter().map(|unit| unit as u8);
        let units: Vec<u16> = match page {
            UTF8 => String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).encode_utf16().collect(),
            _ => bytes.map(from_ansi).collect(),
        };
        process.put_converted(to, room, &units, true)
    }),
    ("WideCharToMultiByte", "ddpdpdpp", |process, [page, _, from, count, to, room, _, was_lossy, ..]| {
        let units = process.counted_units(from, count, true)?;
        let bytes: Vec<u16> = match page {
            UTF8 => String::from_utf16_lossy(&units).bytes().map(u16::from).collect(),
            _ => units.iter().map(|&unit| to_ansi(unit).into()).collect(),
        };
        process.put_optional(was_lossy, "d", units.iter().any(|&unit| from_ansi(to_ansi(unit)) != unit).into())?;
        process.put_converted(to, room, &bytes, false)
    }),
    ("GetStringTypeW", "dpdp", |process, [_, text, count, result, ..]| process.classify(text, count, result)),
    ("GetStringTypeA GetStringTypeEx*", "ddpdp", |process, [_, _, text, count, result, ..]| {
        process.classify(text, count, result)
    }),
    ("LCMapString*", "ddpdpd", |process, [_, how, from, count, to, room, ..]| {
        process.map_string(how, from, count, to, room)
    }),
    ("LCMapStringEx", "pdpdpdppp", |process, [_, how, from, count, to, room, ..]| {
        process.wide().map_string(how, from, count, to, room)
    }),
    ("CompareString*", "ddpdpd", |process, [_, how, a, m, b, n, ..]| {
        Some((process.compare([a, m], [b, n], how)? + 2) as u64)
    }),
    ("CompareStringEx", "pdpdpdppp", |process, [_, how, a, m, b, n, ..]| {
        Some((process.wide().compare([a, m], [b, n], how)? + 2) as u64)
    }),
    ("lstrcmp lstrcmp*", "pp", |process, [a, b, ..]| Some(process.compare([a, WHOLE], [b, WHOLE], 0)? as u64)),
    ("lstrcmpi lstrcmpi*", "pp", |process, [a, b, ..]| {
        Some(process.compare([a, WHOLE], [b, WHOLE], IGNORE_CASE)? as u64)
    }),
    (
        "lstrlen lstrlen*",
        "p",
        |process, [text, ..]| if text == 0 { Some(0) } else { process.length(text, process.unit(), u64::MAX) },
    ),
    ("lstrcpy lstrcpy*", "pp", |process, [to, from, ..]| process.copy_text(to, from, u64::MAX)),
    (
        "lstrcpyn lstrcpyn*",
        "ppd",
        |process, [to, from, room, ..]| if room == 0 { Some(to) } else { process.copy_text(to, from, room - 1) },
    ),
    ("lstrcat lstrcat*", "pp", |process, [to, from, ..]| {
        let end = to + process.length(to, process.unit(), u64::MAX)? * u64::from(process.unit());
        process.copy_text(end, from, u64::MAX).map(|_| to)
    }),
    ("CharUpperBuff*", "pd", |process, [text, count, ..]| process.map_string(TO_UPPER, text, count, text, count)),
    ("CharLowerBuff*", "pd", |process, [text, count, ..]| process.map_string(TO_LOWER, text, count, text, count)),
    ("CharUpper*", "p", |process, [text, ..]| process.change_case(TO_UPPER, text)),
    ("CharLower*", "p", |process, [text, ..]| process.change_case(TO_LOWER, text)),
    ("CharNext*", "p", |process, [text, ..]| {
        Some(text + u64::from(process.unit()) * u64::from(process.load(text, process.unit())? != 0))
    }),
    ("RtlInitUnicodeString", "pp", |process, [result, text, ..]| process.wide().put_counted(result, text)),
    ("RtlInitAnsiString RtlInitString", "pp", |process, [result, text, ..]| process.put_counted(result, text)),
    ("RtlAnsiStringToUnicodeString", "ppb", |process, [result, source, ..]| {
        let text = process.counted_text(source, false)?;
        process.put_counted_text(result, &text).map(|_| 0)
    }),
    ("RtlFreeUnicodeString RtlFreeAnsiString", "p", zero),
];

/// The count that stands for a whole string, its terminator included.
const WHOLE: u64 = 0xffff_ffff;

fn in_case(how: u64, unit: u16) -> u16 {
    let Some(character) = char::from_u32(unit.into()) else { return unit };
    let changed: String = match how & (TO_LOWER | TO_UPPER) {
        TO_LOWER => character.to_lowercase().collect(),
        TO_UPPER => character.to_uppercase().collect(),
        _ => return unit,
    };
    if let [single] = changed.encode_utf16().collect::<Vec<_>>()[..] { single } else { unit }
}

/// The `C1_` bits, which the C runtime's own table shares.
pub fn class_of(unit: u16) -> u16 {
    let character = char::from_u32(unit.into()).unwrap_or_default();
    let is_other = !character.is_alphanumeric() && !character.is_whitespace() && !character.is_control();
    let tests = [
        character.is_uppercase(),
        character.is_lowercase(),
        character.is_ascii_digit(),
        character.is_whitespace(),
        is_other,
        character.is_control(),
        matches!(character, ' ' | '\t' | '\u{a0}'),
        character.is_ascii_hexdigit(),
        character.is_alphabetic(),
    ];
    tests.iter().rev().fold(0, |bits, &holds| bits << 1 | u16::from(holds))
}

impl Process {
    /// For a function that takes wide strings, and has no `W` in its name.
    pub(super) fn wide(&mut self) -> &mut Process {
        self.windows.is_wide = true;
        self
    }

    fn unit(&self) -> u8 {
        1 + u8::from(self.windows.is_wide)
    }

    fn counted_units(&mut self, text: u64, count: u64, is_wide: bool) -> Option<Vec<u16>> {
        let mut units = self.get_units(text, Some(count).filter(|&count| count as i32 >= 0), is_wide)?;
        units.extend(((count as i32) < 0).then_some(0));
        Some(units)
    }

    /// Narrow text is widened.
    fn characters(&mut self, text: u64, count: u64) -> Option<Vec<u16>> {
        let is_wide = self.windows.is_wide;
        let widen = |unit| if is_wide { unit } else { from_ansi(unit as u8) };
        Some(self.counted_units(text, count, is_wide)?.into_iter().map(widen).collect())
    }

    /// With no room, the caller only asks how much it needs.
    fn put_converted(&mut self, to: u64, room: u64, units: &[u16], is_wide: bool) -> Option<u64> {
        let count = units.len() as u64;
        match room {
            0 => Some(count),
            _ if room < count => self.set_error(errors::INSUFFICIENT_BUFFER, 0),
            _ => self.put_units(to, units, is_wide).map(|_| count),
        }
    }

    fn put_wide(&mut self, to: u64, room: u64, text: &str) -> Option<u64> {
        self.put_converted(to, room, &text.encode_utf16().chain([0]).collect::<Vec<_>>(), true)
    }

    fn locale_fact(&mut self, kind: u64, buffer: u64, room: u64) -> Option<u64> {
        let text = match kind & 0xffff {
            1 | 9 => "0409",
            3 => "ENU",
            0xb => "437",
            0xe => ".",
            0xf => ",",
            0x59 => "en",
            0x5a => "US",
            0x5c => "en-US",
            0x1001 => "English",
            0x1002 => "United States",
            0x1004 => "1252",
            _ => return self.set_error(errors::INVALID_PARAMETER, 0),
        };
        if kind & RETURN_NUMBER != 0 {
            return self.put_fields(buffer, "d", &[text.parse().unwrap_or(0)]).map(|_| 4 / u64::from(self.unit()));
        }
        self.put_converted(buffer, room, &text.encode_utf16().chain([0]).collect::<Vec<_>>(), self.windows.is_wide)
    }

    fn classify(&mut self, text: u64, count: u64, result: u64) -> Option<u64> {
        const DEFINED: u16 = 0x200;
        let classes: Vec<u16> =
            self.characters(text, count)?.into_iter().map(|unit| class_of(unit) | DEFINED).collect();
        self.put_units(result, &classes, true)
    }

    fn map_string(&mut self, how: u64, from: u64, count: u64, to: u64, room: u64) -> Option<u64> {
        let is_wide = self.windows.is_wide;
        let changed = self.characters(from, count)?.into_iter().map(|unit| in_case(how, unit));
        let units: Vec<u16> = changed.map(|unit| if is_wide { unit } else { to_ansi(unit).into() }).collect();
        self.put_converted(to, room, &units, is_wide)
    }

    /// A small value is one character, and not a pointer.
    fn change_case(&mut self, how: u64, text: u64) -> Option<u64> {
        match u16::try_from(text) {
            Ok(unit) => Some(in_case(how, unit).into()),
            Err(_) => self.map_string(how, text, WHOLE, text, WHOLE).map(|_| text),
        }
    }

    /// Letters sort alphabetically, and then with lower case first.
    fn compare(&mut self, a: [u64; 2], b: [u64; 2], how: u64) -> Option<i64> {
        let [a, b] = [a, b].map(|[text, count]| {
            let mut units = self.characters(text, count)?;
            units.truncate(units.len() - usize::from((count as i32) < 0));
            Some(units)
        });
        let (a, b) = (a?, b?);
        let folded = |units: &[u16]| units.iter().map(|&unit| in_case(TO_LOWER, unit)).collect::<Vec<_>>();
        let order = folded(&a).cmp(&folded(&b));
        Some(if how & IGNORE_CASE != 0 { order } else { order.then(b.cmp(&a)) } as i64)
    }

    fn copy_text(&mut self, to: u64, from: u64, most: u64) -> Option<u64> {
        let length = self.length(from, self.unit(), most)? * u64::from(self.unit());
        self.copy(to, from, length)?;
        self.store(to.wrapping_add(length), self.unit(), 0).map(|()| to)
    }

    fn put_counted(&mut self, result: u64, text: u64) -> Option<u64> {
        let unit = u64::from(self.unit());
        let length = if text == 0 { 0 } else { self.length(text, self.unit(), u64::MAX)? * unit };
        self.put_fields(result, "wwp", &[length, if text == 0 { 0 } else { length + unit }, text])
    }
}
