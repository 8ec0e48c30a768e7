//! What a run does besides writing files: it makes folders, and removes stale files once the new ones are in
//! place. A run that fails leaves neither trace.

use std::io;
use std::path::{Path, PathBuf};

use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::{concurrently, lock};
use clinker_formats::store::{FileKind, Store};
use clinker_plan::file_names::extension_dot;
use clinker_semantics::paths::OutputKind;
use indexmap::IndexSet;

use super::commit::SYNC_THREADS;
use super::local::hidden;
use super::{Ledger, LedgerState, OutputRequest, failure, folder_of, sidecar_path};

/// The folders that a run has made, and the old files that it will remove.
#[derive(Default)]
pub struct FolderChanges {
    /// The folders that the run has made, each after its parent.
    made: Vec<PathBuf>,
    /// What to remove after publication, with each folder after its entries.
    stale: Vec<FolderEntry>,
}

/// A file or folder below an output folder.
pub struct FolderEntry {
    pub path: PathBuf,
    pub is_folder: bool,
}

impl Ledger {
    /// Makes the folder that `request` writes into, if it asks for that.
    pub(super) fn make_folder_of(&self, request: OutputRequest<'_>) -> Result<()> {
        match Path::new(request.path).parent().filter(|_| request.creation.makes_folders) {
            Some(folder) => self.make_folder(&folder.to_string_lossy(), request.creation.folder_mode),
            None => Ok(()),
        }
    }

    /// Makes the folder `shown`, and those that lead to it, each with the permissions `mode` if that is given.
    pub fn make_folder(&self, shown: &str, mode: Option<u32>) -> Result<()> {
        let path = self.base.join(shown);
        if self.is_in_flat_store(&path) {
            return Ok(());
        }
        let missing = path
            .ancestors()
            .take_while(|folder| !folder.as_os_str().is_empty() && !self.store().is_folder(folder));
        for folder in missing.collect::<Vec<_>>().into_iter().rev() {
            match self.stager.create_folder(folder, mode) {
                Ok(()) => lock(&self.state).folders.made.push(folder.to_owned()),
                Err(_) if self.store().is_folder(folder) => {}
                Err(cause) => return Err(failure("make the folder", shown, &cause)),
            }
        }
        Ok(())
    }

    /// Everything below the folder `shown`, but for the working files of runs. A link counts as a file.
    pub fn contents(&self, shown: &str) -> Result<Vec<FolderEntry>> {
        fn add(store: &dyn Store, folder: &Path, contents: &mut Vec<FolderEntry>) -> io::Result<()> {
            for (name, kind) in store.list(folder)? {
                let (path, is_folder) = (folder.join(&name), kind == FileKind::Folder);
                let name = name.to_string_lossy();
                if is_folder {
                    add(store, &path, contents)?;
                } else if hidden::reserved_name(&name).or(hidden::staged_name(&name)).is_some() {
                    continue;
                }
                contents.push(FolderEntry { path, is_folder });
            }
            Ok(())
        }
        let mut contents = Vec::new();
        add(self.store(), &self.base.join(shown), &mut contents)
            .map_err(|cause| failure("list", shown, &cause))?;
        Ok(contents)
    }

    /// Marks `contents` for removal after publication, except any that this run writes, reads or is made from.
    pub fn retire(&self, contents: Vec<FolderEntry>) {
        lock(&self.state).folders.stale.extend(contents);
    }

    /// Marks the file `shown` for removal after publication, and returns whether there is one.
    pub fn retire_file(&self, shown: &str) -> bool {
        let path = self.base.join(shown);
        self.has_file(&path).then(|| self.retire(vec![FolderEntry { path, is_folder: false }])).is_some()
    }

    /// Whether `shown` is a file that the run reads or is made from.
    pub fn is_protected(&self, shown: &str) -> bool {
        self.protected.contains(&self.base.join(shown))
    }

    /// Whether there is a file `shown` that the run neither reads nor is made from.
    pub fn has_unread_file(&self, shown: &str) -> bool {
        self.has_file(&self.base.join(shown)) && !self.is_protected(shown)
    }

    /// Marks each file that lies beside `shown` and has its extension for removal after publication, with its sidecar.
    /// One that the run reads is refused, since its records would be left twice.
    pub fn retire_alike(&self, producer: &str, shown: &str) -> Result<()> {
        fn extension(name: &str) -> &str {
            extension_dot(name).map_or("", |dot| &name[dot..])
        }
        let (folder, own) = shown.split_at(shown.rfind(std::path::is_separator).map_or(0, |at| at + 1));
        let listing = match self.store().list(folder_of(&self.base.join(shown))) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
            listing => listing.map_err(|cause| failure("list", folder, &cause))?,
        };
        let files = listing
            .iter()
            .filter(|(_, kind)| *kind != FileKind::Folder)
            .filter_map(|(name, _)| name.to_str());
        let is_alike = |name: &&str| {
            extension(name) == extension(own)
                && !name.ends_with(&sidecar_path(""))
                && hidden::reserved_name(name).or(hidden::staged_name(name)).is_none()
        };
        let mut names: Vec<_> = files.filter(is_alike).collect();
        names.sort_unstable();
        for name in names {
            let old = format!("{folder}{name}");
            if name != own {
                self.check_protected(producer, OutputKind::Auxiliary, &old)?;
            }
            self.retire_file(&old);
            self.retire_file(&sidecar_path(&old));
        }
        Ok(())
    }

    /// Whether a symbolic link has the name `shown`.
    pub fn is_link(&self, shown: &str) -> bool {
        self.store().read_link(&self.base.join(shown)).is_some()
    }

    /// Makes the new folders durable and removes the stale files, once every output is in place.
    pub(super) fn apply_folder_changes(&self, state: &mut LedgerState) -> Result<()> {
        let FolderChanges { made, stale } = std::mem::take(&mut state.folders);
        let parents: IndexSet<_> = made.iter().map(|folder| folder_of(folder)).collect();
        // Where a folder cannot be synced, its files have been.
        let sync = |folders: IndexSet<&Path>| {
            concurrently(&Vec::from_iter(folders), SYNC_THREADS, |folder| {
                self.stager.sync_folder(folder, &[]).ok()
            });
        };
        sync(parents);
        let is_stale = |old: &&FolderEntry| {
            // A file that was discarded replaces nothing.
            state.by_path.get(&old.path).is_none_or(|new| matches!(new.result.get(), Some(None)))
                && !self.protected.contains(&old.path)
        };
        let stale = Vec::from_iter(stale.iter().filter(is_stale));
        for FolderEntry { path, is_folder } in &stale {
            if *is_folder {
                // A folder that holds a new file stays.
                self.stager.remove_folder(path).ok();
            } else if let Err(cause) = self.stager.remove_file(path) {
                let message = format!(
                    "every output was published, but the old file `{}` could not be removed: {cause}",
                    path.display()
                );
                return Err(
                    RunError::io(message).help("remove the old files, or fix the cause and run again")
                );
            }
        }
        // The state of an incremental load must not outlast the removal of a dead attempt's files.
        sync(stale.iter().map(|old| folder_of(&old.path)).collect());
        Ok(())
    }

    pub(super) fn remove_new_folders(&self, state: &mut LedgerState) {
        // A folder that is not empty is in use by someone else.
        state.folders.made.drain(..).rev().for_each(|folder| drop(self.stager.remove_folder(&folder)));
    }
}
