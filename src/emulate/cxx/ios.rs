//! Stream objects: their layout, their state, and making them.

use super::buffers::{self, INPUT, OUTPUT};
use super::signature::{Kind, Signature, class_key};
use super::{exceptions, in_slot, object, strings};
use crate::emulate::model::Arguments;
use crate::emulate::{Guest, Process, Row, Static, libc};

pub const BAD: u64 = 1;
pub const AT_END: u64 = 2;
pub const FAILED: u64 = 4;

pub mod flag {
    pub const BOOL_ALPHA: u64 = 1;
    pub const DECIMAL: u64 = 1 << 1;
    pub const FIXED: u64 = 1 << 2;
    pub const HEXADECIMAL: u64 = 1 << 3;
    pub const INTERNAL: u64 = 1 << 4;
    pub const LEFT: u64 = 1 << 5;
    pub const OCTAL: u64 = 1 << 6;
    pub const SCIENTIFIC: u64 = 1 << 8;
    pub const SHOW_BASE: u64 = 1 << 9;
    pub const SHOW_POINT: u64 = 1 << 10;
    pub const SHOW_SIGN: u64 = 1 << 11;
    pub const SKIP_SPACE: u64 = 1 << 12;
    pub const UNBUFFERED: u64 = 1 << 13;
    pub const UPPER_CASE: u64 = 1 << 14;
    pub const BASES: u64 = DECIMAL | HEXADECIMAL | OCTAL;
}

/// The fields of a `basic_ios`.
#[derive(Clone, Copy)]
pub enum Field {
    Precision,
    Width,
    Flags,
    /// The states that throw.
    Exceptions,
    State,
    Tie,
    Fill,
    HasFill,
    Buffer,
    Facet,
}

/// Where in a `basic_ios` its state is.
pub fn state_offset(word: u64) -> u64 {
    3 * word + 8
}

/// The address of a `basic_ios`.
#[derive(Clone, Copy)]
pub struct Ios(pub u64);

impl Ios {
    /// It is a virtual base of every stream.
    pub fn of(process: &mut Process, stream: u64) -> Option<Ios> {
        let table = process.load_word(stream)?;
        Some(Ios(stream.wrapping_add(process.load_word(table.wrapping_sub(3 * process.word()))?)))
    }

    /// Its address and its size.
    fn place(self, process: &Process, field: Field) -> (u64, u8) {
        let (word, unit) = (process.word(), if process.cxx.signature.is_wide { process.wide_unit().into() } else { 1 });
        let tie = if word == 8 { 216 } else { 112 };
        let buffer = (tie + word + unit + 1).next_multiple_of(word);
        let (offset, bytes) = match field {
            Field::Precision => (word, word),
            Field::Width => (2 * word, word),
            Field::Flags => (3 * word, 4),
            Field::Exceptions => (3 * word + 4, 4),
            Field::State => (state_offset(word), 4),
            Field::Tie => (tie, word),
            Field::Fill => (tie + word, unit),
            Field::HasFill => (tie + word + unit, 1),
            Field::Buffer => (buffer, word),
            Field::Facet => (buffer + word, word),
        };
        (self.0.wrapping_add(offset), bytes as u8)
    }

    pub fn get(self, process: &mut Process, field: Field) -> Option<u64> {
        let (address, bytes) = self.place(process, field);
        process.load(address, bytes)
    }

    /// Gives the old value.
    pub fn set(self, process: &mut Process, field: Field, value: u64) -> Option<u64> {
        let ((address, bytes), old) = (self.place(process, field), self.get(process, field)?);
        process.store(address, bytes, value).map(|()| old)
    }

    /// Sets the state, which throws if the program has asked for that.
    pub fn clear(self, process: &mut Process, state: u64) -> Option<u64> {
        let state = if self.get(process, Field::Buffer)? == 0 { state | BAD } else { state };
        self.set(process, Field::State, state)?;
        match self.get(process, Field::Exceptions)? & state {
            0 => Some(0),
            _ => exceptions::throw_standard(process, super::types::STREAM_FAILURE, b"basic_ios::clear: iostream error"),
        }
    }

