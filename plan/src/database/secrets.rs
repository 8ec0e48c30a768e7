//! Hides the secrets in a URL, or in the text of a pipeline or job, before a message quotes it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// How the names of the keys and headers that hold a secret end.
const SECRET_KEYS: &[&str] = &[
    "password",
    "passphrase",
    "secret",
    "secret_key",
    "secret.key",
    "encryption.key",
    "secret_access_key",
    "account_key",
    "token",
    "authorization",
    "cookie",
    "api-key",
    "api_key",
    "apikey",
];

/// A URL or a whole file, with `*` for each byte of a secret, so that every offset stays as it was. A
/// placeholder is no secret, though its default is.
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r#"://[^\s:/@"']*:([^\s"']+)@"#,
            r#"[?&;]\w*password=([^\s&"']+)"#,
            r#"\bhttps?://(?:([^\s:/@"']+(?::[^\s"'?]*)?)@)?[^\s"'?]*\?([^\s"']+)"#,
            r#"\bhttps?://([^\s:/@"']+)@"#,
            r#"jdbc:oracle:\w+:[^\s/@]+/(\S+)@"#,
            // A connection string in place of a URL may hold a password under any name.
            r#"\burl["']?[ \t]*[:=][ \t]*["']?(\w[\w ]*=[^\r\n"]*|[\w.-]+:(?:\d|[^\s/@"']*@)[^\s"',}]*)"#,
            // In a block a plain value runs to the end of its line, and in braces to a comma.
            r#"^[ \t]*KEY[ \t]*:[ \t]*(?:[|>][-+]?)?\r?\n[ \t]+([^\s:]+)[ \t]*\r?$"#,
            r#"^[ \t]*KEY[ \t]*[:=][ \t]*([^\r\n]+)"#,
            r#"KEY["']?[ \t]*[:=][ \t]*("{3}[^\r\n]*?"{3,}|"(?:[^"\\\r\n]|\\.)*"|'(?:[^'\r\n]|'')*'|(?:\$\{[^}\r\n]*\}|[^,}\r\n])+)"#,
        ];
        let key = format!(r"[\w.-]*(?:{})", SECRET_KEYS.join("|").replace('.', r"\."));
        Regex::new(&format!("(?im){}", forms.join("|").replace("KEY", &key))).expect("the pattern is valid")
    });
    // Most texts have none, and the patterns take a millisecond to compile.
    let lower = text.to_ascii_lowercase();
    if !["@", "url", "http", "headers", "auth", "body"]
        .iter()
        .chain(SECRET_KEYS)
        .any(|word| lower.contains(word))
    {
        return text.into();
    }
    let mut shown = text.to_owned();
    let named = SECRET
        .captures_iter(text)
        .filter(|found| !is_code(text, found.get_match()))
        .flat_map(|found| found.iter().skip(1).flatten().map(|secret| secret.range()).collect::<Vec<_>>());
    for secret in named
        .chain(request_secrets(text))
        .chain(text_bodies(text))
        .filter(|secret| !PLACEHOLDER.is_match(&text[secret.clone()]))
    {
        let len = text[secret.clone()].trim_end().len();
        shown.replace_range(secret.start..secret.start + len, &"*".repeat(len));
    }
    shown.into()
}

/// Whether `found` is CXL that computes a column such as `token`, or the flag `secret: true`.
fn is_code(text: &str, found: regex::Match<'_>) -> bool {
    let is_computed = ["emit ", "let "].iter().any(|word| text[..found.start()].ends_with(word));
    (is_computed && !found.as_str().contains(['"', '\''])) || found.as_str().trim() == "secret: true"
}

/// A value that is one placeholder, perhaps after the scheme of an `Authorization` header.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^["']?(?:Bearer |Basic )?\$\{\??\w+\}["']?\s*$"#).expect("the pattern is valid")
});

/// A quoted string or a placeholder.
const QUOTED: &str = r#""(?:[^"\\\r\n]|\\.)*"|'(?:[^'\r\n]|'')*'|\$\{[^}\r\n]*\}"#;

/// Each line of a request's `body` that is given as text, since that may spell a secret in any way.
fn text_bodies(text: &str) -> Vec<Range<usize>> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let value = format!(r#"[|>].*\n|("{{3}}(?s:.*?)"{{3,}}|{QUOTED}|[^\s{{\[#][^,}}\r\n]*)"#);
        [
            r#"\bkind["']?[ \t]*:[ \t]*["']?rest\b|(?i:\bhttp)\s*\{"#.to_owned(),
            format!(r#"(?m)(?:^|[{{,])[ \t]*(["']?body)["']?[ \t]*[:=][ \t]*(?:{value})"#),
            r"\S[^\r\n]*".to_owned(),
        ]
        .map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
    });
    if !text.contains("body") {
        return Vec::new();
    }
    let [request, body, line] = &*PATTERNS;
    let values = body.captures_iter(text).filter(|_| request.is_match(text)).filter_map(|found| {
        let key = found.get(1)?.start()..found.get_match().end();
        Some(found.get(2).map_or_else(|| block_below(text, key), |value| value.range()))
    });
    let lines = |value: Range<usize>| {
        let start = value.start;
        line.find_iter(&text[value]).map(move |line| start + line.start()..start + line.end())
    };
    values.flat_map(lines).collect()
}

/// The values that only the map around them shows to be secret: every header, the `value` of `auth`, and a `key` or
/// signature in a query.
fn request_secrets(text: &str) -> Vec<Range<usize>> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let name = r#"\b(headers|auth|query|params)["']?[ \t]*"#;
        [
            format!(r"{name}(?:[:=]?[ \t]*\{{((?:{QUOTED}|[^}}])*)|:[ \t]*(?:#.*)?\r?\n)"),
            format!(r#"([\w.-]+)["']?[ \t]*[:=][ \t]*((?:{QUOTED}|[^,\r\n])+)"#),
            r#"([\w.-]+)["']?[ \t]*:[ \t]*([^\r\n]+)"#.to_owned(),
        ]
        .map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
    });
    let [map, in_braces, in_block] = &*PATTERNS;
    let mut secrets = Vec::new();
    for found in map.captures_iter(text) {
        let whole = found.get_match();
        let (inside, entry) = found.get(2).map_or_else(
            || (block_below(text, whole.range()), in_block),
            |inside| (inside.range(), in_braces),
        );
        let is_secret = |key: &str| match &found[1] {
            "headers" => true,
            "auth" => key == "value",
            _ => ["key", "sig", "signature"].iter().any(|ending| key.to_ascii_lowercase().ends_with(ending)),
        };
        let values = entry
            .captures_iter(&text[inside.clone()])
            .filter(|entry| is_secret(&entry[1]))
            .filter_map(|entry| entry.get(2));
        secrets.extend(values.map(|value| inside.start + value.start()..inside.start + value.end()));
    }
    secrets
}

/// The lines that follow the `key`, which ends its own, and are indented further than it.
fn block_below(text: &str, key: Range<usize>) -> Range<usize> {
    let column = key.start - text[..key.start].rfind('\n').map_or(0, |end| end + 1);
    let is_inside = |line: &&str| line.trim().is_empty() || line.len() - line.trim_start().len() > column;
    key.end
        ..key.end + text[key.end..].split_inclusive('\n').take_while(is_inside).map(str::len).sum::<usize>()
}
