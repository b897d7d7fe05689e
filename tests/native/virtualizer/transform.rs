//! Protections that turn one program into another.

use super::program::{Op, Program, REGISTERS, SCRATCH, STEP_SIZE};
use fastrand::Rng;
use std::collections::BTreeMap;

/// Sends every jump through one chain of tests on a state.
pub fn flatten(source: &Program, random: &mut Rng) -> Program {
    const STATE: u8 = REGISTERS - 1;
    const TEST: u8 = REGISTERS - 2;
    let mut program = source.emptied();
    let (dispatcher, start) = (program.new_label(), program.new_label());
    let mut states = BTreeMap::new();
    let mut go_to = |program: &mut Program, label| {
        program.constant(STATE, *states.entry(label).or_insert_with(|| random.u32(..)));
        program.control(Op::Jump, 0, dispatcher);
    };
    go_to(&mut program, start);
    program.control(Op::Label, 0, start);
    for &step in &source.steps {
        match step.op {
            Op::Jump => go_to(&mut program, step.constant),
            Op::Label => {
                go_to(&mut program, step.constant);
                program.steps.push(step);
            }
            Op::JumpIf => {
                let (taken, next) = (program.new_label(), program.new_label());
                program.control(Op::JumpIf, step.a, taken);
                go_to(&mut program, next);
                program.control(Op::Label, 0, taken);
                go_to(&mut program, step.constant);
                program.control(Op::Label, 0, next);
            }
            _ => program.steps.push(step),
        }
    }
    program.control(Op::Label, 0, dispatcher);
    for (label, state) in states {
        program.constant(TEST, state);
        program.apply(Op::Equal, TEST, TEST, STATE);
        program.control(Op::JumpIf, TEST, label);
    }
    program.control(Op::Jump, 0, dispatcher);
    program
}

/// An interpreter of `inner`'s byte code. The inner registers are in its scratch memory.
pub fn nest(inner: &Program) -> Program {
    let [counter, opcode, result, a, b, constant, temporary] = std::array::from_fn(|index| SCRATCH + 1 + index as u8);
    let (mut program, word) = (inner.emptied(), u32::from(inner.bits / 8));
    let (fetch, write, jump) = (program.new_label(), program.new_label(), program.new_label());
    program.constant(counter, inner.data_end());
    program.data.extend(inner.encode(inner.data_end()));
    program.constant(temporary, u32::from(REGISTERS) * word);
    program.apply(Op::Add, temporary, temporary, SCRATCH);
    for (register, index) in [0, 1, 2, temporary].into_iter().zip(0..) {
        program.access(Op::StoreWord, register, SCRATCH, index * word);
    }
    program.control(Op::Label, 0, fetch);
    program.access(Op::Load8, opcode, counter, 0);
    program.constant(temporary, word);
    for (register, field) in [result, a, b].into_iter().zip(1..) {
        program.access(Op::Load8, register, counter, field);
        program.apply(Op::Mul, register, register, temporary);
        program.apply(Op::Add, register, register, SCRATCH);
    }
    [a, b].into_iter().for_each(|register| program.access(Op::LoadWord, register, register, 0));
    program.access(Op::Load32, constant, counter, 4);
    program.constant(temporary, STEP_SIZE);
    program.apply(Op::Add, counter, counter, temporary);
    for (op, number) in inner.ops().into_iter().zip(0..) {
        let next = program.new_label();
        program.constant(temporary, number);
        program.apply(Op::Xor, temporary, temporary, opcode);
        program.control(Op::JumpIf, temporary, next);
        match op {
            Op::Constant => {
                program.constant(temporary, u32::from(inner.bits) - 32);
                program.apply(Op::Shl, a, constant, temporary);
                program.apply(Op::Sar, a, a, temporary);
            }
            Op::Load8 | Op::Load32 | Op::LoadWord | Op::Store8 | Op::Store32 | Op::StoreWord => {
                program.apply(Op::Add, a, a, constant);
                program.access(op, if op < Op::Store8 { a } else { b }, a, 0);
            }
            Op::Jump | Op::JumpIf | Op::Return => program.control(op, a, jump),
            _ => program.apply(op, a, a, b),
        }
        program.control(Op::Jump, 0, if op < Op::Store8 { write } else { fetch });
        program.control(Op::Label, 0, next);
    }
    program.control(Op::Label, 0, write);
    program.access(Op::StoreWord, a, result, 0);
    program.control(Op::Jump, 0, fetch);
    program.control(Op::Label, 0, jump);
    program.apply(Op::Or, counter, constant, constant);
    program.control(Op::Jump, 0, fetch);
    program
}
