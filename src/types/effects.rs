//! What library functions do with the memory that their arguments point to. To add a function, add a row.
//!
//! A function with a row keeps no pointer after it returns, and touches none of the program's memory but what its row
//! says. Arguments are counted from zero.

use Effect::*;
use Size::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Bytes(u64),
    Word,
    Argument(usize),
    Product(usize, usize),
    /// Up to and with the terminator.
    Text,
    /// As `Text`, but no more bytes than this argument says.
    TextWithin(usize),
    /// As many bytes as the text at this argument has, with its terminator.
    TextOf(usize),
    /// Room for a text and its terminator: this many bytes, or as many as this argument says.
    Room(u64),
    RoomGiven(usize),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Reads(usize, Size),
    /// It may leave any of the bytes as they were, and may read them too.
    Writes(usize, Size),
    /// The argument is a `printf` format, for the arguments after it.
    Prints(usize),
    /// The same for a `scanf` format.
    Scans(usize),
    /// The result is null, or points into what this argument points to.
    ReturnsInto(usize),
    /// It stores a pointer into the second argument through the first, unless that is null.
    StoresEnd(usize, usize),
    /// The argument is a `FILE *`.
    Stream(usize),
}

const ROWS: &[(&str, &[Effect])] = &[
    ("getchar putchar _getch _getche exit _exit _Exit abort sleep usleep alarm close _close lseek isatty", &[]),
    ("rand srand random srandom toupper tolower abs labs getpid getuid geteuid malloc calloc", &[]),
    ("isalpha isalnum isdigit isxdigit isspace isupper islower isprint ispunct iscntrl isgraph", &[]),
    ("__stack_chk_fail __chk_fail __ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc __errno_location", &[]),
    ("ExitProcess Sleep", &[]),
    ("getc fgetc _IO_getc getc_unlocked fflush feof ferror clearerr fclose fseek ftell rewind fileno", &[Stream(0)]),
    ("putc fputc _IO_putc putc_unlocked ungetc", &[Stream(1)]),
    ("setbuf setvbuf", &[Stream(0), Writes(1, Unknown)]),
    ("read _read pread recv __read_chk", &[Writes(1, Argument(2))]),
    ("write _write pwrite send", &[Reads(1, Argument(2))]),
    ("fread", &[Writes(0, Product(1, 2)), Stream(3)]),
    ("__fread_chk", &[Writes(0, Product(2, 3)), Stream(4)]),
    ("fwrite", &[Reads(0, Product(1, 2)), Stream(3)]),
    ("fgets", &[Writes(0, RoomGiven(1)), Stream(2), ReturnsInto(0)]),
    ("__fgets_chk", &[Writes(0, RoomGiven(2)), Stream(3), ReturnsInto(0)]),
    ("gets", &[Writes(0, Unknown), ReturnsInto(0)]),
    ("gets_s", &[Writes(0, RoomGiven(1)), ReturnsInto(0)]),
    (
        "puts perror strlen atoi atol atoll atof system getenv open open64 _open access unlink remove strdup _strdup",
        &[Reads(0, Text)],
    ),
    ("fputs", &[Reads(0, Text), Stream(1)]),
    ("fopen fopen64 strcmp strcasecmp _stricmp strspn strcspn", &[Reads(0, Text), Reads(1, Text)]),
    ("strnlen", &[Reads(0, TextWithin(1))]),
    ("strncmp strncasecmp _strnicmp", &[Reads(0, TextWithin(2)), Reads(1, TextWithin(2))]),
    ("memcmp bcmp", &[Reads(0, Argument(2)), Reads(1, Argument(2))]),
    ("memchr", &[Reads(0, Argument(2)), ReturnsInto(0)]),
    ("strchr strrchr", &[Reads(0, Text), ReturnsInto(0)]),
    ("strstr strpbrk", &[Reads(0, Text), Reads(1, Text), ReturnsInto(0)]),
    ("strtol strtoul strtoll strtoull", &[Reads(0, Text), StoresEnd(1, 0)]),
    ("__isoc23_strtol __isoc23_strtoul __isoc23_strtoll __isoc23_strtoull", &[Reads(0, Text), StoresEnd(1, 0)]),
    ("memcpy memmove __memcpy_chk __memmove_chk", &[Reads(1, Argument(2)), Writes(0, Argument(2)), ReturnsInto(0)]),
    ("memset __memset_chk", &[Writes(0, Argument(2)), ReturnsInto(0)]),
    ("bzero __bzero", &[Writes(0, Argument(1))]),
    ("strcpy stpcpy __strcpy_chk __stpcpy_chk", &[Reads(1, Text), Writes(0, TextOf(1)), ReturnsInto(0)]),
    ("strncpy __strncpy_chk", &[Reads(1, TextWithin(2)), Writes(0, Argument(2)), ReturnsInto(0)]),
    ("strcat strncat __strcat_chk", &[Reads(1, Text), Writes(0, Unknown), ReturnsInto(0)]),
    ("strtok", &[Writes(0, Text), Reads(1, Text), ReturnsInto(0)]),
    ("time", &[Writes(0, Word)]),
    ("_time64", &[Writes(0, Bytes(8))]),
    ("gettimeofday", &[Writes(0, Bytes(16)), Writes(1, Bytes(8))]),
    ("clock_gettime", &[Writes(1, Bytes(16))]),
    ("nanosleep", &[Reads(0, Bytes(16)), Writes(1, Bytes(16))]),
    ("gethostname getrandom", &[Writes(0, Argument(1))]),
    ("getcwd", &[Writes(0, Argument(1)), ReturnsInto(0)]),
    ("strtod strtof", &[Reads(0, Text), StoresEnd(1, 0)]),
    // OpenSSL's digests. A context holds no pointer.
    ("MD5", &[Reads(0, Argument(1)), Writes(2, Bytes(16)), ReturnsInto(2)]),
    ("SHA1", &[Reads(0, Argument(1)), Writes(2, Bytes(20)), ReturnsInto(2)]),
    ("SHA256", &[Reads(0, Argument(1)), Writes(2, Bytes(32)), ReturnsInto(2)]),
    ("SHA512", &[Reads(0, Argument(1)), Writes(2, Bytes(64)), ReturnsInto(2)]),
    ("MD5_Init", &[Writes(0, Bytes(92))]),
    ("MD5_Update", &[Reads(1, Argument(2)), Writes(0, Bytes(92))]),
    ("MD5_Final", &[Writes(0, Bytes(16)), Writes(1, Bytes(92))]),
    ("SHA1_Init", &[Writes(0, Bytes(96))]),
    ("SHA1_Update", &[Reads(1, Argument(2)), Writes(0, Bytes(96))]),
    ("SHA1_Final", &[Writes(0, Bytes(20)), Writes(1, Bytes(96))]),
    ("SHA256_Init", &[Writes(0, Bytes(112))]),
    ("SHA256_Update", &[Reads(1, Argument(2)), Writes(0, Bytes(112))]),
    ("SHA256_Final", &[Writes(0, Bytes(32)), Writes(1, Bytes(112))]),
    ("wait", &[Writes(0, Bytes(4))]),
    ("printf printf_s", &[Prints(0)]),
    ("__printf_chk dprintf", &[Prints(1)]),
    ("fprintf", &[Stream(0), Prints(1)]),
    ("__fprintf_chk", &[Stream(0), Prints(2)]),
    ("sprintf", &[Prints(1), Writes(0, Unknown)]),
    ("snprintf", &[Prints(2), Writes(0, RoomGiven(1))]),
    ("__sprintf_chk", &[Prints(3), Writes(0, Argument(2))]),
    ("__snprintf_chk", &[Prints(4), Writes(0, Argument(1))]),
    ("scanf __isoc99_scanf __isoc23_scanf", &[Scans(0)]),
    ("fscanf __isoc99_fscanf __isoc23_fscanf", &[Stream(0), Scans(1)]),
    ("sscanf __isoc99_sscanf __isoc23_sscanf", &[Reads(0, Text), Scans(1)]),
];

