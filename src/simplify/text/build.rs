//! Gives operators their meaning on values of mixed widths, in a graph that has only one.
//!
//! A narrow value lies in the low bits of a word. The bits above it are set right only when an operation can see them,
//! so that masks do not break up the sums and products that the simplifier solves.

use super::kinds::Kind;
use super::syntax;
use crate::ir::{Op, mask};
use crate::simplify::graph::{Graph, Id};

/// A power is written out as a product.
const HIGHEST_POWER: u64 = 64;

#[derive(Clone, Copy)]
pub struct Typed {
    pub id: Id,
    pub kind: Kind,
    /// Its value as written, if it is a number. At a narrow width, the graph has only the low bits.
    pub number: Option<u64>,
}

pub struct Builder {
    pub graph: Graph,
    /// The width of the graph.
    pub word: u8,
    /// In Z3's Python form, plain `>>`, `<`, `/` and `%` are the signed operations.
    pub is_z3: bool,
}

pub type Built = Result<Typed, String>;

pub fn typed(id: Id, kind: Kind) -> Typed {
    Typed { id, kind, number: None }
}

impl Builder {
    pub fn width(&self, kind: Kind) -> u8 {
        kind.stated_width().unwrap_or(self.word)
    }

    pub fn check_width(&self, width: u64) -> Result<u8, String> {
        match width {
            0 => Err("this has no bits".into()),
            65.. => Err(format!("this needs {width} bits, and the most is 64")),
            _ if width > self.word.into() => Err(format!("this needs {width} bits: raise --width")),
            _ => Ok(width as u8),
        }
    }

    /// The low `width` bits of a word, extended.
    pub fn extended(&mut self, id: Id, width: u8, is_signed: bool) -> Id {
        if !is_signed {
            return self.graph.with_constant(Op::And, id, mask(width));
        }
        let spare = u64::from(self.word - width);
        let raised = self.graph.with_constant(Op::Shl, id, spare);
        self.graph.with_constant(Op::AShr, raised, spare)
    }

    /// The value as a whole word.
    pub fn whole(&mut self, value: Typed) -> Id {
        self.extended(value.id, self.width(value.kind), value.kind.is_signed())
    }

    /// A word whose low bits are the value in another type.
    pub fn converted(&mut self, value: Typed, kind: Kind) -> Id {
        if self.width(value.kind) >= self.width(kind) { value.id } else { self.whole(value) }
    }

    /// The bits from `low` up.
    pub fn cast(&mut self, value: Typed, low: u8, kind: Kind) -> Built {
        if kind == Kind::unsigned(1) {
            return Ok(self.truth(value, Op::Ne));
        }
        let end = self.check_width(u64::from(low) + u64::from(self.width(kind)))?;
        let id = self.converted(value, Kind::Bits(end));
        Ok(Typed {
            number: value.number.filter(|_| low == 0).map(|bits| bits & mask(end)),
            ..typed(self.graph.with_constant(Op::LShr, id, low.into()), kind)
        })
    }

    fn condition(&mut self, id: Id) -> Typed {
        // It mixes with other types as a small number does.
        typed(self.graph.resize(id, self.word), Kind::Literal { width: 32, is_signed: true })
    }

    fn test(&mut self, value: Typed, with_zero: Op) -> Id {
        let id = self.extended(value.id, self.width(value.kind), false);
        self.graph.with_constant(with_zero, id, 0)
    }

    fn truth(&mut self, value: Typed, with_zero: Op) -> Typed {
        let id = self.test(value, with_zero);
        self.condition(id)
    }

    /// Both operands as whole words, after they are brought to `kind`.
    fn both(&mut self, operands: [Typed; 2], kind: Kind, is_signed: bool) -> [Id; 2] {
        operands.map(|operand| {
            let id = self.converted(operand, kind);
            self.extended(id, self.width(kind), is_signed)
        })
    }

