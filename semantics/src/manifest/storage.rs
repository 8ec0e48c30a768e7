//! `[storage]`: where a run spills, and which inputs it copies to a local disk first.

use std::path::PathBuf;

use super::ProblemKind;
use super::reader::{Reader, Table};
use crate::paths;

/// `[storage.spill]`.
#[derive(Clone, Debug, Default)]
pub struct Spill {
    pub dir: Option<PathBuf>,
    /// The most bytes that spill files may hold at one time.
    pub cap: Option<u64>,
}

/// `[storage.staging]`.
#[derive(Clone, Debug)]
pub struct Staging {
    pub dir: PathBuf,
    pub patterns: Vec<glob::Pattern>,
    /// The most bytes that one run may copy.
    pub cap: Option<u64>,
    /// Whether each original is read again, and compared with its copy.
    pub verifies: bool,
    pub on_existing: OnExisting,
    pub cleanup: Cleanup,
}

/// What a run does about a copy that an earlier one has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnExisting {
    Overwrite,
    Reuse,
    Error,
}

/// When a run deletes its copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cleanup {
    OnSuccess,
    Always,
    Never,
}

impl Staging {
    /// Whether a pattern matches `path`. A `*` stays within one folder.
    pub fn matches(&self, path: &str) -> bool {
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        self.patterns.iter().any(|pattern| pattern.matches_with(path, options))
    }
}

pub(super) fn read(root: &Table<'_>, reader: &mut Reader) -> (Spill, Option<Staging>) {
    let storage = reader.table(root, "storage", &["spill", "staging", "publication"]);
    reader.ignore(&storage, "publication", "remove it; the files of a failed run are always deleted at once");
    (spill(&storage, reader), staging(&storage, reader))
}

fn spill(storage: &Table<'_>, reader: &mut Reader) -> Spill {
    let table = &reader.table(storage, "spill", &["dir", "disk_cap_bytes", "compress"]);
    // It is a hint.
    reader.choice(table, "compress", &[("auto", ()), ("on", ()), ("off", ())]);
    Spill { dir: reader.text(table, "dir").map(PathBuf::from), cap: reader.size(table, "disk_cap_bytes") }
}

fn staging(storage: &Table<'_>, reader: &mut Reader) -> Option<Staging> {
    let keys = ["enabled", "dir", "patterns", "disk_cap_bytes", "verify", "on_existing", "cleanup"];
    let table = &reader.table(storage, "staging", &keys);
    let mut patterns = Vec::new();
    for (text, span) in reader.texts(table, "patterns") {
        match paths::glob(text) {
            Ok(pattern) => patterns.push(pattern),
            Err(cause) => reader.report(
                ProblemKind::BadGlob,
                span,
                format!("`storage.staging.patterns`: {cause}"),
                None,
            ),
        }
    }
    let on_existing =
        [("overwrite", OnExisting::Overwrite), ("reuse", OnExisting::Reuse), ("error", OnExisting::Error)];
    let cleanup =
        [("on_success", Cleanup::OnSuccess), ("always", Cleanup::Always), ("never", Cleanup::Never)];
    let staging = Staging {
        dir: reader.text(table, "dir").unwrap_or_default().into(),
        patterns,
        cap: reader.size(table, "disk_cap_bytes"),
        verifies: reader.choice(table, "verify", &[("blake3", true), ("none", false)]).unwrap_or(true),
        on_existing: reader.choice(table, "on_existing", &on_existing).unwrap_or(OnExisting::Overwrite),
        cleanup: reader.choice(table, "cleanup", &cleanup).unwrap_or(Cleanup::OnSuccess),
    };
    let is_enabled = reader.flag(table, "enabled") == Some(true);
    if is_enabled {
        reader.require(table, "dir", "name a folder on a local disk");
    }
    is_enabled.then_some(staging)
}
