//! A project as a JSON file.

use super::{Project, VERSION, check_version, damaged, from_json};
use crate::Error;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::json;

const WHAT: &str = "project file";

/// The key that marks a project file. Its value is the version.
const MARK: &str = "unvirtProject";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    unvirt_project: u64,
}

#[derive(Deserialize)]
struct Bytes {
    #[serde(default)]
    bytes: String,
}

impl Project {
    /// The text of a project file.
    pub fn to_file(&self) -> String {
        let (manifest, bytes) = self.split();
        // The mark goes first and the bytes last, so that a file that was cut is still recognised.
        let mut fields = vec![format!("\"{MARK}\": {VERSION}")];
        fields
            .extend(manifest.as_object().into_iter().flatten().map(|(key, value)| format!("{}: {value}", json!(key))));
        fields.push(format!("\"bytes\": \"{}\"", STANDARD.encode(bytes)));
        format!("{{\n  {}\n}}\n", fields.join(",\n  "))
    }

    /// Reads a project file. `None` means that this is some other kind of file.
    pub fn parse(file: &[u8]) -> Option<Result<Project, Error>> {
        let json = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file).trim_ascii_start();
        (json.starts_with(b"{") && json.windows(MARK.len()).any(|word| word == MARK.as_bytes())).then(|| {
            check_version(WHAT, from_json::<Version>(WHAT, json)?.unvirt_project)?;
            let bytes = STANDARD.decode(from_json::<Bytes>(WHAT, json)?.bytes).map_err(|cause| damaged(WHAT, cause))?;
            Project::join(WHAT, from_json(WHAT, json)?, &bytes)
        })
    }
}
