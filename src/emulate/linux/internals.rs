//! What a statically linked C++ or Rust runtime asks of a dynamic C library: its locale, and its unwind tables.

use super::headers::program_headers;
use crate::emulate::{Guest, Row, Static, libc};
use object::elf;

/// A `locale_t` has this many words before its three tables of characters.
const CATEGORIES: u64 = 13;
const UNSUPPORTED: u64 = 95;
const NO_CHARACTER: u64 = u32::MAX as u64;

pub const FUNCTIONS: &[Row] = &[
    ("newlocale __newlocale duplocale __duplocale", 0, |process, _| {
        let (locale, pointers) = (process.allocate(32 * process.word())?, libc::ctype::tables(process)?);
        for index in 0..3 {
            let table = process.load_word(pointers + 8 * index)?;
            process.set_field(locale, CATEGORIES + index, table)?;
        }
        Some(locale)
    }),
    ("freelocale __freelocale", 0, |_, _| Some(0)),
    ("uselocale __uselocale", 0, |process, _| Some(process.all_ones())),
    // The result only names a class to functions that have no model.
    ("wctype_l __wctype_l", 0, |_, _| Some(1)),
    ("wctob btowc", 1, |_, [character, ..]| {
        Some(if (character as u32) < 0x80 { character & 0x7f } else { NO_CHARACTER })
    }),
    ("strtod_l __strtod_l", 2, |process, [text, end, ..]| libc::read_float(process, text, end, 64)),
    ("strtof_l __strtof_l", 2, |process, [text, end, ..]| libc::read_float(process, text, end, 32)),
    ("gnu_get_libc_version", 0, |process, _| process.put_string(process.address_of(Static::Scratch), b"2.36")),
    ("pthread_getattr_np", 0, |_, _| Some(UNSUPPORTED)),
    ("_dl_find_object", 2, |process, [address, result, ..]| {
        let image = process.memory().image().clone();
        let headers = program_headers(process, image.base())?.1;
        let tables =
            headers.iter().find(|header| header.kind == elf::PT_GNU_EH_FRAME.0).map_or(0, |header| header.address);
        if image.segment_at(address).is_none() {
            return Some(u64::MAX);
        }
        // Eight bytes of flags come first.
        process.store_words(result + 8, &[image.base(), image.segments().last()?.range.end, 0, tables, 0]).map(|()| 0)
    }),
    ("dl_iterate_phdr", 2, |process, [visit, data, ..]| {
        let base = process.memory().image().base();
        let (table, headers) = program_headers(process, base)?;
        let (size, name) = (4 * process.word(), process.allocate_string(b"")?);
        let info = process.allocate(size)?;
        process.store_words(info, &[headers.first()?.bias, name, table, headers.len() as u64])?;
        process.call_then(
            visit,
            &[info, size, data],
            Box::new(move |process, result| process.free(info).map(|()| result)),
        )
    }),
];
