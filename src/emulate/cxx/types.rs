//! Descriptions of types at run time, and the standard exception classes.

use super::object;
use super::signature::Kind;
use crate::emulate::{Guest, Process, Row};
use crate::ir::signed;

const EXCEPTION: &str = "St9exception";
const LOGIC: &str = "St11logic_error";
const RUNTIME: &str = "St13runtime_error";
pub const STREAM_FAILURE: &str = "NSt8ios_base7failureB5cxx11E";
const ONE_BASE: &str = "_ZTVN10__cxxabiv120__si_class_type_infoE";
const MANY_BASES: &str = "_ZTVN10__cxxabiv121__vmi_class_type_infoE";
/// A larger hierarchy is taken for a damaged one.
const MOST_PARTS: usize = 4096;

/// Each class with its base, and what it says of itself unless it holds a message.
const STANDARD: &[(&str, &str, &str)] = &[
    (EXCEPTION, "", "std::exception"),
    ("St9bad_alloc", EXCEPTION, "std::bad_alloc"),
    ("St20bad_array_new_length", "St9bad_alloc", "std::bad_array_new_length"),
    ("St8bad_cast", EXCEPTION, "std::bad_cast"),
    ("St10bad_typeid", EXCEPTION, "std::bad_typeid"),
    ("St17bad_function_call", EXCEPTION, "bad_function_call"),
    (LOGIC, EXCEPTION, ""),
    ("St12domain_error", LOGIC, ""),
    ("St16invalid_argument", LOGIC, ""),
    ("St12length_error", LOGIC, ""),
    ("St12out_of_range", LOGIC, ""),
    (RUNTIME, EXCEPTION, ""),
    ("St11range_error", RUNTIME, ""),
    ("St14overflow_error", RUNTIME, ""),
    ("St15underflow_error", RUNTIME, ""),
    (STREAM_FAILURE, RUNTIME, ""),
];

/// A row for the constructors of each class that holds a message.
macro_rules! rows {
    ($($class:literal $mangled:literal)*; $($other:expr,)*) => {
        &[$((concat!($class, "::", $class), 1, |process, [this, from, ..]| construct_from(process, this, $mangled, from)),)* $($other,)*]
    };
}

const DESTRUCTORS: &str = "exception::~exception bad_alloc::~bad_alloc bad_cast::~bad_cast logic_error::~logic_error \
    domain_error::~domain_error invalid_argument::~invalid_argument length_error::~length_error \
    out_of_range::~out_of_range runtime_error::~runtime_error range_error::~range_error overflow_error::~overflow_error \
    underflow_error::~underflow_error";

pub const FUNCTIONS: &[Row] = rows![
    "logic_error" "St11logic_error" "domain_error" "St12domain_error" "invalid_argument" "St16invalid_argument"
    "length_error" "St12length_error" "out_of_range" "St12out_of_range" "runtime_error" "St13runtime_error"
    "range_error" "St11range_error" "overflow_error" "St14overflow_error" "underflow_error" "St15underflow_error";
    (DESTRUCTORS, 1, |_, _| Some(0)),
    ("logic_error::what runtime_error::what", 1, |process, [this, ..]| process.field(this, 1)),
    ("exception::what bad_alloc::what bad_cast::what", 1, |process, [this, ..]| {
        let whole = dynamic_type(process, this)?;
        let names: Vec<Vec<u8>> = parts(process, whole)?.into_iter().map_while(|(class, _)| name_of(process, class)).collect();
        let says = |name: &Vec<u8>| STANDARD.iter().find(|(own, _, text)| own.as_bytes() == name && !text.is_empty());
        process.allocate_string(names.iter().find_map(says)?.2.as_bytes())
    }),
    ("__dynamic_cast", 3, |process, [this, _, wanted, ..]| {
        let whole = dynamic_type(process, this)?;
        Some(part_of_type(process, whole, wanted)?.unwrap_or(0))
    }),
];

pub fn is_standard(class: &str) -> bool {
    STANDARD.iter().any(|&(own, ..)| own == class)
}

