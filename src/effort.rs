//! A clock that ticks on work instead of time, so that giving up comes at the same point on every machine.
//!
//! What takes long differs from file to file: instructions, merges, ranges, the e-graph, the prover. So each of them
//! reports here, and one budget bounds their sum.

use std::cell::Cell;

/// Each kind is worth about the nanoseconds that it takes natively. See `docs/limits.md` for the method.
#[derive(Clone, Copy)]
pub enum Work {
    ExploredInstruction = 24,
    ExploredBlock = 20_000,
    /// More than its time, for the memory that it keeps.
    DecodedInstruction = 2000,
    Mark = 70,
    MergedCell = 900,
    SweptCell = 7,
    ModelledAccess = 250,
    Term = 500,
    VisitedTerm = 60,
    Summand = 340,
    Range = 110,
    CutValue = 30,
    SimplifierNode = 4000,
    MatchedNode = 650,
    Gate = 800,
    Propagation = 130,
    PassOverEffect = 230,
    InterpretedOperation = 59,
    EmulatedInstruction = 8,
}

thread_local! {
    static NOW: Cell<u64> = const { Cell::new(0) };
    static DEADLINE: Cell<u64> = const { Cell::new(u64::MAX) };
}

#[inline]
pub fn spend(work: Work, count: usize) {
    NOW.set(NOW.get() + work as u64 * count as u64);
}

/// Only the distance between two readings means anything.
#[inline]
pub fn now() -> u64 {
    NOW.get()
}

/// What remains of the tightest budget around the caller.
pub fn left() -> u64 {
    DEADLINE.get().saturating_sub(now())
}

/// Runs `work` with a budget of `ticks` at most. Nothing is interrupted: the work itself asks what is [`left`].
pub fn within<T>(ticks: u64, work: impl FnOnce() -> T) -> T {
    granting(ticks.min(left()), work)
}

/// [`within`], even if the budget around the caller has less left.
pub fn granting<T>(ticks: u64, work: impl FnOnce() -> T) -> T {
    struct Restore(u64);
    impl Drop for Restore {
        fn drop(&mut self) {
            DEADLINE.set(self.0);
        }
    }
    let _restore = Restore(DEADLINE.replace(now().saturating_add(ticks)));
    work()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inner_budget_cannot_outlast_an_outer_one() {
        within(1000, || {
            spend(Work::Term, 1);
            assert_eq!((within(u64::MAX, left), within(10, left), left()), (500, 10, 500));
            spend(Work::Term, 2);
            assert_eq!((left(), granting(10, left)), (0, 10));
        });
        assert!(left() > 1 << 60);
    }
}
