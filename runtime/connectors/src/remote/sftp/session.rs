//! The connection to one SFTP server, which is made again whenever it breaks.

use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_engine::context::connectors::remote::StoreRequest;
use russh::Preferred;
use russh::client::{Config, Handle, Handler};
use russh::keys::{Algorithm, PublicKeyOrCertificate};
use russh_sftp::client::RawSftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::StatusCode;
use tokio::time::timeout;

use super::known_hosts::{HostKeys, is_same_kind};
use super::login::Login;
use crate::remote::ranged::Transfers;
use crate::remote::retry::{Failure, RetryPolicy};
use crate::remote::runtime::{block_on, block_with_grace};

/// In effect never. The library times each request alone, though it may wait behind many others on a slow line.
const LIBRARY_TIMEOUT_SECS: u64 = 365 * 86_400;

/// How much the server may send ahead. The default of 2 MiB would cap a distant server's speed.
const WINDOW_BYTES: u32 = 16 << 20;

/// Why a request failed.
#[derive(Clone, Debug)]
pub enum Fault {
    /// The server answered, and said no.
    Status(StatusCode),
    Other(Failure),
}

impl Fault {
    pub fn is(&self, status: StatusCode) -> bool {
        matches!(self, Self::Status(own) if *own == status)
    }

    pub fn into_io(self) -> io::Error {
        let kind = match self {
            Self::Status(StatusCode::NoSuchFile) => io::ErrorKind::NotFound,
            Self::Status(StatusCode::PermissionDenied) => io::ErrorKind::PermissionDenied,
            _ => io::ErrorKind::Other,
        };
        self.into_error().into_io(kind)
    }

    pub fn into_error(self) -> RunError {
        Failure::from(self).into_error()
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let (problem, help) = match fault {
            Fault::Other(failure) => return failure,
            Fault::Status(StatusCode::NoSuchFile) => {
                ("has no such file or folder", "a path starts at the root, or after `/~/` at the home folder")
            }
            Fault::Status(StatusCode::PermissionDenied) => {
                ("denies permission", "check what the user may do in that folder")
            }
            Fault::Status(StatusCode::OpUnsupported) => ("does not support the operation", "ask its owner"),
            Fault::Status(_) => ("has refused the operation", "it gives no reason; its disk may be full"),
        };
        RunError::io(format!("the server {problem}")).code("E765").help(help).into()
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}

impl From<RunError> for Fault {
    fn from(error: RunError) -> Self {
        Self::Other(error.into())
    }
}

pub fn unless_missing<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(fault) if fault.is(StatusCode::NoSuchFile) => Ok(None),
        result => result.map(Some),
    }
}

/// One server, as one user reaches it.
pub struct Server {
    host: String,
    port: u16,
    host_keys: Arc<HostKeys>,
    pub login: Login,
    timeout: Duration,
    pub transfers: Transfers,
    session: tokio::sync::Mutex<Option<Arc<Session>>>,
}

/// One connection.
pub struct Session {
    pub sftp: RawSftpSession,
    pub has_posix_rename: bool,
    pub has_fsync: bool,
    timeout: Duration,
    /// How many requests have been answered.
    answers: AtomicU64,
    is_broken: AtomicBool,
    ssh: Handle<Verifier>,
}

impl Server {
    pub fn new(request: &StoreRequest<'_>) -> Result<Self> {
        let host = request.url.host.trim_matches(['[', ']']);
        Ok(Self {
            host: host.to_owned(),
            port: request.url.port.unwrap_or(22),
            host_keys: Arc::new(HostKeys::read(request, host)?),
            login: Login::read(request)?,
            timeout: request.settings.timeout(),
            transfers: Transfers::new(request, &request.url.origin()),
            session: tokio::sync::Mutex::default(),
        })
    }

    /// Repeats `attempt`, on a new connection, while its failure may pass.
    pub async fn retry<T, F>(&self, attempt: impl FnMut(Arc<Session>) -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        self.retry_by(self.transfers.policy, attempt).await
    }

    pub async fn retry_by<T, F>(
        &self,
        policy: RetryPolicy,
        mut attempt: impl FnMut(Arc<Session>) -> F,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut backoff = policy.start();
        loop {
            let result = match self.session().await {
                Ok(session) => attempt(session).await,
                Err(failure) => Err(failure.into()),
            };
            match result {
                Err(Fault::Other(failure)) => backoff.after(&self.transfers.action, failure).await?,
                answered => return answered,
            }
        }
    }

