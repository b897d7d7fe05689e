//! Finds out what each of a program's references to a DLL means, once its loader has bound them.
//!
//! A plain slot holds an export's address. A protector may instead put the address of a *wrapper* in the slot, or
//! replace each instruction that uses the slot with a call of a *stub*. Both are run, to see where they come out.

use super::handover::Snapshot;
use crate::emulate::{Access, Halt, Process};
use crate::ir::mask;
use crate::x86::Slot;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const LONGEST_STUB: u64 = 2_000;
const LONGEST_WRAPPER: u64 = 200_000;
/// Of all the stubs and wrappers of a file.
const MOST_STEPS: u64 = 50_000_000;
/// Registers and words on the stack start with these marks, which are no addresses.
const REGISTER_MARK: u64 = 0x1100;
const STACK_MARK: u64 = 0x2200;
const CALL: u8 = 0xe8;
const CALL_LENGTH: u64 = 5;

/// An instruction that reads a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Call,
    Jump,
    /// Into the register of this number.
    Load(u8),
}

impl Use {
    /// Its bytes before the slot's place. `length` chooses between the two forms that load `eax`.
    fn opcode(self, bits: u8, length: u64) -> Vec<u8> {
        match self {
            Use::Call => vec![0xff, 0x15],
            Use::Jump => vec![0xff, 0x25],
            Use::Load(0) if bits == 32 && length == CALL_LENGTH => vec![0xa1],
            Use::Load(number) if bits == 32 => vec![0x8b, number << 3 | 5],
            Use::Load(number) => vec![0x48 | number >> 3 << 2, 0x8b, (number & 7) << 3 | 5],
        }
    }
}

/// The code that a protector put in the place of a [`Use`].
pub struct Site {
    pub range: Range<u64>,
    pub kind: Use,
    pub export: u64,
}

impl Site {
    /// The original instruction, after any `nop`s that fill the range.
    pub fn restored(&self, slot: u64, bits: u8) -> Option<Vec<u8>> {
        let length = self.range.end - self.range.start;
        let place = if bits == 32 { slot } else { slot.wrapping_sub(self.range.end) };
        let instruction = [&self.kind.opcode(bits, length)[..], &(place as u32).to_le_bytes()].concat();
        Some([vec![0x90; (length as usize).checked_sub(instruction.len())?], instruction].concat())
    }
}

#[derive(Default)]
pub struct Imports {
    /// The export that each slot stands for.
    pub slots: BTreeMap<u64, u64>,
    pub wrapped_slots: usize,
    pub sites: Vec<Site>,
    /// Slots that lead out of the image, to no export.
    pub lost_slots: BTreeSet<u64>,
}

/// Where a probe came out, and how far the stack pointer has risen, in words.
enum Exit {
    Export { export: u64, return_address: u64, risen: i64 },
    Home { pc: u64, risen: i64 },
}

struct Prober<'a> {
    process: &'a mut Process,
    home: Range<u64>,
    last_step: u64,
}

/// `bytes` starts at `base`, and the program's code is in `home`. The process is of no further use.
pub fn find(process: &mut Process, snapshot: &Snapshot, base: u64, home: Range<u64>) -> Imports {
    let (word, bits, bytes) = (process.word() as usize, process.abi.bits, &snapshot.bytes);
    let span = base..base + bytes.len() as u64;
    let value = |bytes: &[u8]| bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    let word_at = |address: u64| bytes.get(address.checked_sub(base)? as usize..)?.get(..word).map(value);
    let mut imports = Imports::default();
    let lowest = snapshot.exports.first().copied().unwrap_or(u64::MAX);
    for range in snapshot.written.iter().filter(|range| span.contains(&range.start)) {
        let words = range.clone().filter_map(|address| Some((address, word_at(address)?)));
        imports.slots.extend(words.filter(|(_, value)| *value >= lowest && snapshot.exports.contains(value)));
    }

    process.memory().poke(base, bytes);
    process.memory().protect(span.clone(), Access::ALL);
    // A stub that returns then halts, as does one that is no stub and wanders into the program.
    process.memory().protect(home.clone(), Access::READ);
    let last_step = process.emulator.steps + MOST_STEPS;
    let mut prober = Prober { process, home: home.clone(), last_step };
    let code = &bytes[(home.start - base) as usize..(home.end - base) as usize];
    let target = |end: u64, field: &[u8]| end.wrapping_add(value(field) as i32 as u64) & mask(bits);

    let mut used_slots = BTreeSet::new();
    for (address, bytes) in (home.start..).zip(code.windows(6)) {
        if matches!(bytes, [0xff, 0x15 | 0x25, ..]) || bytes[0] == 0x8b && bytes[1] & 0xc7 == 5 {
            let slot = if bits == 32 { value(&bytes[2..]) } else { target(address + 6, &bytes[2..]) };
            used_slots.insert((slot, bytes[0] == 0xff));
        }
    }
    // Among instructions, four bytes may look like an export's address by chance.
    let found: BTreeSet<u64> = imports.slots.keys().copied().collect();
    imports.slots.retain(|&slot, _| {
        let has_neighbour = found.range(slot.saturating_sub(2 * word as u64)..=slot + 2 * word as u64).count() > 1;
        !home.contains(&slot) || has_neighbour || used_slots.range((slot, false)..=(slot, true)).next().is_some()
    });
    for (slot, is_called) in
        used_slots.into_iter().filter(|(slot, _)| !imports.slots.contains_key(slot)).collect::<Vec<_>>()
    {
        let Some(wrapper) = word_at(slot).filter(|&wrapper| prober.may_be_protection(wrapper)) else { continue };
        match prober.probe(wrapper, STACK_MARK - 1, LONGEST_WRAPPER) {
            Some(Exit::Export { export, return_address, risen: -1 }) if return_address == STACK_MARK - 1 => {
                imports.wrapped_slots += usize::from(imports.slots.insert(slot, export).is_none());
            }
            _ => imports.lost_slots.extend((is_called && !span.contains(&wrapper)).then_some(slot)),
        }
    }

    // Most of these bytes are no call, and must do no harm.
    prober.process.memory().protect(span.start..home.start, Access::READ);
    prober.process.memory().protect(home.end..span.end, Access::READ | Access::EXECUTE);
    for (address, bytes) in (home.start..).zip(code.windows(5)).filter(|(_, bytes)| bytes[0] == CALL) {
        let stub = target(address + CALL_LENGTH, &bytes[1..]);
        let is_clear = |site: &Site| imports.sites.last().is_none_or(|last| last.range.end <= site.range.start);
        if let Some(site) = prober.site(address, stub).filter(is_clear) {
            imports.sites.push(site);
        }
    }
    imports
}

