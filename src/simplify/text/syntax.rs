//! Reads a C-style expression into postfix order, with no recursion.

use super::kinds::{Kind, suffix_width};
use super::words;
use crate::ir::Op;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    Number(u64),
    Name(&'a str),
    /// An operator or function, and how many operands it takes. The conditional operator is `?`.
    Apply(&'a str, usize),
    /// The bits of the operand from `low` up, as another type.
    Cast {
        low: u8,
        kind: Kind,
    },
    /// Gives the operand a name, and leaves no value.
    Define(&'a str),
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
/// Other spellings, with the operator that each is and the one of C that it binds like. They go before [`BINARY`].
#[rustfmt::skip]
const DIALECTS: [(&str, &str, &str); 31] = [
    ("<<<", "rotl", "<<"), ("a>>", "sar", ">>"), ("s>>", "sar", ">>"), ("u>>", "u>>", ">>"), ("s<=", "sle", "<"),
    ("s>=", "s>=", "<"), ("u<=", "u<=", "<"), ("u>=", "u>=", "<"), ("s<", "slt", "<"), ("s>", "s>", "<"),
    ("u<", "u<", "<"), ("u>", "u>", "<"), ("s/", "sdiv", "/"), ("u/", "u/", "/"), ("s%", "srem", "/"), ("u%", "u%", "/"),
    ("−", "-", "-"), ("–", "-", "-"), ("×", "*", "*"), ("·", "*", "*"), ("⋅", "*", "*"), ("∗", "*", "*"),
    ("∧", "&", "&"), ("∨", "|", "|"), ("⊕", "^", "^"), ("≪", "<<", "<<"), ("≫", ">>", ">>"), ("≤", "<=", "<"),
    ("≥", ">=", "<"), ("≠", "!=", "!="), ("÷", "/", "/"),
];
/// Miasm's comparisons. They are C's before a variable named `u` or `s`, unless an operand follows.
const MIASM: [(&str, &str); 4] = [("<=u ", "u<="), ("<=s ", "sle"), ("<u ", "u<"), ("<s ", "slt")];
#[rustfmt::skip]
const PREFIXES: [(char, &str); 8] =
    [('+', "+"), ('-', "-"), ('~', "~"), ('!', "!"), ('−', "-"), ('–', "-"), ('¬', "~"), ('∼', "~")];
/// What only Binary Ninja prints. In its lines, `x.d` is part of `x` and not a member.
const BINARY_NINJA: [&str; 8] = [".b(", ".w(", ".d(", ".q(", " u>> ", " u< ", " s>> ", " s< "];
const UNARY: u8 = 12;
const CONDITIONAL: u8 = 1;

/// Something begun, whose operands are still being read.
enum Open<'a> {
    Operator { name: &'a str, operands: usize, binding: u8 },
    Cast(Kind),
    Parenthesis,
    Call { name: &'a str, operands: usize },
    Question,
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    has_suffixes: bool,
    open: Vec<(Open<'a>, usize)>,
    items: Vec<(Item<'a>, usize)>,
}

/// The items of `text`, each after its operands and with the byte where it stands.
pub fn parse(text: &str) -> Result<Vec<(Item<'_>, usize)>, Fault> {
    let has_suffixes = text.contains(['.', '<', '>']) && BINARY_NINJA.iter().any(|sign| text.contains(sign));
    let mut parser = Parser { text, at: 0, has_suffixes, open: Vec::new(), items: Vec::new() };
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
            let (first, word) = (rest.chars().next().unwrap_or(' '), words::word(rest));
            let (open, length) = match first {
                '(' => self.cast(rest)?.unwrap_or((Open::Parenthesis, 1)),
                '{' => (Open::Call { name: "{", operands: 1 }, 1),
                _ if let Some(&(_, name)) = PREFIXES.iter().find(|(prefix, _)| *prefix == first) => {
                    (Open::Operator { name, operands: 1, binding: UNARY }, first.len_utf8())
                }
                _ if first.is_numeric() => return self.leaf(Item::Number(words::number(word, start)?), word.len()),
                _ if let Some((value, length)) = words::character(rest) => {
                    return self.leaf(Item::Number(value), length);
                }
                _ if let Some((name, length)) = call(rest) => (Open::Call { name, operands: 1 }, length),
                _ if let Some(length) = words::variable(rest, self.has_suffixes) => {
                    return self.leaf(Item::Name(&rest[..length]), length);
                }
                _ => return self.expected("a number, a variable or '('"),
            };
            self.open.push((open, start));
            self.at += length;
        }
    }

    fn leaf(&mut self, item: Item<'a>, length: usize) -> Result<(), Fault> {
        self.items.push((item, self.at));
        self.at += length;
        Ok(())
    }

    /// The cast that `rest` starts with, and its length.
    fn cast(&self, rest: &str) -> Result<Option<(Open<'a>, usize)>, Fault> {
        let Some((name, length)) = words::cast(rest) else { return Ok(None) };
        if name.ends_with('*') {
            return fault(self.at, "a cast to a pointer changes what + means: simplify the offset alone");
        }
        // A variable may be called `word` or `byte` too.
        let mut after = rest[length..].trim_start_matches(is_blank).chars();
        let is_operand = match after.next() {
            Some('-' | '+' | '*' | '&') => after.next().is_some_and(|next| !is_blank(next)),
            next => next.is_some_and(|next| words::is_in_word(next) || "(~!'@".contains(next)),
        };
        Ok(is_operand.then(|| Kind::named(name)).flatten().map(|kind| (Open::Cast(kind), length)))
    }

    /// Finishes the operators that bind at least this tightly.
    fn close(&mut self, tightness: u8) {
        loop {
            self.items.push(match self.open.last() {
                Some(&(Open::Operator { name, operands, binding }, at)) if binding >= tightness => {
                    (Item::Apply(name, operands), at)
                }
                Some(&(Open::Cast(kind), at)) => (Item::Cast { low: 0, kind }, at),
                _ => return,
            });
            self.open.pop();
        }
    }

    /// The binary operator that `rest` starts with: its length, its name, and the one of C that it binds like.
    fn binary(&self, rest: &str) -> Result<Option<(usize, &'static str, &'static str)>, Fault> {
        let after = |sign: &str| Some(rest.strip_prefix(sign)?.trim_start_matches(is_blank));
        let is_operand = |text: &str| text.starts_with(|it| words::is_in_word(it) || it == '(' || it == '@');
        Ok(match (after("//"), after(">>>")) {
            (Some(divisor), _) if divisor.starts_with(|it: char| it.is_ascii_digit() || it == '(') => {
                Some((2, "/", "/"))
            }
            (Some(_), _) => return fault(self.at, "// could be a comment or a division: put ; before it, or write /"),
            // Miasm prints every number in hexadecimal.
            (_, Some(count)) if count.starts_with("0x") => Some((3, "rotr", ">>")),
            (_, Some(_)) => return fault(self.at, ">>> could be a rotate or a shift: write rotr(x, n) or >>"),
            _ => {
                let miasm = MIASM.iter().find(|(sign, _)| after(sign).is_some_and(is_operand));
                let plain = BINARY.iter().map(|&(sign, _)| (sign, sign, sign));
                let mut all = miasm.map(|&(sign, name)| (sign, name, "<")).into_iter().chain(DIALECTS).chain(plain);
                // Every lift parses the rules, and most signs differ in their first byte.
                all.find(|(sign, ..)| sign.bytes().next() == rest.bytes().next() && rest.starts_with(sign))
                    .map(|(sign, name, like)| (sign.len(), name, like))
            }
        })
    }

    /// Reads up to the next operand. False at the end of the text.
    fn operator(&mut self) -> Result<bool, Fault> {
        loop {
            while let Some(words::Part { low, kind, length }) = words::part(&self.text[self.at..], self.has_suffixes) {
                self.leaf(Item::Cast { low, kind }, length)?;
            }
            let (rest, start) = (self.rest(), self.at);
            if let Some((length, name, like)) = self.binary(rest)? {
                let binding = BINARY.iter().find(|(sign, _)| *sign == like).map_or(0, |&(_, binding)| binding);
                self.close(binding + u8::from(name == "**"));
                self.open.push((Open::Operator { name, operands: 2, binding }, start));
                self.at += length;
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
                // Miasm's `c?(a,b)`.
                (Some(','), Some((Open::Parenthesis, _)))
                    if let Some((open @ Open::Question, _)) = self.open.last_mut() =>
                {
                    *open = Open::Call { name: "?", operands: 3 };
                }
                (Some(','), Some((Open::Call { name, operands }, at))) => {
                    self.open.push((Open::Call { name, operands: operands + 1 }, at));
                }
                // The bounds of a part in Miasm's braces have no comma before them.
                (Some('0'..='9'), Some((Open::Call { name: "{", operands }, at))) => {
                    self.open.push((Open::Call { name: "{", operands: operands + 1 }, at));
                    return Ok(true);
                }
                (Some(end @ (')' | '}')), Some((Open::Call { name, operands }, at)))
                    if (end == '}') == (name == "{") =>
                {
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
            if !matches!(next, Some(')' | '}')) {
                return Ok(true);
            }
        }
    }
}

/// The name of the function that `text` starts by calling, and the length up to its first operand.
fn call(text: &str) -> Option<(&str, usize)> {
    let word = words::word(text);
    let suffix = text[word.len()..].strip_prefix('.').map(words::word).filter(|it| suffix_width(it).is_some());
    let name = &text[..word.len() + suffix.map_or(0, |suffix| suffix.len() + 1)];
    let operands = text[name.len()..].trim_start_matches(is_blank).strip_prefix('(')?;
    (!word.is_empty() && Kind::of_top_part(name).is_none()).then_some((name, text.len() - operands.len()))
}
