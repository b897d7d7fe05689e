//! From a recording to micro-operations. A value is worked out when something first needs it: what only an exit
//! needs is in that exit's code, and what nothing needs is nowhere.

use super::micro::{Code, FIRST_CONSTANT, FIRST_TEMPORARY, FLAG_OPERANDS, FLAG_SHAPE, Micro, NOWHERE, Place};
use super::record::{Event, Exit, Recording};
use super::{Head, Trace, Traces, intern};
use crate::ir::{Node, Op, Terms, Value, View, mask};
use crate::x86::{Cpu, Slot};
use rustc_hash::FxHashMap;

const BLANK: Micro = Micro { code: Code::Add, shift: 0, to: 0, a: 0, b: 0, c: 0, d: 0, e: 0 };

struct Compiler<'a> {
    traces: &'a mut Traces,
    terms: &'a Terms,
    start: &'a Cpu,
    micros: Vec<Micro>,
    places: FxHashMap<Value, Place>,
    next: Place,
    /// While compiling an exit: the places that are filled only after it, or by other exits.
    unreached: std::ops::Range<Place>,
}

/// Adds the trace that starts at `address`, unless it needs too many places.
pub fn compile(traces: &mut Traces, address: u64, recording: Recording) -> Option<()> {
    let Recording { terms, start, instructions, events, end } = recording;
    let registers = Slot::all(start.bits()).filter(|slot| !slot.is_status_flag());
    let places = registers.map(|slot| (start.stored(slot), slot.index() as Place)).collect();
    let mut compiler = Compiler {
        traces,
        terms: &terms,
        start: &start,
        micros: Vec::new(),
        places,
        next: FIRST_TEMPORARY,
        unreached: 0..0,
    };
    let (mut loads, mut exits) = (Vec::new(), Vec::new());
    for (step, event) in events {
        match event {
            Event::Load { address, value } => {
                let code = [Code::Load8, Code::Load16, Code::Load32, Code::Load64][value.width().ilog2() as usize - 3];
                let micro = Micro { code, e: step as Place, ..compiler.sum(address)? };
                loads.push(compiler.define(value, micro)?);
            }
            Event::Reload(value) => loads.push(compiler.low_bits(value)?),
            Event::Store { address, value } => {
                let code =
                    [Code::Store8, Code::Store16, Code::Store32, Code::Store64][value.width().ilog2() as usize - 3];
                let micro = Micro { code, to: compiler.low_bits(value)?, e: step as Place, ..compiler.sum(address)? };
                compiler.micros.push(micro);
            }
            Event::Guard { condition, expected, exit } => {
                let micro = compiler.exit_if(condition, !expected)?;
                exits.push((compiler.micros.len(), compiler.next, exit?));
                compiler.micros.push(micro);
            }
        }
    }
    compiler.leave(&end)?;
    // The last comes first, so that what one exit cannot use, those after it cannot either.
    for (guard, reached, exit) in exits.into_iter().rev() {
        compiler.micros[guard].d = Place::try_from(compiler.micros.len() - guard - 1).ok()?;
        compiler.unreached = reached..compiler.next;
        compiler.leave(&exit)?;
    }
    let mut micros = compiler.micros;
    let head = Head { address, first_micro: traces.micros.len() as u32, trace: traces.traces.len() as u32 };
    traces.micros.append(&mut micros);
    traces.traces.push(Trace { instructions, loads });
    traces.heads.insert(address, head);
    Some(())
}

