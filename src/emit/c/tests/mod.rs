mod cases;
pub mod generate;
mod random;

use crate::ir::Function;
use crate::types::{Abi, Convention, Signature, System, Types};
use std::process::Command;

fn emit(function: &Function, system: System, header: &str, signature: Option<&str>) -> String {
    let declared = &function.declarations;
    let abi = Abi { bits: declared.pointer_width, system };
    let types = Types::parse(Some(header), abi).unwrap();
    let signature = match signature {
        Some(text) => types.signature(text).unwrap(),
        None => Signature::untyped(
            &declared.name,
            Convention::default_for(abi),
            declared.parameters.clone(),
            declared.result,
        ),
    };
    super::file(&function.clone().into(), &[signature], &types).text
}

#[test]
fn functions_of_a_module_call_each_other_and_share_a_global() {
    let module = crate::ir::parse_module(crate::emit::tests::PARITY).unwrap();
    let abi = Abi { bits: 64, system: System::Linux };
    let signature = |function: &Function| {
        let declared = &function.declarations;
        Signature::untyped(&declared.name, Convention::default_for(abi), declared.parameters.clone(), declared.result)
    };
    let signatures: Vec<Signature> = module.functions.iter().map(signature).collect();
    let text = super::file(&module, &signatures, &Types::parse(None, abi).unwrap()).text;
    let main = r#"int printf(const char *, ...); int main(void) { printf("%u ", even(6)); printf("%u", even(3)); }"#;
    compile_and_run("module", 64, &(text + main), "301 500");
}

/// The source is kept if anything goes wrong.
#[track_caller]
fn compile_and_run(name: &str, bits: u8, source: &str, expected: &str) {
    let program = std::env::temp_dir().join(format!("unvirt-{}-{name}", std::process::id()));
    let path = program.with_extension("c");
    std::fs::write(&path, source).unwrap();
    let errors = [
        "uninitialized",
        "int-conversion",
        "incompatible-pointer-types",
        "implicit-function-declaration",
        "return-type",
    ];
    let mut compiler = Command::new("cc");
    compiler.args(errors.map(|warning| format!("-Werror={warning}"))).args(["-O1", &format!("-m{bits}")]);
    compiler.args(["-fsanitize=undefined", "-fno-sanitize=alignment", "-fsanitize-undefined-trap-on-error"]);
    let built = compiler.arg(&path).arg("-o").arg(&program).output().unwrap();
    let complaints = String::from_utf8_lossy(&built.stderr);
    assert!(
        built.status.success(),
        "{:#?}",
        complaints.lines().filter(|line| line.contains("error")).collect::<Vec<_>>()
    );
    let ran = Command::new(&program).output().unwrap();
    std::fs::remove_file(program).unwrap();
    let last = String::from_utf8_lossy(&ran.stderr).split_whitespace().last().map(str::to_owned);
    assert!(ran.status.success(), "{}: {} in {last:?}", path.display(), ran.status);
    assert_eq!(String::from_utf8_lossy(&ran.stdout), expected, "{}", path.display());
    std::fs::remove_file(path).unwrap();
}