/// `None` for a function that may do anything with its arguments.
pub fn effects(name: &str) -> Option<&'static [Effect]> {
    ROWS.iter().find(|(names, _)| names.split(' ').any(|own| own == name)).map(|&(_, effects)| effects)
}

/// Whether the function only reads through this argument, and gives no pointer to it away.
pub fn only_reads(name: &str, argument: usize) -> bool {
    let may_change = |effect: &Effect| match *effect {
        Writes(own, _) | ReturnsInto(own) => own == argument,
        StoresEnd(end, text) => argument == end || argument == text,
        Scans(format) => argument > format,
        Reads(..) | Prints(_) | Stream(_) => false,
    };
    effects(name).is_some_and(|effects| !effects.iter().any(may_change))
}

/// What a `printf` format does with the words from `first` on, when each is `word` bytes. `None` if it is not plain.
pub fn of_printing(format: &[u8], first: usize, word: u64) -> Option<Vec<Effect>> {
    let (mut effects, mut next) = (Vec::new(), first);
    for Conversion { flags, length, letter } in conversions(format, false)? {
        next += flags.iter().filter(|&&flag| flag == b'*').count();
        match letter {
            b'%' | b'm' => continue,
            b's' if length.is_empty() => effects.push(Reads(next, Text)),
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'c' | b'p' => {}
            _ => return None,
        }
        next += if word == 4 && matches!(length, b"ll" | b"j" | b"q") { 2 } else { 1 };
    }
    Some(effects)
}

