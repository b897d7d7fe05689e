//! Prototypes of common library functions: one a line, so that a look-up parses only its own.

use super::{Abi, System};

pub const LIBC: &str = include_str!("prototypes/libc.txt");
/// All are `__stdcall` unless variadic. `#` stands for both `A` and `W`, and `TSTR` for the matching string.
pub const WIN32: &str = include_str!("prototypes/win32.txt");

/// Windows' list goes first, because it has the socket functions under another convention.
pub fn prototype(name: &str, abi: Abi) -> Option<String> {
    let windows = if abi.system == System::Windows { win32(name) } else { None };
    windows.or_else(|| find(LIBC, name).map(str::to_owned))
}

pub fn is_in_c_library(name: &str) -> bool {
    find(LIBC, name).is_some()
}

fn win32(name: &str) -> Option<String> {
    let line = find(WIN32, name).map(str::to_owned).or_else(|| {
        let (stem, letter, string) = match name.strip_suffix('A') {
            Some(stem) => (stem, "A", "STR"),
            None => (name.strip_suffix('W')?, "W", "WSTR"),
        };
        Some(find(WIN32, &format!("{stem}#"))?.replace('#', letter).replace("TSTR", string))
    })?;
    Some(format!("__stdcall {line}"))
}

fn find<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    let call = format!("{name}(");
    list.match_indices(&call).find_map(|(position, _)| {
        let line = list[list[..position].rfind('\n').map_or(0, |end| end + 1)..].lines().next()?;
        (name_in(line) == name).then_some(line)
    })
}

pub fn name_in(line: &str) -> &str {
    line.split('(').next().and_then(|head| head.rsplit([' ', '*']).next()).unwrap_or_default()
}
