//! The REST source. [`pagination`] says which page comes next, and [`pages`] decodes each and keeps to the caps.

mod extract;
mod link_header;
mod pages;
mod pagination;

use std::fmt::{self, Debug, Formatter};

use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::Holder;
use clinker_engine::context::connectors::Api;
use clinker_engine::context::connectors::remote::ConnectionSettings;
use clinker_engine::context::{Context, Options};
use clinker_formats::reader::{Reader, Reading};
use clinker_plan::rest::{Body, JsonPiece, JsonTemplate, Method, RequestKeys, RestSource};
use clinker_plan::source::ReadFormat;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::Value;
use url::Url;

use self::pages::Pages;
use self::pagination::Position;
use super::session::{Call, Reply, Session};
use super::{filled, parse_url, query};
use crate::remote::http::{Client, ClientSettings, describe_status, shown};
use crate::remote::retry::{Failure, RetryPolicy};

/// The code of a key of `transport` that is bad or missing.
const BAD_KEY: &str = "E780";
const USUAL_RETRIES: u32 = 3;
const MAX_PAGE_BYTES: usize = 64 << 20;

/// A REST source with its keys filled in.
pub struct RestApi {
    source: RestSource,
    /// With the entries of `query`.
    url: Url,
    body: Option<FilledBody>,
    session: Session,
    verifies: bool,
    retry: RetryPolicy,
    /// Counts the page at hand against the memory limit.
    holder: Holder,
}

/// A request's body, before the parameters of a page are added.
enum FilledBody {
    Text(String),
    Array(String),
    /// Each member's name and JSON text.
    Object(Vec<(String, String)>),
}

