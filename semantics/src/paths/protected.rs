//! The user's own files, which an output must not replace.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::resolve;

/// Equal for all the paths that lead to one file, through `..`, symbolic links or hard links.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FileIdentity {
    #[cfg(unix)]
    Inode { device: u64, number: u64 },
    /// The resolved path, for a file that does not exist yet or a system that has no inodes.
    Path(PathBuf),
}

impl FileIdentity {
    pub fn of(path: &Path) -> Self {
        #[cfg(unix)]
        if !super::is_remote(path)
            && let Ok(metadata) = path.metadata()
        {
            use std::os::unix::fs::MetadataExt;
            return Self::Inode { device: metadata.dev(), number: metadata.ino() };
        }
        Self::Path(resolve(path))
    }
}

/// Why a file is protected, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    /// `--input` gives it. A sink or a reject file may replace it.
    Given,
    /// A source names it. Only a sink may replace it.
    Input,
    /// A source's pattern finds it, so each run would read what the last one wrote there.
    Match,
    /// The pipeline is made from it, or it is a database. Nothing may replace it.
    Essential,
}

/// What an output holds, which decides the files that it may replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputKind {
    /// The records of a sink.
    Records,
    /// A source's failed records, to be mended and given back to it.
    Rejects,
    /// Anything else: dead letters, a sidecar, a preview, lineage events, a plan.
    Auxiliary,
}

/// Why an output is refused.
pub struct ProtectionError {
    pub message: String,
    pub help: String,
}

/// The files that a pipeline reads or is made from, each with the reason and a description.
#[derive(Debug, Default)]
pub struct ProtectedFiles(HashMap<FileIdentity, (Protection, String)>);

impl ProtectedFiles {
    /// `description` says whose file it is, as in "the file of source `orders`".
    pub fn add(&mut self, path: &Path, protection: Protection, description: String) {
        let identity = FileIdentity::of(path);
        if self.0.get(&identity).is_none_or(|(known, _)| *known < protection) {
            self.0.insert(identity, (protection, description));
        }
    }

    /// Adds the pipeline, or a composition, schema, module or settings file that it uses.
    pub fn add_definition(&mut self, path: &Path) {
        let description = format!("`{}`, which the pipeline is made from", path.display());
        self.add(path, Protection::Essential, description);
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.find(path).is_some()
    }

    /// A file that was missing when it was added, such as a new database, is known by its path even once it exists.
    fn find(&self, path: &Path) -> Option<&(Protection, String)> {
        self.0.get(&FileIdentity::of(path)).or_else(|| self.0.get(&FileIdentity::Path(resolve(path))))
    }

    /// Checks that `producer` may write `path`, which a message calls `shown`.
    pub fn check(
        &self,
        producer: &str,
        kind: OutputKind,
        path: &Path,
        shown: &str,
    ) -> Result<(), ProtectionError> {
        let Some((protection, description)) = self.find(path) else { return Ok(()) };
        let help = match (protection, kind) {
            (Protection::Given | Protection::Input, OutputKind::Records) => return Ok(()),
            (Protection::Given, OutputKind::Rejects) => return Ok(()),
            (Protection::Match, _) => format!(
                "a run would read the last one's output; add `exclude: [{:?}]` to the source, or write elsewhere",
                glob::Pattern::escape(&path.file_name().unwrap_or_default().to_string_lossy())
            ),
            _ => "name another file".to_owned(),
        };
        Err(ProtectionError {
            message: format!("{producer} cannot be written to `{shown}`: it is {description}"),
            help,
        })
    }
}
