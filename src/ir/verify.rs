//! Checks everything that [`Function`] promises, so that emitters and the interpreter need not.

use super::{BlockId, Exit, Function, Instruction, Kind, Op, Operand, Scalar, Target, mask};
use crate::Error;
use crate::analysis::Outline;

type Checked = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn is_width(width: u8) -> bool {
    matches!(width, 1 | 8 | 16 | 32 | 64)
}

pub fn verify(function: &Function) -> Result<(), Error> {
    let at = |place: String| move |cause| Error::InvalidIr { place, cause };
    check_declarations(function).map_err(at("the declarations".into()))?;
    let verifier = Verifier::new(function).map_err(at("the graph".into()))?;
    for (index, block) in function.blocks.iter().enumerate() {
        for (position, id) in block.instructions.iter().enumerate() {
            let checked = verifier.instruction(&function.instructions[id.0], index, position);
            checked.map_err(|cause| at(format!("instruction {} of block {index}", position + 1))(cause))?;
        }
        verifier.exit(index).map_err(|cause| at(format!("the exit of block {index}"))(cause))?;
    }
    Ok(())
}

fn check_declarations(function: &Function) -> Checked {
    let declared = &function.declarations;
    require(matches!(declared.pointer_width, 32 | 64), "pointers are neither 32 nor 64 bits wide")?;
    let of_callees = declared.callees.iter().flat_map(|callee| callee.parameters.iter().chain(&callee.results));
    let mut scalars = declared.parameters.iter().map(|p| &p.scalar).chain(&declared.result).chain(of_callees);
    require(scalars.all(|scalar| is_width(scalar.width(64))), "a type's width is not 1, 8, 16, 32 or 64")?;
    let are_whole = |scalars: &[Scalar]| {
        let pairs = scalars.windows(2).filter(|pair| *pair == Scalar::VECTOR).count();
        2 * pairs == scalars.iter().filter(|scalar| Scalar::VECTOR.contains(scalar)).count()
    };
    let called = declared.callees.iter().filter(|callee| !matches!(callee.target, Target::Intrinsic(_)));
    let mut lists = called.flat_map(|callee| [callee.parameters.clone(), callee.results.clone()]);
    let are_whole = lists.all(|it| are_whole(&it)) && are_whole(&declared.scalars()) && are_whole(&declared.results());
    require(are_whole, "half of a vector stands alone")?;
    for callee in &declared.callees {
        let counts = (callee.parameters.len(), callee.results.len());
        let is_misdeclared =
            matches!(callee.target, Target::Intrinsic(it) if !it.fits(counts.0, counts.1) || callee.variadic);
        let is_bit = matches!(callee.target, Target::Intrinsic(super::Intrinsic::Atomic(_)))
            && callee.results.iter().any(|it| it.width(64) < 8);
        require(!is_misdeclared && !is_bit, "an intrinsic has the wrong parameters or results")?;
    }
    for object in &declared.objects {
        require(object.bytes.len() as u64 <= object.size, "an object has more bytes than its size")?;
        for &(position, target, _) in &object.pointers {
            let end = position.saturating_add((declared.pointer_width / 8).into());
            require(end <= object.size && target.0 < declared.objects.len(), "a pointer lies outside its object")?;
        }
    }
    Ok(())
}

struct Verifier<'a> {
    function: &'a Function,
    /// Sorted and distinct.
    predecessors: Vec<Vec<BlockId>>,
    outline: Outline,
    /// Each instruction's block and position.
    places: Vec<Option<(usize, usize)>>,
}

impl<'a> Verifier<'a> {
    fn new(function: &'a Function) -> Result<Verifier<'a>, &'static str> {
        let mut predecessors = vec![Vec::new(); function.blocks.len()];
        let mut places = vec![None; function.instructions.len()];
        for (index, block) in function.blocks.iter().enumerate() {
            for target in block.exit.edges() {
                let sources = predecessors.get_mut(target.0).ok_or("an edge leads to no block")?;
                sources.extend((sources.last() != Some(&BlockId(index))).then_some(BlockId(index)));
            }
            for (position, id) in block.instructions.iter().enumerate() {
                let place = places.get_mut(id.0).ok_or("a block lists an instruction that does not exist")?;
                require(place.replace((index, position)).is_none(), "an instruction is placed twice")?;
            }
        }
        require(predecessors.first().is_some_and(Vec::is_empty), "the entry is missing or has predecessors")?;
        let mut later = predecessors.iter().enumerate().skip(1);
        let is_ordered = later.all(|(index, sources)| sources.first().is_some_and(|source| source.0 < index));
        require(is_ordered, "a block is unreachable, or comes before all its predecessors")?;
        let targets = |block: &super::Block| block.exit.edges().into_iter().map(|target| target.0).collect();
        let outline = Outline::new(&function.blocks.iter().map(targets).collect::<Vec<_>>());
        Ok(Verifier { function, outline, predecessors, places })
    }

