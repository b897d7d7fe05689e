//! Small functions for atomic updates, barriers and opaque instructions.

use crate::ir::{Intrinsic, Opaque, Port, Update};

const REGISTERS: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];
/// The condition that shows each flag. AF has none, and no program can rely on it after such an instruction.
const CONDITIONS: [Option<char>; 6] = [Some('c'), Some('p'), None, Some('z'), Some('s'), Some('o')];

/// The statements of the function, whose parameters are `a0`, `a1` and so on. `r` declares a variable of the result's
/// type. `None` for an instruction that asks the outside.
pub fn statements(intrinsic: Intrinsic, parameters: usize, r: &str, pointer_width: u8) -> Option<Vec<String>> {
    let barrier = |code: &str| {
        let kept = if parameters == 0 { "" } else { r#""r"(a0) "# };
        format!(r#"__asm__ volatile("{code}" : : {kept}: "memory");"#)
    };
    let builtin = |name: &str| format!("return __atomic_{name}((__typeof__(a1) *)a0, a1, __ATOMIC_SEQ_CST);");
    Some(vec![match intrinsic {
        Intrinsic::Opaque(opaque) => return Some(opaque_instruction(opaque, r, pointer_width)),
        Intrinsic::Atomic(Update::Exchange) => builtin("exchange_n"),
        Intrinsic::Atomic(Update::Add) => builtin("fetch_add"),
        Intrinsic::Atomic(Update::And) => builtin("fetch_and"),
        Intrinsic::Atomic(Update::Or) => builtin("fetch_or"),
        Intrinsic::Atomic(Update::Xor) => builtin("fetch_xor"),
        Intrinsic::Atomic(Update::CompareExchange) => {
            "return __sync_val_compare_and_swap((__typeof__(a1) *)a0, a2, a1);".to_owned()
        }
        Intrinsic::Barrier => barrier(""),
        Intrinsic::Pause => barrier("pause"),
        Intrinsic::Fence => barrier("mfence"),
        Intrinsic::Threw => "return 0; // C cannot catch, so an exception passes through.".to_owned(),
        _ => return None,
    }])
}

fn opaque_instruction(opaque: Opaque, r: &str, pointer_width: u8) -> Vec<String> {
    let register = |number: u8| match REGISTERS.get(usize::from(number)) {
        Some(name) => format!("{}{name}", if pointer_width == 64 { 'r' } else { 'e' }),
        None => format!("r{number}"),
    };
    let given =
        |port: Port| opaque.reads.iter().position(|read| read == port).map_or("0".to_owned(), |at| format!("a{at}"));
    let (mut lines, mut operands) = (vec![format!("{r};")], Vec::new());
    let mut general = opaque.reads.general | opaque.writes.general;
    let has_memory = opaque.reads.memory.max(opaque.writes.memory) > 0;
    if has_memory {
        lines.push(format!("_Alignas(16) uint64_t m[2] = {{{}, {}}};", given(Port::Memory(0)), given(Port::Memory(1))));
        general |= 1 << opaque.pointer;
    }
    for number in (0..16).filter(|number| general >> number & 1 == 1) {
        let value = if has_memory && number == opaque.pointer {
            "(uintptr_t)m".to_owned()
        } else {
            given(Port::General(number))
        };
        lines.push(format!(r#"register uintptr_t g{number} __asm__("{}") = {value};"#, register(number)));
        operands.push(format!(r#""+r"(g{number})"#));
    }
    for number in (0..16).filter(|number| (opaque.reads.vector | opaque.writes.vector) >> number & 1 == 1) {
        let [low, high] = [0, 1].map(|word| given(Port::Vector(number, word)));
        let vector = "register uint64_t __attribute__((vector_size(16)))";
        lines.push(format!(r#"{vector} x{number} __asm__("xmm{number}") = {{{low}, {high}}};"#));
        operands.push(format!(r#""+x"(x{number})"#));
    }
    let (is_single, mut copies) = (opaque.writes.iter().count() == 1, Vec::new());
    for (index, port) in opaque.writes.iter().enumerate() {
        let field = if is_single { "r".to_owned() } else { format!("r.r{index}") };
        let source = match port {
            Port::General(number) => format!("g{number}"),
            Port::Vector(number, word) => format!("x{number}[{word}]"),
            Port::Memory(word) => format!("m[{word}]"),
            Port::Flag(flag) if let Some(condition) = CONDITIONS[usize::from(flag)] => {
                operands.push(format!(r#""=@cc{condition}"({field})"#));
                continue;
            }
            Port::Flag(_) => "0".to_owned(),
        };
        copies.push(format!("{field} = {source};"));
    }
    let bytes: Vec<String> = opaque.bytes().iter().map(|byte| format!("{byte:#04x}")).collect();
    lines.push(format!(r#"__asm__ volatile(".byte {}" : {} : : "memory");"#, bytes.join(", "), operands.join(", ")));
    lines.into_iter().chain(copies).chain(["return r;".to_owned()]).collect()
}
