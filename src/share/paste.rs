//! Text that people copy, back to the bytes that it shows.

use super::{directives, disassembly, dump, mode};
use crate::Error;
use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

/// Bytes read from text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pasted {
    /// At least one.
    pub bytes: Vec<u8>,
    /// Where a dump says that they start.
    pub address: Option<u64>,
    /// 32 or 64, if the text or the code shows which.
    pub bits: Option<u8>,
    /// What the text was read as, such as `hex` or `base64`.
    pub notation: &'static str,
}

/// Why text cannot be read, as the end of a sentence.
pub type Reading<T> = Result<T, String>;

/// Reads hex, `\x` escapes, an array, `db` lines, a hex dump, a disassembler's listing, or base64.
///
/// ```
/// assert_eq!(unvirt::parse_pasted(r#"b"\x48\x89\xf8""#)?.bytes, [0x48, 0x89, 0xf8]);
/// # Ok::<(), unvirt::Error>(())
/// ```
pub fn parse_pasted(text: &str) -> Result<Pasted, Error> {
    let text = text.replace(['\u{feff}', '\u{200b}'], "").replace(['“', '”'], "\"").replace(['‘', '’'], "'");
    let text = text.replace("\r\n", "\n").replace(['\u{a0}', '\u{202f}'], " ");
    // The fences of a Markdown block become blank lines, so that line numbers stay true.
    let lines: Vec<_> = text.split(['\n', '\r']).map(|line| if line.starts_with("```") { "" } else { line }).collect();
    let read = || {
        let pasted = |notation, address, bytes: Vec<u8>, rows: &[_]| {
            let bits = mode::of_listing(&lines, rows).or_else(|| mode::of_code(&bytes));
            Pasted { bytes, address, bits, notation }
        };
        if let Some(directives) = directives::read(&lines) {
            return directives.map(|(address, bytes)| pasted("assembler data", address, bytes, &[]));
        }
        if let Some(listing) = disassembly::read(&lines) {
            return listing.map(|it| pasted("a disassembly", Some(it.rows[0].address), it.bytes, &it.rows));
        }
        if let Some(dump) = dump::read(&lines) {
            return dump.map(|(address, bytes)| pasted("a hex dump", Some(address), bytes, &[]));
        }
        if lines.iter().any(|line| line.starts_with("Dump of assembler code")) {
            return Err("the listing shows no bytes; in gdb, use disassemble /r".into());
        }
        let text = lines.join("\n");
        let text = text.trim().trim_matches('`');
        let (notation, bytes) = match base64_digits(text) {
            Some(digits) => ("base64", base64(&digits)?),
            None => source_code(text)?,
        };
        Ok(pasted(notation, None, bytes, &[]))
    };
    match read() {
        Ok(pasted) if pasted.bytes.is_empty() => Err(Error::Paste("it holds no bytes".into())),
        result => result.map_err(Error::Paste),
    }
}

/// The digits, if the text is base64 and not hex with a slip in it.
fn base64_digits(text: &str) -> Option<String> {
    let labelled = text.split_once(";base64,").map(|(_, digits)| digits);
    let lines = labelled.unwrap_or(text).trim_matches(['"', '\'']).lines();
    let digits = lines.map(str::trim).collect::<String>();
    let has = |test: fn(char) -> bool| digits.chars().any(test);
    let is_base64 = !has(|c| !c.is_ascii_alphanumeric() && !"+/=-_".contains(c))
        && has(|c| !c.is_ascii_hexdigit() && !"xXhH-_".contains(c))
        && (has(|c| "+/=".contains(c)) || has(|c| c.is_uppercase()) && has(|c| c.is_lowercase() && c != 'x'));
    (is_base64 || labelled.is_some()).then(|| digits.replace('-', "+").replace('_', "/"))
}

fn base64(digits: &str) -> Reading<Vec<u8>> {
    let config = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let decoded = GeneralPurpose::new(&STANDARD, config).decode(digits);
    decoded.map_err(|_| "it is not hex, and as base64 it is cut short or damaged".into())
}

fn source_code(text: &str) -> Reading<(&'static str, Vec<u8>)> {
    let (code, literals) = split_literals(text)?;
    if literals.iter().any(|literal| literal.contains('\\')) {
        return Ok(("an escaped string", unescape(&literals)?));
    }
    if !literals.is_empty() {
        let digits = literals.join("\n");
        return Ok(match base64_digits(&digits) {
            Some(digits) => ("base64", base64(&digits)?),
            None => ("hex", hex(&digits)?),
        });
    }
    if code.contains("\\x") {
        return Ok(("an escaped string", unescape(&code.split_whitespace().collect::<Vec<_>>())?));
    }
    // The last bracket to open holds the elements: those before it belong to the declaration.
    match code.rfind('{').or_else(|| code.rfind('[')).map(|start| &code[start + 1..]) {
        Some(rest) => {
            let (elements, _) = rest.split_once(['}', ']']).ok_or("the array has no closing bracket")?;
            if code.matches('{').count() > 1 {
                Err("it has several arrays; paste one".into())
            } else if elements.contains(',') {
                Ok(("an array", array(elements)?))
            } else {
                Ok(("hex", hex(elements)?))
            }
        }
        None if code.contains(',') && !code.contains(char::is_alphabetic) => {
            Err("these numbers could be decimal or hex; put them in { } for decimal, or drop the commas for hex".into())
        }
        None => Ok(("hex", hex(&code)?)),
    }
}

