//! Checks what a [`Flow`] promises, so that a fault shows at the pass that made it.

use super::census::live_terms;
use crate::analysis::Cfg;
use crate::ir::{Action, Exit, Flow, TermId, Value};
use rustc_hash::FxHashMap;

/// A block, and how many of its effects have run.
type Point = (usize, usize);

/// Blocks must be in reverse post-order. The error says which promise is broken, and where.
pub fn verify(flow: &Flow) -> Result<(), String> {
    let cfg = Cfg::of(flow);
    if !cfg.predecessors[0].is_empty() || !flow.blocks[0].phis.is_empty() {
        return Err("the entry has predecessors or phis".into());
    }
    let precedes = |a: Point, b: Point| if a.0 == b.0 { a.1 <= b.1 } else { cfg.dominates(a.0, b.0) };
    let mut ready = definitions(flow)?;
    for term in live_terms(flow) {
        let Some(node) = flow.terms.node(term) else {
            ready.get(&term).ok_or_else(|| format!("{:?} is used, and never defined", flow.terms.value(term)))?;
            continue;
        };
        let points = || node.iter().filter_map(|operand| operand.term()).map(|operand| ready[&operand]);
        let latest = points().max().unwrap_or((0, 0));
        if !points().all(|point| precedes(point, latest)) {
            return Err(format!("the operands of {:?} are never at hand together", flow.terms.value(term)));
        }
        ready.insert(term, latest);
    }
    for (block, contents) in flow.blocks.iter().enumerate() {
        let require = |holds: bool, fault: &str| if holds { Ok(()) } else { Err(format!("b{block}: {fault}")) };
        let is_ready = |value: &Value, at| value.term().is_none_or(|term| precedes(ready[&term], (block, at)));
        for (position, effect) in contents.effects.iter().enumerate() {
            let operands = effect.action.operands();
            require(operands.iter().all(|it| is_ready(it, position)), "an effect comes before its operand")?;
            let is_access = !matches!(effect.action, Action::Call { .. });
            require(
                !is_access || operands[0].width() == flow.declarations.pointer_width,
                "an address has the wrong width",
            )?;
        }
        let is_ready = |value| is_ready(value, contents.effects.len());
        require(contents.exit.value().is_none_or(is_ready), "the exit comes before its value")?;
        let is_wide = matches!(contents.exit, Exit::Branch { condition, .. } if condition.width() != 1);
        require(!is_wide, "a condition is not one bit")?;
        for edge in contents.exit.edges() {
            let widths = flow.blocks[edge.target.0].phis.iter().map(|phi| phi.width());
            require(
                widths.eq(edge.inputs.iter().map(|input| input.width())),
                "an edge does not fit its target's phis",
            )?;
            require(edge.inputs.iter().all(is_ready), "an edge comes before its input")?;
        }
    }
    Ok(())
}

/// The point from which each symbol has a value.
fn definitions(flow: &Flow) -> Result<FxHashMap<TermId, Point>, String> {
    let mut all: Vec<(&Value, Point)> = flow.parameters.iter().chain(&flow.objects).map(|it| (it, (0, 0))).collect();
    for (block, contents) in flow.blocks.iter().enumerate() {
        all.extend(contents.phis.iter().map(|phi| (phi, (block, 0))));
        for (position, effect) in contents.effects.iter().enumerate() {
            all.extend(effect.action.results().iter().map(|result| (result, (block, position + 1))));
        }
    }
    let mut points = FxHashMap::default();
    for (symbol, point) in all {
        let term = symbol.term().filter(|&term| symbol.offset() == 0 && flow.terms.node(term).is_none());
        if term.is_none_or(|term| points.insert(term, point).is_some()) {
            return Err(format!("b{}: {symbol:?} is no symbol, or is defined twice", point.0));
        }
    }
    Ok(points)
}
