//! A function with memory of its own: the public face of the parser, verifier and interpreter.

use super::{Callee, Environment, Function, Stop, Storage, interpret, parse};
use crate::Error;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Made-up places, clear of where programs are loaded and valid at 32 bits.
const STACK_POINTER: u64 = 0xfff0_0008;
const THREAD_POINTER: u64 = 0xfff8_0000;
const FIRST_BUFFER: u64 = 0xe000_0000;
/// Unmapped bytes between buffers, so that an overrun faults.
const BUFFER_GAP: u64 = 0x1000;

/// What a function is called with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// An integer, cut to the parameter's width.
    Integer(u64),
    /// A pointer to these bytes, which the function may change.
    Buffer(Vec<u8>),
}

/// A verified function in unvirt's IR, parsed from and displayed as its text form.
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
    function: Function,
    memory: Memory,
}

impl std::str::FromStr for Ir {
    type Err = Error;

    fn from_str(text: &str) -> Result<Ir, Error> {
        let (function, mut memory) = (parse(text)?, Memory::default());
        let declared = &function.declarations;
        for object in &declared.objects {
            let start = object.storage.address(&memory);
            let is_writable = !matches!(object.storage, Storage::Global { writable: false, .. });
            memory.regions.push((start..start.saturating_add(object.size), is_writable));
            memory.fill(start, &object.bytes);
            for &(position, target, offset) in &object.pointers {
                let pointer = declared.objects[target.0].storage.address(&memory).wrapping_add(offset).to_le_bytes();
                memory.fill(start.wrapping_add(position), &pointer[..usize::from(declared.pointer_width / 8)]);
            }
        }
        Ok(Ir { function, memory })
    }
}

impl std::fmt::Display for Ir {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.function.fmt(f)
    }
}

impl Ir {
    /// Interprets at most `fuel` instructions and gives the result. Globals keep their values between runs.
    /// A call stops the run.
    pub fn run(&mut self, arguments: &mut [Argument], fuel: u64) -> Result<Option<u64>, Stop> {
        let (memory, mut next) = (&mut self.memory, FIRST_BUFFER);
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
        let result = interpret(&self.function, &values, memory, fuel);
        memory.regions.truncate(self.function.declarations.objects.len());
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
    bytes: FxHashMap<u64, u8>,
}

impl Memory {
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

impl Environment for Memory {
    fn stack_pointer(&self) -> u64 {
        STACK_POINTER
    }

    fn thread_pointer(&self) -> u64 {
        THREAD_POINTER
    }

    fn load(&mut self, address: u64, bytes: u8) -> Option<u64> {
        self.region(address, bytes)?;
        Some((0..bytes.into()).rev().fold(0, |bits, offset: u64| bits << 8 | u64::from(self.byte(address + offset))))
    }

    fn store(&mut self, address: u64, bytes: u8, value: u64) -> Option<()> {
        self.region(address, bytes)?.then(|| self.fill(address, &value.to_le_bytes()[..bytes.into()]))
    }

    fn call(&mut self, _: &Callee, _: &[u64]) -> Option<Vec<u64>> {
        None
    }
}
