//! Pointers that the library returns into an object, and that the code then cuts short, as in `(int)(strchr(s, c) - s)`.
//!
//! By now the low bits of the object's address have been folded into other constants. So the cut pointer is moved back
//! to where the object was in the file.

use crate::ir::{Action, Flow, Op, Substitution, Target, Value};
use crate::passes::support::census::{live_terms, substitute};
use crate::types::effects::{Effect, effects};
use rustc_hash::FxHashMap;

/// The result of each such call, with the argument that it points into.
pub fn insides(flow: &Flow) -> Vec<(Value, Value)> {
    let inside = |action: &Action| {
        let Action::Call { callee, arguments, results } = action else { return None };
        let callee = &flow.declarations.callees[callee.0];
        effects(&callee.name).filter(|_| callee.target == Target::Import)?.iter().find_map(|effect| match *effect {
            Effect::ReturnsInto(index) => results.first().copied().zip(arguments.get(index).copied()),
            _ => None,
        })
    };
    let calls = flow.blocks.iter().flat_map(|block| &block.effects).filter_map(|effect| inside(&effect.action));
    calls.filter(|(result, argument)| result.width() == argument.width()).collect()
}

/// `before` is [`insides`] as it was while addresses were still numbers.
pub fn move_back(flow: &mut Flow, before: &[(Value, Value)]) {
    let mut distances = FxHashMap::default();
    for (&(result, old), (_, new)) in before.iter().zip(insides(flow)) {
        let inherited = distances.get(&old.base()).copied();
        let distance = inherited.or_else(|| (old != new).then(|| flow.terms.sub(old, new)));
        distances.extend(distance.map(|distance| (result, distance)));
    }
    if distances.is_empty() {
        return;
    }
    let mut substitution = Substitution::default();
    for term in live_terms(flow) {
        let (cut, terms) = (flow.terms.value(term), &mut flow.terms);
        if let Some(pointer) = terms.as_op(cut, Op::Extract(0)).map(|node| node[0])
            && let Some(&distance) = distances.get(&pointer.base())
        {
            terms.origin = terms.origin_of(cut);
            let moved = terms.add(pointer, distance);
            substitution.replace(cut, terms.extract(moved.base(), 0, cut.width()).plus(moved.offset()));
        }
    }
    substitute(flow, substitution);
}
