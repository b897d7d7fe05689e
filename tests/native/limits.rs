//! Past a limit the answer is clear, also with memory capped at 2 GB.
#![cfg(target_os = "linux")]

use crate::support::{Ran, UNVIRT, fixture_path, run, saved, virtualized};
use crate::virtualizer::executable;
use std::process::Command;

fn capped(arguments: &[&str], input: &[u8]) -> Ran {
    run(Command::new("sh").args(["-c", "ulimit -v 2000000 && exec \"$@\"", "sh", UNVIRT]).args(arguments), input)
}

#[test]
fn a_huge_file_is_refused_unread() {
    let path = saved("huge.bin", []);
    std::fs::File::options().write(true).open(&path).unwrap().set_len(8 << 30).unwrap();
    let ran = capped(&["scan", &path], &[]);
    std::fs::remove_file(path).unwrap();
    ran.expect(1, "raise it with --max-file-size");
    capped(&["scan", "-", "--max-file-size", "1K"], &[0; 1025]).expect(1, "limit of 1024 bytes");
}

#[test]
fn a_claim_of_huge_memory_allocates_nothing() {
    // mov eax, 5; ret
    let mut file = executable(64, &[0xb8, 5, 0, 0, 0, 0xc3]);
    let second_segments_size = 64 + 56 + 40;
    file[second_segments_size..][..8].copy_from_slice(&(1u64 << 40).to_le_bytes());
    let lift = ["lift", "-", "--at", "401000"];
    capped(&lift, &file).expect(1, "raise it with --max-mapped-size");
    let ran = capped(&[&lift[..], &["--max-mapped-size", "2T"]].concat(), &file).expect(0, "complete");
    assert!(ran.stdout.contains("return 5"), "{ran:?}");
}

#[test]
fn a_spent_budget_gives_the_partial_graph() {
    for (option, value) in [("--max-steps", "100"), ("--max-terms", "20"), ("--max-blocks", "2")] {
        let ran = capped(&["lift", "-", option, value], &virtualized()).expect(3, option);
        assert!(ran.stdout.contains("unresolved") && ran.stdout.parse::<unvirt::Ir>().is_ok(), "{ran:?}");
    }
}

#[test]
fn code_that_goes_in_circles_is_given_up_early_and_at_the_same_point_each_time() {
    let source = "
        static unsigned long a(unsigned long s) { return s * 6364136223846793005 + 1; }
        static unsigned long b(unsigned long s) { return s ^ s << 13 ^ s >> 7; }
        static unsigned long (*const steps[])(unsigned long) = {a, b};
        static const unsigned char code[] = {0, 1, 1, 0, 1, 0, 0, 0};
        int main(void) { for (unsigned long s = 1; s != 42;) s = steps[code[s >> 61]](s); }";
    let file = std::fs::read(crate::programs::compiled("circles", &saved("circles.c", source), &["-O0"])).unwrap();
    let (image, mut options) = (unvirt::Image::parse(file).unwrap(), unvirt::Options::at("main"));
    options.limits.steps = 200_000_000;
    let [first, second] = [(); 2].map(|()| unvirt::lift(&image, &options).unwrap().report().clone());
    assert!(first.unresolved[0].cause.contains("--max-steps") && first.steps < 20_000_000, "{first:?}");
    assert_eq!((first.steps, first.unresolved), (second.steps, second.unresolved));
}

#[test]
fn deep_terms_do_not_overflow_the_stack() {
    // mov eax, edi; then many times: imul eax, eax; add eax, esi; then ret
    let code = [&[0x89, 0xf8][..], &[0x0f, 0xaf, 0xc0, 0x01, 0xf0].repeat(20_000), &[0xc3]].concat();
    let small_stack = std::thread::Builder::new().stack_size(512 << 10);
    let lift = move || {
        let image = unvirt::Image::raw(code, 0x1000, 64).unwrap();
        let lifted = unvirt::lift(&image, &unvirt::Options::at("1000")).unwrap();
        [lifted.to_ir(), lifted.to_llvm(false), lifted.to_c()].map(|text| text.len() > 100_000 && lifted.is_complete())
    };
    assert_eq!(small_stack.spawn(lift).unwrap().join().unwrap(), [true; 3]);
}

#[test]
fn deep_headers_are_refused_until_the_limit_is_raised() {
    let header = |depth| format!("{} int x; {} }};", "struct {".repeat(depth + 1), "} x;".repeat(depth));
    let lift = ["lift", &fixture_path("elf64"), "--at", "count", "--types", "-"];
    capped(&lift, header(100_000).as_bytes()).expect(1, "--max-nesting");
    capped(&lift, header(100).as_bytes()).expect(1, "--max-nesting");
    capped(&[&lift[..], &["--max-nesting", "1000"]].concat(), header(100).as_bytes()).expect(0, "complete");
}
