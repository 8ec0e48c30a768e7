//! The requests for one file of a web server, and what the heads of their responses say.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use clinker_columns::error::RunError;
use clinker_formats::store::FileVersion;
use http::header::{
    ACCEPT_ENCODING, ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, ETAG, IF_MATCH, LAST_MODIFIED, RANGE,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use url::Url;

use crate::remote::http::{Response, ResponseBody, describe_status, parse_date};
use crate::remote::ranged::{RangeSource, Sink, Transfers, changed};
use crate::remote::retry::Failure;
use crate::remote::web::session::{Call, Session};

/// A file's URL, and the means to ask for it.
#[derive(Clone)]
pub struct Resource {
    pub session: Arc<Session>,
    pub url: Url,
    pub transfers: Transfers,
    pub spill_dir: PathBuf,
}

/// One version of a file whose server gives ranges.
#[derive(Clone)]
pub struct PinnedResource {
    resource: Resource,
    version: Description,
    etag: String,
}

/// What a response says of its file.
#[derive(Clone, Debug)]
pub struct Description {
    /// That of the whole file.
    pub len: Option<u64>,
    pub etag: Option<String>,
    pub modified: Option<SystemTime>,
    pub has_ranges: bool,
    /// Where in the file the body starts.
    pub start: Option<u64>,
}

impl Resource {
    /// Makes one attempt, with these further headers, whose values are ASCII.
    pub async fn send(&self, method: Method, further: &[(HeaderName, &str)]) -> Result<Response, Failure> {
        // Sizes and ranges are then those of the file as it is stored.
        let mut headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("identity"))]);
        headers
            .extend(further.iter().map(|(name, value)| (name.clone(), value.parse().expect("it is ASCII"))));
        Ok(self.session.send(&Call { method, url: self.url.clone(), headers, body: None }).await?.response)
    }

    /// The version that is `described`, if it can be read in ranges.
    pub fn pinned(&self, described: &Description) -> Option<PinnedResource> {
        // `If-Match` never holds for a weak ETag.
        let etag = described.etag.clone().filter(|etag| etag.starts_with('"'))?;
        (described.has_ranges && described.len.is_some()).then(|| PinnedResource {
            resource: self.clone(),
            version: described.clone(),
            etag,
        })
    }
}

impl RangeSource for PinnedResource {
    async fn fetch(&self, mut range: Range<u64>, sink: &mut Sink) -> Result<(), Failure> {
        // A server may give less than it is asked for.
        while !range.is_empty() {
            let wanted = format!("bytes={}-{}", range.start, range.end - 1);
            let response =
                self.resource.send(Method::GET, &[(RANGE, &wanted), (IF_MATCH, &self.etag)]).await?;
            let (described, asked) = (Description::of(&response), range.start);
            let mut body = self.version.body_of_same(response)?;
            // One that ignores the range gives the whole file.
            let mut at = described.start.filter(|&start| start <= range.start).ok_or_else(unasked_range)?;
            while let Some(chunk) = body.chunk().await? {
                let within = |offset: u64| offset.saturating_sub(at).min(chunk.len() as u64) as usize;
                let part = chunk.slice(within(range.start)..within(range.end));
                at += chunk.len() as u64;
                range.start += part.len() as u64;
                if !part.is_empty() {
                    sink.push(part).await?;
                }
                if at > range.end {
                    break;
                }
            }
            if range.start == asked {
                return Err(Failure::transient("the response was cut short"));
            }
        }
        Ok(())
    }
}

impl Description {
    pub fn of(response: &Response) -> Self {
        let text = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let is_partial = response.status() == StatusCode::PARTIAL_CONTENT;
        let (start, len) =
            match text(CONTENT_RANGE).and_then(|range| range.strip_prefix("bytes ")?.split_once('/')) {
                Some((part, len)) if is_partial => (part.split('-').next(), Some(len)),
                _ if response.status() == StatusCode::OK => (Some("0"), text(CONTENT_LENGTH)),
                _ => (None, None),
            };
        Self {
            len: len.and_then(|len| len.parse().ok()),
            etag: text(ETAG).map(str::to_owned),
            modified: text(LAST_MODIFIED).and_then(parse_date).map(Into::into),
            has_ranges: is_partial
                || text(ACCEPT_RANGES).is_some_and(|units| units.eq_ignore_ascii_case("bytes")),
            start: start.and_then(|start| start.parse().ok()),
        }
    }

    /// Whether it has anything by which a later run could tell that the file has changed.
    pub fn has_validator(&self) -> bool {
        self.etag.is_some() || self.modified.is_some()
    }

    pub fn version(&self) -> FileVersion {
        FileVersion { len: self.len.unwrap_or(0), modified: self.modified }
    }

    /// The body of `response`, unless its head shows that the file is no longer this version. A server may ignore
    /// `If-Match`, and may give the time of the request as that of the last change.
    pub fn body_of_same(&self, response: Response) -> Result<ResponseBody, Failure> {
        let (now, status) = (Self::of(&response), response.status());
        let is_other = self.len.zip(now.len).is_some_and(|(then, now)| then != now)
            || self.etag.as_ref().zip(now.etag).is_some_and(|(then, now)| *then != now);
        match status {
            StatusCode::OK | StatusCode::PARTIAL_CONTENT if is_other => Err(changed().into()),
            StatusCode::OK | StatusCode::PARTIAL_CONTENT => Ok(response.into_body()),
            StatusCode::PRECONDITION_FAILED | StatusCode::RANGE_NOT_SATISFIABLE => Err(changed().into()),
            _ if is_missing(&response) => Err(changed().into()),
            _ => Err(refusal(status)),
        }
    }
}

pub fn is_missing(response: &Response) -> bool {
    matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::GONE)
}

/// The body of a response that must hold the whole file.
pub fn whole_body(response: Response) -> Result<ResponseBody, Failure> {
    match response.status() {
        StatusCode::OK | StatusCode::NON_AUTHORITATIVE_INFORMATION | StatusCode::NO_CONTENT => {
            Ok(response.into_body())
        }
        status => Err(refusal(status)),
    }
}

fn refusal(status: StatusCode) -> Failure {
    let error = RunError::io(describe_status(status));
    Failure::from(match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => error
            .code("E765")
            .help("check `auth` and `headers` in `connection`, and that a signed URL has not expired"),
        _ => error.code("E781"),
    })
}

fn unasked_range() -> RunError {
    RunError::io("the server sent another range than it was asked for").code("E781")
}
