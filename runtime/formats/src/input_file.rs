//! One input, and the guard against its changing while it is read.

use std::fmt::{self, Display, Formatter};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use clinker_columns::cancel::Cancellation;
use clinker_columns::sync::lock;
use clinker_plan::parquet::ParquetType;
use clinker_plan::{Name, NodeId};

use crate::dialect::Settled;
use crate::store::{Bytes, FileKind, FileVersion, LocalStore, OpenFile, Recording, Store, pipe};

/// One file of a source, or whatever else a source reads in place of one.
#[derive(Debug)]
pub struct InputFile {
    pub source: NodeId,
    /// `$source.file`.
    pub shown: String,
    backing: Backing,
    /// Whether it may be a reject file, whose few records cannot show all that their input did.
    pub may_be_excerpt: bool,
    /// The columns that its records carry, with their types, if its reader has found them in a header.
    pub carried: OnceLock<Vec<(Name, ParquetType)>>,
    /// Its bytes, if it can be read only once and the run needs them twice.
    pub recording: OnceLock<Recording>,
    /// The version that was first opened, which every later reading must find too.
    version: OnceLock<FileVersion>,
    open: Mutex<Weak<OpenInput>>,
    /// Its unpacked content, from when its head was looked at until the next pass takes it.
    pub(crate) peeked: Mutex<Option<Box<Bytes>>>,
    /// What its head has settled. `None` inside is the defaults.
    pub(crate) settled: OnceLock<Option<Arc<Settled>>>,
}

/// Where an input's bytes come from.
#[derive(Debug)]
enum Backing {
    Stored(Arc<dyn Store>, PathBuf),
    StandardInput,
    /// The page of an API that is being decoded.
    Page(Mutex<Arc<[u8]>>),
    /// It has rows but no bytes, as a table does.
    None,
}

/// A regular file that is being read. While this lives, every pass over the input reads this very file, even if
/// another has taken its name.
#[derive(Debug)]
pub struct OpenInput {
    file: Arc<dyn OpenFile>,
    pub version: FileVersion,
}

impl InputFile {
    /// A file of the local file system.
    pub fn new(source: NodeId, path: PathBuf, shown: String) -> Self {
        Self::stored(source, Arc::new(LocalStore), path, shown)
    }

    pub fn stored(source: NodeId, store: Arc<dyn Store>, path: PathBuf, shown: String) -> Self {
        Self { backing: Backing::Stored(store, path), ..Self::without_file(source, shown) }
    }

    pub fn standard_input(source: NodeId) -> Self {
        Self { backing: Backing::StandardInput, ..Self::without_file(source, "-".into()) }
    }

    /// An input that gives one page after another, each from when it is [turned to](Self::turn_to).
    pub fn paged(source: NodeId, shown: String) -> Self {
        Self { backing: Backing::Page(Mutex::default()), ..Self::without_file(source, shown) }
    }

    /// Makes `page` the content of a [paged](Self::paged) input.
    pub fn turn_to(&self, page: Arc<[u8]>) {
        if let Backing::Page(current) = &self.backing {
            (*lock(current), *lock(&self.peeked)) = (page, None);
        }
    }

    /// An input whose rows come from no file, such as a table or generated rows.
    pub fn without_file(source: NodeId, shown: String) -> Self {
        Self {
            source,
            shown,
            backing: Backing::None,
            may_be_excerpt: false,
            carried: OnceLock::new(),
            recording: OnceLock::new(),
            version: OnceLock::new(),
            open: Mutex::default(),
            peeked: Mutex::default(),
            settled: OnceLock::new(),
        }
    }

    /// For a file that another process of the run has already seen as `version`.
    pub fn expecting(self, version: Option<FileVersion>) -> Self {
        Self { version: version.map(OnceLock::from).unwrap_or_default(), ..self }
    }

    /// The store that it is in, if any.
    pub fn store(&self) -> Option<&Arc<dyn Store>> {
        if let Backing::Stored(store, _) = &self.backing { Some(store) } else { None }
    }

    /// Has it read through `store` from now on, under the same path.
    pub fn set_store(&mut self, store: Arc<dyn Store>) {
        if let Backing::Stored(own, _) = &mut self.backing {
            *own = store;
        }
    }

