//! `transport: { kind: rest }`: a source that reads the pages of an HTTP API.

mod pagination;
pub mod request;

use std::time::Duration;

use clinker_plan::rest::{Body, Method, RequestKeys, RestSource, Waiting};

use super::files;
use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::Code;
use crate::model::Report;
use crate::nodes::remote;

/// The `transport` of a source, in its short form or its long one.
pub const TRANSPORT: Shape = Shape::Either(&[Shape::Word(&["file"]), Shape::Record(&[KEYS])]);

keys! { pub KEYS:
    kind: Word(&["file", "rest"]), required, "`rest` reads the pages of an HTTP API, and takes the keys below.";
    url: DataPath, "The URL of the first page. It is required, unless a data source has it.";
    max_pages: Shape::POSITIVE, "Required. The run fails if the API has records beyond this many pages.";
    max_records: Shape::POSITIVE, "Reading stops after this many records.";
    method: Word(&["GET", "POST", "get", "post"]), default("GET"), "The method of each request.";
    body: Template, "Text, which is sent as it is, or a map or list, which is sent as JSON.";
    ..request::HEADERS;
    query: Map(&DataPath), "Parameters for the URL's query. They are percent-encoded.";
    ..request::AUTH;
    pagination: Record(&[pagination::KEYS]), "How the next page is asked for.";
    metadata_datasource_id: DataPath, "A data source that supplies `url`, `headers`, `query`, `body` and `auth`.";
    retries: Int { min: 0, max: u32::MAX as i64 }, default("3"), "How often a request that fails is repeated.";
    timeout_secs: Number, default("30"), "How long a request may make no progress.";
    max_wait_secs: Shape::COUNT, default("300"), "The longest `Retry-After` that is waited for.";
    ca_file: DataPath, "A PEM file of root certificates to trust beside the system's.";
    verify: Flag, default("true"), "Whether the server's certificate is verified.";
}

/// Whether `transport` is that of a REST source. Any other may have no key but its `kind`.
pub fn is_chosen(transport: Setting<'_>, report: &mut Report) -> bool {
    let kind = transport.get(KEYS::kind).word();
    if kind == Some("file") {
        refuse_keys(transport, KEYS[1..].iter().copied(), "`kind: file`", report);
    }
    kind == Some("rest")
}

/// Lowers the `transport` of the source `config`.
pub fn lower(config: Setting<'_>, report: &mut Report) -> Option<RestSource> {
    let transport = config.get(super::KEYS::transport);
    check_source(config, report);
    let mut ids = [transport, config]
        .map(|holder| holder.get(remote::DATASOURCE))
        .into_iter()
        .filter_map(Setting::given);
    let datasource = ids.next();
    if let Some(second) = ids.next() {
        let diagnostic = second.key_diagnostic(Code::E780, "`metadata_datasource_id` is given twice");
        report.add(diagnostic.help("keep this one, or the one in `transport`"));
    }
    let needed = [KEYS::max_pages].into_iter().chain(datasource.is_none().then_some(KEYS::url));
    require_keys(transport, needed, "a REST source", report);
    let request = RequestKeys {
        url: request::url(transport.get(KEYS::url), "url", Code::E780, report),
        headers: request::headers(transport.get(request::HEADERS), Code::E780, report),
        query: request::entries(transport.get(KEYS::query), report),
        body: request::body(transport.get(KEYS::body), report),
        auth: request::auth(transport.get(request::AUTH), datasource.is_some(), Code::E780, report),
    };
    let is_post = transport.get(KEYS::method).word()?.eq_ignore_ascii_case("post");
    let paging = transport.get(KEYS::pagination);
    let (pagination, place) =
        (pagination::lower(paging, config.variant(), report), paging.get(pagination::KEYS::in_));
    let parameters_in_body = place.word() == Some("body");
    let has_map =
        request.body.as_ref().map_or(is_post || datasource.is_some(), |body| matches!(body, Body::Object(_)));
    if parameters_in_body && !has_map {
        let diagnostic = place.diagnostic(Code::E780, "`in: body` needs a `body` that is a map");
        report.add(diagnostic.help("write `method: POST` and `body: { }`, with any fixed members in it"));
    }
    let waiting = waiting(transport, report);
    Some(RestSource {
        request,
        datasource: datasource.and_then(Setting::deferred),
        method: if is_post { Method::Post } else { Method::Get },
        pagination: pagination?,
        parameters_in_body,
        max_pages: transport.get(KEYS::max_pages).count()?,
        max_records: transport.get(KEYS::max_records).count(),
        waiting: waiting?,
        ca_file: transport.get(KEYS::ca_file).deferred(),
        verify: transport.get(KEYS::verify).given().map(Setting::flag),
        extraction: None,
    })
}

/// Refuses what a source may have only if it reads files.
fn check_source(config: Setting<'_>, report: &mut Report) {
    if let Some(format) = config.variant().filter(|format| !matches!(*format, "json" | "xml")) {
        let diagnostic = config
            .tag()
            .diagnostic(Code::E220, format!("a REST source reads `json` or `xml`, not `{format}`"));
        report.add(
            diagnostic
                .help("to read one file from a web server, remove `transport` and give its URL as `path`"),
        );
    }
    if super::incremental::is_incremental(config) {
        let message = "a REST source cannot be `incremental`: nothing tells what has been loaded of it";
        let diagnostic = config.get(super::incremental::KEY).key_diagnostic(Code::E400, message);
        report.add(diagnostic.help("remove it, and ask the API for new records with a parameter in `query`"));
    }
    for &key in files::KEYS.iter().filter(|&&key| key != remote::DATASOURCE) {
        let Some(setting) = config.get(key).given() else { continue };
        let diagnostic =
            setting.key_diagnostic(Code::E219, format!("`{key}` is for files, and this source reads an API"));
        report.add(
            diagnostic
                .label(config.get(super::KEYS::transport).key_loc(), "the API")
                .help("keep one of them"),
        );
    }
}

fn waiting(transport: Setting<'_>, report: &mut Report) -> Option<Waiting> {
    let timeout = transport.get(KEYS::timeout_secs);
    let seconds = timeout.number()?;
    if seconds <= 0.0 {
        return report.fail(timeout.diagnostic(Code::E780, "`timeout_secs` must be more than 0"));
    }
    Some(Waiting {
        retries: transport.get(KEYS::retries).given().and_then(|retries| retries.count()?.try_into().ok()),
        timeout: timeout.given().map(|_| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        max_wait: Duration::from_secs(transport.get(KEYS::max_wait_secs).count()?),
        ..Waiting::default()
    })
}

/// Reports each of `keys` that `record` lacks. `owner` is what needs them.
fn require_keys(record: Setting<'_>, keys: impl IntoIterator<Item = Key>, owner: &str, report: &mut Report) {
    for key in keys.into_iter().filter(|&key| !record.get(key).is_given()) {
        let diagnostic = record.get(key).diagnostic(Code::E780, format!("{owner} needs `{key}`"));
        report.add(diagnostic.here(format!("no `{key}` is given")).help(format!("`{key}`: {}", key.doc)));
    }
}

/// Reports each of `keys` that `record` has. `owner` is what has no use for them.
fn refuse_keys(record: Setting<'_>, keys: impl IntoIterator<Item = Key>, owner: &str, report: &mut Report) {
    for key in keys.into_iter().filter(|&key| record.get(key).is_given()) {
        let diagnostic = record.get(key).key_diagnostic(Code::E780, format!("{owner} takes no `{key}`"));
        report.add(diagnostic.help(format!("remove it. `{key}`: {}", key.doc)));
    }
}
