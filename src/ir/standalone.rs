//! A function with memory of its own: the public face of the parser, verifier and interpreter.

use super::{
    BlockId, Callee, Declarations, Environment, InstructionId, Module, Object, Stop, Storage, interpret, parse_module,
};
use crate::Error;
use std::collections::BTreeMap;
use std::ops::Range;

/// Made-up places, clear of where programs are loaded and valid at 32 bits.
const STACK_POINTER: u64 = 0xfff0_0008;
const THREAD_POINTER: u64 = 0xfff8_0000;
const FIRST_BUFFER: u64 = 0xe000_0000;
/// Unmapped bytes between buffers, so that an overrun faults.
const BUFFER_GAP: u64 = 0x1000;

/// Calls nest on the host's stack, which is small in a browser.
const DEEPEST_CALL: usize = 256;

/// What a function is called with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// An integer, cut to the parameter's width.
    Integer(u64),
    /// A pointer to these bytes, which the function may change.
    Buffer(Vec<u8>),
}

/// A verified function in unvirt's IR with those that it calls, parsed from and displayed as its text form.
///
/// ```
/// let text = "function @twice(%x: u8) -> u8
///             b0:
///               %0: i8 = shl %x, 1
///               return %0";
/// let mut function: unvirt::Ir = text.parse()?;
/// assert_eq!(function.run(&mut [unvirt::Argument::Integer(130)], 100), Ok(Some(4)));
/// # Ok::<(), unvirt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Ir {
    module: Module,
    memory: Memory,
}

impl std::str::FromStr for Ir {
    type Err = Error;

    fn from_str(text: &str) -> Result<Ir, Error> {
        let (module, mut memory) = (parse_module(text)?, Memory::default());
        for declared in module.functions.iter().map(|function| &function.declarations) {
            let globals = declared.objects.iter().filter(|object| !is_local(object));
            globals.for_each(|object| memory.place(declared, object, STACK_POINTER));
        }
        Ok(Ir { module, memory })
    }
}

fn is_local(object: &Object) -> bool {
    matches!(object.storage, Storage::Local { .. })
}

impl std::fmt::Display for Ir {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.module.fmt(f)
    }
}

impl Ir {
    /// Interprets at most `fuel` instructions and gives the result. Globals keep their values between runs.
    /// A call of anything that the text does not define stops the run.
    pub fn run(&mut self, arguments: &mut [Argument], fuel: u64) -> Result<Option<u64>, Stop> {
        let (memory, mut next) = (&mut self.memory, FIRST_BUFFER);
        let globals = memory.regions.len();
        let mut place = |argument: &Argument| match argument {
            Argument::Integer(bits) => *bits,
            Argument::Buffer(bytes) => {
                let range = next..next + bytes.len() as u64;
                next = range.end.next_multiple_of(BUFFER_GAP) + BUFFER_GAP;
                memory.fill(range.start, bytes);
                memory.regions.push((range.clone(), true));
                range.start
            }
        };
        let values: Vec<u64> = arguments.iter().map(&mut place).collect();
        let mut run = Run { module: &self.module, memory, stack: STACK_POINTER, calls: Vec::new(), fuel, stop: None };
        let result = run.function(0, &values);
        memory.regions.truncate(globals);
        for (argument, start) in arguments.iter_mut().zip(values) {
            if let Argument::Buffer(bytes) = argument {
                bytes.iter_mut().zip(start..).for_each(|(byte, address)| *byte = memory.byte(address));
            }
        }
        result
    }
}

#[derive(Clone, Debug, Default)]
struct Memory {
    /// Each object and buffer, and whether it may be written.
    regions: Vec<(Range<u64>, bool)>,
    bytes: BTreeMap<u64, u8>,
}

