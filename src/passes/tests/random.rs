//! Seeded random functions, shaped as the explorer leaves them: every variable is a phi of every block.

use crate::ir::{
    Action, BlockId, Callee, CalleeId, Declarations, Edge, Effect, Environment, Exit, Facts, Flow, FlowBlock, Object,
    Op, Parameter, Scalar, Storage, Target, TermId, Terms, Value, interpret, mask, verify,
};
use fastrand::Rng;
use std::collections::BTreeMap;

const VARIABLES: usize = 5;
const WIDTH: u8 = 32;
pub const BUFFER: u64 = 0x10_0000;
/// Of the buffer and of each local.
pub const SIZE: u64 = 24;

struct Generator {
    random: Rng,
    flow: Flow,
    variables: Vec<Value>,
    block: usize,
}

pub fn function(seed: u64) -> Flow {
    let (mut terms, word) = (Terms::default(), Scalar::Integer { width: WIDTH, signed: false });
    let parameter = |name: &str, scalar| Parameter { name: name.into(), scalar };
    let local = |name: &str, offset| Object {
        name: name.into(),
        storage: Storage::Local { offset },
        size: SIZE,
        bytes: vec![],
        pointers: vec![],
    };
    let declarations = Declarations {
        name: format!("f{seed}"),
        address: 0x1000,
        pointer_width: 64,
        parameters: vec![parameter("a", word), parameter("b", word), parameter("p", Scalar::Pointer)],
        result: Some(word),
        objects: vec![local("fixed", -0x40), local("indexed", -0x80)],
        callees: vec![Callee {
            passing: Default::default(),
            name: "note".into(),
            target: Target::Import,
            parameters: vec![word],
            variadic: false,
            results: vec![word],
        }],
    };
    let [a, b, p, fixed, indexed] = [WIDTH, WIDTH, 64, 64, 64].map(|width| terms.symbol(Facts::unknown(width)));
    let entry = FlowBlock { phis: vec![], effects: vec![], exit: Exit::Trap, origin: 0x1000 };
    let flow =
        Flow { declarations, terms, parameters: vec![a, b, p], objects: vec![fixed, indexed], blocks: vec![entry] };
    let mut generator =
        Generator { random: Rng::with_seed(seed), flow, variables: vec![a, b, a.like(0), a.like(1), b], block: 0 };
    generator.statements(3);
    generator.finish();
    generator.flow
}

impl Generator {
    fn variable(&mut self) -> Value {
        self.variables[self.random.usize(..VARIABLES)]
    }

    fn operand(&mut self) -> Value {
        match self.random.u8(..8) {
            0 => Value::constant(self.random.u64(..), WIDTH),
            1 | 2 => Value::constant(self.random.i64(-2..6) as u64, WIDTH),
            _ => self.variable(),
        }
    }

    fn condition(&mut self) -> Value {
        let (a, b) = (self.variable(), self.operand());
        let a = if self.random.bool() { self.flow.terms.and(a, a.like(self.random.u64(1..8))) } else { a };
        let [a, b] = if self.random.bool() { [a, b] } else { [b, a] };
        self.flow.terms.binary([Op::Eq, Op::Ne, Op::Ult, Op::Ule, Op::Slt, Op::Sle][self.random.usize(..6)], a, b)
    }

    fn expression(&mut self) -> Value {
        use Op::*;
        let (a, b, c, condition) = (self.variable(), self.operand(), self.variable(), self.condition());
        let (terms, random) = (&mut self.flow.terms, &mut self.random);
        match random.u8(..12) {
            0 | 1 => b,
            2 => terms.resize(condition, WIDTH),
            3 => terms.select(condition, a, b),
            4 => {
                let split = [8, 16, 24, random.u8(1..WIDTH)][random.usize(..4)];
                let (high, low) = (terms.extract(a, split, WIDTH - split), terms.extract(b, 0, split));
                terms.concat(high, low)
            }
            5 | 6 => {
                let width = [8, 16, 24, 32, random.u8(2..WIDTH)][random.usize(..5)];
                let [a, b, c] = [a, b, c].map(|value| terms.extract(value, random.u8(..=WIDTH - width), width));
                let ops = [
                    Add,
                    Sub,
                    Mul,
                    UMulHigh,
                    SMulHigh,
                    Shl,
                    LShr,
                    AShr,
                    RotL,
                    RotR,
                    Not,
                    Neg,
                    PopCount,
                    LeadingZeros,
                    TrailingZeros,
                    ByteSwap,
                    URemWide,
                    SDivWide,
                    SRem,
                    UDiv,
                    Slt,
                ];
                let op = random.choice(ops).filter(|&op| op != ByteSwap || width % 8 == 0).unwrap_or(Xor);
                // A quotient that does not fit faults, so a wide dividend is small beside its divisor.
                let op = if op.arity() == 3 && width < 4 { Xor } else { op };
                let (b, c) = if op.arity() == 3 { (terms.or(b, b.like(8)), terms.and(c, c.like(1))) } else { (b, c) };
                let b = match op {
                    Shl | LShr | AShr => terms.and(b, b.like(63)),
                    _ if op.may_fault() => {
                        let positive = terms.lshr(b, b.like(1));
                        terms.or(positive, b.like(1))
                    }
                    _ => b,
                };
                let operands = if op.arity() == 3 { [c, a, b] } else { [a, b, c] };
                let narrow = terms.apply(op, if op.is_comparison() { 1 } else { width }, &operands[..op.arity()]);
                if random.bool() { terms.resize(narrow, WIDTH) } else { terms.resize_signed(narrow, WIDTH) }
            }
            _ => terms.binary([Add, Add, Sub, Mul, And, Or, Xor][random.usize(..7)], a, b),
        }
    }

