//! What a program can ask of the machine and of its own process. The machine runs Windows 10, with no debugger.

use super::calls::{one, zero};
use super::loader::SHARED_DATA;
use super::modules::SYSTEM_FOLDER;
use super::pages::{GRANULE, PAGE};
use super::threads::{self, Object};
use super::{FOLDER, Row, errors, files};
use crate::emulate::{Guest, Outcome, PROCESS_ID, Process, UNIX_TIME};

pub const MAJOR_VERSION: u64 = 10;
pub const BUILD: u64 = 19045;
pub const WINDOWS_FOLDER: &str = r"C:\Windows";
const TEMPORARY_FOLDER: &str = r"C:\Temp";
const COMPUTER: &str = "COMPUTER";
const USER: &str = "user";
const VARIABLES: [(&str, &str); 8] = [
    ("COMPUTERNAME", COMPUTER),
    ("OS", "Windows_NT"),
    ("Path", SYSTEM_FOLDER),
    ("SystemRoot", WINDOWS_FOLDER),
    ("TEMP", TEMPORARY_FOLDER),
    ("TMP", TEMPORARY_FOLDER),
    ("USERNAME", USER),
    ("windir", WINDOWS_FOLDER),
];

/// A `FILETIME` counts 100 ns from 1601.
const TICKS_A_MILLISECOND: u64 = 10_000;
const START_TIME: u64 = (UNIX_TIME + 11_644_473_600) * 1000 * TICKS_A_MILLISECOND;
const STEPS_A_TICK: u64 = 100;
/// How long the machine has been up when the program starts, in milliseconds.
const UPTIME: u64 = 3_600_000;
const MEMORY_SIZE: u64 = 8 << 30;
/// `cmpxchg8b`, MMX, SSE, `rdtsc`, SSE2 and no-execute, as the fixed CPU has them.
const FEATURES: [u64; 6] = [2, 3, 6, 8, 10, 12];

