//! Distinct, valid LLVM names for things that a binary or a user named.

use crate::ir::{Function, Storage, Target};
use rustc_hash::FxHashMap;

/// Each name has its sigil. Results are `%vN` and blocks `bN`, numbered as in the text IR.
pub struct Names {
    pub function: String,
    pub parameters: Vec<String>,
    pub objects: Vec<String>,
    pub callees: Vec<String>,
}

impl Names {
    pub fn of(function: &Function) -> Names {
        let declared = &function.declarations;
        let mut scope = Scope::default();
        // What is defined elsewhere must keep its name, so it chooses first.
        let own = scope.shared(&declared.name);
        let callees = declared.callees.iter().map(|callee| match callee.target {
            Target::Internal { address } if address == declared.address => own.clone(),
            Target::Import | Target::Internal { .. } if callee.name == declared.name => {
                scope.distinct('@', &callee.name)
            }
            Target::Import | Target::Internal { .. } => scope.shared(&callee.name),
            Target::Indirect | Target::Intrinsic(_) => String::new(),
        });
        let callees = callees.collect();
        let is_external = |storage| matches!(storage, Storage::External { .. });
        declared
            .objects
            .iter()
            .filter(|object| is_external(object.storage))
            .for_each(|object| drop(scope.shared(&object.name)));
        let parameters = declared.parameters.iter().map(|parameter| scope.distinct('%', &parameter.name)).collect();
        let objects = declared.objects.iter().map(|object| match object.storage {
            Storage::External { .. } => scope.shared(&object.name),
            Storage::Local { .. } => scope.distinct('%', &object.name),
            Storage::Global { .. } | Storage::Thread { .. } => scope.distinct('@', &object.name),
        });
        Names { function: own, parameters, objects: objects.collect(), callees }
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
