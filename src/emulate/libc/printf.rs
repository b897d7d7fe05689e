//! `printf` and its kin.
//!
//! Some programs use a format as a machine: `%n` stores, and a registered conversion calls back. So each conversion
//! reads and writes memory in its turn, and printing can stop at one and go on later.

use super::conversion::{Conversion, Count, Size, WIDEST};
use super::text::error_text;
use super::varargs::Varargs;
use crate::emulate::guest::LONGEST;
use crate::emulate::{Guest, MemoryRow, Process, Row, Static};
use crate::types::System;

const ALL: u64 = u64::MAX;
/// glibc's `NL_ARGMAX`.
const MOST_POSITIONS: usize = 4096;
/// Any decimal of this many digits survives a trip through a `double`.
const DOUBLE_DIGITS: usize = 15;
/// Scratch room for a registered conversion: its `printf_info`, the types of its arguments, and their values.
const INFO_SIZE: u64 = 0x20;
const MOST_CUSTOM_ARGUMENTS: u64 = 8;

pub const IN_MEMORY: &[MemoryRow] = &[
    ("sprintf", 2, |guest, [to, format, ..]| to_buffer(guest, to, ALL, format, Varargs::from(2))),
    ("snprintf", 3, |guest, [to, room, format, ..]| to_buffer(guest, to, room, format, Varargs::from(3))),
    ("vsprintf", 3, |guest, [to, format, list, ..]| to_buffer(guest, to, ALL, format, Varargs::list(list))),
    ("vsnprintf", 4, |guest, [to, room, format, list, ..]| to_buffer(guest, to, room, format, Varargs::list(list))),
    ("__sprintf_chk", 4, |guest, [to, _, _, format, ..]| to_buffer(guest, to, ALL, format, Varargs::from(4))),
    ("__snprintf_chk", 5, |guest, [to, room, _, _, format, ..]| to_buffer(guest, to, room, format, Varargs::from(5))),
    ("__vsprintf_chk", 5, |guest, [to, _, _, format, list, ..]| to_buffer(guest, to, ALL, format, Varargs::list(list))),
    ("__vsnprintf_chk", 6, |guest, [to, room, _, _, format, list, ..]| {
        to_buffer(guest, to, room, format, Varargs::list(list))
    }),
    ("swprintf", 3, |guest, [to, room, format, ..]| {
        print_to_buffer(guest, to, room, Format::Wide(format), Varargs::from(3))
    }),
    ("vswprintf", 4, |guest, [to, room, format, list, ..]| {
        print_to_buffer(guest, to, room, Format::Wide(format), Varargs::list(list))
    }),
    ("asprintf __asprintf", 2, |guest, [result, format, ..]| to_block(guest, result, format, Varargs::from(2))),
    ("__asprintf_chk", 3, |guest, [result, _, format, ..]| to_block(guest, result, format, Varargs::from(3))),
    ("vasprintf", 3, |guest, [result, format, list, ..]| to_block(guest, result, format, Varargs::list(list))),
];

