//! Bytes to an instruction whose operands are ready to use, so that running it asks the decoder nothing.

use super::cpu::Slot;
use super::forms::Form;
use crate::ir::mask;
use iced_x86::{
    ConditionCode, Decoder, DecoderOptions, EncodingKind, FlowControl, Formatter, IntelFormatter, MemorySizeOptions,
    Mnemonic, OpKind, Register,
};

/// No instruction has more bytes.
pub const LONGEST_INSTRUCTION: usize = 15;

/// Which handler runs an instruction. The most frequent instructions have one each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handler {
    Nop,
    Move,
    MoveZeroExtended,
    MoveSignExtended,
    LoadAddress,
    Add,
    Sub,
    Compare,
    And,
    Or,
    Xor,
    Test,
    ShiftLeft,
    Push,
    Pop,
    Jump,
    Call,
    Return,
    ConditionalJump,
    ConditionalMove,
    ConditionalSet,
    String,
    Vector,
    /// Chosen by mnemonic.
    General,
    Unsupported,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Absent,
    Register,
    /// `ah`, `ch`, `dh` or `bh`.
    HighByte,
    Immediate,
    Memory,
    Vector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Operand {
    pub place: Place,
    pub width: u8,
    /// For a vector register, its low half.
    pub slot: Slot,
}

impl Operand {
    const ABSENT: Operand = Operand { place: Place::Absent, width: 0, slot: Slot::ZERO };

    pub const fn register(slot: Slot, width: u8) -> Operand {
        Operand { place: Place::Register, width, slot }
    }
}

/// `segment + (base + (index << shift) + displacement)`, where the sum in brackets wraps at `width` bits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Address {
    pub displacement: u64,
    pub base: Slot,
    pub index: Slot,
    pub segment: Slot,
    pub shift: u8,
    pub width: u8,
    /// As wide as a pointer, and with no segment.
    pub is_flat: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Repeat {
    Once,
    WhileEqual,
    WhileUnequal,
}

/// A decoded instruction. Bytes that encode none give one that is unsupported.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    address: u64,
    next: u64,
    /// Also a branch's target. `enter` keeps its second operand above the first.
    pub(super) immediate: u64,
    pub(super) memory: Address,
    pub(super) operands: [Operand; 4],
    pub(super) handler: Handler,
    pub(super) form: Form,
    pub(super) name: Mnemonic,
    pub(super) condition: ConditionCode,
    pub(super) repeat: Repeat,
    /// The width of each item that it pushes or pops.
    pub(super) stack_width: u8,
    pub(super) is_vex: bool,
    ends_run: bool,
    has_fixed_address: bool,
    bits: u8,
    length: u8,
    bytes: [u8; LONGEST_INSTRUCTION],
}

/// The instruction at the start of `bytes`, in 32- or 64-bit mode.
pub fn decode(bytes: &[u8], address: u64, bits: u8) -> Instruction {
    let decoded = decode_fully(bytes, address, bits);
    let mut instruction = Instruction {
        address,
        next: address.wrapping_add(decoded.len().max(1) as u64) & mask(bits),
        immediate: 0,
        memory: address_of(&decoded, bits),
        operands: [Operand::ABSENT; 4],
        handler: handler_of(&decoded),
        form: Form::Other,
        name: decoded.mnemonic(),
        condition: decoded.condition_code(),
        repeat: match (decoded.has_repe_prefix(), decoded.has_repne_prefix()) {
            (true, _) => Repeat::WhileEqual,
            (_, true) => Repeat::WhileUnequal,
            _ => Repeat::Once,
        },
        stack_width: stack_width_of(&decoded, bits),
        is_vex: decoded.encoding() == EncodingKind::VEX,
        ends_run: decoded.flow_control() != FlowControl::Next,
        has_fixed_address: false,
        bits,
        length: decoded.len().max(1) as u8,
        bytes: [0; LONGEST_INSTRUCTION],
    };
    instruction.bytes[..decoded.len()].copy_from_slice(&bytes[..decoded.len()]);
    for index in 0..decoded.op_count().min(4) {
        match operand_of(&decoded, index, &mut instruction.immediate) {
            Some(operand) => instruction.operands[index as usize] = operand,
            None if instruction.handler == Handler::Nop => {}
            None => instruction.handler = Handler::Unsupported,
        }
    }
    let widened = [Mnemonic::Cbw, Mnemonic::Cwde, Mnemonic::Cdqe].iter().position(|&name| name == instruction.name);
    if let Some(doublings) = widened {
        instruction.operands[..2]
            .copy_from_slice(&[16, 8].map(|width| Operand::register(Slot::AX, width << doublings)));
    }
    let is_vector = instruction.operands.iter().any(|operand| operand.place == Place::Vector);
    let is_narrow_transfer = match instruction.handler {
        Handler::Jump | Handler::Call | Handler::ConditionalJump => instruction.operands[0].width != bits,
        Handler::Return => instruction.stack_width != bits,
        _ => false,
    };
    if is_narrow_transfer || decoded.is_jmp_far_indirect() || decoded.is_call_far_indirect() {
        instruction.handler = Handler::Unsupported;
    } else if is_vector && instruction.handler == Handler::General {
        instruction.handler = Handler::Vector;
    }
    instruction.ends_run |= instruction.handler == Handler::String && instruction.repeat != Repeat::Once;
    instruction.form = Form::of(instruction.handler, instruction.operands[0], instruction.operands[1]);
    instruction.has_fixed_address = instruction.operands.iter().any(|operand| operand.place == Place::Memory)
        && [instruction.memory.base, instruction.memory.index] == [Slot::ZERO; 2]
        && instruction.handler != Handler::String;
    instruction
}

