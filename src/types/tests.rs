use super::{Abi, Convention, Place, System, Type, Types, shipped};
use crate::Error;

const LINUX64: Abi = Abi { bits: 64, system: System::Linux };
const LINUX32: Abi = Abi { bits: 32, system: System::Linux };
const WINDOWS64: Abi = Abi { bits: 64, system: System::Windows };
const WINDOWS32: Abi = Abi { bits: 32, system: System::Windows };

/// The offsets of the named fields of `struct s`, with `byte.bit` for a bit-field, and then its size.
fn layout(header: &str, abi: Abi) -> String {
    let types = Types::parse(Some(header), abi).unwrap_or_else(|error| panic!("{error} in {header}"));
    let record = types.record("s").unwrap();
    let offsets = record.fields.iter().filter(|field| field.name.is_some()).map(|field| match field.bits {
        Some((bit, _)) => format!("{}.{bit} ", field.offset),
        None => format!("{} ", field.offset),
    });
    format!("{}/ {}", offsets.collect::<String>(), record.size)
}

/// The columns are 64- and 32-bit Linux, and 64- and 32-bit Windows.
#[test]
fn layouts_follow_the_abi() {
    for (header, expected) in [
        ("struct s { char a; long b; void *c; };", ["0 8 16 / 24", "0 4 8 / 12", "0 4 8 / 16", "0 4 8 / 12"]),
        ("struct s { char a; long long b; char c; };", ["0 8 16 / 24", "0 4 12 / 16", "0 8 16 / 24", "0 8 16 / 24"]),
        ("struct s { char a; long double b; };", ["0 16 / 32", "0 4 / 16", "0 8 / 16", "0 8 / 16"]),
        ("struct s { short a[3][5]; int b; char c[]; };", ["0 32 36 / 36"; 4]),
        ("struct s { char a; union { short x; char y[5]; } b; char c; };", ["0 2 8 / 10"; 4]),
        ("struct s { char a; enum { X, Y } b; };", ["0 4 / 8"; 4]),
        (
            "struct s { char a:3; int b:7; char c; };",
            ["0.0 0.3 2 / 4", "0.0 0.3 2 / 4", "0.0 4.0 8 / 12", "0.0 4.0 8 / 12"],
        ),
        ("struct s { int a:30, b:4, :0, c:1; };", ["0.0 4.0 8.0 / 12"; 4]),
        ("#pragma pack(2)\nstruct s { char a; int b; char c; };", ["0 2 6 / 8"; 4]),
        ("#pragma pack(push, 1)\n#pragma pack(pop)\nstruct s { char a; int b; };", ["0 4 / 8"; 4]),
        ("struct s { char a; int b; } __attribute__((packed));", ["0 1 / 5"; 4]),
        ("struct s { char a; _Alignas(16) int b; };", ["0 16 / 32"; 4]),
        ("enum { N = 1 << 2 };\nstruct s { char a[N * sizeof(int) + 1]; char b; };", ["0 17 / 18"; 4]),
    ] {
        assert_eq!([LINUX64, LINUX32, WINDOWS64, WINDOWS32].map(|abi| layout(header, abi)), expected, "{header}");
    }
}

const HEADER: &str = r#"/* A header, as found. Größe: */
#pragma once
#ifndef PLAYER_H
#define PLAYER_H
#include <stdint.h>
#include <windows.h>
#ifdef __cplusplus
extern "C" {
#endif
#define NAME_LENGTH 6 // in bytes
#define ROWS(n) \
    ((n) + 1)
#if defined(_WIN32) && !defined(STATIC)
#  define API __declspec(dllimport)
#else
#  define API
#endif
typedef struct s {
    DWORD id;
    char name[NAME_LENGTH];
    unsigned __int64 score;
    struct s *next;
    uint16_t grid[ROWS(1)][3];
    BOOL (WINAPI *notify)(_In_ struct s *self);
} PLAYER, *PPLAYER;
static inline int id_of(PPLAYER p) { return p->id; }
API int __stdcall rank(const PLAYER *player, size_t count);
#ifdef __cplusplus
}
#endif
#endif
"#;

#[test]
fn a_header_reads_the_same_however_it_was_saved() {
    let saved = [
        HEADER.to_owned(),
        format!("\u{feff}{}", HEADER.replace('\n', "\r\n")),
        HEADER.replace('\n', "\r"),
        HEADER.replace("    ", "\t").replace('\n', "  \n"),
        HEADER.replace(' ', "\u{a0}"),
        HEADER.replace("öß", "\u{fffd}").trim_end().to_owned(),
        HEADER.repeat(2),
    ];
    for text in &saved {
        assert_eq!(layout(text, WINDOWS64), "0 4 16 24 32 48 / 56");
        let rank = Types::parse(Some(text), WINDOWS32).unwrap().signature("rank").unwrap();
        assert_eq!((rank.convention, rank.popped_bytes()), (Convention::Stdcall, 8));
    }
}

