//! Which page follows which, for each strategy.

use std::collections::BTreeMap;

use clinker_columns::error::{Result, RunError};
use clinker_formats::json::select::{push_compact, select};
use clinker_plan::json_path::{JsonPath, Step};
use clinker_plan::rest::{LastPage, Pagination};
use clinker_plan::suggest;
use foldhash::HashSet;
use http::HeaderMap;
use serde::de::IgnoredAny;
use url::Url;

use super::{RestApi, link_header};
use crate::remote::http::shown;
use crate::remote::web::query;
use crate::remote::web::session::resolve_link;

/// What asks for one page.
#[derive(Clone)]
pub enum Position {
    /// The source's URL alone.
    Start,
    Offset(u64),
    Number(u64),
    /// A cursor, as JSON text.
    Token(String),
    Link(Url),
}

/// What is known of a page once it has been decoded.
pub struct Decoded<'a> {
    /// Where it came from, after any redirects.
    pub url: &'a Url,
    pub headers: &'a HeaderMap,
    /// How many records the server sent.
    pub records: u64,
    /// Gives the page as UTF-8.
    pub text: &'a dyn Fn() -> Result<String>,
}

/// The way through one source's pages.
pub struct Paginator<'a> {
    api: &'a RestApi,
    /// That of the page at hand.
    pub position: Position,
    first_page_records: Option<u64>,
    /// The last total of pages that the API has stated.
    stated_total: f64,
    /// Whether an empty page came before the last of those.
    has_ended_early: bool,
    /// A hash of each link and token that has been used.
    used: HashSet<blake3::Hash>,
}

impl Position {
    /// The names and JSON texts of the parameters that stand for it.
    pub fn parameters<'p>(&self, pagination: &'p Pagination) -> Vec<(&'p str, String)> {
        match (pagination, self) {
            (Pagination::Offset { limit, offset_param, limit_param }, Self::Offset(offset)) => {
                vec![(offset_param, offset.to_string()), (limit_param, limit.to_string())]
            }
            (Pagination::PageNumber { page_param, size, .. }, Self::Number(number)) => {
                let size = size.iter().map(|(name, size)| (&**name, size.to_string()));
                [(&**page_param, number.to_string())].into_iter().chain(size).collect()
            }
            (Pagination::CursorToken { cursor_param, .. }, Self::Token(token)) => {
                vec![(cursor_param, token.clone())]
            }
            _ => Vec::new(),
        }
    }
}

impl<'a> Paginator<'a> {
    pub fn new(api: &'a RestApi) -> Self {
        let position = match api.source.pagination {
            Pagination::Offset { .. } => Position::Offset(0),
            Pagination::PageNumber { start, .. } => Position::Number(start),
            _ => Position::Start,
        };
        let used = [blake3::hash(api.url.as_str().as_bytes())].into_iter().collect();
        Self { api, position, first_page_records: None, stated_total: 0.0, has_ended_early: false, used }
    }

    /// The total of pages that the API has stated, if they have ended short of it.
    pub fn unreached_total(&self) -> Option<f64> {
        self.has_ended_early.then_some(self.stated_total)
    }

    /// Moves on from `page`, and returns `false` if that was the last.
    pub fn advance(&mut self, page: &Decoded<'_>) -> Result<bool> {
        if let Pagination::CursorToken { next_token: pointer, .. } | Pagination::NextUrl(pointer) =
            &self.api.source.pagination
            && self.first_page_records.is_none()
        {
            refuse_misspelt(page, pointer)?;
        }
        let first_page_records = *self.first_page_records.get_or_insert(page.records);
        let next = match (&self.api.source.pagination, &self.position) {
            // A server may give fewer records than it is asked for, so the first page shows what a full one holds.
            (&Pagination::Offset { limit, .. }, &Position::Offset(offset)) => (page.records
                >= limit.min(first_page_records).max(1))
            .then_some(Position::Offset(offset + page.records)),
            (Pagination::PageNumber { start, last, .. }, &Position::Number(number)) => {
                let count = number + u64::from(*start == 0);
                (!self.is_last(page, count, last)?).then_some(Position::Number(number + 1))
            }
            (Pagination::CursorToken { next_token, .. }, _) => match value_at(page, next_token)? {
                Some(token) => self.use_once(&token, "token").map(|()| Some(Position::Token(token)))?,
                None => None,
            },
            (Pagination::NextUrl(pointer), _) => match value_at(page, pointer)? {
                Some(link) if link.starts_with('"') => Some(self.follow(page, &plain_text(&link))?),
                Some(_) => {
                    return Err(refusal(format!("the next link, at `{}`, is not a string", pointer.written)));
                }
                None => None,
            },
            (Pagination::LinkHeader, _) => {
                link_header::next(page.headers).map(|link| self.follow(page, &link)).transpose()?
            }
            _ => None,
        };
        Ok(next.map(|next| self.position = next).is_some())
    }

