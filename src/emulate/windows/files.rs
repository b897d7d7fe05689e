//! Files, their views and the console, over the process's descriptors. The program's own file is among them.

use super::calls::{one, zero};
use super::pages::{self, Kind};
use super::threads::Object;
use super::{FOLDER, Row, errors};
use crate::emulate::files::{Errno, Mode, Node};
use crate::emulate::{Guest, Outcome, Process};

const FIRST_HANDLE: u64 = 0x40;
const INVALID: u64 = u64::MAX;
const NORMAL_FILE: u64 = 0x80;
const WRITE_ACCESS: u64 = 0x5000_0006;
const IMAGE_SECTION: u64 = 0x100_0000;

pub fn handle_of(descriptor: u64) -> u64 {
    FIRST_HANDLE + 4 * descriptor
}

/// One that is not open, for a handle of anything else.
pub fn descriptor_of(handle: u64) -> u64 {
    handle.checked_sub(FIRST_HANDLE).filter(|offset| offset % 4 == 0).map_or(0xffff, |offset| (offset / 4).min(0xffff))
}

pub const FUNCTIONS: &[Row] = &[
    ("GetStdHandle", "d", |_, [which, ..]| {
        Some(match which as i32 {
            which @ -12..=-10 => handle_of((-10 - which) as u64),
            _ => INVALID,
        })
    }),
    ("CreateFile*", "pddpddp", |process, [name, access, _, _, disposition, ..]| {
        let name = process.text(name)?;
        process.create_file(&name, access, disposition)
    }),
    ("NtOpenFile", "pdppdd", |process, [result, access, attributes, ..]| {
        process.open_native(result, access, attributes)
    }),
    ("NtCreateFile", "pdpppddddpd", |process, [result, access, attributes, ..]| {
        process.open_native(result, access, attributes)
    }),
    ("NtOpenSection NtOpenKey NtOpenDirectoryObject", "pdp", |_, _| Some(errors::STATUS_OBJECT_NAME_NOT_FOUND)),
    ("CloseHandle", "p", |process, [handle, ..]| process.close_handle(handle)),
    ("NtClose", "p", |process, [handle, ..]| {
        Some(if process.close_handle(handle)? == 0 { errors::STATUS_INVALID_HANDLE } else { 0 })
    }),
    ("DuplicateHandle", "ppppddd", |process, [_, handle, _, result, ..]| {
        let copy = match process.files.duplicate(descriptor_of(handle), None) {
            Ok(descriptor) => handle_of(descriptor),
            Err(_) if handle as i32 == -2 => process.new_object(Object::Thread(process.windows.current))?,
            Err(_) => handle,
        };
        process.put_optional(result, "p", copy)
    }),
    ("SetHandleInformation", "pdd", one),
    ("GetHandleInformation", "pp", |process, [_, flags, ..]| process.put_fields(flags, "d", &[])),
    ("ReadFile", "ppdpp", |process, [file, buffer, most, done, ..]| {
        match process.read_descriptor(descriptor_of(file), buffer, most)? {
            Ok(count) => process.put_optional(done, "d", count),
            Err(_) => process.set_error(errors::INVALID_HANDLE, 0),
        }
    }),
    ("WriteFile", "ppdpp", |process, [file, buffer, count, done, ..]| {
        let bytes = process.bytes(buffer, count)?;
        process.write_handle(file, &bytes, done, count)
    }),
    ("WriteConsole*", "ppdpp", |process, [file, buffer, count, done, ..]| {
        let bytes =
            if process.windows.is_wide { process.wide_text(buffer, count)? } else { process.bytes(buffer, count)? };
        process.write_handle(file, &bytes, done, count)
    }),
    ("ReadConsole*", "ppdpp", |process, [_, buffer, most, done, ..]| process.read_console(buffer, most, done)),
    ("GetFileType", "p", |process, [file, ..]| {
        Some(match process.files.get(descriptor_of(file)).map(|file| file.node) {
            Ok(Node::File(_)) => 1,
            Ok(_) if process.files.is_terminal => 2,
            Ok(_) => 3,
            Err(_) => 0,
        })
    }),
    ("GetFileSize", "pp", |process, [file, high, ..]| {
        process.put_optional(high, "d", 0).map(|_| process.file_size(file).unwrap_or(0xffff_ffff))
    }),
    ("GetFileSizeEx", "pp", |process, [file, result, ..]| {
        process.file_size(file).map_or(Some(0), |size| process.put_fields(result, "q", &[size]))
    }),
    ("SetFilePointer", "pdpd", |process, [file, distance, high, from, ..]| {
        let distance =
            if high == 0 { i64::from(distance as i32) } else { (process.dword(high)? << 32 | distance) as i64 };
        match process.files.seek(descriptor_of(file), distance, from as u32) {
            Ok(position) => process.put_optional(high, "d", position >> 32).map(|_| position & 0xffff_ffff),
            Err(_) => process.set_error(errors::INVALID_PARAMETER, 0xffff_ffff),
        }
    }),
    // In 32-bit code the distance takes two slots, so there is one more argument.
    ("SetFilePointerEx", "ppppp", |process, [file, a, b, c, d, ..]| {
        let (distance, result, from) = process.by_width((a | b << 32, c, d), (a, b, c));
        match process.files.seek(descriptor_of(file), distance as i64, from as u32) {
            Ok(position) => process.put_optional(result, "q", position),
            Err(_) => process.set_error(errors::INVALID_PARAMETER, 0),
        }
    }),
    ("SetEndOfFile", "p", |process, [file, ..]| {
        let place = process.files.get(descriptor_of(file)).map(|file| (file.node, file.position));
        Some(place.and_then(|(node, length)| process.files.resize(node, length)).is_ok().into())
    }),
    ("GetFileAttributes*", "p", |process, [name, ..]| {
        let name = process.text(name)?;
        process
            .files
            .find(&name)
            .map_or_else(|_| process.set_error(errors::FILE_NOT_FOUND, 0xffff_ffff), |_| Some(NORMAL_FILE))
    }),
    ("DeleteFile*", "p", |process, [name, ..]| {
        let name = process.text(name)?;
        Some(process.files.remove(&name).is_ok().into())
    }),
    ("GetFullPathName*", "pdpp", |process, [name, room, buffer, last_part, ..]| {
        let name = process.text(name)?.replace('/', "\\");
        let path = if name.contains(':') || name.starts_with('\\') { name } else { format!("{FOLDER}\\{name}") };
        let folder = path[..=path.rfind(['\\', ':'])?].chars().count() as u64;
        process.put_optional(last_part, "p", buffer + (folder << u8::from(process.windows.is_wide)))?;
        process.put_text(buffer, room, &path)
    }),
    ("GetShortPathName* GetLongPathName*", "ppd", |process, [name, buffer, room, ..]| {
        let name = process.text(name)?;
        process.put_text(buffer, room, &name)
    }),
    // Folders cannot be listed.
    ("FindFirstFile*", "pp", |process, _| process.set_error(errors::FILE_NOT_FOUND, INVALID)),
    ("FindFirstFileEx*", "pdpdpd", |process, _| process.set_error(errors::FILE_NOT_FOUND, INVALID)),
    ("GetDriveType*", "p", |_, _| Some(FIXED_DRIVE)),
    ("CreateFileMapping*", "ppdddp", |process, [file, _, protection, high, low, ..]| {
        process.create_mapping(file, high << 32 | low, protection)
    }),
    ("NtCreateSection", "pdppddp", |process, [result, _, _, size, _, attributes, file, ..]| {
        let size = if size == 0 { 0 } else { process.load(size, 8)? };
        let handle = process.create_mapping(file, size, attributes)?;
        process.store_word(result, handle).map(|()| errors::status(handle))
    }),
    ("MapViewOfFile", "pdddp", |process, [mapping, _, high, low, size, ..]| {
        process.map_view(mapping, high << 32 | low, size)
    }),
    ("MapViewOfFileEx", "pdddpp", |process, [mapping, _, high, low, size, ..]| {
        process.map_view(mapping, high << 32 | low, size)
    }),
    ("NtMapViewOfSection", "pppppppddd", |process, [mapping, _, result, _, _, offset, size, ..]| {
        let (offset, wanted) = (if offset == 0 { 0 } else { process.load(offset, 8)? }, process.load_word(size)?);
        let view = process.map_view(mapping, offset, wanted)?;
        let length = process.allocation_at(view).map_or(0, |(_, allocation)| allocation.size());
        process.store_word(size, length)?;
        process.store_word(result, view).map(|()| errors::status(view))
    }),
    ("UnmapViewOfFile", "p", |process, [view, ..]| Some(process.unmap_view(view))),
    ("NtUnmapViewOfSection", "pp", |process, [_, view, ..]| Some(errors::status(process.unmap_view(view)))),
    ("GetConsoleMode", "pp", |process, [_, mode, ..]| match process.files.is_terminal {
        true => process.put_fields(mode, "d", &[7]),
        false => process.set_error(errors::INVALID_HANDLE, 0),
    }),
    ("GetConsoleScreenBufferInfo", "pp", |process, [_, result, ..]| {
        process.put_fields(result, "wwwwwwwwwww", &[80, 25, 0, 0, 7, 0, 0, 79, 24, 80, 25])
    }),
    ("SetHandleCount", "d", |_, [count, ..]| Some(count)),
    ("GetConsoleWindow", "", zero),
    ("AllocConsole FreeConsole AreFileApisANSI", "", one),
    (
        "AttachConsole FlushFileBuffers FlushConsoleInputBuffer SetConsoleTitle* SetConsoleCP SetConsoleOutputCP FindClose \
         SetCurrentDirectory*",
        "p",
        one,
    ),
    (
        "SetConsoleMode SetConsoleTextAttribute SetConsoleCursorPosition SetConsoleCursorInfo SetConsoleCtrlHandler \
         SetStdHandle CreateDirectory* SetFileAttributes* Beep",
        "pp",
        one,
    ),
];

