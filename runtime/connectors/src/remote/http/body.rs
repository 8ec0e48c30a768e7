//! Bodies that time out when they make no progress, however long they take in all.
//!
//! reqwest's own read timeout runs from the start of a request, so it would end a slow upload that is going well.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::time::{Instant, Sleep, sleep};

use super::{root_cause, timed_out};
use crate::remote::retry::Failure;

/// The most that is handed to the connection at once. It asks for more only when it has sent what it holds.
const SLICE_BYTES: usize = 128 << 10;

/// When a request last sent something.
#[derive(Clone, Debug)]
pub(super) struct Progress {
    started: Instant,
    milliseconds: Arc<AtomicU64>,
}

impl Progress {
    pub fn start() -> Self {
        Self { started: Instant::now(), milliseconds: Arc::default() }
    }

    /// `body`, of which each slice that is sent counts as progress.
    pub fn watch(&self, body: reqwest::Body) -> reqwest::Body {
        reqwest::Body::wrap(RequestBody { body, unsent: Bytes::new(), progress: self.clone() })
    }

    /// Ends once there has been no progress for `timeout`.
    pub async fn stalled_for(&self, timeout: Duration) {
        let idle =
            || self.started.elapsed().saturating_sub(Duration::from_millis(self.milliseconds.load(Relaxed)));
        while let Some(left) = timeout.checked_sub(idle()).filter(|left| !left.is_zero()) {
            sleep(left).await;
        }
    }
}

struct RequestBody {
    body: reqwest::Body,
    /// The rest of the frame that `body` gave last.
    unsent: Bytes,
    progress: Progress,
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        self.progress.milliseconds.store(self.progress.started.elapsed().as_millis() as u64, Relaxed);
        if self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(context)) {
                Some(Ok(frame)) if frame.is_data() => self.unsent = frame.into_data().unwrap_or_default(),
                other => return Poll::Ready(other),
            }
        }
        let len = self.unsent.len().min(SLICE_BYTES);
        Poll::Ready(Some(Ok(Frame::data(self.unsent.split_to(len)))))
    }

    fn is_end_stream(&self) -> bool {
        self.unsent.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.body.size_hint().exact();
        rest.map_or_else(SizeHint::default, |rest| SizeHint::with_exact(rest + self.unsent.len() as u64))
    }
}

/// The body of a response. One that is cut short or stalls gives a transient [`Failure`].
#[derive(Debug)]
pub struct ResponseBody {
    body: reqwest::Body,
    timeout: Duration,
    /// Runs only while the reader waits, so that a slow reader is not taken for a slow server.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl ResponseBody {
    pub(super) fn new(body: reqwest::Body, timeout: Duration) -> Self {
        Self { body, timeout, deadline: None }
    }

    /// The next bytes, or `None` at the end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        while let Some(frame) = poll_fn(|context| Pin::new(&mut *self).poll_frame(context)).await {
            if let Ok(bytes) = frame?.into_data() {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    /// The whole body, or `None` if it is longer than `limit`.
    pub async fn up_to(mut self, limit: usize) -> Result<Option<Vec<u8>>, Failure> {
        let announced = self.size_hint().lower();
        if announced > limit as u64 {
            return Ok(None);
        }
        let mut whole = Vec::with_capacity(announced as usize);
        while let Some(bytes) = self.chunk().await? {
            if bytes.len() > limit - whole.len() {
                return Ok(None);
            }
            whole.extend_from_slice(&bytes);
        }
        Ok(Some(whole))
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.deadline = None;
            let cut_short =
                |error| Failure::transient(format!("the response was cut short ({})", root_cause(&error)));
            return Poll::Ready(frame.map(|frame| frame.map_err(cut_short)));
        }
        let timeout = self.timeout;
        ready!(self.deadline.get_or_insert_with(|| Box::pin(sleep(timeout))).as_mut().poll(context));
        Poll::Ready(Some(Err(timed_out(timeout))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
