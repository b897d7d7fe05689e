//! Generated code in the emulator, against the IR's interpreter. `UNVIRT_SEEDS=100..5000` tries other seeds.

use super::{Addressing, Compiled, Contract, Layout, Platform, Slots, ThreadData, Unsupported, compile, unwind};
use crate::Image;
use crate::emit::c::tests::generate::{self, SIZE};
use crate::emulate::{Halt, Process};
use crate::ir::{Callee, Environment, Function, Scalar, Target, interpret, parse};
use crate::types::{Abi, Convention, Signature, System};
use crate::x86::Slot;
use fastrand::Rng;

/// The generated functions have their table at the start of this image.
const TABLE: u64 = 0x2000;
const BUFFER: u64 = 0x2100;
const CALLEE: u64 = 0x2200;
const CODE: u64 = 0x3000;

#[derive(Clone, Copy, Debug)]
struct Flavour(System, Convention, Addressing);

const FLAVOURS: [Flavour; 5] = [
    Flavour(System::Linux, Convention::SystemV, Addressing::Relative),
    Flavour(System::Windows, Convention::Windows64, Addressing::Relative),
    Flavour(System::Linux, Convention::Cdecl, Addressing::Anchored(TABLE + 8)),
    Flavour(System::Windows, Convention::Stdcall, Addressing::Absolute),
    Flavour(System::Windows, Convention::Fastcall, Addressing::Absolute),
];

impl Flavour {
    fn bits(self) -> u8 {
        if self.2 == Addressing::Relative { 64 } else { 32 }
    }

    fn signature(self, scalars: &[Scalar]) -> Signature {
        let parameters = scalars.iter().map(|&scalar| crate::ir::Parameter { name: String::new(), scalar });
        Signature::untyped("f", self.1, parameters.collect(), None)
    }

    fn signature_of(self, function: &Function) -> Signature {
        self.signature(&function.declarations.parameters.iter().map(|parameter| parameter.scalar).collect::<Vec<_>>())
    }

    fn compile(self, function: &Function) -> Result<Compiled, Unsupported> {
        let (image, signature) = (&Image::raw([0; 0x1000], TABLE, self.bits()).unwrap(), self.signature_of(function));
        let (parameters, popped_bytes) = (signature.places(), signature.popped_bytes());
        let platform = Platform {
            image,
            slots: &Slots::of(image),
            abi: Abi { bits: self.bits(), system: self.0 },
            addressing: self.2,
            thread_data: ThreadData::Unknown,
            prototype: &|callee| Some(self.signature(&callee.parameters)),
        };
        compile(function, &Contract { parameters, popped_bytes, preserved: self.1.preserved().to_vec() }, platform)
    }

    fn process(self, function: &Function, compiled: &Compiled) -> Process {
        let mut bytes = function.declarations.objects.first().map_or(Vec::new(), |table| table.bytes.clone());
        bytes.resize((CODE - TABLE) as usize, 0);
        bytes.extend(compiled.link(Layout { bits: self.bits(), address: CODE, slide: 0 }).unwrap());
        Process::new(&Image::raw(bytes, TABLE, self.bits()).unwrap())
    }

    /// The result, unless a division faults.
    fn run(self, process: &mut Process, function: &Function, arguments: &[u64], random: &mut Rng) -> Option<u64> {
        let (bits, signature) = (self.bits(), self.signature_of(function));
        let numbers = || super::machine::general_registers(bits);
        numbers().for_each(|number| process.emulator.set(Slot::gpr(number), random.u64(..)));
        process.enter(CODE, process.places.call_site(0)).unwrap();
        for ((place, parameter), &argument) in signature.places().into_iter().zip(signature.parameters()).zip(arguments)
        {
            process.set_argument(place, parameter.scalar.width(bits), argument).unwrap();
        }
        let preserved =
            |process: &Process| self.1.preserved().iter().map(|&it| process.emulator.get(Slot::gpr(it))).collect();
        let (before, top): (Vec<u64>, _) = (preserved(process), process.emulator.get(Slot::SP));
        process.emulator.add_breakpoint(CALLEE);
        loop {
            match process.emulator.run(process.emulator.steps + 1_000_000) {
                Halt::Breakpoint => self.serve_call(process, &function.declarations.callees[0], random),
                Halt::Outside if process.emulator.pc == process.places.exit => break,
                Halt::Fault { is_division: true, .. } => return None,
                other => panic!("{other:?} at {:#x} in {self:?} of\n{function}", process.emulator.pc),
            }
        }
        assert_eq!(preserved(process), before, "{self:?} of\n{function}");
        assert_eq!(process.emulator.get(Slot::SP), top + process.word() + signature.popped_bytes());
        let [low, high] = [Slot::AX, Slot::DX].map(|slot| process.emulator.get(slot));
        Some(if bits == 32 { high << 32 | low } else { low })
    }

