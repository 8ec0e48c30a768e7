//! Sends a file as a multipart upload that stays open, and aborts one. `completion` makes it visible.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use bytes::Bytes;
use chrono::{DateTime, Utc};
use clinker_columns::error::RunError;
use clinker_columns::log::Log;
use clinker_engine::context::connectors::remote::{StoreRequest, Upload};
use futures_util::future::Either;
use http::Method;
use http::header::DATE;
use object_store::{Attribute, Attributes, PutMultipartOptions};
use tokio::sync::RwLock;

use super::bucket::{Bucket, Call, RUN_METADATA, Service, path_of, unless_missing};
use super::transport::Fault;
use super::xml;
use crate::remote::partial_name;
use crate::remote::retry::RetryPolicy;
use crate::remote::runtime::{Task, block_on, block_with_grace, spawn};

const PART_BYTES: u64 = 8 << 20;
const MAX_PARTS: u64 = 10_000;
const MAX_PARTS_IN_FLIGHT: usize = 8;

/// What the uploads to one bucket share.
pub struct Uploads {
    pub bucket: Arc<Bucket>,
    pub execution_id: String,
    /// The bucket's origin, for a warning.
    shown: String,
    log: Log,
    unconditional: Once,
    /// The parts in flight share it. One for which the memory limit has no room goes alone.
    flight: RwLock<()>,
    /// Set when an abort has run out of retries, after which each of the others gets one attempt.
    is_down: AtomicBool,
}

/// One file's upload.
pub struct ObjectUpload {
    pub uploads: Arc<Uploads>,
    pub key: String,
    pub replaces: bool,
    /// The key that the parts are sent to. It is a hidden one where the completion cannot be conditional.
    pub staged_key: String,
    file: PathBuf,
    /// Present while the store holds it open.
    pub id: Option<String>,
    /// What identifies each part that has been sent.
    pub parts: Vec<String>,
    /// When a request to create it was first made whose answer was lost.
    unanswered_since: Option<Instant>,
    /// Whether an object may have the hidden key.
    pub has_hidden_object: bool,
}

impl Uploads {
    pub fn new(bucket: Arc<Bucket>, request: &StoreRequest<'_>) -> Self {
        Self {
            bucket,
            execution_id: request.execution_id.to_owned(),
            shown: request.url.origin(),
            log: request.log,
            unconditional: Once::new(),
            flight: RwLock::new(()),
            is_down: AtomicBool::new(false),
        }
    }

    /// Waits for `work`, which a signal must not cut short unless it is stuck.
    pub fn finish<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        block_with_grace(&self.bucket.transfers.cancellation, work).map_err(Fault::from).flatten()
    }

    /// Says, once, that the store has answered a conditional write with 501.
    pub fn warn_of_no_conditions(&self) {
        let risk = "so a run that writes the same name at the same moment would go unnoticed";
        let warning = format!("`{}` has no conditional write, {risk}", self.shown);
        self.unconditional.call_once(|| self.log.warn_with_code("W761", warning));
    }

    /// Waits until the memory limit has room for a part, or no other is in flight. The result holds its place.
    async fn room(&self, bytes: usize) -> impl Send {
        let buffers = &self.bucket.transfers.buffers;
        let alone = loop {
            if let Some(memory) = buffers.try_reserve(bytes) {
                return (memory, Either::Left(self.flight.read().await));
            }
            match self.flight.try_write() {
                Ok(alone) => break alone,
                Err(_) if bytes > buffers.share() => break self.flight.write().await,
                Err(_) => tokio::time::sleep(Duration::from_millis(2)).await,
            }
        };
        (buffers.reserve(bytes), Either::Right(alone))
    }
}

/// The size of every part but the last.
fn part_size(len: u64) -> u64 {
    PART_BYTES.max(len.div_ceil(MAX_PARTS).next_multiple_of(1 << 20))
}

impl ObjectUpload {
    pub fn new(uploads: Arc<Uploads>, key: &str, replaces: bool) -> Result<Self, Fault> {
        let is_hidden = !replaces && matches!(uploads.bucket.service, Service::Gcs { .. });
        let staged_key =
            if is_hidden { partial_name::of(key, &uploads.execution_id) } else { key.to_owned() };
        path_of(key)?;
        Ok(Self {
            uploads,
            key: key.to_owned(),
            replaces,
            staged_key,
            file: PathBuf::new(),
            id: None,
            parts: Vec::new(),
            unanswered_since: None,
            has_hidden_object: false,
        })
    }

