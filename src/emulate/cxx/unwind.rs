//! Walks up the stack by the program's own unwind tables.

use crate::emulate::Process;
use crate::emulate::linux::program_headers;
use crate::ir::mask;
use crate::x86::{Cpu, Slot};
use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, Operation, Pointer, Register};
use gimli::{RegisterRule, UnwindContext, UnwindExpression, UnwindSection};

/// The general registers, in DWARF's order. The next number is that of the return address.
const REGISTERS_64: &[u8] = &[0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];
const REGISTERS_32: &[u8] = &[0, 1, 2, 3, 4, 5, 6, 7];
const STACK_POINTER: usize = 4;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// A function that is waiting for a call to return.
#[derive(Clone, Copy)]
pub struct Frame {
    /// By their numbers in the instruction encoding.
    pub registers: [u64; 16],
    pub return_address: u64,
}

/// What the tables say of a frame.
#[derive(Clone)]
pub struct Described {
    pub function: u64,
    /// The function's table of handlers.
    pub handlers: Option<u64>,
    /// The bytes of arguments on the stack, which a handler does not expect there.
    pub argument_bytes: u64,
    pub caller: Option<Frame>,
}

/// `.eh_frame_hdr` and `.eh_frame`, each with its address.
#[derive(Clone)]
pub struct Tables {
    index: (u64, Vec<u8>),
    frames: (u64, Vec<u8>),
}

impl Frame {
    /// Of whatever has called the function that `cpu` has just entered.
    pub fn of_caller(process: &mut Process, cpu: &Cpu) -> Option<Frame> {
        let mut registers = std::array::from_fn(|number| cpu.stored(Slot::gpr(number as u8)).offset());
        let return_address = process.load_word(registers[STACK_POINTER])?;
        registers[STACK_POINTER] += process.word();
        Some(Frame { registers, return_address })
    }
}

/// From `address` to the end of its segment.
fn rest_of_segment(process: &mut Process, address: u64, most: u64) -> Option<Vec<u8>> {
    let end = process.memory().image().segment_at(address)?.range.end;
    let mut bytes = vec![0; (end - address).min(most) as usize];
    process.memory().read(address, &mut bytes).map(|()| bytes)
}

impl Tables {
    pub fn of(process: &mut Process) -> Option<Tables> {
        const LARGEST: u64 = 64 << 20;
        let base = process.memory().image().base();
        let headers = program_headers(process, base)?.1;
        let header = headers.iter().find(|header| header.kind == object::elf::PT_GNU_EH_FRAME.0)?;
        let index = rest_of_segment(process, header.address, header.stored_size.min(LARGEST))?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.address);
        let parsed = EhFrameHdr::new(&index, LittleEndian).parse(&bases, process.abi.bits / 8).ok()?;
        let Pointer::Direct(frames) = parsed.eh_frame_ptr() else { return None };
        Some(Tables { frames: (frames, rest_of_segment(process, frames, LARGEST)?), index: (header.address, index) })
    }

    /// `None` for code that the tables leave out.
    pub fn describe(&self, process: &mut Process, frame: &Frame) -> Option<Described> {
        let (word, pc) = (process.abi.bits / 8, frame.return_address.wrapping_sub(1));
        let bases = BaseAddresses::default().set_eh_frame_hdr(self.index.0).set_eh_frame(self.frames.0);
        let index = EhFrameHdr::new(&self.index.1, LittleEndian).parse(&bases, word).ok()?;
        let mut section = EhFrame::new(&self.frames.1, LittleEndian);
        section.set_address_size(word);
        let entry = index.table()?.fde_for_address(&section, &bases, pc, EhFrame::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, pc).ok()?;

        let numbers = if word == 8 { REGISTERS_64 } else { REGISTERS_32 };
        let value_of = |register: Register| Some(frame.registers[usize::from(*numbers.get(usize::from(register.0))?)]);
        let evaluate = |process: &mut Process, expression: &UnwindExpression<usize>| {
            evaluate(process, expression.get(&section).ok()?.operations(entry.cie().encoding()), &value_of)
        };
        let top = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => value_of(*register)?.wrapping_add_signed(*offset),
            CfaRule::Expression(expression) => evaluate(process, expression)?,
        };
        let mut restored = |number: usize| match row.register(Register(number as u16)) {
            None | Some(RegisterRule::SameValue) => value_of(Register(number as u16)),
            Some(RegisterRule::Offset(offset)) => process.load_word(top.wrapping_add_signed(offset)),
            Some(RegisterRule::Register(other)) => value_of(other),
            Some(RegisterRule::Expression(expression)) => {
                evaluate(process, &expression).and_then(|at| process.load_word(at))
            }
            _ => None,
        };
        let mut registers = frame.registers;
        (0..).zip(numbers).for_each(|(index, &number)| registers[usize::from(number)] = restored(index).unwrap_or(0));
        registers[STACK_POINTER] = top & mask(8 * word);
        let caller = restored(numbers.len()).map(|return_address| Frame { registers, return_address });
        let handlers = entry.lsda().map(|pointer| pointer.pointer()).filter(|&address| address != 0);
        Some(Described { function: entry.initial_address(), handlers, argument_bytes: row.saved_args_size(), caller })
    }
}

/// Compilers use an expression only to find a frame whose stack they have aligned.
fn evaluate(
    process: &mut Process,
    mut operations: gimli::OperationIter<Bytes>,
    value_of: &dyn Fn(Register) -> Option<u64>,
) -> Option<u64> {
    let mut value = None;
    while let Some(operation) = operations.next().ok()? {
        value = match operation {
            Operation::RegisterOffset { register, offset, .. } => Some(value_of(register)?.wrapping_add_signed(offset)),
            Operation::Deref { .. } => Some(process.load_word(value?)?),
            Operation::PlusConstant { value: addend } => Some(value?.wrapping_add(addend)),
            _ => return None,
        };
    }
    value
}