    fn serve_call(self, process: &mut Process, callee: &Callee, random: &mut Rng) {
        assert_eq!((process.emulator.get(Slot::SP) + process.word()) % 16, 0);
        let (signature, bits) = (self.signature(&callee.parameters), self.bits());
        let [number, pointer] =
            [(0, 32), (1, bits)].map(|(at, width)| process.argument(signature.places()[at], width).unwrap());
        let result = Interpreted(process, 0).call(callee, &[number, pointer]).unwrap()[0];
        let clobbered = super::machine::general_registers(bits).filter(|number| !self.1.preserved().contains(number));
        clobbered.for_each(|number| process.emulator.set(Slot::gpr(number), random.u64(..)));
        process.leave(random.u64(..) << 32 | result, signature.popped_bytes()).unwrap();
    }
}

/// A process's memory, and the stack pointer at entry.
struct Interpreted<'a>(&'a mut Process, u64);

impl Environment for Interpreted<'_> {
    fn stack_pointer(&self) -> u64 {
        self.1
    }

    fn thread_pointer(&self) -> u64 {
        0
    }

    fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        self.0.memory().load(address, bytes)
    }

    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        self.0.memory().store(address, bytes, value)
    }

    fn call(&mut self, _: &Callee, arguments: &[u64]) -> Option<Vec<u64>> {
        let byte = (self.load(arguments[1], 1)? * 3 + arguments[0]) & 0xff;
        self.store(arguments[1], 1, byte).map(|()| vec![byte])
    }
}

/// How many of the inputs were compared.
fn compare(flavour: Flavour, function: &Function, inputs: &[Vec<u64>]) -> Result<usize, Unsupported> {
    let mut process = flavour.process(function, &flavour.compile(function)?);
    let (mut compared, random) = (0, &mut Rng::with_seed(1));
    for arguments in inputs {
        let mut contents = [0; SIZE as usize];
        random.fill(&mut contents);
        let mut outcome = |body: &mut dyn FnMut(&mut Process) -> Option<u64>| {
            process.restart_empty();
            process.memory().write(BUFFER, &contents).unwrap();
            let (result, mut left) = (body(&mut process)?, contents);
            process.memory().read(BUFFER, &mut left).map(|()| (result, left))
        };
        let expected = outcome(&mut |process| {
            let top = process.places.call_site(0) - process.word();
            interpret(function, arguments, &mut Interpreted(process, top), 5000).ok()?
        });
        if expected.is_some()
            && let found @ Some(_) = outcome(&mut |process| flavour.run(process, function, arguments, random))
        {
            assert_eq!(found, expected, "on {arguments:x?}, {flavour:?} of\n{function}");
            compared += 1;
        }
    }
    Ok(compared)
}

#[test]
fn random_functions_keep_their_meaning() {
    let seeds = std::env::var("UNVIRT_SEEDS").unwrap_or("0..500".into());
    let (first, end) = seeds.split_once("..").expect("UNVIRT_SEEDS is FIRST..END");
    let (seeds, mut compared) = (first.parse::<u64>().unwrap()..end.parse().unwrap(), 0);
    for seed in seeds.clone() {
        let (flavour, random) = (FLAVOURS[seed as usize % FLAVOURS.len()], &mut Rng::with_seed(seed));
        let mut function = generate::function(seed, flavour.bits(), seed % 3 > 0);
        function.declarations.callees[0].target = Target::Internal { address: CALLEE };
        if seed % 4 == 0 {
            // Right under the return address, where registers would be pushed.
            function.declarations.objects[1].storage = crate::ir::Storage::Local { offset: -(SIZE as i64) };
        }
        let inputs: Vec<_> =
            (0..6).map(|_| vec![generate::number(random, 64), generate::number(random, 32), BUFFER]).collect();
        match compare(flavour, &function, &inputs) {
            Ok(count) => compared += count,
            Err(Unsupported(cause)) => {
                assert!(cause.contains("no 32-bit form"), "{cause} in {flavour:?} of\n{function}")
            }
        }
    }
    assert!(compared > 4 * seeds.count());
}

