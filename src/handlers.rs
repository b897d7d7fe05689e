//! Which C++ `catch` clauses cover a call, read from an ELF file's unwind table and its language-specific data.

use crate::Image;
use gimli::{BaseAddresses, CieOrFde, EhFrame, EndianSlice, LittleEndian, Pointer, Reader, UnwindSection};
use std::ops::Range;

/// The encoding that says a field is left out, and the parts of any other.
const OMITTED: u8 = 0xff;
const RELATIVE: u8 = 0x10;
const INDIRECT: u8 = 0x80;
const MOST_CLAUSES: usize = 4096;

/// The functions that have language-specific data, sorted, each with that data's address.
pub struct Handlers(Vec<(Range<u64>, u64)>);

/// Where an exception from one call goes.
#[derive(Default)]
pub struct Landing {
    pub pad: u64,
    /// In the order in which they are tried.
    pub clauses: Vec<Clause>,
    /// It has destructors to run even if no clause fits.
    pub cleans_up: bool,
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
        Landing::of(image, function.start, *data, call).filter(|landing| !landing.clauses.is_empty())
    }
}

impl Landing {
    /// `data` is that of `function`. `None` if it leaves out the instruction at `call`, which then must not throw.
    pub fn of(image: &Image, function: u64, data: u64, call: u64) -> Option<Landing> {
        let (offset, mut cursor) = (call.checked_sub(function)?, Cursor::at(image, data));
        let pads = match cursor.byte()? {
            OMITTED => function,
            encoding => cursor.encoded(encoding)?,
        };
        let type_encoding = cursor.byte()?;
        let types = if type_encoding == OMITTED { 0 } else { cursor.encoded(1)?.checked_add(cursor.address())? };
        let site_encoding = cursor.byte()?;
        let actions = cursor.encoded(1)?.checked_add(cursor.address())?;
        while cursor.address() < actions {
            let [start, length, pad, action] =
                [site_encoding, site_encoding, site_encoding, 1].map(|it| cursor.encoded(it));
            if offset.checked_sub(start?).is_some_and(|into| Some(into) < length) {
                let pad = match pad? {
                    0 => return Some(Landing::default()),
                    pad => pads.wrapping_add(pad),
                };
                let (clauses, cleans_up) = match action?.checked_sub(1) {
                    Some(action) => clauses(image, actions.checked_add(action)?, types, type_encoding)?,
                    None => (Vec::new(), true),
                };
                return Some(Landing { pad, clauses, cleans_up });
            }
        }
        None
    }
}

/// Follows a chain of actions, and tells whether one of them cleans up. The table of types is indexed backwards from
/// `types`. A list of what the function may throw is taken to have whatever is thrown.
fn clauses(image: &Image, mut action: u64, types: u64, encoding: u8) -> Option<(Vec<Clause>, bool)> {
    let size = match encoding & 0xf {
        0 => u64::from(image.bits() / 8),
        3 | 11 => 4,
        _ => 8,
    };
    let (mut clauses, mut cleans_up) = (Vec::new(), false);
    for _ in 0..MOST_CLAUSES {
        let mut cursor = Cursor::at(image, action);
        let (selector, link, step) = (cursor.encoded(9)?, cursor.address(), cursor.encoded(9)?);
        if selector as i64 > 0 {
            let caught = Cursor::at(image, types.checked_sub(selector.checked_mul(size)?)?).encoded(encoding)?;
            clauses.push(Clause { selector, caught });
        }
        cleans_up |= selector == 0;
        if step == 0 {
            break;
        }
        action = link.wrapping_add(step);
    }
    Some((clauses, cleans_up))
}
