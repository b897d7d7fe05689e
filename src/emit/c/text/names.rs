//! Distinct, valid C identifiers for things that a binary or a user named.

use crate::emit::c::callee::is_recursive;
use crate::ir::{Declarations, Storage, Target};
use crate::types::Types;
use rustc_hash::FxHashMap;

/// The keywords of C23 and of GNU C, and what the compiler or the included headers define.
const RESERVED: &str = "alignas alignof asm auto bool break case char const constexpr continue default do double else \
    enum extern false float for goto if inline int long nullptr register restrict return short signed sizeof static \
    static_assert struct switch thread_local true typedef typeof typeof_unqual union unsigned void volatile while \
    _Alignas _Alignof _Atomic _BitInt _Bool _Complex _Generic _Imaginary _Noreturn _Pragma _Static_assert \
    _Thread_local __asm __const __inline __int128 __restrict __signed __thread __typeof __volatile __linux __unix \
    __i386 __amd64 __x86_64 linux unix i386 NULL offsetof unreachable size_t ptrdiff_t wchar_t max_align_t nullptr_t";

pub struct Names<'a> {
    pub function: String,
    pub parameters: Vec<String>,
    pub objects: Vec<String>,
    pub callees: Vec<String>,
    types: &'a Types,
    /// How often each spelling was asked for.
    taken: FxHashMap<String, usize>,
}

impl<'a> Names<'a> {
    pub fn new(declared: &Declarations, types: &'a Types) -> Names<'a> {
        let (parameters, objects, callees) = (Vec::new(), Vec::new(), Vec::new());
        let mut names =
            Names { function: String::new(), parameters, objects, callees, types, taken: FxHashMap::default() };
        names.function = names.claim(&declared.name);
        for (index, callee) in declared.callees.iter().enumerate() {
            let name = match callee.target {
                Target::Indirect => String::new(),
                _ if is_recursive(declared, index) => names.function.clone(),
                _ => names.claim(&callee.name),
            };
            names.callees.push(name);
        }
        // What is defined elsewhere chooses before a parameter, which chooses before the rest.
        let is_external = |storage| matches!(storage, Storage::External { .. });
        let externals: Vec<_> = declared
            .objects
            .iter()
            .map(|object| is_external(object.storage).then(|| names.claim(&object.name)))
            .collect();
        names.parameters = declared.parameters.iter().map(|parameter| names.claim(&parameter.name)).collect();
        let objects = externals.into_iter().zip(&declared.objects);
        names.objects = objects.map(|(name, object)| name.unwrap_or_else(|| names.claim(&object.name))).collect();
        names
    }

    pub fn is_free(&self, name: &str) -> bool {
        !self.taken.contains_key(name) && !is_reserved(name) && !self.types.defines(name)
    }

    /// An identifier as near to `wanted` as is free.
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut stem: String = wanted.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        if !stem.starts_with(|c: char| !c.is_ascii_digit()) || stem.starts_with("__builtin_") {
            stem.insert(0, '_');
        }
        let mut name = stem.clone();
        while !self.is_free(&name) {
            name = format!("{stem}_{}", self.taken.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1));
        }
        self.taken.insert(name.clone(), 1);
        name
    }
}

pub fn is_reserved(name: &str) -> bool {
    let has = |starts: &[&str], ends: &[&str]| {
        starts.iter().any(|start| name.starts_with(start)) && ends.iter().any(|end| name.ends_with(end))
    };
    RESERVED.split(' ').any(|word| word == name)
        || has(&["int", "uint", "__int", "__uint"], &["_t"])
        || has(
            &["INT", "UINT", "SIZE_", "PTRDIFF_", "WCHAR_", "WINT_", "SIG_ATOMIC_"],
            &["_MIN", "_MAX", "_WIDTH", "_C"],
        )
        || has(&["__"], &["__"])
        || has(&["unaligned_"], &["16", "32", "64"])
}

/// What ties the identifier `name` to `symbol`, if they differ. The assembler reads it, so only plain symbols get one.
pub fn link(name: &str, symbol: &str) -> String {
    let is_plain = symbol.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '$'))
        && symbol.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if name != symbol && is_plain { format!(" __asm__(\"{symbol}\")") } else { String::new() }
}