fn switch(bits: u8, width: u8, cases: &[u64]) -> Function {
    let edges: Vec<_> = cases.iter().zip(1..).map(|(case, block)| format!("[{case:#x}: b{block}]")).collect();
    let ends: String = (1..=cases.len() + 1).map(|block| format!("b{block}:\n return {block}\n")).collect();
    let (edges, default) = (edges.join(", "), cases.len() + 1);
    let head = format!("function @f(%a: u{width}) -> u64 at 0x1000 bits {bits}");
    parse(&format!("{head}\nb0:\n switch %a, {edges}, [default: b{default}]\n{ends}")).unwrap()
}

#[test]
fn switches_reach_every_case_and_dense_ones_use_a_table() {
    let dense: [(u8, &[u64]); 3] =
        [(8, &[0, 1, 2, 3, 5]), (32, &[0, 1, 2, 4]), (32, &[0x8000_0005, 0x8000_0006, 0x8000_0008, 0x8000_0009])];
    let sparse: [(u8, &[u64]); 2] = [(16, &[3, 0x100, 0x8000, 0xffff]), (64, &[1, 1 << 32, 1 << 63, u64::MAX])];
    for flavour in FLAVOURS {
        for (index, &(width, cases)) in dense.iter().chain(&sparse).enumerate() {
            let function = switch(flavour.bits(), width, cases);
            // Junk above a narrow argument must not matter.
            let junk = u64::MAX.checked_shl(width.into()).unwrap_or(0);
            let near = cases.iter().flat_map(|&case| [case.wrapping_sub(1), case, case | junk, case.wrapping_add(1)]);
            let inputs: Vec<_> = near.map(|value| vec![value]).collect();
            assert_eq!(compare(flavour, &function, &inputs), Ok(inputs.len()));
            let compiled = flavour.compile(&function).unwrap();
            assert_eq!(compiled.size() > compiled.code_size, index < dense.len());
        }
    }
}

#[test]
fn a_local_that_was_a_heap_block_takes_only_its_own_size() {
    let with_size = |size: u64| {
        let head = "function @f(%a: u64) -> u64 at 0x1000 bits 64";
        let body = "b0:\n store @block, %a\n %0: i64 = load @block\n return %0";
        FLAVOURS[0].compile(&parse(&format!("{head}\n local @block[{size}] at -0xa00008\n{body}")).unwrap())
    };
    // sub rsp, 0x48
    assert!(with_size(64).unwrap().bytes.starts_with(&[0x48, 0x83, 0xec, 0x48]));
    assert!(with_size(1 << 20).is_err());
}

#[test]
fn a_windows_frame_is_probed_and_described() {
    let text = "function @f(%a: u64) -> u64 at 0x1000 bits 64
        local @large[0x2000] at -0x2108\n internal @g(u32, ptr) -> u32 at 0x2200
        b0:\n %0: i32 = call @g(i32 1, @large)\n return %a";
    let compiled = FLAVOURS[1].compile(&parse(text).unwrap()).unwrap();
    let probes = [0x85, 0x84, 0x24, 0, 0xf0, 0xff, 0xff, 0x85, 0x84, 0x24, 0, 0xe0, 0xff, 0xff];
    assert!(compiled.bytes.starts_with(&probes));
    let (info, start) = unwind::windows(&compiled);
    // The size in words follows a large allocation, and then comes the one push.
    assert_eq!((start, info[2], info[5], &info[6..8], info[9] & 15), (0, 3, 1, &[0x24, 0x04][..], 0));
}
