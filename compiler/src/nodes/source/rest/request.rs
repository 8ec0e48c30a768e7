//! The keys of an HTTP request whose placeholders are left for the run. No message here quotes a value.

use clinker_plan::Deferred;
use clinker_plan::Value;
use clinker_plan::deferred::Piece;
use clinker_plan::rest::{Auth, AuthScheme, Body, JsonTemplate, is_secret_name};

use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::Code;
use crate::model::Report;

pub const HEADERS: Key = Key::new("headers", Shape::Map(&Shape::DataPath), "Headers for each request.");
pub const AUTH: Key = Key::new("auth", Shape::Record(&[LOGIN]), "How a request proves who sends it.");

keys! { pub LOGIN:
    scheme: Word(AuthScheme::NAMES), default("none"), "The kind of login.";
    token: DataPath, "For `bearer`: the token, best given as `${NAME}`.";
    name: DataPath, "For `header`: the header's name.";
    value: DataPath, "For `header`: its value, best given as `${NAME}`.";
    user: DataPath, "For `basic`: the user.";
    password: DataPath, "For `basic`: the password, best given as `${NAME}`.";
    token_url: DataPath, "For `oauth2`: where the client-credentials grant gives a token.";
    client_id: DataPath, "For `oauth2`: the client's id.";
    client_secret: DataPath, "For `oauth2`: the client's secret, best given as `${NAME}`.";
    scope: DataPath, "For `oauth2`: the scopes to ask for, if any.";
}

/// Checks as much of the URL of `key` as its text shows. `code` is for text that is no HTTP URL.
pub fn url(setting: Setting<'_>, key: &str, code: Code, report: &mut Report) -> Option<Deferred> {
    let url = setting.given()?.deferred()?;
    // A placeholder may stand for any part, so only the text before the first is certain.
    let is_text = |piece: &&Piece| matches!(piece, Piece::Text(_));
    let start =
        Deferred(url.0.iter().take_while(is_text).cloned().collect()).to_string().to_ascii_lowercase();
    let is_whole = url.literal().is_some();
    let may_be = |scheme: &str| start.starts_with(scheme) || (!is_whole && scheme.starts_with(&start));
    let shape = Deferred(
        url.0
            .iter()
            .map(|piece| if is_text(&piece) { piece.clone() } else { Piece::Text("x".into()) })
            .collect(),
    );
    let shape = shape.to_string();
    let authority =
        shape.split_once("://").map_or(&*shape, |(_, rest)| rest).split(['/', '?', '#']).next()?;
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (code, cause, help) = match () {
        () if !may_be("https://") && !may_be("http://") => {
            (code, "does not start with `https://` or `http://`", "write it as `https://HOST/PATH`")
        }
        () if user.contains(':') => {
            (Code::E761, "holds a password", "give the user and password in `auth`, with `scheme: basic`")
        }
        () if host.is_empty() || host.starts_with(':') => {
            (Code::E761, "has no host", "write it as `https://HOST/PATH`")
        }
        () => {
            if query_has_secret(&url) {
                warn_of_secret(setting, report);
            }
            return Some(url);
        }
    };
    report.fail(setting.diagnostic(code, format!("`{key}` {cause}")).help(help))
}

/// Whether the query of `url` spells out a secret.
pub fn query_has_secret(url: &Deferred) -> bool {
    written(url).split_once('?').is_some_and(|(_, query)| has_secret(query))
}

/// What stands for a placeholder in [`written`] text.
const PLACEHOLDER: &str = "\0";

/// As much of `text` as a plan holds.
fn written(text: &Deferred) -> String {
    let pieces = text.0.iter().map(|piece| match piece {
        Piece::Text(text) | Piece::Variable { default: Some(text), .. } => text.as_str(),
        _ => PLACEHOLDER,
    });
    pieces.collect()
}

/// Whether a query, a form or JSON text gives a value to the name of a secret.
fn has_secret(written: &str) -> bool {
    let is_padding = |next: char| next.is_whitespace() || "\"'}".contains(next);
    let mut entries = written.split(['&', ',', '{', '\n']).filter_map(|entry| entry.split_once(['=', ':']));
    entries.any(|(name, value)| {
        is_secret_name(name.trim_matches(is_padding))
            && !value.trim_matches(is_padding).is_empty()
            && !value.contains(PLACEHOLDER)
    })
}

/// `code` is for a name or value that no header can have.
pub fn headers(map: Setting<'_>, code: Code, report: &mut Report) -> Vec<(String, Deferred)> {
    check_headers(map, code, report);
    entries(map, report)
}

/// Checks the names and values of `headers`, as far as they are written out.
pub fn check_headers(map: Setting<'_>, code: Code, report: &mut Report) {
    for (name, value) in map.pairs() {
        check_header_name(name, name.text(), code, report);
        check_header_value(value, code, report);
    }
}

/// The entries of `headers` or `query`.
pub fn entries(map: Setting<'_>, report: &mut Report) -> Vec<(String, Deferred)> {
    let entry = |(name, value): (Setting<'_>, Setting<'_>)| {
        let name = name.text()?;
        let text = if is_secret_name(name) { secret(value, report) } else { value.deferred() };
        Some((name.to_owned(), text?))
    };
    map.pairs().filter_map(entry).collect()
}

