//! Every supported opcode against the real CPU, on seeded random encodings and operands.
//!
//! Each case runs on constants, and again on symbols whose terms are evaluated afterwards.

use super::floating;
use super::native::{self, CODE, END, FELL_THROUGH, FLAGS, MEMORY, REGISTERS, State, TAKEN, VECTORS};
use crate::ir::{Facts, Intrinsic, Opaque, Terms, Value, mask};
use crate::x86::flags::Flag;
use crate::x86::{Control, Cpu, Interrupted, Machine, Slot, decode, step};
use fastrand::Rng;
use iced_x86::{
    Code, CodeSize, CpuidFeature, Decoder, FlowControl, MemorySize, Mnemonic, OpKind, Register, RflagsBits,
};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

const ENCODINGS_TRIED: usize = 1_500_000;
const CASES_PER_OPCODE: usize = 40;
const OPERANDS_TRIED: usize = 30;
const STATUS_FLAGS: u64 = 0x8d5;
const DIRECTION_FLAG: u64 = 0x400;
const ALIGNMENT_CHECK: u64 = 1 << 18;

struct Model<'a> {
    terms: Terms,
    state: State,
    symbols: FxHashMap<Value, u64>,
    /// Chooses which inputs are symbols. With none, all are constants.
    chooser: Option<&'a mut Rng>,
}

impl Model<'_> {
    fn input(&mut self, bits: u64, width: u8) -> Value {
        if self.chooser.as_mut().is_none_or(|rng| rng.u8(..4) == 0) {
            return Value::constant(bits, width);
        }
        let symbol = self.terms.symbol(Facts::unknown(width));
        self.symbols.insert(symbol, bits & mask(width));
        symbol
    }

    fn evaluate(&self, value: Value) -> u64 {
        value.as_constant().unwrap_or_else(|| self.terms.evaluate(value, |symbol| self.symbols[&symbol]))
    }

    fn place(&self, address: Value, width: u8) -> Result<u64, Interrupted> {
        let address = self.evaluate(address);
        (MEMORY..=END - u64::from(width / 8)).contains(&address).then_some(address).ok_or(Interrupted)
    }
}

impl Machine for Model<'_> {
    fn terms(&mut self) -> &mut Terms {
        &mut self.terms
    }

    fn load(&mut self, address: Value, width: u8) -> Result<Value, Interrupted> {
        let bits = self.state.read(self.place(address, width)?, width / 8);
        Ok(self.input(bits, width))
    }

    fn store(&mut self, address: Value, value: Value) -> Result<(), Interrupted> {
        self.state.write(self.place(address, value.width())?, value.width() / 8, self.evaluate(value));
        Ok(())
    }

    fn decide(&mut self, condition: Value) -> Result<bool, Interrupted> {
        Ok(self.evaluate(condition) != 0)
    }

    fn intrinsic(&mut self, _: Intrinsic, _: &[Value]) -> Result<Vec<Value>, Interrupted> {
        Err(Interrupted)
    }

    fn opaque(&mut self, _: Opaque, _: u8, _: &[Value]) -> Result<Option<Vec<Value>>, Interrupted> {
        Ok(None)
    }
}

