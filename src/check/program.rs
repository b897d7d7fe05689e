//! Compares a recovered `main` with the whole program: what each prints, and its exit status.
//!
//! The result runs in a process of its own, with every object moved and the file's memory gone, and its calls go to
//! the emulator's models.

use crate::emulate::{Access, Channel, Guest, Outcome, Process};
use crate::ir::{BlockId, Callee, Environment, Function, Stop, Storage, interpret, mask};
use crate::program::STREAM_NAMES;
use crate::run::{Rehearsal, finish};
use crate::types::Convention;
use crate::x86::Slot;
use crate::{Check, Ending, Image, Invocation, Mismatch, Verdict};
use std::collections::BTreeSet;

/// The lengths of the lines that are tried. Checks often turn on the length, so the result's own small numbers follow.
const LENGTHS: [u64; 5] = [12, 0, 1, 5, 40];
const MOST_INPUTS: usize = 16;
const LONGEST_LINE: u64 = 128;
/// Keeps an overrun of one object from landing in the next.
const GAP: u64 = 0x1000;

/// What a run printed, and its status.
#[derive(PartialEq)]
struct Behaviour {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    status: u8,
}

struct Recovered<'a> {
    process: Process,
    edges: &'a mut BTreeSet<(BlockId, usize)>,
    budget: u64,
    ended: Option<Outcome>,
}

/// The original runs about `budget` instructions in all.
pub fn check(function: &Function, image: &Image, invocation: &Invocation, budget: u64) -> Check {
    let forks = |block: &crate::ir::Block| Some(block.exit.edges().len()).filter(|&ways| ways > 1);
    let edges = function.blocks.iter().filter_map(forks).sum();
    let mut check = Check {
        verdict: Verdict::Passed,
        inputs: 0,
        edges_covered: 0,
        edges,
        steps: 0,
        cause: None,
        mismatch: None,
        doubts_changes: false,
    };
    let (mut covered, mut cause) = (BTreeSet::new(), "no input ran to its end".to_owned());
    let rehearsal = Rehearsal::new(image, invocation, budget);
    for line in lines(function) {
        if check.steps >= budget {
            break;
        }
        let stdin = [&line[..], b"\n"].concat();
        let Some(mut original) = rehearsal.start(&line, &stdin) else { break };
        let (given, ran) = (invocation.filled(&line, &stdin), finish(&mut original, budget - check.steps));
        check.steps += ran.steps;
        let Ending::Exited(status) = ran.ending else { continue };
        let original = Behaviour { stdout: ran.stdout, stderr: ran.stderr, status: status as u8 };
        let mut taken = BTreeSet::new();
        let difference = match run(function, image, &given, ran.steps.saturating_mul(2) + budget / 100, &mut taken) {
            Ok(recovered) if recovered == original => None,
            Ok(recovered) => Some(describe(&original, &recovered)),
            Err((false, why)) => Some(why),
            Err((true, why)) => {
                cause = why;
                continue;
            }
        };
        check.inputs += 1;
        if let Some(difference) = difference {
            check.mismatch = Some(Mismatch { input: format!("\"{}\"", line.escape_ascii()), difference, broken: None });
            check.verdict = Verdict::Failed;
            break;
        }
        covered.extend(taken.into_iter().filter(|(block, _)| forks(&function.blocks[block.0]).is_some()));
    }
    check.edges_covered = covered.len();
    if check.inputs == 0 {
        (check.verdict, check.cause) = (Verdict::Inconclusive, Some(cause));
    }
    check
}

/// Whether the result enters `block` on this input, and does all that the original does.
pub fn enters(function: &Function, image: &Image, given: &Invocation, block: usize, budget: u64) -> bool {
    let (mut edges, original) = (BTreeSet::new(), crate::run(image, given, budget.max(crate::LOADER_STEPS)));
    let recovered = run(function, image, given, budget, &mut edges);
    let agrees = match (original, recovered) {
        (Ok(ran), Ok(ours)) => {
            (ran.stdout, ran.stderr) == (ours.stdout, ours.stderr)
                && matches!(ran.ending, Ending::Exited(status) if status as u8 == ours.status)
        }
        _ => false,
    };
    agrees && (block == 0 || edges.iter().any(|&(from, edge)| function.blocks[from.0].exit.edges()[edge].0 == block))
}

fn lines(function: &Function) -> Vec<Vec<u8>> {
    let compared = function.instructions.iter().filter_map(|instruction| match &instruction.kind {
        crate::ir::Kind::Pure(op, operands) if op.is_comparison() && function.width(operands[0]) >= 32 => {
            Some(operands)
        }
        _ => None,
    });
    let numbers = compared.flatten().filter_map(|operand| match *operand {
        crate::ir::Operand::Constant { bits, .. } if (2..LONGEST_LINE).contains(&bits) => Some([bits, bits - 1]),
        _ => None,
    });
    let (mut random, mut tried) = (fastrand::Rng::with_seed(1), BTreeSet::new());
    let lengths = LENGTHS.into_iter().chain(numbers.flatten()).filter(|&length| tried.insert(length));
    let mut lines = vec![b"7".to_vec(), b"42 1337 9".to_vec()];
    lines.extend(lengths.map(|length| (0..length).map(|_| random.u8(b'!'..=b'~')).collect()).take(MOST_INPUTS - 2));
    lines.swap(0, 2);
    lines
}

