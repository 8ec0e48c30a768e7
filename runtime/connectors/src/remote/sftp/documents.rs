//! Reads and writes the small files of a state. SFTP has no conditional write: a file is checked, and then another is
//! renamed over it. Only taking a free name is atomic.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use clinker_engine::context::connectors::remote::{Condition, Documents, Revision, StoredDocument};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::read::OpenHandle;
use super::session::{Fault, Session, unless_missing};
use super::upload::Replacing;
use super::{REQUEST_BYTES, REQUESTS_IN_FLIGHT, SftpStore, path_of, version_of};
use crate::remote::partial_name;

impl Documents for SftpStore {
    fn load(&self, key: &str) -> io::Result<Option<StoredDocument>> {
        self.server.finish(self.get(&path_of(key))).map_err(Fault::into_io)
    }

    /// The server's clock shows only in the time that it gives a new file.
    fn age(&self, key: &str) -> io::Result<Option<Duration>> {
        let path = &*path_of(key);
        let time_of = |path| {
            self.server.retry(move |session: Arc<Session>| async move {
                Ok(version_of(&session.ask(session.sftp.stat(path)).await?.attrs).modified)
            })
        };
        let probe = &*partial_name::of(path, &self.execution_id);
        let age = async {
            self.write_whole(probe, &[]).await?;
            let now = time_of(probe).await;
            self.server.remove(probe, self.server.transfers.policy).await?;
            let (now, then) = (now?, unless_missing(time_of(path).await)?);
            Ok(then.map(|then| {
                now.zip(then).and_then(|(now, then)| now.duration_since(then).ok()).unwrap_or_default()
            }))
        };
        self.server.finish(age).map_err(Fault::into_io)
    }

    fn store(&self, key: &str, bytes: &[u8], condition: Condition<'_>) -> io::Result<Option<Revision>> {
        let path = &*path_of(key);
        let partial = &*partial_name::of(path, &self.execution_id);
        self.sweep(path);
        let stored = self.server.finish(async {
            self.write_whole(partial, bytes).await?;
            let replacing = match condition {
                Condition::Absent => Replacing::Never,
                Condition::Is(_)
                    if !condition.holds(self.get(path).await?.as_ref().map(|found| &found.revision)) =>
                {
                    return Ok(false);
                }
                _ => self.replacing(),
            };
            self.server.rename(partial, path, replacing, &AtomicBool::new(false)).await
        });
        if !matches!(stored, Ok(true)) {
            // A later run sweeps it up if this fails.
            self.server.finish(self.server.remove(partial, self.server.transfers.cleanup_policy())).ok();
        }
        stored.map(|is_stored| is_stored.then(|| revision_of(bytes))).map_err(Fault::into_io)
    }
}

impl SftpStore {
    async fn get(&self, path: &str) -> Result<Option<StoredDocument>, Fault> {
        let read = |session| async move {
            let (handle, version) = OpenHandle::open(session, path).await?;
            let starts = stream::iter((0..version.len).step_by(REQUEST_BYTES));
            let reads = starts.map(|start| handle.read(start..version.len.min(start + REQUEST_BYTES as u64)));
            reads.buffered(REQUESTS_IN_FLIGHT).try_concat().await
        };
        let bytes: Option<Vec<u8>> = unless_missing(self.server.retry(read).await)?;
        Ok(bytes.map(|bytes| StoredDocument { revision: revision_of(&bytes), bytes }))
    }

    async fn write_whole(&self, path: &str, bytes: &[u8]) -> Result<(), Fault> {
        self.server
            .retry(|session| async move {
                let handle = session.create(path, 0o600).await?;
                session.write(&handle, 0o600, bytes, &AtomicU64::new(0)).await
            })
            .await
    }
}

fn revision_of(bytes: &[u8]) -> Revision {
    Revision(blake3::hash(bytes).to_string())
}
