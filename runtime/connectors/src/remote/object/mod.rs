//! S3, Google Cloud Storage and Azure Blob Storage.
//!
//! `services` sets up a `Bucket` with its credentials. The rest is the same for all three, but for how an upload ends.

mod bucket;
mod completion;
mod documents;
mod listing;
mod services;
mod transport;
mod upload;
mod xml;

use std::ffi::OsString;
use std::fmt::{self, Debug, Formatter};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::Result;
use clinker_columns::sync::lock;
use clinker_engine::context::connectors::remote::{Documents, RemoteStore, StoreRequest, Upload, Uploader};
use clinker_formats::store::{FileKind, FileVersion, Listing, Metadata, OpenFile, Store};
use foldhash::HashMap;
use futures_util::StreamExt;
use object_store::GetOptions;

use self::bucket::{Bucket, Object, path_of};
use self::transport::Fault;
use self::upload::{ObjectUpload, Uploads};
use super::ranged::{FilesAhead, RangeSource, RangedFile, Sink, changed, etag_digest};
use super::retry::Failure;
use super::runtime::block_on;

/// A bucket as a store of files, whose folders are the prefixes of its keys.
pub struct BucketStore {
    bucket: Arc<Bucket>,
    endpoint: String,
    /// Each object as the run first found it. It reads no other version.
    found: Mutex<HashMap<String, Object>>,
    ahead: FilesAhead,
    uploads: Arc<Uploads>,
    /// Set once the store has accepted the credential.
    is_accessible: OnceLock<()>,
}

impl BucketStore {
    pub fn open(request: &StoreRequest<'_>) -> Result<Arc<dyn RemoteStore>> {
        let (bucket, endpoint) = services::bucket(request)?;
        let bucket = Arc::new(bucket);
        let uploads = Arc::new(Uploads::new(bucket.clone(), request));
        Ok(Arc::new(Self {
            ahead: FilesAhead::new(&bucket.transfers),
            bucket,
            endpoint,
            found: Mutex::default(),
            uploads,
            is_accessible: OnceLock::new(),
        }))
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> io::Result<T> {
        block_on(&self.bucket.transfers.cancellation, work)
            .map_err(Fault::from)
            .flatten()
            .map_err(Fault::into_io)
    }

    /// The version of `key` that the run reads, which is `object` unless it has found one before.
    fn pin(&self, key: &str, object: Object) -> Object {
        lock(&self.found).entry(key.to_owned()).or_insert(object).clone()
    }

    fn source(&self, key: &str) -> io::Result<(ObjectVersion, FileVersion)> {
        let object = self.find(key)?.ok_or(io::ErrorKind::NotFound)?;
        let version = FileVersion { len: object.len, modified: Some(object.modified.into()) };
        Ok((
            ObjectVersion {
                bucket: self.bucket.clone(),
                path: path_of(key).map_err(Fault::into_io)?,
                object,
            },
            version,
        ))
    }

    fn find(&self, key: &str) -> io::Result<Option<Object>> {
        if let Some(object) = lock(&self.found).get(key) {
            return Ok(Some(object.clone()));
        }
        let found = self.wait(self.bucket.head(key))?;
        // An Azure account with a hierarchical namespace answers for its folders too.
        let is_folder = object_store::Attribute::Metadata("hdi_isfolder".into());
        let meta = found.filter(|found| found.attributes.get(&is_folder).is_none()).map(|found| found.meta);
        Ok(meta.map(|meta| {
            self.pin(key, Object { len: meta.size, modified: meta.last_modified, etag: meta.e_tag })
        }))
    }
}

impl Object {
    fn metadata(&self) -> Metadata {
        let (modified, etag) = (Some(self.modified.into()), self.etag.as_deref().map(etag_digest));
        Metadata { kind: FileKind::Regular, len: self.len, modified, created: None, etag }
    }
}

/// What the keys in `folder` start with.
fn prefix_of(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}

impl Store for BucketStore {
    fn stat(&self, path: &Path) -> io::Result<Metadata> {
        let key = &*path.to_string_lossy();
        if !key.is_empty()
            && let Some(object) = self.find(key)?
        {
            return Ok(object.metadata());
        }
        // Only a listing tells a missing bucket from a missing key. A reader need not be allowed to list.
        let is_folder = self.wait(async {
            match self.bucket.has_prefix(&prefix_of(key)).await {
                Err(fault) if matches!(fault.status(), Some(401 | 403)) && !key.is_empty() => Ok(false),
                found => found.map(|found| found || key.is_empty()),
            }
        })?;
        let folder = Metadata { kind: FileKind::Folder, len: 0, modified: None, created: None, etag: None };
        is_folder.then_some(folder).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
        let prefix = prefix_of(&folder.to_string_lossy());
        let page = self.wait(self.bucket.list(&prefix, false))?;
        let files = page.objects.into_iter().filter(|(key, _)| !key.ends_with('/')).map(|(key, object)| {
            self.pin(&key, object);
            (key, FileKind::Regular)
        });
        let entries = files.chain(page.prefixes.into_iter().map(|prefix| (prefix, FileKind::Folder)));
        let named = |(key, kind): (String, FileKind)| {
            let name = key.strip_prefix(&prefix)?.trim_end_matches('/');
            (!matches!(name, "" | "." | "..")).then(|| (name.into(), kind))
        };
        Ok(entries.filter_map(named).collect())
    }

