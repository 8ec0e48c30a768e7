//! Paths as URIs, which is how editors and SARIF name files.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The `file:` URI of `path`, or a relative reference if `path` is relative.
pub fn from_path(path: &Path) -> String {
    // Windows resolves a path to its verbatim form, and starts it with a drive where a URI has a slash.
    let text = path.to_string_lossy().trim_start_matches(r"\\?\").replace(MAIN_SEPARATOR, "/");
    match path.is_absolute() {
        true => format!("file:///{}", utf8_percent_encode(text.trim_start_matches('/'), ESCAPED)),
        false => utf8_percent_encode(&text, ESCAPED).to_string(),
    }
}

/// The path that `uri` names. `None` unless it is a file of this machine.
pub fn to_path(uri: &str) -> Option<PathBuf> {
    let path =
        ["file://localhost", "file://", "file:"].into_iter().find_map(|start| uri.strip_prefix(start))?;
    let relative = percent_decode_str(path.strip_prefix('/')?).decode_utf8().ok()?;
    Some(Path::new("/").join(&*relative))
}
