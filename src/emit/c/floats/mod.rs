//! Floating point in C.
//!
//! The rest of the emitter knows only integers. So a floating-point expression is handed on as its bits, inside a call
//! such as `double_bits(x)`, and whatever wants the number takes that call off again. A `long double` travels as its
//! significand. The calls that are left over are where the original really looks at the bits.

mod extended;
mod helpers;
mod literals;
#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests;

pub use extended::{fuse, parts};
pub use helpers::{bit_casts, helper_definition, helper_name, is_bit_cast};
pub use literals::{literal, literal_text};

use super::classes::Classes;
use super::code::{Code, Definition, Id};
use super::syntax::{Expression, Head};
use crate::ir::{Exit, FloatKind, FloatOp, Format, Instruction, Kind, Module, Op, Rounding, Scalar, mask};
use crate::types::Type;

pub fn name_of(format: Format) -> &'static str {
    ["float", "double", "long double"][format as usize]
}

pub fn type_of(format: Format) -> Type {
    match format {
        Format::Extended => Type::Opaque { name: name_of(format), size: 10, align: 2 },
        _ => Type::of_scalar(Scalar::Float { width: format.width() }),
    }
}

/// A `float` or a `double` that may sit at any address and overlap any other type.
pub fn unaligned(width: u8) -> Type {
    Type::Opaque {
        name: if width == 32 { "unaligned_f32" } else { "unaligned_f64" },
        size: (width / 8).into(),
        align: 1,
    }
}

pub fn format_of(of: &Type) -> Option<Format> {
    match of.scalar() {
        Some(Scalar::Float { width }) => Some(Format::of_width(width)),
        _ => (*of.plain() == type_of(Format::Extended)).then_some(Format::Extended),
    }
}

/// 32-bit compilers compute on the x87 unless told not to, and round `float` and `double` differently there.
pub fn needs_sse(module: &Module) -> bool {
    let is_short = |it: &Instruction| matches!(it.kind, Kind::Pure(Op::Float(op), _) if op.format != Format::Extended && op.source() != Some(Format::Extended));
    module.functions.iter().any(|it| it.declarations.pointer_width == 32 && it.instructions.iter().any(is_short))
}

pub fn call(name: &str, arguments: impl IntoIterator<Item = Expression>) -> Expression {
    Expression::call(Expression::atom(name), arguments)
}

pub fn to_bits(format: Format, number: Expression) -> Expression {
    call(helpers::TO_BITS[format as usize], [number])
}

/// Whether `bits` is what [`to_bits`] made.
pub fn is_bits_of(format: Format, bits: &Expression) -> bool {
    bits.head == Head::Call && bits.operands[0].is_atom(helpers::TO_BITS[format as usize])
}

pub fn from_bits(format: Format, mut bits: Expression) -> Expression {
    if !is_bits_of(format, &bits) {
        return call(helpers::FROM_BITS[format as usize], [bits]);
    }
    let mut number = bits.operands.remove(1);
    number.values.extend(bits.values);
    number
}

/// The `long double` with this significand and exponent word.
pub fn joined(mut parts: [Expression; 2]) -> Expression {
    let is_exponent = parts[1].head == Head::Call && parts[1].operands[0].is_atom(helpers::EXPONENT_WORD);
    if is_bits_of(Format::Extended, &parts[0]) && is_exponent && parts[0].operands[1] == parts[1].operands[1] {
        return parts[0].operands.remove(1);
    }
    call(helpers::FROM_BITS[Format::Extended as usize], parts)
}

pub fn exponent_word(number: Expression) -> Expression {
    call(helpers::EXPONENT_WORD, [number])
}

/// The compiler's function for this format, such as `__builtin_sqrtf`.
pub fn builtin(stem: &str, format: Format) -> String {
    format!("__builtin_{stem}{}", ["f", "", "l"][format as usize])
}

/// The function that rounds to a whole number in this direction.
pub fn rounder(rounding: Rounding) -> &'static str {
    ["nearbyint", "floor", "ceil", "trunc"][rounding as usize]
}

