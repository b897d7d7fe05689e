//! `unvirt lift --all`: every candidate, on all cores, as lines of JSON in the order of the scan.

use super::numbers::counted;
use super::{Failure, Status, lift, terminal};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use unvirt::{Candidate, Image, Options};

pub fn run(image: &Image, options: &Options, is_strict: bool) -> Result<Status, Failure> {
    let (candidates, next) = (&unvirt::scan(image), &AtomicUsize::new(0));
    let bar = terminal::progress_bar(candidates.len(), "{elapsed} {wide_bar} {pos}/{len} functions");
    bar.enable_steady_tick(std::time::Duration::from_millis(200));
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
        for (job, result) in finished {
            bar.inc(1);
            waiting.insert(job, result);
            while let Some((line, status)) = waiting.remove(&statuses.len()) {
                if !bar.suspend(|| terminal::output(line + "\n"))? {
                    std::process::exit(Status::Complete as i32);
                }
                statuses.push(status);
            }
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
