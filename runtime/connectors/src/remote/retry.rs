//! Tries a request again after a failure that may pass, with exponential backoff and jitter.
//!
//! A pause is a timer of the runtime, so [`block_on`](super::runtime::block_on) ends it when the run is cancelled.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use clinker_columns::error::{Result, RunError};

/// Why one attempt failed.
#[derive(Clone, Debug)]
pub enum Failure {
    /// Another attempt may succeed.
    Transient {
        /// What happened, as a clause that holds no secret: "the server answered 503".
        cause: String,
        /// The least pause that the server asks for.
        retry_after: Option<Duration>,
    },
    /// Another attempt would fail alike.
    Permanent(RunError),
}

impl Failure {
    /// A failure that may pass, with no pause asked for.
    pub fn transient(cause: impl Into<String>) -> Self {
        Self::Transient { cause: cause.into(), retry_after: None }
    }

    /// The error with which a run stops, once no attempt is left.
    #[cfg(any(feature = "object-store", feature = "sftp"))]
    pub fn into_error(self) -> RunError {
        match self {
            Self::Permanent(error) => error,
            Self::Transient { cause, .. } => RunError::io(cause).code("E767"),
        }
    }
}

impl From<RunError> for Failure {
    fn from(error: RunError) -> Self {
        Self::Permanent(error)
    }
}

impl Display for Failure {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Transient { cause, .. } => out.write_str(cause),
            Self::Permanent(error) => out.write_str(&error.message),
        }
    }
}

impl std::error::Error for Failure {}

/// How often, and after what pauses, a request is repeated.
#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    /// The attempts after the first.
    pub retries: u32,
    pub first_pause: Duration,
    pub longest_pause: Duration,
    /// The longest `Retry-After` that is waited for.
    pub max_wait: Duration,
}

impl RetryPolicy {
    /// The usual pauses, which double from 0.1 s to 15 s.
    pub fn new(retries: u32) -> Self {
        Self {
            retries,
            first_pause: Duration::from_millis(100),
            longest_pause: Duration::from_secs(15),
            max_wait: Duration::from_secs(300),
        }
    }

    /// Repeats `attempt` until it succeeds or fails for good. `action` completes "cannot ...", as in "read `URL`".
    pub async fn run<T, F>(self, action: &str, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut backoff = self.start();
        loop {
            match attempt().await {
                Ok(done) => return Ok(done),
                Err(failure) => backoff.after(action, failure).await?,
            }
        }
    }

    /// The count of one request's failures, for a loop that [`run`](Self::run) does not fit.
    pub fn start(self) -> Backoff {
        Backoff { policy: self, failures: 0 }
    }
}

/// The retries of one request.
#[derive(Debug)]
pub struct Backoff {
    policy: RetryPolicy,
    failures: u32,
}

impl Backoff {
    /// Pauses before the next attempt, or fails if there is to be none.
    pub async fn after(&mut self, action: &str, failure: Failure) -> Result<()> {
        tokio::time::sleep(self.pause_after(action, failure)?).await;
        Ok(())
    }

    fn pause_after(&mut self, action: &str, failure: Failure) -> Result<Duration> {
        let RetryPolicy { retries, first_pause, longest_pause, max_wait } = self.policy;
        let (cause, asked) = match failure {
            Failure::Permanent(error) => return Err(error),
            Failure::Transient { cause, retry_after } => (cause, retry_after.unwrap_or_default()),
        };
        let give_up = |reason: String| RunError::io(format!("cannot {action}: {cause}{reason}")).code("E767");
        if self.failures >= retries {
            let attempts = u64::from(retries) + 1;
            let reason =
                if retries == 0 { String::new() } else { format!(", on the last of {attempts} attempts") };
            return Err(give_up(reason).help("run again later, or raise `retries`"));
        }
        if asked > max_wait {
            let (asked, most) = (asked.as_secs(), max_wait.as_secs());
            return Err(give_up(format!(", and asks for a pause of {asked} s, where {most} s is the most"))
                .help("run again later; a REST source waits longer with `max_wait_secs`"));
        }
        let least = first_pause.saturating_mul(2_u32.saturating_pow(self.failures));
        self.failures += 1;
        // The jitter keeps clients that failed together from coming back together, at the longest pause too.
        let share = fastrand::f64();
        let pause = if least < longest_pause {
            least.mul_f64(1.0 + share / 2.0).min(longest_pause)
        } else {
            longest_pause.mul_f64(1.0 - share / 4.0)
        };
        Ok(pause.max(asked))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_then_the_retries_run_out() {
        let mut backoff = RetryPolicy::new(40).start();
        let mut next = || backoff.pause_after("read `x`", Failure::transient("it broke"));
        let pauses: Vec<_> = (0..40).map(|_| next().unwrap().as_millis()).collect();
        for (doublings, pause) in pauses[..8].iter().enumerate() {
            assert!((100 << doublings..=150 << doublings).contains(pause), "{pauses:?}");
        }
        assert!(pauses[8..].iter().all(|pause| (11_250..=15_000).contains(pause)), "{pauses:?}");
        assert_eq!(next().unwrap_err().message, "cannot read `x`: it broke, on the last of 41 attempts");
    }

    #[test]
    fn the_pause_that_a_server_asks_for_is_the_least_up_to_a_limit() {
        let mut backoff = RetryPolicy::new(3).start();
        let mut asking = |seconds| {
            let retry_after = Some(Duration::from_secs(seconds));
            backoff.pause_after("read", Failure::Transient { cause: "busy".to_owned(), retry_after })
        };
        assert_eq!(asking(300), Ok(Duration::from_secs(300)));
        assert_eq!(asking(301).unwrap_err().code, Some("E767"));
    }
}
