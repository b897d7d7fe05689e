//! Arithmetic beyond plain addition: carries, multiplication and division.

use super::cpu::Slot;
use super::decode::Place;
use super::flags::{Flag, Source, is_below_with_carry, sign_fill};
use super::operands::{Execution, NEXT, Outcome};
use super::{Control, Exception, Machine};
use crate::ir::{Op, Terms, Value};
use iced_x86::Mnemonic;

impl<M: Machine> Execution<'_, M> {
    /// `adc` and `sbb`.
    pub fn with_carry(&mut self, op: Op) -> Outcome {
        let (a, b, carry) = (self.read(0)?, self.read(1)?, self.flag(Flag::Carry));
        let terms = self.terms();
        let (partial, carried) = (terms.binary(op, a, b), terms.resize(carry, a.width()));
        let result = terms.binary(op, partial, carried);
        self.write(0, result)?;
        let source = match (op, carry == Value::FALSE) {
            (Op::Add, true) => Source::Add,
            (Op::Add, false) => Source::AddWithCarry,
            (_, true) => Source::Sub,
            (_, false) => Source::SubWithBorrow,
        };
        self.cpu.set_flag(Flag::Carry, carry);
        self.cpu.set_flags(source, a, b, result);
        NEXT
    }

    /// `adcx` and `adox`.
    pub fn add_through_one_flag(&mut self) -> Outcome {
        let flag = if self.instruction.name == Mnemonic::Adcx { Flag::Carry } else { Flag::Overflow };
        let (a, b, carry) = (self.read(0)?, self.read(1)?, self.flag(flag));
        let terms = self.terms();
        let (partial, carried) = (terms.add(a, b), terms.resize(carry, a.width()));
        let result = terms.add(partial, carried);
        let carry_out = is_below_with_carry(terms, result, a, carry);
        self.write(0, result)?;
        self.cpu.set_flag(flag, carry_out);
        NEXT
    }

    /// `inc` and `dec`.
    pub fn count(&mut self, op: Op, source: Source) -> Outcome {
        let (a, carry) = (self.read(0)?, self.flag(Flag::Carry));
        let result = a.plus(if op == Op::Add { 1 } else { u64::MAX });
        self.terms().note_sum(result);
        self.write(0, result)?;
        self.cpu.set_flags(source, a, a.like(1), result);
        self.cpu.set_flag(Flag::Carry, carry);
        NEXT
    }

    pub fn negate(&mut self) -> Outcome {
        let a = self.read(0)?;
        let result = self.terms().neg(a);
        self.write(0, result)?;
        self.cpu.set_flags(Source::Sub, a.like(0), a, result);
        NEXT
    }

    /// `imul` with two or three operands.
    pub fn multiply_truncated(&mut self) -> Outcome {
        let first = usize::from(self.operand(2).place != Place::Absent);
        let (a, b) = (self.read(first)?, self.read(first + 1)?);
        let product = self.terms().mul(a, b);
        self.write(0, product)?;
        self.cpu.set_flags(Source::MultiplySigned, a, b, product);
        NEXT
    }

    pub fn multiply_wide(&mut self, is_signed: bool) -> Outcome {
        let (high_op, source) =
            if is_signed { (Op::SMulHigh, Source::MultiplySigned) } else { (Op::UMulHigh, Source::Multiply) };
        let b = self.read(0)?;
        let a = self.register(Slot::AX, b.width());
        let (high, low) = (self.terms().binary(high_op, a, b), self.terms().mul(a, b));
        self.set_accumulator_pair(high, low);
        self.cpu.set_flags(source, a, b, low);
        NEXT
    }

    /// `mulx`.
    pub fn multiply_without_flags(&mut self) -> Outcome {
        let b = self.read(2)?;
        let a = self.register(Slot::DX, b.width());
        let (high, low) = (self.terms().binary(Op::UMulHigh, a, b), self.terms().mul(a, b));
        self.write(1, low)?;
        self.write(0, high)?;
        NEXT
    }

    /// The flags, all undefined, are left alone.
    pub fn divide(&mut self, is_signed: bool) -> Outcome {
        let divisor = self.read(0)?;
        let width = divisor.width();
        let low = self.register(Slot::AX, width);
        let high = match width {
            8 => self.machine.terms().extract(self.cpu.stored(Slot::AX), 8, 8),
            _ => self.register(Slot::DX, width),
        };
        if division_is_known_to_fault(high, low, divisor, is_signed) {
            return Ok(Control::Fault);
        }
        self.machine.presume(|terms| {
            if !is_signed {
                return terms.ult(high, divisor);
            }
            // The dividend is of single width, and the divisor is neither 0 nor -1.
            let sign = super::flags::sign_fill(terms, low);
            let (is_narrow, is_large) = (terms.equal(high, sign), terms.ult(divisor.like(1), divisor.plus(1)));
            terms.and(is_narrow, is_large)
        })?;
        if self.machine.may_handle(Exception::Divide) {
            let faults = division_faults(self.terms(), high, low, divisor, is_signed);
            if self.decide(faults)? {
                return Ok(Control::Fault);
            }
        }
        let terms = self.terms();
        let [quotient, remainder] = match is_signed {
            false if high == high.like(0) => [Op::UDiv, Op::URem].map(|op| terms.apply(op, width, &[low, divisor])),
            true if is_sign_of(terms, high, low) => {
                [Op::SDiv, Op::SRem].map(|op| terms.apply(op, width, &[low, divisor]))
            }
            false => [Op::UDivWide, Op::URemWide].map(|op| terms.apply(op, width, &[high, low, divisor])),
            true => [Op::SDivWide, Op::SRemWide].map(|op| terms.apply(op, width, &[high, low, divisor])),
        };
        self.set_accumulator_pair(remainder, quotient);
        NEXT
    }

    /// Writes `ah:al`, or `dx:ax` at any larger width.
    fn set_accumulator_pair(&mut self, high: Value, low: Value) {
        self.set_register(Slot::AX, low);
        match low.width() {
            8 => self.cpu.set_field(self.machine.terms(), Slot::AX, 8, high),
            _ => self.set_register(Slot::DX, high),
        }
    }
}