pub const FUNCTIONS: &[Row] = &[
    ("printf", 1, |process, [format, ..]| to_output(process, Format::Narrow(format), Varargs::from(1))),
    ("__printf_chk", 2, |process, [_, format, ..]| to_output(process, Format::Narrow(format), Varargs::from(2))),
    ("vprintf", 2, |process, [format, list, ..]| to_output(process, Format::Narrow(format), Varargs::list(list))),
    ("__vprintf_chk", 3, |process, [_, format, list, ..]| {
        to_output(process, Format::Narrow(format), Varargs::list(list))
    }),
    ("wprintf", 1, |process, [format, ..]| to_output(process, Format::Wide(format), Varargs::from(1))),
    ("__wprintf_chk", 2, |process, [_, format, ..]| to_output(process, Format::Wide(format), Varargs::from(2))),
    ("vwprintf", 2, |process, [format, list, ..]| to_output(process, Format::Wide(format), Varargs::list(list))),
    ("fprintf", 2, |process, [to, format, ..]| print_to_stream(process, to, Format::Narrow(format), Varargs::from(2))),
    ("fwprintf", 2, |process, [to, format, ..]| print_to_stream(process, to, Format::Wide(format), Varargs::from(2))),
    ("__fprintf_chk", 3, |process, [to, _, format, ..]| {
        print_to_stream(process, to, Format::Narrow(format), Varargs::from(3))
    }),
    ("vfprintf", 3, |process, [to, format, list, ..]| {
        print_to_stream(process, to, Format::Narrow(format), Varargs::list(list))
    }),
    ("vfwprintf", 3, |process, [to, format, list, ..]| {
        print_to_stream(process, to, Format::Wide(format), Varargs::list(list))
    }),
    ("__vfprintf_chk", 4, |process, [to, _, format, list, ..]| {
        print_to_stream(process, to, Format::Narrow(format), Varargs::list(list))
    }),
    ("dprintf", 2, |process, [to, format, ..]| to_descriptor(process, to, format, Varargs::from(2))),
    ("__dprintf_chk", 3, |process, [to, _, format, ..]| to_descriptor(process, to, format, Varargs::from(3))),
    ("vdprintf", 3, |process, [to, format, list, ..]| to_descriptor(process, to, format, Varargs::list(list))),
    ("register_printf_function register_printf_specifier", 3, |process, [letter, print, describe, ..]| {
        process.libc.conversions.retain(|&(own, ..)| own != letter as u8);
        process.libc.conversions.extend((print != 0).then_some((letter as u8, print, describe)));
        // The models that need only memory cannot call back, so they look here and decline.
        process.store(process.address_of(Static::HasConversions), 1, 1).map(|()| 0)
    }),
];

/// The address of a format.
#[derive(Clone, Copy)]
pub enum Format {
    Narrow(u64),
    Wide(u64),
}

impl Format {
    /// Its text, as UTF-8 if it is wide, and whether `%s` and `%S` have swapped meanings.
    pub fn read(self, guest: &mut dyn Guest) -> Option<(Vec<u8>, bool)> {
        match self {
            Format::Narrow(address) => Some((guest.string(address, ALL)?, false)),
            Format::Wide(address) => Some((guest.wide_string(address, ALL)?, guest.abi().system == System::Windows)),
        }
    }
}

#[derive(Clone)]
struct Printer {
    format: Vec<u8>,
    swaps_case: bool,
    /// How much of the format is done.
    done: usize,
    arguments: Varargs,
    /// Where the arguments start, for `N$`.
    first_argument: Varargs,
    count: u64,
    /// An address, and how many bytes fit there. Without one, text collects in `text`.
    buffer: Option<(u64, u64)>,
    text: Vec<u8>,
}

impl Printer {
    fn new(guest: &mut dyn Guest, format: Format, arguments: Varargs) -> Option<Printer> {
        let ((format, swaps_case), text) = (format.read(guest)?, Vec::new());
        Some(Printer {
            format,
            swaps_case,
            done: 0,
            arguments,
            first_argument: arguments,
            count: 0,
            buffer: None,
            text,
        })
    }

    fn put(&mut self, guest: &mut dyn Guest, bytes: &[u8]) -> Option<()> {
        match self.buffer {
            Some((start, room)) => {
                let fitting = room.saturating_sub(self.count).min(bytes.len() as u64) as usize;
                guest.write(start.wrapping_add(self.count), &bytes[..fitting])?;
            }
            None => self.text.extend_from_slice(bytes),
        }
        self.count += bytes.len() as u64;
        (self.count <= LONGEST).then_some(())
    }