    /// `None` if there is no such operator with that many operands.
    pub fn operator(&mut self, name: &str, operands: &[Typed]) -> Option<Built> {
        let word = self.word;
        Some(Ok(match (name, operands) {
            ("+", &[a]) => a,
            ("!", &[a]) => self.truth(a, Op::Eq),
            ("-" | "~", &[a]) => {
                let (kind, op) = (a.kind.promoted(word), syntax::operation(name, 1)?);
                let id = self.converted(a, kind);
                typed(self.graph.unary(op, id), kind)
            }
            ("+" | "-" | "*" | "&" | "|" | "^", &[a, b]) => {
                let kind = a.kind.common(b.kind, word);
                let [a, b] = [a, b].map(|operand| self.converted(operand, kind));
                typed(self.graph.binary(syntax::operation(name, 2)?, a, b), kind)
            }
            ("&&" | "||", &[a, b]) => {
                let [a, b] = [a, b].map(|operand| self.test(operand, Op::Ne));
                let id = self.graph.binary(if name == "&&" { Op::And } else { Op::Or }, a, b);
                self.condition(id)
            }
            ("+" | "-" | "*" | "&" | "|" | "^" | "&&" | "||", &[first, ref rest @ ..]) if rest.len() > 1 => {
                return rest.iter().try_fold(first, |sum, &next| self.operator(name, &[sum, next])?.ok()).map(Ok);
            }
            ("?", &[condition, a, b]) => {
                let (condition, kind) = (self.test(condition, Op::Ne), a.kind.common(b.kind, word));
                let [a, b] = [a, b].map(|operand| self.converted(operand, kind));
                typed(self.graph.apply(Op::Select, word, &[condition, a, b]), kind)
            }
            ("**", &[base, exponent]) => return Some(self.power(base, exponent)),
            ("rotl" | "rotr", &[a, count]) => self.rotate(name == "rotl", a, count),
            ("bswap" | "popcount" | "clz" | "ctz", &[a]) => {
                return Some(self.count_or_swap(syntax::operation(name, 1)?, a));
            }
            ("umulh" | "smulh", &[a, b]) => return Some(self.high_product(name == "smulh", a, b)),
            (_, &[a, b]) => self.by_sign(name, a, b)?,
            _ => return None,
        }))
    }

    /// The operators whose meaning depends on a sign. `s` or `u` before one states it.
    fn by_sign(&mut self, name: &str, a: Typed, b: Typed) -> Option<Typed> {
        const NAMED: [(&str, &str); 5] =
            [("sar", "s>>"), ("sdiv", "s/"), ("srem", "s%"), ("slt", "s<"), ("sle", "s<=")];
        let name = NAMED.iter().find(|(word, _)| *word == name).map_or(name, |(_, symbol)| symbol);
        let (stated, symbol) = match name.split_at_checked(1)? {
            ("s", "mod") => return Some(self.modulo(a, b)),
            _ if name == "%" && self.is_z3 => return Some(self.modulo(a, b)),
            (letter @ ("s" | "u"), symbol) => (Some(letter == "s"), symbol),
            _ => (self.is_z3.then_some(true), name),
        };
        if matches!(symbol, "<<" | ">>") {
            return Some(self.shift(symbol == "<<", stated, a, b));
        }
        let kind = a.kind.common(b.kind, self.word);
        let (low, high) = if symbol.starts_with('>') { (b, a) } else { (a, b) };
        // With no sign, `x < 0` and `x > -1` would be the same for every `x`. Nobody writes them to mean that.
        let is = |value: Typed, bits| {
            matches!(value.kind, Kind::Literal { .. }) && self.graph.as_constant(value.id) == Some(bits)
        };
        let tests_sign = match symbol {
            "<" | ">" => is(high, 0) || is(low, mask(self.word)),
            "<=" | ">=" => is(low, 0) || is(high, mask(self.word)),
            _ => false,
        };
        let is_signed = stated.unwrap_or(kind.is_signed() || (tests_sign && kind == Kind::Word));
        let pick = |signed, unsigned| if is_signed { signed } else { unsigned };
        let op = match symbol {
            "/" => pick(Op::SDiv, Op::UDiv),
            "%" => pick(Op::SRem, Op::URem),
            "<" | ">" => pick(Op::Slt, Op::Ult),
            "<=" | ">=" => pick(Op::Sle, Op::Ule),
            "==" => Op::Eq,
            "!=" => Op::Ne,
            _ => return None,
        };
        let [low, high] = self.both([low, high], kind, is_signed && !matches!(op, Op::Eq | Op::Ne));
        let id = self.graph.binary(op, low, high);
        Some(if op.is_comparison() { self.condition(id) } else { typed(id, kind) })
    }

