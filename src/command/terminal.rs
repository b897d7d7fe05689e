//! Writing to standard output and standard error. Colour and progress appear only on a terminal.

use super::Failure;
use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use std::fmt::Display;
use std::io::{ErrorKind, Write};

/// Writes part of the result, and gives whether anyone still reads it. A closed pipe is no error.
pub fn output(bytes: impl AsRef<[u8]>) -> Result<bool, Failure> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(Failure::Write(cause)),
        written => Ok(written.is_ok()),
    }
}

pub fn error(text: impl Display) {
    say(AnsiColor::Red.on_default(), "error", text);
}

pub fn warning(label: &str, text: impl Display) {
    say(AnsiColor::Yellow.on_default(), label, text);
}

pub fn success(label: &str, text: impl Display) {
    say(AnsiColor::Green.on_default(), label, text);
}

pub fn note(label: &str, text: impl Display) {
    say(Style::new(), label, text);
}

fn say(style: Style, label: &str, text: impl Display) {
    let style = style.bold();
    let line = format!("{style}{label}:{style:#} {}\n", printable(&text.to_string()));
    // There is nowhere left to report that standard error is closed.
    let _ = anstream::stderr().write_all(line.as_bytes());
}

/// Names come from the binary, and must not drive the terminal or forge a line.
pub fn printable(text: &str) -> String {
    let escaped = |c: char| if matches!(c, '"' | '\'' | '\\') { c.to_string() } else { c.escape_debug().to_string() };
    text.chars().map(escaped).collect()
}

/// Drawn on standard error, and wiped when dropped.
pub fn progress_bar(length: usize, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new(length as u64).with_style(style)
}
