//! The blocks of the function, an instruction at a time.

use super::names::{Names, escaped};
use super::pointers::Pointers;
use super::{VECTOR, extension, initial_value, list, parameter_type, result_type, type_of};
use crate::ir::{
    BlockId, Exit, Facts, Function, InstructionId, Intrinsic, Kind, Op, Operand, Scalar, Storage, Target, signed,
};
use std::collections::BTreeMap;

/// Where the x86 address starts on a line that leaves room for it.
const ORIGIN_COLUMN: usize = 52;

pub(super) struct Writer<'a> {
    function: &'a Function,
    names: &'a Names,
    pointers: Pointers<'a>,
    opaque_projections: bool,
    facts: Vec<Facts>,
    /// Each edge's source, for each block.
    predecessors: Vec<Vec<BlockId>>,
    text: String,
    externals: BTreeMap<String, String>,
    /// The name of what is being written, and how many temporaries are named after it.
    subject: (String, usize),
}

/// The text between the braces, and the declarations that it needs, by name.
pub fn write(function: &Function, names: &Names, opaque_projections: bool) -> (String, BTreeMap<String, String>) {
    let mut predecessors = vec![Vec::new(); function.blocks.len()];
    for (from, block) in function.blocks.iter().enumerate() {
        block.exit.edges().into_iter().for_each(|target| predecessors[target.0].push(BlockId(from)));
    }
    let facts = function.instructions.iter().map(|instruction| Facts::unknown(instruction.width.max(1))).collect();
    let (pointers, (text, externals, subject)) = (Pointers::of(function), Default::default());
    let mut writer =
        Writer { function, names, pointers, opaque_projections, facts, predecessors, text, externals, subject };
    let absorbed = super::absorbed::of(function, &writer.pointers);
    for (index, block) in function.blocks.iter().enumerate() {
        writer.text += &format!("{}b{index}:\n", if index == 0 { "" } else { "\n" });
        if index == 0 {
            writer.locals();
        }
        block.instructions.iter().filter(|id| !absorbed[id.0]).for_each(|&id| writer.instruction(id, index));
        writer.exit(BlockId(index));
    }
    (writer.text, writer.externals)
}

/// The template and constraints of its inline assembly.
fn assembly(intrinsic: Intrinsic) -> (&'static str, &'static str) {
    match intrinsic {
        Intrinsic::Cpuid => ("cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"),
        Intrinsic::Rdtsc => ("rdtsc", "={ax},={dx}"),
        Intrinsic::Rdtscp => ("rdtscp", "={ax},={dx},={cx}"),
        Intrinsic::Xgetbv => ("xgetbv", "={ax},={dx},{cx}"),
        Intrinsic::Syscall => ("syscall", "={ax},={cx},={r11},{ax},{di},{si},{dx},{r10},{r8},{r9},~{memory}"),
        Intrinsic::Barrier => ("", "~{memory}"),
        Intrinsic::Pause => ("pause", "~{memory}"),
        Intrinsic::Fence => ("mfence", "~{memory}"),
        Intrinsic::Threw => ("xor $0, $0", "=q"),
        _ => ("int $$0x80", "={ax},{ax},{bx},{cx},{dx},{si},{di},{bp},~{memory}"),
    }
}

