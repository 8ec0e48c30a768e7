//! The stores that a run's paths lead to: the local file system, and one for each origin and connection of its URLs.

use std::ffi::OsString;
use std::fmt::{self, Debug, Formatter};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::Holder;
use clinker_columns::sync::lock;
use clinker_formats::store::{FileKind, Listing, LocalStore, Metadata, OpenFile, Store};
use clinker_plan::Deferred;
use clinker_plan::remote::StoreConnection;
use clinker_plan::rest::RequestKeys;
use clinker_plan::url::{self, Url, Usage};

use super::Context;
use super::connectors::remote::{ConnectionSettings, RemoteStore, StoreRequest};

/// The most that all transfers together hold beyond what each cannot do without.
const BUFFER_BYTES: usize = 64 << 20;

/// One [`Store`] of all the run's files. It sends a [mounted](Context::mount) URL to its remote store, and any other
/// path to the local one.
#[derive(Default)]
pub struct Stores {
    mounts: Mutex<Vec<Mount>>,
    buffers: OnceLock<Holder>,
}

/// A remote store, and the URLs that lead to it.
struct Mount {
    /// The origin of its mounted URLs.
    origin: String,
    first_url: Url,
    connection: StoreConnection,
    /// Its number among the endpoints that have its origin.
    endpoint: usize,
    store: Arc<dyn RemoteStore>,
}

impl Context<'_> {
    /// The path by which the run's [`Stores`] know `path`. A local one stays as it is. A URL is checked, and its
    /// store is set up, though nothing is sent yet. `owner` says whose it is, as in "source `orders`".
    pub fn mount(
        &self,
        path: String,
        usage: Usage,
        connection: &StoreConnection,
        owner: &str,
    ) -> Result<String> {
        let owned = |error: RunError| RunError { message: format!("{owner}: {}", error.message), ..error };
        let url = match Url::parse(&path, usage) {
            None => return Ok(path),
            Some(Ok(url)) => url,
            Some(Err(bad)) => return Err(owned(RunError::config(bad.message).code(bad.code).help(bad.help))),
        };
        let origin = if self.options.offline {
            url.origin()
        } else {
            self.mount_url(&url, connection, owner).map_err(owned)?
        };
        Ok(if url.key.is_empty() { origin } else { format!("{origin}/{}", url.key) })
    }

    fn mount_url(&self, url: &Url, connection: &StoreConnection, owner: &str) -> Result<String> {
        let mounts = &mut *lock(&self.stores.mounts);
        let namesakes = mounts.iter().filter(|mount| mount.first_url.origin() == url.origin());
        let serves = |Mount { first_url: first, connection: known, .. }: &&Mount| {
            known == connection
                && (&first.user, &first.query, first.home_of()) == (&url.user, &url.query, url.home_of())
        };
        if let Some(mount) = namesakes.clone().find(serves) {
            return Ok(mount.origin.clone());
        }
        let settings = self.connection_settings(connection)?;
        let store = self.options.connectors()?.remote_store(StoreRequest {
            url,
            settings: &settings,
            options: self.options,
            execution_id: &self.execution_id,
            log: self.log,
            memory: &self.memory,
            buffers: self.stores.buffers.get_or_init(|| self.memory.budget().transfer_holder(BUFFER_BYTES)),
        })?;
        if !settings.verifies() {
            let message =
                format!("{owner}: `verify` is false, so any server can pass for `{}`", url.origin());
            self.log.warn_with_code("W760", message);
        }
        let (address, number) = (store.endpoint(), namesakes.clone().count());
        let same = namesakes
            .clone()
            .find(|mount| mount.first_url.query == url.query && mount.store.endpoint() == address);
        let endpoint = same.map_or(number, |mount| mount.endpoint);
        let origin = url.mounted(endpoint, number);
        mounts.push(Mount {
            origin: origin.clone(),
            first_url: url.clone(),
            connection: connection.clone(),
            endpoint,
            store,
        });
        Ok(origin)
    }

    /// Resolves a connection's own keys, and adds those that only its data source has. No error quotes a value.
    pub fn connection_settings(&self, connection: &StoreConnection) -> Result<ConnectionSettings> {
        let fill = |key: &str, text: &Deferred| {
            text.resolve(|name| self.options.environment(name)).map_err(|name| {
                let message = format!("the environment variable `{name}` in `{key}` is not set");
                RunError::config(message).code("E763").help("set it before the run starts")
            })
        };
        let mut settings = ConnectionSettings::default();
        for (name, value) in &connection.keys {
            settings.add(name, fill(name, value)?, &self.options.input_base)?;
        }
        let id = connection.datasource.as_ref().map(|id| fill("metadata_datasource_id", id)).transpose()?;
        let Some(id) = id.filter(|id| !id.is_empty()) else { return Ok(settings) };
        let of_id = |error: RunError| RunError {
            message: format!("the data source `{id}`: {}", error.message),
            ..error
        };
        let entry = self.options.connectors()?.data_source(&id, self.options).map_err(of_id)?;
        let password = entry.password.filter(|_| !entry.password_is_masked);
        let login = [("user", entry.user), ("password", password)];
        let login = login.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        for (name, value) in entry.store_keys.into_iter().chain(login) {
            settings.add(&name, value, &entry.folder).map_err(of_id)?;
        }
        let RequestKeys { headers, auth, .. } = entry.request;
        let scheme = auth.scheme.map(|scheme| ("scheme".to_owned(), scheme.name().into()));
        // The keys of one kind of login say nothing of another.
        let is_same_login =
            settings.text("auth.scheme").zip(auth.scheme).is_none_or(|(own, other)| own == other.name());
        let login =
            scheme.into_iter().chain(auth.values).filter(|_| is_same_login).map(|entry| ("auth", entry));
        for (map, (name, value)) in headers.into_iter().map(|entry| ("headers", entry)).chain(login) {
            if settings.entries(map).all(|(own, _)| !own.eq_ignore_ascii_case(&name)) {
                let name = format!("{map}.{name}");
                settings.add(&name, fill(&name, &value).map_err(of_id)?, &entry.folder).map_err(of_id)?;
            }
        }
        Ok(settings)
    }
}

