//! Traces against the interpreter, on loops of random instructions.

use crate::Image;
use crate::emulate::tests::{CODE, DATA};
use crate::emulate::{Halt, Process};
use crate::x86::{self, Slot};
use fastrand::Rng;

const CODE_ROOM: usize = (DATA - CODE) as usize;
const COUNTER: u64 = DATA + 0x2ff0;
const ROUNDS: u64 = 12;

/// One that can be in a trace. With `rbx` and `rsp` pointing at data, most of its accesses succeed.
fn random_instruction(random: &mut Rng, bits: u8) -> Vec<u8> {
    loop {
        let prefix: &[u8] = [&[][..], &[], &[0x66], &[0x48], &[0x0f], &[0x48, 0x0f], &[0x66, 0x0f]][random.usize(..7)];
        let mode = if random.bool() { 0xc0 | random.u8(..) } else { 0x43 | random.u8(..) & 0x38 };
        let mut bytes = [prefix, &[random.u8(..), mode]].concat();
        bytes.extend((0..10).map(|_| if random.bool() { random.u8(..) } else { random.u8(..3) }));
        let instruction = x86::decode(&bytes, CODE, bits);
        let text = instruction.text();
        let target = text.split(',').next().unwrap();
        let moves_pointer =
            ["bx", "bl", "bh", "sp"].iter().any(|name| target.ends_with(name)) || text.starts_with("xchg");
        if (0x70..0x80).contains(&bytes[0]) {
            // It may skip an `inc eax`.
            return vec![bytes[0], 2, 0xff, 0xc0];
        } else if instruction.is_plain()
            && !instruction.ends_run()
            && !instruction.has_fixed_address()
            && !moves_pointer
        {
            return instruction.bytes().to_vec();
        }
    }
}

/// The code of a loop around `body` that leaves the flags alone.
fn looped(body: Vec<u8>, bits: u8) -> Image {
    use iced_x86::code_asm::*;
    let mut code = CodeAssembler::new(bits.into()).unwrap();
    let mut end = code.create_label();
    code.db(&body).unwrap();
    code.xchg(dword_ptr(COUNTER), ecx).and(code.lea(ecx, ecx - 1)).unwrap();
    if bits == 64 { code.jrcxz(end) } else { code.jecxz(end) }.unwrap();
    code.xchg(dword_ptr(COUNTER), ecx).and(code.jmp(CODE)).and(code.set_label(&mut end)).and(code.hlt()).unwrap();
    let mut bytes = code.assemble(CODE).unwrap();
    bytes.resize(CODE_ROOM + 0x3000, 0);
    Image::raw(bytes, CODE, bits).unwrap()
}

/// How the run ends, and whether it had a trace.
fn outcome(image: &Image, seed: u64, hot: u32, start: &[(Slot, u64)]) -> ((Halt, Vec<u64>, Vec<u8>), bool) {
    let (mut process, mut random) = (Process::new(image), Rng::with_seed(seed));
    process.restart_empty();
    let (emulator, mut memory) = (&mut process.emulator, vec![0; CODE_ROOM + 0x3000]);
    random.fill(&mut memory);
    emulator.memory().write(DATA, &memory[CODE_ROOM..]).and(emulator.memory().store(COUNTER, 4, ROUNDS)).unwrap();
    for slot in Slot::all(image.bits()).take_while(|&slot| slot != Slot::FS_BASE) {
        emulator.set(slot, random.u64(..) >> random.u32(..64));
    }
    start.iter().for_each(|&(slot, bits)| emulator.set(slot, bits));
    (emulator.pc, emulator.hot) = (CODE, hot);
    let halt = emulator.run(1 << 20);
    let registers = Slot::all(image.bits()).filter(|slot| !slot.is_status_flag()).map(|slot| emulator.get(slot));
    let state = registers.chain([emulator.flags(), emulator.pc]).collect();
    emulator.memory().read(CODE, &mut memory).unwrap();
    ((halt, state, memory), emulator.traces.as_ref().is_some_and(|traces| !traces.heads.is_empty()))
}

#[track_caller]
fn had_trace_and_agrees(image: &Image, seed: u64, start: &[(Slot, u64)]) -> bool {
    let ((traced, had_trace), (plain, _)) = (outcome(image, seed, 2, start), outcome(image, seed, u32::MAX, start));
    assert_eq!((traced.0, traced.1), (plain.0, plain.1), "seed {seed}");
    assert!(traced.2 == plain.2, "memory differs for seed {seed}");
    had_trace
}

#[test]
fn random_loops_end_as_in_the_interpreter() {
    const SEEDS: u64 = 3000;
    let has_trace = |&seed: &u64| {
        let (mut random, bits) = (Rng::with_seed(seed), if seed % 3 == 0 { 32 } else { 64 });
        let body = (0..random.usize(1..10)).flat_map(|_| random_instruction(&mut random, bits)).collect();
        let pointers = [(Slot::BX, 0x400), (Slot::SP, 0x1800), (Slot::SI, 0x410), (Slot::DI, 0x420)];
        had_trace_and_agrees(&looped(body, bits), seed, &pointers.map(|(slot, offset)| (slot, DATA + offset)))
    };
    assert!((0..SEEDS).filter(has_trace).count() as u64 > SEEDS / 3);
}

#[test]
fn what_goes_wrong_in_a_late_round_finds_every_register_exact() {
    let bodies: [(&[u8], u64); 4] = [
        // add [rsi], rax; adc rax, rax; add rsi, 0x600; mov rdx, [rsi]: runs off the end of memory.
        (&[0x48, 0x01, 0x06, 0x48, 0x11, 0xc0, 0x48, 0x81, 0xc6, 0, 6, 0, 0, 0x48, 0x8b, 0x16], DATA),
        // xor edx, edx; dec esi; div esi: divides by zero.
        (&[0x31, 0xd2, 0xff, 0xce, 0xf7, 0xf6], 9),
        // sub rsi, 0x200; mov byte [rsi], 0xf4; nop: writes a `hlt` over the `nop`.
        (&[0x48, 0x81, 0xee, 0, 2, 0, 0, 0xc6, 0x06, 0xf4, 0x90], CODE + 10 + 0x1000),
        // add esi, 0x20; push rsi; popf: sets the trap flag.
        (&[0x83, 0xc6, 0x20, 0x56, 0x9d], 0),
    ];
    for (body, first) in bodies {
        had_trace_and_agrees(&looped(body.to_vec(), 64), 1, &[(Slot::SI, first), (Slot::SP, DATA + 0x100)]);
    }
}
