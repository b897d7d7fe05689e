//! The clock and the calendar. The clock moves only when the program sleeps, and the time zone is UTC.

use crate::emulate::{Guest, Process, Row, Static, UNIX_TIME};

pub const NANOSECONDS: u64 = 1_000_000_000;
const DAY: u64 = 86_400;
const DAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const LAST_YEAR: u64 = 9999;

/// The fields of `struct tm`: second, minute, hour, day, month, year from 1900, weekday, day of the year, summer time.
type Calendar = [u64; 9];

pub const FUNCTIONS: &[Row] = &[
    ("time _time32", 1, |process, [result, ..]| {
        process.give(result, process.abi.bits / 8, process.now() / NANOSECONDS)
    }),
    ("_time64 __time64", 1, |process, [result, ..]| process.give(result, 8, process.now() / NANOSECONDS)),
    ("clock tzset _tzset", 0, |_, _| Some(0)),
    ("gmtime localtime _gmtime64 _localtime64", 1, |process, [time, ..]| {
        split_into(process, time, process.address_of(Static::Scratch))
    }),
    ("gmtime_r localtime_r", 2, |process, [time, result, ..]| split_into(process, time, result)),
    ("mktime timegm _mktime64", 1, |process, [fields, ..]| {
        let [second, minute, hour, day, month, year, ..] = read(process, fields)?;
        let year = Some(1900 + year + month / 12).filter(|&year| year <= LAST_YEAR)?;
        let days = (1970..year).map(days_in_year).sum::<u64>()
            + (0..month % 12).map(|own| days_in_month(year, own)).sum::<u64>();
        Some((days + day).checked_sub(1)? * DAY + hour * 3600 + minute * 60 + second)
    }),
    ("ctime _ctime64", 1, |process, [time, ..]| {
        let calendar = split(process.load_word(time)?)?;
        put_date(process, calendar)
    }),
    ("asctime", 1, |process, [fields, ..]| {
        let calendar = read(process, fields)?;
        put_date(process, calendar)
    }),
    ("strftime", 4, |process, [to, room, format, fields, ..]| {
        let text = formatted(&process.string(format, u64::MAX)?, read(process, fields)?)?;
        if text.len() as u64 >= room { Some(0) } else { process.put_string(to, &text).map(|_| text.len() as u64) }
    }),
];

impl Process {
    /// Nanoseconds since 1970.
    pub fn now(&self) -> u64 {
        (UNIX_TIME * NANOSECONDS).saturating_add(self.libc.slept)
    }

    pub fn sleep(&mut self, nanoseconds: u64) {
        self.libc.slept = self.libc.slept.saturating_add(nanoseconds);
    }
}

fn days_in_year(year: u64) -> u64 {
    365 + u64::from(year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400)))
}

fn days_in_month(year: u64, month: u64) -> u64 {
    [31, days_in_year(year) - 337, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month as usize]
}

fn split(time: u64) -> Option<Calendar> {
    let (mut year, mut day_of_year) = (1970, time / DAY);
    while day_of_year >= days_in_year(year) {
        day_of_year -= days_in_year(year);
        year = Some(year + 1).filter(|&year| year <= LAST_YEAR)?;
    }
    let (mut month, mut day) = (0, day_of_year);
    while day >= days_in_month(year, month) {
        day -= days_in_month(year, month);
        month += 1;
    }
    Some([
        time % 60,
        time / 60 % 60,
        time / 3600 % 24,
        day + 1,
        month,
        year - 1900,
        (time / DAY + 4) % 7,
        day_of_year,
        0,
    ])
}

fn split_into(process: &mut Process, time: u64, result: u64) -> Option<u64> {
    let calendar = split(process.load_word(time)?)?;
    (result..).step_by(4).zip(calendar).try_for_each(|(at, field)| process.store(at, 4, field)).map(|()| result)
}

fn read(process: &mut Process, fields: u64) -> Option<Calendar> {
    (0..9).map(|index| process.load(fields.wrapping_add(4 * index), 4)).collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn put_date(process: &mut Process, calendar: Calendar) -> Option<u64> {
    process.put_string(process.address_of(Static::Scratch) + 0x40, &formatted(b"%c\n", calendar)?)
}

fn formatted(mut format: &[u8], calendar: Calendar) -> Option<Vec<u8>> {
    let [second, minute, hour, day, month, year, weekday, day_of_year, _] = calendar;
    let (day_name, month_name) = (DAYS.get(weekday as usize)?, MONTHS.get(month as usize)?);
    let mut text = Vec::new();
    while let Some(&byte) = format.split_off_first() {
        if byte != b'%' {
            text.push(byte);
            continue;
        }
        let two_digits = |value: u64| format!("{value:02}").into_bytes();
        text.extend(match format.split_off_first()? {
            b'a' => day_name[..3].into(),
            b'A' => (*day_name).into(),
            b'b' | b'h' => month_name[..3].into(),
            b'B' => (*month_name).into(),
            b'c' => formatted(b"%a %b %e %T %Y", calendar)?,
            b'D' | b'x' => formatted(b"%m/%d/%y", calendar)?,
            b'F' => formatted(b"%Y-%m-%d", calendar)?,
            b'T' | b'X' => formatted(b"%H:%M:%S", calendar)?,
            b'R' => formatted(b"%H:%M", calendar)?,
            b'd' => two_digits(day),
            b'e' => format!("{day:2}").into(),
            b'H' => two_digits(hour),
            b'I' => two_digits((hour + 11) % 12 + 1),
            b'j' => format!("{:03}", day_of_year + 1).into(),
            b'm' => two_digits(month + 1),
            b'M' => two_digits(minute),
            b'p' => if hour < 12 { "AM" } else { "PM" }.into(),
            b'S' => two_digits(second),
            b'w' => weekday.to_string().into(),
            b'y' => two_digits(year % 100),
            b'Y' => (year + 1900).to_string().into(),
            b'z' => "+0000".into(),
            b'Z' => "UTC".into(),
            b'%' => "%".into(),
            _ => return None,
        });
    }
    Some(text)
}
