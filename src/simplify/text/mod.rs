//! Simplifying C-style expressions, from text to text.

mod print;
pub mod syntax;

use super::cost::Goal;
use super::graph::{Graph, Id};
use super::{Effort, improve};
use crate::error::Error;
use crate::ir::{Facts, Op};
use rustc_hash::FxHashMap;
use syntax::{Fault, Item, fault};

/// The most bytes in one expression.
const LONGEST: usize = 1 << 20;
/// A power is written out as a product.
const HIGHEST_POWER: u64 = 64;
/// The most that powers may add to an expression, in the units of its cost.
const LARGEST_EXPANSION: f64 = (1 << 26) as f64;

/// Simplifies one C-style expression over unsigned numbers of `width` bits, from 1 to 64.
///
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
    // After an operand `//` may be Python's division, so it starts a comment only at the start or after a `;`.
    let code = text.split('#').next().unwrap_or(text);
    let is_comment = |rest: &str| {
        rest.trim_start_matches(syntax::is_blank)
            .get(..2)
            .map_or(rest.chars().all(syntax::is_blank), |start| start == "//")
    };
    if is_comment(code) {
        return Ok(String::new());
    }
    let code = code.split_once(';').filter(|(_, rest)| is_comment(rest)).map_or(code, |(code, _)| code);
    let (graph, names) = read(code, width).map_err(|Fault { at, cause }| Error::Expression {
        line,
        column: text[..at].chars().count() + 1,
        cause,
    })?;
    Ok(print::expression(&improve(graph, Effort::Full), &names))
}

/// The graph of `text`, and the name of each symbol.
pub fn read(text: &str, width: u8) -> Result<(Graph, Vec<&str>), Fault> {
    if text.len() > LONGEST {
        return fault(0, format!("the expression is over the limit of {LONGEST} bytes"));
    }
    let items = syntax::parse(text)?;
    let mut names: Vec<&str> =
        items.iter().filter_map(|item| if let Item::Name(name) = item.0 { Some(name) } else { None }).collect();
    names.sort_unstable();
    names.dedup();
    let (mut graph, mut stack) = (Graph::new(Goal::Text), Vec::new());
    let symbols: FxHashMap<&str, Id> =
        names.iter().zip(0..).map(|(&name, number)| (name, graph.symbol(number, Facts::unknown(width)))).collect();
    let mut last_number = None;
    for (item, at) in items {
        let value = match item {
            Item::Number(bits) => graph.constant(bits, width),
            Item::Name(name) => symbols[name],
            Item::Apply(name, count) => {
                let first = stack.len() - count;
                let value = match (name, last_number) {
                    ("**", exponent) => power(&mut graph, stack[first], exponent),
                    // A count must not wrap to a small one at a narrow width.
                    ("<<" | ">>", Some(count)) if count >= width.into() => Ok(graph.constant(0, width)),
                    _ => apply(&mut graph, name, &stack[first..]),
                };
                stack.truncate(first);
                value.or_else(|cause| fault(at, cause))?
            }
        };
        if graph.sizes[value] > LARGEST_EXPANSION {
            return fault(at, "the powers are too large to write out");
        }
        last_number = if let Item::Number(bits) = item { Some(bits) } else { None };
        stack.push(value);
    }
    graph.roots = stack;
    Ok((graph, names))
}

fn power(graph: &mut Graph, base: Id, exponent: Option<u64>) -> Result<Id, String> {
    let exponent = exponent.filter(|&exponent| exponent <= HIGHEST_POWER);
    let exponent = exponent.ok_or_else(|| format!("an exponent must be a number from 0 to {HIGHEST_POWER}"))?;
    let one = graph.constant(1, graph.width(base));
    Ok((0..exponent).fold(one, |product, _| graph.binary(Op::Mul, product, base)))
}

fn apply(graph: &mut Graph, name: &str, operands: &[Id]) -> Result<Id, String> {
    let width = graph.width(operands[0]);
    let value = match (name, operands) {
        ("+", &[a]) => a,
        ("!", &[a]) => graph.with_constant(Op::Eq, a, 0),
        (">", &[a, b]) => graph.binary(Op::Ult, b, a),
        (">=", &[a, b]) => graph.binary(Op::Ule, b, a),
        ("&&" | "||", &[a, b]) => {
            let [a, b] = [a, b].map(|operand| graph.with_constant(Op::Ne, operand, 0));
            graph.binary(if name == "&&" { Op::And } else { Op::Or }, a, b)
        }
        ("?", &[condition, a, b]) => {
            let condition = graph.with_constant(Op::Ne, condition, 0);
            graph.apply(Op::Select, width, &[condition, a, b])
        }
        _ => match syntax::operation(name, operands.len()) {
            Some(Op::ByteSwap) if !width.is_multiple_of(8) => return Err("bswap needs a width of whole bytes".into()),
            Some(op) => graph.apply(op, if op.is_comparison() { 1 } else { width }, operands),
            None => {
                return Err(match syntax::SPELLINGS.iter().find(|(spelling, _)| *spelling == name) {
                    Some((_, op)) => format!("{name} takes {}", ["one operand", "two operands"][op.arity() - 1]),
                    None => format!("unknown function {name:?}"),
                });
            }
        },
    };
    Ok(graph.resize(value, width))
}
