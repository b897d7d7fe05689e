//! The result as plain data, described in `docs/json.md`. The page reads the same document.

use crate::hex::Hex;
use crate::ir::{
    self, CalleeId, Exit, Function, InstructionId, Kind, Module, ObjectId, Operand, Printer, Storage, Target,
};
use crate::{Report, demangle};
use serde::Serialize;

/// The version of [`crate::Lifted::to_json`]'s format. It rises when a field goes or changes its meaning.
pub const JSON_VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Document<'a> {
    version: u32,
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    demangled: Option<String>,
    address: Hex,
    bits: u8,
    complete: bool,
    signature: String,
    header: String,
    parameters: Vec<Parameter<'a>>,
    result: Option<String>,
    objects: Vec<Object<'a>>,
    callees: Vec<Callee<'a>>,
    blocks: Vec<Block<'a>>,
    /// The functions after the first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    functions: Vec<Document<'a>>,
    /// Only the outermost document has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<&'a Report>,
}

#[derive(Serialize)]
struct Parameter<'a> {
    name: &'a str,
    r#type: String,
    operand: String,
}

#[derive(Serialize)]
struct Object<'a> {
    name: &'a str,
    operand: String,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<Hex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
    size: u64,
    bytes: String,
    pointers: Vec<Pointer>,
}

#[derive(Serialize)]
struct Pointer {
    position: u64,
    target: String,
    offset: i64,
}

#[derive(Serialize)]
struct Callee<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    demangled: Option<String>,
    operand: String,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<Hex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<&'a str>,
    parameters: Vec<String>,
    variadic: bool,
    results: Vec<String>,
}

#[derive(Serialize)]
struct Block<'a> {
    id: usize,
    instructions: Vec<Instruction>,
    exit: BlockExit<'a>,
}

#[derive(Serialize)]
struct Instruction {
    id: usize,
    op: &'static str,
    width: u8,
    operands: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<Vec<usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    callee: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    text: String,
    origin: Hex,
}

#[derive(Serialize)]
struct BlockExit<'a> {
    op: &'static str,
    operands: Vec<String>,
    text: String,
    origin: Hex,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'a str>,
    edges: Vec<Edge>,
}

#[derive(Serialize)]
struct Edge {
    label: String,
    to: usize,
}

impl<'a> Document<'a> {
    pub fn new(module: &'a Module, report: &'a Report, complete: bool) -> Document<'a> {
        let mut all = module.functions.iter().map(|function| Document::of_function(module, function));
        let first = all.next().expect("a module is never empty");
        Document { complete, functions: all.collect(), report: Some(report), ..first }
    }

    fn of_function(module: &'a Module, function: &'a Function) -> Document<'a> {
        let printer = &Printer::new(function);
        let declared = &function.declarations;
        let parameters = declared.parameters.iter().enumerate().map(|(index, parameter)| Parameter {
            name: &parameter.name,
            r#type: ir::scalar_name(parameter.scalar),
            operand: printer.operand(Operand::Parameter(index)),
        });
        let callees = declared.callees.iter().enumerate().map(|(id, it)| {
            let defined = module.called(declared, it).filter(|_| module.functions.len() > 1);
            callee(printer, CalleeId(id), it, defined.map(|index| module.functions[index].declarations.name.as_str()))
        });
        let blocks = function.blocks.iter().enumerate().map(|(id, block)| Block {
            id,
            instructions: block.instructions.iter().map(|&id| instruction(function, printer, id)).collect(),
            exit: exit(printer, block),
        });
        Document {
            version: JSON_VERSION,
            name: &declared.name,
            demangled: demangle::declaration(&declared.name),
            address: Hex(declared.address),
            bits: declared.pointer_width,
            complete: !function.blocks.iter().any(|block| matches!(block.exit, Exit::Unresolved { .. })),
            signature: printer.signature(),
            header: printer.header(),
            parameters: parameters.collect(),
            result: declared.result.map(ir::scalar_name),
            objects: declared.objects.iter().enumerate().map(|(id, it)| object(printer, ObjectId(id), it)).collect(),
            callees: callees.collect(),
            blocks: blocks.collect(),
            functions: Vec::new(),
            report: None,
        }
    }
}

fn object<'a>(printer: &Printer, id: ObjectId, object: &'a ir::Object) -> Object<'a> {
    let (address, offset) = match object.storage {
        Storage::Global { address, .. } | Storage::External { address } => (Some(Hex(address)), None),
        Storage::Local { offset } | Storage::Thread { offset } => (None, Some(offset)),
    };
    let pointers = object.pointers.iter().map(|&(position, target, offset)| Pointer {
        position,
        target: printer.operand(Operand::Object(target)),
        offset: offset as i64,
    });
    Object {
        name: &object.name,
        operand: printer.operand(Operand::Object(id)),
        kind: object.storage.keyword(),
        address,
        offset,
        size: object.size,
        bytes: object.bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        pointers: pointers.collect(),
    }
}

fn callee<'a>(printer: &Printer, id: CalleeId, callee: &'a ir::Callee, function: Option<&'a str>) -> Callee<'a> {
    Callee {
        name: &callee.name,
        demangled: demangle::declaration(&callee.name),
        operand: printer.callee(id).into(),
        kind: callee.target.keyword(),
        address: if let Target::Internal { address } = callee.target { Some(Hex(address)) } else { None },
        parameters: callee.parameters.iter().copied().map(ir::scalar_name).collect(),
        function,
        variadic: callee.variadic,
        results: callee.results.iter().copied().map(ir::scalar_name).collect(),
    }
}

fn instruction(function: &Function, printer: &Printer, id: InstructionId) -> Instruction {
    let ir::Instruction { kind, width, origin } = &function.instructions[id.0];
    Instruction {
        id: id.0,
        op: kind.mnemonic(),
        width: *width,
        operands: kind.operands().into_iter().map(|operand| printer.operand(operand)).collect(),
        from: if let Kind::Phi(inputs) = kind { Some(inputs.iter().map(|(from, _)| from.0).collect()) } else { None },
        callee: if let Kind::Call { callee, .. } = kind { Some(printer.callee(*callee).into()) } else { None },
        index: if let Kind::Project { index, .. } = kind { Some(*index) } else { None },
        text: printer.instruction(id),
        origin: Hex(*origin),
    }
}

fn exit<'a>(printer: &Printer, block: &'a ir::Block) -> BlockExit<'a> {
    let (op, cause, origin) = match &block.exit {
        Exit::Jump(_) => ("jump", None, block.origin),
        Exit::Branch { .. } => ("branch", None, block.origin),
        Exit::Switch { .. } => ("switch", None, block.origin),
        Exit::Return(_) => ("return", None, block.origin),
        Exit::Trap => ("trap", None, block.origin),
        Exit::Unresolved { address, cause } => ("unresolved", Some(cause.as_str()), *address),
    };
    BlockExit {
        op,
        operands: block.exit.value().map(|&value| printer.operand(value)).into_iter().collect(),
        text: printer.exit(block),
        origin: Hex(origin),
        cause,
        edges: printer.edges(block).into_iter().map(|(label, target)| Edge { label, to: target.0 }).collect(),
    }
}
