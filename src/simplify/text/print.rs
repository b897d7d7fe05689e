//! Writes a graph as a C-style expression. Operators of different kinds get parentheses, needed or not.

use super::syntax::SPELLINGS;
use crate::ir::{Op, mask};
use crate::simplify::cost::looks_negative;
use crate::simplify::graph::{Graph, Id, Kind, TRUNC};

/// Numbers from here up are written in hexadecimal.
const DECIMAL_LIMIT: u64 = 1 << 16;

/// How an expression looks from outside.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Atom,
    Prefixed,
    Product,
    Sum,
    Other(&'static str),
}

enum Part {
    Text(&'static str),
    Number {
        bits: u64,
        is_mask: bool,
    },
    Name(u32),
    /// A node, which needs no parentheses if it is an atom or has one of these shapes.
    Operand(Id, &'static [Shape]),
    /// A node that cannot need parentheses.
    Whole(Id),
}

const TIGHT: &[Shape] = &[Shape::Prefixed];
const TERM: &[Shape] = &[Shape::Prefixed, Shape::Product];

/// The first root of `graph`.
pub fn expression(graph: &Graph, names: &[&str]) -> String {
    let (mut text, mut pending) = (String::new(), vec![Part::Whole(graph.roots[0])]);
    while let Some(part) = pending.pop() {
        match part {
            Part::Text(part) => text += part,
            Part::Name(number) => text += names[number as usize],
            Part::Number { bits, is_mask } if bits < if is_mask { 10 } else { DECIMAL_LIMIT } => {
                text += &bits.to_string()
            }
            Part::Number { bits, .. } => text += &format!("{bits:#x}"),
            Part::Whole(id) => pending.extend(spell(graph, id).1.into_iter().rev()),
            Part::Operand(id, bare) => {
                let (shape, parts) = spell(graph, id);
                if shape != Shape::Atom && !bare.contains(&shape) {
                    text += "(";
                    pending.push(Part::Text(")"));
                }
                pending.extend(parts.into_iter().rev());
            }
        }
    }
    text
}

/// The size of a constant that reads better as a negative number.
fn negative(graph: &Graph, id: Id) -> Option<u64> {
    let (bits, width) = (graph.as_constant(id)?, graph.width(id));
    looks_negative(bits, width).then_some(bits.wrapping_neg() & mask(width))
}

/// The function that two shifts stand for, and its operand.
fn sign_extension(graph: &Graph, id: Id) -> Option<(&'static str, Id)> {
    let (raised, count) = graph.by_constant(id, Op::AShr)?;
    let names = [(8, "sext8"), (16, "sext16"), (32, "sext32")];
    let (_, name) =
        names.into_iter().find(|(width, _)| u64::from(graph.width(id)).checked_sub(count) == Some(*width))?;
    let shifted = graph.by_constant(raised, Op::Shl).filter(|&(_, by)| by == count);
    let (narrow, _) = shifted.or(graph.by_constant(raised, Op::Mul).filter(|&(_, by)| by == 1 << count))?;
    Some((name, narrow))
}

fn spell(graph: &Graph, id: Id) -> (Shape, Vec<Part>) {
    use Op::*;
    use Part::{Operand, Text, Whole};
    let node = &graph[id];
    let number = |bits| Part::Number { bits, is_mask: false };
    let op = match node.kind {
        Kind::Symbol(index) => return (Shape::Atom, vec![Part::Name(index)]),
        Kind::Constant(_) if let Some(size) = negative(graph, id) => {
            return (Shape::Prefixed, vec![Text("-"), number(size)]);
        }
        Kind::Constant(bits) => return (Shape::Atom, vec![number(bits)]),
        Kind::Op(op) => op,
    };
    let name = SPELLINGS.iter().find(|spelling| spelling.1 == op).map_or("", |spelling| spelling.0);
    let infix = |shape, left, name, right| (shape, vec![left, Text(" "), Text(name), Text(" "), right]);
    let loose = |a, name, b| infix(Shape::Other(name), Operand(a, TIGHT), name, Operand(b, TIGHT));
    let call = |name, operands: &[Id]| {
        let listed = operands.iter().flat_map(|&operand| [Text(", "), Whole(operand)]).skip(1);
        (Shape::Atom, [Text(name), Text("(")].into_iter().chain(listed).chain([Text(")")]).collect())
    };
    let (a, b) = (node[0], node[node.len() - 1]);
    let constant = graph.as_constant(b);
    match op {
        // A condition is already 0 or 1 at the full width.
        ZExt => spell(graph, a),
        TRUNC => infix(Shape::Other("&"), Operand(a, TIGHT), "&", number(1)),
        Not if node.width == 1 => match (graph[a].op(), &graph[a][..]) {
            (Some(Eq), &[x, y]) => loose(x, "!=", y),
            (Some(Ult), &[x, y]) if graph.as_constant(x).is_some() => loose(y, "<=", x),
            (Some(Ult), &[x, y]) => loose(x, ">=", y),
            (Some(Slt), &[x, y]) => call("sle", &[y, x]),
            _ => (Shape::Prefixed, vec![Text("!"), Operand(a, &[])]),
        },
        AShr if let Some((name, narrow)) = sign_extension(graph, id) => call(name, &[narrow]),
        Not => (Shape::Prefixed, vec![Text("~"), Operand(a, &[])]),
        Neg | SExt => (Shape::Prefixed, vec![Text("-"), Operand(a, &[])]),
        Add | Sub => {
            let left = Operand(a, &[Shape::Prefixed, Shape::Product, Shape::Sum]);
            match negative(graph, b) {
                Some(size) if op == Add => infix(Shape::Sum, left, "-", number(size)),
                _ if op == Add && graph[b].is(Add) => infix(Shape::Sum, left, name, Whole(b)),
                _ => infix(Shape::Sum, left, name, Operand(b, TERM)),
            }
        }
        Mul if constant.is_some() => infix(Shape::Product, Operand(b, TIGHT), name, Operand(a, TERM)),
        Mul => infix(Shape::Product, Operand(a, TERM), name, Operand(b, TERM)),
        And | Or | Xor => {
            let bare: &[Shape] = match op {
                And => &[Shape::Prefixed, Shape::Other("&")],
                Or => &[Shape::Prefixed, Shape::Other("|")],
                _ => &[Shape::Prefixed, Shape::Other("^")],
            };
            let right = constant.map_or(Operand(b, bare), |bits| Part::Number { bits, is_mask: true });
            infix(Shape::Other(name), Operand(a, bare), name, right)
        }
        Ult if graph.as_constant(a).is_some() => loose(b, ">", a),
        UDiv | URem | Shl | LShr | Eq | Ult => loose(a, name, b),
        Select => {
            let parts = vec![Operand(a, TIGHT), Text(" ? "), Operand(node[1], TIGHT), Text(" : "), Operand(b, TIGHT)];
            (Shape::Other(name), parts)
        }
        _ => call(name, node),
    }
}
