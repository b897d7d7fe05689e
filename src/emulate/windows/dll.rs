//! Makes up the image of a system DLL: headers, an export table, and a few real instructions for each function.
//!
//! Loaders walk export tables, look at a function's first bytes, and copy or hook them. So each function is a *stub*
//! of ordinary code. It ends in a jump to the function's *gate*, an address that holds no code, where the emulator
//! halts and the model runs.

use object::pe;

/// The parts of every DLL, from its base.
pub const STUBS: u64 = 0x1000;
pub const EXPORTS: u64 = STUBS + MOST_FUNCTIONS * STUB_SIZE;
pub const GATES: u64 = EXPORTS + 0x3_0000;
pub const VARIABLES: u64 = GATES + MOST_FUNCTIONS;
pub const SIZE: u64 = VARIABLES + 0x1_0000;

pub const STUB_SIZE: u64 = 32;
pub const MOST_FUNCTIONS: u64 = 0x3000;

/// What the usual DLLs export, without the rarest. `Name*` is the pair `NameA` and `NameW`.
const LISTS: &[(&str, &str)] = &[
    ("advapi32", include_str!("exports/advapi32.txt")),
    ("bcrypt", include_str!("exports/bcrypt.txt")),
    ("comctl32", include_str!("exports/comctl32.txt")),
    ("comdlg32", include_str!("exports/comdlg32.txt")),
    ("crypt32", include_str!("exports/crypt32.txt")),
    ("gdi32", include_str!("exports/gdi32.txt")),
    ("imm32", include_str!("exports/imm32.txt")),
    ("iphlpapi", include_str!("exports/iphlpapi.txt")),
    ("kernel32 kernelbase", include_str!("exports/kernel32.txt")),
    ("msvcr ucrtbase vcruntime", include_str!("exports/msvcrt.txt")),
    ("ntdll", include_str!("exports/ntdll.txt")),
    ("ole32 combase", include_str!("exports/ole32.txt")),
    ("oleaut32", include_str!("exports/oleaut32.txt")),
    ("psapi", include_str!("exports/psapi.txt")),
    ("shell32", include_str!("exports/shell32.txt")),
    ("shlwapi", include_str!("exports/shlwapi.txt")),
    ("user32", include_str!("exports/user32.txt")),
    ("version", include_str!("exports/version.txt")),
    ("wininet", include_str!("exports/wininet.txt")),
    ("winmm", include_str!("exports/winmm.txt")),
    ("winspool", include_str!("exports/winspool.txt")),
    ("ws2_32 wsock32", include_str!("exports/ws2_32.txt")),
    ("wtsapi32", include_str!("exports/wtsapi32.txt")),
];

/// The numbers that 64-bit Windows 10 gives the system calls which programs make directly.
const SYSTEM_CALLS: &[(&str, u64)] = &[
    ("SetInformationThread", 0x0d),
    ("Close", 0x0f),
    ("AllocateVirtualMemory", 0x18),
    ("QueryInformationProcess", 0x19),
    ("SetInformationProcess", 0x1c),
    ("FreeVirtualMemory", 0x1e),
    ("QueryVirtualMemory", 0x23),
    ("QueryInformationThread", 0x25),
    ("MapViewOfSection", 0x28),
    ("UnmapViewOfSection", 0x2a),
    ("TerminateProcess", 0x2c),
    ("OpenFile", 0x33),
    ("QuerySystemInformation", 0x36),
    ("CreateSection", 0x4a),
    ("ProtectVirtualMemory", 0x50),
];
/// Any other system call has this number plus its index in ntdll.
pub const OTHER_SYSTEM_CALLS: u64 = 0x200;

pub fn system_call_name(number: u64) -> Option<String> {
    SYSTEM_CALLS.iter().find(|call| call.1 == number).map(|call| format!("Nt{}", call.0))
}

/// Sorted. Empty for a DLL that is not the system's.
pub fn exported_names(library: &str) -> Vec<String> {
    let list = LISTS.iter().find(|(stems, _)| stems.split(' ').any(|stem| library.starts_with(stem)));
    let mut names = Vec::new();
    for name in list.map_or("", |list| list.1).split_whitespace() {
        match (name.strip_suffix('*'), name.strip_prefix("Nt")) {
            (Some(stem), _) => names.extend([format!("{stem}A"), format!("{stem}W")]),
            (_, Some(call)) => names.extend([name.to_owned(), format!("Zw{call}")]),
            _ => names.push(name.to_owned()),
        }
    }
    names.sort_unstable();
    names
}

