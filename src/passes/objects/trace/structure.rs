//! What each value of a `Flow` is made of, and which of its parts is the pointer.

use super::BOUNDED_INDEX;
use crate::analysis::pointers::{Role, base_of, carriers};
use crate::analysis::{Link, cfg};
use crate::ir::{Action, Flow, Op, Scalar, TermId, Value};
use crate::passes::objects::evidence::{Evidence, LOWEST_GUESSED_ADDRESS};
use rustc_hash::FxHashMap;

pub struct Structure {
    pub predecessors: Vec<Vec<Link>>,
    /// Each phi's block and position.
    pub phis: FxHashMap<TermId, (usize, usize)>,
    /// Each loaded value's address.
    pub loads: FxHashMap<TermId, Value>,
    pub roles: FxHashMap<TermId, Role>,
}

impl Structure {
    pub fn of(flow: &Flow) -> Structure {
        let (mut phis, mut loads) = (FxHashMap::default(), FxHashMap::default());
        let scalars = flow.declarations.parameters.iter().map(|parameter| &parameter.scalar);
        let mut typed: Vec<(&Value, &Scalar)> = flow.parameters.iter().zip(scalars).collect();
        for (block, contents) in flow.blocks.iter().enumerate() {
            phis.extend(contents.phis.iter().enumerate().map(|(position, phi)| (phi.id(), (block, position))));
            for effect in &contents.effects {
                match &effect.action {
                    Action::Load { result, address } => _ = loads.insert(result.id(), *address),
                    Action::Call { callee, results, .. } => {
                        typed.extend(results.iter().zip(&flow.declarations.callees[callee.0].results))
                    }
                    Action::Store { .. } => {}
                }
            }
        }
        let pointers = typed.into_iter().filter(|(_, scalar)| **scalar == Scalar::Pointer).map(|(symbol, _)| symbol);
        let roles = pointers.chain(&flow.objects).map(|symbol| (symbol.id(), Role::Pointer)).collect();
        Structure { predecessors: cfg::predecessors(&flow.blocks), phis, loads, roles }
    }

    /// The values that a term chooses between, or adds up. A phi gives its inputs.
    pub fn parts(&self, flow: &Flow, term: TermId) -> Vec<Value> {
        match (flow.terms.node(term), self.phis.get(&term)) {
            (Some(node), _) => node[carriers(node.op)].to_vec(),
            (_, Some(&(block, position))) => {
                self.predecessors[block].iter().map(|link| link.edge(&flow.blocks).inputs[position]).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The values that a term points into the same object as, if it is an address.
    pub fn bases(&mut self, flow: &Flow, evidence: &Evidence, term: TermId) -> Vec<Value> {
        match flow.terms.node(term) {
            Some(node) if node.op == Op::Add => {
                vec![node[base_of([node[0], node[1]].map(|part| self.role(flow, evidence, part)))]]
            }
            // An image below 4 GB has addresses that fit in half a register.
            Some(node) if node.op == Op::ZExt && node[0].width() >= 16 => vec![node[0]],
            Some(node)
                if node.op == Op::And && node[1].as_constant().is_some_and(|it| is_alignment(it, node.width)) =>
            {
                vec![node[0]]
            }
            _ => self.parts(flow, term),
        }
    }

    pub fn role(&mut self, flow: &Flow, evidence: &Evidence, value: Value) -> Role {
        let mut pending: Vec<(TermId, bool)> = value.term().map(|term| (term, false)).into_iter().collect();
        while let Some((term, is_ready)) = pending.pop() {
            if is_ready {
                let role = self.parts(flow, term).into_iter().map(|part| self.known_role(evidence, part)).max();
                self.roles.extend(role.map(|role| (term, role)));
            } else if !self.roles.contains_key(&term) {
                let parts = self.parts(flow, term);
                let is_opaque = |node: &crate::ir::Node| matches!(node.op, Op::And | Op::Or | Op::Xor | Op::Concat);
                let is_wide = flow.terms.facts(flow.terms.value(term)).max > BOUNDED_INDEX;
                let is_word = parts.is_empty() && is_wide && flow.terms.node(term).is_none_or(is_opaque);
                self.roles.insert(term, if is_word { Role::Word } else { Role::Index });
                pending.push((term, true));
                pending.extend(parts.iter().filter_map(|part| Some((part.term()?, false))));
            }
        }
        self.known_role(evidence, value)
    }

    /// Only once the role of the value's term is known.
    pub fn known_role(&self, evidence: &Evidence, value: Value) -> Role {
        let own = value.term().map_or(Role::Index, |term| self.roles[&term]);
        let addend = value.offset();
        let is_taken = || own < Role::Pointer && evidence.taken(addend, addend).is_some();
        if evidence.is_plausible(addend) && (own == Role::Index || addend >= LOWEST_GUESSED_ADDRESS || is_taken()) {
            Role::Pointer
        } else {
            own
        }
    }
}

/// Whether a mask clears only a few bits at the bottom.
fn is_alignment(bits: u64, width: u8) -> bool {
    let step = bits.wrapping_neg() & crate::ir::mask(width);
    step.is_power_of_two() && step <= 4096
}
