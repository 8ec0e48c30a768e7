//! Sends a file under a hidden name beside its final one, and renames it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use clinker_columns::error::RunError;
use clinker_engine::context::connectors::remote::Upload;
use futures_util::{StreamExt, stream};
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::{FileAttributes, OpenFlags, Packet, StatusCode};

use super::session::{Fault, Server, Session, unless_missing};
use super::{REQUEST_BYTES, REQUESTS_IN_FLIGHT};
use crate::remote::retry::{Failure, RetryPolicy};

/// What an upload may do to a file that has its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replacing {
    Never,
    Atomically,
    /// Atomically if the server can, or else by removing it first.
    Somehow,
}

/// One file's upload.
pub struct FileUpload {
    pub server: Arc<Server>,
    pub path: String,
    pub partial: String,
    pub replacing: Replacing,
    /// Whether the server may have a file called `partial`.
    pub has_partial: bool,
}

/// The error for a file that exists on a server without the POSIX rename.
pub fn cannot_replace() -> RunError {
    RunError::io("it exists, and the server cannot replace a file atomically")
        .code("E770")
        .help("`connection: { atomic_replace: false }` lets the run remove it first, so that for a moment there is none")
}

/// A partial's name has the run's id, so if it is taken, another output has reached its folder by another path.
fn written_twice() -> RunError {
    RunError::config("another output of this run is the same file on the server")
        .code("E322")
        .help("give one of them another `path`; `/~/`, a link or a second host name leads both to one place")
}

impl Session {
    pub async fn exists(&self, path: &str) -> Result<bool, Fault> {
        Ok(unless_missing(self.ask(self.sftp.lstat(path)).await)?.is_some())
    }

