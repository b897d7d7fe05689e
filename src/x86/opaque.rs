//! Instructions that have no model here, but whose reads and writes the decoder knows.

use super::cpu::Slot;
use super::flags::Flag;
use super::operands::{Execution, NEXT, Outcome};
use super::{Control, Machine};
use crate::ir::{Opaque, Port, Ports, Value, mask};
use iced_x86::{
    Decoder, Encoder, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register, RflagsBits,
};

/// In the order of [`Flag::ALL`].
const STATUS_FLAGS: [u32; 6] =
    [RflagsBits::CF, RflagsBits::PF, RflagsBits::AF, RflagsBits::ZF, RflagsBits::SF, RflagsBits::OF];
const LARGEST_OPERAND: usize = 16;

fn is_read(access: OpAccess) -> bool {
    !matches!(access, OpAccess::Write | OpAccess::None | OpAccess::NoMemAccess)
}

fn is_written(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

/// `None` unless all that the instruction does is to write some registers, flags or its memory operand.
fn describe(mut decoded: iced_x86::Instruction, bits: u8) -> Option<Opaque> {
    let status: u32 = STATUS_FLAGS.iter().sum();
    let is_plain = decoded.flow_control() == FlowControl::Next && !decoded.is_invalid() && !decoded.is_privileged();
    if !is_plain || decoded.has_lock_prefix() || decoded.rflags_read() != 0 || decoded.rflags_modified() & !status != 0
    {
        return None;
    }
    let has_memory = decoded.op_kinds().any(|kind| kind == OpKind::Memory);
    // The operand's own address is computed outside, so first take its registers out of the picture.
    decoded.set_memory_base(Register::None);
    decoded.set_memory_index(Register::None);
    decoded.set_memory_index_scale(1);
    decoded.set_memory_displacement64(0);
    decoded.set_memory_displ_size(0);
    decoded.set_segment_prefix(Register::None);
    let (mut factory, mut reads, mut writes) = (InstructionInfoFactory::new(), Ports::default(), Ports::default());
    let info = factory.info(&decoded);
    for used in
        info.used_registers().iter().filter(|used| !used.register().is_segment_register() && !used.register().is_cr())
    {
        let (register, access) = (used.register(), used.access());
        let bit = 1u16.checked_shl(register.full_register().number() as u32)?;
        let (read, written) = match register {
            _ if register.is_gpr() => (&mut reads.general, &mut writes.general),
            // A VEX form is said to write the whole of the widest register, since it clears the rest.
            _ if register.is_xmm() || register.is_zmm() => (&mut reads.vector, &mut writes.vector),
            _ => return None,
        };
        *read |= bit * u16::from(is_read(access) || register.size() < 4);
        *written |= bit * u16::from(is_written(access));
    }
    writes.flags = STATUS_FLAGS.iter().rfold(0, |all, flag| all << 1 | u8::from(decoded.rflags_modified() & flag != 0));
    let is_wide = |index| decoded.op_kind(index) == OpKind::Register && decoded.op_register(index).is_ymm();
    let (size, mut pointer) = (decoded.memory_size().size(), 0);
    match info.used_memory() {
        _ if (0..decoded.op_count()).any(is_wide) => return None,
        [] if !has_memory => {}
        [used] if has_memory && (1..=LARGEST_OPERAND).contains(&size) => {
            reads.memory = size as u8 * u8::from(is_read(used.access()));
            writes.memory = size as u8 * u8::from(is_written(used.access()));
            pointer = [7, 6, 3].into_iter().find(|number| (reads.general | writes.general) >> number & 1 == 0)?;
            decoded.set_memory_base(if bits == 64 { Register::RAX } else { Register::EAX } + u32::from(pointer));
        }
        _ => return None,
    }
    let mut encoder = Encoder::new(bits.into());
    encoder.encode(&decoded, 0).ok().filter(|_| writes != Ports::default())?;
    Opaque::new(&encoder.take_buffer(), reads, writes, pointer)
}

/// What `opaque` gives on an ordinary machine with no hypervisor, for the instructions that ask about the machine.
pub fn ordinary_results(opaque: &Opaque, bits: u8, arguments: &[u64]) -> Option<Vec<u64>> {
    use Mnemonic::*;
    let decoded = Decoder::new(bits.into(), opaque.bytes(), 0).decode();
    let argument =
        |wanted: Port| opaque.reads.iter().zip(arguments).find(|(port, _)| *port == wanted).map(|(_, &bits)| bits);
    let last = decoded.op_register(decoded.op_count().saturating_sub(1));
    let source = if last.is_gpr() { Port::General(last.full_register().number() as u8) } else { Port::Memory(0) };
    let selector = argument(source).unwrap_or(0) & 0xfffc;
    let (is_code, is_data) = (matches!(selector, 0x20 | 0x30), selector == 0x28);
    let table = |limit: u128, base: u64| limit | u128::from(base & mask(bits)) << 16;
    // The value, and whether ZF or CF reports success.
    let (value, succeeds): (u128, bool) = match decoded.mnemonic() {
        Sidt => (table(0xfff, 0xffff_f800_8003_f400), true),
        Sgdt => (table(0x7f, 0xffff_f800_8003_f000), true),
        Sldt | Rdpid | Rdpkru => (0, true),
        Str => (0x40, true),
        Smsw => (0x8005_0033, true),
        Rdrand | Rdseed => (0x9e37_79b9_7f4a_7c15, true),
        Verr => (0, is_code || is_data),
        Verw => (0, is_data),
        Lsl => (0xffff_ffff, is_code || is_data),
        Lar => (if is_code { 0xcf_fb00 } else { 0xcf_f300 }, is_code || is_data),
        _ => return None,
    };
    let success = if matches!(decoded.mnemonic(), Rdrand | Rdseed) { Flag::Carry } else { Flag::Zero };
    let written = if succeeds { mask(8 * decoded.op0_register().size().max(1) as u8) } else { 0 };
    let result = |port| match port {
        Port::General(_) if written > mask(16) => value as u64 & written,
        Port::General(_) => argument(port).unwrap_or(0) & !written | value as u64 & written,
        Port::Flag(flag) => u64::from(succeeds && flag == success as u8),
        Port::Memory(word) => (value >> (64 * word)) as u64,
        Port::Vector(..) => 0,
    };
    Some(opaque.writes.iter().map(result).collect())
}

impl<M: Machine> Execution<'_, M> {
    #[cold]
    pub fn opaque(&mut self) -> Outcome {
        let bits = self.cpu.bits();
        let Some(opaque) = describe(self.instruction.decoded(), bits) else { return Ok(Control::Unsupported) };
        let mut memory = if opaque.reads.memory > 0 { self.load_wide()? } else { [Value::ABSENT; 4] };
        let argument = |port| match port {
            Port::General(number) => self.cpu.stored(Slot::gpr(number)),
            Port::Vector(number, word) => self.cpu.stored(Slot::xmm(number, word)),
            Port::Memory(word) => memory[usize::from(word)],
            Port::Flag(_) => unreachable!("an instruction that reads a flag is not opaque"),
        };
        let arguments: Vec<Value> = opaque.reads.iter().map(argument).collect();
        let Some(results) = self.machine.opaque(opaque, bits, &arguments)? else { return Ok(Control::Unsupported) };
        let results: Vec<(Port, Value)> = opaque.writes.iter().zip(results).collect();
        for &(port, result) in &results {
            if let Port::Memory(word) = port {
                memory[usize::from(word)] = result;
            }
        }
        if opaque.writes.memory > 0 {
            self.store_wide(memory)?;
        }
        for (port, result) in results {
            match port {
                Port::General(number) => self.cpu.set(Slot::gpr(number), result),
                Port::Vector(number, 0) => self.cpu.set(Slot::xmm(number, 0), result),
                Port::Vector(number, _) => {
                    let slot = Slot::xmm(number, 0);
                    self.cpu.set_vector(slot, [self.cpu.stored(slot), result], self.instruction.is_vex);
                }
                Port::Flag(flag) => {
                    self.cpu.set_flag(Flag::ALL[usize::from(flag)], self.machine.terms().resize(result, 1))
                }
                Port::Memory(_) => {}
            }
        }
        NEXT
    }
}
