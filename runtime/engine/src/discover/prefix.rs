//! Matches a glob in an object store, which lists keys by their prefix and has no folders to walk.

use std::path::{Path, PathBuf};

use clinker_columns::error::{Result, RunError};
use clinker_semantics::paths;

use super::{FoundFile, Search};

impl Search<'_> {
    /// The objects that `pattern` matches. `None` if its store has folders.
    pub(super) fn glob_by_prefix(&self, pattern: &str) -> Result<Option<Vec<FoundFile>>> {
        let Some((_, key)) = clinker_plan::url::split_origin(pattern) else { return Ok(None) };
        let (key_start, literal) =
            (pattern.len() - key.len(), key.find(['*', '?', '[']).unwrap_or(key.len()));
        let (prefix, rest) = pattern.split_at(key_start + literal);
        let listing = self.store.list_prefix(prefix, rest.contains('/') || rest.contains("**"));
        let Some(listing) = listing.map_err(|cause| self.failed("list", Path::new(prefix), &cause))? else {
            return Ok(None);
        };
        let whole = if key.ends_with("**") { format!("{key}/*") } else { key.to_owned() };
        let matcher = paths::glob(&whole)
            .map_err(|cause| RunError::config(format!("{}: {cause}", self.owner)).code("E212"))?;
        let by_component =
            glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let is_match = |key: &str| {
            matcher.matches_with(key, by_component)
                && !key.split('/').any(|name| name.starts_with(".clinker-"))
        };
        let matches = listing.into_iter().filter(|(path, _)| is_match(&path[key_start..]));
        Ok(Some(
            matches.map(|(path, metadata)| FoundFile { relative: PathBuf::from(path), metadata }).collect(),
        ))
    }
}
