//! Chooses the instructions for a function.
//!
//! Blocks and their instructions are visited last to first, so that every use of a value is seen before its
//! definition. A use may fold the definition into itself, as a branch does with a comparison. A pure instruction whose
//! register no use has asked for is then left out.
//!
//! A value narrower than its register has junk above its own bits, unless an instruction needs it extended. In 32-bit
//! code, a value of 64 bits is *wide*, and takes two registers.

mod addresses;
mod build;
mod calls;
mod conditions;
mod exits;
mod floats;
mod integers;
mod intrinsics;
mod order;
mod wide;
mod x87;

use super::machine::{Body, Instruction, MachineBlock, Step};
use super::places::Location;
use super::{Contract, Platform, Unsupported, unsupported};
use crate::ir::{BlockId, Facts, Function, InstructionId, Kind, Op, Operand, Storage};
use build::Source;
use floats::IN_VECTOR;
use regalloc2::{Block, RegClass, VReg};
use rustc_hash::FxHashMap;

/// Lifting turns a function's own heap blocks into locals that lie deeper than this, where no real stack reaches.
const DEEPEST_LOCAL: i64 = 8 << 20;
/// How many bytes of those blocks a real stack is asked to hold.
const MOST_LODGED: u64 = 64 << 10;

/// The machine blocks of one block of the function.
struct Placed {
    own: Block,
    /// Each distinct successor, with the block that the exit jumps to for it.
    ways: Vec<(BlockId, Block)>,
}

struct Selector<'a> {
    function: &'a Function,
    contract: &'a Contract,
    platform: Platform<'a>,
    bits: u8,
    /// By instruction.
    facts: Vec<Facts>,
    use_counts: Vec<u32>,
    /// By object. One that the code does not name has none.
    locations: Vec<Option<Location>>,
    /// By block.
    placed: Vec<Placed>,
    /// The register of each part of a value that some use has asked for: a half, or one of a call's results.
    names: FxHashMap<(Operand, usize), VReg>,
    /// By virtual register: the one that was found to hold its value.
    aliases: Vec<Option<VReg>>,
    /// Holds the address of [`super::Addressing::Anchored`], once something needs it.
    anchor: Option<VReg>,
    /// What has been chosen for the current instruction, in order.
    chosen: Vec<Instruction>,
    body: Body,
}

pub fn run(function: &Function, contract: &Contract, platform: Platform) -> Result<Body, Unsupported> {
    let mut selector = Selector::new(function, contract, platform)?;
    let order = order::blocks(function);
    selector.place(&order);
    let mut code = vec![Vec::new(); selector.body.blocks.len()];
    for &block in order.iter().rev() {
        selector.block(block, &mut code)?;
    }
    Ok(selector.finish(code))
}

impl<'a> Selector<'a> {
    fn new(function: &'a Function, contract: &'a Contract, platform: Platform<'a>) -> Result<Self, Unsupported> {
        let bits = platform.abi.bits;
        let mut selector = Selector {
            function,
            contract,
            platform,
            bits,
            facts: vec![Facts::unknown(64); function.instructions.len()],
            use_counts: vec![0; function.instructions.len()],
            locations: vec![None; function.declarations.objects.len()],
            placed: Vec::new(),
            names: FxHashMap::default(),
            aliases: Vec::new(),
            anchor: None,
            chosen: Vec::new(),
            body: Body { bits, ..Body::default() },
        };
        for block in &function.blocks {
            for id in &block.instructions {
                let instruction = &function.instructions[id.0];
                instruction.kind.operands().into_iter().try_for_each(|operand| selector.note_use(operand))?;
                selector.facts[id.0] = match &instruction.kind {
                    Kind::Pure(op, operands) => {
                        let known: Vec<Facts> = operands.iter().map(|&operand| selector.facts_of(operand)).collect();
                        Facts::of(*op, instruction.width, &known)
                    }
                    _ => Facts::unknown(instruction.width.max(1)),
                };
            }
            block.exit.value().into_iter().try_for_each(|&operand| selector.note_use(operand))?;
        }
        Ok(selector)
    }

    fn note_use(&mut self, operand: Operand) -> Result<(), Unsupported> {
        match operand {
            Operand::Result(id) => self.use_counts[id.0] += 1,
            Operand::Object(id) if self.locations[id.0].is_none() => {
                let object = &self.function.declarations.objects[id.0];
                let location = match self.platform.locate(object)? {
                    Location::Frame(offset) if offset < -DEEPEST_LOCAL => {
                        Location::Frame(self.lodge(offset, object.size)?)
                    }
                    location => location,
                };
                if let Location::Frame(offset) = location {
                    self.body.locals.push(offset..offset.saturating_add_unsigned(object.size));
                }
                self.locations[id.0] = Some(location);
            }
            _ => {}
        }
        Ok(())
    }

