//! Which host keys are accepted: the one of `host_key`, or those that a `known_hosts` file lists.
//!
//! russh's own reader knows neither wildcards nor `@revoked`.

use std::io;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use clinker_columns::error::{Result, RunError};
use clinker_engine::context::connectors::remote::StoreRequest;
use hmac::{Hmac, KeyInit, Mac};
use russh::keys::{Algorithm, HashAlg, PublicKey, parse_public_key_base64};
use sha1::Sha1;

const SYSTEM_FILE: &str = "/etc/ssh/ssh_known_hosts";

/// What is known of one server's keys.
#[derive(Debug, Default)]
pub struct HostKeys {
    /// The server as a `known_hosts` file names it.
    name: String,
    accepts_any: bool,
    /// From `host_key`. It takes the place of the `known` ones.
    fingerprint: Option<String>,
    known: Vec<PublicKey>,
    revoked: Vec<PublicKey>,
    files: Vec<PathBuf>,
}

impl HostKeys {
    pub fn read(request: &StoreRequest<'_>, host: &str) -> Result<Self> {
        let (settings, named) = (request.settings, request.settings.path("known_hosts"));
        let own =
            request.options.environment("HOME").map(|home| PathBuf::from(home).join(".ssh/known_hosts"));
        let files = named
            .clone()
            .map_or_else(|| own.into_iter().chain([SYSTEM_FILE.into()]).collect(), |file| vec![file]);
        let mut keys = Self {
            name: request.url.port.map_or_else(|| host.to_owned(), |port| format!("[{host}]:{port}")),
            accepts_any: !settings.verifies(),
            fingerprint: settings.text("host_key").map(|text| text.trim_end_matches('=').to_owned()),
            ..Self::default()
        };
        for file in files.iter().filter(|_| settings.verifies()) {
            match std::fs::read(file) {
                Ok(text) => keys.add_lines(&String::from_utf8_lossy(&text)),
                Err(cause)
                    if named.is_none()
                        && matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                }
                Err(cause) => {
                    let message = format!("cannot read the known hosts in `{}`: {cause}", file.display());
                    return Err(RunError::config(message).code("E763"));
                }
            }
        }
        Ok(Self { files, ..keys })
    }

    /// Lines that make no sense are passed over, as OpenSSH does.
    fn add_lines(&mut self, text: &str) {
        for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
            let (list, hosts, key) = match Vec::from_iter(line.split_whitespace())[..] {
                ["@revoked", hosts, _, key, ..] => (&mut self.revoked, hosts, key),
                [hosts, _, key, ..] if !hosts.starts_with('@') => (&mut self.known, hosts, key),
                _ => continue,
            };
            if names_host(hosts, &self.name) {
                list.extend(parse_public_key_base64(key));
            }
        }
    }

    /// Whether a key of this kind is listed, so that the server had best be asked for that one.
    pub fn has_kind(&self, algorithm: &Algorithm) -> bool {
        self.known.iter().any(|key| is_same_kind(&key.algorithm(), algorithm))
    }

    /// Whether the right key may be of another kind than the one that was refused. A fingerprint does not show its kind.
    pub fn is_of_unknown_kind(&self) -> bool {
        self.fingerprint.is_some()
    }

    pub fn verify(&self, key: &PublicKey) -> Result<()> {
        let shown = key.fingerprint(HashAlg::Sha256).to_string();
        let is_in = |list: &[PublicKey]| list.iter().any(|listed| listed.key_data() == key.key_data());
        let (problem, help) = match &self.fingerprint {
            _ if self.accepts_any => return Ok(()),
            _ if is_in(&self.revoked) => {
                ("has been revoked".to_owned(), "ask the server's owner for its new key")
            }
            Some(wanted) if *wanted == shown => return Ok(()),
            None if is_in(&self.known) => return Ok(()),
            Some(_) => ("is not the one of `host_key`".to_owned(), IF_CHANGED),
            None if !self.known.is_empty() => ("has changed".to_owned(), IF_CHANGED),
            None => {
                let files = Vec::from_iter(self.files.iter().map(|file| format!("`{}`", file.display())));
                let help =
                    "if its owner confirms that fingerprint, give it as `connection: { host_key: ... }`";
                (format!("is unknown to {}", files.join(" and ")), help)
            }
        };
        let message =
            format!("the host key of `{}` {problem}: it shows {} {shown}", self.name, key.algorithm());
        Err(RunError::io(message).code("E766").help(help))
    }
}

const IF_CHANGED: &str =
    "another machine may be posing as the server; accept the new key only once its owner confirms it";

/// RSA keys are of one kind, whatever hash signs with them.
pub fn is_same_kind(a: &Algorithm, b: &Algorithm) -> bool {
    a == b || matches!((a, b), (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }))
}

/// Whether the first field of a line, a hashed name or a list of patterns, stands for `name`.
fn names_host(hosts: &str, name: &str) -> bool {
    if let Some((salt, digest)) = hosts.strip_prefix("|1|").and_then(|hashed| hashed.split_once('|')) {
        let (Ok(salt), Ok(digest)) = (BASE64_STANDARD.decode(salt), BASE64_STANDARD.decode(digest)) else {
            return false;
        };
        return Hmac::<Sha1>::new_from_slice(&salt)
            .is_ok_and(|mac| mac.chain_update(name).verify_slice(&digest).is_ok());
    }
    let hosts = hosts.to_lowercase();
    let fits = |pattern: &str| fits(pattern.as_bytes(), name.as_bytes());
    hosts.split(',').any(fits) && !hosts.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(fits)
}

/// Matches a pattern in which only `*` and `?` are special, since brackets enclose a host with a port.
fn fits(pattern: &[u8], name: &[u8]) -> bool {
    // For each length, whether the pattern so far matches that much of the name.
    let mut matched = Vec::from_iter((0..=name.len()).map(|len| len == 0));
    for &wanted in pattern {
        let before = std::mem::take(&mut matched);
        matched.push(before[0] && wanted == b'*');
        for (at, &byte) in name.iter().enumerate() {
            let is_match = if wanted == b'*' {
                before[at + 1] || matched[at]
            } else {
                before[at] && (wanted == b'?' || wanted == byte)
            };
            matched.push(is_match);
        }
    }
    matched[name.len()]
}

#[cfg(test)]
mod tests {
    use super::names_host;

    #[test]
    fn a_line_names_hosts_by_patterns() {
        for (hosts, name, expected) in [
            ("a,Files.example", "files.example", true),
            ("files.example", "[files.example]:2222", false),
            ("[*.example]:22?2", "[files.example]:2222", true),
            ("*.example,!old.*", "old.example", false),
            ("!old.*", "new.example", false),
            ("*", "[::1]:2", true),
            ("*.example", "example", false),
        ] {
            assert_eq!(names_host(hosts, name), expected, "{hosts} and {name}");
        }
    }
}
