//! The files of an SFTP server.

mod documents;
mod known_hosts;
mod login;
mod read;
mod session;
mod upload;

use std::ffi::OsString;
use std::fmt::{self, Debug, Formatter};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::Result;
use clinker_columns::sync::lock;
use clinker_engine::context::connectors::remote::{Documents, RemoteStore, StoreRequest, Upload, Uploader};
use clinker_formats::store::{FileKind, FileVersion, Metadata, OpenFile, Store};
use foldhash::HashMap;
use russh_sftp::protocol::{File, FileAttributes, StatusCode};

use self::read::FileOnServer;
use self::session::{Fault, Server, Session, unless_missing};
use self::upload::{FileUpload, Replacing, cannot_replace, with_mode};
use super::partial_name;
use super::ranged::{FilesAhead, RangedFile, changed};

/// What one request reads or writes. Every server takes this much.
const REQUEST_BYTES: usize = 32 << 10;
const REQUESTS_IN_FLIGHT: usize = 64;

/// A partial that has not been written to for this long is a dead run's.
const STALE_PARTIAL: Duration = Duration::from_secs(86_400);

/// A server as a store of files.
pub struct SftpStore {
    server: Arc<Server>,
    /// Whether its keys start at the user's home folder.
    is_in_home: bool,
    may_remove_first: bool,
    execution_id: String,
    /// The regular files that a listing has described, which saves a request for each.
    listed: Mutex<HashMap<String, Metadata>>,
    /// The version of each file that the run has opened. It reads no other.
    opened: Mutex<HashMap<String, FileVersion>>,
    ahead: FilesAhead,
    /// The stale partials of each folder that the run writes to.
    stale: Mutex<HashMap<String, Vec<String>>>,
}

impl SftpStore {
    pub fn open(request: &StoreRequest<'_>) -> Result<Arc<dyn RemoteStore>> {
        let server = Arc::new(Server::new(request)?);
        Ok(Arc::new(Self {
            ahead: FilesAhead::new(&server.transfers),
            server,
            is_in_home: request.url.home_of().is_some(),
            may_remove_first: request.settings.flag("atomic_replace") == Some(false),
            execution_id: request.execution_id.to_owned(),
            listed: Mutex::default(),
            opened: Mutex::default(),
            stale: Mutex::default(),
        }))
    }

    /// Makes a request, with retries.
    fn ask<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        attempt: impl FnMut(Arc<Session>) -> F,
    ) -> Result<T, Fault> {
        self.server.wait(self.server.retry(attempt))
    }

    fn entries(&self, folder: &str) -> Result<Vec<File>, Fault> {
        self.ask(|session| async move {
            let (handle, mut entries) = (session.ask(session.sftp.opendir(folder)).await?.handle, Vec::new());
            let ending = loop {
                match session.ask(session.sftp.readdir(&*handle)).await {
                    Ok(more) if !more.files.is_empty() => entries.extend(more.files),
                    Err(fault) if !fault.is(StatusCode::Eof) => break Err(fault),
                    _ => break Ok(()),
                }
            };
            ending?;
            session.ask(session.sftp.close(handle)).await?;
            // A name with a separator would lead out of the folder.
            entries.retain(|entry| {
                !matches!(&*entry.filename, "" | "." | "..") && !entry.filename.contains('/')
            });
            Ok(entries)
        })
    }

    /// Removes the partials that dead runs have left for `path`. What cannot be listed or removed is let be.
    fn sweep(&self, path: &str) {
        let (folder, mut stale) = (&path[..=path.rfind('/').unwrap_or(0)], lock(&self.stale));
        let partials = stale.entry(folder.to_owned()).or_insert_with(|| {
            let age = |entry: &File| version_of(&entry.attrs).modified?.elapsed().ok();
            let entries = self.entries(folder).unwrap_or_default().into_iter();
            let old = entries.filter(|entry| {
                partial_name::is_partial(&entry.filename) && age(entry) >= Some(STALE_PARTIAL)
            });
            old.map(|entry| format!("{folder}{}", entry.filename)).collect()
        });
        for partial in partials.extract_if(.., |partial| partial_name::is_for(partial, path)) {
            self.server.wait(self.server.remove(&partial, self.server.transfers.policy)).ok();
        }
    }

    fn replacing(&self) -> Replacing {
        if self.may_remove_first { Replacing::Somehow } else { Replacing::Atomically }
    }
}

/// The server's path for a key. One that is relative starts at the home folder.
fn path_of(key: impl AsRef<Path>) -> String {
    let key = key.as_ref().to_string_lossy();
    match key.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!(".{rest}"),
        _ => format!("/{key}"),
    }
}

fn version_of(attributes: &FileAttributes) -> FileVersion {
    let modified =
        attributes.mtime.map(|seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.into()));
    FileVersion { len: attributes.size.unwrap_or(0), modified }
}

fn metadata_of(attributes: &FileAttributes) -> Metadata {
    let kind = match attributes.permissions.unwrap_or(0) & 0o170_000 {
        0o040_000 => FileKind::Folder,
        0o120_000 => FileKind::Link,
        // Some servers give no type at all.
        0o100_000 | 0 => FileKind::Regular,
        _ => FileKind::Special,
    };
    let FileVersion { len, modified } = version_of(attributes);
    Metadata { kind, len, modified, created: None, etag: None }
}

