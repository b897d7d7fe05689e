//! Where functions start and how far they may reach, with or without symbols.

use super::code::Code;
use super::sweep::Findings;
use super::{Access, Pointer, within};
use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use std::ops::Range;

/// What the file itself says about its functions.
pub struct Listing {
    /// Sorted, with no repeats.
    starts: Vec<u64>,
    /// The functions whose size it gives. Sorted and disjoint.
    pub sized: Vec<Range<u64>>,
    /// All code, cut at each start. Decoding begins anew there, in case data has put the decoder out of step.
    pub pieces: Vec<Range<u64>>,
}

impl Listing {
    pub fn of(code: &Code) -> Listing {
        let (image, listed) = (&code.image, code.image.listed());
        let mut sized = unwound(code);
        sized.extend(listed.functions.iter().cloned());
        sized.extend(image.functions().map(|symbol| symbol.address..symbol.address.saturating_add(symbol.size)));
        let mut starts: Vec<u64> = sized.iter().map(|function| function.start).chain(image.entry()).collect();
        starts.extend(listed.function_starts.iter().chain(image.initialisers()).chain(&listed.dumped_entry));
        starts.sort_unstable();
        starts.dedup();
        sized.retain(|function| !function.is_empty() && code.contains(function.start));
        sized.sort_unstable_by_key(|function| (function.start, function.end));
        sized.dedup_by_key(|function| function.start);
        for function in &mut sized {
            let next = starts.get(starts.partition_point(|&start| start <= function.start));
            function.end = function.end.min(next.copied().unwrap_or(u64::MAX));
        }
        let cuts = starts.iter().copied().chain(code.sections.iter().map(|section| section.start));
        Listing { pieces: extents(code, cuts.collect()), starts, sized }
    }
}

/// The functions in an ELF file's unwind table, as far as it can be read.
fn unwound(code: &Code) -> Vec<Range<u64>> {
    let Some(range) = &code.image.listed().eh_frame else { return Vec::new() };
    let mut table = EhFrame::new(code.image.stored(range), LittleEndian);
    table.set_address_size(code.word());
    let bases = BaseAddresses::default().set_eh_frame(range.start);
    let (mut entries, mut functions) = (table.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
        {
            functions.push(function.initial_address()..function.end_address());
        }
    }
    functions
}

/// Sorted and disjoint. Each reaches to the next function or the end of its section.
pub fn functions(code: &Code, listing: &Listing, found: &Findings, pointers: &[Pointer]) -> Vec<Range<u64>> {
    let called = found.calls.iter().map(|call| call.callee);
    let mut starts: Vec<u64> = listing.starts.iter().chain(&found.prologues).copied().chain(called).collect();
    let sure = extents(code, starts.clone());
    let taken = found.sites.iter().filter(|site| site.access == Access::Address).map(|site| site.target);
    // Compilers align a function that they jump to, unlike the scattered pieces of an obfuscated one.
    let jumped_to = found.jumps.iter().filter(|jump| {
        let leaves = around(&sure, jump.at).is_some_and(|function| !function.contains(&jump.callee));
        leaves && jump.callee % 16 == 0 && code.section_of(jump.at) == code.section_of(jump.callee)
    });
    let mut hinted: Vec<u64> =
        taken.chain(pointers.iter().map(|it| it.target)).chain(jumped_to.map(|jump| jump.callee)).collect();
    hinted.retain(|address| found.gaps.binary_search(address).is_ok());
    hinted.sort_unstable();
    hinted.dedup();
    for hints in hinted.chunk_by(|&a, &b| around(&sure, a) == around(&sure, b)) {
        match around(&sure, hints[0]) {
            Some(extent) => starts.extend(past_the_end(found, extent, hints)),
            None => starts.extend(hints),
        }
    }
    extents(code, starts)
}

/// The hints in an extent that are not labels of the function before them.
fn past_the_end(found: &Findings, extent: &Range<u64>, hints: &[u64]) -> Vec<u64> {
    let (mut starts, mut done, mut furthest) = (Vec::new(), extent.start, 0);
    for &hint in hints {
        // Any address after a computed jump may be one of its cases.
        if !within(&found.computed_jumps, &(done..hint), |&at| at).is_empty() {
            break;
        }
        let jumps = within(&found.jumps, &(done..hint), |jump| jump.at).iter().map(|jump| jump.callee);
        furthest = jumps.filter(|to| extent.contains(to)).fold(furthest, u64::max);
        starts.extend((furthest < hint).then_some(hint));
        done = hint;
    }
    starts
}

fn extents(code: &Code, mut starts: Vec<u64>) -> Vec<Range<u64>> {
    starts.sort_unstable();
    starts.dedup();
    let nexts = starts.iter().skip(1).copied().chain([u64::MAX]);
    let extent = |(&start, next): (&u64, u64)| Some(start..next.min(code.sections[code.section_of(start)?].end));
    starts.iter().zip(nexts).filter_map(extent).collect()
}

/// The one of some sorted and disjoint ranges that holds an address.
pub fn around(ranges: &[Range<u64>], address: u64) -> Option<&Range<u64>> {
    ranges.get(ranges.partition_point(|range| range.end <= address)).filter(|range| range.start <= address)
}
