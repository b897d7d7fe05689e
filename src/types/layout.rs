//! Sizes, alignments and field offsets, as the System V psABIs and Microsoft's compiler have them.

use super::{Abi, Field, Record, System, Type};

/// No type is larger, so that offsets in bits cannot overflow.
pub const MAX_SIZE: u64 = 1 << 40;

#[derive(Clone, Copy)]
pub struct Shape {
    pub size: u64,
    pub align: u64,
    pub depth: usize,
}

/// `None` for an incomplete type.
pub fn measure<'a>(of: &Type, abi: Abi, records: &dyn Fn(&str) -> Option<&'a Record>) -> Option<Shape> {
    let scalar = |size: u64, align: u64| Some(Shape { size, align, depth: 0 });
    match of {
        Type::Void | Type::Function(_) => None,
        &Type::Integer { width, .. } => scalar(u64::from(width / 8), scalar_align(u64::from(width / 8), abi)),
        &Type::Opaque { size, align, .. } => scalar(size, align),
        Type::Pointer(_) => scalar(abi.pointer_size(), abi.pointer_size()),
        Type::Array(element, length) => {
            let shape = measure(element, abi, records)?;
            Some(Shape { size: shape.size.saturating_mul(*length), depth: shape.depth + 1, ..shape })
        }
        Type::Record { tag, .. } => records(tag).map(|&Record { size, align, depth, .. }| Shape { size, align, depth }),
        Type::Enumeration(enumeration) => measure(&enumeration.representation, abi, records),
        Type::Alias(_) | Type::Const(_) => measure(of.plain(), abi, records),
    }
}

/// 32-bit System V aligns its 8-byte scalars to 4.
pub fn scalar_align(size: u64, abi: Abi) -> u64 {
    if abi.system == System::Windows { size } else { size.min(abi.pointer_size()) }
}

/// What attributes say about a record or a field.
#[derive(Clone, Copy, Default)]
pub struct Alignment {
    pub packed: bool,
    pub at_least: u64,
}

pub struct Member {
    pub name: Option<String>,
    pub of: Type,
    pub shape: Shape,
    pub bit_width: Option<u8>,
    pub alignment: Alignment,
}

/// Places one member after another. Positions are in bits.
pub struct Builder {
    record: Record,
    abi: Abi,
    alignment: Alignment,
    /// The limit from `#pragma pack`.
    pack: Option<u64>,
    next: u64,
    /// Microsoft's bit-fields share a unit only with those of the same size: its size and end.
    open_unit: Option<(u64, u64)>,
}

impl Builder {
    pub fn new(is_union: bool, abi: Abi, alignment: Alignment, pack: Option<u64>) -> Builder {
        let align = alignment.at_least.max(1);
        let record = Record { is_union, is_tagged: true, fields: Vec::new(), size: 0, align, depth: 1 };
        Builder { record, abi, alignment, pack, next: 0, open_unit: None }
    }

    pub fn size(&self) -> u64 {
        self.record.size
    }

    pub fn add(&mut self, member: Member) {
        if self.record.is_union {
            (self.next, self.open_unit) = (0, None);
        }
        let packed = self.alignment.packed || member.alignment.packed;
        let natural = if packed { 1 } else { member.shape.align };
        let limit = self.pack.unwrap_or(u64::MAX);
        let microsoft = self.abi.system == System::Windows;
        let requested = member.alignment.at_least;
        let align = if microsoft { natural.min(limit).max(requested) } else { natural.max(requested).min(limit) };
        let size = member.shape.size * 8;
        let width = member.bit_width.map_or(size, u64::from);

        let (start, aligns_record) = match member.bit_width {
            None => (self.close_unit().next_multiple_of(align * 8), true),
            Some(_) if microsoft => self.microsoft_bits(width, size, align * 8),
            Some(_) => {
                let unit = member.shape.align * 8;
                let straddles = !packed && self.pack.is_none() && self.next % unit + width > size;
                let start = if width == 0 || straddles { self.next.next_multiple_of(unit) } else { self.next };
                (start, member.name.is_some())
            }
        };
        self.next = start + width;
        let end = self.open_unit.map_or(self.next, |(_, end)| end);
        self.record.size = self.record.size.max(end.div_ceil(8));
        self.record.depth = self.record.depth.max(member.shape.depth + 1);
        if aligns_record {
            self.record.align = self.record.align.max(align);
        }
        let bits = member.bit_width.map(|width| ((start % 8) as u8, width));
        self.record.fields.push(Field { name: member.name, of: member.of, offset: start / 8, bits });
    }

    fn close_unit(&mut self) -> u64 {
        self.open_unit.take().map_or(self.next, |(_, end)| end)
    }

    fn microsoft_bits(&mut self, width: u64, size: u64, align: u64) -> (u64, bool) {
        match self.open_unit {
            None if width == 0 => (self.next, false),
            Some((unit, end)) if width != 0 && unit == size && self.next + width <= end => (self.next, false),
            _ => {
                let start = self.close_unit().next_multiple_of(align);
                self.open_unit = (width != 0).then_some((size, start + size));
                (start, !self.record.is_union)
            }
        }
    }

    pub fn finish(mut self) -> Record {
        self.record.size = self.record.size.next_multiple_of(self.record.align);
        self.record
    }
}
