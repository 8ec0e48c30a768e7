//! The file system, as the queries see it.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use clinker_grammar::yaml;
use clinker_semantics::paths::resolve;
use salsa::Setter;

use super::{Database, Db};

/// Stands for all of the disk but the contents of files: links, the entries of folders, and how a volume compares
/// names. A query that asks about those depends on this input, and runs again after [`Disk::invalidate`].
#[salsa::input(debug)]
pub struct Disk {
    #[returns(copy)]
    revision: u64,
}

impl Disk {
    /// Says that the disk may have changed.
    pub fn invalidate(self, database: &mut Database) {
        let next = self.revision(database) + 1;
        self.set_revision(database).to(next);
    }

    /// Makes the running query depend on the disk. Call it before any path rule that follows links or probes a volume.
    pub fn depend(self, db: &dyn Db) {
        self.revision(db);
    }

    /// `path` made absolute, with its links followed.
    pub fn resolve(self, db: &dyn Db, path: &Path) -> PathBuf {
        self.depend(db);
        resolve(path)
    }

    /// The first file at or below `path`, in path order, whose name `is_read`. Names below it that start with `.` or `_`
    /// are passed over, as a job's source does.
    pub fn first_file(self, db: &dyn Db, path: &Path, is_read: &dyn Fn(&str) -> bool) -> Option<PathBuf> {
        self.depend(db);
        let is_shown = |entry: &ignore::DirEntry| {
            entry.depth() == 0 || !matches!(entry.file_name().as_encoded_bytes(), [b'.' | b'_', ..])
        };
        let mut walk = ignore::WalkBuilder::new(path);
        walk.standard_filters(false).follow_links(true).sort_by_file_name(Ord::cmp).filter_entry(is_shown);
        let mut files =
            walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
        files.find(|entry| is_read(&entry.file_name().to_string_lossy())).map(ignore::DirEntry::into_path)
    }

    /// The files in `folder` and down to `depth` levels below it, sorted. A folder that is not there has none.
    pub fn files(self, db: &dyn Db, folder: &Path, depth: usize) -> io::Result<Vec<PathBuf>> {
        self.depend(db);
        let mut files = db.list(folder, depth)?;
        let is_near = |file: &Path| file.components().count() - folder.components().count() - 1 <= depth;
        // Emacs marks a file that is being edited with a link of such a name.
        let is_lock =
            |file: &Path| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".#"));
        files.retain(|file| is_near(file) && !is_lock(file));
        files.sort();
        files.dedup();
        Ok(files)
    }

    /// Whether there is a file at `path`. It is not read.
    pub fn has_file(self, db: &dyn Db, path: &Path) -> bool {
        self.depend(db);
        db.has_file(path)
    }

    /// `path` as it is reached from the folder `base`.
    pub fn relative(self, db: &dyn Db, path: &Path, base: &Path) -> String {
        let (path, base) = (self.resolve(db, path), self.resolve(db, base));
        let shared = path.components().zip(base.components()).take_while(|(a, b)| a == b).count();
        let upwards = base.components().skip(shared).map(|_| Component::ParentDir);
        portable(&upwards.chain(path.components().skip(shared)).collect::<PathBuf>())
    }

    /// Every path below `folder` that is not hidden.
    pub fn walk(self, db: &dyn Db, folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        self.depend(db);
        let walk = ignore::WalkBuilder::new(Path::new(".").join(folder))
            .standard_filters(false)
            .hidden(true)
            .build();
        walk.flatten().map(|entry| entry.path().strip_prefix(".").unwrap_or(entry.path()).to_owned())
    }
}

/// The texts that an editor holds in place of those on disk, by resolved path.
#[derive(Clone, Default)]
pub struct Unsaved(Arc<Mutex<HashMap<PathBuf, String>>>);

impl Unsaved {
    /// A copy that later edits do not reach.
    pub(crate) fn snapshot(&self) -> Self {
        Self(Arc::new(Mutex::new(self.0.lock().unwrap_or_else(PoisonError::into_inner).clone())))
    }

    pub(crate) fn set(&self, resolved: PathBuf, text: Option<&str>) {
        let mut texts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match text {
            Some(text) => texts.insert(resolved, text.to_owned()),
            None => texts.remove(&resolved),
        };
    }

    /// The files at or below `path` that have an unsaved text, with paths that start as that does.
    pub(super) fn below(&self, path: &Path) -> Vec<PathBuf> {
        let texts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if texts.is_empty() {
            return Vec::new();
        }
        let real = resolve(path);
        texts.keys().filter_map(|file| Some(path.join(file.strip_prefix(&real).ok()?))).collect()
    }

    /// The unsaved text of `path`, or else what is on disk.
    pub(super) fn or_read(&self, path: &Path) -> Result<Vec<u8>, Unreadable> {
        let texts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        texts.get(&resolve(path)).map_or_else(|| read(path), |text| Ok(text.clone().into_bytes()))
    }
}

/// Files from elsewhere than the disk, such as a Git revision. An answer of `None` leaves a path to the disk.
pub trait Tree: Send + Sync {
    /// The content of the file at `path`.
    fn read(&self, path: &Path) -> Option<io::Result<Vec<u8>>>;

    /// The files at any depth below `folder`, with paths that start as that does.
    fn list(&self, folder: &Path) -> Option<io::Result<Vec<PathBuf>>>;
}

/// The files in `folder`, and in its folders down to `depth` levels below it. Links are followed, and no folder is
/// entered twice.
pub(super) fn list(folder: &Path, depth: usize) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut entered, mut pending) =
        (Vec::new(), HashSet::new(), vec![(folder.to_owned(), depth)]);
    while let Some((folder, depth)) = pending.pop() {
        let entries = match fs::read_dir(Path::new(".").join(&folder)) {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                continue;
            }
            entries => entries?,
        };
        let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            if !(kind.is_dir() || (kind.is_symlink() && path.is_dir())) {
                files.push(path);
            } else if depth > 0 && entered.insert(resolve(&path)) {
                pending.push((path, depth - 1));
            }
        }
    }
    Ok(files)
}

/// Why a file could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub missing: bool,
    pub cause: String,
}

impl From<io::Error> for Unreadable {
    fn from(cause: io::Error) -> Self {
        Self { missing: cause.kind() == io::ErrorKind::NotFound, cause: cause.to_string() }
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Unreadable> {
    let mut bytes = Vec::new();
    match fs::File::open(path).and_then(|file| file.take(yaml::MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
    {
        Ok(length) if length > yaml::MAX_BYTES => {
            Err(Unreadable { missing: false, cause: "it is larger than the limit of 32 MiB".to_owned() })
        }
        Ok(_) => Ok(bytes),
        Err(cause) => Err(cause.into()),
    }
}

/// `path` with `/`, and with no `.` or `..` that can be left out.
pub fn portable(path: &Path) -> String {
    let mut parts = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if parts.file_name().is_some() => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}
