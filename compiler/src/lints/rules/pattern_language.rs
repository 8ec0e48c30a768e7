//! A regular expression where text is taken literally, or the reverse.

use clinker_grammar::Span;
use clinker_grammar::cxl::quote;
use clinker_plan::Builtin;

use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Pass, Text};
use crate::model::Term;
use crate::seatunnel::{REPLACE_OPTIONS, SPLIT_OPTIONS};

pub const LINT: Lint = Lint {
    code: Code::W935,
    explanation: EXPLANATION,
    passes: &[Pass::Term(check), Pass::Plugin(check_plugin)],
};

const EXPLANATION: &str = r#"
`replace`, `split` and `contains` take their text literally, while `replace_regex`, `matches` and `capture` take a regular
expression, in which SQL's `%` means nothing. In a SeaTunnel job, Replace is literal without `is_regex`, and the
`separator` of Split is always a regular expression.

```diff in=transform
-cxl: emit letters = customer.replace("[^a-z]", "")
+cxl: emit letters = customer.replace_regex("[^a-z]", "")
```
"#;

fn check(text: &Text<'_>, call: Term<'_>) -> Option<Diagnostic<Loc>> {
    let (_, method, &[first, ..]) = call.method()? else { return None };
    let literal = call.at(first);
    let (pattern, name) = (literal.string()?, method.name());
    match method {
        Builtin::Replace | Builtin::Contains | Builtin::Split | Builtin::SplitPart
            if looks_like_regex(pattern) =>
        {
            let message = format!(
                "`{name}` looks for {} literally, and does not read it as a regular expression",
                text.source(literal)
            );
            let warning = text.warn(LINT.code, literal, message);
            Some(match method {
                Builtin::Replace => warning.rewrite_at("call", text.method_name(call), "replace_regex"),
                Builtin::Contains => warning.rewrite_at("call", text.method_name(call), "matches"),
                _ => warning
                    .help("take the pieces with `capture` or `find_all`, or call `replace_regex` first"),
            })
        }
        Builtin::Matches | Builtin::Find => {
            let word = pattern.trim_matches('%');
            (word.len() < pattern.len() && !word.is_empty() && word.chars().all(char::is_alphabetic))
                .then_some(())?;
            let instead = match (pattern.starts_with('%'), pattern.ends_with('%')) {
                (true, true) => "contains",
                (true, false) => "ends_with",
                (false, _) => "starts_with",
            };
            let message =
                format!("`{name}` takes a regular expression, in which `%` matches only a percent sign");
            let title = format!("write `{instead}({})`", quote(word));
            let mut warning =
                text.warn(LINT.code, literal, message).suggest(title, text.method_name(call), instead);
            warning.fix.as_mut()?.edits.push((text.loc(literal), quote(word)));
            Some(warning)
        }
        _ => None,
    }
}

/// Whether `text` has `[^`, a range such as `[0-9]`, or a repeated `\d`, `\s` or `\w`.
fn looks_like_regex(text: &str) -> bool {
    let is_range = |&[low, dash, high]: &[u8; 3]| {
        let kinds = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase];
        dash == b'-' && low < high && kinds.iter().any(|is_kind| is_kind(&low) && is_kind(&high))
    };
    let mut classes = text.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0));
    // A class starts with its range, which a date such as `[2031-04]` does not.
    text.contains("[^")
        || classes.any(|class| {
            class
                .trim_start_matches(|first: char| !first.is_alphanumeric())
                .as_bytes()
                .first_chunk()
                .is_some_and(is_range)
        })
        || text
            .as_bytes()
            .array_windows::<3>()
            .any(|three| matches!(three, [b'\\', b'd' | b's' | b'w', b'+' | b'*' | b'{']))
}

fn check_plugin(plugin: Setting<'_>) -> Vec<Diagnostic<Loc>> {
    let (pattern, separator) = (plugin.get(REPLACE_OPTIONS::pattern), plugin.get(SPLIT_OPTIONS::separator));
    Vec::from_iter(match (plugin.variant(), separator.text()) {
        (Some("Replace"), _)
            if pattern.text().is_some_and(looks_like_regex)
                && !plugin.get(REPLACE_OPTIONS::is_regex).is_given() =>
        {
            let message = "`pattern` is looked for literally, and is not read as a regular expression";
            Some(pattern.diagnostic(LINT.code, message).help("add `is_regex = true`"))
        }
        (Some("Split"), Some(mark @ ("|" | "."))) => {
            let message =
                format!("`separator` is a regular expression, in which `{mark}` splits at every character");
            let at = separator.loc().within(Span::new(0, 1));
            let title = format!("escape it: `\"\\\\{mark}\"`");
            Some(separator.diagnostic(LINT.code, message).suggest(title, at, format!("\\{mark}")))
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("emit a = name.replace('[^0-9]', '')", "W935 '[^0-9]' -> replace_regex");
        cxl(r"filter name.trim().contains('\d+')", r"W935 '\d+' -> matches");
        cxl("emit a = name.split('[a-z]')", "W935 '[a-z]'");
        cxl("filter name.matches('Mc%')", r#"W935 'Mc%' -> starts_with -> "Mc""#);
        cxl(
            r"emit a = name.replace('[x]', '').replace('C:\data', '').replace('[2031-04]', '').matches('100%')",
            "",
        );
        job(
            "",
            r#"Replace { replace_field = name, pattern = "[0-9]", replacement = "" }"#,
            r#"W935 "[0-9]""#,
        );
        job(
            "",
            r#"Split { split_field = name, separator = "|", output_fields = [a, b] }"#,
            r#"W935 "|" -> \\|"#,
        );
    }
}
