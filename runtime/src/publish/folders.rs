//! What a run does besides writing files: it makes folders, and removes stale files once the new ones are in
//! place. A run that fails leaves neither trace.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use clinker_plan::paths::OutputKind;

use super::disk::folder_of;
use super::{Attempt, Book, Ledger, Request, Staged, failure, hidden, paths};
use crate::error::{Result, RunError};
use crate::sync::lock;

#[derive(Default)]
pub struct Folders {
    /// Each after its parent.
    made: Vec<PathBuf>,
    /// Each folder after what it holds.
    retired: Vec<Content>,
}

pub struct Content {
    pub path: PathBuf,
    pub is_folder: bool,
}

impl Ledger {
    /// Makes the folder `shown`, and those that lead to it.
    pub fn make_folder(&self, shown: &str) -> Result<()> {
        let path = self.base.join(shown);
        let missing =
            path.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.is_dir());
        for folder in missing.collect::<Vec<_>>().into_iter().rev() {
            match self.disk.create_folder(folder) {
                Ok(()) => lock(&self.book).folders.made.push(folder.to_owned()),
                Err(_) if folder.is_dir() => {}
                Err(cause) => return Err(failure("make the folder", shown, &cause)),
            }
        }
        Ok(())
    }

    /// All below the folder `shown`, but for the working files of runs. A link counts as a file.
    pub fn contents(&self, shown: &str) -> Result<Vec<Content>> {
        fn add(folder: &Path, contents: &mut Vec<Content>) -> io::Result<()> {
            for entry in fs::read_dir(folder)? {
                let (path, is_folder) =
                    entry.and_then(|entry| Ok((entry.path(), entry.file_type()?.is_dir())))?;
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                if is_folder {
                    add(&path, contents)?;
                } else if hidden::reserved_name(&name).or(hidden::staged_name(&name)).is_some() {
                    continue;
                }
                contents.push(Content { path, is_folder });
            }
            Ok(())
        }
        let mut contents = Vec::new();
        add(&self.base.join(shown), &mut contents).map_err(|cause| failure("list", shown, &cause))?;
        Ok(contents)
    }

    /// Has these removed after publication, except any that this run writes, reads or is made from.
    pub fn retire(&self, contents: Vec<Content>) {
        lock(&self.book).folders.retired.extend(contents);
    }

    /// Has the file `shown` removed likewise, if there is one.
    pub fn retire_file(&self, shown: &str) {
        let path = self.base.join(shown);
        if self.has_file(&path) {
            self.retire(vec![Content { path, is_folder: false }]);
        }
    }

    /// As [`open`](Self::open), but `None` if the name is another output's or another run's, or that of a file which
    /// it may not replace.
    pub fn open_if_free(&self, request: Request<'_>, replaces: bool) -> Result<Option<Staged>> {
        paths::check(request, &self.base, true)?;
        if replaces {
            self.check_protected(request.producer, OutputKind::Records, request.path)?;
        }
        let (book, path) = (&mut *lock(&self.book), self.base.join(request.path));
        if book.writer_of(&path).is_some() {
            return Ok(None);
        }
        match self.reserve(&path, replaces, book).map_err(|cause| failure("reserve", request.path, &cause))? {
            Attempt::Won => self.stage(request, request.path.to_owned(), replaces, book).map(Some),
            Attempt::Exists | Attempt::Busy(_) => Ok(None),
        }
    }

    /// To be called once every output is in place.
    pub(super) fn settle_folders(&self, book: &mut Book) -> Result<()> {
        let Folders { made, retired } = std::mem::take(&mut book.folders);
        for folder in &made {
            // Where a folder cannot be synced, its files have been.
            self.disk.sync_folder(folder_of(folder)).ok();
        }
        let is_stale =
            |old: &&Content| book.finals.get(&old.path).is_none() && !self.protected.contains(&old.path);
        for Content { path, is_folder } in retired.iter().filter(is_stale) {
            if *is_folder {
                // One that holds a new file stays.
                self.disk.remove_folder(path).ok();
            } else if let Err(cause) = self.disk.remove(path) {
                let message = format!(
                    "every output was published, but the old file `{}` could not be removed: {cause}",
                    path.display()
                );
                return Err(
                    RunError::io(message).help("remove the old files, or fix the cause and run again")
                );
            }
        }
        Ok(())
    }

    pub(super) fn abandon_folders(&self, book: &mut Book) {
        book.reservations = Default::default();
        // One that is not empty is another's by now.
        book.folders.made.drain(..).rev().for_each(|folder| drop(self.disk.remove_folder(&folder)));
    }
}
