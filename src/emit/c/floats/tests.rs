//! Every floating-point and cryptographic operation, emitted as C and as LLVM, compiled, and compared with its fold.

use crate::ir::{Argument, CryptoOp, FloatOp, Ir, Outcomes, parse_module};
use crate::types::{Abi, Convention, Signature, System, Types};
use std::process::Command;

/// No row gives a NaN from two NaNs, where a compiler may choose the other.
const ROWS: [[f64; 3]; 4] = [[0.3, 0.17, -2.5], [-0.7, 0.25, 1e10], [0.25, 0.25, 0.0], [0.9, f64::NAN, 3.0]];
const SLOT: usize = 8;

/// Stores the result of each operation in the next slot of `%out`.
fn function(bits: u8) -> (String, Vec<String>) {
    let mut text = format!("function @f(%out: ptr, %a64: u64, %b64: u64, %c64: u64) bits {bits}\nb0:\n");
    for x in ["a", "b", "c"] {
        text += &format!("%{x}32: i32 = fconvert.f32.f64 %{x}64\n%{x}80: i64 = fconvert.f80.f64 %{x}64\n");
        text += &format!("%{x}word: i16 = fconvert.f80.f64 %{x}64\n");
    }
    text += "%words: i32 = fpair.f80 %aword, %bword\n";
    let mut names: Vec<String> = (1..Outcomes::ALL).map(|set| format!("fcmp.{{}}.{}", Outcomes(set).name())).collect();
    for stem in ["fadd", "fsub", "fmul", "fdiv", "fround", "ftoi", "itof", "fmadd", "fmsub", "fnmadd", "fnmsub"] {
        names.extend(["", ".up", ".zero"].map(|rounding| format!("{stem}.{{}}{rounding}")));
    }
    let rest = "fsqrt.{} fneg.{} fabs.{} fmod.{} frem.{} fmodquo.{} fremquo.{} fscale.{} fexponent.{} fmantissa.{} \
        fdiv.{}.f64 fmul.{}.f32.down fconvert.{}.f80 fconvert.{}.f80.up";
    names.extend(rest.split(' ').map(str::to_owned));
    let mut lines = Vec::new();
    for op in
        names.iter().flat_map(|name| ["f32", "f64", "f80"].map(|it| FloatOp::named(&name.replace("{}", it)))).flatten()
    {
        let (operands, widths) = match (op.source().map_or(64, |format| format.width()), op.kind.inputs()) {
            (80, 1) => ("%a80, %aword".to_owned(), vec![64, 16]),
            (80, _) => ("%a80, %b80, %words".to_owned(), vec![64, 64, 32]),
            (width, count) => {
                (["%a", "%b", "%c"].map(|x| format!("{x}{width}"))[..count].join(", "), vec![width; count])
            }
        };
        let results = [1, 8, 16, 32, 64].into_iter().filter(|&width| op.fits(width, &widths));
        lines.extend(results.map(|width| (width, format!("{op} {operands}"))));
    }
    lines.extend(CryptoOp::ALL.map(|op| match op {
        CryptoOp::Crc32 => (32, "crc32c %a64, %b32".to_owned()),
        _ => (64, format!("{} {}", op.name(), ["%a64", "%b64"][..op.arity()].join(", "))),
    }));
    for (index, (width, line)) in lines.iter().enumerate() {
        let widened = if *width == 64 { format!("or %r{index}, 0") } else { format!("zext %r{index}") };
        text += &format!("%r{index}: i{width} = {line}\n%w{index}: i64 = {widened}\n");
        text += &format!("%p{index}: i{bits} = add %out, {}\nstore %p{index}, %w{index}\n", SLOT * index);
    }
    (text + "return\n", lines.into_iter().map(|(width, line)| format!("i{width} {line}")).collect())
}

fn agrees_with_folding(bits: u8, extension: &str) {
    let (text, lines) = function(bits);
    let (module, abi) = (parse_module(&text).unwrap(), Abi { bits, system: System::Linux });
    let parameters = module.functions[0].declarations.parameters.clone();
    let signature = Signature::untyped("f", Convention::default_for(abi), parameters, None);
    let (compiler, source) = match extension {
        "c" => ("cc", crate::emit::c::file(&module, &[signature], &Types::parse(None, abi).unwrap()).text),
        _ => ("clang-19", crate::emit::llvm::file(&module, false)),
    };
    let size = SLOT * lines.len();
    let call = |row: [f64; 3]| {
        let [a, b, c] = row.map(f64::to_bits);
        format!("f(out, {a}ull, {b}ull, {c}ull); fwrite(out, 1, {size}, stdout);")
    };
    let declarations =
        format!("#include <stdio.h>\ntypedef unsigned long long u; void f(u *, u, u, u); u out[{size}];");
    let program = std::env::temp_dir().join(format!("unvirt-{}-floats-{bits}-{extension}", std::process::id()));
    let files = [program.with_extension(extension), program.with_extension("main.c")];
    std::fs::write(&files[0], source).unwrap();
    std::fs::write(&files[1], format!("{declarations} int main(void) {{ {} }}", ROWS.map(call).concat())).unwrap();
    let mut compiler = Command::new(compiler);
    let built = compiler
        .args(["-w", "-O1", &format!("-m{bits}")])
        .args(&files)
        .arg("-lm")
        .arg("-o")
        .arg(&program)
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let printed = Command::new(&program).output().unwrap().stdout;
    assert_eq!(printed.len(), ROWS.len() * size);
    let mut wrong = Vec::new();
    for (row, printed) in ROWS.iter().zip(printed.chunks(size)) {
        let [a, b, c] = row.map(|x| Argument::Integer(x.to_bits()));
        let mut arguments = [Argument::Buffer(vec![0; size]), a, b, c];
        text.parse::<Ir>().unwrap().run(&mut arguments, 10_000).unwrap();
        let Argument::Buffer(expected) = &arguments[0] else { unreachable!() };
        let slots = lines.iter().zip(expected.chunks(SLOT).zip(printed.chunks(SLOT)));
        wrong.extend(slots.filter(|(_, (a, b))| a != b).map(|(line, both)| format!("{line} on {row:?}: {both:x?}")));
    }
    assert!(wrong.is_empty(), "{}: {wrong:#?}", files[0].display());
    files.iter().chain([&program]).for_each(|path| std::fs::remove_file(path).unwrap());
}

#[test]
fn c_computes_what_the_ir_does() {
    agrees_with_folding(64, "c");
    agrees_with_folding(32, "c");
}

#[test]
fn llvm_computes_what_the_ir_does() {
    agrees_with_folding(64, "ll");
}
