//! The x87's arithmetic. Its exceptions are taken to be masked, and their flags are not kept.

mod numbers;
mod saving;
mod stack;

use super::cpu::{Cpu, Slot};
use super::decode::Place;
use super::flags::Flag;
use super::mnemonics::spelling;
use super::operands::{Execution, NEXT, Outcome};
use super::{Control, Interrupted, Machine};
use crate::ir::{FloatKind, FloatOp, Format, Op, Outcomes, Rounding, Terms, Value};
use iced_x86::Mnemonic;
use numbers::{Number, ONE, ZERO, choose};

const PRECISION_POSITION: u8 = 8;
const ROUNDING_POSITION: u8 = 10;
/// The exponent field of 2^63, from where on the CPU leaves an angle for the program to reduce.
const LARGE_ANGLE: u64 = 0x3fff + 63;

/// An instruction whose source has been read.
struct Arithmetic<'a> {
    terms: &'a mut Terms,
    cpu: &'a mut Cpu,
    rounding: Rounding,
    precision: Format,
}

impl<M: Machine> Execution<'_, M> {
    #[inline(never)]
    pub fn x87(mut self) -> Outcome {
        use Mnemonic::*;
        if let Some(control) = self.x87_control()? {
            return Ok(control);
        }
        let name = self.instruction.name;
        let control = self.known(self.cpu.rare(Slot::X87_CONTROL), 15 << PRECISION_POSITION)? as usize;
        let precision = [Format::Single, Format::Extended, Format::Double, Format::Extended];
        let (rounding, precision) =
            (Rounding::ALL[control >> ROUNDING_POSITION], precision[control >> PRECISION_POSITION & 3]);
        if matches!(name, Fst | Fstp | Fstpnce | Fist | Fistp | Fisttp | Fbstp) {
            self.store_x87(if name == Fisttp { Rounding::Zero } else { rounding })?;
        } else {
            let (target, operands) = self.x87_operands()?;
            let condition = self.x87_move_condition();
            let mut arithmetic = Arithmetic { terms: self.machine.terms(), cpu: self.cpu, rounding, precision };
            if !arithmetic.run(name, target, operands, condition) {
                return Ok(Control::Unsupported);
            }
        }
        let pops = match name {
            Fcompp | Fucompp => 2,
            Fyl2x | Fyl2xp1 | Fpatan | Fstpnce => 1,
            _ => usize::from(spelling(name).ends_with('p')),
        };
        (0..pops).for_each(|_| self.cpu.drop_x87(self.machine.terms()));
        self.cpu.set_rare(Slot::X87_LAST, Value::constant(self.instruction.address(), 64));
        NEXT
    }

    /// The register that is written, what it holds, and the other operand. With none named they are `st0` and `st1`.
    fn x87_operands(&mut self) -> Result<(u8, [Number; 2]), Interrupted> {
        use Mnemonic::*;
        let (first, second, name) = (self.operand(0), self.operand(1), self.instruction.name);
        // Reading an empty register is taken as a sign that a callee has filled it.
        let only_pushes = spelling(name).starts_with("fld") || matches!(name, Fild | Fbld);
        let is_unary = matches!(
            name,
            Fchs | Fabs | Fsqrt | Frndint | Fsin | Fcos | Fsincos | Fptan | F2xm1 | Fxtract | Ftst | Fxam
        );
        let (target, source) = match (first.place, second.place) {
            (Place::Memory, _) => (0, self.load_x87()?),
            (Place::X87, Place::X87) => (first.slot.x87_index(), self.read_x87(second.slot.x87_index())),
            (Place::X87, _) => (0, self.read_x87(first.slot.x87_index())),
            _ if only_pushes || is_unary => (0, ZERO),
            _ => (0, self.read_x87(1)),
        };
        if name == Fxch {
            return Ok((second.slot.x87_index(), [self.read_x87(0), source]));
        }
        Ok((target, [if only_pushes { ZERO } else { self.read_x87(target) }, source]))
    }

    /// Whether an `fcmov` moves.
    fn x87_move_condition(&mut self) -> Value {
        let Some(suffix) = spelling(self.instruction.name).strip_prefix("fcmov") else { return Value::FALSE };
        let mut holds = Value::FALSE;
        for (letter, flag) in [('b', Flag::Carry), ('e', Flag::Zero), ('u', Flag::Parity)] {
            if suffix.contains(letter) {
                let flag = self.flag(flag);
                holds = self.terms().or(holds, flag);
            }
        }
        if suffix.starts_with('n') { self.terms().not(holds) } else { holds }
    }

    fn holds_integer(&self) -> bool {
        spelling(self.instruction.name).starts_with("fi")
    }

    fn load_x87(&mut self) -> Result<Number, Interrupted> {
        let ([low, high, ..], is_integer) = (self.load_wide()?, self.holds_integer());
        let (width, terms) = (self.operand(0).width, self.machine.terms());
        if width <= 64 {
            let value = terms.extract(low, 0, width);
            return Ok(if is_integer { numbers::from_integer(terms, value) } else { numbers::widened(terms, value) });
        }
        let number = [low, terms.extract(high, 0, 16)];
        Ok(if self.instruction.name == Mnemonic::Fbld { numbers::from_decimal(terms, number) } else { number })
    }

    fn store_x87(&mut self, rounding: Rounding) -> Result<(), Interrupted> {
        let (number, operand, is_integer) = (self.read_x87(0), self.operand(0), self.holds_integer());
        let terms = self.machine.terms();
        if operand.place == Place::X87 {
            self.cpu.set_x87(terms, operand.slot.x87_index(), number);
            return Ok(());
        }
        let [low, high] = match operand.width {
            _ if self.instruction.name == Mnemonic::Fbstp => numbers::to_decimal(terms, number, rounding),
            80 => number,
            width if is_integer => [numbers::to_integer(terms, number, width, rounding); 2],
            width => [numbers::narrowed(terms, number, width, rounding); 2],
        };
        let words = [low, high, high, high].map(|word| terms.resize(word, 64));
        self.store_wide(words)
    }
}

