//! Reads a term of SMT-LIB into the same items as a C-style expression, with no recursion.

use super::kinds::Kind;
use super::syntax::{Fault, Item, fault, is_blank};

/// Each operator under the name that it has here. Those that take more operands group from the left.
#[rustfmt::skip]
const OPERATORS: [(&str, &str); 34] = [
    ("bvadd", "+"), ("bvsub", "-"), ("bvmul", "*"), ("bvand", "&"), ("bvor", "|"), ("bvxor", "^"), ("bvnot", "~"),
    ("bvneg", "-"), ("bvudiv", "u/"), ("bvurem", "u%"), ("bvsdiv", "sdiv"), ("bvsrem", "srem"), ("bvsmod", "smod"),
    ("bvshl", "<<"), ("bvlshr", "u>>"), ("bvashr", "sar"), ("bvult", "u<"), ("bvule", "u<="), ("bvugt", "u>"),
    ("bvuge", "u>="), ("bvslt", "slt"), ("bvsle", "sle"), ("bvsgt", "s>"), ("bvsge", "s>="), ("=", "=="),
    ("bvcomp", "=="), ("distinct", "!="), ("not", "!"), ("and", "&&"), ("or", "||"), ("xor", "^"), ("ite", "?"),
    ("concat", "Concat"), ("assert", "+"),
];
/// The operators that are written `((_ name numbers) operand)`.
const INDEXED: [(&str, &str); 5] = [
    ("extract", "Extract"),
    ("zero_extend", "ZeroExt"),
    ("sign_extend", "SignExt"),
    ("rotate_left", "rotl"),
    ("rotate_right", "rotr"),
];

/// A list that has been opened.
enum Open<'a> {
    Apply {
        name: &'a str,
        operands: usize,
    },
    Rotate {
        name: &'a str,
        count: u64,
    },
    /// The body of a `let`, its list of bindings, and one of those.
    Let,
    Bindings,
    Binding(&'a str),
}

pub fn is_term(text: &str) -> bool {
    let mut tokens = Tokens { text, at: 0 };
    let [first, second, third] = [(); 3].map(|()| tokens.next().0);
    let is_operator = second == "let" || OPERATORS.iter().any(|(name, _)| *name == second);
    // In C-style text, an operator or a parenthesis follows a variable.
    let is_operand = third.starts_with(|it: char| it.is_alphanumeric() || matches!(it, '(' | '#' | '_'));
    first == "(" && ((is_operator && is_operand) || (second, third) == ("(", "_"))
}

struct Tokens<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Tokens<'a> {
    /// Empty at the end of the text.
    fn next(&mut self) -> (&'a str, usize) {
        let rest = self.text[self.at..].trim_start_matches(is_blank);
        let length = match rest.find(|it| is_blank(it) || it == '(' || it == ')') {
            Some(0) => 1,
            end => end.unwrap_or(rest.len()),
        };
        let start = self.text.len() - rest.len();
        self.at = start + length;
        (&rest[..length], start)
    }

    /// The numbers up to the next `)`.
    fn indexes(&mut self) -> Result<Vec<u64>, Fault> {
        let tokens = std::iter::repeat_with(|| self.next()).take_while(|(token, _)| *token != ")");
        tokens.map(|(token, at)| token.parse().or_else(|_| fault(at, "expected a number"))).collect()
    }
}

pub fn parse(text: &str) -> Result<Vec<(Item<'_>, usize)>, Fault> {
    let (mut tokens, mut items) = (Tokens { text, at: 0 }, Vec::new());
    let mut open: Vec<(Open, usize)> = Vec::new();
    // How many operands each open list has had so far.
    let mut counts = vec![0];
    loop {
        let (token, at) = tokens.next();
        match token {
            "" => return open.last().map_or(Ok(items), |&(_, at)| fault(at, "this '(' is never closed")),
            _ if open.is_empty() && counts[0] > 0 => return fault(at, "expected the end of the line"),
            "(" => {
                if let Some(list) =
                    begin(&mut tokens, open.last().map(|(list, _)| list), counts[open.len()], &mut items)?
                {
                    open.push((list, at));
                    counts.push(0);
                    continue;
                }
            }
            ")" => {
                let (Some((list, at)), Some(count)) = (open.pop(), counts.pop()) else {
                    return fault(at, "this ')' closes nothing");
                };
                match (list, count) {
                    (Open::Apply { name, operands }, 1..) => items.push((Item::Apply(name, operands + count), at)),
                    (Open::Rotate { name, count }, 1) => {
                        items.extend([(Item::Number(count), at), (Item::Apply(name, 2), at)])
                    }
                    (Open::Binding(name), 1) => items.push((Item::Define(name), at)),
                    (Open::Let, 2) | (Open::Bindings, _) => {}
                    _ => return fault(at, "this list has the wrong number of operands"),
                }
            }
            _ if matches!(
                (open.last(), counts[open.len()]),
                (Some((Open::Bindings, _)), _) | (Some((Open::Let, _)), 0)
            ) =>
            {
                return fault(at, "expected '('");
            }
            _ => atom(token, at, &mut items)?,
        }
        counts[open.len()] += 1;
    }
}