fn decode_fully(bytes: &[u8], address: u64, bits: u8) -> iced_x86::Instruction {
    Decoder::with_ip(bits.into(), bytes, address, DecoderOptions::NONE).decode()
}

fn handler_of(decoded: &iced_x86::Instruction) -> Handler {
    use Mnemonic::*;
    match decoded.mnemonic() {
        INVALID | Insb | Insw | Insd | Outsb | Outsw | Outsd => Handler::Unsupported,
        Nop | Reservednop | Endbr32 | Endbr64 | Pause | Lfence | Mfence | Sfence | Wait | Vzeroupper => Handler::Nop,
        Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchw | Prefetch => Handler::Nop,
        // With no shadow stack, reading its pointer does nothing.
        Rdsspd | Rdsspq => Handler::Nop,
        Mov | Movnti => Handler::Move,
        Movzx => Handler::MoveZeroExtended,
        Movsx | Movsxd | Cbw | Cwde | Cdqe => Handler::MoveSignExtended,
        Lea => Handler::LoadAddress,
        Add => Handler::Add,
        Sub => Handler::Sub,
        Cmp => Handler::Compare,
        And => Handler::And,
        Or => Handler::Or,
        Xor => Handler::Xor,
        Test => Handler::Test,
        Shl | Sal => Handler::ShiftLeft,
        Push => Handler::Push,
        Pop => Handler::Pop,
        Jmp => Handler::Jump,
        Call => Handler::Call,
        Ret => Handler::Return,
        _ if decoded.is_string_instruction() => Handler::String,
        _ if decoded.is_jcc_short_or_near() => Handler::ConditionalJump,
        Cmova | Cmovae | Cmovb | Cmovbe | Cmove | Cmovg | Cmovge | Cmovl | Cmovle | Cmovne | Cmovno | Cmovnp
        | Cmovns | Cmovo | Cmovp | Cmovs => Handler::ConditionalMove,
        Seta | Setae | Setb | Setbe | Sete | Setg | Setge | Setl | Setle | Setne | Setno | Setnp | Setns | Seto
        | Setp | Sets => Handler::ConditionalSet,
        _ => Handler::General,
    }
}

/// `None` for a kind of operand that is not modelled, such as a segment or x87 register.
fn operand_of(decoded: &iced_x86::Instruction, index: u32, immediate: &mut u64) -> Option<Operand> {
    use OpKind::*;
    let unplaced = |place, width| Some(Operand { place, width, slot: Slot::ZERO });
    let kind = decoded.op_kind(index);
    let immediate_width = match kind {
        Register => return register_operand(decoded.op_register(index)),
        FarBranch16 | FarBranch32 => return None,
        Immediate8_2nd => {
            *immediate |= decoded.immediate(index) << 16;
            return unplaced(Place::Immediate, 8);
        }
        Immediate8 => 8,
        Immediate16 | Immediate8to16 | NearBranch16 => 16,
        Immediate32 | Immediate8to32 | NearBranch32 => 32,
        Immediate64 | Immediate8to64 | Immediate32to64 | NearBranch64 => 64,
        _ => return unplaced(Place::Memory, u8::try_from(decoded.memory_size().size() * 8).ok()?),
    };
    let is_branch = matches!(kind, NearBranch16 | NearBranch32 | NearBranch64);
    *immediate = if is_branch { decoded.near_branch_target() } else { decoded.immediate(index) };
    unplaced(Place::Immediate, immediate_width)
}