    fn address(&mut self) -> Value {
        let (choice, index) = (self.random.usize(..3), self.variable());
        let base = [self.flow.objects[0], self.flow.objects[1], self.flow.parameters[2]][choice];
        let terms = &mut self.flow.terms;
        let index = terms.and(index, index.like(if choice > 0 && self.random.bool() { 3 } else { 0 }));
        let index = terms.resize(index, 64);
        let scaled = terms.mul(index.plus(self.random.u64(..2)), index.like(4));
        terms.add(base, scaled).plus([0, 0, 1, 4][self.random.usize(..4)])
    }

    fn effect(&mut self, action: Action) {
        self.flow.blocks[self.block].effects.push(Effect { action, origin: self.flow.terms.origin });
    }

    fn new_block(&mut self) -> usize {
        let phis = (0..self.variables.len()).map(|_| self.flow.terms.symbol(Facts::unknown(WIDTH))).collect();
        self.flow.blocks.push(FlowBlock { phis, effects: vec![], exit: Exit::Trap, origin: self.flow.terms.origin });
        self.flow.blocks.len() - 1
    }

    fn edge(&self, target: usize) -> Edge {
        Edge { target: BlockId(target), inputs: self.variables[..self.flow.blocks[target].phis.len()].to_vec() }
    }

    fn enter(&mut self, block: usize) {
        (self.block, self.variables) = (block, self.flow.blocks[block].phis.clone());
    }

    fn jump(&mut self, target: usize) {
        self.flow.blocks[self.block].exit = Exit::Jump(self.edge(target));
    }

    /// Goes on in a new block unless the condition holds.
    fn leave_if(&mut self, condition: Value, target: usize) {
        let next = self.new_block();
        self.flow.blocks[self.block].exit =
            Exit::Branch { condition, taken: self.edge(target), not_taken: self.edge(next) };
        self.enter(next);
    }

    fn finish(&mut self) {
        let (a, b, c) = (self.variable(), self.variable(), self.variable());
        let sum = self.flow.terms.add(a, b);
        let result = self.flow.terms.xor(sum, c);
        let result = self.flow.terms.and(result, result.like(if self.random.u8(..4) == 0 { 0xff } else { !0 }));
        self.flow.blocks[self.block].exit = Exit::Return(Some(result));
    }

    fn statements(&mut self, depth: u8) {
        for _ in 0..self.random.u8(depth.min(1)..3 + depth) {
            self.flow.terms.origin = 0x1000 + self.random.u64(..0x100);
            let (target, width) = (self.random.usize(..VARIABLES), [8, 16, 24, 32, 32, 32][self.random.usize(..6)]);
            match self.random.u8(..if depth == 0 { 9 } else { 15 }) {
                0 => {
                    let (address, value) = (self.address(), self.operand());
                    let value = self.flow.terms.resize(value, width);
                    self.effect(Action::Store { address, value });
                }
                1 => {
                    let (address, result) = (self.address(), self.flow.terms.symbol(Facts::unknown(width)));
                    self.effect(Action::Load { result, address });
                    self.variables[target] = self.flow.terms.resize(result, WIDTH);
                }
                2 if width == 8 => {
                    let (arguments, result) = (vec![self.variable()], self.flow.terms.symbol(Facts::unknown(WIDTH)));
                    self.effect(Action::Call { callee: CalleeId(0), arguments, results: vec![result] });
                    self.variables[target] = result;
                }
                3 => self.variables[target] = self.variables[target].plus(self.random.i64(-1..3) as u64),
                9 => self.guarded_division(target),
                10..=12 => self.branches(depth - 1),
                13 | 14 => self.repetition(depth - 1),
                _ => self.variables[target] = self.expression(),
            }
        }
    }

