//! The emitter's working copy of a function: still SSA, with one numbering for every kind of value.

use crate::analysis::Outline;
use crate::analysis::ranges::{Placed, Shape};
use crate::ir::{Callee, Declarations, Exit, Function, InstructionId, Kind, ObjectId, Op, Operand, mask};
use rustc_hash::{FxHashMap, FxHashSet};

/// An index into [`Code::values`]. Instructions keep their numbers.
pub use crate::analysis::ranges::ValueId as Id;

/// `base + offset + sum of index * stride`, wrapping at the width of a pointer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Address {
    /// `None` until one of the terms is known to be the pointer.
    pub base: Option<Id>,
    pub offset: i64,
    pub terms: Vec<(Id, i64)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Definition {
    Constant(u64),
    Parameter(usize),
    Object(usize),
    Pure(Op, Vec<Id>),
    Phi(Vec<(usize, Id)>),
    /// Arithmetic that is known to be on a pointer.
    Address(Address),
    Load(Address),
    Store(Address, Id),
    Call(usize, Vec<Id>),
    Project(Id, usize),
}

#[derive(Clone, Debug)]
pub struct Value {
    pub definition: Definition,
    pub width: u8,
    pub block: usize,
    /// Orders the values of a block, with ties going by id. Instructions take the even ones, leaving room before each.
    pub position: usize,
}

pub struct Code<'a> {
    pub declarations: &'a Declarations,
    pub values: Vec<Value>,
    pub exits: Vec<Exit<Id, usize>>,
    /// The function's block that each block is, or is a copy of.
    pub origins: Vec<usize>,
    pub outline: Outline,
    /// The phis and choices that hold whole 80-bit numbers.
    pub whole_numbers: FxHashSet<Id>,
    instruction_count: usize,
    constants: FxHashMap<(u64, u8), Id>,
}

impl Definition {
    pub fn address(&self) -> Option<&Address> {
        match self {
            Definition::Address(address) | Definition::Load(address) | Definition::Store(address, _) => Some(address),
            _ => None,
        }
    }

    pub fn address_mut(&mut self) -> Option<&mut Address> {
        match self {
            Definition::Address(address) | Definition::Load(address) | Definition::Store(address, _) => Some(address),
            _ => None,
        }
    }

    pub fn operands(&self) -> Vec<Id> {
        let mut operands = match self {
            Definition::Pure(_, operands) | Definition::Call(_, operands) => operands.clone(),
            Definition::Phi(inputs) => inputs.iter().map(|&(_, input)| input).collect(),
            Definition::Store(_, operand) | Definition::Project(operand, _) => vec![*operand],
            _ => Vec::new(),
        };
        if let Some(address) = self.address() {
            operands.extend(address.base.into_iter().chain(address.terms.iter().map(|&(index, _)| index)));
        }
        operands
    }

    /// The values that a phi or a select chooses from.
    pub fn choices(&self) -> Vec<Id> {
        match self {
            Definition::Phi(_) => self.operands(),
            Definition::Pure(Op::Select, operands) => operands[1..].to_vec(),
            _ => Vec::new(),
        }
    }

    pub fn has_effect(&self) -> bool {
        matches!(self, Definition::Store(..) | Definition::Call(..))
    }

    /// Whether it must keep its place among the effects.
    pub fn is_ordered(&self) -> bool {
        match self {
            Definition::Pure(op, _) => op.may_fault(),
            _ => self.has_effect() || matches!(self, Definition::Load(_)),
        }
    }

    /// Whether it is computed in a block, as constants, parameters and objects are not.
    pub fn is_computed(&self) -> bool {
        !matches!(self, Definition::Constant(_) | Definition::Parameter(_) | Definition::Object(_))
    }
}

