//! One bucket or container, and the requests that all three services share.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use clinker_columns::error::RunError;
use http::header::{AUTHORIZATION, CONTENT_LENGTH};
use http::{HeaderValue, Method};
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::azure::{AzureAuthorizer, AzureCredentialProvider};
use object_store::client::{HttpRequest, HttpResponse};
use object_store::gcp::GcpCredentialProvider;
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{Attribute, GetOptions, GetResult, ObjectStore};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::transport::{Fault, Transport};
use crate::remote::ranged::Transfers;
use crate::remote::retry::{Failure, RetryPolicy};

/// The name of the metadata that holds the execution id of the run which wrote an object.
pub const RUN_METADATA: &str = "clinkerrun";

/// What a signature wants escaped.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The library's client of a bucket.
pub trait Objects: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Objects for T {}

/// Whose protocol a bucket speaks, with what signs a request for it. An anonymous one has no credentials.
pub enum Service {
    S3 { credentials: Option<AwsCredentialProvider>, region: String },
    Gcs { credentials: Option<GcpCredentialProvider> },
    Azure { credentials: Option<AzureCredentialProvider>, account: String },
}

/// A bucket, as one connection reaches it.
pub struct Bucket {
    pub objects: Arc<dyn Objects>,
    pub service: Service,
    /// The HTTP URL of the bucket, with no `/` at its end.
    pub url: String,
    pub transport: Transport,
    pub transfers: Transfers,
}

/// One version of an object.
#[derive(Clone, Debug)]
pub struct Object {
    pub len: u64,
    pub modified: DateTime<Utc>,
    /// With its quotes.
    pub etag: Option<String>,
}

/// A request that the library has no call for.
pub struct Call<'a> {
    pub method: Method,
    /// `None` for the bucket itself.
    pub key: Option<&'a str>,
    pub query: &'a [(&'a str, &'a str)],
    pub headers: &'a [(&'a str, &'a str)],
    pub body: &'a [u8],
}

impl<'a> Call<'a> {
    pub fn new(method: Method, key: Option<&'a str>, query: &'a [(&'a str, &'a str)]) -> Self {
        Self { method, key, query, headers: &[], body: &[] }
    }
}

impl Bucket {
    /// Repeats `attempt` while its failure may pass. Any other answer of the store is left to the caller.
    pub async fn retry<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        attempt: impl FnMut() -> F,
    ) -> Result<T, Fault> {
        self.retry_by(self.transfers.policy, attempt).await
    }

    pub async fn retry_by<T, F>(
        &self,
        policy: RetryPolicy,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut backoff = policy.start();
        loop {
            match attempt().await {
                Err(fault) if fault.status().is_none() => {
                    backoff.after(&self.transfers.action, Failure::from(fault)).await?
                }
                done => return done,
            }
        }
    }

    /// Signs `call` and makes one attempt at it.
    pub async fn send(&self, call: &Call<'_>) -> Result<HttpResponse, Fault> {
        let escape = |text| utf8_percent_encode(text, RESERVED);
        let mut url = self.url.clone();
        url.extend(
            call.key.into_iter().flat_map(|key| key.split('/')).map(|part| format!("/{}", escape(part))),
        );
        for (index, (name, value)) in call.query.iter().enumerate() {
            url += &format!("{}{name}={}", if index == 0 { '?' } else { '&' }, escape(value));
        }
        let mut request = http::Request::builder().method(call.method.clone()).uri(url);
        if !call.body.is_empty() {
            request = request.header(CONTENT_LENGTH, call.body.len());
        }
        let request =
            call.headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut request = request.body(call.body.to_owned().into()).map_err(|_| Fault::garbled())?;
        self.sign(&mut request).await?;
        self.transport.send(request).await
    }

    /// Like [`send`](Self::send), but returns the whole body.
    pub async fn send_for_text(&self, call: &Call<'_>) -> Result<String, Fault> {
        let body = self.send(call).await?.into_body().bytes().await?;
        String::from_utf8(body.into()).map_err(|_| Fault::garbled())
    }

    async fn sign(&self, request: &mut HttpRequest) -> Result<(), Fault> {
        let is_signed = match &self.service {
            Service::S3 { credentials: Some(credentials), region } => {
                let credential = credentials.get_credential().await?;
                AwsAuthorizer::new(&credential, "s3", region).try_authorize(request, None).is_ok()
            }
            Service::Gcs { credentials: Some(credentials) } => {
                let bearer =
                    HeaderValue::try_from(format!("Bearer {}", credentials.get_credential().await?.bearer));
                bearer.map(|bearer| request.headers_mut().insert(AUTHORIZATION, bearer)).is_ok()
            }
            Service::Azure { credentials: Some(credentials), account } => {
                let credential = credentials.get_credential().await?;
                AzureAuthorizer::new(&credential, account).try_authorize(request).is_ok()
            }
            // Without a version, Azure answers in the form of 2009.
            Service::Azure { credentials: None, .. } => {
                request.headers_mut().insert("x-ms-version", HeaderValue::from_static("2023-11-03"));
                true
            }
            Service::S3 { .. } | Service::Gcs { .. } => true,
        };
        let unusable =
            || RunError::config("the credential holds a character that no header can").code("E763").into();
        if is_signed { Ok(()) } else { Err(unusable()) }
    }

    /// What has the name `key` now, without its content.
    pub async fn head(&self, key: &str) -> Result<Option<GetResult>, Fault> {
        let (path, options) = (&path_of(key)?, || GetOptions { head: true, ..GetOptions::default() });
        unless_missing(self.retry(|| async move { Ok(self.objects.get_opts(path, options()).await?) }).await)
    }

    /// Whether an object has the name `key`, and if so whether the run `execution_id` wrote it.
    pub async fn is_written_by(&self, key: &str, execution_id: &str) -> Result<Option<bool>, Fault> {
        let is_ours = |found: GetResult| {
            found
                .attributes
                .get(&Attribute::Metadata(RUN_METADATA.into()))
                .is_some_and(|run| run.as_ref() == execution_id)
        };
        Ok(self.head(key).await?.map(is_ours))
    }

    /// Removes an object, or with an `uploadId` in `query` an upload. It succeeds if there is none.
    pub async fn delete(&self, key: &str, query: &[(&str, &str)], policy: RetryPolicy) -> Result<(), Fault> {
        let call = &Call::new(Method::DELETE, Some(key), query);
        unless_missing(self.retry_by(policy, || self.send(call)).await).map(drop)
    }
}

/// `key` in the library's terms. Only a listing can give one that it refuses.
pub fn path_of(key: &str) -> Result<Path, Fault> {
    Path::parse(key).ok().filter(|path| path.as_ref() == key).ok_or_else(|| {
        let error = RunError::config("its key has a control character, or an empty, `.` or `..` component");
        error.code("E761").help("rename the object, or leave it out with `exclude`").into()
    })
}

pub fn unless_missing<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(fault) if fault.is_missing() => Ok(None),
        result => result.map(Some),
    }
}
