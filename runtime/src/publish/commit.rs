//! The end of a run: sync and validate the whole set, promote each file, and account for every one.

use std::fmt::Write;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use indexmap::IndexMap;

use super::disk::{Disk, folder_of};
use super::{Entry, failure, hidden};
use crate::error::{Result, RunError};
use crate::platform;

/// A sync waits rather than computes, and a journal commits those that wait together as one.
const SYNC_THREADS: usize = 16;

/// The entries to promote, once all are durable and may take their names. A failure here touches no final.
pub fn prepare<'e>(disk: &Disk, entries: &'e [Entry]) -> Result<Vec<&'e Entry>> {
    let ready: Vec<_> = entries.iter().filter(|entry| !entry.partial.is_discarded()).collect();
    concurrently(&ready, |entry| sync(disk, entry)).into_iter().collect::<Result<()>>()?;
    ready.iter().try_for_each(|entry| check_final(disk, entry))?;
    disk.cancellation.check()?;
    Ok(ready)
}

fn sync(disk: &Disk, Entry { partial, .. }: &Entry) -> Result<()> {
    disk.cancellation.check()?;
    let sync = || {
        let file = disk.open(&partial.path)?;
        disk.sync(&file, &partial.path)?;
        if Some(file.metadata()?.len()) == partial.finished_len() {
            return Ok(());
        }
        Err(io::Error::other(format!("`{}` does not have the length written to it", partial.path.display())))
    };
    sync().map_err(|cause| failure("write", &partial.shown, &cause))
}

/// A reservation keeps other runs away, but not other programs.
fn check_final(disk: &Disk, entry: &Entry) -> Result<()> {
    let (producer, shown) = (&entry.producer, &entry.partial.shown);
    let problem = match disk.inspect(&entry.path).map_err(|cause| failure("look at", shown, &cause))? {
        Some(found) if found.is_dir() => "became a directory",
        Some(_) if !entry.replaces => "was created by another program",
        _ => return Ok(()),
    };
    Err(RunError::config(format!("{producer}: `{shown}` {problem} during the run; nothing was published")))
}

/// Where each file of the set stands.
pub struct Outcome<'e> {
    synced: Vec<&'e Entry>,
    unsynced: Vec<&'e Entry>,
    unpublished: Vec<&'e Entry>,
    /// What went wrong first.
    problem: Option<String>,
}

/// Renames up to the first failure, with nothing slow in between, and then syncs the folders that changed.
pub fn promote<'e>(disk: &Disk, ready: &[&'e Entry]) -> Outcome<'e> {
    let failed = ready.iter().enumerate().find_map(|(index, entry)| {
        let cause = rename(disk, entry).err()?;
        Some((index, format!("cannot put `{}` in place: {cause}", entry.partial.shown)))
    });
    let (promoted, unpublished) = ready.split_at(failed.as_ref().map_or(ready.len(), |(index, _)| *index));
    let mut outcome = Outcome {
        synced: Vec::new(),
        unsynced: Vec::new(),
        unpublished: unpublished.to_vec(),
        problem: failed.map(|(_, problem)| problem),
    };
    let mut folders: IndexMap<&Path, Vec<&Entry>> = IndexMap::new();
    for entry in promoted {
        folders.entry(folder_of(&entry.path)).or_default().push(entry);
    }
    let folders: Vec<_> = folders.into_iter().collect();
    let results = concurrently(&folders, |(folder, entries)| sync_names(disk, folder, entries));
    for ((folder, entries), result) in folders.into_iter().zip(results) {
        match result {
            Ok(()) => outcome.synced.extend(entries),
            Err(cause) => {
                outcome
                    .problem
                    .get_or_insert(format!("cannot sync the directory `{}`: {cause}", folder.display()));
                outcome.unsynced.extend(entries);
            }
        }
    }
    outcome
}

