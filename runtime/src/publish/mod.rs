//! One ledger for every file that a run writes: reserve its name, stage it hidden, sync, promote.
//!
//! No final is touched until all files are complete. Dropping an unpublished ledger removes what it staged.

mod commit;
mod compress;
mod disk;
mod folders;
mod hidden;
mod paths;
mod printed;
mod protect;
mod reservation;
mod segments;
mod staged;
#[cfg(test)]
mod tests;

use std::io;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use clinker_plan::paths::{Destinations, OutputKind, ProtectedFiles, extension_dot};
use clinker_plan::sink::IfExists;

pub use self::paths::{check_paths, dead_letter_paths, render};
pub use self::printed::{Printed, print};
pub use self::protect::{check_auxiliary_path, protect_files};
pub use self::segments::SharedSuffix;
pub use self::staged::Staged;

use self::disk::Disk;
use self::reservation::{Reservations, Reserved};
use self::staged::Partial;
use crate::context::Options;
use crate::error::{Result, RunError};
use crate::log::Log;
use crate::platform;
use crate::sync::lock;

/// A file that the run wants to write.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// Who writes it, as in "sink `orders`".
    pub producer: &'a str,
    /// As rendered from the pipeline. A relative one starts at the output base.
    pub path: &'a str,
    pub if_exists: IfExists,
    /// Whether the path was made from an input file's.
    pub fan_out: bool,
}

/// A file that has its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Published {
    pub path: String,
    /// None for a sidecar.
    pub records: Option<u64>,
    pub bytes: u64,
}

pub struct Ledger {
    base: PathBuf,
    anywhere: bool,
    force: bool,
    log: Log,
    disk: Disk,
    /// How many may compress one file.
    threads: usize,
    /// Empty until the run has found its inputs.
    protected: ProtectedFiles,
    book: Mutex<Book>,
}

#[derive(Default)]
struct Book {
    /// In the order of promotion.
    entries: Vec<Entry>,
    /// The place of each final among the entries.
    finals: Destinations<usize>,
    reservations: Reservations,
    folders: folders::Folders,
    published: Vec<Published>,
}

struct Entry {
    producer: String,
    /// The final, from the output base.
    path: PathBuf,
    /// Whether it may take the place of an existing file.
    replaces: bool,
    /// Whether `unique_suffix` chose its name.
    numbered: bool,
    partial: Arc<Partial>,
}

impl Ledger {
    pub fn new(options: &Options) -> Self {
        Self {
            base: options.output_base.clone(),
            anywhere: options.allow_absolute_paths,
            force: options.force,
            log: Log { level: options.log_level },
            disk: Disk { gate: None, cancellation: options.cancellation.clone() },
            threads: 1,
            protected: ProtectedFiles::default(),
            book: Mutex::default(),
        }
    }

    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Whether a file could be written there, whatever file may have that name now. Creates nothing.
    pub fn check(&self, request: Request<'_>) -> Result<()> {
        paths::check(request, &self.base, self.anywhere)?;
        self.check_protected(request.producer, OutputKind::Records, request.path)
    }

    /// Whether the path `shown` is none of the user's own files.
    pub fn check_protected(&self, producer: &str, kind: OutputKind, shown: &str) -> Result<()> {
        self.protected.check(producer, kind, &self.base.join(shown), shown).map_err(protect::refusal)
    }

    /// Opens a dead-letter file or a sidecar, which overwrites anything but an input.
    pub fn open_auxiliary(&self, producer: &str, path: &str) -> Result<Staged> {
        self.check_protected(producer, OutputKind::Auxiliary, path)?;
        self.open(Request { producer, path, if_exists: IfExists::Overwrite, fan_out: false })
    }

    fn replaces(&self, if_exists: IfExists) -> bool {
        match if_exists {
            IfExists::Overwrite => true,
            IfExists::Error => self.force,
            IfExists::UniqueSuffix { .. } => false,
        }
    }

