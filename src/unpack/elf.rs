//! Unpacks an ELF file. A loader either lays out a whole other file, headers and all, or decrypts its own in place.

use super::{Unpacked, finish, handover};
use crate::emulate::Process;
use crate::{Error, Image};
use object::{Object, ObjectSegment};
use std::ops::Range;

const ENTRY_OFFSET: usize = 24;

pub fn unpack(
    process: &mut Process,
    span: Range<u64>,
    steps: u64,
    progress: &mut dyn FnMut(u64),
) -> Result<Unpacked, Error> {
    let image = process.memory().image().clone();
    let mut handover = handover::find(process, span, steps, progress);
    let steps = process.emulator.steps;
    let Some(file) = handover.laid_out.take() else {
        return finish(&image, changed_in_place(&image, &handover)?, handover, steps);
    };
    // Nothing else of the loader's is of use to that program.
    let (changed_bytes, last_calls, inner) = (file.len() as u64, handover.last_calls, Image::parse(&file)?);
    let (entry, imports, restored_uses) = (inner.entry(), 0, 0);
    Ok(Unpacked {
        file,
        image: inner,
        entry,
        stop: None,
        last_calls,
        changed_bytes,
        was_packed: true,
        imports,
        restored_uses,
        steps,
    })
}

fn changed_in_place(image: &Image, handover: &handover::Handover) -> Result<Vec<u8>, Error> {
    let (mut file, snapshot) = (image.file().to_vec(), &handover.snapshot);
    for segment in object::File::parse(image.file())?.segments() {
        let ((offset, size), start) = (segment.file_range(), segment.address());
        for range in &snapshot.written {
            let (from, to) = (range.start.max(start), range.end.min(start.saturating_add(size)));
            let source =
                snapshot.bytes.get(from.wrapping_sub(image.base()) as usize..to.wrapping_sub(image.base()) as usize);
            let target = file.get_mut(offset.wrapping_add(from - start) as usize..);
            target
                .into_iter()
                .flatten()
                .zip(source.filter(|_| from < to).unwrap_or_default())
                .for_each(|(old, new)| *old = *new);
        }
    }
    if let Some(entry) = handover.entry {
        let word = usize::from(image.bits() / 8);
        file[ENTRY_OFFSET..][..word].copy_from_slice(&entry.to_le_bytes()[..word]);
    }
    // A loader that stopped may have half replaced the headers.
    Ok(if Image::parse(&file).is_ok() { file } else { image.file().to_vec() })
}
