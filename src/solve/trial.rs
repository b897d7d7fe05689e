//! Runs the original program on one input, and says whether it reaches the goal.

use super::Goal;
use crate::emulate::Outcome;
use crate::emulate::shadow::Shadow;
use crate::run::{Rehearsal, finish};
use crate::{Ending, Image, Invocation};

/// The x86 instructions that the original may take over an answer.
const STEPS: u64 = 500_000_000;

pub struct Trial<'a> {
    rehearsal: Rehearsal<'a>,
    goal: &'a Goal,
    /// Where the file is based, which is not always where it is loaded.
    base: u64,
}

pub struct Ran {
    pub is_accepted: bool,
    pub has_ended: bool,
    pub steps: u64,
    pub followed_steps: u64,
    pub pages: usize,
    /// The bytes of standard input that it read.
    pub taken: usize,
    pub shadow: Option<Shadow>,
}

impl<'a> Trial<'a> {
    pub fn new(image: &'a Image, invocation: &'a Invocation, goal: &'a Goal, startup_steps: u64) -> Trial<'a> {
        // An instruction that is to be reached may run before any input is read.
        let steps = if goal.reaches.is_some() { 0 } else { startup_steps };
        Trial { rehearsal: Rehearsal::new(image, invocation, steps), goal, base: image.base() }
    }

    /// Whether the input is an argument, and not standard input.
    pub fn is_argument(&self) -> bool {
        self.rehearsal.has_unknown_argument()
    }

    pub fn accepts(&self, input: &[u8]) -> bool {
        self.run(input, None, STEPS).is_some_and(|ran| ran.is_accepted)
    }

    /// `None` if the program cannot start.
    pub fn run(&self, input: &[u8], shadow: Option<Shadow>, steps: u64) -> Option<Ran> {
        let mut running = self.rehearsal.start(input, if self.is_argument() { &[] } else { input })?;
        let (process, goal) = (&mut running.process, self.goal);
        if let Some(mut shadow) = shadow {
            let text = [input, &[0]].concat();
            let written = if self.is_argument() { process.memory().written(&(0..0)) } else { Vec::new() };
            for (start, bytes) in written {
                let copies = (start..).zip(bytes.windows(text.len())).filter(|(_, there)| *there == text);
                copies.for_each(|(address, _)| shadow.place_input(address));
            }
            process.emulator.shadow = Some(Box::new(shadow));
        }
        let mut has_reached = true;
        if let Some(address) = goal.reaches {
            let loaded = address.wrapping_sub(self.base).wrapping_add(process.memory().image().base());
            process.emulator.add_breakpoint(loaded);
            // Where it is not reached the program has ended, and is not run again.
            has_reached = process.resume(steps) == Outcome::Breakpoint;
            process.emulator.remove_breakpoint(loaded);
        }
        let before = process.emulator.steps;
        let ran = finish(&mut running, if has_reached { steps } else { 0 });
        let status = if let Ending::Exited(status) = ran.ending { Some(u64::from(status as u8)) } else { None };
        let has =
            |text: &Vec<u8>| [&ran.stdout, &ran.stderr].iter().any(|it| it.windows(text.len()).any(|it| it == text));
        let process = &mut running.process;
        Some(Ran {
            is_accepted: has_reached
                && goal.prints.iter().all(has)
                && !goal.avoids.iter().any(has)
                && goal.returns.is_none_or(|wanted| status == Some(wanted & 0xff)),
            has_ended: ran.ending != Ending::OutOfSteps || !has_reached,
            steps: ran.steps + if goal.reaches.is_some() { before } else { 0 },
            followed_steps: process.emulator.shadowed_steps,
            pages: process.memory().page_count(),
            taken: process.input_position(),
            shadow: process.emulator.shadow.take().map(|shadow| *shadow),
        })
    }
}
