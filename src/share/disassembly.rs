//! Listings with an instruction on each line: `objdump -d`, gdb, IDA, Ghidra, WinDbg, x64dbg, OllyDbg and radare2.
//!
//! They differ in ornament, and agree on the order: an address, bytes, then the instruction. No tool is recognised
//! by name. Each line's bytes must end where the next line begins, so a line cannot be lost unnoticed.

use super::paste::{Reading, hex_pairs};
use crate::parse_address;
use iced_x86::{Decoder, DecoderOptions};

const LONGEST_INSTRUCTION: usize = 15;
/// The most padding between two sections, or zeros behind `...`.
const WIDEST_GAP: u64 = 1 << 20;

/// One instruction.
pub struct Row<'a> {
    pub address: u64,
    pub bytes: Vec<u8>,
    pub text: &'a str,
    line_number: usize,
    /// The listing said that it leaves out zeros or padding before this.
    follows_gap: bool,
}

pub struct Listing<'a> {
    pub bytes: Vec<u8>,
    /// Never empty.
    pub rows: Vec<Row<'a>>,
}

/// `None` if these lines are no listing.
pub fn read<'a>(lines: &[&'a str]) -> Option<Reading<Listing<'a>>> {
    let rows = rows(lines);
    let is_instruction = |row: &&Row| {
        let mnemonic = row.text.split_whitespace().next().unwrap_or_default();
        let is_word = mnemonic.starts_with(char::is_alphabetic) && mnemonic.chars().all(char::is_alphanumeric);
        is_word && !super::dump::shows(row.text, &row.bytes) && (row.fits(32) || row.fits(64))
    };
    if 2 * rows.iter().filter(is_instruction).count() <= rows.len() {
        return None;
    }
    Some(joined(&rows).map(|bytes| Listing { bytes, rows }))
}

impl Row<'_> {
    /// Whether its bytes are exactly one instruction in this mode.
    pub fn fits(&self, bits: u32) -> bool {
        let decoded = Decoder::new(bits, &self.bytes, DecoderOptions::NONE).decode();
        !decoded.is_invalid() && decoded.len() == self.bytes.len()
    }
}

fn rows<'a>(lines: &[&'a str]) -> Vec<Row<'a>> {
    let (mut rows, mut follows_gap) = (Vec::<Row>::new(), false);
    for (line, line_number) in lines.iter().zip(1..) {
        follows_gap |= line.trim() == "..." || line.starts_with("Disassembly of section");
        let (address, (bytes, text)) = match split_address(line) {
            Some((address, rest)) => (Some(address), split_bytes(rest)),
            None => (None, split_bytes(line)),
        };
        // A long instruction runs on to the next line, where Ghidra gives no address and objdump no text.
        let runs_on = |last: &&mut Row| {
            let is_next = address.is_none_or(|at| at == last.address.wrapping_add(last.bytes.len() as u64));
            text.is_empty() && is_next && last.bytes.len() + bytes.len() <= LONGEST_INSTRUCTION
        };
        if let Some(last) = rows.last_mut().filter(runs_on) {
            last.bytes.extend(bytes);
        } else if let Some(address) = address.filter(|_| !bytes.is_empty()) {
            rows.push(Row { address, bytes, text, line_number, follows_gap: std::mem::take(&mut follows_gap) });
        }
    }
    rows
}

/// Skips what is drawn around the address: arrows, gdb's `=>` and `<f+2>:`, bars, and OllyDbg's marks.
pub fn split_address(line: &str) -> Option<(u64, &str)> {
    let is_ornament = |c: char| !c.is_alphanumeric() && !matches!(c, ';' | '#' | '"' | '\'');
    let line = line.trim_start_matches(is_ornament);
    let (label, rest) = line.split_once([' ', '\t', '|'])?;
    // IDA puts the section's name first.
    let digits = label.trim_end_matches(':').rsplit(':').next()?;
    let address =
        parse_address(digits).filter(|_| label.ends_with(':') || digits.len() >= 6 && !digits.contains('_'))?;
    let rest = rest.trim_start();
    let after_symbol = rest.strip_prefix('<').map_or(rest, |rest| rest.split_once(">:").map_or("", |(_, rest)| rest));
    Some((address, after_symbol.trim_start_matches(is_ornament)))
}

/// Groups of bytes are one space apart. Anything wider ends the column, so `fadd` is not read as two bytes.
fn split_bytes(text: &str) -> (Vec<u8>, &str) {
    let (mut bytes, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let (word, after) = rest.split_at(rest.find([' ', '\t', '|']).unwrap_or(rest.len()));
        // x64dbg sets prefixes apart with a colon.
        let Some(group) = hex_pairs(&word.replace(':', "")).filter(|_| !word.is_empty() && !word.ends_with(':')) else {
            break;
        };
        bytes.extend(group);
        rest = after.strip_prefix(' ').unwrap_or(after);
    }
    (bytes, rest.trim_start_matches([' ', '\t', '|']))
}

fn joined(rows: &[Row]) -> Reading<Vec<u8>> {
    let mut bytes = Vec::new();
    for Row { address, bytes: own, line_number, follows_gap, .. } in rows {
        let expected = rows[0].address.wrapping_add(bytes.len() as u64);
        match address.checked_sub(expected) {
            Some(gap) if gap == 0 || *follows_gap && gap.saturating_add(bytes.len() as u64) <= WIDEST_GAP => {
                bytes.resize(bytes.len() + gap as usize, 0);
            }
            _ => {
                return Err(format!(
                    "line {line_number} is at {address:#x}, but the bytes before it end at {expected:#x}: \
                     the listing must show every byte"
                ));
            }
        }
        bytes.extend(own);
    }
    // No later address shows whether the last line is whole.
    match rows.last().filter(|last| Decoder::new(64, &last.bytes, DecoderOptions::NONE).decode().is_invalid()) {
        Some(last) if !last.fits(32) => Err(format!("line {} does not show a whole instruction", last.line_number)),
        _ => Ok(bytes),
    }
}
