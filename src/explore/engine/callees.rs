//! Whether a function of the file is followed or stays a call.

use super::attempt::Engine;
use crate::explore::learn::callees::{self, Looks};
use crate::explore::plan::{Choice, Class, Lesson, Reason};
use crate::ir::Value;
use crate::summary::{self, Summary};
use crate::x86::Control;
use std::rc::Rc;

impl Engine<'_> {
    pub(super) fn summary(&mut self, address: u64) -> Rc<Summary> {
        self.survey.summaries.of(self.image, self.request.types, address)
    }

    pub(super) fn ends_function(&self, returns_to: Value) -> bool {
        returns_to.as_constant().is_some_and(|address| summary::ends_function(self.image, address))
    }

    /// Whether control that arrives at `destination` from the instruction at `address` makes a call that stays.
    #[inline]
    pub(super) fn stays_a_call(&mut self, control: Control, address: u64, destination: u64) -> bool {
        let is_call = matches!(control, Control::Call(_));
        if self.plan.kept_calls.contains(&destination) || self.seen.recursive.contains(&destination) {
            return is_call || destination != self.request.boundary.address;
        }
        (self.plan.keeps_native_calls || self.plan.is_plain) && self.is_native_call(control, address, destination)
    }

    #[cold]
    fn is_native_call(&mut self, control: Control, address: u64, destination: u64) -> bool {
        let (image, is_call) = (self.image, matches!(control, Control::Call(_)));
        let is_entered = match control {
            // An interpreter's handlers may be plain functions too, but it calls them through a table.
            Control::Call(_) => {
                let mut opcode = [0];
                image.peek_into(address, &mut opcode);
                opcode == [0xe8] || !self.survey.is_interpreted()
            }
            // A virtual machine in a section of its own leaves it to call a function.
            Control::Return(_) => {
                image.segment_at(address) != image.segment_at(destination)
                    && self.path.calls.iter().all(|call| call.returns_to.offset() != destination)
            }
            _ => image.symbol_at(destination).is_some_and(|symbol| {
                symbol.is_function && symbol.address == destination && image.symbol_at(address) != Some(symbol)
            }),
        };
        if !is_entered || self.plan.followed.contains(&destination) || destination == self.request.boundary.address {
            return false;
        }
        let (summary, usual) = (self.summary(destination), crate::types::Convention::default_for(self.abi));
        // The middle of a function expects values in any register.
        let has_usual_arguments = summary.reads & summary::set_of(usual.preserved()) == 0;
        if summary.is_stub || !(is_call || has_usual_arguments) {
            return false;
        }
        if self.plan.keeps_native_calls && self.is_plain(&summary) {
            return true;
        }
        let (summaries, types) = (&mut self.survey.summaries, self.request.types);
        let mut is_tiny = || summaries.size_with_callees(image, types, destination, callees::TINY_SIZE).is_some();
        self.plan.is_plain && !summary.needs_caller && !is_tiny()
    }

    /// Whether the function is as a compiler wrote it, and following its callees has shown no protection either.
    pub fn shows_no_protection(&mut self) -> bool {
        if !self.may_turn_plain() || !self.looks_plain(self.request.boundary.address) {
            return false;
        }
        let costs = callees::costs(&self.evidence());
        let interpreting = costs.into_iter().filter(|(_, cost)| cost.is_mostly_dispatched());
        let walks_byte_code = self.survey.sightings.program_counter().is_some();
        let is_protected = |(callee, _): (u64, _)| {
            let summary = self.summary(callee);
            !self.is_library(callee) && (walks_byte_code || crate::scan::looks_protected(self.image, &summary.extent))
        };
        !(interpreting.collect::<Vec<_>>().into_iter().any(is_protected)
            || (walks_byte_code && callees::is_mostly_dispatched(&self.evidence())))
    }

    /// An interpreter whose byte code is not known yet looks like any code, so only its size and shape can tell.
    pub(super) fn may_hide_a_vm(&mut self) -> bool {
        let own = self.request.boundary.address;
        self.is_self_contained(own)
            || self.plan.memory.ranges(Class::Changing).any(|range| self.plan.is_walked(&range))
            || self.summary(own).callees.iter().any(|&callee| {
                let extent = &self.summary(callee).extent;
                !self.is_library(callee) && crate::scan::looks_protected(self.image, extent)
            })
    }

    fn is_library(&self, function: u64) -> bool {
        let symbol = self.image.symbol_at(function).filter(|symbol| symbol.address == function);
        symbol.is_some_and(|symbol| self.request.types.is_shipped(&symbol.name))
    }

    fn is_self_contained(&mut self, function: u64) -> bool {
        let (image, types) = (self.image, self.request.types);
        self.survey.summaries.size_with_callees(image, types, function, callees::SELF_CONTAINED_SIZE).is_some()
    }

    fn is_plain(&self, summary: &Summary) -> bool {
        summary.is_regular && !summary.needs_caller && !crate::scan::looks_protected(self.image, &summary.extent)
    }

    pub(super) fn looks_plain(&mut self, function: u64) -> bool {
        let summary = self.summary(function);
        self.is_plain(&summary)
    }

    /// As [`Engine::shows_no_protection`], on weaker grounds, for a lift that has failed anyway: plain code may walk a
    /// table as if it were byte code, or have an interpreter's shape.
    pub fn looks_unprotected(&mut self) -> bool {
        let mut callees = callees::costs(&self.evidence()).into_keys();
        self.may_turn_plain()
            && self.summary(self.request.boundary.address).is_regular
            && !callees::is_mostly_dispatched(&self.evidence())
            && callees.all(|callee| self.is_library(callee) || self.looks_plain(callee))
    }

    fn may_turn_plain(&self) -> bool {
        self.request.program.is_none() && self.request.boundary.region.is_none() && !self.plan.is_plain
    }

    /// The followed callees that have cost too much.
    pub(super) fn costly_callees(&mut self) -> Vec<Choice> {
        let mut lessons = Vec::new();
        for (callee, cost) in callees::costs(&self.evidence()) {
            let summary = self.summary(callee);
            let looks = Looks {
                is_plain: self.is_plain(&summary),
                is_self_contained: self.is_self_contained(callee),
                is_library: self.is_library(callee),
            };
            if !self.plan.followed.contains(&callee) && !callees::is_worth_following(cost, &looks) {
                lessons.push((Lesson::KeepCall(callee), Reason::Costly));
            }
        }
        lessons
    }
}
