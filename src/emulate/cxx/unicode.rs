//! The facet between UTF-8 and wide characters, which `wstring_convert` calls.

use crate::emulate::model::Arguments;
use crate::emulate::{Guest, Process, Row};

const DONE: u64 = 0;
const PARTIAL: u64 = 1;
const INVALID: u64 = 2;
const NOTHING_TO_DO: u64 = 3;

pub const FUNCTIONS: &[Row] = &[
    (
        "__codecvt_utf8_base::~__codecvt_utf8_base __codecvt_utf8_base::do_encoding __codecvt_utf8_base::do_always_noconv",
        1,
        |_, _| Some(0),
    ),
    ("__codecvt_utf8_base::do_max_length", 1, |_, _| Some(4)),
    ("__codecvt_utf8_base::do_unshift", 1, |process, [_, _, to, _, next, ..]| {
        process.store_word(next, to).map(|()| NOTHING_TO_DO)
    }),
    ("__codecvt_utf8_base::do_in", 1, |process, arguments| convert(process, arguments, true)),
    ("__codecvt_utf8_base::do_out", 1, |process, arguments| convert(process, arguments, false)),
];

/// Converts a character at a time, and says how far it came on each side.
fn convert(process: &mut Process, arguments: Arguments, widens: bool) -> Option<u64> {
    let [_, _, mut from, from_end, from_next, mut to, to_end, to_next, ..] = arguments;
    // Only the facet for `wchar_t` has a model.
    let unit = Some(process.wide_unit()).filter(|_| process.cxx.signature.is_wide)?;
    let result = loop {
        if from >= from_end {
            break DONE;
        }
        let first = process.load(from, if widens { 1 } else { unit })?;
        let size = if widens { (first as u8).leading_ones().clamp(1, 4).into() } else { u64::from(unit) };
        if from_end - from < size {
            break PARTIAL;
        }
        let converted = match widens {
            true => String::from_utf8(process.bytes(from, size)?).ok().map(|text| process.widen(text.as_bytes())),
            false => char::from_u32(first as u32).map(|character| character.to_string().into_bytes()),
        };
        let Some(bytes) = converted else { break INVALID };
        if to_end.saturating_sub(to) < bytes.len() as u64 {
            break PARTIAL;
        }
        process.write(to, &bytes)?;
        (from, to) = (from + size, to + bytes.len() as u64);
    };
    process.store_word(from_next, from)?;
    process.store_word(to_next, to).map(|()| result)
}
