//! Opens a packed file: runs its loader in the emulator, and takes what is in memory when the program proper starts.
//!
//! No packer is known by its code. [`signs`] says whether to try, [`handover`] finds the entry point, [`imports`]
//! undoes the protection of imports, and [`pe`] and [`elf`] write a file that other tools can open.

mod anti_dump;
mod elf;
mod handover;
mod imports;
mod pe;
mod resume;
mod signs;
#[cfg(test)]
mod tests;

pub(crate) use anti_dump::cpu_checks;
pub(crate) use signs::{added_sections, from_late_code, home_of_code, protected_entry};
pub use signs::{is_packed, protector};

use crate::emulate::Process;
use crate::image::{Loaded, Segment};
use crate::{Assumption, Error, Format, Image, Invocation};
use handover::{Handover, Snapshot};
use std::collections::BTreeMap;

/// How many instructions a loader may run, unless the caller says otherwise.
pub const LOADER_STEPS: u64 = 600_000_000;
/// Memory is copied whole, several times.
const LARGEST_SPAN: u64 = 192 << 20;

/// What a loader left.
#[derive(Clone)]
#[non_exhaustive]
pub struct Unpacked {
    /// A PE or ELF file of the program. If the loader did not finish, it has what was unpacked so far.
    pub file: Vec<u8>,
    /// That file, with what else the loader set up: the image to scan and lift.
    pub image: Image,
    /// Where the program proper starts, if the loader got there.
    pub entry: Option<u64>,
    /// Why the result is not whole.
    pub stop: Option<String>,
    /// The last imports and system calls of the run, with their arguments and results.
    pub last_calls: Vec<String>,
    /// How many bytes of the file's memory the loader changed.
    pub changed_bytes: u64,
    /// The loader changed the program's code, and did not only prepare for it.
    pub was_packed: bool,
    /// The size of the new import table.
    pub imports: usize,
    /// How many slots and instructions reached an import through a protector's code, and now do so directly.
    pub restored_uses: usize,
    /// About how many instructions ran.
    pub steps: u64,
}

/// Runs a file's loader for about `steps` instructions at most, telling `progress` how many have run. A loader that
/// cannot be finished is a partial result, not an error.
pub fn unpack(image: &Image, steps: u64, progress: &mut dyn FnMut(u64)) -> Result<Unpacked, Error> {
    if image.file().is_empty() || image.listed().is_dump || !matches!(image.format(), Format::Pe | Format::Elf) {
        return Err(Error::CannotUnpack("it is not a PE or ELF file as it ships".to_owned()));
    }
    let end = image.segments().last().map_or(0, |segment| segment.range.end);
    let span = image.base()..end;
    if span.is_empty() || end - span.start > LARGEST_SPAN {
        return Err(Error::CannotUnpack(format!("its memory spans more than {} MB", LARGEST_SPAN >> 20)));
    }
    let mut process = Process::start(image, &Invocation::default()).map_err(Error::CannotStart)?;
    (process.files.is_input_open, process.windows.stops_at_messages) = (true, true);
    let unpack = if image.format() == Format::Pe { unpack_pe } else { elf::unpack };
    unpack(&mut process, span, steps, progress)
}

/// The image to work on: what the loader leaves if the file looks packed, and else the file's own.
pub(crate) fn opened(image: &Image, steps: u64, progress: &mut dyn FnMut(u64)) -> Image {
    let unpacked = (steps > 0 && !image.listed().is_moved && is_packed(image))
        .then(|| unpack(image, steps, progress).ok())
        .flatten();
    unpacked.map_or_else(|| image.clone(), |unpacked| unpacked.image)
}

/// What a lift of a loader's work takes on trust.
pub(crate) fn assumptions(loaded: &Loaded) -> Vec<Assumption> {
    let text = "what the file's loader left in memory is the same on every machine and in every run".to_owned();
    let stopped = loaded.stop.iter().map(|cause| Assumption {
        kind: "startup-stopped",
        text: format!("the function needs nothing from after the point where the loader stopped: {cause}"),
    });
    [Assumption { kind: "unpacked", text }].into_iter().chain(stopped).collect()
}

