//! Random programs that always end, and stay inside their memory.

use super::DATA;
use super::program::{BUFFER, Op, Program, SCRATCH};
use fastrand::Rng;

pub const BUFFER_SIZE: usize = 32;
const VARIABLES: [u8; 5] = [0, 1, 4, 5, 6];
const TEMPORARY: u8 = 7;
const OTHER_TEMPORARY: u8 = 8;
/// Each level of nesting has a loop counter of its own, from here up.
const COUNTERS: u8 = 9;
const DEEPEST: u8 = 3;
/// The bytes of the constant table and of the local array.
const ARRAY_SIZE: u32 = 16;

struct Generator<'a> {
    program: Program,
    random: &'a mut Rng,
    has_array: bool,
}

pub fn random_program(bits: u8, statements: usize, random: &mut Rng) -> Program {
    let mut program = Program::new(bits);
    program.data = (0..ARRAY_SIZE).map(|_| random.u8(..)).collect();
    VARIABLES[2..].iter().for_each(|&variable| program.constant(variable, random.u32(..)));
    let has_array = random.u8(..4) == 0;
    for offset in (0..ARRAY_SIZE).step_by(4).filter(|_| has_array) {
        program.access(Op::Store32, random.choice(VARIABLES).unwrap(), SCRATCH, offset);
    }
    let mut generator = Generator { program, random, has_array };
    (0..statements).for_each(|_| generator.statement(0));
    let mut program = generator.program;
    VARIABLES[1..].iter().for_each(|&variable| program.apply(Op::Add, 0, 0, variable));
    program.control(Op::Return, 0, 0);
    program
}

impl Generator<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// A variable, or a constant in `temporary`.
    fn operand(&mut self, temporary: u8) -> u8 {
        let constant = match self.random.u8(..5) {
            0 => self.random.u32(..),
            1 => self.random.u32(..20),
            _ => return self.pick(&VARIABLES),
        };
        self.program.constant(temporary, constant);
        temporary
    }

    fn masked(&mut self, result: u8, source: u8, mask: u32) {
        self.program.constant(OTHER_TEMPORARY, mask);
        self.program.apply(Op::And, result, source, OTHER_TEMPORARY);
    }

    fn statements(&mut self, depth: u8) {
        (0..self.random.u8(1..4)).for_each(|_| self.statement(depth));
    }

    fn statement(&mut self, depth: u8) {
        match self.random.u8(..if depth < DEEPEST { 12 - depth } else { 7 }) {
            0..5 => self.arithmetic(),
            5 | 6 => self.memory(),
            7 | 9 | 11 => self.branch(depth + 1),
            _ => self.repeat(depth + 1),
        }
    }

    fn arithmetic(&mut self) {
        use Op::*;
        let op = self.pick(&[Add, Add, Sub, Mul, And, Or, Xor, Xor, Shl, Shr, Sar, Rol, Div, Rem, Below, Less]);
        let (result, a, mut b) = (self.pick(&VARIABLES), self.pick(&VARIABLES), self.operand(TEMPORARY));
        if matches!(op, Div | Rem) {
            self.program.constant(OTHER_TEMPORARY, 1);
            self.program.apply(Or, TEMPORARY, b, OTHER_TEMPORARY);
            b = TEMPORARY;
        }
        // Mixing the old value in keeps earlier statements alive.
        let mix = self.pick(&[Add, Xor]);
        self.program.apply(op, TEMPORARY, a, b);
        self.program.apply(mix, result, result, TEMPORARY);
    }

    fn memory(&mut self) {
        let (variable, mut op) = (self.pick(&VARIABLES), self.pick(&[Op::Load8, Op::Load32, Op::Store8, Op::Store32]));
        let index = self.operand(TEMPORARY);
        self.masked(TEMPORARY, index, 7);
        let base = match self.random.u8(..4) {
            0 => {
                op = Op::Load8;
                self.program.constant(OTHER_TEMPORARY, DATA as u32);
                OTHER_TEMPORARY
            }
            1 | 2 if self.has_array => SCRATCH,
            _ => BUFFER,
        };
        self.program.apply(Op::Add, TEMPORARY, base, TEMPORARY);
        let is_load = matches!(op, Op::Load8 | Op::Load32);
        self.program.access(op, if is_load { TEMPORARY } else { variable }, TEMPORARY, self.random.u32(..5));
        if is_load {
            self.program.apply(Op::Add, variable, variable, TEMPORARY);
        }
    }

    fn jump_sometimes(&mut self, label: u32) {
        let (a, b) = (self.pick(&VARIABLES), self.operand(TEMPORARY));
        match self.pick(&[Op::Below, Op::Less, Op::And]) {
            Op::And => {
                let bit = 1 << self.random.u8(..8);
                self.masked(TEMPORARY, a, bit);
            }
            op => self.program.apply(op, TEMPORARY, a, b),
        }
        self.program.control(Op::JumpIf, TEMPORARY, label);
    }

    fn branch(&mut self, depth: u8) {
        let (other, end) = (self.program.new_label(), self.program.new_label());
        // A second test makes a short-circuit condition.
        (0..self.pick(&[1, 1, 2])).for_each(|_| self.jump_sometimes(other));
        self.statements(depth);
        let (exit, variable) = (if self.random.u8(..8) == 0 { Op::Return } else { Op::Jump }, self.pick(&VARIABLES));
        self.program.control(exit, variable, end);
        self.program.control(Op::Label, 0, other);
        if self.random.bool() {
            self.statements(depth);
        }
        self.program.control(Op::Label, 0, end);
    }

    fn repeat(&mut self, depth: u8) {
        let [body, test, end] = [(); 3].map(|()| self.program.new_label());
        let (counter, source) = (COUNTERS + depth, self.pick(&VARIABLES));
        self.masked(counter, source, 7);
        self.program.control(Op::Jump, 0, test);
        self.program.control(Op::Label, 0, body);
        self.statements(depth);
        if self.random.u8(..4) == 0 {
            self.jump_sometimes(end);
        }
        self.program.constant(TEMPORARY, 1);
        self.program.apply(Op::Sub, counter, counter, TEMPORARY);
        self.program.control(Op::Label, 0, test);
        self.program.control(Op::JumpIf, counter, body);
        self.program.control(Op::Label, 0, end);
    }
}
