//! A date pattern in another notation, or with the letter of another field.

use clinker_grammar::Span;
use clinker_grammar::cxl::quote;
use clinker_plan::{Accepts, Builtin};

use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Pass, Text};
use crate::model::Term;
use crate::seatunnel::DATE_PATTERNS;

pub const LINT: Lint = Lint {
    code: Code::W934,
    explanation: EXPLANATION,
    passes: &[Pass::Term(check), Pass::Plugin(check_options)],
};

const EXPLANATION: &str = r#"
CXL's patterns are those of `strftime`: `%m` is the month and `%M` the minute, and text with no `%` is written as it is.
`%V`, the ISO week, goes with the year `%G`, which differs from `%Y` around New Year. In a SeaTunnel job, `MM` is the month
and `mm` the minute.

```diff in=transform
-cxl: emit month = now.format_date("%Y-%M")
+cxl: emit month = now.format_date("%Y-%m")
```
"#;

/// Letters of Java, Excel and SQL, and their specifiers. A longer one stands before those that it starts with.
const FOREIGN: [(&str, &str); 19] = [
    ("yyyy", "%Y"),
    ("YYYY", "%Y"),
    ("yy", "%y"),
    ("YY", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("mm", "%m"),
    ("MI", "%M"),
    ("dd", "%d"),
    ("DD", "%d"),
    ("EEEE", "%A"),
    ("EEE", "%a"),
    ("HH24", "%H"),
    ("HH", "%H"),
    ("hh", "%I"),
    ("ss", "%S"),
    ("SSS", "%3f"),
    ("SS", "%S"),
];

const MINUTE_FOR_MONTH: &str = "has the minute where the month belongs";
const MONTH_FOR_MINUTE: &str = "has the month where the minute belongs";

fn check(text: &Text<'_>, call: Term<'_>) -> Option<Diagnostic<Loc>> {
    let (receiver, method, &[first, ..]) = call.method()? else { return None };
    let (literal, accepts) = (call.at(first), method.signature().parameter(0)?.accepts);
    let pattern = literal.string()?;
    let is_date_pattern = matches!(accepts, Accepts::Format | Accepts::ParseFormat)
        || (method == Builtin::Format && receiver.ty().is_temporal() && pattern.contains('%'));
    let (problem, meant) = match pattern.contains('%') {
        _ if !is_date_pattern => return None,
        true => mended(pattern)?,
        false => ("has no `%`, so it stands for that very text and not for a date", translated(pattern)),
    };
    let warning = text.warn(LINT.code, literal, format!("the pattern {} {problem}", quote(pattern)));
    Some(match meant.contains('%') {
        true => warning.rewrite("write", quote(&meant)),
        false => warning.help("write each field as a specifier, as in `%d/%m/%Y`"),
    })
}

/// What is wrong with a `strftime` pattern, and the one that is meant.
fn mended(pattern: &str) -> Option<(&'static str, String)> {
    // The offset of each specifier's letter, and the text between it and the specifier before.
    let (mut fields, mut rest, mut end) = (Vec::new(), pattern.char_indices(), 0);
    while let Some((start, _)) = rest.find(|&(_, character)| character == '%') {
        let (at, letter) = rest.find(|&(_, character)| character.is_alphabetic() || character == '%')?;
        fields.push((at, letter, &pattern[end..start]));
        end = at + letter.len_utf8();
    }
    let has = |letters: &str| fields.iter().any(|field| letters.contains(field.1));
    let before = |index: usize| index.checked_sub(1).map(|index| fields[index].1);
    let mut meant = pattern.to_owned();
    let mut problem = None;
    for (index, &(at, letter, gap)) in fields.iter().enumerate() {
        let (cause, instead) = match letter {
            'M' if !has("HIklRTXrc") && !matches!(fields.get(index + 1), Some((_, 'S', ":"))) => {
                (MINUTE_FOR_MONTH, "m")
            }
            // A minute between a year and a day.
            'M' if !has("mbBhFDxjs")
                && has("d")
                && has("Yy")
                && !matches!(before(index), Some('H' | 'I' | 'k' | 'l'))
                && gap != ":" =>
            {
                (MINUTE_FOR_MONTH, "m")
            }
            'm' if gap == ":" && matches!(before(index), Some('H' | 'I')) => (MONTH_FOR_MINUTE, "M"),
            'Y' if has("V") && !has("Gg") => {
                ("pairs the ISO week with the calendar year, which is wrong around New Year", "G")
            }
            _ => continue,
        };
        meant.replace_range(at..=at, instead);
        problem = problem.or(Some(cause));
    }
    Some((problem?, meant))
}

/// A pattern of Java, Excel or SQL, with specifiers.
fn translated(mut pattern: &str) -> String {
    let mut ours = String::new();
    while let Some(first) = pattern.chars().next() {
        let own = &pattern[..first.len_utf8()];
        let (theirs, specifier) =
            FOREIGN.into_iter().find(|(theirs, _)| pattern.starts_with(theirs)).unwrap_or((own, own));
        pattern = &pattern[theirs.len()..];
        let is_minute = specifier == "%m"
            && (ours.trim_end_matches([':', '.']).ends_with("%H")
                || ours.ends_with("%I:")
                || pattern.starts_with(":s"));
        ours.push_str(if is_minute { "%M" } else { specifier }.trim_matches('\''));
    }
    ours
}

fn check_options(plugin: Setting<'_>) -> Vec<Diagnostic<Loc>> {
    let warn = |option: Setting<'_>| {
        let pattern = option.given()?.text()?;
        let (problem, meant) = mended_java(pattern)?;
        let warning = option.diagnostic(LINT.code, format!("the pattern `{pattern}` {problem}"));
        Some(warning.rewrite_at("write", option.loc().within(Span::new(0, pattern.len())), meant))
    };
    DATE_PATTERNS.into_iter().filter_map(|key| warn(plugin.get(key))).collect()
}

