//! The variables that DLLs export. An import table does not tell them from functions.

use super::msvcp;
use super::text::class_of;
use crate::emulate::streams::Stream;
use crate::emulate::{Guest, Process};

/// Each holds one word.
const WORDS: &str = "__argc __argv __wargv _environ _wenviron __initenv __winitenv _acmdln _wcmdln _pgmptr _fmode \
    _commode __mb_cur_max _pctype _pwctype _adjust_fdiv _osver _winver _winmajor _winminor _osplatform _timezone \
    _daylight _HUGE __badioinfo __lc_codepage";
const STREAMS: u64 = 20;
/// A class for each byte, and for the end of a file before them.
const CLASSES_SIZE: u64 = 2 * 257;

fn stream_size(bits: u8) -> u64 {
    if bits == 32 { 32 } else { 48 }
}

/// Zero for a function.
pub fn size_of_variable(name: &str, bits: u8) -> u64 {
    match name {
        "_iob" => STREAMS * stream_size(bits),
        "_ctype" | "_mbctype" => CLASSES_SIZE,
        msvcp::FACET_NUMBER => 8,
        _ if name == msvcp::LOCALE || msvcp::descriptor_of(name).is_some() => msvcp::STREAM_SIZE,
        _ if name.starts_with('_') && WORDS.split_ascii_whitespace().any(|own| own == name) => 8,
        _ => 0,
    }
}

impl Process {
    pub(super) fn initialise_variable(&mut self, name: &str, address: u64) -> Option<()> {
        if let Some(descriptor) = msvcp::descriptor_of(name) {
            return self.set_up_stream(address, descriptor);
        }
        let given = self.main_arguments().unwrap_or(vec![0; 3]);
        let value = match name {
            "_iob" => return self.bind_standard_streams(address),
            "_ctype" => return self.put_classes(address),
            "_HUGE" => return self.store(address, 8, f64::INFINITY.to_bits()),
            "__argc" => given[0],
            "__argv" => given[1],
            "__wargv" => self.wide_arguments()?,
            "_environ" | "__initenv" | "_wenviron" | "__winitenv" => given[2],
            "_acmdln" | "_wcmdln" => self.new_text(&self.windows.command_line.clone(), name == "_wcmdln")?,
            "_pgmptr" => self.new_text(&self.windows.modules[0].path.clone(), false)?,
            msvcp::LOCALE => return self.set_up_locale(address),
            "__mb_cur_max" | msvcp::FACET_NUMBER => 1,
            "_pctype" | "_pwctype" => {
                let table = self.allocate(CLASSES_SIZE)?;
                self.put_classes(table).map(|()| table + 2)?
            }
            _ => 0,
        };
        self.store_word(address, value)
    }

    /// The address of a variable of the C runtime, for the functions that give one.
    pub(super) fn runtime_variable(&mut self, name: &'static str) -> Option<u64> {
        if let Some(&address) = self.windows.runtime_variables.get(name) {
            return Some(address);
        }
        let address = self.allocate(size_of_variable(name, self.abi.bits))?;
        self.windows.runtime_variables.insert(name, address);
        self.initialise_variable(name, address).map(|()| address)
    }

    fn put_classes(&mut self, table: u64) -> Option<()> {
        let classes: Vec<u16> = (0..128).map(class_of).collect();
        self.put_units(table + 2, &classes, true).map(drop)
    }

    pub(super) fn wide_arguments(&mut self) -> Option<u64> {
        let given = self.main_arguments().unwrap_or(vec![0; 3]);
        let list = self.allocate((given[0] + 1) * self.word())?;
        for index in 0..given[0] {
            let narrow = self.field(given[1], index)?;
            let text = self.string(narrow, u64::MAX)?;
            let wide = self.new_text(&String::from_utf8_lossy(&text), true)?;
            self.set_field(list, index, wide)?;
        }
        Some(list)
    }

    /// Programs index an array of `FILE`s. The first such array has the streams that `printf` and its kin use.
    pub(super) fn bind_standard_streams(&mut self, array: u64) -> Option<()> {
        let files = [0, 1, 2].map(|descriptor| array + descriptor * stream_size(self.abi.bits));
        for (descriptor, file) in (0..).zip(files) {
            let mut stream = Stream::new(descriptor);
            stream.is_text = descriptor == 0;
            self.streams.open.insert(file, stream);
            self.put_fields(file, "pdpdd", &[0, 0, 0, 0, descriptor])?;
        }
        if self.streams.standard == [0; 3] {
            self.streams.standard = files;
        }
        Some(())
    }
}
