//! Prints: hashes of what sets a subject apart, chosen so that a change of options or of unvirt spares some.
//!
//! | Print | Outlasts |
//! |---|---|
//! | The function's whole text, and the key | Nothing, but tells twins apart |
//! | Operation, behaviour, x86 address and outline | Changes elsewhere in the function |
//! | Operation and behaviour | Another way to compute the same values |
//! | Operation, x86 address and shape | Other values, as when a loop's bound is fixed |
//! | Operation, x86 address and outline | A parameter that has become a constant |
//! | Behaviour | A load that has become a phi |
//!
//! The *behaviour* is the values taken on fixed inputs or, where those say little, the operation and the behaviour of
//! its operands. The *shape* is the tree of operations a few levels deep, and the *outline* is the shape with all
//! constants and parameters alike. A print counts only if one subject alone has it, both then and now.

use super::probe;
use super::subjects::{Subject, Subjects, Thing};
use crate::ir::{Function, Instruction, Kind, Operand, Printer, mask};
use rustc_hash::FxHashMap;

const SHAPE_DEPTH: usize = 4;
/// Links hold prints, so they are short. Two in a million subjects of one function would share one by chance.
const PRINT_BITS: u32 = 40;

/// Stored anchors hold its results, so it is spelled out here and not left to a library that may change it.
pub fn hash(words: &[u64]) -> u64 {
    words.iter().fold(0x243f_6a88_85a3_08d3, |state: u64, word| {
        let mixed = (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
        mixed ^ mixed >> 29
    })
}

pub fn hash_text(text: &str) -> u64 {
    text.bytes().fold(0, |state, byte| hash(&[state, byte.into()]))
}

/// For each subject, the prints that no other has.
pub fn telling(functions: &[Function], subjects: &Subjects) -> Vec<Vec<String>> {
    let traits: Vec<Traits> = functions.iter().map(Traits::of).collect();
    let prints: Vec<Vec<u64>> = subjects.list.iter().map(|subject| prints(&traits, subject)).collect();
    let mut counts = FxHashMap::<u64, u32>::default();
    prints.iter().flatten().for_each(|&print| *counts.entry(print).or_default() += 1);
    let text = |print: &u64| format!("{:010x}", print >> (64 - PRINT_BITS));
    prints.iter().map(|own| own.iter().filter(|print| counts[print] == 1).map(text).collect()).collect()
}

fn prints(traits: &[Traits], subject: &Subject) -> Vec<u64> {
    let (own, key) = (&traits[subject.owner.unwrap_or(0)], hash_text(super::subjects::local_name(&subject.key)));
    // Functions of one VM may all start at its dispatcher.
    let address = own.function.declarations.address;
    let earlier = traits[..subject.owner.unwrap_or(0)].iter().filter(|it| it.function.declarations.address == address);
    let function = hash(&[address, earlier.count() as u64]);
    let within = |kind: &str, print: u64| hash(&[function, hash_text(kind), print]);
    let (kind, marks) = match subject.thing {
        Thing::Global(address) => return vec![hash(&[hash_text("global"), address]), hash(&[key, address])],
        Thing::Foreign => return vec![key],
        Thing::Parameter(index) => return vec![within("parameter", index as u64)],
        Thing::Local(offset) => return vec![within("local", offset as u64)],
        Thing::Block(id) if id.0 == 0 => return vec![within("entry", 0)],
        Thing::Block(id) => ("block", own.of_exit(id.0)),
        Thing::Exit(id) => ("exit", own.of_exit(id.0)),
        Thing::Instruction(id) => ("instruction", own.instructions[id.0]),
    };
    let Marks { operation, origin, values, behaviour, shape, outline } = marks;
    let prints = [
        Some(hash(&[own.text, key])),
        behaviour.map(|behaviour| hash(&[operation, behaviour, origin, outline])),
        behaviour.map(|behaviour| hash(&[operation, behaviour])),
        Some(hash(&[operation, origin, shape])),
        Some(hash(&[operation, origin, outline])),
        values,
    ];
    (0..).zip(prints).filter_map(|(rank, print)| Some(within(kind, hash(&[rank, print?])))).collect()
}

#[derive(Clone, Copy, Default)]
struct Marks {
    operation: u64,
    origin: u64,
    values: Option<u64>,
    behaviour: Option<u64>,
    shape: u64,
    outline: u64,
}

struct Traits<'a> {
    function: &'a Function,
    printer: Printer<'a>,
    text: u64,
    instructions: Vec<Marks>,
}

