//! Carrying out an import on a path's own memory, with the model that the emulator uses.
//!
//! A model works on numbers. In a function, the frame has none, so it is shown at the lowest place where it could be,
//! and the heap is the part of it far below the stack pointer. Blocks are then locals like any other.

use super::attempt::Engine;
use super::stop::Stop;
use crate::effort::{self, Work};
use crate::emulate::{Guest, Model};
use crate::explore::paths::state::{FRAME_HEAP, frame_offset};
use crate::explore::paths::symbols::Conditions;
use crate::ir::{Value, mask};
use crate::memory::Space;
use crate::types::{Abi, Convention};
use crate::x86::{Control, Cpu, Slot};
use std::ops::Range;

/// The functions whose new blocks hold nothing that a program may rely on.
const RAW_ALLOCATORS: [&str; 6] = ["malloc", "realloc", "_Znwm", "_Znam", "_Znwj", "_Znaj"];
const OTHER_ALLOCATORS: [&str; 7] = ["calloc", "free", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdlPvj", "_ZdaPvm"];
/// The most that one model may move or clear. Past that the call stays, which is still right.
const LONGEST_RUN: u64 = 1 << 20;
/// A function with this many blocks alive is taken to allocate without end, and its calls stay.
const MOST_FRAME_BLOCKS: usize = 256;
const MOST_PROGRAM_BLOCKS: usize = 1 << 16;

struct Call<'a, 'b> {
    engine: &'a mut Engine<'b>,
    cpu: &'a Cpu,
    clears_blocks: bool,
    /// The value that the model needed, and that is not known.
    unknown: Option<Value>,
    stop: Option<Stop>,
}

pub fn is_allocator(name: &str) -> bool {
    RAW_ALLOCATORS.contains(&name) || OTHER_ALLOCATORS.contains(&name)
}

impl Engine<'_> {
    /// Carries out the call of the import that has just been entered, if the plan and its arguments allow that.
    pub(super) fn carry_out(&mut self, cpu: &mut Cpu, name: &str) -> Result<Option<Control>, Stop> {
        if let Some(program) = self.request.program {
            return self.call_in(program, cpu, name).map(Some);
        }
        if let Some(control) = self.find_thread_variable(cpu, name)? {
            return Ok(Some(control));
        }
        if let Some(control) = self.call_fill(cpu, name)? {
            return Ok(Some(control));
        }
        // Start-up may have left byte code in a C++ container, whose accessors are imports too.
        let is_accessor = self.request.started.is_some() && name.starts_with("_ZN");
        let is_wanted = (is_allocator(name) || is_accessor) && !self.plan.keeps_allocations;
        let Some(model) = Model::of(self.abi.system, name).filter(|_| is_wanted) else { return Ok(None) };
        self.apply_model(cpu, name, model)
    }

    pub(super) fn apply_model(&mut self, cpu: &mut Cpu, name: &str, model: Model) -> Result<Option<Control>, Stop> {
        let (path, effects, exposures) = (self.path.clone(), self.body.effects.len(), self.body.exposures.len());
        // One instruction makes all of its accesses, which must not look like a loop's rounds.
        self.cursor.has_fixed_address = true;
        let clears_blocks = !RAW_ALLOCATORS.contains(&name);
        let mut call = Call { engine: self, cpu, clears_blocks, unknown: None, stop: None };
        let result = model.apply_in_memory(&mut call).map(|bits| call.word_value(bits));
        let Call { unknown, stop, .. } = call;
        let Some(result) = result else {
            self.path = path;
            self.body.effects.truncate(effects);
            self.body.exposures.truncate(exposures);
            if let Some(unknown) = unknown.filter(|_| self.request.program.is_some() || self.survey.is_interpreted()) {
                self.blame_state(unknown)?;
            }
            return stop.map_or(Ok(None), Err);
        };
        self.seen.carried_out.insert(name.to_owned());
        let popped = if self.bits == 32 { model.popped_bytes } else { 0 };
        self.return_from_import(cpu, name, result, popped).map(Some)
    }

    /// The number that models see for a position in the frame.
    fn shown_position(&self, position: u64) -> u64 {
        self.terms.facts(self.inputs.sp).min.wrapping_add_signed(frame_offset(position))
    }

    /// The heap block around a position in the frame.
    pub(super) fn frame_block(&self, position: u64) -> Option<Range<u64>> {
        let shown = self.shown_position(position);
        let block = self.path.heap.around(shown).filter(|_| FRAME_HEAP.contains(&position))?;
        Some(position - (shown - block.start)..position + (block.end - shown))
    }
}

impl Call<'_, '_> {
    fn arena(&self) -> Range<u64> {
        match self.engine.request.program {
            Some(program) => program.areas.arena.clone(),
            None => self.engine.shown_position(FRAME_HEAP.start)..self.engine.shown_position(FRAME_HEAP.end),
        }
    }

    /// The value of a word that a model gives: an address in the frame, or else that number.
    fn word_value(&self, bits: u64) -> Value {
        let (sp, arena) = (self.engine.inputs.sp, self.arena());
        let lowest = self.engine.terms.facts(sp).min;
        let is_in_frame =
            self.engine.request.program.is_none() && (arena.start..lowest + (lowest - arena.start)).contains(&bits);
        if is_in_frame { sp.plus(bits.wrapping_sub(lowest)) } else { sp.like(bits) }
    }

