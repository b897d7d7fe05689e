//! Turns one block's instructions into bytes, with the prologue and epilogue that its frame needs.

use super::frame::Frame;
use super::link::{Fixup, Measure};
use super::machine::{self, AX, Address, Argument, Instruction, Origin, SP, Step, Symbol};
use super::opcodes::{self, Binary, Condition, at_width, at_word};
use super::unwind::Change;
use super::{Addressing, Platform, Unsupported, unsupported};
use crate::ir::signed;
use crate::types::System;
use iced_x86::{Code, Encoder, IcedError, MemoryOperand, Register};
use regalloc2::{Allocation, Block, Operand, RegClass};

/// Windows grows a stack only when the page just past its end is touched.
const GUARD_PAGE: u64 = 0x1000;
const CALL: u8 = 0xe8;
const LOCK: u8 = 0xf0;

/// Bytes up to a jump, whose size depends on where everything ends up.
#[derive(Clone, Debug, Default)]
pub struct Fragment {
    pub bytes: Vec<u8>,
    pub fixups: Vec<Fixup<Symbol>>,
    pub changes: Vec<(usize, Change)>,
    pub jump: Option<(Option<Condition>, Block)>,
}

/// An argument once registers are allocated.
#[derive(Clone, Copy)]
enum Real {
    Register(Register),
    Immediate(i64),
    /// With the symbol that its displacement stands for.
    Memory(MemoryOperand, Option<Symbol>),
}

pub struct Writer<'a> {
    frame: &'a Frame,
    platform: Platform<'a>,
    bits: u8,
    encoder: Encoder,
    finished: Vec<Fragment>,
    current: Fragment,
}

type Written = Result<(), Unsupported>;

