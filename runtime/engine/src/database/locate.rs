//! From the connection keys of a node to an address: the environment first, then the node's data source.

use clinker_columns::error::{Result, RunError};
use clinker_plan::Deferred;
use clinker_plan::database::{Address, BadParameter, Connection, Parameters};
use clinker_semantics::paths::confine;
use foldhash::HashMap;

use super::{Access, DataSource};
use crate::context::Options;

pub struct Locator<'a> {
    options: &'a Options,
    /// Each id is looked up once.
    known: HashMap<String, DataSource>,
}

impl<'a> Locator<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, known: HashMap::default() }
    }

    /// A SQLite path in the result starts at the working directory.
    pub fn locate(&mut self, connection: &Connection, access: Access, owner: &str) -> Result<Address> {
        let address = self.find(connection, owner)?;
        let parameters = address.parameters();
        let refuse =
            |BadParameter { message, help }| RunError::config(format!("{owner}: {message}")).help(help);
        parameters.check(address.engine()).map_err(refuse)?;
        if access == Access::Write {
            parameters.check_writable().map_err(refuse)?;
        }
        Ok(address)
    }

    fn find(&mut self, connection: &Connection, owner: &str) -> Result<Address> {
        let owned = |error: RunError| RunError { message: format!("{owner}: {}", error.message), ..error };
        let own = own_settings(connection, self.options).map_err(owned)?;
        let id =
            filled(connection.datasource.as_ref(), "metadata_datasource_id", self.options).map_err(owned)?;
        let Some(id) = id else { return address(own, DataSource::default(), self.options).map_err(owned) };
        let of_id = |error: RunError| RunError {
            message: format!("{owner}: the data source `{id}`: {}", error.message),
            ..error
        };
        if !self.known.contains_key(&id) {
            let found = self.options.connectors()?.data_source(&id, self.options).map_err(of_id)?;
            self.known.insert(id.clone(), found);
        }
        address(own, self.known[&id].clone(), self.options).map_err(of_id)
    }
}

/// The address that the node's own keys give, if they do. It asks no service.
pub fn written_address(connection: &Connection, options: &Options) -> Option<Address> {
    // Other properties may hold a secret whose variable is not set.
    let sets_schema =
        |name: &str| ["currentSchema", "options"].iter().any(|own| own.eq_ignore_ascii_case(name));
    let place = Connection {
        properties: connection.properties.iter().filter(|(name, _)| sets_schema(name)).cloned().collect(),
        url: connection.url.clone(),
        database: connection.database.clone(),
        ..Connection::default()
    };
    address(own_settings(&place, options).ok()?, DataSource::default(), options).ok()
}

fn own_settings(connection: &Connection, options: &Options) -> Result<DataSource> {
    let property = |(name, value): &(String, Deferred)| {
        Ok((name.clone(), filled(Some(value), "properties", options)?.unwrap_or_default()))
    };
    Ok(DataSource {
        url: filled(connection.url.as_ref(), "url", options)?,
        user: filled(connection.user.as_ref(), "user", options)?,
        password: filled(connection.password.as_ref(), "password", options)?,
        database: filled(connection.database.as_ref(), "database", options)?,
        properties: connection.properties.iter().map(property).collect::<Result<_>>()?,
        folder: options.input_base.clone(),
        ..DataSource::default()
    })
}

/// An empty value counts as none. The error does not quote `text`, which may hold a password.
fn filled(text: Option<&Deferred>, key: &str, options: &Options) -> Result<Option<String>> {
    let filled =
        text.map(|text| text.resolve(|name| options.environment(name))).transpose().map_err(|name| {
            RunError::config(format!("the environment variable `{name}` in `{key}` is not set"))
                .help("set it before the run starts")
        })?;
    Ok(filled.filter(|text| !text.is_empty()))
}

/// Whatever the node says wins over its data source, and on each side a key wins over the URL.
fn address(own: DataSource, resolved: DataSource, options: &Options) -> Result<Address> {
    let is_own = own.url.is_some();
    let url =
        own.url.or(resolved.url).ok_or_else(|| RunError::config("there is no `url`").help(Address::FORMS))?;
    let parsed = Address::parse(&url).map_err(|cause| RunError::config(cause).help(Address::FORMS))?;
    let in_url = parsed.parameters().0.clone();
    let (before, after) = if is_own { (resolved.properties, in_url) } else { (in_url, resolved.properties) };
    let parameters = Parameters([before, after, own.properties].concat());
    let mut server = match parsed {
        Address::Server(server) => server,
        Address::Sqlite(path, _) if is_own => {
            confine(&path, &own.folder, options.allow_absolute_paths)
                .map_err(|escape| RunError::config(escape.message).code("E-SEC-001").help(escape.help))?;
            return Ok(Address::Sqlite(own.folder.join(path).display().to_string(), parameters));
        }
        Address::Sqlite(path, _) => {
            return Ok(Address::Sqlite(resolved.folder.join(path).display().to_string(), parameters));
        }
    };
    server.parameters = parameters;
    let pick = |own: Option<String>, in_url: Option<String>, resolved: Option<String>| {
        own.or(if is_own { in_url.or(resolved) } else { resolved.or(in_url) })
    };
    let [user, password] = ["user", "password"].map(|name| server.parameters.get(&[name]).map(str::to_owned));
    server.user = pick(own.user, server.user.or(user), resolved.user);
    let usable = resolved.password.filter(|_| !resolved.password_is_masked);
    server.password = pick(own.password, server.password.or(password), usable);
    if resolved.password_is_masked && server.password.is_none() {
        return Err(RunError::config("the metadata service hides its `jdbc-password`, and gives only stars")
            .help("give the node a `password`, as in `${DB_PASSWORD}`"));
    }
    server.database = pick(own.database, server.database, resolved.database);
    Ok(Address::Server(server))
}
