//! `unvirt lift --all`: every candidate, on all cores, as lines of JSON.

use super::numbers::counted;
use super::{Failure, Status, lift, terminal};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};
use unvirt::{Candidate, Image, Options};

/// How long a result waits for those that the scan listed before it. So a quick run keeps the scan's order, and a slow
/// function holds up no other.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub fn run(image: &Image, options: &Options, is_strict: bool) -> Result<Status, Failure> {
    let (candidates, next) = (&unvirt::scan(image), &AtomicUsize::new(0));
    let bar = terminal::progress_bar(candidates.len(), "{elapsed} {wide_bar} {pos}/{len} functions");
    bar.enable_steady_tick(Duration::from_millis(200));
    let statuses = thread::scope(|scope| {
        let (sender, finished) = mpsc::channel();
        for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(candidates.len()) {
            let sender = sender.clone();
            let jobs = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&job| job < candidates.len());
            let work = move || {
                { jobs }.all(|job| sender.send((job, lift_one(image, options, &candidates[job], is_strict))).is_ok())
            };
            super::thread_for(options).spawn_scoped(scope, work).map_err(Failure::Thread)?;
        }
        drop(sender);
        let (mut waiting, mut statuses) = (BTreeMap::new(), Vec::new());
        // The first job that is neither written nor passed over, and when to stop waiting for it.
        let (mut awaited, mut deadline) = (0, None::<Instant>);
        while statuses.len() < candidates.len() {
            let received = match deadline {
                Some(deadline) => finished.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok(),
                None => Some(finished.recv().expect("each job sends its result")),
            };
            match received {
                Some((job, result)) => _ = waiting.insert(job, result),
                None => awaited = waiting.keys().next_back().map_or(awaited, |last| last + 1),
            }
            while let Some(first) = waiting.first_entry().filter(|first| *first.key() <= awaited) {
                let (job, (line, status)) = first.remove_entry();
                if !bar.suspend(|| terminal::output(line + "\n"))? {
                    std::process::exit(Status::Complete as i32);
                }
                awaited = awaited.max(job + 1);
                statuses.push(status);
                bar.inc(1);
            }
            deadline = deadline.or(Some(Instant::now() + LONGEST_WAIT)).filter(|_| !waiting.is_empty());
        }
        Ok::<_, Failure>(statuses)
    })?;
    bar.finish_and_clear();
    let count = |wanted| statuses.iter().filter(|&&status| status == wanted).count();
    let [complete, partial, failed] = [Status::Complete, Status::Partial, Status::Error].map(count);
    let total = counted(statuses.len() as u64, "function");
    terminal::note("lifted", format_args!("{total}: {complete} complete, {partial} partial, {failed} failed"));
    Ok(match partial + failed {
        0 => Status::Complete,
        _ if failed == statuses.len() => Status::Error,
        _ => Status::Partial,
    })
}

fn lift_one(image: &Image, options: &Options, candidate: &Candidate, is_strict: bool) -> (String, Status) {
    let mut options = options.clone();
    options.at = format!("{:#x}", candidate.address);
    let attempt = || unvirt::lift(image, &options).map(|lifted| (lifted.to_json(), lift::status(&lifted, is_strict)));
    let cause = match catch_unwind(AssertUnwindSafe(attempt)) {
        Ok(Ok(result)) => return result,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "internal error: please report it".into(),
    };
    let line = serde_json::json!({ "version": unvirt::JSON_VERSION, "address": options.at, "error": cause });
    (line.to_string(), Status::Error)
}