pub const FUNCTIONS: &[Row] = &[
    ("ExitProcess RtlExitUserProcess", "d", |process, [status, ..]| {
        process.flush_all();
        process.end(Outcome::Exited(status as u32))
    }),
    ("TerminateProcess NtTerminateProcess", "pd", |process, [_, status, ..]| {
        process.end(Outcome::Exited(status as u32))
    }),
    ("CreateProcess*", "ppppddpppp", |process, _| process.fail("it starts another process, which has no model")),
    ("GetCurrentProcess", "", |_, _| Some(u64::MAX)),
    ("GetCurrentProcessId", "", |_, _| Some(PROCESS_ID)),
    ("GetProcessId", "p", |_, _| Some(PROCESS_ID)),
    ("OpenProcess", "ddd", |process, [_, _, id, ..]| match id {
        PROCESS_ID => process.new_object(Object::Other),
        _ => process.set_error(errors::ACCESS_DENIED, 0),
    }),
    ("RtlGetCurrentPeb", "", |process, _| Some(process.environment_block())),
    ("IsDebuggerPresent", "", |process, _| process.load(process.environment_block() + 2, 1)),
    ("CheckRemoteDebuggerPresent IsWow64Process", "pp", |process, [_, result, ..]| {
        process.put_fields(result, "d", &[])
    }),
    ("OutputDebugString* SetErrorMode timeBeginPeriod timeEndPeriod", "p", zero),
    ("EncodePointer DecodePointer RtlEncodePointer RtlDecodePointer EncodeSystemPointer DecodeSystemPointer", "p", {
        |_, [pointer, ..]| Some(pointer)
    }),
    ("GetCommandLine*", "", |process, _| {
        process.new_text(&process.windows.command_line.clone(), process.windows.is_wide)
    }),
    ("GetStartupInfo*", "p", |process, [result, ..]| {
        let [input, output, error] = [0, 1, 2].map(files::handle_of);
        let fields = [&[process.by_width(68, 104)][..], &[0; 14], &[input, output, error]].concat();
        process.put_fields(result, "dppp dddddddd ww pppp", &fields)
    }),
    ("GetEnvironmentStrings GetEnvironmentStrings*", "", |process, _| {
        process.environment_text(process.windows.is_wide)
    }),
    ("FreeEnvironmentStrings*", "p", one),
    ("GetEnvironmentVariable*", "ppd", |process, [name, buffer, room, ..]| {
        let name = process.text(name)?;
        match process.variable(&name) {
            Some(value) => process.put_text(buffer, room, &value),
            None => process.set_error(errors::VARIABLE_NOT_FOUND, 0),
        }
    }),
    ("SetEnvironmentVariable*", "pp", |process, [name, value, ..]| {
        let (name, value) = (process.text(name)?, Some(process.text(value)?).filter(|_| value != 0));
        process.windows.changed_variables.insert(name.to_uppercase(), value);
        Some(1)
    }),
    ("ExpandEnvironmentStrings*", "ppd", |process, [text, buffer, room, ..]| {
        let text = process.text(text)?;
        let expand = |(index, part): (usize, &str)| match index % 2 {
            0 => part.to_owned(),
            _ => process.variable(part).unwrap_or(format!("%{part}%")),
        };
        let expanded: String = text.split('%').enumerate().map(expand).collect();
        process.put_text(buffer, room, &expanded).map(|_| expanded.chars().count() as u64 + 1)
    }),
    ("GetSystemDirectory*", "pd", |process, [buffer, room, ..]| process.put_text(buffer, room, SYSTEM_FOLDER)),
    ("GetWindowsDirectory* GetSystemWindowsDirectory*", "pd", |process, [buffer, room, ..]| {
        process.put_text(buffer, room, WINDOWS_FOLDER)
    }),
    ("GetCurrentDirectory*", "dp", |process, [room, buffer, ..]| process.put_text(buffer, room, FOLDER)),
    ("GetTempPath*", "dp", |process, [room, buffer, ..]| {
        process.put_text(buffer, room, &format!("{TEMPORARY_FOLDER}\\"))
    }),
    ("GetComputerName*", "pp", |process, [buffer, room, ..]| process.put_name(buffer, room, COMPUTER, 0)),
    ("GetUserName*", "pp", |process, [buffer, room, ..]| process.put_name(buffer, room, USER, 1)),
    ("GetVersion", "", |_, _| Some(BUILD << 16 | MAJOR_VERSION)),
    ("GetVersionEx*", "p", |process, [result, ..]| process.put_version(result, process.windows.is_wide)),
    ("RtlGetVersion", "p", |process, [result, ..]| process.put_version(result, true).map(|_| 0)),
    ("GetSystemInfo GetNativeSystemInfo", "p", |process, [result, ..]| {
        let ([architecture, kind], highest) = (process.by_width([0, 586], [9, 8664]), process.highest_address());
        process.put_fields(result, "wwd ppp dddww", &[architecture, 0, PAGE, GRANULE, highest, 1, 1, kind, GRANULE, 6])
    }),
    ("GetProcessAffinityMask", "ppp", |process, [_, own, all, ..]| {
        process.put_fields(own, "p", &[1]).and(process.put_fields(all, "p", &[1]))
    }),
    ("IsProcessorFeaturePresent", "d", |_, [feature, ..]| Some(FEATURES.contains(&feature).into())),
    ("GlobalMemoryStatus", "p", |process, [result, ..]| {
        let size = process.highest_address().min(MEMORY_SIZE);
        process.put_fields(
            result,
            "ddpppppp",
            &[8 + 6 * process.word(), 50, size, size / 2, size, size / 2, size, size / 2],
        )
    }),
    ("GlobalMemoryStatusEx", "p", |process, [result, ..]| {
        let (size, all) = (MEMORY_SIZE, process.highest_address());
        process.put_fields(result, "ddqqqqqqq", &[64, 50, size, size / 2, size, size / 2, all, all / 2])
    }),
    ("GetTickCount GetTickCount64 timeGetTime", "", |process, _| Some(UPTIME + process.milliseconds())),
    ("QueryPerformanceCounter", "p", |process, [result, ..]| {
        process.put_fields(result, "q", &[UPTIME * TICKS_A_MILLISECOND + process.ticks()])
    }),
    ("QueryPerformanceFrequency", "p", |process, [at, ..]| process.put_fields(at, "q", &[1000 * TICKS_A_MILLISECOND])),
    ("GetSystemTimeAsFileTime GetSystemTimePreciseAsFileTime NtQuerySystemTime", "p", |process, [result, ..]| {
        process.put_fields(result, "q", &[START_TIME + process.ticks()]).map(|_| 0)
    }),
    ("GetSystemTime GetLocalTime", "p", |process, [result, ..]| process.put_date(result, START_TIME + process.ticks())),
    ("FileTimeToSystemTime", "pp", |process, [time, result, ..]| {
        let time = process.load(time, 8)?;
        process.put_date(result, time)
    }),
    ("SystemTimeToFileTime", "pp", |process, [date, result, ..]| {
        let [year, month, _, day, hour, minute, second, rest] = process.get_fields(date, "wwwwwwww")?;
        let days = days_before(year.max(1601), month.clamp(1, 12)) + day.saturating_sub(1);
        let time = (((days * 24 + hour) * 60 + minute) * 60 + second) * 1000 + rest;
        process.put_fields(result, "q", &[time.wrapping_mul(TICKS_A_MILLISECOND)])
    }),
    ("FileTimeToLocalFileTime LocalFileTimeToFileTime", "pp", |process, [from, to, ..]| {
        process.copy(to, from, 8).map(|()| 1)
    }),
    ("GetTimeZoneInformation", "p", |process, [result, ..]| process.fill(result, 0, 172).map(|()| 0)),
    ("MulDiv", "ddd", |_, [a, b, divisor, ..]| {
        let (product, divisor) = (i64::from(a as i32) * i64::from(b as i32), i64::from(divisor as i32));
        let rounded = (product + product.signum() * (divisor.abs() / 2)).checked_div(divisor);
        Some(rounded.and_then(|it| i32::try_from(it).ok()).unwrap_or(-1) as u64)
    }),
    ("SystemFunction036", "pd", |process, [buffer, length, ..]| process.put_random(buffer, length)),
    ("BCryptGenRandom", "ppdd", |process, [_, buffer, length, ..]| process.put_random(buffer, length).map(|_| 0)),
    ("CreateToolhelp32Snapshot", "dd", |process, _| process.new_object(Object::Snapshot(0))),
    ("Process32First Process32FirstW", "pp", |process, [_, entry, ..]| {
        let (size, name) = (process.dword(entry)?, process.windows.modules[0].name.clone());
        process.put_fields(
            entry,
            "dddpddddd",
            &[size, 0, PROCESS_ID, 0, 0, process.windows.threads.len() as u64, 4, 8],
        )?;
        process.put_text(entry + process.by_width(36, 44), 260, &name).map(|_| 1)
    }),
    ("Process32Next Process32NextW", "pp", |process, _| process.set_error(errors::NO_MORE_FILES, 0)),
    ("Thread32First Thread32Next", "pp", |process, [snapshot, entry, ..]| {
        match process.next_listed(snapshot, process.windows.threads.len()) {
            Some(index) => process.put_fields(entry, "ddddddd", &[28, 0, threads::id_of(index), PROCESS_ID, 8]),
            None => process.set_error(errors::NO_MORE_FILES, 0),
        }
    }),
    ("Module32First Module32FirstW Module32Next Module32NextW", "pp", |process, [snapshot, entry, ..]| {
        let Some(index) = process.next_listed(snapshot, process.windows.modules.len()) else {
            return process.set_error(errors::NO_MORE_FILES, 0);
        };
        let (length, module) = (process.dword(entry)?, &process.windows.modules[index]);
        let (name, path, base, size) = (module.name.clone(), module.path.clone(), module.base, module.size);
        process.put_fields(entry, "dddddpdp", &[length, 1, PROCESS_ID, 0xffff, 0xffff, base, size, base])?;
        let names = entry + process.by_width(32, 48);
        process.put_text(names, 256, &name)?;
        process.put_text(names + (256 << u8::from(process.windows.is_wide)), 260, &path).map(|_| 1)
    }),
    (
        "AppPolicyGetProcessTerminationMethod AppPolicyGetThreadInitializationType AppPolicyGetWindowingModel \
      AppPolicyGetShowDeveloperDiagnostic",
        "pp",
        |process, [_, result, ..]| process.put_fields(result, "d", &[]).map(|_| 0),
    ),
    // The machine has no firmware tables, and its files no version resources.
    ("GetSystemFirmwareTable", "ddpd", |process, _| process.set_error(errors::FILE_NOT_FOUND, 0)),
    ("EnumSystemFirmwareTables", "dpd", |process, _| process.set_error(errors::FILE_NOT_FOUND, 0)),
    ("GetFileVersionInfoSize*", "pp", |process, _| process.set_error(errors::RESOURCE_NOT_FOUND, 0)),
    ("SetProcessShutdownParameters", "dd", one),
    ("GetProcessHeaps", "dp", |process, [room, list, ..]| {
        let heap = process.windows.process_heap;
        process.put_optional(if room == 0 { 0 } else { list }, "p", heap)
    }),
    ("GetCurrentPackageId", "pp", |_, _| Some(NO_PACKAGE)),
];

