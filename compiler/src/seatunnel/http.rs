//! The Http source, which is a pipeline's REST source with a job's ways to find the records of a page.

use std::time::Duration;

use clinker_plan::Type;
use clinker_plan::dialect::{Nesting, TextDialect};
use clinker_plan::json_path::JsonPath;
use clinker_plan::rest::{
    Body, Content, Extraction, LastPage, Method, Pagination, RequestKeys, RestSource, Waiting,
};
use clinker_plan::source::{JsonLayout, Origin, ReadFormat};

use super::local_file::{DATES, dates};
use super::nodes::LoweredPlugin;
use super::table::{DataSet, all};
use super::{Plugin, schema};
use crate::config::{Key, Setting, Shape, Variant, keys};
use crate::diagnostic::Code;
use crate::model::Report;
use crate::nodes::source::rest::request;

pub const VARIANT: Variant =
    Variant { name: "Http", doc: "Reads the pages of an HTTP API.", keys: &[OPTIONS, DATES] };

/// A job cannot set the cap, which only keeps an API that ignores the page's number from running for ever.
const MAX_PAGES: u64 = 100_000;

keys! { OPTIONS:
    url: DataPath, required, "The URL to ask.";
    method: Word(&["GET", "POST"]), default("GET"), "The method of each request.";
    ..request::HEADERS;
    params: Map(&DataPath), "Parameters for the URL's query.";
    body: DataPath, "The text to send, as JSON unless `headers` has another `Content-Type`.";
    format: Word(&["text", "json"]), default("text"), "`text` gives the body as the column `content`; `json` needs a `schema`.";
    enable_multi_lines: Flag, default("false"), "Whether each line of the body is taken by itself.";
    ..schema::KEY;
    content_field: Text, "A JSONPath to the records.";
    json_field: Map(&Text), "For each column, a JSONPath to its values.";
    pageing: Record(&[PAGING]), "Asks for numbered pages.";
    retry: Int { min: 0, max: u32::MAX as i64 }, default("3"), "How often a request that fails is repeated.";
    retry_backoff_multiplier_ms: Shape::COUNT, default("100"), "The first pause between attempts, which then doubles.";
    retry_backoff_max_ms: Shape::COUNT, default("10000"), "The longest pause between attempts.";
    connect_timeout_ms: Shape::COUNT, default("12000"), "How long making a connection may take; 0 is no limit.";
    socket_timeout_ms: Shape::COUNT, default("60000"), "How long a request may make no progress; 0 is no limit.";
    ..Key::unsupported("keep_params_as_form");
    ..Key::hint("keep_page_param_as_http_param");
    ..Key::hint("poll_interval_millis");
    ..Key::hint("json_filed_missed_return_null");
}

keys! { PAGING:
    page_field: Text, default("page"), "The parameter with the page's number.";
    start_page_number: Shape::COUNT, default("1"), "The number of the first page to read.";
    total_page_size: Shape::COUNT, default("0"), "How many pages there are; 0 if that is not known.";
    batch_size: Shape::POSITIVE, default("100"), "How many records a full page has. With no total, a shorter one is the last.";
    ..Key::unsupported("page_type");
    ..Key::unsupported("cursor_field");
    ..Key::unsupported("cursor_response_field");
    ..Key::unsupported("use_placeholder_replacement");
}

