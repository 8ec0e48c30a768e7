//! Patterns that pick files as `exclude` does.

use std::path::Path;

use clinker_plan::url::{self, Url, Usage};
use clinker_semantics::paths;

use super::slashed;

/// Globs, each of which may match a file's name or its whole path from the input base.
pub struct Globs(Vec<glob::Pattern>);

impl Globs {
    /// The error says which pattern is malformed, and how.
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let compile = |pattern: &String| {
            let url = Url::parse(pattern, Usage::Glob).and_then(Result::ok).map(|url| url.to_string());
            paths::glob(url.as_ref().unwrap_or(pattern).trim_start_matches("./"))
        };
        patterns.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub fn matches(&self, relative: &Path) -> bool {
        self.0.iter().any(|pattern| {
            let shown = relative.to_str().filter(|path| url::is_url(path)).map(url::shown);
            let relative = shown.as_deref().map_or(relative, Path::new);
            let names = [
                relative.file_name().map_or(relative, Path::new),
                relative.strip_prefix(".").unwrap_or(relative),
            ];
            names.iter().any(|name| pattern.matches(&slashed(name)))
        })
    }
}