pub fn stub(base: u64, index: u64, name: &str, bits: u8) -> [u8; STUB_SIZE as usize] {
    const SLOT: u64 = 24;
    let (address, gate) = (base + STUBS + index * STUB_SIZE, base + GATES + index);
    let call = name.strip_prefix("Nt").or(name.strip_prefix("Zw")).filter(|_| bits == 64);
    let code = match call {
        // mov r10, rcx; mov eax, NUMBER; syscall; ret
        Some(call) => {
            let number = SYSTEM_CALLS.iter().find(|own| own.0 == call).map_or(OTHER_SYSTEM_CALLS + index, |own| own.1);
            [&[0x4c, 0x8b, 0xd1, 0xb8][..], &(number as u32).to_le_bytes(), &[0x0f, 0x05, 0xc3]].concat()
        }
        // nop; jmp [SLOT]
        None if bits == 64 => vec![0x0f, 0x1f, 0x44, 0, 0, 0xff, 0x25, SLOT as u8 - 11, 0, 0, 0],
        // mov edi, edi; push ebp; mov ebp, esp; pop ebp; jmp [SLOT]
        None => [[0x8b, 0xff, 0x55, 0x8b], [0xec, 0x5d, 0xff, 0x25], ((address + SLOT) as u32).to_le_bytes()].concat(),
    };
    let mut stub = [0x90; STUB_SIZE as usize];
    stub[..code.len()].copy_from_slice(&code);
    stub[SLOT as usize..].copy_from_slice(&gate.to_le_bytes());
    stub
}

fn put(bytes: &mut [u8], offset: usize, values: &[u64]) {
    for (slot, &value) in bytes[offset..].chunks_exact_mut(4).zip(values) {
        slot.copy_from_slice(&(value as u32).to_le_bytes());
    }
}

/// `places` has the offset of each ordinal from 1, and the last of them belong to `names`.
pub fn export_table(library: &str, places: &[u64], names: &[String]) -> Vec<u8> {
    let functions = size_of::<pe::ImageExportDirectory>();
    let pointers = functions + 4 * places.len();
    let ordinals = pointers + 4 * names.len();
    let mut table = vec![0; ordinals + 2 * names.len()];
    let offset = |at: usize| EXPORTS + at as u64;
    let counts = [offset(table.len()), 1, places.len() as u64, names.len() as u64];
    put(&mut table, 12, &[&counts[..], &[functions, pointers, ordinals].map(offset)].concat());
    put(&mut table, functions, places);
    table.extend(library.bytes().chain([0]));
    for (index, name) in names.iter().enumerate() {
        let (text, ordinal) = (offset(table.len()), (places.len() - names.len() + index) as u16);
        put(&mut table, pointers + 4 * index, &[text]);
        table[ordinals + 2 * index..][..2].copy_from_slice(&ordinal.to_le_bytes());
        table.extend(name.bytes().chain([0]));
    }
    table
}

pub fn headers(base: u64, exports_size: u64, bits: u8) -> Vec<u8> {
    const SIGNATURE: usize = 0x80;
    const OPTIONAL: usize = SIGNATURE + 24;
    const LENGTH: u64 = 0x400;
    const CODE: u64 = 0x6000_0020;
    const CONSTANTS: u64 = 0x4000_0040;
    const DATA: u64 = 0xc000_0040;
    let (machine, magic, kind, directories) =
        if bits == 64 { (0x8664, 0x20b, 0x2022, 112) } else { (0x14c, 0x10b, 0x2102, 96) };
    let optional_size = directories + 16 * 8;
    let mut bytes = vec![0; LENGTH as usize];
    bytes[..2].copy_from_slice(b"MZ");
    put(&mut bytes, 0x3c, &[SIGNATURE as u64]);
    put(&mut bytes, SIGNATURE, &[0x4550, machine | 3 << 16, 0, 0, 0, optional_size as u64 | kind << 16]);
    put(&mut bytes, OPTIONAL, &[magic, EXPORTS - STUBS, SIZE - EXPORTS, 0, 0, STUBS]);
    put(&mut bytes, OPTIONAL + 24, &if bits == 64 { [base, base >> 32] } else { [EXPORTS, base] });
    // Alignments, versions, sizes, and the console subsystem.
    put(&mut bytes, OPTIONAL + 32, &[0x1000, 0x200, 10, 10, 10, 0, SIZE, LENGTH, 0, 3]);
    put(&mut bytes, OPTIONAL + directories - 4, &[16, EXPORTS, exports_size]);
    let sections =
        [(".text", STUBS, EXPORTS, CODE), (".rdata", EXPORTS, VARIABLES, CONSTANTS), (".data", VARIABLES, SIZE, DATA)];
    for (index, (name, start, end, flags)) in sections.into_iter().enumerate() {
        let at = OPTIONAL + optional_size + index * size_of::<pe::ImageSectionHeader>();
        bytes[at..at + name.len()].copy_from_slice(name.as_bytes());
        put(&mut bytes, at + 8, &[end - start, start, end - start, start, 0, 0, 0, flags]);
    }
    bytes
}
