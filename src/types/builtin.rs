//! Type names that need no declaration: the standard ones, Windows', IDA's and Ghidra's.

use super::{Abi, System, Type};

pub fn lookup(name: &str, abi: Abi) -> Option<Type> {
    standard(name, abi).or_else(|| Some(windows(name, abi)?.named(name)))
}

/// The width and sign of a built-in integer type, on 64-bit Linux.
pub fn integer_named(name: &str) -> Option<(u8, bool)> {
    match *lookup(name, Abi { bits: 64, system: System::Linux })?.plain() {
        Type::Integer { width, signed, .. } => Some((width, signed)),
        _ => None,
    }
}

fn standard(name: &str, abi: Abi) -> Option<Type> {
    let unsigned = |width| Type::integer(width, false);
    let signed = |width| Type::integer(width, true);
    let pointer_wide = |name, signed| Type::Integer { name, width: abi.bits, signed };
    Some(match name {
        "uint8_t" | "u8" | "__u8" | "uint8" | "_BYTE" | "_BOOL1" | "byte" | "uchar" | "u_char" => unsigned(8),
        "undefined" | "undefined1" | "uint_least8_t" => unsigned(8),
        "uint16_t" | "u16" | "__u16" | "uint16" | "_WORD" | "_BOOL2" | "word" | "ushort" | "u_short" => unsigned(16),
        "undefined2" | "uint_least16_t" | "char16_t" => unsigned(16),
        "uint32_t" | "u32" | "__u32" | "uint32" | "_DWORD" | "_BOOL4" | "dword" | "uint" | "u_int" => unsigned(32),
        "undefined4" | "uint_least32_t" | "char32_t" | "uid_t" | "gid_t" | "mode_t" | "socklen_t" => unsigned(32),
        "uint64_t" | "u64" | "__u64" | "uint64" | "_QWORD" | "_BOOL8" | "qword" | "ulonglong" => unsigned(64),
        "undefined8" | "uint_least64_t" | "uintmax_t" => unsigned(64),
        "int8_t" | "i8" | "s8" | "__s8" | "int8" | "sbyte" | "int_least8_t" => signed(8),
        "int16_t" | "i16" | "s16" | "__s16" | "int16" | "int_least16_t" => signed(16),
        "int32_t" | "i32" | "s32" | "__s32" | "int32" | "int_least32_t" | "pid_t" => signed(32),
        "int64_t" | "i64" | "s64" | "__s64" | "int64" | "longlong" | "int_least64_t" | "intmax_t" => signed(64),
        "ulong" | "u_long" => unsigned(abi.long_width()),
        "off_t" if abi.system == System::Darwin => signed(64),
        "time_t" if abi.system == System::Windows => signed(64),
        "off_t" | "time_t" | "clock_t" => signed(abi.long_width()),
        "size_t" => pointer_wide("size_t", false),
        "uintptr_t" => pointer_wide("uintptr_t", false),
        "intptr_t" | "ssize_t" => pointer_wide("intptr_t", true),
        "ptrdiff_t" => pointer_wide("ptrdiff_t", true),
        "wchar_t" if abi.system == System::Windows => unsigned(16),
        "wchar_t" => signed(32),
        "bool" => Type::BOOL,
        "__int128_t" | "__uint128_t" | "_OWORD" => Type::Opaque { name: "__int128", size: 16, align: 16 },
        "__m128" | "__m128i" | "__m128d" | "__float128" | "u64x2" => Type::VECTOR,
        "FILE" | "code" | "_UNKNOWN" => Type::Void,
        "pointer" | "va_list" | "__builtin_va_list" => Type::Void.pointer(),
        _ => return None,
    })
}

/// Whether a name is spelt as Windows spells its handles and pointers, such as `HBITMAP` and `LPOVERLAPPED`.
pub fn is_windows_pointer(name: &str) -> bool {
    let is_capitals = name.len() > 3 && !name.contains(|it: char| it.is_ascii_lowercase());
    let is_value = name.starts_with("POINT") || name.ends_with("CLASS") || name.ends_with("TYPE");
    is_capitals && (name.starts_with("LP") || (name.starts_with(['P', 'H']) && !is_value))
}

fn windows(name: &str, abi: Abi) -> Option<Type> {
    let unsigned = |width| Type::integer(width, false);
    let signed = |width| Type::integer(width, true);
    Some(match name {
        "VOID" => Type::Void,
        "CHAR" | "TCHAR" | "_TCHAR" | "CCHAR" => Type::CHAR,
        "BYTE" | "UCHAR" | "BOOLEAN" | "UINT8" => unsigned(8),
        "WORD" | "USHORT" | "WCHAR" | "UINT16" | "ATOM" | "LANGID" | "OLECHAR" => unsigned(16),
        "DWORD" | "UINT" | "ULONG" | "UINT32" | "ULONG32" | "DWORD32" | "ACCESS_MASK" | "REGSAM" | "LCID"
        | "COLORREF" | "ALG_ID" => unsigned(32),
        "QWORD" | "DWORD64" | "DWORDLONG" | "ULONGLONG" | "ULONG64" | "UINT64" => unsigned(64),
        "INT8" => signed(8),
        "SHORT" | "INT16" => signed(16),
        "BOOL" | "INT" | "LONG" | "INT32" | "LONG32" | "HRESULT" | "NTSTATUS" | "LSTATUS" | "HFILE" | "errno_t" => {
            signed(32)
        }
        "LONGLONG" | "LONG64" | "INT64" | "LARGE_INTEGER" => signed(64),
        "SIZE_T" | "UINT_PTR" | "ULONG_PTR" | "DWORD_PTR" | "WPARAM" | "SOCKET" => unsigned(abi.bits),
        "SSIZE_T" | "INT_PTR" | "LONG_PTR" | "LPARAM" | "LRESULT" => signed(abi.bits),
        "FLOAT" => Type::Opaque { name: "float", size: 4, align: 4 },
        "HANDLE" | "HMODULE" | "HINSTANCE" | "HWND" | "HKEY" | "HDC" | "HMENU" | "HICON" | "HLOCAL" | "HGLOBAL" => {
            Type::Void.pointer()
        }
        "FARPROC" => Type::Void.pointer(),
        // `LPDWORD`, `PBYTE`, `LPCWSTR` and so on. There is no second `P`, which bounds the recursion.
        _ => match name.strip_prefix("LP").or_else(|| name.strip_prefix('P'))? {
            "STR" | "TSTR" | "CH" | "SZ" => Type::CHAR,
            "CSTR" | "CTSTR" | "CCH" => Type::CHAR.constant(),
            "WSTR" | "WCH" | "OLESTR" => unsigned(16),
            "CWSTR" | "CWCH" | "COLESTR" => unsigned(16).constant(),
            "VOID" => Type::Void,
            "CVOID" => Type::Void.constant(),
            target if target.starts_with('P') || target.starts_with("LP") => return None,
            target => windows(target, abi)?.named(target),
        }
        .pointer(),
    })
}
