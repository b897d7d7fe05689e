//! Programs for a small register machine, their meaning, and their byte code.

use super::DATA;
use std::collections::HashMap;

pub const REGISTERS: u8 = 32;
/// Registers 0 and 1 start with the integer arguments, and this one with the buffer's address.
pub const BUFFER: u8 = 2;
/// Starts with the address of memory in the frame.
pub const SCRATCH: u8 = 3;
/// The opcode, three registers and a 32-bit constant.
pub const STEP_SIZE: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[rustfmt::skip]
pub enum Op {
    Add, Sub, Mul, And, Or, Xor, Shl, Shr, Sar, Rol, Div, Rem, Below, Less, Equal,
    /// Sign-extends the constant.
    Constant,
    /// From `a + constant`.
    Load8, Load32, LoadWord,
    /// `b` to `a + constant`.
    Store8, Store32, StoreWord,
    Jump,
    /// Jumps if `a` is not zero.
    JumpIf,
    Return,
    /// Names the next step, for jumps with the same constant. It has no byte code.
    Label,
}

impl Op {
    pub fn access_size(self, bits: u8) -> usize {
        match self {
            Op::Load8 | Op::Store8 => 1,
            Op::Load32 | Op::Store32 => 4,
            _ => usize::from(bits / 8),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub op: Op,
    pub result: u8,
    pub a: u8,
    pub b: u8,
    pub constant: u32,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub bits: u8,
    pub steps: Vec<Step>,
    /// Loaded at `DATA`.
    pub data: Vec<u8>,
    labels: u32,
}

impl Program {
    pub fn new(bits: u8) -> Program {
        Program { bits, steps: Vec::new(), data: Vec::new(), labels: 0 }
    }

    /// The same data and labels, for other steps.
    pub fn emptied(&self) -> Program {
        Program { steps: Vec::new(), ..self.clone() }
    }

    pub fn apply(&mut self, op: Op, result: u8, a: u8, b: u8) {
        self.steps.push(Step { op, result, a, b, constant: 0 });
    }

    pub fn constant(&mut self, result: u8, constant: u32) {
        self.steps.push(Step { op: Op::Constant, result, a: 0, b: 0, constant });
    }

    /// Loads or stores `register`.
    pub fn access(&mut self, op: Op, register: u8, address: u8, offset: u32) {
        self.steps.push(Step { op, result: register, a: address, b: register, constant: offset });
    }

    /// A jump, return or label.
    pub fn control(&mut self, op: Op, a: u8, label: u32) {
        self.steps.push(Step { op, result: 0, a, b: 0, constant: label });
    }

    pub fn new_label(&mut self) -> u32 {
        self.labels += 1;
        self.labels
    }

    pub fn data_end(&self) -> u32 {
        (DATA + self.data.len() as u64) as u32
    }

    /// Sorted and distinct.
    pub fn ops(&self) -> Vec<Op> {
        let ops: std::collections::BTreeSet<_> = self.steps.iter().map(|step| step.op).collect();
        ops.into_iter().filter(|&op| op != Op::Label).collect()
    }

    /// The byte code, for loading at `start`. An opcode is a position in [`Program::ops`].
    pub fn encode(&self, start: u32) -> Vec<u8> {
        let (mut addresses, mut address) = (HashMap::new(), start);
        for step in &self.steps {
            match step.op {
                Op::Label => addresses.extend([(step.constant, address)]),
                _ => address += STEP_SIZE,
            }
        }
        let ops = self.ops();
        let encoded = self.steps.iter().filter_map(|step| {
            let constant =
                if matches!(step.op, Op::Jump | Op::JumpIf) { addresses[&step.constant] } else { step.constant };
            Some([[ops.binary_search(&step.op).ok()? as u8, step.result, step.a, step.b], constant.to_le_bytes()])
        });
        encoded.flatten().flatten().collect()
    }

    /// What the program computes. This shares no code with unvirt.
    pub fn run(&self, first: u64, second: u64, buffer: &mut [u8]) -> u64 {
        let unused = 64 - u32::from(self.bits);
        let (cut, signed) = (|x: u64| x << unused >> unused, |x: u64| (x << unused) as i64 >> unused);
        // The top bits of an address choose among these.
        let (mut data, mut scratch) = (self.data.clone(), vec![0; 1024]);
        let memory = [&mut [][..], &mut data, buffer, &mut scratch];
        let mut registers = [0; REGISTERS as usize];
        registers[..4].copy_from_slice(&[cut(first), cut(second), 2 * DATA, 3 * DATA]);
        let label = |id| self.steps.iter().position(|step| step.op == Op::Label && step.constant == id).unwrap();
        let mut next = 0;
        loop {
            let Step { op, result, a, b, constant } = self.steps[next];
            let (a, b) = (registers[usize::from(a)], registers[usize::from(b)]);
            let (count, address) = (b % u64::from(self.bits), a.wrapping_add(constant.into()));
            let (area, start, size) = ((address / DATA) as usize, (address % DATA) as usize, op.access_size(self.bits));
            next += 1;
            registers[usize::from(result)] = cut(match op {
                Op::Add => a.wrapping_add(b),
                Op::Sub => a.wrapping_sub(b),
                Op::Mul => a.wrapping_mul(b),
                Op::And => a & b,
                Op::Or => a | b,
                Op::Xor => a ^ b,
                Op::Shl => a << count,
                Op::Shr => a >> count,
                Op::Sar => (signed(a) >> count) as u64,
                Op::Rol if self.bits == 32 => (a as u32).rotate_left(count as u32).into(),
                Op::Rol => a.rotate_left(count as u32),
                Op::Div => a / b,
                Op::Rem => a % b,
                Op::Below => (a < b).into(),
                Op::Less => (signed(a) < signed(b)).into(),
                Op::Equal => (a == b).into(),
                Op::Constant => constant as i32 as u64,
                Op::Load8 | Op::Load32 | Op::LoadWord => {
                    memory[area][start..start + size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
                }
                Op::Store8 | Op::Store32 | Op::StoreWord => {
                    memory[area][start..start + size].copy_from_slice(&b.to_le_bytes()[..size]);
                    continue;
                }
                Op::Return => return a,
                Op::Label => continue,
                Op::JumpIf if a == 0 => continue,
                Op::Jump | Op::JumpIf => {
                    next = label(constant);
                    continue;
                }
            });
        }
    }
}
