//! The thread that holds one connection.

use std::cell::RefCell;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel, sync_channel};
use std::thread;
use std::time::Duration;

use clinker_columns::cancel::{Cancellation, POLL};
use clinker_columns::error::{Cause, Result, RunError, Status};
use clinker_engine::database::Identity;

use super::session::{Canceller, Session};

type Job = Box<dyn FnOnce(&mut dyn Session) + Send>;

thread_local! {
    /// The cancellation of the run that this thread's connection serves, for a driver's callback that has no state.
    pub static CANCELLATION: RefCell<Cancellation> = RefCell::default();
}

/// Dropping it closes the connection.
pub struct Worker {
    jobs: Option<Sender<Job>>,
    /// Disconnects once the connection has closed.
    closed: Receiver<()>,
    cancel: Option<Canceller>,
    cancellation: Cancellation,
}

/// The receiving end of a connection thread's results.
pub struct Replies<T>(Receiver<Result<T>>, Cancellation);

impl Worker {
    pub fn start(
        cancellation: &Cancellation,
        open: impl FnOnce() -> Result<(Box<dyn Session>, Identity)> + Send + 'static,
    ) -> Result<(Self, Identity)> {
        let ((jobs, queue), (opened, reply), (alive, closed)) = (channel::<Job>(), channel(), channel());
        let own = cancellation.clone();
        let serve = move || {
            CANCELLATION.set(own);
            let _alive = alive;
            match open() {
                Ok((mut session, identity)) => {
                    opened.send(Ok((identity, session.canceller()))).ok();
                    queue.iter().for_each(|job| job(&mut *session));
                }
                Err(error) => drop(opened.send(Err(error))),
            }
        };
        let spawned = thread::Builder::new().name("database".to_owned()).spawn(serve);
        spawned
            .map_err(|cause| RunError::transient(format!("cannot start a thread for a database: {cause}")))?;
        let (identity, cancel) = Replies(reply, cancellation.clone()).next()?;
        Ok((
            Self { jobs: Some(jobs), closed, cancel: Some(cancel), cancellation: cancellation.clone() },
            identity,
        ))
    }

    /// The job's result is its last reply. Giving an earlier one waits while a few are unread, and returns
    /// false if nobody listens any more.
    pub fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut dyn Session, &dyn Fn(T) -> bool) -> Result<T> + Send + 'static,
    ) -> Replies<T> {
        let (sender, replies) = sync_channel(2 * super::AHEAD);
        let job = move |session: &mut dyn Session| {
            let last = job(session, &|reply| sender.send(Ok(reply)).is_ok());
            let classified =
                last.map_err(|error| match error.status == Status::Io && session.is_unavailable() {
                    true => error.because(Cause::SourceUnavailable),
                    false => error,
                });
            sender.send(classified).ok();
        };
        self.jobs.as_ref().map(|jobs| jobs.send(Box::new(job)));
        Replies(replies, self.cancellation.clone())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.jobs = None;
        let is_busy = |wait| self.closed.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
        if is_busy(Duration::from_millis(100))
            && let Some(cancel) = self.cancel.take()
        {
            // A server that does not answer rolls back when the process ends.
            thread::Builder::new().spawn(cancel.stop).ok();
            is_busy(cancel.patience);
        }
    }
}

impl<T> Replies<T> {
    pub fn next(&self) -> Result<T> {
        loop {
            match self.0.recv_timeout(POLL) {
                Ok(reply) => return reply,
                Err(RecvTimeoutError::Timeout) => self.1.check()?,
                Err(RecvTimeoutError::Disconnected) => return Err(lost()),
            }
        }
    }

    /// A commit is waited for, as nothing else could tell whether it took place.
    pub fn next_despite_signals(&self) -> Result<T> {
        self.0.recv().unwrap_or_else(|_| Err(lost()))
    }
}

fn lost() -> RunError {
    RunError::unavailable("the connection to a database has ended")
}