    /// Sets the exact mode, whatever the server's umask. A server that has no modes, or keeps them to itself, is let be.
    pub async fn set_mode<T>(
        &self,
        request: impl Future<Output = Result<T, SftpError>>,
    ) -> Result<(), Fault> {
        match self.ask(request).await {
            Ok(_) | Err(Fault::Status(_)) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    /// Opens a file for writing, and returns its handle.
    pub async fn open_to_write(&self, path: &str, flags: OpenFlags, mode: u32) -> Result<String, Fault> {
        // Its owner must be able to open it again if the connection breaks.
        Ok(self.ask(self.sftp.open(path, OpenFlags::WRITE | flags, with_mode(mode | 0o200))).await?.handle)
    }

    /// Makes the file `path`, or empties it.
    pub async fn create(&self, path: &str, mode: u32) -> Result<String, Fault> {
        self.open_to_write(path, OpenFlags::CREATE | OpenFlags::TRUNCATE, mode).await
    }

    /// Makes the file `path`. `None` if it exists.
    async fn create_new(&self, path: &str, mode: u32) -> Result<Option<String>, Fault> {
        match self.open_to_write(path, OpenFlags::CREATE | OpenFlags::EXCLUDE, mode).await {
            // No status says that it exists, and some servers refuse the flag itself.
            Err(Fault::Status(_)) if self.exists(path).await? => Ok(None),
            Err(Fault::Status(_)) => self.create(path, mode).await.map(Some),
            created => created.map(Some),
        }
    }

    /// Writes to an open file from the offset in `written`, which it keeps at the end of what the server has taken,
    /// and closes it.
    pub async fn write(
        &self,
        handle: &str,
        mode: u32,
        mut content: impl Read,
        written: &AtomicU64,
    ) -> Result<(), Fault> {
        let mut offset = written.load(Relaxed);
        let pieces = std::iter::from_fn(|| {
            let mut piece = Vec::with_capacity(REQUEST_BYTES);
            match content.by_ref().take(REQUEST_BYTES as u64).read_to_end(&mut piece) {
                Ok(0) => None,
                Ok(len) => {
                    offset += len as u64;
                    Some(Ok((offset - len as u64, piece)))
                }
                Err(cause) => Some(Err(unreadable(&cause))),
            }
        });
        let write = |piece: Result<(u64, Vec<u8>), Fault>| async move {
            let (offset, bytes) = piece?;
            let end = offset + bytes.len() as u64;
            self.ask(self.sftp.write(handle, offset, bytes)).await.map(|_| end)
        };
        let sent = async {
            let mut writes = stream::iter(pieces).map(write).buffered(REQUESTS_IN_FLIGHT);
            while let Some(end) = writes.next().await {
                written.store(end?, Relaxed);
            }
            self.set_mode(self.sftp.fsetstat(handle, with_mode(mode))).await?;
            if self.has_fsync {
                self.ask(self.sftp.fsync(handle)).await?;
            }
            Ok(())
        };
        match sent.await {
            Err(fault @ Fault::Other(_)) => Err(fault),
            // Some servers store a file only now.
            sent => sent.and(self.ask(self.sftp.close(handle)).await.map(drop)),
        }
    }

    /// Gives `from` the name `to`. False if that is taken, and may not be replaced.
    pub async fn rename(&self, from: &str, to: &str, replacing: Replacing) -> Result<bool, Fault> {
        if replacing != Replacing::Never && self.has_posix_rename {
            let string = |text: &str| [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
            let request = self.sftp.extended("posix-rename@openssh.com", [string(from), string(to)].concat());
            return match self.ask(request).await? {
                Packet::Status(answer) if answer.status_code == StatusCode::Ok => Ok(true),
                Packet::Status(answer) => Err(Fault::Status(answer.status_code)),
                _ => Err(Fault::Status(StatusCode::BadMessage)),
            };
        }
        // The plain rename refuses to replace, but has no status of its own for that.
        let refusal = match self.ask(self.sftp.rename(from, to)).await {
            Err(refusal @ Fault::Status(_)) if !refusal.is(StatusCode::NoSuchFile) => refusal,
            renamed => return renamed.map(|_| true),
        };
        match replacing {
            _ if !self.exists(to).await? => Err(refusal),
            Replacing::Never => Ok(false),
            Replacing::Atomically => Err(cannot_replace().into()),
            Replacing::Somehow => {
                unless_missing(self.ask(self.sftp.remove(to)).await)?;
                self.ask(self.sftp.rename(from, to)).await.map(|_| true)
            }
        }
    }
}

impl Server {
    /// Renames with retries. `is_in_doubt` is true for as long as a request that got no answer may have done it.
    pub async fn rename(
        &self,
        from: &str,
        to: &str,
        replacing: Replacing,
        is_in_doubt: &AtomicBool,
    ) -> Result<bool, Fault> {
        let attempt = |session: Arc<Session>| async move {
            // No one else touches a partial, so if it has gone, the rename has taken place.
            if is_in_doubt.swap(true, Relaxed) && !session.exists(from).await? {
                return Ok(true);
            }
            let renamed = session.rename(from, to, replacing).await;
            is_in_doubt.store(matches!(renamed, Err(Fault::Other(Failure::Transient { .. }))), Relaxed);
            renamed
        };
        self.retry(attempt).await
    }

    /// Succeeds if there is no such file.
    pub async fn remove(&self, path: &str, policy: RetryPolicy) -> Result<(), Fault> {
        let remove = |session: Arc<Session>| async move { session.ask(session.sftp.remove(path)).await };
        unless_missing(self.retry_by(policy, remove).await).map(drop)
    }
}

pub fn with_mode(mode: u32) -> FileAttributes {
    FileAttributes { permissions: Some(mode), ..FileAttributes::empty() }
}

fn unreadable(cause: &io::Error) -> Fault {
    RunError::transient(format!("its local copy cannot be read: {cause}")).into()
}

impl Upload for FileUpload {
    fn send(&mut self, file: &Path, mode: u32) -> io::Result<()> {
        let (file, written, partial) = (&File::open(file)?, &AtomicU64::new(0), &*self.partial);
        let has_partial = &AtomicBool::new(self.has_partial);
        let attempt = |session: Arc<Session>| async move {
            // A server that has restarted may have lost what it had acknowledged, and going on would leave a hole.
            if written.load(Relaxed) > 0 {
                let kept = unless_missing(session.ask(session.sftp.stat(partial)).await)?
                    .and_then(|found| found.attrs.size);
                if kept < Some(written.load(Relaxed)) {
                    written.store(0, Relaxed);
                }
            }
            let mut file = file;
            file.seek(SeekFrom::Start(written.load(Relaxed))).map_err(|cause| unreadable(&cause))?;
            let handle = if !has_partial.swap(true, Relaxed) {
                let created = session.create_new(partial, mode).await?;
                has_partial.store(created.is_some(), Relaxed);
                created.ok_or_else(written_twice)?
            } else if written.load(Relaxed) == 0 {
                session.create(partial, mode).await?
            } else {
                session.open_to_write(partial, OpenFlags::empty(), mode).await?
            };
            session.write(&handle, mode, file, written).await
        };
        let sent = self.server.wait(self.server.retry(attempt));
        self.has_partial = has_partial.load(Relaxed);
        sent.map_err(|fault| {
            // After a signal, the removal would wait behind all the writes that are still on their way.
            if self.server.transfers.cancellation.check().is_err() {
                self.server.disconnect();
            }
            fault.into_io()
        })
    }

    fn promote(&mut self) -> io::Result<()> {
        let is_in_doubt = AtomicBool::new(false);
        match self.server.finish(self.server.rename(&self.partial, &self.path, self.replacing, &is_in_doubt))
        {
            Ok(true) => {
                self.has_partial = false;
                Ok(())
            }
            Ok(false) => Err(io::Error::new(io::ErrorKind::AlreadyExists, "a file has taken that name")),
            Err(fault) if is_in_doubt.into_inner() => {
                Err(fault.into_error().into_io(io::ErrorKind::TimedOut))
            }
            Err(fault) => Err(fault.into_io()),
        }
    }

    fn abort(&mut self) -> io::Result<()> {
        if self.has_partial {
            self.server
                .finish(self.server.remove(&self.partial, self.server.transfers.cleanup_policy()))
                .map_err(|fault| {
                    io::Error::other(format!("`{}` remains: {}", self.partial, fault.into_error().message))
                })?;
            self.has_partial = false;
        }
        Ok(())
    }
}
