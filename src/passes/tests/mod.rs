//! Each case is a function as text, and the text that the passes make of it.

mod addresses;
mod files;
mod graphs;
mod phis;
pub mod random;

use crate::Image;
use crate::ir::{
    Action, BlockId, Edge, Effect, Facts, Flow, FlowBlock, Function, Kind, Operand, Terms, Value, parse, verify,
};

const HEADER: &str = "function @f(%a: u64, %b: u64, %p: ptr) -> u64 bits 64\nimport @g(u64) -> u64\n";

#[track_caller]
fn check(before: &str, after: &str) {
    let actual = lines(&finished(&format!("{HEADER}{before}"), &no_image()).to_string());
    assert!(actual == lines(after), "the passes gave:\n{actual}");
}

/// The function with its terms set floating again.
pub fn flow_of(function: &Function) -> Flow {
    let mut terms = Terms::default();
    let mut symbol = |operand| terms.symbol(Facts::unknown(function.width(operand)));
    let declared = &function.declarations;
    let parameters: Vec<Value> = (0..declared.parameters.len()).map(Operand::Parameter).map(&mut symbol).collect();
    let objects: Vec<Value> =
        (0..declared.objects.len()).map(|n| symbol(Operand::Object(crate::ir::ObjectId(n)))).collect();
    let mut results = vec![Vec::new(); function.instructions.len()];
    let value = |results: &[Vec<Value>], operand| match operand {
        Operand::Constant { bits, width } => Value::constant(bits, width),
        Operand::Parameter(index) => parameters[index],
        Operand::Object(id) => objects[id.0],
        Operand::Result(id) => results[id.0][0],
    };
    let mut contents = Vec::new();
    for block in &function.blocks {
        let (mut phis, mut effects) = (Vec::new(), Vec::new());
        for id in &block.instructions {
            let instruction = &function.instructions[id.0];
            terms.origin = instruction.origin;
            let operands =
                || instruction.kind.operands().into_iter().map(|operand| value(&results, operand)).collect::<Vec<_>>();
            let mut symbol = |width| terms.symbol(Facts::unknown(width));
            let action = match instruction.kind {
                Kind::Load { .. } => Some(Action::Load { result: symbol(instruction.width), address: operands()[0] }),
                Kind::Store { .. } => Some(Action::Store { address: operands()[0], value: operands()[1] }),
                Kind::Call { callee, .. } => {
                    let widths =
                        declared.callees[callee.0].results.iter().map(|scalar| scalar.width(declared.pointer_width));
                    Some(Action::Call { callee, arguments: operands(), results: widths.map(&mut symbol).collect() })
                }
                _ => None,
            };
            results[id.0] = match instruction.kind {
                Kind::Pure(op, _) => vec![terms.apply(op, instruction.width, &operands())],
                Kind::Project { call, index } => vec![results[call.0][index]],
                Kind::Phi(_) => vec![*phis.push_mut(symbol(instruction.width))],
                _ => action.iter().flat_map(Action::results).copied().collect(),
            };
            effects.extend(action.map(|action| Effect { action, origin: instruction.origin }));
        }
        contents.push((phis, effects));
    }
    let blocks = contents.into_iter().zip(&function.blocks).enumerate().map(|(from, ((phis, effects), block))| {
        let edge = |target: BlockId| {
            let inputs = function.blocks[target.0].instructions.iter().filter_map(|id| {
                match &function.instructions[id.0].kind {
                    Kind::Phi(inputs) => {
                        inputs.iter().find(|(source, _)| source.0 == from).map(|&(_, input)| value(&results, input))
                    }
                    _ => None,
                }
            });
            Edge { target, inputs: inputs.collect() }
        };
        FlowBlock {
            phis,
            effects,
            exit: block.exit.clone().map(|operand| value(&results, operand), edge),
            origin: block.origin,
        }
    });
    let blocks = blocks.collect();
    Flow { declarations: declared.clone(), terms, parameters, objects, blocks }
}

pub fn finished(text: &str, image: &Image) -> Function {
    let function = super::finish(flow_of(&parse(text).unwrap()), image, &Default::default).0;
    verify(&function).unwrap_or_else(|error| panic!("{error}\n{function}"));
    function
}

/// The lines of a function's blocks, with no comments, blank lines or indentation.
pub fn lines(text: &str) -> String {
    let lines = text.lines().filter_map(|line| line.split(';').next()).map(str::trim).filter(|line| !line.is_empty());
    lines.skip_while(|line| !line.ends_with(':')).map(|line| format!("{line}\n")).collect()
}

pub fn no_image() -> Image {
    Image::raw([0xc3], 0x7000_0000, 64).unwrap()
}
