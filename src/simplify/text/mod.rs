//! Simplifying expressions, from text to text. They may be plain C, or as a decompiler or a solver prints them.

mod build;
mod functions;
mod kinds;
mod print;
mod smt;
mod statement;
pub mod syntax;
#[cfg(test)]
mod tests;
mod words;

use super::cost::Goal;
use super::graph::Graph;
use super::{Effort, improve};
use crate::error::Error;
use crate::ir::{Facts, mask};
use build::{Builder, Built, Typed, typed};
use kinds::Kind;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use syntax::{Fault, Item, fault};

/// The most bytes in one expression.
const LONGEST: usize = 1 << 20;
/// The most that powers may add to an expression, in the units of its cost.
const LARGEST_EXPANSION: f64 = (1 << 26) as f64;

/// Simplifies one C-style expression over unsigned numbers of `width` bits, from 1 to 64.
///
/// Casts and the functions of decompilers give parts of it other widths.
/// The answer is always equal to the input. Blank text, or a comment alone, gives an empty answer.
///
/// ```
/// assert_eq!(unvirt::simplify_expression("(x | y) + (x & y)", 64).unwrap(), "x + y");
/// ```
pub fn simplify_expression(text: &str, width: u8) -> Result<String, Error> {
    simplify_line(text, 1, width)
}

/// [`simplify_expression`] for each line of `text`. A bad line does not stop the others.
pub fn simplify_lines(text: &str, width: u8) -> impl Iterator<Item = Result<String, Error>> {
    text.lines().zip(1..).map(move |(text, line)| simplify_line(text, line, width))
}

fn simplify_line(text: &str, line: usize, width: u8) -> Result<String, Error> {
    if !(1..=64).contains(&width) {
        return Err(Error::BadOption { option: "--width", value: width.to_string(), cause: "use 1 to 64".into() });
    }
    let text = text.trim_start_matches('\u{feff}');
    let refusal = |Fault { at, cause }| Error::Expression { line, column: text[..at].chars().count() + 1, cause };
    if text.len() > LONGEST {
        return Err(refusal(Fault { at: 0, cause: format!("the expression is over the limit of {LONGEST} bytes") }));
    }
    let Some(statement::Statement { before, expression, after }) = statement::read(text) else {
        return Ok(String::new());
    };
    let in_line = |fault: Fault| refusal(Fault { at: expression.start + fault.at, ..fault });
    let (graph, names) = read(&text[expression.clone()], width).map_err(in_line)?;
    Ok([before, &print::expression(&improve(graph, Effort::Full), &names), after].concat())
}

/// The graph of `text`, and the name of each symbol.
pub fn read(text: &str, width: u8) -> Result<(Graph, Vec<&str>), Fault> {
    let is_term = smt::is_term(text);
    let items = if is_term { smt::parse(text)? } else { syntax::parse(text)? };
    let word = smt::own_width(&items).filter(|_| is_term).unwrap_or(width);
    let is_z3 =
        !is_term && items.iter().any(|(item, _)| matches!(item, Item::Apply(name, _) if functions::is_of_z3(name)));
    let mut builder = Builder { graph: Graph::new(Goal::Text), word, is_z3 };
    let (mut values, names) = variables(&items, &mut builder)?;
    // SMT-LIB allows `a-b` as a name, which the answer would show as a difference.
    let is_name = |name: &str| {
        name.starts_with(|it: char| it.is_alphabetic() || it == '_') && words::variable(name, false) == Some(name.len())
    };
    if let Some(name) = names.iter().find(|name| is_term && !is_name(name)) {
        let at = items.iter().find(|(item, _)| matches!(item, Item::Name(own) if own == name)).map_or(0, |&(_, at)| at);
        return fault(at, format!("{name:?} would not read as one variable in the answer: rename it"));
    }
    let mut stack: Vec<Typed> = Vec::new();
    for (item, at) in items {
        let value = match item {
            Item::Number(bits) => Ok(Typed {
                id: builder.graph.constant(bits, word),
                kind: Kind::of_number(&text[at..], bits),
                number: Some(bits),
            }),
            Item::Name(name) => values.get(name).copied().ok_or_else(|| format!("{name} is used outside its let")),
            Item::Define(name) => {
                if stack.pop().and_then(|value| values.insert(name, value)).is_some() {
                    return fault(at, format!("{name} is bound twice: rename one"));
                }
                continue;
            }
            Item::Cast { low, kind } => {
                stack.pop().map_or(Err("this has no operand".into()), |value| builder.cast(value, low, kind))
            }
            Item::Apply(name, count) => apply(&mut builder, name, &stack.split_off(stack.len() - count)),
        };
        let value = value.or_else(|cause| fault(at, cause))?;
        if builder.graph.sizes[value.id] > LARGEST_EXPANSION {
            return fault(at, "the powers are too large to write out");
        }
        stack.push(value);
    }
    builder.graph.roots = stack.into_iter().map(|value| builder.whole(value)).collect();
    Ok((builder.graph, names))
}

type Variables<'a> = (FxHashMap<&'a str, Typed>, Vec<&'a str>);

/// The value of each spelling, and the first spelling of each symbol. Spaces tell no two variables apart.
fn variables<'a>(items: &[(Item<'a>, usize)], builder: &mut Builder) -> Result<Variables<'a>, Fault> {
    let mut spellings: BTreeMap<String, Vec<(&str, usize)>> = BTreeMap::new();
    for &(item, at) in items {
        if let Item::Name(name) = item {
            spellings.entry(name.replace(syntax::is_blank, "")).or_default().push((name, at));
        }
    }
    for (item, _) in items {
        if let Item::Define(name) = item {
            spellings.remove(*name);
        }
    }
    let (mut values, mut names) = (FxHashMap::default(), Vec::new());
    for (number, spellings) in (0..).zip(spellings.values()) {
        let (name, at) = spellings[0];
        let kind = Kind::of_variable(name);
        let width = builder.check_width(builder.width(kind).into()).or_else(|cause| fault(at, cause))?;
        let facts =
            if width == builder.word { Facts::unknown(width) } else { Facts::range(0, mask(width), builder.word) };
        let value = typed(builder.graph.symbol(number, facts), kind);
        values.extend(spellings.iter().map(|&(name, _)| (name, value)));
        names.push(name);
    }
    Ok((values, names))
}

fn apply(builder: &mut Builder, name: &str, operands: &[Typed]) -> Built {
    builder.operator(name, operands).or_else(|| builder.function(name, operands)).unwrap_or_else(|| {
        Err(match syntax::SPELLINGS.iter().find(|(spelling, _)| *spelling == name) {
            Some((_, op)) => {
                format!("{name} takes {}", ["one operand", "two operands", "three operands"][op.arity() - 1])
            }
            None if name == "{" => "expected parts that follow each other, as in {a 0 8, b 8 32}".into(),
            None if functions::is_of_z3(name) => format!("{name} has the wrong operands"),
            None => format!("unknown function {name:?}"),
        })
    })
}