impl<'a> Code<'a> {
    pub fn new(function: &'a Function) -> Code<'a> {
        let declarations = &function.declarations;
        let instruction_count = function.instructions.len();
        let leaf = |definition, width| Value { definition, width, block: 0, position: 0 };
        let mut values = vec![leaf(Definition::Constant(0), 1); instruction_count];
        let parameters = 0..declarations.parameters.len();
        values.extend(parameters.map(|n| leaf(Definition::Parameter(n), function.width(Operand::Parameter(n)))));
        values.extend((0..declarations.objects.len()).map(|n| leaf(Definition::Object(n), declarations.pointer_width)));
        let (exits, origins, constants) = (Vec::new(), (0..function.blocks.len()).collect(), FxHashMap::default());
        let outline = Outline::structured(&[]);
        let whole_numbers = FxHashSet::default();
        let mut code =
            Code { declarations, values, exits, origins, outline, whole_numbers, instruction_count, constants };
        for (block, contents) in function.blocks.iter().enumerate() {
            for (position, id) in contents.instructions.iter().enumerate() {
                let instruction = &function.instructions[id.0];
                let definition = code.definition(&instruction.kind);
                code.values[id.0] = Value { definition, width: instruction.width, block, position: 2 * (position + 1) };
            }
            let exit = contents.exit.clone().map(|value| code.id_of(value), |target| target.0);
            code.exits.push(exit);
        }
        super::floats::fuse(&mut code);
        code.return_early();
        code.find_outline();
        code
    }

    pub fn find_outline(&mut self) {
        self.outline =
            Outline::structured(&(0..self.exits.len()).map(|block| self.successors(block)).collect::<Vec<_>>());
    }

    fn definition(&mut self, kind: &Kind) -> Definition {
        let operands: Vec<Id> = kind.operands().into_iter().map(|operand| self.id_of(operand)).collect();
        let address = || Address { terms: vec![(operands[0], 1)], ..Address::default() };
        match kind {
            Kind::Pure(op, _) => Definition::Pure(*op, operands),
            Kind::Phi(inputs) => Definition::Phi(inputs.iter().map(|(from, _)| from.0).zip(operands).collect()),
            Kind::Load { .. } => Definition::Load(address()),
            Kind::Store { .. } => Definition::Store(address(), operands[1]),
            Kind::Call { callee, .. } => Definition::Call(callee.0, operands),
            Kind::Project { index, .. } => Definition::Project(operands[0], *index),
        }
    }

    fn id_of(&mut self, operand: Operand) -> Id {
        match operand {
            Operand::Constant { bits, width } => self.constant(bits, width),
            Operand::Parameter(index) => self.parameter(index),
            Operand::Object(object) => self.object(object.0),
            Operand::Result(id) => Id(id.0),
        }
    }

    /// `None` for a constant, and for a value that the emitter made.
    pub fn operand(&self, id: Id) -> Option<Operand> {
        match self.values[id].definition {
            Definition::Parameter(index) => Some(Operand::Parameter(index)),
            Definition::Object(index) => Some(Operand::Object(ObjectId(index))),
            _ => (id.0 < self.instruction_count).then_some(Operand::Result(InstructionId(id.0))),
        }
    }

    /// Turns each way into a block that only returns a phi into a return of its own.
    fn return_early(&mut self) {
        let mut sizes = vec![0; self.exits.len()];
        self.values.iter().filter(|value| value.definition.is_computed()).for_each(|value| sizes[value.block] += 1);
        for block in (1..self.exits.len()).rev() {
            let Exit::Return(Some(result)) = self.exits[block] else { continue };
            if sizes[block] == 2 && self.widen_flag(result) {
                sizes[block] = 1;
            }
            let Value { definition: Definition::Phi(inputs), block: home, .. } = self.values[result].clone() else {
                continue;
            };
            if home != block || sizes[block] != 1 {
                continue;
            }
            let mut returns = FxHashMap::default();
            for (from, input) in inputs {
                if self.exits[from] == Exit::Jump(block) {
                    self.exits[from] = Exit::Return(Some(input));
                    continue;
                }
                let copy = *returns.entry(input).or_insert_with(|| {
                    self.exits.push(Exit::Return(Some(input)));
                    self.origins.push(block);
                    self.exits.len() - 1
                });
                self.exits[from].edges_mut().into_iter().filter(|edge| **edge == block).for_each(|edge| *edge = copy);
            }
            self.exits[block] = Exit::Trap;
            self.values[result].definition = Definition::Phi(Vec::new());
        }
    }

    /// Makes a phi of the extension of a phi of constants in the same block. Gives whether it was one.
    fn widen_flag(&mut self, id: Id) -> bool {
        let Some((Op::ZExt, &[flag])) = self.as_pure(id) else { return false };
        let Definition::Phi(inputs) = &self[flag] else { return false };
        let constants: Option<Vec<_>> =
            inputs.iter().map(|&(from, input)| Some((from, self.as_constant(input)?))).collect();
        let Value { width, block, .. } = self.values[id];
        let Some(constants) = constants.filter(|_| self.values[flag].block == block) else { return false };
        self.values[id].definition =
            Definition::Phi(constants.into_iter().map(|(from, bits)| (from, self.constant(bits, width))).collect());
        true
    }

    /// Every value that there is so far.
    pub fn ids(&self) -> impl Iterator<Item = Id> + use<> {
        (0..self.values.len()).map(Id)
    }

    pub fn parameter(&self, index: usize) -> Id {
        Id(self.instruction_count + index)
    }

    pub fn object(&self, index: usize) -> Id {
        self.parameter(self.declarations.parameters.len() + index)
    }

    pub fn constant(&mut self, bits: u64, width: u8) -> Id {
        let bits = bits & mask(width);
        *self.constants.entry((bits, width)).or_insert_with(|| {
            self.values.push(Value { definition: Definition::Constant(bits), width, block: 0, position: 0 });
            Id(self.values.len() - 1)
        })
    }

    /// A new operation, placed right after `neighbour`.
    pub fn insert(&mut self, neighbour: Id, op: Op, width: u8, operands: Vec<Id>) -> Id {
        let Value { block, position, .. } = self.values[neighbour];
        self.values.push(Value { definition: Definition::Pure(op, operands), width, block, position });
        Id(self.values.len() - 1)
    }

    pub fn pointer_width(&self) -> u8 {
        self.declarations.pointer_width
    }

    pub fn callee(&self, index: usize) -> &'a Callee {
        &self.declarations.callees[index]
    }

