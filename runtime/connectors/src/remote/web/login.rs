//! The header by which a request proves who sends it: a fixed one, or a token of OAuth 2's client-credentials grant.

use std::time::Duration;

use clinker_columns::error::{Result, RunError};
use clinker_engine::context::Options;
use clinker_plan::rest::{Auth, AuthScheme};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::{Url, form_urlencoded};

use super::session::{Call, Credentials, follow_redirects};
use super::{filled, parse_url};
use crate::remote::http::{Client, Response, basic_login, describe_status, shown, transient_status};
use crate::remote::retry::Failure;

const MAX_TOKEN_REPLY_BYTES: usize = 1 << 20;
/// A token is renewed this long before it expires, or a tenth of its life if that is less.
const EXPIRY_MARGIN: Duration = Duration::from_secs(30);

/// A source's `auth`, with its placeholders filled in.
pub enum Login {
    None,
    Fixed(HeaderName, HeaderValue),
    OAuth2(Box<Grant>),
}

/// What is needed to get a token, and the latest one.
pub struct Grant {
    token_url: Url,
    client_id: String,
    client_secret: String,
    scope: Option<String>,
    token: Mutex<Option<Token>>,
}

struct Token {
    header: HeaderValue,
    renew_at: Option<Instant>,
}

impl Login {
    /// `code` is for a key that is bad or missing.
    pub fn new(auth: &Auth, options: &Options, code: &'static str) -> Result<Self> {
        let scheme = auth.scheme.unwrap_or(AuthScheme::None);
        let refuse = |cause: String| {
            RunError::config(format!("the `auth` scheme `{}` {cause}", scheme.name())).code(code)
        };
        if let Some((key, _)) = auth.values.iter().find(|(key, _)| !scheme.takes(key)) {
            return Err(refuse(format!("takes no `{key}`")));
        }
        let optional =
            |key: &str| auth.get(key).map(|text| filled(text, &format!("auth.{key}"), options)).transpose();
        let given = |key: &str| optional(key)?.ok_or_else(|| refuse(format!("needs `{key}`")));
        let nonempty = |key: &str| {
            Some(given(key)?)
                .filter(|text| !text.is_empty())
                .ok_or_else(|| refuse(format!("has an empty `{key}`")))
        };
        Ok(match scheme {
            AuthScheme::None => Self::None,
            AuthScheme::Bearer => {
                let value = format!("Bearer {}", nonempty("token")?);
                Self::Fixed(AUTHORIZATION, header_value(&value, "`auth.token`", code)?)
            }
            AuthScheme::Header => Self::Fixed(
                header_name(&given("name")?, "`auth.name`", code)?,
                header_value(&nonempty("value")?, "`auth.value`", code)?,
            ),
            // Some APIs take a key as the user, with no password.
            AuthScheme::Basic => match (given("user")?, given("password")?) {
                (user, _) if user.contains(':') => {
                    return Err(refuse("cannot send a `user` that holds `:`".to_owned()));
                }
                (user, password) => {
                    Self::Fixed(AUTHORIZATION, basic_login(user.as_bytes(), password.as_bytes()))
                }
            },
            AuthScheme::OAuth2 => Self::OAuth2(Box::new(Grant {
                token_url: parse_url(&given("token_url")?, "auth.token_url", code)?,
                client_id: nonempty("client_id")?,
                client_secret: nonempty("client_secret")?,
                scope: optional("scope")?.filter(|scope| !scope.is_empty()),
                token: Mutex::default(),
            })),
        })
    }

    /// The header to send. A token is first fetched if there is none, if it has expired, or if it is `refused`.
    pub async fn header(
        &self,
        client: &Client,
        refused: Option<&HeaderValue>,
    ) -> Result<Option<(HeaderName, HeaderValue)>, Failure> {
        let grant = match self {
            Self::None => return Ok(None),
            Self::Fixed(name, value) => return Ok(Some((name.clone(), value.clone()))),
            Self::OAuth2(grant) => grant,
        };
        // Requests that are refused together then share one new token.
        let mut latest = grant.token.lock().await;
        let is_good = |token: &Token| {
            Some(&token.header) != refused && token.renew_at.is_none_or(|at| Instant::now() < at)
        };
        let token = match latest.take().filter(is_good) {
            Some(token) => token,
            None => grant.fetch(client).await?,
        };
        Ok(Some((AUTHORIZATION, latest.insert(token).header.clone())))
    }
}

impl Grant {
    async fn fetch(&self, client: &Client) -> Result<Token, Failure> {
        let service = format!("the token service `{}`", shown(&self.token_url));
        let at_service = |failure| match failure {
            Failure::Transient { cause, retry_after } => {
                Failure::Transient { cause: format!("at {service}, {cause}"), retry_after }
            }
            permanent => permanent,
        };
        let refuse = |cause: &str| RunError::io(format!("{service} gave no token: {cause}")).code("E781");
        let asked = Instant::now();
        // RFC 6749 has every service take the client's secret in a header, but many take it only in the form.
        let mut response = self.ask(client, false).await.map_err(at_service)?;
        if matches!(response.status().as_u16(), 400 | 401 | 403) {
            response = self.ask(client, true).await.map_err(at_service)?;
        }
        transient_status(&response).map_or(Ok(()), |failure| Err(at_service(failure)))?;
        if !response.status().is_success() {
            let help = "check `token_url`, `client_id`, `client_secret` and `scope`";
            return Err(refuse(&describe_status(response.status())).help(help).into());
        }
        let body = response.into_body().up_to(MAX_TOKEN_REPLY_BYTES).await.map_err(at_service)?;
        let reply: Value = body.and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default();
        let token = reply["access_token"].as_str().filter(|token| !token.is_empty());
        let header = token.and_then(|token| secret_value(&format!("Bearer {token}")));
        let seconds = reply["expires_in"].as_f64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
        let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok(Token {
            header: header.ok_or_else(|| refuse("its answer is not JSON with an `access_token`"))?,
            renew_at: life.and_then(|life| asked.checked_add(life - EXPIRY_MARGIN.min(life / 10))),
        })
    }

    async fn ask(&self, client: &Client, secret_in_form: bool) -> Result<Response, Failure> {
        let mut headers = HeaderMap::from_iter([
            (ACCEPT, HeaderValue::from_static("application/json")),
            (CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded")),
        ]);
        let mut fields = vec![("grant_type", "client_credentials")];
        fields.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        if secret_in_form {
            fields.extend([("client_id", &*self.client_id), ("client_secret", &*self.client_secret)]);
        } else {
            let [id, secret] = [&self.client_id, &self.client_secret]
                .map(|text| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>());
            headers.insert(AUTHORIZATION, basic_login(id.as_bytes(), secret.as_bytes()));
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let call =
            Call { method: Method::POST, url: self.token_url.clone(), headers, body: Some(form.into()) };
        Ok(follow_redirects(client, &call, &Credentials::default()).await?.response)
    }
}

/// `what` says where the name stands. The error does not quote it, as a slip may have put a value there.
pub fn header_name(text: &str, what: &str, code: &'static str) -> Result<HeaderName> {
    HeaderName::try_from(text)
        .map_err(|_| RunError::config(format!("{what} is not the name of a header")).code(code))
}

/// `what` says where the value stands.
pub fn header_value(text: &str, what: &str, code: &'static str) -> Result<HeaderValue> {
    secret_value(text).ok_or_else(|| {
        RunError::config(format!(
            "{what} holds a line end or another control character, which no header can carry"
        ))
        .code(code)
        .help("if it comes from a file, remove the file's last line end")
    })
}

fn secret_value(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}