impl Memory {
    fn place(&mut self, declared: &Declarations, object: &Object, stack: u64) {
        let address = |object: &Object| match object.storage {
            Storage::Global { address, .. } | Storage::External { address } => address,
            Storage::Local { offset } => stack.wrapping_add_signed(offset),
            Storage::Thread { offset } => THREAD_POINTER.wrapping_add_signed(offset),
        };
        let range = address(object)..address(object).saturating_add(object.size);
        // An earlier call may have left bytes where a local must start as zeros.
        if is_local(object) {
            let stale: Vec<u64> = self.bytes.range(range.clone()).map(|(&address, _)| address).collect();
            stale.iter().for_each(|address| _ = self.bytes.remove(address));
        }
        self.fill(range.start, &object.bytes);
        for &(position, target, offset) in &object.pointers {
            let pointer = address(&declared.objects[target.0]).wrapping_add(offset).to_le_bytes();
            self.fill(range.start.wrapping_add(position), &pointer[..usize::from(declared.pointer_width / 8)]);
        }
        self.regions.push((range, !matches!(object.storage, Storage::Global { writable: false, .. })));
    }

    fn byte(&self, address: u64) -> u8 {
        self.bytes.get(&address).copied().unwrap_or(0)
    }

    fn fill(&mut self, start: u64, bytes: &[u8]) {
        self.bytes.extend(bytes.iter().zip(0..).map(|(&byte, offset)| (start.wrapping_add(offset), byte)));
    }

    /// Whether the region that holds the whole access may be written. Emitted code keeps objects apart too.
    fn region(&self, address: u64, bytes: u8) -> Option<bool> {
        let end = address.checked_add(bytes.into())?;
        let holders = self.regions.iter().filter(|(range, _)| range.start <= address && end <= range.end);
        holders.map(|&(_, is_writable)| is_writable).max()
    }
}

/// One run of a module.
struct Run<'a> {
    module: &'a Module,
    memory: &'a mut Memory,
    /// The stack pointer at the entry of the function that is running.
    stack: u64,
    /// The functions that are running, outermost first.
    calls: Vec<usize>,
    fuel: u64,
    /// Why a callee did not return.
    stop: Option<Stop>,
}

impl Run<'_> {
    fn function(&mut self, index: usize, arguments: &[u64]) -> Result<Option<u64>, Stop> {
        let (function, outside) = (&self.module.functions[index], self.memory.regions.len());
        for local in function.declarations.objects.iter().filter(|object| is_local(object)) {
            self.memory.place(&function.declarations, local, self.stack);
        }
        self.calls.push(index);
        let fuel = self.fuel;
        let result = interpret(function, arguments, self, fuel);
        self.calls.pop();
        self.memory.regions.truncate(outside);
        result.map_err(|stop| self.stop.unwrap_or(stop))
    }
}

impl Environment for Run<'_> {
    fn stack_pointer(&self) -> u64 {
        self.stack
    }

    fn thread_pointer(&self) -> u64 {
        THREAD_POINTER
    }

    fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        self.memory.region(address, bytes)?;
        let byte = |offset: u64| u64::from(self.memory.byte(address + offset));
        Some((0..bytes.into()).rev().fold(0, |bits, offset| bits << 8 | byte(offset)))
    }

    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        self.memory.region(address, bytes)?.then(|| self.memory.fill(address, &value.to_le_bytes()[..bytes.into()]))
    }

    fn call(&mut self, callee: &Callee, arguments: &[u64]) -> Option<Vec<u64>> {
        let caller = &self.module.functions[*self.calls.last()?].declarations;
        let index = self.module.called(caller, callee).filter(|_| self.calls.len() < DEEPEST_CALL)?;
        let depths = caller.objects.iter().map(|object| match object.storage {
            Storage::Local { offset } => offset.min(0).unsigned_abs(),
            _ => 0,
        });
        let stack = self.stack;
        self.stack = stack.wrapping_sub(depths.max().unwrap_or(0).next_multiple_of(16) + BUFFER_GAP);
        let result = self.function(index, arguments);
        self.stack = stack;
        result.inspect_err(|&stop| self.stop = Some(stop)).ok().map(Vec::from_iter)
    }

    fn take_edge(&mut self, _: BlockId, _: usize) {
        self.fuel = self.fuel.saturating_sub(1);
    }

    fn observe(&mut self, _: InstructionId, _: u64) {
        self.fuel = self.fuel.saturating_sub(1);
    }
}
