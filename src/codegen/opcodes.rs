//! Which encoding an operation has at each width.

use iced_x86::Code::{self, *};

/// Of the encodings for 8, 16, 32 and 64 bits, the one for `width`.
pub fn at_width(width: u8, codes: [Code; 4]) -> Code {
    codes[(width.max(8).ilog2() - 3) as usize]
}

/// Of the encodings for 32 and 64 bits, the one that serves `width`.
pub fn at_word(width: u8, codes: [Code; 2]) -> Code {
    codes[usize::from(width == 64)]
}

pub const MOVE: [Code; 2] = [Mov_r32_rm32, Mov_r64_rm64];
pub const STORE: [Code; 4] = [Mov_rm8_r8, Mov_rm16_r16, Mov_rm32_r32, Mov_rm64_r64];
pub const STORE_IMMEDIATE: [Code; 4] = [Mov_rm8_imm8, Mov_rm16_imm16, Mov_rm32_imm32, Mov_rm64_imm32];
/// By the source's width. All clear the rest of the register.
pub const ZERO_EXTEND: [Code; 4] = [Movzx_r32_rm8, Movzx_r32_rm16, Mov_r32_rm32, Mov_r64_rm64];
pub const SIGN_EXTEND_TO_32: [Code; 4] = [Movsx_r32_rm8, Movsx_r32_rm16, Mov_r32_rm32, INVALID];
pub const SIGN_EXTEND_TO_64: [Code; 4] = [Movsx_r64_rm8, Movsx_r64_rm16, Movsxd_r64_rm32, Mov_r64_rm64];
pub const LOAD_ADDRESS: [Code; 2] = [Lea_r32_m, Lea_r64_m];
pub const COMPARE: [Code; 4] = [Cmp_r8_rm8, Cmp_r16_rm16, Cmp_r32_rm32, Cmp_r64_rm64];
pub const TEST: [Code; 4] = [Test_rm8_r8, Test_rm16_r16, Test_rm32_r32, Test_rm64_r64];
pub const TEST_IMMEDIATE: [Code; 4] = [Test_rm8_imm8, Test_rm16_imm16, Test_rm32_imm32, Test_rm64_imm32];
pub const NOT: [Code; 2] = [Not_rm32, Not_rm64];
pub const NEGATE: [Code; 2] = [Neg_rm32, Neg_rm64];

fn is_short(immediate: i64) -> bool {
    i8::try_from(immediate).is_ok()
}

pub fn compare_immediate(width: u8, immediate: i64) -> Code {
    if is_short(immediate) {
        at_width(width, [Cmp_rm8_imm8, Cmp_rm16_imm8, Cmp_rm32_imm8, Cmp_rm64_imm8])
    } else {
        at_width(width, [Cmp_rm8_imm8, Cmp_rm16_imm16, Cmp_rm32_imm32, Cmp_rm64_imm32])
    }
}

/// An operation of two operands whose result replaces the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    AddCarry,
    Subtract,
    SubtractBorrow,
    And,
    Or,
    Xor,
    /// Its form with an immediate has a separate result.
    Multiply,
}

impl Binary {
    /// With a register, with an immediate of one byte, and with one of four.
    fn codes(self) -> [[Code; 2]; 3] {
        match self {
            Binary::Add => {
                [[Add_r32_rm32, Add_r64_rm64], [Add_rm32_imm8, Add_rm64_imm8], [Add_rm32_imm32, Add_rm64_imm32]]
            }
            Binary::AddCarry => {
                [[Adc_r32_rm32, Adc_r64_rm64], [Adc_rm32_imm8, Adc_rm64_imm8], [Adc_rm32_imm32, Adc_rm64_imm32]]
            }
            Binary::Subtract => {
                [[Sub_r32_rm32, Sub_r64_rm64], [Sub_rm32_imm8, Sub_rm64_imm8], [Sub_rm32_imm32, Sub_rm64_imm32]]
            }
            Binary::SubtractBorrow => {
                [[Sbb_r32_rm32, Sbb_r64_rm64], [Sbb_rm32_imm8, Sbb_rm64_imm8], [Sbb_rm32_imm32, Sbb_rm64_imm32]]
            }
            Binary::And => {
                [[And_r32_rm32, And_r64_rm64], [And_rm32_imm8, And_rm64_imm8], [And_rm32_imm32, And_rm64_imm32]]
            }
            Binary::Or => [[Or_r32_rm32, Or_r64_rm64], [Or_rm32_imm8, Or_rm64_imm8], [Or_rm32_imm32, Or_rm64_imm32]],
            Binary::Xor => {
                [[Xor_r32_rm32, Xor_r64_rm64], [Xor_rm32_imm8, Xor_rm64_imm8], [Xor_rm32_imm32, Xor_rm64_imm32]]
            }
            Binary::Multiply => [
                [Imul_r32_rm32, Imul_r64_rm64],
                [Imul_r32_rm32_imm8, Imul_r64_rm64_imm8],
                [Imul_r32_rm32_imm32, Imul_r64_rm64_imm32],
            ],
        }
    }

