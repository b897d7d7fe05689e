//! A result in each output format.

use super::Lifted;
use crate::emit::json::Document;
use crate::emit::{self, c};
use crate::ir::Function;
use crate::types::Signature;

impl Lifted {
    /// The function that was asked for.
    pub(crate) fn function(&self) -> &Function {
        &self.module.functions[0]
    }

    pub(crate) fn signature(&self) -> &Signature {
        &self.signatures[0]
    }

    /// The name that the output gives the function.
    pub fn name(&self) -> &str {
        &self.function().declarations.name
    }

    /// Where the original starts.
    pub fn address(&self) -> u64 {
        self.function().declarations.address
    }

    /// How many blocks the recovered code has.
    pub fn block_count(&self) -> usize {
        self.module.functions.iter().map(|function| function.blocks.len()).sum()
    }

    /// How many instructions and exits they hold.
    pub fn operation_count(&self) -> usize {
        let blocks = self.module.functions.iter().flat_map(|function| &function.blocks);
        blocks.map(|block| block.instructions.len() + 1).sum()
    }

    /// The function in unvirt's own IR, which [`crate::Ir`] parses and runs.
    pub fn to_ir(&self) -> String {
        self.module.to_string()
    }

    /// The function as a C file, with the declarations and data that it needs.
    pub fn to_c(&self) -> String {
        self.c_with_spans().text
    }

    pub(crate) fn c_with_spans(&self) -> c::MappedText {
        c::file(&self.module, &self.signatures, &self.types)
    }

    /// The function as an LLVM module. With `opaque_projections`, each part of an operation that has several results
    /// is read by a call to a declared function, which LLVM's optimiser leaves alone.
    pub fn to_llvm(&self, opaque_projections: bool) -> String {
        emit::llvm::file(&self.module, opaque_projections)
    }

    /// The control-flow graph for Graphviz, with the IR in its blocks.
    pub fn to_dot(&self) -> String {
        emit::dot::graph(&self.module)
    }

    /// The function and its report as one line of versioned JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.document()).expect("plain data always serializes")
    }

    pub(crate) fn document(&self) -> Document<'_> {
        Document::new(&self.module, &self.report, self.is_complete())
    }
}