const FIXED_DRIVE: u64 = 3;

impl Process {
    fn create_file(&mut self, name: &str, access: u64, disposition: u64) -> Option<u64> {
        let (creates, truncates) = (matches!(disposition, 1 | 2 | 4), matches!(disposition, 2 | 5));
        let writes = access & WRITE_ACCESS != 0;
        let mode = Mode { reads: true, writes, creates, truncates, is_exclusive: disposition == 1, appends: false };
        let opened = match name.to_uppercase().as_str() {
            "CONIN$" => self.files.duplicate(0, None),
            "CONOUT$" => self.files.duplicate(1, None),
            device if device.starts_with(r"\\.\") => Err(Errno::NOT_FOUND),
            _ => self.add_system_file(name).and_then(|()| self.files.open(name, mode)),
        };
        match opened {
            Ok(descriptor) => self.set_error(0, handle_of(descriptor)),
            Err(Errno::EXISTS) => self.set_error(errors::FILE_EXISTS, INVALID),
            Err(_) => self.set_error(errors::FILE_NOT_FOUND, INVALID),
        }
    }

    /// The file of a loaded DLL is laid out as its image is.
    fn add_system_file(&mut self, name: &str) -> Result<(), Errno> {
        let path = self.files.resolve(name);
        let module = self.windows.modules.iter_mut().skip(1).find(|module| self.files.resolve(&module.path) == path);
        if let Some(module) = module.filter(|module| !module.has_file) {
            module.has_file = true;
            let (base, mut bytes) = (module.base, vec![0; module.size as usize]);
            self.memory().peek(base, &mut bytes);
            self.files.add(name, bytes);
        }
        Ok(())
    }

    fn open_native(&mut self, result: u64, access: u64, attributes: u64) -> Option<u64> {
        let name = self.field(attributes, 2)?;
        let name = self.counted_text(name, true)?;
        match self.create_file(&name, access, 3)? {
            INVALID => Some(errors::STATUS_OBJECT_NAME_NOT_FOUND),
            handle => self.store_word(result, handle).map(|()| 0),
        }
    }

    fn close_handle(&mut self, handle: u64) -> Option<u64> {
        let is_object = self.object(handle).is_some() || matches!(handle as i32, -2..0);
        if is_object || self.files.close(descriptor_of(handle)).is_ok() {
            Some(1)
        } else {
            self.set_error(errors::INVALID_HANDLE, 0)
        }
    }

    fn file_size(&self, handle: u64) -> Option<u64> {
        Some(self.files.contents(self.files.get(descriptor_of(handle)).ok()?.node).len() as u64)
    }

    fn write_handle(&mut self, handle: u64, bytes: &[u8], done: u64, count: u64) -> Option<u64> {
        match self.files.write(descriptor_of(handle), bytes) {
            Ok(()) => self.put_optional(done, "d", count),
            Err(_) => self.set_error(errors::INVALID_HANDLE, 0),
        }
    }

    /// A console gives a line at a time, and ends it with `\r\n`.
    fn read_console(&mut self, buffer: u64, most: u64, done: u64) -> Option<u64> {
        if self.windows.console_line.is_empty() {
            let unread = self.files.unread(0).ok()?;
            let length = match unread.iter().position(|&byte| byte == b'\n') {
                None if self.files.may_grow(0) => return self.end(Outcome::WantsInput),
                end => end.map_or(unread.len(), |end| end + 1),
            };
            let mut line = self.files.read(0, length as u64).ok()?;
            if line.ends_with(b"\n") && !line.ends_with(b"\r\n") {
                line.insert(length - 1, b'\r');
            }
            self.windows.console_line = match self.windows.is_wide {
                true => String::from_utf8_lossy(&line).encode_utf16().collect(),
                false => line.into_iter().map(u16::from).collect(),
            };
        }
        let line = &mut self.windows.console_line;
        let units: Vec<u16> = line.drain(..line.len().min(most as usize)).collect();
        self.put_units(buffer, &units, self.windows.is_wide)?;
        self.put_optional(done, "d", units.len() as u64)
    }

    fn create_mapping(&mut self, file: u64, size: u64, attributes: u64) -> Option<u64> {
        let size = if size == 0 { self.file_size(file).unwrap_or(0) } else { size };
        let descriptor = self.files.duplicate(descriptor_of(file), None).ok();
        let mapping = Object::Mapping { descriptor, size, is_image: attributes & IMAGE_SECTION != 0 };
        if size == 0 { self.set_error(errors::INVALID_PARAMETER, 0) } else { self.new_object(mapping) }
    }

    /// A view is a copy: what is written to it reaches neither the file nor another view.
    fn map_view(&mut self, mapping: u64, offset: u64, wanted: u64) -> Option<u64> {
        let Some(&mut Object::Mapping { descriptor, size, is_image }) = self.object(mapping) else {
            return self.set_error(errors::INVALID_HANDLE, 0);
        };
        let file = descriptor.and_then(|descriptor| self.files.get(descriptor).ok());
        let contents = file.map(|file| self.files.contents(file.node)).unwrap_or_default();
        let image = if is_image { crate::Image::parse(&*contents).ok() } else { None };
        let whole = image.as_ref().and_then(|it| Some(it.segments().last()?.range.end - it.base())).unwrap_or(size);
        let size = if wanted == 0 || is_image { whole.saturating_sub(offset) } else { wanted };
        let Some(view) = self.allocate_anywhere(size, Kind::Mapped, pages::EXECUTE_READ_WRITE) else {
            return self.set_error(errors::INVALID_PARAMETER, 0);
        };
        self.emulator.steps += contents.len() as u64 / 8;
        if let Some(image) = image {
            for range in image.segments().iter().map(|segment| &segment.range) {
                self.memory().poke(view + (range.start - image.base()), image.stored(range))?;
            }
            return Some(view);
        }
        let bytes = contents.get(usize::try_from(offset).ok()?..).unwrap_or_default();
        self.memory().poke(view, &bytes[..size.min(bytes.len() as u64) as usize]).map(|()| view)
    }

    fn unmap_view(&mut self, view: u64) -> u64 {
        let start = self.allocation_at(view).filter(|(_, own)| own.kind == Kind::Mapped).map(|(start, _)| start);
        start.and_then(|start| self.release(start)).is_some().into()
    }
}