/// Reads what follows a `(`. A constant is read whole, and gives `None`.
fn begin<'a>(
    tokens: &mut Tokens<'a>,
    around: Option<&Open>,
    position: usize,
    items: &mut Vec<(Item<'a>, usize)>,
) -> Result<Option<Open<'a>>, Fault> {
    match around {
        Some(Open::Let) if position == 0 => return Ok(Some(Open::Bindings)),
        Some(Open::Bindings) => return Ok(Some(Open::Binding(tokens.next().0))),
        _ => {}
    }
    let find = |table: &[(&str, &'static str)], (token, at): (&str, usize)| match table.iter().find(|it| it.0 == token)
    {
        Some(&(_, name)) => Ok(name),
        None => fault(at, format!("unknown operator {token:?}")),
    };
    Ok(Some(match tokens.next() {
        ("let", _) => Open::Let,
        ("_", at) => {
            let value = tokens.next().0.strip_prefix("bv").and_then(|digits| digits.parse().ok());
            let (Some(value), &[width @ 1..=64]) = (value, &*tokens.indexes()?) else {
                return fault(at, "expected a constant of up to 64 bits, such as (_ bv5 32)");
            };
            items.extend([(Item::Number(value), at), (Item::Cast { low: 0, kind: Kind::Bits(width as u8) }, at)]);
            return Ok(None);
        }
        ("(", at) if tokens.next().0 == "_" => match (find(&INDEXED, tokens.next())?, tokens.indexes()?) {
            (name @ ("rotl" | "rotr"), numbers) if numbers.len() == 1 => Open::Rotate { name, count: numbers[0] },
            (name, numbers) => {
                items.extend(numbers.iter().map(|&number| (Item::Number(number), at)));
                Open::Apply { name, operands: numbers.len() }
            }
        },
        operator => Open::Apply { name: find(&OPERATORS, operator)?, operands: 0 },
    }))
}

fn atom<'a>(token: &'a str, at: usize, items: &mut Vec<(Item<'a>, usize)>) -> Result<(), Fault> {
    let (digits, radix) = match token.split_at_checked(2) {
        Some(("#x", digits)) => (digits, 16u32),
        Some(("#b", digits)) => (digits, 2),
        _ => {
            let number =
                ["false", "true"].iter().position(|&it| it == token).map(|it| it as u64).or(token.parse().ok());
            items.push((number.map_or(Item::Name(token), Item::Number), at));
            return Ok(());
        }
    };
    let (Ok(bits), width @ 1..=64) = (u64::from_str_radix(digits, radix), digits.len() * radix.ilog2() as usize) else {
        return fault(at, "expected a constant of up to 64 bits");
    };
    items.extend([(Item::Number(bits), at), (Item::Cast { low: 0, kind: Kind::Bits(width as u8) }, at)]);
    Ok(())
}

/// The width of a term whose constants all have one, and that never changes it.
pub fn own_width(items: &[(Item, usize)]) -> Option<u8> {
    let resizes =
        |(item, _): &(Item, usize)| matches!(item, Item::Apply("Extract" | "ZeroExt" | "SignExt" | "Concat", _));
    let mut widths = items
        .iter()
        .filter_map(|(item, _)| if let Item::Cast { kind, .. } = item { kind.stated_width() } else { None });
    let first = widths.next()?;
    (widths.all(|width| width == first) && !items.iter().any(resizes)).then_some(first)
}
