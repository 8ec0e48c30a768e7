//! Where a file plugin's `path` leads. The options of S3File and SftpFile become a URL and its connection.

use clinker_plan::Deferred;
use clinker_plan::deferred::Piece;
use clinker_plan::remote::{StoreConnection, USES_TLS};
use clinker_plan::url::{Url, Usage};

use super::local_file::either;
use crate::config::{Key, Setting, keys};
use crate::diagnostic::{Code, listed};
use crate::model::Report;
use crate::nodes::remote::{KEYS, check_url, lower_key};
use crate::nodes::source::files::check_local;

keys! { pub S3:
    bucket: DataPath, required, "The bucket, as in `s3a://depot`.";
    endpoint = "fs.s3a.endpoint": DataPath, "The service's address. It is HTTPS unless it starts with `http://`.";
    access_key: DataPath, "The access key, if it is not found as the AWS tools find it.";
    secret_key: DataPath, "The secret of that key, best given as `${NAME}`.";
    access_secret: DataPath, "The same as `secret_key`.";
    hadoop_s3_properties: Map(&DataPath), "May set the path style, the region, a session token, and plain HTTP.";
    ..Key::hint("fs.s3a.aws.credentials.provider");
}

keys! { pub SFTP:
    host: DataPath, required, "The server's name or address.";
    port: DataPath, "Its port, if that is not 22.";
    ..KEYS::user;
    ..KEYS::password;
    ..KEYS::key_file;
    ..KEYS::passphrase;
    ..KEYS::host_key;
    ..KEYS::known_hosts;
    ..KEYS::atomic_replace;
    ..KEYS::verify;
    ..KEYS::retries;
    ..KEYS::timeout_secs;
}

/// The properties of Hadoop's S3 connector that act, each with its connection key.
const PROPERTIES: [(&str, &str); 4] = [
    ("fs.s3a.path.style.access", "path_style"),
    ("fs.s3a.endpoint.region", "region"),
    ("fs.s3a.session.token", "session_token"),
    (USES_TLS, USES_TLS),
];

/// The path or URL that the plugin's `path` stands for, and how a URL is reached.
pub fn lower(
    config: Setting<'_>,
    path: Setting<'_>,
    report: &mut Report,
) -> Option<(Deferred, StoreConnection)> {
    let (root, mut keys) = match config.variant()? {
        "S3File" => (bucket(config.get(S3::bucket), report), s3_keys(config, report)),
        "SftpFile" => {
            let keys =
                SFTP[2..].iter().filter_map(|&key| lower_key(key.name.to_owned(), config.get(key), report));
            let keys = keys.collect();
            (server(config, report), keys)
        }
        _ => {
            check_local(path, report);
            return Some((path.deferred()?, StoreConnection::default()));
        }
    };
    let url = joined([root?, path.deferred()?]);
    check_url(path, &url, Usage::JobPath, report);
    keys.sort_by(|(a, _), (b, _)| a.cmp(b));
    let tidy = url.literal().and_then(|url| Url::parse(&url, Usage::JobPath)?.ok());
    Some((
        tidy.map_or(url, |url| url.to_string().as_str().into()),
        StoreConnection { keys, datasource: None },
    ))
}

/// The start of every URL in the bucket. It is one of `s3` whatever the values of its placeholders.
fn bucket(setting: Setting<'_>, report: &mut Report) -> Option<Deferred> {
    let root = joined(["s3://".into(), setting.deferred()?, "/".into()]);
    if let Some(Err(bad)) = root.literal().and_then(|root| Url::parse(&root, Usage::JobPath)) {
        return report
            .fail(setting.diagnostic(Code::E761, bad.message).help("write `bucket` as `s3a://NAME`"));
    }
    Some(root)
}

/// The start of every URL on the server. A relative path starts in the user's home folder.
fn server(config: Setting<'_>, report: &mut Report) -> Option<Deferred> {
    let (host, port) = (config.get(SFTP::host), config.get(SFTP::port));
    let name = host.deferred()?;
    let is_ipv6 = name.literal().is_some_and(|name| name.parse::<std::net::Ipv6Addr>().is_ok());
    let name = if is_ipv6 { joined(["[".into(), name, "]".into()]) } else { name };
    if name.literal().is_some_and(|name| name.contains(['/', '@'])) {
        return report.fail(host.diagnostic(Code::E761, "`host` must be a name or an address alone"));
    }
    let number = port.deferred().unwrap_or_else(|| "22".into());
    if number.literal().is_some_and(|number| number.parse::<std::num::NonZeroU16>().is_err()) {
        return report.fail(port.diagnostic(Code::E761, "`port` must be a number from 1 to 65535"));
    }
    Some(joined(["sftp://".into(), name, ":".into(), number, "/~/".into()]))
}

fn s3_keys(config: Setting<'_>, report: &mut Report) -> Vec<(String, Deferred)> {
    let secret = either(config, S3::secret_key, S3::access_secret, report);
    let mut settings = vec![
        ("endpoint", config.get(S3::endpoint)),
        ("access_key_id", config.get(S3::access_key)),
        ("secret_access_key", secret),
    ];
    for (name, value) in config.get(S3::hadoop_s3_properties).pairs() {
        let (text, known) = (name.raw_text().unwrap_or_default(), PROPERTIES.map(|(property, _)| property));
        match PROPERTIES.iter().find(|(property, _)| *property == text) {
            Some(&(_, key)) => settings.push((key, value)),
            // Objects would be stored without the encryption that the job asks for.
            None if text.contains("encryption") => report.add(
                name.diagnostic(Code::E801, format!("the property `{text}` is unsupported")).help(format!(
                    "give the bucket a default encryption; the supported properties are {}",
                    listed(known)
                )),
            ),
            None => report.add(
                name.diagnostic(Code::W800, format!("the property `{text}` is ignored"))
                    .did_you_mean(text, known),
            ),
        }
    }
    settings.into_iter().filter_map(|(key, setting)| lower_key(key.to_owned(), setting, report)).collect()
}

/// `parts` end to end, with adjacent texts as one piece.
fn joined(parts: impl IntoIterator<Item = Deferred>) -> Deferred {
    let mut pieces = Vec::new();
    for piece in parts.into_iter().flat_map(|part| part.0) {
        match (pieces.last_mut(), piece) {
            (Some(Piece::Text(last)), Piece::Text(text)) => last.push_str(&text),
            (_, piece) => pieces.push(piece),
        }
    }
    Deferred(pieces)
}
