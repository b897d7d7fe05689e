//! Telling which library function some code is, by what it does: it and the emulator's model get the same test calls.

use crate::emulate::{ABORT, Channel, Guest, Outcome, Process};
use crate::types::Convention;
use crate::x86::Slot;
use Argument::{Buffer, Number, Stream, Text};

/// No function here takes longer on these arguments, with `exit` after it.
const MOST_STEPS: u64 = 40_000;
const INPUT: &[u8] = b"17 word\nand the rest\n";
/// The room of each argument, which a buffer finds filled with [`FILLER`].
const ROOM: u64 = 32;
const FILLER: &str = "filler";
/// Stands for the arguments that a function does not take, so that `strncmp` cannot pass for `strcmp`.
const SURPLUS: Argument = Number(1);
const MOST_ARGUMENTS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum Argument {
    Number(u64),
    Text(&'static str),
    Buffer,
    Stream,
}

/// What a function's result promises.
#[derive(Clone, Copy)]
enum Gives {
    Int,
    Word,
    Sign,
    Anything,
    /// It ends the program with `SIGABRT`, whatever it prints on the way.
    Abort,
}

pub struct Function {
    pub name: &'static str,
    /// The standard descriptors that it may use.
    pub descriptors: &'static [usize],
    gives: Gives,
    calls: &'static [&'static [Argument]],
}

