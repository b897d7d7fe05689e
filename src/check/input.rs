//! One input: the arguments, the memory that they lead to, and what callees return. All follow from a seed.

use super::setup::Setup;
use super::trace::Event;
use crate::emulate::PAGE_SIZE;
use crate::ir::{Scalar, mask};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::ops::Range;

/// The distance between buffers. Each pointer is to the middle of its own.
const BUFFER_SPACING: u64 = 0x1_0000;
/// The buffers that come after those of the arguments, for what callees return and what lists link to.
const SPARE_BUFFERS: Range<u64> = 64..1024;
/// As a count, this ends a loop soon; as an index, it is within most arrays.
const SMALL: u64 = 12;
/// Larger globals are varied only where a run has read them.
const LARGEST_RANDOM_GLOBAL: u64 = 64;

/// How numbers are drawn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Numbers {
    Uniform,
    Small,
    /// Of every size, and often at the end of a range.
    Mixed,
}

/// What fills the memory outside the program.
#[derive(Clone, Copy)]
pub enum Filling {
    Noise,
    /// Short strings.
    Text,
    /// Small numbers, null pointers, and pointers to more of the same.
    Records,
}

#[derive(Clone)]
pub struct Input {
    pub arguments: Vec<u64>,
    pub seed: u64,
    pub filling: Filling,
    pub numbers: Numbers,
    /// Bytes that differ from the filling or the image.
    pub memory: BTreeMap<u64, u8>,
    /// Results that differ from the drawn ones, by the call's position in the run and the result's in the call.
    pub results: BTreeMap<(usize, usize), u64>,
    /// The code itself bounds the indexes, so an access that leaves its object is the result's fault.
    pub is_within_bounds: bool,
}

impl Input {
    /// The first is the likeliest to show wrong arithmetic, and the second to end soon.
    pub fn random(setup: &Setup, seed: u64) -> Input {
        use {Filling::*, Numbers::*};
        let numbers = [Uniform, Small, Mixed, Mixed][seed as usize % 4];
        let filling = [Noise, Records, Text, Noise, Records][seed as usize % 5];
        let (mut random, declared) = (Rng::with_seed(seed), &setup.subject.function.declarations);
        let mut arguments = Vec::new();
        for (parameter, fixed) in declared.parameters.iter().zip(setup.subject.fixed_arguments) {
            let own = arguments.len() as u64 % SPARE_BUFFERS.start;
            let drawn = match (parameter.scalar, if numbers == Mixed { random.u8(..8) } else { u8::MAX }) {
                (Scalar::Pointer, 0) => 0,
                (Scalar::Pointer, 1) => buffer(&setup.places.buffers, random.u64(..=own)),
                (Scalar::Pointer, _) => buffer(&setup.places.buffers, own),
                (Scalar::Integer { width, .. }, _) => numbers.draw(&mut random, width),
                (Scalar::Float { width }, _) => numbers.draw_float(&mut random, width),
                (Scalar::Half { .. }, _) => numbers.draw_float(&mut random, 64),
            };
            arguments.push(fixed.unwrap_or(drawn));
        }
        let (memory, results) = Default::default();
        let mut input = Input { arguments, seed, filling, numbers, memory, results, is_within_bounds: false };
        let globals = setup.variables.ranges().iter().filter(|range| range.end - range.start <= LARGEST_RANDOM_GLOBAL);
        for global in globals.filter(|_| seed % 3 == 2) {
            for address in global.clone().step_by(4) {
                input.set_memory(address, (global.end - address).min(4) as u8, numbers.draw(&mut random, 32));
            }
        }
        input
    }

    /// This input, with other values in the larger globals that its run has read. `None` if it read none.
    pub fn with_globals_varied(&self, setup: &Setup, trace: &[Event]) -> Option<Input> {
        let (mut input, mut random) = (self.clone(), Rng::with_seed(self.seed));
        for event in trace {
            if let Event::Load { address, .. } = *event
                && setup.variables.around(address).is_some_and(|at| at.end - at.start > LARGEST_RANDOM_GLOBAL)
            {
                input.memory.entry(address).or_insert_with(|| self.numbers.draw(&mut random, 8) as u8);
            }
        }
        (input.memory.len() > self.memory.len()).then_some(input)
    }

