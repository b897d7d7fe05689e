//! What Microsoft's C runtimes have beyond the standard library: how a program starts, and their own extensions.

use super::calls::zero;
use super::{Row, files};
use crate::emulate::{Guest, Process};

const RANGE_ERROR: u64 = 34;

pub const FUNCTIONS: &[Row] = &[
    ("__iob_func __p__iob", "", |process, _| process.standard_streams()),
    ("__acrt_iob_func", "d", |process, [index, ..]| {
        process.standard_streams()?;
        process.streams.standard.get(index as usize).copied()
    }),
    ("__p___initenv __p__environ __p___winitenv __p__wenviron", "", |process, _| process.runtime_variable("_environ")),
    ("__p___wargv", "", |process, _| process.runtime_variable("__wargv")),
    ("__p__acmdln", "", |process, _| process.runtime_variable("_acmdln")),
    ("__p__wcmdln", "", |process, _| process.runtime_variable("_wcmdln")),
    ("__p__fmode", "", |process, _| process.runtime_variable("_fmode")),
    ("__p__commode", "", |process, _| process.runtime_variable("_commode")),
    ("__p__pctype", "", |process, _| process.runtime_variable("_pctype")),
    ("__p___mb_cur_max", "", |process, _| process.runtime_variable("__mb_cur_max")),
    ("__pctype_func __pwctype_func", "", |process, _| {
        process.runtime_variable("_pctype").and_then(|at| process.load_word(at))
    }),
    ("_isctype iswctype", "dd", |_, [unit, mask, ..]| {
        Some(if unit < 128 { u64::from(super::text::class_of(unit as u16)) & mask } else { 0 })
    }),
    // Ten strings, of which only the decimal point has text, then eight absent numbers, then wide strings alike.
    ("localeconv", "", |process, _| {
        let (point, locale) = (process.new_text(".", true)?, process.allocate(20 * 8)?);
        let fields = [&[point][..], &[point + 2; 9], &[0x7f7f_7f7f; 2], &[point], &[point + 2; 7]].concat();
        process.put_fields(locale, "pppppppppp dd pppppppp", &fields).map(|_| locale)
    }),
    ("___mb_cur_max_func", "", |_, _| Some(1)),
    ("_get_initial_wide_environment", "", |process, _| Some(process.main_arguments()?[2])),
    ("_get_narrow_winmain_command_line _get_wide_winmain_command_line", "", |process, _| process.allocate(2)),
    ("__wgetmainargs", "ppp", |process, [count, arguments, environment, ..]| {
        let (given, list) = (process.main_arguments()?, process.wide_arguments()?);
        process.store(count, 4, given[0])?;
        process.store_word(arguments, list)?;
        process.store_word(environment, given[2]).map(|()| 0)
    }),
    ("__dllonexit", "p", |process, [function, ..]| process.at_exit(function, Vec::new()).map(|()| function)),
    ("_register_onexit_function", "pp", |process, [_, function, ..]| process.at_exit(function, Vec::new()).map(|()| 0)),
    ("_cexit _execute_onexit_table", "", |process, _| process.clean_up()),
    ("_amsg_exit _purecall terminate __std_terminate ?terminate@@YAXXZ _invoke_watson", "", |process, _| {
        process.abort("the C runtime ends the program")
    }),
    ("_invalid_parameter_noinfo_noreturn _invalid_parameter_noinfo _invalid_parameter", "", |process, _| {
        process.abort("the program gave the C runtime an invalid argument")
    }),
    ("_encode_pointer _decode_pointer", "p", |_, [pointer, ..]| Some(pointer)),
    ("_beginthreadex", "pdppdp", |process, [_, _, function, argument, flags, id, ..]| {
        process.create_thread(function, argument, flags, id)
    }),
    ("_beginthread", "pdp", |process, [function, _, argument, ..]| process.create_thread(function, argument, 0, 0)),
    ("_endthread _endthreadex", "d", |process, [code, ..]| process.exit_thread(code)),
    ("_get_osfhandle", "d", |_, [descriptor, ..]| Some(files::handle_of(descriptor))),
    ("_open_osfhandle", "p", |_, [handle, ..]| Some(files::descriptor_of(handle))),
    ("_setmode", "dd", |_, _| Some(TEXT_MODE)),
    ("_getch _getche _getwch _getwche", "", |process, _| {
        // The Enter key gives a carriage return.
        let stream = process.standard_stream(0)?;
        let key = process.take(stream, 1, None)?.first().copied();
        Some(key.filter(|&key| key != b'\n').unwrap_or(b'\r').into())
    }),
    ("_putch", "b", |process, [byte, ..]| {
        let stream = process.standard_stream(1)?;
        process.put(stream, &[byte as u8]).map(|_| byte)
    }),
    // What the inline forms of `getc` and `putc` call when the buffer is empty, as it always is here.
    ("_filbuf", "p", |process, [stream, ..]| {
        Some(process.take(stream, 1, None)?.first().map_or(u64::MAX, |&it| it.into()))
    }),
    ("_flsbuf", "bp", |process, [byte, stream, ..]| process.put(stream, &[byte as u8]).map(|_| byte)),
    ("_ultoa ultoa", "dpd", |process, [value, buffer, radix, ..]| {
        process.put_string(buffer, &numeral(value.into(), radix)?)
    }),
    ("_itoa_s _ltoa_s", "dppd", |process, [value, buffer, room, radix, ..]| {
        process.put_checked(
            buffer,
            room,
            &numeral(if radix == 10 { (value as i32).into() } else { value.into() }, radix)?,
        )
    }),
    ("strcpy_s", "ppp", |process, [to, room, from, ..]| process.copy_checked(to, room, 0, from, u64::MAX >> 1)),
    ("strncpy_s", "pppp", |process, [to, room, from, most, ..]| process.copy_checked(to, room, 0, from, most)),
    ("strcat_s", "ppp", |process, [to, room, from, ..]| {
        let kept = process.length(to, 1, room)?;
        process.copy_checked(to, room, kept, from, u64::MAX >> 1)
    }),
    ("strncat_s", "pppp", |process, [to, room, from, most, ..]| {
        let kept = process.length(to, 1, room)?;
        process.copy_checked(to, room, kept, from, most)
    }),
    ("memcpy_s memmove_s", "pppp", |process, [to, room, from, length, ..]| {
        if length > room { Some(RANGE_ERROR) } else { process.copy(to, from, length).map(|()| 0) }
    }),
    ("_rotl _lrotl", "dd", |_, [value, count, ..]| Some((value as u32).rotate_left(count as u32).into())),
    ("_rotr _lrotr", "dd", |_, [value, count, ..]| Some((value as u32).rotate_right(count as u32).into())),
    ("_byteswap_ushort", "w", |_, [value, ..]| Some((value as u16).swap_bytes().into())),
    ("_byteswap_ulong", "d", |_, [value, ..]| Some((value as u32).swap_bytes().into())),
    ("_malloc_dbg _malloc_base _malloc_crt", "p", |process, [size, ..]| process.allocate(size)),
    (
        "_free_dbg _free_base",
        "p",
        |process, [block, ..]| if block == 0 { Some(0) } else { process.free(block).map(|()| 0) },
    ),
    // Of the shell's commands, console programs use these to dress their window and to keep it open.
    ("system", "p", |process, [command, ..]| {
        let command = process.text(command)?.to_lowercase();
        match command.split([' ', '>']).next() {
            Some("pause" | "cls" | "color" | "title" | "chcp" | "mode") => Some(0),
            _ => process.fail(format!("it runs the command {command:?}, which has no model")),
        }
    }),
    (
        "__lconv_init _c_exit _configure_wide_argv _initialize_wide_environment _register_thread_local_exe_atexit_callback \
         _crt_at_quick_exit __std_type_info_destroy_list __telemetry_main_invoke_trigger __telemetry_main_return_trigger \
         _fpreset _control87 _clearfp _lock_file _unlock_file _lock_locales _unlock_locales ___lc_codepage_func _kbhit \
         _set_abort_behavior _set_error_mode _set_new_handler _set_purecall_handler _set_se_translator _callnewh \
         _CrtSetCheckCount _CrtSetDbgFlag _CRT_RTC_INIT _CRT_RTC_INITW _crt_debugger_hook __crtSetUnhandledExceptionFilter \
         __crtGetShowWindowMode _encoded_null _ismbblead _sleep __uncaught_exception __uncaught_exceptions",
        "",
        zero,
    ),
];

