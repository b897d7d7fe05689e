//! Protects random programs, lifts them, and compares the IR, the compiled C and the patched file with the source.
//!
//! `UNVIRT_SEEDS=100..5000` tries other seeds.

use crate::support::{run, saved};
use crate::virtualizer::{BUFFER_SIZE, Dispatch, ENTRY, Program, Protection, protect, random_program, signature};
use fastrand::Rng;
use std::process::Command;
use std::sync::LazyLock;
use unvirt::{Argument, Image, Ir, Lifted, Options};

const VECTORS: usize = 24;
const CAN_RUN: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// For 32 and 64 bits: a program that maps an ELF file, and calls its entry point on each input that it reads.
static LOADERS: LazyLock<[String; 2]> = LazyLock::new(|| {
    const LOADER: &str = r#"
        #include <stdio.h>
        #include <link.h>
        #include <sys/mman.h>
        int main(int count, char **arguments) {
            ElfW(Ehdr) *file = mmap(0, 1 << 20, PROT_READ, MAP_PRIVATE, fileno(fopen(arguments[1], "r")), 0);
            for (ElfW(Phdr) *s = (void *)file + file->e_phoff, *end = s + file->e_phnum; s < end; s++)
                if (s->p_type == PT_LOAD)
                    __builtin_memcpy(mmap((void *)s->p_vaddr, s->p_memsz, 7, MAP_FIXED | MAP_PRIVATE | MAP_ANON, -1, 0),
                                     (char *)file + s->p_offset, s->p_filesz);
            unsigned long (*f)(unsigned long, unsigned long, unsigned char *) = (void *)file->e_entry;
            struct { unsigned long long a, b; unsigned char buffer[BUFFER_SIZE]; } input;
            while (fread(&input, sizeof input, 1, stdin)) {
                printf("%lu", f(input.a, input.b, input.buffer));
                for (int i = 0; i < BUFFER_SIZE; i++) printf(" %d", input.buffer[i]);
                puts("");
            }
        }"#;
    let (source, size) = (saved("loader.c", LOADER), format!("-DBUFFER_SIZE={BUFFER_SIZE}"));
    ["-m32", "-m64"].map(|bits| {
        let program = format!("{source}{bits}");
        run(Command::new("cc").args([bits, &size, "-fPIE", "-pie", &source, "-o", &program]), &[]).expect(0, "");
        program
    })
});

struct Case {
    seed: u64,
    program: Program,
    protection: Protection,
    file: Vec<u8>,
    inputs: Vec<(u64, u64, Vec<u8>)>,
}

impl Case {
    fn new(seed: u64, protection: Protection) -> Case {
        let random = &mut Rng::with_seed(seed << 3 | protection.dispatch as u64);
        let program = random_program(if seed.is_multiple_of(3) { 32 } else { 64 }, random.usize(3..8), random);
        let protection = Protection { writable: seed % 2 == 1, ..protection };
        let file = protect(&program, protection, random);
        let mut number = || random.u64(..) >> (64 - program.bits) >> random.choice([0, 0, 16, 28]).unwrap();
        let inputs = (0..VECTORS).map(|_| (number(), number(), (0..BUFFER_SIZE).map(|_| number() as u8).collect()));
        Case { seed, inputs: inputs.collect(), program, protection, file }
    }

    /// The result and the buffer after each input.
    fn expected(&self) -> Vec<(u64, Vec<u8>)> {
        self.inputs.iter().cloned().map(|(a, b, mut buffer)| (self.program.run(a, b, &mut buffer), buffer)).collect()
    }

    fn name(&self) -> String {
        let Protection { dispatch, flattened, nested, .. } = self.protection;
        format!(
            "{dispatch:?}{}{}-{}",
            if flattened { "-flat" } else { "" },
            if nested { "-nested" } else { "" },
            self.seed
        )
    }

    fn options(&self) -> Options {
        let mut options = Options::at(format!("{ENTRY:#x}"));
        options.signature = Some(signature("f", self.program.bits));
        options.limits.steps = 20_000_000;
        options
    }

    fn lift(&self) -> Result<Lifted, String> {
        let lifted =
            unvirt::lift(&Image::parse(&self.file).unwrap(), &self.options()).map_err(|error| error.to_string())?;
        match lifted.report().unresolved.first() {
            Some(edge) => Err(format!("partial: {}", edge.cause)),
            None => Ok(lifted),
        }
    }

    fn check_ir(&self, lifted: &Lifted) -> Result<(), String> {
        let mut function: Ir = lifted.to_ir().parse().map_err(|error| format!("bad IR: {error}"))?;
        for ((a, b, before), (result, after)) in self.inputs.iter().zip(self.expected()) {
            let mut arguments = [Argument::Integer(*a), Argument::Integer(*b), Argument::Buffer(before.clone())];
            let found = function.run(&mut arguments, 1_000_000);
            if found != Ok(Some(result)) || arguments[2] != Argument::Buffer(after) {
                return Err(format!("WRONG on ({a:#x}, {b:#x}): {found:x?}, not {result:#x}, or in the buffer"));
            }
        }
        // Unrolled loops, or what is left of a machine, would be far larger.
        let (size, source) = (lifted.operation_count(), self.program.steps.len());
        if size > 3 * source { Err(format!("right, but {size} operations for {source} in the source")) } else { Ok(()) }
    }

