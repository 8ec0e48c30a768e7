//! Sends a source's requests with its credentials, and follows redirects without giving those to another origin.

use std::fmt::{self, Debug, Formatter};

use bytes::Bytes;
use clinker_columns::error::{Result, RunError};
use clinker_engine::context::Options;
use clinker_plan::rest::RequestKeys;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use url::Url;

use super::login::{Login, header_name, header_value};
use super::{filled, query};
use crate::remote::http::{Client, Request, Response, shown, transient_status};
use crate::remote::retry::Failure;

const MAX_REDIRECTS: usize = 10;

/// One source's way to its server.
pub struct Session {
    client: Client,
    credentials: Credentials,
    login: Login,
}

/// The `headers` and `query` of a source, which only its own origin may see.
#[derive(Clone, Default)]
pub struct Credentials {
    headers: HeaderMap,
    query: Vec<(String, String)>,
}

/// A request, apart from the session's credentials.
#[derive(Clone)]
pub struct Call {
    pub method: Method,
    pub url: Url,
    /// These go wherever the request does. The session's headers replace those of the same names.
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
}

/// The response at the end of any redirects.
pub struct Reply {
    /// Where it came from.
    pub url: Url,
    pub response: Response,
    /// Whether its request had the credentials.
    is_from_home: bool,
}

impl Session {
    /// Fills in the `headers`, `query` and `auth` of `keys`. `code` is for a key that is bad or missing.
    pub fn new(client: Client, keys: &RequestKeys, options: &Options, code: &'static str) -> Result<Self> {
        let mut credentials = Credentials::default();
        for (name, value) in &keys.headers {
            let name = header_name(name, "a key of `headers`", code)?;
            let value =
                header_value(&filled(value, "headers", options)?, &format!("the header `{name}`"), code)?;
            credentials.headers.append(name, value);
        }
        for (name, value) in &keys.query {
            credentials.query.push((name.clone(), filled(value, "query", options)?));
        }
        Ok(Self { client, credentials, login: Login::new(&keys.auth, options, code)? })
    }

    /// The entries of `query`.
    pub fn query(&self) -> &[(String, String)] {
        &self.credentials.query
    }

    /// Makes one attempt at `call`. A status that is worth another is a failure, and any other the caller's to judge.
    pub async fn send(&self, call: &Call) -> Result<Reply, Failure> {
        let (mut reply, sent) = self.send_without(call, None).await?;
        let is_refused = reply.response.status() == StatusCode::UNAUTHORIZED && reply.is_from_home;
        if is_refused && matches!(self.login, Login::OAuth2(_)) {
            (reply, _) = self.send_without(call, sent.as_ref()).await?;
        }
        transient_status(&reply.response).map_or(Ok(reply), Err)
    }

    /// Sends `call` with a token other than `refused`, and also returns the login that it sent.
    async fn send_without(
        &self,
        call: &Call,
        refused: Option<&HeaderValue>,
    ) -> Result<(Reply, Option<HeaderValue>), Failure> {
        let (login, mut credentials) =
            (self.login.header(&self.client, refused).await?, self.credentials.clone());
        if let Some((name, value)) = login.clone() {
            credentials.headers.insert(name, value);
        }
        Ok((follow_redirects(&self.client, call, &credentials).await?, login.map(|(_, value)| value)))
    }
}

impl Debug for Session {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.debug_struct("Session").finish_non_exhaustive()
    }
}

/// Sends `call`, and again wherever it is redirected. Once it has left its origin, it has no `credentials`.
pub async fn follow_redirects(
    client: &Client,
    call: &Call,
    credentials: &Credentials,
) -> Result<Reply, Failure> {
    let (mut next, mut is_from_home) = (call.clone(), true);
    let refuse =
        |cause: &str| RunError::io(format!("`{}` is redirected {cause}", shown(&call.url))).code("E783");
    for _ in 0..=MAX_REDIRECTS {
        let mut request = Request::new(next.method.clone(), next.url.clone());
        (*request.headers_mut(), *request.body_mut()) =
            (next.headers.clone(), next.body.clone().map(Into::into));
        if is_from_home {
            request.headers_mut().extend(credentials.headers.clone());
        }
        let response = client.send(request).await?;
        let status = response.status().as_u16();
        let location = response.headers().get(LOCATION).filter(|_| matches!(status, 301..=303 | 307 | 308));
        let Some(location) = location else { return Ok(Reply { url: next.url, response, is_from_home }) };
        let link = String::from_utf8_lossy(location.as_bytes());
        let mut target = resolve_link(&next.url, &link).map_err(|cause| refuse(&cause))?;
        is_from_home &= target.origin() == call.url.origin();
        if is_from_home {
            query::complete(&mut target, &credentials.query);
        } else if call.method == Method::POST {
            let cause = format!("to another origin, `{}`, where a `POST` is not sent", shown(&target));
            return Err(refuse(&cause).help("if that server is the right one, name it in the source").into());
        }
        // A body may hold credentials too. A `POST` otherwise stays one, as its body says what is asked for.
        if status == 303 || !is_from_home {
            next.headers.remove(CONTENT_TYPE);
            next.body = None;
            if next.method == Method::POST {
                next.headers.remove(CONTENT_LENGTH);
                next.method = Method::GET;
            }
        }
        next.url = target;
    }
    Err(refuse(&format!("more than {MAX_REDIRECTS} times")).into())
}

/// Where a `link` in the response from `base` leads. The error starts with "to" or "from".
pub fn resolve_link(base: &Url, link: &str) -> Result<Url, String> {
    let target = base.join(link).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut target = target.ok_or("to something that is not an HTTP URL")?;
    if (base.scheme(), target.scheme()) == ("https", "http") {
        return Err(format!("from https to plain http, `{}`", shown(&target)));
    }
    // A server does not choose whom we log in as. An HTTP URL can always have a user.
    let user = if target.origin() == base.origin() { base.username() } else { "" };
    let _ = (target.set_username(user), target.set_password(None));
    target.set_fragment(None);
    Ok(target)
}
