//! Makes a type from the offsets, sizes and strides at which some memory is accessed.
//!
//! Any layout is safe: an access that it does not explain becomes byte arithmetic, and the length of an array inside
//! a made struct is never relied on.

use super::{Catalog, unaligned};
use crate::analysis::ranges::Interval;
use crate::emit::c::code::Id;
use crate::ir::Object;
use crate::types::{Field, Record, Type};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A farther offset is an address in its own right, and no field.
const MAX_OFFSET: i64 = 1 << 24;
/// Arrays within arrays, and pointers to pointers.
const MAX_DEPTH: usize = 4;
const PLACEHOLDER: char = '#';

#[derive(Clone, Debug)]
pub struct Access {
    pub offset: i64,
    pub size: u64,
    /// Each stride, with the range of its index.
    pub terms: Vec<(i64, Interval)>,
    pub is_signed: bool,
    /// The type of the pointer or floating-point number that is loaded or stored.
    pub pointer: Option<Type>,
}

impl Access {
    fn stride(&self) -> Option<i64> {
        self.terms.iter().map(|(stride, _)| stride.abs()).max()
    }

    /// The same access, seen from within an element of an array that begins at `start`.
    fn in_element(&self, start: i64, stride: i64) -> Access {
        let terms = self.terms.iter().copied().filter(|(own, _)| own % stride != 0).collect();
        Access { offset: (self.offset - start).rem_euclid(stride), terms, ..self.clone() }
    }

    /// The offsets at which it may begin.
    fn reach(&self) -> Interval {
        let scaled = self.terms.iter().map(|&(stride, range)| range.times(Interval::point(stride)));
        scaled.fold(Interval::point(self.offset), Interval::plus)
    }

    /// Whether nothing keeps its indexes within an object of this size.
    fn may_leave(&self, size: u64) -> bool {
        !self.reach().within(Interval::new(0, size.saturating_sub(self.size)))
    }

    fn overlaps(&self, other: &Access) -> bool {
        self.offset < other.offset + other.size as i64 && other.offset < self.offset + self.size as i64
    }
}

pub struct Builder<'b, 'a> {
    catalog: &'b mut Catalog<'a>,
    may_overlap: bool,
    /// What each class points to. Pointers in these are still placeholders, since classes may form cycles.
    targets: BTreeMap<Id, Type>,
    tags: Vec<Arc<str>>,
}

impl<'b, 'a> Builder<'b, 'a> {
    pub fn new(catalog: &'b mut Catalog<'a>, may_overlap: bool) -> Builder<'b, 'a> {
        Builder { catalog, may_overlap, targets: BTreeMap::new(), tags: Vec::new() }
    }

    /// A pointer to whatever `class` turns out to point to.
    pub fn placeholder(class: Id) -> Type {
        Type::Record { tag: format!("{PLACEHOLDER}{}", class.0).into(), is_union: false }.pointer()
    }

    pub fn resolve(&self, of: &Type) -> Type {
        self.resolve_within(of, MAX_DEPTH)
    }

    fn resolve_within(&self, of: &Type, depth: usize) -> Type {
        match of {
            Type::Pointer(target) => self.resolve_within(target, depth).pointer(),
            Type::Array(element, length) => self.resolve_within(element, depth).array(*length),
            Type::Record { tag, .. } if let Some(class) = tag.strip_prefix(PLACEHOLDER) => {
                let target = class.parse().ok().and_then(|class| self.targets.get(&Id(class))).filter(|_| depth > 0);
                target.map_or(Type::Void, |target| self.resolve_within(target, depth - 1))
            }
            _ => of.clone(),
        }
    }

    pub fn finish(mut self) {
        for tag in std::mem::take(&mut self.tags) {
            let mut record = self.catalog.made[&tag].clone();
            record.fields.iter_mut().for_each(|field| field.of = self.resolve(&field.of));
            self.catalog.made.insert(tag, record);
        }
    }

    /// `step` is the distance that pointers of the class move by, or zero.
    pub fn add_class(&mut self, class: Id, mut accesses: Vec<Access>, step: i64) {
        accesses.retain(|access| (-MAX_OFFSET..MAX_OFFSET).contains(&access.offset));
        let target = match (1..MAX_OFFSET).contains(&step).then_some(step).or_else(|| sole_stride(&accesses)) {
            Some(stride) => self.element(&accesses, 0, stride, 0),
            None => self.record(accesses, None, 0),
        };
        let target = match target {
            Type::Integer { width, signed, .. } if self.may_overlap => unaligned(width, signed),
            Type::Opaque { size, .. } if self.may_overlap => crate::emit::c::floats::unaligned(8 * size as u8),
            Type::Pointer(_) | Type::Array(..) if self.may_overlap => {
                let size = self.catalog.size_of(&target).unwrap_or(0);
                self.add(vec![field("field", 0, target)], size)
            }
            other => other,
        };
        self.targets.insert(class, target);
    }

