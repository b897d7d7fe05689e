//! `unvirt scan`.

use super::arguments::Input;
use super::{Failure, Status, input, terminal};
use unvirt::Candidate;

const MOST_LISTED: usize = 40;

pub fn run(input: &Input, as_json: bool) -> Result<Status, Failure> {
    let image = super::unpack::opened(input::open(input)?.0, unvirt::LOADER_STEPS, false);
    let candidates = unvirt::scan(&image);
    if candidates.is_empty() {
        terminal::note("note", "no function looks protected");
        let unnamed = image.unnamed_functions();
        let listed: Vec<_> = unnamed.iter().take(MOST_LISTED).map(|start| format!("{start:#x}")).collect();
        let more = if unnamed.len() > MOST_LISTED {
            format!(" and {} more", unnamed.len() - MOST_LISTED)
        } else {
            String::new()
        };
        if !listed.is_empty() {
            terminal::note("note", format_args!("functions with no symbol start at {}{more}", listed.join(", ")));
        }
    }
    let json = |candidate| serde_json::json!(candidate).to_string() + "\n";
    terminal::output(if as_json { candidates.iter().map(json).collect() } else { table(&candidates) })?;
    Ok(Status::Complete)
}

/// It has no heading, so that the first word of the first line is the best address.
fn table(candidates: &[Candidate]) -> String {
    const WIDEST_COLUMN: usize = 32;
    let name = |candidate: &Candidate| terminal::printable(candidate.name.as_deref().unwrap_or("-"));
    let name_width = candidates.iter().map(|it| name(it).chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN);
    let address_width = candidates.iter().map(|it| format!("{:#x}", it.address).len()).max().unwrap_or(0);
    let line = |it: &Candidate| {
        format!(
            "{}{:<#address_width$x}  {:>3}  {:name_width$}  {}\n",
            if it.function.is_some() { "  " } else { "" },
            it.address,
            it.score,
            name(it),
            it.reasons.join("; ")
        )
    };
    candidates.iter().map(line).collect()
}
