//! Bytes as an assembler's source lists them: `db 85h, 0F6h` and `.byte 0x85, 0xf6`.

use super::disassembly::split_address;
use super::paste::Reading;

/// The most that `dup` may expand the text to.
const MOST_BYTES: usize = 64 << 20;

/// The first address if there is one, and the bytes, if these lines are such directives.
pub fn read(lines: &[&str]) -> Option<Reading<(Option<u64>, Vec<u8>)>> {
    // `db` is also a byte in hex, so what follows it must be something that hex is not.
    let is_clear = |elements: &str| {
        let first = elements.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
        first.contains([',', 'x', 'h', '\'', '"']) || elements.contains("dup")
    };
    lines.iter().filter_map(|line| elements_of(line)).any(is_clear).then(|| read_all(lines))
}

/// What follows the directive, which may itself follow an address and a label.
fn elements_of(line: &str) -> Option<&str> {
    let mut rest = split_address(line).map_or(line, |(_, rest)| rest).trim();
    for _ in 0..2 {
        let (word, after) = rest.split_once(char::is_whitespace)?;
        rest = after.trim_start();
        if word.eq_ignore_ascii_case("db") || word == ".byte" {
            return Some(rest);
        }
        if word.starts_with([';', '#']) || word.len() == 2 && u8::from_str_radix(word, 16).is_ok() {
            break;
        }
    }
    None
}

fn read_all(lines: &[&str]) -> Reading<(Option<u64>, Vec<u8>)> {
    let (mut start, mut bytes) = (None, Vec::new());
    for (line, number) in lines.iter().zip(1..) {
        let address = split_address(line);
        let Some(mut rest) = elements_of(line) else {
            let code = line.split([';', '#']).next().unwrap_or_default();
            if code.split_whitespace().count() > 1 {
                return Err(format!("line {number} is not a `db` or `.byte`, as the others are"));
            }
            continue;
        };
        if let Some((address, _)) = address
            && address.checked_sub(*start.get_or_insert(address)) != Some(bytes.len() as u64)
        {
            return Err(format!("line {number} is at {address:#x}, which is not where the line before ends"));
        }
        while !rest.is_empty() && !rest.starts_with([';', '#']) {
            rest = element(rest, &mut bytes).map_err(|cause| format!("on line {number}, {cause}"))?;
            rest = rest.trim_start_matches([',', ' ', '\t']);
        }
    }
    Ok((start, bytes))
}

/// Reads one number, string or `3 dup(0)`, and gives what follows it.
fn element<'a>(text: &'a str, bytes: &mut Vec<u8>) -> Reading<&'a str> {
    if let Some(inside) = text.strip_prefix(['\'', '"']) {
        let (string, rest) = inside.split_once(&text[..1]).ok_or("a string has no closing quote")?;
        bytes.extend(string.bytes());
        return Ok(rest);
    }
    let (word, rest) = text.split_at(text.find([',', ';', '#']).unwrap_or(text.len()));
    let lower = word.to_ascii_lowercase();
    let (count, value) = lower.split_once("dup").unwrap_or(("1", &lower));
    let count = number(count)
        .and_then(|count| usize::try_from(count).ok())
        .filter(|&count| count <= MOST_BYTES - bytes.len().min(MOST_BYTES));
    let value = number(value.trim_matches([' ', '(', ')'])).filter(|value| (-128..256).contains(value));
    let (count, value) = count.zip(value).ok_or_else(|| format!("`{:.20}` is not a byte", word.trim()))?;
    bytes.resize(bytes.len() + count, value as u8);
    Ok(rest)
}

/// Decimal unless marked. A leading zero is refused, since it means octal to one assembler and nothing to another.
fn number(text: &str) -> Option<i64> {
    let text = text.trim();
    match text.strip_prefix("0x").or(text.strip_suffix('h')) {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok().filter(|value| !text.starts_with('0') || *value < 8),
    }
}