    pub fn set_memory(&mut self, address: u64, bytes: u8, value: u64) {
        self.memory.extend((0..bytes.into()).map(|offset| address.wrapping_add(offset)).zip(value.to_le_bytes()));
    }

    /// What the run's call number `call` returns.
    pub fn results_of(&self, setup: &Setup, call: usize, results: &[Scalar]) -> Vec<u64> {
        let mut random = Rng::with_seed(self.seed << 32 ^ !call as u64);
        let results = results.iter().enumerate().map(|(index, scalar)| {
            let drawn = match *scalar {
                Scalar::Pointer if self.numbers == Numbers::Mixed && random.u8(..4) == 0 => 0,
                Scalar::Pointer => buffer(&setup.places.buffers, random.u64(SPARE_BUFFERS)),
                Scalar::Integer { width, .. } => self.numbers.draw(&mut random, width),
                Scalar::Float { width } => self.numbers.draw_float(&mut random, width),
                Scalar::Half { .. } => self.numbers.draw_float(&mut random, 64),
            };
            self.results.get(&(call, index)).copied().unwrap_or(drawn)
        });
        results.collect()
    }
}

impl Numbers {
    fn draw(self, random: &mut Rng, width: u8) -> u64 {
        let sign = 1u64 << (width - 1);
        let bits = match (self, random.u8(..5)) {
            (Numbers::Uniform, _) | (Numbers::Mixed, 0) => random.u64(..),
            (Numbers::Small, _) | (Numbers::Mixed, 1) => random.u64(..=SMALL),
            (_, 2) => [0, u64::MAX, sign, sign - 1][random.u64(..4) as usize],
            (_, 3) => random.u64(..=SMALL).wrapping_neg(),
            _ => (random.u64(..) & mask(width)) >> random.u8(..width),
        };
        bits & mask(width)
    }

    /// Random bits are nearly always a huge or a tiny number, so most draws are of an everyday size.
    fn draw_float(self, random: &mut Rng, width: u8) -> u64 {
        let number = match (self, random.u8(..4)) {
            (Numbers::Mixed, 0) => return random.u64(..) & mask(width),
            (Numbers::Mixed, 1) => {
                [0.0, -0.0, 1.0, -1.0, f64::INFINITY, -f64::INFINITY, f64::NAN][random.u8(..7) as usize]
            }
            (Numbers::Small, _) => f64::from(random.i8(-32..64)) / 4.0,
            _ => (random.f64() - 0.5) * f64::from(1u32 << random.u8(..24)) / 256.0,
        };
        if width == 32 { (number as f32).to_bits().into() } else { number.to_bits() }
    }
}

fn buffer(area: &Range<u64>, number: u64) -> u64 {
    area.start + number * BUFFER_SPACING + BUFFER_SPACING / 2
}

impl Filling {
    pub fn fill(self, page: &mut [u8; PAGE_SIZE], seed: u64, buffers: &Range<u64>, word: usize) {
        let mut random = Rng::with_seed(seed);
        random.fill(page);
        match self {
            Filling::Noise => {}
            Filling::Text => page.iter_mut().for_each(|byte| *byte = if *byte < 24 { 0 } else { b' ' + *byte % 95 }),
            Filling::Records => {
                for field in page.chunks_exact_mut(word) {
                    let [kind, low, high] = [field[0], field[1], field[2]].map(u64::from);
                    let value = match kind % 8 {
                        0 | 1 => 0,
                        2 | 3 => low % SMALL,
                        4 => (low % SMALL) | ((high % SMALL) << 32),
                        _ => buffer(buffers, SPARE_BUFFERS.start + high % 4) + 16 * low,
                    };
                    field.copy_from_slice(&value.to_le_bytes()[..word]);
                }
            }
        }
    }
}
