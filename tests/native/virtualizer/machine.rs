//! x86 that runs a program. `si` is the virtual program counter, `di` points to the registers, and `bx` is the key.

use super::super::program::{Op, Program, REGISTERS, STEP_SIZE, Step};
use super::super::{Dispatch, ENTRY};
use super::{BITS, Register, ax, bx, cx, di, dx, si, sp, word_at};
use iced_x86::code_asm::{AsmMemoryOperand, CodeAssembler, CodeLabel, al, byte_ptr, cl, dl, dword_ptr, ptr};
use iced_x86::code_asm::{bh, eax, ecx, edx, esi, rax, rdi, rdx, rsi};
use iced_x86::{BlockEncoderOptions, IcedError};
use std::collections::HashMap;

const WORD: i32 = BITS as i32 / 8;
/// The registers, and scratch memory for a nested machine's registers and an array.
const FRAME: i32 = 3 * REGISTERS as i32 * WORD;
/// The key is always the program counter times this.
const KEY_FACTOR: u32 = 0x9e37;

type Assembled = Result<(), IcedError>;

struct Machine {
    code: CodeAssembler,
    dispatch: Dispatch,
    /// The address of the table of handlers.
    table: i32,
    fetch: CodeLabel,
    exit: CodeLabel,
    labels: HashMap<u32, CodeLabel>,
    /// The step being compiled in place, whose fields are then constants.
    step: Option<Step>,
}

/// The code and the data.
pub fn assemble(program: &Program, dispatch: Dispatch) -> Result<(Vec<u8>, Vec<u8>), IcedError> {
    let (mut code, ops) = (CodeAssembler::new(BITS.into())?, program.ops());
    let start = program.data_end();
    let mut bytecode = program.encode(start);
    if dispatch == Dispatch::Encrypted {
        for (step, address) in bytecode.chunks_mut(STEP_SIZE as usize).zip((start..).step_by(STEP_SIZE as usize)) {
            step[0] ^= (address.wrapping_mul(KEY_FACTOR) >> 8) as u8;
        }
    }
    let (fetch, exit, table) = (code.create_label(), code.create_label(), start as i32 + bytecode.len() as i32);
    let mut handlers: Vec<_> =
        ops.iter().filter(|_| dispatch != Dispatch::Native).map(|_| code.create_label()).collect();
    let mut machine = Machine { code, dispatch, table, fetch, exit, labels: HashMap::new(), step: None };
    machine.enter(start)?;
    if dispatch == Dispatch::Native {
        program.steps.iter().try_for_each(|&step| machine.compile(step))?;
    } else {
        machine.dispatcher(&handlers)?;
    }
    machine.leave()?;
    for (&op, label) in ops.iter().zip(&mut handlers) {
        machine.code.set_label(label)?;
        machine.handler(op)?;
    }
    let result = machine.code.assemble_options(ENTRY, BlockEncoderOptions::RETURN_NEW_INSTRUCTION_OFFSETS)?;
    let mut data = [&program.data[..], &bytecode].concat();
    for label in &handlers {
        data.extend(&result.label_ip(label)?.to_le_bytes()[..WORD as usize]);
    }
    Ok((result.inner.code_buffer, data))
}

impl Machine {
    fn enter(&mut self, start: u32) -> Assembled {
        let code = &mut self.code;
        [bx, si, di].into_iter().try_for_each(|register| code.push(register))?;
        code.sub(sp, FRAME)?;
        for (index, register) in (0..).zip([rdi, rsi, rdx]) {
            if BITS == 64 {
                code.mov(rax, register)?;
            } else {
                code.mov(ax, word_at(sp + FRAME + (4 + index) * WORD))?;
            }
            code.mov(word_at(sp + index * WORD), ax)?;
        }
        code.mov(di, sp)?;
        code.lea(ax, ptr(di + i32::from(REGISTERS) * WORD))?;
        code.mov(word_at(di + 3 * WORD), ax)?;
        code.mov(esi, start)?;
        code.imul_3(bx, si, KEY_FACTOR as i32)
    }

    fn leave(&mut self) -> Assembled {
        self.code.set_label(&mut self.exit)?;
        self.code.add(sp, FRAME)?;
        [di, si, bx].into_iter().try_for_each(|register| self.code.pop(register))?;
        self.code.ret()
    }

    fn dispatcher(&mut self, handlers: &[CodeLabel]) -> Assembled {
        self.code.set_label(&mut self.fetch)?;
        match self.dispatch {
            Dispatch::IfChain => (0..).zip(handlers).try_for_each(|(opcode, &handler)| {
                self.code.cmp(byte_ptr(si), opcode)?;
                self.code.je(handler)
            }),
            Dispatch::Calls => {
                self.code.movzx(eax, byte_ptr(si))?;
                self.code.call(word_at(ax * WORD + self.table))?;
                self.code.test(si, si)?;
                self.code.jnz(self.fetch)
            }
            _ => self.jump_to_handler(),
        }
    }

    fn jump_to_handler(&mut self) -> Assembled {
        self.code.movzx(eax, byte_ptr(si))?;
        if self.dispatch != Dispatch::Encrypted {
            return self.code.jmp(word_at(ax * WORD + self.table));
        }
        self.code.xor(al, bh)?;
        self.code.push(word_at(ax * WORD + self.table))?;
        self.code.ret()
    }

