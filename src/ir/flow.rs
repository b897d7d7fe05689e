//! A function while it is being optimised: effects sit in blocks, and pure terms float.
//!
//! Every symbol under a used value is defined exactly once, in a place that dominates the use: as a
//! parameter, an object's address, a phi, or an effect's result.

use super::{BlockId, CalleeId, Declarations, Exit, Terms, Value};

#[derive(Clone)]
pub struct Flow {
    pub declarations: Declarations,
    pub terms: Terms,
    /// The symbol of each declared parameter.
    pub parameters: Vec<Value>,
    /// The symbol for the address of each declared object.
    pub objects: Vec<Value>,
    /// The first block is the entry. It has no phis and no predecessors.
    pub blocks: Vec<FlowBlock>,
}

#[derive(Clone, Debug)]
pub struct FlowBlock {
    pub phis: Vec<Value>,
    pub effects: Vec<Effect>,
    pub exit: Exit<Value, Edge>,
    /// The x86 address of the exit.
    pub origin: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub target: BlockId,
    /// One input for each of the target's phis.
    pub inputs: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effect {
    pub action: Action,
    /// The x86 address that it came from.
    pub origin: u64,
}

/// Accesses are little-endian, a whole number of bytes wide, and may be unaligned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Load { result: Value, address: Value },
    Store { address: Value, value: Value },
    Call { callee: CalleeId, arguments: Vec<Value>, results: Vec<Value> },
}

impl Action {
    pub fn operands_mut(&mut self) -> Vec<&mut Value> {
        match self {
            Action::Load { address, .. } => vec![address],
            Action::Store { address, value } => vec![address, value],
            Action::Call { arguments, .. } => arguments.iter_mut().collect(),
        }
    }

    pub fn operands(&self) -> Vec<Value> {
        match self {
            Action::Load { address, .. } => vec![*address],
            Action::Store { address, value } => vec![*address, *value],
            Action::Call { arguments, .. } => arguments.clone(),
        }
    }

    pub fn results_mut(&mut self) -> &mut [Value] {
        match self {
            Action::Load { result, .. } => std::slice::from_mut(result),
            Action::Store { .. } => &mut [],
            Action::Call { results, .. } => results,
        }
    }

    pub fn results(&self) -> &[Value] {
        match self {
            Action::Load { result, .. } => std::slice::from_ref(result),
            Action::Store { .. } => &[],
            Action::Call { results, .. } => results,
        }
    }
}

impl Flow {
    /// Replaces every use of a value: the operands of effects and exits, and the inputs of phis.
    pub fn replace_uses(&mut self, mut replace: impl FnMut(&mut Terms, Value) -> Value) {
        let mut update = |value: &mut Value| *value = replace(&mut self.terms, *value);
        for block in &mut self.blocks {
            block.effects.iter_mut().flat_map(|effect| effect.action.operands_mut()).for_each(&mut update);
            block.exit.value_mut().into_iter().for_each(&mut update);
            block.exit.edges_mut().into_iter().flat_map(|edge| &mut edge.inputs).for_each(&mut update);
        }
    }
}
