//! The URLs that name remote files.
//!
//! A run passes them around in place of paths, in a [mounted](Url::mounted) form that holds no secret.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

use crate::Deferred;

/// A kind of remote store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    S3,
    Gcs,
    Azure,
    Sftp,
    Http,
    Https,
}

/// What a URL is given for, which decides the forms that it may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Input,
    Glob,
    Output,
    /// A folder to read or write. It may end in `/`, or be a whole bucket.
    Folder,
    /// A folder that is put together from a job's options, as in `s3://s3a://BUCKET//PATH`: the bucket may bring a
    /// scheme of its own, empty and `.` components do not count, and `~//PATH` is absolute.
    JobPath,
}

/// A URL that has been checked. It is displayed without its user and query.
#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    pub scheme: Scheme,
    pub user: Option<String>,
    /// A bucket or container as written, or a host in lower case. An IPv6 address keeps its brackets.
    pub host: String,
    /// `None` for the scheme's default.
    pub port: Option<u16>,
    /// What follows the first `/`, as written.
    pub key: String,
    /// Only an HTTP URL has one. In any other, `?` is part of the key.
    pub query: Option<String>,
}

/// Why a URL cannot be used. The message quotes only the scheme, since the rest may hold a password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadUrl {
    /// E760, E761 or E762.
    pub code: &'static str,
    pub message: String,
    pub help: String,
}

impl Scheme {
    pub const ALL: [Self; 6] = [Self::S3, Self::Gcs, Self::Azure, Self::Sftp, Self::Http, Self::Https];

    /// The scheme of `text`, if that is a URL of a known one.
    pub fn of(text: &str) -> Option<Self> {
        match &*split_scheme(text)?.0.to_ascii_lowercase() {
            "s3a" | "s3n" => Some(Self::S3),
            name => Self::ALL.into_iter().find(|scheme| scheme.name() == name),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            Self::Gcs => "gs",
            Self::Azure => "az",
            Self::Sftp => "sftp",
            Self::Http => "http",
            Self::Https => "https",
        }
    }

    pub fn is_http(self) -> bool {
        matches!(self, Self::Http | Self::Https)
    }

    /// `None` for an object store, whose URLs name a bucket in place of a host.
    pub fn default_port(self) -> Option<u16> {
        match self {
            Self::S3 | Self::Gcs | Self::Azure => None,
            Self::Sftp => Some(22),
            Self::Http => Some(80),
            Self::Https => Some(443),
        }
    }

    fn form(self) -> String {
        let rest = match self {
            Self::S3 | Self::Gcs => "BUCKET/KEY",
            Self::Azure => "CONTAINER/KEY",
            Self::Sftp => "[USER@]HOST[:PORT]/PATH",
            Self::Http | Self::Https => "HOST[:PORT]/PATH",
        };
        format!("write it as `{}://{rest}`", self.name())
    }
}

impl Url {
    /// `None` if `text` is a local path.
    pub fn parse(text: &str, usage: Usage) -> Option<Result<Self, BadUrl>> {
        let (name, rest) = split_scheme(text)?;
        let Some(scheme) = Scheme::of(text) else {
            let ours = Scheme::ALL.map(|scheme| format!("`{}`", scheme.name())).join(", ");
            return Some(Err(BadUrl {
                code: "E760",
                message: format!("a `{name}://` URL is no local file, and its scheme is none of {ours}"),
                help: "mount its volume, or copy the file to one of those stores".to_owned(),
            }));
        };
        if usage == Usage::JobPath {
            let rest = split_scheme(rest)
                .filter(|_| Scheme::of(rest) == Some(scheme))
                .map_or(rest, |(_, inner)| inner);
            let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
            let key = key.strip_prefix("~//").filter(|_| scheme == Scheme::Sftp).unwrap_or(key);
            let components = key.split('/').filter(|component| !matches!(*component, "" | "."));
            let tidy = [authority].into_iter().chain(components).collect::<Vec<_>>().join("/");
            return Some(Self::parse_rest(scheme, &tidy, Usage::Folder));
        }
        Some(Self::parse_rest(scheme, rest, usage))
    }