    /// A place under the other locals for one that was a heap block, with the same alignment.
    fn lodge(&self, offset: i64, size: u64) -> Result<i64, Unsupported> {
        let offsets = self.function.declarations.objects.iter().filter_map(|object| match object.storage {
            Storage::Local { offset } if offset >= -DEEPEST_LOCAL => Some(offset),
            _ => None,
        });
        let own_floor = offsets.fold(0, i64::min);
        let floor = self.body.locals.iter().map(|local| local.start).fold(own_floor, i64::min);
        if size.saturating_add(own_floor.abs_diff(floor)) > MOST_LODGED {
            return unsupported("the heap blocks that it allocates are too large to be put on the stack");
        }
        let start = floor - size as i64;
        Ok(start - (start - offset).rem_euclid(16))
    }

    fn facts_of(&self, operand: Operand) -> Facts {
        match operand {
            Operand::Constant { bits, width } => Facts::constant(bits, width),
            Operand::Result(id) => self.facts[id.0],
            _ => Facts::unknown(self.width(operand)),
        }
    }

    fn width(&self, operand: Operand) -> u8 {
        self.function.width(operand)
    }

    fn is_wide(&self, operand: Operand) -> bool {
        self.width(operand) > self.bits
    }

    /// The operation that gives a value, and its operands.
    fn definition(&self, operand: Operand) -> Option<(Op, &'a [Operand])> {
        let Operand::Result(id) = operand else { return None };
        match &self.function.instructions[id.0].kind {
            Kind::Pure(op, operands) => Some((*op, operands)),
            _ => None,
        }
    }

    fn is_used_once(&self, operand: Operand) -> bool {
        matches!(operand, Operand::Result(id) if self.use_counts[id.0] == 1)
    }