    pub fn object(&mut self, object: &Object, mut accesses: Vec<Access>, step: i64) -> Type {
        let (size, pointer_size) = (object.size.max(1), self.catalog.types.abi().pointer_size());
        accesses.retain(|access| (-MAX_OFFSET..MAX_OFFSET).contains(&access.offset));
        if (1..MAX_OFFSET).contains(&step) {
            accesses.iter_mut().for_each(|access| access.terms.push((step, Interval::of(32, true))));
        }
        // Initial pointers can be written only into fields that are pointers.
        let pointers = object.pointers.iter().map(|&(position, ..)| {
            let pointer = Some(Type::Void.pointer());
            Access { offset: position as i64, size: pointer_size, terms: Vec::new(), is_signed: false, pointer }
        });
        let pointers: Vec<Access> = pointers.collect();
        if !pointers.is_empty() {
            let is_table = size.is_multiple_of(pointer_size)
                && object.pointers.iter().all(|entry| entry.0.is_multiple_of(pointer_size));
            if is_table && accesses.iter().all(|access| access.size == pointer_size) {
                return if size == pointer_size {
                    Type::Void.pointer()
                } else {
                    Type::Void.pointer().array(size / pointer_size)
                };
            }
            accesses
                .retain(|access| access.terms.is_empty() && !pointers.iter().any(|pointer| pointer.overlaps(access)));
            return self.record([pointers, accesses].concat(), Some(size), 0);
        }
        let first_word = object.bytes.split(|&byte| byte == 0).next().and_then(crate::emit::c::text::as_text);
        if object.identity().is_none() && first_word.is_some_and(|text| text.len() >= 4) {
            return Type::CHAR.array(size);
        }
        if accesses.is_empty() {
            return if crate::emit::c::text::is_text(object) { Type::CHAR } else { Type::integer(8, false) }
                .array(size);
        }
        match sole_stride(&accesses)
            .or_else(|| uniform_size(&accesses))
            .filter(|&stride| size.is_multiple_of(stride as u64))
        {
            Some(stride) if size > stride as u64 => {
                let element = self.element(&accesses, 0, stride, 0);
                let length = size / self.catalog.size_of(&element).unwrap_or(1).max(1);
                element.array(length)
            }
            // A compiler takes an index to stay in its array. One that may reach any field makes all of them one array.
            _ if let Some(access) = accesses.iter().find(|access| access.may_leave(size))
                && object.identity().is_none() =>
            {
                let element =
                    Some(access).filter(|access| size.is_multiple_of(access.size) && access.pointer.is_none());
                let (bytes, is_signed) = element.map_or((1, false), |access| (access.size, access.is_signed));
                unaligned(8 * bytes as u8, is_signed).array(size / bytes)
            }
            _ => self.record(accesses, Some(size), 0),
        }
    }

    /// The element of an array that begins at `start`.
    fn element(&mut self, accesses: &[Access], start: i64, stride: i64, depth: usize) -> Type {
        let inner: Vec<Access> = accesses.iter().map(|access| access.in_element(start, stride)).collect();
        let stays_inside = |access: &Access| access.reach().within(Interval::new(0, stride - access.size as i64));
        match uniform_size(&inner).filter(|size| stride % size == 0) {
            // Rows are declared only if no index runs over their end. Otherwise the array is flat.
            Some(size) if inner.iter().any(|access| access.stride() == Some(size)) => {
                let scalar = scalar(&inner);
                if inner.iter().all(stays_inside) { scalar.array((stride / size) as u64) } else { scalar }
            }
            Some(1) if inner.len() as i64 >= stride => scalar(&inner),
            _ if inner.iter().all(|access| access.size as i64 > stride) => Type::integer(8, false),
            _ => self.record(inner, Some(stride as u64), depth + 1),
        }
    }

    /// A struct, or a scalar if that is all there is. With no `size`, the last array is left open.
    fn record(&mut self, mut accesses: Vec<Access>, size: Option<u64>, depth: usize) -> Type {
        let end = size.map_or(MAX_OFFSET, |size| size as i64);
        accesses.retain(|access| access.offset >= 0 && access.offset + access.size as i64 <= end);
        accesses.retain(|access| access.terms.is_empty() || depth < MAX_DEPTH);
        accesses.sort_by_key(|access| (access.offset, std::cmp::Reverse((access.stride(), access.size))));
        let (mut fields, mut free, mut rest) = (Vec::new(), 0, &accesses[..]);
        while let [first, ..] = rest {
            let start = first.offset;
            if start < free {
                rest = &rest[1..];
                continue;
            }
            let stride = first.stride().filter(|&stride| stride >= first.size as i64 && start + stride <= end);
            let (stem, of, taken) = match stride {
                Some(stride) => self.array(rest, stride, size.map(|_| end), depth),
                None => {
                    let alike =
                        rest.iter().take_while(|other| (other.offset, other.size) == (start, first.size)).count();
                    ("field", scalar(&rest[..alike]), alike)
                }
            };
            fields.extend(padding(free, start));
            free = start + self.catalog.size_of(&of).unwrap_or(0) as i64;
            fields.push(field(stem, start, of));
            rest = &rest[taken..];
        }
        fields.extend(size.and_then(|_| padding(free, end)));
        match &fields[..] {
            [] => Type::integer(8, false),
            [only] if only.of.scalar().is_some() => only.of.clone(),
            [Field { of: Type::Array(element, 0), .. }] => Type::clone(element),
            _ => self.add(fields, size.unwrap_or(free as u64)),
        }
    }

