//! Functions whose results are compiled and linked in place of the originals, and must then do the same.

use crate::programs::compiled_fixture;
use crate::support::{run, saved, unvirt};
use std::process::Command;

const VECTOR_FUNCTIONS: [(&str, &str); 8] = [
    ("lane_sum", "__m128i lane_sum(__m128i a, __m128i b)"),
    ("blend", "__m128 blend(__m128 a, float weight, __m128 b)"),
    ("fetched", "__m128i fetched(const __m128i *from)"),
    ("top_lane", "int top_lane(int shift, __m128i a)"),
    ("negated", "__float128 negated(__float128 a)"),
    ("is_less", "int is_less(_Float128 a, _Float128 b)"),
    ("twice_over", "__m128i twice_over(void *step, __m128i a)"),
    ("scalar", "double scalar(double a, double b)"),
];

#[test]
fn whole_vector_registers_are_passed_and_returned() {
    let library = compiled_fixture("vectors.so", "../libraries/vectors.c", &["-O2", "-shared", "-fPIC"]);
    let driver = compiled_fixture("vectors.o", "../libraries/vectors.c", &["-c", "-DDRIVER"]);
    let output = |parts: &[String]| {
        let program = saved("vectors", "");
        run(Command::new("clang-19").args(["-w", &driver, "-o", &program]).args(parts), &[]).expect(0, "");
        run(&mut Command::new(program), &[]).expect(0, "").stdout
    };
    let expected = output(std::slice::from_ref(&library));
    for (format, extension, is_declared) in [("c", "c", false), ("c", "c", true), ("llvm", "ll", false)] {
        let sources = VECTOR_FUNCTIONS.map(|(name, signature)| {
            let declared = ["--signature", signature];
            let options =
                [&["lift", &library, "--at", name, "--emit", format], &declared[..2 * usize::from(is_declared)]];
            let code = unvirt(&options.concat()).expect(0, "check: passed").stdout;
            assert_eq!(code.contains("u64x2") || code.contains("<2 x i64>"), name != "scalar", "{code}");
            saved(&format!("{name}.{extension}"), code)
        });
        assert_eq!(output(&sources), expected, "as {format}, declared: {is_declared}");
    }
}

#[test]
fn a_callee_that_catches_stays_a_call() {
    let library =
        compiled_fixture("catches.so", "../libraries/catches.cc", &["-O1", "-shared", "-fPIC", "-Wl,-Bsymbolic"]);
    let lifted = unvirt(&["lift", &library, "--at", "both", "--explain"]).expect(0, "it catches exceptions");
    assert_eq!(lifted.stdout.matches("call @attempt(").count(), 2, "{}", lifted.stdout);
}

#[test]
fn a_variadic_callee_gets_as_many_numbers_as_its_caller_says() {
    let source = "
        #include <stdarg.h>
        int vprintf(const char *, va_list);
        __attribute__((noinline)) int report(const char *format, ...) {
            va_list rest;
            va_start(rest, format);
            return vprintf(format, rest);
        }
        int both(int n) { return report(\"%d\", n) + report(\"%f\", n / 2.0); }";
    let flags = ["-O2", "-shared", "-fPIC", "-Wl,-Bsymbolic"];
    let library = crate::programs::compiled("variadic.so", &saved("variadic.c", source), &flags);
    let options = ["lift", &library, "--at", "both", "--keep-call", "report", "--emit", "c"];
    let code = unvirt(&options).expect(0, "check: passed").stdout;
    assert!(code.matches("double").count() == 1 && code.contains("(double, ") && code.contains(", ...)"), "{code}");
}

#[test]
fn a_call_through_the_library_s_own_stub_has_the_callee_s_name() {
    let source = "int depth(int n) { return n < 2 ? n : depth(n - 1) * 3 + depth(n / 2); }
        int twice(int n) { return depth(n) * 2; }";
    let library = crate::programs::compiled("stubs.so", &saved("stubs.c", source), &["-O1", "-shared", "-fPIC"]);
    let code = unvirt(&["lift", &library, "--at", "twice", "--emit", "c"]).expect(0, "check: passed").stdout;
    assert!(code.contains("depth(") && !code.contains("sub_"), "{code}");
    crate::programs::compiled("stubs-again.so", &saved("stubs-again.c", code), &["-shared", "-fPIC"]);
}