    fn compile(&mut self, step: Step) -> Assembled {
        self.step = Some(step);
        if step.op < Op::Jump {
            return self.operation(step.op);
        }
        if step.op == Op::Return {
            return self.read(ax, 2).and_then(|()| self.code.jmp(self.exit));
        }
        let label = self.labels.entry(step.constant).or_insert_with(|| self.code.create_label());
        match step.op {
            Op::Label => self.code.set_label(label).and_then(|()| self.code.nop()),
            Op::Jump => self.code.jmp(*label),
            _ => self.code.cmp(word_at(di + i32::from(step.a) * WORD), 0).and_then(|()| self.code.jne(*label)),
        }
    }

    fn handler(&mut self, op: Op) -> Assembled {
        match op {
            Op::Return => {
                self.read(ax, 2)?;
                self.code.xor(esi, esi)?;
                return if self.dispatch == Dispatch::Calls { self.code.ret() } else { self.code.jmp(self.exit) };
            }
            Op::Jump => self.code.mov(esi, dword_ptr(si + 4))?,
            Op::JumpIf => self.branch()?,
            _ => self.operation(op).and_then(|()| self.code.add(si, STEP_SIZE as i32))?,
        }
        match self.dispatch {
            Dispatch::Calls => return self.code.ret(),
            Dispatch::Switch | Dispatch::IfChain => return self.code.jmp(self.fetch),
            Dispatch::Encrypted if op < Op::Jump => self.code.add(bx, (STEP_SIZE * KEY_FACTOR) as i32)?,
            Dispatch::Encrypted => self.code.imul_3(bx, si, KEY_FACTOR as i32)?,
            _ => {}
        }
        self.jump_to_handler()
    }

    fn branch(&mut self) -> Assembled {
        self.read(ax, 2)?;
        let code = &mut self.code;
        code.mov(edx, dword_ptr(si + 4))?;
        code.add(si, STEP_SIZE as i32)?;
        match self.dispatch {
            Dispatch::Encrypted => {
                code.neg(ax)?;
                code.sbb(ax, ax)?;
                code.xor(dx, si)?;
                code.and(dx, ax)?;
                code.xor(si, dx)
            }
            Dispatch::Threaded | Dispatch::Calls => code.test(ax, ax).and_then(|()| code.cmovne(si, dx)),
            _ => {
                code.test(ax, ax)?;
                code.jz(self.fetch)?;
                code.mov(si, dx)
            }
        }
    }

    /// The register that a byte of the step names. Changes `cx`.
    fn register(&mut self, field: usize) -> Result<AsmMemoryOperand, IcedError> {
        match self.step {
            Some(Step { result, a, b, .. }) => Ok(word_at(di + i32::from([result, a, b][field - 1]) * WORD)),
            None => self.code.movzx(ecx, byte_ptr(si + field as i32)).map(|()| word_at(di + cx * WORD)),
        }
    }

    fn read(&mut self, into: Register, field: usize) -> Assembled {
        self.register(field).and_then(|register| self.code.mov(into, register))
    }

    fn operation(&mut self, op: Op) -> Assembled {
        if op != Op::Constant {
            self.read(ax, 2)?;
        }
        if op < Op::Constant || op >= Op::Store8 {
            self.read(if op < Op::Constant { cx } else { dx }, 3)?;
        }
        let code = &mut self.code;
        match self.step {
            _ if op < Op::Constant => {}
            Some(step) => code.mov(ecx, step.constant)?,
            None => code.mov(ecx, dword_ptr(si + 4))?,
        }
        match op {
            Op::Add => code.add(ax, cx),
            Op::Sub => code.sub(ax, cx),
            Op::Mul => code.imul_2(ax, cx),
            Op::And => code.and(ax, cx),
            Op::Or => code.or(ax, cx),
            Op::Xor => code.xor(ax, cx),
            Op::Shl => code.shl(ax, cl),
            Op::Shr => code.shr(ax, cl),
            Op::Sar => code.sar(ax, cl),
            Op::Rol => code.rol(ax, cl),
            Op::Div | Op::Rem => {
                code.xor(edx, edx)?;
                code.div(cx)?;
                if op == Op::Rem { code.mov(ax, dx) } else { Ok(()) }
            }
            Op::Below | Op::Less | Op::Equal => {
                code.cmp(ax, cx)?;
                match op {
                    Op::Below => code.setb(al),
                    Op::Less => code.setl(al),
                    _ => code.sete(al),
                }?;
                code.movzx(eax, al)
            }
            Op::Constant if BITS == 64 => code.movsxd(rax, ecx),
            Op::Constant => code.mov(eax, ecx),
            Op::Load8 => code.movzx(eax, byte_ptr(ax + cx)),
            Op::Load32 => code.mov(eax, dword_ptr(ax + cx)),
            Op::LoadWord => code.mov(ax, word_at(ax + cx)),
            Op::Store8 => return code.mov(byte_ptr(ax + cx), dl),
            Op::Store32 => return code.mov(dword_ptr(ax + cx), edx),
            _ => return code.mov(word_at(ax + cx), dx),
        }?;
        self.register(1).and_then(|register| self.code.mov(register, ax))
    }
}
