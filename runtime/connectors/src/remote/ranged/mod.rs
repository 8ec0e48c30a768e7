//! Reads one version of a remote file in ranges, several at once. Each kind of store supplies a [`RangeSource`].

mod ahead;
mod pieces;
mod stream;

use std::fmt::{self, Debug, Formatter};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::Holder;
use clinker_engine::context::connectors::remote::StoreRequest;
use clinker_formats::store::{FileCursor, FileVersion, OpenFile};
use tokio::sync::{Semaphore, mpsc};

pub use self::ahead::FilesAhead;
use self::pieces::Pieces;
use self::stream::Stream;
use super::retry::{Failure, RetryPolicy};
use super::runtime::block_on;

/// The most that one request asks for.
const RANGE_BYTES: u64 = 8 << 20;

/// One version of a remote file.
pub trait RangeSource: Send + Sync + 'static {
    /// Makes one attempt to give `sink` the bytes of `range`, in order. It fails with [`changed`] if the file is
    /// another version by now. The range is empty only if an attempt failed after its last byte.
    fn fetch(&self, range: Range<u64>, sink: &mut Sink) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// What all the transfers of one store share.
#[derive(Clone)]
pub struct Transfers {
    pub cancellation: Cancellation,
    pub buffers: Holder,
    pub policy: RetryPolicy,
    /// What a request that runs out of retries could not do, as in "get an answer from `HOST`".
    pub action: String,
}

impl Transfers {
    /// `server` is the address that the requests go to, as a message may show it.
    pub fn new(request: &StoreRequest<'_>, server: &str) -> Self {
        Self {
            cancellation: request.options.cancellation.clone(),
            buffers: request.buffers.clone(),
            policy: RetryPolicy::new(request.settings.retries()),
            action: format!("get an answer from `{server}`"),
        }
    }

    /// Cleaning up comes after a failure, when the store may well be down, so it gives up sooner.
    pub fn cleanup_policy(&self) -> RetryPolicy {
        RetryPolicy { retries: self.policy.retries.min(4), ..self.policy }
    }
}

/// The error for a file that is no longer the version that the run found.
pub fn changed() -> RunError {
    RunError::io("it changed while it was read").code("E768").help("run again once its writer has finished")
}

/// A digest of an ETag, with or without its quotes.
pub fn etag_digest(etag: &str) -> [u8; 16] {
    *blake3::hash(etag.trim_matches('"').as_bytes()).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

/// An open remote file.
pub struct RangedFile<S> {
    fetcher: Arc<Fetcher<S>>,
    version: FileVersion,
    pieces: Pieces<S>,
    /// Whether one piece has all of it.
    is_held_whole: bool,
}

impl<S: RangeSource> RangedFile<S> {
    /// `version` is the one that `source` reads.
    pub fn open(source: S, version: FileVersion, transfers: &Transfers) -> Arc<dyn OpenFile> {
        Arc::new(Self::new(source, version, transfers))
    }

    fn new(source: S, version: FileVersion, transfers: &Transfers) -> Self {
        let fetcher = Arc::new(Fetcher {
            source,
            len: version.len,
            transfers: transfers.clone(),
            failure: OnceLock::new(),
        });
        Self { pieces: Pieces::new(fetcher.clone()), fetcher, version, is_held_whole: false }
    }
}

impl<S: RangeSource> OpenFile for RangedFile<S> {
    /// Each range is checked as it is fetched, so this asks nothing. It repeats the failure of a read, of which a
    /// format's library may have kept only the text.
    fn version(&self) -> io::Result<FileVersion> {
        self.fetcher
            .failure
            .get()
            .map_or(Ok(self.version), |error| Err(error.clone().into_io(io::ErrorKind::Other)))
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        self.pieces.read_at(offset, out)
    }

    fn will_read(&self, ranges: &mut dyn Iterator<Item = Range<u64>>) {
        if !self.is_held_whole {
            self.pieces.announce(ranges);
        }
    }

    fn read_from(self: Arc<Self>, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        if self.is_held_whole {
            return Ok(Box::new(FileCursor::new(self)?.at(offset)));
        }
        Ok(Box::new(Stream::new(self.fetcher.clone(), offset)))
    }
}

impl<S> Debug for RangedFile<S> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.debug_struct("RangedFile").field("version", &self.version).finish_non_exhaustive()
    }
}

/// A source, with retries.
struct Fetcher<S> {
    source: S,
    len: u64,
    transfers: Transfers,
    /// The first failure that a reader has met.
    failure: OnceLock<RunError>,
}

impl<S: RangeSource> Fetcher<S> {
    /// Fills `sink`. An attempt after a failure goes on from the first byte that is missing.
    async fn fill(&self, sink: &mut Sink) -> Result<()> {
        let Transfers { policy, action, .. } = &self.transfers;
        let mut backoff = policy.start();
        loop {
            let rest = sink.missing.clone();
            let failure = match self.source.fetch(rest.clone(), sink).await {
                Ok(()) if sink.missing.is_empty() => return Ok(()),
                Ok(()) => Failure::transient("the body was cut short"),
                Err(failure) => failure,
            };
            // A server drops a connection that a slow reader leaves idle, which is no reason to give up.
            if sink.missing.start - rest.start >= stream::WINDOW_BYTES as u64 && sink.has_waited() {
                backoff = policy.start();
            }
            backoff.after(action, failure).await?;
        }
    }

    /// Waits for `work` on a reader's thread, and keeps its failure.
    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> io::Result<T> {
        block_on(&self.transfers.cancellation, work).flatten().map_err(|error| {
            self.failure.get_or_init(|| error.clone());
            error.into_io(io::ErrorKind::Other)
        })
    }
}

/// Takes the bytes of one range.
pub struct Sink {
    missing: Range<u64>,
    target: Target,
}

enum Target {
    Whole(Vec<u8>),
    /// A reader takes the chunks as they come, and gives back the `room` that each took, up to `window`.
    Reader {
        chunks: mpsc::UnboundedSender<Bytes>,
        room: Arc<Semaphore>,
        window: usize,
        has_waited: bool,
    },
}

impl Sink {
    /// Takes the next bytes. It waits while the reader is too far behind.
    pub async fn push(&mut self, bytes: Bytes) -> Result<(), Failure> {
        if bytes.len() as u64 > self.missing.end - self.missing.start {
            return Err(RunError::io("the server sent more bytes than it was asked for").into());
        }
        self.missing.start += bytes.len() as u64;
        match &mut self.target {
            Target::Whole(whole) => whole.extend_from_slice(&bytes),
            Target::Reader { chunks, room, window, has_waited } => {
                let wanted = bytes.len().min(*window);
                *has_waited |= room.available_permits() < wanted;
                room.acquire_many(wanted as u32).await.expect("the semaphore is never closed").forget();
                // A chunk keeps the connection's whole buffer alive, which is often several times its size.
                let bytes =
                    if *window > stream::WINDOW_BYTES { Bytes::copy_from_slice(&bytes) } else { bytes };
                // If the reader has gone, this task is about to be stopped.
                chunks.send(bytes).ok();
            }
        }
        Ok(())
    }

    /// Whether it has had to wait for its reader since this was last asked.
    fn has_waited(&mut self) -> bool {
        match &mut self.target {
            Target::Whole(_) => false,
            Target::Reader { has_waited, .. } => std::mem::take(has_waited),
        }
    }
}