impl Prober<'_> {
    fn may_be_protection(&mut self, address: u64) -> bool {
        !self.home.contains(&address) && self.process.memory().holds_code(address)
    }

    /// Runs `code` as if it had been called.
    fn probe(&mut self, code: u64, return_address: u64, limit: u64) -> Option<Exit> {
        let process = &mut *self.process;
        let (word, top) = (process.word(), process.places.stack_top() - 0x1000);
        for number in 0..if word == 4 { 8 } else { 16 } {
            process.emulator.set(Slot::gpr(number), REGISTER_MARK + u64::from(number));
        }
        (0..4).try_for_each(|index| process.store_word(top + index * word, STACK_MARK + index))?;
        process.store_word(top - word, return_address)?;
        process.emulator.set(Slot::SP, top - word);
        process.emulator.jump(code);
        // The first instruction may be charged for dropping all the code that was decoded before.
        process.emulator.step();
        let end = self.last_step.min(process.emulator.steps + limit);
        let (halt, pc) = loop {
            let (halt, pc) = (process.emulator.run(end), process.emulator.pc);
            let Halt::Asked(intrinsic, arguments) = &halt else { break (halt, pc) };
            if process.windows.export_around(pc).is_some() {
                break (Halt::Outside, pc);
            }
            let results = process.answer(*intrinsic, arguments)?;
            process.emulator.answer(results);
        };
        let stack = process.emulator.get(Slot::SP);
        let risen = stack.wrapping_sub(top) as i64 / word as i64;
        match process.windows.export_around(pc) {
            _ if halt != Halt::Outside => None,
            Some(export) => Some(Exit::Export { export, return_address: process.load_word(stack)?, risen }),
            None => Some(Exit::Home { pc, risen }),
        }
    }

    /// The call is shorter than what it replaces. The spare bytes are skipped after it, or else come before it as a
    /// `push` or `pop` that the stub undoes.
    fn site(&mut self, call: u64, stub: u64) -> Option<Site> {
        let (next, bits) = (call + CALL_LENGTH, self.process.abi.bits);
        let is_near = |pc: u64| (next..next + 3).contains(&pc);
        let exit = if self.may_be_protection(stub) { self.probe(stub, next, LONGEST_STUB)? } else { return None };
        let (kind, export, has_prefix, end) = match exit {
            Exit::Export { export, return_address, risen: risen @ (-1 | 0) } if is_near(return_address) => {
                (Use::Call, export, risen == 0, return_address)
            }
            Exit::Export { export, return_address, risen: risen @ (0 | 1) }
                if return_address == STACK_MARK + risen as u64 =>
            {
                (Use::Jump, export, risen == 1, next + u64::from(risen == 0))
            }
            Exit::Home { pc, risen: risen @ -1..=1 } if is_near(pc) => {
                let process = &*self.process;
                let values = (0..if bits == 32 { 8 } else { 16 }).map(|it| (it, process.emulator.get(Slot::gpr(it))));
                let mut loaded = values.filter(|&(_, value)| process.windows.export_at(value).is_some());
                let (number, export) = loaded.next().filter(|_| loaded.next().is_none())?;
                (Use::Load(number), export, risen != 0, pc)
            }
            _ => return None,
        };
        // The `push` or `pop` of `r8` to `r15` has two bytes, and so leaves nothing to skip.
        let is_long = bits == 64 && matches!(kind, Use::Load(_)) && end == next;
        let prefix = if has_prefix { 1 + u64::from(is_long) } else { 0 };
        let site = Site { range: call - prefix..end, kind, export };
        (self.home.start <= call - prefix && end <= self.home.end && site.restored(0, bits).is_some()).then_some(site)
    }
}
