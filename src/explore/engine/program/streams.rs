//! C++'s standard streams in a whole program. The result uses the C streams that they are tied to.
//!
//! Numbers are read and written in decimal. A manipulator other than `endl` and `flush` ends the path.

use crate::explore::cause::Cause;
use crate::explore::engine::attempt::Engine;
use crate::explore::engine::stop::Stop;
use crate::ir::Value;
use crate::program::Program;
use crate::x86::Cpu;

const STREAMS: [(&str, usize); 4] = [("_ZSt3cin", 0), ("_ZSt4cout", 1), ("_ZSt4cerr", 2), ("_ZSt4clog", 2)];
const INSERT: &str = "_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_";
const EXTRACT: &str = "_ZStrsIcSt11char_traitsIcEERSt13basic_istreamIT_T0_ES6_";

/// What a function does with the stream that is its first argument.
enum Operation {
    /// With a format for its second argument, and that argument's width if it is an integer narrower than a word.
    Print(&'static str, Option<u8>),
    /// A pointer and a length.
    Write,
    /// A `std::string`.
    WriteString,
    Put,
    EndLine,
    Flush,

    Scan(&'static str),
    Get,
}

fn operation(name: &str) -> Option<Operation> {
    use Operation::*;
    let (insert, extract) = (name.strip_prefix(INSERT), name.strip_prefix(EXTRACT));
    Some(match name {
        _ if insert == Some("PKc") => Print("%s", None),
        _ if matches!(insert, Some("c" | "h" | "a")) => Put,
        _ if extract == Some("PS3_") => Scan("%s"),
        _ if extract == Some("RS3_") => Scan(" %c"),
        _ if name.starts_with("_ZSt16__ostream_insertIc") || name.starts_with("_ZNSo5writeEPKc") => Write,
        _ if name.starts_with("_ZStlsIcSt11char_traitsIcESaIcEE") && name.contains("__cxx11") => WriteString,
        _ if name.starts_with("_ZSt4endlIc") => EndLine,
        _ if name.starts_with("_ZSt5flushIc") => Flush,
        "_ZNSo3putEc" => Put,
        "_ZNSo5flushEv" => Flush,

        "_ZNSolsEi" => Print("%d", Some(32)),
        "_ZNSolsEj" => Print("%u", Some(32)),
        "_ZNSolsEl" | "_ZNSo9_M_insertIlEERSoT_" => Print("%ld", None),
        "_ZNSolsEm" | "_ZNSo9_M_insertImEERSoT_" => Print("%lu", None),
        "_ZNSirsERi" => Scan("%d"),
        "_ZNSirsERj" | "_ZNSi10_M_extractIjEERSiRT_" => Scan("%u"),
        "_ZNSirsERl" | "_ZNSi10_M_extractIlEERSiRT_" => Scan("%ld"),
        "_ZNSirsERm" | "_ZNSi10_M_extractImEERSiRT_" => Scan("%lu"),
        "_ZNSi3getEv" => Get,
        _ => return None,
    })
}

impl Engine<'_> {
    /// Carries out `name` if it works on a standard stream, and gives its result.
    pub(super) fn call_on_stream(&mut self, program: &Program, cpu: &Cpu, name: &str) -> Result<Option<Value>, Stop> {
        let Some(operation) = operation(name) else { return Ok(None) };
        let unknown = || Stop::Stuck(Cause::UnknownEffects(name.to_owned()));
        let object = self.word_argument(cpu, 0)?;
        let own = object.as_constant().and_then(|address| self.image.import_at(address)).ok_or_else(unknown)?;
        let &(_, descriptor) = STREAMS.iter().find(|(stream, _)| *stream == own.name).ok_or_else(unknown)?;
        let stream = self.pointer(program.stream_variables()[descriptor]);
        let (first, second) = (self.word_argument(cpu, 1)?, self.word_argument(cpu, 2)?);
        let mut format = |text: &str| self.literal(program, text.as_bytes()).ok_or(Stop::Stuck(Cause::TooMuchOutput));
        match operation {
            Operation::Print("%s", _) => self.call_library("fputs", &[first, stream])?,
            Operation::Print(text, width) => {
                let (format, number) = (format(text)?, self.terms.resize(first, width.unwrap_or(self.bits)));
                self.call_library("fprintf", &[stream, format, number])?
            }
            Operation::Scan(text) => {
                let format = format(text)?;
                self.call_library("scanf", &[format, first])?
            }
            Operation::Write => self.call_library("fwrite", &[first, self.pointer(1), second, stream])?,
            Operation::WriteString => {
                let text = self.load_anywhere(first, self.bits)?;
                let length = self.load_anywhere(first.plus(self.word()), self.bits)?;
                self.call_library("fwrite", &[text, self.pointer(1), length, stream])?
            }
            Operation::Put => self.call_library("fputc", &[first, stream])?,
            Operation::EndLine => {
                self.call_library("fputc", &[self.pointer(b'\n'.into()), stream])?;
                self.call_library("fflush", &[stream])?
            }
            Operation::Flush => self.call_library("fflush", &[stream])?,
            Operation::Get => return self.call_library("getchar", &[]).map(Some),
        };
        Ok(Some(object))
    }
}
