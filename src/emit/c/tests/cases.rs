//! Small functions in textual IR, with the C that each must give.

use super::{compile_and_run, emit};
use crate::ir::{Operand, parse};
use crate::types::{Abi, System, Types};

fn c(ir: &str) -> String {
    emit(&parse(ir).unwrap(), System::Linux, "", None)
}

/// `expected` is matched without regard to line breaks and indentation.
#[track_caller]
fn assert_says(text: &str, expected: &str) {
    assert!(text.split_whitespace().collect::<Vec<_>>().join(" ").contains(expected), "no `{expected}` in\n{text}");
}

const GCD: &str = "function @gcd(%a: u64, %b: u64) -> u64
    b0:\n jump b1
    b1:\n %0: i64 = phi [b0: %a], [b2: %1]\n %1: i64 = phi [b0: %b], [b2: %3]\n %2: i1 = ne %1, 0\n branch %2, b2, b3
    b2:\n %3: i64 = urem %0, %1\n jump b1
    b3:\n return %0";

#[test]
fn a_swap_takes_one_temporary() {
    assert_says(&c(GCD), "{ while (b != 0) { uint64_t v1 = a % b; a = b; b = v1; } return a; }");
}

#[test]
fn a_counted_loop_is_a_for() {
    let ir = "function @sum(%p: ptr) -> u32
        b0:\n jump b1
        b1:\n %0: i64 = phi [b0: 0], [b2: %7]\n %1: i32 = phi [b0: 0], [b2: %6]\n %2: i1 = ule %0, 7\n branch %2, b2, b3
        b2:\n %3: i64 = shl %0, 2\n %4: i64 = add %p, %3\n %5: i32 = load %4\n %6: i32 = add %1, %5\n %7: i64 = add %0, 1\n jump b1
        b3:\n return %1";
    assert_says(
        &c(ir),
        "(uint32_t *p) { uint32_t result = 0; for (uint64_t i = 0; i < 8; i++) { result += p[i]; } return result; }",
    );
}

#[test]
fn a_step_after_the_test_still_makes_a_do_while() {
    let ir = "function @f(%x: u32) -> u32
        b0:\n jump b1
        b1:\n %0: i32 = phi [b0: %x], [b2: %2]\n %1: i32 = phi [b0: 8], [b2: %4]\n %2: i32 = mul %0, %0\n %3: i1 = ne %1, 1\n branch %3, b2, b3
        b2:\n %4: i32 = add %1, -1\n jump b1
        b3:\n return %2";
    assert_says(&c(ir), "for (uint32_t i = 8; i != 0; i--) { x *= x; } return x;");
}

#[test]
fn an_update_on_every_way_back_is_written_once() {
    let ir = "function @f(%b: u32, %e: u32) -> u32
        b0:\n jump b1
        b1:\n %0: i32 = phi [b0: 1], [b2: %0], [b3: %8]\n %1: i32 = phi [b0: %e], [b2: %5], [b3: %5]\n %3: i1 = ne %1, 0\n branch %3, b2, b4
        b2:\n %5: i32 = lshr %1, 1\n %6: i32 = and %1, 1\n %7: i1 = eq %6, 1\n branch %7, b3, b1
        b3:\n %8: i32 = mul %0, %b\n jump b1
        b4:\n return %0";
    assert_says(&c(ir), "while (e != 0) { if (e & 1) { result *= b; } e >>= 1; }");
}

#[test]
fn a_loop_reads_in_its_condition() {
    let ir = "function @f(%s: ptr) -> u8
        b0:\n jump b1
        b1:\n %0: i64 = phi [b0: %s], [b2: %5]\n %1: i8 = phi [b0: 0], [b2: %4]\n %2: i8 = load %0\n %3: i1 = ne %2, 0\n branch %3, b2, b3
        b2:\n %4: i8 = xor %1, %2\n %5: i64 = add %0, 1\n jump b1
        b3:\n return %1";
    assert_says(&c(ir), "while ((v1 = *s) != 0) { result ^= v1; s++; }");
}