/// What is wrong with a job's pattern, and the one that is meant.
fn mended_java(pattern: &str) -> Option<(&'static str, String)> {
    // What stands between quotes is plain text.
    let mut parts: Vec<String> = pattern.split('\'').map(str::to_owned).collect();
    let (has_hour, mut problem) = (parts.iter().step_by(2).any(|part| part.contains('H')), None);
    for part in parts.iter_mut().step_by(2) {
        let (cause, meant) = match has_hour {
            true => (MONTH_FOR_MINUTE, part.replace("H:MM", "H:mm").replace("H:M", "H:m")),
            false if part.contains("m:s") => continue,
            false => (MINUTE_FOR_MONTH, part.replace('m', "M")),
        };
        problem = problem.or((meant != *part).then_some(cause));
        *part = meant;
    }
    Some((problem?, parts.join("'")))
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("emit a = day.format_date('%Y-%M')", r#"W934 '%Y-%M' -> "%Y-%m""#);
        cxl("emit a = at.format_date('%Y-%M-%d %H:%M')", r#"W934 '%Y-%M-%d %H:%M' -> "%Y-%m-%d %H:%M""#);
        cxl("emit a = at.format('%F %H:%m')", r#"W934 '%F %H:%m' -> "%F %H:%M""#);
        cxl("emit a = at.format_date('dd/MM/yyyy HH:mm')", r#"W934 'dd/MM/yyyy HH:mm' -> "%d/%m/%Y %H:%M""#);
        cxl("emit a = day.format_date('%Y-W%V')", r#"W934 '%Y-W%V' -> "%G-W%V""#);
        cxl(
            "emit a = at.format_date('%M:%S') + at.format_date('%G-W%V (%Y)') + at.format_date('%Y%m%d%H%M') + at.format_date('%%M')",
            "",
        );
        job(r#"date_format = "yyyy-mm-dd""#, "", r#"W934 "yyyy-mm-dd" -> yyyy-MM-dd"#);
        job(
            r#"datetime_format = "yyyy-MM-dd HH:MM", time_format = "mm:ss""#,
            "",
            r#"W934 "yyyy-MM-dd HH:MM" -> yyyy-MM-dd HH:mm"#,
        );
        job(r#"date_format = "yyyy-mm-dd", clinker_allow = [W934]"#, "", "");
    }
}
