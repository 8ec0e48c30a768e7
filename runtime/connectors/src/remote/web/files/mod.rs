//! The files of a web server, as a store that can only read them by name.
//!
//! A file is examined once. If its server gives ranges and a strong ETag, it is read as an object is; any other is read
//! [in one request](whole).

mod resource;
mod whole;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_engine::context::connectors::remote::{RemoteStore, StoreRequest};
use clinker_formats::store::{FileKind, FileVersion, Metadata, OpenFile, Store};
use clinker_plan::rest::{Auth, RequestKeys};
use foldhash::HashMap;
use http::{Method, StatusCode};
use url::Url;

use self::resource::{Description, PinnedResource, Resource};
use self::whole::{Download, StreamedFile};
use super::parse_url;
use super::session::Session;
use crate::remote::http::{Client, ClientSettings};
use crate::remote::ranged::{RangedFile, Transfers, etag_digest};
use crate::remote::retry::Failure;
use crate::remote::runtime::block_on;

/// The code of a key of `connection` that is bad or missing.
const BAD_KEY: &str = "E763";

/// One origin, with the user and the query that all its URLs have.
pub struct WebStore {
    root: Url,
    session: Arc<Session>,
    transfers: Transfers,
    spill_dir: PathBuf,
    /// By key. A run reads the version that it first finds.
    found: Mutex<HashMap<PathBuf, FoundFile>>,
}

#[derive(Clone)]
struct FoundFile {
    metadata: Metadata,
    content: Content,
}

#[derive(Clone)]
enum Content {
    /// Each opening has buffers of its own.
    Ranged(Box<PinnedResource>),
    Whole(Arc<dyn OpenFile>),
}

impl WebStore {
    pub fn new(request: &StoreRequest<'_>) -> Result<Self> {
        let StoreRequest { url, settings, options, .. } = *request;
        let mut root = parse_url(&url.origin(), "path", "E761")?;
        root.set_username(url.user.as_deref().unwrap_or_default()).expect("an HTTP URL can have a user");
        root.set_query(url.query.as_deref());
        let trust = ClientSettings {
            ca_file: settings.path("ca_file"),
            verify: settings.verifies(),
            timeout: settings.timeout(),
        };
        let client =
            Client::new(&trust, |name| options.environment(name)).map_err(|error| error.code(BAD_KEY))?;
        let entries = |map| settings.entries(map).map(|(name, value)| (name.to_owned(), value.into()));
        let keys = RequestKeys {
            headers: entries("headers").collect(),
            auth: Auth::of(entries("auth")).map_err(|cause| RunError::config(cause).code(BAD_KEY))?,
            ..RequestKeys::default()
        };
        Ok(Self {
            root,
            session: Session::new(client, &keys, options, BAD_KEY)?.into(),
            transfers: Transfers::new(request, &url.origin()),
            spill_dir: options.spill_folder().map_or_else(std::env::temp_dir, Path::to_path_buf),
            found: Mutex::default(),
        })
    }

    fn find(&self, key: &Path) -> io::Result<FoundFile> {
        if let Some(found) = lock(&self.found).get(key) {
            return Ok(found.clone());
        }
        let mut url = self.root.clone();
        url.set_path(&format!("/{}", key.to_string_lossy()));
        let resource = Resource {
            session: self.session.clone(),
            url,
            transfers: self.transfers.clone(),
            spill_dir: self.spill_dir.clone(),
        };
        let Transfers { cancellation, policy, action, .. } = &self.transfers;
        let found = block_on(cancellation, policy.run(action, || examine(&resource))).flatten();
        let found = found.map_err(|error| error.into_io(ErrorKind::Other))?.ok_or(ErrorKind::NotFound)?;
        Ok(lock(&self.found).entry(key.to_owned()).or_insert(found).clone())
    }
}

/// Finds out how `resource` can be read. `None` if there is no such file.
async fn examine(resource: &Resource) -> Result<Option<FoundFile>, Failure> {
    let head = resource.send(Method::HEAD, &[]).await?;
    let described = Description::of(&head);
    // A file that says nothing of its version is made anew for each request, for all that we know.
    if head.status() == StatusCode::OK
        && described.len.is_some_and(|len| len > 0)
        && described.has_validator()
    {
        let content = match resource.pinned(&described) {
            Some(pinned) => Content::Ranged(Box::new(pinned)),
            None => Content::Whole(StreamedFile::open(resource.clone(), described.clone())),
        };
        return Ok(Some(FoundFile::new(&described, content)));
    }
    // Many a server, and every signed URL, takes no `HEAD`.
    let mut response = resource.send(Method::GET, &[(http::header::RANGE, "bytes=0-0")]).await?;
    if matches!(response.status(), StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE) {
        let described = Description::of(&response);
        if let Some(pinned) = resource.pinned(&described) {
            return Ok(Some(FoundFile::new(&described, Content::Ranged(Box::new(pinned)))));
        }
        response = resource.send(Method::GET, &[]).await?;
    }
    if resource::is_missing(&response) {
        return Ok(None);
    }
    let described = Description::of(&response);
    let Download { file, len, digest } =
        Download::of(resource::whole_body(response)?, &resource.spill_dir).await?;
    let etag = described.etag.clone().or(Some(digest.to_string()));
    Ok(Some(FoundFile::new(&Description { len: Some(len), etag, ..described }, Content::Whole(file))))
}

impl FoundFile {
    fn new(described: &Description, content: Content) -> Self {
        let FileVersion { len, modified } = described.version();
        let etag = described.etag.as_deref().map(etag_digest);
        Self { metadata: Metadata { kind: FileKind::Regular, len, modified, created: None, etag }, content }
    }
}

impl Store for WebStore {
    fn stat(&self, key: &Path) -> io::Result<Metadata> {
        self.find(key).map(|found| found.metadata)
    }

    fn list(&self, _: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
        Err(io::Error::new(ErrorKind::Unsupported, "a web server lists no folders"))
    }

    fn read_link(&self, _: &Path) -> Option<PathBuf> {
        None
    }

    fn open(&self, key: &Path) -> io::Result<Option<Arc<dyn OpenFile>>> {
        let FoundFile { metadata: Metadata { len, modified, .. }, content } = self.find(key)?;
        Ok(Some(match content {
            Content::Ranged(pinned) => {
                RangedFile::open(*pinned, FileVersion { len, modified }, &self.transfers)
            }
            Content::Whole(file) => file,
        }))
    }

    fn open_stream(&self, key: &Path, _: &Cancellation) -> io::Result<Box<dyn Read + Send>> {
        self.open(key)?.ok_or(ErrorKind::NotFound)?.read_from(0)
    }
}

impl RemoteStore for WebStore {
    fn endpoint(&self) -> String {
        self.root.origin().ascii_serialization()
    }
}

impl std::fmt::Debug for WebStore {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("WebStore").field(&self.endpoint()).finish()
    }
}
