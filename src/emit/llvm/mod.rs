//! LLVM IR that compiles alone and promises nothing that machine code does not.
//!
//! No operation in it can give poison: there is no `nsw`, `nuw`, `exact` or `inbounds`, and shift counts are bounded.

mod absorbed;
mod body;
mod floats;
mod names;
mod pointers;
#[cfg(test)]
mod tests;

use crate::ir::{Function, Module, Object, Scalar, Storage};
use names::{Names, escaped};
use std::collections::{BTreeMap, BTreeSet};

/// With `opaque_projections`, each part of an operation that has several results is read by a call.
pub fn file(module: &Module, opaque_projections: bool) -> String {
    let names = Names::of_module(module);
    let (mut variables, mut definitions) = (String::new(), Vec::new());
    let (mut externals, mut written) = (BTreeMap::new(), BTreeSet::new());
    for (function, names) in module.functions.iter().zip(&names) {
        let declared = &function.declarations;
        let (code, needed) = body::write(function, names, opaque_projections);
        externals.extend(needed);
        for (object, name) in declared.objects.iter().zip(&names.objects) {
            let kind = match object.storage {
                Storage::Global { writable: true, .. } => "global",
                Storage::Global { writable: false, .. } => "internal constant",
                Storage::Thread { .. } => "thread_local global",
                Storage::External { .. } => {
                    externals.entry(name.clone()).or_insert_with(|| format!("{name} = external global i8"));
                    continue;
                }
                Storage::Local { .. } => continue,
            };
            if written.insert(name) {
                variables += &format!("{name} = {kind} {}, align 16\n", initial_value(function, object, names));
            }
        }
        let parameters = declared.parameters.iter().zip(&names.parameters);
        let parameters = list(parameters.enumerate().filter_map(|(index, (parameter, name))| match parameter.scalar {
            scalar if scalar.is_in_vector() => Some(format!("{} %float.{index}", parameter_type(scalar)?)),
            scalar => Some(format!("{} {name}", type_of(scalar))),
        }));
        let (result, name) = (result_type(&declared.results()), &names.function);
        definitions.push(format!("define {result} {name}({parameters}) null_pointer_is_valid {{\n{code}}}\n"));
    }
    names.iter().for_each(|names| _ = externals.remove(&names.function));
    let weak = super::symbols::weak(module);
    for (function, names) in module.functions.iter().zip(&names) {
        let declared = &function.declarations;
        let objects = declared.objects.iter().map(|object| &object.name).zip(&names.objects);
        for (symbol, name) in objects.chain(declared.callees.iter().map(|callee| &callee.name).zip(&names.callees)) {
            let Some(line) =
                externals.get_mut(name).filter(|line| !line.contains("extern_weak") && !line.contains(" ; "))
            else {
                continue;
            };
            if weak.contains(symbol.as_str()) {
                *line = line.replacen("declare", "declare extern_weak", 1).replacen("= external", "= extern_weak", 1);
            }
            line.extend(crate::demangle::declaration(symbol).map(|text| format!(" ; {text}")));
        }
    }
    let first = &module.functions[0].declarations;
    let layout = if first.pointer_width == 32 { "target datalayout = \"e-p:32:32\"\n" } else { "" };
    let sections = [
        format!("; Recovered by unvirt from {:#x}.\n{layout}", first.address),
        variables,
        definitions.join("\n"),
        externals.into_values().map(|line| line + "\n").collect(),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn type_of(scalar: Scalar) -> String {
    match scalar {
        Scalar::Integer { width, .. } => format!("i{width}"),
        Scalar::Half { .. } => "i64".into(),
        Scalar::Pointer => "ptr".into(),
        Scalar::Float { width } => if width == 32 { "float" } else { "double" }.into(),
    }
}

const VECTOR: &str = "<2 x i64>";

/// The low half of a vector stands for all of it.
fn parameter_type(scalar: Scalar) -> Option<String> {
    match scalar {
        Scalar::Half { is_high } => (!is_high).then(|| VECTOR.into()),
        _ => Some(type_of(scalar)),
    }
}

/// The attribute by which C passes an integer narrower than `int`, with a space after it.
fn extension(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::Integer { width: ..32, signed: true } => "signext ",
        Scalar::Integer { width: ..32, signed: false } => "zeroext ",
        _ => "",
    }
}

fn result_type(results: &[Scalar]) -> String {
    match *results {
        [] => "void".into(),
        [only] => format!("{}{}", extension(only), type_of(only)),
        _ if results == Scalar::VECTOR => VECTOR.into(),
        _ if results == Scalar::LONG_DOUBLE => "x86_fp80".into(),
        _ => format!("{{ {} }}", list(results.iter().map(|&scalar| type_of(scalar)))),
    }
}

/// The type and value: bytes, pointers and zero fill, in a packed structure if there is more than one run.
fn initial_value(function: &Function, object: &Object, names: &Names) -> String {
    let run = |from: u64, to: u64| {
        let stored = &object.bytes[(from as usize).min(object.bytes.len())..to.min(object.bytes.len() as u64) as usize];
        let zeros = to - from - stored.len() as u64;
        // A short fill, such as the end of a string, reads better as part of the bytes.
        let (shown, zeros) = if zeros <= 16 && !stored.is_empty() { (zeros as usize, 0) } else { (0, zeros) };
        let text = format!("c\"{}{}\"", escaped(stored), "\\00".repeat(shown));
        let runs = [((stored.len() + shown) as u64, text), (zeros, "zeroinitializer".into())];
        runs.into_iter().filter(|&(length, _)| length > 0).map(|(length, value)| (format!("[{length} x i8]"), value))
    };
    let (mut fields, mut next, mut pointers) = (Vec::new(), 0, object.pointers.clone());
    pointers.sort_unstable();
    for (position, target, offset) in pointers {
        if position >= next {
            fields.extend(run(next, position));
            let target = &names.objects[target.0];
            let inside = format!("getelementptr (i8, ptr {target}, i64 {})", offset as i64);
            fields.push(("ptr".into(), if offset == 0 { target.clone() } else { inside }));
            next = position + u64::from(function.declarations.pointer_width / 8);
        }
    }
    fields.extend(run(next, object.size));
    match &fields[..] {
        [(kind, value)] => format!("{kind} {value}"),
        _ => {
            let kinds = list(fields.iter().map(|(kind, _)| kind.clone()));
            format!("<{{ {kinds} }}> <{{ {} }}>", list(fields.iter().map(|(kind, value)| format!("{kind} {value}"))))
        }
    }
}
