//! Carries `object_store`'s requests over our own HTTP client.
//!
//! Every status but a success comes back as a [`Fault`] inside the library's error. So retries are ours, and the
//! library's messages, which quote URLs and bodies, are never shown.

use std::error::Error;
use std::fmt::{self, Debug, Display, Formatter};
use std::sync::Arc;
use std::{io, iter};

use async_trait::async_trait;
use clinker_columns::error::RunError;
use http::header::CONTENT_LENGTH;
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService,
};

use super::xml;
use crate::remote::http::{Client, Request, describe_status, transient_status};
use crate::remote::retry::Failure;

/// More than any store's account of an error.
const ERROR_BODY_BYTES: usize = 64 << 10;

/// The stores' error codes that a message may name, with what they mean. Any other text of a body stays unseen.
const KNOWN_CODES: &[(&[&str], &str)] = &[
    (&["NoSuchBucket", "ContainerNotFound"], "check the name of the bucket or container, and the `endpoint`"),
    (
        &[
            "InvalidAccessKeyId",
            "SignatureDoesNotMatch",
            "InvalidToken",
            "ExpiredToken",
            "AuthenticationFailed",
            "InvalidAuthenticationInfo",
        ],
        "check the credential: it is unknown, mistyped or out of date",
    ),
    (
        &["PermanentRedirect", "TemporaryRedirect", "AuthorizationHeaderMalformed"],
        "set `region` to the bucket's own",
    ),
    (&["RequestTimeTooSkewed"], "set this machine's clock"),
    (
        &["AccessDenied", "AuthorizationFailure", "AuthorizationPermissionMismatch"],
        "check the credential, and what it is allowed to do there",
    ),
];

/// Why one request failed.
#[derive(Clone, Debug)]
pub enum Fault {
    /// The store answered with an error. `code` is its own name for that, if it gave one.
    Status {
        status: StatusCode,
        code: String,
        transient: Option<Failure>,
    },
    Other(Failure),
}

impl Fault {
    /// The status of an answer that another attempt would get too.
    pub fn status(&self) -> Option<u16> {
        if let Self::Status { status, transient: None, .. } = self { Some(status.as_u16()) } else { None }
    }

    pub fn has_code(&self, codes: &[&str]) -> bool {
        matches!(self, Self::Status { code, .. } if codes.contains(&code.as_str()))
    }

    /// Whether the bucket is there, but not the object or upload.
    pub fn is_missing(&self) -> bool {
        self.status() == Some(404) && !self.has_code(KNOWN_CODES[0].0)
    }

    /// Whether the store may have done what it was asked all the same.
    pub fn is_ambiguous(&self) -> bool {
        match self {
            Self::Status { status, .. } => matches!(status.as_u16(), 500 | 502 | 504),
            Self::Other(failure) => matches!(failure, Failure::Transient { .. }),
        }
    }

    /// An answer that a store of this kind would not give.
    pub fn garbled() -> Self {
        RunError::io("the server's answer is not that of an object store")
            .code("E765")
            .help("check the `endpoint`")
            .into()
    }

    pub fn into_io(self) -> io::Error {
        let kind = match self.status() {
            _ if self.is_missing() => io::ErrorKind::NotFound,
            Some(403) => io::ErrorKind::PermissionDenied,
            _ => io::ErrorKind::Other,
        };
        self.into_error().into_io(kind)
    }

    pub fn into_error(self) -> RunError {
        Failure::from(self).into_error()
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let (status, code) = match fault {
            Fault::Other(failure) | Fault::Status { transient: Some(failure), .. } => return failure,
            Fault::Status { status, code, .. } => (describe_status(status), code),
        };
        let error = match KNOWN_CODES.iter().find(|(codes, _)| codes.contains(&code.as_str())) {
            Some((_, help)) => RunError::io(format!("{status} ({code})")).help(*help),
            None => RunError::io(status)
                .help("check the credential and its permissions, the bucket's name and its `region`"),
        };
        error.code("E765").into()
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}

impl From<RunError> for Fault {
    fn from(error: RunError) -> Self {
        Self::Other(error.into())
    }
}

impl From<object_store::Error> for Fault {
    fn from(error: object_store::Error) -> Self {
        Self::within(&error).unwrap_or_else(Self::garbled)
    }
}

impl From<HttpError> for Fault {
    fn from(error: HttpError) -> Self {
        Self::within(&error).unwrap_or_else(Self::garbled)
    }
}

impl Fault {
    /// The fault that caused an error of the library, if one did.
    pub fn within(error: &(dyn Error + 'static)) -> Option<Self> {
        iter::successors(Some(error), |&cause| cause.source()).find_map(|cause| cause.downcast_ref()).cloned()
    }
}

impl Display for Fault {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(&Failure::from(self.clone()), out)
    }
}

impl Error for Fault {}

/// Changes a request before it is sent.
pub type Adjust = Arc<dyn Fn(&mut HttpRequest) + Send + Sync>;

/// An HTTP client in the library's terms.
#[derive(Clone)]
pub struct Transport {
    pub client: Client,
    pub adjust: Option<Adjust>,
}

impl Transport {
    /// Makes one attempt.
    pub async fn send(&self, mut request: HttpRequest) -> Result<HttpResponse, Fault> {
        self.adjust.iter().for_each(|adjust| adjust(&mut request));
        let (head, body) = request.into_parts();
        let mut request =
            Request::new(head.method, head.uri.to_string().parse().map_err(|_| Fault::garbled())?);
        *request.headers_mut() = head.headers;
        if matches!(*request.method(), Method::PUT | Method::POST) {
            request.headers_mut().insert(CONTENT_LENGTH, body.content_length().into());
            // The body's own `is_empty` says the opposite for a payload.
            *request.body_mut() = (body.content_length() > 0).then(|| reqwest::Body::wrap(body));
        }
        let response = self.client.send(request).await?;
        let (status, transient) = (response.status(), transient_status(&response));
        if status.is_success() {
            let wrap = |failure| HttpError::new(HttpErrorKind::Unknown, Fault::Other(failure));
            return Ok(response.map(|body| HttpResponseBody::new(body.map_err(wrap))));
        }
        // Azure gives the code of a HEAD request's error too.
        let named =
            response.headers().get("x-ms-error-code").and_then(|code| code.to_str().ok()).map(str::to_owned);
        let body = response.into_body().up_to(ERROR_BODY_BYTES).await.ok().flatten().unwrap_or_default();
        let code = named.or_else(|| xml::text(&String::from_utf8_lossy(&body), "Code")).unwrap_or_default();
        // S3 says with a 400 that a body took too long.
        let stalled = (code == "RequestTimeout")
            .then(|| Failure::transient(describe_status(StatusCode::REQUEST_TIMEOUT)));
        Err(Fault::Status { status, code, transient: transient.or(stalled) })
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.send(request).await.map_err(|fault| HttpError::new(HttpErrorKind::Unknown, fault))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

impl Debug for Transport {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.debug_struct("Transport").finish_non_exhaustive()
    }
}
