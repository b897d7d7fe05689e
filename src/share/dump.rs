//! Dumps with an address on each line: `xxd`, `hexdump`, `objdump -s`, and the hex views of debuggers.

use super::paste::{Reading, hex_pairs};
use crate::parse_address;

/// The most bytes that `*` lines may expand a dump to.
const LARGEST_DUMP: u64 = 64 << 20;
/// The most groups on a line that a column of text may follow: `xxd -c` goes no further.
const WIDEST_LINE: usize = 256;

/// The first address and the bytes, if these lines are a dump.
pub fn read(lines: &[&str]) -> Option<Reading<(u64, Vec<u8>)>> {
    if let Some(plain) = without_gdb_marks(lines) {
        return plain
            .map_or_else(|cause| Some(Err(cause)), |plain| read(&Vec::from_iter(plain.iter().map(String::as_str))));
    }
    // A prompt or a title may come first. Bare hex may not, or bytes would be lost.
    let first = lines.iter().position(|line| starts_dump(line))?;
    let is_hex = |line: &&str| !line.trim().is_empty() && line.split_whitespace().all(|word| hex_pairs(word).is_some());
    let has_address = |line: &&str| {
        split_address(line).is_some_and(|(_, label, rest)| {
            label.ends_with(':') && hex_pairs(rest.split_whitespace().next().unwrap_or("?")).is_some()
        })
    };
    let first = lines[..first].iter().position(has_address).unwrap_or(first);
    (!lines[..first].iter().any(is_hex)).then(|| read_from(lines, first))
}

/// gdb's `x` writes `0x401106 <f>: 0x85 0xf6`. Gives such lines as `xxd` would write them, if there are any.
fn without_gdb_marks(lines: &[&str]) -> Option<Reading<Vec<String>>> {
    let plain = |line: &str| {
        let (address, rest) = super::disassembly::split_address(line).filter(|_| line.contains(':'))?;
        let groups: Vec<&str> = rest.split_whitespace().map(|word| word.strip_prefix("0x")).collect::<Option<_>>()?;
        (!groups.is_empty()).then(|| match groups.iter().find(|group| group.len() != 2) {
            Some(group) => Err(format!("`0x{group:.20}` is not one byte; in gdb, use x/xb")),
            None => Ok(format!("{address:08x}: {}", groups.join(" "))),
        })
    };
    let all = || lines.iter().map(|line| plain(line).unwrap_or_else(|| Ok(line.to_string()))).collect();
    lines.iter().any(|line| plain(line).is_some()).then(all)
}

fn split_address(line: &str) -> Option<(u64, &str, &str)> {
    let line = line.trim();
    let (label, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Some((parse_address(label)?, label, rest))
}

/// An address is told from data by its colon, by being longer than the groups that follow, or by a column of text.
fn starts_dump(line: &str) -> bool {
    split_address(line).is_some_and(|(_, label, rest)| {
        let Some(group) = rest.split_whitespace().next().filter(|group| hex_pairs(group).is_some()) else {
            return false;
        };
        let is_set_apart = group.len() == 2 && (rest.starts_with([' ', '\t']) || label.starts_with('0'));
        label.ends_with(':') && (label.len() > 3 || rest.contains('\t'))
            || label.len() >= 6 && is_set_apart
            || is_word_dump(label, group)
            || label.len() >= 4 && has_text_column(rest)
    })
}

fn has_text_column(line: &str) -> bool {
    line.trim().split_once("  ").is_some_and(|(groups, text)| {
        hex_pairs(&groups.replace(' ', "")).is_some_and(|row| text.trim().len() == row.len() && shows(text, &row))
    })
}

/// `hexdump` with no option prints seven-digit offsets and little-endian pairs.
fn is_word_dump(label: &str, group: &str) -> bool {
    label.len() == 7 && !label.ends_with(':') && group.len() == 4
}

fn read_from(lines: &[&str], first: usize) -> Reading<(u64, Vec<u8>)> {
    let (mut start, mut bytes, mut row, mut repeats, mut padded) = (None, Vec::new(), Vec::new(), false, false);
    for (line, number) in lines.iter().zip(1..).skip(first) {
        let line = line.trim();
        repeats |= line == "*";
        // `objdump` names each function on a line of its own.
        if matches!(line, "" | "*") || line.ends_with(">:") {
            continue;
        }
        let Some((address, label, rest)) = split_address(line) else {
            if lines[number..].iter().any(|line| starts_dump(line)) {
                return Err(format!("line {number} is inside a dump but has no address"));
            }
            break;
        };
        let (start, length) = (*start.get_or_insert(address), bytes.len() as u64);
        match address.checked_sub(start) {
            Some(offset) if offset == length => {}
            Some(offset) if repeats && offset > LARGEST_DUMP => {
                return Err(format!("line {number} takes the dump past the limit of {LARGEST_DUMP} bytes"));
            }
            Some(offset) if repeats && offset > length => {
                bytes.extend(row.iter().cycle().take((offset - length) as usize));
            }
            Some(offset) if padded && offset + 1 == length => bytes.truncate(offset as usize),
            _ => {
                let expected = start.wrapping_add(length);
                return Err(format!("line {number} is at {address:#x}, but the line before ends at {expected:#x}"));
            }
        }
        row = read_row(rest).map_err(|cause| format!("line {number} {cause}"))?;
        padded = is_word_dump(label, rest.split_whitespace().next().unwrap_or(""));
        if padded {
            row.chunks_mut(2).for_each(<[u8]>::reverse);
        }
        bytes.extend(&row);
        repeats = false;
    }
    if repeats { Err("it ends in `*`, so its length is unknown".into()) } else { Ok((start.unwrap_or(0), bytes)) }
}

/// The bytes of one line, without the text that follows them. That text may itself look like hex.
fn read_row(line: &str) -> Reading<Vec<u8>> {
    // `objdump` puts a tab before the mnemonic.
    let mut rest = line.trim().split('\t').next().unwrap_or("");
    let (mut row, mut widest_group) = (Vec::new(), 0);
    while !rest.is_empty() {
        let (word, after) = rest.split_once(' ').unwrap_or((rest, ""));
        // WinDbg joins the two halves of a line with a dash.
        let Some(group) = hex_pairs(&word.replacen('-', "", 1)).filter(|group| !group.is_empty()) else { break };
        widest_group = widest_group.max(if word.contains('-') { 1 } else { group.len() });
        row.extend(group);
        rest = after.trim_start();
        if after.starts_with(' ') && row.len() <= WIDEST_LINE && shows(rest, &row) {
            return Ok(row);
        }
    }
    if rest.is_empty() || shows(rest, &row) {
        Ok(row)
    } else if widest_group > 1 {
        Err("has hex that disagrees with its text, as when words are little-endian; dump single bytes".into())
    } else if line[..line.rfind(rest).unwrap_or(0)].ends_with("  ") {
        Ok(row)
    } else {
        Err(format!("has `{rest:.12}` where a byte should be"))
    }
}

/// Whether `text` is these bytes as characters. Tools differ in how they show all but letters and digits.
pub fn shows(text: &str, row: &[u8]) -> bool {
    text.bytes().filter(u8::is_ascii_alphanumeric).eq(row.iter().copied().filter(u8::is_ascii_alphanumeric))
}
