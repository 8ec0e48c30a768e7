//! A list of the outputs that the runs of one state have reserved. It leads a retry to every hidden file that a dead
//! run left, whatever names the retry itself writes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;

use super::disk::{Disk, unless_missing};
use super::{hidden, reservation};
use crate::platform;
use crate::publish::folder_of;

/// A file with the path of each output, from the output base, and a NUL after each. It is not synced: what a power
/// cut keeps from it is reclaimed as any other reservation is.
pub struct Journal {
    path: PathBuf,
    /// Open from the first output.
    file: Mutex<Option<File>>,
}

impl Journal {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: Mutex::default() }
    }

    /// Lists `output`, before anything is created for it.
    pub fn record(&self, output: &str) -> io::Result<()> {
        let append = || {
            let file = &mut *lock(&self.file);
            let file = match file {
                Some(file) => file,
                None => {
                    fs::create_dir_all(folder_of(&self.path))?;
                    file.insert(platform::private().append(true).create(true).open(&self.path)?)
                }
            };
            file.write_all(format!("{output}\0").as_bytes())
        };
        append().map_err(|cause| io::Error::new(cause.kind(), format!("`{}`: {cause}", self.path.display())))
    }

    pub fn close(&self) {
        if lock(&self.file).take().is_some() {
            // The next run removes one that stays.
            fs::remove_file(&self.path).ok();
        }
    }
}

/// Removes the hidden files of the outputs that `journal` lists, and then the journal. The caller has the state's
/// lock, so the runs that wrote it are dead and no grace period applies.
pub fn reclaim_hidden_files(journal: &Path, output_base: &Path) -> Result<()> {
    let listed = unless_missing(fs::read(journal))
        .map_err(|cause| RunError::file("read", journal.display(), &cause))?;
    let Some(listed) = listed else { return Ok(()) };
    let mut by_folder = BTreeMap::<PathBuf, BTreeSet<PathBuf>>::new();
    for output in String::from_utf8_lossy(&listed).split_terminator('\0') {
        let path = output_base.join(output);
        by_folder.entry(folder_of(&path).to_owned()).or_default().insert(hidden::reservation(&path));
    }
    let disk = Disk::default();
    for (folder, reservations) in by_folder.iter().filter(|(folder, _)| folder.is_dir()) {
        reservation::reclaim_unlocked(&disk, folder, reservations).map_err(|cause| {
            RunError::file("clear a dead run's hidden files from", folder.display(), &cause)
        })?;
    }
    disk.remove(journal).map_err(|cause| RunError::file("remove", journal.display(), &cause))
}