fn register_operand(register: Register) -> Option<Operand> {
    let (place, slot) = match register {
        Register::AH | Register::CH | Register::DH | Register::BH => (Place::HighByte, slot_of(register)),
        _ if register.is_gpr() => (Place::Register, slot_of(register)),
        _ if register.is_xmm() => (Place::Vector, Slot::xmm(register.number() as u8, 0)),
        _ => return None,
    };
    Some(Operand { place, width: register.size() as u8 * 8, slot })
}

fn slot_of(register: Register) -> Slot {
    if register.is_gpr() { Slot::gpr(register.full_register().number() as u8) } else { Slot::ZERO }
}

fn address_of(decoded: &iced_x86::Instruction, bits: u8) -> Address {
    use iced_x86::Code::*;
    let (base, index) = (decoded.memory_base(), decoded.memory_index());
    let uses = |kinds: [OpKind; 2]| decoded.op_kinds().any(|kind| kinds.contains(&kind));
    let width = match decoded.code() {
        _ if base != Register::None => base.size() as u8 * 8,
        _ if index.is_gpr() => index.size() as u8 * 8,
        _ if uses([OpKind::MemorySegSI, OpKind::MemoryESDI]) => 16,
        _ if uses([OpKind::MemorySegESI, OpKind::MemoryESEDI]) => 32,
        // The address size also chooses the counter of a `loop`.
        Loop_rel8_32_CX | Loope_rel8_32_CX | Loopne_rel8_32_CX => 16,
        Loop_rel8_64_ECX | Loope_rel8_64_ECX | Loopne_rel8_64_ECX => 32,
        _ => bits,
    };
    let segment = match decoded.segment_prefix() {
        Register::FS => Slot::FS_BASE,
        Register::GS => Slot::GS_BASE,
        _ => Slot::ZERO,
    };
    Address {
        displacement: decoded.memory_displacement64(),
        base: slot_of(base),
        index: slot_of(index),
        segment,
        shift: decoded.memory_index_scale().trailing_zeros() as u8,
        width,
        is_flat: width == bits && segment == Slot::ZERO,
    }
}

fn stack_width_of(decoded: &iced_x86::Instruction, bits: u8) -> u8 {
    use iced_x86::Code::*;
    let is_narrow = matches!(decoded.code(), Retnw | Retnw_imm16 | Enterw_imm16_imm8 | Leavew | Pushaw | Popaw)
        || matches!(decoded.code(), Pushfw | Popfw);
    if is_narrow { 16 } else { bits }
}

impl Instruction {
    #[inline(always)]
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The address of the instruction after this one.
    #[inline(always)]
    pub fn next(&self) -> u64 {
        self.next
    }

    /// The bytes that it was decoded from.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }

    pub fn mnemonic(&self) -> String {
        self.formatted(|formatter, decoded, text| formatter.format_mnemonic(decoded, text))
    }

    /// In Intel syntax.
    pub fn text(&self) -> String {
        self.formatted(|formatter, decoded, text| formatter.format(decoded, text))
    }

    fn formatted(&self, write: impl FnOnce(&mut IntelFormatter, &iced_x86::Instruction, &mut String)) -> String {
        if self.name == Mnemonic::INVALID {
            return "(unknown encoding)".to_owned();
        }
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_show_branch_size(false);
        options.set_space_after_operand_separator(true);
        options.set_memory_size_options(MemorySizeOptions::Default);
        let mut text = String::new();
        write(&mut formatter, &decode_fully(self.bytes(), self.address, self.bits), &mut text);
        text
    }

    /// Its memory operand is absolute, or relative to the instruction, with no register.
    #[inline]
    pub fn has_fixed_address(&self) -> bool {
        self.has_fixed_address
    }

    /// Control may go somewhere other than the next instruction.
    #[inline(always)]
    pub fn ends_run(&self) -> bool {
        self.ends_run
    }
}
