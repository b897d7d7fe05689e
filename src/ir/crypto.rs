//! The steps of CRC-32C, carry-less multiplication and AES that would take hundreds of plain operations.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CryptoOp {
    /// `(data of any width, 32-bit state)`, as the `crc32` instruction gives it.
    Crc32,
    /// The halves of the carry-less product of two 64-bit values.
    CarrylessLow,
    CarrylessHigh,
    /// AES's S-box, on each of eight bytes.
    SubBytes,
    InverseSubBytes,
    /// AES's MixColumns, on two columns.
    MixColumns,
    InverseMixColumns,
}

/// Castagnoli's polynomial, reflected.
const CRC_POLYNOMIAL: u64 = 0x82f6_3b78;

/// The product in AES's field.
const fn times(mut a: u8, mut b: u8) -> u8 {
    let mut product = 0;
    while b != 0 {
        product ^= a * (b & 1);
        a = (a << 1) ^ ((a >> 7) * 0x1b);
        b >>= 1;
    }
    product
}

/// The S-box and its inverse.
static BOXES: [[u8; 256]; 2] = {
    let mut boxes = [[0x63; 256], [0; 256]];
    // The powers of 3 are all the elements but zero, and 0xf6 is the inverse of 3.
    let (mut power, mut inverse, mut count) = (1u8, 1u8, 0);
    while count < 255 {
        let spread = inverse.rotate_left(1) ^ inverse.rotate_left(2) ^ inverse.rotate_left(3) ^ inverse.rotate_left(4);
        let image = inverse ^ spread ^ 0x63;
        boxes[0][power as usize] = image;
        boxes[1][image as usize] = power;
        power = times(power, 3);
        inverse = times(inverse, 0xf6);
        count += 1;
    }
    boxes
};

impl CryptoOp {
    pub const ALL: [CryptoOp; 7] = {
        use CryptoOp::*;
        [Crc32, CarrylessLow, CarrylessHigh, SubBytes, InverseSubBytes, MixColumns, InverseMixColumns]
    };

    pub fn name(self) -> &'static str {
        ["crc32c", "clmullo", "clmulhi", "aessub", "aesinvsub", "aesmix", "aesinvmix"][self as usize]
    }

    pub const fn arity(self) -> usize {
        if matches!(self, CryptoOp::Crc32 | CryptoOp::CarrylessLow | CryptoOp::CarrylessHigh) { 2 } else { 1 }
    }

    /// Whether the operation has a result and operands of these widths.
    pub fn fits(self, width: u8, operands: &[u8]) -> bool {
        match self {
            CryptoOp::Crc32 => width == 32 && matches!(operands, [8..=64, 32]),
            _ => width == 64 && operands.iter().all(|&operand| operand == 64),
        }
    }

    #[inline(never)]
    pub(super) fn fold(self, first_width: u8, a: u64, b: u64) -> u64 {
        let bytes = a.to_le_bytes();
        let carryless = || (0..64).fold(0, |sum, bit| sum ^ (u128::from(a * (b >> bit & 1)) << bit));
        let substituted = |table: &[u8; 256]| u64::from_le_bytes(bytes.map(|byte| table[usize::from(byte)]));
        let mixed = |row: [u8; 4]| {
            let byte = |at: usize| (0..4).fold(0, |sum, step| sum ^ times(bytes[at & 4 | (at + step) & 3], row[step]));
            u64::from_le_bytes(std::array::from_fn(byte))
        };
        match self {
            CryptoOp::Crc32 => (0..first_width).fold(a ^ b, |state, _| (state >> 1) ^ ((state & 1) * CRC_POLYNOMIAL)),
            CryptoOp::CarrylessLow => carryless() as u64,
            CryptoOp::CarrylessHigh => (carryless() >> 64) as u64,
            CryptoOp::SubBytes => substituted(&BOXES[0]),
            CryptoOp::InverseSubBytes => substituted(&BOXES[1]),
            CryptoOp::MixColumns => mixed([2, 3, 1, 1]),
            CryptoOp::InverseMixColumns => mixed([14, 11, 13, 9]),
        }
    }
}
