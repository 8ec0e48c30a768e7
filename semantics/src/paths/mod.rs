//! The paths that a pipeline names. The compiler checks those that it can, and a run checks all again.

mod confine;
mod output_paths;
mod protected;

use std::path::{Component, Path, PathBuf};

pub use confine::{PathRefusal, confine, refuse_url};
pub use output_paths::{Folding, OutputPaths};
pub use protected::{FileIdentity, OutputKind, ProtectedFiles, Protection, ProtectionError};

/// `path` made absolute, with the links in its existing part followed.
pub fn resolve(path: &Path) -> PathBuf {
    let absolute = std::env::current_dir().unwrap_or_default().join(path);
    let existing = absolute
        .ancestors()
        .find_map(|part| Some((part.canonicalize().ok()?, absolute.strip_prefix(part).ok()?)));
    let Some((mut resolved, rest)) = existing else { return absolute };
    for component in rest.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            Component::CurDir => {}
            name => resolved.push(name),
        }
    }
    resolved
}

/// Compiles a pattern of a source's `glob` or `exclude`. The error says what is wrong with it.
pub fn glob(pattern: &str) -> Result<glob::Pattern, String> {
    glob::Pattern::new(pattern).map_err(|error| format!("`{pattern}` is not a valid glob: {}", error.msg))
}

/// Compiles a source's `regex`. The error says what is wrong with it.
pub fn regex(pattern: &str) -> Result<regex::Regex, String> {
    regex::Regex::new(pattern).map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("`{pattern}` is not a valid regular expression: {cause}")
    })
}
