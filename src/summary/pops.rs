//! How much each unknown callee of a 32-bit function pops, from the need for the stack pointer to balance.

use super::Site;

/// No function pops more.
const MOST_POPPED: i64 = 256;
/// What a function that returns a struct pops on Linux: the hidden pointer. Nothing else pops there.
const HIDDEN_POINTER: i64 = 4;

/// The stack pointer, as a distance from its value at entry: `offset`, and what the calls so far have popped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    pub offset: i64,
    /// The last unknown call on the way.
    pub after: Option<usize>,
}

pub struct Call {
    pub returns_to: u64,
    pub site: Site,
    /// The unknown call before it on the way from the entry.
    pub after: Option<usize>,
    /// The caller takes this much stack again right after the call, as GCC does to undo a pop.
    pub taken_back: u64,
    pub popped: Option<i64>,
}

/// The unknown calls of one function, each after those that lead to it.
#[derive(Default)]
pub struct Calls {
    pub all: Vec<Call>,
    /// Pairs that must be equal.
    pub balances: Vec<(Depth, Depth)>,
}

impl Depth {
    pub fn plus(self, bytes: i64) -> Depth {
        Depth { offset: self.offset.wrapping_add(bytes), ..self }
    }
}

impl Calls {
    /// Gives every call a count. Where the balances leave a choice, the code around the call decides.
    pub fn solve(&mut self, is_windows: bool) {
        let mut open: Vec<(Vec<(usize, i64)>, i64)> = self.balances.iter().map(|&(a, b)| self.equation(a, b)).collect();
        let estimates = self.estimates(is_windows);
        for (next, estimate) in estimates.into_iter().enumerate() {
            while self.all[next].popped.is_none() && self.deduce(&mut open, is_windows) {}
            self.all[next].popped.get_or_insert(estimate);
        }
        self.all.iter_mut().for_each(|call| call.site.popped = call.popped.unwrap_or(0) as u64);
    }

    pub fn value(&self, depth: Depth) -> i64 {
        let way = std::iter::successors(depth.after, |&call| self.all[call].after);
        depth.offset.wrapping_add(way.map(|call| self.all[call].popped.unwrap_or(0)).sum())
    }

    /// The calls that are on the way to only one of two equal depths, each with its sign, and what they add up to.
    fn equation(&self, a: Depth, b: Depth) -> (Vec<(usize, i64)>, i64) {
        let (mut terms, mut first, mut second) = (Vec::new(), a.after, b.after);
        while let Some(call) = first.max(second).filter(|_| first != second) {
            let (side, sign) = if first > second { (&mut first, 1) } else { (&mut second, -1) };
            terms.push((call, sign));
            *side = self.all[call].after;
        }
        (terms, b.offset.wrapping_sub(a.offset))
    }

    /// Settles the calls that some balance leaves no choice for. Gives whether there were any.
    fn deduce(&mut self, open: &mut Vec<(Vec<(usize, i64)>, i64)>, is_windows: bool) -> bool {
        let mut has_deduced = false;
        open.retain_mut(|(terms, total)| {
            terms.retain(|&(call, sign)| self.all[call].popped.inspect(|popped| *total -= sign * popped).is_none());
            let Some(&(_, sign)) = terms.first() else { return false };
            let is_forced = terms.len() == 1 || (*total == 0 && terms.iter().all(|&(_, other)| other == sign));
            let popped = sign.wrapping_mul(*total);
            // A call that never returns runs into other code, and makes a balance that is false.
            let most = if is_windows { MOST_POPPED } else { HIDDEN_POINTER };
            if is_forced && (0..=most).contains(&popped) && popped % 4 == 0 {
                terms.iter().for_each(|&(call, _)| self.all[call].popped = Some(popped));
                has_deduced = true;
            }
            !is_forced
        });
        has_deduced
    }

    /// On Windows, arguments that the caller does not remove were popped. It may remove those of several calls at once.
    fn estimates(&self, is_windows: bool) -> Vec<i64> {
        let mut estimates = vec![0; self.all.len()];
        for (index, call) in self.all.iter().enumerate().filter(|_| is_windows) {
            let Site { pushed, cleaned, .. } = call.site;
            estimates[index] = match cleaned {
                0 if pushed == 0 => call.taken_back as i64,
                0 => pushed as i64,
                _ => 0,
            }
            .min(MOST_POPPED);
            let mut surplus = cleaned.saturating_sub(pushed) as i64;
            for earlier in std::iter::successors(call.after, |&earlier| self.all[earlier].after) {
                if estimates[earlier] == 0 || estimates[earlier] > surplus {
                    break;
                }
                surplus -= std::mem::take(&mut estimates[earlier]);
            }
        }
        estimates
    }
}