    /// Reserves a name by the request's policy, and makes the hidden file that will take it.
    pub fn open(&self, request: Request<'_>) -> Result<Staged> {
        self.check(request)?;
        let book = &mut *lock(&self.book);
        let replaces = self.replaces(request.if_exists);
        let shown = match request.if_exists {
            IfExists::UniqueSuffix { width } => self.reserve_free_name(request, width, book)?,
            _ => self.reserve_own_name(request, replaces, book)?,
        };
        self.stage(request, shown, replaces, book)
    }

    /// `shown` is the name that has been reserved.
    fn stage(&self, request: Request<'_>, shown: String, replaces: bool, book: &mut Book) -> Result<Staged> {
        if book.entries.is_empty() {
            platform::raise_open_file_limit();
        }
        let (path, numbered) = (self.base.join(&shown), shown != request.path);
        let partial = Arc::new(Partial::new(hidden::partial(&path, book.entries.len()), shown));
        book.finals.insert(&path, book.entries.len());
        let producer = request.producer.to_owned();
        book.entries.push(Entry { producer, path, replaces, numbered, partial: partial.clone() });
        Staged::create(self.disk.clone(), partial, self.threads)
    }

    fn reserve_own_name(&self, request: Request<'_>, replaces: bool, book: &mut Book) -> Result<String> {
        let Request { producer, path: shown, .. } = request;
        let path = self.base.join(shown);
        if let Some(other) = book.writer_of(&path) {
            return Err(collision(other, request));
        }
        match self.reserve(&path, replaces, book).map_err(|cause| failure("reserve", shown, &cause))? {
            Attempt::Won => Ok(shown.to_owned()),
            Attempt::Exists => Err(RunError::config(format!("{producer}: `{shown}` already exists"))
                .help("`--force` overwrites it, or choose another `if_exists`")),
            Attempt::Busy(owner) => {
                let reservation = hidden::reservation(&path);
                let message = format!(
                    "{producer}: `{shown}` is being written by {owner}, which holds `{}`",
                    reservation.display()
                );
                let error = if replaces { RunError::io(message) } else { RunError::config(message) };
                Err(error.help("wait for that run to end, or give this one another `path`"))
            }
        }
    }

    fn reserve_free_name(&self, request: Request<'_>, width: u8, book: &mut Book) -> Result<String> {
        let Request { producer, path: asked, .. } = request;
        if let Some(other) = book.writer_of(&self.base.join(asked)).filter(|other| !other.numbered) {
            return Err(collision(other, request));
        }
        for shown in (0..).map(|count| with_suffix(asked, count, width)) {
            let path = self.base.join(&shown);
            if book.writer_of(&path).is_some() {
                continue;
            }
            match self.reserve(&path, false, book) {
                Ok(Attempt::Won) => return Ok(shown),
                Ok(Attempt::Exists | Attempt::Busy(_)) => {}
                Err(cause) => return Err(no_free_name(producer, asked, &cause)),
            }
        }
        unreachable!("a folder has fewer than 2^64 files")
    }

    fn reserve(&self, path: &Path, replaces: bool, book: &mut Book) -> io::Result<Attempt> {
        let is_taken = || Ok::<_, io::Error>(!replaces && self.disk.inspect(path)?.is_some());
        // A dead run's reservation beside an existing final is still worth clearing.
        if is_taken()? && self.disk.inspect(&hidden::reservation(path))?.is_none() {
            return Ok(Attempt::Exists);
        }
        if let Reserved::ByAnother(owner) = book.reservations.take(&self.disk, path)? {
            return Ok(Attempt::Busy(owner));
        }
        // The run that held the reservation a moment ago may have published since.
        match is_taken() {
            Ok(false) => Ok(Attempt::Won),
            taken => {
                book.reservations.give_back(&self.disk, path)?;
                taken.map(|_| Attempt::Exists)
            }
        }
    }

    /// Gives every finished file its name.
    pub fn publish(&self) -> Result<()> {
        self.publish_after(|| Ok(()))
    }