    /// Waits for `work` until the run is cancelled.
    pub fn wait<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        block_on(&self.transfers.cancellation, work).map_err(Fault::from).flatten()
    }

    /// Waits for `work`, which a signal must not cut short unless it is stuck.
    pub fn finish<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        block_with_grace(&self.transfers.cancellation, work).map_err(Fault::from).flatten()
    }

    /// Has the next request make a new connection.
    pub fn disconnect(&self) {
        if let Ok(mut present) = self.session.try_lock() {
            *present = None;
        }
    }

    /// The present connection, or one attempt at a new one.
    pub async fn session(&self) -> Result<Arc<Session>, Failure> {
        let mut present = self.session.lock().await;
        if let Some(session) =
            present.as_ref().filter(|session| !session.is_broken.load(Relaxed) && !session.ssh.is_closed())
        {
            return Ok(session.clone());
        }
        *present = None;
        let session = timeout(self.timeout, self.connect()).await.map_err(|_| timed_out(self.timeout))??;
        Ok(present.insert(Arc::new(session)).clone())
    }

    async fn connect(&self) -> Result<Session, Failure> {
        let mut ssh = self.handshake().await?;
        self.login.perform(&mut ssh).await.map_err(broken)??;
        let mut channel = ssh.channel_open_session().await.map_err(broken)?;
        channel.request_subsystem(true, "sftp").await.map_err(broken)?;
        loop {
            match channel.wait().await {
                Some(russh::ChannelMsg::Success) => break,
                Some(russh::ChannelMsg::Failure) => {
                    return Err(RunError::io("the server offers SSH, but not SFTP").code("E765").into());
                }
                Some(_) => {}
                None => return Err(broken(russh::Error::Disconnect)),
            }
        }
        let sftp = RawSftpSession::new(channel.into_stream());
        sftp.set_timeout(LIBRARY_TIMEOUT_SECS);
        let offered = sftp.init().await.map_err(|_| broken(russh::Error::Disconnect))?.extensions;
        Ok(Session {
            sftp,
            has_posix_rename: offered.contains_key("posix-rename@openssh.com"),
            has_fsync: offered.contains_key("fsync@openssh.com"),
            timeout: self.timeout,
            answers: AtomicU64::new(0),
            is_broken: AtomicBool::new(false),
            ssh,
        })
    }

    /// Connects, and verifies the host key. Nothing of the user's has been sent when this fails.
    async fn handshake(&self) -> Result<Handle<Verifier>, Failure> {
        let mut kinds = Preferred::DEFAULT.key.into_owned();
        kinds.sort_by_key(|kind| !self.host_keys.has_kind(kind));
        let mut first_refusal = None;
        loop {
            let mut config = Config::default();
            (config.preferred.key, config.window_size, config.nodelay) =
                (kinds.clone().into(), WINDOW_BYTES, true);
            let verifier = Verifier { host_keys: self.host_keys.clone(), refused: Arc::default() };
            let refused = verifier.refused.clone();
            let cause =
                match russh::client::connect(Arc::new(config), (&*self.host, self.port), verifier).await {
                    Ok(ssh) => return Ok(ssh),
                    Err(cause) => cause,
                };
            let Some((kind, error)) = lock(&refused).take() else {
                return Err(match (cause, first_refusal) {
                    (russh::Error::NoCommonAlgo { .. }, Some(refusal)) => Failure::Permanent(refusal),
                    (russh::Error::NoCommonAlgo { .. }, None) => {
                        RunError::io("the server offers no algorithm that is still thought safe")
                            .code("E765")
                            .into()
                    }
                    (cause, _) => Failure::transient(format!("the connection failed ({cause})")),
                });
            };
            let (refusal, count) = (first_refusal.get_or_insert(error), kinds.len());
            kinds.retain(|other| !is_same_kind(other, &kind));
            if !self.host_keys.is_of_unknown_kind() || kinds.is_empty() || kinds.len() == count {
                return Err(refusal.clone().into());
            }
        }
    }
}

impl Session {
    /// Waits for the answer to a request, for as long as the server answers any.
    pub async fn ask<T>(&self, request: impl Future<Output = Result<T, SftpError>>) -> Result<T, Fault> {
        let (mut request, mut seen) = (pin!(request), self.answers.load(Relaxed));
        let failure = loop {
            match timeout(self.timeout, &mut request).await {
                Ok(answer) => {
                    self.answers.fetch_add(1, Relaxed);
                    match answer {
                        Ok(done) => return Ok(done),
                        Err(SftpError::Status(status))
                            if !matches!(
                                status.status_code,
                                StatusCode::NoConnection | StatusCode::ConnectionLost
                            ) =>
                        {
                            return Err(Fault::Status(status.status_code));
                        }
                        Err(_) => break Failure::transient("the connection broke"),
                    }
                }
                Err(_) if self.answers.load(Relaxed) == seen => break timed_out(self.timeout),
                Err(_) => seen = self.answers.load(Relaxed),
            }
        };
        self.is_broken.store(true, Relaxed);
        Err(failure.into())
    }
}

fn broken(cause: russh::Error) -> Failure {
    Failure::transient(format!("the connection broke ({cause})"))
}

fn timed_out(limit: Duration) -> Failure {
    Failure::transient(format!("the server did not answer within {limit:?}"))
}

/// Judges the key that a server shows.
pub struct Verifier {
    host_keys: Arc<HostKeys>,
    /// The kind of the key that it has refused, and why.
    refused: Arc<Mutex<Option<(Algorithm, RunError)>>>,
}

impl Handler for Verifier {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, russh::Error> {
        // No certificate is asked for.
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        let refusal = self.host_keys.verify(key).err().map(|error| (key.algorithm(), error));
        let is_accepted = refusal.is_none();
        *lock(&self.refused) = refusal;
        Ok(is_accepted)
    }
}
