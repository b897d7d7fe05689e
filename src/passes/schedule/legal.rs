//! Rewrites a function into the operations and widths that a finished one may have.
//!
//! Afterwards no value carries an addend, and a value of an odd width is zero-extended to the next machine width. The
//! builder would undo all that, so terms are made verbatim, in a new store.

use crate::ir::{Action, Effect, Exit, Facts, Flow, Node, Op, Substitution, Terms, Value, mask};
use crate::passes::support::census::{replace_uses, uses};
use rustc_hash::FxHashMap;

/// The machine width that holds `width` bits.
pub fn container(width: u8) -> u8 {
    if width == 1 { 1 } else { width.next_power_of_two().max(8) }
}

pub fn run(flow: &mut Flow) {
    split_odd_accesses(flow);
    let old = std::mem::take(&mut flow.terms);
    let mut lowering = Lowering { old: &old, new: Terms::default(), done: FxHashMap::default() };
    for term in old.cone(flow.blocks.iter().flat_map(uses)) {
        lowering.define(old.value(term));
    }
    for symbol in flow.parameters.iter_mut().chain(&mut flow.objects) {
        *symbol = lowering.define(*symbol);
    }
    for block in &mut flow.blocks {
        replace_uses(block, |value| lowering.value(value));
        block.phis.iter_mut().for_each(|phi| *phi = lowering.define(*phi));
        let results = block.effects.iter_mut().flat_map(|effect| effect.action.results_mut());
        results.for_each(|result| *result = lowering.define(*result));
        if let Exit::Switch { cases, .. } = &mut block.exit {
            cases.sort_by_key(|&(case, _)| case);
        }
    }
    flow.terms = lowering.new;
}

/// An access of 3, 5, 6 or 7 bytes becomes two or three of machine widths.
fn split_odd_accesses(flow: &mut Flow) {
    let pieces = |width: u8| {
        [32, 16, 8].into_iter().filter(move |size| width & size != 0).map(move |size| (width & !(2 * size - 1), size))
    };
    let (terms, mut substitution) = (&mut flow.terms, Substitution::default());
    for block in &mut flow.blocks {
        for Effect { action, origin } in std::mem::take(&mut block.effects) {
            terms.origin = origin;
            let mut push = |action| block.effects.push(Effect { action, origin });
            match action {
                Action::Store { address, value } if !value.width().is_power_of_two() => {
                    for (low, size) in pieces(value.width()) {
                        push(Action::Store {
                            address: address.plus((low / 8).into()),
                            value: terms.extract(value, low, size),
                        });
                    }
                }
                Action::Load { result, address } if !result.width().is_power_of_two() => {
                    let mut whole = None;
                    for (low, size) in pieces(result.width()) {
                        let piece = terms.symbol(Facts::unknown(size));
                        push(Action::Load { result: piece, address: address.plus((low / 8).into()) });
                        whole = Some(whole.map_or(piece, |lower| terms.concat(piece, lower)));
                    }
                    substitution.replace(result, whole.unwrap_or(result));
                }
                action => push(action),
            }
        }
    }
    flow.replace_uses(|terms, value| substitution.apply(terms, value));
}

struct Lowering<'a> {
    old: &'a Terms,
    new: Terms,
    done: FxHashMap<Value, Value>,
}