/// The same for a `scanf` format, where a `long` is `long` bytes.
pub fn of_scanning(format: &[u8], first: usize, word: u64, long: u64) -> Option<Vec<Effect>> {
    let stored = conversions(format, true)?.into_iter().filter(|it| it.letter != b'%' && !it.flags.contains(&b'*'));
    let effect = |(Conversion { flags, length, letter }, argument)| {
        let width = str::from_utf8(flags).ok()?.parse::<u32>().ok().map(u64::from);
        let size = match (letter, length) {
            (b'c', b"") => Bytes(width.unwrap_or(1)),
            (b's' | b'[', b"") => width.map_or(Unknown, |width| Room(width + 1)),
            (b'e' | b'f' | b'g' | b'a', b"") => Bytes(4),
            (b'e' | b'f' | b'g' | b'a', b"l") => Bytes(8),
            (b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'n', _) => match length {
                b"hh" => Bytes(1),
                b"h" => Bytes(2),
                b"" => Bytes(4),
                b"l" => Bytes(long),
                b"z" | b"t" => Bytes(word),
                _ => Bytes(8),
            },
            _ => return None,
        };
        Some(Writes(argument, size))
    };
    stored.zip(first..).map(effect).collect()
}

/// How many words of arguments a format takes. `None` if it is not plain.
pub fn words_of(format: &[u8], is_scan: bool, word: u64) -> Option<usize> {
    if is_scan {
        return of_scanning(format, 0, word, word).map(|effects| effects.len());
    }
    // The place that one more text would have.
    match of_printing(&[format, b"%s"].concat(), 0, word)?.pop()? {
        Reads(next, _) => Some(next),
        _ => None,
    }
}

struct Conversion<'a> {
    /// With the width and precision.
    flags: &'a [u8],
    length: &'a [u8],
    letter: u8,
}

fn conversions(mut format: &[u8], is_scan: bool) -> Option<Vec<Conversion<'_>>> {
    let mut found = Vec::new();
    while let Some(percent) = format.iter().position(|&byte| byte == b'%') {
        format = &format[percent + 1..];
        let mut take = |set: &[u8]| format.split_off(..format.iter().position(|byte| !set.contains(byte))?);
        let (flags, length) = (take(b"0123456789.*+-# '")?, take(b"hlLqjzt")?);
        let letter = *format.split_off_first()?;
        if is_scan && letter == b'[' {
            // A bracket that comes first is a member of the set.
            let members = format.strip_prefix(b"^").unwrap_or(format).get(1..)?;
            format = &members[members.iter().position(|&byte| byte == b']')? + 1..];
        }
        found.push(Conversion { flags, length, letter });
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_say_how_far_each_argument_is_touched() {
        assert_eq!(of_printing(b"%*d%% %llx %-8s", 1, 4), Some(vec![Reads(5, Text)]));
        assert_eq!(of_printing(b"%n", 1, 8), None);
        let sizes = [Bytes(1), Room(32), Unknown, Bytes(4)];
        let expected: Vec<_> = sizes.into_iter().zip(1..).map(|(size, at)| Writes(at, size)).collect();
        assert_eq!(of_scanning(b"%c%*d %31[^]%d]%s%lu", 1, 8, 4), Some(expected));
    }

    #[test]
    fn a_function_that_returns_into_its_argument_does_more_than_read_it() {
        assert!(only_reads("memcpy", 1) && only_reads("printf", 2));
        assert!(!only_reads("memcpy", 0) && !only_reads("strchr", 0) && !only_reads("qsort", 0));
    }
}
