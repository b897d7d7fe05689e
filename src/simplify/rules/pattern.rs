//! One side of a rule, and how it gets its widths.

use crate::ir::{Op, mask};
use crate::simplify::graph::TRUNC;
use crate::simplify::text::syntax::{self, Item};

/// The most variables in one rule.
pub const VARIABLES: usize = 5;

/// A constant that takes the width of its context.
#[derive(Clone, Copy)]
pub enum Literal {
    Number(u64),
    Width,
    Top,
    Min,
    Max,
}

impl Literal {
    pub fn bits(self, width: u8) -> u64 {
        match self {
            Literal::Number(bits) => bits & mask(width),
            Literal::Width => width.into(),
            Literal::Top => u64::from(width) - 1,
            Literal::Min => 1 << (width - 1),
            Literal::Max => mask(width) >> 1,
        }
    }
}

pub enum Pattern {
    Variable {
        index: usize,
        is_constant: bool,
    },
    Literal(Literal),
    Op(Op, Vec<Pattern>),
    /// These three only build, and never match.
    Cast(Box<Pattern>),
    WidthOf(usize),
    OnesOf(usize),
}

/// What to make next, from things already made.
pub enum Step<'a, T> {
    Variable(usize),
    Constant(u64, u8),
    Op(Op, u8, &'a [T]),
}

impl Pattern {
    /// Numbers the variables by their place in `names`, adding new ones.
    pub fn parse<'a>(text: &'a str, names: &mut Vec<&'a str>) -> Pattern {
        let mut stack = Vec::new();
        for (item, _) in syntax::parse(text).unwrap_or_else(|fault| panic!("{text}: {}", fault.cause)) {
            let pattern = match item {
                Item::Number(bits) => Pattern::Literal(Literal::Number(bits)),
                Item::Cast { .. } | Item::Define(_) => panic!("{text}: a rule has no types"),
                Item::Name("W") => Pattern::Literal(Literal::Width),
                Item::Name("TOP") => Pattern::Literal(Literal::Top),
                Item::Name("MIN") => Pattern::Literal(Literal::Min),
                Item::Name("MAX") => Pattern::Literal(Literal::Max),
                Item::Name(name) => {
                    let index = names.iter().position(|&known| known == name).unwrap_or(names.len());
                    names.extend((index == names.len()).then_some(name));
                    Pattern::Variable { index, is_constant: name.starts_with(char::is_uppercase) }
                }
                Item::Apply(name, count) => Pattern::applied(name, stack.split_off(stack.len() - count)),
            };
            stack.push(pattern);
        }
        stack.remove(0)
    }

    fn applied(name: &str, mut operands: Vec<Pattern>) -> Pattern {
        if matches!(name, ">" | "<=" | "sle") {
            operands.reverse();
        }
        let op = match (name, &operands[..]) {
            ("-", &[Pattern::Literal(Literal::Number(bits))]) => {
                return Pattern::Literal(Literal::Number(bits.wrapping_neg()));
            }
            ("width", &[Pattern::Variable { index, .. }]) => return Pattern::WidthOf(index),
            ("ones", &[Pattern::Variable { index, .. }]) => return Pattern::OnesOf(index),
            ("cast", _) => return Pattern::Cast(operands.remove(0).into()),
            ("!=", _) => return Pattern::Op(Op::Not, vec![Pattern::Op(Op::Eq, operands)]),
            ("<=" | ">=", _) => return Pattern::Op(Op::Not, vec![Pattern::Op(Op::Ult, operands)]),
            ("sle", _) => return Pattern::Op(Op::Not, vec![Pattern::Op(Op::Slt, operands)]),
            (">", _) => Op::Ult,
            ("&&", _) => Op::And,
            ("||", _) => Op::Or,
            ("udivwide", _) => Op::UDivWide,
            ("uremwide", _) => Op::URemWide,
            ("sdivwide", _) => Op::SDivWide,
            ("sremwide", _) => Op::SRemWide,
            ("zext", _) => Op::ZExt,
            ("sext", _) => Op::SExt,
            ("trunc", _) => TRUNC,
            _ => syntax::operation(name, operands.len()).unwrap_or_else(|| panic!("a rule uses {name}")),
        };
        Pattern::Op(op, operands)
    }

    pub fn operands(&self) -> &[Pattern] {
        if let Pattern::Op(_, operands) = self { operands } else { &[] }
    }

    /// The width that the pattern has in any context.
    fn own_width(&self, widths: &[u8]) -> Option<u8> {
        match self {
            &Pattern::Variable { index, .. } => Some(widths[index]),
            Pattern::Op(op, _) if op.is_comparison() => Some(1),
            Pattern::Op(Op::ZExt | Op::SExt | TRUNC, _) => None,
            Pattern::Op(Op::Select, operands) => shared_width(&operands[1..], widths),
            _ => shared_width(self.operands(), widths),
        }
    }

    /// Makes the pattern at `width`, given the width of each variable. `None` if they do not fit together.
    pub fn build<T: Copy>(&self, width: u8, widths: &[u8], make: &mut impl FnMut(Step<T>) -> T) -> Option<T> {
        let (op, operands) = match self {
            &Pattern::Variable { index, .. } => return (widths[index] == width).then(|| make(Step::Variable(index))),
            Pattern::Literal(literal) => return Some(make(Step::Constant(literal.bits(width), width))),
            &Pattern::WidthOf(index) | &Pattern::OnesOf(index) => {
                let bits = if matches!(self, Pattern::WidthOf(_)) { widths[index].into() } else { mask(widths[index]) };
                return (bits <= mask(width)).then(|| make(Step::Constant(bits, width)));
            }
            Pattern::Cast(operand) => {
                (if operand.own_width(widths)? < width { Op::ZExt } else { TRUNC }, std::slice::from_ref(&**operand))
            }
            Pattern::Op(op, operands) => (*op, &operands[..]),
        };
        let inner = match op {
            Op::ZExt | Op::SExt => shared_width(operands, widths).filter(|&inner| inner <= width)?,
            TRUNC => shared_width(operands, widths).filter(|&inner| inner >= width)?,
            _ if op.is_comparison() => (width == 1).then(|| shared_width(operands, widths).unwrap_or(64))?,
            _ => width,
        };
        let mut made = [operands[0].build(if op == Op::Select { 1 } else { inner }, widths, make)?; 3];
        for (slot, operand) in made.iter_mut().zip(operands).skip(1) {
            *slot = operand.build(inner, widths, make)?;
        }
        let is_identity = matches!(op, Op::ZExt | Op::SExt | TRUNC) && inner == width;
        Some(if is_identity { made[0] } else { make(Step::Op(op, width, &made[..operands.len()])) })
    }
}

fn shared_width(patterns: &[Pattern], widths: &[u8]) -> Option<u8> {
    patterns.iter().find_map(|pattern| pattern.own_width(widths))
}
