//! Follows every path of one function without running it, and keeps track of the stack pointer and the registers.

use super::pops::{Call, Calls, Depth};
use super::{FIRST_VECTOR, Registers, Site, Summaries, Summary, ends_function, set_of};
use crate::Image;
use crate::types::{Convention, Place, Signature, System, Types};
use crate::xref::code::{is_through_slot, stack_change, target};
use iced_x86::{Code, Decoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use rustc_hash::FxHashMap;

const DX: Registers = 1 << 2;
const SP: Registers = 1 << 4;
const BP: Registers = 1 << 5;
/// In instructions. No compiler is given a longer one.
const LARGEST_FUNCTION: usize = 100_000;
/// A jump table's entries lie this near to its jump, and are at most this many.
const CASE_REACH: u64 = 1 << 16;
const MOST_CASES: u64 = 1024;
/// How many instructions after a call its arguments are removed at the latest.
const CLEANUP_REACH: usize = 3;

/// What holds before an instruction, on every path so far.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct State {
    /// `None` when it is no known distance from the stack pointer at entry.
    sp: Option<Depth>,
    bp: Option<Depth>,
    written: Registers,
    /// The bytes of arguments pushed since the last call.
    pushed: u64,
    /// Only registers have been saved so far, so a push makes room and passes nothing.
    is_prologue: bool,
    /// `rdx` holds a value that nothing has read, and the flags are from the instruction that made it.
    is_dx_fresh: bool,
    flags_tell_of_dx: bool,
    /// The previous instruction stored `rdx`. Compilers clear a register that held the stack cookie.
    has_stored_dx: bool,
}

/// What a call leads to.
enum Called {
    Declared(Signature),
    Summarised(std::rc::Rc<Summary>),
    Itself,
    Unknown,
}

struct Walk<'a> {
    summaries: &'a mut Summaries,
    image: &'a Image,
    types: &'a Types,
    entry: u64,
    summary: Summary,
    factory: InstructionInfoFactory,
    states: FxHashMap<u64, State>,
    pending: Vec<u64>,
    calls: Calls,
    /// Each place on the stack that is read, with its size, or with none if only its address is taken.
    stack_reads: Vec<(Depth, Option<u64>)>,
    /// The stack pointer at each return.
    returns: Vec<Depth>,
    /// The stack pointer at each jump to unknown code.
    departures: Vec<Option<Depth>>,
    /// The caller's own registers that it copies to globals.
    copied_out: Registers,
}

pub fn summarise(summaries: &mut Summaries, image: &Image, types: &Types, entry: u64) -> Summary {
    let summary = Summary { has_second_result: true, extent: entry..entry, ..Summary::default() };
    let (states, pending, calls, stack_reads, returns, departures) = Default::default();
    let factory = InstructionInfoFactory::new();
    let mut walk = Walk {
        summaries,
        image,
        types,
        entry,
        summary,
        factory,
        states,
        pending,
        calls,
        stack_reads,
        returns,
        departures,
        copied_out: 0,
    };
    walk.go(entry, State { sp: Some(Depth::default()), is_prologue: true, ..State::default() });
    while let Some(address) = walk.pending.pop() {
        if walk.visit(address).is_none() {
            return Summary { size: walk.states.len(), ..Summary::default() };
        }
    }
    walk.finish()
}

fn bit(register: Register) -> Registers {
    match register.full_register() {
        full if full.is_gpr() => 1 << full.number(),
        full if full.is_zmm() && full.number() < 16 => 1 << (usize::from(FIRST_VECTOR) + full.number()),
        _ => 0,
    }
}