    fn parse_rest(scheme: Scheme, rest: &str, usage: Usage) -> Result<Self, BadUrl> {
        let bad = |code, problem: &str, help: &str| BadUrl {
            code,
            message: format!("the `{}://` URL {problem}", scheme.name()),
            help: help.to_owned(),
        };
        let malformed = |problem: &str| bad("E761", problem, &scheme.form());
        let (rest, query) = split_query(scheme, rest);
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let (user, address) =
            authority.rsplit_once('@').map_or((None, authority), |(user, address)| (Some(user), address));
        if user.is_some_and(|user| user.contains(':')) {
            return Err(bad("E761", "holds a password", "move it to `connection`, as a `${VARIABLE}`"));
        }
        let (host, port) = match scheme.default_port() {
            Some(default) => host_and_port(address, default).map_err(malformed)?,
            None if address.is_empty() => return Err(malformed("has no bucket")),
            None if authority.contains(|each| is_stray(each) || "@:[]".contains(each))
                || authority.starts_with('.') =>
            {
                return Err(malformed("has something other than a name in the place of the bucket"));
            }
            None => (address.to_owned(), None),
        };
        let key = if usage == Usage::Folder { key.trim_end_matches('/') } else { key };
        let is_root = key.is_empty() || (scheme == Scheme::Sftp && key == "~");
        match usage {
            Usage::Output if scheme.is_http() => {
                return Err(bad("E762", "can only be read", "write to a local file, a bucket or SFTP"));
            }
            Usage::Glob | Usage::Folder if scheme.is_http() => {
                return Err(bad("E762", "cannot be listed", "name each file, with `path` or `paths`"));
            }
            Usage::Folder if is_root => {}
            _ if is_root && query.is_none() => return Err(malformed("names no file")),
            _ if key.contains(char::is_control) => return Err(malformed("holds a control character")),
            _ if !scheme.is_http() && key.split('/').any(|part| matches!(part, "" | "." | "..")) => {
                return Err(bad(
                    "E761",
                    "has an empty, `.` or `..` component",
                    "write the whole path plainly",
                ));
            }
            _ => {}
        }
        let user = user.filter(|user| !user.is_empty()).map(str::to_owned);
        Ok(Self { scheme, user, host, port, key: key.to_owned(), query: query.map(str::to_owned) })
    }

    /// `SCHEME://BUCKET` or `SCHEME://HOST[:PORT]`.
    pub fn origin(&self) -> String {
        self.origin_with("")
    }

    fn origin_with(&self, mark: &str) -> String {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}://{mark}{}{port}", self.scheme.name(), self.host)
    }

    /// The user whose home folder its path starts in, if it starts in one. Empty if the URL names none.
    pub fn home_of(&self) -> Option<&str> {
        (self.scheme == Scheme::Sftp && self.key.split('/').next() == Some("~"))
            .then(|| self.user.as_deref().unwrap_or_default())
    }

    /// The origin of the paths by which a run knows this store's files.
    ///
    /// One bucket's name may be reached through several connections, and even stand for buckets at several
    /// endpoints. So all but the first have `ENDPOINT.CONNECTION@` in the place of a user, with numbers that the run
    /// hands out from 0.
    pub fn mounted(&self, endpoint: usize, connection: usize) -> String {
        self.origin_with(&if connection == 0 { String::new() } else { format!("{endpoint}.{connection}@") })
    }
}

impl Display for Url {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.origin(), self.key)
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, out)
    }
}

fn is_stray(character: char) -> bool {
    character.is_whitespace() || character.is_control() || "*?#%\\".contains(character)
}

fn host_and_port(address: &str, default: u16) -> Result<(String, Option<u16>), &'static str> {
    let (host, port) = match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
        Some((host, port)) => {
            let number = port.parse().ok().filter(|&number| number > 0 && !port.starts_with('+'));
            (host, Some(number.ok_or("has a password, or a port that is no number from 1 to 65535")?))
        }
        None => (address, None),
    };
    let is_valid = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(inside) => inside.parse::<std::net::Ipv6Addr>().is_ok(),
        None => !host.contains(|each| is_stray(each) || ":[]".contains(each)),
    };
    match host {
        "" => Err("has no host"),
        _ if !is_valid => Err("has something other than a name or an address in the place of the host"),
        _ => Ok((host.to_lowercase(), port.filter(|&port| port != default))),
    }
}

/// Takes the query off an HTTP URL, and drops its fragment, which is never sent.
fn split_query(scheme: Scheme, rest: &str) -> (&str, Option<&str>) {
    if !scheme.is_http() {
        return (rest, None);
    }
    let sent = rest.split_once('#').map_or(rest, |(sent, _)| sent);
    sent.split_once('?').map_or((sent, None), |(rest, query)| (rest, Some(query)))
}