impl Lowering<'_> {
    /// Lowers a term whose operands are done.
    fn define(&mut self, base: Value) -> Value {
        if let Some(&known) = self.done.get(&base) {
            return known;
        }
        self.new.origin = self.old.origin_of(base);
        let width = base.width();
        let lowered = match base.term().and_then(|term| self.old.node(term)) {
            Some(node) => self.node(node, base),
            // Emitters cannot see what was learnt about a symbol, so nothing here may rely on it.
            None => self.new.symbol(Facts::range(0, mask(width), container(width))),
        };
        self.done.insert(base, lowered);
        lowered
    }

    fn value(&mut self, value: Value) -> Value {
        let (width, addend) = (value.width(), value.offset());
        if value.is_constant() {
            return Value::constant(addend, container(width));
        }
        let base = self.done[&value.base()];
        if addend == 0 {
            return base;
        }
        let origin = std::mem::replace(&mut self.new.origin, self.old.origin_of_sum(value));
        let sum = match base.term().and_then(|term| self.new.node(term)).copied() {
            _ if width == 1 => self.complement(base),
            Some(node) if node.op == Op::Neg => self.binary(Op::Sub, base.like(addend), node[0]),
            Some(node) if node.op == Op::Not => self.binary(Op::Sub, base.like(addend - 1), node[0]),
            _ => self.binary(Op::Add, base, base.like(addend)),
        };
        let sum = self.masked(sum, mask(width));
        self.new.origin = origin;
        sum
    }

    fn make(&mut self, op: Op, width: u8, operands: &[Value]) -> Value {
        if operands.iter().all(|operand| operand.is_constant()) {
            return self.new.apply(op, width, operands);
        }
        self.new.verbatim(Node::new(op, width, operands))
    }

    fn binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        match op {
            Op::Shl | Op::LShr | Op::AShr | Op::Or | Op::Sub if b == b.like(0) => a,
            Op::Or if a == a.like(0) => b,
            _ => self.make(op, if op.is_comparison() { 1 } else { a.width() }, &[a, b]),
        }
    }

    fn shift(&mut self, op: Op, a: Value, count: u8) -> Value {
        self.binary(op, a, a.like(count.into()))
    }

    fn masked(&mut self, a: Value, bits: u64) -> Value {
        if (self.new.facts(a).zeros | bits) == mask(a.width()) {
            return a;
        }
        match self.new.as_op(a, Op::And).filter(|node| node[1].is_constant()) {
            Some(node) => self.binary(Op::And, node[0], a.like(node[1].offset() & bits)),
            None => self.binary(Op::And, a, a.like(bits)),
        }
    }

    fn resize(&mut self, a: Value, width: u8) -> Value {
        if a.width() == width {
            return a;
        }
        let a = self.new.as_op(a, Op::ZExt).map_or(a, |node| node[0]);
        // A mask applied in a narrow width may as well be applied in the wide one.
        if let Some(and) = self.new.as_op(a, Op::And).filter(|node| node[1].is_constant())
            && let Some(cut) = self.new.as_op(and[0], Op::Extract(0)).filter(|node| node[0].width() == width)
        {
            return self.masked(cut[0], and[1].offset());
        }
        match a.width().cmp(&width) {
            std::cmp::Ordering::Less => self.make(Op::ZExt, width, &[a]),
            std::cmp::Ordering::Equal => a,
            std::cmp::Ordering::Greater => self.make(Op::Extract(0), width, &[a]),
        }
    }

    /// An old value with its sign spread over its container.
    fn signed(&mut self, value: Value) -> Value {
        let (lowered, padding) = (self.value(value), container(value.width()) - value.width());
        let raised = self.shift(Op::Shl, lowered, padding);
        self.shift(Op::AShr, raised, padding)
    }

    fn complement(&mut self, a: Value) -> Value {
        match a.term().and_then(|term| self.new.node(term)).copied() {
            Some(node) if node.op == Op::Eq => self.binary(Op::Ne, node[0], node[1]),
            Some(node) if node.op == Op::Ult => self.binary(Op::Ule, node[1], node[0]),
            Some(node) if node.op == Op::Slt => self.binary(Op::Sle, node[1], node[0]),
            _ => self.make(Op::Not, a.width(), &[a]),
        }
    }

    /// An old value moved up to bit `position` of a word of `width` bits. A slice is moved with one shift.
    fn field(&mut self, piece: Value, position: u8, width: u8) -> Value {
        let (source, low) = match piece.term().and_then(|term| self.old.node(term)) {
            Some(&node @ Node { op: Op::Extract(low), .. }) if piece.offset() == 0 => (node[0], low),
            _ => (piece, 0),
        };
        let is_machine_slice = low == 0 && container(piece.width()) == piece.width() && source != piece;
        let source = self.value(source);
        let source = if is_machine_slice { self.resize(source, piece.width()) } else { source };
        let lowered = self.shift(Op::LShr, source, low.saturating_sub(position));
        let resized = self.resize(lowered, width);
        let raised = self.shift(Op::Shl, resized, position.saturating_sub(low));
        self.masked(raised, mask(piece.width()) << position)
    }

    fn node(&mut self, node: &Node, whole: Value) -> Value {
        use Op::*;
        let (width, machine) = (node.width, container(node.width));
        match node.op {
            Extract(_) => return self.field(whole, 0, machine),
            Concat => {
                let (high, low) = (self.field(node[0], node[1].width(), machine), self.field(node[1], 0, machine));
                return self.binary(Or, high, low);
            }
            ZExt => {
                let narrow = self.value(node[0]);
                return self.resize(narrow, machine);
            }
            _ => {}
        }
        let is_signed = |index: usize| match node.op {
            SExt | Slt | Sle | SDiv | SRem => true,
            AShr | SDivWide | SRemWide => index == 0,
            SMulHigh => index == 1,
            _ => false,
        };
        let operands: Vec<Value> = (0..node.len())
            .map(|index| if is_signed(index) { self.signed(node[index]) } else { self.value(node[index]) })
            .collect();
        let (a, b) = (operands[0], operands[operands.len().min(2) - 1]);
        let result = match node.op {
            Not if width == machine => self.complement(a),
            SExt if a.width() == machine => a,
            Shl | LShr | AShr if self.old.facts(node[1]).max < u64::from(machine) => {
                let count = self.masked(b, u64::from(machine) - 1);
                self.binary(node.op, a, count)
            }
            op if width == machine => self.make(op, machine, &operands),
            op => self.padded(op, width, &operands),
        };
        self.masked(result, mask(width))
    }

    /// An operation of an odd width, right in its low `width` bits.
    fn padded(&mut self, op: Op, width: u8, operands: &[Value]) -> Value {
        use Op::*;
        let (a, machine) = (operands[0], container(width));
        let (size, padding) = (Value::constant(width.into(), machine), machine - width);
        match op {
            RotL | RotR => {
                let count = self.binary(URem, operands[1], size);
                let rest = self.binary(Sub, size, count);
                let (up, down) = if op == RotL { (count, rest) } else { (rest, count) };
                let (high, low) = (self.binary(Shl, a, up), self.binary(LShr, a, down));
                self.binary(Or, high, low)
            }
            UMulHigh | SMulHigh => {
                let raised = self.shift(Shl, a, padding);
                self.binary(op, raised, operands[1])
            }
            UDivWide | SDivWide | URemWide | SRemWide => {
                let (low, divisor) = (self.shift(Shl, operands[1], padding), self.shift(Shl, operands[2], padding));
                let result = self.make(op, machine, &[a, low, divisor]);
                self.shift(LShr, result, if matches!(op, URemWide | SRemWide) { padding } else { 0 })
            }
            LeadingZeros => {
                let count = self.make(op, machine, &[a]);
                self.binary(Sub, count, a.like(padding.into()))
            }
            TrailingZeros => {
                let stopped = self.binary(Or, a, a.like(1 << width));
                self.make(op, machine, &[stopped])
            }
            ByteSwap => {
                let swapped = self.make(op, machine, &[a]);
                self.shift(LShr, swapped, padding)
            }
            _ => self.make(op, machine, operands),
        }
    }
}