/// What `state` becomes; `None` if it faults, strays from its memory or is unsupported.
fn predict(bits: u8, state: &State, chooser: Option<&mut Rng>) -> Option<State> {
    let mut model = Model { terms: Terms::default(), state: state.clone(), symbols: FxHashMap::default(), chooser };
    let registers = (0..bits / 4).flat_map(|number| {
        let (register, vector) = (REGISTERS + 8 * u64::from(number), VECTORS + 32 * u64::from(number));
        let [third, fourth] = Slot::xmm(number, 0).above_xmm();
        let words = [Slot::xmm(number, 0), Slot::xmm(number, 1), third, fourth].into_iter().zip((vector..).step_by(8));
        words.chain([(Slot::gpr(number), register)])
    });
    let flags = Flag::ALL.map(|flag| (Slot::flag(flag), flag.position())).into_iter().chain([(Slot::DF, 10)]);
    let mut cpu = Cpu::new(bits);
    registers.clone().for_each(|(slot, home)| cpu.set(slot, model.input(state.read(home, 8), slot.width(bits))));
    flags.clone().for_each(|(slot, position)| cpu.set(slot, model.input(state.read(FLAGS, 8) >> position, 1)));

    floating::load(state, &mut cpu, &mut |bits, width| model.input(bits, width));

    let instruction = decode(&state.0, CODE, bits);
    loop {
        match step(&instruction, &mut cpu, &mut model).ok()? {
            Control::Next => break model.state.write(FELL_THROUGH, 1, 1),
            Control::Jump(target) if model.evaluate(target) == CODE && instruction.text().starts_with("rep") => {}
            Control::Jump(to) | Control::Call(to) | Control::Return(to) if model.evaluate(to) == TAKEN => break,
            _ => return None,
        }
    }
    registers.for_each(|(slot, home)| model.state.write(home, 8, model.evaluate(cpu.stored_or_rare(slot))));
    let mut after = model.state.clone();
    floating::save(&mut after, &cpu, &|value| model.evaluate(value));
    model.state = after;
    let mut packed = model.evaluate(cpu.stored(Slot::OTHER_FLAGS));
    for (slot, position) in flags {
        let flag = cpu.get(&mut model.terms, slot);
        packed |= model.evaluate(flag) << position;
    }
    model.state.write(FLAGS, 8, packed);
    (packed & ALIGNMENT_CHECK == 0).then_some(model.state)
}

fn random_encoding(rng: &mut Rng, bits: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    if rng.u8(..4) == 0 {
        let (map, rest) = (rng.u8(1..4), rng.u8(..) | if rng.bool() { 0x78 } else { 0 });
        bytes.extend([0xc4, if bits == 64 { rng.u8(..8) << 5 } else { 0xe0 } | map, rest]);
    } else {
        let prefixes = [(0x67, 16), (0x66, 3), (if rng.bool() { 0xf3 } else { 0xf2 }, 6)];
        bytes.extend(prefixes.into_iter().filter(|&(_, rarity)| rng.u8(..rarity) == 0).map(|(prefix, _)| prefix));
        bytes.extend((bits == 64 && rng.bool()).then(|| rng.u8(0x40..0x50)));
        bytes.extend([&[][..], &[], &[0x0f], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]][rng.usize(..6)]);
    }
    // Many x87 instructions have a single encoding.
    let is_x87 = bytes.is_empty() && rng.u8(..3) == 0;
    bytes.extend([if is_x87 { rng.u8(0xd8..0xe0) } else { rng.u8(..) }, rng.u8(..)]);
    bytes.extend([0; 9].map(|_| if rng.bool() { rng.u8(..) } else { rng.u8(..4) * rng.u8(..9) }));
    bytes
}

