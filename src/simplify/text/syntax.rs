//! Reads a C-style expression into postfix order, with no recursion.

use crate::ir::Op;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    Number(u64),
    Name(&'a str),
    /// An operator or function, and how many operands it takes. The conditional operator is `?`.
    Apply(&'a str, usize),
}

/// What is wrong, at which byte.
pub struct Fault {
    pub at: usize,
    pub cause: String,
}

pub fn fault<T>(at: usize, cause: impl Into<String>) -> Result<T, Fault> {
    Err(Fault { at, cause: cause.into() })
}

/// The spelling of each operation that has one.
#[rustfmt::skip]
pub const SPELLINGS: [(&str, Op); 31] = {
    use Op::*;
    [
        ("+", Add), ("-", Sub), ("*", Mul), ("/", UDiv), ("%", URem), ("&", And), ("|", Or), ("^", Xor), ("~", Not),
        ("-", Neg), ("<<", Shl), (">>", LShr), ("==", Eq), ("!=", Ne), ("<", Ult), ("<=", Ule), ("?", Select),
        ("sar", AShr), ("rotl", RotL), ("rotr", RotR), ("sdiv", SDiv), ("srem", SRem), ("slt", Slt), ("sle", Sle),
        ("umulh", UMulHigh), ("smulh", SMulHigh), ("popcount", PopCount), ("clz", LeadingZeros),
        ("ctz", TrailingZeros), ("bswap", ByteSwap), ("!", Not),
    ]
};

pub fn operation(name: &str, operands: usize) -> Option<Op> {
    SPELLINGS.iter().find(|(spelling, op)| *spelling == name && op.arity() == operands).map(|&(_, op)| op)
}

/// Binary operators and how tightly they bind, each before any that it starts with.
#[rustfmt::skip]
const BINARY: [(&str, u8); 19] = [
    ("**", 13), ("<<", 9), (">>", 9), ("<=", 8), (">=", 8), ("==", 7), ("!=", 7), ("&&", 3), ("||", 2),
    ("*", 11), ("/", 11), ("%", 11), ("+", 10), ("-", 10), ("<", 8), (">", 8), ("&", 6), ("^", 5), ("|", 4),
];
const UNARY: u8 = 12;
const CONDITIONAL: u8 = 1;

/// Something begun, whose operands are still being read.
enum Open<'a> {
    Operator { name: &'a str, operands: usize, binding: u8 },
    Parenthesis,
    Call { name: &'a str, operands: usize },
    Question,
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    open: Vec<(Open<'a>, usize)>,
    items: Vec<(Item<'a>, usize)>,
}

/// The items of `text`, each after its operands and with the byte where it stands.
pub fn parse(text: &str) -> Result<Vec<(Item<'_>, usize)>, Fault> {
    let mut parser = Parser { text, at: 0, open: Vec::new(), items: Vec::new() };
    loop {
        parser.operand()?;
        if !parser.operator()? {
            return Ok(parser.items);
        }
    }
}

/// Also the invisible marks that come along with pasted text.
pub fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}')
}

impl<'a> Parser<'a> {
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start_matches(is_blank);
        self.at = self.text.len() - rest.len();
        rest
    }

    fn expected<T>(&mut self, what: &str) -> Result<T, Fault> {
        let found = self.rest().chars().next().map_or("the end of the line".into(), |found| format!("{found:?}"));
        fault(self.at, format!("expected {what}, found {found}"))
    }

    /// Reads up to the end of the next number or variable.
    fn operand(&mut self) -> Result<(), Fault> {
        loop {
            let (rest, start) = (self.rest(), self.at);
            let word = &rest[..rest.find(|character| !is_in_word(character)).unwrap_or(rest.len())];
            self.at += word.len();
            let open = match rest.chars().next() {
                Some('(') => Open::Parenthesis,
                Some('+' | '-' | '~' | '!') => Open::Operator { name: &rest[..1], operands: 1, binding: UNARY },
                _ if word.is_empty() => return self.expected("a number, a variable or '('"),
                Some(first) if first.is_numeric() => {
                    self.items.push((Item::Number(number(word, start)?), start));
                    return Ok(());
                }
                _ if self.rest().starts_with('(') => Open::Call { name: word, operands: 1 },
                _ => {
                    // A decompiler's `a[3]` or `s.field` is one variable.
                    self.at = start + word.len() + selectors(&rest[word.len()..]);
                    self.items.push((Item::Name(&self.text[start..self.at]), start));
                    return Ok(());
                }
            };
            self.open.push((open, start));
            self.at += 1;
        }
    }

    /// Finishes the operators that bind at least this tightly.
    fn close(&mut self, tightness: u8) {
        while let Some(&(Open::Operator { name, operands, binding }, at)) = self.open.last()
            && binding >= tightness
        {
            self.items.push((Item::Apply(name, operands), at));
            self.open.pop();
        }
    }

    /// Reads up to the next operand. False at the end of the text.
    fn operator(&mut self) -> Result<bool, Fault> {
        loop {
            let (rest, start) = (self.rest(), self.at);
            if let Some(&(name, binding)) = BINARY.iter().find(|(name, _)| rest.starts_with(name)) {
                self.close(binding + u8::from(name == "**"));
                self.open.push((Open::Operator { name, operands: 2, binding }, start));
                self.at += name.len();
                return Ok(true);
            }
            let next = rest.chars().next();
            self.close(CONDITIONAL + u8::from(next == Some('?')));
            let closed = if next == Some('?') { None } else { self.open.pop() };
            match (next, closed) {
                (Some('?'), _) => self.open.push((Open::Question, start)),
                (Some(':'), Some((Open::Question, at))) => {
                    self.open.push((Open::Operator { name: "?", operands: 3, binding: CONDITIONAL }, at));
                }
                (Some(','), Some((Open::Call { name, operands }, at))) => {
                    self.open.push((Open::Call { name, operands: operands + 1 }, at));
                }
                (Some(')'), Some((Open::Call { name, operands }, at))) => {
                    self.items.push((Item::Apply(name, operands), at))
                }
                (Some(')'), Some((Open::Parenthesis, _))) => {}
                (None | Some(')'), Some((Open::Question, at))) => return fault(at, "this '?' has no ':'"),
                (Some(')'), None) => return fault(start, "this ')' closes nothing"),
                (None, Some((_, at))) => return fault(at, "this '(' is never closed"),
                (None, None) => return Ok(false),
                _ => return self.expected("an operator"),
            }
            self.at += 1;
            if next != Some(')') {
                return Ok(true);
            }
        }
    }
}

/// The length of the subscripts and member names that `text` starts with.
fn selectors(text: &str) -> usize {
    let mut rest = text;
    while let Some(inside) = ["[", ".", "->"].into_iter().find_map(|opening| rest.strip_prefix(opening)) {
        let after = inside.trim_start_matches(is_in_word);
        match if rest.starts_with('[') { after.strip_prefix(']') } else { Some(after) } {
            Some(next) if after.len() < inside.len() => rest = next,
            _ => break,
        }
    }
    text.len() - rest.len()
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn number(word: &str, at: usize) -> Result<u64, Fault> {
    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => (&digits[2..], 2),
        [b'0', b'0'..=b'9', ..] => return fault(at, "a leading 0 could mean octal or decimal: remove it, or use 0x"),
        _ => (digits, 10),
    };
    u64::from_str_radix(digits, radix).or_else(|error| match error.kind() {
        std::num::IntErrorKind::PosOverflow => fault(at, "this number does not fit in 64 bits"),
        _ => fault(at, "not a decimal, 0x or 0b number"),
    })
}