impl Arithmetic<'_> {
    /// `a` is what the register `target` holds. False if the instruction is unknown.
    fn run(&mut self, name: Mnemonic, target: u8, [a, b]: [Number; 2], moves: Value) -> bool {
        use Mnemonic::*;
        match name {
            Fld | Fild | Fbld => self.push(b),
            Fldz => self.push(ZERO),
            Fld1 => self.push(ONE),
            Fldpi | Fldl2e | Fldl2t | Fldlg2 | Fldln2 => self.push(numbers::constant(name, self.rounding)),
            Fadd | Faddp | Fiadd => self.compute(target, FloatKind::Add, &[a, b]),
            Fmul | Fmulp | Fimul => self.compute(target, FloatKind::Mul, &[a, b]),
            Fsub | Fsubp | Fisub => self.compute(target, FloatKind::Sub, &[a, b]),
            Fsubr | Fsubrp | Fisubr => self.compute(target, FloatKind::Sub, &[b, a]),
            Fdiv | Fdivp | Fidiv => self.compute(target, FloatKind::Div, &[a, b]),
            Fdivr | Fdivrp | Fidivr => self.compute(target, FloatKind::Div, &[b, a]),
            Fsqrt => self.compute(0, FloatKind::Sqrt, &[a]),
            Fchs => self.compute(0, FloatKind::Negate, &[a]),
            Fabs => self.compute(0, FloatKind::Absolute, &[a]),
            Frndint => self.compute(0, FloatKind::Round, &[a]),
            Fscale => self.compute(0, FloatKind::Scale, &[a, b]),
            F2xm1 => self.compute(0, FloatKind::Exp2Minus1, &[a]),
            Fyl2x => self.compute(1, FloatKind::MulLog2, &[b, a]),
            Fyl2xp1 => self.compute(1, FloatKind::MulLog2Plus1, &[b, a]),
            Fpatan => self.compute(1, FloatKind::Atan2, &[b, a]),
            Fprem => self.remainder(FloatKind::Remainder, FloatKind::Quotient, a, b),
            Fprem1 => self.remainder(FloatKind::NearestRemainder, FloatKind::NearestQuotient, a, b),
            Fsin | Fcos | Fsincos | Fptan => self.circular(name, a),
            Fxtract => {
                self.compute(0, FloatKind::Exponent, &[a]);
                let mantissa = self.value_of(FloatKind::Mantissa, &[a]);
                self.push(mantissa);
            }
            Fxch => {
                self.cpu.set_x87(self.terms, target, a);
                self.cpu.set_x87(self.terms, 0, b);
            }
            Fcmovb | Fcmove | Fcmovbe | Fcmovu | Fcmovnb | Fcmovne | Fcmovnbe | Fcmovnu => {
                let chosen = choose(self.terms, moves, b, a);
                self.cpu.set_x87(self.terms, 0, chosen);
            }
            Fcom | Fcomp | Fcompp | Fucom | Fucomp | Fucompp | Ficom | Ficomp => self.compare(a, b),
            Ftst => self.compare(a, ZERO),
            Fcomi | Fcomip | Fucomi | Fucomip => {
                self.cpu.set_float_flags(&mut |wanted| numbers::compare(self.terms, wanted, a, b));
            }
            Fxam => {
                let (held, is_filled) = self.cpu.x87_register(self.terms, 0);
                let conditions = numbers::examine(self.terms, held, is_filled);
                self.set_conditions(conditions);
            }
            _ => return false,
        }
        true
    }

    fn push(&mut self, number: Number) {
        self.cpu.push_x87_number(self.terms, number);
    }

    fn value_of(&mut self, kind: FloatKind, inputs: &[Number]) -> Number {
        use FloatKind::*;
        let mut op = FloatOp::new(kind, Format::Extended);
        if matches!(kind, Add | Sub | Mul | Div | Sqrt) {
            op.precision = self.precision;
        }
        if !matches!(kind, Negate | Absolute | Remainder | NearestRemainder | Exponent | Mantissa) {
            op.rounding = self.rounding;
        }
        match *inputs {
            [a, b] => {
                let operands = self.terms.extended_operands(a, b);
                self.terms.extended(op, &operands)
            }
            _ => self.terms.extended(op, &inputs[0]),
        }
    }

    fn compute(&mut self, target: u8, kind: FloatKind, inputs: &[Number]) {
        let result = self.value_of(kind, inputs);
        self.cpu.set_x87(self.terms, target, result);
    }

    fn set_conditions(&mut self, conditions: [Value; 4]) {
        (0..).zip(conditions).for_each(|(number, bit)| self.cpu.set_rare(Slot::x87_condition(number), bit));
    }

    fn compare(&mut self, a: Number, b: Number) {
        let [below, unordered, equal] = [Outcomes::LESS, 0, Outcomes::EQUAL]
            .map(|wanted| numbers::compare(self.terms, wanted | Outcomes::UNORDERED, a, b));
        self.set_conditions([below, Value::FALSE, unordered, equal]);
    }

    /// The CPU may stop part of the way and ask to be run again. This goes all the way at once.
    fn remainder(&mut self, kind: FloatKind, quotient: FloatKind, a: Number, b: Number) {
        let operands = self.terms.extended_operands(a, b);
        let quotient = self.terms.apply(Op::Float(FloatOp::new(quotient, Format::Extended)), 8, &operands);
        let [ones, twos, fours] = [0, 1, 2].map(|position| self.terms.extract(quotient, position, 1));
        self.set_conditions([fours, ones, Value::FALSE, twos]);
        self.compute(0, kind, &[a, b]);
    }

    /// A large angle is left as it is, with C2 set and nothing pushed.
    fn circular(&mut self, name: Mnemonic, angle: Number) {
        let field = self.terms.and(angle[1], angle[1].like(0x7fff)).plus(LARGE_ANGLE.wrapping_neg());
        let is_large = self.terms.ult(field, field.like(0x7fff - LARGE_ANGLE));
        let (kind, before) = (if name == Mnemonic::Fcos { FloatKind::Cos } else { FloatKind::Sin }, self.cpu.clone());
        self.compute(0, if name == Mnemonic::Fptan { FloatKind::Tan } else { kind }, &[angle]);
        if name == Mnemonic::Fsincos {
            let cosine = self.value_of(FloatKind::Cos, &[angle]);
            self.push(cosine);
        } else if name == Mnemonic::Fptan {
            let tangent = self.cpu.x87_register(self.terms, 0).0;
            let is_nan = numbers::compare(self.terms, Outcomes::UNORDERED, tangent, tangent);
            let second = choose(self.terms, is_nan, tangent, ONE);
            self.push(second);
        }
        for slot in self.cpu.rare_slots_unlike(&before) {
            let chosen = self.terms.select(is_large, before.rare(slot), self.cpu.rare(slot));
            self.cpu.set_rare(slot, chosen);
        }
        self.cpu.set_rare(Slot::x87_condition(2), is_large);
    }
}