/// Lowers `auth`. The parameters are those of [`check_login`].
pub fn auth(auth: Setting<'_>, may_be_completed: bool, code: Code, report: &mut Report) -> Auth {
    check_login(auth, may_be_completed, code, report);
    let value = |&key: &Key| {
        let (setting, is_secret) = (auth.get(key).given()?, key == LOGIN::value || is_secret_name(key.name));
        Some((key.name.to_owned(), if is_secret { secret(setting, report) } else { setting.deferred() }?))
    };
    Auth::of(LOGIN.iter().filter_map(value)).unwrap_or_default()
}

/// Holds the keys of `auth` against its scheme. It `may_be_completed` if a data source can supply what is missing.
/// `code` is for a key that is bad or missing.
pub fn check_login(auth: Setting<'_>, may_be_completed: bool, code: Code, report: &mut Report) {
    let [name, token_url, written] = [LOGIN::name, LOGIN::token_url, LOGIN::scheme].map(|key| auth.get(key));
    check_header_name(name, name.deferred().and_then(|name| name.literal()).as_deref(), code, report);
    [LOGIN::token, LOGIN::value].into_iter().for_each(|key| check_header_value(auth.get(key), code, report));
    url(token_url, LOGIN::token_url.name, code, report);
    let scheme =
        written.text().and_then(AuthScheme::named).filter(|_| written.is_given() || !may_be_completed);
    let Some(scheme) = scheme else { return };
    for &key in &LOGIN[1..] {
        let (verb, help) = match auth.get(key).is_given() {
            true if !scheme.takes(key.name) => ("takes no", "remove it, or set the `scheme` that it is for"),
            false if scheme.required().contains(&key.name) && !may_be_completed => ("needs", "add it"),
            _ => continue,
        };
        let message = format!("the `auth` scheme `{}` {verb} `{key}`", scheme.name());
        report.add(auth.get(key).key_diagnostic(code, message).help(format!("{help}. `{key}`: {}", key.doc)));
    }
}

pub fn body(setting: Setting<'_>, report: &mut Report) -> Option<Body> {
    Some(match setting.given()? {
        map if map.is_map() => Body::Object(members(map, report)?),
        list if list.is_list() => Body::Array(json(list, report)?),
        setting => {
            let text = setting.deferred()?;
            if has_secret(&written(&text)) {
                warn_of_secret(setting, report);
            }
            Body::Text(text)
        }
    })
}

fn members(map: Setting<'_>, report: &mut Report) -> Option<Vec<(String, JsonTemplate)>> {
    let member = |(name, value): (Setting<'_>, Setting<'_>)| {
        let name = name.raw_text()?;
        if is_secret_name(name) && value.is_given() {
            secret(value, report);
        }
        Some((name.to_owned(), json(value, report)?))
    };
    map.pairs().map(member).collect()
}

/// A scalar with a placeholder is a string, whatever its value turns out to be.
fn json(setting: Setting<'_>, report: &mut Report) -> Option<JsonTemplate> {
    if setting.is_map() {
        return members(setting, report).map(JsonTemplate::object);
    }
    if setting.is_list() {
        return setting
            .items()
            .map(|item| json(item, report))
            .collect::<Option<Vec<_>>>()
            .map(JsonTemplate::array);
    }
    let Some(text) = setting.given().and_then(Setting::deferred) else {
        return Some(JsonTemplate::literal("null"));
    };
    let typed = text.literal().and_then(|written| Some((setting.value()?, written)));
    Some(match typed {
        Some((Value::Bool(flag), _)) => JsonTemplate::literal(flag),
        // A number keeps its digits, if JSON can spell it so.
        Some((Value::Int(_) | Value::Float(_), written)) if written.parse::<serde_json::Number>().is_ok() => {
            JsonTemplate::literal(written)
        }
        Some((Value::Int(number), _)) => JsonTemplate::literal(number),
        Some((Value::Float(number), _)) => JsonTemplate::literal(number),
        _ => JsonTemplate::string(text),
    })
}

/// The value of a secret, with a warning if the file holds it. `Bearer ${TOKEN}` does not.
fn secret(setting: Setting<'_>, report: &mut Report) -> Option<Deferred> {
    let text = setting.deferred()?;
    let has_default =
        |piece: &Piece| matches!(piece, Piece::Variable { default: Some(text), .. } if !text.is_empty());
    if text.literal().is_some_and(|text| !text.is_empty()) || text.0.iter().any(has_default) {
        warn_of_secret(setting, report);
    }
    Some(text)
}

fn warn_of_secret(setting: Setting<'_>, report: &mut Report) {
    let diagnostic =
        setting.key_diagnostic(Code::W750, "this secret is written out, so a compiled plan holds it");
    report.add(
        diagnostic
            .help("take it from the environment, as in `${API_TOKEN}`, or use `metadata_datasource_id`"),
    );
}

fn check_header_name(setting: Setting<'_>, name: Option<&str>, code: Code, report: &mut Report) {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    if name.is_some_and(|name| name.is_empty() || !name.bytes().all(is_allowed)) {
        report.add(
            setting
                .diagnostic(code, "this is not the name of a header")
                .help("a name has letters, digits and `-`"),
        );
    }
}

fn check_header_value(setting: Setting<'_>, code: Code, report: &mut Report) {
    if setting
        .deferred()
        .is_some_and(|text| text.to_string().contains(|next: char| next.is_ascii_control() && next != '\t'))
    {
        report.add(setting.diagnostic(code, "a header cannot carry a line end or another control character"));
    }
}