    pub fn add_state(self, process: &mut Process, state: u64) -> Option<u64> {
        let old = self.get(process, Field::State)?;
        if state == 0 { Some(0) } else { self.clear(process, old | state) }
    }

    pub fn change_flags(self, process: &mut Process, removed: u64, added: u64) -> Option<u64> {
        let old = self.get(process, Field::Flags)?;
        self.set(process, Field::Flags, old & !removed | added)
    }

    /// Flushes the stream that this one is tied to, and gives the buffer if all is well.
    pub fn prepare(self, process: &mut Process) -> Option<Option<u64>> {
        if self.get(process, Field::State)? != 0 {
            return Some(None);
        }
        if let tie @ 1.. = self.get(process, Field::Tie)? {
            let buffer = Ios::of(process, tie)?.get(process, Field::Buffer)?;
            buffers::flush(process, buffer)?;
        }
        self.get(process, Field::Buffer).map(Some)
    }

    fn initialise(self, process: &mut Process, buffer: u64) -> Option<u64> {
        use Field::*;
        let (facet, state) = (character_facet(process)?, if buffer == 0 { BAD } else { 0 });
        let numbers =
            [(Precision, 6), (Width, 0), (Flags, flag::SKIP_SPACE | flag::DECIMAL), (Exceptions, 0), (State, state)];
        let rest = [(Tie, 0), (Fill, b' '.into()), (HasFill, 1), (Buffer, buffer), (Facet, facet)];
        numbers.into_iter().chain(rest).try_fold(0, |_, (field, value)| self.set(process, field, value))
    }
}

const NO_EFFECT: &str = "ios_base::Init::Init ios_base::Init::~Init ios_base_library_init ios_base::ios_base ios_base::~ios_base \
    ios_base::_M_init ios::ios ios::~ios ios::_M_cache_locale istream::~istream ostream::~ostream iostream::~iostream \
    locale::locale locale::~locale locale::operator= locale::facet::~facet locale::_Impl::_M_install_facet \
    locale::_Impl::_Impl locale::_Impl::~_Impl locale::id::_M_id codecvt::codecvt ctype::_M_widen_init \
    random_device::_M_init random_device::_M_fini";

