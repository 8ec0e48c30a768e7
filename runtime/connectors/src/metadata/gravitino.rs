//! Asks an Apache Gravitino service for a catalog's connection.

use std::time::Duration;

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_engine::database::DataSource;
use clinker_plan::database::without_secrets;
use http::header::ACCEPT;
use http::{HeaderValue, Method};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use crate::remote::http::{Client, ClientSettings, Request};
use crate::remote::retry::Failure;
use crate::remote::runtime::block_on;

const MAX_REPLY_BYTES: usize = 10 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(30);
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn ask(uri: &str, metalake: &str, id: &str, cancellation: &Cancellation) -> Result<DataSource> {
    ask_within(TIME_LIMIT, uri, metalake, id, cancellation)
}

fn ask_within(
    limit: Duration,
    uri: &str,
    metalake: &str,
    id: &str,
    cancellation: &Cancellation,
) -> Result<DataSource> {
    let service = format!("the metadata service at `{}`", without_secrets(uri));
    let [lake, catalog] = [metalake, id].map(|segment| utf8_percent_encode(segment, SEGMENT));
    let url = Url::parse(&format!("{}/api/metalakes/{lake}/catalogs/{catalog}", uri.trim_end_matches('/')));
    let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        RunError::config(format!("{service} has no valid address"))
            .help("start its `uri` with `https://` or `http://`")
    })?;
    let answer = block_on(cancellation, async { tokio::time::timeout(limit, get(url)).await })?;
    let failed = |cause: &dyn std::fmt::Display| RunError::unavailable(format!("{service} {cause}"));
    let body = match answer.map_err(|_| failed(&format_args!("did not answer within {limit:?}")))? {
        Ok((200, body)) => body,
        Ok((404, _)) => {
            return Err(RunError::config(format!(
                "{service} has no such catalog in the metalake `{metalake}`"
            )));
        }
        Ok((status @ 300..400, _)) => {
            return Err(failed(&format_args!(
                "answered with a redirect (status {status}), which is not followed"
            )));
        }
        Ok((status, _)) => return Err(failed(&format_args!("answered with status {status}"))),
        Err(failure) => return Err(failed(&format_args!("cannot be asked: {failure}"))),
    };
    let reply: Value = serde_json::from_slice(&body)
        .map_err(|error| failed(&format_args!("answered with no valid JSON: {error}")))?;
    if reply["code"] != 0 || !reply["catalog"].is_object() {
        return Err(failed(&"answered with something other than `\"code\": 0` and a `catalog`"));
    }
    let property = |name| match &reply["catalog"]["properties"][name] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
        _ => Err(failed(&format_args!("answered with a `{name}` that is not a string"))),
    };
    let password = property("jdbc-password")?;
    Ok(DataSource {
        url: property("jdbc-url")?,
        user: property("jdbc-user")?,
        password_is_masked: password.as_ref().is_some_and(|text| text.chars().all(|each| each == '*')),
        password,
        ..DataSource::default()
    })
}

/// The status and body of the answer. It goes through no proxy, since it holds a password.
async fn get(url: Url) -> Result<(u16, Vec<u8>), Failure> {
    // The caller limits the time of the whole.
    let client =
        Client::new(&ClientSettings { ca_file: None, verify: true, timeout: Duration::MAX }, |_| None)?;
    let mut request = Request::new(Method::GET, url);
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/vnd.gravitino.v1+json"));
    let (head, body) = client.send(request).await?.into_parts();
    let body = body.up_to(MAX_REPLY_BYTES).await?.ok_or_else(|| RunError::io("its answer is too long"))?;
    Ok((head.status.as_u16(), body))
}

#[cfg(test)]
mod tests {
    use clinker_columns::error::Status;

    use super::*;

    #[test]
    fn a_service_that_does_not_answer_is_given_up() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let uri = format!("http://{}", silent.local_addr().unwrap());
        let error = ask_within(Duration::from_millis(50), &uri, "prod", "dw", &Cancellation::default())
            .err()
            .unwrap();
        assert_eq!(error.status, Status::Io);
        assert!(error.message.contains("did not answer within"), "{error}");
    }
}
