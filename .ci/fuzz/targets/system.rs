//! The emulated Linux system: random system calls, mostly with pointers into random data.
#![no_main]

use unvirt::{Image, Invocation};

const BASE: u32 = 0x1_0000;
const DATA_OFFSET: usize = 0x4000;
/// The registers that carry a system call's arguments, by their numbers.
const REGISTERS_64: [u8; 6] = [7, 6, 2, 10, 8, 9];
const REGISTERS_32: [u8; 6] = [3, 1, 2, 6, 7, 5];

fn set(code: &mut Vec<u8>, register: u8, value: i32, is_64: bool) {
    code.extend(is_64.then_some(0x48 | register >> 3));
    code.extend([0xc7, 0xc0 | register & 7]);
    code.extend(value.to_le_bytes());
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [mode, rest @ ..] = bytes else { return };
    let (is_64, (calls, data)) = (mode & 1 != 0, rest.split_at(rest.len().min(usize::from(*mode) * 7)));
    let mut code = Vec::new();
    for [low, high, arguments @ ..] in calls.as_chunks::<14>().0 {
        set(&mut code, 0, i32::from(u16::from_le_bytes([*low, *high]) % 450), is_64);
        for (register, &[kind, value]) in if is_64 { REGISTERS_64 } else { REGISTERS_32 }.into_iter().zip(arguments.as_chunks().0) {
            let pointer = BASE as i32 + DATA_OFFSET as i32 + 8 * i32::from(value);
            let choices = [pointer, value.into(), i32::from(value) << (kind / 8), -i32::from(value)];
            set(&mut code, register, choices[usize::from(kind % 4)], is_64);
        }
        code.extend(if is_64 { [0x0f, 0x05] } else { [0xcd, 0x80] });
    }
    // It then slides into the data, and runs that as code.
    code.resize(DATA_OFFSET, 0x90);
    code.extend(data);
    code.resize(code.len() + 0x1000, 0);
    let image = Image::raw(code, BASE.into(), if is_64 { 64 } else { 32 }).expect("raw code loads");
    let mut invocation = Invocation::default();
    invocation.stdin = data.to_vec();
    invocation.files.insert("a".into(), data.to_vec());
    _ = unvirt::run(&image, &invocation, 100_000);
});
