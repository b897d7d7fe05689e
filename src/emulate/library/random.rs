//! `rand`, with the sequence of each system's own library: a program may derive its keys from a fixed seed.

use crate::types::System;
use std::collections::VecDeque;

const PRIME: i64 = (1 << 31) - 1;
/// glibc adds the numbers this many places back.
const LONG_LAG: usize = 31;
const SHORT_LAG: usize = 3;

pub struct Random {
    seed: u32,
    /// glibc's latest numbers, oldest first. Empty until the first is asked for.
    history: VecDeque<u32>,
}

impl Default for Random {
    fn default() -> Random {
        Random::seeded(1)
    }
}

/// One step of Park and Miller's generator.
fn minimal_standard(seed: u32) -> u32 {
    (i64::from(seed as i32) * 16807).rem_euclid(PRIME) as u32
}

impl Random {
    pub fn seeded(seed: u32) -> Random {
        Random { seed, history: VecDeque::new() }
    }

    pub fn next(&mut self, system: System) -> u64 {
        u64::from(match system {
            System::Windows => {
                self.seed = self.seed.wrapping_mul(214_013).wrapping_add(2_531_011);
                self.seed >> 16 & 0x7fff
            }
            System::Darwin => {
                self.seed = minimal_standard(self.seed);
                self.seed
            }
            System::Linux => {
                if self.history.is_empty() {
                    let seeds = std::iter::successors(Some(self.seed.max(1)), |&seed| Some(minimal_standard(seed)));
                    self.history.extend(seeds.take(LONG_LAG));
                    self.history.rotate_left(SHORT_LAG);
                    (0..10 * LONG_LAG).for_each(|_| _ = self.add_lagged());
                }
                self.add_lagged() >> 1
            }
        })
    }

    fn add_lagged(&mut self) -> u32 {
        let sum = self.history[0].wrapping_add(self.history[LONG_LAG - SHORT_LAG]);
        self.history.pop_front();
        self.history.push_back(sum);
        sum
    }
}

#[test]
fn each_system_has_its_own_sequence() {
    let first_two = |system, mut random: Random| [random.next(system), random.next(system)];
    assert_eq!(first_two(System::Linux, Random::default()), [1_804_289_383, 846_930_886]);
    assert_eq!(first_two(System::Linux, Random::seeded(42)), [71_876_166, 708_592_740]);
    assert_eq!(first_two(System::Windows, Random::default()), [41, 18_467]);
    assert_eq!(first_two(System::Darwin, Random::default()), [16_807, 282_475_249]);
}