pub const FUNCTIONS: &[Row] = &[
    (NO_EFFECT, 1, |_, [this, ..]| Some(this)),
    ("ios_base::sync_with_stdio", 0, |_, _| Some(1)),
    ("locale::classic", 0, |process, _| Some(process.address_of(Static::Scratch))),
    ("locale::global ios::imbue ios_base::imbue streambuf::pubimbue", 1, |process, [slot, ..]| in_slot(process, slot)),
    ("ios::init", 1, |process, [this, buffer, ..]| Ios(this).initialise(process, buffer)),
    ("ios::clear", 1, |process, [this, state, ..]| Ios(this).clear(process, state & 7)),
    ("ios::setstate ios::_M_setstate", 1, |process, [this, state, ..]| Ios(this).add_state(process, state & 7)),
    ("ios::rdstate", 1, |process, [this, ..]| Ios(this).get(process, Field::State)),
    ("ios::good", 1, |process, [this, ..]| Some(1 - has_state(process, this, BAD | AT_END | FAILED)?)),
    ("ios::eof", 1, |process, [this, ..]| has_state(process, this, AT_END)),
    ("ios::bad", 1, |process, [this, ..]| has_state(process, this, BAD)),
    ("ios::fail ios::operator!", 1, |process, [this, ..]| has_state(process, this, BAD | FAILED)),
    ("ios::operatorbool", 1, |process, [this, ..]| Some(1 - has_state(process, this, BAD | FAILED)?)),
    ("ios::operatorvoid*", 1, |process, [this, ..]| Some(this * (1 - has_state(process, this, BAD | FAILED)?))),
    ("ios::fill", 1, |process, arguments| access(process, arguments, Field::Fill)),
    ("ios::tie", 1, |process, arguments| access(process, arguments, Field::Tie)),
    ("ios::rdbuf", 1, |process, arguments| access(process, arguments, Field::Buffer)),
    ("ios::exceptions", 1, |process, arguments| access(process, arguments, Field::Exceptions)),
    ("ios::widen ios::narrow ctype::do_widen ctype::widen", 2, |_, [_, character, ..]| Some(character & 0xff)),
    ("use_facet", 0, |process, _| character_facet(process)),
    ("istream::istream", 1, |process, [this, buffer, ..]| construct(process, this, "Si", buffer)),
    ("ostream::ostream", 1, |process, [this, buffer, ..]| construct(process, this, "So", buffer)),
    ("iostream::iostream", 1, |process, [this, buffer, ..]| construct(process, this, "Sd", buffer)),
    ("ifstream::ifstream", 1, |process, arguments| construct_on_file(process, arguments, INPUT)),
    ("ofstream::ofstream", 1, |process, arguments| construct_on_file(process, arguments, OUTPUT)),
    ("fstream::fstream", 1, |process, arguments| construct_on_file(process, arguments, 0)),
    ("ifstream::open", 1, |process, arguments| open(process, arguments, INPUT)),
    ("ofstream::open", 1, |process, arguments| open(process, arguments, OUTPUT)),
    ("fstream::open", 1, |process, arguments| open(process, arguments, 0)),
    ("ifstream::is_open ofstream::is_open fstream::is_open", 1, |process, [this, ..]| {
        let buffer = own_buffer(process, this)?;
        Some((*process.cxx.file_buffers.get(&buffer)? != 0).into())
    }),
    ("ifstream::close ofstream::close fstream::close", 1, |process, [this, ..]| {
        let buffer = own_buffer(process, this)?;
        let state = if buffers::close(process, buffer)? == 0 { FAILED } else { 0 };
        Ios::of(process, this)?.add_state(process, state)
    }),
    ("ifstream::~ifstream ofstream::~ofstream fstream::~fstream", 1, |process, [this, ..]| {
        let buffer = own_buffer(process, this)?;
        buffers::close(process, buffer)?;
        process.cxx.file_buffers.remove(&buffer)
    }),
    (
        "ifstream::rdbuf ofstream::rdbuf fstream::rdbuf istringstream::rdbuf ostringstream::rdbuf stringstream::rdbuf",
        1,
        |process, [this, ..]| own_buffer(process, this),
    ),
    ("istringstream::istringstream", 1, |process, arguments| construct_on_string(process, arguments, INPUT)),
    ("ostringstream::ostringstream", 1, |process, arguments| construct_on_string(process, arguments, OUTPUT)),
    ("stringstream::stringstream", 1, |process, arguments| construct_on_string(process, arguments, 0)),
    (
        "istringstream::~istringstream ostringstream::~ostringstream stringstream::~stringstream",
        1,
        |process, [this, ..]| {
            let text = own_buffer(process, this).map(|buffer| buffers::text_of(process, buffer))?;
            strings(process).dispose(text).map(|()| 0)
        },
    ),
    ("istringstream::str ostringstream::str stringstream::str", 2, |process, [first, second, ..]| {
        let is_setting = process.cxx.signature.count() == 1;
        let buffer = own_buffer(process, if is_setting { first } else { second })?;
        if is_setting { buffers::set_text(process, buffer, second) } else { buffers::get_text(process, first, buffer) }
    }),
    ("random_device::_M_getval", 1, |process, _| Some(fastrand::Rng::with_seed(process.emulator.steps).u32(..).into())),
    ("chrono::_V2::system_clock::now chrono::_V2::steady_clock::now", 1, |process, [slot, ..]| match process.word() {
        8 => Some(process.now()),
        _ => process.store(slot, 8, process.now()).and_then(|()| in_slot(process, slot)),
    }),
];

fn has_state(process: &mut Process, this: u64, states: u64) -> Option<u64> {
    Some((Ios(this).get(process, Field::State)? & states != 0).into())
}

/// Reads a field or, given a value, exchanges it.
fn access(process: &mut Process, [this, value, ..]: Arguments, field: Field) -> Option<u64> {
    if process.cxx.signature.count() == 0 {
        Ios(this).get(process, field)
    } else {
        Ios(this).set(process, field, value)
    }
}