/// The words of a `std::type_info` for a class of the library, or for a built-in type.
pub fn description(process: &mut Process, class: &str) -> Option<Vec<u64>> {
    let name = process.allocate_string(class.as_bytes())?;
    match STANDARD.iter().find(|&&(own, base, _)| own == class && !base.is_empty()) {
        Some((_, base, _)) => {
            Some(vec![object(process, ONE_BASE)? + 2 * process.word(), name, object(process, &format!("_ZTI{base}"))?])
        }
        None => Some(vec![0, name]),
    }
}

pub fn virtual_table(process: &mut Process, class: &str) -> Option<Vec<u64>> {
    let holds_message = STANDARD.iter().any(|&(own, _, text)| own == class && text.is_empty());
    let what = process.function_address(if holds_message { "runtime_error::what" } else { "exception::what" })?;
    let destructor = process.function_address("exception::~exception")?;
    Some(vec![0, object(process, &format!("_ZTI{class}"))?, destructor, destructor, what])
}

pub fn construct(process: &mut Process, this: u64, class: &str, message: &[u8]) -> Option<u64> {
    let words = [object(process, &format!("_ZTV{class}"))? + 2 * process.word(), process.allocate_string(message)?];
    process.store_words(this, &words).map(|()| this)
}

/// From text, a string or another exception.
fn construct_from(process: &mut Process, this: u64, class: &str, from: u64) -> Option<u64> {
    let text = match process.cxx.signature.last() {
        Kind::Text => from,
        Kind::String => process.load_word(from)?,
        _ => process.field(from, 1)?,
    };
    let message = process.string(text, u64::MAX)?;
    construct(process, this, class, &message)
}

/// The mangled name in a type's description.
pub fn name_of(process: &mut Process, class: u64) -> Option<Vec<u8>> {
    let name = process.field(class, 1)?;
    process.string(name, u64::MAX)
}

/// The type of the whole object that `this` is part of, and its address.
fn dynamic_type(process: &mut Process, this: u64) -> Option<(u64, u64)> {
    let table = process.load_word(this)?.wrapping_sub(2 * process.word());
    Some((process.field(table, 1)?, this.wrapping_add_signed(signed(process.load_word(table)?, process.abi.bits))))
}

/// An object and its public bases, each as its type and address.
fn parts(process: &mut Process, whole: (u64, u64)) -> Option<Vec<(u64, u64)>> {
    const VIRTUAL: i64 = 1;
    const PUBLIC: i64 = 2;
    let (word, bits) = (process.word(), process.abi.bits);
    let (one_base, many_bases) = (object(process, ONE_BASE)? + 2 * word, object(process, MANY_BASES)? + 2 * word);
    let (mut parts, mut next) = (vec![whole], 0);
    while let Some(&(class, address)) = parts.get(next) {
        next = Some(next + 1).filter(|&next| next < MOST_PARTS)?;
        let table = process.load_word(class)?;
        if table == one_base {
            parts.push((process.field(class, 2)?, address));
        }
        let count = if table == many_bases { process.load(class + 2 * word + 4, 2)? } else { 0 };
        for entry in (0..count).map(|index| class + 2 * word + 8 + 2 * word * index) {
            let place = signed(process.field(entry, 1)?, bits);
            let mut offset = place >> 8;
            if place & VIRTUAL != 0 {
                let table = process.load_word(address)?;
                offset = signed(process.load_word(table.wrapping_add_signed(offset))?, bits);
            }
            if place & PUBLIC != 0 {
                parts.push((process.load_word(entry)?, address.wrapping_add_signed(offset)));
            }
        }
    }
    Some(parts)
}

/// The address of the part of an object that has the type `wanted`, if there is one.
pub fn part_of_type(process: &mut Process, whole: (u64, u64), wanted: u64) -> Option<Option<u64>> {
    let name = name_of(process, wanted)?;
    // A star marks a type that is local to its file, and so is the same only as itself.
    let all = parts(process, whole)?;
    let mut is_wanted =
        |class: u64| class == wanted || !name.starts_with(b"*") && name_of(process, class).as_ref() == Some(&name);
    Some(all.into_iter().find(|&(class, _)| is_wanted(class)).map(|(_, address)| address))
}
