//! The ends of blocks that have no successor, or several.

use super::Selector;
use super::build::{Source, word_for};
use crate::codegen::machine::{Address, Argument, Step, Symbol};
use crate::codegen::opcodes::{self, Binary, Condition, at_width, at_word};
use crate::codegen::{Addressing, Unsupported, unsupported};
use crate::ir::{BlockId, Exit, Operand, signed};
use iced_x86::Code;
use regalloc2::{Block, Operand as Use, VReg};

/// Fewer cases are quicker to compare one by one.
const FEWEST_IN_TABLE: usize = 4;
/// A table may have this many entries for each case.
const SPARSEST_TABLE: u64 = 8;

impl Selector<'_> {
    pub fn exit(&mut self, block: BlockId) -> Result<(), Unsupported> {
        let ways = self.placed[block.0].ways.clone();
        let way = |target: BlockId| ways[ways.partition_point(|&(other, _)| other < target)].1;
        match self.function.blocks[block.0].exit.clone().map(|value| value, way) {
            Exit::Branch { condition, taken, not_taken } => {
                let holds = self.test(condition);
                self.group(&[], vec![Step::Jump(Some(holds), taken), Step::Jump(None, not_taken)]);
            }
            Exit::Switch { value, cases, default } => self.switch(value, cases, default),
            Exit::Return(value) => self.leave(block, value)?,
            Exit::Trap => self.plain(Code::Ud2, &[]),
            Exit::Unresolved { .. } => return unsupported("it is partial"),
            Exit::Jump(_) => unreachable!("a jump has one successor"),
        }
        Ok(())
    }

    fn switch(&mut self, value: Operand, mut cases: Vec<(u64, Block)>, default: Option<Block>) {
        cases.sort_unstable();
        if self.is_wide(value) {
            return self.wide_chain(value, &cases, default);
        }
        let width = word_for(self.width(value));
        let value = self.extended(value, width, false);
        let span = cases[cases.len() - 1].0 - cases[0].0;
        if cases.len() >= FEWEST_IN_TABLE && span < SPARSEST_TABLE * cases.len() as u64 {
            return self.table(value, width, &cases, default);
        }
        let value = self.in_register(value, width);
        let (value, scratch) = (self.read(value, width), Argument::Value(Use::reg_temp(self.fresh()), width));
        self.chain(&cases, default, |case| match Source::Immediate(signed(case, width)).as_immediate() {
            Some(case) => {
                vec![Step::Plain(opcodes::compare_immediate(width, case), vec![value, Argument::Immediate(case)])]
            }
            None => vec![
                Step::Plain(Code::Mov_r64_imm64, vec![scratch, Argument::Immediate(case as i64)]),
                Step::Plain(Code::Cmp_r64_rm64, vec![value, scratch]),
            ],
        });
    }

    fn wide_chain(&mut self, value: Operand, cases: &[(u64, Block)], default: Option<Block>) {
        let halves = self.halves(value).map(|half| self.in_register(half, 32));
        let halves = halves.map(|half| self.read(half, 32));
        let scratch = [(); 2].map(|()| Argument::Value(Use::reg_temp(self.fresh()), 32));
        self.chain(cases, default, |case| {
            let mut steps = Vec::new();
            for half in 0..2 {
                let wanted = Argument::Immediate(signed(case >> (32 * half), 32));
                steps.push(Step::Plain(Code::Mov_r32_imm32, vec![scratch[half], wanted]));
                steps.push(Step::Plain(Code::Xor_r32_rm32, vec![scratch[half], halves[half]]));
            }
            steps.push(Step::Plain(Code::Or_r32_rm32, scratch.to_vec()));
            steps
        });
    }

    /// `compare` gives the steps that set the zero flag for one case.
    fn chain(&mut self, cases: &[(u64, Block)], default: Option<Block>, compare: impl Fn(u64) -> Vec<Step>) {
        let otherwise = default.unwrap_or(cases[cases.len() - 1].1);
        let mut steps = Vec::new();
        for &(case, target) in cases.iter().filter(|&&(_, target)| target != otherwise) {
            steps.extend(compare(case));
            steps.push(Step::Jump(Some(Condition::Equal), target));
        }
        steps.push(Step::Jump(None, otherwise));
        self.group(&[], steps);
    }

    /// The range is checked even with no default, since that is how a disassembler learns the table's size.
    fn table(&mut self, value: Source, width: u8, cases: &[(u64, Block)], default: Option<Block>) {
        let (first, last) = (cases[0].0, cases[cases.len() - 1].0);
        let otherwise = default.unwrap_or(cases[cases.len() - 1].1);
        let mut targets = vec![otherwise; (last - first) as usize + 1];
        cases.iter().for_each(|&(case, target)| targets[(case - first) as usize] = target);
        let table = self.symbol(Symbol::Table(self.body.tables.len()));
        self.body.tables.push(targets);

        // A 32-bit result has zeros above it, so it serves as a 64-bit index.
        let index = match (first, value) {
            (0, Source::Register(value)) if width < self.bits => self.extend(value, 32, 64, false),
            (0, _) => self.in_register(value, width),
            _ => self.binary(Binary::Subtract, width, value, Source::Immediate(signed(first, width))),
        };
        let highest = (last - first) as i64;
        let check = vec![self.read(index, width), Argument::Immediate(highest)];
        let mut steps = vec![Step::Plain(opcodes::compare_immediate(width, highest), check)];
        steps.push(Step::Jump(Some(Condition::Above), otherwise));
        steps.extend(self.jump_through(table, index));
        self.group(&[], steps);
    }

    /// Entries have four bytes. They hold addresses where those are absolute, and otherwise distances from the table.
    fn jump_through(&mut self, table: Address, index: VReg) -> Vec<Step> {
        let (bits, index) = (self.bits, Some((Use::reg_use(index), 4)));
        let jump = at_word(bits, [Code::Jmp_rm32, Code::Jmp_rm64]);
        if self.platform.addressing == Addressing::Absolute {
            return vec![Step::Plain(jump, vec![Argument::Memory(Address { index, ..table })])];
        }
        let [start, target] = [(); 2].map(|()| Use::reg_temp(self.fresh()));
        let entry = Argument::Memory(Address { base: Some(start), index, ..Address::default() });
        let [start, target] = [start, target].map(|register| Argument::Value(register, bits));
        let extend = if bits == 64 { opcodes::SIGN_EXTEND_TO_64 } else { opcodes::SIGN_EXTEND_TO_32 };
        vec![
            Step::Plain(at_word(bits, opcodes::LOAD_ADDRESS), vec![start, Argument::Memory(table)]),
            Step::Plain(at_width(32, extend), vec![target, entry]),
            Step::Plain(Binary::Add.with_register(bits), vec![target, start]),
            Step::Plain(jump, vec![target]),
        ]
    }
}
