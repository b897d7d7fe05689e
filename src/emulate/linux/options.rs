//! `getopt` and `getopt_long`. A command line with an option after an operand, which GNU reorders, is declined.

use crate::emulate::{Guest, Process, Row, Static};

const DONE: u64 = u64::MAX;
const UNKNOWN: u64 = b'?' as u64;

pub const FUNCTIONS: &[Row] = &[
    ("getopt __posix_getopt", 3, |process, [count, list, letters, ..]| next(process, [count, list, letters, 0, 0])),
    ("getopt_long", 5, |process, [count, list, letters, names, found, ..]| {
        next(process, [count, list, letters, names, found])
    }),
];

fn variable(process: &mut Process, name: &str, otherwise: Static) -> u64 {
    let imported = process.memory().image().import_named(name).map(|import| import.address);
    imported.unwrap_or(process.address_of(otherwise))
}

fn next(process: &mut Process, [count, list, letters, names, found]: [u64; 5]) -> Option<u64> {
    let index_at = variable(process, "optind", Static::OptionIndex);
    let [value_at, letter_at] = ["optarg", "optopt"].map(|name| variable(process, name, Static::Scratch));
    let (count, index) = (u64::from(count as u32), process.load(index_at, 4)?.max(1));
    let rest: Vec<u64> = (index..count).map(|index| process.field(list, index)).collect::<Option<_>>()?;
    let words: Vec<Vec<u8>> = rest.iter().map(|&word| process.string(word, u64::MAX)).collect::<Option<_>>()?;
    let is_option = |word: &Vec<u8>| word.len() > 1 && word[0] == b'-';
    process.store_word(value_at, 0)?;
    let word = match words.first() {
        Some(word) if word == b"--" => return process.store(index_at, 4, index + 1).map(|()| DONE),
        Some(word) if is_option(word) => word,
        _ => return (!words.iter().any(is_option)).then_some(DONE),
    };

    // How the option takes a value (0 not, 1 always, 2 only if attached), what it gives, and where an attached one is.
    let (takes, result, attached) = if let Some(text) = word.strip_prefix(b"--").filter(|_| names != 0) {
        let name = text.split(|&byte| byte == b'=').next()?;
        let (takes, result) = long_option(process, names, name, found)?;
        (takes, result, (name.len() < text.len()).then_some(3 + name.len() as u64))
    } else {
        let offset = std::mem::take(&mut process.linux.option_offset).max(1);
        let (letter, letters) = (*word.get(offset as usize)?, process.string(letters, u64::MAX)?);
        let place = letters.iter().position(|&own| own == letter && letter != b':');
        let takes = place.map_or(0, |place| letters[place + 1..].iter().take_while(|&&own| own == b':').count() as u64);
        let (result, attached) =
            (place.map_or(UNKNOWN, |_| letter.into()), Some(offset + 1).filter(|&at| at < word.len() as u64));
        process.store(letter_at, 4, letter.into())?;
        if let (0, Some(offset)) = (takes, attached) {
            process.linux.option_offset = offset;
            return Some(result);
        }
        (takes, result, attached)
    };
    let (value, used, result) = match (takes, attached, rest.get(1)) {
        (1.., Some(offset), _) => (rest[0] + offset, 1, result),
        (1, None, Some(&next)) => (next, 2, result),
        (1, None, None) => (0, 1, if process.load(letters, 1)? == u64::from(b':') { b':'.into() } else { UNKNOWN }),
        _ => (0, 1, result),
    };
    process.store_word(value_at, value)?;
    process.store(index_at, 4, index + used).map(|()| result)
}

/// Whether it takes a value, and what it gives. A name may be cut short.
fn long_option(process: &mut Process, table: u64, name: &[u8], found: u64) -> Option<(u64, u64)> {
    let mut matching = Vec::new();
    for index in 0.. {
        let text @ 1.. = process.field(table, 4 * index)? else { break };
        match process.string(text, u64::MAX)? {
            own if own == name => {
                matching = vec![index];
                break;
            }
            own => matching.extend(own.starts_with(name).then_some(index)),
        }
    }
    let [index] = matching[..] else { return Some((0, UNKNOWN)) };
    let [takes, flag, value] = [1, 2, 3].map(|field| process.field(table, 4 * index + field));
    process.give(found, 4, index)?;
    process.give(flag?, 4, value?)?;
    Some((takes? & 3, if flag? == 0 { value? } else { 0 }))
}
