//! Runs instructions on the real CPU, in a child process that reads a state, runs it and writes it back.

use iced_x86::code_asm::*;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

const BASE: u64 = 0x1000_0000;
const DRIVER: u64 = BASE + 0x100;

/// The parts of a state, by address. Each register and the flags take eight bytes.
pub const CODE: u64 = BASE + 0x2000;
/// Where a branch goes, past the code that notes falling through.
pub const TAKEN: u64 = CODE + 0x20;
pub const FELL_THROUGH: u64 = CODE + 0x40;
pub const FLAGS: u64 = CODE + 0x78;
pub const REGISTERS: u64 = CODE + 0x80;
pub const MXCSR: u64 = CODE + 0x70;
/// Each `ymm` register takes 32 bytes.
pub const VECTORS: u64 = CODE + 0x100;
/// As `fnsave` stores it.
pub const X87: u64 = CODE + 0x300;
pub const MEMORY: u64 = CODE + 0x380;
pub const END: u64 = CODE + 0x480;
const SAVE: u64 = BASE + 0x800;

#[derive(Clone, PartialEq, Eq)]
pub struct State(pub Vec<u8>);

impl State {
    /// Zeros, and `instruction` followed by the way back to the driver.
    pub fn around(instruction: &[u8]) -> State {
        let mut state = State(vec![0; (END - CODE) as usize]);
        state.0[..(TAKEN - CODE) as usize].fill(0x90);
        state.0[..instruction.len()].copy_from_slice(instruction);
        // Two jumps into the driver, whose first few bytes note that no branch was taken.
        for (address, target) in [(TAKEN - 5, SAVE - 0x10), (TAKEN, SAVE)] {
            state.write(address, 5, 0xe9 | target.wrapping_sub(address + 5) << 8);
        }
        state
    }

    pub fn read(&self, address: u64, bytes: u8) -> u64 {
        self.0[(address - CODE) as usize..][..bytes.into()].iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
    }

    pub fn write(&mut self, address: u64, bytes: u8, value: u64) {
        self.0[(address - CODE) as usize..][..bytes.into()].copy_from_slice(&value.to_le_bytes()[..bytes.into()]);
    }
}

/// What each state becomes.
pub fn run(bits: u8, states: &[State]) -> Vec<State> {
    let program = std::env::current_exe().unwrap().with_extension(format!("{}-{bits}", std::process::id()));
    let input = program.with_added_extension("input");
    std::fs::write(&program, executable(bits).unwrap()).unwrap();
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o700)).unwrap();
    std::fs::write(&input, states.iter().map(|state| &state.0[..]).collect::<Vec<_>>().concat()).unwrap();
    // Another test's child may hold the file open for a moment, between its fork and its exec.
    let output = loop {
        match Command::new(&program).stdin(std::fs::File::open(&input).unwrap()).output() {
            Err(error) if error.kind() == ErrorKind::ExecutableFileBusy => std::thread::yield_now(),
            output => break output.unwrap(),
        }
    };
    [program, input].iter().for_each(|path| std::fs::remove_file(path).unwrap());
    let results: Vec<State> = output.stdout.chunks((END - CODE) as usize).map(|bytes| State(bytes.to_vec())).collect();
    if let Some(fatal) = states.get(results.len()) {
        panic!("{} on {}", output.status, crate::x86::decode(&fatal.0, CODE, bits).text());
    }
    results
}

