//! Which C++ `catch` clauses cover a call, read from an ELF file's unwind table and its language-specific data.

use crate::Image;
use gimli::{BaseAddresses, CieOrFde, EhFrame, EndianSlice, LittleEndian, Pointer, Reader, UnwindSection};
use std::ops::Range;

/// The encoding that says a field is left out, and the parts of any other.
const OMITTED: u8 = 0xff;
const RELATIVE: u8 = 0x10;
const INDIRECT: u8 = 0x80;
const MOST_CLAUSES: usize = 64;

/// The functions that have language-specific data, sorted, each with that data's address.
pub struct Handlers(Vec<(Range<u64>, u64)>);

/// Where an exception from one call goes.
pub struct Landing {
    pub pad: u64,
    /// In the order in which they are tried. There is at least one.
    pub clauses: Vec<Clause>,
}

pub struct Clause {
    /// The number by which the landing pad tells the clauses apart.
    pub selector: u64,
    /// The address of its `type_info`, or zero for `catch (...)`.
    pub caught: u64,
}

struct Cursor<'a> {
    image: &'a Image,
    bytes: EndianSlice<'a, LittleEndian>,
    /// The address past the last byte.
    end: u64,
}

impl<'a> Cursor<'a> {
    fn at(image: &'a Image, address: u64) -> Cursor<'a> {
        let bytes = image.stored(&(address..u64::MAX));
        Cursor { image, bytes: EndianSlice::new(bytes, LittleEndian), end: address + bytes.len() as u64 }
    }

    fn address(&self) -> u64 {
        self.end - self.bytes.len() as u64
    }

    fn byte(&mut self) -> Option<u8> {
        self.bytes.read_u8().ok()
    }

    /// A number in one of DWARF's pointer encodings.
    fn encoded(&mut self, encoding: u8) -> Option<u64> {
        let (start, bits) = (self.address(), self.image.bits());
        let number = match encoding & 0xf {
            0 => self.bytes.read_address(bits / 8),
            1 => self.bytes.read_uleb128(),
            3 => self.bytes.read_u32().map(u64::from),
            4 | 12 => self.bytes.read_u64(),
            9 => self.bytes.read_sleb128().map(|number| number as u64),
            11 => self.bytes.read_i32().map(|number| number as u64),
            _ => return None,
        };
        let number = number.ok()?;
        let address = if encoding & RELATIVE != 0 && number != 0 { start.wrapping_add(number) } else { number };
        if encoding & INDIRECT != 0 && address != 0 { self.image.read(address, bits / 8) } else { Some(address) }
    }
}

impl Handlers {
    pub fn of(image: &Image) -> Handlers {
        let Some(range) = &image.listed().eh_frame else { return Handlers(Vec::new()) };
        let mut table = EhFrame::new(image.stored(range), LittleEndian);
        table.set_address_size(image.bits() / 8);
        let bases = BaseAddresses::default().set_eh_frame(range.start);
        let (mut entries, mut functions) = (table.entries(&bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
                && let Some(Pointer::Direct(data)) = function.lsda()
            {
                functions.push((function.initial_address()..function.end_address(), data));
            }
        }
        functions.sort_unstable_by_key(|(range, _)| range.start);
        Handlers(functions)
    }

    /// `None` if no `catch` covers the call that returns to this address. Mere clean-ups do not count.
    pub fn landing(&self, image: &Image, returns_to: u64) -> Option<Landing> {
        let call = returns_to.checked_sub(1)?;
        let (function, data) = self.0.get(self.0.partition_point(|(range, _)| range.end <= call))?;
        let (offset, mut cursor) = (call.checked_sub(function.start)?, Cursor::at(image, *data));
        let pads = match cursor.byte()? {
            OMITTED => function.start,
            encoding => cursor.encoded(encoding)?,
        };
        let type_encoding = cursor.byte().filter(|&encoding| encoding != OMITTED)?;
        let types = cursor.encoded(1)?.checked_add(cursor.address())?;
        let site_encoding = cursor.byte()?;
        let actions = cursor.encoded(1)?.checked_add(cursor.address())?;
        while cursor.address() < actions {
            let [start, length, pad, action] =
                [site_encoding, site_encoding, site_encoding, 1].map(|it| cursor.encoded(it));
            if offset.checked_sub(start?).is_some_and(|into| Some(into) < length) {
                let clauses = clauses(image, actions.checked_add(action?.checked_sub(1)?)?, types, type_encoding)?;
                return Some(Landing { pad: pads.wrapping_add(pad?), clauses }).filter(|it| !it.clauses.is_empty());
            }
        }
        None
    }
}

/// Follows a chain of actions. The table of types is indexed backwards from `types`.
fn clauses(image: &Image, mut action: u64, types: u64, encoding: u8) -> Option<Vec<Clause>> {
    let size = match encoding & 0xf {
        0 => u64::from(image.bits() / 8),
        3 | 11 => 4,
        _ => 8,
    };
    let mut clauses = Vec::new();
    for _ in 0..MOST_CLAUSES {
        let mut cursor = Cursor::at(image, action);
        let (selector, link, step) = (cursor.encoded(9)?, cursor.address(), cursor.encoded(9)?);
        if selector as i64 > 0 {
            let caught = Cursor::at(image, types.checked_sub(selector.checked_mul(size)?)?).encoded(encoding)?;
            clauses.push(Clause { selector, caught });
        }
        if step == 0 {
            break;
        }
        action = link.wrapping_add(step);
    }
    Some(clauses)
}
