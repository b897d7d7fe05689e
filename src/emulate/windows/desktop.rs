//! Windows, resources, the registry and the user's rights: a desktop with nothing open, and an empty registry.

use super::calls::{one, zero};
use super::threads::Object;
use super::{Row, errors};
use crate::emulate::{Guest, Process};
use object::pe;

const DESKTOP: u64 = 0x1_0010;
const FIRST_ATOM: u64 = 0xc000;
const STRING_TABLE: u64 = 6;
/// In a resource directory, marks an entry that has a name, and one that leads to another directory.
const HIGH_BIT: u64 = 1 << 31;

pub const FUNCTIONS: &[Row] = &[
    ("MessageBox*", "pppd", |process, [_, text, caption, kind, ..]| process.message_box(text, caption, kind)),
    ("MessageBoxEx*", "pppdw", |process, [_, text, caption, kind, ..]| process.message_box(text, caption, kind)),
    ("DialogBoxParam* DialogBoxIndirectParam* CreateDialogParam* CreateWindowEx*", "", |process, _| {
        process.windows.has_addressed_user = true;
        process.fail("it opens a window, which has no model")
    }),
    ("LoadCursor* LoadIcon*", "pp", |process, _| process.new_object(Object::Other)),
    ("GetStockObject GetSysColorBrush CreateSolidBrush", "d", |process, _| process.new_object(Object::Other)),
    (
        "RegisterClass* RegisterClassEx* RegisterWindowMessage* RegisterClipboardFormat* GlobalAddAtom*",
        "p",
        |process, _| Some(FIRST_ATOM + process.new_object(Object::Other)? / 4 % 0x4000),
    ),
    ("FindWindow*", "pp", zero),
    ("FindWindowEx*", "pppp", zero),
    ("EnumWindows", "pp", one),
    ("GetDesktopWindow GetProcessWindowStation", "", |_, _| Some(DESKTOP)),
    ("GetForegroundWindow GetActiveWindow GetShellWindow InitCommonControls comctl32_17", "", zero),
    ("GetUserObjectInformation*", "pdpdp", |process, [_, _, result, ..]| process.put_fields(result, "ddd", &[0, 0, 1])),
    ("GetWindowText* GetClassName*", "ppd", zero),
    ("GetWindowThreadProcessId ShowWindow", "pp", zero),
    ("GetSystemMetrics", "d", |_, [index, ..]| Some([1920, 1080].get(index as usize).copied().unwrap_or(0))),
    ("GetKeyboardType", "d", |_, [what, ..]| Some([4, 0, 12].get(what as usize).copied().unwrap_or(0))),
    ("GetCursorPos", "p", |process, [result, ..]| process.put_fields(result, "dd", &[960, 540])),
    ("GetAsyncKeyState GetKeyState CoInitialize OleInitialize", "p", zero),
    ("CoInitializeEx", "pd", zero),
    ("CoUninitialize OleUninitialize IsUserAnAdmin", "", zero),
    ("MessageBeep InitCommonControlsEx BlockInput FreeResource", "p", one),
    ("FindResource*", "ppp", |process, [_, name, kind, ..]| process.find_resource(kind, name)),
    ("FindResourceEx*", "pppw", |process, [_, kind, name, ..]| process.find_resource(kind, name)),
    ("LoadResource", "pp", |process, [_, entry, ..]| Some(process.windows.modules[0].base + process.dword(entry)?)),
    ("SizeofResource", "pp", |process, [_, entry, ..]| process.dword(entry.wrapping_add(4))),
    ("LockResource", "p", |_, [data, ..]| Some(data)),
    ("LoadString*", "pdpd", |process, [_, id, buffer, room, ..]| {
        let text = process.string_resource(id).unwrap_or_default();
        process.put_text(buffer, room, &text.chars().take(room.checked_sub(1)? as usize).collect::<String>())
    }),
    ("RegOpenKey*", "ppp", |_, _| Some(errors::FILE_NOT_FOUND)),
    ("RegOpenKeyEx*", "ppddp", |_, _| Some(errors::FILE_NOT_FOUND)),
    ("RegQueryValueEx*", "pppppp", |_, _| Some(errors::FILE_NOT_FOUND)),
    ("RegGetValue*", "pppdppp", |_, _| Some(errors::FILE_NOT_FOUND)),
    ("RegEnumKeyEx* RegEnumValue*", "pdpppppp", |_, _| Some(errors::NO_MORE_ITEMS)),
    ("RegCreateKey*", "ppp", |_, _| Some(errors::ACCESS_DENIED)),
    ("RegCreateKeyEx*", "ppdpddppp", |_, _| Some(errors::ACCESS_DENIED)),
    ("RegSetValueEx*", "ppddpd", |_, _| Some(errors::ACCESS_DENIED)),
    ("RegCloseKey RegFlushKey FreeSid", "p", zero),
    ("OpenProcessToken", "pdp", |process, [_, _, result, ..]| {
        let token = process.new_object(Object::Other)?;
        process.put_fields(result, "p", &[token])
    }),
    ("OpenThreadToken", "pddp", |process, _| process.set_error(NO_TOKEN, 0)),
    // Whatever is asked, the answer is an empty list or "no".
    ("GetTokenInformation", "pdpdp", |process, [_, _, result, room, needed, ..]| {
        process.put_fields(needed, "d", &[4])?;
        if room < 4 { process.set_error(errors::INSUFFICIENT_BUFFER, 0) } else { process.put_fields(result, "d", &[]) }
    }),
    ("AllocateAndInitializeSid", "pbddddddddp", |process, arguments| {
        let (count, identifier) = (arguments[1].min(8), process.allocate(40)?);
        process.put_fields(identifier, "bbwd dddddddd", &[&[1, count, 0, 0], &arguments[2..10]].concat())?;
        process.copy(identifier + 2, arguments[0], 6)?;
        process.put_fields(arguments[10], "p", &[identifier])
    }),
    ("OpenSCManager*", "ppd", |process, _| process.set_error(errors::ACCESS_DENIED, 0)),
    ("DeviceIoControl", "pdpdpdpp", |process, _| process.set_error(errors::INVALID_HANDLE, 0)),
    ("CheckTokenMembership", "ppp", |process, [_, _, result, ..]| process.put_fields(result, "d", &[])),
    ("LookupPrivilegeValue*", "ppp", |process, [_, _, result, ..]| process.put_fields(result, "dd", &[])),
    ("AdjustTokenPrivileges", "pdpdpp", |process, _| process.set_error(NOT_ALL_ASSIGNED, 1)),
    ("InitializeSecurityDescriptor", "pd", one),
    ("SetSecurityDescriptorDacl", "pdpd", one),
];

