//! The types of values in pasted text, and the names that tools have for them.

/// How wide a value is, and how it mixes with others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Nothing says, so it is unsigned and has the width of the whole expression.
    Word,
    /// A number, with the type that C gives it. Beside a word or a bit vector it takes that one's type.
    Literal { width: u8, is_signed: bool },
    /// An integer of C, which is promoted to `int`.
    Integer { width: u8, is_signed: bool },
    /// A bit vector of an intermediate language or a solver, whose operands are all as wide as it is.
    Bits(u8),
}

impl Kind {
    pub fn unsigned(width: u8) -> Kind {
        Kind::Integer { width, is_signed: false }
    }

    pub fn signed(width: u8) -> Kind {
        Kind::Integer { width, is_signed: true }
    }

    pub fn stated_width(self) -> Option<u8> {
        match self {
            Kind::Word | Kind::Literal { .. } => None,
            Kind::Integer { width, .. } | Kind::Bits(width) => Some(width),
        }
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Kind::Integer { is_signed: true, .. })
    }

    /// The type of `-a` or `a << n`. Nothing is promoted past `word` bits.
    pub fn promoted(self, word: u8) -> Kind {
        match self {
            Kind::Integer { width, .. } if width < word.min(32) => Kind::signed(word.min(32)),
            _ => self,
        }
    }

    /// The type of `a + b`.
    pub fn common(self, other: Kind, word: u8) -> Kind {
        use Kind::*;
        let usual = |a: (u8, bool), b: (u8, bool)| match a.0.cmp(&b.0) {
            std::cmp::Ordering::Equal => (a.0, a.1 && b.1),
            _ => a.max(b),
        };
        match (self.promoted(word), other.promoted(word)) {
            (Bits(a), Bits(b)) => Bits(a.max(b)),
            (Bits(width), _) | (_, Bits(width)) => Bits(width),
            // A variable beside a signed word is most likely signed too.
            (Word, full @ Integer { width, .. }) | (full @ Integer { width, .. }, Word) if width == word => full,
            (Word, _) | (_, Word) => Word,
            (Literal { width: a, is_signed: s }, Literal { width: b, is_signed: t }) => {
                let (width, is_signed) = usual((a, s), (b, t));
                Literal { width, is_signed }
            }
            (
                Literal { width: a, is_signed: s } | Integer { width: a, is_signed: s },
                Literal { width: b, is_signed: t } | Integer { width: b, is_signed: t },
            ) => {
                let (width, is_signed) = usual((a, s), (b, t));
                Integer { width: width.min(word), is_signed }
            }
        }
    }

    /// The integer type that the words inside a cast name.
    pub fn named(text: &str) -> Option<Kind> {
        let (mut sign, mut base) = (None, None);
        for word in text.split_whitespace() {
            match word {
                "const" | "volatile" => {}
                "signed" | "unsigned" => sign = Some(word == "signed"),
                "int" => base = base.or(Some((32, true))),
                "char" | "__int8" => base = Some((8, true)),
                "short" | "__int16" => base = Some((16, true)),
                "__int32" => base = Some((32, true)),
                "long" | "__int64" => base = Some((64, true)),
                "__int128" => base = Some((128, true)),
                "bool" | "_Bool" => base = Some((1, false)),
                _ if base.is_some() => return None,
                _ => base = Some(crate::types::integer_named(word)?),
            }
        }
        let (width, is_signed) = base.or(sign.map(|sign| (32, sign)))?;
        Some(Kind::Integer { width, is_signed: sign.unwrap_or(is_signed) })
    }

    /// The type of the number that `text` starts with.
    pub fn of_number(text: &str, bits: u64) -> Kind {
        let text = text.split(|it: char| !it.is_ascii_alphanumeric()).next().unwrap_or_default().to_ascii_lowercase();
        let is_unsigned = text.contains('u');
        // Only a hexadecimal number is unsigned of itself.
        let fits = |width: u32| bits >> (width - u32::from(!is_unsigned && !text.starts_with("0x"))) == 0;
        let width = if fits(32) && !text.contains('l') && !text.ends_with("i64") { 32 } else { 64 };
        Kind::Literal { width, is_signed: !is_unsigned && bits >> (width - 1) == 0 }
    }

    /// The type that a variable's own spelling gives it, as `*(_DWORD *)p` and `@32[p]` do.
    pub fn of_variable(name: &str) -> Kind {
        let pointee = || Kind::named(name.strip_prefix("*(")?.split_once(')')?.0.trim_end().strip_suffix('*')?);
        let load =
            || name.strip_prefix('@')?.split_once('[')?.0.parse().ok().filter(|&width| width > 0).map(Kind::Bits);
        pointee().or_else(load).or_else(|| Kind::of_top_part(name.split_once('(')?.0)).unwrap_or(Kind::Word)
    }

    /// Which bits these macros of IDA give depends on a type that the line does not show, so each use is a variable.
    pub fn of_top_part(name: &str) -> Option<Kind> {
        match name {
            "HIBYTE" => Some(Kind::unsigned(8)),
            "HIWORD" => Some(Kind::unsigned(16)),
            "SHIBYTE" => Some(Kind::signed(8)),
            "SHIWORD" => Some(Kind::signed(16)),
            _ => None,
        }
    }
}

/// The width of Binary Ninja's suffix, as in `zx.q`.
pub fn suffix_width(letter: &str) -> Option<u8> {
    ["b", "w", "d", "q", "o"].iter().position(|&it| it == letter).map(|index| 8 << index)
}
