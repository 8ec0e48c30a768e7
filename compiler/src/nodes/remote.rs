//! URLs in data paths, and the `connection` by which their stores are reached. Nothing here connects.

use clinker_plan::Deferred;
use clinker_plan::deferred::Piece;
use clinker_plan::remote::{StoreConnection, check_value, is_secret};
use clinker_plan::url::{self, BadUrl, Scheme, Url, Usage};

use super::database::connection::is_written_out;
use super::source::rest::request;
use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::{Code, listed};
use crate::model::{Need, Report};

pub const CONNECTION: Key =
    Key::new("connection", Shape::Record(&[KEYS]), "How to reach the store of a URL.")
        .code_throughout(Code::E763);

pub const DATASOURCE: Key = Key::new(
    "metadata_datasource_id",
    Shape::DataPath,
    "The data source that supplies the connection when the run starts.",
);

keys! { pub KEYS:
    endpoint: DataPath, "`s3`, `gs`, `az`: the service's address, if it is not the usual one.";
    region: DataPath, "`s3`: the bucket's region.";
    path_style: DataPath, "`s3`: whether the bucket goes in the path, not the host. True with an `endpoint`.";
    access_key_id: DataPath, "`s3`: the access key.";
    secret_access_key: DataPath, "`s3`: the secret of that key.";
    session_token: DataPath, "`s3`: the token of a temporary key.";
    credentials_file: DataPath, "`gs`: the JSON file of a service account or a user.";
    token: DataPath, "`gs`: an OAuth access token.";
    account: DataPath, "`az`: the storage account.";
    account_key: DataPath, "`az`: the account's shared key.";
    sas_token: DataPath, "`az`: a shared access signature.";
    anonymous: DataPath, "`s3`, `gs`, `az`: `true` sends no credential, to read a public bucket.";
    user: DataPath, "`sftp`: the user to log in as.";
    password: DataPath, "`sftp`: that user's password.";
    key_file: DataPath, "`sftp`: a private key.";
    passphrase: DataPath, "`sftp`: what unlocks the private key.";
    host_key: DataPath, "`sftp`: the server's fingerprint, as in `SHA256:...`.";
    known_hosts: DataPath, "`sftp`: a file of host keys, in place of the user's and the system's.";
    atomic_replace: DataPath, "`sftp`: `false` lets a server that cannot replace a file remove it first.";
    auth: Record(&[request::LOGIN]), "`http`, `https`: how to log in.";
    headers: Map(&DataPath), "`http`, `https`: further request headers.";
    ca_file: DataPath, "A PEM file of roots to trust beside the system's.";
    verify: DataPath, "`false` accepts any certificate or host key, with a warning on every run.";
    retries: DataPath, "How often a request that fails is repeated: 10 times by default.";
    timeout_secs: DataPath, "How long a request may make no progress: 30 seconds by default.";
}

/// Checks as much of a URL as its text shows. A local path passes. `at` is the setting that gave `path`.
pub fn check_url(at: Setting<'_>, path: &Deferred, usage: Usage, report: &mut Report) {
    if !url::is_url(&path.to_string()) {
        return;
    }
    let path = path.clone().with_parameters();
    // A placeholder may stand for a part of a name or a port, or for a bucket and a key together.
    let problem = |stand_in: &str| {
        let filled = path.0.iter().map(|piece| if let Piece::Text(text) = piece { text } else { stand_in });
        Url::parse(&filled.collect::<String>(), usage)?.err()
    };
    if let Some(BadUrl { code, message, help }) = problem("1/1").and(problem("1")) {
        let code =
            [Code::E760, Code::E761].into_iter().find(|known| known.name() == code).unwrap_or(Code::E762);
        report.add(at.diagnostic(code, message).help(help).unless_stored());
    }
    if Scheme::of(&path.to_string()).is_some_and(Scheme::is_http) && request::query_has_secret(&path) {
        let message = "the secret in this URL's query is written out, so a compiled plan holds it";
        let help = "take it from the environment, as in `?sig=${SIGNATURE}`";
        report.add(at.diagnostic(Code::W750, message).help(help));
    }
}

