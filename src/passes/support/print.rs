//! A [`Flow`] as text, for traces and tests. It is not read back.
//!
//! Phis are a block's parameters. A term floats, so it is only listed before its first use.

use crate::ir::{Action, Edge, Exit, Flow, Kind, Op, TermId, Value, signed};
use rustc_hash::FxHashMap;
use std::fmt;

struct Printer<'a> {
    flow: &'a Flow,
    names: FxHashMap<TermId, String>,
    numbered: usize,
    text: String,
}

impl Printer<'_> {
    /// Numbers run down the page, so that the text does not depend on what else was made.
    fn name(&mut self, term: TermId) -> String {
        let next = || {
            format!("%{}", {
                self.numbered += 1;
                self.numbered - 1
            })
        };
        self.names.entry(term).or_insert_with(next).clone()
    }

    fn spell(&mut self, value: Value) -> String {
        let addend = if value.width() == 1 { value.offset() as i64 } else { signed(value.offset(), value.width()) };
        match value.term() {
            None => addend.to_string(),
            Some(term) if addend == 0 => self.name(term),
            Some(term) => format!("{}{addend:+}", self.name(term)),
        }
    }

    fn define(&mut self, symbols: &[Value]) -> String {
        symbols.iter().map(|&it| format!("{}: i{}", self.spell(it), it.width())).collect::<Vec<_>>().join(", ")
    }

    /// Lists the terms under the values that are still to be listed.
    fn values(&mut self, values: &[Value]) -> String {
        let terms = &self.flow.terms;
        let mut pending: Vec<TermId> = values.iter().rev().filter_map(|value| value.term()).collect();
        while let Some(term) = pending.pop() {
            let Some(node) = terms.node(term).filter(|_| !self.names.contains_key(&term)) else { continue };
            let is_missing = |term: &TermId| terms.node(*term).is_some() && !self.names.contains_key(term);
            if let Some(missing) = node.iter().filter_map(|operand| operand.term()).find(is_missing) {
                pending.extend([term, missing]);
                continue;
            }
            let operands = node.iter().map(|&operand| self.spell(operand)).collect::<Vec<_>>().join(", ");
            let op = match node.op {
                Op::Extract(low @ 1..) => format!("extract.{low}"),
                op => Kind::Pure(op, Vec::new()).mnemonic().to_string(),
            };
            let result = self.define(&[terms.value(term)]);
            self.text += &format!("  {result} = {op} {operands}\n");
        }
        values.iter().map(|&value| self.spell(value)).collect::<Vec<_>>().join(", ")
    }

    fn edge(&mut self, edge: &Edge) -> String {
        let inputs = self.values(&edge.inputs);
        if inputs.is_empty() { format!("b{}", edge.target.0) } else { format!("b{}({inputs})", edge.target.0) }
    }

    fn action(&mut self, action: &Action) -> String {
        let operands = self.values(&action.operands());
        let work = match action {
            Action::Load { .. } => format!("load {operands}"),
            Action::Store { .. } => format!("store {operands}"),
            Action::Call { callee, .. } => {
                format!("call @{}({operands})", self.flow.declarations.callees[callee.0].name)
            }
        };
        if action.results().is_empty() { work } else { format!("{} = {work}", self.define(action.results())) }
    }

    fn exit(&mut self, exit: &Exit<Value, Edge>) -> String {
        let value = self.values(exit.value().map_or(&[], std::slice::from_ref));
        let edges: Vec<String> = exit.edges().into_iter().map(|edge| self.edge(edge)).collect();
        match exit {
            Exit::Jump(_) => format!("jump {}", edges[0]),
            Exit::Branch { .. } => format!("branch {value}, {}", edges.join(", ")),
            Exit::Switch { cases, .. } => {
                let labels = cases.iter().map(|(case, _)| case.to_string()).chain(["default".into()]);
                let arms: String = labels.zip(edges).map(|(label, edge)| format!(", [{label}: {edge}]")).collect();
                format!("switch {value}{arms}")
            }
            Exit::Return(_) => format!("return {value}").trim_end().into(),
            Exit::Trap => "trap".into(),
            Exit::Unresolved { address, .. } => format!("unresolved {address:#x}"),
        }
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let declared = &self.declarations;
        let parameters =
            self.parameters.iter().zip(&declared.parameters).map(|(it, own)| (it, format!("%{}", own.name)));
        let objects = self.objects.iter().zip(&declared.objects).map(|(it, own)| (it, format!("@{}", own.name)));
        let names = parameters.chain(objects).filter_map(|(symbol, name)| Some((symbol.term()?, name))).collect();
        let mut printer = Printer { flow: self, names, numbered: 0, text: String::new() };
        for (index, block) in self.blocks.iter().enumerate() {
            let phis = printer.define(&block.phis);
            printer.text += &if phis.is_empty() { format!("b{index}:\n") } else { format!("b{index}({phis}):\n") };
            for effect in &block.effects {
                let line = printer.action(&effect.action);
                printer.text += &format!("  {line}\n");
            }
            let line = printer.exit(&block.exit);
            printer.text += &format!("  {line}\n");
        }
        f.write_str(&printer.text)
    }
}