const fn reads(name: &'static str, gives: Gives, calls: &'static [&'static [Argument]]) -> Function {
    Function { name, descriptors: &[0], gives, calls }
}

const fn writes(name: &'static str, gives: Gives, calls: &'static [&'static [Argument]]) -> Function {
    Function { name, descriptors: &[1, 2], gives, calls }
}

const fn computes(name: &'static str, gives: Gives, calls: &'static [&'static [Argument]]) -> Function {
    Function { name, descriptors: &[], gives, calls }
}

const PRINTED: Argument = Text("%d|%s\n");
const SCANNED: Argument = Text("%d %s");

/// Each function's calls tell it from its neighbours in the library, such as `strchr` from `strrchr`. The first
/// that fits is taken, since `getchar` would pass for `fgetc` too.
#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    writes("printf", Gives::Int, &[&[PRINTED, Number(42), Text("ab")]]),
    writes("__printf_chk", Gives::Int, &[&[Number(1), PRINTED, Number(42), Text("ab")]]),
    writes("fprintf", Gives::Int, &[&[Stream, PRINTED, Number(42), Text("ab")]]),
    writes("__fprintf_chk", Gives::Int, &[&[Stream, Number(1), PRINTED, Number(42), Text("ab")]]),
    writes("puts", Gives::Anything, &[&[PRINTED]]),
    writes("fputs", Gives::Anything, &[&[PRINTED, Stream]]),
    writes("putchar", Gives::Int, &[&[Number(0x178)]]),
    writes("fputc", Gives::Int, &[&[Number(0x178), Stream]]),
    writes("fwrite", Gives::Word, &[&[PRINTED, Number(2), Number(3), Stream]]),
    reads("scanf", Gives::Int, &[&[SCANNED, Buffer, Buffer]]),
    reads("fscanf", Gives::Int, &[&[Stream, SCANNED, Buffer, Buffer]]),
    reads("getchar", Gives::Int, &[&[]]),
    reads("fgetc", Gives::Int, &[&[Stream]]),
    reads("gets", Gives::Word, &[&[Buffer]]),
    reads("fgets", Gives::Word, &[&[Buffer, Number(12), Stream], &[Buffer, Number(4), Stream]]),
    reads("fread", Gives::Word, &[&[Buffer, Number(2), Number(6), Stream]]),
    computes("sprintf", Gives::Int, &[&[Buffer, PRINTED, Number(42), Text("ab")]]),
    computes("snprintf", Gives::Int, &[&[Buffer, Number(4), PRINTED, Number(42), Text("ab")]]),
    computes("sscanf", Gives::Int, &[&[Text("17 word"), SCANNED, Buffer, Buffer]]),
    computes("strlen", Gives::Word, &[&[Text("seven 7")], &[Text("ab")]]),
    computes("strcmp", Gives::Sign, &[
        &[Text("a9"), Text("a10")], &[Text("B"), Text("a")], &[Text("ab\0c"), Text("ab\0d")],
    ]),
    computes("strncmp", Gives::Sign, &[
        &[Text("B"), Text("a"), Number(1)], &[Text("abd"), Text("abc"), Number(3)],
        &[Text("abd"), Text("abc"), Number(2)], &[Text("a\0c"), Text("a\0d"), Number(3)],
    ]),
    computes("memcmp", Gives::Sign, &[
        &[Text("a\0c"), Text("a\0d"), Number(3)], &[Text("a"), Text("B"), Number(1)],
        &[Text("abd"), Text("abc"), Number(2)],
    ]),
    computes("strchr", Gives::Word, &[&[Text("banana"), Number(0x6e)], &[Text("banana"), Number(0x7a)]]),
    computes("strcspn", Gives::Word, &[&[Text("banana"), Text("xn")], &[Text("kiwi"), Text("xn")]]),
    computes("strstr", Gives::Word, &[&[Text("baNanana"), Text("nan")]]),
    computes("strcpy", Gives::Word, &[&[Buffer, Text("ab")]]),
    computes("strncpy", Gives::Word, &[&[Buffer, Text("a\0c"), Number(4)]]),
    computes("strcat", Gives::Word, &[&[Buffer, Text("ab")]]),
    computes("memmove", Gives::Word, &[&[Buffer, Text("a\0cde"), Number(4)]]),
    computes("memset", Gives::Word, &[&[Buffer, Number(0x178), Number(3)]]),
    computes("strtol", Gives::Word, &[
        &[Text(" -1fz"), Buffer, Number(16)], &[Text("99999999999999999999"), Number(0), Number(10)],
    ]),
    computes("abort", Gives::Abort, &[&[], &[Buffer, Buffer, Number(0), Number(ROOM)]]),
    computes("atol", Gives::Word, &[&[Text(" -12x")], &[Text("010")]]),
];

/// All that a test call did.
#[derive(PartialEq)]
struct Effects {
    result: u64,
    memory: Vec<u8>,
}

/// A program that is about to run `main`.
pub struct Bench {
    process: Process,
}

impl Function {
    /// Which of its arguments is a stream.
    pub fn stream_position(&self) -> Option<usize> {
        self.calls[0].iter().position(|&argument| argument == Stream)
    }
}

impl Bench {
    pub fn new(process: &Process) -> Bench {
        let mut process = process.clone();
        process.emulator.breakpoints().to_vec().into_iter().for_each(|at| process.emulator.remove_breakpoint(at));
        process.files.is_input_open = false;
        process.files.add_input(INPUT);
        process.files.take_output();
        Bench { process }
    }

    /// Whether the code at `address`, given `stream`, does what `function` does on the standard stream of `descriptor`.
    pub fn agrees(&mut self, address: u64, stream: u64, function: &Function, descriptor: usize) -> Option<()> {
        let model = (self.process.function_address(function.name)?, self.process.standard_stream(descriptor)?);
        function.calls.iter().try_for_each(|arguments| {
            let (actual, own) = self.call((address, stream), arguments, function.gives)?;
            let (expected, modelled) = self.call(model, arguments, function.gives)?;
            (actual == expected && self.output(own)? == self.output(modelled)?).then_some(())
        })
    }

    fn call(&self, (address, stream): (u64, u64), arguments: &[Argument], gives: Gives) -> Option<(Effects, Process)> {
        let mut process = self.process.clone();
        let (convention, bits, start) =
            (Convention::default_for(process.abi), process.abi.bits, process.places.buffers.start);
        process.enter(address, process.emulator.get(Slot::SP) - ROOM * MOST_ARGUMENTS as u64)?;
        for index in 0..MOST_ARGUMENTS {
            let room = start + ROOM * index as u64;
            let value = match arguments.get(index).copied().unwrap_or(SURPLUS) {
                Number(number) => number,
                Text(text) => process.write(room, text.as_bytes()).map(|()| room)?,
                Buffer => process.write(room, FILLER.as_bytes()).map(|()| room)?,
                Stream => stream,
            };
            process.set_argument(convention.place(index), bits, value)?;
        }
        process.emulator.set(Slot::AX, 0);
        match (process.resume(process.emulator.steps + MOST_STEPS), gives) {
            (Outcome::Killed { signal: ABORT, .. }, Gives::Abort) => process.clone_from(&self.process),
            (_, Gives::Abort) => return None,
            (outcome, _) => (outcome == Outcome::Returned).then_some(())?,
        }
        let word = process.emulator.get(Slot::AX);
        let result = match gives {
            Gives::Int => u64::from(word as u32),
            Gives::Word => word,
            Gives::Sign => (word as i32).signum() as u64,
            Gives::Anything | Gives::Abort => 0,
        };
        Some((Effects { result, memory: process.bytes(start, ROOM * MOST_ARGUMENTS as u64)? }, process))
    }

    /// What the process has printed once `main` has returned, and so its own library has flushed its buffers.
    fn output(&self, mut process: Process) -> Option<[Vec<u8>; 2]> {
        process.emulator.cpu = self.process.emulator.cpu.clone();
        process.leave(0, 0)?;
        process.flush_all();
        matches!(process.resume(process.emulator.steps + MOST_STEPS), Outcome::Exited(_)).then_some(())?;
        Some([Channel::Output, Channel::Error].map(|channel| process.files.written(channel)))
    }
}