    /// Prints to the end, or to a conversion whose letter `is_custom`, and gives that.
    fn print(&mut self, guest: &mut dyn Guest, is_custom: &dyn Fn(u8) -> bool) -> Option<Option<Conversion>> {
        let format = std::mem::take(&mut self.format);
        let mut rest = &format[self.done..];
        let custom = loop {
            let (plain, from_percent) = rest.split_at(rest.iter().take_while(|&&byte| byte != b'%').count());
            self.put(guest, plain)?;
            let Some(after) = from_percent.get(1..) else { break None };
            rest = after;
            let mut conversion = Conversion::parse(&mut rest, guest.abi().system);
            self.resolve_counts(guest, &format, &mut conversion)?;
            if is_custom(conversion.letter) {
                break Some(conversion);
            }
            self.convert(guest, &format, conversion, &from_percent[..from_percent.len() - rest.len()])?;
        };
        self.done = format.len() - rest.len();
        self.format = format;
        Some(custom)
    }

    /// The arguments from the one at `position`, which takes knowing the types of those before it.
    fn arguments_at(&self, guest: &mut dyn Guest, format: &[u8], position: usize) -> Option<Varargs> {
        let mut earlier = vec![Conversion::default(); Some(position).filter(|&at| at < MOST_POSITIONS)?];
        let mut rest = format;
        while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
            rest = &rest[percent + 1..];
            let conversion = Conversion::parse(&mut rest, guest.abi().system);
            if let Some(slot) = conversion.position.and_then(|own| earlier.get_mut(own)) {
                *slot = conversion;
            }
        }
        let mut arguments = self.first_argument;
        for conversion in earlier {
            match conversion.size {
                Size::LongDouble if conversion.takes_double() => _ = arguments.long_double(guest)?,
                _ if conversion.takes_double() => _ = arguments.double(guest)?,
                size => {
                    let width = size.width(guest);
                    arguments.integer(guest, width)?;
                }
            }
        }
        Some(arguments)
    }

    fn argument<T>(
        &mut self,
        guest: &mut dyn Guest,
        (format, position): (&[u8], Option<usize>),
        read: impl FnOnce(&mut Varargs, &mut dyn Guest) -> Option<T>,
    ) -> Option<T> {
        match position {
            Some(position) => read(&mut self.arguments_at(guest, format, position)?, guest),
            None => read(&mut self.arguments, guest),
        }
    }

    fn resolve_counts(&mut self, guest: &mut dyn Guest, format: &[u8], conversion: &mut Conversion) -> Option<()> {
        if let Some(Count::Argument(position)) = conversion.width {
            let width = self.argument(guest, (format, position), Varargs::word)? as i32;
            conversion.is_left |= width < 0;
            conversion.width = Some(Count::Given(width.unsigned_abs().into()));
        }
        if let Some(Count::Argument(position)) = conversion.precision {
            let precision = self.argument(guest, (format, position), Varargs::word)? as i32;
            conversion.precision = u64::try_from(precision).ok().map(Count::Given);
        }
        Some(())
    }

    fn convert(
        &mut self,
        guest: &mut dyn Guest,
        format: &[u8],
        mut conversion: Conversion,
        source: &[u8],
    ) -> Option<()> {
        let is_huge = |count| matches!(count, Some(Count::Given(WIDEST..)));
        if is_huge(conversion.width) || is_huge(conversion.precision) && conversion.letter != b's' {
            return None;
        }
        let (place, width) = ((format, conversion.position), conversion.size.width(guest));
        let is_wide = conversion.size.is_wide(conversion.letter, self.swaps_case);
        let most = conversion.given_precision().map_or(ALL, |precision| precision as u64);
        let text: Vec<u8> = match conversion.letter {
            b'%' => return self.put(guest, b"%"),
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'b' | b'B' => {
                let bits = self.argument(guest, place, |arguments, guest| arguments.integer(guest, width))?;
                conversion.integer(bits, width).into()
            }
            _ if conversion.takes_double() && conversion.size == Size::LongDouble => {
                let (value, is_exact) = self.argument(guest, place, Varargs::long_double)?;
                let text = conversion.float(value);
                let shown = text.bytes().filter(u8::is_ascii_digit).skip_while(|&digit| digit == b'0').count();
                (is_exact || shown <= DOUBLE_DIGITS).then_some(text)?.into()
            }
            _ if conversion.takes_double() => conversion.float(self.argument(guest, place, Varargs::double)?).into(),
            b'c' | b'C' => match self.argument(guest, place, Varargs::word)? {
                character if is_wide => char::from_u32(character as u32).unwrap_or('?').to_string().into(),
                byte => vec![byte as u8],
            },
            b's' | b'S' => match self.argument(guest, place, Varargs::word)? {
                0 => (if most < 6 { "" } else { "(null)" }).into(),
                text if is_wide => guest.wide_string(text, most)?,
                text => guest.string(text, most)?,
            },
            b'p' => match self.argument(guest, place, Varargs::word)? {
                pointer if guest.abi().system == System::Windows => {
                    format!("{pointer:0$X}", 2 * guest.word() as usize).into()
                }
                0 => "(nil)".into(),
                pointer => {
                    (conversion.letter, conversion.is_alternate) = (b'x', true);
                    conversion.integer(pointer, 64).into()
                }
            },
            b'n' => {
                let address = self.argument(guest, place, Varargs::word)?;
                return guest.store(address, width / 8, self.count);
            }
            b'm' => error_text(guest.load(guest.address_of(Static::ErrorNumber), 4)? as u32)?.into(),
            0 => return Some(()),
            _ => return self.put(guest, source),
        };
        let padding = vec![b' '; conversion.given_width().saturating_sub(text.len())];
        let parts = if conversion.is_left { [text, padding] } else { [padding, text] };
        parts.iter().try_for_each(|part| self.put(guest, part))
    }

    fn print_plain(&mut self, guest: &mut dyn Guest) -> Option<()> {
        let has_conversions = guest.load(guest.address_of(Static::HasConversions), 1)? != 0;
        let stopped_at = self.print(guest, &|letter| has_conversions && !b"%diuoxcsfegpn".contains(&letter))?;
        stopped_at.is_none().then_some(())
    }
}