const NO_TOKEN: u64 = 1008;
const NOT_ALL_ASSIGNED: u64 = 1300;

impl Process {
    fn message_box(&mut self, text: u64, caption: u64, kind: u64) -> Option<u64> {
        let (text, caption) = (self.text(text)?, self.text(caption)?);
        self.show_message(&text, &caption, kind)
    }

    /// The message goes to standard output, and the user presses the first button.
    pub(super) fn show_message(&mut self, text: &str, caption: &str, kind: u64) -> Option<u64> {
        self.windows.has_addressed_user = true;
        if self.windows.stops_at_messages {
            return self.fail(format!("it shows the message {:?}", text.chars().take(300).collect::<String>()));
        }
        _ = self.files.write(1, format!("[{caption}] {text}\n").as_bytes());
        Some([1, 1, 3, 6, 6, 4, 2].get(kind as usize & 15).copied().unwrap_or(1))
    }

    /// Gives its data entry, in its first language.
    fn find_resource(&mut self, kind: u64, name: u64) -> Option<u64> {
        let found =
            self.directory(self.windows.modules[0].base, pe::IMAGE_DIRECTORY_ENTRY_RESOURCE).and_then(|(root, _)| {
                let keys = [Some(kind), Some(name), None];
                keys.into_iter().try_fold(root, |directory, key| self.resource_entry(root, directory, key))
            });
        found.or_else(|| self.set_error(errors::RESOURCE_NOT_FOUND, 0))
    }

    fn resource_entry(&mut self, root: u64, directory: u64, key: Option<u64>) -> Option<u64> {
        let wanted = match key {
            Some(text @ 0x1_0000..) => self.text(text)?.to_uppercase(),
            _ => format!("#{}", key.unwrap_or(0)),
        };
        let [named, numbered] = self.get_fields(directory + 12, "ww")?;
        (0..named + numbered).find_map(|index| {
            let [name, target] = self.get_fields(directory + 16 + 8 * index, "dd")?;
            let name =
                if name & HIGH_BIT == 0 { format!("#{name}") } else { self.prefixed_text(root + name % HIGH_BIT)? };
            (key.is_none() || name.to_uppercase() == wanted).then_some(root + target % HIGH_BIT)
        })
    }

    fn prefixed_text(&mut self, address: u64) -> Option<String> {
        let count = self.load(address, 2)?;
        Some(String::from_utf16_lossy(&self.get_units(address + 2, Some(count), true)?))
    }

    /// Strings are kept sixteen to a resource.
    fn string_resource(&mut self, id: u64) -> Option<String> {
        let entry = self.find_resource(STRING_TABLE, id / 16 + 1).filter(|&entry| entry != 0)?;
        let first = self.windows.modules[0].base + self.dword(entry)?;
        let address = (0..id % 16).try_fold(first, |address, _| Some(address + 2 + 2 * self.load(address, 2)?))?;
        self.prefixed_text(address)
    }
}