/// The operation in C's own terms, which take the default rounding and precision. `None` if C has none for it.
pub fn plainly(op: FloatOp, operands: &[Expression]) -> Option<Expression> {
    use FloatKind::*;
    let operand = |index: usize| operands[index].clone();
    let negated_if = |is_negated: bool, index| if is_negated { operand(index).prefix("-") } else { operand(index) };
    Some(match op.kind {
        Add => operand(0).infix("+", operand(1)),
        Sub => operand(0).infix("-", operand(1)),
        Mul => operand(0).infix("*", operand(1)),
        Div => operand(0).infix("/", operand(1)),
        Negate => operand(0).prefix("-"),
        Absolute => call(&builtin("fabs", op.format), [operand(0)]),
        Sqrt => call(&builtin("sqrt", op.format), [operand(0)]),
        Round => call(&builtin(rounder(op.rounding), op.format), [operand(0)]),
        FromInteger | Convert(_) => operand(0).cast(type_of(op.format)),
        MulAdd | MulSub | NegMulAdd | NegMulSub => {
            let product = negated_if(matches!(op.kind, NegMulAdd | NegMulSub), 0);
            call(
                &builtin("fma", op.format),
                [product, operand(1), negated_if(matches!(op.kind, MulSub | NegMulSub), 2)],
            )
        }
        _ => return None,
    })
}

/// `(Negate or Absolute, x)` if the value is `x` with its sign bit flipped or cleared.
pub fn sign_change(code: &Code, id: Id) -> Option<(FloatKind, Id)> {
    let width = Some(code.values[id].width).filter(|&width| width >= 32)?;
    match code.with_constant(id)? {
        (Op::Xor | Op::Add | Op::Sub, x, bits) if bits == 1 << (width - 1) => Some((FloatKind::Negate, x)),
        (Op::And, x, bits) if bits == mask(width - 1) => Some((FloatKind::Absolute, x)),
        _ => None,
    }
}

/// The values that are best held as floating-point numbers: those that are made or used as such, and their copies.
pub fn formats(code: &Code) -> Vec<(Id, Format)> {
    let declared = |scalar: Option<Scalar>| match scalar {
        Some(Scalar::Float { width }) => Some(Format::of_width(width)),
        _ => None,
    };
    let (live, mut classes) = (code.live(), Classes::new(code));
    let mut known: Vec<(Id, Option<Format>)> = Vec::new();
    for (index, parameter) in code.declarations.parameters.iter().enumerate() {
        known.push((code.parameter(index), declared(Some(parameter.scalar))));
    }
    for exit in &code.exits {
        if let &Exit::Return(Some(id)) = exit {
            known.push((id, declared(code.declarations.result)));
        }
    }
    for &id in &live {
        match &code[id] {
            Definition::Pure(Op::Float(op), operands) if op.kind == FloatKind::Pair => {
                known.push((if operands.len() == 1 { operands[0] } else { id }, Some(Format::Extended)));
            }
            Definition::Pure(Op::Float(op), operands) => {
                known.extend(operands.iter().map(|&operand| (operand, op.source())).chain([(id, op.result())]));
            }
            Definition::Call(callee, arguments) => {
                let callee = code.callee(*callee);
                known.extend(arguments.iter().enumerate().map(|(at, &id)| (id, declared(callee.argument_type(at)))));
                known.push((id, declared(callee.results.first().copied())));
            }
            other => {
                let sources = other.choices().into_iter().chain(sign_change(code, id).map(|(_, x)| x));
                sources
                    .filter(|&source| code.as_constant(source).is_none())
                    .for_each(|source| _ = classes.union(id, source));
            }
        }
    }
    let mut found = vec![None; code.values.len()];
    known.into_iter().filter(|(_, format)| format.is_some()).for_each(|(id, format)| found[classes.find(id)] = format);
    let format = |id: Id| match &code[id] {
        Definition::Pure(Op::Float(op), operands) if op.kind == FloatKind::Pair => {
            (operands.len() == 2).then_some(Format::Extended)
        }
        Definition::Pure(Op::Float(op), _) => op.result(),
        Definition::Phi(_) | Definition::Pure(Op::Select, _) if code.whole_numbers.contains(&id) => {
            Some(Format::Extended)
        }
        Definition::Phi(_) | Definition::Pure(Op::Select, _) | Definition::Load(_) => {
            found[classes.find(id)].filter(|&format| format != Format::Extended)
        }
        _ => sign_change(code, id).and(found[classes.find(id)]).filter(|&format| format != Format::Extended),
    };
    live.into_iter().filter_map(|id| Some((id, format(id)?))).collect()
}
