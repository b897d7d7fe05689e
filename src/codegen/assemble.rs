//! Lays the encoded blocks end to end: drops needless jumps, sizes the others, and appends the jump tables.

use super::encode::{Fragment, Writer};
use super::frame::Frame;
use super::link::{Compiled, Fixup, Measure, Referent};
use super::machine::{Body, Symbol};
use super::opcodes::Condition;
use super::{Addressing, Platform, Unsupported};
use regalloc2::{Block, Edit, InstOrEdit, Output};

const BREAKPOINT: u8 = 0xcc;
const TABLE_ENTRY: usize = 4;

pub fn run(body: &Body, allocated: &Output, frame: &Frame, platform: Platform) -> Result<Compiled, Unsupported> {
    let mut writer = Writer::new(frame, platform);
    writer.prologue()?;
    let mut blocks = Vec::new();
    for block in (0..body.blocks.len()).map(Block::new) {
        for item in allocated.block_insts_and_edits(body, block) {
            match item {
                InstOrEdit::Inst(id) => {
                    writer.instruction(&body.instructions[id.index()], allocated.inst_allocs(id))?
                }
                InstOrEdit::Edit(&Edit::Move { from, to }) => writer.copy(from, to)?,
            }
        }
        blocks.push(writer.take());
    }
    let destinations = destinations(&blocks);
    let chain = Chain::new(blocks, &destinations);
    Ok(chain.finish(body, platform.addressing))
}

/// For each block, where control really goes: past any that only jump on.
fn destinations(blocks: &[Vec<Fragment>]) -> Vec<usize> {
    let mut destinations: Vec<usize> = (0..blocks.len()).collect();
    let follow = |destinations: &[usize], mut block: usize| {
        while destinations[block] != block {
            block = destinations[block];
        }
        block
    };
    // In an endless loop of empty blocks, the last one seen leads to itself, and stays.
    for block in (1..blocks.len()).rev() {
        if let [Fragment { bytes, jump: Some((None, target)), .. }] = &blocks[block][..]
            && bytes.is_empty()
        {
            destinations[block] = follow(&destinations, target.index());
        }
    }
    (0..blocks.len()).map(|block| follow(&destinations, block)).collect()
}

/// All the fragments, in order.
struct Chain {
    fragments: Vec<Fragment>,
    /// For each block, the fragment that a jump to it goes to.
    entries: Vec<usize>,
}

impl Chain {
    fn new(blocks: Vec<Vec<Fragment>>, destinations: &[usize]) -> Chain {
        let (mut fragments, mut starts) = (Vec::new(), Vec::new());
        for (index, mut block) in blocks.into_iter().enumerate() {
            starts.push(fragments.len());
            if destinations[index] == index {
                let next = (index + 1..destinations.len()).find(|&later| destinations[later] == later);
                fall_through(&mut block, |target| Some(destinations[target.index()]) == next);
                fragments.extend(block);
            }
        }
        Chain { fragments, entries: destinations.iter().map(|&block| starts[block]).collect() }
    }

    /// The offset of each fragment and of the end, and whether each jump is long. Jumps start short and only grow.
    fn measure(&self) -> (Vec<usize>, Vec<bool>) {
        let mut are_long = vec![false; self.fragments.len()];
        loop {
            let mut offsets = vec![0];
            for (fragment, &is_long) in self.fragments.iter().zip(&are_long) {
                let jump = fragment.jump.map_or(0, |(condition, _)| jump(condition, is_long, 0).len());
                offsets.push(offsets[offsets.len() - 1] + fragment.bytes.len() + jump);
            }
            let mut has_grown = false;
            for (index, is_long) in are_long.iter_mut().enumerate() {
                if !*is_long && i8::try_from(self.distance(index, &offsets)).is_err() {
                    (*is_long, has_grown) = (true, true);
                }
            }
            if !has_grown {
                return (offsets, are_long);
            }
        }
    }

    /// From the end of a fragment to its jump's target.
    fn distance(&self, index: usize, offsets: &[usize]) -> i64 {
        let target = self.fragments[index].jump.map_or(index + 1, |(_, block)| self.entries[block.index()]);
        offsets[target] as i64 - offsets[index + 1] as i64
    }

    fn finish(self, Body { tables, outgoing, .. }: &Body, addressing: Addressing) -> Compiled {
        let (offsets, are_long) = self.measure();
        let code_size = offsets[self.fragments.len()];
        let mut table_starts = vec![code_size.next_multiple_of(TABLE_ENTRY)];
        for table in tables {
            table_starts.push(table_starts[table_starts.len() - 1] + TABLE_ENTRY * table.len());
        }
        let mut compiled = Compiled {
            bytes: Vec::new(),
            code_size,
            makes_calls: outgoing.is_some(),
            fixups: Vec::new(),
            changes: Vec::new(),
        };
        for (index, fragment) in self.fragments.iter().enumerate() {
            let start = offsets[index];
            compiled.bytes.extend(&fragment.bytes);
            if let Some((condition, _)) = fragment.jump {
                compiled.bytes.extend(jump(condition, are_long[index], self.distance(index, &offsets)));
            }
            compiled.changes.extend(fragment.changes.iter().map(|&(offset, change)| (start + offset, change)));
            for &Fixup { offset, referent, addend, measure } in &fragment.fixups {
                let referent = match referent {
                    Symbol::Address(address) => Referent::Address(address),
                    Symbol::Table(table) => Referent::Own(table_starts[table]),
                };
                compiled.fixups.push(Fixup { offset: start + offset, referent, addend, measure });
            }
        }
        for (table, &start) in tables.iter().zip(&table_starts) {
            compiled.bytes.resize(start, BREAKPOINT);
            for target in table.iter().map(|block| offsets[self.entries[block.index()]]) {
                if addressing == Addressing::Absolute {
                    let (offset, referent) = (compiled.bytes.len(), Referent::Own(target));
                    compiled.fixups.push(Fixup { offset, referent, addend: 0, measure: Measure::Absolute });
                }
                compiled.bytes.extend((target as i32 - start as i32).to_le_bytes());
            }
        }
        compiled
    }
}

/// Drops a block's last jump if it leads to the next block, or if the opposite of the one before would.
fn fall_through(block: &mut [Fragment], is_next: impl Fn(Block) -> bool) {
    let [earlier @ .., last] = block else { return };
    let Some((None, otherwise)) = last.jump else { return };
    if is_next(otherwise) {
        last.jump = None;
    } else if let Some(Fragment { jump: Some((Some(condition), taken)), .. }) = earlier.last_mut()
        && last.bytes.is_empty()
        && is_next(*taken)
    {
        (*condition, *taken) = (condition.opposite(), otherwise);
        last.jump = None;
    }
}

fn jump(condition: Option<Condition>, is_long: bool, distance: i64) -> Vec<u8> {
    let [a, b, c, d] = (distance as i32).to_le_bytes();
    match (condition, is_long) {
        (None, false) => vec![0xeb, a],
        (None, true) => vec![0xe9, a, b, c, d],
        (Some(condition), false) => vec![0x70 + condition as u8, a],
        (Some(condition), true) => vec![0x0f, 0x80 + condition as u8, a, b, c, d],
    }
}
