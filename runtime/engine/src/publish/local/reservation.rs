//! Reservations: a hidden file beside each output, locked by the one live run that may publish there.
//!
//! A lock needs an open file. So that thousands of outputs need only a few, later reservations are hard
//! links to an earlier one, whose lock they share.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use uuid::Uuid;

use super::disk::{Disk, unless_missing};
use super::hidden;
use crate::platform;
use crate::publish::folder_of;

/// A reservation exists a moment before it is locked, so none younger than this is reclaimed.
const GRACE: Duration = Duration::from_secs(5);
/// Up to this many reservations have a lock each.
const UNSHARED: usize = 16;
/// A link cannot cross file systems, so this many earlier reservations are tried.
const LINKS_TRIED: usize = 4;
/// A name that keeps changing hands this often is in use.
const ATTEMPTS: usize = 8;

const RECORD_START: &str = "clinker process ";
const LONGEST_RECORD: u64 = 256;

/// The reservations that this run holds.
pub struct Reservations {
    /// What each reservation file says: the process, and a mark that no other run has.
    record: String,
    locks: Vec<(PathBuf, File)>,
}

pub enum Reserved {
    ByThisRun,
    /// The text names the other run, for a message.
    ByAnother(String),
}

impl Default for Reservations {
    fn default() -> Self {
        Self {
            record: format!("{RECORD_START}{} {}\n", std::process::id(), Uuid::now_v7()),
            locks: Vec::new(),
        }
    }
}

impl Reservations {
    /// Reserves the output `path`, reclaiming it from a run that has died.
    pub fn take(&mut self, disk: &Disk, path: &Path) -> io::Result<Reserved> {
        let path = hidden::reservation(path);
        let mut record = Vec::new();
        for _ in 0..ATTEMPTS {
            match self.create(disk, &path) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                created => return created.map(|()| Reserved::ByThisRun),
            }
            let Some(found) = ExistingReservation::at(disk, &path)? else { continue };
            record.clone_from(&found.record);
            if !found.proves_abandoned(disk, &path)? {
                break;
            }
            reclaim(disk, &path, &record)?;
        }
        let owner = process_of(&record).map(|process| format!("another run (process {process})"));
        Ok(Reserved::ByAnother(owner.unwrap_or_else(|| "another run".to_owned())))
    }

    /// Undoes the latest `take`, whose lock nothing shares yet.
    pub fn give_back(&mut self, disk: &Disk, path: &Path) -> io::Result<()> {
        let path = hidden::reservation(path);
        disk.remove(&path)?;
        self.locks.pop_if(|(locked, _)| *locked == path);
        Ok(())
    }

    fn create(&mut self, disk: &Disk, path: &Path) -> io::Result<()> {
        if self.locks.len() >= UNSHARED && self.share_lock(disk, path)? {
            return Ok(());
        }
        let file = disk.create(path)?;
        // This waits only for a run that is looking at the new file.
        let signed = disk.lock(&file, path).and_then(|()| disk.write(&file, path, self.record.as_bytes()));
        if let Err(cause) = signed {
            // The first failure is the one to report.
            let _ = disk.remove(path);
            return Err(cause);
        }
        // A process that was stopped for the whole grace period before it locked may have lost the name.
        if !still_names(disk, path, &file.metadata()?).unwrap_or(true) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        self.locks.push((path.to_owned(), file));
        Ok(())
    }

    fn share_lock(&self, disk: &Disk, path: &Path) -> io::Result<bool> {
        if !self.locks.iter().rev().take(LINKS_TRIED).any(|(locked, _)| disk.link(locked, path).is_ok()) {
            return Ok(false);
        }
        // Some FUSE file systems keep a lock for each name.
        let shared = matches!(disk.open(path).and_then(|file| disk.try_lock(&file, path)), Ok(false));
        if !shared {
            disk.remove(path)?;
        }
        Ok(shared)
    }
}

/// Another run's reservation.
struct ExistingReservation {
    /// `None` if this run may not open it, and so cannot prove its owner dead.
    file: Option<File>,
    metadata: Metadata,
    record: Vec<u8>,
}

