//! Finds the records of a JSON file: the array of objects that covers most of a document that is one object.

use clinker_formats::json::read::outline;
use jiter::Jiter;

use crate::draft::{Draft, scalar};

/// Whether all of `text` is one JSON value.
pub fn parses(text: &str) -> bool {
    let mut parser = Jiter::new(text.as_bytes());
    parser.next_skip().and_then(|()| parser.finish()).is_ok()
}

/// `text` may be cut short anywhere.
pub fn find_records(text: &str, draft: &mut Draft) {
    if !text.trim_start().starts_with('{') {
        return;
    }
    let mut parser = Jiter::new(text.as_bytes());
    let (first, rest) = text.split_at(parser.next_skip().map_or(text.len(), |()| parser.current_index()));
    if !rest.trim().is_empty() {
        if !first.trim().contains('\n') && rest.trim_start_matches([' ', '\r']).starts_with('\n') {
            draft.set("format", "ndjson", "");
        }
        return;
    }
    let document = outline(text.as_bytes());
    let mut arrays =
        document.paths(&|_, found| found.is_array && !found.has_value && !found.children.is_empty());
    arrays.retain(|(path, _)| path.iter().all(|key| !key.is_empty() && !key.contains('.')));
    // A record may have a short list of its own.
    let own = document
        .children
        .values()
        .filter(|field| field.has_value && !field.is_array)
        .map(|field| field.text_bytes)
        .max();
    arrays.retain(|(_, array)| Some(array.text_bytes) >= own);
    if let Some((path, _)) = arrays.iter().rev().max_by_key(|(_, array)| array.text_bytes) {
        draft.set("record_path", scalar(&path.join(".")), "fields outside it are not read");
    }
}