impl Compiler<'_> {
    fn constant(&mut self, bits: u64) -> Option<Place> {
        let next = FIRST_CONSTANT.checked_add(Place::try_from(self.traces.constants.len()).ok()?)?;
        let place = *self.traces.constants.entry(bits).or_insert(next);
        self.traces.values[usize::from(place)] = bits;
        Some(place)
    }

    fn temporary(&mut self) -> Option<Place> {
        self.next += 1;
        Some(self.next - 1).filter(|&place| place < FIRST_CONSTANT)
    }

    fn define(&mut self, value: Value, micro: Micro) -> Option<Place> {
        let to = self.temporary()?;
        self.micros.push(Micro { to, ..micro });
        self.places.insert(value, to);
        Some(to)
    }

    fn place_of(&self, value: Value) -> Option<Place> {
        self.places.get(&value).copied().filter(|place| !self.unreached.contains(place))
    }

    /// The node of a term that has no place yet.
    fn pending(&self, value: Value) -> Option<Node> {
        let View::Node(node) = self.terms.view(value) else { return None };
        self.place_of(value).is_none().then_some(node)
    }

    /// A place with the value in its low bits, and anything above them.
    fn low_bits(&mut self, value: Value) -> Option<Place> {
        match self.pending(value) {
            Some(node) if node.op == Op::Extract(0) => self.low_bits(node[0]),
            _ => self.exact(value),
        }
    }

    /// The value as something shifted left.
    fn scaled(&self, value: Value) -> (Value, u8) {
        let count = |node: &Node| match (node.op, node.last()?.as_constant()?) {
            (Op::Shl, count @ 0..64) => Some(count as u8),
            (Op::Mul, factor) if factor.is_power_of_two() => Some(factor.ilog2() as u8),
            _ => None,
        };
        self.pending(value).and_then(|node| Some((node[0], count(&node)?))).unwrap_or((value, 0))
    }

    /// The operands with which [`Code::Add`] gives the value.
    fn sum(&mut self, value: Value) -> Option<Micro> {
        let (mut first, mut second) = match self.pending(value.base()) {
            Some(node) if node.op == Op::Add => (node[0], node[1]),
            _ => (value.like(0), value.base()),
        };
        let addend = value.offset().wrapping_add(first.offset()).wrapping_add(second.offset());
        if self.scaled(first.base()).1 > 0 {
            (first, second) = (second, first);
        }
        let (second, shift) = self.scaled(second.base());
        let addend = addend.wrapping_add(second.offset() << shift) & mask(value.width());
        let (a, b) = (self.low_bits(first.base())?, self.low_bits(second.base())?);
        Some(Micro { shift, a, b, c: self.constant(addend)?, d: self.constant(mask(value.width()))?, ..BLANK })
    }

    /// A place with the value, and zeros above it.
    fn exact(&mut self, value: Value) -> Option<Place> {
        if let Some(place) = self.place_of(value) {
            return Some(place);
        }
        let micro = match self.terms.view(value) {
            View::Constant(bits) => return self.constant(bits),
            View::Symbol => {
                let index = Slot::STATUS_FLAGS.iter().position(|&slot| self.start.stored(slot) == value)?;
                Micro { code: Code::Flag, shift: index as u8, ..BLANK }
            }
            View::Node(node) if node.op == Op::ZExt => return self.exact(node[0]),
            View::Node(node) if node.op == Op::Add || self.scaled(value).1 > 0 => self.sum(value)?,
            View::Node(node) => self.operation(node)?,
        };
        self.define(value, micro)
    }

    fn operation(&mut self, node: Node) -> Option<Micro> {
        let (first, last, width) = (node[0], *node.last()?, node.width);
        let micro = Micro { d: self.constant(mask(width))?, ..BLANK };
        let count = last.as_constant().filter(|&count| count < width.into()).map(|count| count as u8);
        let plain = [(Op::Mul, Code::Mul), (Op::And, Code::And), (Op::Or, Code::Or), (Op::Xor, Code::Xor)];
        Some(match (node.op, count) {
            (op, _) if let Some((_, code)) = plain.into_iter().find(|&(own, _)| own == op) => {
                Micro { code, a: self.low_bits(first)?, b: self.low_bits(last)?, ..micro }
            }
            (Op::Not, _) => Micro { code: Code::Xor, a: self.low_bits(first)?, b: micro.d, ..micro },
            (Op::Sub | Op::Neg, _) => {
                let first = if node.op == Op::Neg { first.like(0) } else { first };
                let c = self.constant(first.offset().wrapping_sub(last.offset()))?;
                Micro { code: Code::Sub, a: self.low_bits(first.base())?, b: self.low_bits(last.base())?, c, ..micro }
            }
            (Op::Extract(shift), _) => Micro { code: Code::Down, shift, a: self.low_bits(first)?, ..micro },
            (Op::LShr, Some(shift)) => Micro {
                code: Code::Down,
                shift,
                a: self.low_bits(first)?,
                d: self.constant(mask(width - shift))?,
                ..micro
            },
            (Op::SExt, _) | (Op::AShr, Some(_)) => {
                let shift = 64 - first.width();
                let b = self.constant((shift + count.unwrap_or(0)).into())?;
                Micro { code: Code::DownSigned, shift, a: self.low_bits(first)?, b, ..micro }
            }
            (Op::Concat, _) => match self.pending(first).filter(|high| high.op == Op::Extract(last.width())) {
                Some(high) => {
                    let c = self.constant(mask(width) & !mask(last.width()))?;
                    Micro { code: Code::Insert, a: self.low_bits(high[0])?, b: self.exact(last)?, c, ..micro }
                }
                None => Micro {
                    shift: last.width(),
                    a: self.exact(last)?,
                    b: self.low_bits(first)?,
                    c: self.constant(0)?,
                    ..micro
                },
            },
            (op, _) => {
                let mut places = [0; 3];
                for (place, &operand) in places.iter_mut().zip(node.iter()) {
                    *place = self.exact(operand)?;
                }
                let (code, [a, b, c]) = (if op == Op::Select { Code::Select } else { Code::Fold }, places);
                let d = Place::try_from(intern(&mut self.traces.operations, (op, width, first.width()))).ok()?;
                Micro { code, a, b, c, d, ..BLANK }
            }
        })
    }

    fn exit_if(&mut self, condition: Value, holds: bool) -> Option<Micro> {
        let (op, a, b) = match self.terms.view(condition) {
            View::Node(node) if node.op == Op::Not => return self.exit_if(node[0], !holds),
            View::Node(node) if node.op.is_comparison() => (node.op, node[0], node[1]),
            _ => (Op::Ne, condition, Value::FALSE),
        };
        let (if_holds, otherwise) = match op {
            Op::Eq => (Code::ExitIfEqual, Code::ExitIfUnequal),
            Op::Ult => (Code::ExitIfBelow, Code::ExitIfAtMost),
            Op::Ule => (Code::ExitIfAtMost, Code::ExitIfBelow),
            Op::Slt => (Code::ExitIfLess, Code::ExitIfLessOrEqual),
            Op::Sle => (Code::ExitIfLessOrEqual, Code::ExitIfLess),
            _ => (Code::ExitIfUnequal, Code::ExitIfEqual),
        };
        let (code, a, b) = if holds { (if_holds, a, b) } else { (otherwise, b, a) };
        Some(Micro { code, shift: 64 - a.width(), a: self.low_bits(a)?, b: self.low_bits(b)?, ..BLANK })
    }

    /// The registers that differ from the start, each with the place of its new value.
    fn changes(&mut self, cpu: &Cpu) -> Option<Vec<(Place, Place)>> {
        let flags = cpu.lazy_flags();
        let differs = |slot: Slot| cpu.stored(slot) != self.start.stored(slot);
        let has_new_flags = flags.operands().is_some() || Slot::STATUS_FLAGS.into_iter().any(differs);
        let is_changed = |&slot: &Slot| {
            if slot.is_status_flag() { has_new_flags && cpu.is_slot_in_use(slot) } else { differs(slot) }
        };
        let mut values: Vec<(Place, Value)> =
            Slot::all(cpu.bits()).filter(is_changed).map(|slot| (slot.index() as Place, cpu.stored(slot))).collect();
        if has_new_flags {
            let shape = intern(&mut self.traces.shapes, flags.with_operands([0; 3]));
            values.push((FLAG_SHAPE, Value::constant(shape as u64, 64)));
        }
        let mut moves: Vec<(Place, Place)> =
            values.into_iter().map(|(to, value)| Some((to, self.exact(value)?))).collect::<Option<_>>()?;
        for (to, operand) in (FLAG_OPERANDS..).zip(flags.operands().into_iter().flatten()) {
            moves.push((to, self.low_bits(operand)?));
        }
        Some(moves)
    }

    fn leave(&mut self, exit: &Exit) -> Option<()> {
        let (mut target, mut pending) = (self.exact(exit.target)?, self.changes(&exit.cpu)?);
        let mut moves = Vec::new();
        if pending.iter().any(|&(to, _)| to == target) {
            moves.push((self.temporary()?, target));
            target = moves[0].0;
        }
        // A register is set only once nothing else needs its old value. In a ring of them, one is first put aside.
        while !pending.is_empty() {
            match pending.iter().position(|&(to, _)| pending.iter().all(|&(_, from)| from != to)) {
                Some(index) => moves.push(pending.remove(index)),
                None => {
                    let (aside, needed) = (self.temporary()?, pending[0].0);
                    moves.push((aside, needed));
                    pending.iter_mut().filter(|(_, from)| *from == needed).for_each(|(_, from)| *from = aside);
                }
            }
        }
        moves.resize((moves.len() + 1).next_multiple_of(3) - 1, (NOWHERE, NOWHERE));
        let (groups, &[(b, c), (d, e)]) = moves.as_chunks() else { return None };
        self.micros.extend(groups.iter().map(|&[(to, a), (b, c), (d, e)]| Micro {
            code: Code::Move,
            shift: 0,
            to,
            a,
            b,
            c,
            d,
            e,
        }));
        self.micros.push(Micro { code: Code::Leave, shift: 0, to: exit.steps as Place, a: target, b, c, d, e });
        Some(())
    }
}
