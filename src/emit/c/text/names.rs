//! Distinct, valid C identifiers for things that a binary or a user named.

use crate::emit::c::callee::defined;
use crate::ir::{Callee, Declarations, Module, SharedObject, Storage, Target};
use crate::types::Types;
use rustc_hash::FxHashMap;

/// The keywords of C23 and of GNU C, and what the compiler, the linker or the included headers define.
const RESERVED: &str = "alignas alignof asm auto bool break case char const constexpr continue default do double else \
    enum extern false float for goto if inline int long nullptr register restrict return short signed sizeof static \
    static_assert struct switch thread_local true typedef typeof typeof_unqual union unsigned void volatile while \
    _Alignas _Alignof _Atomic _BitInt _Bool _Complex _Generic _Imaginary _Noreturn _Pragma _Static_assert \
    _Thread_local __asm __const __inline __int128 __restrict __signed __thread __typeof __volatile __linux __unix \
    __i386 __amd64 __x86_64 linux unix i386 NULL offsetof unreachable size_t ptrdiff_t wchar_t max_align_t nullptr_t \
    _GLOBAL_OFFSET_TABLE_ _DYNAMIC";

#[derive(Clone)]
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
    /// The names as each function sees them. Those of file scope are the same in all.
    pub fn of_module(module: &Module, types: &'a Types) -> Vec<Names<'a>> {
        let all = || module.functions.iter().map(|function| &function.declarations);
        let (function, parameters, objects, callees, taken) = Default::default();
        let mut file = Names { function, parameters, objects, callees, types, taken };
        let functions: Vec<String> = all().map(|declared| file.claim_function(declared)).collect();
        let mut outside: Vec<(&Callee, String)> = Vec::new();
        let mut callees = vec![Vec::new(); functions.len()];
        for (declared, names) in all().zip(&mut callees) {
            for callee in &declared.callees {
                names.push(match defined(module, declared, callee) {
                    _ if callee.target == Target::Indirect => String::new(),
                    Some(index) => functions[index].clone(),
                    None if let Some((_, name)) = outside.iter().find(|(other, _)| is_same_function(other, callee)) => {
                        name.clone()
                    }
                    None => outside.push_mut((callee, file.claim_symbol(&callee.name))).1.clone(),
                });
            }
        }
        // What is defined elsewhere chooses before a parameter of the first function, which chooses before the rest.
        let mut globals: FxHashMap<SharedObject, String> = FxHashMap::default();
        // A function whose address is taken goes by one name, if each function that takes it also calls it.
        let function_named = |symbol: &String| {
            let own = all().position(|declared| declared.name == *symbol).map(|index| functions[index].clone());
            let mut takers = all().filter(|declared| declared.objects.iter().any(|object| object.name == *symbol));
            let called = outside.iter().find(|(callee, _)| callee.name == *symbol);
            own.or(called.filter(|(callee, _)| takers.all(|it| it.callees.contains(callee))).map(|it| it.1.clone()))
        };
        let mut name_globals = |file: &mut Names, are_external: bool| {
            for object in all().flat_map(|declared| &declared.objects) {
                let is_external = matches!(object.storage, Storage::External { .. });
                if let Some(identity) = object.identity().filter(|_| is_external == are_external) {
                    let name = function_named(&object.name).filter(|_| is_external);
                    globals.entry(identity).or_insert_with(|| name.unwrap_or_else(|| file.claim_symbol(&object.name)));
                }
            }
        };
        name_globals(&mut file, true);
        let first = &module.functions[0].declarations.parameters;
        let first: Vec<String> = first.iter().map(|parameter| file.claim(&parameter.name)).collect();
        name_globals(&mut file, false);
        first.iter().for_each(|name| _ = file.taken.remove(name));

        let mut scopes = Vec::new();
        for ((declared, function), callees) in all().zip(functions).zip(callees) {
            let mut names = Names { function, callees, ..file.clone() };
            names.parameters = declared.parameters.iter().map(|parameter| names.claim(&parameter.name)).collect();
            for object in &declared.objects {
                let name = object.identity().map_or_else(|| names.claim(&object.name), |it| globals[&it].clone());
                names.objects.push(name);
            }
            scopes.push(names);
        }
        scopes
    }

    pub fn is_free(&self, name: &str) -> bool {
        !self.taken.contains_key(name) && !is_reserved(name) && !self.types.defines(name)
    }

    /// An identifier for a symbol, which reads as its source does.
    fn claim_symbol(&mut self, symbol: &str) -> String {
        self.claim(crate::demangle::identifier(symbol).as_deref().unwrap_or(symbol))
    }

    fn claim_function(&mut self, declared: &Declarations) -> String {
        // No `main` may have a fourth parameter.
        self.claim_symbol(if declared.name == "main" && declared.parameters.len() > 3 {
            "main_"
        } else {
            &declared.name
        })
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

/// How the original passes the arguments does not show in C.
fn is_same_function(a: &Callee, b: &Callee) -> bool {
    (&a.name, a.target, &a.parameters, a.variadic, &a.results)
        == (&b.name, b.target, &b.parameters, b.variadic, &b.results)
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
        || crate::emit::c::floats::is_bit_cast(name)
        || has(&["__"], &["__"])
        || has(&["", "make_"], &["u64x2"])
        || has(&["unaligned_"], &["16", "32", "64"])
}

/// A line that says what a mangled symbol stands for, or nothing.
pub fn source_comment(symbol: &str) -> String {
    crate::demangle::declaration(symbol).map_or(String::new(), |text| format!("// {text}\n"))
}

/// What ties the identifier `name` to `symbol`, if they differ. The assembler reads it, so only plain symbols get one.
pub fn link(name: &str, symbol: &str) -> String {
    let is_plain = symbol.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '$'))
        && symbol.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if name != symbol && is_plain { format!(" __asm__(\"{symbol}\")") } else { String::new() }
}
