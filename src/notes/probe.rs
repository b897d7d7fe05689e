//! Runs a function on a few fixed inputs, and sums up the values that each instruction takes.
//!
//! Stored anchors hold these sums, so the inputs and the made-up world must never change. Only the low 32 bits
//! count, since a value's width depends on the signature.

use super::prints::{hash, hash_text};
use crate::ir::{BlockId, Callee, Environment, Function, InstructionId, Kind, Operand, interpret, mask};
use rustc_hash::FxHashMap;

/// Most are small, so that loops end. Parameters past the fourth take these again, plus one for each round.
const INPUTS: [[u64; 4]; 6] = [
    [27, 13, 101, 6],
    [6, 45, 19, 250],
    [3, 3, 77, 1],
    [1000, 7, 12, 33],
    [0x1234_5679, 0x2e8b_a2e9, 0x0bad_f00d, 0x7654_3211],
    [0x6a09_e66e, 22, 0x3c6e_f372, 9],
];
/// The values of one instruction that count in one run. Later ones would depend on when the fuel runs out.
const VALUES_A_RUN: u8 = 8;
/// Fewer different values than this say too little: many unrelated flags and sizes share them.
const FEWEST_DIFFERENT: usize = 3;
const FUEL: u64 = 20_000;

#[derive(Clone, Default)]
struct History {
    sum: u64,
    in_this_run: u8,
    different: Vec<u64>,
}

/// For each instruction, a hash of its values, if they were varied enough to tell it by.
pub fn values(function: &Function) -> Vec<Option<u64>> {
    let count = function.instructions.len();
    let mut world = World {
        function,
        arguments: Vec::new(),
        written: FxHashMap::default(),
        results: vec![0; count],
        histories: vec![History::default(); count],
    };
    for inputs in INPUTS {
        let parameters = 0..function.declarations.parameters.len();
        let arguments: Vec<u64> = parameters.map(|index| inputs[index % 4] + index as u64 / 4).collect();
        world.arguments.clone_from(&arguments);
        world.written.clear();
        world.histories.iter_mut().for_each(|history| history.in_this_run = 0);
        // How the run ends does not matter.
        let _ = interpret(function, &arguments, &mut world, FUEL + count as u64);
    }
    world.histories.iter().map(|history| (history.different.len() >= FEWEST_DIFFERENT).then_some(history.sum)).collect()
}

/// Every address holds something, and every call returns.
struct World<'a> {
    function: &'a Function,
    arguments: Vec<u64>,
    written: FxHashMap<u64, u8>,
    results: Vec<u64>,
    histories: Vec<History>,
}

impl World<'_> {
    fn byte(&self, address: u64) -> u8 {
        let initial = || {
            self.function.declarations.objects.iter().find_map(|object| {
                let offset = address.checked_sub(object.storage.address(self)).filter(|&at| at < object.size)?;
                Some(object.bytes.get(offset as usize).copied().unwrap_or(0))
            })
        };
        self.written.get(&address).copied().or_else(initial).unwrap_or(hash(&[address & mask(32)]) as u8)
    }

    fn operand(&self, operand: Operand) -> u64 {
        let bits = match operand {
            Operand::Constant { bits, .. } => bits,
            Operand::Parameter(index) => self.arguments[index],
            Operand::Object(id) => self.function.declarations.objects[id.0].storage.address(self),
            Operand::Result(id) => self.results[id.0],
        };
        bits & mask(self.function.width(operand).max(1))
    }
}

impl Environment for World<'_> {
    fn stack_pointer(&self) -> u64 {
        0x7f00_0000
    }

    fn thread_pointer(&self) -> u64 {
        0x7e00_0000
    }

    fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        Some((0..bytes.into()).rev().fold(0, |value, at| value << 8 | u64::from(self.byte(address.wrapping_add(at)))))
    }

    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        self.written.extend((0..bytes.into()).map(|at| address.wrapping_add(at)).zip(value.to_le_bytes()));
        Some(())
    }

    fn call(&mut self, callee: &Callee, arguments: &[u64]) -> Option<Vec<u64>> {
        let first = arguments.first().map_or(0, |bits| bits & mask(32));
        Some(
            (0..callee.results.len() as u64).map(|index| hash(&[hash_text(&callee.name), first, index]) % 64).collect(),
        )
    }

    /// The interpreter does not report phis, so they are worked out here.
    fn take_edge(&mut self, from: BlockId, edge: usize) {
        let function = self.function;
        let target = &function.blocks[function.blocks[from.0].exit.edges()[edge].0];
        let phis = target.instructions.iter().map_while(|&id| match &function.instructions[id.0].kind {
            Kind::Phi(inputs) => inputs.iter().find(|input| input.0 == from).map(|input| (id, self.operand(input.1))),
            _ => None,
        });
        for (id, bits) in phis.collect::<Vec<_>>() {
            self.observe(id, bits);
        }
    }

    fn observe(&mut self, instruction: InstructionId, bits: u64) {
        self.results[instruction.0] = bits;
        let (history, low) = (&mut self.histories[instruction.0], bits & mask(32));
        if history.in_this_run < VALUES_A_RUN {
            history.sum = hash(&[history.sum, history.in_this_run.into(), low]);
            history.in_this_run += 1;
            if history.different.len() < FEWEST_DIFFERENT && !history.different.contains(&low) {
                history.different.push(low);
            }
        }
    }
}
