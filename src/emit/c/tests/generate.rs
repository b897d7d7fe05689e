//! Random functions over every operation and width, with any shape of control flow.

use crate::ir::{
    Block, BlockId, CalleeId, Exit, Function, Instruction, InstructionId, Kind, ObjectId, Op, Operand, mask, parse,
};
use fastrand::Rng;
use petgraph::graph::DiGraph;
use petgraph::visit::{DfsPostOrder, Walker};

/// Of the buffer and of each object.
pub const SIZE: u64 = 96;
const WIDTHS: [u8; 9] = [64, 64, 32, 32, 32, 16, 8, 8, 1];
/// The variable that counts loop rounds.
const ROUNDS: usize = 2;

struct Generator {
    random: Rng,
    function: Function,
    /// The current value of each variable.
    variables: Vec<Operand>,
    instructions: Vec<InstructionId>,
}

/// Each block's successors, in reverse post-order.
fn graph(random: &mut Rng, is_reducible: bool) -> Vec<Vec<usize>> {
    let count = random.usize(1..14);
    let mut graph = DiGraph::<(), (), usize>::default();
    let nodes: Vec<_> = (0..count).map(|_| graph.add_node(())).collect();
    for from in 0..count - 1 {
        for _ in 0..random.choice([0, 1, 1, 2, 2, 2, 2, 4]).unwrap().max(usize::from(from == 0)) {
            graph.update_edge(nodes[from], nodes[random.usize(from + 1..count.min(from + 5))], ());
        }
    }
    let dominators = petgraph::algo::dominators::simple_fast(&graph, nodes[0]);
    for &from in &nodes[1..] {
        let above: Vec<_> =
            dominators.dominators(from).into_iter().flatten().filter(|&node| node != nodes[0]).collect();
        let to = if is_reducible { random.choice(above) } else { random.choice(nodes[1..=from.index()].to_vec()) };
        if let Some(to) = to.filter(|_| graph.neighbors(from).count() == 1 && random.bool()) {
            graph.update_edge(from, to, ());
        }
    }
    let mut order: Vec<_> = DfsPostOrder::new(&graph, nodes[0]).iter(&graph).collect();
    order.reverse();
    order
        .iter()
        .map(|&node| graph.neighbors(node).map(|to| order.iter().position(|&own| own == to).unwrap()).collect())
        .collect()
}

pub fn function(seed: u64, bits: u8, is_reducible: bool) -> Function {
    let mut random = Rng::with_seed(seed);
    let bytes: Vec<String> = (0..SIZE).map(|_| format!("{:02x}", random.u8(..))).collect();
    let text = format!(
        "function @f{seed}(%a: u64, %b: s32, %p: ptr) -> u64 at 0x1000 bits {bits}
        constant @table{seed}[{SIZE}] at 0x2000\n bytes \"{}\"\n local @local[{SIZE}] at -0x100
        import @effect(u32, ptr) -> u32\n b0:\n return %a",
        bytes.join(" ")
    );
    let successors = graph(&mut random, is_reducible);
    let function = Function { blocks: Vec::new(), ..parse(&text).unwrap() };
    let mut generator = Generator { random, function, variables: Vec::new(), instructions: Vec::new() };
    let (mut ends, mut phis): (Vec<Vec<Operand>>, _) = (Vec::new(), Vec::new());
    let predecessors =
        |block: usize| (0..successors.len()).filter(|&from| successors[from].contains(&block)).collect::<Vec<_>>();
    for (block, targets) in successors.iter().enumerate() {
        generator.variables = match predecessors(block)[..] {
            [] => generator.start(),
            [only] => ends[only].clone(),
            _ => {
                let joined: Vec<_> = WIDTHS.iter().map(|&width| generator.add(Kind::Phi(Vec::new()), width)).collect();
                phis.extend(joined.iter().enumerate().map(|(variable, &phi)| (block, variable, phi)));
                joined
            }
        };
        (0..generator.random.choice([0, 0, 1, 2, 5]).unwrap()).for_each(|_| generator.statement());
        let exit = generator.exit(block, targets);
        generator.function.blocks.push(Block {
            instructions: std::mem::take(&mut generator.instructions),
            exit,
            origin: 0,
        });
        ends.push(generator.variables.clone());
    }
    for (block, variable, phi) in phis {
        let Operand::Result(id) = phi else { unreachable!() };
        generator.function.instructions[id.0].kind =
            Kind::Phi(predecessors(block).into_iter().map(|from| (BlockId(from), ends[from][variable])).collect());
    }
    generator.function
}

