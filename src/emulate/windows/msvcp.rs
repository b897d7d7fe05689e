//! The console streams of Microsoft's C++ library. Most of that library is templates, compiled into the program, so
//! the objects here keep the layout that such code reads.
//!
//! A row is named by the member alone, and an operator also by the code of its argument's type. Its first argument is
//! `this`, which its shape leaves out.

use super::Row;
use super::calls::zero;
use crate::emulate::libc::scanf::Reader;
use crate::emulate::{Guest, Process};

/// From a stream to its `basic_ios`, which is a virtual base.
const BASE_OFFSET: u64 = 0x18;
pub const STREAM_SIZE: u64 = 0x80;
/// Where a stream buffer keeps its descriptor, past the fields of the real one.
const DESCRIPTOR: u64 = 0x78;
/// A member function that does nothing, for every virtual call.
const IDLE: &str = "?_Idle@ios_base@std@@";

const AT_END: u64 = 1;
const FAILED: u64 = 2;
const BAD: u64 = 4;

const SKIPS_SPACES: u64 = 1;
const UPPER_CASE: u64 = 4;
const SHOWS_BASE: u64 = 8;
const LEFT: u64 = 0x40;
const DECIMAL: u64 = 0x200;
const OCTAL: u64 = 0x400;
const HEXADECIMAL: u64 = 0x800;

