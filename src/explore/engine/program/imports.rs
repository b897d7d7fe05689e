//! A whole program's imports and system calls: each is carried out if its arguments are known, and else stays a call.

use super::random;
use crate::emulate::{Model, Static, cxx, system_call_name};
use crate::explore::cause::Cause;
use crate::explore::engine::attempt::Engine;
use crate::explore::engine::stop::Stop;
use crate::explore::paths::exposure::Touch;
use crate::ir::{Action, Callee, Intrinsic, Passing, Target, Value};
use crate::memory::span;
use crate::program::Program;
use crate::types::Convention;
use crate::types::effects::{self, Effect, Size};
use crate::x86::{Control, Cpu, Slot};

/// These succeed, and change nothing that the result can show.
const NO_EFFECT: [&str; 8] = [
    "munmap",
    "__cxa_finalize",
    "__cxa_guard_abort",
    "_ZNSt8ios_base4InitC1Ev",
    "_ZNSt8ios_base4InitD1Ev",
    "_cexit",
    "_lock",
    "_unlock",
];
/// Nothing can show whether a stream that was only read is still open.
const CLOSE_READ_FILES: [&str; 4] =
    ["ifstream::~ifstream", "ifstream::close", "istringstream::~istringstream", "ostringstream::~ostringstream"];
/// The system calls that mean what the C library's function of the same name does.
const PLAIN_CALLS: [&str; 7] = ["read", "write", "open", "close", "lseek", "alarm", "getpid"];

