//! The smallest ELF program: two segments, and no sections or symbols.

use super::{DATA, ENTRY};

const PAGE: usize = 0x1000;

pub fn write(bits: u8, code: &[u8], data: &[u8], is_data_writable: bool) -> Vec<u8> {
    let word = usize::from(bits / 8);
    let (machine, header_size, entry_size) = if bits == 64 { (62, 64, 56) } else { (3, 52, 32) };
    let mut fields = vec![(2, 2), (machine, 2), (1, 4), (ENTRY, word), (header_size, word), (0, word), (0, 4)];
    fields.extend([header_size, entry_size, 2, 0, 0, 0].map(|value| (value, 2)));
    let data_offset = PAGE + code.len().next_multiple_of(PAGE);
    let data_flags = if is_data_writable { 6 } else { 4 };
    for (offset, address, size, flags) in [(PAGE, ENTRY, code.len(), 5), (data_offset, DATA, data.len(), data_flags)] {
        let at = fields.len();
        fields.push((1, 4));
        fields.extend(
            [offset as u64, address, address, size as u64, size as u64, PAGE as u64].map(|value| (value, word)),
        );
        fields.insert(at + if bits == 64 { 1 } else { 6 }, (flags, 4));
    }
    let mut file = vec![0x7f, b'E', b'L', b'F', bits / 32, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    fields.iter().for_each(|&(value, size)| file.extend(&value.to_le_bytes()[..size]));
    file.resize(PAGE, 0);
    file.extend(code);
    file.resize(data_offset, 0);
    [&file, data].concat()
}
