//! Everything in a result that can carry a note, and its key.
//!
//! A key is a name of the text IR, or `b2.exit` for the end of a block. What belongs to the second function of a
//! result has `1:` in front, and so on. Functions and globals belong to none.

use crate::ir::{BlockId, CalleeId, Function, InstructionId, ObjectId, Operand, Printer, Storage, Target};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thing {
    Parameter(usize),
    Instruction(InstructionId),
    Block(BlockId),
    Exit(BlockId),
    /// On the stack, at this offset.
    Local(i64),
    /// A function or a variable of the file, at this address.
    Global(u64),
    /// Defined elsewhere, so its name is what links it.
    Foreign,
}

pub struct Subject {
    pub key: String,
    pub thing: Thing,
    /// The index of the function that it belongs to.
    pub owner: Option<usize>,
    /// What the file or the signature calls it. Instructions and blocks have only numbers.
    pub declared_name: Option<String>,
    pub line: String,
}

#[derive(Default)]
pub struct Subjects {
    pub list: Vec<Subject>,
    indexes: FxHashMap<String, usize>,
}

pub fn key_in(function: usize, name: &str) -> String {
    if function == 0 { name.to_owned() } else { format!("{function}:{name}") }
}

/// A key as the IR of its own function spells it.
pub fn local_name(key: &str) -> &str {
    key.split_once(':').filter(|(function, _)| function.parse::<usize>().is_ok()).map_or(key, |(_, name)| name)
}

/// Whether a key names an x86 instruction.
pub fn is_address(key: &str) -> bool {
    key.strip_prefix("0x").is_some_and(|digits| u64::from_str_radix(digits, 16).is_ok())
}

impl Subject {
    /// Why it cannot be renamed, if so.
    pub fn fixed_name(&self) -> Option<&'static str> {
        match self.thing {
            Thing::Foreign => Some("what another module defines keeps its name"),
            Thing::Exit(_) => Some("the end of a block has no name"),
            Thing::Instruction(_) if !self.line.starts_with('%') => Some("this line makes no value"),
            _ => None,
        }
    }
}

impl Subjects {
    pub fn of(functions: &[Function]) -> Subjects {
        let mut subjects = Subjects::default();
        for (index, function) in functions.iter().enumerate() {
            let printer = Printer::new(function);
            subjects.add_declarations(index, function, &printer);
            for (id, block) in function.blocks.iter().enumerate() {
                let mut add = |name: String, thing, line| subjects.add(Some(index), &name, thing, None, line);
                add(format!("b{id}"), Thing::Block(BlockId(id)), format!("b{id}: ... {}", printer.exit(block)));
                for &id in &block.instructions {
                    add(format!("%{}", id.0), Thing::Instruction(id), printer.instruction(id));
                }
                add(format!("b{id}.exit"), Thing::Exit(BlockId(id)), printer.exit(block));
            }
        }
        subjects
    }

    fn add_declarations(&mut self, index: usize, function: &Function, printer: &Printer) {
        let (declared, signature) = (&function.declarations, printer.signature());
        if let Some(own) = super::ssa::names(&signature).next() {
            self.add(None, &signature[own], Thing::Global(declared.address), Some(&declared.name), signature.clone());
        }
        let mut add =
            |owner, name: String, thing, declared| self.add(owner, &name, thing, Some(declared), name.clone());
        for (position, parameter) in declared.parameters.iter().enumerate() {
            add(
                Some(index),
                printer.operand(Operand::Parameter(position)),
                Thing::Parameter(position),
                &parameter.name,
            );
        }
        for (id, object) in declared.objects.iter().enumerate() {
            let (owner, thing) = match object.storage {
                Storage::Local { offset } => (Some(index), Thing::Local(offset)),
                Storage::Global { address, .. } => (None, Thing::Global(address)),
                Storage::Thread { offset } => (None, Thing::Global(offset as u64)),
                Storage::External { .. } => (None, Thing::Foreign),
            };
            add(owner, printer.operand(Operand::Object(ObjectId(id))), thing, &object.name);
        }
        for (id, callee) in declared.callees.iter().enumerate() {
            let thing =
                if let Target::Internal { address } = callee.target { Thing::Global(address) } else { Thing::Foreign };
            add(None, printer.callee(CalleeId(id)).to_owned(), thing, &callee.name);
        }
    }

    fn add(&mut self, owner: Option<usize>, name: &str, thing: Thing, declared_name: Option<&str>, line: String) {
        let key = key_in(owner.unwrap_or(0), name);
        if !self.indexes.contains_key(&key) {
            self.indexes.insert(key.clone(), self.list.len());
            self.list.push(Subject { key, thing, owner, declared_name: declared_name.map(str::to_owned), line });
        }
    }

    pub fn get(&self, key: &str) -> Option<&Subject> {
        self.indexes.get(key).map(|&index| &self.list[index])
    }

    /// What a name stands for in the text of a function.
    pub fn named(&self, function: usize, name: &str) -> Option<&Subject> {
        self.get(&key_in(function, name)).or_else(|| self.get(name).filter(|subject| subject.owner.is_none()))
    }
}
