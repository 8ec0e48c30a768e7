//! Reads a file through one handle, with many small requests in flight.

use std::ops::Range;
use std::sync::Arc;

use clinker_formats::store::FileVersion;
use futures_util::{StreamExt, stream};
use russh_sftp::protocol::{FileAttributes, OpenFlags, StatusCode};

use super::session::{Fault, Server, Session};
use super::{REQUEST_BYTES, REQUESTS_IN_FLIGHT, version_of};
use crate::remote::ranged::{RangeSource, Sink, changed};
use crate::remote::retry::Failure;

/// A file that is open on the server. Dropping it closes the file.
pub struct OpenHandle {
    session: Arc<Session>,
    name: String,
    runtime: tokio::runtime::Handle,
}

impl OpenHandle {
    /// Opens `path`, and gives the version that it has.
    pub async fn open(session: Arc<Session>, path: &str) -> Result<(Arc<Self>, FileVersion), Fault> {
        let name =
            session.ask(session.sftp.open(path, OpenFlags::READ, FileAttributes::empty())).await?.handle;
        let handle = Self { session, name, runtime: tokio::runtime::Handle::current() };
        let version = handle.version().await?;
        Ok((Arc::new(handle), version))
    }

    async fn version(&self) -> Result<FileVersion, Fault> {
        Ok(version_of(&self.session.ask(self.session.sftp.fstat(&*self.name)).await?.attrs))
    }

    /// All of `range`, of which a server may send less than it is asked for.
    pub async fn read(&self, Range { start, end }: Range<u64>) -> Result<Vec<u8>, Fault> {
        let (mut bytes, len) = (Vec::new(), (end - start) as usize);
        while bytes.len() < len {
            let request =
                self.session.sftp.read(&*self.name, start + bytes.len() as u64, (len - bytes.len()) as u32);
            match self.session.ask(request).await {
                Ok(more) if more.data.is_empty() => return Err(changed().into()),
                Ok(more) if bytes.is_empty() => bytes = more.data,
                Ok(more) => bytes.extend(more.data),
                Err(fault) => return Err(if fault.is(StatusCode::Eof) { changed().into() } else { fault }),
            }
        }
        Ok(bytes)
    }
}

impl Drop for OpenHandle {
    fn drop(&mut self) {
        let (session, name) = (self.session.clone(), std::mem::take(&mut self.name));
        // A file that was only read loses nothing if this fails.
        self.runtime.spawn(async move { session.ask(session.sftp.close(name)).await.ok() });
    }
}

/// The version of a file that the run reads.
pub struct FileOnServer {
    server: Arc<Server>,
    path: String,
    version: FileVersion,
    handle: tokio::sync::Mutex<Arc<OpenHandle>>,
}

impl FileOnServer {
    pub async fn open(server: Arc<Server>, path: String) -> Result<(Self, FileVersion), Fault> {
        let (handle, version) = server.retry(|session| OpenHandle::open(session, &path)).await?;
        Ok((Self { server, path, version, handle: handle.into() }, version))
    }

    /// A handle lasts only as long as its connection. A new one must find the same version.
    async fn handle(&self) -> Result<Arc<OpenHandle>, Fault> {
        let (session, mut handle) = (self.server.session().await?, self.handle.lock().await);
        if !Arc::ptr_eq(&session, &handle.session) {
            *handle = match OpenHandle::open(session, &self.path).await {
                Ok((again, version)) if version == self.version => again,
                Err(fault) if !fault.is(StatusCode::NoSuchFile) => return Err(fault),
                _ => return Err(changed().into()),
            };
        }
        Ok(handle.clone())
    }
}

impl RangeSource for FileOnServer {
    async fn fetch(&self, range: Range<u64>, sink: &mut Sink) -> Result<(), Failure> {
        let (handle, end) = (&*self.handle().await?, range.end);
        let starts = stream::iter(range.step_by(REQUEST_BYTES));
        let mut reads = starts
            .map(|start| handle.read(start..end.min(start + REQUEST_BYTES as u64)))
            .buffered(REQUESTS_IN_FLIGHT);
        while let Some(bytes) = reads.next().await {
            sink.push(bytes?.into()).await?;
        }
        if handle.version().await? == self.version { Ok(()) } else { Err(changed().into()) }
    }
}