    /// `count` is how many pages there are up to `page`, those before `start` included.
    fn is_last(&mut self, page: &Decoded<'_>, count: u64, last: &LastPage) -> Result<bool> {
        let pointer = match last {
            LastPage::ShorterThan(full) => return Ok(page.records < *full),
            LastPage::Total(total) => return Ok(count >= *total),
            LastPage::StatedTotal(_) if page.records == 0 => {
                self.has_ended_early = (count as f64) < self.stated_total;
                return Ok(true);
            }
            LastPage::StatedTotal(pointer) => pointer,
        };
        let Some(total) = value_at(page, pointer)? else { return Ok(false) };
        match plain_text(&total).parse::<f64>() {
            // Some APIs give -1 for a total that they do not know.
            Ok(total) => {
                self.stated_total = total;
                Ok(total >= 0.0 && count as f64 >= total)
            }
            Err(_) => {
                Err(RunError::io(format!("the total of pages, at `{}`, is not a number", pointer.written))
                    .help("correct `total_pages_pointer`, or leave it out to read up to an empty page"))
            }
        }
    }

    fn follow(&mut self, page: &Decoded<'_>, link: &str) -> Result<Position> {
        let mut target =
            resolve_link(page.url, link).map_err(|cause| refusal(format!("the next link leads {cause}")))?;
        if target.origin() != self.api.url.origin() {
            return Err(refusal(format!("the next link leads to another origin, `{}`", shown(&target)))
                .help("if that server is the right one, name it in `url`"));
        }
        query::complete(&mut target, self.api.session.query());
        self.use_once(target.as_str(), "link").map(|()| Position::Link(target))
    }

    fn use_once(&mut self, text: &str, what: &str) -> Result<()> {
        if self.used.insert(blake3::hash(text.as_bytes())) {
            return Ok(());
        }
        Err(refusal(format!("the next {what} has been used before, so the pages would never end"))
            .help("check that `pagination` has the strategy and the names that the API uses"))
    }
}

/// The content of a JSON string, or any other value's JSON text.
pub fn plain_text(json: &str) -> String {
    serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())
}

/// The JSON text at `pointer`, unless that is absent, null or empty.
fn value_at(page: &Decoded<'_>, pointer: &JsonPath) -> Result<Option<String>> {
    let (text, mut value) = ((page.text)()?, String::new());
    if text.trim_ascii().is_empty() {
        return Ok(None);
    }
    let found = select(&text, pointer).map_err(|_| {
        RunError::io(format!("it is not one JSON value, so `{}` leads nowhere", pointer.written))
    })?;
    push_compact(found.first().unwrap_or(&"null"), &mut value);
    Ok(Some(value).filter(|value| !matches!(&**value, "null" | "\"\"" | "[]" | "{}")))
}

/// An absent pointer ends the pages, so a misspelt one would lose all but the first. It is refused if it leads nowhere in
/// `page`, while one that is nearly the same leads to a value.
fn refuse_misspelt(page: &Decoded<'_>, pointer: &JsonPath) -> Result<()> {
    let text = (page.text)()?;
    if !select(&text, pointer).is_ok_and(|found| found.is_empty()) {
        return Ok(());
    }
    let (mut near, mut written) = (JsonPath { steps: Vec::new(), written: String::new() }, Vec::new());
    for step in &pointer.steps {
        let (Step::Name(name), Ok(found)) = (step, select(&text, &near)) else { return Ok(()) };
        let members = found.first().map(|json| serde_json::from_str::<BTreeMap<String, IgnoredAny>>(json));
        let key = match &members {
            Some(Ok(members)) if !members.contains_key(name) => {
                let edits = (name.chars().count() / 3).min(2);
                suggest::within(edits, name, members.keys().map(String::as_str)).unwrap_or(name)
            }
            _ => name,
        };
        written.push(format!("/{}", key.replace('~', "~0").replace('/', "~1")));
        near.steps.push(Step::Name(key.to_owned()));
    }
    if value_at(page, &near)?.is_none() {
        return Ok(());
    }
    Err(RunError::io(format!("it has no `{}`, so the pages would end here", pointer.written))
        .code("E783")
        .help(format!("did you mean `{}`?", written.concat())))
}

fn refusal(message: String) -> RunError {
    RunError::io(message).code("E783")
}