fn executable(bits: u8) -> Result<Vec<u8>, IcedError> {
    let (size, word) = (END - BASE, usize::from(bits / 8));
    let (header, program_header) = if bits == 64 { (64, 56) } else { (52, 32) };
    let mut file = vec![0x7f, b'E', b'L', b'F', bits / 32, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let mut fields = vec![(2, 2), (2, if bits == 64 { 62 } else { 3 }), (4, 1), (word, DRIVER), (word, header)];
    fields.extend([(word, 0), (4, 0), (2, header), (2, program_header), (2, 1), (6, 0), (4, 1)]);
    let (placement, all_access) = ([0, BASE, BASE, size, size].map(|field| (word, field)), [(4, 7)]);
    fields.extend(if bits == 64 { [&all_access[..], &placement] } else { [&placement[..], &all_access] }.concat());
    fields.push((word, 0x1000));
    file.extend(fields.into_iter().flat_map(|(length, field): (_, u64)| field.to_le_bytes().into_iter().take(length)));

    let mut place = |address: u64, write: fn(&mut CodeAssembler) -> Result<(), IcedError>| {
        let mut code = CodeAssembler::new(bits.into())?;
        write(&mut code)?;
        file.resize((address - BASE) as usize, 0x90);
        code.assemble(address).map(|bytes| file.extend(bytes))
    };
    place(DRIVER, load_state)?;
    place(SAVE - 0x10, |code| code.mov(byte_ptr(FELL_THROUGH), 1))?;
    place(SAVE, save_state)?;
    file.resize(size as usize, 0);
    Ok(file)
}

const WIDE: [AsmRegister64; 16] = [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15];
const NARROW: [AsmRegister32; 8] = [eax, ecx, edx, ebx, esp, ebp, esi, edi];
const YMM: [AsmRegisterYmm; 16] =
    [ymm0, ymm1, ymm2, ymm3, ymm4, ymm5, ymm6, ymm7, ymm8, ymm9, ymm10, ymm11, ymm12, ymm13, ymm14, ymm15];

/// A system call on `descriptor` and the state, by its numbers in 32- and 64-bit mode.
fn system_call(code: &mut CodeAssembler, numbers: [u32; 2], descriptor: u32) -> Result<(), IcedError> {
    let is_wide = code.bitness() == 64;
    let registers = if is_wide { [eax, edi, esi, edx] } else { [eax, ebx, ecx, edx] };
    let values = [numbers[usize::from(is_wide)], descriptor, CODE as u32, (END - CODE) as u32];
    registers.into_iter().zip(values).try_for_each(|(register, value)| code.mov(register, value))?;
    if is_wide { code.syscall() } else { code.int(0x80) }
}

fn load_state(code: &mut CodeAssembler) -> Result<(), IcedError> {
    let (read, exit, mut more) = ([3, 0], [1, 60], code.create_label());
    system_call(code, read, 0)?;
    code.test(eax, eax)?;
    code.jg(more)?;
    system_call(code, exit, 0)?;
    code.set_label(&mut more)?;
    code.frstor(ptr(X87))?;
    code.ldmxcsr(ptr(MXCSR))?;
    code.mov(esp, FLAGS as u32)?;
    if code.bitness() == 64 { code.popfq() } else { code.popfd() }?;
    for number in 0..code.bitness() as usize / 4 {
        let register = ptr(REGISTERS + 8 * number as u64);
        code.vmovdqu(YMM[number], ptr(VECTORS + 32 * number as u64))?;
        if code.bitness() == 64 { code.mov(WIDE[number], register) } else { code.mov(NARROW[number], register) }?;
    }
    code.jmp(CODE)
}

fn save_state(code: &mut CodeAssembler) -> Result<(), IcedError> {
    for number in 0..code.bitness() as usize / 4 {
        let register = ptr(REGISTERS + 8 * number as u64);
        code.vmovdqu(ptr(VECTORS + 32 * number as u64), YMM[number])?;
        if code.bitness() == 64 { code.mov(register, WIDE[number]) } else { code.mov(register, NARROW[number]) }?;
    }
    code.mov(esp, FLAGS as u32 + code.bitness() / 8)?;
    if code.bitness() == 64 { code.pushfq() } else { code.pushfd() }?;
    code.fnsave(ptr(X87))?;
    code.stmxcsr(ptr(MXCSR))?;
    let write = [4, 1];
    system_call(code, write, 1)?;
    code.jmp(DRIVER)
}
