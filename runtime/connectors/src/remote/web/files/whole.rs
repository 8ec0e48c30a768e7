//! Reads a file whose server gives no ranges, or nothing that pins them to one version.
//!
//! Its first reader takes the body of one request as it arrives. A reader that seeks, a second one, and a retry use a
//! copy in the spill folder instead. The copy must start with what has been read by then, so no two versions mix.

use std::fmt::{self, Debug, Formatter};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use bytes::{Buf, Bytes};
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_formats::store::{FileVersion, LocalStore, OpenFile};
use http::Method;

use super::resource::{Description, Resource};
use crate::remote::http::ResponseBody;
use crate::remote::ranged::{Transfers, changed};
use crate::remote::retry::Failure;
use crate::remote::runtime::block_on;

/// A response's body in a file with no name.
pub struct Download {
    pub file: Arc<dyn OpenFile>,
    pub len: u64,
    pub digest: blake3::Hash,
}

impl Download {
    pub async fn of(mut body: ResponseBody, spill_dir: &Path) -> Result<Self, Failure> {
        let failed = |cause| RunError::file("keep a copy in the spill folder", spill_dir.display(), &cause);
        let (mut file, mut hasher) =
            (tempfile::tempfile_in(spill_dir).map_err(failed)?, blake3::Hasher::new());
        while let Some(chunk) = body.chunk().await? {
            file.write_all(&chunk).map_err(failed)?;
            hasher.update(&chunk);
        }
        Ok(Self { file: LocalStore::opened(file), len: hasher.count(), digest: hasher.finalize() })
    }
}

/// A file of a known size, of which nothing is fetched until it is read.
pub struct StreamedFile {
    resource: Resource,
    described: Description,
    /// The digest of what the first reader has been sent. `None` until there is such a reader.
    streamed: Mutex<Option<blake3::Hasher>>,
    copy: OnceLock<Result<Arc<dyn OpenFile>>>,
}

/// The first reader of a [`StreamedFile`].
struct Stream {
    file: Arc<StreamedFile>,
    body: Option<ResponseBody>,
    /// What is left of the latest chunk.
    chunk: Bytes,
    position: u64,
}

impl StreamedFile {
    pub fn open(resource: Resource, described: Description) -> Arc<dyn OpenFile> {
        Arc::new(Self { resource, described, streamed: Mutex::default(), copy: OnceLock::new() })
    }

    async fn request(&self) -> Result<ResponseBody, Failure> {
        self.described.body_of_same(self.resource.send(Method::GET, &[]).await?)
    }

    /// The copy, which is made if there is none. `failure` is that of the attempt that it takes over from.
    fn copy(&self, failure: Option<Failure>) -> io::Result<&Arc<dyn OpenFile>> {
        if self.copy.get().is_none() {
            // The first reader gets no further bytes until it can get them from the copy.
            let streamed = lock(&self.streamed);
            let cancellation = &self.resource.transfers.cancellation;
            self.copy.get_or_init(|| {
                self.check(block_on(cancellation, self.download(failure))??, streamed.as_ref())
            });
        }
        self.copy.wait().as_ref().map_err(|error| error.clone().into_io(ErrorKind::Other))
    }

    async fn download(&self, mut failure: Option<Failure>) -> Result<Download> {
        let Transfers { policy, action, .. } = &self.resource.transfers;
        let mut backoff = policy.start();
        loop {
            if let Some(failure) = failure {
                backoff.after(action, failure).await?;
            }
            failure =
                match async { Download::of(self.request().await?, &self.resource.spill_dir).await }.await {
                    Ok(download) if Some(download.len) < self.described.len => Some(cut_short()),
                    Ok(download) => return Ok(download),
                    Err(failure) => Some(failure),
                };
        }
    }

    fn check(&self, download: Download, streamed: Option<&blake3::Hasher>) -> Result<Arc<dyn OpenFile>> {
        let (expected, mut start) = (streamed.cloned().unwrap_or_default(), blake3::Hasher::new());
        let read = download
            .file
            .clone()
            .read_from(0)
            .and_then(|copy| io::copy(&mut copy.take(expected.count()), &mut start));
        read.map_err(|cause| RunError::file("read its copy in", self.resource.spill_dir.display(), &cause))?;
        let is_same = Some(download.len) == self.described.len && start.finalize() == expected.finalize();
        if is_same { Ok(download.file) } else { Err(changed()) }
    }
}

impl OpenFile for StreamedFile {
    /// It repeats the failure of a read, of which a format's library may have kept only the text.
    fn version(&self) -> io::Result<FileVersion> {
        self.copy.get().map(|_| self.copy(None)).transpose().map(|_| self.described.version())
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        self.copy(None)?.read_at(offset, out)
    }

    fn read_from(self: Arc<Self>, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        let mut streamed = lock(&self.streamed);
        let is_first = offset == 0 && streamed.is_none();
        streamed.get_or_insert_default();
        drop(streamed);
        if is_first {
            return Ok(Box::new(Stream { file: self, body: None, chunk: Bytes::new(), position: 0 }));
        }
        self.copy(None)?.clone().read_from(offset)
    }
}

impl Debug for StreamedFile {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.debug_tuple("StreamedFile").field(&self.described).finish()
    }
}

impl Stream {
    /// The next bytes of the response, which has some left.
    async fn receive(&mut self) -> Result<Bytes, Failure> {
        let body = match &mut self.body {
            Some(body) => body,
            None => self.body.insert(self.file.request().await?),
        };
        let chunk = body.chunk().await?.ok_or_else(cut_short)?;
        if Some(self.position + chunk.len() as u64) > self.file.described.len {
            Err(changed().into())
        } else {
            Ok(chunk)
        }
    }
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let file = self.file.clone();
        while self.chunk.is_empty() && Some(self.position) < file.described.len {
            let mut streamed = lock(&file.streamed);
            let received = file
                .copy
                .get()
                .is_none()
                .then(|| block_on(&file.resource.transfers.cancellation, self.receive()));
            let failure = match received.map(|received| received.map_err(Failure::from).flatten()) {
                Some(Ok(chunk)) => {
                    streamed.get_or_insert_default().update(&chunk);
                    self.chunk = chunk;
                    continue;
                }
                other => other.and_then(Result::err),
            };
            drop((streamed, self.body.take()));
            return file
                .copy(failure)?
                .read_at(self.position, out)
                .inspect(|&count| self.position += count as u64);
        }
        let count = self.chunk.len().min(out.len());
        self.chunk.copy_to_slice(&mut out[..count]);
        self.position += count as u64;
        Ok(count)
    }
}

fn cut_short() -> Failure {
    Failure::transient("the response was cut short")
}
