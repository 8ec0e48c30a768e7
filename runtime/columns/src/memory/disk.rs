//! Spill files. They have no name, so no other user can open them and a killed run leaves none behind.
//!
//! All holders append to the same few files. A file is closed, which frees its space, with its last extent.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use crate::error::{Result, RunError};
use crate::sync::lock;
use crate::usage::Usage;

/// File systems serialise the writes to one file, so workers spread theirs over up to this many.
const MOST_STRIPES: usize = 8;

/// A file takes no more once it has this much and a sixteenth of all that was written. Space then comes
/// back during a long run, while the number of open files grows only with the logarithm of its size.
const FULL_FILE_BYTES: u64 = 256 << 20;

/// The spill files of a run.
pub struct Disk {
    folder: Arc<Path>,
    stripes: Vec<Mutex<Stripe>>,
    writes: AtomicUsize,
    written: AtomicU64,
    /// The most that the files may hold together, and what they hold now.
    cap: AtomicU64,
    held: Arc<AtomicU64>,
}

#[derive(Default)]
struct Stripe {
    file: Weak<SpillFile>,
    len: u64,
}

struct SpillFile {
    file: File,
    folder: Arc<Path>,
    share: DiskShare,
}

/// Some of the space that the spill files may hold. Dropping it gives that back.
pub struct DiskShare {
    folder: Arc<Path>,
    cap: u64,
    len: AtomicU64,
    /// The sum of all the shares.
    held: Arc<AtomicU64>,
}

impl DiskShare {
    /// Takes `bytes` more, and fails if all the shares then exceed the cap.
    pub fn grow(&self, bytes: u64) -> Result<()> {
        self.len.fetch_add(bytes, Relaxed);
        if self.held.fetch_add(bytes, Relaxed) + bytes <= self.cap {
            return Ok(());
        }
        let (folder, cap) = (self.folder.display(), self.cap);
        Err(RunError::io(format!(
            "the spill files in `{folder}` would hold more than their cap of {cap} bytes"
        ))
        .code("E320")
        .help("raise `disk_cap_bytes` under `[storage.spill]` in `clinker.toml`, or raise `--memory-limit`"))
    }
}

impl Drop for DiskShare {
    fn drop(&mut self) {
        self.held.fetch_sub(*self.len.get_mut(), Relaxed);
    }
}

impl Disk {
    pub fn new(folder: PathBuf, threads: usize) -> Self {
        Self {
            folder: folder.into(),
            stripes: (0..threads.clamp(1, MOST_STRIPES)).map(|_| Mutex::default()).collect(),
            writes: AtomicUsize::new(0),
            written: AtomicU64::new(0),
            cap: AtomicU64::new(u64::MAX),
            held: Arc::default(),
        }
    }

    pub fn set_cap(&self, bytes: u64) {
        self.cap.store(bytes, Relaxed);
    }

    pub fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    pub fn write(&self, bytes: &[u8]) -> Result<Extent> {
        let written = self.written.fetch_add(bytes.len() as u64, Relaxed);
        Usage::current().inspect(|usage| usage.spill(bytes.len()));
        let (mut stripe, cap) = (self.free_stripe(), self.cap.load(Relaxed));
        // A file's space comes back all at once, so under a cap none takes much of it.
        let full = FULL_FILE_BYTES.max(written / 16).min(cap / 32);
        let file = match stripe.file.upgrade() {
            Some(file) if stripe.len < full => file,
            _ => {
                let file = Arc::new(SpillFile {
                    file: self.create()?,
                    folder: self.folder.clone(),
                    share: self.share(),
                });
                *stripe = Stripe { file: Arc::downgrade(&file), len: 0 };
                file
            }
        };
        let (start, len) = (stripe.len, bytes.len() as u64);
        file.share.grow(len)?;
        write_all_at(&file.file, bytes, start).map_err(|cause| failure("write", &self.folder, &cause))?;
        stripe.len += len;
        Ok(Extent { file, start, len: bytes.len() })
    }

    /// A share of the cap that is empty as yet.
    pub fn share(&self) -> DiskShare {
        DiskShare {
            folder: self.folder.clone(),
            cap: self.cap.load(Relaxed),
            len: 0.into(),
            held: self.held.clone(),
        }
    }

    /// A new file, which has no name.
    pub fn create(&self) -> Result<File> {
        create(&self.folder).map_err(|cause| failure("create", &self.folder, &cause))
    }

    fn free_stripe(&self) -> std::sync::MutexGuard<'_, Stripe> {
        let first = self.writes.fetch_add(1, Relaxed) % self.stripes.len();
        let (before, after) = self.stripes.split_at(first);
        after
            .iter()
            .chain(before)
            .find_map(|stripe| stripe.try_lock().ok())
            .unwrap_or_else(|| lock(&after[0]))
    }
}

/// Some bytes of a spill file.
pub struct Extent {
    file: Arc<SpillFile>,
    start: u64,
    len: usize,
}

impl Extent {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Fills `out` from `offset` on. The caller must [`verify`](Self::verify) what it gets.
    pub fn read(&self, offset: usize, out: &mut [u8]) -> Result<()> {
        read_exact_at(&self.file.file, out, self.start + offset as u64)
            .map_err(|cause| failure("read", &self.file.folder, &cause))
    }

    pub fn verify(&self, bytes: &[u8], checksum: u32) -> Result<()> {
        if crc32fast::hash(bytes) == checksum {
            return Ok(());
        }
        let folder = self.file.folder.display();
        Err(RunError::transient(format!(
            "a spill file in `{folder}` is damaged: it did not read back as it was written"
        ))
        .help("check that disk, or choose another with `--spill-dir`"))
    }

    #[cfg(test)]
    pub fn damage(&self, offset: usize) {
        let mut byte = [0];
        self.read(offset, &mut byte).unwrap();
        write_all_at(&self.file.file, &[!byte[0]], self.start + offset as u64).unwrap();
    }
}

fn create(folder: &Path) -> io::Result<File> {
    let file = tempfile::tempfile_in(folder)?;
    // Having no name already keeps others out, so a file system that refuses modes is no obstacle.
    #[cfg(unix)]
    let _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600));
    Ok(file)
}

pub(super) fn failure(action: &str, folder: &Path, cause: &io::Error) -> RunError {
    let folder = folder.display();
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => RunError::transient(format!(
            "the spill folder `{folder}` is full: {cause}"
        ))
        .help("free some space there, choose another folder with `--spill-dir`, or raise `--memory-limit`"),
        _ => RunError::transient(format!("cannot {action} a spill file in `{folder}`: {cause}"))
            .help("choose a writable folder with `--spill-dir`, or raise `--memory-limit`"),
    }
}

#[cfg(unix)]
fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(unix)]
fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, out, offset)
}

#[cfg(windows)]
fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        match std::os::windows::fs::FileExt::seek_write(file, &bytes[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            count => done += count,
        }
    }
    Ok(())
}

#[cfg(windows)]
fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < out.len() {
        match std::os::windows::fs::FileExt::seek_read(file, &mut out[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}
