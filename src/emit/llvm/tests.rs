//! The output is read as text, and also optimised and run by LLVM's own `opt` and `lli`.

use crate::ir::{Function, interpret, parse, parse_module};
use crate::passes::tests::random::{self, BUFFER, SIZE, World};
use crate::passes::tests::{finished, lines, no_image};
use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};

const PRINTF: &str = "declare i32 @printf(ptr, ...)\n@number = constant [6 x i8] c\"%llx \\00\"\n";

const CPUID: &str = "function @f(%leaf: u32) -> u32 bits 64
    intrinsic cpuid @cpuid(u32, u32) -> u32, u32, u32, u32
    intrinsic rdtsc @rdtsc() -> u32, u32
    b0:
      %time = call @rdtsc()
      %high: i32 = project %time, 1
      %zero: i32 = and %high, 0
      %id = call @cpuid(%leaf, %zero)
      %b: i32 = project %id, 1
      %d: i32 = project %id, 3
      %r: i32 = sub %b, %d
      return %r";

fn module(function: &Function, opaque_projections: bool) -> String {
    super::file(&function.clone().into(), opaque_projections)
}

fn through(tool: &str, arguments: &[&str], input: &str) -> String {
    let mut command = Command::new(tool);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{tool}, which `make test` installs: {error}"));
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{tool}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn optimised(module: &str) -> String {
    through("opt-19", &["-O2", "-S"], module)
}

/// The numbers that `main`, which holds these instructions, prints.
fn run(module: &str, main: &str) -> Vec<u64> {
    let program = optimised(&format!("{module}{PRINTF}define i32 @main() {{\n{main}ret i32 0\n}}\n"));
    through("lli-19", &[], &program).split_whitespace().map(|word| u64::from_str_radix(word, 16).unwrap()).collect()
}

/// Instructions that print the 32-bit result of `code`, and name it after `name`.
fn print(name: &str, code: &str) -> String {
    format!(
        "%{name} = {code}\n%{name}.wide = zext i32 %{name} to i64\n\
         call i32 (ptr, ...) @printf(ptr @number, i64 %{name}.wide)\n"
    )
}

#[test]
fn a_pointer_stays_a_pointer_through_phis_selects_and_memory() {
    let text = "function @f(%p: ptr, %q: ptr, %i: u32) -> ptr bits 32
        b0:
          %scaled: i32 = shl %i, 2
          %start: i32 = add %scaled, %p
          jump loop
        loop:
          %node: i32 = phi [b0: %start], [loop: %next]
          %field: i32 = add %node, 12
          %next: i32 = load %field
          %end: i1 = eq %next, 0
          branch %end, done, loop
        done:
          %first: i1 = eq %node, %q
          %r: i32 = select %first, %p, %node
          return %r";
    let expected = "b0:
          %v1 = getelementptr i32, ptr %p, i32 %i
          br label %b1
        b1:
          %v2 = phi ptr [ %v1, %b0 ], [ %v4, %b1 ]
          %v3 = getelementptr i8, ptr %v2, i32 12
          %v4 = load ptr, ptr %v3, align 1
          %v5 = icmp eq ptr %v4, null
          br i1 %v5, label %b2, label %b1
        b2:
          %v6 = icmp eq ptr %v2, %q
          %v7 = select i1 %v6, ptr %p, ptr %v2
          ret ptr %v7
        }";
    let llvm = module(&parse(text).unwrap(), false);
    assert_eq!(lines(&llvm), lines(expected));
    optimised(&llvm);
}

