//! Writes the text form, whole or a line at a time.

use crate::ir::{
    Block, BlockId, Callee, CalleeId, Exit, Function, InstructionId, Kind, Object, Op, Operand, Scalar, Storage,
    Target, signed,
};
use rustc_hash::FxHashMap;
use std::fmt::{self, Write};

/// Where the x86 address starts on a line that leaves room for it.
const ORIGIN_COLUMN: usize = 44;
const BYTES_A_LINE: usize = 32;

/// Names each thing in a function once, and writes its lines without indentation or origins.
pub struct Printer<'a> {
    function: &'a Function,
    parameters: Vec<String>,
    /// Objects, then callees.
    globals: Vec<String>,
}

impl<'a> Printer<'a> {
    pub fn new(function: &'a Function) -> Printer<'a> {
        let declared = &function.declarations;
        let globals = declared.objects.iter().map(|o| &o.name).chain(declared.callees.iter().map(|c| &c.name));
        let parameters = distinct_names('%', declared.parameters.iter().map(|parameter| &parameter.name));
        Printer { function, parameters, globals: distinct_names('@', globals) }
    }

    pub fn signature(&self) -> String {
        let declared = &self.function.declarations;
        let parameters = self.parameters.iter().zip(&declared.parameters);
        let parameters = list(parameters.map(|(name, parameter)| format!("{name}: {}", scalar_name(parameter.scalar))));
        let result = declared.result.map_or(String::new(), |scalar| format!(" -> {}", scalar_name(scalar)));
        format!("function @{}({parameters}){result}", name_text(&declared.name))
    }

    /// Everything before the first block.
    pub fn header(&self) -> String {
        let declared = &self.function.declarations;
        let mut text = format!("{} at {:#x} bits {}\n", self.signature(), declared.address, declared.pointer_width);
        let (objects, callees) = self.globals.split_at(declared.objects.len());
        objects.iter().zip(&declared.objects).for_each(|(name, object)| text += &self.object(name, object));
        callees.iter().zip(&declared.callees).for_each(|(name, callee)| text += &callee_text(name, callee));
        text
    }

    fn object(&self, name: &str, object: &Object) -> String {
        let offset_text = |offset: i64| format!("{}{:#x}", if offset < 0 { "-" } else { "" }, offset.unsigned_abs());
        let place = match object.storage {
            Storage::Global { address, .. } | Storage::External { address } => format!("{address:#x}"),
            Storage::Local { offset } | Storage::Thread { offset } => offset_text(offset),
        };
        let mut text = format!("{} {name}[{}] at {place}\n", object.storage.keyword(), object.size);
        for line in object.bytes.chunks(BYTES_A_LINE) {
            let hex: Vec<_> = line.iter().map(|byte| format!("{byte:02x}")).collect();
            text += &format!("  bytes \"{}\"\n", hex.join(" "));
        }
        for (position, target, offset) in &object.pointers {
            text += &format!("  pointer {position}, {}, {}\n", self.globals[target.0], *offset as i64);
        }
        text
    }

    /// The operand with no type.
    pub fn operand(&self, operand: Operand) -> String {
        match operand {
            Operand::Constant { bits, width } => constant_text(bits, width, false),
            Operand::Parameter(index) => self.parameters[index].clone(),
            Operand::Object(id) => self.globals[id.0].clone(),
            Operand::Result(id) => format!("%{}", id.0),
        }
    }

    pub fn callee(&self, id: CalleeId) -> &str {
        &self.globals[self.function.declarations.objects.len() + id.0]
    }

    fn typed_operand(&self, operand: Operand, implied: Option<u8>, is_mask: bool) -> String {
        match operand {
            Operand::Constant { bits, width } if implied == Some(width) => constant_text(bits, width, is_mask),
            Operand::Constant { bits, width } => format!("i{width} {}", constant_text(bits, width, is_mask)),
            _ => self.operand(operand),
        }
    }

    pub fn instruction(&self, id: InstructionId) -> String {
        let (instruction, declared) = (&self.function.instructions[id.0], &self.function.declarations);
        let is_mask = matches!(instruction.kind, Kind::Pure(Op::And | Op::Or | Op::Xor | Op::Float(_), _));
        let operands = instruction.kind.operands().into_iter().enumerate().map(|(position, operand)| {
            self.typed_operand(operand, self.function.implied_width(instruction, position), is_mask)
        });
        let operands = match &instruction.kind {
            Kind::Phi(inputs) => {
                list(inputs.iter().zip(operands).map(|((from, _), text)| format!("[b{}: {text}]", from.0)))
            }
            Kind::Call { callee, .. } => {
                format!("{}({})", self.callee(*callee), list(operands))
            }
            Kind::Project { index, .. } => format!("{}, {index}", list(operands)),
            _ => list(operands),
        };
        let result = match (instruction.width, &instruction.kind) {
            (0, Kind::Call { callee, .. }) if declared.callees[callee.0].results.len() > 1 => format!("%{} = ", id.0),
            (0, _) => String::new(),
            (width, _) => format!("%{}: i{width} = ", id.0),
        };
        match instruction.kind {
            Kind::Pure(Op::Float(op), _) => format!("{result}{op} {operands}"),
            _ => format!("{result}{} {operands}", instruction.kind.mnemonic()),
        }
    }

    pub fn exit(&self, block: &Block) -> String {
        let value = |&value| self.typed_operand(value, self.function.declarations.exit_width(&block.exit), false);
        match &block.exit {
            Exit::Jump(target) => format!("jump b{}", target.0),
            Exit::Branch { condition, taken, not_taken } => {
                format!("branch {}, b{}, b{}", value(condition), taken.0, not_taken.0)
            }
            Exit::Switch { value: tested, .. } => {
                let cases = self.edges(block).into_iter().map(|(label, target)| format!(", [{label}: b{}]", target.0));
                format!("switch {}{}", value(tested), cases.collect::<String>())
            }
            Exit::Return(Some(result)) => format!("return {}", value(result)),
            Exit::Return(None) => "return".into(),
            Exit::Trap => "trap".into(),
            Exit::Unresolved { address, cause } => format!("unresolved {address:#x}, {}", quoted(cause)),
        }
    }

    /// Each edge with its label: `true`, `false`, a case, `default`, or nothing for a jump.
    pub fn edges(&self, block: &Block) -> Vec<(String, BlockId)> {
        match &block.exit {
            Exit::Branch { taken, not_taken, .. } => vec![("true".into(), *taken), ("false".into(), *not_taken)],
            Exit::Switch { value, cases, default } => {
                let width = self.function.width(*value);
                let cases = cases.iter().map(|&(case, target)| (constant_text(case, width, false), target));
                cases.chain(default.map(|target| ("default".into(), target))).collect()
            }
            exit => exit.edges().into_iter().map(|&target| (String::new(), target)).collect(),
        }
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let printer = Printer::new(self);
        f.write_str(&printer.header())?;
        for (index, block) in self.blocks.iter().enumerate() {
            writeln!(f, "\nb{index}:")?;
            let lines = block.instructions.iter().map(|&id| (printer.instruction(id), self.instructions[id.0].origin));
            for (code, origin) in lines.chain([(printer.exit(block), block.origin)]) {
                match origin {
                    0 => writeln!(f, "  {code}")?,
                    _ => writeln!(f, "  {code:<ORIGIN_COLUMN$} ; {origin:#x}")?,
                }
            }
        }
        Ok(())
    }
}

fn callee_text(name: &str, callee: &Callee) -> String {
    let keyword = callee.target.keyword();
    let (kind, place) = match callee.target {
        Target::Import | Target::Indirect => (keyword.into(), String::new()),
        Target::Internal { address } => (keyword.into(), format!(" at {address:#x}")),
        Target::Intrinsic(intrinsic) => (format!("{keyword} {intrinsic}"), String::new()),
    };
    let parameters =
        list(callee.parameters.iter().map(|&s| scalar_name(s)).chain(callee.variadic.then(|| "...".into())));
    let arrow = if callee.results.is_empty() { "" } else { " -> " };
    let source = crate::demangle::declaration(&callee.name).map_or(String::new(), |text| format!(" ; {text}"));
    format!(
        "{kind} {name}({parameters}){arrow}{}{place}{source}\n",
        list(callee.results.iter().map(|&s| scalar_name(s)))
    )
}

pub fn scalar_name(scalar: Scalar) -> String {
    match scalar {
        Scalar::Integer { width, signed } => format!("{}{width}", if signed { 's' } else { 'u' }),
        Scalar::Pointer => "ptr".into(),
        Scalar::Float { width } => format!("f{width}"),
        Scalar::Half { is_high } => if is_high { "high" } else { "low" }.into(),
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// Small numbers read best in decimal and with a sign; masks and large ones in hexadecimal.
fn constant_text(bits: u64, width: u8, is_mask: bool) -> String {
    match signed(bits, width) {
        small @ -256..0 if width > 16 || (small == -1 && width > 1) => small.to_string(),
        _ if bits < 10 || (bits <= 1000 && !is_mask) => bits.to_string(),
        _ => format!("{bits:#x}"),
    }
}

/// A second thing with the same name is `name#2`.
fn distinct_names<'a>(sigil: char, names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut counts = FxHashMap::<_, u32>::default();
    let named = names.map(|name| match *counts.entry(name).and_modify(|count| *count += 1).or_insert(1) {
        1 => format!("{sigil}{}", name_text(name)),
        count => format!("{sigil}{}#{count}", name_text(name)),
    });
    named.collect()
}

fn name_text(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit()) && name.chars().all(super::tokens::is_word);
    if is_plain { name.into() } else { quoted(name) }
}

/// A JSON string in printable ASCII, so that text from a binary cannot drive a terminal.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for unit in text.encode_utf16() {
        let _ = match u8::try_from(unit) {
            Ok(byte @ (b'"' | b'\\')) => write!(quoted, "\\{}", char::from(byte)),
            Ok(byte @ b' '..=b'~') => quoted.write_char(byte.into()),
            _ => write!(quoted, "\\u{unit:04x}"),
        };
    }
    quoted + "\""
}
