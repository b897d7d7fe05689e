use crate::ir::parse;
use crate::{Argument, Ir, Stop};

const EVERYTHING: &str = r#"function @"odd name\u001b"(%a: s32, %p: ptr, %p#2: u8) -> u32 at 0x401000 bits 32
constant @table[8] at 0x402000
  bytes "01 02 03 04"
  pointer 4, @buffer, -4
local @buffer[16] at -0x20
import @printf(ptr, ...) -> s32
intrinsic rdtsc @rdtsc() -> u32, u32
internal @table#2() at 0x401100

b0:
  %0: i32 = call @printf(@table, -1)           ; 0x401004
  %1 = call @rdtsc()
  %2: i32 = project %1, 1
  %3: i1 = ult 5, %2
  store @buffer, i16 0x1234
  call @table#2()
  switch %p#2, [1: b1], [-1: b2], [default: b3]

b1:
  branch %3, b1, b2

b2:
  %6: i32 = phi [b0: 7], [b1: %a]
  return %6

b3:
  unresolved 0x401020, "an \"odd\" jump"
"#;

#[test]
fn printing_and_parsing_are_inverses() {
    assert_eq!(parse(EVERYTHING).unwrap().to_string(), EVERYTHING);
    let as_saved_on_windows = format!("\u{feff}{}", EVERYTHING.replace('\n', " \r\n").replace("  ", "\t"));
    assert_eq!(parse(&as_saved_on_windows), parse(EVERYTHING));
}

#[test]
fn each_fault_is_named() {
    for (from, to, message) in [
        ("ult 5, %2", "ult 5, %9", "line 14, column 19: no value has this name"),
        ("ult 5, %2", "ult 5, 6", "a constant with its type"),
        ("ult 5, %2", "ult %p#2, %2", "does not suit"),
        ("ult 5, %2", "ult %1, %1", "no single value"),
        ("ult 5, %2", "ult 5, %6", "does not dominate"),
        ("ult 5, %2", "below 5, %2", "expected an operation"),
        ("i16 0x1234", "i8 0x1234", "does not fit in 8 bits"),
        ("[b0: 7], ", "", "one input for each predecessor"),
        ("project %1, 1", "project %1, 2", "no such part"),
        ("return %6", "return", "wrong width"),
        ("  return %6\n", "", "has no exit"),
        ("[-1: b2]", "[1: b2]", "listed twice"),
        (", [default: b3]", "", "unreachable"),
        ("@rdtsc()\n", "@rdtsc(i32 1)\n", "wrong number of arguments"),
        ("b3:", "b2:", "already defined"),
    ] {
        let error = parse(&EVERYTHING.replace(from, to)).unwrap_err().to_string();
        assert!(error.contains(message), "{to}: {error}");
    }
}

#[test]
fn phis_swap_at_once_and_globals_last() {
    let mut function: Ir = "function @f(%n: u32, %out: ptr) -> u32
        global @calls[4] at 0x1000
        entry:
          jump loop
        loop:
          %a: i32 = phi [entry: 1], [loop: %b]
          %b: i32 = phi [entry: 2], [loop: %a]
          %i: i32 = phi [entry: %n], [loop: %next]
          %next: i32 = sub %i, 1
          %more: i1 = ne %next, 0
          branch %more, loop, done
        done:
          store %out, %b  ; 0x10
          %old: i32 = load @calls
          %new: i32 = add %old, %a
          store @calls, %new
          return %new"
        .parse()
        .unwrap();
    let mut arguments = [Argument::Integer(2), Argument::Buffer(vec![9; 4])];
    assert_eq!(function.run(&mut arguments, 100), Ok(Some(2)));
    assert_eq!(function.run(&mut arguments, 100), Ok(Some(4)));
    assert_eq!(arguments[1], Argument::Buffer(vec![1, 0, 0, 0]));
    assert_eq!(function.run(&mut [Argument::Integer(1), Argument::Buffer(vec![0; 3])], 100), Err(Stop::Memory(0x10)));
    assert_eq!(function.run(&mut [Argument::Integer(0)], 100), Err(Stop::OutOfFuel));
}

#[test]
fn divisions_fault_as_on_a_cpu() {
    let mut function: Ir = "function @f(%a: s8, %b: s8) -> s8\nb0:\n%q: i8 = sdiv %a, %b\nreturn %q".parse().unwrap();
    let mut divide = |a: i64, b: i64| function.run(&mut [a, b].map(|value| Argument::Integer(value as u64)), 10);
    assert_eq!(
        [divide(-7, 2), divide(1, 0), divide(-128, -1)],
        [Ok(Some(253)), Err(Stop::Division(0)), Err(Stop::Division(0))]
    );
}
