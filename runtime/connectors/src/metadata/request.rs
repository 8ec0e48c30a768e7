//! The keys of a data source that describe an HTTP request. Their placeholders are left to whoever uses them.

use std::collections::BTreeMap;

use clinker_columns::error::{Result, RunError};
use clinker_plan::Deferred;
use clinker_plan::rest::{Auth, Body, JsonTemplate, RequestKeys};
use serde_yaml::{Mapping, Value};

use super::Entry;

/// The `headers`, `query`, `body` and `auth` of `entry`.
pub fn keys(entry: &Entry) -> Result<RequestKeys> {
    let deferred = |map: &BTreeMap<String, String>| {
        Vec::from_iter(map.iter().map(|(name, text)| (name.clone(), Deferred::parse(text))))
    };
    let body = entry.body.as_ref().map(|body| match body {
        Value::Mapping(map) => members(map).map(Body::Object),
        Value::Sequence(_) => json(body).map(Body::Array),
        scalar => text(scalar).map(|text| Body::Text(Deferred::parse(&text))),
    });
    let unusable = || {
        RunError::config("its `body` holds something that JSON cannot: a tag, an infinity or a nested key")
    };
    Ok(RequestKeys {
        url: None,
        headers: deferred(&entry.headers),
        query: deferred(&entry.query),
        body: body.map(|body| body.ok_or_else(unusable)).transpose()?,
        auth: Auth::of(deferred(&entry.auth)).map_err(RunError::config)?,
    })
}

fn json(value: &Value) -> Option<JsonTemplate> {
    match value {
        Value::Mapping(map) => members(map).map(JsonTemplate::object),
        Value::Sequence(items) => items.iter().map(json).collect::<Option<Vec<_>>>().map(JsonTemplate::array),
        Value::String(text) => Some(JsonTemplate::string(Deferred::parse(text))),
        scalar => text(scalar).map(JsonTemplate::literal),
    }
}

fn members(map: &Mapping) -> Option<Vec<(String, JsonTemplate)>> {
    map.iter().map(|(name, value)| text(name).zip(json(value))).collect()
}

fn text(scalar: &Value) -> Option<String> {
    match scalar {
        Value::Null => Some("null".to_owned()),
        Value::Bool(flag) => Some(flag.to_string()),
        Value::Number(number) => number.is_finite().then(|| number.to_string()),
        Value::String(text) => Some(text.clone()),
        Value::Sequence(_) | Value::Mapping(_) | Value::Tagged(_) => None,
    }
}