fn describe(original: &Behaviour, recovered: &Behaviour) -> String {
    const SHOWN: usize = 40;
    for (name, ours, theirs) in
        [("output", &recovered.stdout, &original.stdout), ("error", &recovered.stderr, &original.stderr)]
    {
        if ours != theirs {
            let same = ours.iter().zip(theirs).take_while(|(a, b)| a == b).count();
            let [ours, theirs] = [ours, theirs].map(|text| text[same..text.len().min(same + SHOWN)].escape_ascii());
            return format!(
                "after {same} bytes of standard {name}, the original writes \"{theirs}\" and the result \"{ours}\""
            );
        }
    }
    format!("the original exits with {}, and the result with {}", original.status, recovered.status)
}

/// An error says why it did not end, after whether that leaves the result blameless.
fn run(
    function: &Function,
    image: &Image,
    given: &Invocation,
    budget: u64,
    edges: &mut BTreeSet<(BlockId, usize)>,
) -> Result<Behaviour, (bool, String)> {
    let mut process = Process::start(image, given).map_err(|cause| (true, cause))?;
    image.segments().iter().for_each(|segment| process.memory().unmap(segment.range.clone()));
    let placed = place_objects(function, &mut process).zip(process.main_arguments());
    let (function, arguments) = placed.ok_or((true, "the result's data does not fit in memory".to_owned()))?;
    let mut recovered = Recovered { process, edges, budget, ended: None };
    let result = interpret(&function, &arguments, &mut recovered, budget);
    let Recovered { mut process, ended, .. } = recovered;
    let status = match (result, ended) {
        (Ok(status), _) => {
            process.flush_all();
            status.unwrap_or(0) as u8
        }
        (_, Some(Outcome::Exited(status))) => status as u8,
        (_, Some(Outcome::Failed(cause))) => return Err((true, cause)),
        (_, Some(Outcome::Killed { cause, .. })) => return Err((false, format!("in the result, {cause}"))),
        (Err(stop), _) => return Err((matches!(stop, Stop::Unresolved { .. }), format!("the result stops: {stop}"))),
    };
    let [stdout, stderr] = [Channel::Output, Channel::Error].map(|channel| process.files.written(channel));
    Ok(Behaviour { stdout, stderr, status })
}

/// The function with its objects at new addresses, where the process now has them.
fn place_objects(function: &Function, process: &mut Process) -> Option<Function> {
    let (mut function, mut free, mut addresses) = (function.clone(), process.places.buffers.start, Vec::new());
    for object in &mut function.declarations.objects {
        let start = free + GAP;
        free = (start + object.size).next_multiple_of(GAP);
        addresses.push(start);
        process.memory().map(start..free, Access::READ_WRITE);
        process.write(start, &object.bytes)?;
        match &mut object.storage {
            Storage::Global { address, .. } => *address = start,
            Storage::External { address } => {
                *address = start;
                if let Some(descriptor) = STREAM_NAMES.iter().position(|&name| name == object.name) {
                    let stream = process.standard_stream(descriptor)?;
                    process.store_word(start, stream)?;
                }
            }
            Storage::Local { .. } | Storage::Thread { .. } => {}
        }
    }
    for (object, start) in function.declarations.objects.iter().zip(&addresses) {
        for &(position, target, offset) in &object.pointers {
            process.store_word(start + position, addresses[target.0].wrapping_add(offset))?;
        }
    }
    Some(function)
}

impl Environment for Recovered<'_> {
    fn stack_pointer(&self) -> u64 {
        self.process.places.stack_top()
    }

    fn thread_pointer(&self) -> u64 {
        self.process.places.thread_pointer()
    }

    fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        self.process.memory().load(address, bytes)
    }

    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        self.process.memory().store(address, bytes, value)
    }

    fn call(&mut self, callee: &Callee, arguments: &[u64]) -> Option<Vec<u64>> {
        let process = &mut self.process;
        if let crate::ir::Target::Intrinsic(intrinsic) = callee.target {
            return process.answer(intrinsic, arguments);
        }
        let (convention, bits) = (Convention::default_for(process.abi), process.abi.bits);
        let (address, stack) = (process.function_address(&callee.name)?, &process.places.stack);
        process.enter(address, stack.start.midpoint(stack.end))?;
        let widths = callee.parameters.iter().map(|scalar| scalar.width(bits)).chain(std::iter::repeat(bits));
        let mut slot = 0;
        for (&argument, width) in arguments.iter().zip(widths) {
            process.set_argument(convention.place(slot), width, argument)?;
            slot += usize::from(width.div_ceil(bits));
        }
        let outcome = process.resume(self.budget);
        if outcome != Outcome::Returned {
            self.ended = Some(outcome);
            return None;
        }
        let [low, high] = [Slot::AX, Slot::DX].map(|slot| process.emulator.get(slot));
        let whole = if bits == 32 { high << 32 | low } else { low };
        Some(callee.results.iter().zip([whole, high]).map(|(scalar, value)| value & mask(scalar.width(bits))).collect())
    }

    fn take_edge(&mut self, from: BlockId, edge: usize) {
        self.edges.insert((from, edge));
    }
}
