//! A protector of our own: seeded random programs, and x86 that runs them under several kinds of protection.

mod elf;
mod generate;
mod program;
mod transform;

pub use generate::{BUFFER_SIZE, random_program};
#[allow(unused_imports, reason = "the benchmark writes its own programs")]
pub use program::Op;
pub use program::Program;

// One source serves both word sizes, with the registers renamed.
#[path = "."]
#[allow(clippy::duplicate_mod)]
mod x86_64 {
    use iced_x86::code_asm::{AsmRegister64 as Register, qword_ptr as word_at};
    use iced_x86::code_asm::{rax as ax, rbx as bx, rcx as cx, rdi as di, rdx as dx, rsi as si, rsp as sp};
    const BITS: u8 = 64;
    pub mod machine;
}

#[path = "."]
#[allow(clippy::duplicate_mod)]
mod x86_32 {
    use iced_x86::code_asm::{AsmRegister32 as Register, dword_ptr as word_at};
    use iced_x86::code_asm::{eax as ax, ebx as bx, ecx as cx, edi as di, edx as dx, esi as si, esp as sp};
    const BITS: u8 = 32;
    pub mod machine;
}

/// Where the protected function starts.
pub const ENTRY: u64 = 0x40_1000;
/// Where its tables and byte code are.
const DATA: u64 = 0x1000_0000;

/// How the machine code gets from one operation to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dispatch {
    /// No interpreter: each operation is compiled in place.
    Native,
    Switch,
    IfChain,
    Threaded,
    Calls,
    /// Threaded through `push; ret`, with a rolling key, and flag arithmetic for branches.
    Encrypted,
}

#[derive(Clone, Copy, Debug)]
pub struct Protection {
    pub dispatch: Dispatch,
    pub flattened: bool,
    /// The program runs in an interpreter that is itself the protected program.
    pub nested: bool,
    /// The byte code is in a writable segment.
    pub writable: bool,
}

impl Protection {
    pub fn plain(dispatch: Dispatch) -> Protection {
        Protection { dispatch, flattened: false, nested: false, writable: false }
    }
}

/// An ELF file whose entry point computes what `program` does.
pub fn protect(program: &Program, protection: Protection, random: &mut fastrand::Rng) -> Vec<u8> {
    let program = if protection.flattened { transform::flatten(program, random) } else { program.clone() };
    let program = if protection.nested { transform::nest(&program) } else { program };
    let assemble = if program.bits == 64 { x86_64::machine::assemble } else { x86_32::machine::assemble };
    let (code, data) = assemble(&program, protection.dispatch).expect("the machine assembles");
    elf::write(program.bits, &code, &data, protection.writable)
}

pub fn signature(name: &str, bits: u8) -> String {
    format!("uint{bits}_t {name}(uint{bits}_t a, uint{bits}_t b, uint8_t *p)")
}

/// An ELF file with this machine code at [`ENTRY`].
pub fn executable(bits: u8, code: &[u8]) -> Vec<u8> {
    elf::write(bits, code, &[], false)
}
