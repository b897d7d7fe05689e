//! What is worked out once for all the runs of a function.

use super::Subject;
use super::coverage::Goals;
use super::moved::Shifts;
use crate::emulate::Places;
use crate::ir::{Callee, Object, Storage};
use crate::memory::Extents;
use crate::types::{Signature, Type};
use crate::xref::{Access, Xref};
use std::ops::Range;

/// How much is varied of the writable data that the result does not refer to. The cost of a trial grows with it.
const MOST_UNREAD_BYTES: u64 = 8192;
/// An image that is based at zero has its headers below this, where the small numbers of any code would point.
const LOWEST_UNNAMED_ADDRESS: u64 = 0x1_0000;

pub struct Setup<'a> {
    pub subject: &'a Subject<'a>,
    pub places: Places,
    pub goals: Goals,
    pub shifts: Shifts,
    /// The bytes of globals that the result must be right for, whatever they hold.
    pub variables: Extents,
    /// Writable data that is neither constant nor known to the result, so that the original must not depend on it.
    pub unread: Vec<Range<u64>>,
    /// The result relies on indexes staying in bounds, so an input that leaves them may show nothing.
    pub assumes_bounds: bool,
    /// Set when the image has been moved, to learn which numbers are addresses.
    pub rebased: Option<Rebased<'a>>,
    /// By callee.
    prototypes: Vec<Option<Signature>>,
}

#[derive(Clone, Copy)]
pub struct Rebased<'a> {
    pub distance: u64,
    /// The values in question, as they were before the move.
    pub suspects: &'a [u64],
    /// A value of the original that stays as it was is known to be no address.
    pub judges_objects: bool,
}

impl<'a> Setup<'a> {
    pub fn new(subject: &'a Subject, places: &Places) -> Setup<'a> {
        let (function, declared, image) = (subject.function, &subject.function.declarations, subject.image);
        let word = u64::from(declared.pointer_width / 8);
        let mut fixed: Extents = subject.pinned.ranges().iter().chain(subject.private.ranges()).cloned().collect();
        let mut writable = Vec::new();
        for object in &declared.objects {
            if let Storage::Global { address, writable: true } = object.storage {
                writable.push(address..address + object.size);
                object.pointers.iter().for_each(|(at, ..)| _ = fixed.insert(address + at..address + at + word));
            }
        }
        let variables = writable.into_iter().flat_map(|range| without(range, &fixed)).collect();

        let known =
            declared.objects.iter().filter_map(global_range).chain(image.stack_cookie().map(|at| at..at + word));
        known.for_each(|range| _ = fixed.insert(range));
        let data = image.segments().iter().filter(|segment| segment.writable && !segment.executable);
        let (mut unread, mut left) = (Vec::new(), MOST_UNREAD_BYTES);
        for range in data.filter(|data| !data.name.is_empty()).flat_map(|data| without(data.range.clone(), &fixed)) {
            // What only the loader writes lies in whole words.
            let words = (range.start..range.end.min(range.start + left)).step_by(word as usize);
            let last = words.take_while(|&at| image.is_writable(at) && image.is_writable(at + word - 1)).last();
            unread.extend(last.map(|last| range.start..range.end.min(last + word)));
            left = left.saturating_sub(last.map_or(0, |last| last + word - range.start));
        }
        // Varied entropy leads the original to other entries of its opaque tables, which must hold what they always do.
        if let Some(xref) = subject.assumes("entropy").then(|| Xref::of(image)).flatten() {
            unread = unread.into_iter().flat_map(|range| changeable(xref, range)).collect();
        }
        Setup {
            subject,
            places: places.clone(),
            goals: Goals::of(function),
            shifts: Shifts::new(declared),
            variables,
            unread,
            assumes_bounds: subject.assumes("extent") || subject.assumes("object-bounds"),
            rebased: None,
            prototypes: declared.callees.iter().map(|callee| subject.prototype(callee)).collect(),
        }
    }

    /// Whether an address is the program's own: an outside pointer is assumed to reach little there.
    pub fn is_inside(&self, address: u64) -> bool {
        let Places { stack, thread, .. } = &self.places;
        stack.contains(&address) || thread.contains(&address) || self.subject.image.segment_at(address).is_some()
    }

    /// Whether code could mean a place in the file by this number.
    pub fn may_be_address(&self, number: u64) -> bool {
        self.subject.image.segment_at(number).is_some_and(|segment| {
            number >= LOWEST_UNNAMED_ADDRESS || (!segment.name.is_empty() && segment.range.start > 0)
        })
    }

    /// Whether the lifter could mean a place in the file or on the stack by this number.
    pub fn is_own_address(&self, number: u64) -> bool {
        self.may_be_address(number) || self.places.stack.contains(&number)
    }

    pub fn prototype(&self, callee: &Callee) -> Option<&Signature> {
        let callees = &self.subject.function.declarations.callees;
        self.prototypes[callees.iter().position(|known| known == callee)?].as_ref()
    }

    /// Whether the callee may write through its argument at `index`.
    pub fn may_write(&self, callee: &Callee, index: usize) -> bool {
        let Some(prototype) = self.prototype(callee) else { return true };
        match prototype.parameter_types.get(index).map(Type::plain) {
            Some(Type::Pointer(target)) => !matches!(**target, Type::Const(_)),
            Some(_) => false,
            None => !callee.name.contains("printf"),
        }
    }
}

fn global_range(object: &Object) -> Option<Range<u64>> {
    match object.storage {
        Storage::Global { address, .. } | Storage::External { address } => Some(address..address + object.size),
        _ => None,
    }
}

/// The parts of `range` that `holes` leave.
fn without(range: Range<u64>, holes: &Extents) -> Vec<Range<u64>> {
    let (mut parts, mut start) = (Vec::new(), range.start);
    let first = holes.ranges().partition_point(|hole| hole.end <= range.start);
    for hole in holes.ranges()[first..].iter().take_while(|hole| hole.start < range.end) {
        parts.push(start..hole.start);
        start = hole.end;
    }
    parts.push(start..range.end);
    parts.retain(|part| !part.is_empty());
    parts
}

/// The parts of `range` in variables that the file does anything with but read.
fn changeable(xref: &Xref, range: Range<u64>) -> Vec<Range<u64>> {
    let (mut found, mut at) = (Vec::new(), range.start);
    while at < range.end {
        let variable = xref.object_around(at).map_or(range.clone(), |bounds| bounds.wide);
        let (uses, end) = (xref.uses(&variable), variable.end.clamp(at + 1, range.end));
        if uses.is_exported || !uses.pointers.is_empty() || uses.references.iter().any(|it| it.access != Access::Read) {
            found.push(at..end);
        }
        at = end;
    }
    found
}