#[test]
fn opaque_projections_survive_the_optimiser() {
    let llvm = optimised(&module(&parse(CPUID).unwrap(), true));
    let count = |text: &str| llvm.lines().filter(|line| line.contains(text)).count();
    assert_eq!(count("declare i32 @unvirt.project.i32.of.i32.i32.i32.i32({ i32, i32, i32, i32 }, i32)"), 1, "{llvm}");
    assert_eq!(count("declare i32 @unvirt.project.i32.of.i32.i32({ i32, i32 }, i32)"), 1, "{llvm}");
    assert_eq!(["call i32 @unvirt.project", "asm sideeffect", "extractvalue"].map(count), [3, 2, 0], "{llvm}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn plain_projections_run() {
    let vendor = std::arch::x86_64::__cpuid(0);
    let printed = run(&module(&parse(CPUID).unwrap(), false), &print("r", "call i32 @f(i32 0)"));
    assert_eq!(printed, [u64::from(vendor.ebx.wrapping_sub(vendor.edx))]);
}

#[test]
fn globals_keep_their_values_and_pointers_under_any_name() {
    let text = r#"function @f(%v0: u32) -> u32 bits 64
        global @"a \"count\"\n"[400] at 0x2000
          bytes "00 00 00 00 05"
        constant @"llvm.slot"[8] at 0x3000
          bytes "04 20 00 00 00 00 00 00"
          pointer 0, @"a \"count\"\n", 4
        b0:
          %at: i64 = load @"llvm.slot"
          %old: i32 = load %at
          %new: i32 = add %old, %v0
          store %at, %new
          return %new"#;
    let main = print("first", "call i32 @f(i32 1)") + &print("second", "call i32 @f(i32 10)");
    assert_eq!(run(&module(&parse(text).unwrap(), false), &main), [6, 16]);
}

#[test]
fn functions_of_a_module_call_each_other_and_share_a_global() {
    let llvm = super::file(&parse_module(crate::emit::tests::PARITY).unwrap(), false);
    let main = print("first", "call i32 @even(i32 6)") + &print("second", "call i32 @even(i32 3)");
    assert_eq!(run(&llvm, &main), [301, 500]);
}

#[test]
fn a_local_is_cleared_once() {
    let text = "function @f() -> u32 bits 64
        local @v[8] at -8
        b0:
          %second: i64 = add @v, 4
          store %second, i32 0
          store @v, i32 0x1ff
          store @v, i8 0
          %r: i32 = load @v
          return %r";
    let llvm = module(&parse(text).unwrap(), false);
    assert_eq!(["store ", "getelementptr"].map(|word| llvm.matches(word).count()), [2, 0], "{llvm}");
    assert_eq!(run(&llvm, &print("r", "call i32 @f()")), [0x100]);
}

#[test]
fn an_address_that_is_spelt_as_arithmetic_needs_no_inttoptr() {
    let text = "function @f(%p: ptr, %i: u64) -> u8 bits 64
        b0:
          %x: i64 = sub %i, %p
          %y: i64 = sub 16, %x
          %r: i8 = load %y
          return %r";
    let llvm = module(&finished(text, &no_image()), false);
    assert!(llvm.contains("getelementptr") && !llvm.contains("inttoptr") && !llvm.contains("ptrtoint"), "{llvm}");
}

#[test]
fn random_functions_run_as_the_interpreter_runs_them() {
    let start: Vec<u8> = World::new().bytes.into_values().collect();
    let start = format!("[{SIZE} x i8] c\"{}\"", super::escaped(&start));
    let mut program = format!(
        "@buffer = global {start}\n@calls = global i32 0
         define i32 @note(i32 %a) {{
           %before = load i32, ptr @calls\n%count = add i32 %before, 1\nstore i32 %count, ptr @calls
           %byte = load i8, ptr @buffer\n%flipped = xor i8 %byte, 1\nstore i8 %flipped, ptr @buffer
           %r = add i32 %a, %count\nret i32 %r
         }}\n"
    );
    let (mut declarations, mut main, mut expected) = (BTreeSet::new(), String::new(), Vec::new());
    for seed in 0..60 {
        let function = crate::passes::finish(random::function(seed), &no_image(), &Default::default).0;
        for line in module(&function, false).lines().map(|line| format!("{line}\n")) {
            if line.starts_with("declare") {
                declarations.extend((!line.contains("@note")).then_some(line));
            } else {
                program += &line;
            }
        }
        let mut random = fastrand::Rng::with_seed(seed);
        for round in 0..4 {
            let (arguments @ [a, b, _], mut world) = (random::arguments(&mut random), World::new());
            expected.push(interpret(&function, &arguments, &mut world, 1_000_000).unwrap().unwrap());
            main += &format!("store {start}, ptr @buffer\nstore i32 0, ptr @calls\n");
            main += &print(
                &format!("r{seed}.{round}"),
                &format!("call i32 @f{seed}(i32 {a}, i32 {b}, ptr @buffer) noinline"),
            );
            for word in (0..SIZE).step_by(4) {
                expected.extend(crate::ir::Environment::load(&mut world, BUFFER + word, 4));
                let load = format!("load i32, ptr getelementptr (i8, ptr @buffer, i64 {word}), align 1");
                main += &print(&format!("m{seed}.{round}.{word}"), &load);
            }
        }
    }
    assert_eq!(run(&(program + &String::from_iter(declarations)), &main), expected);
}