#[test]
fn a_stepped_value_is_reused() {
    let ir = "function @f(%x: u32, %end: u32) -> u32
        b0:\n jump b1
        b1:\n %0: i32 = phi [b0: 0], [b2: %3]\n %1: i32 = phi [b0: %x], [b2: %7]\n %2: i1 = ne %0, %end\n branch %2, b2, b3
        b2:\n %3: i32 = add %0, 1000\n %4: i32 = mul %1, %3\n %5: i32 = add %0, %4\n %7: i32 = add %5, 1000\n jump b1
        b3:\n return %1";
    assert_says(&c(ir), "{ v1 += 1000; x = v1 + x * v1; }");
}

#[test]
fn a_chosen_offset_is_a_chosen_field() {
    let ir = "function @f(%t: ptr, %k: s32) -> ptr
        b0:\n %0: i32 = load %t\n %1: i1 = slt %0, %k\n %2: i64 = select %1, 16, 8\n %3: i64 = add %t, %2\n %4: i64 = load %3\n return %4";
    let header = "struct tree { int key; struct tree *left, *right; };";
    let text = emit(&parse(ir).unwrap(), System::Linux, header, Some("struct tree *f(struct tree *t, int k)"));
    assert_says(&text, "return *(t->key < k ? &t->right : &t->left);");
}

#[test]
fn tests_join_and_return_early() {
    let ir = "function @f(%a: s32, %b: s32) -> s32
        b0:\n %0: i32 = and %a, 0x80000000\n %1: i1 = eq %0, 0\n branch %1, b1, b3
        b1:\n %2: i1 = slt %b, %a\n branch %2, b2, b3
        b2:\n %3: i32 = xor %a, %b\n return %3
        b3:\n return -1";
    let text = emit(&parse(ir).unwrap(), System::Linux, "", Some("int f(int a, int b)"));
    assert_says(&text, "{ if (a >= 0 && b < a) { return a ^ b; } return -1; }");
}

#[test]
fn text_from_the_binary_stays_text() {
    let ir = r#"function @"int"(%if: u32) -> u32
        constant @"x; y"[9] at 0x2000
          bytes "22 5c 3f 3f 2f 0a 2a 2f"
        import @puts(ptr) -> s32
        import @"a\n#error"()
        b0:
          %0: i32 = call @puts(@"x; y")
          %1: i1 = eq %if, 0
          branch %1, b1, b2
        b1:
          return 0
        b2:
          call @"a\n#error"()
          unresolved 0x10, "*/ x\n#error \\""#;
    let driver = "void a__error(void) {}\nint main(void) { return int_1(0); }";
    compile_and_run("text", 64, &(c(ir) + driver), "\"\\??/\n*/\n");
}