    /// The width of an operand that is available before `position` of `block`.
    fn width(&self, operand: Operand, block: usize, position: usize) -> Result<u8, &'static str> {
        let declared = &self.function.declarations;
        match operand {
            Operand::Constant { bits, width } => {
                require(is_width(width) && bits <= mask(width), "a malformed constant")
            }
            Operand::Parameter(index) => require(index < declared.parameters.len(), "an unknown parameter"),
            Operand::Object(id) => require(id.0 < declared.objects.len(), "an unknown object"),
            Operand::Result(id) => {
                let (home, at) = self.places.get(id.0).copied().flatten().ok_or("an operand is in no block")?;
                let dominates = self.outline.dominates(home, block);
                require(dominates && (home != block || at < position), "an operand's definition does not dominate it")
            }
        }?;
        Ok(self.function.width(operand))
    }

    fn instruction(&self, instruction: &Instruction, block: usize, position: usize) -> Checked {
        let (function, width) = (self.function, instruction.width);
        let widths: Result<Vec<u8>, _> = match &instruction.kind {
            Kind::Phi(inputs) => {
                let earlier = position.checked_sub(1).map(|previous| function.blocks[block].instructions[previous]);
                let follows_phi = earlier.is_none_or(|id| matches!(function.instructions[id.0].kind, Kind::Phi(_)));
                require(follows_phi, "a phi follows another kind of instruction")?;
                let mut sources: Vec<_> = inputs.iter().map(|&(source, _)| source).collect();
                sources.sort_unstable();
                require(
                    block > 0 && sources == self.predecessors[block],
                    "a phi needs one input for each predecessor",
                )?;
                inputs.iter().map(|&(source, input)| self.width(input, source.0, usize::MAX)).collect()
            }
            kind => kind.operands().into_iter().map(|operand| self.width(operand, block, position)).collect(),
        };
        let widths = widths?;
        self.shape(instruction, &widths)?;
        let agrees = |(index, &found)| function.implied_width(instruction, index).is_none_or(|wanted| wanted == found);
        require(widths.iter().enumerate().all(agrees), "an operand has the wrong width")?;
        let is_projection = matches!(instruction.kind, Kind::Project { .. });
        require(is_projection || !widths.contains(&0), "an operand has no single value")?;
        let has_value = !matches!(instruction.kind, Kind::Store { .. } | Kind::Call { .. });
        require(!has_value || is_width(width), "the result's width is not 1, 8, 16, 32 or 64")
    }

    fn shape(&self, &Instruction { ref kind, width, .. }: &Instruction, widths: &[u8]) -> Checked {
        let declared = &self.function.declarations;
        let width_of = |scalar: &Scalar| scalar.width(declared.pointer_width);
        match kind {
            Kind::Pure(op, _) => {
                require(widths.len() == op.arity(), "the wrong number of operands")?;
                let fits = match op {
                    Op::Concat | Op::Extract(1..) => return Err("this operation is not in a finished function"),
                    Op::ZExt | Op::SExt => widths[0] < width,
                    Op::Extract(0) => widths[0] > width,
                    Op::ByteSwap => width > 1,
                    Op::Float(op) => op.fits(width, widths),
                    Op::Crypto(op) => op.fits(width, widths),
                    _ => !op.is_comparison() || (width == 1 && widths[0] == widths[1]),
                };
                require(fits, "the result's width does not suit the operands")
            }
            Kind::Phi(_) => Ok(()),
            Kind::Load { .. } => require(width >= 8, "a load is not of whole bytes"),
            Kind::Store { .. } => {
                require(width == 0 && widths[1] >= 8, "a store has a result, or is not of whole bytes")
            }
            Kind::Call { callee, .. } => {
                let callee = declared.callees.get(callee.0).ok_or("an unknown callee")?;
                let extra = widths.len().checked_sub(callee.parameters.len());
                require(extra.is_some_and(|extra| extra == 0 || callee.variadic), "the wrong number of arguments")?;
                require(callee.target != Target::Indirect || !widths.is_empty(), "an indirect call has no address")?;
                let expected = if let [only] = &callee.results[..] { width_of(only) } else { 0 };
                require(width == expected, "a call's width is not its callee's")
            }
            Kind::Project { call, index } => {
                let Kind::Call { callee, .. } = self.function.instructions[call.0].kind else {
                    return Err("only a call has parts");
                };
                let results = &declared.callees.get(callee.0).ok_or("an unknown callee")?.results;
                require(
                    results.len() > 1 && results.get(*index).map(width_of) == Some(width),
                    "the call has no such part",
                )
            }
        }
    }

    fn exit(&self, block: usize) -> Checked {
        let exit = &self.function.blocks[block].exit;
        let width = exit.value().map(|&value| self.width(value, block, usize::MAX)).transpose()?;
        let Exit::Switch { cases, .. } = exit else {
            return require(width == self.function.declarations.exit_width(exit), "its value has the wrong width");
        };
        let width = width.filter(|&width| width > 0).ok_or("an operand has no single value")?;
        let mut values: Vec<u64> = cases.iter().map(|&(value, _)| value).collect();
        values.sort_unstable();
        require(values.last().is_some_and(|&highest| highest <= mask(width)), "there is no case, or one is too wide")?;
        require(values.is_sorted_by(|a, b| a < b), "a case is listed twice")
    }
}
