//! The paths that a pipeline names. The compiler checks those that it can, and a run checks all again.

mod confine;
mod output_paths;
mod protected;

use std::ops::Deref;
use std::path::{Component, Path, PathBuf};

use clinker_plan::url;
pub use confine::{PathRefusal, confine, refuse_url};
pub use output_paths::{Folding, OutputPaths};
pub use protected::{FileIdentity, OutputKind, ProtectedFiles, Protection, ProtectionError};

/// Whether `path` is a URL.
pub fn is_remote(path: &Path) -> bool {
    path.to_str().is_some_and(url::is_url)
}

/// `path`, which starts at `base` if it is a relative local one.
pub fn join(base: &Path, path: impl AsRef<Path>) -> PathBuf {
    if is_remote(path.as_ref()) { path.as_ref().to_owned() } else { base.join(path) }
}

/// The folder at which relative paths start.
#[derive(Clone, Debug, Default)]
pub struct Base(pub PathBuf);

impl Base {
    /// Unlike [`Path::join`], it leaves a URL as it is.
    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        join(&self.0, path)
    }
}

impl Deref for Base {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

/// `path` made absolute, with the links in its existing part followed. For a mounted URL it is the form that all
/// connections to its file share.
pub fn resolve(path: &Path) -> PathBuf {
    if is_remote(path) {
        return url::identity(&path.to_string_lossy()).into_owned().into();
    }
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

/// Whether a source's `glob` finds the file at `path`, going by their texts alone.
pub fn glob_finds(pattern: &str, path: &str) -> bool {
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    glob(pattern).is_ok_and(|pattern| pattern.matches_with(path, options))
}

/// Compiles a source's `regex`. The error says what is wrong with it.
pub fn regex(pattern: &str) -> Result<regex::Regex, String> {
    regex::Regex::new(pattern).map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("`{pattern}` is not a valid regular expression: {cause}")
    })
}
