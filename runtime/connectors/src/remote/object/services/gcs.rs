//! Google Cloud Storage, by its XML API.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_columns::error::Result;
use http::header::{ACCEPT_ENCODING, RANGE};
use http::uri::Authority;
use http::{HeaderValue, Method, Uri};
use object_store::client::HttpRequest;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};

use super::credentials::{Provider, fixed, of_service};
use super::{Setup, bad_key, no_retries, unusable};
use crate::remote::object::bucket::{Bucket, Service};
use crate::remote::object::transport::{Adjust, Transport};

/// Where gcloud keeps the application default credentials, in its folder of settings.
const DEFAULT_FILE: &str = "application_default_credentials.json";

pub(super) fn bucket(setup: &Setup<'_>) -> Result<(Bucket, String)> {
    let endpoint = setup.endpoint(&[])?.unwrap_or_else(|| "https://storage.googleapis.com".to_owned());
    let credentials = if setup.is_anonymous() { None } else { Some(credentials(setup)?) };
    let objects =
        builder(setup, Transport { adjust: Some(Arc::new(ask_for_stored_bytes)), ..setup.transport.clone() })
            .with_base_url(&endpoint)
            .with_skip_signature(credentials.is_none())
            .with_credentials(
                credentials.clone().unwrap_or_else(|| fixed(GcpCredential { bearer: String::new() })),
            );
    let bucket = Bucket {
        objects: Arc::new(objects.build().map_err(unusable)?),
        service: Service::Gcs { credentials },
        url: format!("{endpoint}/{}", setup.request.url.host),
        transport: setup.transport.clone(),
        transfers: setup.transfers(&endpoint),
    };
    Ok((bucket, endpoint))
}

/// Google unpacks an object with `Content-Encoding: gzip` unless asked not to, and then has neither its size nor ranges.
fn ask_for_stored_bytes(request: &mut HttpRequest) {
    if request.method() == Method::HEAD || request.headers().contains_key(RANGE) {
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    }
}

fn builder(setup: &Setup<'_>, transport: Transport) -> GoogleCloudStorageBuilder {
    GoogleCloudStorageBuilder::new()
        .with_bucket_name(&setup.request.url.host)
        .with_retry(no_retries())
        .with_http_connector(transport)
}

fn credentials(setup: &Setup<'_>) -> Result<Provider<GcpCredential>> {
    if let Some(token) = setup.request.settings.text("token").map(str::trim) {
        HeaderValue::from_str(token).map_err(|_| bad_key("`token` holds a control character"))?;
        return Ok(fixed(GcpCredential { bearer: token.to_owned() }));
    }
    let folder =
        setup.variable("CLOUDSDK_CONFIG").map(PathBuf::from).or_else(|| setup.in_home(".config/gcloud"));
    let usual = folder.map(|folder| folder.join(DEFAULT_FILE));
    let named = setup.request.settings.path("credentials_file");
    let named = named.or_else(|| setup.variable("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from));
    if let Some(file) = named.or_else(|| usual.clone().filter(|file| file.exists())) {
        return of_file(setup, &file);
    }
    let places = [
        "the connection's `token` and `credentials_file`".to_owned(),
        "GOOGLE_APPLICATION_CREDENTIALS".to_owned(),
        format!("`{}`", usual.unwrap_or_else(|| DEFAULT_FILE.into()).display()),
    ];
    if !setup.may_ask_instance() {
        return Err(setup.no_credential(&places, "which is turned off"));
    }
    let store =
        builder(setup, setup.local_transport(metadata_redirect(setup)?)?).build().map_err(unusable)?;
    Ok(setup.of_instance(store.credentials().clone(), &places))
}

fn of_file(setup: &Setup<'_>, file: &Path) -> Result<Provider<GcpCredential>> {
    let refuse = |problem: String| bad_key(format!("the credentials file `{}` {problem}", file.display()));
    std::fs::File::open(file).map_err(|cause| refuse(format!("cannot be read: {cause}")))?;
    let store =
        builder(setup, setup.transport.clone()).with_application_credentials(file.to_string_lossy()).build();
    let store = store
        .map_err(|_| refuse("is not the JSON of a `service_account` or an `authorized_user`".to_owned()))?;
    Ok(of_service(store.credentials().clone(), "Google's token service"))
}

/// Keeps the lookup to the addresses that the environment gives, if it gives any. The library would go on to the
/// usual ones.
fn metadata_redirect(setup: &Setup<'_>) -> Result<Option<Adjust>> {
    let address = |name| {
        let parsed = setup.variable(name)?.parse::<Authority>();
        Some(parsed.map_err(|_| bad_key(format!("the environment variable `{name}` is not `HOST[:PORT]`"))))
    };
    let given = ["GCE_METADATA_HOST", "GCE_METADATA_IP"]
        .into_iter()
        .filter_map(address)
        .collect::<Result<Vec<_>>>()?;
    let Some(first) = given.first().cloned() else { return Ok(None) };
    Ok(Some(Arc::new(move |request| {
        let mut parts = request.uri().clone().into_parts();
        parts.authority =
            parts.authority.filter(|asked| given.contains(asked)).or_else(|| Some(first.clone()));
        *request.uri_mut() = Uri::from_parts(parts).unwrap_or_default();
    })))
}
