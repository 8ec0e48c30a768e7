//! Reads and writes the small objects of a state, on conditions.

use std::io;
use std::time::Duration;

use chrono::DateTime;
use clinker_engine::context::connectors::remote::{Condition, Documents, Revision, StoredDocument};
use http::header::{DATE, ETAG, LAST_MODIFIED};
use http::{HeaderMap, Method};

use super::bucket::{Call, RUN_METADATA, Service, unless_missing};
use super::transport::Fault;
use super::upload::Uploads;

const GENERATION_MATCH: &str = "x-goog-if-generation-match";

impl Documents for Uploads {
    fn load(&self, key: &str) -> io::Result<Option<StoredDocument>> {
        self.finish(self.get(key)).map(|found| found.map(|(document, _)| document)).map_err(Fault::into_io)
    }

    fn age(&self, key: &str) -> io::Result<Option<Duration>> {
        self.finish(self.get(key)).map(|found| found.map(|(_, age)| age)).map_err(Fault::into_io)
    }

    fn store(&self, key: &str, bytes: &[u8], condition: Condition<'_>) -> io::Result<Option<Revision>> {
        self.finish(self.put_if(key, bytes, condition)).map_err(Fault::into_io)
    }
}

impl Uploads {
    /// An object and its age.
    async fn get(&self, key: &str) -> Result<Option<(StoredDocument, Duration)>, Fault> {
        let call = &Call::new(Method::GET, Some(key), &[]);
        let get = || async move {
            let (head, body) = self.bucket.send(call).await?.into_parts();
            let time = |name| DateTime::parse_from_rfc2822(head.headers.get(name)?.to_str().ok()?).ok();
            let age = time(DATE).zip(time(LAST_MODIFIED)).and_then(|(now, then)| (now - then).to_std().ok());
            let document =
                StoredDocument { bytes: body.bytes().await?.into(), revision: self.revision(&head.headers)? };
            Ok((document, age.unwrap_or_default()))
        };
        unless_missing(self.bucket.retry(get).await)
    }

    async fn put_if(
        &self,
        key: &str,
        bytes: &[u8],
        condition: Condition<'_>,
    ) -> Result<Option<Revision>, Fault> {
        let refusal = match self.put(key, bytes, condition).await {
            Err(fault) if matches!(fault.status(), Some(409 | 412 | 501)) || fault.is_missing() => fault,
            stored => return stored.map(Some),
        };
        let found = self.get(key).await?.map(|(document, _)| document);
        match found {
            // An attempt that got no answer has done it.
            Some(found) if found.bytes == bytes => Ok(Some(found.revision)),
            found
                if refusal.status() == Some(501)
                    && condition.holds(found.as_ref().map(|found| &found.revision)) =>
            {
                self.warn_of_no_conditions();
                self.put(key, bytes, Condition::Any).await.map(Some)
            }
            _ if condition == Condition::Any => Err(refusal),
            _ => Ok(None),
        }
    }

    async fn put(&self, key: &str, body: &[u8], condition: Condition<'_>) -> Result<Revision, Fault> {
        let service = &self.bucket.service;
        let condition = match (condition, service) {
            (Condition::Any, _) => None,
            (Condition::Absent, Service::Gcs { .. }) => Some((GENERATION_MATCH, "0")),
            (Condition::Is(Revision(generation)), Service::Gcs { .. }) => {
                Some((GENERATION_MATCH, &**generation))
            }
            (Condition::Absent, _) => Some(("if-none-match", "*")),
            (Condition::Is(Revision(etag)), _) => Some(("if-match", &**etag)),
        };
        let (vendor, kind) = match service {
            Service::S3 { .. } => ("amz", None),
            Service::Gcs { .. } => ("goog", None),
            Service::Azure { .. } => ("ms", Some(("x-ms-blob-type", "BlockBlob"))),
        };
        let metadata = format!("x-{vendor}-meta-{RUN_METADATA}");
        let headers =
            &Vec::from_iter(condition.into_iter().chain(kind).chain([(&*metadata, &*self.execution_id)]));
        let call = &Call { headers, body, ..Call::new(Method::PUT, Some(key), &[]) };
        self.revision(self.bucket.retry(|| self.bucket.send(call)).await?.headers())
    }

    /// Google's conditions on a write take a generation, and the others' an ETag.
    fn revision(&self, headers: &HeaderMap) -> Result<Revision, Fault> {
        let name =
            if let Service::Gcs { .. } = self.bucket.service { "x-goog-generation" } else { ETAG.as_str() };
        headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .map(|text| Revision(text.to_owned()))
            .ok_or_else(Fault::garbled)
    }
}