pub fn number(random: &mut Rng, width: u8) -> u64 {
    let (small, top) = (random.u64(..9), 1u64 << (width - 1));
    let edge = 1u64 << random.choice([7, 8, 15, 16, 31, 32]).unwrap();
    let choices =
        [small, small, small.wrapping_neg(), top, top - 1, edge, edge - 1, random.u64(..), random.u64(..) >> 33];
    random.choice(choices).unwrap() & mask(width)
}

impl Generator {
    fn add(&mut self, kind: Kind, width: u8) -> Operand {
        self.instructions.push(InstructionId(self.function.instructions.len()));
        self.function.instructions.push(Instruction { kind, width, origin: 0 });
        Operand::Result(InstructionId(self.function.instructions.len() - 1))
    }

    fn pure(&mut self, op: Op, width: u8, operands: &[Operand]) -> Operand {
        self.add(Kind::Pure(op, operands.to_vec()), width)
    }

    fn with(&mut self, op: Op, value: Operand, bits: u64) -> Operand {
        let width = self.function.width(value);
        self.pure(
            op,
            if op.is_comparison() { 1 } else { width },
            &[value, Operand::Constant { bits: bits & mask(width), width }],
        )
    }

    fn resized(&mut self, value: Operand, width: u8) -> Operand {
        let extension = if self.random.bool() { Op::ZExt } else { Op::SExt };
        match self.function.width(value).cmp(&width) {
            std::cmp::Ordering::Less => self.pure(extension, width, &[value]),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.pure(Op::Extract(0), width, &[value]),
        }
    }

    fn start(&mut self) -> Vec<Operand> {
        let start = |(variable, &width): (usize, &u8)| match variable {
            ROUNDS => Operand::Constant { bits: 0, width },
            _ => self.resized(Operand::Parameter(variable % 2), width),
        };
        WIDTHS.iter().enumerate().map(start).collect()
    }

    fn address(&mut self, is_written: bool) -> Operand {
        let bits = self.function.declarations.pointer_width;
        let bases =
            [Operand::Object(ObjectId(0)), Operand::Object(ObjectId(1)), Operand::Parameter(2), Operand::Parameter(2)];
        let mut address = bases[self.random.usize(usize::from(is_written)..4)];
        for _ in 0..self.random.usize(..3) {
            let index = self.value(bits, 1);
            let (index, stride) = (self.with(Op::And, index, 3), self.random.choice([1, 2, 4, 8, 12]).unwrap());
            let scaled = self.with(Op::Mul, index, stride);
            address = self.pure(Op::Add, bits, &[address, scaled]);
        }
        let offset = self.random.choice([0, 0, 1, 2, 4, 8, 12, 16]).unwrap();
        self.with(Op::Add, address, offset)
    }

    fn operand(&mut self, width: u8, depth: u8) -> Operand {
        if self.random.u8(..3) == 0 {
            Operand::Constant { bits: number(&mut self.random, width), width }
        } else {
            self.value(width, depth)
        }
    }