impl Engine<'_> {
    /// Where control goes after the import that has just been entered.
    pub(in crate::explore::engine) fn call_in(
        &mut self,
        program: &Program,
        cpu: &mut Cpu,
        name: &str,
    ) -> Result<Control, Stop> {
        // One instruction makes all of the call's accesses, which must not look like a loop's rounds.
        self.cursor.has_fixed_address = true;
        let result = match name {
            "exit" | "BaseThreadReturn" => {
                let status = if name == "exit" { self.word_argument(cpu, 0)? } else { cpu.stored(Slot::AX) };
                return self.exit(program, cpu, status);
            }
            "atexit" | "__cxa_atexit" | "_crt_atexit" | "_onexit" => {
                let function = self.word_argument(cpu, 0)?;
                let argument = if name == "__cxa_atexit" { self.word_argument(cpu, 1)? } else { self.pointer(0) };
                self.register_at_exit(program, function, argument)?;
                Some(if name == "_onexit" { function } else { self.pointer(0) })
            }
            // `stream << manipulator` is `manipulator(stream)`.
            "_ZNSolsEPFRSoS_E" => return self.word_argument(cpu, 1).map(Control::Jump),
            "mprotect" => {
                let protection = self.word_argument(cpu, 2)?;
                Some(self.protect(program, protection)?)
            }
            _ if NO_EFFECT.contains(&name) => Some(self.pointer(0)),
            "__cxa_allocate_exception" => return self.call_in(program, cpu, "malloc"),
            // One that is caught has been dealt with before.
            "__cxa_throw" => return Err(self.throw_from_library(cpu)),
            "__acrt_iob_func" => {
                let descriptor =
                    self.known_argument(cpu, 0, 32)?.filter(|&it| it < 3).ok_or(Stop::Stuck(Cause::UnknownFile))?;
                Some(self.pointer(program.stream_variables()[descriptor as usize]))
            }
            "__iob_func" | "__p__iob" if program.streams[0] != 0 => Some(self.pointer(program.streams[0])),
            "getline" | "__getdelim" | "getdelim" if let Some(length) = self.read_own_line(program, cpu, name)? => {
                Some(length)
            }
            "__stdio_common_vfprintf" => Some(self.call_with_list(cpu, "fprintf")?),
            "__stdio_common_vfscanf" => Some(self.call_with_list(cpu, "fscanf")?),
            _ if let Some(result) = self.print_known(program, cpu, name)? => Some(result),
            _ => self.call_on_file(program, cpu, name)?,
        };
        if let Some(result) = result {
            return self.return_from_import(cpu, name, result, 0);
        }
        if let Some((result, popped)) = self.call_on_console(cpu, name)? {
            return self.return_from_import(cpu, name, result, popped);
        }
        if let Some(control) = self.call_fill(cpu, name)? {
            return Ok(control);
        }
        let is_kept = self.plan.keeps_random && random::FUNCTIONS.contains(&name);
        if let Some(model) = Model::of(self.abi.system, name).filter(|_| !is_kept)
            && let Some(control) = self.apply_model(cpu, name, model)?
        {
            return Ok(control);
        }
        // One of several blocks is not freed at all, which nothing can show.
        if name == "free" || name.starts_with("_ZdlPv") || name.starts_with("_ZdaPv") {
            let block = self.word_argument(cpu, 0)?;
            if self.refuse_escape(block).is_err() {
                return self.return_from_import(cpu, name, self.pointer(0), 0);
            }
        }
        if let Some((result, popped)) = self.call_cxx(program, cpu, name)? {
            return self.return_from_import(cpu, name, result, popped);
        }
        self.keep_call(program, cpu, name).map(Control::Return)
    }

    /// Carries out a function of libstdc++ on values that are not known, and gives its result and what it pops.
    fn call_cxx(&mut self, program: &Program, cpu: &Cpu, name: &str) -> Result<Option<(Value, u64)>, Stop> {
        if !name.starts_with("_Z") {
            return Ok(None);
        }
        let (key, signature) = cxx::parse(name);
        if key.starts_with("__throw_") {
            return Err(self.throw_from_library(cpu));
        }
        if CLOSE_READ_FILES.contains(&&*key) {
            return Ok(Some((self.pointer(0), 0)));
        }
        match self.call_on_stream(program, cpu, &key, &signature)? {
            Some(result) => Ok(Some((result, 0))),
            None => self.call_on_string(program, cpu, &key, &signature),
        }
    }

    fn keep_call(&mut self, program: &Program, cpu: &mut Cpu, name: &str) -> Result<Value, Stop> {
        match name {
            _ if random::FUNCTIONS.contains(&name) => self.hand_over_random(program, name)?,
            "fopen" | "fopen64" | "open" | "open64" => {
                let path = self.word_argument(cpu, 0)?;
                let path = self.known_text(path).map(|path| String::from_utf8_lossy(&path).into_owned());
                self.seen.opened_files.extend(path);
            }
            _ => {}
        }
        let tokens = if name == "strtok" { Some(self.text_of_tokens(program, cpu)?) } else { None };
        let effects = effects::effects(name).unwrap_or_default();
        self.returns_into = effects.iter().find_map(|effect| match *effect {
            Effect::ReturnsInto(index) | Effect::StoresEnd(_, index) => Some(index),
            _ => None,
        });
        let searched = match *effects {
            [Effect::Reads(0, Size::Text), .., Effect::ReturnsInto(0)] => {
                let text = self.word_argument(cpu, 0)?;
                text.as_constant().zip(self.extent_in_buffer(program, Size::TextOf(0), 0, &[text]))
            }
            _ => None,
        };
        let first = self.body.effects.len();
        let returns_to = self.call_named(cpu, name, Target::Import);
        self.returns_into = None;
        let call = self.body.effects[first..].iter().rev().find_map(|effect| match &effect.action {
            Action::Call { arguments, results, .. } => Some((arguments.clone(), results.clone())),
            _ => None,
        });
        let (returns_to, Some((arguments, results))) = (returns_to?, call) else { return Err(Stop::Trap) };
        for effect in effects {
            let (pointer, into) = match *effect {
                Effect::ReturnsInto(index) => (results[0], index),
                Effect::StoresEnd(end, index) if arguments[end].as_constant().is_some_and(|end| end != 0) => {
                    (self.load_anywhere(arguments[end], self.bits)?, index)
                }
                _ => continue,
            };
            self.seen.insides.insert(pointer, tokens.unwrap_or(arguments[into]));
            self.seen.searched.extend(searched.map(|(start, size)| (pointer, start..start + size)));
        }
        Ok(returns_to)
    }

    /// The text that a call of `strtok` cuts up. From here on the real library has the place to go on from.
    fn text_of_tokens(&mut self, program: &Program, cpu: &Cpu) -> Result<Value, Stop> {
        let (given, slot) = (self.word_argument(cpu, 0)?, self.pointer(program.areas.state + super::ends::TOKENS));
        self.path.memory.fixed.lose(&mut self.terms, &span(program.statics + Static::NextToken as u64, self.bits));
        if given != self.pointer(0) {
            return self.store_anywhere(slot, given).map(|()| given);
        }
        let text = self.load_anywhere(slot, self.bits)?;
        self.known(text)?
            .filter(|&text| text != 0)
            .ok_or_else(|| Stop::Stuck(Cause::UnknownEffects("strtok".into())))?;
        self.touch(program, text, Touch::CalleeWrite, None);
        Ok(text)
    }

    /// The result may write and run any of its memory, which is right unless a handler waits for a fault.
    fn protect(&mut self, program: &Program, protection: Value) -> Result<Value, Stop> {
        let allows_all = self.terms.resize(protection, 3).as_constant() == Some(7);
        let is_handled = program.handles_faults || self.has_handler(crate::x86::Exception::Privileged);
        if is_handled && !allows_all { Err(Stop::Stuck(Cause::Protection)) } else { Ok(self.pointer(0)) }
    }

    /// Microsoft's headers turn `printf` and `scanf` into a call with options, a stream, the format, a locale and a list.
    fn call_with_list(&mut self, cpu: &Cpu, name: &str) -> Result<Value, Stop> {
        let first = usize::from(64 / self.bits);
        let mut arguments = vec![self.word_argument(cpu, first)?, self.word_argument(cpu, first + 1)?];
        let (list, word) = (self.word_argument(cpu, first + 3)?, self.word());
        let words = self.known_text(arguments[1]).and_then(|format| effects::words_of(&format, name == "fscanf", word));
        for index in 0..words.ok_or_else(|| Stop::Stuck(Cause::UnknownEffects(name.to_owned())))? {
            arguments.push(self.load_anywhere(list.plus(index as u64 * word), self.bits)?);
        }
        self.call_library(name, &arguments)
    }

    /// Calls a function of the C library that the program itself did not. Gives its result as a word.
    pub(super) fn call_library(&mut self, name: &str, given: &[Value]) -> Result<Value, Stop> {
        let signature = self.prototype(name).ok_or_else(|| Stop::Stuck(Cause::UnknownEffects(name.to_owned())))?;
        let parameters: Vec<_> = signature.parameters().iter().map(|parameter| parameter.scalar).collect();
        let widths = parameters.iter().map(|scalar| scalar.width(self.bits)).chain(std::iter::repeat(self.bits));
        let count = if signature.variadic { given.len() } else { parameters.len() };
        let arguments =
            given[..count].iter().zip(widths).map(|(&value, width)| self.terms.resize(value, width)).collect();
        let callee = Callee {
            parameters,
            variadic: signature.variadic,
            results: signature.result().into_iter().collect(),
            name: name.to_owned(),
            target: Target::Import,
            passing: Passing::default(),
        };
        let results = self.emit_call(callee, arguments, true)?;
        if signature.never_returns {
            return Err(Stop::Trap);
        }
        Ok(results.first().map_or(self.pointer(0), |&result| self.terms.resize_signed(result, self.bits)))
    }

    /// The results of a system call, which the result makes through the C library.
    pub(in crate::explore::engine) fn system_call(
        &mut self,
        intrinsic: Intrinsic,
        arguments: &[Value],
    ) -> Result<Vec<Value>, Stop> {
        let number = self.terms.resize(arguments[0], 32);
        if !number.is_constant() {
            self.blame_jump(number)?;
        }
        let bits = if intrinsic == Intrinsic::Syscall { 64 } else { 32 };
        let name = number.as_constant().and_then(|number| system_call_name(number, bits));
        let given: Vec<Value> = arguments[1..].iter().map(|&value| self.terms.resize(value, self.bits)).collect();
        let result = match name {
            // Its own library has flushed its own buffers by now, so the result's must too.
            Some("exit" | "exit_group") if self.request.program.is_some_and(|it| !it.linked.functions.is_empty()) => {
                return Err(Stop::Return(Some(self.terms.resize(given[0], 32))));
            }
            Some("exit" | "exit_group") => self.call_library("_exit", &given)?,
            Some("mprotect") if let Some(program) = self.request.program => self.protect(program, given[2])?,
            Some(name) if NO_EFFECT.contains(&name) => self.pointer(0),
            Some(name) if PLAIN_CALLS.contains(&name) => self.call_library(name, &given[..3])?,
            _ => return Err(Stop::Stuck(Cause::UnknownEffects(format!("the system call {}", name.unwrap_or("here"))))),
        };
        let result = self.terms.resize_signed(result, bits);
        // `syscall` also leaves the return address in rcx and the flags in r11.
        let others = [self.terms.origin + 2, 0x202].map(|bits| result.like(bits));
        Ok([result].into_iter().chain(others.into_iter().filter(|_| bits == 64)).collect())
    }

    pub(super) fn word_argument(&mut self, cpu: &Cpu, index: usize) -> Result<Value, Stop> {
        self.read_place(cpu, Convention::default_for(self.abi).place(index), self.bits)
    }

    /// The low `width` bits of an argument, if they are known or blaming control state can make them so.
    pub(super) fn known_argument(&mut self, cpu: &Cpu, index: usize, width: u8) -> Result<Option<u64>, Stop> {
        let value = self.read_place(cpu, Convention::default_for(self.abi).place(index), width)?;
        self.known(value)
    }

    pub(super) fn known(&mut self, value: Value) -> Result<Option<u64>, Stop> {
        if !value.is_constant() {
            self.blame_state(value)?;
        }
        Ok(value.as_constant())
    }

    pub(in crate::explore::engine) fn return_from_import(
        &mut self,
        cpu: &mut Cpu,
        name: &str,
        result: Value,
        popped: u64,
    ) -> Result<Control, Stop> {
        let returns_to = self.return_address(cpu)?;
        self.finish_call(cpu, Convention::default_for(self.abi), popped, name);
        cpu.set(Slot::AX, result);
        Ok(Control::Return(returns_to))
    }
}