const NO_PACKAGE: u64 = 15700;

/// From the start of 1601 to that of a month.
fn days_before(year: u64, month: u64) -> u64 {
    // A year that starts in March has its leap day last.
    let (years, months) = if month > 2 { (year - 1600, month - 3) } else { (year - 1601, month + 9) };
    365 * years + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 - 306
}

impl Process {
    /// Time passes as instructions run, and while every thread sleeps.
    fn ticks(&self) -> u64 {
        self.emulator.steps / STEPS_A_TICK + self.windows.time_slept.wrapping_mul(TICKS_A_MILLISECOND) % (1 << 60)
    }

    pub(super) fn milliseconds(&self) -> u64 {
        self.ticks() / TICKS_A_MILLISECOND
    }

    /// Brings the clocks of the shared page up to date.
    pub(super) fn show_time(&mut self) -> Option<()> {
        let up = UPTIME * TICKS_A_MILLISECOND + self.ticks();
        for (offset, time) in [(8, up), (0x14, START_TIME + self.ticks()), (0x320, up / TICKS_A_MILLISECOND)] {
            let bytes = time.to_le_bytes();
            self.memory().poke(SHARED_DATA + offset, &[&bytes[..], &bytes[4..]].concat());
        }
        Some(())
    }

    fn put_date(&mut self, result: u64, time: u64) -> Option<u64> {
        let (seconds, rest) = (time / TICKS_A_MILLISECOND / 1000, time / TICKS_A_MILLISECOND % 1000);
        let days = seconds / 86_400;
        let months = (1601 + days / 366..).flat_map(|year| (1..=12).map(move |month| (year, month)));
        let (year, month) = months.take_while(|&(year, month)| days_before(year, month) <= days).last()?;
        let (day, hour) = (days - days_before(year, month) + 1, seconds / 3600 % 24);
        self.put_fields(
            result,
            "wwwwwwww",
            &[year, month, (days + 1) % 7, day, hour, seconds / 60 % 60, seconds % 60, rest],
        )
    }

