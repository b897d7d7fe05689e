//! The text form of a function, described in `docs/ir.md`. Printing and then parsing gives the same function.

mod parse;
mod print;
#[cfg(test)]
mod tests;
mod tokens;

#[cfg(test)]
pub use parse::parse;
pub use parse::parse_module;
pub use print::{Printer, scalar_name};

use super::{Declarations, Exit, Function, Instruction, Kind, Op, Operand, Storage, Target};

const OPERATIONS: [(Op, &str); 38] = [
    (Op::Add, "add"),
    (Op::Sub, "sub"),
    (Op::Mul, "mul"),
    (Op::UMulHigh, "umulhi"),
    (Op::SMulHigh, "smulhi"),
    (Op::UDiv, "udiv"),
    (Op::SDiv, "sdiv"),
    (Op::URem, "urem"),
    (Op::SRem, "srem"),
    (Op::UDivWide, "udivwide"),
    (Op::SDivWide, "sdivwide"),
    (Op::URemWide, "uremwide"),
    (Op::SRemWide, "sremwide"),
    (Op::And, "and"),
    (Op::Or, "or"),
    (Op::Xor, "xor"),
    (Op::Not, "not"),
    (Op::Neg, "neg"),
    (Op::Shl, "shl"),
    (Op::LShr, "lshr"),
    (Op::AShr, "ashr"),
    (Op::RotL, "rotl"),
    (Op::RotR, "rotr"),
    (Op::Eq, "eq"),
    (Op::Ne, "ne"),
    (Op::Ult, "ult"),
    (Op::Ule, "ule"),
    (Op::Slt, "slt"),
    (Op::Sle, "sle"),
    (Op::Select, "select"),
    (Op::ZExt, "zext"),
    (Op::SExt, "sext"),
    (Op::Extract(0), "trunc"),
    (Op::Concat, "concat"),
    (Op::PopCount, "popcount"),
    (Op::LeadingZeros, "clz"),
    (Op::TrailingZeros, "ctz"),
    (Op::ByteSwap, "bswap"),
];

fn name_in<T: PartialEq>(table: &[(T, &'static str)], wanted: T) -> &'static str {
    table.iter().find(|(entry, _)| *entry == wanted).map_or("invalid", |&(_, name)| name)
}

impl Kind {
    /// The word that the text form uses.
    pub fn mnemonic(&self) -> &'static str {
        match self {
            Kind::Pure(Op::Float(op), _) => op.kind.name(),
            Kind::Pure(Op::Crypto(op), _) => op.name(),
            Kind::Pure(op, _) => name_in(&OPERATIONS, *op),
            Kind::Phi(_) => "phi",
            Kind::Load { .. } => "load",
            Kind::Store { .. } => "store",
            Kind::Call { .. } => "call",
            Kind::Project { .. } => "project",
        }
    }
}

impl Storage {
    /// The word that declares an object.
    pub fn keyword(self) -> &'static str {
        match self {
            Storage::Global { writable: true, .. } => "global",
            Storage::Global { writable: false, .. } => "constant",
            Storage::External { .. } => "external",
            Storage::Local { .. } => "local",
            Storage::Thread { .. } => "thread",
        }
    }
}

impl Target {
    /// The word that declares a callee.
    pub fn keyword(self) -> &'static str {
        match self {
            Target::Import => "import",
            Target::Internal { .. } => "internal",
            Target::Indirect => "indirect",
            Target::Intrinsic(_) => "intrinsic",
        }
    }
}

impl Function {
    /// The width that an instruction's operand must have, if the rest of the instruction says.
    /// A constant there is written with no type.
    pub(super) fn implied_width(&self, instruction: &Instruction, position: usize) -> Option<u8> {
        let pointer_width = self.declarations.pointer_width;
        match &instruction.kind {
            Kind::Pure(Op::ZExt | Op::SExt | Op::Extract(_) | Op::Concat, _) | Kind::Project { .. } => None,
            Kind::Pure(op, _) if op.is_opaque() => None,
            Kind::Pure(Op::Select, _) if position == 0 => Some(1),
            Kind::Pure(op, operands) if op.is_comparison() => {
                let other = operands.get(position ^ 1).filter(|other| !matches!(other, Operand::Constant { .. }));
                other.map(|&other| self.width(other))
            }
            Kind::Pure(..) | Kind::Phi(_) => Some(instruction.width),
            Kind::Load { .. } | Kind::Store { .. } => (position == 0).then_some(pointer_width),
            Kind::Call { callee, .. } => {
                let callee = &self.declarations.callees[callee.0];
                let declared = callee.parameters.get(position).map(|scalar| scalar.width(pointer_width));
                declared.or(callee.variadic.then_some(pointer_width))
            }
        }
    }
}

impl Declarations {
    /// The width that an exit's value must have.
    pub(super) fn exit_width<V, E>(&self, exit: &Exit<V, E>) -> Option<u8> {
        match exit {
            Exit::Branch { .. } => Some(1),
            Exit::Return(_) => self.result.map(|scalar| scalar.width(self.pointer_width)),
            _ => None,
        }
    }
}