    /// Never a constant.
    fn value(&mut self, width: u8, depth: u8) -> Operand {
        use Op::*;
        let other = self.random.choice([8, 16, 32, 64]).unwrap();
        let Some(depth) = depth.checked_sub(1) else {
            let alike = self
                .variables
                .iter()
                .copied()
                .filter(|&value| self.function.width(value) == width && !matches!(value, Operand::Constant { .. }));
            return self.random.choice(alike.collect::<Vec<_>>()).unwrap();
        };
        let needs_128 = width == 64 && self.function.declarations.pointer_width == 32;
        let ops: &[Op] = match self.random.u8(..12) {
            0 => return self.value(width, 0),
            1 | 2 => {
                let from = self.random.choice([1, other, other]).unwrap();
                let value = self.value(from, depth);
                return self.resized(value, width);
            }
            3 => {
                let operands = [self.value(1, depth), self.operand(width, depth), self.operand(width, depth)];
                return self.pure(Select, width, &operands);
            }
            4..=9 if width == 1 => {
                let mut operands = [self.value(other, depth), self.operand(other, depth)];
                self.random.shuffle(&mut operands);
                let op = self.random.choice([Eq, Ne, Ult, Ule, Slt, Sle]).unwrap();
                return self.pure(op, 1, &operands);
            }
            _ if width == 1 => &[And, Or, Xor, Not, Add],
            4 => {
                let address = self.address(false);
                return self.add(Kind::Load { address }, width);
            }
            5 => &[UDiv, SDiv, URem, SRem, RotL, RotR, PopCount, LeadingZeros, TrailingZeros, ByteSwap],
            6 if !needs_128 && self.random.bool() => &[UMulHigh, SMulHigh, UDivWide, SDivWide, URemWide, SRemWide],
            6 | 7 => &[Shl, LShr, AShr],
            _ => &[Add, Add, Sub, Mul, And, Or, Xor, Not, Neg],
        };
        let op = *self.random.choice(ops).unwrap();
        let mut operands = vec![self.value(width, depth)];
        (1..op.arity()).for_each(|_| operands.push(self.operand(width, depth)));
        self.random.shuffle(&mut operands);
        let last = operands.len() - 1;
        match op {
            Shl | LShr | AShr if self.random.u8(..4) != 0 => {
                operands[1] = self.with(And, operands[1], u64::from(width) - 1)
            }
            _ if op.may_fault() => operands[last] = self.with(Or, operands[last], 2),
            _ => {}
        }
        // A quotient that does not fit faults on a CPU.
        if op.arity() == 3 {
            operands[0] = self.with(And, operands[0], 1);
            let positive = self.with(And, operands[2], u64::MAX >> (65 - width.max(2)));
            operands[2] = self.with(Or, positive, 4);
        }
        self.pure(op, width, &operands)
    }

    fn statement(&mut self) {
        let variable = self.random.choice([0, 1, 3, 4, 5, 6, 7, 8]).unwrap();
        let (width, depth) = (WIDTHS[variable], self.random.u8(1..4));
        match self.random.u8(..10) {
            0 | 1 if width > 1 => {
                let (address, value) = (self.address(true), self.operand(width, depth));
                self.add(Kind::Store { address, value }, 0);
            }
            2 => self.variables.swap(0, 1),
            3 => {
                let arguments = vec![self.operand(32, depth), self.address(true)];
                let result = self.add(Kind::Call { callee: CalleeId(0), arguments }, 32);
                self.variables[variable] = self.resized(result, width);
            }
            _ => self.variables[variable] = self.value(width, depth),
        }
    }

    fn exit(&mut self, block: usize, targets: &[usize]) -> Exit<Operand, BlockId> {
        match *targets {
            [] => {
                let mut result = self.value(64, 2);
                for _ in 0..self.random.usize(..5) {
                    let other = self.variables[self.random.usize(..WIDTHS.len())];
                    let other = self.resized(other, 64);
                    result = self.pure(Op::Add, 64, &[result, other]);
                }
                Exit::Return(Some(result))
            }
            [only] => Exit::Jump(BlockId(only)),
            [a, b] if a.min(b) <= block => {
                let old = self.variables[ROUNDS];
                self.variables[ROUNDS] = self.with(Op::Add, old, 1);
                let (tested, op) = (
                    if self.random.bool() { old } else { self.variables[ROUNDS] },
                    self.random.choice([Op::Ult, Op::Slt, Op::Ne]).unwrap(),
                );
                Exit::Branch {
                    condition: self.with(op, tested, 5),
                    taken: BlockId(a.min(b)),
                    not_taken: BlockId(a.max(b)),
                }
            }
            [a, b] => Exit::Branch { condition: self.value(1, 2), taken: BlockId(a), not_taken: BlockId(b) },
            [default, ref cases @ ..] => {
                let width = self.random.choice([8, 32, 64]).unwrap();
                let value = self.value(width, 1);
                let value = self.with(Op::SRem, value, 3);
                let cases = cases.iter().zip([mask(width), 0, 2]).map(|(&to, case)| (case, BlockId(to))).collect();
                Exit::Switch { value, cases, default: Some(BlockId(default)) }
            }
        }
    }
}
