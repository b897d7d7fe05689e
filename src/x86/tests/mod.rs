//! The shape of what instructions build, and their agreement with the real CPU.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod against_cpu;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod floating;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod native;

use super::*;
use crate::ir::{Facts, Op};

/// Every register and every loaded value is a symbol, and every decision is "no".
struct Probe {
    terms: Terms,
    accessed: Vec<Value>,
    decided: Vec<Value>,
    asked: Vec<(Intrinsic, Vec<Value>)>,
    refuses_stores: bool,
}

impl Machine for Probe {
    fn terms(&mut self) -> &mut Terms {
        &mut self.terms
    }

    fn load(&mut self, address: Value, width: u8) -> Result<Value, Interrupted> {
        self.accessed.push(address);
        Ok(self.terms.symbol(Facts::unknown(width)))
    }

    fn store(&mut self, address: Value, _: Value) -> Result<(), Interrupted> {
        self.accessed.push(address);
        if self.refuses_stores { Err(Interrupted) } else { Ok(()) }
    }

    fn decide(&mut self, condition: Value) -> Result<bool, Interrupted> {
        self.decided.push(condition);
        Ok(false)
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[Value]) -> Result<Vec<Value>, Interrupted> {
        self.asked.push((intrinsic, arguments.to_vec()));
        Ok((1..=4).map(|result| Value::constant(result, 32)).collect())
    }
}

const START: u64 = 0x1000;

struct Run {
    probe: Probe,
    before: Cpu,
    after: Cpu,
    last: Result<Control, Interrupted>,
}

fn run(bits: u8, code: &[u8], refuses_stores: bool) -> Run {
    let (accessed, decided, asked) = Default::default();
    let mut probe = Probe { terms: Terms::default(), accessed, decided, asked, refuses_stores };
    let mut before = Cpu::new(bits);
    before.map_values(|value| probe.terms.symbol(Facts::unknown(value.width())));
    let (mut after, mut address, mut last) = (before.clone(), START, Ok(Control::Next));
    while let Some(rest @ [_, ..]) = code.get((address - START) as usize..) {
        let instruction = decode(rest, address, bits);
        last = step(&instruction, &mut after, &mut probe);
        address = instruction.next();
    }
    Run { probe, before, after, last }
}

#[test]
fn a_branch_after_a_comparison_tests_the_operands() {
    for (branch, op) in [(0x72, Op::Ult), (0x74, Op::Eq), (0x7c, Op::Slt), (0x7e, Op::Sle)] {
        // cmp rdi, rsi; jcc
        let Run { mut probe, before, .. } = run(64, &[0x48, 0x39, 0xf7, branch, 0], false);
        let expected = probe.terms.binary(op, before.stored(Slot::DI), before.stored(Slot::SI));
        assert_eq!(probe.decided, [expected]);
    }
}

#[test]
fn a_division_of_an_extended_dividend_is_narrow() {
    // cdq; idiv ecx, then xor edx, edx; div ecx
    for (code, op) in [(&[0x99, 0xf7, 0xf9][..], Op::SDiv), (&[0x31, 0xd2, 0xf7, 0xf1], Op::UDiv)] {
        for bits in [32, 64] {
            let Run { mut probe, before, after, .. } = run(bits, code, false);
            let [dividend, divisor] = [Slot::AX, Slot::CX].map(|slot| before.register(&mut probe.terms, slot, 32));
            let expected = probe.terms.binary(op, dividend, divisor);
            assert_eq!(after.register(&mut probe.terms, Slot::AX, 32), expected);
        }
    }
}

#[test]
fn a_repeat_with_an_unknown_count_jumps_to_itself() {
    let Run { before, after, last, .. } = run(64, &[0xf3, 0xaa], false);
    assert_eq!(last, Ok(Control::Jump(Value::constant(START, 64))));
    assert_eq!(after.stored(Slot::CX), before.stored(Slot::CX).plus(u64::MAX));
}