/// The words that a class has before its own buffer or its `basic_ios`, and the bytes of that buffer.
fn shape(process: &mut Process, class: &str) -> Option<(u64, u64)> {
    let (word, is_wide) = (process.word(), class.starts_with('w'));
    let class = class.trim_start_matches('w').strip_suffix("stream")?;
    let own_words = match class {
        "i" | "if" | "istring" => 2,
        "o" | "of" | "ostring" => 1,
        _ => 3,
    };
    let buffer_bytes = match class {
        _ if class.ends_with("string") => 9 * word + strings(process).object_size(),
        _ if class.ends_with('f') && word == 8 => 240,
        _ if class.ends_with('f') => 136 + 4 * u64::from(is_wide),
        _ => 0,
    };
    Some((own_words, buffer_bytes))
}

/// Of a stream or a buffer. Any other class gets an empty one.
pub fn virtual_table(process: &mut Process, class: &str) -> Option<Vec<u64>> {
    let bare = class.trim_start_matches('w');
    let destructor = process.function_address(&format!("{bare}::~{bare}"))?;
    if bare.ends_with("buf") {
        let members = "imbue setbuf seekoff seekpos sync showmanyc xsgetn underflow uflow pbackfail xsputn overflow";
        let prefix = if class == bare { "" } else { "w" };
        let functions =
            members.split(' ').map(|member| process.function_address(&format!("{prefix}streambuf::{member}")));
        return [0, 0, destructor, destructor].map(Some).into_iter().chain(functions).collect();
    }
    let Some((own_words, buffer_bytes)) = shape(process, class) else { return Some(Vec::new()) };
    // Each part of the object has a table: how far it is from the `basic_ios`, how far from the start, and so on.
    let (word, base) = (process.word(), own_words * process.word() + buffer_bytes);
    let parts = [0].into_iter().chain((own_words == 3).then_some(2 * word)).chain([base]);
    Some(parts.flat_map(|part| [base - part, part.wrapping_neg(), 0, destructor, destructor]).collect())
}

/// The tables that an inlined constructor gives the parts of a stream while it builds them.
pub fn table_of_tables(process: &mut Process, class: &str) -> Option<Vec<u64>> {
    let (table, word) = (object(process, &format!("_ZTV{class}"))?, process.word());
    let for_output_part: &[u64] = match shape(process, &class_key(class)) {
        Some((3, 0)) => &[3, 6],
        Some((3, _)) => &[4, 7, 9],
        _ => &[],
    };
    Some((0..10).map(|index| table + if for_output_part.contains(&index) { 8 * word } else { 3 * word }).collect())
}

/// The mangled name of a class of the library, for the overload now running.
pub fn mangled(process: &Process, name: &str) -> String {
    let Signature { is_wide, is_old, .. } = process.cxx.signature;
    let (character, length) = (if is_wide { 'w' } else { 'c' }, name.len() + "basic_".len());
    let start = format!("{length}basic_{name}I{character}St11char_traitsI{character}E");
    match name.contains("string") {
        true if is_old => format!("St{start}SaI{character}EE"),
        true => format!("NSt7__cxx11{start}SaI{character}EEE"),
        false => format!("St{start}E"),
    }
}

/// `class` is mangled. With no `buffer`, the stream uses its own. Gives the buffer.
fn construct(process: &mut Process, this: u64, class: &str, buffer: u64) -> Option<u64> {
    let (table, word) = (object(process, &format!("_ZTV{class}"))?, process.word());
    let (own_words, buffer_bytes) = shape(process, &class_key(class))?;
    let own = [table + 3 * word, 0, table + 8 * word];
    process.store_words(this, &own[..own_words as usize])?;
    let (own_buffer, base) = (this + own_words * word, this + own_words * word + buffer_bytes);
    process.store_word(base, table + if own_words == 3 { 13 * word } else { 8 * word })?;
    let buffer = if buffer_bytes == 0 { buffer } else { own_buffer };
    Ios(base).initialise(process, buffer).map(|_| buffer)
}

/// The buffer inside a file or string stream. It follows one word for output, two for input and three for both.
fn own_buffer(process: &mut Process, this: u64) -> Option<u64> {
    let Ios(base) = Ios::of(process, this)?;
    let word = process.word();
    let mut candidates = (1..=3).map(|words| this + words * word);
    let in_use = Ios(base).get(process, Field::Buffer)?;
    candidates.find(|&buffer| buffer == in_use)
}