#[test]
fn tables_of_pointers_keep_their_targets() {
    let ir = r#"function @f(%i: u64) -> ptr
        global @names[16] at 0x2000
          bytes "00 00 00 00 00 00 00 00 00 00 00 00 00 00 00 00"
          pointer 0, @one, 0
          pointer 8, @buffer, 1
        constant @one[4] at 0x3000
          bytes "6f 6e 65"
        global @buffer[8] at 0x4000
          bytes "01 74 77 6f"
        b0:
          %0: i64 = shl %i, 3
          %1: i64 = add @names, %0
          %2: i64 = load %1
          return %2"#;
    let text = c(ir);
    assert_says(&text, r#"= {"one", "#);
    compile_and_run(
        "tables",
        64,
        &(text + "#include <stdio.h>\nint main(void) { puts(f(0)), puts(f(1)); }"),
        "one\ntwo\n",
    );
}

#[test]
fn a_call_through_a_field_has_its_declared_arguments() {
    let ir = "function @f(%o: ptr, %x: u64) -> u64
        indirect @call(ptr, u64, u64, u64) -> u64
        b0:\n %0: i64 = add %o, 8\n %1: i64 = load %0\n %2: i64 = call @call(%1, %o, %x, %1)\n return %2";
    let header = "struct ops { int id; long (*run)(struct ops *, long); };";
    assert_says(
        &emit(&parse(ir).unwrap(), System::Linux, header, Some("long f(struct ops *o, long x)")),
        "return o->run(o, x);",
    );
}

/// The file is compiled for Linux, where each of these would be laid out in another way than on Windows.
#[test]
fn declarations_keep_the_layout_of_the_binary() {
    let header = "typedef enum { RED = -1, GREEN } color;
        typedef struct { char a : 3; int b : 7; short c : 2, : 0, d : 9; } bits;
        #pragma pack(push, 2)
        struct narrow { char a; int b; char c; };
        #pragma pack(pop)
        struct __declspec(align(32)) wide { char a; };
        struct s { char a; long long b; bits c; long d; struct narrow e[3]; union { char f; double g; }; color h;
            struct { struct wide inner; } i; long double j; __int128 k; DWORD (*l)(struct s *, struct other *); wchar_t last; };";
    for (bits, system) in
        [(32, System::Windows), (64, System::Windows), (32, System::Darwin), (32, System::Linux), (64, System::Linux)]
    {
        let types = Types::parse(Some(header), Abi { bits, system }).unwrap();
        let record = types.record("s").unwrap();
        let (last, wide) = (record.fields.last().unwrap(), if system == System::Windows { 16 } else { 32 });
        let ir = format!(
            "function @f(%p: ptr) -> u{wide} at 0x1000 bits {bits}\n b0:\n %0: i{bits} = add %p, {}\n %1: i{wide} = load %0\n return %1",
            last.offset
        );
        let mut text = emit(&parse(&ir).unwrap(), system, header, Some("wchar_t f(struct s *p)"));
        assert_says(&text, "return p->last;");
        for (name, offset) in record.fields.iter().filter_map(|field| Some((field.name.as_ref()?, field.offset))) {
            text += &format!("_Static_assert(__builtin_offsetof(struct s, {name}) == {offset}, \"\");\n");
        }
        text += &format!("_Static_assert(sizeof(struct s) == {}, \"\");\nint main(void) {{}}", record.size);
        compile_and_run("layout", bits, &text, "");
    }
}

#[test]
fn instructions_with_several_results_assemble() {
    for (bits, word) in [(32, "u32"), (64, "u64")] {
        let system_call = match bits {
            32 => "intrinsic int80 @call(u32, u32, u32, u32, u32, u32, u32) -> u32",
            _ => "intrinsic syscall @call(u64, u64, u64, u64, u64, u64, u64) -> u64, u64, u64",
        };
        let ir = format!(
            "function @f(%x: {word}) -> u32 at 0x1000 bits {bits}
            intrinsic cpuid @cpuid(u32, u32) -> u32, u32, u32, u32\n intrinsic rdtsc @rdtsc() -> u32, u32\n {system_call}
            b0:\n %0: i1 = eq %x, 0\n branch %0, b1, b2
            b1:\n %1 = call @cpuid(0, 0)\n %2: i32 = project %1, 1\n %3 = call @rdtsc()\n return %2
            b2:\n %4{} = call @call(%x, %x, %x, %x, %x, %x, %x)\n return 0",
            if bits == 32 { ": i32" } else { "" }
        );
        let driver =
            "#include <cpuid.h>\nint main(void) { unsigned a, b, c, d; __cpuid(0, a, b, c, d); return f(0) != b; }";
        compile_and_run("intrinsics", bits, &(c(&ir) + driver), "");
    }
}

#[test]
fn a_function_too_deep_to_nest_is_still_right() {
    let depth = 300;
    let tests = (0..depth).map(|n| {
        format!("b{n}:\n store %p, i32 {n}\n %{n}: i1 = ult {n}, %x\n branch %{n}, b{}, b{}\n", n + 1, 2 * depth - n)
    });
    let joins = (depth..2 * depth).map(|n| {
        format!("b{n}:\n %a{n}: i32 = load %p\n %b{n}: i32 = add %a{n}, 1\n store %p, %b{n}\n jump b{}\n", n + 1)
    });
    let ir =
        format!("function @f(%x: u32, %p: ptr)\n{}b{}:\n return", tests.chain(joins).collect::<String>(), 2 * depth);
    compile_and_run("deep", 64, &(c(&ir) + "int main(void) { uint32_t x; f(200, (void *)&x); return x != 400; }"), "");
}

#[test]
fn spans_cover_the_text_of_their_values() {
    let function = parse(GCD).unwrap();
    let types = Types::parse(None, Abi { bits: 64, system: System::Linux }).unwrap();
    let mapped = super::super::file(
        &function.into(),
        &[types.signature("uint64_t gcd(uint64_t a, uint64_t b)").unwrap()],
        &types,
    );
    let says = |value: Operand, text: &str| {
        mapped.values.iter().any(|(range, own)| *own == value && mapped.text[range.clone()] == *text)
    };
    assert!(says(Operand::Parameter(1), "b") && says(Operand::Result(crate::ir::InstructionId(3)), "a % b"));
    assert!(mapped.blocks.iter().any(|(range, block)| block.0 == 3 && mapped.text[range.clone()] == *"return a;"));
}

#[test]
fn constant_stores_are_an_initializer_or_a_library_call() {
    let ir = r#"function @f(%p: ptr) -> s32
        local @text[16] at -16
        import @puts(ptr) -> s32
        b0:
          store @text, i32 0x6c6c6568
          %rest: i64 = add @text, 4
          store %rest, i16 0x6f
          %first: i32 = call @puts(@text)
          store %rest, i16 0x65
          store @text, i32 0x67616761
          %second: i32 = call @puts(@text)
          %a: i64 = add %p, 8
          %b: i64 = add %p, 16
          %c: i64 = add %p, 24
          store %p, i64 0
          store %b, i64 0
          store %a, i64 0
          store %c, i64 0
          return 0"#;
    let text = c(ir);
    assert_says(
        &text,
        r#"char text[16] = "hello"; puts(text); memcpy(text, "agage", 6); puts(text); memset(p, 0, 32);"#,
    );
    let main = "int main(void) { char b[33] = {[31] = 1, [32] = 2}; f(b); return b[31] + b[32] - 2; }";
    compile_and_run("fills", 64, &(text + main), "hello\nagage\n");
}

#[test]
fn a_mangled_name_reads_as_its_source_and_links_as_itself() {
    let ir = "function @_ZN4Safe4openEi(%x: s32) -> s32
        import @_ZN4Lock4turnEi(s32) -> s32
        b0:\n %0: i32 = call @_ZN4Lock4turnEi(%x)\n return %0";
    let text = c(ir);
    assert_says(&text, r#"// Lock::turn(int) int32_t Lock_turn(int32_t) __asm__("_ZN4Lock4turnEi");"#);
    assert_says(&text, "{ return Lock_turn(x); }");
    let rest = "int32_t Lock_turn(int32_t x) { return x + 1; } int _ZN4Safe4openEi(int);
        int main(void) { return _ZN4Safe4openEi(1) - 2; }";
    compile_and_run("mangled", 64, &(text + rest), "");
}

#[test]
fn main_has_the_types_that_c_demands() {
    let ir = "function @main(%n: u64, %v: ptr) -> u64
        b0:\n %first: i64 = load %v\n %same: i1 = eq %first, 0\n %r: i64 = zext %same\n return %r";
    assert_says(&c(ir), "int main(int n, char **v)");
    compile_and_run("main", 64, &c(ir), "");
}