/// A field of `basic_ios`: its offsets in 32- and 64-bit code, and its shape.
type Field = (u64, u64, &'static str);
const STATE: Field = (0xc, 0x10, "d");
const FLAGS: Field = (0x14, 0x18, "d");
const WIDTH: Field = (0x20, 0x28, "q");
const BUFFER: Field = (0x38, 0x48, "p");
const FILL: Field = (0x40, 0x58, "b");

pub const MEMBERS: &[Row] = &[
    ("_Idle _Osfx tie ~_Lockit", "", zero),
    ("_Lockit", "d", |_, [this, ..]| Some(this)),
    ("flush", "", |_, [this, ..]| Some(this)),
    ("good", "", |process, [this, ..]| Some((process.ios(this, STATE)? == 0).into())),
    ("eof", "", |process, [this, ..]| Some(process.ios(this, STATE)? & AT_END)),
    ("fail !", "", |process, [this, ..]| Some((process.ios(this, STATE)? & (FAILED | BAD) != 0).into())),
    ("bool", "", |process, [this, ..]| Some((process.ios(this, STATE)? & (FAILED | BAD) == 0).into())),
    ("rdstate", "", |process, [this, ..]| process.ios(this, STATE)),
    ("setstate", "db", |process, [this, more, ..]| process.add_state(this, more)),
    ("clear", "db", |process, [this, state, ..]| process.set_ios(this, STATE, state)),
    ("flags", "", |process, [this, ..]| process.ios(this, FLAGS)),
    ("setf", "dd", |process, [this, flags, mask, ..]| {
        let old = process.ios(this, FLAGS)?;
        process.set_ios(this, FLAGS, old & !mask | flags & mask)
    }),
    ("width", "", |process, [this, ..]| process.ios(this, WIDTH)),
    ("width=", "q", |process, [this, width, ..]| process.set_ios(this, WIDTH, width)),
    ("fill", "", |process, [this, ..]| process.ios(this, FILL)),
    ("rdbuf", "", |process, [this, ..]| process.ios(this, BUFFER)),
    ("widen", "b", |_, [_, character, ..]| Some(character)),
    ("sputc", "b", |process, [this, byte, ..]| process.put_in_buffer(this, &[byte as u8]).map(|()| byte)),
    ("sputn", "pq", |process, [this, text, count, ..]| {
        let bytes = process.bytes(text, count)?;
        process.put_in_buffer(this, &bytes).map(|()| count)
    }),
    ("put", "b", |process, [this, byte, ..]| {
        let buffer = process.ios(this + BASE_OFFSET, BUFFER)?;
        process.put_in_buffer(buffer, &[byte as u8]).map(|()| this)
    }),
    ("sgetc", "", |process, _| process.look_ahead(0, 0)),
    ("sbumpc", "", |process, _| process.look_ahead(0, 1)),
    ("snextc", "", |process, _| process.look_ahead(1, 1)),
    ("get", "", |process, _| process.look_ahead(0, 1)),
    ("_Ipfx", "b", |process, [this, keeps_spaces, ..]| {
        let (ios, stream) = (this + BASE_OFFSET, process.standard_stream(0)?);
        if process.ios(ios, STATE)? != 0 {
            return process.add_state(ios, FAILED).map(|_| 0);
        }
        let skips = keeps_spaces == 0 && process.ios(ios, FLAGS)? & SKIPS_SPACES != 0;
        let unread = process.unread(stream)?;
        let spaces = unread.iter().take_while(|byte| skips && byte.is_ascii_whitespace()).count();
        let is_at_end = skips && spaces == unread.len();
        process.consume(stream, spaces, is_at_end)?;
        if is_at_end { process.add_state(ios, AT_END | FAILED).map(|_| 0) } else { Some(1) }
    }),
    // A locale holds one facet, the classes of characters, whose number is 1.
    ("getloc", "p", |process, [_, result, ..]| {
        let locale = process.runtime_variable(LOCALE)?;
        // Since version 14, an empty base comes first.
        let is_new = ["msvcp140", "msvcp140d"].iter().any(|name| process.windows.module_base(name).is_some());
        process.set_field(result, is_new.into(), locale).map(|()| result)
    }),
    ("id", "", |process, [this, ..]| process.load_word(this)),
    ("is", "wb", |_, [_, mask, byte, ..]| {
        Some((byte < 128 && u64::from(super::text::class_of(byte as u16)) & mask != 0).into())
    }),
    ("<<H <<J", "d", |process, [this, value, ..]| process.insert_number(this, value, 32, true)),
    ("<<I <<K", "d", |process, [this, value, ..]| process.insert_number(this, value, 32, false)),
    ("<<F", "w", |process, [this, value, ..]| process.insert_number(this, value, 16, true)),
    ("<<G", "w", |process, [this, value, ..]| process.insert_number(this, value, 16, false)),
    ("<<_J", "q", |process, [this, value, ..]| process.insert_number(this, value, 64, true)),
    ("<<_K", "q", |process, [this, value, ..]| process.insert_number(this, value, 64, false)),
    (">>H >>J", "p", |process, [this, result, ..]| process.extract_number(this, result, 32, true)),
    (">>I >>K", "p", |process, [this, result, ..]| process.extract_number(this, result, 32, false)),
    (">>_J", "p", |process, [this, result, ..]| process.extract_number(this, result, 64, true)),
    (">>_K", "p", |process, [this, result, ..]| process.extract_number(this, result, 64, false)),
    ("stream-manipulator", "p", |process, [this, function, ..]| {
        process.call_back(function, &[this], move |_, _| Some(this))
    }),
    ("base-manipulator", "p", |process, [this, function, ..]| {
        process.call_back(function, &[this + BASE_OFFSET], move |_, _| Some(this))
    }),
];

pub const FUNCTIONS: &[Row] = &[("?uncaught_exception@std@@YA_NXZ ?uncaught_exceptions@std@@YAHXZ", "", zero)];

pub const LOCALE: &str = "the locale";
pub const FACET_NUMBER: &str = "?id@?$ctype@D@std@@2V0locale@2@A";

/// The name of the row for a decorated name.
pub fn row_name(name: &str) -> Option<String> {
    let classes = [
        "stream@DU?$char_traits",
        "streambuf@DU?$char_traits",
        "basic_ios@DU?$char_traits",
        "ios_base@std",
        "ctype@D@std",
    ];
    match name {
        _ if name.starts_with("??0_Lockit@std") => return Some("_Lockit".to_owned()),
        _ if name.starts_with("??1_Lockit@std") => return Some("~_Lockit".to_owned()),
        _ if name.starts_with("??Bid@locale@std") => return Some("id".to_owned()),
        _ if !name.starts_with('?') || !classes.iter().any(|class| name.contains(class)) => return None,
        _ => {}
    }
    let operand = name.split_once("V01@").map_or("", |(_, rest)| rest.trim_end_matches("@Z"));
    let (member, has_arguments) = (name.get(1..)?.split('@').next()?, !name.ends_with("XZ"));
    Some(match name.get(..3)? {
        "??5" | "??6" if operand.starts_with("P6A") && operand.contains("ios_base") => "base-manipulator".to_owned(),
        "??5" | "??6" if operand.starts_with("P6A") && operand.contains("V01@") => "stream-manipulator".to_owned(),
        "??6" => format!("<<{operand}"),
        "??5" => format!(">>{}", operand.trim_start_matches(['A', 'E'])),
        "??7" => "!".to_owned(),
        "??B" => "bool".to_owned(),
        // Of a name with several forms, only the one in the table is modelled.
        _ => {
            let row = MEMBERS.iter().find(|row| row.0.split(' ').any(|own| own == member))?;
            let is_other_form = match member {
                "setf" => !name.ends_with("HHH@Z"),
                "setstate" | "clear" => !name.ends_with("H_N@Z"),
                "is" => !name.ends_with("FD@Z"),
                "widen" => !name.ends_with("DD@Z"),
                _ => row.1.is_empty() && has_arguments && member != "_Idle",
            };
            if is_other_form { format!("{member}=") } else { member.to_owned() }
        }
    })
}

/// The descriptor of `cin`, `cout`, `cerr` or `clog`.
pub fn descriptor_of(name: &str) -> Option<u64> {
    let index =
        ["?cin@std@@3", "?cout@std@@3", "?cerr@std@@3", "?clog@std@@3"].iter().position(|own| name.starts_with(own))?;
    Some(index.min(2) as u64)
}

impl Process {
    fn ios(&mut self, this: u64, field: Field) -> Option<u64> {
        let [value] = self.get_fields(this.wrapping_add(self.by_width(field.0, field.1)), field.2)?;
        Some(value)
    }

    /// Gives the old value.
    fn set_ios(&mut self, this: u64, field: Field, value: u64) -> Option<u64> {
        let old = self.ios(this, field)?;
        self.put_fields(this.wrapping_add(self.by_width(field.0, field.1)), field.2, &[value]).map(|_| old)
    }

    fn add_state(&mut self, this: u64, more: u64) -> Option<u64> {
        let state = self.ios(this, STATE)?;
        self.set_ios(this, STATE, state | more)
    }

    /// An object whose virtual functions do nothing. `fields` follow its table of them.
    fn new_idle_object(&mut self, fields: &[u64]) -> Option<u64> {
        let (idle, table, object) = (self.function_address(IDLE)?, self.allocate(3 * 8)?, self.allocate(STREAM_SIZE)?);
        self.store_words(table, &[idle; 3])?;
        self.store_words(object, &[&[table], fields].concat()).map(|()| object)
    }

    pub(super) fn set_up_stream(&mut self, stream: u64, descriptor: u64) -> Option<()> {
        let (bases, buffer) = (self.allocate(8)?, self.new_idle_object(&[])?);
        self.put_fields(bases, "dd", &[0, BASE_OFFSET])?;
        self.store_word(stream, bases)?;
        self.store_word(buffer + DESCRIPTOR, descriptor)?;
        let fields = [(FLAGS, SKIPS_SPACES | DECIMAL), (BUFFER, buffer), (FILL, u64::from(b' '))];
        fields.into_iter().try_for_each(|(field, value)| self.set_ios(stream + BASE_OFFSET, field, value).map(drop))
    }

    pub(super) fn set_up_locale(&mut self, locale: u64) -> Option<()> {
        let classes = self.runtime_variable("_pctype")?;
        let classes = self.load_word(classes)?;
        let (facet, facets) = (self.new_idle_object(&[0, 0, classes])?, self.allocate(2 * 8)?);
        self.store_words(facets, &[0, facet])?;
        let model = self.new_idle_object(&[0, facets, 2])?;
        self.copy(locale, model, STREAM_SIZE)
    }

    fn put_in_buffer(&mut self, buffer: u64, bytes: &[u8]) -> Option<()> {
        let descriptor = self.load_word(buffer.wrapping_add(DESCRIPTOR))?;
        let stream = self.standard_stream(descriptor.min(2) as usize)?;
        self.put(stream, bytes).map(drop)
    }

    /// The byte of standard input at `index`, or -1. `taken` bytes are used up.
    fn look_ahead(&mut self, index: usize, taken: usize) -> Option<u64> {
        let stream = self.standard_stream(0)?;
        let unread = self.unread(stream)?;
        let byte = unread.get(index).copied();
        self.consume(stream, taken.min(unread.len()), byte.is_none())?;
        Some(byte.map_or(0xffff_ffff, u64::from))
    }

    fn insert_number(&mut self, stream: u64, value: u64, width: u8, is_signed: bool) -> Option<u64> {
        let ios = stream + BASE_OFFSET;
        let (flags, fill, buffer) = (self.ios(ios, FLAGS)?, self.ios(ios, FILL)?, self.ios(ios, BUFFER)?);
        let shows_base = flags & SHOWS_BASE != 0 && value != 0;
        let text = match flags & (DECIMAL | OCTAL | HEXADECIMAL) {
            HEXADECIMAL => format!("{}{value:x}", if shows_base { "0x" } else { "" }),
            OCTAL => format!("{}{value:o}", if shows_base { "0" } else { "" }),
            _ if is_signed => crate::ir::signed(value, width).to_string(),
            _ => value.to_string(),
        };
        let text = if flags & UPPER_CASE != 0 { text.to_uppercase() } else { text }.into_bytes();
        let least = self.set_ios(ios, WIDTH, 0)?;
        let padding = vec![fill as u8; usize::from(u16::try_from(least).unwrap_or(0)).saturating_sub(text.len())];
        let parts = if flags & LEFT != 0 { [text, padding] } else { [padding, text] };
        self.put_in_buffer(buffer, &parts.concat()).map(|()| stream)
    }

    fn extract_number(&mut self, stream: u64, result: u64, width: u8, is_signed: bool) -> Option<u64> {
        let (ios, input) = (stream + BASE_OFFSET, self.standard_stream(0)?);
        if self.ios(ios, STATE)? != 0 {
            return self.add_state(ios, FAILED).map(|_| stream);
        }
        let radix = match self.ios(ios, FLAGS)? & (DECIMAL | OCTAL | HEXADECIMAL) {
            HEXADECIMAL => 16,
            OCTAL => 8,
            _ => 10,
        };
        let unread = self.unread(input)?;
        let mut reader = Reader::new(&unread);
        reader.skip_spaces();
        let text = String::from_utf8_lossy(reader.integer_text(radix, usize::MAX)).to_lowercase().replace("0x", "");
        let (used, is_at_end) = (reader.used, reader.used == unread.len());
        self.consume(input, used, is_at_end)?;
        let most = i128::from(crate::ir::mask(width - u8::from(is_signed)));
        let parsed = i128::from_str_radix(&text, radix).ok();
        let value = parsed.unwrap_or(0).clamp(-most - i128::from(is_signed), most);
        self.store(result, width / 8, value as u64)?;
        self.add_state(ios, if is_at_end { AT_END } else { 0 } | if parsed == Some(value) { 0 } else { FAILED })?;
        Some(stream)
    }
}