pub fn lower(plugin: &mut Plugin<'_>) -> Option<LoweredPlugin> {
    let (config, report) = (plugin.config, &mut plugin.report);
    let request = RequestKeys {
        url: request::url(config.get(OPTIONS::url), "url", Code::E780, report),
        headers: request::headers(config.get(request::HEADERS), Code::E780, report),
        query: request::entries(config.get(OPTIONS::params), report),
        body: config.get(OPTIONS::body).deferred().map(Body::Text),
        ..RequestKeys::default()
    };
    let dates = dates(config, report);
    let (table, content) = if config.get(OPTIONS::format).word()? == "json" {
        json(config, report)?
    } else {
        text(config, report)
    };
    let api = RestSource {
        request,
        datasource: None,
        method: if config.get(OPTIONS::method).word()? == "POST" { Method::Post } else { Method::Get },
        pagination: config.get(OPTIONS::pageing).given().map_or(Some(Pagination::None), pagination)?,
        parameters_in_body: false,
        max_pages: MAX_PAGES,
        max_records: None,
        waiting: waiting(config)?,
        ca_file: None,
        verify: None,
        extraction: Some(Extraction { by_line: config.get(OPTIONS::enable_multi_lines).flag(), content }),
    };
    let (dates, origin) =
        (dates?, Origin::Rest { api: api.into(), format: ReadFormat::Json(JsonLayout::Ndjson) });
    let LoweredPlugin::Source(mut source, table) = LoweredPlugin::source(plugin, origin, table, None) else {
        return None;
    };
    source.text.verbatim = true;
    for (column, declared) in source.columns.iter_mut().zip(table.columns.values()) {
        let dialect =
            TextDialect { ty: declared.ty, dates: dates.clone(), null: None, nesting: Nesting::Native };
        column.conversion.dialect = Some(dialect.into());
    }
    Some(LoweredPlugin::Source(source, table))
}

fn text(config: Setting<'_>, report: &mut Report) -> (DataSet, Content) {
    for key in [schema::KEY, OPTIONS::content_field, OPTIONS::json_field]
        .into_iter()
        .filter(|&key| config.get(key).is_given())
    {
        let message =
            format!("`{key}` is ignored, as `format` is `text`, which gives the one column `content`");
        report.add(
            config.get(key).key_diagnostic(Code::W803, message).help("set `format = json`, or remove it"),
        );
    }
    let table = DataSet { columns: [("content".into(), Type::String.into())].into(), ..DataSet::default() };
    (table, Content::Text("content".into()))
}

fn json(config: Setting<'_>, report: &mut Report) -> Option<(DataSet, Content)> {
    let Some(declared) = config.get(schema::KEY).given() else {
        let diagnostic =
            config.get(OPTIONS::format).diagnostic(Code::E503, "`format = json` needs a `schema`");
        return report.fail(diagnostic.help("declare the columns: `schema { fields { id = int } }`"));
    };
    let part = config.get(OPTIONS::content_field).given().map(|part| path(part, report));
    let table = schema::lower(declared, report)?;
    let field = |(name, value): (Setting<'_>, Setting<'_>)| {
        let column = table.find(name.text()?, name.loc(), OPTIONS::json_field.name, report);
        let path = path(value, report);
        Some((table.name_of(column?).clone(), path?))
    };
    let fields = all(config.get(OPTIONS::json_field).pairs().map(field))?;
    Some((table, Content::Json { part: part.map_or(Some(None), |part| part.map(Some))?, fields }))
}

fn path(setting: Setting<'_>, report: &mut Report) -> Option<JsonPath> {
    let text = setting.text()?;
    JsonPath::parse(text).or_else(|| {
        let diagnostic = setting.diagnostic(Code::E801, format!("the JSONPath `{text}` is unsupported"));
        report.fail(diagnostic.help("the supported steps are names, indexes and `*`, as in `$.data[*].id`"))
    })
}

fn pagination(paging: Setting<'_>) -> Option<Pagination> {
    Some(Pagination::PageNumber {
        page_param: paging.get(PAGING::page_field).text()?.to_owned(),
        start: paging.get(PAGING::start_page_number).count()?,
        size: None,
        last: match paging.get(PAGING::total_page_size).count()? {
            0 => LastPage::ShorterThan(paging.get(PAGING::batch_size).count()?),
            total => LastPage::Total(total),
        },
    })
}

fn waiting(config: Setting<'_>) -> Option<Waiting> {
    let time = |key| config.get(key).count().map(Duration::from_millis);
    let limit = |key| time(key).map(|limit| if limit.is_zero() { Duration::MAX } else { limit });
    Some(Waiting {
        retries: config.get(OPTIONS::retry).count()?.try_into().ok(),
        timeout: limit(OPTIONS::socket_timeout_ms),
        connect_timeout: limit(OPTIONS::connect_timeout_ms),
        first_pause: time(OPTIONS::retry_backoff_multiplier_ms),
        longest_pause: time(OPTIONS::retry_backoff_max_ms),
        ..Waiting::default()
    })
}