fn unpack_pe(
    process: &mut Process,
    span: std::ops::Range<u64>,
    steps: u64,
    progress: &mut dyn FnMut(u64),
) -> Result<Unpacked, Error> {
    let image = process.memory().image().clone();
    let mut handover = handover::find(process, span, steps, progress);
    let (steps, home) = (process.emulator.steps, signs::home_of_code(&image).map_or(0..0, |it| it.range.clone()));
    let imports = imports::find(process, &handover.snapshot, image.base(), home);
    let used = imports.slots.values().copied().chain(imports.sites.iter().map(|site| site.export));
    let addresses = used.chain(handover.snapshot.exports.iter().copied());
    let exports: BTreeMap<_, _> = addresses.filter_map(|it| Some((it, process.windows.export_at(it)?))).collect();
    if let (Some(slot), None) = (imports.lost_slots.first(), &handover.stop) {
        let count = imports.lost_slots.len();
        handover.stop = Some(format!("the imports behind {count} slots were not found, the first at {slot:#x}"));
    }
    let (file, count) = pe::rebuild(pe::Parts {
        image: &image,
        memory: handover.snapshot.bytes.clone(),
        entry: handover.entry.or(image.entry()).unwrap_or(image.base()),
        resumption: handover.resumption.as_ref(),
        imports: &imports,
        looked_up: &handover.looked_up,
        exports: &exports,
    })
    .ok_or_else(|| Error::CannotUnpack("its headers leave no room for a table of its sections".to_owned()))?;

    let is_resumed = handover.resumption.is_some();
    let mut unpacked = finish(&image, file, handover, steps)?;
    if is_resumed {
        unpacked.entry = unpacked.image.entry();
    }
    exports.iter().for_each(|(&address, export)| unpacked.image.add_import(&export.import_name(), address));
    Ok(Unpacked { imports: count, restored_uses: imports.wrapped_slots + imports.sites.len(), ..unpacked })
}

/// Loads the new `file`, and adds what the loader left on the heap.
fn finish(packed: &Image, file: Vec<u8>, handover: Handover, steps: u64) -> Result<Unpacked, Error> {
    let Handover {
        entry,
        stop,
        snapshot: Snapshot { bytes, written, heap: (heap, heap_bytes), .. },
        last_calls,
        has_ended,
        ..
    } = handover;
    let changes_in = |segment: &Segment| {
        let before = packed.stored(&segment.range).iter().chain(std::iter::repeat(&0));
        let now =
            bytes.get((segment.range.start - packed.base()) as usize..(segment.range.end - packed.base()) as usize);
        now.unwrap_or_default().iter().zip(before).filter(|(now, before)| now != before).count() as u64
    };
    let changed_bytes = packed.segments().iter().map(changes_in).sum();
    let was_packed = signs::home_of_code(packed).is_some_and(|home| changes_in(home) > 0);
    if !was_packed && entry.is_none() && (has_ended || !is_packed(packed)) {
        return Err(Error::CannotUnpack("it is not packed: its entry point starts the program itself".to_owned()));
    }

    let mut image = Image::parse(&file)?;
    // A protector sums its own sections and reads the headers, so those stay as its loader left them.
    let headers = packed.segment_at(packed.base()).filter(|_| packed.format() == Format::Pe);
    for range in headers.map(|segment| segment.range.clone()).into_iter().chain([added_sections(packed)]) {
        let offsets = range.start.wrapping_sub(packed.base()) as usize..range.end.wrapping_sub(packed.base()) as usize;
        image.patch(range.start, bytes.get(offsets).unwrap_or_default());
    }
    image.map(Segment { name: "heap".to_owned(), range: heap.clone(), writable: true, executable: true });
    let kept = written.iter().filter(|range| heap.contains(&range.start));
    for range in kept.map(|range| range.start..range.end.min(heap.end)) {
        image.patch(range.start, &heap_bytes[(range.start - heap.start) as usize..(range.end - heap.start) as usize]);
    }
    image.set_loaded(Loaded {
        packed: packed.clone(),
        heap,
        written,
        stop: stop.clone(),
        steps,
        cpu_checks: Default::default(),
    });
    Ok(Unpacked {
        file,
        image,
        entry,
        stop,
        last_calls,
        changed_bytes,
        was_packed,
        imports: 0,
        restored_uses: 0,
        steps,
    })
}
