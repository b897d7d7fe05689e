//! The control-flow graph in Graphviz's language.

use crate::ir::{Exit, Function, Module, Printer};

const STYLE: &str =
    "  labelloc=t\n  fontname=monospace\n  node [shape=box fontname=monospace]\n  edge [fontname=monospace]\n";

/// Several functions get a box each.
pub fn graph(module: &Module) -> String {
    let label = |function| format!("  label=\"{}\"\n", escaped(&Printer::new(function).signature()));
    if let [only] = &module.functions[..] {
        return format!("digraph {{\n{}{STYLE}{}}}\n", label(only), blocks(only, ""));
    }
    let clusters = module.functions.iter().enumerate().map(|(index, function)| {
        format!("subgraph cluster_{index} {{\n{}{}}}\n", label(function), blocks(function, &format!("f{index}_")))
    });
    format!("digraph {{\n{STYLE}{}}}\n", clusters.collect::<String>())
}

/// The nodes and edges. Each node's name starts with `prefix`.
fn blocks(function: &Function, prefix: &str) -> String {
    let (printer, mut text) = (Printer::new(function), String::new());
    for (index, block) in function.blocks.iter().enumerate() {
        let lines = block.instructions.iter().map(|&id| printer.instruction(id)).chain([printer.exit(block)]);
        let code: String = lines.map(|line| format!("  {}\\l", escaped(&line))).collect();
        let style = if matches!(block.exit, Exit::Unresolved { .. }) { " color=red style=dashed" } else { "" };
        text += &format!("  {prefix}b{index} [label=\"b{index}:\\l{code}\"{style}]\n");
        for (label, target) in printer.edges(block) {
            let color = match label.as_str() {
                "true" => "darkgreen",
                "false" => "red",
                _ => "blue",
            };
            let style = if target.0 <= index { " style=bold" } else { "" };
            text += &format!("  {prefix}b{index} -> {prefix}b{} [label=\"{label}\" color={color}{style}]\n", target.0);
        }
    }
    text
}

/// Graphviz reads HTML entities even in plain labels.
pub fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

#[cfg(test)]
mod tests {
    #[test]
    fn edges_are_labelled_and_names_stay_text() {
        let text = r#"function @"a\"]&lt;"(%c: u1)
            b0:
              jump b1
            b1:
              branch %c, b1, b2
            b2:
              unresolved 0x10, "why""#;
        let graph = super::graph(&crate::ir::parse_module(text).unwrap());
        assert!(graph.contains(r#"label="function @\"a\\\"]&amp;lt;\"(%c: u1)""#), "{graph}");
        assert!(graph.contains(r#"b1 -> b1 [label="true" color=darkgreen style=bold]"#), "{graph}");
        assert!(graph.contains(r#"unresolved 0x10, \"why\"\l" color=red"#), "{graph}");
    }
}