/// The scheme as written and what follows `://`, if `text` is a URL of any scheme.
pub fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|each: char| !each.is_ascii_alphanumeric() && !"+-.".contains(each))?;
    // A single letter is a drive.
    let is_scheme = end > 1 && text.starts_with(|first: char| first.is_ascii_alphabetic());
    Some((&text[..end], text[end..].strip_prefix("://").filter(|_| is_scheme)?))
}

/// Whether `text` starts with `SCHEME://`.
pub fn is_url(text: &str) -> bool {
    split_scheme(text).is_some()
}

/// The origin and the key of a mounted URL.
pub fn split_origin(text: &str) -> Option<(&str, &str)> {
    let (_, rest) = split_scheme(text)?;
    let key = rest.find('/').map_or("", |slash| &rest[slash..]);
    Some((&text[..text.len() - key.len()], key.strip_prefix('/').unwrap_or(key)))
}

/// A path as messages and outputs show it: a URL loses its user, or its numbers if it is mounted, and its query.
pub fn shown(path: &str) -> Cow<'_, str> {
    let Some((name, rest)) = split_scheme(path) else { return path.into() };
    let rest = Scheme::of(path).map_or(rest, |scheme| split_query(scheme, rest).0);
    let user = rest.split('/').next().and_then(|authority| authority.rfind('@'));
    format!("{name}://{}", &rest[user.map_or(0, |at| at + 1)..]).into()
}

impl Deferred {
    /// The data path as it is written, and as messages [show](shown) it.
    pub fn shown(&self) -> String {
        shown(&self.to_string()).into_owned()
    }
}

/// A form of a mounted URL that is equal for all the connections that reach its file.
pub fn identity(mounted: &str) -> Cow<'_, str> {
    let marked = split_origin(mounted).and_then(|(origin, _)| split_scheme(origin)?.1.split_once('@'));
    match marked.and_then(|(mark, _)| Some((mark, mark.split_once('.')?.0))) {
        Some((_, "0")) => shown(mounted),
        Some((mark, endpoint)) => mounted.replacen(&format!("{mark}@"), &format!("{endpoint}@"), 1).into(),
        None => mounted.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str, usage: Usage) -> String {
        match Url::parse(text, usage) {
            None => "local".to_owned(),
            Some(url) => url.map_or_else(|bad| bad.code.to_owned(), |url| url.to_string()),
        }
    }

    #[test]
    fn aliases_hosts_and_default_ports_are_resolved() {
        for (text, expected) in [
            ("S3A://Depot/A%20b?.csv", "s3://Depot/A%20b?.csv"),
            ("sftp://me@corp@Files.Example:22/~/a", "sftp://files.example/~/a"),
            ("sftp://[::1]:2222/a", "sftp://[::1]:2222/a"),
            ("sftp://[::1]/a", "sftp://[::1]/a"),
            ("HTTPS://u@h:443/a/../b?sig=a/b#c", "https://h/a/../b"),
            ("c://a", "local"),
            ("in/s3://a/b", "local"),
            ("hdfs://h/a", "E760"),
        ] {
            assert_eq!(parsed(text, Usage::Input), expected, "{text}");
        }
    }

    #[test]
    fn malformed_urls_are_refused() {
        let malformed = "s3:// s3:///k s3://b s3://b/ s3://b/a//k s3://b/./k gs://b/k/ az://u@c/k s3://b:1/k s3://b*/k \
            sftp://u:p@h/k sftp://u:p/w@h/k sftp://h:0/k sftp://u@/k sftp://h/~ sftp://h/~/../k https://h https://u:p@h/k";
        for text in malformed.split(' ') {
            assert_eq!(parsed(text, Usage::Input), "E761", "{text}");
        }
        assert_eq!([Usage::Output, Usage::Glob].map(|usage| parsed("http://h/a", usage)), ["E762"; 2]);
        assert_eq!(["s3://b", "s3://b/a/"].map(|text| parsed(text, Usage::Folder)), ["s3://b/", "s3://b/a"]);
    }

    #[test]
    fn connections_to_one_endpoint_reach_one_file() {
        let url = Url::parse("s3://b/k@1.2", Usage::Output).unwrap().unwrap();
        let paths =
            [(0, 0), (0, 1), (1, 2), (1, 3)].map(|(at, by)| format!("{}/{}", url.mounted(at, by), url.key));
        assert!(paths.iter().all(|path| shown(path) == "s3://b/k@1.2"));
        let [a, b, c, d] = paths.each_ref().map(|path| identity(path));
        assert!(a == b && b != c && c == d);
    }
}
