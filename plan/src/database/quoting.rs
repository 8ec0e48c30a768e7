//! Puts the values of placeholders into SQL, so that one which stands between quotes stays between them.

use super::{Engine, sql};
use crate::Deferred;
use crate::deferred::Piece;

/// The SQL, with each value escaped for the literal, quoted name or comment that it stands in. A value that stands
/// in none is SQL. `backslash_escapes` is the session's rule for ordinary literals. The error completes "the value
/// of a placeholder ...".
pub fn fill(text: &Deferred, engine: Engine, backslash_escapes: bool) -> Result<String, String> {
    let mut filled = String::new();
    for piece in &text.0 {
        match piece {
            Piece::Text(text) => filled.push_str(text),
            Piece::Value(value) => filled.push_str(&escape(&filled, value, engine, backslash_escapes)?),
            Piece::Variable { .. } | Piece::Parameter(_) => {
                filled.push_str(&Deferred(vec![piece.clone()]).to_string())
            }
        }
    }
    Ok(filled)
}

fn escape(before: &str, value: &str, engine: Engine, backslash_escapes: bool) -> Result<String, String> {
    if value.contains('\0') {
        return Err("holds a NUL, which SQL cannot".to_owned());
    }
    // A further letter joins the last token only if that is still open, or is a word.
    let probe = format!("{before}x");
    let start = sql::last_token(&probe, engine, backslash_escapes);
    let (earlier, open) = before.split_at(start);
    let doubled = |quote: char| value.replace(quote, &format!("{quote}{quote}"));
    let literal = |quote: char, backslash_escapes: bool| {
        let text = doubled(quote);
        if backslash_escapes {
            // A backslash just before the placeholder would take the value's first character.
            let is_pending = (before.len() - before.trim_end_matches('\\').len()) % 2 == 1;
            Ok(format!("{}{}", if is_pending { r"\" } else { "" }, text.replace('\\', r"\\")))
        } else if engine == Engine::MySql && format!("{text}{quote}").contains(&format!("\\{quote}")) {
            // Statements are split by MySQL's usual rule, under which that quote would be escaped.
            Err("has a backslash before a quote or at its end, which is not supported under the server's \
                 `NO_BACKSLASH_ESCAPES`"
                .to_owned())
        } else {
            Ok(text)
        }
    };
    let is_unicode = engine == Engine::Postgres && (earlier.ends_with("U&") || earlier.ends_with("u&"));
    match open.as_bytes() {
        [b'\'', ..] => literal('\'', backslash_escapes || is_unicode),
        [b'e' | b'E', b'\'', ..] => literal('\'', true),
        [b'"', ..] => literal('"', is_unicode || (backslash_escapes && engine == Engine::MySql)),
        [b'`', ..] => Ok(doubled('`')),
        [b'[', ..] if value.contains(']') => Err("holds a `]`, which a name in brackets cannot".to_owned()),
        [b'-' | b'#', ..] => Ok(value.replace(['\n', '\r'], " ")),
        [b'/', ..] => Ok(value.replace(['*', '/'], " ")),
        [b'$', ..]
            if engine == Engine::Postgres
                && let Some(length) = open[1..].find('$') =>
        {
            let (tag, body) = open.split_at(length + 2);
            let statement = sql::statements(&probe, engine).pop();
            let is_code = statement.is_some_and(|statement| {
                statement.starts_with(&["do"]) || statement.has("function") || statement.has("procedure")
            });
            let text =
                if is_code { escape(body, value, engine, backslash_escapes)? } else { value.to_owned() };
            match format!("{body}{text}{tag}").find(tag) == Some(body.len() + text.len()) {
                true => Ok(text),
                false => Err(format!("would end the `{tag}` around it; choose another tag")),
            }
        }
        _ => Ok(value.to_owned()),
    }
}
