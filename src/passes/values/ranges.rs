//! Puts what the analysis of ranges finds about phis into their symbols, where every rewrite can see it.

use crate::analysis::Cfg;
use crate::analysis::ranges::phi_facts;
use crate::ir::{Flow, Substitution};
use crate::passes::support::census::{Census, substitute, successor};

/// Gives each phi of which more is now known a new symbol. Whether there was one.
pub fn run(flow: &mut Flow) -> bool {
    if flow.blocks.iter().all(|block| block.phis.is_empty()) {
        return false;
    }
    let (cfg, census) = (Cfg::of(flow), Census::of(flow));
    let mut residents = vec![Vec::new(); flow.blocks.len()];
    for &term in census.live.iter().filter(|&&term| flow.terms.node(term).is_some()) {
        residents[census.get(flow.terms.value(term)).home].push(term);
    }
    let Some(solution) = phi_facts(flow, &cfg, &residents) else { return false };
    let (mut substitution, mut changed) = (Substitution::default(), false);
    for phi in flow.blocks.iter_mut().flat_map(|block| &mut block.phis) {
        let old = flow.terms.facts(*phi);
        if let Some(facts) =
            solution.get(&phi.id()).and_then(|facts| facts.intersect(old)).filter(|&facts| facts != old)
        {
            let new = successor(&mut flow.terms, *phi, facts);
            substitution.replace(std::mem::replace(phi, new), facts.as_constant().map_or(new, |bits| new.like(bits)));
            changed = true;
        }
    }
    substitute(flow, substitution);
    changed
}
