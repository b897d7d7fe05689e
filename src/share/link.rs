//! A project as the fragment of a URL: `VERSION.PAYLOAD`.

use super::{Project, VERSION, check_version, damaged, from_json};
use crate::Error;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::{TINFLStatus, decompress_to_vec_zlib_with_limit};

const WHAT: &str = "link";

/// The most that a link may inflate to. Browsers refuse addresses long before an honest link gets there.
pub const INFLATED_LIMIT: usize = 16 << 20;

impl Project {
    /// The part of a link that follows `#`.
    pub fn to_link(&self) -> Result<String, Error> {
        let (manifest, bytes) = self.split();
        let payload = [manifest.to_string().as_bytes(), &[0], &bytes].concat();
        if payload.len() > INFLATED_LIMIT {
            return Err(Error::LinkTooLarge { limit: INFLATED_LIMIT });
        }
        Ok(format!("{VERSION}.{}", URL_SAFE_NO_PAD.encode(compress_to_vec_zlib(&payload, 9))))
    }

    /// Reads a link, or only its fragment.
    pub fn from_link(link: &str) -> Result<Project, Error> {
        // Mail wraps long lines and escapes characters, and prose leaves its punctuation on the end.
        let link = percent_decoded(link);
        let fragment = link.split_once('#').map_or(&*link, |(_, fragment)| fragment);
        let fragment = fragment.replace(|c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'), "");
        let fragment = fragment.trim_end_matches(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_'));
        let (version, payload) = fragment.split_once('.').unwrap_or((fragment, ""));
        check_version(WHAT, version.parse().map_err(|_| damaged(WHAT, "it does not start with a version"))?)?;

        let cut =
            || damaged(WHAT, "its data ends early or was altered; chat tools cut links at about 2,000 characters");
        let compressed = URL_SAFE_NO_PAD.decode(payload).map_err(|_| cut())?;
        let payload = decompress_to_vec_zlib_with_limit(&compressed, INFLATED_LIMIT).map_err(|error| {
            if error.status == TINFLStatus::HasMoreOutput {
                Error::LinkTooLarge { limit: INFLATED_LIMIT }
            } else {
                cut()
            }
        })?;
        let end = payload.iter().position(|&byte| byte == 0).ok_or_else(|| damaged(WHAT, "it has no manifest"))?;
        Project::join(WHAT, from_json(WHAT, &payload[..end])?, &payload[end + 1..])
    }
}

fn percent_decoded(link: &str) -> String {
    let mut parts = link.split('%');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        let byte = part.get(..2).and_then(super::paste::hex_pairs);
        bytes.extend(byte.as_deref().unwrap_or(b"%"));
        bytes.extend(&part.as_bytes()[if byte.is_some() { 2 } else { 0 }..]);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