/// The code with neither comments nor strings, and the insides of its strings.
fn split_literals(mut text: &str) -> Reading<(String, Vec<&str>)> {
    let (mut code, mut literals) = (String::new(), Vec::new());
    while let Some(first) = text.chars().next() {
        if text.starts_with("//") || first == '#' {
            text = text.trim_start_matches(|c| c != '\n');
        } else if let Some(comment) = text.strip_prefix("/*") {
            text = comment.split_once("*/").ok_or("a comment is not closed")?.1;
            code.push(' ');
        } else if let Some(inside) = text.strip_prefix(['"', '\'']) {
            let mut escaped = false;
            let end = inside.find(|c| {
                let closes = c == first && !escaped;
                escaped = c == '\\' && !escaped;
                closes
            });
            let end = end.ok_or("a string has no closing quote")?;
            literals.push(&inside[..end]);
            text = &inside[end + 1..];
        } else {
            code.push(first);
            text = &text[first.len_utf8()..];
        }
    }
    Ok((code, literals))
}

pub fn unescape(literals: &[&str]) -> Reading<Vec<u8>> {
    let mut bytes = Vec::new();
    for literal in literals {
        if let Some(other) = literal.chars().find(|c| !c.is_ascii()) {
            return Err(format!("{other:?} is not one byte; write it as \\x and two hex digits"));
        }
        let mut rest = *literal;
        while let Some((plain, escape)) = rest.split_once('\\') {
            bytes.extend(plain.bytes());
            let octal_digits = escape.bytes().take(3).take_while(|digit| (b'0'..b'8').contains(digit)).count();
            let (byte, length) = match escape.bytes().next() {
                Some(b'\n') => {
                    rest = &escape[1..];
                    continue;
                }
                Some(b'x') => (escape.get(1..3).and_then(hex_pairs).map(|pair| pair[0]), 3),
                Some(b'0'..b'8') => (u8::from_str_radix(&escape[..octal_digits], 8).ok(), octal_digits),
                letter => {
                    let position = b"abtnvfr\\'\"?".iter().position(|known| Some(*known) == letter);
                    (position.map(|index| b"\x07\x08\t\n\x0b\x0c\r\\'\"?"[index]), 1)
                }
            };
            bytes.push(byte.ok_or_else(|| format!("`\\{escape:.3}` is not the escape of a byte"))?);
            rest = &escape[length..];
        }
        bytes.extend(rest.bytes());
    }
    Ok(bytes)
}

/// Elements as C, Java, Python or Rust write them: decimal unless marked, and perhaps signed.
fn array(elements: &str) -> Reading<Vec<u8>> {
    let elements = elements.trim().trim_end_matches(',').split(',').map(str::trim);
    let byte = |element: &str| {
        let after_cast = element.rsplit(')').next()?.trim().to_ascii_lowercase();
        let number = after_cast.trim_end_matches("u8").trim_end_matches(['u', '_']);
        let value = match (number.strip_prefix("0x"), number.strip_prefix('0')) {
            (Some(digits), _) if digits.len() > 2 => None,
            (Some(digits), _) => i16::from_str_radix(digits, 16).ok(),
            (None, Some(digits)) if !digits.is_empty() => i16::from_str_radix(digits, 8).ok(),
            _ => number.parse().ok(),
        };
        value.filter(|value| (-128..256).contains(value)).map(|value| value as u8)
    };
    elements.map(|element| byte(element).ok_or_else(|| format!("`{element:.20}` in the array is not a byte"))).collect()
}

fn hex(text: &str) -> Reading<Vec<u8>> {
    let words: Vec<_> =
        text.split(|c: char| c.is_whitespace() || ",;:-".contains(c)).filter(|w| !w.is_empty()).collect();
    let mut bytes = Vec::new();
    for word in &words {
        let lower = word.to_ascii_lowercase();
        let marked = lower.strip_prefix("0x").or(lower.strip_suffix('h'));
        let digits = marked.unwrap_or(&lower).replace("0x", "");
        if let Some(other) = digits.chars().find(|c| !c.is_ascii_hexdigit()) {
            return Err(format!("{other:?} in `{word:.20}` is not a hex digit"));
        }
        // Assemblers need a zero before a letter, as in `0C3h`.
        let is_one_byte = digits.len() <= 2 || digits.len() == 3 && lower.ends_with('h');
        match (marked, u8::from_str_radix(&digits, 16)) {
            (Some(_), Ok(byte)) if is_one_byte => bytes.push(byte),
            (Some(marked), _) if words.len() > 1 && !marked.contains("0x") => {
                return Err(format!("`{word:.20}` is not one byte, so the order of its bytes is unknown"));
            }
            _ => bytes.extend(hex_pairs(&digits).ok_or_else(|| format!("`{word:.20}` has an odd number of digits"))?),
        }
    }
    Ok(bytes)
}

pub fn hex_pairs(digits: &str) -> Option<Vec<u8>> {
    let digit = |digit: u8| char::from(digit).to_digit(16).map(|value| value as u8);
    digits.as_bytes().chunks(2).map(|pair| Some(digit(pair[0])? << 4 | digit(*pair.get(1)?)?)).collect()
}