fn rename(disk: &Disk, entry: &Entry) -> io::Result<()> {
    let (from, to) = (&entry.partial.path, &entry.path);
    if entry.replaces {
        return disk.rename(from, to);
    }
    match disk.rename_no_replace(from, to) {
        Err(cause) if platform::is_unsupported(&cause) => {}
        renamed => return renamed,
    }
    // As on NFS. A link refuses an existing name just as atomically, and the hidden name goes afterwards.
    match disk.link(from, to) {
        Err(cause) if platform::is_unsupported(&cause) || cause.kind() == io::ErrorKind::PermissionDenied => {
        }
        linked => return linked,
    }
    // With no links either, the reservation still keeps every other run out between these two steps.
    match disk.inspect(to)? {
        Some(_) => Err(io::ErrorKind::AlreadyExists.into()),
        None => disk.rename(from, to),
    }
}

/// Where a folder cannot be synced, as on SMB and Windows, syncing a file under its new name commits that name.
fn sync_names(disk: &Disk, folder: &Path, entries: &[&Entry]) -> io::Result<()> {
    match disk.sync_folder(folder) {
        Err(cause) if platform::is_unsupported(&cause) => {
            entries.iter().try_for_each(|entry| disk.sync(&disk.open(&entry.path)?, &entry.path))
        }
        synced => synced,
    }
}

impl<'e> Outcome<'e> {
    pub fn visible(&self) -> impl Iterator<Item = &'e Entry> {
        self.synced.iter().chain(&self.unsynced).copied()
    }

    /// Releases the finals that are in place, and reports anything short of success. An unpublished partial
    /// stays, with the reservation through which a later run reclaims it.
    pub fn conclude(&self, disk: &Disk) -> Result<()> {
        let debt = self.visible().filter_map(|entry| {
            let (path, cause) = entry.remove_hidden(disk).err()?;
            let (shown, reservation) = (&entry.partial.shown, hidden::reservation(&entry.path));
            let partial =
                if path == reservation { String::new() } else { format!(" and {}", path.display()) };
            Some(format!(
                "{shown} is in place, but {}{partial} could not be removed: {cause}",
                reservation.display()
            ))
        });
        let debt: Vec<_> = debt.collect();
        let Some(problem) = &self.problem else {
            if debt.is_empty() {
                return Ok(());
            }
            let mut message = "every output was published, but hidden files remain".to_owned();
            list(&mut message, "cleanup debt", debt);
            return Err(RunError::io(message).help("remove them; the outputs are complete"));
        };
        let finals = |entries: &[&Entry]| entries.iter().map(|entry| entry.partial.shown.clone()).collect();
        let partial =
            |entry: &&Entry| format!("{} (for {})", entry.partial.path.display(), entry.partial.shown);
        let mut message = format!("publication stopped: {problem}");
        list(&mut message, "visible and synchronized", finals(&self.synced));
        list(&mut message, "visible, but the directory sync failed", finals(&self.unsynced));
        list(&mut message, "unpublished partials", self.unpublished.iter().map(partial).collect());
        if !debt.is_empty() {
            list(&mut message, "cleanup debt", debt);
        }
        Err(RunError::io(message)
            .help("nothing is rolled back: move each partial into place, or fix the cause and run again"))
    }
}

fn list(message: &mut String, title: &str, lines: Vec<String>) {
    let none = if lines.is_empty() { " none" } else { "" };
    write!(message, "\n  {title}:{none}").expect("a string takes any text");
    message.extend(lines.iter().flat_map(|line| ["\n    ", line]));
}

/// The result of `work` on each item, in their order.
fn concurrently<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let drain = || -> Vec<(usize, R)> {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        indexes.map_while(|index| Some((index, work(items.get(index)?)))).collect()
    };
    let mut results = thread::scope(|scope| {
        // The other threads do the work of one that cannot start.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, drain).ok();
        let helpers: Vec<_> = (1..SYNC_THREADS.min(items.len())).filter_map(spawn).collect();
        let mut results = drain();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
