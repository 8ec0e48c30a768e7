//! What a `metadata_datasource_id` stands for: an entry of the data sources file, or a catalog of the service that
//! the file names. No error quotes a value of either.

#[cfg(feature = "metadata")]
mod gravitino;
mod request;

use std::collections::BTreeMap;
use std::path::Path;

use clinker_columns::error::{Result, RunError};
use clinker_engine::context::Options;
use clinker_engine::database::DataSource;
use clinker_plan::Deferred;
use serde::Deserialize;

/// The data sources file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a mapping with `datasources` or `gravitino`")]
struct File {
    datasources: Option<BTreeMap<String, Entry>>,
    gravitino: Option<Service>,
    seatunnel: SeaTunnel,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping with a `url`")]
struct Entry {
    endpoint: Option<String>,
    region: Option<String>,
    path_style: Option<String>,
    access_key_id: Option<String>,
    secret_access_key: Option<String>,
    session_token: Option<String>,
    credentials_file: Option<String>,
    token: Option<String>,
    account: Option<String>,
    account_key: Option<String>,
    sas_token: Option<String>,
    anonymous: Option<String>,
    key_file: Option<String>,
    passphrase: Option<String>,
    host_key: Option<String>,
    known_hosts: Option<String>,
    atomic_replace: Option<String>,
    ca_file: Option<String>,
    verify: Option<String>,
    retries: Option<String>,
    timeout_secs: Option<String>,
    url: Option<String>,
    #[serde(alias = "username")]
    user: Option<String>,
    password: Option<String>,
    database: Option<String>,
    #[serde(default)]
    properties: BTreeMap<String, String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    query: BTreeMap<String, String>,
    body: Option<serde_yaml::Value>,
    #[serde(default)]
    auth: BTreeMap<String, String>,
}

impl Entry {
    /// The keys that only the `connection` of a URL has, as far as they are given.
    fn store_keys(&self) -> impl Iterator<Item = (&'static str, &String)> {
        macro_rules! named {
            ($($key:ident)*) => { [$((stringify!($key), &self.$key)),*] };
        }
        let keys = named! {
            endpoint region path_style access_key_id secret_access_key session_token credentials_file token
            account account_key sas_token anonymous key_file passphrase host_key known_hosts atomic_replace
            ca_file verify retries timeout_secs
        };
        keys.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)))
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a mapping with a `uri` and a `metalake`")]
struct Service {
    uri: String,
    metalake: String,
}

/// The part of a `seatunnel.yaml` that names a service.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SeaTunnel {
    engine: SeaTunnelEngine,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SeaTunnelEngine {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    enabled: bool,
    kind: Option<String>,
    gravitino: Option<Service>,
}

pub fn look_up(id: &str, options: &Options) -> Result<DataSource> {
    let path = options.datasources_file().ok_or_else(|| {
        RunError::config("there is no data sources file")
            .help("put a `datasources.yaml` beside the inputs, or name one with `--datasources` or `CLINKER_DATASOURCES`")
    })?;
    let (file, folder) = (read(&path)?, path.parent().unwrap_or(&path).to_owned());
    let fill = |text: &String| {
        let text = Deferred::parse(text);
        text.resolve(|name| options.environment(name)).map_err(|name| {
            RunError::config(format!("the environment variable `{name}` in `{}` is not set", path.display()))
                .help("set it before the run starts")
        })
    };
    let given =
        |text: &Option<String>| Ok(text.as_ref().map(fill).transpose()?.filter(|text| !text.is_empty()));
    let entries = file.datasources.unwrap_or_default();
    if let Some(entry) = entries.get(id) {
        return Ok(DataSource {
            url: given(&entry.url)?,
            user: given(&entry.user)?,
            password: given(&entry.password)?,
            store_keys: entry
                .store_keys()
                .map(|(name, value)| Ok((name.to_owned(), fill(value)?)))
                .collect::<Result<_>>()?,
            database: given(&entry.database)?,
            properties: entry
                .properties
                .iter()
                .map(|(name, value)| Ok((name.clone(), fill(value)?)))
                .collect::<Result<_>>()?,
            request: request::keys(entry)?,
            folder,
            password_is_masked: false,
        });
    }
    let Metadata { enabled, kind, gravitino } = file.seatunnel.engine.metadata;
    let is_used = enabled && kind.is_none_or(|kind| kind.eq_ignore_ascii_case("gravitino"));
    let Some(service) = file.gravitino.or(gravitino.filter(|_| is_used)) else {
        let ids: Vec<_> = entries.keys().map(|id| format!("`{id}`")).collect();
        let help = if ids.is_empty() {
            "add it under `datasources`".to_owned()
        } else {
            format!("its ids are {}", ids.join(", "))
        };
        return Err(RunError::config(format!(
            "`{}` has no such id, and names no service to ask",
            path.display()
        ))
        .help(help));
    };
    #[cfg(feature = "metadata")]
    return Ok(DataSource {
        folder,
        ..gravitino::ask(&fill(&service.uri)?, &fill(&service.metalake)?, id, &options.cancellation)?
    });
    #[cfg(not(feature = "metadata"))]
    Err(crate::missing_feature("metadata"))
}

fn read(path: &Path) -> Result<File> {
    let refuse = |cause: String| RunError::config(format!("cannot read `{}`: {cause}", path.display()));
    let text = std::fs::read_to_string(path).map_err(|error| refuse(error.to_string()))?;
    let file: Option<File> = serde_yaml::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        refuse(without_values(&error.to_string())).help("inside `{ }`, write a `${NAME}` or a URL in quotes")
    })?;
    Ok(file.unwrap_or_default())
}

/// The parser quotes what it did not expect, and a slip of the pen makes a password part of a key.
fn without_values(message: &str) -> String {
    let found = ["invalid type", "invalid value", "unknown field"]
        .iter()
        .filter_map(|words| Some(message.find(words)? + words.len()))
        .min();
    match (found, message.rfind(", expected")) {
        (Some(start), Some(end)) if start <= end => format!("{}{}", &message[..start], &message[end..]),
        _ => message.to_owned(),
    }
}