    /// Opens an upload. Its id must be learned even after a signal, or it could not be aborted.
    pub async fn create(&mut self) -> Result<(), Fault> {
        let (bucket, path) = (&self.uploads.bucket, &path_of(&self.staged_key)?);
        // Azure has no such request, and takes the metadata with the list of blocks.
        if let Service::Azure { .. } = bucket.service {
            self.id = Some(String::new());
            return Ok(());
        }
        let run = (Attribute::Metadata(RUN_METADATA.into()), self.uploads.execution_id.clone());
        let options = PutMultipartOptions {
            attributes: Attributes::from_iter([run]),
            ..PutMultipartOptions::default()
        };
        let mut backoff = bucket.transfers.policy.start();
        loop {
            let before = self.unanswered_since;
            self.unanswered_since.get_or_insert_with(Instant::now);
            let created =
                bucket.objects.create_multipart_opts(path, options.clone()).await.map_err(Fault::from);
            if !created.as_ref().is_err_and(Fault::is_ambiguous) {
                self.unanswered_since = before;
            }
            match created {
                Ok(id) => {
                    self.id = Some(id);
                    return Ok(());
                }
                Err(fault) => backoff.after(&bucket.transfers.action, fault.into()).await?,
            }
        }
    }

    /// Sends all the parts of the open upload, several at once.
    pub async fn send_parts(&mut self) -> Result<(), Fault> {
        let len = self.file.metadata().map_err(|cause| unreadable(&self.file, &cause))?.len();
        // An upload needs a part, though it be empty. A list of blocks does not, and a block may not be.
        let least = u64::from(!matches!(self.uploads.bucket.service, Service::Azure { .. }));
        let (size, mut in_flight) = (part_size(len), VecDeque::<Task<_>>::new());
        self.parts.clear();
        for index in 0..len.div_ceil(size).max(least) {
            if in_flight.len() == MAX_PARTS_IN_FLIGHT
                && let Some(earliest) = in_flight.pop_front()
            {
                self.parts.push(earliest.await?);
            }
            in_flight.push_back(self.start_part(
                index,
                index * size,
                size.min(len - index * size) as usize,
            )?);
        }
        for part in in_flight {
            self.parts.push(part.await?);
        }
        Ok(())
    }

    fn start_part(&self, index: u64, offset: u64, len: usize) -> Result<Task<Result<String, Fault>>, Fault> {
        let (uploads, file, path) = (self.uploads.clone(), self.file.clone(), path_of(&self.staged_key)?);
        let id = self.id.clone().expect("the upload is open");
        Ok(spawn(async move {
            let _room = uploads.room(len).await;
            let bytes = tokio::task::block_in_place(|| read_part(&file, offset, len))
                .map_err(|cause| unreadable(&file, &cause))?;
            let (bucket, path, id, bytes) = (&uploads.bucket, &path, &id, &bytes);
            let put = || async move {
                Ok(bucket.objects.put_part(path, id, index as usize, bytes.clone().into()).await?)
            };
            Ok(bucket.retry(put).await?.content_id)
        }))
    }

    /// Aborts the open upload, if there is one.
    pub async fn abort_open(&mut self, policy: RetryPolicy) -> Result<(), Fault> {
        // Azure has no abort, and drops the blocks itself after a week.
        if let Some(id) = self.id.as_deref().filter(|id| !id.is_empty()) {
            self.uploads.bucket.delete(&self.staged_key, &[("uploadId", id)], policy).await?;
        }
        self.id = None;
        Ok(())
    }

    async fn clean_up(&mut self, policy: RetryPolicy) -> Result<(), Fault> {
        self.abort_open(policy).await?;
        if self.has_hidden_object {
            self.uploads.bucket.delete(&self.staged_key, &[], policy).await?;
            self.has_hidden_object = false;
        }
        match self.unanswered_since.take() {
            Some(since) => self.abort_orphans(since, policy).await,
            None => Ok(()),
        }
    }

