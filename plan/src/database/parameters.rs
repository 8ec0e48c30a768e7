//! The parameters that a URL or `properties` may have. Each acts, or is a hint that could change no result.

use super::Engine;
use crate::suggest;

const LOGIN: &[&str] = &["user", "password"];

const TLS: &[&str] = &[
    "sslmode",
    "ssl-mode",
    "ssl",
    "useSSL",
    "requireSSL",
    "verifyServerCertificate",
    "sslrootcert",
    "ssl-ca",
    "serverSslCert",
    "sslcert",
    "ssl-cert",
    "sslkey",
    "ssl-key",
];

const POSTGRES: &[&str] = &["currentSchema", "options", "channel_binding", "channelBinding"];

const SQLITE_HINTS: &[&str] = &[
    "busy_timeout",
    "cache",
    "cache_size",
    "journal_mode",
    "locking_mode",
    "mmap_size",
    "page_size",
    "synchronous",
    "temp_store",
    "transaction_mode",
];

const POSTGRES_HINTS: &[&str] = &[
    "ApplicationName",
    "application_name",
    "assumeMinServerVersion",
    "binaryTransfer",
    "characterEncoding",
    "connectTimeout",
    "connect_timeout",
    "defaultRowFetchSize",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "loggerLevel",
    "loginTimeout",
    "preferQueryMode",
    "prepareThreshold",
    "preparedStatementCacheQueries",
    "reWriteBatchedInserts",
    "socketTimeout",
    "stringtype",
    "tcpKeepAlive",
    "tcpNoDelay",
    "useUnicode",
];

/// The two zones tell a JDBC driver how to convert dates and times, which we pass on as they are.
const MYSQL_HINTS: &[&str] = &[
    "allowMultiQueries",
    "allowPublicKeyRetrieval",
    "autoReconnect",
    "cachePrepStmts",
    "characterEncoding",
    "charset",
    "connectTimeout",
    "connectionTimeZone",
    "defaultFetchSize",
    "failOverReadOnly",
    "maxReconnects",
    "nullCatalogMeansCurrent",
    "prepStmtCacheSize",
    "prepStmtCacheSqlLimit",
    "rewriteBatchedStatements",
    "serverTimezone",
    "socketTimeout",
    "tcpKeepAlive",
    "tcpNoDelay",
    "useBulkStmts",
    "useCompression",
    "useCursorFetch",
    "useInformationSchema",
    "useServerPrepStmts",
    "useUnicode",
];

/// Why a connection is refused. It quotes no value.
#[derive(Debug, PartialEq, Eq)]
pub struct BadParameter {
    pub message: String,
    pub help: String,
}

/// A URL's parameters, in order. Names ignore case, and of two with one name the later counts.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Parameters(pub Vec<(String, String)>);

impl Parameters {
    /// The value of the parameter that goes by any of `names`.
    pub fn get(&self, names: &[&str]) -> Option<&str> {
        self.0.iter().rev().find(|(name, _)| is_among(name, names)).map(|(_, value)| value.as_str())
    }

    /// Refuses a parameter that `engine` does not take, and an unknown `mode`.
    pub fn check(&self, engine: Engine) -> Result<(), BadParameter> {
        self.0.iter().try_for_each(|(name, _)| engine.check_parameter(name))?;
        match self.get(&["mode"]) {
            None | Some("ro" | "rw" | "rwc") => Ok(()),
            Some(_) => Err(BadParameter {
                message: "the parameter `mode` must be `ro`, `rw` or `rwc`".to_owned(),
                help: "`ro` only reads, `rw` also writes, and `rwc` also creates the file".to_owned(),
            }),
        }
    }

    /// Refuses those with which a sink could not write.
    pub fn check_writable(&self) -> Result<(), BadParameter> {
        match self.get(&["mode"]) {
            Some("ro") => Err(BadParameter {
                message: "the database is read-only (`mode=ro`), and a sink writes".to_owned(),
                help: "remove the parameter `mode`, or write to another database".to_owned(),
            }),
            _ => Ok(()),
        }
    }

    /// The settings with which a PostgreSQL session starts, in the syntax of libpq's `options`.
    pub fn session_options(&self) -> String {
        let escaped = |path: &str| path.replace('\\', r"\\").replace(char::is_whitespace, r"\ ");
        let path = self.get(&["currentSchema"]).filter(|path| !path.is_empty());
        let path = path.map(|path| format!("-c search_path={}", escaped(path)));
        self.get(&["options"]).into_iter().chain(path.as_deref()).collect::<Vec<_>>().join(" ")
    }

    /// The first schema of the PostgreSQL `search_path` that they set, passing over `$user`.
    pub fn first_schema(&self) -> Option<String> {
        // A NUL stands for an escaped space meanwhile.
        let options = self.session_options().replace(r"\ ", "\0");
        let path = options.split_whitespace().rev().find_map(|option| {
            let (name, value) = option.split_once('=')?;
            let name = name.trim_start_matches("-c").trim_start_matches('-').replace('-', "_");
            name.eq_ignore_ascii_case("search_path").then(|| value.replace('\0', " "))
        })?;
        let unquoted = |schema: &str| match schema.strip_prefix('"') {
            Some(quoted) => quoted.trim_end_matches('"').to_owned(),
            None => schema.to_ascii_lowercase(),
        };
        path.split(',').map(str::trim).map(unquoted).find(|schema| schema != "$user")
    }
}

impl Engine {
    /// The parameters that are accepted and have no effect.
    pub fn hints(self) -> &'static [&'static str] {
        match self {
            Self::Sqlite => SQLITE_HINTS,
            Self::Postgres => POSTGRES_HINTS,
            Self::MySql => MYSQL_HINTS,
        }
    }

    pub fn check_parameter(self, name: &str) -> Result<(), BadParameter> {
        let (title, acting) = match self {
            Self::Sqlite => ("SQLite", [LOGIN, &["mode"]].concat()),
            Self::Postgres => ("PostgreSQL", [LOGIN, TLS, POSTGRES].concat()),
            Self::MySql => ("MySQL", [LOGIN, TLS].concat()),
        };
        if is_among(name, &acting) || is_among(name, self.hints()) {
            return Ok(());
        }
        let lower = name.to_ascii_lowercase();
        let help = match suggest::within(2, name, acting.iter().chain(self.hints()).copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if lower.contains("keystore") || lower.contains("truststore") => {
                "give PEM files as `sslrootcert`, `sslcert` and `sslkey`".to_owned()
            }
            None => "remove it; the manual's page on databases lists the parameters".to_owned(),
        };
        let message = format!("the parameter `{}` is not supported for {title}", name.escape_debug());
        Err(BadParameter { message, help })
    }
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}