    fn number(&mut self, value: Result<Value, Stop>) -> Option<u64> {
        let (value, sp) = (value.map_err(|stop| self.stop = Some(stop)).ok()?, self.engine.inputs.sp);
        if value.base() == sp {
            return Some(value.offset().wrapping_add(self.engine.terms.facts(sp).min) & mask(sp.width()));
        }
        // The upper half of a register that holds an `int` is often junk.
        let is_junk = |leaf: Value| self.engine.symbols.is_undefined(leaf);
        let leaves = self.engine.symbols.leaves(&self.engine.terms, value, Conditions::Follow);
        if !leaves.partial && leaves.found.iter().all(|&(leaf, _)| is_junk(leaf)) && !is_junk(value) {
            return Some(self.engine.terms.evaluate(value, |_| 0));
        }
        let known = self.engine.path.guards.lookup(value);
        self.unknown = known.is_none().then_some(value);
        known
    }

    fn put(&mut self, address: u64, value: Value) -> Option<()> {
        effort::spend(Work::ModelledAccess, 1);
        let address = self.word_value(address);
        self.engine.store_anywhere(address, value).map_err(|stop| self.stop = Some(stop)).ok()
    }

    /// The offsets and widths that cover `length` bytes, in words as far as they go.
    fn pieces(&self, length: u64) -> Option<Vec<(u64, u8)>> {
        let (mut pieces, mut done) = (Vec::new(), 0);
        while done < length {
            let bytes = 1 << (length - done).min(self.word()).ilog2();
            pieces.push((done, 8 * bytes as u8));
            done = Some(done + bytes).filter(|_| length <= LONGEST_RUN)?;
        }
        Some(pieces)
    }
}

impl Guest for Call<'_, '_> {
    fn abi(&self) -> Abi {
        self.engine.abi
    }

    fn word_argument(&mut self, index: usize) -> Option<u64> {
        let place = Convention::default_for(self.engine.abi).place(index);
        let argument = self.engine.read_place(self.cpu, place, self.engine.bits);
        self.number(argument)
    }

    fn vector_argument(&mut self, index: usize) -> Option<u64> {
        self.cpu.stored(Slot::xmm(index as u8, 0)).as_constant()
    }

    fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        effort::spend(Work::ModelledAccess, 1);
        let value = self.engine.load_anywhere(self.word_value(address), 8 * bytes);
        self.number(value)
    }

    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        let is_word = 8 * bytes == self.engine.bits;
        self.put(address, if is_word { self.word_value(value) } else { Value::constant(value, 8 * bytes) })
    }

    fn copy(&mut self, to: u64, from: u64, length: u64) -> Option<()> {
        let mut values = Vec::new();
        for (offset, width) in self.pieces(length)? {
            let value = self.engine.load_anywhere(self.word_value(from).plus(offset), width);
            values.push((offset, value.map_err(|stop| self.stop = Some(stop)).ok()?));
        }
        values.into_iter().try_for_each(|(offset, value)| self.put(to.wrapping_add(offset), value))
    }

    fn fill(&mut self, to: u64, byte: u8, length: u64) -> Option<()> {
        let bits = u64::from_ne_bytes([byte; 8]);
        let mut pieces = self.pieces(length)?.into_iter();
        pieces.try_for_each(|(offset, width)| self.put(to.wrapping_add(offset), Value::constant(bits, width)))
    }

    fn allocate_aligned(&mut self, size: u64, alignment: u64) -> Option<u64> {
        let arena = self.arena();
        let (heap, is_program) = (&mut self.engine.path.heap, self.engine.request.program.is_some());
        let most = if is_program { MOST_PROGRAM_BLOCKS } else { MOST_FRAME_BLOCKS };
        let block = heap.allocate(&arena, size, alignment).filter(|_| heap.count() <= most)?;
        // A program's arena starts as zeros.
        if self.clears_blocks && (!is_program || self.engine.path.memory.fixed.has_changed(&(block..block + size))) {
            self.fill(block, 0, size)?;
        }
        Some(block)
    }

    fn free(&mut self, block: u64) -> Option<()> {
        if block == 0 {
            return Some(());
        }
        if self.engine.request.program.is_some() {
            self.engine.path.heap.free(block);
            return Some(());
        }
        // Any other pointer is from outside, and the call stays.
        let (address, sp) = (self.word_value(block), self.engine.inputs.sp);
        let position = self.engine.evidence().typical_position(address, 0);
        self.engine.frame_block(position).filter(|_| address.base() == sp)?;
        if let Some(size) = self.block_size(block) {
            self.engine.path.memory.cells_mut(Space::Frame).forget(&mut self.engine.terms, position, size);
        }
        self.engine.path.heap.free(block);
        Some(())
    }

    fn block_size(&mut self, block: u64) -> Option<u64> {
        self.engine.path.heap.size_at(block)
    }

    fn statics(&self) -> u64 {
        self.engine.request.program.map_or(0, |program| program.statics)
    }
}