/// A page that has arrived whole.
struct Page {
    /// Where it came from, after any redirects.
    url: Url,
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl RestApi {
    /// Fills in the keys of the source called `node`, from the environment and its data source.
    pub fn open(source: &RestSource, node: &str, context: &Context<'_>) -> Result<Self> {
        let opened =
            Supplied::of(source, context.options).and_then(|supplied| Self::new(source, supplied, context));
        let api = opened
            .map_err(|error| RunError { message: format!("source `{node}`: {}", error.message), ..error })?;
        if !api.verifies {
            let message = format!(
                "source `{node}`: `verify` is false, so any server can pass for `{}`",
                shown(&api.url)
            );
            context.log.warn_with_code("W760", message);
        }
        Ok(api)
    }

    fn new(source: &RestSource, supplied: Supplied, context: &Context<'_>) -> Result<Self> {
        let (options, waiting, keys) =
            (context.options, source.waiting, &source.request.clone().or(supplied.request));
        let refuse = |message: &str| RunError::config(message).code(BAD_KEY);
        let url = keys.url.as_ref().ok_or_else(|| refuse("neither it nor its data source has a `url`"))?;
        let mut url = parse_url(&filled(url, "url", options)?, "url", BAD_KEY)?;
        let body = match keys.body.as_ref().map(|body| FilledBody::new(body, options)).transpose()? {
            None if source.parameters_in_body => Some(FilledBody::Object(Vec::new())),
            Some(FilledBody::Text(_) | FilledBody::Array(_)) if source.parameters_in_body => {
                return Err(refuse("`pagination.in` is `body`, but `body` is not a map"));
            }
            body => body,
        };
        let ca_file = source.ca_file.as_ref().map(|path| filled(path, "ca_file", options)).transpose()?;
        let ca_file = ca_file.filter(|path| !path.is_empty()).map(|path| options.input_base.join(path));
        let settings = ClientSettings {
            ca_file: ca_file.or_else(|| supplied.settings.path("ca_file")),
            verify: source.verify.unwrap_or(supplied.settings.verifies()),
            timeout: waiting.timeout.unwrap_or(supplied.settings.timeout()),
        };
        let connect_timeout = waiting.connect_timeout.unwrap_or(settings.timeout);
        let client = Client::connecting_within(connect_timeout, &settings, |name| options.environment(name));
        let session = Session::new(client.map_err(|error| error.code(BAD_KEY))?, keys, options, BAD_KEY)?;
        session.query().iter().for_each(|(name, value)| query::set(&mut url, name, value));
        url.set_fragment(None);
        let retries =
            waiting.retries.or(supplied.settings.text("retries").map(|_| supplied.settings.retries()));
        let usual = RetryPolicy::new(retries.unwrap_or(USUAL_RETRIES));
        let retry = RetryPolicy {
            first_pause: waiting.first_pause.unwrap_or(usual.first_pause),
            longest_pause: waiting.longest_pause.unwrap_or(usual.longest_pause),
            max_wait: waiting.max_wait,
            ..usual
        };
        let holder = context.memory.budget().capped_holder(0);
        Ok(Self { source: source.clone(), url, body, session, verifies: settings.verify, retry, holder })
    }

    /// The request for the page at `position`.
    fn call(&self, position: &Position, reading: Reading<'_>) -> Call {
        let mut url = if let Position::Link(link) = position { link.clone() } else { self.url.clone() };
        let mut parameters = position.parameters(&self.source.pagination);
        if !self.source.parameters_in_body {
            parameters
                .drain(..)
                .for_each(|(name, value)| query::set(&mut url, name, &pagination::plain_text(&value)));
        }
        let is_job = self.source.extraction.is_some();
        let mut headers = HeaderMap::new();
        let wanted = match reading.source.format() {
            _ if is_job => "*/*",
            Some(ReadFormat::Xml(_)) => "application/xml, text/xml, */*;q=0.1",
            _ => "application/json, */*;q=0.1",
        };
        headers.insert(ACCEPT, HeaderValue::from_static(wanted));
        // SeaTunnel sends any body as JSON.
        if self.body.as_ref().is_some_and(|body| is_job || !matches!(body, FilledBody::Text(_))) {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        let body = self.body.as_ref().map(|body| body.with(&parameters).into());
        match self.source.method {
            Method::Get => Call { method: http::Method::GET, url, headers, body },
            // Some servers refuse a `POST` that states no length.
            Method::Post => {
                if body.is_none() {
                    headers.insert(http::header::CONTENT_LENGTH, 0.into());
                }
                Call { method: http::Method::POST, url, headers, body }
            }
        }
    }

    /// Asks for page `number` until it has arrived whole.
    async fn fetch(&self, call: &Call, number: u64) -> Result<Page> {
        let action = format!("read page {number} of `{}`", shown(&call.url));
        let refuse = |cause: &str, help: &str| {
            Failure::from(RunError::io(format!("cannot {action}: {cause}")).code("E781").help(help))
        };
        let attempt = || async {
            let Reply { url, response, .. } = self.session.send(call).await?;
            let (head, body) = response.into_parts();
            if !head.status.is_success() {
                let help = match head.status.as_u16() {
                    401 | 403 => "check the credentials that the source sends, and what they may read",
                    _ => "check the URL, the method and the parameters against the API's documentation",
                };
                return Err(refuse(&describe_status(head.status), help));
            }
            let body = body.up_to(MAX_PAGE_BYTES).await?;
            let body = body.ok_or_else(|| refuse("it is larger than 64 MiB", "ask for smaller pages"))?;
            if head.status == StatusCode::ACCEPTED && body.is_empty() {
                let help = "the API has not made the page yet; run again once it has";
                return Err(refuse(&describe_status(head.status), help));
            }
            Ok(Page { url, status: head.status, headers: head.headers, body })
        };
        self.retry.run(&action, attempt).await
    }
}

/// What a source's data source has.
#[derive(Default)]
struct Supplied {
    request: RequestKeys,
    settings: ConnectionSettings,
}

impl Supplied {
    fn of(source: &RestSource, options: &Options) -> Result<Self> {
        let id =
            source.datasource.as_ref().map(|id| filled(id, "metadata_datasource_id", options)).transpose()?;
        let Some(id) = id.filter(|id| !id.is_empty()) else { return Ok(Self::default()) };
        let of_id = |error: RunError| RunError {
            message: format!("the data source `{id}`: {}", error.message),
            ..error
        };
        let found = options.connectors()?.data_source(&id, options).map_err(of_id)?;
        let mut settings = ConnectionSettings::default();
        for (name, value) in found.store_keys {
            settings.add(&name, value, &found.folder).map_err(|error| of_id(error.code(BAD_KEY)))?;
        }
        Ok(Self {
            request: RequestKeys { url: found.url.as_deref().map(Into::into), ..found.request },
            settings,
        })
    }
}

impl Api for RestApi {
    fn read<'a>(&'a self, reading: Reading<'a>) -> Result<Reader<'a>> {
        Ok(Box::new(Pages::open(self, reading)?))
    }
}

impl Debug for RestApi {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.debug_struct("RestApi").field("url", &shown(&self.url)).finish_non_exhaustive()
    }
}

impl FilledBody {
    fn new(body: &Body, options: &Options) -> Result<Self> {
        let piece = |piece: &JsonPiece| match piece {
            JsonPiece::Syntax(text) => Ok(text.clone()),
            JsonPiece::String(text) => {
                filled(text, "body", options).map(|text| Value::from(text).to_string())
            }
        };
        let json = |template: &JsonTemplate| template.0.iter().map(piece).collect::<Result<String>>();
        Ok(match body {
            Body::Text(text) => Self::Text(filled(text, "body", options)?),
            Body::Array(items) => Self::Array(json(items)?),
            Body::Object(members) => Self::Object(
                members
                    .iter()
                    .map(|(name, value)| Ok((name.clone(), json(value)?)))
                    .collect::<Result<_>>()?,
            ),
        })
    }

    /// The text to send. In an object, `parameters` replace the members of their names.
    fn with(&self, parameters: &[(&str, String)]) -> String {
        let members = match self {
            Self::Text(text) | Self::Array(text) => return text.clone(),
            Self::Object(members) => members.iter().map(|(name, value)| (&**name, value)),
        };
        let kept = members.filter(|(name, _)| parameters.iter().all(|(other, _)| other != name));
        let all = kept.chain(parameters.iter().map(|(name, value)| (*name, value)));
        let members: Vec<_> = all.map(|(name, value)| format!("{}:{value}", Value::from(name))).collect();
        format!("{{{}}}", members.join(","))
    }
}
