//! `unvirt simplify`. Each line in gives one line out, an empty one if it is bad.

use super::{Failure, Status, input, terminal};
use unvirt::FileLimits;

pub fn run(expression: Option<String>, width: u8) -> Result<Status, Failure> {
    let text = match expression {
        Some(text) => text,
        None => String::from_utf8_lossy(&input::read("-".as_ref(), FileLimits::default())?).into_owned(),
    };
    let mut status = Status::Complete;
    for result in unvirt::simplify_lines(&text, width) {
        let line = result.unwrap_or_else(|error| {
            terminal::error(error);
            status = Status::Error;
            String::new()
        });
        if !terminal::output(line + "\n")? {
            break;
        }
    }
    Ok(status)
}