/// The whole text that a format makes.
pub fn formatted(guest: &mut dyn Guest, format: Format, arguments: Varargs) -> Option<Vec<u8>> {
    let mut printer = Printer::new(guest, format, arguments)?;
    printer.print_plain(guest).map(|()| printer.text)
}

fn to_buffer(guest: &mut dyn Guest, to: u64, room: u64, format: u64, arguments: Varargs) -> Option<u64> {
    print_to_buffer(guest, to, room, Format::Narrow(format), arguments)
}

/// As `vsnprintf`, or with a wide format `vswprintf`. `room` counts characters, with the terminator.
pub fn print_to_buffer(guest: &mut dyn Guest, to: u64, room: u64, format: Format, arguments: Varargs) -> Option<u64> {
    if let Format::Wide(_) = format {
        let text = formatted(guest, format, arguments)?;
        let (wide, unit) = (guest.widen(&text), guest.wide_unit());
        let count = wide.len() as u64 / u64::from(unit);
        if let Some(fitting) = room.checked_sub(1).map(|most| most.min(count) * u64::from(unit)) {
            guest.write(to, &wide[..fitting as usize])?;
            guest.store(to + fitting, unit, 0)?;
        }
        return Some(if count < room { count } else { ALL });
    }
    let mut printer = Printer { buffer: Some((to, room.saturating_sub(1))), ..Printer::new(guest, format, arguments)? };
    printer.print_plain(guest)?;
    if room > 0 {
        guest.store(to.wrapping_add(printer.count.min(room - 1)), 1, 0)?;
    }
    Some(printer.count)
}

fn to_block(guest: &mut dyn Guest, result: u64, format: u64, arguments: Varargs) -> Option<u64> {
    let text = formatted(guest, Format::Narrow(format), arguments)?;
    let block = guest.allocate_string(&text)?;
    guest.store_word(result, block).map(|()| text.len() as u64)
}