    fn list_prefix(&self, prefix: &str, recursive: bool) -> io::Result<Option<Listing>> {
        let objects = self.wait(self.bucket.list(prefix, recursive))?.objects.into_iter();
        let describe = |(key, object): (String, Object)| {
            let metadata = self.pin(&key, object).metadata();
            (key, metadata)
        };
        Ok(Some(objects.filter(|(key, _)| !key.ends_with('/')).map(describe).collect()))
    }

    fn read_link(&self, _: &Path) -> Option<PathBuf> {
        None
    }

    fn will_open(&self, path: &Path) {
        let key = &*path.to_string_lossy();
        if let Ok((source, version)) = self.source(key) {
            self.ahead.start(key, version.len, std::future::ready(Some((source, version))));
        }
    }

    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn OpenFile>>> {
        let key = &*path.to_string_lossy();
        if let Some(file) = self.ahead.take(key) {
            return Ok(Some(file));
        }
        let (source, version) = self.source(key)?;
        Ok(Some(RangedFile::open(source, version, &self.bucket.transfers)))
    }

    fn open_stream(&self, path: &Path, _: &Cancellation) -> io::Result<Box<dyn Read + Send>> {
        self.open(path)?.ok_or(io::ErrorKind::NotFound)?.read_from(0)
    }
}

impl RemoteStore for BucketStore {
    fn endpoint(&self) -> String {
        self.endpoint.clone()
    }

    fn uploader(&self) -> Option<&dyn Uploader> {
        Some(self)
    }
}

impl Uploader for BucketStore {
    fn has_folders(&self) -> bool {
        false
    }

    fn check_access(&self, key: &str) -> io::Result<()> {
        if self.is_accessible.get().is_none() {
            self.wait(async {
                match self.bucket.has_prefix(key).await {
                    // A writer need not be allowed to list.
                    Err(fault)
                        if fault.has_code(&[
                            "AccessDenied",
                            "AuthorizationPermissionMismatch",
                            "AuthorizationResourceTypeMismatch",
                        ]) =>
                    {
                        Ok(())
                    }
                    listed => listed.map(drop),
                }
            })?;
            self.is_accessible.get_or_init(|| ());
        }
        Ok(())
    }

    fn inspect(&self, key: &str) -> io::Result<Option<FileKind>> {
        Ok(self.wait(self.bucket.head(key))?.map(|_| FileKind::Regular))
    }

    fn begin(&self, key: &str, replaces: bool) -> io::Result<Box<dyn Upload>> {
        Ok(Box::new(ObjectUpload::new(self.uploads.clone(), key, replaces).map_err(Fault::into_io)?))
    }

    fn create_folder(&self, _: &str, _: Option<u32>) -> io::Result<()> {
        Ok(())
    }

    fn documents(&self) -> &dyn Documents {
        &*self.uploads
    }

    fn remove_folder(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn remove_file(&self, key: &str) -> io::Result<()> {
        self.uploads
            .finish(self.bucket.delete(key, &[], self.bucket.transfers.policy))
            .map_err(Fault::into_io)
    }
}

impl Debug for BucketStore {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.debug_struct("BucketStore").field("url", &self.bucket.url).finish_non_exhaustive()
    }
}

/// The version of an object that the run reads.
struct ObjectVersion {
    bucket: Arc<Bucket>,
    path: object_store::path::Path,
    object: Object,
}

impl RangeSource for ObjectVersion {
    async fn fetch(&self, range: Range<u64>, sink: &mut Sink) -> Result<(), Failure> {
        if range.is_empty() {
            return Ok(());
        }
        let failure = |error: object_store::Error| match Fault::from(error) {
            fault if fault.is_missing() || matches!(fault.status(), Some(412 | 416)) => changed().into(),
            fault => Failure::from(fault),
        };
        let options = GetOptions {
            if_match: self.object.etag.clone(),
            range: Some(range.into()),
            ..GetOptions::default()
        };
        let answer = self.bucket.objects.get_opts(&self.path, options).await.map_err(failure)?;
        // Not every server that speaks S3 honours `If-Match`.
        let [then, now] =
            [&self.object.etag, &answer.meta.e_tag].map(|etag| etag.as_deref().map(etag_digest));
        if answer.meta.size != self.object.len || then.zip(now).is_some_and(|(then, now)| then != now) {
            return Err(changed().into());
        }
        let mut body = answer.into_stream();
        while let Some(bytes) = body.next().await {
            sink.push(bytes.map_err(failure)?).await?;
        }
        Ok(())
    }
}
