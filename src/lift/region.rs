//! Lifts a *region*: code that is entered in the middle of a function, as a protector's markers leave it.
//!
//! A first lift finds where the region ends, and what it changes. Then a few instructions are put around it that make
//! it an ordinary function: they load its registers from arguments, and store those that are still needed through
//! pointers. So simplifying, checking and printing need know nothing of regions.

mod live;
mod wrapper;

use super::once::Job;
use super::{Lifted, interface, retry};
use crate::boundary::{Boundary, Input, Leaving, Region};
use crate::explore::Plan;
use crate::ir::{Function, Kind, Operand, Parameter, Scalar};
use crate::types::{Convention, Place};
use crate::x86::Slot;
use crate::{Assumption, Error, Image, Options};
use std::collections::BTreeMap;
use wrapper::{Port, STACK_SEEN};

pub fn lift(job: &mut Job, image: &Image, plan: &Plan) -> Result<Lifted, Error> {
    let (options, start, bits) = (job.options, job.boundary.address, image.bits());
    let bad = |cause: &str| Error::BadOption { option: "--region", value: options.at.clone(), cause: cause.to_owned() };
    let until = options.until.as_deref().map(|text| image.resolve(text)).transpose()?;
    let native = crate::unpack::home_of_code(image).map_or(0..0, |segment| segment.range.clone());
    let draft = Options { no_check: true, ..options.clone() };
    let types = job.types.clone();
    let preserved = Convention::default_for(types.abi()).preserved();
    let mut lift = |boundary, image: &Image, options: &Options| {
        retry::best(&mut Job::new(options, types.clone(), boundary, None, &mut *job.progress), image, plan)
    };

    let first = lift(bare(start, bits, Region { native, until }), image, &draft)?;
    let mut exits = first.leads.leavings.clone();
    if exits.is_empty() {
        let never =
            if until.is_some() { "no path gets to --until" } else { "no path goes back into its parent's code" };
        return if first.is_complete() { Err(bad(never)) } else { Ok(first) };
    }
    let mut ports: Vec<Port> = registers(bits).map(Port::Input).chain([Port::Flags, Port::Stack]).collect();
    ports.extend(outputs(image, &mut exits));
    let mut wrap = |ports: &[Port], options: &Options| {
        let (wrapped, address) = wrapper::around(image, start, ports, &exits).map_err(bad)?;
        let signature = types.signature(&wrapper::prototype(start, bits, ports))?;
        let boundary = interface::boundary(String::new(), address, Some(signature), types.abi(), &[])?;
        lift(boundary, &wrapped, options)
    };
    let used = used_parameters(wrap(&ports, &draft)?.function());
    let ports: Vec<Port> = (0..).zip(ports).filter(|(index, _)| used.contains(index)).map(|(_, port)| port).collect();
    let mut lifted = wrap(&ports, options)?;
    // What a callee leaves in a register is no output. It shows as a zero that the check does not bear out.
    if lifted.failed_check() {
        let is_real = |&(index, _): &(usize, Port)| !is_always_zeroed(lifted.function(), index);
        let fewer: Vec<Port> = ports.iter().copied().enumerate().filter(is_real).map(|(_, port)| port).collect();
        let is_scratch = |port: &Port| matches!(port, Port::Output(number) if !preserved.contains(number));
        if fewer.len() < ports.len() && ports.iter().all(|port| fewer.contains(port) || is_scratch(port)) {
            lifted = wrap(&fewer, options)?;
        }
    }
    let text = format!(
        "the region returns the address at which its parent goes on. `stack` points to where the stack pointer does at \
         its entry, it uses at most {STACK_SEEN} bytes from there, and it reaches none of those through another input"
    );
    lifted.report.assumptions.push(Assumption { kind: "region", text });
    Ok(lifted)
}

fn registers(bits: u8) -> impl Iterator<Item = u8> {
    (0..if bits == 64 { 16 } else { 8 }).filter(|&number| Slot::gpr(number) != Slot::SP)
}

/// Every register and every word near the stack pointer is an input.
fn bare(address: u64, bits: u8, region: Region) -> Boundary {
    let word = u64::from(bits / 8);
    let in_registers = registers(bits).map(|number| (Slot::gpr(number).name(bits), Place::Register(number)));
    let on_stack =
        (1..STACK_SEEN / word).map(|index| (format!("stack_{:x}", index * word), Place::Stack(index * word)));
    let scalar = Scalar::Integer { width: bits, signed: false };
    let input = |(name, place)| Input { parameter: Parameter { name, scalar }, place, fixed: None };
    let inputs = in_registers.chain(on_stack).map(input).collect();
    Boundary {
        name: format!("region_{address:x}"),
        address,
        inputs,
        result: None,
        pair: None,
        declared: None,
        region: Some(region),
    }
}

/// Keeps of each exit only the registers that the parent may still read.
fn outputs(image: &Image, exits: &mut BTreeMap<u64, Leaving>) -> Vec<Port> {
    let mut ports = Vec::new();
    for (&address, leaving) in exits {
        let live = live::at(image, address);
        leaving.registers.retain(|&number| live.registers >> number & 1 != 0);
        ports.extend(leaving.registers.iter().map(|&number| Port::Output(number)));
        ports.extend(live.flags.then_some(Port::FlagsOutput));
    }
    ports.sort_unstable();
    ports.dedup();
    ports
}

/// Whether something is stored through a parameter, and it is zero every time.
fn is_always_zeroed(function: &Function, parameter: usize) -> bool {
    let placed = function.blocks.iter().flat_map(|block| &block.instructions);
    let stored = placed.filter_map(|id| match function.instructions[id.0].kind {
        Kind::Store { address, value, .. } if address == Operand::Parameter(parameter) => Some(value),
        _ => None,
    });
    let stored: Vec<Operand> = stored.collect();
    !stored.is_empty() && stored.iter().all(|value| matches!(value, Operand::Constant { bits: 0, .. }))
}

fn used_parameters(function: &Function) -> Vec<usize> {
    let placed = function.blocks.iter().flat_map(|block| &block.instructions);
    let operands = placed.flat_map(|id| function.instructions[id.0].kind.operands());
    let operands = operands.chain(function.blocks.iter().filter_map(|block| block.exit.value().copied()));
    operands.filter_map(|operand| if let Operand::Parameter(index) = operand { Some(index) } else { None }).collect()
}
