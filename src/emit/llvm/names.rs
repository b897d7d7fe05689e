//! Distinct, valid LLVM names for things that a binary or a user named.

use crate::ir::{Module, Storage, Target};
use rustc_hash::FxHashMap;

/// Each name has its sigil. Results are `%vN` and blocks `bN`, numbered as in the text IR.
pub struct Names {
    pub function: String,
    pub parameters: Vec<String>,
    pub objects: Vec<String>,
    pub callees: Vec<String>,
}

impl Names {
    /// The names as each function sees them. Those with `@` are the same in all.
    pub fn of_module(module: &Module) -> Vec<Names> {
        let all = || module.functions.iter().map(|function| &function.declarations);
        let mut file = Scope::default();
        // What is defined elsewhere must keep its name, so it chooses first.
        let functions: Vec<String> = all().map(|declared| file.shared(&declared.name)).collect();
        let mut scopes = Vec::new();
        for (declared, function) in all().zip(&functions) {
            let callees = declared.callees.iter().map(|callee| match module.called(declared, callee) {
                Some(index) => functions[index].clone(),
                None if matches!(callee.target, Target::Indirect | Target::Intrinsic(_)) => String::new(),
                None if all().any(|other| other.name == callee.name) => file.distinct('@', &callee.name),
                None => file.shared(&callee.name),
            });
            let (parameters, objects) = Default::default();
            scopes.push(Names { function: function.clone(), parameters, objects, callees: callees.collect() });
            let externals = declared.objects.iter().filter(|object| matches!(object.storage, Storage::External { .. }));
            externals.for_each(|object| _ = file.shared(&object.name));
        }
        let mut globals = FxHashMap::default();
        for (declared, names) in all().zip(&mut scopes) {
            let mut own = Scope::default();
            names.parameters = declared.parameters.iter().map(|parameter| own.distinct('%', &parameter.name)).collect();
            let objects = declared.objects.iter().map(|object| match object.identity() {
                None => own.distinct('%', &object.name),
                Some(_) if matches!(object.storage, Storage::External { .. }) => file.shared(&object.name),
                Some(identity) => globals.entry(identity).or_insert_with(|| file.distinct('@', &object.name)).clone(),
            });
            names.objects = objects.collect();
        }
        scopes
    }
}

/// How often each spelling was asked for.
#[derive(Default)]
struct Scope(FxHashMap<String, usize>);

impl Scope {
    fn shared(&mut self, name: &str) -> String {
        let spelled = spelled('@', name);
        self.0.entry(spelled.clone()).or_insert(1);
        spelled
    }

    fn distinct(&mut self, sigil: char, name: &str) -> String {
        let mut name = name.to_owned();
        loop {
            match *self.0.entry(spelled(sigil, &name)).and_modify(|count| *count += 1).or_insert(1) {
                1 => return spelled(sigil, &name),
                count => name += &format!(".{count}"),
            }
        }
    }
}

fn spelled(sigil: char, name: &str) -> String {
    let is_numbered =
        |prefix| name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let is_reserved = match sigil {
        '%' => is_numbered('v') || is_numbered('b'),
        _ => name.starts_with("llvm.") || name.starts_with("unvirt."),
    };
    // LLVM allows no zero byte in a name, and drops a leading byte of one.
    let name =
        format!("{}{}", if is_reserved || name.is_empty() { "_" } else { "" }, name.replace(['\0', '\x01'], "_"));
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '$'));
    if is_word && !name.starts_with(|c: char| c.is_ascii_digit()) {
        format!("{sigil}{name}")
    } else {
        format!("{sigil}\"{}\"", escaped(name.as_bytes()))
    }
}

/// The inside of an LLVM string, in printable ASCII.
pub fn escaped(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b' '..=b'~' if !matches!(byte, b'"' | b'\\') => text.push(byte.into()),
            _ => text += &format!("\\{byte:02X}"),
        }
    }
    text
}