    /// `last` runs once the files are durable and before any is promoted, so that little can fail after it.
    pub fn publish_after(&self, last: impl FnOnce() -> Result<()>) -> Result<()> {
        let book = &mut *lock(&self.book);
        let ready = commit::prepare(&self.disk, &book.entries)?;
        last()?;
        let outcome = commit::promote(&self.disk, &ready);
        book.published = outcome.visible().map(|entry| entry.partial.published()).collect();
        let result = outcome.conclude(&self.disk);
        let mut entries = mem::take(&mut book.entries);
        entries.retain(|entry| entry.partial.is_discarded());
        self.abandon(&entries);
        book.reservations = Reservations::default();
        result.and_then(|()| self.settle_folders(book))
    }

    /// The finals that are in place, even if publication then failed.
    pub fn published(&self) -> Vec<String> {
        self.outputs().into_iter().map(|output| output.path).collect()
    }

    /// The same, with their sizes.
    pub fn outputs(&self) -> Vec<Published> {
        lock(&self.book).published.clone()
    }

    fn abandon(&self, entries: &[Entry]) {
        for entry in entries {
            if let Err((path, cause)) = entry.remove_hidden(&self.disk) {
                self.log.warn(format_args!("cannot remove `{}`: {cause}", path.display()));
            }
        }
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        let book = &mut *lock(&self.book);
        self.abandon(&book.entries);
        self.abandon_folders(book);
    }
}

enum Attempt {
    Won,
    Exists,
    /// Says who has the reservation.
    Busy(String),
}

impl Book {
    fn writer_of(&self, path: &Path) -> Option<&Entry> {
        self.finals.get(path).and_then(|&index| self.entries.get(index))
    }
}

impl Entry {
    /// The reservation outlives a partial that cannot be removed, since it leads a later run to that partial.
    fn remove_hidden(&self, disk: &Disk) -> Result<(), (PathBuf, io::Error)> {
        let mut files = [self.partial.path.clone(), hidden::reservation(&self.path)].into_iter();
        files.try_for_each(|path| disk.remove(&path).map_err(|cause| (path, cause)))
    }
}

/// The path of the sidecar that describes the output `path`.
pub fn sidecar_path(path: &str) -> String {
    format!("{path}.meta.json")
}

/// `path` with the suffix `count` of `unique_suffix`, where 0 stands for none.
fn with_suffix(path: &str, count: u64, width: u8) -> String {
    let ((stem, extension), width) = (around_suffix(path), usize::from(width));
    if count == 0 { path.to_owned() } else { format!("{stem}-{count:0width$}{extension}") }
}

/// The parts of `path` before and after the place of a suffix.
fn around_suffix(path: &str) -> (&str, &str) {
    let name = path.rsplit(std::path::is_separator).next().unwrap_or(path);
    let extension = extension_dot(name).filter(|&dot| dot > 0).map_or(0, |dot| name.len() - dot);
    path.split_at(path.len() - extension)
}

fn collision(first: &Entry, second: Request<'_>) -> RunError {
    paths::collision((&first.producer, &first.partial.shown), (second.producer, second.path))
}

fn no_free_name(producer: &str, asked: &str, cause: &io::Error) -> RunError {
    match cause.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => RunError::io(format!(
            "{producer}: cannot write `{asked}` under any suffix: the destination directory refuses new \
             files, whatever their name: {cause}"
        ))
        .help("fix the directory's permissions, or point `path` somewhere this run may write"),
        io::ErrorKind::InvalidFilename => RunError::config(format!(
            "{producer}: `{asked}` is taken, and is too long a name to add a suffix to"
        ))
        .help("shorten the name, or lower `unique_suffix_width`"),
        _ => failure("reserve a name for", asked, cause),
    }
}

/// A failed operation on the output `shown`.
fn failure(action: &str, shown: &str, cause: &io::Error) -> RunError {
    let error = RunError::file(action, shown, cause);
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            error.help("free some space there; a file that is being replaced needs room for both versions")
        }
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
            error.help("the run must be allowed to create files in that directory")
        }
        _ if platform::is_out_of_descriptors(cause) => {
            error.help("the run has reached the hard limit on open files; raise it (`ulimit -Hn`)")
        }
        _ => error,
    }
}
