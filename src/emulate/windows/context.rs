//! A thread's registers, and the `CONTEXT` structure that shows them to a program.

use crate::emulate::{Guest, Process};
use crate::ir::Terms;
use crate::x86::{Cpu, Slot};

pub const AX: usize = 0;
pub const SP: usize = 4;
pub const BP: usize = 5;
pub const TRAP_FLAG: u64 = 1 << 8;
const DIRECTION_POSITION: u8 = 10;
/// Of CF, PF, AF, ZF, SF and OF.
const STATUS_POSITIONS: [u8; 6] = [0, 2, 4, 6, 7, 11];
/// The flags besides those that a program may set, and those that are always set.
const OTHER_FLAGS: u64 = TRAP_FLAG | 1 << 14 | 1 << 18 | 1 << 21;
const ALWAYS_SET: u64 = 0x202;

/// Where `CONTEXT` keeps each part.
struct Offsets {
    size: u64,
    parts: (u64, u64),
    debug: u64,
    /// In the order of their encoding.
    registers: &'static [u64],
    pc: u64,
    flags: u64,
    vectors: u64,
    /// Offset, size and value of the selectors and the floating-point controls.
    constants: &'static [(u64, u8, u64)],
}

const NARROW: Offsets = Offsets {
    size: 0x2cc,
    parts: (0, 0x1_003f),
    debug: 4,
    registers: &[0xb0, 0xac, 0xa8, 0xa4, 0xc4, 0xb4, 0xa0, 0x9c],
    pc: 0xb8,
    flags: 0xc0,
    vectors: 0x16c,
    constants: &[(0x1c, 4, 0x27f), (0x90, 4, 0x3b), (0x94, 4, 0x23), (0x98, 4, 0x23), (0xbc, 4, 0x1b), (0xc8, 4, 0x23)],
};
const WIDE: Offsets = Offsets {
    size: 0x4d0,
    parts: (0x30, 0x10_001f),
    debug: 0x48,
    registers: &[0x78, 0x80, 0x88, 0x90, 0x98, 0xa0, 0xa8, 0xb0, 0xb8, 0xc0, 0xc8, 0xd0, 0xd8, 0xe0, 0xe8, 0xf0],
    pc: 0xf8,
    flags: 0x44,
    vectors: 0x1a0,
    constants: &[(0x34, 4, 0x1f80), (0x38, 8, 0x53_002b_002b_0033), (0x40, 4, 0x2b_002b), (0x100, 2, 0x27f)],
};

#[derive(Clone, Copy, Default)]
pub struct Context {
    pub registers: [u64; 16],
    pub pc: u64,
    pub flags: u64,
    pub vectors: [[u64; 2]; 16],
}

impl Process {
    fn offsets(&self) -> &'static Offsets {
        self.by_width(&NARROW, &WIDE)
    }

    pub(super) fn context_size(&self) -> u64 {
        self.offsets().size
    }

    fn status_flags(&self) -> impl Iterator<Item = (Slot, u8)> + use<> {
        Slot::all(self.abi.bits).filter(|slot| slot.is_status_flag()).zip(STATUS_POSITIONS)
    }

    pub(super) fn capture(&self) -> Context {
        self.context_of(&self.emulator.cpu, self.emulator.pc)
    }

    pub(super) fn context_of(&self, cpu: &Cpu, pc: u64) -> Context {
        let get = |slot| cpu.get(&mut Terms::default(), slot).offset();
        let mut context = Context { pc, flags: get(Slot::OTHER_FLAGS), ..Context::default() };
        for (slot, position) in self.status_flags().chain([(Slot::DF, DIRECTION_POSITION)]) {
            context.flags |= get(slot) << position;
        }
        for number in 0..self.offsets().registers.len() {
            context.registers[number] = get(Slot::gpr(number as u8));
            context.vectors[number] = [0, 1].map(|half| get(Slot::xmm(number as u8, half)));
        }
        context
    }

    pub(super) fn install(&mut self, context: &Context) {
        for number in 0..self.offsets().registers.len() {
            self.emulator.set(Slot::gpr(number as u8), context.registers[number]);
            for half in 0..2 {
                self.emulator.set(Slot::xmm(number as u8, half), context.vectors[number][usize::from(half)]);
            }
        }
        for (slot, position) in self.status_flags().chain([(Slot::DF, DIRECTION_POSITION)]) {
            self.emulator.set(slot, context.flags >> position & 1);
        }
        self.emulator.set(Slot::OTHER_FLAGS, context.flags & OTHER_FLAGS | ALWAYS_SET);
        self.emulator.jump(context.pc);
    }

    /// Fills a whole `CONTEXT`.
    pub(super) fn put_context(&mut self, address: u64, context: &Context) -> Option<u64> {
        let offsets = self.offsets();
        self.fill(address, 0, offsets.size)?;
        self.memory().store(address + offsets.parts.0, 4, offsets.parts.1)?;
        for &(offset, size, value) in offsets.constants {
            self.memory().store(address + offset, size, value)?;
        }
        let debug = self.windows.debug_registers;
        self.put_fields(address + offsets.debug, "pppppp", &debug)?;
        self.update_context(address, context)
    }

    /// Fills the parts that a `CONTEXT` asks for.
    pub(super) fn put_asked_parts(&mut self, address: u64, context: &Context) -> Option<u64> {
        let (wants_control, wants_debug) = self.context_parts(address)?;
        if wants_debug {
            let debug = self.windows.debug_registers;
            self.put_fields(address + self.offsets().debug, "pppppp", &debug)?;
        }
        if wants_control { self.update_context(address, context) } else { Some(1) }
    }

    pub(super) fn update_context(&mut self, address: u64, context: &Context) -> Option<u64> {
        let offsets = self.offsets();
        for (number, offset) in offsets.registers.iter().enumerate() {
            self.store_word(address + offset, context.registers[number])?;
            self.put_fields(address + offsets.vectors + 16 * number as u64, "qq", &context.vectors[number])?;
        }
        self.store_word(address + offsets.pc, context.pc)?;
        self.put_fields(address + offsets.flags, "d", &[context.flags])
    }

    pub(super) fn get_context(&mut self, address: u64) -> Option<Context> {
        self.memory().load(address, 1)?;
        let offsets = self.offsets();
        let (pc, flags) = (self.load_word(address + offsets.pc)?, self.dword(address + offsets.flags)?);
        let mut context = Context { pc, flags, ..Context::default() };
        for (number, offset) in offsets.registers.iter().enumerate() {
            context.registers[number] = self.load_word(address + offset)?;
            context.vectors[number] = self.get_fields(address + offsets.vectors + 16 * number as u64, "qq")?;
        }
        Some(context)
    }

    /// Whether a `CONTEXT` asks for, or holds, the control registers and the debug registers.
    pub(super) fn context_parts(&mut self, address: u64) -> Option<(bool, bool)> {
        let parts = self.dword(address.wrapping_add(self.offsets().parts.0))?;
        Some((parts & 1 != 0, parts & 0x10 != 0))
    }

    /// Programs keep values in the debug registers. They cause no breakpoints here.
    pub(super) fn take_debug_registers(&mut self, address: u64) -> Option<()> {
        if self.context_parts(address)?.1 {
            self.windows.debug_registers = self.get_fields(address + self.offsets().debug, "pppppp")?;
        }
        Some(())
    }

    /// Goes on from a `CONTEXT`.
    pub(super) fn continue_from(&mut self, address: u64) -> Option<u64> {
        let context = self.get_context(address)?;
        self.take_debug_registers(address)?;
        self.go_on_in(&context)
    }
}