    fn guarded_division(&mut self, target: usize) {
        let (join, divisor) = (self.new_block(), self.random.usize(..VARIABLES));
        let is_zero = self.flow.terms.equal(self.variables[divisor], Value::constant(0, WIDTH));
        self.leave_if(is_zero, join);
        self.variables[target] = self.flow.terms.binary(Op::UDiv, self.variables[0], self.variables[divisor]);
        self.jump(join);
        self.enter(join);
    }

    /// An `if`, a chain of tests of one variable, or a switch. Arms may begin or end alike, or return.
    fn branches(&mut self, depth: u8) {
        let (join, tail, subject) = (self.new_block(), self.random.fork(), self.random.usize(..VARIABLES));
        let (style, has_tail) = (self.random.u8(..4), self.random.u8(..3) == 0);
        let mut arms: Vec<usize> = (0..if style < 2 { 1 } else { 3 }).map(|_| self.new_block()).collect();
        if style == 3 {
            let value = self.flow.terms.and(self.variables[subject], Value::constant(3, WIDTH)).plus(5);
            let cases = (5..).zip(&arms).map(|(case, &arm)| (case, self.edge(arm))).collect();
            arms.push(self.new_block());
            self.flow.blocks[self.block].exit = Exit::Switch { value, cases, default: Some(self.edge(arms[3])) };
        } else {
            for &arm in &arms {
                let case = self.flow.terms.equal(self.variables[subject], Value::constant(self.random.u64(..5), WIDTH));
                let condition = if style == 2 && self.random.u8(..5) > 0 { case } else { self.condition() };
                self.leave_if(condition, arm);
            }
            arms.push(self.block);
        }
        let head = (self.random.u8(..4) == 0).then(|| self.random.fork());
        for arm in arms {
            self.enter(arm);
            if let Some(head) = head.clone() {
                let own = std::mem::replace(&mut self.random, head);
                self.statements(depth.min(1));
                self.random = own;
            }
            self.statements(depth.saturating_sub(1));
            if has_tail {
                let own = std::mem::replace(&mut self.random, tail.clone());
                self.statements(depth.min(1));
                self.random = own;
            }
            if self.random.u8(..16) == 0 { self.finish() } else { self.jump(join) }
        }
        self.enter(join);
    }

    /// A loop on a counter of its own, tested at the top, and perhaps with its first round peeled.
    fn repetition(&mut self, depth: u8) {
        let (done, count, bound) = (self.new_block(), self.variables.len(), self.operand());
        let (bound, style) = (self.flow.terms.and(bound, bound.like(3)), self.random.usize(..6));
        let (start, end) = if style % 2 == 0 { (bound.like(0), bound) } else { (bound, bound.like(0)) };
        self.variables.extend([start, end]);
        let (header, body) = (self.new_block(), self.random.fork());
        let round = |generator: &mut Generator| {
            let (counter, end) = (generator.variables[count], generator.variables[count + 1]);
            let (op, a, b) = [
                (Op::Eq, counter, end),
                (Op::Eq, counter, end),
                (Op::Ule, end, counter),
                (Op::Sle, counter, end),
                (Op::Slt, end, counter),
                (Op::Slt, counter, end),
            ][style];
            let is_done = generator.flow.terms.binary(op, a, b);
            generator.leave_if(is_done, done);
            let own = std::mem::replace(&mut generator.random, body.clone());
            generator.statements(depth);
            if generator.random.bool() {
                generator.variables[0] = generator.flow.terms.add(generator.variables[0], generator.variables[count]);
            }
            generator.variables[count] = generator.variables[count].plus(if style % 2 == 0 { 1 } else { !0 });
            generator.random = own;
        };
        if self.random.u8(..3) == 0 {
            round(self);
        }
        self.jump(header);
        self.enter(header);
        round(self);
        self.jump(header);
        self.enter(done);
    }
}

/// Memory, and the arguments of the calls made so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct World {
    pub bytes: BTreeMap<u64, u8>,
    pub calls: Vec<u64>,
}

impl World {
    pub fn new() -> World {
        World { bytes: (0..SIZE).map(|n| (BUFFER + n, (n * 37 % 5) as u8)).collect(), calls: Vec::new() }
    }
}

