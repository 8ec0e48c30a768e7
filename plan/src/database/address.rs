//! A database's URL, taken apart. No error quotes it, as it may hold a password.

use std::fmt::{self, Display, Formatter};

use percent_encoding::percent_decode_str;

use super::Parameters;

/// A database system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
    MySql,
}

/// Where a database is.
#[derive(Clone, PartialEq, Eq)]
pub enum Address {
    /// The file's path.
    Sqlite(String, Parameters),
    Server(Server),
}

/// A database server, and how to log in to it.
#[derive(Clone, PartialEq, Eq)]
pub struct Server {
    pub engine: Engine,
    pub host: String,
    pub port: u16,
    pub database: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub parameters: Parameters,
}

impl Engine {
    pub const ALL: [Self; 3] = [Self::Sqlite, Self::Postgres, Self::MySql];

    /// The engine that the start of `url` names, and the rest of it. With no scheme, all of it is a path.
    pub fn of(url: &str) -> Result<(Option<Self>, &str), String> {
        let (scheme, rest) = match split_scheme(url) {
            Some((jdbc, rest)) if jdbc.eq_ignore_ascii_case("jdbc") => {
                split_scheme(rest).ok_or("the `url` names no kind of database after `jdbc:`")?
            }
            Some((scheme, rest)) if Self::named(scheme).is_some() || rest.starts_with("//") => (scheme, rest),
            _ if is_connection_string(url) => {
                return Err("the `url` looks like a connection string, and has no scheme".to_owned());
            }
            Some(parts) => parts,
            None => return Ok((None, url)),
        };
        match Self::named(scheme) {
            Some(engine) => Ok((Some(engine), rest)),
            None => Err(format!("the `url` has the scheme `{scheme}`, which is not supported")),
        }
    }

    fn named(scheme: &str) -> Option<Self> {
        match scheme.to_ascii_lowercase().as_str() {
            "sqlite" => Some(Self::Sqlite),
            "postgresql" | "postgres" => Some(Self::Postgres),
            "mysql" | "mariadb" => Some(Self::MySql),
            _ => None,
        }
    }

    pub fn scheme(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
            Self::MySql => "mysql",
        }
    }
}

/// One letter before a colon is a drive.
fn split_scheme(url: &str) -> Option<(&str, &str)> {
    let in_scheme = |byte: u8| byte.is_ascii_alphanumeric() || b"+-".contains(&byte);
    url.split_once(':').filter(|(scheme, _)| scheme.len() > 1 && scheme.bytes().all(in_scheme))
}

/// As in `host=db user=etl`, `db:5432/dw` or `etl:secret@db`.
fn is_connection_string(text: &str) -> bool {
    let authority = text.trim_start_matches("//").split(['/', '\\', '?', ';']).next().unwrap_or_default();
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    text.contains('=')
        || (authority.contains(':') && authority.contains('@'))
        || authority.split(':').skip(1).any(is_port)
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn parameters(query: &str) -> Parameters {
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "true")));
    Parameters(pairs.map(|(name, value)| (decode(name), decode(value))).collect())
}

impl Address {
    pub const FORMS: &str =
        "write `sqlite:PATH`, `postgresql://HOST[:PORT]/DATABASE` or `mysql://HOST[:PORT]/DATABASE`";

    pub fn parse(url: &str) -> Result<Self, String> {
        let (path, query) = match Engine::of(url)? {
            (None, path) => (path, ""),
            (Some(Engine::Sqlite), rest) => {
                let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
                (path.strip_prefix("file:").unwrap_or(path), query)
            }
            (Some(engine), rest) => {
                return Server::parse(engine, rest).map(Self::Server).map_err(str::to_owned);
            }
        };
        match path {
            "" => Err("the `url` has no path".to_owned()),
            ":memory:" => {
                Err("the `url` names a database in memory, which no other program could see".to_owned())
            }
            path => Ok(Self::Sqlite(path.to_owned(), parameters(query))),
        }
    }

    pub fn engine(&self) -> Engine {
        match self {
            Self::Sqlite(..) => Engine::Sqlite,
            Self::Server(server) => server.engine,
        }
    }

    pub fn parameters(&self) -> &Parameters {
        match self {
            Self::Sqlite(_, parameters) | Self::Server(Server { parameters, .. }) => parameters,
        }
    }
}

impl Server {
    fn parse(engine: Engine, rest: &str) -> Result<Self, &'static str> {
        const ESCAPE: &str = "the `url` has no valid host and port (in a password, write `/`, `?` and `@` as \
                              `%2F`, `%3F` and `%40`, or use the key `password`)";
        let rest = rest.strip_prefix("//").ok_or("the `url` needs `//` and a host after its scheme")?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, place) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').map_or((login, None), |(user, word)| (user, Some(word)));
        let (host, port) = match place.rsplit_once(':').filter(|_| !place.ends_with(']')) {
            Some((host, port)) => (host, port.parse().map_err(|_| ESCAPE)?),
            None => (place, if engine == Engine::Postgres { 5432 } else { 3306 }),
        };
        let parameters = parameters(query);
        // An `@` out of place means that a password was cut in two, and half of it would be shown as the port.
        if host.is_empty()
            || database.contains('@')
            || parameters.0.iter().any(|(name, _)| name.contains('@'))
        {
            return Err(ESCAPE);
        }
        // A message would name the second half of such a password, as an unknown parameter.
        let mut after_password = query.split('&').skip_while(|pair| !pair.starts_with("password=")).skip(1);
        if after_password.next().is_some_and(|pair| {
            !pair.contains('=') && engine.check_parameter(pair).is_err() && !pair.is_empty()
        }) {
            return Err(
                "the `url` has a password with an `&` (write it as `%26`, or use the key `password`)",
            );
        }
        if host.contains(',') {
            return Err("the `url` lists several hosts, which is not supported");
        }
        let given = |text: &str| (!text.is_empty()).then(|| decode(text));
        Ok(Self {
            engine,
            host: decode(host.trim_matches(['[', ']'])),
            port,
            database: given(database),
            user: given(user),
            password: password.map(decode),
            parameters,
        })
    }

    /// `scheme://host:port`.
    pub fn origin(&self) -> String {
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        format!("{}://{host}:{}", self.engine.scheme(), self.port)
    }
}

/// With no user, password or parameter.
impl Display for Address {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path, _) => out.write_str(path),
            Self::Server(server) => {
                write!(out, "{}/{}", server.origin(), server.database.as_deref().unwrap_or_default())
            }
        }
    }
}