    pub fn as_constant(&self, id: Id) -> Option<u64> {
        if let Definition::Constant(bits) = self[id] { Some(bits) } else { None }
    }

    pub fn as_pure(&self, id: Id) -> Option<(Op, &[Id])> {
        if let Definition::Pure(op, operands) = &self[id] { Some((*op, operands)) } else { None }
    }

    /// `(op, x, c)` if the value is `x op c` for a constant `c`.
    pub fn with_constant(&self, id: Id) -> Option<(Op, Id, u64)> {
        let (op, &[a, b]) = self.as_pure(id)? else { return None };
        let swapped = || Some((op, b, self.as_constant(a).filter(|_| op.is_commutative())?));
        self.as_constant(b).map(|bits| (op, a, bits)).or_else(swapped)
    }

    /// `(x, c)` if the value is `x + c`.
    pub fn as_increment(&self, id: Id) -> Option<(Id, i64)> {
        let addend = |bits| crate::ir::signed(bits, self.values[id].width);
        match self.with_constant(id)? {
            (Op::Add, x, bits) => Some((x, addend(bits))),
            (Op::Sub, x, bits) => Some((x, addend(bits.wrapping_neg()))),
            _ => None,
        }
    }

    /// With each one once.
    pub fn successors(&self, block: usize) -> Vec<usize> {
        let mut successors: Vec<usize> = self.exits[block].edges().into_iter().copied().collect();
        successors.sort_unstable();
        successors.dedup();
        successors
    }

    /// The computed values that an effect or an exit depends on, in the order that they are computed.
    pub fn live(&self) -> Vec<Id> {
        let mut is_live = vec![false; self.values.len()];
        let effects = self.ids().filter(|&id| self[id].has_effect());
        let mut pending: Vec<Id> = effects.chain(self.exits.iter().filter_map(|exit| exit.value().copied())).collect();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut is_live[id], true) {
                pending.extend(self[id].operands());
            }
        }
        let mut live: Vec<Id> = self.ids().filter(|&id| is_live[id] && self[id].is_computed()).collect();
        live.sort_by_key(|&id| (self.values[id].block, self.values[id].position));
        live
    }
}

impl Placed for Code<'_> {
    fn value_count(&self) -> usize {
        self.values.len()
    }

    fn shape(&self, id: Id) -> Shape<'_> {
        match &self[id] {
            Definition::Constant(bits) => Shape::Constant(*bits),
            Definition::Pure(op, _) if op.is_opaque() => Shape::Unknown,
            Definition::Pure(op, operands) => Shape::Pure(*op, operands),
            Definition::Phi(inputs) => Shape::Phi(inputs),
            _ => Shape::Unknown,
        }
    }

    fn width(&self, id: Id) -> u8 {
        self.values[id].width
    }

    fn block(&self, id: Id) -> usize {
        self.values[id].block
    }

    fn increment(&self, id: Id) -> Option<(Id, i64)> {
        self.as_increment(id)
    }

    fn in_order(&self) -> Vec<Id> {
        self.live()
    }

    fn exits(&self) -> &[Exit<Id, usize>] {
        &self.exits
    }

    fn outline(&self) -> &Outline {
        &self.outline
    }
}

impl std::ops::Index<Id> for Code<'_> {
    type Output = Definition;

    fn index(&self, id: Id) -> &Definition {
        &self.values[id].definition
    }
}