impl Writer<'_> {
    fn line(&mut self, code: &str, origin: u64) {
        self.text += &match origin {
            0 => format!("  {code}\n"),
            _ => format!("  {code:<ORIGIN_COLUMN$} ; {origin:#x}\n"),
        };
    }

    pub(super) fn temporary(&mut self, code: String) -> String {
        self.subject.1 += 1;
        let name = format!("{}.{}", self.subject.0, self.subject.1);
        self.line(&format!("{name} = {code}"), 0);
        name
    }

    /// The operand with the type of a parameter or result.
    fn passed(&mut self, operand: Operand, scalar: Scalar) -> String {
        let value = self.value(operand, scalar == Scalar::Pointer);
        match scalar {
            Scalar::Float { width } => self.temporary(format!("bitcast i{width} {value} to {}", type_of(scalar))),
            _ => value,
        }
    }

    /// What `code` gives, as the integer or pointer that values are inside a function.
    fn received(&mut self, code: String, scalar: Scalar) -> String {
        match scalar {
            Scalar::Float { width } => format!("bitcast {} {} to i{width}", type_of(scalar), self.temporary(code)),
            _ => code,
        }
    }

    fn vector(&mut self, [low, high]: [String; 2]) -> String {
        let half = self.temporary(format!("insertelement {VECTOR} zeroinitializer, i64 {low}, i32 0"));
        format!("{VECTOR} {}", self.temporary(format!("insertelement {VECTOR} {half}, i64 {high}, i32 1")))
    }

    fn locals(&mut self) {
        for (index, parameter) in self.function.declarations.parameters.iter().enumerate() {
            if let Scalar::Float { width } = parameter.scalar {
                let name = &self.names.parameters[index];
                self.line(&format!("{name} = bitcast {} %float.{index} to i{width}", type_of(parameter.scalar)), 0);
            }
            if let Scalar::Half { is_high } = parameter.scalar {
                let (name, half) = (&self.names.parameters[index], usize::from(is_high));
                self.line(&format!("{name} = extractelement {VECTOR} %float.{}, i32 {half}", index - half), 0);
            }
        }
        if let Some(second) = self.function.declarations.second_result() {
            self.line(&format!("%second.result = alloca {}", type_of(second)), 0);
        }
        let sets_mode = |it: &crate::ir::Instruction| matches!(it.kind, Kind::Pure(Op::Float(op), _) if super::floats::needs_mode(op));
        if self.function.instructions.iter().any(sets_mode) {
            self.line("%mode.word = alloca i32", 0);
        }
        for (object, name) in self.function.declarations.objects.iter().zip(&self.names.objects) {
            if matches!(object.storage, Storage::Local { .. }) {
                self.line(&format!("{name} = alloca [{} x i8], align 16", object.size), 0);
                // Memory that was never written must read as some value, not as `undef`.
                let fill = match self.function.declarations.pointer_width {
                    _ if !object.bytes.is_empty() => {
                        format!("store {}, ptr {name}", initial_value(self.function, object, self.names))
                    }
                    width => {
                        let size = (format!("i{width}"), object.size.to_string());
                        let arguments = [
                            ("ptr".into(), name.clone()),
                            ("i8".into(), "0".into()),
                            size,
                            ("i1".into(), "false".into()),
                        ];
                        self.call_declared("void", &format!("@llvm.memset.p0.i{width}"), &arguments)
                    }
                };
                self.line(&fill, 0);
            }
        }
    }

    /// A call with typed arguments, to a function that is declared to match.
    pub(super) fn call_declared(&mut self, result: &str, name: &str, arguments: &[(String, String)]) -> String {
        let declaration =
            || format!("declare {result} {name}({})", list(arguments.iter().map(|(kind, _)| kind.clone())));
        self.externals.entry(name.into()).or_insert_with(declaration);
        format!("call {result} {name}({})", list(arguments.iter().map(|(kind, value)| format!("{kind} {value}"))))
    }

    pub(super) fn kind(&self, operand: Operand, is_pointer: bool) -> String {
        if is_pointer { "ptr".into() } else { format!("i{}", self.function.width(operand)) }
    }

    /// The operand as a pointer or an integer; or else the cast that makes it one.
    fn spell(&self, operand: Operand, is_pointer: bool) -> Result<String, String> {
        let text = match operand {
            Operand::Constant { bits: 0, .. } if is_pointer => return Ok("null".into()),
            Operand::Constant { bits, width: 1 } => (bits == 1).to_string(),
            Operand::Constant { bits, width } => signed(bits, width).to_string(),
            Operand::Parameter(index) => self.names.parameters[index].clone(),
            Operand::Object(id) => self.names.objects[id.0].clone(),
            Operand::Result(id) => format!("%v{}", id.0),
        };
        match (self.pointers.is_pointer(operand), is_pointer) {
            (true, false) => Err(format!("ptrtoint ptr {text} to {}", self.kind(operand, false))),
            (false, true) => Err(format!("inttoptr {} {text} to ptr", self.kind(operand, false))),
            _ => Ok(text),
        }
    }

    pub(super) fn value(&mut self, operand: Operand, is_pointer: bool) -> String {
        self.spell(operand, is_pointer).unwrap_or_else(|cast| self.temporary(cast))
    }

    fn typed(&mut self, operand: Operand, is_pointer: bool) -> String {
        format!("{} {}", self.kind(operand, is_pointer), self.value(operand, is_pointer))
    }

    fn facts(&self, operand: Operand) -> Facts {
        match operand {
            Operand::Constant { bits, width } => Facts::constant(bits, width),
            Operand::Result(id) => self.facts[id.0],
            _ => Facts::unknown(self.function.width(operand)),
        }
    }

    fn instruction(&mut self, id: InstructionId, block: usize) {
        let (function, result) = (self.function, Operand::Result(id));
        let (instruction, is_pointer) = (&function.instructions[id.0], self.pointers.is_pointer(result));
        let kind = self.kind(result, is_pointer);
        self.subject = (format!("%v{}", id.0), 0);
        let (code, has_value) = match &instruction.kind {
            Kind::Pure(op, operands) => {
                let facts: Vec<Facts> = operands.iter().map(|&operand| self.facts(operand)).collect();
                self.facts[id.0] = Facts::of(*op, instruction.width, &facts);
                let code = match op {
                    Op::Select => {
                        let condition = self.typed(operands[0], false);
                        format!(
                            "select {condition}, {}",
                            list(operands[1..].iter().map(|&arm| self.typed(arm, is_pointer)))
                        )
                    }
                    _ if op.is_opaque() => self.opaque_operation(*op, instruction.width, operands),
                    _ if is_pointer => self.address(*op, operands),
                    _ if op.is_comparison() => self.comparison(*op, operands),
                    _ => self.arithmetic(*op, instruction.width, operands),
                };
                (code, true)
            }
            Kind::Phi(inputs) => {
                let inputs: BTreeMap<BlockId, Operand> = inputs.iter().copied().collect();
                let entry = |from: &BlockId| {
                    let input =
                        self.spell(inputs[from], is_pointer).unwrap_or_else(|_| format!("%v{}.b{}", id.0, from.0));
                    format!("[ {input}, %b{} ]", from.0)
                };
                (format!("phi {kind} {}", list(self.predecessors[block].iter().map(entry))), true)
            }
            Kind::Load { address } => (format!("load {kind}, {}, align 1", self.typed(*address, true)), true),
            Kind::Store { address, value } => {
                let value = self.typed(*value, self.pointers.is_pointer(*value));
                (format!("store {value}, {}, align 1", self.typed(*address, true)), false)
            }
            Kind::Call { .. } => match (self.call(&instruction.kind), self.results(id)) {
                (code, &[only]) => (self.received(code, only), true),
                (code, results) => (code, !results.is_empty()),
            },
            Kind::Project { call, index } if self.results(*call) == Scalar::LONG_DOUBLE => {
                let bits = self.temporary(format!("bitcast x86_fp80 %v{} to i80", call.0));
                (format!("trunc i80 {} to {kind}", self.temporary(format!("lshr i80 {bits}, {}", 64 * index))), true)
            }
            Kind::Project { call, index } if self.results(*call) == Scalar::VECTOR => {
                (format!("extractelement {VECTOR} %v{}, i32 {index}", call.0), true)
            }
            Kind::Project { call, index } => {
                let (whole, results) = (format!("%v{}", call.0), self.results(*call));
                let aggregate = result_type(results);
                if self.opaque_projections {
                    let parts: Vec<String> = results.iter().map(|&scalar| type_of(scalar)).collect();
                    let name = format!("@unvirt.project.{kind}.of.{}", parts.join("."));
                    (self.call_declared(&kind, &name, &[(aggregate, whole), ("i32".into(), index.to_string())]), true)
                } else {
                    (format!("extractvalue {aggregate} {whole}, {index}"), true)
                }
            }
        };
        self.line(&if has_value { format!("%v{} = {code}", id.0) } else { code }, instruction.origin);
    }

    fn results(&self, call: InstructionId) -> &[Scalar] {
        match self.function.instructions[call.0].kind {
            Kind::Call { callee, .. } => &self.function.declarations.callees[callee.0].results,
            _ => &[],
        }
    }

    fn address(&mut self, op: Op, operands: &[Operand]) -> String {
        let (base, offset) = self.pointers.base_and_offset(op, operands);
        let (base, word) = (self.value(base, true), self.kind(offset, false));
        let (index, size) = self.pointers.stride(offset).filter(|_| op == Op::Add).unwrap_or((offset, 1));
        let index = match (op, self.value(index, false)) {
            (Op::And, mask) => {
                return self.call_declared(
                    "ptr",
                    &format!("@llvm.ptrmask.p0.{word}"),
                    &[("ptr".into(), base), (word, mask)],
                );
            }
            (Op::Sub, index) => self.temporary(format!("sub {word} 0, {index}")),
            (_, index) => index,
        };
        let element = if matches!(size, 1 | 2 | 4 | 8) { format!("i{}", 8 * size) } else { format!("[{size} x i8]") };
        format!("getelementptr {element}, ptr {base}, {word} {index}")
    }

    fn comparison(&mut self, op: Op, operands: &[Operand]) -> String {
        let predicate = format!("{op:?}").to_lowercase();
        let is_pointer = operands.iter().any(|&operand| self.pointers.is_pointer(operand))
            && operands.iter().all(|&operand| self.spell(operand, true).is_ok());
        format!("icmp {predicate} {}, {}", self.typed(operands[0], is_pointer), self.value(operands[1], is_pointer))
    }

    fn arithmetic(&mut self, op: Op, width: u8, operands: &[Operand]) -> String {
        use Op::*;
        let values: Vec<String> = operands.iter().map(|&operand| self.value(operand, false)).collect();
        let (a, b, kind) = (&values[0], &values[values.len() - 1], format!("i{width}"));
        let (name, source) = (format!("{op:?}").to_lowercase(), self.kind(operands[0], false));
        let intrinsic = |writer: &mut Self, name: &str, values: &[&String], flag: Option<&str>| {
            let flag = flag.map(|flag| ("i1".into(), flag.into()));
            let arguments: Vec<_> = values.iter().map(|&value| (kind.clone(), value.clone())).chain(flag).collect();
            writer.call_declared(&kind, &format!("@llvm.{name}.{kind}"), &arguments)
        };
        match op {
            Not => format!("xor {kind} {a}, -1"),
            Neg => format!("sub {kind} 0, {a}"),
            ZExt | SExt => format!("{name} {source} {a} to {kind}"),
            Extract(_) => format!("trunc {source} {a} to {kind}"),
            Shl | LShr | AShr if self.facts(operands[1]).max >= u64::from(width) => {
                let bounded = intrinsic(self, "umin", &[b, &(width - 1).to_string()], None);
                let shift = format!("{name} {kind} {a}, {}", self.temporary(bounded));
                if op == AShr {
                    return shift;
                }
                let (shifted, fits) = (self.temporary(shift), self.temporary(format!("icmp ult {kind} {b}, {width}")));
                format!("select i1 {fits}, {kind} {shifted}, {kind} 0")
            }
            RotL => intrinsic(self, "fshl", &[a, a, b], None),
            RotR => intrinsic(self, "fshr", &[a, a, b], None),
            PopCount => intrinsic(self, "ctpop", &[a], None),
            LeadingZeros => intrinsic(self, "ctlz", &[a], Some("false")),
            TrailingZeros => intrinsic(self, "cttz", &[a], Some("false")),
            ByteSwap if width == 8 => format!("bitcast i8 {a} to i8"),
            ByteSwap => intrinsic(self, "bswap", &[a], None),
            UMulHigh | SMulHigh | UDivWide | SDivWide | URemWide | SRemWide => self.double_width(op, width, &values),
            _ => format!("{name} {kind} {a}, {b}"),
        }
    }

    fn double_width(&mut self, op: Op, width: u8, values: &[String]) -> String {
        let (name, wide) = (format!("{op:?}").to_lowercase(), format!("i{}", 2 * width));
        let cast = if name.starts_with('s') { "sext" } else { "zext" };
        let first = self.temporary(format!("{cast} i{width} {} to {wide}", values[0]));
        let last = self.temporary(format!("{cast} i{width} {} to {wide}", values[values.len() - 1]));
        let result = if let Some(division) = name.strip_suffix("wide") {
            let high = self.temporary(format!("shl {wide} {first}, {width}"));
            let low = self.temporary(format!("zext i{width} {} to {wide}", values[1]));
            let dividend = self.temporary(format!("or {wide} {high}, {low}"));
            format!("{division} {wide} {dividend}, {last}")
        } else {
            format!("lshr {wide} {}, {width}", self.temporary(format!("mul {wide} {first}, {last}")))
        };
        format!("trunc {wide} {} to i{width}", self.temporary(result))
    }

    fn call(&mut self, kind: &Kind) -> String {
        let Kind::Call { callee: id, arguments } = kind else { return String::new() };
        let callee = &self.function.declarations.callees[id.0];
        let skipped = usize::from(callee.target == Target::Indirect);
        let passed = list(arguments.iter().enumerate().skip(skipped).filter_map(|(index, &argument)| {
            let declared = callee.argument_type(index);
            let is_pointer = declared.map_or(self.pointers.is_pointer(argument), |scalar| scalar == Scalar::Pointer);
            let extension = declared.map_or("", extension);
            Some(match declared {
                Some(Scalar::Half { is_high: false }) => return None,
                Some(Scalar::Half { .. }) if index > 0 => {
                    let halves = [arguments[index - 1], argument].map(|half| self.value(half, false));
                    self.vector(halves)
                }
                Some(scalar) => format!("{} {extension}{}", type_of(scalar), self.passed(argument, scalar)),
                None => self.typed(argument, is_pointer),
            })
        }));
        match callee.target {
            Target::Intrinsic(Intrinsic::Allocate) => {
                return format!("alloca i8, {}, align 16", self.typed(arguments[0], false));
            }
            Target::Intrinsic(Intrinsic::SecondResult) => {
                let scalar = callee.parameters[0];
                return format!("store {} {}, ptr %second.result", type_of(scalar), self.passed(arguments[0], scalar));
            }
            Target::Intrinsic(Intrinsic::Atomic(crate::ir::Update::CompareExchange)) => {
                let [address, value, expected] = [0, 1, 2].map(|at| self.typed(arguments[at], at == 0));
                let both = self.temporary(format!("cmpxchg {address}, {expected}, {value} seq_cst seq_cst"));
                return format!("extractvalue {{ {}, i1 }} {both}, 0", self.kind(arguments[1], false));
            }
            Target::Intrinsic(Intrinsic::Atomic(update)) => {
                let name = format!("{update:?}").to_lowercase().replace("exchange", "xchg");
                return format!(
                    "atomicrmw {name} {}, {} seq_cst",
                    self.typed(arguments[0], true),
                    self.typed(arguments[1], false)
                );
            }
            _ => {}
        }
        let parameters = callee.parameters.iter().skip(skipped).filter_map(|&scalar| parameter_type(scalar));
        let parameters = list(parameters.chain(callee.variadic.then(|| "...".into())));
        let (result, name) = (result_type(&callee.results), &self.names.callees[id.0]);
        let target = match callee.target {
            Target::Indirect => self.value(arguments[0], true),
            Target::Intrinsic(opaque @ Intrinsic::Opaque(_)) => {
                let name = format!("@unvirt.{opaque}");
                self.externals.entry(name.clone()).or_insert_with(|| format!("declare {result} {name}({parameters})"));
                name
            }
            Target::Intrinsic(intrinsic) => {
                let (template, constraints) = assembly(intrinsic);
                let constraints = format!(
                    "{}{constraints}",
                    if intrinsic == Intrinsic::Barrier && !arguments.is_empty() { "r," } else { "" }
                );
                format!("asm sideeffect \"{template}\", \"{constraints},~{{dirflag}},~{{fpsr}},~{{flags}}\"")
            }
            Target::Import | Target::Internal { .. } => {
                let twice = if callee.name.contains("setjmp") { " returns_twice" } else { "" };
                self.externals
                    .entry(name.clone())
                    .or_insert_with(|| format!("declare {result} {name}({parameters}){twice}"));
                name.clone()
            }
        };
        let signature = if callee.variadic { format!(" ({parameters})") } else { String::new() };
        format!("call {result}{signature} {target}({passed})")
    }

    /// A phi's input that is of the other type is cast at the end of the block that it comes from.
    fn cast_inputs(&mut self, from: BlockId) {
        let function = self.function;
        let mut targets = function.blocks[from.0].exit.edges();
        targets.sort_unstable();
        targets.dedup();
        for target in targets {
            for &id in &function.blocks[target.0].instructions {
                let Kind::Phi(inputs) = &function.instructions[id.0].kind else { break };
                let is_pointer = self.pointers.is_pointer(Operand::Result(id));
                let input = inputs.iter().find(|(source, _)| *source == from);
                if let Some(Err(cast)) = input.map(|&(_, input)| self.spell(input, is_pointer)) {
                    self.line(&format!("%v{}.b{} = {cast}", id.0, from.0), 0);
                }
            }
        }
    }

    fn exit(&mut self, id: BlockId) {
        let block = &self.function.blocks[id.0];
        self.cast_inputs(id);
        self.subject = (format!("%b{}", id.0), 0);
        let code = match &block.exit {
            Exit::Jump(target) => format!("br label %b{}", target.0),
            Exit::Branch { condition, taken, not_taken } => {
                format!("br {}, label %b{}, label %b{}", self.typed(*condition, false), taken.0, not_taken.0)
            }
            Exit::Switch { value, cases, default } => {
                // With no default, the last case stands in for one.
                let (listed, last) = cases.split_at(cases.len() - usize::from(default.is_none()));
                let default = default.unwrap_or_else(|| last[0].1);
                let mut code = format!("switch {}, label %b{} [\n", self.typed(*value, false), default.0);
                for &(bits, target) in listed {
                    let case = self.typed(Operand::Constant { bits, width: self.function.width(*value) }, false);
                    code += &format!("    {case}, label %b{}\n", target.0);
                }
                code + "  ]"
            }
            Exit::Return(Some(value)) if self.function.declarations.results() == Scalar::LONG_DOUBLE => {
                let significand = self.value(*value, false);
                let exponent = self.temporary("load i16, ptr %second.result".to_owned());
                let [low, high] = [("i64", significand), ("i16", exponent)]
                    .map(|(kind, half)| self.temporary(format!("zext {kind} {half} to i80")));
                let raised = self.temporary(format!("shl i80 {high}, 64"));
                let bits = self.temporary(format!("or i80 {raised}, {low}"));
                format!("ret x86_fp80 {}", self.temporary(format!("bitcast i80 {bits} to x86_fp80")))
            }
            Exit::Return(Some(value)) if self.function.declarations.results() == Scalar::VECTOR => {
                let halves = [self.value(*value, false), self.temporary("load i64, ptr %second.result".to_owned())];
                format!("ret {}", self.vector(halves))
            }
            Exit::Return(Some(value)) if let [first, second] = self.function.declarations.results()[..] => {
                let (both, value) = (result_type(&[first, second]), self.passed(*value, first));
                let half = self.temporary(format!("insertvalue {both} zeroinitializer, {} {value}, 0", type_of(first)));
                let value = self.temporary(format!("load {}, ptr %second.result", type_of(second)));
                format!(
                    "ret {both} {}",
                    self.temporary(format!("insertvalue {both} {half}, {} {value}, 1", type_of(second)))
                )
            }
            Exit::Return(Some(value)) => {
                let scalar = self.function.declarations.result.unwrap_or(Scalar::Pointer);
                format!("ret {} {}", type_of(scalar), self.passed(*value, scalar))
            }
            Exit::Return(None) => "ret void".into(),
            Exit::Trap | Exit::Unresolved { .. } => {
                if let Exit::Unresolved { address, cause } = &block.exit {
                    self.line(&format!("; unresolved at {address:#x}: {}", escaped(cause.as_bytes())), 0);
                }
                let trap = self.call_declared("void", "@llvm.trap", &[]);
                self.line(&trap, 0);
                "unreachable".into()
            }
        };
        self.line(&code, block.origin);
    }
}
