//! Lifting from a link, which holds too little of the file to find the plan again or to run start-up.
//!
//! So a link holds the outcome of both: the choices of the lift that was kept, and memory as that lift began with it.
//! Its maker replays the lift once, as the receiver will, to learn which bytes that takes.

use super::Lifted;
use super::once::{Ground, Job};
use crate::analysis::Spelling;
use crate::explore::{Lesson, Plan, Reason};
use crate::{Assumption, Error, Image, Options};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::ops::Range;

/// The kinds of assumption that come with start-up's memory.
const STARTUP_KINDS: [&str; 3] = ["unpacked", "startup", "startup-stopped"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    /// A hash of the options that the choices were made under.
    made_under: u32,
    /// Each is read by itself, so that one that a later build has dropped does not spoil the rest.
    choices: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    startup: Option<Startup>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    corrections: Vec<(u64, Spelling)>,
    /// The limit that cut off paths which then proved impossible. With a higher one the result may differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    blocks: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct Startup {
    written: Vec<Range<u64>>,
    assumptions: Vec<(String, String)>,
    steps: u64,
}

/// Covers what decides which paths run and what is trusted. Names and types do not.
fn digest(options: &Options) -> u32 {
    let mut fields = json!(options);
    let is_set = |field: &Value| *field != json!(false) && *field != json!([]) && !field.is_null();
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|name, field| {
            is_set(field) && !["signature", "types", "limits", "noCheck", "files"].contains(&&**name)
        });
    }
    Sha256::digest(fields.to_string()).iter().take(4).fold(0, |sum, &byte| sum << 8 | u32::from(byte))
}

impl Lifted {
    /// What a link must hold to give this result again. `options` are those of this lift.
    #[cfg(any(target_arch = "wasm32", test))]
    pub(crate) fn excerpt(&self, options: &Options) -> Result<crate::image::Excerpt, Error> {
        let assumptions = self.report.assumptions.iter().filter(|it| STARTUP_KINDS.contains(&it.kind));
        let assumptions = assumptions.map(|it| (it.kind.to_owned(), it.text.clone())).collect();
        let written = self.leads.started.as_ref().map(|written| written.ranges().to_vec());
        let startup = written.map(|written| Startup { written, assumptions, steps: self.report.startup_steps });
        // Start-up may write thousands of ranges. If all of them are trusted, the receiver can tell.
        let is_own = |(_, reason): &&(Lesson, Reason)| match reason {
            Reason::Asked => false,
            Reason::WrittenByStartup => !self.leads.plan.is_trusting,
            _ => true,
        };
        let choices = self.leads.plan.choices().iter().filter(is_own).map(|choice| json!(choice)).collect();
        let corrections = self.leads.corrections.clone();
        let blocks = (self.leads.is_cut_short && self.is_complete()).then_some(self.leads.most_blocks);
        let image = self.image.for_link(json!(Record {
            made_under: digest(options),
            choices,
            startup,
            corrections,
            blocks
        }))?;
        let replayed = super::lift(&image, options)?;
        if replayed.is_complete() != self.is_complete() || replayed.failed_check() != self.failed_check() {
            let cause = "the result needs more of the file than a link can hold: use a short link or a project file";
            return Err(Error::BadOption { option: "function", value: options.at.clone(), cause: cause.to_owned() });
        }
        Ok(image.excerpt().unwrap_or_default())
    }
}

/// `asked` holds the user's own choices. The record comes from a stranger.
pub fn lift(job: &mut Job, image: &Image, record: &Value, asked: &Plan) -> Result<Lifted, Error> {
    let damaged = |cause: String| Error::Unreadable { what: "link", cause };
    let record = Record::deserialize(record).map_err(|cause| damaged(cause.to_string()))?;
    let mut ground = Ground::of(image);
    match record.startup {
        Some(_) if job.options.no_startup => return Err(needs_file("holds memory as start-up left it")),
        None if job.options.startup => return Err(needs_file("lacks the start-up code")),
        None => {}
        Some(Startup { written, assumptions, steps }) => {
            let known = |(kind, text): (String, String)| {
                Some(Assumption { kind: STARTUP_KINDS.into_iter().find(|known| *known == kind)?, text })
            };
            ground.started = Some(written.into_iter().filter(|range| !range.is_empty()).collect());
            (ground.assumptions, ground.steps) = (assumptions.into_iter().filter_map(known).collect(), steps);
        }
    }
    let choices = record.choices.iter().filter_map(|choice| <(Lesson, Reason)>::deserialize(choice).ok());
    let (mut plan, is_same_lift) = (asked.clone(), record.made_under == digest(job.options));
    for (lesson, reason) in choices {
        match &lesson {
            Lesson::Memory(range, _) | Lesson::Local(range) if range.is_empty() => {}
            Lesson::Trust => plan = super::retry::trusting(&plan, &ground, &Default::default()),
            _ if is_same_lift || reason == Reason::WrittenByStartup => _ = plan.learn(lesson, reason),
            _ => {}
        }
    }
    job.corrections = record.corrections;
    job.limits.blocks = record.blocks.unwrap_or(usize::MAX).min(job.limits.blocks);
    job.lift(&ground, plan)
}

fn needs_file(because: &str) -> Error {
    let cause = format!("the link {because}: open the original file");
    Error::BadOption { option: "option", value: "start-up".to_owned(), cause }
}