impl Walk<'_> {
    fn word(&self) -> u64 {
        self.types.abi().pointer_size()
    }

    fn usual(&self) -> Convention {
        Convention::default_for(self.types.abi())
    }

    /// An excerpt reads as zeros where it lacks bytes, and those must not be recorded as needed.
    fn decode(&self, address: u64) -> Option<Instruction> {
        let mut bytes = [0; 16];
        let length = self.image.peek_into(address, &mut bytes);
        let instruction = Decoder::with_ip(self.image.bits().into(), &bytes[..length], address, 0).decode();
        if instruction.is_invalid() || bytes[..2] == [0, 0] || !self.image.segment_at(address)?.executable {
            return None;
        }
        self.image.record(address, instruction.len() as u64);
        Some(instruction)
    }

    fn read_pointer(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.image.peek_into(address, &mut bytes[..self.word() as usize]);
        if bytes == [0; 8] { None } else { self.image.read(address, self.word() as u8) }
    }

    fn go(&mut self, address: u64, state: State) {
        let Some(known) = self.states.get_mut(&address) else {
            self.states.insert(address, state);
            return self.pending.push(address);
        };
        if let Some(pair) = known.sp.zip(state.sp).filter(|(a, b)| a != b) {
            self.calls.balances.push(pair);
        }
        let (written, is_dx_fresh) = (known.written & state.written, known.is_dx_fresh && state.is_dx_fresh);
        if (written, is_dx_fresh) != (known.written, known.is_dx_fresh) {
            (known.written, known.is_dx_fresh) = (written, is_dx_fresh);
            self.pending.push(address);
        }
    }

    /// `None` if the code is not regular.
    fn visit(&mut self, address: u64) -> Option<()> {
        if self.states.len() > LARGEST_FUNCTION {
            return None;
        }
        self.summaries.allowance = self.summaries.allowance.saturating_sub(1);
        let (instruction, mut state) = (self.decode(address)?, self.states[&address]);
        if address.abs_diff(self.entry) < CASE_REACH && address >= self.entry {
            self.summary.extent.end = self.summary.extent.end.max(instruction.next_ip());
        }
        let next = instruction.next_ip();
        self.note_operands(&instruction, &mut state);
        match (instruction.flow_control(), target(&instruction)) {
            // Position-independent code finds its own address this way.
            (FlowControl::Call, Some(to)) if to == next => state.sp = state.sp.map(|sp| sp.plus(-(self.word() as i64))),
            (FlowControl::Call | FlowControl::IndirectCall, _)
                if instruction.is_call_near() || instruction.is_call_near_indirect() =>
            {
                if !self.call(&instruction, &mut state) || ends_function(self.image, next) {
                    return Some(());
                }
            }
            (FlowControl::Return, _) => {
                let popped = if instruction.op_count() == 1 { instruction.immediate16().into() } else { 0 };
                return self.leave(state, Some(popped));
            }
            (FlowControl::UnconditionalBranch, to) => return to.map(|to| self.go(to, state)),
            (FlowControl::IndirectBranch, _) => return self.jump_indirectly(&instruction, state),
            (FlowControl::ConditionalBranch, to) => self.go(to?, state),
            (FlowControl::Exception, _) => return Some(()),
            (FlowControl::Interrupt, _)
                if instruction.mnemonic() != Mnemonic::Int || instruction.immediate8() != 0x80 =>
            {
                return Some(());
            }
            // A system call.
            (FlowControl::Interrupt | FlowControl::Call, _) => self.reach_unknown(&mut state),
            _ if instruction.mnemonic() == Mnemonic::Hlt => return Some(()),
            _ if instruction.is_privileged() => return None,
            _ => self.move_stack(&instruction, &mut state),
        }
        self.go(next, state);
        Some(())
    }

    fn note_operands(&mut self, instruction: &Instruction, state: &mut State) {
        use Mnemonic::*;
        let (mnemonic, info) = (instruction.mnemonic(), self.factory.info(instruction));
        let (mut reads, mut writes) = (0, 0);
        for used in info.used_registers() {
            if !matches!(used.access(), OpAccess::Write | OpAccess::CondWrite) {
                reads |= bit(used.register());
            }
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                writes |= bit(used.register());
            }
        }
        let (first, constant) = (bit(instruction.op0_register()), instruction.try_immediate(1).ok());
        let is_on_itself = instruction.op_count() == 2 && instruction.op0_register() == instruction.op1_register();
        let ignores_old = match mnemonic {
            Sbb | Mov | Xchg => is_on_itself,
            Or => constant.is_some_and(|bits| bits as i32 == -1),
            And => constant == Some(0),
            Cvtsi2sd | Cvtsi2ss | Cvtss2sd | Cvtsd2ss | Sqrtsd | Sqrtss | Bsf | Bsr => !is_on_itself,
            _ => false,
        };
        if ignores_old && instruction.op0_kind() == OpKind::Register {
            reads &= !first;
            // `mov edi, edi` is padding in 32-bit code, and in 64-bit code it widens an argument.
            if matches!(mnemonic, Mov | Xchg) {
                (reads, writes) = if self.image.bits() == 64 && mnemonic == Mov { (first, first) } else { (0, 0) };
            }
        }
        let is_stored = mnemonic == Push
            || (instruction.op0_kind() == OpKind::Memory
                && bit(instruction.memory_base()) & (SP | BP) != 0
                && writes == 0);
        let source = if mnemonic == Push { first } else { bit(instruction.op1_register()) };
        let preserved = set_of(Convention::default_for(self.types.abi()).preserved())
            | if self.types.abi().system == System::Windows { !0 << (FIRST_VECTOR + 6) } else { 0 };
        let is_saved = is_stored
            && source & !state.written != 0
            && (source & preserved != 0 || (mnemonic == Push && state.is_prologue));
        if is_saved {
            reads &= !source;
        }
        let is_global = instruction.memory_base() == Register::None || instruction.is_ip_rel_memory_operand();
        if mnemonic == Mov && instruction.op0_kind() == OpKind::Memory && is_global {
            self.copied_out |= source & preserved & !state.written;
            reads &= !(source & preserved) | bit(instruction.memory_index());
        }
        self.summary.reads |= reads & !state.written & !SP;
        self.summary.writes |= writes & !SP;

        for used in info.used_memory().iter().filter(|used| used.access() != OpAccess::Write) {
            let base = [(SP, state.sp), (BP, state.bp)].into_iter().find(|(register, _)| bit(used.base()) == *register);
            let place = base.and_then(|(_, depth)| depth).map(|at| at.plus(used.displacement() as i32 as i64));
            let size = (used.index() == Register::None).then_some(used.memory_size().size() as u64);
            self.stack_reads.extend(place.filter(|_| mnemonic != Ret).map(|place| (place, size)));
        }
        if mnemonic == Lea {
            let base =
                [(SP, state.sp), (BP, state.bp)].into_iter().find(|(base, _)| bit(instruction.memory_base()) == *base);
            let place = base.and_then(|(_, depth)| depth).filter(|_| first != SP);
            self.stack_reads.extend(place.map(|at| (at.plus(instruction.memory_displacement64() as i32 as i64), None)));
        }

        if reads & DX != 0 || (state.flags_tell_of_dx && instruction.rflags_read() != 0) {
            state.is_dx_fresh = false;
        }
        state.flags_tell_of_dx &= instruction.rflags_modified() == 0;
        if writes & DX != 0 {
            let is_by_product = matches!(mnemonic, Div | Idiv | Pop | Popad | Cpuid | Rdtscp | Xchg | Xadd | Cmpxchg8b)
                || (state.has_stored_dx && is_on_itself);
            (state.is_dx_fresh, state.flags_tell_of_dx) = (!is_by_product, instruction.rflags_modified() != 0);
        }
        state.has_stored_dx = is_stored && source == DX;
        if mnemonic == Push && !is_saved {
            state.pushed += self.word();
        }
        state.is_prologue &= is_saved || reads & !(SP | BP) | writes & !(SP | BP) == 0 && !is_stored;
        state.written |= writes;
    }

    fn move_stack(&mut self, instruction: &Instruction, state: &mut State) {
        let (to, word) = (bit(instruction.op0_register()), self.word() as i64);
        let of = |register: Register| match bit(register) {
            SP => state.sp,
            BP => state.bp,
            _ => None,
        };
        let is_constant = instruction.op_count() == 2 && instruction.try_immediate(1).is_ok();
        let value = match instruction.mnemonic() {
            Mnemonic::Leave => return (state.sp, state.bp) = (state.bp.map(|bp| bp.plus(word)), None),
            Mnemonic::Mov => of(instruction.op1_register()),
            Mnemonic::Lea if instruction.memory_index() == Register::None => {
                of(instruction.memory_base()).map(|base| base.plus(instruction.memory_displacement64() as i32 as i64))
            }
            Mnemonic::Add | Mnemonic::Sub if to == SP && is_constant => {
                state.pushed = 0;
                state.sp.map(|sp| sp.plus(stack_change(instruction)))
            }
            _ => None,
        };
        let is_written = !matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test);
        if to == SP && is_written {
            // Its arguments can no longer be told from its locals, unless a frame pointer is in use.
            self.summary.is_stack_open |= value.is_none() && state.bp.is_none();
            return state.sp = value;
        }
        if to == BP && is_written {
            state.bp = value;
        }
        if instruction.mnemonic() == Mnemonic::Pop {
            state.pushed = state.pushed.saturating_sub(word as u64);
        }
        state.sp = state.sp.map(|sp| sp.plus(instruction.stack_pointer_increment().into()));
    }

    /// The import that is reached through the slot that an instruction names.
    fn import_of(&self, instruction: &Instruction) -> Option<Signature> {
        let slot = match instruction.memory_base() {
            _ if !is_through_slot(instruction) => return None,
            Register::EBX => self.image.listed().global_offset_table?.wrapping_add(instruction.memory_displacement64()),
            _ => instruction.memory_displacement64(),
        };
        let slot = slot & crate::ir::mask(self.image.bits());
        self.types.prototype(&self.image.import_at(self.read_pointer(slot)?)?.name)
    }

    fn called(&mut self, instruction: &Instruction) -> Called {
        let Some(to) = target(instruction) else {
            return self.import_of(instruction).map_or(Called::Unknown, Called::Declared);
        };
        let is_padding = |first: &Instruction| matches!(first.code(), Code::Endbr32 | Code::Endbr64);
        let first = self
            .decode(to)
            .and_then(|first| if is_padding(&first) { self.decode(first.next_ip()) } else { Some(first) });
        if let Some(stub) = first.filter(|first| first.is_jmp_near_indirect() && is_through_slot(first)) {
            return self.import_of(&stub).map_or(Called::Unknown, Called::Declared);
        }
        if !self.summary.callees.contains(&to) {
            self.summary.callees.push(to);
        }
        if to == self.entry {
            return Called::Itself;
        }
        match self.summaries.of_callee(self.image, self.types, to) {
            Some(summary) if summary.is_regular => Called::Summarised(summary),
            summary => {
                // Such as a helper that builds its caller's frame.
                self.summary.is_stack_open |= summary.is_some();
                Called::Unknown
            }
        }
    }

    /// The registers that a callee need not keep.
    fn scratch(&self) -> Registers {
        !(set_of(self.usual().preserved()) | SP)
    }

    fn reach_unknown(&mut self, state: &mut State) {
        self.summary.may_read |= set_of(self.usual().registers()) & !state.written;
        self.clobber(state, self.scratch());
    }

    fn clobber(&mut self, state: &mut State, registers: Registers) {
        self.summary.writes |= registers;
        state.written |= registers;
        state.is_dx_fresh = false;
    }

    /// Notes what the callee reads and writes. Gives whether it returns, what it pops, and how far up it reads.
    fn pass_to(&mut self, called: &Called, state: &mut State) -> (bool, Option<u64>, Option<u64>) {
        match called {
            Called::Declared(signature) => {
                let mut stack_end = 0;
                for (place, parameter) in signature.places().into_iter().zip(signature.parameters()) {
                    if let Place::Register(number) = place {
                        self.summary.reads |= 1 << number & !state.written;
                    } else if let Place::Stack(offset) = place {
                        stack_end = offset + u64::from(parameter.scalar.width(self.image.bits()) / 8);
                    }
                }
                if signature.variadic {
                    self.reach_unknown(state);
                }
                self.clobber(state, self.scratch());
                (!signature.never_returns, Some(signature.popped_bytes()), (!signature.variadic).then_some(stack_end))
            }
            Called::Summarised(callee) => {
                self.summary.reads |= callee.reads & !state.written;
                self.summary.may_read |= callee.may_read & !state.written;
                // A helper that gives its caller's address may give it in any register.
                self.clobber(state, callee.writes & if callee.needs_caller { !0 } else { self.scratch() });
                (callee.returns, callee.popped, (!callee.is_stack_open).then_some(callee.stack_end))
            }
            // It reads and writes nothing more than this very walk finds.
            Called::Itself => {
                state.is_dx_fresh = false;
                state.written |= 1;
                (true, None, None)
            }
            Called::Unknown => {
                self.reach_unknown(state);
                (true, None, None)
            }
        }
    }

    /// Gives whether the call returns.
    fn call(&mut self, instruction: &Instruction, state: &mut State) -> bool {
        let called = self.called(instruction);
        let (returns, popped, _) = self.pass_to(&called, state);
        let (pushed, returns_to) = (std::mem::take(&mut state.pushed), instruction.next_ip());
        state.is_prologue = false;
        if let Some(popped) = popped.or((self.image.bits() == 64).then_some(0)) {
            state.sp = state.sp.map(|sp| sp.plus(popped as i64));
            return returns;
        }
        let index = self.calls.all.iter().position(|call| call.returns_to == returns_to).unwrap_or_else(|| {
            let change = self.stack_change_after(returns_to);
            let site = Site { pushed, popped: 0, cleaned: change.max(0) as u64 };
            let (after, taken_back) = (state.sp.and_then(|sp| sp.after), change.min(0).unsigned_abs());
            self.calls.all.push(Call { returns_to, site, after, taken_back, popped: None });
            self.calls.all.len() - 1
        });
        state.sp = state.sp.map(|sp| Depth { after: Some(index), ..sp });
        returns
    }

    /// How the caller moves the stack pointer back right after a call.
    fn stack_change_after(&self, mut address: u64) -> i64 {
        let mut popped = 0;
        for _ in 0..CLEANUP_REACH {
            let Some(instruction) = self.decode(address) else { break };
            let register = bit(instruction.op0_register());
            match instruction.mnemonic() {
                Mnemonic::Add | Mnemonic::Sub if register == SP => return popped + stack_change(&instruction),
                Mnemonic::Pop if register & self.scratch() != 0 => popped += self.word() as i64,
                _ if instruction.is_stack_instruction() || instruction.flow_control() != FlowControl::Next => break,
                _ => {}
            }
            address = instruction.next_ip();
        }
        popped
    }

    fn leave(&mut self, state: State, popped: Option<u64>) -> Option<()> {
        let sp = state.sp?;
        self.calls.balances.push((sp, Depth::default()));
        self.returns.push(sp);
        self.summary.has_second_result &= state.is_dx_fresh;
        self.summary.returns = true;
        let agrees = self.summary.popped.zip(popped).is_none_or(|(earlier, now)| earlier == now);
        self.summary.popped = self.summary.popped.or(popped);
        agrees.then_some(())
    }

    /// A jump to an import, through a table of cases, or to unknown code.
    fn jump_indirectly(&mut self, instruction: &Instruction, mut state: State) -> Option<()> {
        self.summary.is_stub = is_through_slot(instruction) && self.states.len() <= 2;
        if let Some(signature) = self.import_of(instruction) {
            let (returns, popped, stack_end) = self.pass_to(&Called::Declared(signature), &mut state);
            self.summary.stack_end = self.summary.stack_end.max(stack_end.unwrap_or(0));
            self.summary.is_stack_open |= stack_end.is_none();
            return if returns { self.leave(state, popped) } else { Some(()) };
        }
        let is_table = instruction.memory_base() == Register::None && instruction.memory_index() != Register::None;
        let entries = (0..MOST_CASES).take_while(|_| is_table).map_while(|index| {
            let case = self.read_pointer(instruction.memory_displacement64().wrapping_add(index * self.word()))?;
            (case.abs_diff(instruction.ip()) < CASE_REACH).then_some(case)
        });
        // The table's end is not known, so it may run on into another function's.
        let function = self.image.symbol_at(instruction.ip()).map(|symbol| symbol.address);
        let is_own =
            |&case: &u64| case > self.entry && self.image.symbol_at(case).map(|symbol| symbol.address) == function;
        let cases: Vec<u64> = entries.take_while(is_own).collect();
        cases.iter().for_each(|&case| self.go(case, state));
        if cases.is_empty() {
            self.reach_unknown(&mut state);
            self.departures.push(state.sp);
        }
        Some(())
    }

    fn finish(mut self) -> Summary {
        self.calls.solve(self.types.abi().system == System::Windows);
        let (calls, word) = (&self.calls, self.word() as i64);
        // A crash reporter copies every one of them, and takes none as an argument.
        let reports_crash = set_of(self.usual().preserved()) & !(SP | BP | self.copied_out) == 0;
        let mut summary = self.summary;
        summary.reads |= if reports_crash { 0 } else { self.copied_out };
        summary.size = self.states.len();
        summary.is_regular = self.returns.iter().all(|&sp| calls.value(sp) == 0)
            && self.departures.iter().all(|sp| sp.is_none_or(|sp| calls.value(sp) <= 0));
        summary.has_second_result &= summary.returns && self.departures.is_empty();
        summary.returns |= !self.departures.is_empty();
        summary.is_stack_open |= !self.departures.is_empty();
        summary.needs_caller = summary.reads & BP != 0;
        for &(place, size) in &self.stack_reads {
            match (calls.value(place), size) {
                (0, Some(_)) => summary.needs_caller = true,
                (offset, Some(size)) if offset >= word => {
                    summary.stack_end = summary.stack_end.max(offset as u64 + size)
                }
                (offset, None) if offset >= word => summary.is_stack_open = true,
                _ => {}
            }
        }
        summary.sites = calls.all.iter().map(|call| (call.returns_to, call.site)).collect();
        summary
    }
}
