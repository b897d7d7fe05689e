//! The explorer's shape.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The files of the explorer that `file` names in its `use` lines.
fn imports(root: &Path, file: &Path) -> BTreeSet<PathBuf> {
    let (text, mut found) = (std::fs::read_to_string(file).unwrap(), BTreeSet::new());
    for line in text.lines() {
        let inside = |prefix, folder: &Path| line.strip_prefix(prefix).map(|rest| (folder.to_owned(), rest));
        let named = inside("use crate::explore::", root).or(inside("use super::", file.parent().unwrap()));
        let Some((mut folder, rest)) = named else { continue };
        for word in rest.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()) {
            let path = folder.join(word);
            if path.is_dir() {
                folder = path;
            } else if path.with_extension("rs").exists() {
                found.insert(path.with_extension("rs"));
            } else if found.iter().all(|known: &PathBuf| known.parent() != Some(&folder)) {
                found.insert(folder.join("mod.rs"));
            }
        }
    }
    found
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/explore");
    let mut left: BTreeMap<_, _> =
        sources(&root).into_iter().map(|file| (file.clone(), imports(&root, &file))).collect();
    assert!(left.values().map(BTreeSet::len).sum::<usize>() > left.len());
    while let Some(free) = left.iter().find(|(_, used)| used.iter().all(|file| !left.contains_key(file))) {
        left.remove(&free.0.clone());
    }
    assert!(left.is_empty(), "{left:#?}");
}