#[test]
fn decompilers_headers_are_read() {
    let ida = "struct __cppobj s { _DWORD a; s *next; unsigned __int8 b[3]; __int16 c; _QWORD d; };";
    assert_eq!(layout(ida, WINDOWS64), "0 8 16 20 24 / 32");
    let ghidra = "typedef unsigned char undefined; typedef struct s s, *Ps; struct s { undefined a; undefined4 b; ulonglong c; };";
    assert_eq!(layout(ghidra, LINUX64), "0 4 8 / 16");
}

#[test]
fn the_c_plus_plus_of_decompilers_keeps_its_layout() {
    for (header, expected) in [
        ("enum class K : unsigned __int8 { A = 1 << 2, B = A & 4 }; struct s { K a; K b; short c; };", "0 1 2 / 4"),
        ("enum K : __int64; struct s { char a; K b; };", "0 8 / 16"),
        ("struct s { char *__ptr32 a; int b; char *__ptr64 c; };", "0 4 8 / 16"),
        (
            "struct n::b { int a; }; class s : public n::b { public: char c; std::map<int, std::vector<int>> *d; };",
            "0 4 8 / 16",
        ),
        (
            "namespace n { union $1A { int a; }; struct s { $1A u; Unknown &r; TCHAR t[3]; int b : 2; }; }",
            "0 8 16 20.0 / 24",
        ),
        ("#define UNICODE\nstruct s { TCHAR t[3]; char c; LPOVERLAPPED o; };", "0 6 8 / 16"),
        (
            "struct __declspec(align(16)) a { int x; }; struct b { a x; };\n#pragma pack(1)\nstruct s { char c; b in[1]; };",
            "0 16 / 32",
        ),
    ] {
        assert_eq!(layout(header, WINDOWS64), expected, "{header}");
    }
}

