//! Walks folders for a glob or a regex.
//!
//! The `glob` crate matches the names but does not walk: its `**` follows symbolic links, so a link to a parent
//! would have a file read many times.

use std::path::{Component, Path, PathBuf};

use clinker_columns::error::{Result, RunError};
use clinker_formats::store::FileKind;
use clinker_semantics::paths;
use regex::Regex;

use super::{FoundFile, Search, slashed};

/// One component of a glob.
enum GlobPart<'a> {
    Literal(&'a Path),
    Pattern(glob::Pattern),
    AnyFolders,
}

impl Search<'_> {
    pub(super) fn glob(&self, pattern: &str) -> Result<Vec<FoundFile>> {
        if let Some(found) = self.glob_by_prefix(pattern)? {
            return Ok(found);
        }
        let (start, pattern) = clinker_plan::url::split_origin(pattern).unwrap_or(("", pattern));
        let components = Path::new(pattern).components().filter(|component| *component != Component::CurDir);
        let parts = components.map(|component| match component.as_os_str().to_str() {
            Some("**") => Ok(GlobPart::AnyFolders),
            Some(text) if text.contains(['*', '?', '[']) => paths::glob(text).map(GlobPart::Pattern),
            _ => Ok(GlobPart::Literal(Path::new(component.as_os_str()))),
        });
        let malformed = |cause| RunError::config(format!("{}: {cause}", self.owner)).code("E212");
        let mut parts = parts.collect::<Result<Vec<_>, _>>().map_err(malformed)?;
        if matches!(parts.last(), Some(GlobPart::AnyFolders)) {
            parts.extend(paths::glob("*").map(GlobPart::Pattern));
        }
        let mut found = Vec::new();
        self.expand(start.into(), &parts, false, &mut found)?;
        // Two `**` can reach one file in two ways.
        if parts.iter().filter(|part| matches!(part, GlobPart::AnyFolders)).count() > 1 {
            found.sort_by(|a, b| a.relative.cmp(&b.relative));
            found.dedup_by(|a, b| a.relative == b.relative);
        }
        Ok(found)
    }

    /// `linked` is whether `relative` may pass through a symbolic link.
    fn expand(
        &self,
        relative: PathBuf,
        parts: &[GlobPart<'_>],
        linked: bool,
        found: &mut Vec<FoundFile>,
    ) -> Result<()> {
        let Some(metadata) = self.metadata(&relative)? else { return self.refuse_broken_link(&relative) };
        match parts {
            [] if metadata.kind != FileKind::Folder => {
                if linked {
                    self.confine(&relative.to_string_lossy())?;
                }
                found.push(FoundFile { relative, metadata });
            }
            [GlobPart::Literal(name), rest @ ..] => {
                let next = relative.join(name);
                let linked = linked || self.store.read_link(&self.base().join(&next)).is_some();
                self.expand(next, rest, linked, found)?;
            }
            [GlobPart::Pattern(pattern), rest @ ..] if metadata.kind == FileKind::Folder => {
                for (next, kind) in self.entries(&relative)? {
                    if pattern.matches(&next.file_name().unwrap_or_default().to_string_lossy()) {
                        self.expand(next, rest, linked || kind == FileKind::Link, found)?;
                    }
                }
            }
            [GlobPart::AnyFolders, rest @ ..] if metadata.kind == FileKind::Folder => {
                for (next, kind) in self.entries(&relative)? {
                    match kind {
                        FileKind::Folder => self.expand(next, parts, linked, found)?,
                        FileKind::Link => self.warn_of_linked_folder(&next, "**")?,
                        _ => {}
                    }
                }
                self.expand(relative, rest, linked, found)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Warns that `walker` passes over the link `relative`, if that leads to a folder.
    fn warn_of_linked_folder(&self, relative: &Path, walker: &str) -> Result<()> {
        if self.store.is_folder(&self.base().join(relative)) && !self.exclusion()?(relative) {
            self.context.log.warn(format_args!(
                "{}: `{walker}` does not enter `{}`, a symbolic link to a folder; name it in a `glob` to read it, or \
                 in `exclude`",
                self.owner,
                relative.display()
            ));
        }
        Ok(())
    }

    /// Nothing is at `relative`. If that is because a link leads nowhere, data may be missing.
    fn refuse_broken_link(&self, relative: &Path) -> Result<()> {
        match self.store.read_link(&self.base().join(relative)) {
            Some(target) if !self.exclusion()?(relative) => {
                let (owner, link) = (&self.owner, paths::join(&self.context.options.input_base, relative));
                let message = format!(
                    "{owner}: `{}` is a symbolic link to `{}`, which does not exist",
                    link.display(),
                    target.display()
                );
                Err(RunError::unavailable(message)
                    .help("mend or remove the link, or name it in the source's `exclude`"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn regex(
        &self,
        regex: &Regex,
        folder: &Path,
        recursive: bool,
        found: &mut Vec<FoundFile>,
    ) -> Result<()> {
        for (relative, kind) in self.entries(folder)? {
            if kind == FileKind::Link && recursive {
                self.warn_of_linked_folder(&relative, "regex")?;
            }
            if kind == FileKind::Folder && recursive {
                self.regex(regex, &relative, recursive, found)?;
            } else if kind != FileKind::Folder && regex.is_match(&slashed(&relative)) {
                match self.metadata(&relative)? {
                    None => self.refuse_broken_link(&relative)?,
                    Some(metadata) if kind == FileKind::Regular => {
                        found.push(FoundFile { relative, metadata })
                    }
                    Some(metadata) if metadata.kind == FileKind::Regular && !self.exclusion()?(&relative) => {
                        self.context.log.warn(format_args!(
                            "{}: `{}` is not read, since `regex` follows no symbolic link; `glob` does",
                            self.owner,
                            relative.display()
                        ));
                    }
                    Some(_) => {}
                }
            }
        }
        Ok(())
    }

    /// Lists a folder, leaving out the working files of other runs.
    fn entries(&self, folder: &Path) -> Result<Vec<(PathBuf, FileKind)>> {
        let listing = self.store.list(&self.base().join(folder));
        let mut listing = listing.map_err(|cause| self.failed("list", folder, &cause))?;
        listing.retain(|(name, _)| !name.as_encoded_bytes().starts_with(b".clinker-"));
        Ok(listing.into_iter().map(|(name, kind)| (folder.join(name), kind)).collect())
    }
}