    pub(super) fn variable(&self, name: &str) -> Option<String> {
        let first = || VARIABLES.iter().find(|own| own.0.eq_ignore_ascii_case(name)).map(|own| own.1.to_owned());
        self.windows.changed_variables.get(&name.to_uppercase()).map_or_else(first, Clone::clone)
    }

    pub(super) fn environment_text(&mut self, is_wide: bool) -> Option<u64> {
        self.new_text(&VARIABLES.map(|(name, value)| format!("{name}={value}\0")).concat(), is_wide)
    }

    /// For a result whose room is given, and whose length plus `extra` is returned, through one pointer.
    fn put_name(&mut self, buffer: u64, room_place: u64, name: &str, extra: u64) -> Option<u64> {
        let room = self.dword(room_place)?;
        let length = self.put_text(buffer, room, name)?;
        let fits = length < room;
        self.put_fields(room_place, "d", &[if fits { length + extra } else { length }]).map(|_| fits.into())
    }

    fn put_version(&mut self, result: u64, is_wide: bool) -> Option<u64> {
        let (size, short) = (self.dword(result)?, 20 + (128 << u8::from(is_wide)));
        self.put_fields(result, "dddddd", &[size, MAJOR_VERSION, 0, BUILD, 2])?;
        // A workstation, with no service pack.
        if size > short { self.put_fields(result + short, "wwwbb", &[0, 0, 0x100, 1]) } else { Some(1) }
    }

    fn put_random(&mut self, buffer: u64, length: u64) -> Option<u64> {
        let mut random = fastrand::Rng::with_seed(self.emulator.steps);
        (0..length).try_for_each(|offset| self.store(buffer.wrapping_add(offset), 1, random.u64(..))).map(|()| 1)
    }

    fn next_listed(&mut self, snapshot: u64, count: usize) -> Option<usize> {
        let Object::Snapshot(next) = self.object(snapshot)? else { return None };
        *next += 1;
        Some(*next - 1).filter(|&index| index < count)
    }
}

#[test]
fn days_count_from_1601() {
    assert_eq!([days_before(1601, 1), days_before(1601, 3), days_before(1970, 1) * 86_400], [0, 59, 11_644_473_600]);
}
