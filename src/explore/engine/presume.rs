//! Fixing the symbols that block control although they are no real inputs: byte code, and undefined values.
//!
//! An undefined value is fixed at zero for *all* its uses. Deciding only the branch would let the rest of
//! the function compute with a value that contradicts the path.

use super::attempt::Engine;
use super::stop::Stop;
use super::writable::Use;
use crate::explore::cause::Cause;
use crate::explore::learn::Learner;
use crate::explore::learn::control;
use crate::explore::paths::symbols::{Conditions, Leaves, Source};
use crate::ir::Value;

/// An address that lies far apart for each of these takes its place from the undefined value. One that takes only a
/// flag or a small index from it is junk, and the self-check tests that with random values.
const PROBES: [u64; 3] = [0, 0x5555_5555_5555_5555, 0x3c3c_3c3c_3c3c_3c3e];
const FARTHEST_INDEX: u64 = 1 << 20;

impl Engine<'_> {
    /// Asks for a substitution if presuming helps. A branch that byte code alone decides is answered in
    /// place, so that the next test of the same opcode is seen too.
    pub(super) fn presume(&mut self, root: Value, leaves: &Leaves, used: Use) -> Result<Option<u64>, Stop> {
        let direct = || leaves.found.iter().filter(|(_, fetched)| !fetched).map(|&(leaf, _)| leaf);
        let mut globals: Vec<Value> = direct().filter(|&leaf| self.may_presume(leaf)).collect();
        let others = leaves.found.len() - globals.len();
        let is_alone = !leaves.partial && others == direct().filter(|&leaf| leaf == self.inputs.sp).count();
        globals.retain(|&leaf| is_alone || self.evidence().looks_like_operand(leaf));
        if globals.is_empty() {
            return Ok(None);
        }
        let is_wide = |operand| self.terms.facts(operand).max - self.terms.facts(operand).min > FARTHEST_INDEX;
        if used == Use::Branch && control::compared_operand(&self.terms, root).is_some_and(is_wide) {
            for (address, _) in globals.iter().filter_map(|&symbol| self.symbols.global(symbol)) {
                self.seen.reads.entry(address).or_default().is_compared = true;
            }
        }
        let mut replacements = self.presume_globals(&globals, if is_alone { used } else { Use::Address });
        if used == Use::Branch && is_alone && others == 0 {
            replacements.retain(|(symbol, _)| !globals.contains(symbol));
            if replacements.is_empty() {
                return Ok(Some(self.terms.evaluate(root, |symbol| self.seen.presumed[&symbol].offset())));
            }
        }
        Err(Stop::Substitute(replacements))
    }

    /// The constant that a control location holds, if only writable data decides it. The state keeps the symbols,
    /// so that what they go on to steer is still seen.
    pub(super) fn presume_control(&mut self, value: Value) -> Value {
        if self.is_settled(value) {
            return value;
        }
        let leaves = self.symbols.leaves(&self.terms, value, Conditions::Follow);
        let is_known = |&(leaf, _): &(Value, bool)| self.seen.presumed.contains_key(&leaf) || self.may_presume(leaf);
        if leaves.partial || !leaves.found.iter().all(is_known) {
            return value;
        }
        leaves.found.iter().for_each(|&(leaf, _)| _ = self.presume_loaded(leaf));
        value.like(self.terms.evaluate(value, |symbol| self.seen.presumed[&symbol].offset()))
    }

    pub(super) fn presume_undefined(&mut self, leaves: &Leaves) -> Result<(), Stop> {
        let undefined = leaves.found.iter().filter(|&&(leaf, fetched)| !fetched && self.symbols.is_undefined(leaf));
        let replacements: Vec<_> = undefined.map(|&(leaf, _)| (leaf, leaf.like(0))).collect();
        let lessons = self.needs_whole_vectors(|half| replacements.iter().any(|&(leaf, _)| leaf == half));
        if !lessons.is_empty() {
            return Err(Stop::Restart(Learner::Calls, lessons));
        }
        self.seen.presumed.extend(replacements.iter().copied());
        if replacements.is_empty() { Ok(()) } else { Err(Stop::Substitute(replacements)) }
    }

    /// As [`Engine::presume_undefined`], for an address or a jump's target. Junk that cancels out does no harm there,
    /// but zero in place of a pointer would give a result that only looks complete.
    pub(super) fn presume_junk(&mut self, root: Value, leaves: &Leaves) -> Result<(), Stop> {
        for &(leaf, _) in leaves.found.iter().filter(|(_, fetched)| !fetched) {
            let Some(Source::Undefined { name }) = self.symbols.source(leaf) else { continue };
            let with = |bits: u64| {
                let least =
                    |symbol| if symbol == leaf { leaf.like(bits).offset() } else { self.terms.facts(symbol).min };
                self.terms.evaluate(root, least)
            };
            let [zero, first, second] = PROBES.map(with);
            if first != second && first.abs_diff(zero).min(second.abs_diff(zero)) > FARTHEST_INDEX {
                return Err(Stop::Stuck(Cause::UndefinedAddress(name.clone())));
            }
        }
        self.presume_undefined(leaves)
    }

    /// Returns what `address` depends on, once nothing of that can be presumed.
    pub(super) fn presume_for_address(&mut self, address: Value) -> Result<Leaves, Stop> {
        let leaves = self.symbols.leaves(&self.terms, address, Conditions::Follow);
        self.presume(address, &leaves, Use::Address)?;
        self.presume_junk(address, &leaves)?;
        Ok(leaves)
    }
}
