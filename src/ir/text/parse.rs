//! Reads the text form in two sweeps: first every definition, so that uses may come before them.

use super::OPERATIONS;
use super::tokens::{Line, Name};
use crate::Error;
use crate::ir::{
    Block, BlockId, Callee, CalleeId, Declarations, Exit, Function, Instruction, InstructionId, Kind, Module, Object,
    ObjectId, Operand, Parameter, Scalar, Storage, Target, mask, verify,
};
use crate::ir::{CryptoOp, FloatOp, Intrinsic, Op};
use rustc_hash::FxHashMap;

const EXITS: [&str; 6] = ["jump", "branch", "switch", "return", "trap", "unresolved"];

/// Parses and verifies the functions of a module. Instructions are numbered in the order written.
pub fn parse_module(text: &str) -> Result<Module, Error> {
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..).map(|(text, number)| Line::new(number, text));
    let lines: Vec<Line> = lines.filter(|line| !line.is_finished()).collect();
    let is_signature = |mut line: Line| line.eat("function") && line.at("@");
    let mut texts = lines.chunk_by(|_, &next| !is_signature(next));
    let first = texts.next().unwrap_or_default();
    let module = Module { functions: [first].into_iter().chain(texts).map(function).collect::<Result<_, _>>()? };
    module.verify_links()?;
    Ok(module)
}

/// The first function of a text.
#[cfg(test)]
pub fn parse(text: &str) -> Result<Function, Error> {
    Ok(parse_module(text)?.functions.swap_remove(0))
}

fn function(lines: &[Line]) -> Result<Function, Error> {
    let mut lines = lines.iter().copied();
    let mut last = lines.next().unwrap_or(Line::new(1, ""));
    let mut parser = Parser::from_signature(&mut last)?;
    let mut later = Vec::new();
    for mut line in lines {
        later.extend(parser.define(&mut line)?.map(|item| (item, line)));
        last = line;
    }
    if parser.is_open || parser.function.blocks.is_empty() {
        return Err(last.error("expected a block that ends in an exit, such as `return`"));
    }
    later.into_iter().try_for_each(|(item, mut line)| parser.fill(item, &mut line))?;
    verify(&parser.function)?;
    Ok(parser.function)
}

/// What the second sweep finds in the rest of a line.
enum Item {
    Pointer(ObjectId),
    Instruction(InstructionId),
    Exit(BlockId),
}

#[derive(Clone, Copy)]
enum Global {
    Object(ObjectId),
    Callee(CalleeId),
}

struct Parser<'a> {
    function: Function,
    values: FxHashMap<Name, Operand>,
    globals: FxHashMap<Name, Global>,
    labels: FxHashMap<&'a str, BlockId>,
    /// The last block has no exit yet.
    is_open: bool,
}

fn declare<K: Eq + std::hash::Hash, V>(
    table: &mut FxHashMap<K, V>,
    key: K,
    value: V,
    line: &Line,
) -> Result<(), Error> {
    table.insert(key, value).map_or(Ok(()), |_| Err(line.error("this name is already defined")))
}

fn width_after(word: &str, letter: char) -> Option<u8> {
    word.strip_prefix(letter)?.parse().ok().filter(|width| (1..=64).contains(width))
}

fn scalar(line: &mut Line) -> Result<Scalar, Error> {
    line.word("a type such as u32, s64 or ptr", |word| {
        let integer = |letter, signed| width_after(word, letter).map(|width| Scalar::Integer { width, signed });
        let float =
            width_after(word, 'f').filter(|width| matches!(width, 32 | 64)).map(|width| Scalar::Float { width });
        let named =
            named_in(&[(Scalar::Pointer, "ptr"), (Scalar::VECTOR[0], "low"), (Scalar::VECTOR[1], "high")], word);
        named.or(float).or(integer('u', false)).or(integer('s', true))
    })
}

