//! Mnemonics as words, since a vector instruction's name says what its lanes are and which older one it extends.

use iced_x86::Mnemonic;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

static SPELLINGS: LazyLock<Vec<String>> =
    LazyLock::new(|| Mnemonic::values().map(|name| format!("{name:?}").to_ascii_lowercase()).collect());

/// In lower case.
pub(super) fn spelling(name: Mnemonic) -> &'static str {
    &SPELLINGS[name as usize]
}

/// `paddb` for `vpaddb`. An instruction that has only a VEX form keeps its name.
pub(super) fn without_vex(name: Mnemonic) -> Mnemonic {
    static NAMED: LazyLock<FxHashMap<&str, Mnemonic>> =
        LazyLock::new(|| Mnemonic::values().map(|name| (spelling(name), name)).collect());
    spelling(name).strip_prefix('v').and_then(|rest| NAMED.get(rest)).copied().unwrap_or(name)
}
