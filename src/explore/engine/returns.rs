//! Recursion in byte code. Its stack stays real memory, and a return chooses among the places just after its calls.

use super::attempt::Engine;
use super::stop::{Arm, Fork, Stop};
use crate::explore::evidence::returns::Return;
use crate::explore::learn::{Learner, returns};
use crate::explore::paths::symbols::Leaves;
use crate::ir::Value;

impl Engine<'_> {
    /// Call for a store to real memory.
    pub(super) fn note_push(&mut self, value: Value) {
        let (Some(bits), fetches) = (value.as_constant(), self.path.fetches) else { return };
        // An operand that is pushed as it stands is data, however much it looks like a place in the byte code.
        if self.image.read(fetches[0], 1) != Some(bits) {
            self.survey.returns.pushed.insert((value, fetches));
        }
    }

    /// Call at a dispatch that is not constant. It is too late to fork there, so the fetch is found for the next attempt.
    pub(super) fn find_return(&mut self, leaves: &Leaves) -> Result<(), Stop> {
        match returns::fetcher(&self.evidence(), leaves) {
            Some(fetcher) if self.survey.returns.fetchers.insert(fetcher) => {
                log::debug!("a return fetches at {fetcher:#x}");
                Err(Stop::Restart(Learner::Returns, Vec::new()))
            }
            _ => Ok(()),
        }
    }

    /// Call for a load from a computed address. If it follows a return, splits off the next site that is left to try.
    pub(super) fn fork_on_return(&mut self, address: Value) -> Result<(), Stop> {
        let is_fetch = self.survey.returns.fetchers.contains(&self.terms.origin);
        let Some(popped) = is_fetch.then(|| returns::popped_under(&self.evidence(), address)).flatten() else {
            return Ok(());
        };
        let sites = self.survey.returns.sites(&self.terms, address, popped);
        for &(pushed, place) in &sites {
            let tested = self.terms.equal(popped, pushed);
            let replacements = vec![(popped, pushed)];
            match tested.as_constant().or_else(|| self.path.guards.lookup(tested)) {
                Some(0) => {}
                Some(_) => return Err(Stop::Substitute(replacements)),
                None => {
                    let other = Arm { bits: 0, root: (tested, 0), replacements: Vec::new() };
                    let arms = vec![Arm { bits: 1, root: (address, place), replacements }, other];
                    return Err(Stop::Fork(Fork { tested, arms }));
                }
            }
        }
        self.seen.returns.push(Return { address, popped, sites: sites.iter().map(|&(pushed, _)| pushed).collect() });
        Err(Stop::Trap)
    }
}
