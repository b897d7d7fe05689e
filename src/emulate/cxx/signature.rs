//! From a mangled name to the key of its row, and what tells its overloads apart.
//!
//! A key is the demangled name with no namespace, template arguments or parameters, and no `basic_`:
//! `string::append`, `ostream::operator<<`, `getline`.

const MOST_PARAMETERS: usize = 8;

/// The type of a parameter, whether it is passed by value or by reference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Absent,
    String,
    /// An rvalue reference to a string.
    MovedString,
    /// A pointer to characters.
    Text,
    Iterator,
    Character,
    Bool,
    /// A width of zero is that of `long`.
    Integer {
        width: u8,
        is_signed: bool,
    },
    Float,
    Double,
    LongDouble,
    Pointer,
    Buffer,
    /// A function that takes a stream, or else its `ios_base`.
    Manipulator {
        takes_stream: bool,
    },
    /// An `ios_base::openmode`.
    Mode,
    Allocator,
    /// What `setw` and its kin give.
    SetWidth,
    SetPrecision,
    SetFill,
    SetFlags,
    ResetFlags,
    SetBase,
    Other,
}

#[derive(Clone, Copy, Default)]
pub struct Signature {
    /// Its characters are `wchar_t`.
    pub is_wide: bool,
    /// Its strings are those from before C++11: one pointer, to text that follows a header.
    pub is_old: bool,
    /// Its last parameter is of plain characters, even if the rest are wide.
    pub ends_narrow: bool,
    /// Not counting `this`.
    pub kinds: [Kind; MOST_PARAMETERS],
}

impl Signature {
    pub fn count(&self) -> usize {
        self.kinds.iter().take_while(|&&kind| kind != Kind::Absent).count()
    }

    /// Less an allocator.
    pub fn parameters(&self) -> &[Kind] {
        let all = &self.kinds[..self.count()];
        all.strip_suffix(&[Kind::Allocator]).unwrap_or(all)
    }

    pub fn last(&self) -> Kind {
        self.parameters().last().copied().unwrap_or_default()
    }
}

fn simplified(text: &str) -> String {
    let (mut plain, mut depth) = (String::new(), 0u32);
    for character in text.chars() {
        let is_operator = plain.trim_end_matches(['<', '>']).ends_with("operator")
            && !plain.ends_with("<<")
            && !plain.ends_with(">>");
        match character {
            '<' | '>' if is_operator && depth == 0 => plain.push(character),
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ if depth == 0 => plain.push(character),
            _ => {}
        }
    }
    let noise = ["std::", "__cxx11::", "__gnu_cxx::", "__detail::", "basic_", "[abi:cxx11]", " const", " "];
    noise.into_iter().fold(plain, |text, noise| text.replace(noise, ""))
}

fn kind_of(parameter: &str) -> Kind {
    let bare = parameter.trim_end_matches('&');
    let integer = |width| Kind::Integer { width, is_signed: !bare.starts_with("unsigned") };
    match bare.trim_start_matches("unsigned").trim_start_matches("signed") {
        "string" if parameter.ends_with("&&") => Kind::MovedString,
        "string" => Kind::String,
        "char*" | "wchar_t*" => Kind::Text,
        "__normal_iterator" => Kind::Iterator,
        "char" | "wchar_t" => Kind::Character,
        "bool" => Kind::Bool,
        "short" => integer(16),
        "int" => integer(32),
        "long" => integer(0),
        "longlong" => integer(64),
        "float" => Kind::Float,
        "double" => Kind::Double,
        "longdouble" => Kind::LongDouble,
        "void*" => Kind::Pointer,
        "streambuf*" => Kind::Buffer,
        "_Ios_Openmode" => Kind::Mode,
        "_Setw" => Kind::SetWidth,
        "_Setprecision" => Kind::SetPrecision,
        "_Setfill" => Kind::SetFill,
        "_Setiosflags" => Kind::SetFlags,
        "_Resetiosflags" => Kind::ResetFlags,
        "_Setbase" => Kind::SetBase,
        "allocator" => Kind::Allocator,
        function if function.contains("(*)") => Kind::Manipulator { takes_stream: function.contains("stream") },
        _ => Kind::Other,
    }
}

fn demangled(name: &str) -> Option<String> {
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    cpp_demangle::Symbol::new(name).ok()?.demangle_with_options(&options).ok()
}

/// A name that is not mangled is its own key.
pub fn parse(name: &str) -> (String, Signature) {
    let Some(text) = name.starts_with("_Z").then(|| demangled(name)).flatten() else {
        return (name.to_owned(), Signature { is_wide: name.starts_with('w'), ..Signature::default() });
    };
    let mut signature =
        Signature { is_wide: text.contains("wchar_t"), is_old: !name.contains("cxx11"), ..Signature::default() };
    let plain = simplified(&text).replace("operator()", "call");
    let (key, parameters) = plain.split_once('(').unwrap_or((&plain, ")"));
    // A list in braces is passed as a pointer and a count.
    let parameters = parameters.trim_end_matches('&').replace("initializer_list", "char*,long");
    let listed = parameters.strip_suffix(')').unwrap_or(&parameters).split(',').filter(|text| !text.is_empty());
    signature.kinds.iter_mut().zip(listed).for_each(|(slot, parameter)| *slot = kind_of(parameter));
    signature.ends_narrow = parameters.trim_end_matches([')', '*']).ends_with("char");
    (key.to_owned(), signature)
}

/// The key of a class, from its mangled name.
pub fn class_key(class: &str) -> String {
    let text = demangled(&format!("_Z1f{class}")).unwrap_or_default();
    let plain = simplified(&text);
    let key = plain.trim_start_matches("f(").trim_end_matches(')');
    if text.contains("wchar_t") { format!("w{key}") } else { key.to_owned() }
}

#[test]
fn overloads_share_a_key() {
    let size = Kind::Integer { width: 0, is_signed: false };
    let cases: [(&str, &str, &[Kind]); 6] = [
        ("_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE6appendEPKcm", "string::append", &[Kind::Text, size]),
        ("_ZNSsC1EPKcRKSaIcE", "string::string", &[Kind::Text]),
        ("_ZNSolsEPFRSoS_E", "ostream::operator<<", &[Kind::Manipulator { takes_stream: true }]),
        ("_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc", "operator<<", &[Kind::Other, Kind::Text]),
        ("_ZNSi10_M_extractImEERSiRT_", "istream::_M_extract", &[size]),
        ("_ZNSdD2Ev", "iostream::~iostream", &[]),
    ];
    for (name, key, kinds) in cases {
        let (own, signature) = parse(name);
        assert_eq!((own.as_str(), signature.parameters()), (key, kinds));
    }
}
