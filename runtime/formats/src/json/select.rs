//! Finds the values that a [`JsonPath`] leads to, as the text that they have in the document.

use clinker_plan::json_path::{JsonPath, Step};
use jiter::{Jiter, JiterError, Peek};

/// The values at `path` in `document`, in order. Below a `*`, one that is absent is `null`, so that the results
/// of paths into the same items line up.
pub fn select<'t>(document: &'t str, path: &JsonPath) -> Result<Vec<&'t str>, JiterError> {
    let (mut found, mut keeps_places) = (vec![document.trim_ascii()], false);
    for step in &path.steps {
        let mut next = Vec::new();
        for value in found {
            let before = next.len();
            follow(value, step, &mut next)?;
            if keeps_places && next.len() == before && *step != Step::All {
                next.push("null");
            }
        }
        (found, keeps_places) = (next, keeps_places || *step == Step::All);
    }
    Ok(found)
}

/// The items of `value` if it is an array, or else `value` itself.
pub fn items(value: &str) -> Result<Vec<&str>, JiterError> {
    let mut found = Vec::new();
    if value.starts_with('[') {
        follow(value, &Step::All, &mut found).map(|()| found)
    } else {
        Ok(vec![value])
    }
}

/// Checks that `document` is one JSON value. The error has the line of the mistake, and what it is.
pub fn check(document: &str) -> Result<(), (usize, String)> {
    let mut parser = Jiter::new(document.as_bytes());
    let checked = parser.next_skip().and_then(|()| parser.finish());
    checked.map_err(|error| (error.get_position(&parser).line, error.error_type.to_string()))
}

/// Appends the well-formed `value` to `out`, without the white space between its tokens.
pub fn push_compact(value: &str, out: &mut String) {
    let (mut in_string, mut is_escaped) = (false, false);
    out.extend(value.chars().filter(|&next| {
        in_string ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        in_string || !next.is_ascii_whitespace()
    }));
}

/// Adds what one step from `value` leads to.
fn follow<'t>(value: &'t str, step: &Step, out: &mut Vec<&'t str>) -> Result<(), JiterError> {
    let mut parser = Jiter::new(value.as_bytes());
    let skip = |parser: &mut Jiter<'_>| {
        let (peek, start) = (parser.peek()?, parser.current_index());
        parser.known_skip(peek).map(|()| &value[start..parser.current_index()])
    };
    match parser.peek()? {
        Peek::Object => {
            let is_wanted = |key: &str| *step == Step::All || matches!(step, Step::Name(name) if name == key);
            let mut member = parser.known_object()?.map(is_wanted);
            while let Some(wanted) = member {
                out.extend(Some(skip(&mut parser)?).filter(|_| wanted));
                member = parser.next_key()?.map(is_wanted);
            }
        }
        Peek::Array => {
            let (mut items, mut item) = (Vec::new(), parser.known_array()?);
            while item.is_some() {
                items.push(skip(&mut parser)?);
                item = parser.array_step()?;
            }
            let index = match *step {
                Step::All => {
                    out.append(&mut items);
                    None
                }
                Step::Index(index @ ..0) => items.len().checked_add_signed(index as isize),
                Step::Index(index) => Some(index as usize),
                // RFC 6901 allows an index no sign and no leading zero.
                Step::Name(ref name) => name.parse().ok().filter(|index: &usize| index.to_string() == *name),
            };
            out.extend(index.and_then(|index| items.get(index)));
        }
        _ => {}
    }
    Ok(())
}
