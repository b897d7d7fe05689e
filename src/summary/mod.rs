//! What a compiled function does with registers and the stack, read off its code: how it is called, what it keeps, and
//! how much each of its own calls pops.
//!
//! A call that is not followed needs this when there is no prototype. It is evidence only for *regular* code, as
//! compilers write it: the stack pointer balances on every path. Protected code is not regular.

mod pops;
#[cfg(test)]
mod tests;
mod walk;

use crate::Image;
use crate::types::{Convention, Types};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::rc::Rc;

/// How deep callees are looked into, and the instructions after which one question looks into no more. Past either, a
/// callee counts as unknown, which only makes a summary less exact.
const DEEPEST: usize = 8;
const MOST_INSTRUCTIONS: usize = 20_000;

/// A set of registers: the general ones by their number in the encoding, and the vector ones from [`FIRST_VECTOR`] on.
pub type Registers = u32;
pub const FIRST_VECTOR: u8 = 16;

pub fn set_of(numbers: &[u8]) -> Registers {
    numbers.iter().fold(0, |set, number| set | 1 << number)
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// If not, nothing else here can be relied on.
    pub is_regular: bool,
    /// It reads its return address or its caller's frame pointer, and so means nothing as a function of its own.
    pub needs_caller: bool,
    /// It only jumps on, as to an import.
    pub is_stub: bool,
    /// The registers that it reads before writing them, and those that it passes on untouched to unknown code.
    pub reads: Registers,
    pub may_read: Registers,
    /// The registers that it or its callees write, whether or not they are put back.
    pub writes: Registers,
    /// How far above the stack pointer at entry it reads. If the stack is open, it may read further.
    pub stack_end: u64,
    pub is_stack_open: bool,
    pub returns: bool,
    /// The bytes of arguments that it removes. `None` if it leaves that to unknown code.
    pub popped: Option<u64>,
    /// On every path it leaves a value in `rdx` that nothing has read, so that must be part of its result.
    pub has_second_result: bool,
    /// The addresses of its instructions, and how many there are.
    pub extent: Range<u64>,
    pub size: usize,
    /// The functions of the file that it calls.
    pub callees: Vec<u64>,
    /// Its calls of unknown code, by return address.
    pub sites: FxHashMap<u64, Site>,
}

/// What the code around a call shows of its stack arguments, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Site {
    /// Pushed since the last call.
    pub pushed: u64,
    /// Removed by the callee.
    pub popped: u64,
    /// Removed by the caller, right after the call.
    pub cleaned: u64,
}

/// Summaries are made when first asked for. The bytes that they rest on are recorded.
#[derive(Default)]
pub struct Summaries {
    known: FxHashMap<u64, Rc<Summary>>,
    /// The functions whose summaries wait for that of a callee.
    open: Vec<u64>,
    allowance: usize,
}

impl Summaries {
    pub fn of(&mut self, image: &Image, types: &Types, address: u64) -> Rc<Summary> {
        self.allowance = MOST_INSTRUCTIONS;
        self.of_callee(image, types, address).unwrap_or_default()
    }

    fn of_callee(&mut self, image: &Image, types: &Types, address: u64) -> Option<Rc<Summary>> {
        if let Some(known) = self.known.get(&address) {
            return Some(known.clone());
        }
        if self.open.len() >= DEEPEST || self.open.contains(&address) || self.allowance == 0 {
            return None;
        }
        self.open.push(address);
        let summary = Rc::new(walk::summarise(self, image, types, address));
        self.open.pop();
        self.known.insert(address, summary.clone());
        Some(summary)
    }

    /// The instructions of a function and all that it calls directly, if they are regular and at most `most`.
    pub fn size_with_callees(&mut self, image: &Image, types: &Types, address: u64, most: usize) -> Option<usize> {
        let (mut pending, mut seen, mut size) = (vec![address], FxHashSet::default(), 0);
        while let Some(function) = pending.pop() {
            if seen.insert(function) {
                let summary = self.of(image, types, function);
                size += summary.size;
                if size > most || !summary.is_regular {
                    return None;
                }
                pending.extend(&summary.callees);
            }
        }
        Some(size)
    }
}

impl Summary {
    /// The general registers that carry its arguments, in the order of the convention that they fit.
    pub fn argument_registers(&self, usual: Convention) -> Vec<u8> {
        const AX: u8 = 0;
        let general = self.reads & ((1 << FIRST_VECTOR) - 1);
        let order: &[u8] = match usual.registers() {
            [] if general & 1 << AX != 0 => Convention::Regparm.registers(),
            [] => Convention::Fastcall.registers(),
            registers => registers,
        };
        let count = order.iter().rposition(|number| general & 1 << number != 0).map_or(0, |last| last + 1);
        // A variadic function reads `al` only to learn whether to save the vector registers.
        let ignored = set_of(order) | if usual == Convention::SystemV { 1 << AX } else { 0 };
        let others = (0..FIRST_VECTOR).filter(|number| general & !ignored & 1 << number != 0);
        order[..count].iter().copied().chain(others).collect()
    }

    /// Whether it begins as a System V function with `...` does: it tests `al`, and saves the last vector argument.
    pub fn is_variadic(&self) -> bool {
        let both = 1 | 1 << (FIRST_VECTOR + Convention::SystemV.vector_count() - 1);
        self.reads & both == both
    }
}

/// Whether the call that returns to `address` is the last instruction of its function, so that it never returns.
pub fn ends_function(image: &Image, address: u64) -> bool {
    let call = address.wrapping_sub(1);
    let named = image.symbol_at(call).filter(|symbol| symbol.is_function && symbol.size > 0);
    let end = match (named, crate::xref::Xref::of(image)) {
        (Some(symbol), _) => Some(symbol.address + symbol.size),
        (None, Some(xref)) => xref.sized_function_around(call).map(|function| function.end),
        // An excerpt has no unwind table, but it leaves out the code that lifting the whole file did not come to.
        (None, None) => {
            let mut next = [0xff; 2];
            image.peek_into(address, &mut next);
            (next == [0, 0]).then_some(address)
        }
    };
    end == Some(address)
}
