//! The table of rewrite rules, read from the `.rules` files beside this one.
//!
//! A line is `from => to`, `from => to if condition`, or `one <=> other`, in the syntax of `unvirt simplify`. A rule
//! holds at every width, and applies when the facts prove its condition. Comparisons give one bit.
//!
//! | Spelling | Meaning |
//! |---|---|
//! | `x`, `A` | Any value; any constant |
//! | `W`, `TOP`, `MIN`, `MAX` | The width; the width less one; the least and greatest signed numbers |
//! | `zext(x)`, `sext(x)`, `trunc(x)`, `cast(x)` | `x` at the width of its context; `cast` truncates or zero-extends |
//! | `width(x)`, `ones(x)` | The width of `x`, and all ones at that width |

mod pattern;
#[cfg(test)]
mod tests;

use super::graph::Kind;
use crate::ir::Op;
pub use pattern::{Pattern, Step, VARIABLES};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

const THEMES: [&str; 6] = [
    include_str!("arithmetic.rules"),
    include_str!("bitwise.rules"),
    include_str!("casts.rules"),
    include_str!("comparisons.rules"),
    include_str!("selects.rules"),
    include_str!("shifts.rules"),
];

pub struct Rule {
    pub from: Pattern,
    pub to: Pattern,
    pub condition: Option<Pattern>,
    /// The [`kind_bit`] that each operand of `from` must have, which rules out most places at once.
    pub needs: [u64; 3],
}

impl Rule {
    /// The one or two rules on a line.
    fn parse(line: &str) -> Vec<Rule> {
        let (sides, condition) = line.split_once(" if ").map_or((line, None), |(sides, rest)| (sides, Some(rest)));
        let directions = match (sides.split_once(" <=> "), sides.split_once(" => ")) {
            (Some((one, other)), _) => vec![(one, other), (other, one)],
            (_, sides) => vec![sides.expect("a rule has an arrow")],
        };
        let rule = |(from, to)| {
            let mut names = Vec::new();
            let mut parse = |text| Pattern::parse(text, &mut names);
            let (from, to, condition) = (parse(from), parse(to), condition.map(parse));
            let needs = [0, 1, 2].map(|index| match from.operands().get(index) {
                Some(&Pattern::Op(op, _)) => kind_bit(Kind::Op(op)),
                Some(Pattern::Literal(_) | Pattern::Variable { is_constant: true, .. }) => kind_bit(Kind::Constant(0)),
                _ => 0,
            });
            Rule { from, to, condition, needs }
        };
        directions.into_iter().map(rule).collect()
    }
}

fn lines() -> impl Iterator<Item = &'static str> {
    THEMES.into_iter().flat_map(str::lines).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// The rules whose left side is an `op`.
pub fn starting_with(op: Op) -> &'static [Rule] {
    static RULES: LazyLock<FxHashMap<Op, Vec<Rule>>> = LazyLock::new(|| {
        let mut rules: FxHashMap<Op, Vec<Rule>> = FxHashMap::default();
        for rule in lines().flat_map(Rule::parse) {
            let Pattern::Op(op, _) = rule.from else { unreachable!("a rule starts with an operation") };
            rules.entry(op).or_default().push(rule);
        }
        rules
    });
    RULES.get(&op).map_or(&[], Vec::as_slice)
}

/// One bit for each kind of node that rules often look for. The rare kinds share one.
pub fn kind_bit(kind: Kind) -> u64 {
    use Op::*;
    const COMMON: [Op; 21] = [
        Add,
        Sub,
        Mul,
        And,
        Or,
        Xor,
        Not,
        Neg,
        Shl,
        LShr,
        AShr,
        RotL,
        RotR,
        Eq,
        Ult,
        Slt,
        Select,
        ZExt,
        SExt,
        Extract(0),
        UDiv,
    ];
    match kind {
        Kind::Symbol(_) => 0,
        Kind::Constant(_) => 1,
        Kind::Op(op) => 2 << COMMON.iter().position(|&common| common == op).unwrap_or(COMMON.len()),
    }
}
