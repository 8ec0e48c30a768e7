//! Asks an Apache Gravitino service for a catalog's connection.

use std::time::Duration;

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_engine::database::DataSource;
use clinker_plan::database::without_secrets;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::tls;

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
    if !["http://", "https://"].iter().any(|scheme| uri.to_ascii_lowercase().starts_with(scheme)) {
        return Err(RunError::config(format!("{service} has no valid address"))
            .help("start its `uri` with `https://` or `http://`"));
    }
    let [lake, catalog] = [metalake, id].map(|segment| utf8_percent_encode(segment, SEGMENT));
    let url = format!("{}/api/metalakes/{lake}/catalogs/{catalog}", uri.trim_end_matches('/'));
    let answer = cancellation.abandonable(move || Ok(get(&url, limit)));
    cancellation.check()?;
    let failed = |cause: &dyn std::fmt::Display| RunError::io(format!("{service} {cause}"));
    let body = match answer.map_err(ureq::Error::Io).flatten() {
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
        Err(ureq::Error::Timeout(_)) => return Err(failed(&format_args!("did not answer within {limit:?}"))),
        Err(error) => {
            return Err(failed(&format_args!("cannot be asked: {}", without_secrets(&error.to_string()))));
        }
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

fn get(url: &str, limit: Duration) -> Result<(u16, Vec<u8>), ureq::Error> {
    let roots: Vec<_> =
        tls::system_roots().iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(tls::provider())
        .root_certs(RootCerts::new_with_certs(&roots));
    let config = Agent::config_builder()
        .timeout_global(Some(limit))
        .max_redirects(0)
        .proxy(None)
        .http_status_as_error(false)
        .tls_config(tls.build());
    let mut response =
        config.build().new_agent().get(url).header("Accept", "application/vnd.gravitino.v1+json").call()?;
    Ok((response.status().as_u16(), response.body_mut().read_to_vec()?))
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