impl Environment for World {
    fn stack_pointer(&self) -> u64 {
        2 * BUFFER
    }

    fn thread_pointer(&self) -> u64 {
        0
    }

    fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        Some(
            (0..bytes.into())
                .rev()
                .fold(0, |bits, n: u64| bits << 8 | u64::from(*self.bytes.get(&(address + n)).unwrap_or(&0))),
        )
    }

    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        self.bytes.extend((address..).zip(value.to_le_bytes()).take(bytes.into()));
        Some(())
    }

    fn call(&mut self, _: &Callee, arguments: &[u64]) -> Option<Vec<u64>> {
        self.calls.push(arguments[0]);
        *self.bytes.get_mut(&BUFFER)? ^= 1;
        Some(vec![(arguments[0] + self.calls.len() as u64) & mask(WIDTH)])
    }
}

/// Runs the floating form directly. Gives the result and what the caller can see of the world.
pub fn run(flow: &Flow, arguments: [u64; 3]) -> (u64, World) {
    let (mut world, mut block) = (World::new(), &flow.blocks[0]);
    let addresses = flow.declarations.objects.iter().map(|object| object.storage.address(&world));
    let mut symbols: BTreeMap<Option<TermId>, u64> = flow
        .parameters
        .iter()
        .zip(arguments)
        .chain(flow.objects.iter().zip(addresses))
        .map(|(symbol, bits)| (symbol.term(), bits))
        .collect();
    let get = |symbols: &BTreeMap<_, u64>, value| flow.terms.evaluate(value, |symbol| symbols[&symbol.term()]);
    loop {
        for Effect { action, .. } in &block.effects {
            let operands: Vec<u64> = action.operands().into_iter().map(|value| get(&symbols, value)).collect();
            let result = match action {
                Action::Load { result, .. } => world.load(operands[0], result.width() / 8),
                Action::Store { value, .. } => world.store(operands[0], value.width() / 8, operands[1]).and(None),
                Action::Call { .. } => world.call(&flow.declarations.callees[0], &operands).map(|results| results[0]),
            };
            symbols.extend(action.results().iter().map(|symbol| symbol.term()).zip(result));
        }
        let bits = block.exit.value().map_or(0, |&value| get(&symbols, value));
        let edge = match &block.exit {
            Exit::Return(_) => return (bits, visible(world)),
            Exit::Jump(edge) => edge,
            exit => crate::passes::cleanup::tidy::edge_for(exit, bits).unwrap(),
        };
        let inputs: Vec<u64> = edge.inputs.iter().map(|&input| get(&symbols, input)).collect();
        block = &flow.blocks[edge.target.0];
        symbols.extend(block.phis.iter().map(|phi| phi.term()).zip(inputs));
    }
}

fn visible(mut world: World) -> World {
    world.bytes.retain(|address, _| (BUFFER..BUFFER + SIZE).contains(address));
    world
}

pub fn arguments(random: &mut Rng) -> [u64; 3] {
    let mut word = || if random.u8(..4) == 0 { random.u64(..) } else { random.i64(-2..6) as u64 } & mask(WIDTH);
    [word(), word(), BUFFER]
}

#[test]
fn passes_keep_behaviour() {
    use crate::passes::support::cfg::{Cfg, order};
    let image = super::no_image();
    let seeds = std::env::var("UNVIRT_SEEDS").unwrap_or("0..300".into());
    let (first, end) = seeds.split_once("..").expect("UNVIRT_SEEDS is FIRST..END");
    for seed in first.parse().unwrap()..end.parse::<u64>().unwrap() {
        let (mut flow, mut random) = (function(seed), Rng::with_seed(seed));
        let finished = crate::passes::finish(flow.clone(), &image, &Default::default).0;
        verify(&finished).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{finished}"));
        order(&mut flow);
        let (before, after) = (Cfg::of(&flow), Cfg::of(&super::flow_of(&finished)));
        assert!(after.is_reducible && after.loops() <= before.loops(), "seed {seed}\n{finished}");
        assert!(finished.instructions.iter().all(|instruction| instruction.origin != 0), "seed {seed}\n{finished}");
        for arguments in std::iter::repeat_with(|| arguments(&mut random)).take(12) {
            let mut world = World::new();
            let result = interpret(&finished, &arguments, &mut world, 1_000_000);
            let (expected, seen) = run(&flow, arguments);
            assert_eq!(
                (result, visible(world)),
                (Ok(Some(expected)), seen),
                "seed {seed} on {arguments:x?}\n{finished}"
            );
        }
    }
}