/// Whether this CPU runs it, and as every other does.
fn is_comparable(decoded: &iced_x86::Instruction, bytes: &[u8]) -> bool {
    let is_present = decoded.cpuid_features().iter().all(|feature| match feature {
        CpuidFeature::SSSE3 | CpuidFeature::SSE4_1 | CpuidFeature::SSE4_2 => is_x86_feature_detected!("sse4.2"),
        CpuidFeature::AVX | CpuidFeature::AVX2 => is_x86_feature_detected!("avx2"),
        CpuidFeature::BMI1 | CpuidFeature::BMI2 | CpuidFeature::LZCNT => is_x86_feature_detected!("bmi2"),
        CpuidFeature::MOVBE => is_x86_feature_detected!("movbe"),
        CpuidFeature::ADX => is_x86_feature_detected!("adx"),
        CpuidFeature::FMA => is_x86_feature_detected!("fma"),
        CpuidFeature::AES | CpuidFeature::PCLMULQDQ => is_x86_feature_detected!("aes"),
        CpuidFeature::VAES | CpuidFeature::VPCLMULQDQ => is_x86_feature_detected!("vaes"),
        CpuidFeature::CLWB | CpuidFeature::CLFLUSHOPT | CpuidFeature::CLFSH | CpuidFeature::SERIALIZE => false,
        CpuidFeature::D3NOW | CpuidFeature::XSAVE | CpuidFeature::XSAVEC | CpuidFeature::XSAVEOPT => false,
        CpuidFeature::FSGSBASE | CpuidFeature::CET_SS => false,
        _ => true,
    });
    let differs_by_vendor = decoded.flow_control() != FlowControl::Next && bytes.contains(&0x66)
        || decoded.is_string_instruction() && bytes.contains(&0x67)
        || decoded.op0_kind() == OpKind::MemorySegDI
        || decoded.is_loopcc() && (bytes.contains(&0xf2) || bytes.contains(&0xf3))
        || decoded.code_size() == CodeSize::Code32 && matches!(bytes, [0xc4, _, 0x80..=0xff, ..])
        || decoded.mnemonic() == Mnemonic::Pause && bytes.len() > 2
        || decoded.mnemonic() == Mnemonic::Reservednop;
    let has_base = matches!(decoded.segment_prefix(), Register::FS | Register::GS | Register::CS);
    // The state has no room for the selectors, and the vendors push them differently.
    let is_far = decoded.op_kinds().any(|kind| kind == OpKind::FarBranch32)
        || decoded.op0_register().is_segment_register()
        || decoded.op1_register().is_segment_register()
        || matches!(decoded.memory_size(), MemorySize::SegPtr16 | MemorySize::SegPtr32 | MemorySize::SegPtr64)
        || matches!(decoded.mnemonic(), Mnemonic::Retf | Mnemonic::Iretd | Mnemonic::Iretq);
    is_present && !is_far && !differs_by_vendor && !has_base && !decoded.has_lock_prefix() && !decoded.is_invalid()
}

fn random_word(rng: &mut Rng) -> u64 {
    let edge = (1u64 << [7, 8, 15, 16, 31, 32, 63, 0][rng.usize(..8)]).wrapping_sub(rng.u64(..2));
    match rng.u8(..16) {
        0 => rng.u64(MEMORY + 0x40..END - 0x40),
        1 => TAKEN,
        2 => rng.u64(..3),
        3 => rng.u64(..70),
        4 => rng.u64(..70).wrapping_neg(),
        5 => edge,
        6 => !edge,
        7 => rng.u64(..) << 32 | edge,
        8 => rng.u64(..) >> rng.u8(..64),
        9..13 => floating::random_word(rng),
        _ => rng.u64(..),
    }
}

/// Random operands for one instruction, with whatever it uses as an address aimed at the state's memory.
fn random_state(rng: &mut Rng, bits: u8, bytes: &[u8]) -> State {
    let mut decoder = Decoder::with_ip(bits.into(), bytes, CODE, 0);
    let decoded = decoder.decode();
    let (mut state, offsets) = (State::around(bytes), decoder.get_constant_offsets(&decoded));
    // Comparisons need operands that are often equal.
    let common = random_word(rng);
    for address in (REGISTERS..END).step_by(8) {
        let word = if rng.u8(..3) == 0 { common } else { random_word(rng) };
        state.write(address, 8, if address < VECTORS { word & mask(bits) } else { word });
    }
    state.write(FLAGS, 8, rng.u64(..) & (STATUS_FLAGS | DIRECTION_FLAG) | 0x202);
    floating::randomise(rng, &mut state);

    let home = |register: Register| REGISTERS + 8 * register.full_register().number() as u64;
    let pointers: &[Register] = match decoded.mnemonic() {
        _ if decoded.is_string_instruction() => &[Register::RSI, Register::RDI],
        Mnemonic::Enter | Mnemonic::Leave => &[Register::RSP, Register::RBP],
        Mnemonic::Maskmovq | Mnemonic::Maskmovdqu | Mnemonic::Vmaskmovdqu => &[Register::RDI],
        _ if decoded.is_stack_instruction() => &[Register::RSP],
        _ => &[],
    };
    pointers.iter().for_each(|&pointer| state.write(home(pointer), 8, MEMORY + 8 * rng.u64(8..24)));
    if decoded.op_kinds().any(|kind| kind == OpKind::Memory) && decoded.mnemonic() != Mnemonic::Lea {
        // A locked access must stay within a cache line, and many vector accesses must be aligned.
        let wanted = MEMORY + 0x80 + if decoded.memory_size().size() >= 16 { 0 } else { rng.u64(..48) };
        let value_of = |state: &State, register: Register| match register {
            _ if register.is_gpr() => Some(state.read(home(register), register.size() as u8)),
            _ => Some(0),
        };
        let address_in = |state: &State, decoded: iced_x86::Instruction| {
            let index = decoded.op_kinds().position(|kind| kind == OpKind::Memory).unwrap();
            decoded.virtual_address(index as u32, 0, |register, _, _| value_of(state, register)).unwrap_or(0)
        };
        let (at, size) = match decoded.memory_base() {
            base if base.is_gpr() => (home(base), bits / 8),
            _ => (CODE + offsets.displacement_offset() as u64, offsets.displacement_size() as u8),
        };
        state.write(at, size, state.read(at, size).wrapping_add(wanted).wrapping_sub(address_in(&state, decoded)));
        floating::aim(rng, &mut state, &decoded, wanted);
    }
    if decoded.mnemonic() == Mnemonic::Enter {
        // The CPU checks that the new top of the stack is writable.
        state.write(CODE + offsets.immediate_offset() as u64, 2, rng.u64(..0x1000));
        // Processors differ in the order of their stores, which shows when the two frames overlap.
        state.write(home(Register::RBP), 8, END);
    }
    if matches!(decoded.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64) {
        let at = CODE + offsets.immediate_offset() as u64;
        state.write(at, offsets.immediate_size() as u8, TAKEN - decoded.next_ip());
    }
    state
}