    pub fn with_register(self, width: u8) -> Code {
        at_word(width, self.codes()[0])
    }

    pub fn with_immediate(self, width: u8, immediate: i64) -> Code {
        at_word(width, self.codes()[if is_short(immediate) { 1 } else { 2 }])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Left,
    Right,
    SignedRight,
    RotateLeft,
    RotateRight,
}

impl Shift {
    pub fn by_immediate(self, width: u8) -> Code {
        let codes = match self {
            Shift::Left => [Shl_rm8_imm8, Shl_rm16_imm8, Shl_rm32_imm8, Shl_rm64_imm8],
            Shift::Right => [Shr_rm8_imm8, Shr_rm16_imm8, Shr_rm32_imm8, Shr_rm64_imm8],
            Shift::SignedRight => [Sar_rm8_imm8, Sar_rm16_imm8, Sar_rm32_imm8, Sar_rm64_imm8],
            Shift::RotateLeft => [Rol_rm8_imm8, Rol_rm16_imm8, Rol_rm32_imm8, Rol_rm64_imm8],
            Shift::RotateRight => [Ror_rm8_imm8, Ror_rm16_imm8, Ror_rm32_imm8, Ror_rm64_imm8],
        };
        at_width(width, codes)
    }

    pub fn by_cl(self, width: u8) -> Code {
        let codes = match self {
            Shift::Left => [Shl_rm8_CL, Shl_rm16_CL, Shl_rm32_CL, Shl_rm64_CL],
            Shift::Right => [Shr_rm8_CL, Shr_rm16_CL, Shr_rm32_CL, Shr_rm64_CL],
            Shift::SignedRight => [Sar_rm8_CL, Sar_rm16_CL, Sar_rm32_CL, Sar_rm64_CL],
            Shift::RotateLeft => [Rol_rm8_CL, Rol_rm16_CL, Rol_rm32_CL, Rol_rm64_CL],
            Shift::RotateRight => [Ror_rm8_CL, Ror_rm16_CL, Ror_rm32_CL, Ror_rm64_CL],
        };
        at_width(width, codes)
    }
}

/// A test of the flags. Each value is its number in the encoding of a jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Below = 2,
    AboveOrEqual = 3,
    Equal = 4,
    NotEqual = 5,
    BelowOrEqual = 6,
    Above = 7,
    Parity = 10,
    NoParity = 11,
    Less = 12,
    GreaterOrEqual = 13,
    LessOrEqual = 14,
    Greater = 15,
}

impl Condition {
    /// Its opposite, what it is with the operands exchanged, its `set`, and its `cmov`.
    fn row(self) -> (Condition, Condition, Code, [Code; 2]) {
        use Condition::*;
        match self {
            Below => (AboveOrEqual, Above, Setb_rm8, [Cmovb_r32_rm32, Cmovb_r64_rm64]),
            AboveOrEqual => (Below, BelowOrEqual, Setae_rm8, [Cmovae_r32_rm32, Cmovae_r64_rm64]),
            Equal => (NotEqual, Equal, Sete_rm8, [Cmove_r32_rm32, Cmove_r64_rm64]),
            NotEqual => (Equal, NotEqual, Setne_rm8, [Cmovne_r32_rm32, Cmovne_r64_rm64]),
            BelowOrEqual => (Above, AboveOrEqual, Setbe_rm8, [Cmovbe_r32_rm32, Cmovbe_r64_rm64]),
            Above => (BelowOrEqual, Below, Seta_rm8, [Cmova_r32_rm32, Cmova_r64_rm64]),
            Parity => (NoParity, Parity, Setp_rm8, [Cmovp_r32_rm32, Cmovp_r64_rm64]),
            NoParity => (Parity, NoParity, Setnp_rm8, [Cmovnp_r32_rm32, Cmovnp_r64_rm64]),
            Less => (GreaterOrEqual, Greater, Setl_rm8, [Cmovl_r32_rm32, Cmovl_r64_rm64]),
            GreaterOrEqual => (Less, LessOrEqual, Setge_rm8, [Cmovge_r32_rm32, Cmovge_r64_rm64]),
            LessOrEqual => (Greater, GreaterOrEqual, Setle_rm8, [Cmovle_r32_rm32, Cmovle_r64_rm64]),
            Greater => (LessOrEqual, Less, Setg_rm8, [Cmovg_r32_rm32, Cmovg_r64_rm64]),
        }
    }

    pub fn opposite(self) -> Condition {
        self.row().0
    }

    pub fn exchanged(self) -> Condition {
        self.row().1
    }

    pub fn set(self) -> Code {
        self.row().2
    }

    pub fn conditional_move(self, width: u8) -> Code {
        at_word(width, self.row().3)
    }
}