    fn shift(&mut self, is_left: bool, stated_sign: Option<bool>, a: Typed, count: Typed) -> Typed {
        let kind = match (a.kind, count.kind) {
            // A solver's count is as wide as what it shifts.
            (Kind::Word, Kind::Bits(_)) if count.number.is_some() => count.kind,
            (Kind::Literal { .. }, _) if count.number.is_none() => Kind::Word,
            _ => a.kind.promoted(self.word),
        };
        let is_signed = !is_left && stated_sign.unwrap_or(kind.is_signed());
        let mut id = self.converted(a, kind);
        if !is_left {
            id = self.extended(id, self.width(kind), is_signed);
        }
        // A count must not wrap to a small one at a narrow width.
        let count = match count.number {
            Some(bits) if bits >= self.word.into() && !is_signed => {
                return typed(self.graph.constant(0, self.word), kind);
            }
            Some(bits) => self.graph.constant(bits.min(u64::from(self.word) - 1), self.word),
            None => self.whole(count),
        };
        let op = if is_left {
            Op::Shl
        } else if is_signed {
            Op::AShr
        } else {
            Op::LShr
        };
        typed(self.graph.binary(op, id, count), kind)
    }

    /// The remainder with the sign of the divisor.
    fn modulo(&mut self, a: Typed, b: Typed) -> Typed {
        let kind = a.kind.common(b.kind, self.word);
        let ([a, b], graph) = (self.both([a, b], kind, true), &mut self.graph);
        let rest = graph.binary(Op::SRem, a, b);
        let signs = graph.binary(Op::Xor, rest, b);
        let (differ, is_left) = (graph.with_constant(Op::Slt, signs, 0), graph.with_constant(Op::Ne, rest, 0));
        let (is_wrong, moved) = (graph.binary(Op::And, differ, is_left), graph.binary(Op::Add, rest, b));
        typed(graph.apply(Op::Select, self.word, &[is_wrong, moved, rest]), kind)
    }

    fn power(&mut self, base: Typed, exponent: Typed) -> Built {
        let exponent = exponent.number.filter(|&exponent| exponent <= HIGHEST_POWER);
        let exponent = exponent.ok_or_else(|| format!("an exponent must be a number from 0 to {HIGHEST_POWER}"))?;
        let kind = base.kind.promoted(self.word);
        let (one, base) = (self.graph.constant(1, self.word), self.converted(base, kind));
        Ok(typed((0..exponent).fold(one, |product, _| self.graph.binary(Op::Mul, product, base)), kind))
    }

    fn rotate(&mut self, is_left: bool, a: Typed, count: Typed) -> Typed {
        let (width, count) = (self.width(a.kind), self.whole(count));
        if width == self.word {
            return typed(self.graph.binary(if is_left { Op::RotL } else { Op::RotR }, a.id, count), a.kind);
        }
        let (id, graph) = (self.extended(a.id, width, false), &mut self.graph);
        let (count, all) =
            (graph.with_constant(Op::URem, count, width.into()), graph.constant(width.into(), self.word));
        let rest = graph.binary(Op::Sub, all, count);
        let (up, down) = if is_left { (count, rest) } else { (rest, count) };
        let (high, low) = (graph.binary(Op::Shl, id, up), graph.binary(Op::LShr, id, down));
        typed(graph.binary(Op::Or, high, low), a.kind)
    }

    fn count_or_swap(&mut self, op: Op, a: Typed) -> Built {
        let width = self.width(a.kind);
        if op == Op::ByteSwap && !(width.is_multiple_of(8) && self.word.is_multiple_of(8)) {
            return Err("bswap needs a width of whole bytes".into());
        }
        let (spare, mut id) = (u64::from(self.word - width), self.extended(a.id, width, false));
        if op == Op::TrailingZeros {
            id = self.graph.with_constant(Op::Or, id, mask(self.word) ^ mask(width));
        }
        id = self.graph.apply(op, self.word, &[id]);
        Ok(typed(
            match op {
                Op::ByteSwap => self.graph.with_constant(Op::LShr, id, spare),
                Op::LeadingZeros => self.graph.with_constant(Op::Sub, id, spare),
                _ => id,
            },
            a.kind,
        ))
    }

    fn high_product(&mut self, is_signed: bool, a: Typed, b: Typed) -> Built {
        let kind = a.kind.common(b.kind, self.word);
        let (width, [a, b]) = (self.width(kind), self.both([a, b], kind, is_signed));
        if width == self.word {
            return Ok(typed(self.graph.binary(if is_signed { Op::SMulHigh } else { Op::UMulHigh }, a, b), kind));
        }
        self.check_width(2 * u64::from(width))?;
        let product = self.graph.binary(Op::Mul, a, b);
        Ok(typed(self.graph.with_constant(Op::LShr, product, width.into()), kind))
    }
}