impl<'a> Writer<'a> {
    pub fn new(frame: &'a Frame, platform: Platform<'a>) -> Writer<'a> {
        let (bits, finished, current) = (platform.abi.bits, Vec::new(), Fragment::default());
        Writer { frame, platform, bits, encoder: Encoder::new(bits.into()), finished, current }
    }

    /// All that was written since the last call.
    pub fn take(&mut self) -> Vec<Fragment> {
        if !self.current.bytes.is_empty() {
            self.finished.push(std::mem::take(&mut self.current));
        }
        std::mem::take(&mut self.finished)
    }

    fn word(&self, number: u8) -> Real {
        Real::Register(machine::sized(number, self.bits))
    }

    fn on_stack(&self, offset: i64) -> Real {
        let base = machine::sized(SP, self.bits);
        Real::Memory(MemoryOperand::with_base_displ_size(base, offset, u32::from(offset != 0)), None)
    }

    fn note(&mut self, change: Change) {
        self.current.changes.push((self.current.bytes.len(), change));
    }

    fn move_stack(&mut self, op: Binary, bytes: u64) -> Written {
        self.write(op.with_immediate(self.bits, bytes as i64), &[self.word(SP), Real::Immediate(bytes as i64)])
    }

    pub fn prologue(&mut self) -> Written {
        let (frame, bits) = (self.frame, self.bits);
        if self.platform.abi.system == System::Windows {
            for page in 1..=frame.size / GUARD_PAGE {
                let touched = self.on_stack(-((page * GUARD_PAGE) as i64));
                self.write(Code::Test_rm32_r32, &[touched, Real::Register(machine::sized(AX, 32))])?;
                self.note(Change::Probed);
            }
        }
        for &number in &frame.pushed {
            self.write(at_word(bits, [Code::Push_r32, Code::Push_r64]), &[self.word(number)])?;
            self.note(Change::Pushed(number));
        }
        if frame.allocated > 0 {
            self.move_stack(Binary::Subtract, frame.allocated)?;
            self.note(Change::Allocated(frame.allocated));
        }
        for &(number, offset) in &frame.moved {
            self.write(at_width(bits, opcodes::STORE), &[self.on_stack(offset as i64), self.word(number)])?;
            self.note(Change::Saved(number, offset));
        }
        for &(number, offset) in &frame.vectors {
            self.write(
                Code::Movups_xmmm128_xmm,
                &[self.on_stack(offset as i64), Real::Register(Register::XMM0 + u32::from(number))],
            )?;
        }
        Ok(())
    }

    /// In the one form that Windows recognises when it unwinds from the middle of it.
    fn epilogue(&mut self) -> Written {
        let (frame, bits) = (self.frame, self.bits);
        for &(number, offset) in &frame.vectors {
            self.write(
                Code::Movups_xmm_xmmm128,
                &[Real::Register(Register::XMM0 + u32::from(number)), self.on_stack(offset as i64)],
            )?;
        }
        for &(number, offset) in &frame.moved {
            self.write(at_word(bits, opcodes::MOVE), &[self.word(number), self.on_stack(offset as i64)])?;
        }
        let mut depth = frame.size - frame.allocated;
        if frame.allocated > 0 {
            self.move_stack(Binary::Add, frame.allocated)?;
            self.note(Change::Depth(depth));
        }
        for &number in frame.pushed.iter().rev() {
            self.write(at_word(bits, [Code::Pop_r32, Code::Pop_r64]), &[self.word(number)])?;
            depth -= u64::from(bits / 8);
            self.note(Change::Depth(depth));
        }
        match frame.popped_bytes {
            0 => self.write(at_word(bits, [Code::Retnd, Code::Retnq]), &[])?,
            bytes => {
                self.write(at_word(bits, [Code::Retnd_imm16, Code::Retnq_imm16]), &[Real::Immediate(bytes as i64)])?
            }
        }
        if frame.size > 0 {
            self.note(Change::Depth(frame.size));
        }
        Ok(())
    }

    /// A move that the allocator asked for.
    pub fn copy(&mut self, from: Allocation, to: Allocation) -> Written {
        let is_float = |place: Allocation| place.as_reg().is_some_and(|register| register.class() == RegClass::Float);
        let code = match (is_float(from) || is_float(to), from.is_stack(), to.is_stack()) {
            (false, _, false) => at_word(self.bits, opcodes::MOVE),
            (false, _, true) => at_width(self.bits, opcodes::STORE),
            (true, false, false) => Code::Movaps_xmm_xmmm128,
            (true, true, _) => Code::Movsd_xmm_xmmm64,
            (true, _, true) => Code::Movsd_xmmm64_xmm,
        };
        self.write(code, &[self.allocated(to, self.bits), self.allocated(from, self.bits)])
    }

    fn allocated(&self, place: Allocation, width: u8) -> Real {
        match (place.as_reg(), place.as_stack()) {
            (Some(register), _) if register.class() == RegClass::Float => {
                Real::Register(Register::XMM0 + register.hw_enc() as u32)
            }
            (Some(register), _) => Real::Register(machine::sized(register.hw_enc() as u8, width)),
            (_, slot) => self.on_stack(self.frame.offset_of(slot.expect("every operand has a place")) as i64),
        }
    }

    /// `places` has one entry for each of the instruction's operands.
    pub fn instruction(&mut self, instruction: &Instruction, places: &[Allocation]) -> Written {
        let place = |operand: Operand| {
            places[instruction.named.iter().position(|&named| named == operand).expect("the operand is listed")]
        };
        for step in &instruction.steps {
            match *step {
                Step::Plain(code, ref arguments) => {
                    let real = arguments.iter().map(|argument| match *argument {
                        Argument::Value(operand, width) => self.allocated(place(operand), width),
                        Argument::Fixed(register) => Real::Register(register),
                        Argument::Immediate(value) => Real::Immediate(value),
                        Argument::Memory(address) => self.memory(address, &place),
                    });
                    self.write(code, &real.collect::<Vec<_>>())?;
                }
                Step::Jump(condition, target) => {
                    self.current.jump = Some((condition, target));
                    self.finished.push(std::mem::take(&mut self.current));
                }
                Step::Call(symbol) => {
                    self.current.bytes.extend([CALL, 0, 0, 0, 0]);
                    self.refer(self.current.bytes.len() - 4, symbol, -4, Measure::Relative);
                }
                Step::Lock => self.current.bytes.push(LOCK),
                Step::Unpop(bytes) => {
                    self.note(Change::Depth(self.frame.size - bytes));
                    self.move_stack(Binary::Subtract, bytes)?;
                    self.note(Change::Depth(self.frame.size));
                }
                Step::FindAnchor(operand) => self.find_anchor(self.allocated(place(operand), 32))?,
                Step::Return => self.epilogue()?,
            }
        }
        Ok(())
    }

    /// A call of the next instruction leaves that instruction's address on the stack.
    fn find_anchor(&mut self, register: Real) -> Written {
        let Addressing::Anchored(anchor) = self.platform.addressing else { unreachable!("there is an anchor") };
        self.current.bytes.extend([CALL, 0, 0, 0, 0]);
        let found = self.current.bytes.len();
        self.note(Change::Depth(self.frame.size + 4));
        self.write(Code::Pop_r32, &[register])?;
        self.note(Change::Depth(self.frame.size));
        self.write(Code::Add_rm32_imm32, &[register, Real::Immediate(0)])?;
        let field = self.current.bytes.len() - 4;
        self.refer(field, Symbol::Address(anchor), (field - found) as i64, Measure::Relative);
        Ok(())
    }

    fn refer(&mut self, offset: usize, referent: Symbol, addend: i64, measure: Measure) {
        self.current.fixups.push(Fixup { offset, referent, addend, measure });
    }

    fn memory(&self, address: Address, place: &impl Fn(Operand) -> Allocation) -> Real {
        let register = |operand| match self.allocated(place(operand), self.bits) {
            Real::Register(register) => register,
            _ => unreachable!("the parts of an address are in registers"),
        };
        let mut base = address.base.map_or(Register::None, register);
        let (index, scale) = address.index.map_or((Register::None, 1), |(index, scale)| (register(index), scale));
        let (mut offset, mut segment, mut symbol) = (address.offset, Register::None, None);
        match address.origin {
            Origin::Zero => {}
            Origin::Entry => (base, offset) = (machine::sized(SP, self.bits), offset + self.frame.size as i64),
            Origin::Outgoing => base = machine::sized(SP, self.bits),
            Origin::Segment(named) => segment = named,
            Origin::Symbol(named) => symbol = Some(named),
        }
        if symbol.is_some() && self.platform.addressing == Addressing::Relative {
            base = Register::RIP;
        }
        // The encoder takes a size of one for "as short as will do", and the word's for four bytes.
        let size = if symbol.is_some() || base == Register::None { self.bits / 8 } else { u8::from(offset != 0) };
        let offset = signed(offset as u64, self.bits);
        Real::Memory(MemoryOperand::new(base, index, scale.into(), offset, size.into(), false, segment), symbol)
    }

    fn write(&mut self, code: Code, arguments: &[Real]) -> Written {
        let start = self.current.bytes.len();
        let encoded = build(code, arguments).and_then(|instruction| self.encoder.encode(&instruction, 0));
        let length = encoded.or_else(|error| unsupported(format!("{code:?} could not be encoded ({error})")))?;
        self.current.bytes.extend(self.encoder.take_buffer());
        for argument in arguments {
            let Real::Memory(memory, Some(symbol)) = *argument else { continue };
            let field = self.encoder.get_constant_offsets().displacement_offset();
            let (measure, rest) = match self.platform.addressing {
                Addressing::Relative => (Measure::Relative, length - field),
                Addressing::Absolute => (Measure::Absolute, 0),
                Addressing::Anchored(anchor) => (Measure::From(anchor), 0),
            };
            self.refer(start + field, symbol, memory.displacement - rest as i64, measure);
        }
        Ok(())
    }
}

fn build(code: Code, arguments: &[Real]) -> Result<iced_x86::Instruction, IcedError> {
    use Real::*;
    use iced_x86::Instruction as Made;
    match *arguments {
        [] => Ok(Made::with(code)),
        [Register(a)] => Made::with1(code, a),
        [Immediate(a)] => Made::with1(code, a as i32),
        [Memory(a, _)] => Made::with1(code, a),
        [Register(a), Register(b)] => Made::with2(code, a, b),
        [Register(a), Immediate(b)] => Made::with2(code, a, b),
        [Register(a), Memory(b, _)] => Made::with2(code, a, b),
        [Memory(a, _), Register(b)] => Made::with2(code, a, b),
        [Memory(a, _), Immediate(b)] => Made::with2(code, a, b as i32),
        [Register(a), Register(b), Register(c)] => Made::with3(code, a, b, c),
        [Register(a), Register(b), Immediate(c)] => Made::with3(code, a, b, c as i32),
        [Register(a), Memory(b, _), Immediate(c)] => Made::with3(code, a, b, c as i32),
        _ => unreachable!("no instruction that is chosen has such operands"),
    }
}