/// The flags that the manual leaves undefined for these operands; `None` if it leaves the result so.
fn undefined_flags(bits: u8, state: &State) -> Option<u64> {
    use Mnemonic::*;
    let decoded = Decoder::new(bits.into(), &state.0, 0).decode();
    let size =
        if decoded.op0_kind() == OpKind::Memory { decoded.memory_size().size() } else { decoded.op0_register().size() };
    let mut undefined = decoded.rflags_undefined();
    let name = decoded.mnemonic();
    if matches!(name, Shl | Sal | Shr | Sar | Rol | Ror | Rcl | Rcr | Shld | Shrd) {
        let last = decoded.op_count() - 1;
        let count =
            decoded.try_immediate(last).unwrap_or(state.read(REGISTERS + 8, 1)) & if size == 8 { 63 } else { 31 };
        let width = 8 * size as u64;
        let is_rotation = matches!(name, Rol | Ror | Rcl | Rcr);
        if matches!(name, Shld | Shrd) && count > width {
            return None;
        }
        undefined = if count > 1 { RflagsBits::OF } else { 0 }
            | if count > 0 && !is_rotation { RflagsBits::AF } else { 0 }
            | if count >= width && matches!(name, Shl | Sal | Shr) { RflagsBits::CF } else { 0 };
    }
    let names = [RflagsBits::CF, RflagsBits::PF, RflagsBits::AF, RflagsBits::ZF, RflagsBits::SF, RflagsBits::OF];
    let flags = Flag::ALL.into_iter().zip(names).filter(|(_, name)| undefined & name != 0);
    (decoded.code() != Code::Bswap_r16).then(|| flags.map(|(flag, _)| 1 << flag.position()).sum())
}

fn first_difference(before: &State, real: &State, predicted: Option<&State>, undefined: u64) -> Option<String> {
    let Some(predicted) = predicted else { return Some("no prediction".to_owned()) };
    (FELL_THROUGH..END).step_by(8).find_map(|address| {
        let [before, real, predicted] = [before, real, predicted].map(|state| state.read(address, 8));
        let differs = (real ^ predicted) & if address == FLAGS { !undefined } else { u64::MAX } != 0;
        differs.then(|| format!("at +{:#x}, {before:#x} became {real:#x}, not {predicted:#x}", address - CODE))
    })
}