impl ExistingReservation {
    fn at(disk: &Disk, path: &Path) -> io::Result<Option<Self>> {
        let Some(metadata) = disk.inspect(path)? else { return Ok(None) };
        let closed = Self { file: None, metadata, record: Vec::new() };
        if !closed.metadata.is_file() {
            return Ok(Some(closed));
        }
        let file = match unless_missing(disk.open(path)) {
            Ok(Some(file)) => file,
            Ok(None) => return Ok(None),
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => return Ok(Some(closed)),
            Err(cause) => return Err(cause),
        };
        let mut record = Vec::new();
        // Windows and SMB refuse to read a file that is locked.
        let _ = (&file).take(LONGEST_RECORD).read_to_end(&mut record);
        Ok(Some(Self { metadata: file.metadata()?, file: Some(file), record }))
    }

    fn try_lock(&self, disk: &Disk, path: &Path) -> io::Result<bool> {
        self.file.as_ref().map_or(Ok(false), |file| disk.try_lock(file, path))
    }

    /// Whether its owner is dead and its grace period over. An owner signs only once it has the lock, so a
    /// signed reservation that is not locked is dead for certain, and the rest of the period is waited out.
    fn proves_abandoned(self, disk: &Disk, path: &Path) -> io::Result<bool> {
        if !self.try_lock(disk, path)? {
            return Ok(false);
        }
        let created = self.metadata.modified()?;
        // A time in the future, from a server's clock, must not hold the name for long.
        let is_young = || {
            let age = SystemTime::now().duration_since(created).unwrap_or_else(|ahead| ahead.duration());
            age < GRACE
        };
        // An owner that has just finished has removed the file, and then there is nothing to wait for.
        while is_young() && still_names(disk, path, &self.metadata)? {
            if process_of(&self.record).is_none() {
                return Ok(false);
            }
            disk.cancellation.check().map_err(io::Error::other)?;
            thread::sleep(clinker_columns::cancel::POLL);
        }
        Ok(true)
    }
}

fn process_of(record: &[u8]) -> Option<&str> {
    let (process, _) = str::from_utf8(record).ok()?.strip_prefix(RECORD_START)?.split_once(' ')?;
    process.parse::<u32>().is_ok().then_some(process)
}

fn still_names(disk: &Disk, path: &Path, file: &Metadata) -> io::Result<bool> {
    Ok(disk.inspect(path)?.is_some_and(|named| platform::are_one_file(&named, file)))
}

/// Removes the abandoned `reservation`, the others that the same run left in its folder, and their partials.
/// One listing then serves them all, and a retry that writes fewer files leaves none behind.
fn reclaim(disk: &Disk, reservation: &Path, record: &[u8]) -> io::Result<()> {
    let names = names_in(disk, folder_of(reservation))?;
    let others =
        names.iter().filter(|_| process_of(record).is_some()).map(|name| reservation.with_file_name(name));
    remove_unlocked(disk, others.chain([reservation.to_owned()]), &names, |found| found == record)
}

/// Removes those of `reservations`, which are in `folder`, that no live run holds, and their partials.
pub fn reclaim_unlocked(disk: &Disk, folder: &Path, reservations: &BTreeSet<PathBuf>) -> io::Result<()> {
    remove_unlocked(disk, reservations.iter().cloned(), &names_in(disk, folder)?, |_| true)
}

fn names_in(disk: &Disk, folder: &Path) -> io::Result<Vec<String>> {
    match disk.list(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Ok(Vec::new()),
        listed => listed,
    }
}

/// Removes each reservation among `paths` that is not locked and whose record `is_abandoned`, and its partials among
/// `names`, which are those of its folder.
fn remove_unlocked(
    disk: &Disk,
    paths: impl Iterator<Item = PathBuf>,
    names: &[String],
    is_abandoned: impl Fn(&[u8]) -> bool,
) -> io::Result<()> {
    let mut partials: HashMap<&str, Vec<&str>> = HashMap::default();
    for name in names {
        if let Some(staged) = hidden::staged_name(name) {
            partials.entry(staged).or_default().push(name);
        }
    }
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(reserved) = hidden::reserved_name(&name) else { continue };
        let Some(found) = ExistingReservation::at(disk, &path)?.filter(|found| is_abandoned(&found.record))
        else {
            continue;
        };
        // Under the lock, no other run can be removing this file or putting its own in its place.
        if found.try_lock(disk, &path)? && still_names(disk, &path, &found.metadata)? {
            for partial in partials.get(reserved).into_iter().flatten() {
                disk.remove(&path.with_file_name(partial))?;
            }
            disk.remove(&path)?;
        }
    }
    Ok(())
}
