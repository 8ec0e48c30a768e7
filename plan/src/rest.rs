//! A source that reads the pages of an HTTP API.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::json_path::JsonPath;
use crate::{Deferred, Name};

/// Which requests a REST source makes, and when it stops.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestSource {
    pub request: RequestKeys,
    /// The data source that supplies what `request` leaves out.
    pub datasource: Option<Deferred>,
    pub method: Method,
    pub pagination: Pagination,
    /// Whether the parameters of `pagination` are members of the body, and not of the query.
    pub parameters_in_body: bool,
    pub max_pages: u64,
    pub max_records: Option<u64>,
    pub waiting: Waiting,
    pub ca_file: Option<Deferred>,
    /// Like `retries` and `timeout`, it is left to the data source and then to the default if it is `None`.
    pub verify: Option<bool>,
    /// For a job's source, which makes a line of JSON of each record before the page is decoded.
    pub extraction: Option<Extraction>,
}

/// The keys of a request that may hold secrets. A data source has the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestKeys {
    pub url: Option<Deferred>,
    pub headers: Vec<(String, Deferred)>,
    pub query: Vec<(String, Deferred)>,
    pub body: Option<Body>,
    pub auth: Auth,
}

/// The method of every request for a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    Get,
    Post,
}

/// The body of a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Body {
    /// It is sent as it is.
    Text(Deferred),
    Object(Vec<(String, JsonTemplate)>),
    Array(JsonTemplate),
}

/// JSON text whose strings may have placeholders. It is flat, so that no depth overflows the stack of a decoder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JsonTemplate(pub Vec<JsonPiece>);

/// A part of a [`JsonTemplate`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JsonPiece {
    /// Punctuation, a number, a boolean or null.
    Syntax(String),
    /// The content of a string, which is quoted once it is filled in.
    String(Deferred),
}

impl JsonTemplate {
    /// A number, a boolean or null, by its JSON text.
    pub fn literal(text: impl ToString) -> Self {
        Self(vec![JsonPiece::Syntax(text.to_string())])
    }

    pub fn string(text: Deferred) -> Self {
        Self(vec![JsonPiece::String(text)])
    }

    pub fn array(items: impl IntoIterator<Item = Self>) -> Self {
        Self::joined("[", items, "]")
    }

    pub fn object(members: impl IntoIterator<Item = (String, Self)>) -> Self {
        let member = |(name, value): (String, Self)| {
            Self([Self::string(name.as_str().into()).0, Self::literal(":").0, value.0].concat())
        };
        Self::joined("{", members.into_iter().map(member), "}")
    }

    fn joined(open: &str, parts: impl IntoIterator<Item = Self>, close: &str) -> Self {
        let parts: Vec<_> = parts.into_iter().map(|part| part.0).collect();
        let inside = parts.join(&JsonPiece::Syntax(",".to_owned()));
        Self([Self::literal(open).0, inside, Self::literal(close).0].concat())
    }
}

/// The `auth` map. A data source may complete it, so only a run can tell whether it lacks a key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Auth {
    pub scheme: Option<AuthScheme>,
    /// Its other keys, with their values.
    pub values: Vec<(String, Deferred)>,
}

/// How a request proves who sends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AuthScheme {
    None,
    Bearer,
    Header,
    Basic,
    /// The client-credentials grant.
    OAuth2,
}

impl AuthScheme {
    /// The values of `auth.scheme`, in the order of the variants.
    pub const NAMES: &[&str] = &["none", "bearer", "header", "basic", "oauth2"];

    pub fn named(name: &str) -> Option<Self> {
        [Self::None, Self::Bearer, Self::Header, Self::Basic, Self::OAuth2]
            .into_iter()
            .find(|each| each.name() == name)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// The keys of `auth` that it needs.
    pub fn required(self) -> &'static [&'static str] {
        match self {
            Self::None => &[],
            Self::Bearer => &["token"],
            Self::Header => &["name", "value"],
            Self::Basic => &["user", "password"],
            Self::OAuth2 => &["token_url", "client_id", "client_secret"],
        }
    }

    /// Whether `key` is one of its keys, needed or not.
    pub fn takes(self, key: &str) -> bool {
        self.required().contains(&key) || (self == Self::OAuth2 && key == "scope")
    }
}

