//! What a run asks of the store behind a URL.
//!
//! A failure that has a code travels inside its `io::Error`: see [`RunError::into_io`].

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Formatter};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clinker_columns::error::{Result, RunError};
use clinker_columns::log::Log;
use clinker_columns::memory::{Holder, Memory};
use clinker_formats::store::{FileKind, Store};
use clinker_plan::remote::{check_value, parse_flag};
use clinker_plan::url::Url;

use crate::context::Options;

/// A bucket, or the files of a server. The paths that its methods take are keys: what follows `ORIGIN/` in a URL.
pub trait RemoteStore: Store {
    /// What tells it from another store with the same origin, such as the address of an object store.
    fn endpoint(&self) -> String;

    /// `None` if it can only be read.
    fn uploader(&self) -> Option<&dyn Uploader> {
        None
    }
}

/// Write access to a remote store.
pub trait Uploader: Send + Sync {
    /// Whether a file's folder must exist. In an object store none does.
    fn has_folders(&self) -> bool;

    /// Fails if the store cannot be reached or refuses the credential, as far as that shows without writing `key`.
    fn check_access(&self, key: &str) -> io::Result<()>;

    /// What has the name `key` at this moment. A symbolic link is not followed.
    fn inspect(&self, key: &str) -> io::Result<Option<FileKind>>;

    /// An upload to `key`, of which nothing has been sent. Unless it `replaces`, it can only take a free name.
    fn begin(&self, key: &str, replaces: bool) -> io::Result<Box<dyn Upload>>;

    /// `mode` is the folder's exact one, if it is not left to the server.
    fn create_folder(&self, key: &str, mode: Option<u32>) -> io::Result<()>;

    /// Fails unless the folder is empty.
    fn remove_folder(&self, key: &str) -> io::Result<()>;

    /// Succeeds if there is no such file.
    fn remove_file(&self, key: &str) -> io::Result<()>;

    fn documents(&self) -> &dyn Documents;
}

/// Small files that are read and written whole, as those of a state are. A signal cuts no call short unless it is stuck.
pub trait Documents: Send + Sync {
    /// `None` if there is no such file.
    fn load(&self, key: &str) -> io::Result<Option<StoredDocument>>;

    /// How long ago the file was written, by the store's own clock. `None` if there is no such file.
    fn age(&self, key: &str) -> io::Result<Option<Duration>>;

    /// Replaces the file atomically. `None` if `condition` does not hold.
    fn store(&self, key: &str, bytes: &[u8], condition: Condition<'_>) -> io::Result<Option<Revision>>;
}

/// The content of a small file.
pub struct StoredDocument {
    pub bytes: Vec<u8>,
    pub revision: Revision,
}

/// What tells one content of a file from another, such as its ETag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision(pub String);

/// What a file must be for a write to take place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition<'a> {
    Any,
    Absent,
    Is(&'a Revision),
}

impl Condition<'_> {
    /// `found` is the file's revision, if it exists.
    pub fn holds(self, found: Option<&Revision>) -> bool {
        self == Self::Any || self == found.map_or(Condition::Absent, Condition::Is)
    }
}

/// One file on its way to a remote store.
pub trait Upload: Send {
    /// Sends all of the local `file`, which stays out of sight. `mode` is for a store that has permissions.
    fn send(&mut self, file: &Path, mode: u32) -> io::Result<()>;

    /// Gives the file its name, atomically. The error's kind is `AlreadyExists` if another has taken a name that it
    /// may not replace, and `TimedOut` if no answer came, so that it may have its name after all.
    fn promote(&mut self) -> io::Result<()>;

    /// Removes whatever the store still holds out of sight, even after a signal. An error says what is left.
    fn abort(&mut self) -> io::Result<()>;
}

/// All that a connector is given to reach one store. Making the store sends nothing.
pub struct StoreRequest<'a> {
    /// The first URL that the run has met of this store. All the others have its user and query too.
    pub url: &'a Url,
    pub settings: &'a ConnectionSettings,
    pub options: &'a Options,
    pub execution_id: &'a str,
    pub log: Log,
    pub memory: &'a Memory,
    /// The account of all stores' transfer buffers.
    pub buffers: &'a Holder,
}

/// The keys of a connection with their placeholders filled in, from the node and then from its data source. Each
/// value is of the kind that its key takes, and none is empty.
#[derive(Clone, Default)]
pub struct ConnectionSettings {
    /// Each value, and the folder at which it starts if it is a relative path.
    values: BTreeMap<String, (String, PathBuf)>,
}

impl ConnectionSettings {
    /// Adds a key, unless it is there already or `value` is empty.
    pub fn add(&mut self, name: &str, value: String, folder: &Path) -> Result<()> {
        if !value.is_empty() && !self.values.contains_key(name) {
            check_value(name, &value)
                .map_err(|wanted| RunError::config(format!("`{name}` must be {wanted}")).code("E763"))?;
            self.values.insert(name.to_owned(), (value, folder.to_owned()));
        }
        Ok(())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(|(value, _)| &**value)
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.text(name).and_then(parse_flag)
    }

    /// A local file, from the input base if the node names it, or else from the folder of the data sources file.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.values.get(name).map(|(value, folder)| folder.join(value))
    }

    /// The names and values of the map `name`, such as `headers`.
    pub fn entries<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.values
            .iter()
            .filter_map(move |(key, (value, _))| Some((key.strip_prefix(name)?.strip_prefix('.')?, &**value)))
    }

    pub fn retries(&self) -> u32 {
        self.text("retries").and_then(|text| text.parse().ok()).unwrap_or(10)
    }

    /// How long a request may make no progress.
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.text("timeout_secs").and_then(|text| text.parse().ok()).unwrap_or(30))
    }

    /// Whether certificates and host keys are verified.
    pub fn verifies(&self) -> bool {
        self.flag("verify").unwrap_or(true)
    }
}

/// Shows only the names, since values may be secret.
impl Debug for ConnectionSettings {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.debug_set().entries(self.values.keys()).finish()
    }
}
