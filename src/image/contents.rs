//! The bytes of an address space. Zero fill takes no room, and clones share what neither has written.

use std::ops::Range;
use std::sync::Arc;

/// A write this far into zero fill starts a new chunk, so that the zeros before it are never allocated.
const LONGEST_GAP: u64 = 1 << 16;

#[derive(Clone)]
struct Chunk {
    range: Range<u64>,
    /// The whole file, until the chunk is written.
    source: Arc<Vec<u8>>,
    /// The part of `source` that gives the leading bytes. The rest is zero.
    stored: Range<usize>,
}

impl Chunk {
    fn own(range: Range<u64>, bytes: &[u8]) -> Chunk {
        Chunk { range, source: Arc::new(bytes.to_vec()), stored: 0..bytes.len() }
    }

    #[inline]
    fn stored_from(&self, address: u64) -> &[u8] {
        let offset = (address - self.range.start).min(self.stored.len() as u64) as usize;
        &self.source[self.stored.start + offset..self.stored.end]
    }

    fn write(&mut self, offset: usize, piece: &[u8]) {
        if self.stored != (0..self.source.len()) {
            *self = Chunk::own(self.range.clone(), self.stored_from(self.range.start));
        }
        let bytes = Arc::make_mut(&mut self.source);
        bytes.resize(bytes.len().max(offset + piece.len()), 0);
        bytes[offset..offset + piece.len()].copy_from_slice(piece);
        self.stored = 0..bytes.len();
    }
}

#[derive(Clone, Default)]
pub struct Contents {
    /// Sorted and disjoint.
    chunks: Vec<Chunk>,
    file: Arc<Vec<u8>>,
}

impl Contents {
    /// Nothing is mapped yet. Parts of `file` that are mapped later take no more room.
    pub fn of_file(file: Arc<Vec<u8>>) -> Contents {
        Contents { chunks: Vec::new(), file }
    }

    /// The same file, with nothing mapped.
    pub fn unmapped(&self) -> Contents {
        Contents::of_file(self.file.clone())
    }

    pub fn file(&self) -> &[u8] {
        &self.file
    }

    #[inline]
    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.chunks.partition_point(|chunk| chunk.range.end <= address);
        (self.chunks.get(index)?.range.start <= address).then_some(index)
    }

    /// Maps `range` with `bytes` at its start, unless it is empty or overlaps mapped memory.
    pub fn map(&mut self, range: Range<u64>, bytes: &[u8]) -> bool {
        let index = self.chunks.partition_point(|chunk| chunk.range.end <= range.start);
        let free = !range.is_empty() && self.chunks.get(index).is_none_or(|next| next.range.start >= range.end);
        if free {
            let length = (bytes.len() as u64).min(range.end - range.start) as usize;
            let chunk = match bytes.first().and_then(|first| self.file.element_offset(first)) {
                Some(offset) => Chunk { range, source: self.file.clone(), stored: offset..offset + length },
                None => Chunk::own(range, &bytes[..length]),
            };
            self.chunks.insert(index, chunk);
        }
        free
    }

    /// The parts of a range that are not mapped.
    pub fn gaps(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        super::layout::gaps(&self.chunks, |chunk| &chunk.range, range)
    }

    /// Each run of stored bytes, with its address.
    pub fn runs(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.chunks.iter().map(|chunk| (chunk.range.start, chunk.stored_from(chunk.range.start)))
    }

    #[inline]
    pub fn stored_from(&self, address: u64) -> &[u8] {
        self.index_of(address).map_or(&[], |index| self.chunks[index].stored_from(address))
    }

    #[inline]
    pub fn read(&self, address: u64, bytes: u8) -> Option<u64> {
        if let Some(&word) = self.chunks[self.index_of(address)?].stored_from(address).first_chunk() {
            return Some(u64::from_le_bytes(word) & (u64::MAX >> (64 - 8 * bytes)));
        }
        let mut word = [0; 8];
        (self.read_into(address, &mut word[..bytes.into()]) == usize::from(bytes)).then(|| u64::from_le_bytes(word))
    }

    pub fn read_into(&self, address: u64, buffer: &mut [u8]) -> usize {
        let mut done = 0;
        while let Some((index, at, length)) = self.next_piece(address, done, buffer.len()) {
            let stored = self.chunks[index].stored_from(at);
            let (copied, zeroed) = buffer[done..done + length].split_at_mut(stored.len().min(length));
            copied.copy_from_slice(&stored[..copied.len()]);
            zeroed.fill(0);
            done += length;
        }
        done
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> usize {
        let mut done = 0;
        while let Some((index, at, length)) = self.next_piece(address, done, bytes.len()) {
            let piece = &bytes[done..done + length];
            let chunk = &mut self.chunks[index];
            if at - chunk.range.start > chunk.stored.len() as u64 + LONGEST_GAP {
                let end = std::mem::replace(&mut chunk.range.end, at);
                self.chunks.insert(index + 1, Chunk::own(at..end, piece));
            } else {
                chunk.write((at - chunk.range.start) as usize, piece);
            }
            done += length;
        }
        done
    }

    /// The chunk, address and length of the part of an access that follows its first `done` bytes.
    fn next_piece(&self, address: u64, done: usize, total: usize) -> Option<(usize, u64, usize)> {
        let at = address + done as u64;
        let index = self.index_of(at).filter(|_| done < total)?;
        Some((index, at, (self.chunks[index].range.end - at).min((total - done) as u64) as usize))
    }
}
