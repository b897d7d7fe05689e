//! An instruction that is kept as it is, because only its reads and writes are known.

/// One argument or result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    /// A whole general register, by its number in the encoding.
    General(u8),
    /// The low (0) or high (1) 64 bits of an `xmm` register.
    Vector(u8, u8),
    /// CF, PF, AF, ZF, SF or OF, in a byte.
    Flag(u8),
    /// The first or second 64 bits of the memory operand.
    Memory(u8),
}

/// Sets of registers and flags as bit masks, and the bytes of the memory operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ports {
    pub general: u16,
    pub vector: u16,
    pub flags: u8,
    pub memory: u8,
}

/// It touches no memory of the program: its memory operand is loaded before it and stored after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Opaque {
    bytes: [u8; 15],
    length: u8,
    pub reads: Ports,
    pub writes: Ports,
    /// The general register that must point to a copy of the memory operand.
    pub pointer: u8,
}

impl Port {
    pub fn width(self, pointer_width: u8) -> u8 {
        match self {
            Port::General(_) => pointer_width,
            Port::Flag(_) => 8,
            Port::Vector(..) | Port::Memory(_) => 64,
        }
    }
}

impl Ports {
    /// In the order of the arguments or results.
    pub fn iter(self) -> impl Iterator<Item = Port> {
        let members = |set: u16| (0..16).filter(move |number| set >> number & 1 == 1);
        let vectors = members(self.vector).flat_map(|number| [0, 1].map(|word| Port::Vector(number, word)));
        let registers = members(self.general).map(Port::General).chain(vectors);
        registers
            .chain(members(self.flags.into()).map(Port::Flag))
            .chain((0..self.memory.div_ceil(8)).map(Port::Memory))
    }
}

impl Opaque {
    /// `None` if no instruction is that long, or has such operands.
    pub fn new(encoding: &[u8], reads: Ports, writes: Ports, pointer: u8) -> Option<Opaque> {
        let mut bytes = [0; 15];
        bytes.get_mut(..encoding.len())?.copy_from_slice(encoding);
        let is_possible = reads.flags == 0 && writes.flags < 64 && reads.memory.max(writes.memory) <= 16 && pointer < 8;
        is_possible.then_some(Opaque { bytes, length: encoding.len() as u8, reads, writes, pointer })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}