impl Stores {
    /// The store and the key of a mounted URL. `None` for a local path.
    pub fn remote<'p>(&self, path: &'p Path) -> io::Result<Option<(Arc<dyn RemoteStore>, &'p str)>> {
        let Some((origin, key)) = path.to_str().and_then(url::split_origin) else { return Ok(None) };
        let mounts = &*lock(&self.mounts);
        // A pending note may list a URL as a run with other connections mounted it.
        let alike = || mounts.iter().find(|mount| url::identity(&mount.origin) == url::identity(origin));
        match mounts.iter().find(|mount| mount.origin == origin).or_else(alike) {
            Some(mount) => Ok(Some((mount.store.clone(), key))),
            None => Err(io::Error::other("a URL cannot be used here")),
        }
    }

    /// The query, from its `?`, of the URL that was mounted as `path`. Empty if it has none.
    pub fn query(&self, path: &Path) -> String {
        let (origin, mounts) = (path.to_str().and_then(url::split_origin), lock(&self.mounts));
        let mount = origin.and_then(|(origin, _)| mounts.iter().find(|mount| mount.origin == origin));
        mount.and_then(|mount| Some(format!("?{}", mount.first_url.query.as_ref()?))).unwrap_or_default()
    }

    /// `error`, with each mounted URL in it as its user wrote it.
    pub fn as_written(&self, mut error: RunError) -> RunError {
        for Mount { origin, first_url, .. } in lock(&self.mounts).iter() {
            for text in error.help.iter_mut().chain([&mut error.message]) {
                *text = text.replace(origin, &first_url.origin());
            }
        }
        error
    }

    fn route<T>(&self, path: &Path, act: impl FnOnce(&dyn Store, &Path) -> io::Result<T>) -> io::Result<T> {
        match self.remote(path)? {
            Some((store, key)) => act(&*store, Path::new(key)),
            None => act(&LocalStore, path),
        }
    }
}

impl Store for Stores {
    fn stat(&self, path: &Path) -> io::Result<Metadata> {
        self.route(path, |store, path| store.stat(path))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
        self.route(folder, |store, folder| store.list(folder))
    }

    fn list_prefix(&self, prefix: &str, recursive: bool) -> io::Result<Option<Listing>> {
        let Some((store, key)) = self.remote(Path::new(prefix))? else { return Ok(None) };
        let origin = &prefix[..prefix.len() - key.len()];
        let mounted = |(key, metadata)| (format!("{origin}{key}"), metadata);
        Ok(store.list_prefix(key, recursive)?.map(|found| found.into_iter().map(mounted).collect()))
    }

    fn read_link(&self, path: &Path) -> Option<PathBuf> {
        self.route(path, |store, path| Ok(store.read_link(path))).ok()?
    }

    fn will_open(&self, path: &Path) {
        if let Ok(Some((store, key))) = self.remote(path) {
            store.will_open(Path::new(key));
        }
    }

    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn OpenFile>>> {
        self.route(path, |store, path| store.open(path))
    }

    fn open_stream(&self, path: &Path, cancellation: &Cancellation) -> io::Result<Box<dyn Read + Send>> {
        self.route(path, |store, path| store.open_stream(path, cancellation))
    }
}

impl Debug for Stores {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.debug_list().entries(lock(&self.mounts).iter().map(|mount| &mount.origin)).finish()
    }
}