fn named_in<T: Copy>(table: &[(T, &str)], word: &str) -> Option<T> {
    table.iter().find(|(_, name)| *name == word).map(|&(entry, _)| entry)
}

fn constant(line: &mut Line, width: u8) -> Result<u64, Error> {
    let (start, number) = (*line, line.signed_number()?);
    let fits = (-(1i128 << (width - 1))..1 << width).contains(&number);
    if fits { Ok(number as u64 & mask(width)) } else { Err(start.error(format!("this does not fit in {width} bits"))) }
}

impl<'a> Parser<'a> {
    fn from_signature(line: &mut Line) -> Result<Parser<'a>, Error> {
        let mut values = FxHashMap::default();
        line.expect("function")?;
        let name = line.name("@")?.text();
        let parameters = line.arguments(|line| {
            let (name, index) = (line.name("%")?, values.len());
            declare(&mut values, name.clone(), Operand::Parameter(index), line)?;
            line.expect(":")?;
            Ok(Parameter { name: name.text(), scalar: scalar(line)? })
        })?;
        let result = line.eat("->").then(|| scalar(line)).transpose()?;
        let address = if line.eat("at") { line.number()? } else { 0 };
        let bits = |word: &str| word.parse().ok().filter(|bits| matches!(bits, 32 | 64));
        let pointer_width = if line.eat("bits") { line.word("32 or 64", bits)? } else { 64 };
        line.finish()?;
        let (objects, callees) = (Vec::new(), Vec::new());
        let declarations = Declarations { name, address, pointer_width, parameters, result, objects, callees };
        let function = Function { declarations, instructions: Vec::new(), blocks: Vec::new() };
        Ok(Parser { function, values, globals: <_>::default(), labels: <_>::default(), is_open: false })
    }

    fn define(&mut self, line: &mut Line<'a>) -> Result<Option<Item>, Error> {
        let (mut after, blocks) = (*line, &mut self.function.blocks);
        let word = after.word("a word", Some)?;
        if !word.is_empty() && after.eat(":") {
            if std::mem::replace(&mut self.is_open, true) {
                return Err(line.error("the block before this one has no exit"));
            }
            declare(&mut self.labels, word, BlockId(blocks.len()), line)?;
            blocks.push(Block { instructions: Vec::new(), exit: Exit::Trap, origin: 0 });
            return after.finish().map(|_| None);
        }
        let Some(last) = blocks.len().checked_sub(1) else { return self.declaration(line) };
        if !self.is_open {
            return Err(line.error("expected a label"));
        }
        if EXITS.contains(&word) {
            self.is_open = false;
            return Ok(Some(Item::Exit(BlockId(last))));
        }
        let (id, mut width) = (InstructionId(self.function.instructions.len()), 0);
        if line.at("%") {
            declare(&mut self.values, line.name("%")?, Operand::Result(id), line)?;
            if line.eat(":") {
                width = line.word("a type such as i32", |word| width_after(word, 'i'))?;
            }
            line.expect("=")?;
        }
        blocks[last].instructions.push(id);
        self.function.instructions.push(Instruction { kind: Kind::Phi(Vec::new()), width, origin: 0 });
        Ok(Some(Item::Instruction(id)))
    }

    fn declaration(&mut self, line: &mut Line) -> Result<Option<Item>, Error> {
        let objects = &mut self.function.declarations.objects;
        let (start, word) = (*line, line.word("a word", Some)?);
        match (word, objects.len().checked_sub(1)) {
            ("pointer", Some(last)) => return Ok(Some(Item::Pointer(ObjectId(last)))),
            ("bytes", Some(last)) => {
                let at = *line;
                for byte in line.string()?.split_whitespace() {
                    objects[last].bytes.push(u8::from_str_radix(byte, 16).map_err(|_| at.error("expected hex bytes"))?);
                }
            }
            ("global" | "constant" | "external" | "local" | "thread", _) => self.object(word, line)?,
            ("import" | "internal" | "indirect" | "intrinsic", _) => self.callee(word, line)?,
            _ => return Err(start.error("expected a declaration or a label")),
        }
        line.finish().map(|_| None)
    }

    fn object(&mut self, kind: &str, line: &mut Line) -> Result<(), Error> {
        let (name, objects) = (line.name("@")?, &mut self.function.declarations.objects);
        declare(&mut self.globals, name.clone(), Global::Object(ObjectId(objects.len())), line)?;
        line.expect("[")?;
        let size = line.number()?;
        line.expect("]")?;
        line.expect("at")?;
        let storage = match (kind, constant(line, 64)?) {
            ("external", address) => Storage::External { address },
            ("local", offset) => Storage::Local { offset: offset as i64 },
            ("thread", offset) => Storage::Thread { offset: offset as i64 },
            (_, address) => Storage::Global { address, writable: kind == "global" },
        };
        objects.push(Object { name: name.text(), storage, size, bytes: Vec::new(), pointers: Vec::new() });
        Ok(())
    }

    fn callee(&mut self, kind: &str, line: &mut Line) -> Result<(), Error> {
        let intrinsic = (kind == "intrinsic").then(|| line.word("an intrinsic", Intrinsic::named));
        let (intrinsic, name) = (intrinsic.transpose()?, line.name("@")?);
        let callees = &mut self.function.declarations.callees;
        declare(&mut self.globals, name.clone(), Global::Callee(CalleeId(callees.len())), line)?;
        let listed = line.arguments(|line| if line.eat("...") { Ok(None) } else { scalar(line).map(Some) })?;
        let (variadic, parameters) = (listed.contains(&None), listed.into_iter().flatten().collect());
        let results = if line.eat("->") { line.list(scalar)? } else { Vec::new() };
        let target = match (kind, intrinsic) {
            (_, Some(intrinsic)) => Target::Intrinsic(intrinsic),
            ("import", _) => Target::Import,
            ("indirect", _) => Target::Indirect,
            _ => Target::Internal { address: line.expect("at").and_then(|()| line.number())? },
        };
        callees.push(Callee { name: name.text(), target, parameters, variadic, results, passing: Default::default() });
        Ok(())
    }

    fn fill(&mut self, item: Item, line: &mut Line) -> Result<(), Error> {
        match item {
            Item::Pointer(object) => {
                let position = line.number()?;
                line.expect(",")?;
                let target = self.object_named(line)?;
                line.expect(",")?;
                self.function.declarations.objects[object.0].pointers.push((position, target, constant(line, 64)?));
                line.finish()?;
            }
            Item::Instruction(id) => {
                // An untyped constant takes its width from the rest of the instruction, so read it twice.
                let width = self.function.instructions[id.0].width;
                let draft = Instruction { kind: self.kind(&mut { *line }, |_| Some(64))?, width, origin: 0 };
                let kind = self.kind(line, |position| self.function.implied_width(&draft, position))?;
                self.function.instructions[id.0] = Instruction { kind, width, origin: line.finish()? };
            }
            Item::Exit(id) => {
                self.function.blocks[id.0].exit = self.exit(line)?;
                self.function.blocks[id.0].origin = line.finish()?;
            }
        }
        Ok(())
    }

    fn object_named(&self, line: &mut Line) -> Result<ObjectId, Error> {
        match (*line, self.globals.get(&line.name("@")?)) {
            (_, Some(&Global::Object(id))) => Ok(id),
            (start, _) => Err(start.error("no object has this name")),
        }
    }

    fn label(&self, line: &mut Line) -> Result<BlockId, Error> {
        line.word("the label of a block", |word| self.labels.get(word).copied())
    }

    fn operand(&self, line: &mut Line, implied: Option<u8>) -> Result<Operand, Error> {
        let start = *line;
        if line.at("@") {
            return self.object_named(line).map(Operand::Object);
        }
        if line.at("%") {
            return self.values.get(&line.name("%")?).copied().ok_or_else(|| start.error("no value has this name"));
        }
        let width = line.word("a type", |word| width_after(word, 'i')).ok().or(implied).filter(|&width| width > 0);
        let width = width.ok_or_else(|| start.error("expected a value, or a constant with its type, as in `i32 5`"))?;
        Ok(Operand::Constant { bits: constant(line, width)?, width })
    }

    fn kind(&self, line: &mut Line, implied: impl Fn(usize) -> Option<u8>) -> Result<Kind, Error> {
        let mut positions = 0..;
        let mut operand = |line: &mut Line| self.operand(line, positions.next().and_then(&implied));
        let (start, word) = (*line, line.word("a word", Some)?);
        Ok(match word {
            "phi" => Kind::Phi(line.list(|line| pair(line, |line| self.label(line), &mut operand))?),
            "load" => Kind::Load { address: operand(line)? },
            "store" => Kind::Store { address: operand(line)?, value: line.expect(",").and_then(|()| operand(line))? },
            "call" => match (*line, self.globals.get(&line.name("@")?)) {
                (_, Some(&Global::Callee(callee))) => Kind::Call { callee, arguments: line.arguments(operand)? },
                (name, _) => return Err(name.error("no callee has this name")),
            },
            "project" => {
                let Operand::Result(call) = operand(line)? else { return Err(start.error("only a call has parts")) };
                line.expect(",")?;
                Kind::Project { call, index: line.word("an index", |word| word.parse().ok())? }
            }
            _ => {
                let crypto = CryptoOp::ALL.into_iter().find(|op| op.name() == word).map(Op::Crypto);
                let op = named_in(&OPERATIONS, word).or(crypto).or(FloatOp::named(word).map(Op::Float));
                let op = op.ok_or_else(|| start.error("expected an operation"))?;
                Kind::Pure(op, line.list(operand)?)
            }
        })
    }

    fn exit(&self, line: &mut Line) -> Result<Exit<Operand, BlockId>, Error> {
        let next_label = |line: &mut Line| line.expect(",").and_then(|()| self.label(line));
        Ok(match line.word("an exit", Some)? {
            "jump" => Exit::Jump(self.label(line)?),
            "branch" => {
                let condition = self.operand(line, Some(1))?;
                Exit::Branch { condition, taken: next_label(line)?, not_taken: next_label(line)? }
            }
            "switch" => {
                let (value, mut cases, mut default) = (self.operand(line, None)?, Vec::new(), None);
                let width = self.function.width(value).max(1);
                let case = |line: &mut Line| (!line.eat("default")).then(|| constant(line, width)).transpose();
                while default.is_none() && line.eat(",") {
                    match pair(line, case, |line| self.label(line))? {
                        (Some(case), target) => cases.push((case, target)),
                        (None, target) => default = Some(target),
                    }
                }
                Exit::Switch { value, cases, default }
            }
            "return" if line.is_finished() => Exit::Return(None),
            "return" => {
                let width = self.function.declarations.exit_width(&Exit::<(), ()>::Return(None));
                Exit::Return(Some(self.operand(line, width)?))
            }
            "trap" => Exit::Trap,
            _ => Exit::Unresolved { address: line.number()?, cause: line.expect(",").and_then(|()| line.string())? },
        })
    }
}

/// `[key: value]`.
fn pair<'a, K, V>(
    line: &mut Line<'a>,
    key: impl FnOnce(&mut Line<'a>) -> Result<K, Error>,
    value: impl FnOnce(&mut Line<'a>) -> Result<V, Error>,
) -> Result<(K, V), Error> {
    line.expect("[")?;
    let key = key(line)?;
    line.expect(":")?;
    let value = value(line)?;
    line.expect("]")?;
    Ok((key, value))
}
