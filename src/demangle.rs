//! C++ and Rust symbols as their source spells them.

use std::fmt::{self, Write};

/// A few back-references can make a short symbol stand for gigabytes.
const LONGEST: usize = 1024;
/// Each digit of a Microsoft name may double it, and that demangler cannot be stopped on the way.
const MOST_DIGITS: usize = 16;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += text;
        if self.0.len() > LONGEST { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The declaration that a symbol stands for, in printable ASCII. `None` if it is not mangled.
pub fn declaration(symbol: &str) -> Option<String> {
    let printable = |c: char| if (' '..='~').contains(&c) && c != '\\' { c } else { '_' };
    Some(demangled(symbol, true)?.chars().map(printable).collect::<String>().replace("??", "?_"))
}

/// An identifier that reads like the symbol's qualified name, such as `std_vector_push_back`. Overloads get the same.
pub fn identifier(symbol: &str) -> Option<String> {
    let name = demangled(symbol, false)?.replace("(anonymous namespace)", "");
    // A Rust method of a trait starts with its type in angle brackets.
    let name = name.strip_prefix('<').map_or(name.clone(), |rest| rest.replacen(">::", "::", 1));
    let (mut words, mut depth, mut rest) = (Vec::new(), 0usize, name.as_str());
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        let (word, after) = rest.split_at(length.max(first.len_utf8()));
        rest = after;
        match word {
            "<" | "[" => depth += 1,
            ">" | "]" => depth = depth.saturating_sub(1),
            "operator" => {
                let (symbol, name) = OPERATORS.iter().find(|(it, _)| rest.starts_with(it)).unwrap_or(&("", ""));
                rest = &rest[symbol.len()..];
                words.extend([word, name].into_iter().filter(|it| depth == 0 && !it.is_empty()));
            }
            "~" if depth == 0 => words.push("destroy"),
            // The library's versioning namespaces say nothing.
            "__cxx11" | "__1" => {}
            _ if depth == 0 && length > 0 => words.push(word),
            _ => {}
        }
    }
    (!words.is_empty()).then(|| words.join("_"))
}

/// Each before any that it starts with.
#[rustfmt::skip]
const OPERATORS: [(&str, &str); 30] = [
    ("<<=", "shl_assign"), (">>=", "shr_assign"), ("<=>", "compare"), ("<<", "shl"), (">>", "shr"), ("==", "eq"),
    ("!=", "ne"), ("<=", "le"), (">=", "ge"), ("+=", "add_assign"), ("-=", "sub_assign"), ("*=", "mul_assign"),
    ("++", "inc"), ("--", "dec"), ("->", "arrow"), ("()", "call"), ("[]", "index"), ("<", "lt"), (">", "gt"),
    ("=", "assign"), ("+", "add"), ("-", "sub"), ("*", "star"), ("/", "div"), ("%", "rem"), ("&", "and"),
    ("|", "or"), ("^", "xor"), ("!", "not"), ("~", "complement"),
];

fn demangled(symbol: &str, is_whole: bool) -> Option<String> {
    let mut text = Bounded(String::new());
    if symbol.starts_with('?') {
        use msvc_demangler::DemangleFlags;
        let flags = if is_whole { DemangleFlags::llvm() } else { DemangleFlags::NAME_ONLY };
        let is_tame = symbol.len() <= LONGEST && symbol.bytes().filter(u8::is_ascii_digit).count() <= MOST_DIGITS;
        text.write_str(&is_tame.then(|| msvc_demangler::demangle(symbol, flags))?.ok()?).ok()?;
    } else if !symbol.starts_with("_Z") && !symbol.starts_with("_R") {
        return None;
    } else if let Some(rust) = rustc_demangle::try_demangle(symbol).ok().filter(|_| is_rust(symbol)) {
        write!(text, "{rust:#}").ok()?;
    } else {
        let options = cpp_demangle::DemangleOptions::new();
        let options = if is_whole { options } else { options.no_params().no_return_type() };
        cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut text, &options).ok()?;
    }
    Some(text.0)
}

/// Rust's older names are valid C++ ones, whose last part is a hash.
fn is_rust(symbol: &str) -> bool {
    symbol.starts_with("_R") || symbol.rfind("17h").is_some_and(|at| symbol.as_bytes().get(at + 19) == Some(&b'E'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_read_as_their_source() {
        for (symbol, name) in [
            ("_ZNSt6vectorIiSaIiEE9push_backERKi", "std_vector_push_back"),
            ("_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc", "std_operator_shl"),
            ("_ZN7LicenceD1Ev", "Licence_destroy_Licence"),
            ("_ZSt4cout", "std_cout"),
            ("?check@Licence@@QEAA_NPEBD@Z", "Licence_check"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core_fmt_write"),
            ("_RNvCs1234_7mycrate5check", "mycrate_check"),
        ] {
            assert_eq!(identifier(symbol).as_deref(), Some(name));
        }
        assert_eq!(declaration("_ZN7Licence5checkEPKc").as_deref(), Some("Licence::check(char const*)"));
        assert_eq!(["main", "i", "_Z", "_Run", "?"].map(declaration), [None, None, None, None, None]);
    }
}
