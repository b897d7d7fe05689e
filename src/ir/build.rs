//! The builder: operations on values. Constants fold inline, with no allocation or look-up.

use super::{Node, Op, Terms, Value};

macro_rules! binary_operations {
    ($($name:ident $op:ident),*) => {$(
        #[inline(always)]
        pub fn $name(&mut self, a: Value, b: Value) -> Value {
            self.binary(Op::$op, a, b)
        }
    )*};
}

impl Terms {
    /// `op` on `operands`, folded and rewritten as far as constant time allows.
    #[inline(always)]
    pub fn apply(&mut self, op: Op, width: u8, operands: &[Value]) -> Value {
        if operands.iter().all(|operand| operand.is_constant()) {
            let bits = |index: usize| operands.get(index).map_or(0, |operand| operand.offset());
            return Value::constant(op.fold(width, operands[0].width(), [bits(0), bits(1), bits(2)]), width);
        }
        self.rewritten(Node::new(op, width, operands))
    }

    /// An operation whose result is as wide as its operand.
    #[inline(always)]
    pub fn unary(&mut self, op: Op, a: Value) -> Value {
        self.apply(op, a.width(), &[a])
    }

    /// An operation or comparison on two values of one width.
    #[inline(always)]
    pub fn binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        debug_assert_eq!(a.width(), b.width(), "{op:?}");
        match op {
            Op::Add if b.is_constant() && a.width() > 1 => a.plus(b.offset()),
            Op::Add if a.is_constant() && a.width() > 1 => b.plus(a.offset()),
            Op::Sub if b.is_constant() && a.width() > 1 => a.plus(b.offset().wrapping_neg()),
            _ => self.apply(op, if op.is_comparison() { 1 } else { a.width() }, &[a, b]),
        }
    }

    binary_operations!(add Add, sub Sub, mul Mul, and And, or Or, xor Xor, shl Shl, lshr LShr, ashr AShr);
    binary_operations!(equal Eq, ult Ult, slt Slt);

    #[inline(always)]
    pub fn not(&mut self, a: Value) -> Value {
        self.unary(Op::Not, a)
    }

    #[inline(always)]
    pub fn neg(&mut self, a: Value) -> Value {
        self.unary(Op::Neg, a)
    }

    #[inline(always)]
    pub fn select(&mut self, condition: Value, if_set: Value, if_clear: Value) -> Value {
        match condition.as_constant() {
            Some(0) => if_clear,
            Some(_) => if_set,
            None => self.apply(Op::Select, if_set.width(), &[condition, if_set, if_clear]),
        }
    }

    #[inline(always)]
    pub fn extract(&mut self, a: Value, low: u8, width: u8) -> Value {
        debug_assert!(low + width <= a.width());
        if width == a.width() { a } else { self.apply(Op::Extract(low), width, &[a]) }
    }

    #[inline(always)]
    pub fn concat(&mut self, high: Value, low: Value) -> Value {
        self.apply(Op::Concat, high.width() + low.width(), &[high, low])
    }

    /// Zero-extends or truncates.
    #[inline(always)]
    pub fn resize(&mut self, a: Value, width: u8) -> Value {
        if width > a.width() { self.apply(Op::ZExt, width, &[a]) } else { self.extract(a, 0, width) }
    }

    /// Sign-extends or truncates.
    #[inline(always)]
    pub fn resize_signed(&mut self, a: Value, width: u8) -> Value {
        if width > a.width() { self.apply(Op::SExt, width, &[a]) } else { self.extract(a, 0, width) }
    }
}
