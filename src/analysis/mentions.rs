//! The constants that the original's instructions spell out, and whether as addresses or as numbers.
//!
//! Once lifted, `lea rax, [rip + 0xf00]` and `mov eax, 0x2000` may be the same constant. This is what is left to tell
//! them apart.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spelling {
    /// Counted from the instruction's own place, or listed by a relocation.
    Address,
    /// Written out, and the same wherever the file is loaded.
    Literal,
    /// A run at another base has shown that it is no address.
    Number,
}

#[derive(Default)]
pub struct Mentions {
    /// By value: each instruction that spells it, and how.
    spellings: BTreeMap<u64, Vec<(u64, Spelling)>>,
    /// Some instruction holds a relocated word, so every absolute address in the code would be one.
    pub has_relocations: bool,
}

impl Mentions {
    pub fn add(&mut self, value: u64, at: u64, spelling: Spelling) {
        self.spellings.entry(value).or_default().push((at, spelling));
    }

    /// Overrules the instructions with what a run has shown.
    pub fn correct(&mut self, value: u64, spelling: Spelling) {
        self.spellings.insert(value, vec![(0, spelling)]);
    }

    /// How the nearest instruction before `at` spells the value, and whether all the others agree.
    pub fn spelling(&self, value: u64, at: u64) -> Option<(Spelling, bool)> {
        let all = self.spellings.get(&value)?;
        let &(_, nearest) = all.iter().min_by_key(|(place, _)| (*place > at, place.abs_diff(at)))?;
        Some((nearest, all.iter().all(|&(_, spelling)| spelling == nearest)))
    }

    /// Whether `literal` is spelt within `distance` bytes after an instruction that takes `address`.
    pub fn literal_follows(&self, address: u64, literal: u64, distance: u64) -> bool {
        let places = |value, wanted| {
            let all = self.spellings.get(&value).into_iter().flatten();
            all.filter(move |&&(_, spelling)| spelling == wanted).map(|&(at, _)| at)
        };
        places(literal, Spelling::Literal)
            .any(|at| places(address, Spelling::Address).any(|taken| at > taken && at - taken <= distance))
    }

    /// The values within `first..=last` that are spelt as addresses, in order.
    pub fn addresses(&self, first: u64, last: u64) -> impl DoubleEndedIterator<Item = u64> {
        let within = self.spellings.range(first..=last.max(first));
        within.filter(|(_, all)| all.iter().any(|&(_, it)| it == Spelling::Address)).map(|(&value, _)| value)
    }
}