fn prefix_for(mode: u64) -> &'static str {
    [(INPUT, "i"), (OUTPUT, "o")].into_iter().find(|&(own, _)| own == mode).map_or("", |(_, prefix)| prefix)
}

fn construct_on_file(process: &mut Process, arguments: Arguments, mode: u64) -> Option<u64> {
    let buffer = construct(process, arguments[0], &mangled(process, &format!("{}fstream", prefix_for(mode))), 0)?;
    buffers::construct_for_file(process, buffer)?;
    if process.cxx.signature.count() == 0 { Some(0) } else { open(process, arguments, mode) }
}

fn open(process: &mut Process, [this, name, given, ..]: Arguments, mode: u64) -> Option<u64> {
    let (buffer, ios) = (own_buffer(process, this)?, Ios::of(process, this)?);
    if buffers::open(process, buffer, name, given | mode)? == 0 {
        ios.add_state(process, FAILED)
    } else {
        ios.clear(process, 0)
    }
}

fn construct_on_string(process: &mut Process, arguments: Arguments, mode: u64) -> Option<u64> {
    let buffer = construct(process, arguments[0], &mangled(process, &format!("{}stringstream", prefix_for(mode))), 0)?;
    let signature = process.cxx.signature;
    let given = if signature.last() == Kind::Mode { arguments[signature.count()] } else { 0 };
    let mode = if mode == 0 && signature.last() != Kind::Mode { INPUT | OUTPUT } else { mode | given };
    buffers::construct_for_string(process, buffer, mode, arguments[1])
}

/// `std::ctype`, whose tables the inlined `widen` and `isspace` read.
fn character_facet(process: &mut Process) -> Option<u64> {
    let (word, key) = (process.word(), if process.cxx.signature.is_wide { "wide facet" } else { "facet" });
    if let Some(&facet) = process.cxx.objects.get(key) {
        return Some(facet);
    }
    let (facet, table) = (process.allocate(0x400)?, process.allocate(16 * word)?);
    let (widen, other) =
        (process.function_address("ctype::do_widen")?, process.function_address("ctype::other_member")?);
    let widen_index = if process.cxx.signature.is_wide { 10 } else { 6 };
    (0..16).try_for_each(|index| process.set_field(table, index, if index == widen_index { widen } else { other }))?;
    let classes = libc::ctype::tables(process).and_then(|pointers| process.load_word(pointers))?;
    process.store_words(facet, &[table, 1, 0, 0, 0, 0, classes, 1])?;
    process.write(facet + 7 * word + 1, &(0..=255).collect::<Vec<u8>>())?;
    process.cxx.objects.insert(key.to_owned(), facet);
    Some(facet)
}

/// Builds `cin`, `cout` or one of their kin, if that is what `name` is.
pub fn make_standard_stream(process: &mut Process, name: &str, this: u64) -> Option<()> {
    let bare = name.trim_start_matches("_ZSt").trim_start_matches(|digit: char| digit.is_ascii_digit());
    let is_wide = bare.starts_with('w');
    let (descriptor, class) = match bare.trim_start_matches('w') {
        "cin" => (0, "Si"),
        "cout" => (1, "So"),
        "cerr" | "clog" => (2, "So"),
        _ => return Some(()),
    };
    let tie = match bare {
        "cin" | "cerr" => object(process, "_ZSt4cout")?,
        "wcin" | "wcerr" => object(process, "_ZSt5wcout")?,
        _ => 0,
    };
    process.cxx.signature = Signature { is_wide, ..Signature::default() };
    let (buffer, stream) = (process.allocate(8 * process.word())?, process.standard_stream(descriptor)?);
    buffers::construct_for_file(process, buffer)?;
    process.cxx.file_buffers.insert(buffer, stream);
    construct(process, this, class, buffer)?;
    let ios = Ios::of(process, this)?;
    ios.set(process, Field::Tie, tie)?;
    ios.change_flags(process, 0, if bare.ends_with("cerr") { flag::UNBUFFERED } else { 0 }).map(drop)
}
