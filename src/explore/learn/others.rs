//! What the rest of the file does with a range of data, from its cross-references.
//!
//! *Other code* is every function of which no part ran in this lift, but for those that only such code leads to. Of
//! the rest, the attempt itself shows what can happen.

use crate::explore::evidence::Evidence;
use crate::memory::Extents;
use crate::types::effects;
use crate::xref::{Access, Reference, Xref};
use std::ops::Range;

/// How many calls up a function is looked for among the interpreter's. Past that it counts as other code.
const DEEPEST_HELPER: u32 = 4;

pub struct Others<'a> {
    evidence: &'a Evidence<'a>,
    xref: &'a Xref,
    ran: Extents,
}

/// Why data may change, the most certain last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Threat {
    Exported,
    /// The instruction takes its address, and gives that away.
    PassedOn(u64),
    /// The instruction stores through an index into an array of unknown size, which may end before the data.
    Indexed(u64),
    Written(u64),
}

#[derive(Default)]
pub struct Interest {
    /// Other code reads or writes it.
    pub is_named: bool,
    /// A pointer from outside may lead to it.
    pub may_be_pointed_to: bool,
}

impl<'a> Others<'a> {
    /// `None` for an excerpt, which has no other code to look at.
    pub fn new(evidence: &'a Evidence<'a>) -> Option<Others<'a>> {
        Some(Others { evidence, xref: Xref::of(evidence.image)?, ran: evidence.survey.code.ranges().collect() })
    }

    /// The variable that holds `address`, with any scalars that follow an array.
    pub fn variable_around(&self, address: u64) -> Range<u64> {
        self.xref.object_around(address).map_or(address..address + 1, |bounds| bounds.wide)
    }

    fn has_run(&self, function: u64) -> bool {
        self.xref.function_around(function).is_some_and(|function| self.ran.overlaps(&function))
    }

    /// Whether a function ran, or is a handler or helper that the byte code at hand never needed.
    fn is_interpreters(&self, function: u64, depth: u32) -> bool {
        if self.has_run(function) {
            return true;
        }
        let (uses, word) = (self.xref.uses(&(function..function + 1)), self.evidence.word());
        let is_beside_handler = |slot: u64| {
            let table = self.variable_around(slot).step_by(word as usize);
            table.filter_map(|at| self.evidence.image.read(at, word as u8)).any(|entry| self.ran.contains(entry))
        };
        let callers = self.xref.calls_to(function).iter().filter_map(|call| self.xref.function_at(call.at));
        let users: Vec<u64> = callers.chain(uses.references.iter().map(|it| it.function)).collect();
        depth < DEEPEST_HELPER
            && !uses.is_exported
            && !(users.is_empty() && uses.pointers.is_empty())
            && uses.pointers.iter().all(|pointer| is_beside_handler(pointer.slot))
            && users.into_iter().all(|user| user == function || self.is_interpreters(user, depth + 1))
    }

    /// The instructions that name `bytes`, and those that get a pointer which may lead there.
    fn references(&self, bytes: &Range<u64>) -> (Vec<Reference>, Vec<Reference>, bool) {
        let variable = self.variable_around(bytes.start).start..self.variable_around(bytes.end - 1).end;
        let uses = self.xref.uses(&variable);
        let reaches = |it: &Reference| {
            it.is_indexed || (it.target < bytes.end && bytes.start < it.target.saturating_add(it.bytes.into()))
        };
        let (mut pointers, mut direct): (Vec<_>, Vec<_>) =
            uses.references.into_iter().partition(|it| it.access == Access::Address);
        direct.retain(reaches);
        for slot in uses.pointers.iter().map(|pointer| pointer.slot).filter(|slot| !variable.contains(slot)) {
            let loads = self.xref.uses(&(slot..slot + 1)).references.into_iter();
            pointers.extend(loads.filter(|it| it.access != Access::Address));
        }
        (direct, pointers, uses.is_exported)
    }

    /// Whether only the guessed size of an array lets the instruction reach anything beyond its start.
    fn is_guess(&self, reference: &Reference) -> bool {
        reference.is_indexed && self.evidence.image.symbol_at(reference.target).is_none()
    }

    /// The most certain way in which other code may change `bytes`.
    pub fn threat_to(&self, bytes: &Range<u64>) -> Option<Threat> {
        let (direct, pointers, is_exported) = self.references(bytes);
        let is_other = |it: &Reference| !self.is_interpreters(it.function, 0);
        let writes = direct.iter().filter(|it| it.access == Access::Write && is_other(it));
        let through_pointer = |it: &Reference| {
            let fate = self.xref.fate(it.at, &|callee| self.ran.contains(callee));
            let is_given = fate.imports.iter().any(|given| !effects::only_reads(&given.import, given.argument));
            let written = fate.writes.first().map(|&at| Threat::Written(at));
            written.or((fate.escapes || is_given).then_some(Threat::PassedOn(it.at)))
        };
        let indirect = pointers.iter().filter(|it| is_other(it)).filter_map(through_pointer);
        let writes = writes.map(|it| if self.is_guess(it) { Threat::Indexed(it.at) } else { Threat::Written(it.at) });
        writes.chain(indirect).chain(is_exported.then_some(Threat::Exported)).max()
    }

    /// Whether the code that ran names `bytes` in an instruction, so that other code would too.
    pub fn is_named_here(&self, bytes: &Range<u64>) -> bool {
        self.xref.uses(bytes).references.iter().any(|it| self.ran.contains(it.at))
    }

    pub fn interest_in(&self, bytes: &Range<u64>) -> Interest {
        let (direct, pointers, is_exported) = self.references(bytes);
        let is_other = |it: &Reference| !self.is_interpreters(it.function, 0);
        let variable = self.variable_around(bytes.start);
        let is_handed = self.evidence.seen.handed.iter().any(|it| it.is_certain && variable.contains(&it.address));
        Interest {
            is_named: direct.iter().any(|it| is_other(it) && !(self.evidence.plan.has_arrived && self.is_guess(it))),
            may_be_pointed_to: is_exported || is_handed || pointers.iter().any(is_other),
        }
    }
}
