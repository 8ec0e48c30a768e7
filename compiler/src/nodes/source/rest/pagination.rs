//! A REST source's `pagination`.

use clinker_plan::json_path::JsonPath;
use clinker_plan::rest::{LastPage, Pagination};

use super::{refuse_keys, require_keys};
use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::Code;
use crate::model::Report;

keys! { pub KEYS:
    strategy: Word(&["none", "offset", "page_number", "cursor_token", "next_url", "link_header"]), default("none"),
        "How the API pages.";
    in_ = "in": Word(&["query", "body"]), default("query"),
        "For `offset`, `page_number` and `cursor_token`: where their parameters go.";
    limit: Shape::POSITIVE, "For `offset`: how many records a request asks for.";
    offset_param: Text, default("offset"), "For `offset`: the parameter with the number of records so far.";
    limit_param: Text, default("limit"), "For `offset`: the parameter with `limit`.";
    page_param: Text, default("page"), "For `page_number`: the parameter with the page's number.";
    start: Shape::COUNT, default("1"), "For `page_number`: the number of the first page to read.";
    size: Shape::POSITIVE, "For `page_number`: how many records a request asks for.";
    size_param: Text, "For `page_number`: the parameter with `size`.";
    total_pages_pointer: Text, "For `page_number`: a JSON pointer to the number of pages.";
    cursor_param: Text, "For `cursor_token`: the parameter with the token.";
    next_token_pointer: Text, "For `cursor_token`: a JSON pointer to the token of the next page.";
    next_url_pointer: Text, "For `next_url`: a JSON pointer to the URL of the next page.";
}

/// `format` is the source's `type`.
pub fn lower(paging: Setting<'_>, format: Option<&str>, report: &mut Report) -> Option<Pagination> {
    let strategy = paging.get(KEYS::strategy);
    let name = strategy.word().filter(|word| strategy.text() == Some(word))?;
    let has_size = [KEYS::size, KEYS::size_param].into_iter().any(|key| paging.get(key).is_given());
    let (required, optional): (&[Key], &[Key]) = match name {
        "offset" => (&[KEYS::limit], &[KEYS::in_, KEYS::offset_param, KEYS::limit_param]),
        "page_number" => (
            if has_size { &[KEYS::size, KEYS::size_param] } else { &[] },
            &[KEYS::in_, KEYS::page_param, KEYS::start, KEYS::total_pages_pointer],
        ),
        "cursor_token" => (&[KEYS::cursor_param, KEYS::next_token_pointer], &[KEYS::in_]),
        "next_url" => (&[KEYS::next_url_pointer], &[]),
        _ => (&[], &[]),
    };
    let owner = format!("the strategy `{name}`");
    require_keys(paging, required.iter().copied(), &owner, report);
    let foreign = KEYS[1..].iter().filter(|key| !required.contains(key) && !optional.contains(key));
    refuse_keys(paging, foreign.copied(), &owner, report);
    check_parameters(paging, name, report);

    let parameter = |key| paging.get(key).text().map(str::to_owned);
    let mut pointer = |key| pointer(paging, key, format, report);
    Some(match name {
        "offset" => Pagination::Offset {
            limit: paging.get(KEYS::limit).count()?,
            offset_param: parameter(KEYS::offset_param)?,
            limit_param: parameter(KEYS::limit_param)?,
        },
        "page_number" => Pagination::PageNumber {
            page_param: parameter(KEYS::page_param)?,
            start: paging.get(KEYS::start).count()?,
            size: parameter(KEYS::size_param).zip(paging.get(KEYS::size).count()),
            last: pointer(KEYS::total_pages_pointer).map_or(LastPage::ShorterThan(1), LastPage::StatedTotal),
        },
        "cursor_token" => Pagination::CursorToken {
            next_token: pointer(KEYS::next_token_pointer)?,
            cursor_param: parameter(KEYS::cursor_param)?,
        },
        "next_url" => Pagination::NextUrl(pointer(KEYS::next_url_pointer)?),
        "link_header" => Pagination::LinkHeader,
        _ => Pagination::None,
    })
}

/// Each parameter of `strategy` needs a name of its own.
fn check_parameters(paging: Setting<'_>, strategy: &str, report: &mut Report) {
    let keys: &[Key] = match strategy {
        "offset" => &[KEYS::offset_param, KEYS::limit_param],
        "page_number" => &[KEYS::page_param, KEYS::size_param],
        _ => &[KEYS::cursor_param],
    };
    for (index, &key) in keys.iter().enumerate() {
        let setting = paging.get(key);
        let message = match keys[..index].iter().find(|&&other| paging.get(other).text() == setting.text()) {
            _ if setting.text() == Some("") => format!("`{key}` is empty"),
            Some(other) => format!("`{other}` and `{key}` name one parameter"),
            None => continue,
        };
        report.add(setting.diagnostic(Code::E780, message).help("give it the name that the API expects"));
    }
}

fn pointer(paging: Setting<'_>, key: Key, format: Option<&str>, report: &mut Report) -> Option<JsonPath> {
    let setting = paging.get(key);
    let text = setting.text()?;
    if format == Some("xml") {
        let diagnostic = setting.key_diagnostic(Code::E780, format!("`{key}` needs `type: json`"));
        return report
            .fail(diagnostic.help("XML pages are followed by `offset`, `page_number` or `link_header`"));
    }
    let refuse = |cause| {
        let diagnostic = setting.diagnostic(Code::E780, format!("`{key}` is no JSON pointer: {cause}"));
        report.fail(diagnostic.help("write each key after a slash, as in `/paging/next`"))
    };
    JsonPath::pointer(text).map_or_else(refuse, Some)
}