/// [Reads](read) the connection of a node or of `dlq`, and notes it for the comparison of their paths.
pub fn lower<'a>(
    block: Setting<'a>,
    paths: impl Iterator<Item = Setting<'a>>,
    report: &mut Report,
) -> StoreConnection {
    let connection = read(block, paths, report);
    if connection != StoreConnection::default() {
        report.needs.push((Need::Connection(connection.clone()), block.loc()));
    }
    connection
}

/// Checks the `connection` and `metadata_datasource_id` of `block`, whose data paths are `paths`.
pub fn read<'a>(
    block: Setting<'a>,
    paths: impl Iterator<Item = Setting<'a>>,
    report: &mut Report,
) -> StoreConnection {
    let (map, id) = (block.get(CONNECTION), block.get(DATASOURCE));
    let schemes = schemes(paths);
    for unused in [map, id].into_iter().filter_map(Setting::given).filter(|_| schemes.is_empty()) {
        let diagnostic = unused.key_diagnostic(Code::E763, "a connection is given, but no path is a URL");
        report.add(diagnostic.help("remove it, or write the path as a URL, such as `s3://BUCKET/KEY`"));
    }
    let mut keys = Vec::new();
    for &key in KEYS {
        let Some(setting) = map.get(key).given() else { continue };
        if let Some(first) = schemes.first().filter(|_| !schemes.iter().any(|scheme| scheme.takes(key.name)))
        {
            let message = format!("`{key}` is not a key of a connection to `{}://`", first.name());
            let help = format!("its keys are {}", listed(first.keys()));
            report.add(setting.key_diagnostic(Code::E763, message).help(help));
        }
        let inner = setting.pairs().filter_map(|(name, value)| {
            let name = name.raw_text()?;
            Some((format!("{key}.{name}"), if key == KEYS::auth { setting.find(name)? } else { value }))
        });
        let own = (!setting.is_map()).then(|| (key.name.to_owned(), setting));
        keys.extend(inner.chain(own).filter_map(|(name, value)| lower_key(name, value, report)));
    }
    request::check_login(map.get(KEYS::auth), id.is_given(), Code::E763, report);
    request::check_headers(map.get(KEYS::headers), Code::E763, report);
    keys.sort_by(|(a, _), (b, _)| a.cmp(b));
    StoreConnection { keys, datasource: id.given().and_then(Setting::deferred) }
}

/// The schemes that `paths` may have. One that starts with a placeholder may have any.
fn schemes<'a>(paths: impl Iterator<Item = Setting<'a>>) -> Vec<Scheme> {
    let possible = |path: Deferred| {
        let text = path.to_string();
        let is_open = |(start, _): (&str, &str)| !start.contains('/');
        match Scheme::of(&text) {
            Some(scheme) => vec![scheme],
            None if url::is_url(&text) || text.split_once("${").is_some_and(is_open) => Scheme::ALL.to_vec(),
            None => Vec::new(),
        }
    };
    paths.filter_map(Setting::deferred).flat_map(possible).collect()
}

/// Checks the value of the connection key `name`, as far as it is written out.
pub fn lower_key(name: String, setting: Setting<'_>, report: &mut Report) -> Option<(String, Deferred)> {
    let value = setting.given()?.deferred()?;
    if let Some(Err(wanted)) =
        value.literal().filter(|text| !text.is_empty()).map(|text| check_value(&name, &text))
    {
        report.add(setting.diagnostic(Code::E763, format!("`{name}` must be {wanted}")));
    }
    // In `Bearer ${TOKEN}`, the text is no secret.
    let is_framed = name.contains('.')
        && value.0.iter().any(|piece| matches!(piece, Piece::Variable { default: None, .. }));
    if is_secret(&name) && !is_framed && is_written_out(value.clone()) {
        let message = format!("the secret in `{name}` is written out, so a compiled plan holds it");
        let help = "take it from the environment, as in `${SECRET}`, or use `metadata_datasource_id`";
        report.add(setting.key_diagnostic(Code::W750, message).help(help));
    }
    Some((name, value))
}
