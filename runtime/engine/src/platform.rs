//! The calls that differ between operating systems.

pub use system::*;

/// Fails if the process was started with a standard output that takes no bytes. The standard library hides that: it
/// opens `/dev/null` in place of a closed one, and ignores the error of one that is read-only.
pub fn check_standard_output() -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

        static IS_CLOSED: AtomicBool = AtomicBool::new(false);
        /// The loader calls this before the standard library starts.
        #[used]
        #[unsafe(link_section = ".init_array")]
        static AT_START: extern "C" fn() = look;
        extern "C" fn look() {
            // SAFETY: `F_GETFL` takes no pointer, and fails harmlessly on a closed descriptor.
            let flags = unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFL) };
            IS_CLOSED.store(flags == -1 || flags & libc::O_ACCMODE == libc::O_RDONLY, Relaxed);
        }
        if IS_CLOSED.load(Relaxed) {
            return Err(std::io::Error::other("it is closed"));
        }
    }
    Ok(())
}

/// Known only where `/proc` is. Linux's `getrusage` would also count the program that started this one.
pub fn peak_resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

/// Unmaps the pages of the program and its libraries, most of which only the compiler has needed. Those that are used
/// again come back from the system's file cache.
pub fn release_program_pages() {
    #[cfg(target_os = "linux")]
    for mapping in unchanged_mappings(&std::fs::read_to_string("/proc/self/smaps").unwrap_or_default()) {
        let start = std::ptr::without_provenance_mut(mapping.start);
        // SAFETY: the pages cannot be written and are the file's own, so they read the same when they come back.
        unsafe { libc::madvise(start, mapping.len(), libc::MADV_DONTNEED) };
    }
}

/// The addresses of the read-only mappings of files in `smaps` that have no page of their own, as relocations give them.
#[cfg(target_os = "linux")]
fn unchanged_mappings(smaps: &str) -> Vec<std::ops::Range<usize>> {
    let (mut found, mut candidate) = (Vec::new(), None);
    for line in smaps.lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            ["Anonymous:" | "Swap:", size, ..] if size != "0" => candidate = None,
            ["VmFlags:", ..] => found.extend(candidate.take()),
            [addresses, "r--p" | "r-xp", _, _, _, path, ..] if path.starts_with('/') => {
                let address = |digits| usize::from_str_radix(digits, 16).ok();
                candidate =
                    addresses.split_once('-').and_then(|(start, end)| Some(address(start)?..address(end)?));
            }
            _ => {}
        }
    }
    found
}

#[cfg(unix)]
mod system {
    use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
    use std::io;
    use std::ops::Range;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
    use std::path::Path;

    use rustix::io::Errno;
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    /// Creates with mode 0600, and never opens through a link that has taken a hidden file's place.
    pub fn private() -> OpenOptions {
        let mut options = File::options();
        options.mode(0o600).custom_flags(libc::O_NOFOLLOW);
        options
    }