/// Gives the mnemonics that were compared.
fn compare_with_cpu(bits: u8) -> BTreeSet<String> {
    let mut rng = Rng::with_seed(bits.into());
    let mut attempts: BTreeMap<Code, usize> = BTreeMap::new();
    let mut states = Vec::new();
    for _ in 0..ENCODINGS_TRIED {
        let mut bytes = random_encoding(&mut rng, bits);
        let decoded = Decoder::new(bits.into(), &bytes, 0).decode();
        bytes.truncate(decoded.len());
        let attempts = attempts.entry(decoded.code()).or_default();
        if *attempts < CASES_PER_OPCODE && is_comparable(&decoded, &bytes) {
            let mut tries = (0..OPERANDS_TRIED).map(|_| random_state(&mut rng, bits, &bytes));
            let found = tries.find(|state| predict(bits, state, None).is_some());
            // An unsupported opcode is given up sooner.
            *attempts += if found.is_some() || super::run(bits, &bytes, false).last != Ok(Control::Unsupported) {
                1
            } else {
                CASES_PER_OPCODE / 4
            };
            states.extend(found);
        }
    }

    let (mut compared, mut failures) = (BTreeSet::new(), BTreeMap::new());
    for (state, real) in states.iter().zip(native::run(bits, &states)) {
        let decoded = Decoder::new(bits.into(), &state.0, 0).decode();
        let Some(undefined) = undefined_flags(bits, state).filter(|_| floating::is_defined(&decoded, state, &real))
        else {
            continue;
        };
        compared.insert(format!("{:?}", decoded.mnemonic()).to_lowercase());
        for (mode, chooser) in [("constants", None), ("symbols", Some(&mut rng))] {
            let mut predicted = predict(bits, state, chooser);
            predicted.iter_mut().for_each(|predicted| floating::forgive(&decoded, predicted, &real));
            if let Some(difference) = first_difference(state, &real, predicted.as_ref(), undefined) {
                let instruction = decode(&state.0, CODE, bits);
                let failure = format!("{} {:02x?} on {mode}: {difference}", instruction.text(), instruction.bytes());
                failures.entry(decoded.code()).or_insert(failure);
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
    println!("{bits}-bit: {} cases of {} mnemonics", states.len(), compared.len());
    compared
}

/// An instruction that became unsupported would otherwise just drop out of the comparison.
const IN_BOTH_MODES: &str = "adc add and bsf bsr bswap bt btc btr bts call cbw cdq clc cld cmc cmove cmp cmpsb \
    cmpxchg cmpxchg8b cwd cwde dec div enter idiv imul inc jecxz jl jmp lahf lea leave lodsw loop loope mov movsb movsx \
    movzx mul neg nop not or pop popcnt popf push pushf rcl rcr ret rol ror sahf sar sbb scasd setp shl shld shr shrd \
    stc std stosb sub test xadd xchg xlatb xor movd movq movaps movdqu movhps packuswb paddd pcmpeqb pextrw pinsrw \
    pmovmskb pmuludq pshufd psrldq psubq punpcklbw pxor shufps addsd cvtsi2sd cvttsd2si divss sqrtsd ucomisd cmpps \
    roundsd vfmadd231ss vpermd vpshufb vpgatherdd vmaskmovps pcmpistri crc32 aesenc pclmulqdq pshufw emms stmxcsr fadd \
    fbstp fcomi fdivp fild fistp fld fldcw fnstsw fprem fscale fsin fsqrt fstp fxam fxch fyl2x";

fn assert_compares(bits: u8, also: &str) {
    assert!(is_x86_feature_detected!("avx2"), "this test needs a CPU with AVX2");
    let compared = compare_with_cpu(bits);
    let wanted = IN_BOTH_MODES.split_whitespace().chain(also.split_whitespace());
    let missing: Vec<&str> = wanted.filter(|&name| !compared.contains(name)).collect();
    assert!(missing.is_empty(), "never compared: {missing:?}");
}

#[test]
fn instructions_agree_with_the_cpu_in_64_bit_mode() {
    assert_compares(64, "cdqe cmpxchg16b cqo jrcxz movsq movsxd popfq pushfq");
}

#[test]
fn instructions_agree_with_the_cpu_in_32_bit_mode() {
    assert_compares(32, "aaa aad aam aas daa das jcxz popad popfd pushad pushfd salc");
}
