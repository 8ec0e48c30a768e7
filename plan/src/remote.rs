//! How the store behind a URL is reached: the keys of `connection`, and the values that they take.

use serde::{Deserialize, Serialize};

use crate::Deferred;
use crate::url::Scheme;

/// What a node says about its connection to a remote store. A run resolves it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoreConnection {
    /// Ordered by name. An entry of a map has a dotted name, such as `auth.token` or `headers.Accept`.
    pub keys: Vec<(String, Deferred)>,
    /// The id of the entry that supplies the keys which are not here.
    pub datasource: Option<Deferred>,
}

/// A key that only a job sets. If it is false, an `endpoint` with no scheme is one of plain HTTP.
pub const USES_TLS: &str = "fs.s3a.connection.ssl.enabled";

/// The keys that every scheme takes.
const COMMON: &[&str] = &["retries", "timeout_secs", "verify"];

impl Scheme {
    /// The keys of `connection` that mean something to this kind of store.
    pub fn keys(self) -> impl Iterator<Item = &'static str> + Clone {
        let own: &[&str] = match self {
            Self::S3 => {
                &["endpoint", "region", "path_style", "access_key_id", "secret_access_key", "session_token"]
            }
            Self::Gcs => &["endpoint", "credentials_file", "token"],
            Self::Azure => &["account", "endpoint", "account_key", "sas_token"],
            Self::Sftp => {
                &["user", "password", "key_file", "passphrase", "host_key", "known_hosts", "atomic_replace"]
            }
            Self::Http | Self::Https => &["auth", "headers"],
        };
        let shared: &[&str] = match self {
            Self::S3 | Self::Gcs | Self::Azure => &["anonymous", "ca_file"],
            Self::Http | Self::Https => &["ca_file"],
            Self::Sftp => &[],
        };
        own.iter().chain(shared).chain(COMMON).copied()
    }

    /// Whether it takes the key `name`, which may be dotted.
    pub fn takes(self, name: &str) -> bool {
        self.keys().any(|key| name.split('.').next() == Some(key))
    }
}

/// Whether the value of the key `name` must be kept out of sight.
pub fn is_secret(name: &str) -> bool {
    match name.split_once('.') {
        Some(("auth", key)) => matches!(key, "token" | "value" | "password" | "client_secret"),
        Some(("headers", header)) => {
            let header = header.to_ascii_lowercase();
            ["auth", "cookie", "key", "password", "secret", "token"].iter().any(|word| header.contains(word))
        }
        _ => matches!(
            name,
            "secret_access_key"
                | "session_token"
                | "token"
                | "account_key"
                | "sas_token"
                | "password"
                | "passphrase"
        ),
    }
}

/// The value of a key that is true or false.
pub fn parse_flag(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Checks the value of the key `name`. The error says what it must be, and does not quote it.
pub fn check_value(name: &str, text: &str) -> Result<(), &'static str> {
    let is_name =
        |others: &str| text.chars().all(|each| each.is_ascii_alphanumeric() || others.contains(each));
    let (fits, wanted) = match name {
        "path_style" | "anonymous" | "verify" | "atomic_replace" | USES_TLS => {
            (parse_flag(text).is_some(), "`true` or `false`")
        }
        "retries" => (text.parse::<u32>().is_ok(), "a whole number, 0 or more"),
        "timeout_secs" => (text.parse::<u32>().is_ok_and(|seconds| seconds > 0), "a whole number, 1 or more"),
        "region" => (is_name("-_"), "a name such as `eu-west-2`"),
        "account" => (is_name("-"), "the name of a storage account"),
        "host_key" => {
            let digest = text.strip_prefix("SHA256:").map(|digest| digest.trim_end_matches('='));
            (
                digest.is_some_and(|digest| digest.len() == 43) && is_name("+/=:"),
                "a fingerprint as `ssh-keygen -l` prints it: `SHA256:...`",
            )
        }
        "endpoint" => {
            (is_endpoint(text), "`https://HOST[:PORT]` or `http://HOST[:PORT]`, with no user and no query")
        }
        "auth.scheme" => (
            matches!(text, "none" | "bearer" | "header" | "basic" | "oauth2"),
            "one of `none`, `bearer`, `header`, `basic` and `oauth2`",
        ),
        _ => return Ok(()),
    };
    if fits { Ok(()) } else { Err(wanted) }
}

/// An endpoint without a scheme is one of HTTPS.
fn is_endpoint(text: &str) -> bool {
    let url = if crate::url::is_url(text) { format!("{text}/key") } else { format!("https://{text}/key") };
    let parsed = crate::url::Url::parse(&url, crate::url::Usage::Input);
    matches!(parsed, Some(Ok(url)) if url.scheme.is_http() && url.user.is_none() && !text.contains(['?', '#']))
}
