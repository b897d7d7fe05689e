//! Runs the original program on one input, and says whether it reaches the goal.

use super::Goal;
use crate::emulate::shadow::Shadow;
use crate::emulate::{Channel, Outcome, Process};
use crate::program::UNKNOWN_ARGUMENT;
use crate::{Image, Invocation};

/// The x86 instructions that the original may take over an answer, beyond those of its start-up.
const STEPS: u64 = 500_000_000;

pub struct Trial<'a> {
    pub image: &'a Image,
    pub invocation: Invocation,
    pub goal: &'a Goal,
    pub startup_steps: u64,
}

pub struct Ran {
    pub is_accepted: bool,
    pub steps: u64,
    pub followed_steps: u64,
    /// The bytes of standard input that it read.
    pub taken: usize,
    pub shadow: Option<Shadow>,
}

impl Trial<'_> {
    /// Whether the input is an argument, and not standard input.
    pub fn is_argument(&self) -> bool {
        self.invocation.argv.iter().any(|argument| argument == UNKNOWN_ARGUMENT)
    }

    pub fn accepts(&self, input: &[u8]) -> bool {
        self.run(input, None, STEPS.saturating_add(self.startup_steps)).is_some_and(|ran| ran.is_accepted)
    }

    /// `None` if the program cannot start.
    pub fn run(&self, input: &[u8], shadow: Option<Shadow>, steps: u64) -> Option<Ran> {
        let mut given = self.invocation.clone();
        given.argv.iter_mut().filter(|argument| *argument == UNKNOWN_ARGUMENT).for_each(|it| *it = input.to_vec());
        if !self.is_argument() {
            given.stdin = input.to_vec();
        }
        let mut process = Process::start_anywhere(self.image, &given).ok()?;
        let place = self
            .goal
            .reaches
            .map(|address| address.wrapping_sub(self.image.base()).wrapping_add(process.memory().image().base()));
        place.inspect(|&address| process.emulator.add_breakpoint(address));
        if let Some(mut shadow) = shadow {
            if self.is_argument() {
                let text = [input, &[0]].concat();
                for (start, bytes) in process.memory().written(&(0..0)) {
                    let copies = (start..).zip(bytes.windows(text.len())).filter(|(_, there)| *there == text);
                    copies.for_each(|(address, _)| shadow.place_input(address));
                }
            }
            process.emulator.shadow = Some(Box::new(shadow));
        }
        let (mut outcome, mut has_reached) = (process.resume(steps), place.is_none());
        while outcome == Outcome::Breakpoint {
            (has_reached, outcome) = (true, process.resume(steps));
        }
        let status = match outcome {
            Outcome::Exited(status) => Some(status as u8),
            Outcome::Returned => Some(process.emulator.get(crate::x86::Slot::AX) as u8),
            _ => None,
        };
        if status.is_none() {
            process.flush_all();
        }
        let outputs = [Channel::Output, Channel::Error].map(|channel| process.files.written(channel));
        let has = |text: &Vec<u8>| outputs.iter().any(|output| output.windows(text.len()).any(|it| it == text));
        let is_accepted = has_reached
            && self.goal.prints.iter().all(has)
            && !self.goal.avoids.iter().any(has)
            && (self.goal.returns.is_none() || self.goal.returns == status);
        Some(Ran {
            is_accepted,
            steps: process.emulator.steps,
            followed_steps: process.emulator.shadowed_steps,
            taken: process.input_position(),
            shadow: process.emulator.shadow.take().map(|shadow| *shadow),
        })
    }
}
