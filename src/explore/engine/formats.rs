//! What further arguments a constant `printf` or `scanf` format asks for.

use super::attempt::Engine;
use crate::ir::{Op, Value};
use crate::types::{Signature, System, Type};

const LONGEST_FORMAT: u64 = 4096;
/// How many choices deep a format is looked for.
const DEEPEST_CHOICE: u32 = 3;

/// One further argument, as the default promotions leave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Further {
    Word,
    /// An integer of 64 bits, which is two words in 32-bit code.
    Wide,
    Double,
    LongDouble,
}

impl Engine<'_> {
    /// `None` unless `last`, the last named argument, is a format whose text is known.
    pub(super) fn formatted_arguments(&mut self, signature: &Signature, last: Value) -> Option<Vec<Further>> {
        let name = &signature.name;
        let is_named = signature.parameters().last().is_some_and(|parameter| parameter.name == "format");
        if !(is_named || name.contains("printf") || name.contains("scanf")) {
            return None;
        }
        let unit = signature.parameter_types.last().and_then(Type::pointee)?.scalar()?.width(self.bits) / 8;
        self.read_format(last, unit, name.contains("scanf"), DEEPEST_CHOICE)
    }

    fn read_format(&mut self, format: Value, unit: u8, is_scan: bool, depth: u32) -> Option<Vec<Further>> {
        if let Some(node) = self.terms.as_op(format, Op::Select) {
            let mut arms = [1, 2].map(|arm| self.read_format(node[arm], unit, is_scan, depth.checked_sub(1)?));
            arms.sort_by_key(|arm| arm.as_ref().map(Vec::len));
            let [Some(shorter), Some(longer)] = arms else { return None };
            return longer.starts_with(&shorter).then_some(longer);
        }
        let is_windows = self.abi.system == System::Windows;
        let read = |text: &[u8]| if is_scan { scanned(text) } else { printed(text, is_windows) };
        if unit == 1 && self.request.program.is_some() {
            return read(&self.known_text(format)?);
        }
        // The program may have changed a writable format, but for raw code all memory is writable.
        let start = format.as_constant()?;
        self.image.segment_at(start).filter(|segment| segment.executable || !self.image.is_writable(start))?;
        let units = (0..LONGEST_FORMAT).map(|index| self.image.read(start + index * u64::from(unit), unit));
        let text: Option<Vec<u8>> =
            units.take_while(|&unit| unit != Some(0)).map(|unit| Some(u8::try_from(unit?).unwrap_or(b'?'))).collect();
        read(&text?)
    }
}

/// Reads a number and the `$` after it, which give an argument's position.
fn position(rest: &mut &[u8]) -> Option<usize> {
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let number: u8 = std::str::from_utf8(&rest[..digits]).ok()?.parse().ok()?;
    *rest = rest[digits..].strip_prefix(b"$")?;
    usize::from(number).checked_sub(1)
}

fn take<'a>(rest: &mut &'a [u8], bytes: &[u8]) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().take_while(|byte| bytes.contains(byte)).count());
    taken
}

fn place(arguments: &mut Vec<Further>, position: Option<usize>, argument: Further) {
    let index = position.unwrap_or(arguments.len());
    arguments.resize(arguments.len().max(index + 1), Further::Word);
    arguments[index] = argument;
}

fn printed(mut rest: &[u8], is_windows: bool) -> Option<Vec<Further>> {
    let mut arguments = Vec::new();
    while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
        rest = &rest[percent + 1..];
        let own = position(&mut rest);
        // Flags, the width and the precision. Either of the last two may be an argument.
        while take(&mut rest, b"0123456789.+-# '").len() + usize::from(rest.starts_with(b"*")) > 0 {
            if let Some(after) = rest.strip_prefix(b"*") {
                rest = after;
                place(&mut arguments, position(&mut rest), Further::Word);
            }
        }
        let size = take(&mut rest, b"hlLqjztIw2346");
        let argument = match rest.split_off_first()? {
            b'%' => continue,
            b'm' if !is_windows => continue,
            b'a' | b'e' | b'f' | b'g' | b'A' | b'E' | b'F' | b'G' if size == b"L" && !is_windows => Further::LongDouble,
            b'a' | b'e' | b'f' | b'g' | b'A' | b'E' | b'F' | b'G' => Further::Double,
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'b' | b'B' => match size {
                b"ll" | b"L" | b"q" | b"j" | b"I64" | b"w64" => Further::Wide,
                _ => Further::Word,
            },
            b'c' | b's' | b'p' | b'n' | b'C' | b'S' | b'Z' => Further::Word,
            _ => return None,
        };
        place(&mut arguments, own, argument);
    }
    Some(arguments)
}

fn scanned(mut rest: &[u8]) -> Option<Vec<Further>> {
    let mut arguments = Vec::new();
    while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
        rest = &rest[percent + 1..];
        let own = position(&mut rest);
        let is_skipped = take(&mut rest, b"0123456789*'mhlLqjztIw").contains(&b'*');
        let conversion = *rest.split_off_first()?;
        if conversion == b'[' {
            // The first member of a set may be the closing bracket.
            rest = rest.strip_prefix(b"^").unwrap_or(rest).get(1..)?;
            rest = &rest[rest.iter().position(|&byte| byte == b']')?..];
        }
        if conversion != b'%' && !is_skipped {
            place(&mut arguments, own, Further::Word);
        }
    }
    Some(arguments)
}

#[cfg(test)]
mod tests {
    use super::Further::*;
    use super::{printed, scanned};

    #[test]
    fn each_conversion_asks_for_its_arguments() {
        let print = |format: &str| printed(format.as_bytes(), false);
        assert_eq!(print("%m 100%% %-08d"), Some(vec![Word]));
        assert_eq!(print("%*.*s %llx %.3f %Lg %zu"), Some(vec![Word, Word, Word, Wide, Double, LongDouble, Word]));
        assert_eq!(print("%2$f %1$*3$lld"), Some(vec![Wide, Double, Word]));
        assert_eq!((print("%y"), print("50%")), (None, None));
        assert_eq!(printed(b"%I64d %I32d %ws", true), Some(vec![Wide, Word, Word]));
        assert_eq!(scanned(b"%*d %9[^]%d] %lf %ms%%"), Some(vec![Word; 3]));
    }
}
