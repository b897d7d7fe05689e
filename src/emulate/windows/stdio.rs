//! Microsoft's forms of `printf` and `scanf`. The universal runtime has a few functions that all the others call.

use super::Row;
use crate::emulate::libc::{Format, Varargs, formatted, print_to_buffer, print_to_stream, scan_stream, scan_text};
use crate::emulate::model::Arguments;
use crate::emulate::{Guest, Process};

/// Of the options: `sprintf` is to behave as C says, and `scanf` takes the size of each buffer.
const STANDARD_SNPRINTF: u64 = 2;
const HAS_SIZES: u64 = 1;
const USER_BUFFER: u64 = 1024;
const ENDLESS: u64 = 1 << 31;

pub const FUNCTIONS: &[Row] = &[
    ("__stdio_common_vfprintf __stdio_common_vfprintf_s __stdio_common_vfprintf_p", "pppppp", |process, all| {
        let [_, stream, format, _, list, ..] = process.with_options(all);
        print_to_stream(process, stream, Format::Narrow(format), Varargs::list(list))
    }),
    ("__stdio_common_vfwprintf __stdio_common_vfwprintf_s", "pppppp", |process, all| {
        let [_, stream, format, _, list, ..] = process.with_options(all);
        print_to_stream(process, stream, Format::Wide(format), Varargs::list(list))
    }),
    ("__stdio_common_vsprintf __stdio_common_vsprintf_s __stdio_common_vsprintf_p", "ppppppp", |process, all| {
        let [options, buffer, room, format, _, list, ..] = process.with_options(all);
        if options & STANDARD_SNPRINTF != 0 || buffer == 0 {
            return print_to_buffer(process, buffer, room, Format::Narrow(format), Varargs::list(list));
        }
        process.print_counted(buffer, room, Format::Narrow(format), Varargs::list(list))
    }),
    ("__stdio_common_vswprintf __stdio_common_vswprintf_s", "ppppppp", |process, all| {
        let [_, buffer, room, format, _, list, ..] = process.with_options(all);
        process.print_counted(buffer, room, Format::Wide(format), Varargs::list(list))
    }),
    ("__stdio_common_vsnprintf_s", "pppppppp", |process, all| {
        let [_, buffer, room, most, format, _, list, ..] = process.with_options(all);
        process.print_truncated(buffer, room.min(most.saturating_add(1)), Format::Narrow(format), Varargs::list(list))
    }),
    ("__stdio_common_vfscanf", "pppppp", |process, all| {
        let [options, stream, format, _, list, ..] = process.with_options(all);
        scan_stream(process, stream, Format::Narrow(format), Varargs::list(list), options & HAS_SIZES != 0)
    }),
    ("__stdio_common_vfwscanf", "pppppp", |process, all| {
        let [options, stream, format, _, list, ..] = process.with_options(all);
        scan_stream(process, stream, Format::Wide(format), Varargs::list(list), options & HAS_SIZES != 0)
    }),
    ("__stdio_common_vsscanf", "ppppppp", |process, all| {
        let [options, text, most, format, _, list, ..] = process.with_options(all);
        let text = process.string(text, most)?;
        scan_text(process, &text, Format::Narrow(format), Varargs::list(list), options & HAS_SIZES != 0)
    }),
    ("printf_s _cprintf", "p", |process, [format, ..]| {
        let stream = process.standard_stream(1)?;
        print_to_stream(process, stream, Format::Narrow(format), Varargs::from(1))
    }),
    ("fprintf_s", "pp", |process, [stream, format, ..]| {
        print_to_stream(process, stream, Format::Narrow(format), Varargs::from(2))
    }),
    ("_snprintf sprintf_s", "ppp", |process, [to, room, format, ..]| {
        process.print_counted(to, room, Format::Narrow(format), Varargs::from(3))
    }),
    ("_vsnprintf vsprintf_s", "pppp", |process, [to, room, format, list, ..]| {
        process.print_counted(to, room, Format::Narrow(format), Varargs::list(list))
    }),
    ("_snwprintf swprintf_s", "ppp", |process, [to, room, format, ..]| {
        process.print_counted(to, room, Format::Wide(format), Varargs::from(3))
    }),
    ("_vsnwprintf vswprintf_s", "pppp", |process, [to, room, format, list, ..]| {
        process.print_counted(to, room, Format::Wide(format), Varargs::list(list))
    }),
    // Microsoft's own has no count.
    ("swprintf _swprintf", "pp", |process, [to, format, ..]| {
        process.print_counted(to, ENDLESS, Format::Wide(format), Varargs::from(2))
    }),
    ("_vscprintf", "pp", |process, [format, list, ..]| {
        Some(formatted(process, Format::Narrow(format), Varargs::list(list))?.len() as u64)
    }),
    ("sscanf_s", "pp", |process, [text, format, ..]| {
        let text = process.string(text, u64::MAX)?;
        scan_text(process, &text, Format::Narrow(format), Varargs::from(2), true)
    }),
    ("fopen_s", "ppp", |process, [result, name, mode, ..]| {
        let open = process.function_address("fopen")?;
        process.call_back(open, &[name, mode], move |process, stream| {
            process.store_word(result, stream).map(|()| if stream == 0 { 2 } else { 0 })
        })
    }),
    // This one of user32's functions leaves its arguments on the stack.
    ("wsprintf*", "pp", |process, [to, format, ..]| {
        let format = if process.windows.is_wide { Format::Wide(format) } else { Format::Narrow(format) };
        process.print_truncated(to, USER_BUFFER, format, Varargs::from(2))
    }),
];

impl Process {
    /// The options have 64 bits, and so take two slots in 32-bit code.
    fn with_options(&self, mut arguments: Arguments) -> Arguments {
        arguments.copy_within(self.by_width(2, 1).., 1);
        arguments
    }

    /// Text that does not fit is cut with no terminator, and gives -1.
    fn print_counted(&mut self, buffer: u64, room: u64, format: Format, arguments: Varargs) -> Option<u64> {
        let text = formatted(self, format, arguments)?;
        let (mut bytes, unit) = if let Format::Wide(_) = format { (self.widen(&text), 2) } else { (text, 1) };
        let length = bytes.len() as u64 / unit;
        if buffer == 0 {
            return Some(length);
        }
        bytes.resize((room.min(length + 1) * unit) as usize, 0);
        self.write(buffer, &bytes).map(|()| if length > room { u64::MAX } else { length })
    }

    /// Text that does not fit is cut before its terminator, and gives -1.
    fn print_truncated(&mut self, buffer: u64, room: u64, format: Format, arguments: Varargs) -> Option<u64> {
        let length = print_to_buffer(self, buffer, room, format, arguments)?;
        Some(if length < room { length } else { u64::MAX })
    }
}