    fn phis(&self, block: BlockId) -> impl Iterator<Item = (Operand, &'a [(BlockId, Operand)])> + use<'a> {
        let function = self.function;
        function.blocks[block.0].instructions.iter().map_while(|&id| match &function.instructions[id.0].kind {
            Kind::Phi(inputs) => Some((Operand::Result(id), &inputs[..])),
            _ => None,
        })
    }

    /// Numbers the machine blocks. An edge from a fork to a join gets a block of its own, for the moves on that edge.
    fn place(&mut self, order: &[BlockId]) {
        let successors: Vec<Vec<BlockId>> = self.function.blocks.iter().map(order::successors).collect();
        let mut entries = vec![0; successors.len()];
        successors.iter().flatten().for_each(|target| entries[target.0] += 1);
        let mut own = vec![Block::invalid(); successors.len()];
        let mut edges = FxHashMap::default();
        let mut count = 0;
        for (position, &block) in order.iter().enumerate() {
            own[block.0] = Block::new(count);
            count += 1;
            let mut joins = successors[block.0].clone();
            joins.retain(|&to| successors[block.0].len() > 1 && (entries[to.0] > 1 || self.phis(to).next().is_some()));
            // The edge to the next block comes last, so that it falls through.
            joins.sort_by_key(|to| order.get(position + 1) == Some(to));
            for target in joins {
                edges.insert((block, target), Block::new(count));
                count += 1;
            }
        }
        self.body.blocks = vec![MachineBlock::default(); count];
        for (index, targets) in successors.iter().enumerate() {
            let way = |&to: &BlockId| (to, edges.get(&(BlockId(index), to)).copied().unwrap_or(own[to.0]));
            self.placed.push(Placed { own: own[index], ways: targets.iter().map(way).collect() });
        }
    }

    /// Fills in `code` for the machine blocks of one block.
    fn block(&mut self, block: BlockId, code: &mut [Vec<Instruction>]) -> Result<(), Unsupported> {
        let (own, ways) = (self.placed[block.0].own, self.placed[block.0].ways.clone());
        for &(target, way) in &ways {
            if way != self.placed[target.0].own {
                self.jump(block, target, way);
                code[way.index()] = std::mem::take(&mut self.chosen);
            }
        }
        match ways[..] {
            [(target, _)] => self.jump(block, target, own),
            _ => {
                self.body.blocks[own.index()].successors = ways.iter().map(|&(_, way)| way).collect();
                self.exit(block)?;
            }
        }
        let reversed = &mut code[own.index()];
        reversed.extend(self.chosen.drain(..).rev());
        for &id in self.function.blocks[block.0].instructions.iter().rev() {
            self.instruction(id)?;
            reversed.extend(self.chosen.drain(..).rev());
        }
        if block.0 == 0 {
            self.enter()?;
            reversed.extend(self.chosen.drain(..).rev());
        }
        for (phi, _) in self.phis(block) {
            let parameters = self.receive(phi);
            self.body.blocks[own.index()].parameters.extend(parameters);
        }
        reversed.extend(self.chosen.drain(..).rev());
        reversed.reverse();
        Ok(())
    }

    /// The registers in which a phi's value arrives.
    fn receive(&mut self, phi: Operand) -> Vec<VReg> {
        if self.is_vector(phi) {
            let register = self.fresh_vector();
            self.bind_vector(phi, register);
            return vec![register];
        }
        let registers: Vec<VReg> = (0..self.part_count(phi)).map(|_| self.fresh()).collect();
        self.bind(phi, &registers.iter().map(|&register| register.into()).collect::<Vec<_>>());
        registers
    }

    /// Ends the machine block `last` with the edge between two blocks.
    fn jump(&mut self, from: BlockId, to: BlockId, last: Block) {
        let mut arguments = Vec::new();
        for (phi, inputs) in self.phis(to) {
            let inputs = inputs.iter().filter(|&&(source, _)| source == from);
            for &(_, input) in inputs {
                if self.is_vector(phi) {
                    arguments.push(self.in_vector(input));
                    continue;
                }
                for part in self.parts(input) {
                    arguments.push(self.in_register(part, self.width(input).min(self.bits)));
                }
            }
        }
        let target = self.placed[to.0].own;
        self.group(&[], vec![Step::Jump(None, target)]);
        let block = &mut self.body.blocks[last.index()];
        (block.successors, block.arguments) = (vec![target], arguments);
    }

    fn instruction(&mut self, id: InstructionId) -> Result<(), Unsupported> {
        let (instruction, value) = (&self.function.instructions[id.0], Operand::Result(id));
        let parts = match instruction.kind {
            Kind::Phi(_) => return Ok(()),
            Kind::Pure(..) | Kind::Project { .. } if !self.is_wanted(value) => return Ok(()),
            Kind::Pure(Op::Float(op), ref operands) => return self.float_operation(value, op, operands),
            Kind::Pure(op, ref operands) if self.is_wide(value) => self.wide_operation(op, operands)?.to_vec(),
            Kind::Pure(op, ref operands) => vec![self.operation(value, op, operands)?],
            Kind::Load { address } => {
                self.load(value, address);
                return Ok(());
            }
            Kind::Store { address, value } => return self.store(address, value),
            Kind::Call { callee, ref arguments } => return self.call(value, callee, arguments),
            Kind::Project { call, index } if !self.is_wide(value) => {
                vec![self.name(Operand::Result(call), index).into()]
            }
            Kind::Project { .. } => return unsupported("a call has several results, one wider than a register"),
        };
        self.bind(value, &parts);
        Ok(())
    }

    fn is_wanted(&self, value: Operand) -> bool {
        [0, 1, IN_VECTOR].into_iter().any(|part| self.names.contains_key(&(value, part)))
    }

    fn part_count(&self, operand: Operand) -> usize {
        if self.is_wide(operand) { 2 } else { 1 }
    }

    fn fresh(&mut self) -> VReg {
        self.aliases.push(None);
        VReg::new(self.aliases.len() - 1, RegClass::Int)
    }

    /// Asks for the register of a part of a value.
    fn name(&mut self, value: Operand, part: usize) -> VReg {
        if let Some(&known) = self.names.get(&(value, part)) {
            return known;
        }
        let register = if part == IN_VECTOR { self.fresh_vector() } else { self.fresh() };
        self.names.insert((value, part), register);
        register
    }

    /// Says where the parts of a value have been computed.
    fn bind(&mut self, value: Operand, parts: &[Source]) {
        if let Some(&name) = self.names.get(&(value, IN_VECTOR)) {
            self.aliases[name.vreg()] = Some(self.joined(parts, self.width(value)));
        }
        for (index, &part) in parts.iter().enumerate() {
            if let Some(&name) = self.names.get(&(value, index)) {
                self.aliases[name.vreg()] = Some(self.in_register(part, self.width(value).min(self.bits)));
            }
        }
    }

    fn finish(self, code: Vec<Vec<Instruction>>) -> Body {
        let Selector { mut body, aliases, .. } = self;
        let resolve = |mut register: VReg| {
            while let Some(holder) = aliases[register.vreg()] {
                register = holder;
            }
            register
        };
        for (index, instructions) in code.into_iter().enumerate() {
            let start = body.instructions.len();
            for mut instruction in instructions {
                let named = instruction.named.iter();
                let operands =
                    named.map(|it| regalloc2::Operand::new(resolve(it.vreg()), it.constraint(), it.kind(), it.pos()));
                instruction.operands = operands.collect();
                body.instructions.push(instruction);
            }
            let block = &mut body.blocks[index];
            block.instructions = start..body.instructions.len();
            block.arguments.iter_mut().for_each(|argument| *argument = resolve(*argument));
            for successor in block.successors.clone() {
                body.blocks[successor.index()].predecessors.push(Block::new(index));
            }
        }
        body.register_count = aliases.len();
        body
    }
}
