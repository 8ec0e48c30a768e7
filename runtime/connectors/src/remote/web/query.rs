//! Adds parameters to the query of a URL, and leaves those that it has exactly as they are spelt.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::{Url, form_urlencoded};

/// All but the unreserved characters of RFC 3986. A space is `%20`, which every server reads as one.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Gives the parameter `name` this value, in place of any that it has.
pub fn set(url: &mut Url, name: &str, value: &str) {
    let entry = [name, value].map(|text| utf8_percent_encode(text, ENCODED).to_string()).join("=");
    let is_other = |entry: &&str| form_urlencoded::parse(entry.as_bytes()).any(|(other, _)| other != name);
    let others = url.query().unwrap_or_default().split('&').filter(is_other);
    let query = others.chain([&*entry]).collect::<Vec<_>>().join("&");
    url.set_query(Some(&query));
}

/// Adds those of `entries` whose names the query lacks.
pub fn complete(url: &mut Url, entries: &[(String, String)]) {
    for (name, value) in entries {
        if url.query_pairs().all(|(present, _)| present != **name) {
            set(url, name, value);
        }
    }
}
