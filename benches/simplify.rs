//! Times `simplify_expression` on data sets, and on inputs ten times as large.
//!
//! `cargo bench --bench simplify -- FOLDER` reads each `.txt` file under the folder. A line is an expression and its
//! known answer, with a comma or tab between them. Times are CPU times.

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use std::path::Path;
use unvirt::simplify_expression;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SAMPLES: u64 = 4;

fn main() -> Result<()> {
    for folder in std::env::args().skip(1).filter(|argument| Path::new(argument).is_dir()) {
        println!(
            "| Data set | Expressions | Refused | Wrong | Within one operator | Mean ms |\n|---|--:|--:|--:|--:|--:|"
        );
        data_sets(folder.as_ref(), folder.as_ref())?;
    }
    println!("\n| Disguised operations | ms | Against the row above |\n|--:|--:|--:|");
    let mut before = None;
    for count in [50, 500, 5000] {
        let term = |at: usize| {
            let (a, b) = (format!("(v{at} >> 3)"), format!("v{}", at + 1));
            format!("(({a} ^ {b}) + 2 * ({a} & {b})) / w")
        };
        let text = (0..count).map(term).collect::<Vec<_>>().join(" ^ ");
        let runs = (0..3).map(|_| Ok(timed(|| simplify_expression(&text, 64))?.1)).collect::<Result<Vec<f64>>>()?;
        let time = runs.into_iter().fold(f64::INFINITY, f64::min);
        let ratio = before.replace(time).map_or(String::new(), |before| format!("{:.1}", time / before));
        println!("| {count} | {time:.1} | {ratio} |");
    }
    Ok(())
}

/// The result of `work`, and its milliseconds.
fn timed<T>(work: impl FnOnce() -> T) -> Result<(T, f64)> {
    let now =
        || getrusage(UsageWho::RUSAGE_SELF).map(|usage| (usage.user_time() + usage.system_time()).num_microseconds());
    let (start, result) = (now()?, work());
    Ok((result, (now()? - start) as f64 / 1e3))
}

fn data_sets(top: &Path, folder: &Path) -> Result<()> {
    let mut paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            data_sets(top, &path)?;
        } else if path.extension().is_some_and(|extension| extension == "txt") {
            data_set(path.strip_prefix(top)?, &std::fs::read_to_string(&path)?)?;
        }
    }
    Ok(())
}

fn data_set(name: &Path, text: &str) -> Result<()> {
    let lines = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split([',', '\t']));
    let cases: Vec<_> = lines.filter_map(|mut fields| fields.next().zip(fields.next())).collect();
    let (answers, time) = timed(|| Vec::from_iter(cases.iter().map(|case| simplify_expression(case.0, 64))))?;
    let (mut refused, mut wrong, mut small) = (0, 0, 0);
    for (&(input, known), answer) in cases.iter().zip(answers) {
        match answer {
            Err(_) => refused += 1,
            Ok(answer) if (0..SAMPLES).any(|seed| value(input, seed) != value(&answer, seed)) => wrong += 1,
            Ok(answer) => small += usize::from(operators(&answer) <= operators(known) + 1),
        }
    }
    let count = cases.len().max(1) as f64;
    let (share, mean) = (100.0 * small as f64 / count, time / count);
    println!("| {} | {} | {refused} | {wrong} | {share:.1}% | {mean:.2} |", name.display(), cases.len());
    Ok(())
}

/// Runs of the characters of names and numbers, and runs of others.
fn words(text: &str) -> Vec<&str> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_[]".contains(byte);
    text.as_bytes().chunk_by(|a, b| is_in_word(a) == is_in_word(b)).filter_map(|run| str::from_utf8(run).ok()).collect()
}

/// Whether each word is a name, and if so whether it is called.
fn names(text: &str) -> impl Iterator<Item = (&str, Option<bool>)> {
    let words = words(text);
    (0..words.len()).map(move |at| {
        let is_name = words[at].starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
        (words[at], is_name.then(|| words.get(at + 1).is_some_and(|next| next.starts_with('('))))
    })
}

/// A minus sign and a call each count as one.
fn operators(text: &str) -> usize {
    let single =
        ["**", "<<", ">>", "==", "!=", "<=", ">="].iter().fold(text.to_string(), |text, pair| text.replace(pair, "+"));
    single.matches(|symbol| "+-*/%&|^~!<>?".contains(symbol)).count()
        + names(text).filter(|name| name.1 == Some(true)).count()
}

/// With a number for each variable, the expression folds as it is read.
fn value(text: &str, seed: u64) -> Option<String> {
    let number = |name: &str| {
        fastrand::Rng::with_seed(name.bytes().fold(seed, |hash, byte| hash.rotate_left(8) ^ u64::from(byte))).u64(..)
    };
    let filled =
        names(text).map(|(word, name)| if name == Some(false) { number(word).to_string() } else { word.into() });
    simplify_expression(&filled.collect::<String>(), 64).ok()
}