/// `high` is what `cdq`, or the upper half of a sign extension, makes of `low`.
fn is_sign_of(terms: &mut Terms, high: Value, low: Value) -> bool {
    let width = low.width();
    high == sign_fill(terms, low)
        || width < 64 && {
            let extended = terms.resize_signed(low, 2 * width);
            high == terms.extract(extended, width, width)
        }
}

/// Whether the divisor is zero or the quotient too large.
fn division_faults(terms: &mut Terms, high: Value, low: Value, divisor: Value, is_signed: bool) -> Value {
    if !is_signed {
        return terms.binary(Op::Ule, divisor, high);
    }
    let (is_zero, lowest) = (terms.equal(divisor, divisor.like(0)), low.like(1 << (low.width() - 1)));
    let overflows = if is_sign_of(terms, high, low) {
        let (is_lowest, is_minus_one) = (terms.equal(low, lowest), terms.equal(divisor, divisor.like(u64::MAX)));
        terms.and(is_lowest, is_minus_one)
    } else {
        // Divide the magnitudes. A negative quotient may be one larger than a positive one.
        let (sign, divisor_sign) = (sign_fill(terms, high), sign_fill(terms, divisor));
        let [flipped_high, flipped_low, flipped] =
            [(high, sign), (low, sign), (divisor, divisor_sign)].map(|(it, sign)| terms.xor(it, sign));
        let (low_size, size) = (terms.sub(flipped_low, sign), terms.sub(flipped, divisor_sign));
        let is_carried = terms.equal(low, low.like(0));
        let carry = terms.select(is_carried, sign, sign.like(0));
        let high_size = terms.sub(flipped_high, carry);
        let is_wide = terms.binary(Op::Ule, size, high_size);
        let (safe_high, one) = (terms.select(is_wide, size.like(0), high_size), size.like(1));
        let safe_size = terms.select(is_zero, one, size);
        let quotient = terms.apply(Op::UDivWide, low.width(), &[safe_high, low_size, safe_size]);
        let differ = terms.xor(sign, divisor_sign);
        let limit = terms.sub(lowest, differ);
        let is_large = terms.binary(Op::Ule, limit, quotient);
        terms.or(is_wide, is_large)
    };
    terms.or(is_zero, overflows)
}

fn division_is_known_to_fault(high: Value, low: Value, divisor: Value, is_signed: bool) -> bool {
    let width = low.width();
    match (high.as_constant(), low.as_constant(), divisor.as_constant()) {
        (_, _, Some(0)) => true,
        (Some(high), _, Some(divisor)) if !is_signed => high >= divisor,
        (Some(high), Some(low), Some(divisor)) => Op::SDivWide.quotient_overflows(width, [high, low, divisor]),
        _ => false,
    }
}
