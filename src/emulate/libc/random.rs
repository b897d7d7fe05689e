//! `rand`, with the sequence of each system's own library: a program may derive its keys from a fixed seed.

use crate::emulate::{Guest, MemoryRow, Static};
use crate::ir::mask;
use crate::types::System;

const PRIME: i64 = (1 << 31) - 1;
/// glibc adds the numbers this many places back.
const LONG_LAG: u64 = 31;
const SHORT_LAG: u64 = 3;
/// The fields of the state: whether it has been seeded, the next place in the history, and the history.
pub const IS_SEEDED: u64 = 0;
const PLACE: u64 = 4;
const HISTORY: u64 = 8;
/// After the history: the seed, and how many numbers have been drawn since. They let a real library catch up.
pub const SEED: u64 = HISTORY + 4 * LONG_LAG;
pub const DRAWN: u64 = SEED + 4;

pub const FUNCTIONS: &[MemoryRow] = &[
    ("rand", 0, |guest, _| next(guest)),
    ("random", 0, |guest, _| next(guest).filter(|_| guest.abi().system == System::Linux)),
    ("srand srandom", 1, |guest, [value, ..]| seed(guest, value as u32).map(|()| 0)),
    ("rand_r", 1, |guest, [at, ..]| {
        let (mut state, mut result) = (guest.load(at, 4)? as u32, 0);
        for bits in [11, 10, 10] {
            state = state.wrapping_mul(1_103_515_245).wrapping_add(12_345);
            result = (result << bits) ^ (u64::from(state >> 16) & mask(bits));
        }
        guest.store(at, 4, state.into()).map(|()| result)
    }),
    ("srand48", 1, |guest, [value, ..]| {
        guest.give(guest.address_of(Static::Random48), 8, (value << 16 | 0x330e) & mask(48))
    }),
    ("lrand48", 0, |guest, _| Some(next_48(guest)? >> 17)),
    ("mrand48", 0, |guest, _| Some((next_48(guest)? >> 16) as i32 as u64)),
];

/// The 48-bit generator that POSIX defines.
pub fn next_48(guest: &mut dyn Guest) -> Option<u64> {
    let at = guest.address_of(Static::Random48);
    let state = guest.load(at, 8)?.wrapping_mul(0x5_deec_e66d).wrapping_add(0xb);
    guest.give(at, 8, state & mask(48))
}

/// One step of Park and Miller's generator.
fn minimal_standard(seed: u32) -> u32 {
    (i64::from(seed as i32) * 16807).rem_euclid(PRIME) as u32
}

fn seed(guest: &mut dyn Guest, seed: u32) -> Option<()> {
    const LAG: usize = LONG_LAG as usize;
    let mut history = vec![seed];
    if guest.abi().system == System::Linux {
        history = std::iter::successors(Some(seed.max(1)), |&seed| Some(minimal_standard(seed))).take(LAG).collect();
        for place in 0..10 * LAG {
            let front = (place + SHORT_LAG as usize) % LAG;
            history[front] = history[front].wrapping_add(history[place % LAG]);
        }
    }
    history.resize(LAG, 0);
    let fields = [1, 0].into_iter().chain(history).chain([seed, 0]);
    (guest.address_of(Static::Random)..)
        .step_by(4)
        .zip(fields)
        .try_for_each(|(at, field)| guest.store(at, 4, field.into()))
}

fn next(guest: &mut dyn Guest) -> Option<u64> {
    let state = guest.address_of(Static::Random);
    if guest.load(state + IS_SEEDED, 4)? == 0 {
        seed(guest, 1)?;
    }
    let drawn = guest.load(state + DRAWN, 4)?;
    guest.store(state + DRAWN, 4, drawn + 1)?;
    let place = guest.load(state + PLACE, 4)? % LONG_LAG;
    let rear = guest.load(state + HISTORY + 4 * place, 4)? as u32;
    match guest.abi().system {
        System::Windows => {
            let latest = rear.wrapping_mul(214_013).wrapping_add(2_531_011);
            Some(guest.give(state + HISTORY, 4, latest.into())? >> 16 & 0x7fff)
        }
        System::Darwin => guest.give(state + HISTORY, 4, minimal_standard(rear).into()),
        System::Linux => {
            let front = state + HISTORY + 4 * ((place + SHORT_LAG) % LONG_LAG);
            let sum = rear.wrapping_add(guest.load(front, 4)? as u32);
            guest.store(state + PLACE, 4, (place + 1) % LONG_LAG)?;
            Some(guest.give(front, 4, sum.into())? >> 1)
        }
    }
}

#[test]
fn each_system_has_its_own_sequence() {
    let first_two = |format, value: Option<u32>| {
        let mut process = crate::emulate::Process::new(&crate::emulate::tests::program(format, 64, &[], &[]));
        process.restart_empty();
        value.map(|value| seed(&mut process, value));
        [(); 2].map(|()| next(&mut process).unwrap())
    };
    assert_eq!(first_two(crate::Format::Elf, None), [1_804_289_383, 846_930_886]);
    assert_eq!(first_two(crate::Format::Elf, Some(42)), [71_876_166, 708_592_740]);
    assert_eq!(first_two(crate::Format::Pe, None), [41, 18_467]);
    assert_eq!(first_two(crate::Format::MachO, None), [16_807, 282_475_249]);
}
