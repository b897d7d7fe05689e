//! C++'s standard streams in a whole program. The result uses the C streams that they are tied to.
//!
//! Numbers are read and written in decimal. A manipulator other than `endl` and `flush` ends the path.

use super::strings::Object;
use crate::emulate::cxx::{AT_END, BAD, FAILED, Kind, Signature, state_offset};
use crate::explore::cause::Cause;
use crate::explore::engine::attempt::Engine;
use crate::explore::engine::stop::Stop;
use crate::explore::evidence::seen::STRING_ROOM;
use crate::ir::Value;
use crate::program::Program;
use crate::x86::Cpu;

const STREAMS: [(&str, usize); 4] = [("_ZSt3cin", 0), ("_ZSt4cout", 1), ("_ZSt4cerr", 2), ("_ZSt4clog", 2)];

impl Engine<'_> {
    /// Carries out the function that `key` names if it works on a standard stream, and gives its result.
    pub(super) fn call_on_stream(
        &mut self,
        program: &Program,
        cpu: &Cpu,
        key: &str,
        signature: &Signature,
    ) -> Result<Option<Value>, Stop> {
        let object = self.word_argument(cpu, 0)?;
        if let Some(member) = key.strip_prefix("ios::") {
            return self.test_state(object, member);
        }
        let own = object.as_constant().and_then(|address| self.image.import_at(address)).filter(|_| !signature.is_wide);
        let Some(&(_, descriptor)) = own.and_then(|own| STREAMS.iter().find(|(name, _)| *name == own.name)) else {
            return Ok(None);
        };
        let (stream, one) = (self.pointer(program.stream_variables()[descriptor]), self.pointer(1));
        let (first, second) = (self.word_argument(cpu, 1)?, self.word_argument(cpu, 2)?);
        let string = Object { this: first, is_old: signature.is_old };
        // Only a member leaves the stream out of its parameters.
        let member = key.strip_prefix("istream::").or(key.strip_prefix("ostream::"));
        let kinds = signature.parameters().get(usize::from(member.is_none())..).unwrap_or_default();
        match (member.unwrap_or(key), kinds) {
            ("operator<<", [Kind::Text]) => self.call_library("fputs", &[first, stream])?,
            ("operator<<" | "put", [Kind::Character]) => self.call_library("fputc", &[first, stream])?,
            ("operator<<" | "_M_insert", &[Kind::Integer { width: width @ (0 | 32), is_signed }]) => {
                let format = self.format(program, &integer_format(width, is_signed))?;
                let number = self.terms.resize(first, if width == 0 { self.bits } else { width });
                self.call_library("fprintf", &[stream, format, number])?
            }
            ("operator<<", [Kind::String]) => {
                let (text, length) = (self.text_of(string)?, self.length_of(string)?);
                self.call_library("fwrite", &[text, one, length, stream])?
            }
            ("__ostream_insert" | "write", _) => self.call_library("fwrite", &[first, one, second, stream])?,
            ("endl", _) => {
                self.call_library("fputc", &[self.pointer(b'\n'.into()), stream])?;
                self.call_library("fflush", &[stream])?
            }
            ("flush", _) => self.call_library("fflush", &[stream])?,

            ("operator>>", [Kind::Text]) => self.extract(program, object, "%s", first)?,
            ("__istream_extract", _) if let Some(room @ 2..=STRING_ROOM) = second.as_constant() => {
                self.extract(program, object, &format!("%{}s", room - 1), first)?
            }
            ("__istream_extract", _) => self.extract(program, object, "%s", first)?,
            ("operator>>", [Kind::Character]) => self.extract(program, object, " %c", first)?,
            ("get", [Kind::Character]) => self.extract(program, object, "%c", first)?,
            ("operator>>" | "_M_extract", &[Kind::Integer { width, is_signed }]) => {
                self.extract(program, object, &integer_format(width, is_signed), first)?
            }
            ("operator>>", [Kind::String]) => {
                let text = self.make_room(program, string)?;
                self.extract(program, object, &format!("%{STRING_ROOM}s"), text)?;
                self.measure(string, text)?
            }
            ("getline", [Kind::String, rest @ ..]) if rest.is_empty() || self.is_line_break(second) => {
                let text = self.make_room(program, string)?;
                self.read_line(program, object, text, STRING_ROOM)?;
                self.measure(string, text)?
            }
            ("getline", [Kind::Text, _, rest @ ..]) if let Some(room @ 2..) = second.as_constant() => {
                let end = self.word_argument(cpu, 3)?;
                if !rest.is_empty() && !self.is_line_break(end) {
                    return Ok(None);
                }
                self.read_line(program, object, first, room - 1)?
            }
            ("get", []) => return self.call_library("getchar", &[]).map(Some),
            ("ignore", []) => self.call_library("getchar", &[])?,
            _ => return Ok(None),
        };
        Ok(Some(object))
    }

    fn format(&mut self, program: &Program, text: &str) -> Result<Value, Stop> {
        self.literal(program, text.as_bytes()).ok_or(Stop::Stuck(Cause::TooMuchOutput))
    }

    fn is_line_break(&mut self, character: Value) -> bool {
        self.terms.resize(character, 8).as_constant() == Some(b'\n'.into())
    }

    fn measure(&mut self, string: Object, text: Value) -> Result<Value, Stop> {
        let length = self.call_library("strlen", &[text])?;
        self.note_length(string, length).map(|()| length)
    }

    fn extract(&mut self, program: &Program, stream: Value, format: &str, to: Value) -> Result<Value, Stop> {
        let format = self.format(program, format)?;
        let count = self.call_library("scanf", &[format, to])?;
        let has_read = self.terms.equal(count, count.like(1));
        let has_failed = self.terms.not(has_read);
        self.raise_state(stream, has_failed, FAILED)?;
        let is_at_end = self.terms.equal(count, count.like(u64::MAX));
        self.raise_state(stream, is_at_end, AT_END).map(|()| count)
    }

    fn read_line(&mut self, program: &Program, stream: Value, to: Value, most: u64) -> Result<Value, Stop> {
        self.store_anywhere(to, Value::constant(0, 8))?;
        let format = self.format(program, &format!("%{most}[^\n]"))?;
        let count = self.call_library("scanf", &[format, to])?;
        let next = self.call_library("getchar", &[])?;
        let [has_failed, is_at_end] = [count, next].map(|it| self.terms.equal(it, it.like(u64::MAX)));
        self.raise_state(stream, has_failed, FAILED)?;
        self.raise_state(stream, is_at_end, AT_END).map(|()| count)
    }

    /// Sets `bits` in the stream's state if `condition` holds.
    fn raise_state(&mut self, stream: Value, condition: Value, bits: u64) -> Result<(), Stop> {
        self.seen.scans_streams = true;
        let table = self.load_anywhere(stream, self.bits)?;
        let distance = self.load_anywhere(table.plus((3 * self.word()).wrapping_neg()), self.bits)?;
        let field = self.terms.add(stream, distance).plus(state_offset(self.word()));
        let old = self.load_anywhere(field, 32)?;
        let raised = self.terms.select(condition, old.like(bits), old.like(0));
        let new = self.terms.or(old, raised);
        self.store_anywhere(field, new)
    }

    fn test_state(&mut self, ios: Value, member: &str) -> Result<Option<Value>, Stop> {
        let (bits, is_wanted) = match member {
            "operatorbool" | "operatorvoid*" => (FAILED | BAD, false),
            "operator!" | "fail" => (FAILED | BAD, true),
            "good" => (FAILED | BAD | AT_END, false),
            "eof" => (AT_END, true),
            "bad" => (BAD, true),
            _ => return Ok(None),
        };
        let state = self.load_anywhere(ios.plus(state_offset(self.word())), 32)?;
        let raised = self.terms.and(state, state.like(bits));
        let is_clear = self.terms.equal(raised, raised.like(0));
        let holds = if is_wanted { self.terms.not(is_clear) } else { is_clear };
        Ok(Some(self.terms.resize(holds, self.bits)))
    }
}

/// A width of zero is that of `long`.
fn integer_format(width: u8, is_signed: bool) -> String {
    let length = match width {
        0 => "l",
        16 => "h",
        32 => "",
        _ => "ll",
    };
    format!("%{length}{}", if is_signed { 'd' } else { 'u' })
}
