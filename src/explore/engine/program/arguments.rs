//! Making the arguments of a call that stays mean the same in the result: streams, text and buffers.

use crate::explore::cause::Cause;
use crate::explore::engine::attempt::Engine;
use crate::explore::engine::stop::Stop;
use crate::explore::learn::pointees;
use crate::explore::paths::exposure::Touch;
use crate::ir::{Action, Callee, Facts, Target, Value};
use crate::program::Program;
use crate::types::effects::{Effect, Size};

/// A text with no known terminator this near has an unknown length.
const LONGEST_TEXT: u64 = 1 << 16;

impl Engine<'_> {
    pub(in crate::explore::engine) fn hand_over_in(
        &mut self,
        program: &Program,
        callee: &Callee,
        arguments: &mut [Value],
    ) -> Result<(), Stop> {
        if callee.target != Target::Import {
            return Err(Stop::Stuck(Cause::UnfollowedCall));
        }
        let Some(effects) = self.effects_of(callee, arguments) else {
            let refused = arguments.iter().any(|&argument| self.refuse_escape(argument).is_err());
            return if refused { Err(Stop::Stuck(Cause::UnknownEffects(callee.name.clone()))) } else { Ok(()) };
        };
        // Sizes come from the arguments as they were, and everything is read before anything is written.
        let given = arguments.to_vec();
        let (mut writes, mut terminators) = (Vec::new(), Vec::new());
        for effect in effects {
            match effect {
                Effect::Stream(index) if index < given.len() => {
                    arguments[index] = self.real_stream(program, given[index])?
                }
                Effect::Reads(index, size) if self.is_own_pointer(&given, index)? => {
                    arguments[index] = self.readable(program, size, index, &given);
                }
                Effect::Writes(index, size) if self.is_own_pointer(&given, index)? => {
                    let extent = self.extent_in_buffer(program, size, index, &given);
                    writes.push((given[index], extent));
                    // The last byte is left alone or gets the terminator.
                    let is_text = matches!(size, Size::Room(_) | Size::RoomGiven(_) | Size::TextOf(_));
                    let last = given[index].as_constant().zip(extent).map(|(start, size)| start + size.max(1) - 1);
                    terminators.extend(last.filter(|&last| is_text && self.known_byte(last) == Some(0)));
                }
                Effect::StoresEnd(index, _) if self.is_own_pointer(&given, index)? => {
                    writes.push((given[index], Some(self.word())))
                }
                _ => {}
            }
        }
        for &(address, size) in &writes {
            self.touch(program, address, Touch::CalleeWrite, size.map(|size| size.max(1)));
        }
        if let (&[last], [_]) = (&terminators[..], &writes[..]) {
            self.path.memory.fixed.write(&mut self.terms, last, Value::constant(0, 8));
        }
        self.path.memory.retain_bases(|_| false);
        Ok(())
    }

    fn is_own_pointer(&mut self, arguments: &[Value], index: usize) -> Result<bool, Stop> {
        match arguments.get(index).copied().filter(|argument| argument.width() == self.bits) {
            Some(pointer) if pointer.is_constant() => Ok(self.image.segment_at(pointer.offset()).is_some()),
            Some(pointer) => Ok(self.place_under(pointer, &self.leaves_of(pointer), false)?.is_some()),
            None => Ok(false),
        }
    }

    /// As [`Engine::size_of`], and a text that is partly unknown ends at the first byte known to be zero.
    fn extent_of(&mut self, size: Size, index: usize, arguments: &[Value]) -> Option<u64> {
        let text = match size {
            Size::Text | Size::TextWithin(_) => index,
            Size::TextOf(text) => text,
            _ => return self.size_of(size, index, arguments),
        };
        let most = if let Size::TextWithin(_) = size { self.size_of(size, index, arguments) } else { None };
        let Some(start) = arguments.get(text)?.as_constant() else { return most };
        let image = self.image;
        let mut mapped = (0..most.unwrap_or(LONGEST_TEXT)).take_while(|&at| image.segment_at(start + at).is_some());
        mapped.find(|&at| self.known_byte(start + at) == Some(0)).map(|at| at + 1).or(most)
    }

    /// As [`Engine::extent_of`], but a terminator that lies beyond the buffer says nothing of a text's length.
    pub(super) fn extent_in_buffer(
        &mut self,
        program: &Program,
        size: Size,
        index: usize,
        arguments: &[Value],
    ) -> Option<u64> {
        let extent = self.extent_of(size, index, arguments);
        let is_bound = matches!(size, Size::TextOf(_)) && self.size_of(size, index, arguments).is_none();
        let exposure = self.exposure(arguments[index], Touch::CalleeWrite, extent, false);
        extent.filter(|_| !is_bound || pointees::is_unfenced(&self.evidence(), program, &exposure))
    }

    /// What is known of a callee's result: a random number is not negative, and the length of a text is less than the
    /// distance to a known terminator.
    pub(in crate::explore::engine) fn facts_of_result(
        &mut self,
        callee: &Callee,
        arguments: &[Value],
    ) -> Option<Facts> {
        if matches!(&*callee.name, "rand" | "random") && callee.target == Target::Import {
            return Some(Facts::range(0, i32::MAX as u64, callee.results.first()?.width(self.bits)));
        }
        let is_length = matches!(&*callee.name, "strlen" | "strnlen" | "strcspn" | "strspn");
        let program = self.request.program.filter(|_| is_length && callee.target == Target::Import)?;
        Some(Facts::range(
            0,
            self.extent_in_buffer(program, Size::TextOf(0), 0, arguments)? - 1,
            callee.results.first()?.width(self.bits),
        ))
    }

    /// An address at which the callee finds the bytes that it reads.
    fn readable(&mut self, program: &Program, size: Size, index: usize, arguments: &[Value]) -> Value {
        let (address, length) = (arguments[index], self.extent_of(size, index, arguments));
        if let (Some(start), Some(length)) = (address.as_constant(), length) {
            let bytes: Option<Vec<u8>> = (start..start + length).map(|at| self.known_byte(at)).collect();
            let is_passed_back = |bytes: &Vec<u8>| self.returns_into == Some(index) && !bytes.is_empty();
            if let Some(literal) =
                bytes.filter(|bytes| !is_passed_back(bytes)).and_then(|bytes| self.literal(program, &bytes))
            {
                return literal;
            }
        }
        self.touch(program, address, Touch::CalleeRead, length.map(|length| length.max(1)));
        address
    }

    /// A constant copy of `bytes`, with a terminator.
    pub(super) fn literal(&mut self, program: &Program, bytes: &[u8]) -> Option<Value> {
        let (area, literals) = (&program.areas.literals, &mut self.seen.literals);
        let start = area.start + literals.offset_of(bytes);
        (area.start + (literals.bytes.len() as u64) < area.end).then(|| self.pointer(start))
    }

    /// The real library's stream, in place of the emulator's.
    fn real_stream(&mut self, program: &Program, stream: Value) -> Result<Value, Stop> {
        let Some(handle) = stream.as_constant().filter(|&handle| handle != 0) else {
            return self.refuse_escape(stream).map(|()| stream);
        };
        let descriptor = self.standard_descriptor(program, handle).ok_or(Stop::Stuck(Cause::UnknownFile))?;
        Ok(self.standard_stream(program, descriptor))
    }

    pub(super) fn standard_descriptor(&self, program: &Program, handle: u64) -> Option<usize> {
        let made_up = program.stream_variables().iter().position(|&variable| variable == handle);
        program.streams.iter().position(|&stream| stream == handle).or(made_up).or(program
            .linked
            .streams
            .get(&handle)
            .copied())
    }

    pub(super) fn standard_stream(&mut self, program: &Program, descriptor: usize) -> Value {
        let address = self.pointer(program.stream_variables()[descriptor]);
        let result = self.terms.symbol(Facts::unknown(self.bits));
        self.emit(Action::Load { result, address });
        result
    }
}
