//! Bytes to an instruction whose operands are ready to use, so that running it asks the decoder nothing.

use super::cpu::Slot;
use super::forms::Form;
use super::mnemonics::without_vex;
use super::usage::StackUse;
use crate::ir::mask;
use iced_x86::{
    ConditionCode, CpuidFeature, Decoder, DecoderOptions, EncodingKind, FlowControl, Formatter, IntelFormatter,
    MemorySizeOptions, Mnemonic, OpKind, Register,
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
    X87,
    /// Updates memory atomically. [`Instruction::unlocked`] does the rest.
    Locked,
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
    /// An `xmm` register.
    Vector,
    /// A `ymm` register.
    WideVector,
    Mmx,
    X87,
    Segment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Operand {
    pub place: Place,
    /// Zero if it has more than 128 bits.
    pub width: u8,
    /// For a vector or x87 register, its lowest 64 bits.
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
    pub(super) unlocked: Handler,
    pub(super) stack_use: StackUse,
    pub(super) form: Form,
    /// A VEX form has the name of the instruction that it extends.
    pub(super) name: Mnemonic,
    pub(super) memory_bytes: u16,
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
        unlocked: Handler::Unsupported,
        stack_use: StackUse::None,
        form: Form::Other,
        name: decoded.mnemonic(),
        memory_bytes: decoded.memory_size().size() as u16,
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
    let has = |places: &[Place]| instruction.operands.iter().any(|operand| places.contains(&operand.place));
    let is_vector = has(&[Place::Vector, Place::WideVector, Place::Mmx]) || converts_to_integer(instruction.name);
    let is_far = decoded.is_jmp_far()
        || decoded.is_call_far()
        || decoded.is_jmp_far_indirect()
        || decoded.is_call_far_indirect();
    if instruction.handler != Handler::Unsupported && (is_far || has(&[Place::Segment])) {
        instruction.handler = Handler::General;
    }
    // The general-purpose VEX instructions have no older forms, and need not pay for the table.
    if instruction.is_vex && (is_vector || matches!(instruction.name, Mnemonic::Vldmxcsr | Mnemonic::Vstmxcsr)) {
        instruction.name = without_vex(instruction.name);
    }
    let is_narrow_transfer = match instruction.handler {
        Handler::Jump | Handler::Call | Handler::ConditionalJump => instruction.operands[0].width != bits,
        Handler::Return => instruction.stack_width != bits,
        _ => false,
    };
    if is_narrow_transfer {
        instruction.handler = Handler::Unsupported;
    } else if is_vector && instruction.handler == Handler::General {
        instruction.handler = Handler::Vector;
    }
    let is_swap = instruction.name == Mnemonic::Xchg && instruction.operands[0].place == Place::Memory;
    if decoded.has_lock_prefix() || is_swap {
        instruction.unlocked = std::mem::replace(&mut instruction.handler, Handler::Locked);
    }
    instruction.stack_use = instruction.find_stack_use();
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
        Nop | Reservednop | Endbr32 | Endbr64 | Lfence | Sfence | Wait => Handler::Nop,
        Clflush | Clflushopt | Clwb | Cldemote | Serialize => Handler::Nop,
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
        _ if decoded.cpuid_features().iter().any(is_x87) => Handler::X87,
        _ => Handler::General,
    }
}

/// With a memory source, these name no vector register.
fn converts_to_integer(name: Mnemonic) -> bool {
    use Mnemonic::*;
    matches!(name, Cvtss2si | Cvtsd2si | Cvttss2si | Cvttsd2si | Vcvtss2si | Vcvtsd2si | Vcvttss2si | Vcvttsd2si)
}

fn is_x87(feature: &CpuidFeature) -> bool {
    matches!(feature, CpuidFeature::FPU | CpuidFeature::FPU287 | CpuidFeature::FPU387)
}

/// `None` for a kind of operand that is not modelled, such as a control register.
fn operand_of(decoded: &iced_x86::Instruction, index: u32, immediate: &mut u64) -> Option<Operand> {
    use OpKind::*;
    let unplaced = |place, width| Some(Operand { place, width, slot: Slot::ZERO });
    let kind = decoded.op_kind(index);
    let immediate_width = match kind {
        Register => return register_operand(decoded.op_register(index)),
        FarBranch16 => return None,
        FarBranch32 => {
            *immediate = u64::from(decoded.far_branch_selector()) << 32 | u64::from(decoded.far_branch32());
            return unplaced(Place::Immediate, 32);
        }
        Immediate8_2nd => {
            *immediate |= decoded.immediate(index) << 16;
            return unplaced(Place::Immediate, 8);
        }
        Immediate8 => 8,
        Immediate16 | Immediate8to16 | NearBranch16 => 16,
        Immediate32 | Immediate8to32 | NearBranch32 => 32,
        Immediate64 | Immediate8to64 | Immediate32to64 | NearBranch64 => 64,
        _ => return unplaced(Place::Memory, u8::try_from(decoded.memory_size().size() * 8).unwrap_or(0)),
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
        _ if register.is_ymm() => (Place::WideVector, Slot::xmm(register.number() as u8, 0)),
        _ if register.is_mm() => (Place::Mmx, Slot::x87(register.number() as u8)[0]),
        _ if register.is_st() => (Place::X87, Slot::x87(register.number() as u8)[0]),
        _ if register.is_segment_register() => (Place::Segment, Slot::selector(register.number() as u8)),
        _ => return None,
    };
    Some(Operand { place, width: u8::try_from(register.size() * 8).unwrap_or(0), slot })
}

fn slot_of(register: Register) -> Slot {
    if register.is_gpr() { Slot::gpr(register.full_register().number() as u8) } else { Slot::ZERO }
}

fn address_of(decoded: &iced_x86::Instruction, bits: u8) -> Address {
    use iced_x86::Code::*;
    let implied = decoded.op_kinds().find_map(|kind| match kind {
        OpKind::MemorySegDI => Some(Register::DI),
        OpKind::MemorySegEDI => Some(Register::EDI),
        OpKind::MemorySegRDI => Some(Register::RDI),
        _ => None,
    });
    let (base, index) = (implied.unwrap_or(decoded.memory_base()), decoded.memory_index());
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
        index: if decoded.is_vsib() { Slot::xmm(index.number() as u8, 0) } else { slot_of(index) },
        segment,
        shift: decoded.memory_index_scale().trailing_zeros() as u8,
        width,
        is_flat: width == bits && segment == Slot::ZERO,
    }
}

fn stack_width_of(decoded: &iced_x86::Instruction, bits: u8) -> u8 {
    use iced_x86::Code::*;
    let is_narrow = matches!(decoded.code(), Retnw | Retnw_imm16 | Enterw_imm16_imm8 | Leavew | Pushaw | Popaw)
        || matches!(decoded.code(), Pushfw | Popfw | Retfw | Retfw_imm16);
    match decoded.code() {
        _ if is_narrow => 16,
        Retfd | Retfd_imm16 | Iretd => 32,
        _ if decoded.op0_register().is_segment_register() => 8 * decoded.stack_pointer_increment().unsigned_abs() as u8,
        _ => bits,
    }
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
        write(&mut formatter, &self.decoded(), &mut text);
        text
    }

    pub(super) fn decoded(&self) -> iced_x86::Instruction {
        decode_fully(self.bytes(), self.address, self.bits)
    }

    /// Whether a gather has a `ymm` register for its result or its indexes.
    pub(super) fn is_256_bits(&self) -> bool {
        self.operands[0].place == Place::WideVector || self.decoded().memory_index().is_ymm()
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
