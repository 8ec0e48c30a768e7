//! Web servers as sources: the files that `http://` and `https://` URLs name, and the pages of REST APIs.

pub mod files;
mod login;
mod query;
pub mod rest;
mod session;

use clinker_columns::error::{Result, RunError};
use clinker_engine::context::Options;
use clinker_plan::Deferred;
use url::Url;

/// Fills in the placeholders of the value of `key`. The error does not quote `text`, which may hold a secret.
fn filled(text: &Deferred, key: &str, options: &Options) -> Result<String> {
    text.resolve(|name| options.environment(name)).map_err(|name| {
        RunError::config(format!("the environment variable `{name}` in `{key}` is not set"))
            .help("set it before the run starts")
    })
}

/// Parses the value of `key`, which must be an HTTP URL. `code` is for text that is none.
fn parse_url(text: &str, key: &str, code: &'static str) -> Result<Url> {
    let refuse = |cause: &str| RunError::config(format!("`{key}` {cause}"));
    match Url::parse(text) {
        Ok(url) if !matches!(url.scheme(), "http" | "https") => {
            Err(refuse("does not start with `https://` or `http://`").code(code))
        }
        Ok(url) if url.password().is_some() => Err(refuse("holds a password")
            .code("E761")
            .help("give it as `auth: { scheme: basic, user: NAME, password: \"${PASSWORD}\" }`")),
        Ok(url) => Ok(url),
        Err(url::ParseError::EmptyHost) => Err(refuse("has no host").code("E761")),
        Err(cause) => {
            Err(refuse(&format!("is not a URL: {cause}")).code(code).help("write it as `https://HOST/PATH`"))
        }
    }
}