const TEXT_MODE: u64 = 0x4000;

fn numeral(value: i128, radix: u64) -> Option<Vec<u8>> {
    let radix = Some(u128::from(radix)).filter(|radix| (2..=36).contains(radix))?;
    let rests = std::iter::successors(Some(value.unsigned_abs()), |rest| Some(rest / radix).filter(|&rest| rest != 0));
    let digits = rests.filter_map(|rest| char::from_digit((rest % radix) as u32, radix as u32));
    let mut text: Vec<u8> = digits.map(|digit| digit as u8).chain((value < 0).then_some(b'-')).collect();
    text.reverse();
    Some(text)
}

impl Process {
    fn standard_streams(&mut self) -> Option<u64> {
        if self.streams.standard == [0; 3] { self.runtime_variable("_iob") } else { self.standard_stream(0) }
    }

    /// As `exit`, but the program goes on.
    fn clean_up(&mut self) -> Option<u64> {
        let Some((function, arguments)) = self.libc.at_exit.pop() else {
            self.flush_all();
            return Some(0);
        };
        self.call_back(function, &arguments, |process, _| process.clean_up())
    }

    fn copy_checked(&mut self, to: u64, room: u64, kept: u64, from: u64, most: u64) -> Option<u64> {
        let room = room.checked_sub(kept)?;
        // A count of -1 asks for as much as fits.
        let truncates = most == self.all_ones();
        let text = self.string(from, if truncates { room.checked_sub(1)? } else { most })?;
        self.put_checked(to + kept, room, &text)
    }

    fn put_checked(&mut self, to: u64, room: u64, text: &[u8]) -> Option<u64> {
        if text.len() as u64 >= room {
            return self.abort("the program gave the C runtime too small a buffer");
        }
        self.put_string(to, text).map(|_| 0)
    }
}