impl Store for SftpStore {
    fn stat(&self, path: &Path) -> io::Result<Metadata> {
        let path = &*path_of(path);
        if let Some(listed) = lock(&self.listed).get(path) {
            return Ok(*listed);
        }
        let found = self.ask(|session| async move { session.ask(session.sftp.stat(path)).await });
        found.map(|found| metadata_of(&found.attrs)).map_err(Fault::into_io)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
        let entries = self.entries(&path_of(folder)).map_err(Fault::into_io)?;
        let listed = &mut *lock(&self.listed);
        let describe = |entry: File| {
            let metadata = metadata_of(&entry.attrs);
            if metadata.kind == FileKind::Regular && entry.attrs.size.and(entry.attrs.permissions).is_some() {
                listed.insert(path_of(folder.join(&entry.filename)), metadata);
            }
            (entry.filename.into(), metadata.kind)
        };
        Ok(entries.into_iter().map(describe).collect())
    }

    fn read_link(&self, path: &Path) -> Option<PathBuf> {
        let path = &*path_of(path);
        let target = self.ask(|session| async move { session.ask(session.sftp.readlink(path)).await });
        Some(target.ok()?.files.pop()?.filename.into())
    }

    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn OpenFile>>> {
        if self.stat(path)?.kind != FileKind::Regular {
            return Err(io::Error::other("it is not a regular file"));
        }
        let path = path_of(path);
        let open = || {
            let (source, version) =
                self.server.wait(FileOnServer::open(self.server.clone(), path.clone()))?;
            Ok(RangedFile::open(source, version, &self.server.transfers))
        };
        let file = self.ahead.take(&path).map_or_else(open, Ok).map_err(Fault::into_io)?;
        let version = file.version()?;
        if *lock(&self.opened).entry(path).or_insert(version) != version {
            return Err(changed().into_io(io::ErrorKind::Other));
        }
        Ok(Some(file))
    }

    fn will_open(&self, path: &Path) {
        let path = path_of(path);
        if let Some(listed) = lock(&self.listed).get(&path) {
            let open = FileOnServer::open(self.server.clone(), path.clone());
            self.ahead.start(&path, listed.len, async { open.await.ok() });
        }
    }

    fn open_stream(&self, path: &Path, _: &Cancellation) -> io::Result<Box<dyn Read + Send>> {
        self.open(path)?.ok_or(io::ErrorKind::NotFound)?.read_from(0)
    }
}

impl RemoteStore for SftpStore {
    /// Each user has a home folder of their own.
    fn endpoint(&self) -> String {
        if self.is_in_home { self.server.login.user.clone() } else { String::new() }
    }

    fn uploader(&self) -> Option<&dyn Uploader> {
        Some(self)
    }
}

impl Uploader for SftpStore {
    fn has_folders(&self) -> bool {
        true
    }

    fn check_access(&self, _: &str) -> io::Result<()> {
        self.ask(|_| async { Ok(()) }).map_err(Fault::into_io)
    }

    fn inspect(&self, key: &str) -> io::Result<Option<FileKind>> {
        let path = &*path_of(key);
        let found =
            unless_missing(self.ask(|session| async move { session.ask(session.sftp.lstat(path)).await }));
        Ok(found.map_err(Fault::into_io)?.map(|found| metadata_of(&found.attrs).kind))
    }

    fn begin(&self, key: &str, replaces: bool) -> io::Result<Box<dyn Upload>> {
        let (path, replacing) = (&path_of(key), if replaces { self.replacing() } else { Replacing::Never });
        let check = |session: Arc<Session>| async move {
            let is_stuck = replacing == Replacing::Atomically
                && !session.has_posix_rename
                && session.exists(path).await?;
            if is_stuck { Err(cannot_replace().into()) } else { Ok(()) }
        };
        self.ask(check).map_err(Fault::into_io)?;
        self.sweep(path);
        let partial = partial_name::of(path, &self.execution_id);
        Ok(Box::new(FileUpload {
            server: self.server.clone(),
            path: path.clone(),
            partial,
            replacing,
            has_partial: false,
        }))
    }

    fn create_folder(&self, key: &str, mode: Option<u32>) -> io::Result<()> {
        let path = &*path_of(key);
        let create = |session: Arc<Session>| async move {
            session.ask(session.sftp.mkdir(path, mode.map_or_else(FileAttributes::empty, with_mode))).await?;
            match mode {
                Some(mode) => session.set_mode(session.sftp.setstat(path, with_mode(mode))).await,
                None => Ok(()),
            }
        };
        self.ask(create).map_err(Fault::into_io)
    }

    fn documents(&self) -> &dyn Documents {
        self
    }

    fn remove_folder(&self, key: &str) -> io::Result<()> {
        let path = &*path_of(key);
        let remove =
            |session: Arc<Session>| async move { session.ask(session.sftp.rmdir(path)).await.map(drop) };
        self.server
            .finish(self.server.retry_by(self.server.transfers.cleanup_policy(), remove))
            .map_err(Fault::into_io)
    }

    fn remove_file(&self, key: &str) -> io::Result<()> {
        self.server
            .finish(self.server.remove(&path_of(key), self.server.transfers.policy))
            .map_err(Fault::into_io)
    }
}

impl Debug for SftpStore {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.debug_struct("SftpStore").finish_non_exhaustive()
    }
}
