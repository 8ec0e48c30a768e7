//! One input, and the guard against its changing while it is read.

use std::fs::File;
use std::io::{self, Seek};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::SystemTime;

use clinker_plan::NodeId;
use serde::{Deserialize, Serialize};

use crate::platform;
use crate::sync::lock;

#[derive(Debug)]
pub struct InputFile {
    pub source: NodeId,
    pub path: PathBuf,
    /// `$source.file`.
    pub shown: String,
    /// The version that was first opened, which every later reading must find too.
    version: OnceLock<FileVersion>,
    open: Mutex<Weak<OpenInput>>,
}

/// A file's size and modification time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    len: u64,
    modified: Option<SystemTime>,
}

/// A regular file that is being read. While this lives, every pass over the input reads this very file, even if
/// another has taken its name.
#[derive(Debug)]
pub struct OpenInput {
    file: File,
    pub version: FileVersion,
}

impl InputFile {
    pub fn new(source: NodeId, path: PathBuf, shown: String) -> Self {
        Self { source, path, shown, version: OnceLock::new(), open: Mutex::default() }
    }

    pub fn standard_input(source: NodeId) -> Self {
        Self::new(source, PathBuf::new(), "-".into())
    }

    /// For a file that another process of the run has already seen as `version`.
    pub fn expecting(self, version: Option<FileVersion>) -> Self {
        Self { version: version.map(OnceLock::from).unwrap_or_default(), ..self }
    }

    pub fn is_standard_input(&self) -> bool {
        self.path.as_os_str().is_empty() && self.shown == "-"
    }

    /// Opens the input, unless it is open already. `None` if it is no regular file.
    pub fn hold(&self) -> io::Result<Option<Arc<OpenInput>>> {
        let mut open = lock(&self.open);
        if let Some(held) = open.upgrade() {
            return Ok(Some(held));
        }
        let file = match () {
            _ if self.is_standard_input() => platform::standard_input()?,
            _ if self.path.is_file() => File::open(&self.path)?,
            _ => return Ok(None),
        };
        if !file.metadata()?.is_file() {
            return Ok(None);
        }
        let found = FileVersion::of(&file)?;
        let held = Arc::new(OpenInput { file, version: *self.version.get_or_init(|| found) });
        *open = Arc::downgrade(&held);
        held.check_unchanged().map(|()| Some(held))
    }

    /// The named regular file, from its start. The handles of a held input share one position, so a pass must end
    /// before the next begins.
    pub fn open_regular(&self) -> io::Result<Option<File>> {
        if self.is_standard_input() {
            return Ok(None);
        }
        let Some(held) = self.hold()? else { return Ok(None) };
        let mut file = held.file.try_clone()?;
        file.rewind().map(|()| Some(file))
    }
}

impl FileVersion {
    fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(|metadata| Self { len: metadata.len(), modified: metadata.modified().ok() })
    }
}

impl OpenInput {
    pub fn check_unchanged(&self) -> io::Result<()> {
        let (then, now) = (self.version, FileVersion::of(&self.file)?);
        let how = match () {
            _ if then == now => return Ok(()),
            _ if then.len == now.len => "its modification time moved".to_owned(),
            _ => format!("from {} bytes to {}", then.len, now.len),
        };
        Err(io::Error::other(format!(
            "it changed while it was read ({how}); have its writer finish first, or rename a complete file into place"
        )))
    }
}
