use super::{Goal, Solved, search};
use crate::ir::parse_module;

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}

/// Reads a line, sends each byte through a table and the byte before it, and compares the result with that of `key`.
fn check_for(key: &[u8], random: &mut fastrand::Rng) -> String {
    let mut table: Vec<u8> = (0..=255).collect();
    random.shuffle(&mut table);
    let mix = |last: &mut u8, &byte: &u8| {
        *last = table[usize::from(byte ^ *last)];
        Some(*last)
    };
    let (length, wanted) = (key.len(), hex(&key.iter().scan(0, mix).collect::<Vec<_>>()));
    format!(
        "function @main() -> s32 at 0x1000 bits 64
constant @table[256] at 0x2000
  bytes \"{}\"
constant @wanted[{length}] at 0x3000
  bytes \"{wanted}\"
constant @yes[4] at 0x4000
  bytes \"79 65 73\"
global @line[64] at 0x5000
import @gets(ptr) -> ptr
import @strlen(ptr) -> u64
import @memcmp(ptr, ptr, u64) -> s32
import @puts(ptr) -> s32

b0:
  %0: i64 = call @gets(@line)
  %1: i64 = call @strlen(@line)
  %2: i1 = eq %1, {length}
  branch %2, b1, b4

b1:
  %3: i64 = phi [b0: 0], [b1: %11]
  %4: i8 = phi [b0: 0], [b1: %10]
  %5: i64 = add @line, %3
  %6: i8 = load %5
  %7: i8 = xor %6, %4
  %8: i64 = zext %7
  %9: i64 = add @table, %8
  %10: i8 = load %9
  store %5, %10
  %11: i64 = add %3, 1
  %12: i1 = ult %11, %1
  branch %12, b1, b2

b2:
  %13: i32 = call @memcmp(@line, @wanted, {length})
  %14: i1 = eq %13, 0
  branch %14, b3, b4

b3:
  %15: i32 = call @puts(@yes)
  return 0

b4:
  return 1
",
        hex(&table)
    )
}

fn solved(check: &str, goal: &Goal, is_accepted: bool) -> Solved {
    search::run(&parse_module(check).unwrap(), search::Subject::Program(&[]), goal, &mut |_| is_accepted)
}

#[test]
fn random_checks_give_their_keys() {
    for seed in 0..4 {
        let random = &mut fastrand::Rng::with_seed(seed);
        // The last key is not text.
        let bytes = if seed < 3 { b'!'..=b'~' } else { 0x80..=0xff };
        let mut key: Vec<u8> = (0..random.usize(3..10)).map(|_| random.u8(bytes.clone())).collect();
        let check = check_for(&key, random);
        key.extend((seed < 3).then_some(b'\n'));
        for goal in
            [Goal { prints: Some(b"yes".into()), ..Goal::default() }, Goal { returns: Some(0), ..Goal::default() }]
        {
            assert_eq!(solved(&check, &goal, true).answers, [key.clone()], "{seed}");
        }
    }
}

#[test]
fn an_input_that_the_original_refuses_is_no_answer() {
    let check = check_for(b"key", &mut fastrand::Rng::with_seed(0));
    let found = solved(&check, &Goal { prints: Some(b"yes".into()), ..Goal::default() }, false);
    assert!(found.answers.is_empty() && found.causes.iter().any(|cause| cause.contains("refused")), "{found:?}");
}

#[test]
fn answers_keep_to_the_shape_asked_for() {
    let check = check_for(b"key", &mut fastrand::Rng::with_seed(0));
    let shape =
        Goal { prefix: b"ke".into(), length: Some(3), charset: Some(b"wyz".into()), count: 2, ..Goal::default() };
    let mut answers = solved(&check, &Goal { returns: Some(1), ..shape.clone() }, true).answers;
    answers.sort();
    assert_eq!(answers, [b"kew\n", b"kez\n"]);
    assert!(solved(&check, &Goal { returns: Some(0), avoids: vec![b"es".into()], ..shape }, true).answers.is_empty());
}