impl Auth {
    /// From the entries of an `auth` map, `scheme` among them. The error says what is wrong with that.
    pub fn of(entries: impl IntoIterator<Item = (String, Deferred)>) -> Result<Self, String> {
        let (schemes, values): (Vec<_>, _) = entries.into_iter().partition(|(name, _)| name == "scheme");
        let unknown = || format!("`auth.scheme` must be one of {}", AuthScheme::NAMES.join(", "));
        let scheme =
            schemes.first().map(|(_, name)| AuthScheme::named(&name.to_string()).ok_or_else(unknown));
        Ok(Self { scheme: scheme.transpose()?, values })
    }

    pub fn get(&self, key: &str) -> Option<&Deferred> {
        self.values.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }
}

impl RequestKeys {
    /// These keys, with what they leave out taken from `supplied`.
    pub fn or(self, supplied: Self) -> Self {
        let merged = |mut own: Vec<(String, Deferred)>,
                      mut others: Vec<(String, Deferred)>,
                      same: fn(&str, &str) -> bool| {
            others.retain(|(name, _)| own.iter().all(|(own, _)| !same(own, name)));
            own.append(&mut others);
            own
        };
        let is_other_login =
            self.auth.scheme.zip(supplied.auth.scheme).is_some_and(|(own, other)| own != other);
        let auth = if is_other_login { Auth::default() } else { supplied.auth };
        Self {
            url: self.url.or(supplied.url),
            headers: merged(self.headers, supplied.headers, str::eq_ignore_ascii_case),
            query: merged(self.query, supplied.query, str::eq),
            body: self.body.or(supplied.body),
            auth: Auth {
                scheme: self.auth.scheme.or(auth.scheme),
                values: merged(self.auth.values, auth.values, str::eq),
            },
        }
    }
}

/// How the request for the next page follows from the last one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pagination {
    None,
    Offset { limit: u64, offset_param: String, limit_param: String },
    PageNumber { page_param: String, start: u64, size: Option<(String, u64)>, last: LastPage },
    CursorToken { cursor_param: String, next_token: JsonPath },
    NextUrl(JsonPath),
    LinkHeader,
}

impl Pagination {
    /// Its `strategy` in a pipeline.
    pub fn name(&self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Offset { .. } => "offset",
            Self::PageNumber { .. } => "page_number",
            Self::CursorToken { .. } => "cursor_token",
            Self::NextUrl(_) => "next_url",
            Self::LinkHeader => "link_header",
        }
    }
}

/// Which numbered page is the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LastPage {
    /// The first with fewer records than this.
    ShorterThan(u64),
    /// The one that makes up the total that the pages state here, or else the first empty one.
    StatedTotal(JsonPath),
    /// The one that makes up this total.
    Total(u64),
}

/// How long a source waits for its server, and how often it asks again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    pub retries: Option<u32>,
    /// How long a request may make no progress.
    pub timeout: Option<Duration>,
    /// A limit of its own for making a connection.
    pub connect_timeout: Option<Duration>,
    /// In place of the usual first and longest pause between attempts.
    pub first_pause: Option<Duration>,
    pub longest_pause: Option<Duration>,
    /// The longest `Retry-After` that is waited for.
    pub max_wait: Duration,
}

impl Default for Waiting {
    fn default() -> Self {
        Self {
            retries: None,
            timeout: None,
            connect_timeout: None,
            first_pause: None,
            longest_pause: None,
            max_wait: Duration::from_secs(300),
        }
    }
}

/// How a job's Http source finds the records of a page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extraction {
    /// Whether each line of the page is taken by itself.
    pub by_line: bool,
    pub content: Content,
}

/// What a page, or one of its lines, holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    /// The value of this one column.
    Text(Name),
    Json {
        /// The part that holds the records, if that is not the whole.
        part: Option<JsonPath>,
        /// Where each column's values are within that. If none is listed, it holds the records as objects.
        fields: Vec<(Name, JsonPath)>,
    },
}

/// Whether a header, parameter or key of this name usually holds a credential.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: &[&str] = &[
        "apikey",
        "accesskey",
        "auth",
        "authorization",
        "cookie",
        "functionskey",
        "passwd",
        "password",
        "privatekey",
        "secret",
        "secretkey",
        "signature",
        "subscriptionkey",
        "token",
    ];
    let name = name.replace(['-', '_'], "").to_ascii_lowercase();
    // Other names that end in `key`, such as `sort_key`, are seldom secret.
    ["key", "xkey", "sig"].contains(&&*name) || ENDINGS.iter().any(|ending| name.ends_with(ending))
}
