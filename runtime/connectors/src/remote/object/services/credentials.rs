//! Credentials that are fetched: from a token service, a container's agent, or instance metadata.

use std::fmt::{self, Debug, Formatter};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use async_trait::async_trait;
use clinker_columns::error::{Result, RunError};
use object_store::{CredentialProvider, StaticCredentialProvider};

use super::Setup;
use crate::remote::http::{Client, ClientSettings, describe_status};
use crate::remote::object::transport::{Adjust, Fault, Transport};

/// Off a cloud, the metadata address often swallows packets, and a run without a credential should soon say so.
const LOCAL_CONNECT_LIMIT: Duration = Duration::from_secs(1);
const LOCAL_TIMEOUT: Duration = Duration::from_secs(5);

/// How often an instance-metadata service that has never answered is asked.
const METADATA_ATTEMPTS: u32 = 2;

pub type Provider<C> = Arc<dyn CredentialProvider<Credential = C>>;

pub fn fixed<C: Debug + Send + Sync + 'static>(credential: C) -> Provider<C> {
    Arc::new(StaticCredentialProvider::new(credential))
}

impl Setup<'_> {
    /// Whether instance metadata may be asked. Any value of the switch but `on` and its like turns it off.
    pub(super) fn may_ask_instance(&self) -> bool {
        let switch = self.variable("CLINKER_INSTANCE_METADATA");
        switch.is_none_or(|text| text == "1" || clinker_plan::remote::parse_flag(&text) == Some(true))
    }

    /// A client for a service on this machine or its link, which no proxy may see.
    pub(super) fn local_transport(&self, adjust: Option<Adjust>) -> Result<Transport> {
        let settings = ClientSettings {
            ca_file: self.request.settings.path("ca_file"),
            verify: true,
            timeout: LOCAL_TIMEOUT,
        };
        Ok(Transport { client: Client::connecting_within(LOCAL_CONNECT_LIMIT, &settings, |_| None)?, adjust })
    }

    /// The error for a store without a credential. `places` are where one was sought before instance metadata, of
    /// which `metadata` says what became.
    pub(super) fn no_credential(&self, places: &[String], metadata: &str) -> RunError {
        let (origin, places) = (self.request.url.origin(), places.join("; "));
        RunError::config(format!("no credential was found for `{origin}`. We looked in: {places}; instance metadata ({metadata})"))
            .code("E764")
            .help("give one in any of those places, or set `connection: { anonymous: true }` to read a public bucket")
    }

    /// The credentials of instance metadata, which `inner` fetches.
    pub(super) fn of_instance<C: 'static>(&self, inner: Provider<C>, places: &[String]) -> Provider<C> {
        let attempts = METADATA_ATTEMPTS.min(self.request.settings.retries().saturating_add(1));
        Fetched::provider(
            inner,
            "instance metadata",
            Some(self.no_credential(places, "which gave none")),
            attempts,
        )
    }
}

/// The credentials that `inner` fetches from `service`, which a message calls so.
pub fn of_service<C: 'static>(inner: Provider<C>, service: &'static str) -> Provider<C> {
    Fetched::provider(inner, service, None, 0)
}

/// Keeps a failure to fetch a credential from passing for an answer of the store.
struct Fetched<C> {
    inner: Provider<C>,
    service: &'static str,
    /// For a last resort, the error if it turns out to have no credential.
    absent: Option<RunError>,
    has_answered: AtomicBool,
    /// After how many `failures` a last resort is taken to be absent.
    attempts: u32,
    failures: AtomicU32,
}

impl<C: 'static> Fetched<C> {
    fn provider(
        inner: Provider<C>,
        service: &'static str,
        absent: Option<RunError>,
        attempts: u32,
    ) -> Provider<C> {
        Arc::new(Self {
            inner,
            service,
            absent,
            has_answered: AtomicBool::new(false),
            attempts,
            failures: AtomicU32::new(0),
        })
    }

    fn fault(&self, error: &object_store::Error) -> Fault {
        let (fault, service) = (Fault::within(error), self.service);
        let is_last = self.failures.fetch_add(1, Relaxed) + 1 >= self.attempts;
        let refused = |how: String| {
            RunError::io(format!("{service} gave no credential: {how}"))
                .code("E765")
                .help("check the settings of that identity")
                .into()
        };
        match (fault, self.absent.as_ref().filter(|_| !self.has_answered.load(Relaxed))) {
            (Some(Fault::Status { transient: Some(failure), .. }), _) => failure.into(),
            (Some(fault @ Fault::Other(_)), absent) if absent.is_none() || !is_last => fault,
            (_, Some(absent)) => absent.clone().into(),
            (Some(Fault::Status { status, .. }), None) => refused(describe_status(status)),
            (_, None) => refused("its token file or its answer cannot be read".to_owned()),
        }
    }
}

#[async_trait]
impl<C: 'static> CredentialProvider for Fetched<C> {
    type Credential = C;

    async fn get_credential(&self) -> object_store::Result<Arc<C>> {
        let fetched = self.inner.get_credential().await.inspect(|_| self.has_answered.store(true, Relaxed));
        fetched.map_err(|error| object_store::Error::Generic {
            store: "credentials",
            source: Box::new(self.fault(&error)),
        })
    }
}

impl<C> Debug for Fetched<C> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(self.service)
    }
}