#[test]
fn an_interrupted_store_leaves_the_cpu_unchanged() {
    let pop_to_memory = &[0x8f, 0x00][..];
    let (xadd, adc, rcl, enter) = (&[0x0f, 0xc1, 0x08], &[0x11, 0x08], &[0xd3, 0x10], &[0xc8, 8, 0, 2]);
    for code in [pop_to_memory, xadd, adc, rcl, enter, &[0x87, 0x08], &[0xf3, 0xa4], &[0x9c], &[0xff, 0xd0]] {
        let Run { mut probe, before, after, last } = run(64, code, true);
        assert_eq!(last, Err(Interrupted));
        assert!(Slot::all(64).all(|slot| after.get(&mut probe.terms, slot) == before.stored(slot)), "{code:x?}");
    }
}

#[test]
fn fs_and_gs_add_their_bases() {
    let Run { probe, before, .. } = run(64, &[0x64, 0x48, 0x8b, 0x04, 0x25, 0x28, 0, 0, 0], false);
    assert_eq!(probe.accessed, [before.stored(Slot::FS_BASE).plus(0x28)]);
    let Run { probe, before, .. } = run(32, &[0x65, 0xa1, 0x14, 0, 0, 0], false);
    assert_eq!(probe.accessed, [before.stored(Slot::GS_BASE).plus(0x14)]);
}

#[test]
fn cpuid_asks_the_machine() {
    let Run { probe, before, after, .. } = run(32, &[0x0f, 0xa2], false);
    assert_eq!(probe.asked, [(Intrinsic::Cpuid, vec![before.stored(Slot::AX), before.stored(Slot::CX)])]);
    assert_eq!([Slot::AX, Slot::BX, Slot::CX, Slot::DX].map(|slot| after.stored(slot).offset()), [1, 2, 3, 4]);
}

#[test]
fn integer_and_sse_code_leaves_the_rare_state_unmade() {
    // add rax, rcx; addsd xmm0, xmm1; vpxor xmm0, xmm0, xmm0; vzeroupper
    let code = [0x48, 0x01, 0xc8, 0xf2, 0x0f, 0x58, 0xc1, 0xc5, 0xf9, 0xef, 0xc0, 0xc5, 0xf8, 0x77];
    let Run { after, last, .. } = run(64, &code, false);
    assert_eq!(last, Ok(Control::Next));
    assert!(after.rare.is_none());
}

#[test]
fn a_far_jump_stays_in_its_mode() {
    assert_eq!(run(32, &[0xea, 0, 0x20, 0, 0, 0x23, 0], false).last, Ok(Control::Jump(Value::constant(0x2000, 32))));
    assert_eq!(run(32, &[0xea, 0, 0x20, 0, 0, 0x33, 0], false).last, Ok(Control::Unsupported));
}

#[test]
fn an_opaque_instruction_asks_the_machine() {
    // rdrand eax
    let Run { mut probe, after, .. } = run(64, &[0x0f, 0xc7, 0xf0], false);
    assert!(after.stored(Slot::AX).as_constant().is_some_and(|bits| bits >> 32 == 0));
    assert_eq!(after.flag(&mut probe.terms, flags::Flag::Carry), Value::TRUE);
    // sidt [eax]
    let Run { probe, before, .. } = run(32, &[0x0f, 0x01, 0x08], false);
    assert_eq!(probe.accessed, [0, 4].map(|offset| before.stored(Slot::AX).plus(offset)));
}

#[test]
fn what_cannot_run_says_so() {
    assert_eq!(run(64, &[0x0f, 0x0b], false).last, Ok(Control::Fault));
    assert_eq!(run(64, &[0x31, 0xc9, 0xf7, 0xf1], false).last, Ok(Control::Fault));
    for (code, exception) in [(&[0xfa][..], Exception::Privileged), (&[0xcd, 0x2d], Exception::Interrupt(0x2d))] {
        assert_eq!(run(64, code, false).last, Ok(Control::Unsupported));
        assert_eq!(decode(code, START, 64).exception(), Some(exception));
    }
    assert_eq!(run(64, &[0x48], false).last, Ok(Control::Unsupported));
    assert_eq!(decode(&[], START, 64).text(), "(unknown encoding)");
    assert_eq!(decode(&[0x8b, 0x47, 0x10], START, 64).text(), "mov eax, [rdi+0x10]");
}
