//! The calling conventions: entering and leaving the function, and the calls that it makes.

use super::Selector;
use super::build::Source;
use crate::codegen::machine::{self, AX, Address, Argument, BX, DX, Origin, SI, SP, Step, Symbol, general, vector};
use crate::codegen::opcodes::at_word;
use crate::codegen::{Unsupported, unsupported};
use crate::ir::{BlockId, Callee, CalleeId, Intrinsic, Kind, Operand, Scalar, Target};
use crate::types::{Convention, Place, Signature, System};
use iced_x86::Code;
use regalloc2::{Operand as Use, PRegSet, VReg};

/// After its second return, such a function finds whatever later code has left in the frame.
const RETURN_TWICE: [&str; 6] = ["setjmp", "setjmp3", "setjmpex", "sigsetjmp", "vfork", "getcontext"];

impl Selector<'_> {
    /// Takes the parameters that were asked for. It comes before all else in the function.
    pub fn enter(&mut self) -> Result<(), Unsupported> {
        let (mut received, mut wanted) = (Vec::new(), Vec::new());
        for (index, &place) in self.contract.parameters.iter().enumerate() {
            if self.is_wanted(Operand::Parameter(index)) {
                let register = if matches!(place, Place::Vector(_)) { self.fresh_vector() } else { self.fresh() };
                match place {
                    Place::Register(number) => received.push(Use::reg_fixed_def(register, general(number))),
                    Place::Vector(number) => received.push(Use::reg_fixed_def(register, vector(number))),
                    Place::Upper(_) => return unsupported("it takes a whole vector register"),
                    Place::Stack(_) => {}
                }
                wanted.push((Operand::Parameter(index), place, register));
            }
        }
        self.group(&received, Vec::new());
        for (parameter, place, register) in wanted {
            match place {
                Place::Register(_) => self.bind(parameter, &[register.into()]),
                Place::Vector(_) | Place::Upper(_) => self.bind_vector(parameter, register),
                Place::Stack(offset) => self.load_value(parameter, Address::at(Origin::Entry, offset as i64)),
            }
        }
        if let Some(anchor) = self.anchor {
            self.group(&[], vec![Step::FindAnchor(Use::reg_def(anchor))]);
        }
        Ok(())
    }

    /// A value as it is passed or returned. Clang's code relies on narrow ones being extended to 32 bits.
    fn passed(&mut self, value: Operand, scalar: Option<Scalar>) -> Vec<Source> {
        if self.width(value) >= 32 {
            return self.parts(value);
        }
        vec![self.extended(value, 32, matches!(scalar, Some(Scalar::Integer { signed: true, .. })))]
    }

    fn fixed_use(&mut self, value: Source, width: u8, number: u8) -> Use {
        Use::reg_fixed_use(self.in_register(value, width.min(self.bits)), general(number))
    }

    /// The word that a block leaves in `dx`, if the function has a second result.
    fn second_result(&self, block: BlockId) -> Result<Option<Operand>, Unsupported> {
        let (function, declared) = (self.function, &self.function.declarations);
        if declared.second_result().is_none() {
            return Ok(None);
        }
        let is_second =
            |callee: CalleeId| declared.callees[callee.0].target == Target::Intrinsic(Intrinsic::SecondResult);
        let given =
            function.blocks[block.0].instructions.iter().rev().find_map(|id| match &function.instructions[id.0].kind {
                Kind::Call { callee, arguments } if is_second(*callee) => arguments.first().copied(),
                _ => None,
            });
        let is_word = |scalar: &Scalar| !scalar.is_in_vector() && scalar.width(self.bits) <= self.bits;
        if given.is_none() || declared.results() == Scalar::LONG_DOUBLE || !declared.results().iter().all(is_word) {
            return unsupported("its two results do not fit the usual registers");
        }
        Ok(given)
    }

    pub fn leave(&mut self, block: BlockId, value: Option<Operand>) -> Result<(), Unsupported> {
        let (scalar, mut results) = (self.function.declarations.result, Vec::new());
        if let Some(second) = self.second_result(block)? {
            let whole = self.extended(second, self.bits, false);
            results.push(self.fixed_use(whole, self.bits, DX));
        }
        if let (Some(value), Some(Scalar::Float { .. })) = (value, scalar) {
            match self.bits {
                32 => self.push_x87(value),
                _ => results.push(Use::reg_fixed_use(self.in_vector(value), vector(0))),
            }
        } else if let Some(value) = value {
            let parts = match scalar {
                // An inferred result is narrow because the rest of its register is zero, which callers may rely on.
                Some(Scalar::Integer { width: ..=32, signed: false }) => vec![self.extended(value, self.bits, false)],
                _ => self.passed(value, scalar),
            };
            for (part, number) in parts.into_iter().zip([AX, DX]) {
                results.push(self.fixed_use(part, self.width(value), number));
            }
        }
        self.group(&results, vec![Step::Return]);
        Ok(())
    }

    /// `value` stands for its results.
    pub fn call(&mut self, value: Operand, callee: CalleeId, arguments: &[Operand]) -> Result<(), Unsupported> {
        let callee = &self.function.declarations.callees[callee.0];
        if let Target::Intrinsic(intrinsic) = callee.target {
            let results = self.intrinsic(value, intrinsic, arguments)?;
            self.bind(value, &results);
            return Ok(());
        }
        if RETURN_TWICE.contains(&callee.name.trim_start_matches('_')) {
            return unsupported(format!("it calls {}, which returns twice", callee.name));
        }
        if callee.results == Scalar::LONG_DOUBLE {
            return unsupported(format!("it calls {}, which returns a `long double`", callee.name));
        }
        if callee.parameters.iter().chain(&callee.results).any(|scalar| matches!(scalar, Scalar::Half { .. })) {
            return unsupported(format!("it calls {} with a whole vector register", callee.name));
        }
        let prototype = (self.platform.prototype)(callee);
        let convention =
            prototype.as_ref().map_or(Convention::default_for(self.platform.abi), |known| known.convention);
        let mut operands = self.pass(callee, prototype.as_ref(), convention, arguments);
        let mut steps = vec![self.call_step(callee, arguments, &mut operands)?];
        let seen = Some(callee.passing.popped_bytes).filter(|&bytes| bytes > 0);
        match seen.or(prototype.map(|known| known.popped_bytes())) {
            Some(0) => {}
            Some(bytes) => steps.push(Step::Unpop(bytes)),
            // The callee may be `__stdcall`, so the stack pointer is kept in a register that it preserves.
            None if self.bits == 32
                && self.platform.abi.system == System::Windows
                && callee.passing.registers.is_none() =>
            {
                let kept = Argument::Value(Use::reg_fixed_def_at_start(self.fresh(), general(SI)), 32);
                let top = Argument::Fixed(machine::sized(SP, 32));
                steps.insert(0, Step::Plain(Code::Mov_r32_rm32, vec![kept, top]));
                steps.push(Step::Plain(Code::Mov_r32_rm32, vec![top, kept]));
            }
            None => {}
        }
        let is_kept = |number: u8| convention.preserved().contains(&number) || callee.passing.kept >> number & 1 == 1;
        let mut clobbers: PRegSet =
            machine::general_registers(self.bits).filter(|&it| !is_kept(it)).map(general).collect();
        let vectors =
            machine::vector_registers(self.platform.abi).filter(|number| !is_kept(machine::FIRST_VECTOR + number));
        vectors.for_each(|number| clobbers.add(vector(number)));
        match callee.results[..] {
            [Scalar::Float { width }] if self.bits == 32 => {
                self.with_results(operands, steps, &[], clobbers);
                let parts = self.pop_x87(width);
                self.bind(value, &parts);
            }
            [Scalar::Float { .. }] => {
                let result = self.fresh_vector();
                operands.push(Use::reg_fixed_def(result, vector(0)));
                clobbers.remove(vector(0));
                self.with_results(operands, steps, &[], clobbers);
                self.bind_vector(value, result);
            }
            ref results => {
                let words: usize =
                    results.iter().map(|scalar| usize::from(scalar.width(self.bits).div_ceil(self.bits))).sum();
                let has_float = results.iter().any(|scalar| matches!(scalar, Scalar::Float { .. }));
                let Some(outputs) = [AX, DX].get(..words).filter(|_| !has_float) else {
                    return unsupported(format!("the results of {} do not fit the usual registers", callee.name));
                };
                let parts = self.with_results(operands, steps, outputs, clobbers);
                self.bind(value, &parts);
            }
        }
        Ok(())
    }

    /// Stores the arguments that go on the stack, and gives those that go in registers.
    fn pass(
        &mut self,
        callee: &Callee,
        prototype: Option<&Signature>,
        convention: Convention,
        all: &[Operand],
    ) -> Vec<Use> {
        let word = u64::from(self.bits / 8);
        let first = usize::from(callee.target == Target::Indirect);
        let places = convention.call_places(&callee.passing, &callee.parameters[first..], all.len() - first);
        let (mut operands, mut in_registers) = (Vec::new(), Vec::new());
        // A Windows callee may store its four register arguments above its return address.
        let mut outgoing = if convention == Convention::Windows64 { 4 * word } else { 0 };
        for ((index, &argument), (place, _)) in all.iter().enumerate().skip(first).zip(places) {
            let (scalar, width) = (callee.parameters.get(index).copied(), self.width(argument).max(32));
            match place {
                Place::Register(number) => in_registers.push((self.passed(argument, scalar)[0], width, number)),
                Place::Vector(number) | Place::Upper(number) => {
                    operands.push(Use::reg_fixed_use(self.in_vector(argument), vector(number)))
                }
                Place::Stack(offset) => {
                    let parts = self.passed(argument, scalar);
                    self.store_parts(Address::at(Origin::Outgoing, (offset - word) as i64), width, &parts);
                    outgoing = outgoing.max(offset - word + word * parts.len() as u64);
                }
            }
        }
        // A variadic callee reads from `al` how many vector registers hold arguments.
        if convention == Convention::SystemV
            && callee.passing.registers.is_none()
            && prototype.is_none_or(|known| known.variadic)
        {
            in_registers.push((Source::Immediate(operands.len() as i64), 32, AX));
        }
        operands.extend(in_registers.into_iter().map(|(value, width, number)| self.fixed_use(value, width, number)));
        self.body.outgoing = self.body.outgoing.max(Some(outgoing));
        operands
    }

    fn call_step(
        &mut self,
        callee: &Callee,
        arguments: &[Operand],
        operands: &mut Vec<Use>,
    ) -> Result<Step, Unsupported> {
        let target = match callee.target {
            Target::Internal { address } => {
                // A linker's stub may need the anchor as well.
                self.pass_anchor(operands);
                return Ok(Step::Call(Symbol::Address(self.platform.in_file(address)?)));
            }
            Target::Import => {
                let mut slot = self.symbol(Symbol::Address(self.platform.slot_of(&callee.name)?));
                slot.base = self.pass_anchor(operands).or(slot.base);
                Argument::Memory(slot)
            }
            _ => {
                let pointer = self.register(arguments[0]);
                self.read(pointer, self.bits)
            }
        };
        Ok(Step::Plain(at_word(self.bits, [Code::Call_rm32, Code::Call_rm64]), vec![target]))
    }

    /// In a 32-bit ELF file, the stub that binds an import on its first call expects the anchor in `ebx`.
    fn pass_anchor(&mut self, operands: &mut Vec<Use>) -> Option<Use> {
        let anchor = if self.platform.abi.system == System::Linux { self.anchor() } else { None };
        anchor.map(|anchor| Use::reg_fixed_use(anchor, general(BX))).inspect(|&in_bx| operands.push(in_bx))
    }

    /// Steps that leave their results in the registers `outputs`, and junk in `clobbers`.
    pub fn with_results(
        &mut self,
        mut operands: Vec<Use>,
        steps: Vec<Step>,
        outputs: &[u8],
        mut clobbers: PRegSet,
    ) -> Vec<Source> {
        let results: Vec<VReg> = outputs.iter().map(|_| self.fresh()).collect();
        for (&result, &number) in results.iter().zip(outputs) {
            operands.push(Use::reg_fixed_def(result, general(number)));
            clobbers.remove(general(number));
        }
        self.group(&operands, steps);
        self.chosen.last_mut().expect("one was just added").clobbers = clobbers;
        results.into_iter().map(Source::from).collect()
    }
}
