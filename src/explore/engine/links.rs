//! The *links* of a followed call: its return address, and the frame pointer and offset table that it saves.
//!
//! Callees use the same stack one after another, so one's links may lie where another has an array. That place is real
//! memory for the whole function, but a link stays in the tracker: read back, it would be a pointer to anywhere.

use super::attempt::Engine;
use crate::explore::paths::state::{ENTRY_SP, frame_position};
use crate::ir::Value;
use crate::memory::Space;
use crate::x86::LONGEST_INSTRUCTION;

/// The most registers that a convention has a callee save.
const SAVED_REGISTERS: u64 = 8;

impl Engine<'_> {
    /// Call for a store to real memory in the frame. Whether `value` is a link, and so has been kept.
    pub(super) fn store_link(&mut self, address: Value, value: Value) -> bool {
        let (position, size) = (frame_position(address.offset(), self.bits), u64::from(value.width() / 8));
        let is_link = value.width() == self.bits && self.is_link(position, value);
        if is_link {
            let (_, offset) = self.cache_place(address);
            self.path.memory.cells_mut(Space::Based(self.inputs.sp)).forget(&mut self.terms, offset, size);
            self.path.memory.frame.write(&mut self.terms, position, value);
            self.seen.links.insert(position..position + size);
        } else {
            self.path.memory.frame.forget(&mut self.terms, position, size);
        }
        is_link
    }

    fn is_link(&self, position: u64, value: Value) -> bool {
        let after_call = |to: u64| {
            // Code that calls the next instruction wants its own address, and never returns there.
            (1..=LONGEST_INSTRUCTION as u64).contains(&to.wrapping_sub(self.terms.origin))
                && self.image.read(to.wrapping_sub(4), 4) != Some(0)
        };
        if value.as_constant().is_some_and(after_call) {
            return true;
        }
        let call = self.path.calls.iter().rfind(|call| call.slot > position && call.is_intact(&self.path.memory.frame));
        let slot = call.map_or(ENTRY_SP, |call| call.slot);
        if value.base() == self.inputs.sp {
            return call.is_some() && slot - position == self.word();
        }
        // Right after the saved registers, a second push of one only makes room for a local.
        let is_held = |words| self.path.memory.frame.starting_at(slot - words * self.word()) == value;
        value.as_constant().is_some_and(|address| self.is_offset_table(address))
            && (slot.wrapping_sub(position) > SAVED_REGISTERS * self.word() || !(1..SAVED_REGISTERS).any(is_held))
    }

    pub(super) fn link_at(&self, address: Value, width: u8) -> Option<Value> {
        let cell = || self.path.memory.frame.starting_at(frame_position(address.offset(), self.bits));
        (!address.is_constant()).then(cell).filter(|cell| cell.width() == width)
    }

    /// Call after a return. A call that stayed active would pass for recursion, and a link that stayed would hide what
    /// an index stores there next.
    pub(super) fn end_calls_below(&mut self, stack_pointer: Value) {
        if stack_pointer.base() != self.inputs.sp {
            return;
        }
        let top = frame_position(stack_pointer.offset(), self.bits);
        while self.path.calls.pop_if(|call| call.slot < top).is_some() {}
        for link in self.seen.links.within(&(0..top)) {
            self.path.memory.frame.forget(&mut self.terms, link.start, link.end - link.start);
        }
    }

    /// Whether it is the address that 32-bit position-independent code keeps in a register.
    pub(super) fn is_offset_table(&self, address: u64) -> bool {
        self.image.segment_at(address).is_some_and(|it| it.name.starts_with(".got") && address == it.range.start)
    }
}