    /// Gives `file` exactly the permissions `mode`. A folder keeps the set-group-id bit that it has inherited.
    pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
        let present = file.metadata()?.mode();
        if present & 0o777 == mode {
            return Ok(());
        }
        match file.set_permissions(Permissions::from_mode(mode | present & 0o2000)) {
            // A volume with no permissions, such as FAT, must still take the outputs that ask for none.
            Err(_) if mode == 0o600 || mode == 0o700 => Ok(()),
            result => result,
        }
    }

    /// Leaves no folder if it fails.
    pub fn create_folder(folder: &Path, mode: u32) -> io::Result<()> {
        DirBuilder::new().mode(mode).create(folder)?;
        let opened =
            File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_DIRECTORY).open(folder);
        opened.and_then(|opened| set_mode(&opened, mode)).inspect_err(|_| drop(fs::remove_dir(folder)))
    }

    pub fn are_one_file(a: &Metadata, b: &Metadata) -> bool {
        (a.dev(), a.ino()) == (b.dev(), b.ino())
    }

    pub fn sync(file: &File) -> io::Result<()> {
        match file.sync_all() {
            // On macOS that is `F_FULLFSYNC`, which network volumes lack.
            Err(cause) if cfg!(target_vendor = "apple") && is_unsupported(&cause) => {
                Ok(rustix::fs::fsync(file)?)
            }
            result => result,
        }
    }

    pub fn sync_folder(folder: &Path) -> io::Result<()> {
        match File::open(folder) {
            // A drop folder may take files and yet not be readable.
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                Err(io::ErrorKind::Unsupported.into())
            }
            opened => sync(&opened?),
        }
    }

    #[cfg(any(target_os = "linux", target_vendor = "apple"))]
    pub fn rename_no_replace(from: &Path, to: &Path) -> io::Result<()> {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        Ok(renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)?)
    }

    #[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
    pub fn rename_no_replace(_from: &Path, _to: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Asks for `bytes` to go to the disk, without waiting. The sync that follows reports any failure.
    #[cfg(target_os = "linux")]
    pub fn start_write_back(file: &File, bytes: Range<u64>) {
        use std::os::fd::AsRawFd;
        let (start, len) = (bytes.start as _, (bytes.end - bytes.start) as _);
        // SAFETY: the call takes no pointer, and `file` keeps the descriptor open.
        unsafe { libc::sync_file_range(file.as_raw_fd(), start, len, libc::SYNC_FILE_RANGE_WRITE) };
    }

    #[cfg(not(target_os = "linux"))]
    pub fn start_write_back(_file: &File, _bytes: Range<u64>) {}

    /// Whether the file system lacks the operation altogether.
    pub fn is_unsupported(cause: &io::Error) -> bool {
        let lacking = [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY];
        cause.kind() == io::ErrorKind::Unsupported
            || Errno::from_io_error(cause).is_some_and(|errno| lacking.contains(&errno))
    }

    pub fn is_out_of_descriptors(cause: &io::Error) -> bool {
        Errno::from_io_error(cause) == Some(Errno::MFILE)
    }

    pub fn host_name() -> String {
        rustix::system::uname().nodename().to_string_lossy().into_owned()
    }

    /// A run that this leaves short says so when it fails to open a file.
    pub fn raise_open_file_limit() {
        // macOS reports no hard limit, yet refuses more than `OPEN_MAX`.
        const OPEN_MAX: u64 = 10240;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let current = current.map(|current| current.max(maximum.unwrap_or(OPEN_MAX)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}

#[cfg(windows)]
mod system {
    use std::fs::{File, Metadata, OpenOptions};
    use std::io;
    use std::ops::Range;
    use std::os::windows::fs::OpenOptionsExt;
    use std::path::Path;

    const FILE_FLAG_OPEN_REPARSE_POINT: u32 = 0x0020_0000;
    const ERROR_INVALID_FUNCTION: i32 = 1;
    const ERROR_TOO_MANY_OPEN_FILES: i32 = 4;
    const ERROR_NOT_SUPPORTED: i32 = 50;

    /// A new file inherits its folder's access list.
    pub fn private() -> OpenOptions {
        let mut options = File::options();
        options.custom_flags(FILE_FLAG_OPEN_REPARSE_POINT);
        options
    }

    /// Access lists take the place of modes.
    pub fn set_mode(_file: &File, _mode: u32) -> io::Result<()> {
        Ok(())
    }

    pub fn create_folder(folder: &Path, _mode: u32) -> io::Result<()> {
        std::fs::create_dir(folder)
    }

    /// Stable Rust has no file index. A reservation is written once, so its time tells it from a successor.
    pub fn are_one_file(a: &Metadata, b: &Metadata) -> bool {
        (a.len(), a.modified().ok()) == (b.len(), b.modified().ok())
    }

    pub fn sync(file: &File) -> io::Result<()> {
        file.sync_all()
    }

    pub fn sync_folder(_folder: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn rename_no_replace(from: &Path, to: &Path) -> io::Result<()> {
        let mut from = tempfile::TempPath::try_from_path(from)?;
        from.disable_cleanup(true);
        from.persist_noclobber(to).map_err(|failed| failed.error)
    }

    pub fn start_write_back(_file: &File, _bytes: Range<u64>) {}

    pub fn is_unsupported(cause: &io::Error) -> bool {
        cause.kind() == io::ErrorKind::Unsupported
            || matches!(cause.raw_os_error(), Some(ERROR_INVALID_FUNCTION | ERROR_NOT_SUPPORTED))
    }

    pub fn is_out_of_descriptors(cause: &io::Error) -> bool {
        cause.raw_os_error() == Some(ERROR_TOO_MANY_OPEN_FILES)
    }

    pub fn host_name() -> String {
        std::env::var("COMPUTERNAME").unwrap_or_default()
    }

    /// Handles have no soft limit.
    pub fn raise_open_file_limit() {}
}
