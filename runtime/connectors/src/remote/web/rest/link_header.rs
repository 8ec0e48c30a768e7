//! Finds the next page in `Link` headers, which RFC 8288 defines.

use http::HeaderMap;
use http::header::LINK;

/// The target of the first link whose relations include `next`.
pub fn next(headers: &HeaderMap) -> Option<String> {
    headers
        .get_all(LINK)
        .iter()
        .find_map(|header| next_in(&String::from_utf8_lossy(header.as_bytes())).map(str::to_owned))
}

fn next_in(mut rest: &str) -> Option<&str> {
    loop {
        let (target, parameters);
        (target, rest) = rest.split_once('<')?.1.split_once('>')?;
        (parameters, rest) = split_outside_quotes(rest, ',');
        if is_next(parameters) {
            return Some(target.trim());
        }
    }
}

/// Only a link's first `rel` counts.
fn is_next(mut parameters: &str) -> bool {
    while !parameters.is_empty() {
        let parameter;
        (parameter, parameters) = split_outside_quotes(parameters, ';');
        if let Some((name, value)) = parameter.split_once('=')
            && name.trim().eq_ignore_ascii_case("rel")
        {
            let mut relations = value.trim().trim_matches(['"', '\'']).split_ascii_whitespace();
            return relations.any(|relation| relation.eq_ignore_ascii_case("next"));
        }
    }
    false
}

/// What precedes and follows the first `separator` that is in no quoted string.
fn split_outside_quotes(text: &str, separator: char) -> (&str, &str) {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let ends = |next: char| {
        is_quoted ^= next == '"' && !is_escaped;
        is_escaped = is_quoted && next == '\\' && !is_escaped;
        next == separator && !is_quoted
    };
    text.split_once(ends).unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use super::next_in;

    #[test]
    fn the_next_link_is_found_among_others() {
        for (header, target) in [
            (r#"<a>; rel="prev", <b?x=1,2;3>; rel="next""#, Some("b?x=1,2;3")),
            (r#"<a>; title="x\", <c>; rel=next"; rel=last,<b>;REL = Next"#, Some("b")),
            (r#"<b>; rel="last next""#, Some("b")),
            (r#"<a>; rel="next-archive", <b>; rel=prev; rel=next"#, None),
            ("<a; rel=next", None),
        ] {
            assert_eq!(next_in(header), target, "{header}");
        }
    }
}