impl<'a> Traits<'a> {
    fn of(function: &'a Function) -> Traits<'a> {
        let start = |(instruction, values): (&Instruction, Option<u64>)| {
            let operation = operation(function, &instruction.kind);
            Marks {
                operation,
                origin: instruction.origin,
                values,
                behaviour: values,
                shape: operation,
                outline: operation,
            }
        };
        let instructions = function.instructions.iter().zip(probe::values(function)).map(start).collect();
        let (printer, text) = (Printer::new(function), hash_text(&function.to_string()));
        let mut traits = Traits { function, printer, text, instructions };
        // Blocks are in reverse post-order, so operands come first, but for those of phis.
        for id in function.blocks.iter().flat_map(|block| &block.instructions) {
            let (kind, marks) = (&function.instructions[id.0].kind, traits.instructions[id.0]);
            if marks.behaviour.is_none() && !matches!(kind, Kind::Phi(_)) {
                traits.instructions[id.0].behaviour =
                    traits.above(marks, &kind.operands(), is_unordered(kind)).behaviour;
            }
        }
        for _ in 0..SHAPE_DEPTH {
            let deeper =
                function.instructions.iter().zip(&traits.instructions).map(|(Instruction { kind, .. }, &marks)| {
                    Marks { behaviour: marks.behaviour, ..traits.above(marks, &kind.operands(), is_unordered(kind)) }
                });
            traits.instructions = deeper.collect();
        }
        traits
    }

    /// A block is known by what it tests or returns, or else by the last thing that it computes.
    fn of_exit(&self, block: usize) -> Marks {
        let block = &self.function.blocks[block];
        let values = block.instructions.iter().rfind(|id| self.function.instructions[id.0].width > 0);
        let last = values.or(block.instructions.last()).map(|&id| Operand::Result(id));
        let operation = hash_text(self.printer.exit(block).split(' ').next().unwrap_or_default());
        let marks = Marks { operation, origin: block.origin, ..Marks::default() };
        self.above(marks, block.exit.value().copied().or(last).as_slice(), false)
    }

    /// The marks of an operation, one level deeper than those of its operands.
    fn above(&self, marks: Marks, operands: &[Operand], is_unordered: bool) -> Marks {
        let below: Vec<Marks> = operands.iter().map(|&operand| self.of_operand(operand)).collect();
        let combined = |part: fn(&Marks) -> u64| {
            let mut parts: Vec<u64> = below.iter().map(part).collect();
            if is_unordered {
                parts.sort_unstable();
            }
            hash(&[marks.operation, hash(&parts)])
        };
        let says_enough = below.iter().any(|operand| operand.behaviour.is_some());
        Marks {
            behaviour: says_enough.then(|| combined(|operand| operand.behaviour.unwrap_or(operand.operation))),
            shape: combined(|operand| operand.shape),
            outline: combined(|operand| operand.outline),
            ..marks
        }
    }

    fn of_operand(&self, operand: Operand) -> Marks {
        let (shape, says_enough) = match operand {
            Operand::Result(id) => return self.instructions[id.0],
            Operand::Constant { bits, .. } => (hash(&[0, bits & mask(32)]), false),
            Operand::Parameter(index) => (hash(&[1, index as u64]), true),
            Operand::Object(id) => (hash_text(&self.function.declarations.objects[id.0].name), true),
        };
        Marks { operation: shape, shape, behaviour: says_enough.then_some(shape), ..Marks::default() }
    }
}

fn operation(function: &Function, kind: &Kind) -> u64 {
    let detail = match *kind {
        Kind::Call { callee, .. } => hash_text(&function.declarations.callees[callee.0].name),
        Kind::Project { index, .. } => index as u64,
        _ => 0,
    };
    hash(&[hash_text(kind.mnemonic()), detail])
}

fn is_unordered(kind: &Kind) -> bool {
    matches!(kind, Kind::Phi(_)) || matches!(kind, Kind::Pure(op, _) if op.is_commutative())
}
