//! Sets up the bucket of each service from a connection's keys and the environment.
//!
//! Left to itself, the library falls back to instance metadata, and has no switch for that. So each service chooses
//! its provider here, and the client that does the work is always handed one.

mod azure;
mod credentials;
mod gcs;
mod profile;
mod s3;

use std::path::PathBuf;

use clinker_columns::error::{Result, RunError};
use clinker_engine::context::connectors::remote::StoreRequest;
use clinker_plan::remote::{USES_TLS, check_value};
use clinker_plan::url::{Scheme, is_url};
use object_store::RetryConfig;

use super::bucket::Bucket;
use super::transport::Transport;
use crate::remote::http::{Client, ClientSettings};
use crate::remote::ranged::Transfers;

/// The bucket of the request's URL, and the address of its service.
pub fn bucket(request: &StoreRequest<'_>) -> Result<(Bucket, String)> {
    let settings = request.settings;
    let trust = ClientSettings {
        ca_file: settings.path("ca_file"),
        verify: settings.verifies(),
        timeout: settings.timeout(),
    };
    let client = Client::new(&trust, |name| request.options.environment(name))?;
    let setup = Setup { request, transport: Transport { client, adjust: None } };
    match request.url.scheme {
        Scheme::Gcs => gcs::bucket(&setup),
        Scheme::Azure => azure::bucket(&setup),
        _ => s3::bucket(&setup),
    }
}

/// What a service is set up from.
struct Setup<'a> {
    request: &'a StoreRequest<'a>,
    transport: Transport,
}

impl Setup<'_> {
    /// An environment variable, unless it is empty.
    fn variable(&self, name: &str) -> Option<String> {
        self.request.options.environment(name).filter(|value| !value.is_empty())
    }

    /// The key `name` of the connection, or else the first of `variables` that is set.
    fn key(&self, name: &str, variables: &[&str]) -> Result<Option<String>> {
        if let Some(value) = self.request.settings.text(name) {
            return Ok(Some(value.to_owned()));
        }
        let Some((variable, value)) =
            variables.iter().find_map(|&variable| Some((variable, self.variable(variable)?)))
        else {
            return Ok(None);
        };
        check_value(name, &value)
            .map_err(|wanted| bad_key(format!("the environment variable `{variable}` must be {wanted}")))?;
        Ok(Some(value))
    }

    /// The `endpoint`, in one form for all the ways to write it, and with no `/` at its end.
    fn endpoint(&self, variables: &[&str]) -> Result<Option<String>> {
        let scheme = if self.request.settings.flag(USES_TLS) == Some(false) { "http" } else { "https" };
        let canonical = |text: String| {
            let url = url::Url::parse(&if is_url(&text) { text } else { format!("{scheme}://{text}") });
            url.map(|url| url.as_str().trim_end_matches('/').to_owned())
                .map_err(|_| bad_key("`endpoint` is not a URL"))
        };
        self.key("endpoint", variables)?.map(canonical).transpose()
    }

    /// A path from the user's home folder.
    fn in_home(&self, path: &str) -> Option<PathBuf> {
        self.variable("HOME")
            .or_else(|| self.variable("USERPROFILE"))
            .map(|home| PathBuf::from(home).join(path))
    }

    fn is_anonymous(&self) -> bool {
        self.request.settings.flag("anonymous") == Some(true)
    }

    fn transfers(&self, endpoint: &str) -> Transfers {
        Transfers::new(self.request, endpoint)
    }
}

/// The library is to make each attempt once.
fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

fn bad_key(message: impl Into<String>) -> RunError {
    RunError::config(message).code("E763")
}

/// For a client that the library will not build. Its reason may quote a secret.
fn unusable(_: object_store::Error) -> RunError {
    bad_key("the keys of its connection do not describe a store")
}
