//! The C library on unknown bytes. A model may assume more than is true, since every answer is tried on the original.

use super::state::State;
use super::walk::Walk;
use crate::ir::{Callee, Facts, Intrinsic, Op, Target, Value};

/// These change nothing that a check looks at.
const HARMLESS: &str =
    "setvbuf setbuf fflush free alarm signal sleep usleep close fclose srand tcgetattr tcsetattr ferror";
const EXITS: &str = "exit _exit _Exit ExitProcess";
const ABORTS: &str = "abort raise __stack_chk_fail __assert_fail";
/// Between the frames and the heap of a walk.
const ERRNO: u64 = 0xe0f0_0000;
const LONGEST_BLOCK: u64 = 1 << 16;

fn is_among(name: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

pub fn int(bits: u64) -> Value {
    Value::constant(bits, 64)
}

impl Walk<'_> {
    /// The result is as wide as is convenient, and is sign-extended or cut to fit.
    pub fn import(&mut self, state: &mut State, callee: &Callee, arguments: &[Value]) -> Value {
        let (name, arguments) = match (callee.target, arguments.first().and_then(|number| number.as_constant())) {
            (Target::Intrinsic(Intrinsic::Syscall), Some(0)) | (Target::Intrinsic(Intrinsic::Int80), Some(3)) => {
                ("read", &arguments[1..])
            }
            (Target::Intrinsic(Intrinsic::Syscall), Some(1)) | (Target::Intrinsic(Intrinsic::Int80), Some(4)) => {
                ("write", &arguments[1..])
            }
            (Target::Intrinsic(Intrinsic::Syscall), Some(60 | 231))
            | (Target::Intrinsic(Intrinsic::Int80), Some(1 | 252)) => ("exit", &arguments[1..]),
            _ => (&*callee.name, arguments),
        };
        let name = ["__isoc99_", "__isoc23_", "_IO_"].iter().fold(name, |name, prefix| name.trim_start_matches(prefix));
        self.model(state, name.trim_end_matches("_unlocked"), arguments).unwrap_or_else(|| {
            self.lost.insert(format!("{name} has no model for these arguments, so its result was left open"));
            self.terms.symbol(Facts::unknown(64))
        })
    }

    fn model(&mut self, state: &mut State, name: &str, arguments: &[Value]) -> Option<Value> {
        let size = |value: &Value| value.as_constant().filter(|&size| size <= LONGEST_BLOCK);
        let zero = Value::constant(0, 8);
        Some(match (name, arguments) {
            _ if is_among(name, HARMLESS) => int(0),
            _ if is_among(name, EXITS) || is_among(name, ABORTS) => {
                self.finish(state, arguments.first().copied().filter(|_| is_among(name, EXITS)));
                int(0)
            }
            ("getchar" | "getc" | "fgetc", _) => match self.take(state, 1)[..] {
                [byte] => self.terms.resize(byte, 32),
                _ => int(u64::MAX),
            },
            ("__errno_location" | "_errno", _) => self.pointer(ERRNO),
            ("feof", _) => int(state.position.1.into()),
            ("ungetc", [byte, ..]) => {
                state.position = (state.position.0.checked_sub(1)?, false);
                *byte
            }
            ("read", [descriptor, buffer, count, ..]) if descriptor.as_constant() == Some(0) => {
                let bytes = self.take(state, count.as_constant()?);
                self.store_all(state, *buffer, &bytes);
                int(bytes.len() as u64)
            }
            ("fread", [buffer, each, count, ..]) => {
                let bytes = self.take(state, size(each)? * size(count)?);
                self.store_all(state, *buffer, &bytes);
                int((bytes.len() as u64).checked_div(size(each)?)?)
            }
            ("fgets" | "gets", [buffer, rest @ ..]) => {
                let most = if name == "gets" { LONGEST_BLOCK } else { size(rest.first()?)?.checked_sub(1)? };
                let mut line = self.take_until(state, most, b"\n");
                let end = if (line.len() as u64) < most { self.take(state, 1) } else { Vec::new() };
                if line.is_empty() && end.is_empty() {
                    return Some(int(0));
                }
                line.extend(end.into_iter().filter(|_| name == "fgets").chain([zero]));
                self.store_all(state, *buffer, &line);
                *buffer
            }
            ("scanf", [format, rest @ ..]) | ("fscanf", [_, format, rest @ ..]) => self.scan(state, *format, rest)?,
            ("putchar" | "putc" | "fputc", [character, ..]) => {
                let byte = self.terms.resize(*character, 8);
                self.print(state, Value::TRUE, byte);
                self.terms.resize(byte, 32)
            }
            ("puts" | "fputs" | "perror", [text, ..]) => {
                self.print_string(state, *text);
                self.print(state, Value::constant((name == "puts").into(), 1), zero.like(b'\n'.into()));
                int(1)
            }
            ("write", [_, text, count, ..]) => self.print_block(state, *text, *count),
            ("fwrite", [text, each, count, ..]) => {
                let total = self.terms.mul(*count, count.like(size(each)?));
                self.print_block(state, *text, total);
                *count
            }
            ("printf", [format, rest @ ..])
            | ("fprintf" | "dprintf" | "__printf_chk", [_, format, rest @ ..])
            | ("__fprintf_chk", [_, _, format, rest @ ..]) => {
                self.print_formatted(state, *format, rest)?;
                int(1)
            }
            ("strlen", [text, ..]) => self.span(state, *text, &[]),
            ("strcspn", [text, stops, ..]) => {
                let stops = self.known_string(state, *stops)?;
                self.span(state, *text, &stops)
            }
            ("strchr", [text, wanted, ..]) => {
                let (wanted, mut found) = (self.terms.resize(*wanted, 8), text.like(0));
                for (offset, (byte, is_inside)) in self.string(state, *text).into_iter().enumerate().rev() {
                    let is_same = self.terms.equal(byte, wanted);
                    let is_found = self.terms.and(is_inside, is_same);
                    found = self.choose(is_found, text.plus(offset as u64), found);
                }
                found
            }
            ("strcmp", [a, b, ..]) => self.order(state, [*a, *b], LONGEST_BLOCK, true),
            ("strncmp", [a, b, count, ..]) => self.order(state, [*a, *b], size(count)?, true),
            ("memcmp" | "bcmp", [a, b, count, ..]) => self.order(state, [*a, *b], size(count)?, false),
            ("memcpy" | "memmove", [to, from, count, ..]) => {
                let bytes: Vec<_> = (0..size(count)?).map(|offset| self.load(state, from.plus(offset), 8)).collect();
                self.store_all(state, *to, &bytes);
                *to
            }
            ("memset", [to, value, count, ..]) => {
                let bytes = vec![self.terms.resize(*value, 8); size(count)? as usize];
                self.store_all(state, *to, &bytes);
                *to
            }
            ("strcpy" | "strncpy", [to, from, rest @ ..]) => {
                let string = self.string(state, *from);
                let mut bytes: Vec<_> =
                    string.into_iter().map(|(byte, is_inside)| self.choose(is_inside, byte, zero)).collect();
                if name == "strncpy" {
                    bytes.resize(size(rest.first()?)? as usize, zero);
                }
                self.store_all(state, *to, &bytes);
                *to
            }
            ("malloc", [count, ..]) => self.allocate(size(count).unwrap_or(LONGEST_BLOCK)),
            ("calloc", [count, each, ..]) => self.allocate(size(count)? * size(each)?),
            ("atoi" | "atol" | "atoll" | "strtol" | "strtoul" | "strtoll" | "strtoull", [text, rest @ ..]) => {
                let radix = if name.starts_with('a') { 10 } else { rest.get(1)?.as_constant()? };
                let digits: Vec<_> = self.string(state, *text).into_iter().map(|(byte, _)| byte).collect();
                let (number, length) = self.number(state, &digits, if radix == 16 { 16 } else { 10 });
                if let Some(&end) = rest.first().filter(|end| !name.starts_with('a') && end.as_constant() != Some(0)) {
                    self.store(state, end, text.plus(length));
                }
                number
            }
            ("toupper" | "tolower", [letter, ..]) => {
                let (first, step) = if name == "toupper" { (b'a', 32u64.wrapping_neg()) } else { (b'A', 32) };
                let is_other = self.compare(Op::Ult, letter.plus(u64::from(first).wrapping_neg()), 26);
                self.choose(is_other, letter.plus(step), *letter)
            }
            _ => return None,
        })
    }

    fn print_block(&mut self, state: &mut State, text: Value, count: Value) -> Value {
        const LONGEST_UNKNOWN: u64 = 256;
        let most =
            count.as_constant().map_or(self.terms.facts(count).max.min(LONGEST_UNKNOWN), |it| it.min(LONGEST_BLOCK));
        for offset in 0..most {
            let (is_inside, byte) = (self.terms.ult(count.like(offset), count), self.load(state, text.plus(offset), 8));
            self.print(state, is_inside, byte);
        }
        count
    }

    /// As `memcmp` and `strncmp` give it.
    fn order(&mut self, state: &mut State, [a, b]: [Value; 2], most: u64, ends_at_zero: bool) -> Value {
        let mut pairs = Vec::new();
        for offset in 0..most.min(super::text::LONGEST_STRING) {
            let [a, b] = [a, b].map(|text| self.load(state, text.plus(offset), 8));
            pairs.push((a, b));
            let is_end = ends_at_zero && [a, b].iter().any(|byte| byte.as_constant() == Some(0));
            if is_end || (a != b && a.is_constant() && b.is_constant()) {
                break;
            }
        }
        pairs.into_iter().rev().fold(Value::constant(0, 32), |rest, (a, b)| {
            let is_end = if ends_at_zero { self.compare(Op::Eq, a, 0) } else { Value::FALSE };
            let (rest, is_less) = (self.choose(is_end, rest.like(0), rest), self.terms.ult(a, b));
            let (sign, is_same) = (self.choose(is_less, rest.like(u64::MAX), rest.like(1)), self.terms.equal(a, b));
            self.choose(is_same, rest, sign)
        })
    }
}
