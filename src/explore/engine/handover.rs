//! What a call that stays can do with the addresses that it is given.

use super::attempt::Engine;
use super::stop::Stop;
use crate::analysis::Linear;
use crate::explore::evidence::seen::Handed;
use crate::explore::learn::Learner;
use crate::explore::paths::exposure::Touch;
use crate::explore::plan::{Class, Lesson, Reason};
use crate::ir::{Callee, Target, Value};
use crate::types::System;
use crate::types::effects::{self, Effect, Size};

/// A longer text counts as one of unknown length.
const LONGEST_TEXT: u64 = 1 << 16;

impl Engine<'_> {
    /// Notes what `callee` may reach through its arguments.
    pub(super) fn hand_over(&mut self, callee: &Callee, arguments: &mut [Value]) -> Result<(), Stop> {
        if let Some(program) = self.request.program {
            return self.hand_over_in(program, callee, arguments);
        }
        let effects = self.effects_of(callee, arguments);
        for (index, &argument) in arguments.iter().enumerate() {
            let touch = effects.iter().flatten().find_map(|&effect| match effect {
                Effect::Reads(own, size) if own == index => Some((Touch::CalleeRead, size)),
                Effect::Writes(own, size) if own == index => Some((Touch::CalleeWrite, size)),
                _ => None,
            });
            if self.is_in_frame(argument) {
                match touch.and_then(|(touch, size)| Some((touch, self.size_of(size, index, arguments)?))) {
                    Some((touch, size)) => self.expose(argument, touch, Some(size.max(1)), true),
                    None => self.note_escape(argument),
                }
                continue;
            }
            self.note_escape(argument);
            if argument.width() == self.bits && !effects::only_reads(&callee.name, index) {
                let address = self.evidence().typical(argument, 0);
                if self.image.is_writable(address) {
                    let is_certain = !self.seen.guessed_calls.contains(&callee.name);
                    self.seen.handed.insert(Handed { address, is_certain });
                }
            }
        }
        let is_given = |base| arguments.iter().any(|&argument| Linear::of(&self.terms, argument).has_base(base));
        let apart: Vec<Value> =
            self.path.memory.bases().filter(|&base| self.is_isolated(base) && !is_given(base)).collect();
        self.path.memory.retain_bases(|base| apart.contains(&base));
        if effects.is_none() {
            // Other code of the file may name what is only mirrored.
            for range in self.plan.still(Class::Mirrored, |reason| reason == Reason::SharedState).ranges() {
                self.path.memory.fixed.lose(&mut self.terms, range);
            }
        }
        Ok(())
    }

    /// Plain code that leaves a variable's address in real memory reaches it that way too, so it cannot be tracked.
    pub(super) fn note_stored_pointer(&mut self, value: Value) {
        let Some(address) = value.as_constant().filter(|_| value.width() == self.bits) else { return };
        let Some(state) = self.plan.memory.at(address).filter(|object| object.class == Class::Scratch) else { return };
        if !self.survey.is_interpreted() {
            let lesson = Lesson::Memory(state.range.clone(), Class::Changing);
            self.restart.get_or_insert((Learner::Scratch, vec![(lesson, Reason::Escapes)]));
        }
    }

    /// The callee's row, with its format spelt out. `None` if it may do anything.
    pub(super) fn effects_of(&mut self, callee: &Callee, arguments: &[Value]) -> Option<Vec<Effect>> {
        let mut all = Vec::new();
        for &effect in effects::effects(&callee.name).filter(|_| callee.target == Target::Import)? {
            let (Effect::Prints(format) | Effect::Scans(format)) = effect else {
                all.push(effect);
                continue;
            };
            let (text, word) = (self.known_text(*arguments.get(format)?)?, self.word());
            let long = if self.abi.system == System::Windows { 4 } else { word };
            all.push(Effect::Reads(format, Size::Text));
            all.extend(match effect {
                Effect::Prints(_) => effects::of_printing(&text, format + 1, word)?,
                _ => effects::of_scanning(&text, format + 1, word, long)?,
            });
        }
        Some(all)
    }

    /// The most bytes that are touched through argument `index`, if the path knows.
    pub(super) fn size_of(&mut self, size: Size, index: usize, arguments: &[Value]) -> Option<u64> {
        let number = |index: usize| arguments.get(index)?.as_constant();
        match size {
            Size::Bytes(bytes) | Size::Room(bytes) => Some(bytes),
            Size::Word => Some(self.word()),
            Size::Argument(count) | Size::TextWithin(count) | Size::RoomGiven(count) => number(count),
            Size::Product(size, count) => number(size)?.checked_mul(number(count)?),
            Size::Text => self.size_of(Size::TextOf(index), index, arguments),
            Size::TextOf(text) => self.known_text(*arguments.get(text)?).map(|text| text.len() as u64 + 1),
            Size::Unknown => None,
        }
        .filter(|&bytes| bytes <= u64::from(u32::MAX >> 1))
    }

    /// The text at a constant address in tracked memory, without its terminator, if all of it is known.
    pub(super) fn known_text(&mut self, address: Value) -> Option<Vec<u8>> {
        let (start, mut text) = (address.as_constant()?, Vec::new());
        for at in start..start.saturating_add(LONGEST_TEXT) {
            match self.known_byte(at)? {
                0 => return Some(text),
                byte => text.push(byte),
            }
        }
        None
    }

    pub(super) fn known_byte(&mut self, address: u64) -> Option<u8> {
        if let Some(area) =
            self.request.program.map(|program| &program.areas.literals).filter(|area| area.contains(&address))
        {
            return self.seen.literals.bytes.get((address - area.start) as usize).copied();
        }
        let value = self.is_tracked(address).then(|| self.read_fixed(address, 8))??;
        value.as_constant().map(|byte| byte as u8)
    }
}