    /// Aborts the uploads whose ids were lost with an answer: those of this key that began `since`, and have no part.
    /// Should one be another run's after all, that run starts its upload again.
    async fn abort_orphans(&self, since: Instant, policy: RetryPolicy) -> Result<(), Fault> {
        let (bucket, key) = (&self.uploads.bucket, &*self.staged_key);
        let query = [("uploads", ""), ("prefix", key)];
        let call = &Call::new(Method::GET, None, &query);
        let listed = bucket.retry_by(policy, || async move {
            let (head, body) = bucket.send(call).await?.into_parts();
            Ok((head.headers, body.bytes().await?))
        });
        let (headers, body) = match listed.await {
            // Whether there is any is unknown, and a run that may not look has done all that it can.
            Err(fault) if fault.status().is_some() => return Ok(()),
            listed => listed?,
        };
        let now = headers.get(DATE).and_then(|date| DateTime::parse_from_rfc2822(date.to_str().ok()?).ok());
        let earliest =
            now.map_or_else(Utc::now, |now| now.to_utc()) - since.elapsed() - Duration::from_secs(2);
        for upload in xml::elements(&String::from_utf8_lossy(&body), "Upload")? {
            let began =
                xml::text(&upload, "Initiated").and_then(|time| DateTime::parse_from_rfc3339(&time).ok());
            let is_candidate = xml::text(&upload, "Key").as_deref() == Some(key)
                && began.is_none_or(|began| began >= earliest);
            let Some(id) = xml::text(&upload, "UploadId").filter(|_| is_candidate) else { continue };
            let query = [("uploadId", &*id)];
            let call = &Call::new(Method::GET, Some(key), &query);
            let parts = unless_missing(bucket.retry_by(policy, || bucket.send_for_text(call)).await)?;
            if xml::elements(&parts.unwrap_or_default(), "Part")?.is_empty() {
                bucket.delete(key, &query, policy).await?;
            }
        }
        Ok(())
    }
}

impl Upload for ObjectUpload {
    fn send(&mut self, file: &Path, _: u32) -> io::Result<()> {
        let uploads = self.uploads.clone();
        let transfers = &uploads.bucket.transfers;
        self.file = file.to_owned();
        let mut restarts = 0..transfers.policy.retries;
        loop {
            uploads.finish(self.create()).map_err(Fault::into_io)?;
            match block_on(&transfers.cancellation, self.send_parts()).map_err(Fault::from).flatten() {
                // Something else has aborted it.
                Err(fault) if fault.is_missing() && restarts.next().is_some() => {}
                sent => return sent.map_err(Fault::into_io),
            }
        }
    }

    fn promote(&mut self) -> io::Result<()> {
        self.complete()
    }

    fn abort(&mut self) -> io::Result<()> {
        if self.id.is_none() && !self.has_hidden_object && self.unanswered_since.is_none() {
            return Ok(());
        }
        let uploads = self.uploads.clone();
        let policy = uploads.bucket.transfers.cleanup_policy();
        let retries = if uploads.is_down.load(Relaxed) { 0 } else { policy.retries };
        let cleaned = uploads.finish(self.clean_up(RetryPolicy { retries, ..policy }));
        uploads.is_down.store(cleaned.as_ref().is_err_and(|fault| fault.status().is_none()), Relaxed);
        cleaned.map_err(Fault::into_io)
    }
}

fn read_part(path: &Path, offset: u64, len: usize) -> io::Result<Bytes> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::with_capacity(len));
    file.seek(SeekFrom::Start(offset))?;
    if file.take(len as u64).read_to_end(&mut bytes)? < len {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes.into())
}

fn unreadable(path: &Path, cause: &io::Error) -> Fault {
    RunError::file("read its local copy", path.display(), cause).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_grow_only_when_ten_thousand_would_not_do() {
        let most = PART_BYTES * MAX_PARTS;
        assert_eq!([0, most, most + 1].map(part_size), [8 << 20, 8 << 20, 9 << 20]);
        assert!((5_u64 << 40).div_ceil(part_size(5 << 40)) <= MAX_PARTS);
    }
}