#[test]
fn documented_and_decompiled_prototypes_are_read() {
    for (text, name, popped) in [
        (
            "HANDLE WINAPI f(\n  [in] LPCTSTR a,\n  [in, optional] LPSECURITY_ATTRIBUTES b,\n  [out] PHKEY c\n);",
            "f",
            12,
        ),
        ("NTSYSAPI NTSTATUS NTAPI f(IN PUNICODE_STRING a OPTIONAL, IN OUT ULONG *b, __in_opt HCRYPTKEY c)", "f", 12),
        ("_Must_inspect_result_ HBITMAP __stdcall f(_Frees_ptr_opt_ void *a, int b = (1, 2))", "f", 8),
        ("bool __thiscall CLicense::Check(CLicense *__hidden this, const std::string &key)", "CLicense_Check", 4),
        ("public: virtual int __thiscall A::f(char const *, int) const", "A_f", 8),
        ("void __thiscall A::~A(void)", "A_destroy_A", 0),
        ("int32_t __convention(\"stdcall\") f(void* arg1) __pure", "f", 4),
    ] {
        let signature = Types::empty(WINDOWS32).signature(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!((&*signature.name, signature.popped_bytes()), (name, popped), "{text}");
    }
    for text in ["int __stdcall f(POINT p)", "int f(int a @ esi)", "int __convention(\"regparm\") f(int a)"] {
        assert!(Types::empty(WINDOWS32).signature(text).is_err(), "{text}");
    }
}

#[test]
fn an_unreadable_declaration_is_an_error_only_when_needed() {
    let header = "typedef int v4 __attribute__((vector_size(16)));\nstruct bad { v4 a; };\ntypedef struct bad *PBAD;\n\
        int uses(PBAD p);\nint __usercall odd(int a);\nstruct good { char a; PBAD b; };\nint fine(struct good *g);";
    let types = Types::parse(Some(header), LINUX64).unwrap();
    assert_eq!(types.skipped().map(|(line, _)| line).collect::<Vec<_>>(), [1, 2, 5]);
    for (function, line) in
        [("fine", 0), ("int odd(good *bad)", 0), ("uses", 1), ("int f(struct bad *p)", 1), ("odd", 5)]
    {
        let found = if let Err(Error::Header { line, .. }) = types.check_needs(function) { line } else { 0 };
        assert_eq!(found, line, "{function}");
    }
}

#[test]
fn an_error_gives_its_line_and_cause() {
    let doubling: String = (0..40).map(|n| format!("#define M{} M{n} M{n}\n", n + 1)).collect();
    for (header, expected_line, expected) in [
        ("struct s {\n  widget w;\n};", 2, "`widget` is not a known type"),
        ("struct s {\r\n  int a\r\n  int b;\r\n};", 3, "is a `;` missing"),
        ("int a;\nstruct s { int a; }", 2, "is a `;` missing"),
        ("\nstruct s {\n  int a;\n", 2, "never closed"),
        ("int a;\n/* open", 2, "comment never ends"),
        ("\n#if 1\nint a;", 2, "no #endif"),
        ("#endif", 1, "has no #if"),
        ("#if 1\n#error not for you\n#endif", 2, "not for you"),
        ("struct t;\nstruct s {\n  struct t inner;\n};", 3, "`t` is used before it is defined"),
        ("struct s { int a; };\nstruct s { char a; };", 2, "defined twice"),
        ("struct s {\n  int a;\n  int a;\n};", 3, "two fields named `a`"),
        ("\nint a[-1];", 2, "negative"),
        ("\nint a[1 / 0];", 2, "zero"),
        ("\nint a[COUNT];", 2, "COUNT"),
        ("struct s {\n  char a : 9;\n};", 2, "does not fit"),
        ("\n#pragma pack(3)", 2, "takes 1, 2, 4, 8 or 16"),
        ("struct s { char a[1ll << 39][1ll << 39]; };", 1, "larger than"),
        (&format!("int {}a{};", "(".repeat(5000), ")".repeat(5000)), 1, "nest more than"),
        (&format!("int {}a;", "*".repeat(5000)), 1, "more than"),
        (&format!("{doubling}M40"), 41, "macros expand to more than"),
    ] {
        let (line, cause) = match Types::parse(Some(header), LINUX64) {
            Err(Error::Header { line, cause }) => (line, cause),
            types => types.unwrap().skipped().map(|(line, cause)| (line, cause.to_owned())).next().expect(header),
        };
        assert!(line == expected_line && cause.contains(expected), "line {line}, {cause}: {header}");
    }
}

#[test]
fn damaged_headers_never_panic() {
    let random = &mut fastrand::Rng::with_seed(1);
    let pieces: Vec<&str> = HEADER.split_inclusive([' ', '(', '[', ';', '\n']).collect();
    for _ in 0..500 {
        let mut damaged = pieces.clone();
        for _ in 0..random.usize(1..4) {
            damaged[random.usize(..pieces.len())] =
                if random.bool() { "" } else { pieces[random.usize(..pieces.len())] };
        }
        let text = damaged.concat();
        if let Err(Error::Header { line, .. }) = Types::parse(Some(&text), WINDOWS32) {
            assert!((1..=text.lines().count()).contains(&line), "line {line} of {text}");
        }
    }
}

#[test]
fn arguments_are_where_the_convention_puts_them() {
    use Place::{Register, Stack};
    let parameters = "f(int a, long long b, char *c, short d, int e)";
    for (abi, convention, places, popped) in [
        (LINUX64, "", [Register(7), Register(6), Register(2), Register(1), Register(8)], 0),
        (WINDOWS64, "__fastcall", [Register(1), Register(2), Register(8), Register(9), Stack(40)], 0),
        (LINUX64, "__attribute__((ms_abi))", [Register(1), Register(2), Register(8), Register(9), Stack(40)], 0),
        (LINUX32, "", [Stack(4), Stack(8), Stack(16), Stack(20), Stack(24)], 0),
        (WINDOWS32, "WINAPI", [Stack(4), Stack(8), Stack(16), Stack(20), Stack(24)], 24),
        (WINDOWS32, "__fastcall", [Register(1), Stack(4), Register(2), Stack(12), Stack(16)], 16),
        (WINDOWS32, "__thiscall", [Register(1), Stack(4), Stack(12), Stack(16), Stack(20)], 20),
    ] {
        let signature = Types::empty(abi).signature(&format!("int {convention} {parameters}")).unwrap();
        assert_eq!((signature.places(), signature.popped_bytes()), (places.to_vec(), popped), "{convention}");
    }
}

#[test]
fn a_signature_is_read_as_it_is_pasted() {
    let types = Types::empty(LINUX64);
    let clean = types.signature("int f(int x, char *p)").unwrap();
    assert_eq!(clean.parameter_types, [Type::INT, Type::CHAR.pointer()]);
    for text in [
        "int f(int x, char *p);",
        " static int\r\nf(int x, /* in */ char p[]) {",
        "\u{feff}extern int f(int x, char* p); // a note",
    ] {
        assert_eq!(types.signature(text).unwrap(), clean, "{text}");
    }
    for (text, cause) in [
        ("int f(long double x)", "`x` is a `long double`"),
        ("int f(widget w)", "`widget` is not a known type"),
        ("int f(int x, int x)", "two parameters named `x`"),
        ("f", "not a declared function"),
        ("int x", "write one prototype"),
    ] {
        let error = types.signature(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn every_shipped_prototype_parses() {
    for (list, abi) in [(shipped::LIBC, LINUX64), (shipped::WIN32, WINDOWS32)] {
        for name in list.lines().filter(|line| line.contains('(')).map(|line| shipped::name_in(line).replace('#', "W"))
        {
            assert_eq!(Types::empty(abi).prototype(&name).map(|signature| signature.name), Some(name));
        }
    }
}