    /// The array that the first access indexes, and how many of the accesses it accounts for.
    fn array(
        &mut self,
        accesses: &[Access],
        stride: i64,
        end: Option<i64>,
        depth: usize,
    ) -> (&'static str, Type, usize) {
        let (first, start) = (&accesses[0], accesses[0].offset);
        let reach = first.reach().high.saturating_add(1);
        // The whole range of a byte or more says nothing about where the array ends.
        let known_end = (reach - i128::from(start) < 255 * i128::from(stride)).then_some(reach as i64);
        let belongs = |access: &&Access| match known_end {
            _ if access.offset < start + stride => true,
            Some(end) => access.offset < end,
            // One element on is a neighbour, as in `a[i + 1]`. Farther on is another array.
            None => access.stride() == Some(stride) && access.offset < start + 2 * stride,
        };
        let taken = accesses.iter().take_while(belongs).count();
        let element = self.element(&accesses[..taken], start, stride, depth);
        let size = self.catalog.stride_of(&element).unwrap_or(1);
        let next = accesses.get(taken).map(|next| next.offset).or(end);
        let rounded = known_end.map(|end| start + (end - start + stride - 1).max(stride) / stride * stride);
        let length = next.map(|next| next.min(rounded.unwrap_or(next))).map_or(0, |end| ((end - start) / size).max(1));
        ("array", element.array(length as u64), taken)
    }

    fn add(&mut self, fields: Vec<Field>, size: u64) -> Type {
        let of = self.catalog.add("s", Record { is_union: false, is_tagged: true, fields, size, align: 1, depth: 1 });
        if let Type::Record { tag, .. } = &of {
            self.tags.push(tag.clone());
        }
        of
    }
}

fn field(stem: &str, offset: i64, of: Type) -> Field {
    Field { name: Some(format!("{stem}_{offset:x}")), of, offset: offset as u64, bits: None }
}

fn padding(from: i64, to: i64) -> Option<Field> {
    (from < to).then(|| field("gap", from, Type::integer(8, false).array((to - from) as u64)))
}

/// The type for accesses of one size.
fn scalar(accesses: &[Access]) -> Type {
    let is_signed = 2 * accesses.iter().filter(|access| access.is_signed).count() >= accesses.len();
    // One pointer among many numbers does not make an array of pointers.
    let pointers: Vec<&Type> = accesses.iter().filter_map(|access| access.pointer.as_ref()).collect();
    let pointer = pointers.first().filter(|_| 4 * pointers.len() >= accesses.len()).map(|&of| of.clone());
    pointer.unwrap_or_else(|| Type::integer(accesses[0].size as u8 * 8, is_signed))
}

/// The size of every access, if they could all be to one array of scalars.
fn uniform_size(accesses: &[Access]) -> Option<i64> {
    let size = accesses.first()?.size as i64;
    let is_aligned = |access: &Access| access.offset % size == 0 && access.terms.iter().all(|term| term.0 % size == 0);
    accesses.iter().all(|access| access.size as i64 == size && is_aligned(access)).then_some(size)
}

/// The stride of the whole, if it is one array and not a struct that has one.
fn sole_stride(accesses: &[Access]) -> Option<i64> {
    let stride = accesses.iter().filter_map(Access::stride).max().filter(|&stride| stride < MAX_OFFSET)?;
    let indexed: Vec<&Access> = accesses.iter().filter(|access| access.stride() == Some(stride)).collect();
    let first = indexed.iter().map(|access| access.offset).min()?;
    let is_like = |a: &Access, b: &Access| (a.offset - b.offset) % stride == 0 && a.size == b.size;
    let fits = |access: &Access| indexed.iter().take(64).any(|other| is_like(access, other));
    let has_header = first > 0 && accesses.iter().any(|access| access.offset < first && access.terms.is_empty());
    let is_one_array = first < stride && !has_header && (uniform_size(accesses).is_some() || accesses.iter().all(fits));
    (is_one_array
        || (accesses.iter().all(|access| !access.terms.is_empty()) && first <= 0 && uniform_size(accesses).is_some()))
    .then_some(stride)
}
