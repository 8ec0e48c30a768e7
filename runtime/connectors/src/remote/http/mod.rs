//! The one HTTP client, which the object stores, HTTP files, REST sources and the metadata service share.
//!
//! It makes one attempt and follows no redirect, since its callers differ in both. No error of it quotes a header,
//! a body, or the user or query of a URL.

mod body;
mod status;
mod trust;

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;
use std::{io, iter};

use base64::prelude::{BASE64_STANDARD, Engine};
use clinker_columns::error::{Result, RunError};
use http::HeaderValue;
use http::header::AUTHORIZATION;
use percent_encoding::percent_decode_str;
use reqwest::{NoProxy, Proxy, redirect};
use url::Url;

use self::body::Progress;
pub use self::body::ResponseBody;
pub use self::status::{describe_status, parse_date, transient_status};
use super::retry::Failure;

/// A request whose body is at hand, or a stream.
pub type Request = reqwest::Request;
/// A response whose body is still to be read.
pub type Response = http::Response<ResponseBody>;

/// Whom a [`Client`] trusts, and how long it waits.
#[derive(Clone, Debug)]
pub struct ClientSettings {
    /// A PEM file of roots to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// Whether certificates are verified.
    pub verify: bool,
    /// How long a request may go without sending or receiving a byte.
    pub timeout: Duration,
}

/// A pool of connections. Clones share it.
#[derive(Clone, Debug)]
pub struct Client {
    pool: reqwest::Client,
    timeout: Duration,
}

impl Client {
    /// `environment` gives the variables that name proxies. With `|_| None` the client connects directly.
    pub fn new(settings: &ClientSettings, environment: impl Fn(&str) -> Option<String>) -> Result<Self> {
        Self::connecting_within(settings.timeout, settings, environment)
    }

    /// A client that gives up on making a connection after `limit`, if that is sooner than its timeout.
    pub fn connecting_within(
        limit: Duration,
        settings: &ClientSettings,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let builder = reqwest::Client::builder()
            .connect_timeout(limit)
            .user_agent(concat!("clinker/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(trust::client_config(settings)?)
            .redirect(redirect::Policy::none())
            .http1_only()
            .no_proxy();
        let builder = proxies(environment)?.into_iter().fold(builder, reqwest::ClientBuilder::proxy);
        let pool = builder.build().map_err(|error| {
            RunError::config(format!("cannot set up an HTTP client: {}", root_cause(&error)))
        })?;
        Ok(Self { pool, timeout: settings.timeout })
    }

    /// Sends `request` once, and waits for the head of the response, whatever its status.
    pub async fn send(&self, mut request: Request) -> Result<Response, Failure> {
        let origin = request.url().origin().ascii_serialization();
        move_login_to_header(&mut request);
        let progress = Progress::start();
        *request.body_mut() = request.body_mut().take().map(|body| progress.watch(body));
        let response = tokio::select! {
            response = self.pool.execute(request) => response.map_err(|error| classify(&error, &origin))?,
            () = progress.stalled_for(self.timeout) => return Err(timed_out(self.timeout)),
        };
        Ok(http::Response::from(response).map(|body| ResponseBody::new(body, self.timeout)))
    }
}

/// `url` as messages show it: without its user, password, query and fragment.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// The value of an `Authorization` header for HTTP's basic scheme.
pub fn basic_login(user: &[u8], password: &[u8]) -> HeaderValue {
    let text = format!("Basic {}", BASE64_STANDARD.encode([user, password].join(&b':')));
    let mut value = HeaderValue::try_from(text).expect("Base64 is ASCII");
    value.set_sensitive(true);
    value
}

/// The user and password of a URL are a basic login, unless the request has another.
fn move_login_to_header(request: &mut Request) {
    let url = request.url_mut();
    let [user, password] = [url.username(), url.password().unwrap_or_default()]
        .map(|text| percent_decode_str(text).collect::<Vec<_>>());
    if !(user.is_empty() && password.is_empty()) && url.set_password(None).and(url.set_username("")).is_ok() {
        request.headers_mut().entry(AUTHORIZATION).or_insert_with(|| basic_login(&user, &password));
    }
}

/// The proxies that the usual variables name, in the order in which they are tried.
fn proxies(environment: impl Fn(&str) -> Option<String>) -> Result<Vec<Proxy>> {
    let variable = |name: &str| {
        [name, &name.to_lowercase()]
            .into_iter()
            .find_map(|name| environment(name).filter(|text| !text.is_empty()))
    };
    let exempt = variable("NO_PROXY").and_then(|hosts| NoProxy::from_string(&hosts));
    type Kind = fn(String) -> reqwest::Result<Proxy>;
    let kinds: [(&str, Kind); 3] =
        [("HTTPS_PROXY", Proxy::https), ("HTTP_PROXY", Proxy::http), ("ALL_PROXY", Proxy::all)];
    let named = kinds.into_iter().filter_map(|(name, kind)| Some((name, kind(variable(name)?))));
    named
        .map(|(name, proxy)| match proxy {
            Ok(proxy) => Ok(proxy.no_proxy(exempt.clone())),
            // The value may hold a password.
            Err(_) => {
                Err(RunError::config(format!("the environment variable `{name}` is not the URL of a proxy"))
                    .help("write it as `http://HOST:PORT`"))
            }
        })
        .collect()
}

fn timed_out(timeout: Duration) -> Failure {
    Failure::transient(format!("the server did not answer within {timeout:?}"))
}

/// Whether a request to `origin` that got no response is worth repeating.
fn classify(error: &reqwest::Error, origin: &str) -> Failure {
    match causes(error).find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        Some(rustls::Error::InvalidCertificate(problem)) => return trust::refusal(origin, problem).into(),
        Some(rustls::Error::InvalidMessage(_)) if error.is_connect() => {
            return RunError::io(format!(
                "`{origin}` does not answer in TLS, so no certificate can be verified"
            ))
            .code("E766")
            .help("check the port; a server of plain HTTP is written with `http://`")
            .into();
        }
        _ if error.is_builder() => {
            return RunError::config(format!("cannot make a request to `{origin}`: {}", root_cause(error)))
                .into();
        }
        _ => {}
    }
    let step = match () {
        () if error.proxy_url().is_some() => "the connection to the proxy failed",
        () if error.is_connect() => "the connection failed",
        () => "the connection broke",
    };
    Failure::transient(format!("{step} ({})", root_cause(error)))
}

/// The errors beneath `error`. Only reqwest's own, the outermost, holds the URL.
fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(error.source(), |&cause| match cause.downcast_ref::<io::Error>() {
        // The `source` of an I/O error skips the error that it wraps.
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => cause.source(),
    })
}

fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map_or_else(|| "no cause is known".to_owned(), ToString::to_string)
}