    /// Its path in its store, if it is in one.
    pub fn path(&self) -> Option<&Path> {
        if let Backing::Stored(_, path) = &self.backing { Some(path) } else { None }
    }

    /// Whether a URL names it.
    pub fn is_remote(&self) -> bool {
        self.path().is_some_and(clinker_semantics::paths::is_remote)
    }

    /// What its head has settled, if it has been opened and departs from the defaults.
    pub fn settled(&self) -> Option<&Settled> {
        self.settled.get()?.as_deref()
    }

    pub fn is_standard_input(&self) -> bool {
        matches!(self.backing, Backing::StandardInput)
    }

    /// The version that is read, if it is a named regular file.
    pub fn named_version(&self) -> Option<FileVersion> {
        let opened = || Some(self.hold().ok()??.version);
        if self.is_standard_input() { None } else { self.version.get().copied().or_else(opened) }
    }

    /// Its size, if it is a named regular file, and so can be read more than once.
    pub fn regular_size(&self) -> io::Result<Option<u64>> {
        let Backing::Stored(store, path) = &self.backing else { return Ok(None) };
        if let Some(version) = self.version.get() {
            return Ok(Some(version.len));
        }
        store.stat(path).map(|found| (found.kind == FileKind::Regular).then_some(found.len))
    }

    /// See [`Store::will_open`].
    pub fn will_open(&self) {
        if let Backing::Stored(store, path) = &self.backing {
            store.will_open(path);
        }
    }

    /// Opens the input, unless it is open already. `None` if it is no regular file.
    pub fn hold(&self) -> io::Result<Option<Arc<OpenInput>>> {
        let mut open = lock(&self.open);
        if let Some(held) = open.upgrade() {
            return Ok(Some(held));
        }
        let file = match &self.backing {
            Backing::Stored(store, path) => store.open(path)?,
            Backing::StandardInput => LocalStore::if_regular(crate::store::pipe::standard_input_file()?)?,
            Backing::Page(_) | Backing::None => None,
        };
        let Some(file) = file else { return Ok(None) };
        let found = file.version()?;
        let held = Arc::new(OpenInput { file, version: *self.version.get_or_init(|| found) });
        *open = Arc::downgrade(&held);
        held.check_is(found).map(|()| Some(held))
    }

    /// Opens a named regular file. `None` for any other input.
    pub fn open_regular(&self) -> io::Result<Option<Arc<dyn OpenFile>>> {
        if self.is_standard_input() { Ok(None) } else { Ok(self.hold()?.map(|held| held.file.clone())) }
    }

    /// The input's bytes as they are stored, from the start.
    pub fn open_stream(&self, cancellation: &Cancellation) -> io::Result<Box<dyn Read + Send>> {
        if let Some(recording) = self.recording.get() {
            return Ok(Box::new(recording.play()));
        }
        match (self.open_regular()?, &self.backing) {
            (Some(file), _) => file.read_from(0),
            (None, Backing::Stored(store, path)) => store.open_stream(path, cancellation),
            (None, Backing::StandardInput) => pipe::standard_input(cancellation),
            (None, Backing::Page(page)) => Ok(Box::new(io::Cursor::new(lock(page).clone()))),
            (None, Backing::None) => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

impl OpenInput {
    /// Fails if the file is no longer the version that the run first saw.
    pub fn check_unchanged(&self) -> io::Result<()> {
        self.check_is(self.file.version()?)
    }

    fn check_is(&self, now: FileVersion) -> io::Result<()> {
        let then = self.version;
        let how = match () {
            _ if then == now => return Ok(()),
            _ if then.len == now.len => "its modification time moved".to_owned(),
            _ => format!("from {} bytes to {}", then.len, now.len),
        };
        Err(io::Error::other(Changed(how)))
    }
}

/// The cause of the I/O error for a file that changed while it was read. Its text says how.
#[derive(Debug)]
pub struct Changed(String);

impl Changed {
    /// Whether `error` has this cause.
    pub fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

impl Display for Changed {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let how = &self.0;
        write!(
            out,
            "it changed while it was read ({how}); have its writer finish first, or rename a complete file into place"
        )
    }
}

impl std::error::Error for Changed {}