    fn check_c(&self, lifted: &Lifted) -> Result<(), String> {
        let bytes = |buffer: &[u8]| buffer.iter().map(|byte| format!("{byte},")).collect::<String>();
        let vectors = self.inputs.iter().zip(self.expected()).map(|((a, b, before), (result, after))| {
            format!("{{{a}u, {b}u, {result}u, {{{}}}, {{{}}}}},\n", bytes(before), bytes(&after))
        });
        let driver = format!(
            "struct {{ unsigned long long a, b, result; uint8_t buffer[{BUFFER_SIZE}], after[{BUFFER_SIZE}]; }} v[] = {{{}}};
            int main(void) {{
                for (int i = 0; i < {VECTORS}; i++)
                    if (f(v[i].a, v[i].b, v[i].buffer) != v[i].result) return 1;
                    else if (__builtin_memcmp(v[i].buffer, v[i].after, {BUFFER_SIZE})) return 2;
            }}",
            vectors.collect::<String>()
        );
        let source = saved(&format!("{}.c", self.name()), lifted.to_c() + &driver);
        let program = source.replace(".c", ".out");
        let checks = ["-fsanitize=undefined", "-fno-sanitize=alignment", "-fsanitize-undefined-trap-on-error"];
        let target = format!("-m{}", self.program.bits);
        let built = run(Command::new("cc").args(checks).args(["-O1", &target, &source, "-o", &program]), &[]);
        match built.status {
            Some(0) if run(&mut Command::new(program), &[]).status == Some(0) => Ok(()),
            Some(0) => Err(format!("WRONG or undefined C in {source}")),
            _ => Err(format!("{source} does not compile: {}", built.stderr)),
        }
    }

    fn check_patch(&self) -> Result<(), String> {
        let patched =
            unvirt::patch(&Image::parse(&self.file).unwrap(), &[self.options()]).map_err(|error| error.to_string())?;
        if let Some(cause) = &patched.functions[0].left_because {
            return Err(format!("not patched, because {cause}"));
        }
        let is_wrong =
            CAN_RUN && self.on_the_cpu(&format!("{}-patched.bin", self.name()), &patched.file) != self.expected();
        if is_wrong { Err("WRONG once patched".into()) } else { Ok(()) }
    }

    /// As [`Case::expected`], from the function at the entry point of `file`.
    fn on_the_cpu(&self, name: &str, file: &[u8]) -> Vec<(u64, Vec<u8>)> {
        let input =
            self.inputs.iter().flat_map(|(a, b, buffer)| [&a.to_le_bytes(), &b.to_le_bytes(), &buffer[..]].concat());
        let loader = &LOADERS[usize::from(self.program.bits / 64)];
        let ran = run(Command::new(loader).arg(saved(name, file)), &input.collect::<Vec<_>>());
        let outcome = |line: &str| {
            let mut numbers = line.split(' ').map(|number| number.parse::<u64>().unwrap());
            (numbers.next().unwrap(), numbers.map(|byte| byte as u8).collect())
        };
        ran.stdout.lines().map(outcome).collect()
    }

    fn fault(&self) -> Option<String> {
        let check = || {
            let lifted = self.lift()?;
            self.check_ir(&lifted)?;
            self.check_c(&lifted)?;
            self.check_patch()
        };
        let fault = std::panic::catch_unwind(check).unwrap_or(Err("panic".into())).err()?;
        let (path, signature) = (saved(&format!("{}.bin", self.name()), &self.file), signature("f", self.program.bits));
        Some(format!("{fault}\n  unvirt lift {path} --at {ENTRY:#x} --signature '{signature}'"))
    }
}

fn check(protection: Protection) {
    let seeds = std::env::var("UNVIRT_SEEDS").unwrap_or("0..10".into());
    let (first, end) = seeds.split_once("..").expect("UNVIRT_SEEDS is FIRST..END");
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    let faults: Vec<_> = seeds.filter_map(|seed| Case::new(seed, protection).fault()).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

macro_rules! protections {
    ($($name:ident: $dispatch:ident $($layer:ident)*;)*) => {$(
        #[test]
        fn $name() {
            check(Protection { $($layer: true,)* ..Protection::plain(Dispatch::$dispatch) });
        }
    )*};
}

protections! {
    unprotected: Native;
    switch: Switch;
    if_chain: IfChain;
    threaded: Threaded;
    calls: Calls;
    encrypted: Encrypted;
    flattened: Native flattened;
    flattened_then_virtualized: Threaded flattened;
    nested: Switch nested;
    nested_and_encrypted: Encrypted nested;
}

/// A fault of the virtualizer would look like one of unvirt, so the CPU vouches for it.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn the_virtualizer_keeps_the_meaning() {
    use Dispatch::*;
    for (dispatch, seed) in [Native, Switch, IfChain, Threaded, Calls, Encrypted].into_iter().cycle().zip(0..96) {
        let case = Case::new(
            seed / 6,
            Protection { flattened: seed % 5 < 2, nested: seed % 7 < 3, ..Protection::plain(dispatch) },
        );
        assert_eq!(case.on_the_cpu("on-the-cpu.bin", &case.file), case.expected(), "{}", case.name());
    }
}