fn to_descriptor(process: &mut Process, descriptor: u64, format: u64, arguments: Varargs) -> Option<u64> {
    let text = formatted(process, Format::Narrow(format), arguments)?;
    let written = process.files.write(descriptor, &text);
    process.c_result(written.map(|()| text.len() as u64))
}

fn to_output(process: &mut Process, format: Format, arguments: Varargs) -> Option<u64> {
    let stream = process.standard_stream(1)?;
    print_to_stream(process, stream, format, arguments)
}

/// As `vfprintf`.
pub fn print_to_stream(process: &mut Process, stream: u64, format: Format, arguments: Varargs) -> Option<u64> {
    let printer = Printer::new(process, format, arguments)?;
    go_on(process, stream, printer)
}

fn go_on(process: &mut Process, stream: u64, mut printer: Printer) -> Option<u64> {
    let registered = process.libc.conversions.clone();
    let find = |letter: u8| registered.iter().find(|&&(own, ..)| own == letter);
    let custom = printer.print(process, &|letter| find(letter).is_some())?;
    let is_written = process.put(stream, &std::mem::take(&mut printer.text))?;
    let Some(conversion) = custom else { return Some(if is_written { printer.count } else { ALL }) };

    let &(_, print, describe) = find(conversion.letter)?;
    let info = process.allocate(INFO_SIZE + 3 * 8 * MOST_CUSTOM_ARGUMENTS)?;
    let [types, pointers, values] = [0, 1, 2].map(|index| info + INFO_SIZE + index * 8 * MOST_CUSTOM_ARGUMENTS);
    write_info(process, info, &conversion)?;
    let print = move |process: &mut Process, count: u64| {
        for index in 0..u64::try_from(count as i32).unwrap_or(0).min(MOST_CUSTOM_ARGUMENTS) {
            const DOUBLE: u64 = 7;
            let value = match process.load(types + 4 * index, 1)? {
                DOUBLE => printer.arguments.double(process)?.to_bits(),
                _ => printer.arguments.word(process)?,
            };
            process.store(values + 8 * index, 8, value)?;
            process.set_field(pointers, index, values + 8 * index)?;
        }
        let then = move |process: &mut Process, written: u64| {
            process.free(info)?;
            let Ok(written) = u64::try_from(written as i32) else { return Some(ALL) };
            printer.count += written;
            go_on(process, stream, printer)
        };
        process.call_then(print, &[stream, info, pointers], Box::new(then))
    };
    if describe == 0 {
        return print(process, 0);
    }
    process.call_then(describe, &[info, MOST_CUSTOM_ARGUMENTS, types, values], Box::new(print))
}

/// glibc's `struct printf_info`.
fn write_info(guest: &mut dyn Guest, info: u64, conversion: &Conversion) -> Option<()> {
    let (size, is_64) = (conversion.size, guest.abi().bits == 64);
    let is_long_long = size == Size::LongDouble || size == Size::LongLong;
    let is_long = size == Size::Long || size == Size::LongLong || size == Size::Pointer && is_64;
    let Conversion { is_alternate, has_space, is_left, shows_sign, pads_with_zeros, .. } = *conversion;
    let flags = [
        is_long_long,
        size == Size::Short,
        is_long,
        is_alternate,
        has_space,
        is_left,
        shows_sign,
        false,
        false,
        size == Size::Char,
    ];
    let fields = [
        conversion.given_precision().map_or(ALL, |precision| precision as u64),
        conversion.given_width() as u64,
        conversion.letter.into(),
        (0..).zip(flags).map(|(bit, is_set)| u64::from(is_set) << bit).sum(),
        if pads_with_zeros && !is_left { b'0' } else { b' ' }.into(),
    ];
    (info..).step_by(4).zip(fields).try_for_each(|(address, field)| guest.store(address, 4, field))
}
