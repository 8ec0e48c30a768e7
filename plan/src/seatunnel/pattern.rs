//! Java's regular expressions, with its rules for finding, replacing and splitting.

use std::iter::Peekable;
use std::ops::Range;
use std::str::Chars;

use fancy_regex::Regex;

#[derive(Clone, Debug)]
pub struct Pattern {
    regex: Regex,
    /// The text that it matches, if it matches no other.
    plain: Option<String>,
}

/// Text and the numbers of groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement(Vec<Result<String, usize>>);

/// Why a search gave up.
type Searched<T> = Result<T, String>;

impl Pattern {
    pub fn new(java: &str) -> Result<Self, String> {
        let regex = Regex::new(&translated(java)).map_err(|error| {
            let cause = match error {
                // Its position is one in the translation.
                fancy_regex::Error::ParseError(_, cause) => cause.to_string(),
                other => other.to_string(),
            };
            format!("not a valid regular expression: {}", cause.lines().next_back().unwrap_or_default())
        })?;
        let is_plain = !java.is_empty() && !java.contains(|character| r"\.+*?()|[]{}^$".contains(character));
        Ok(Self { regex, plain: is_plain.then(|| java.to_owned()) })
    }

    /// One that must match all of a text.
    pub fn whole(java: &str) -> Result<Self, String> {
        let closer = if java.rfind(r"\Q") > java.rfind(r"\E") { r"\E" } else { "" };
        Self::new(java).and_then(|_| Self::new(&format!(r"\A(?:{java}{closer})\z")))
    }

    pub fn is_found(&self, text: &str) -> Searched<bool> {
        self.regex.is_match(text).map_err(gave_up)
    }

    /// Unlike in Rust, an empty match may directly follow another match.
    pub fn matches<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Searched<Range<usize>>> + 'a {
        let mut from = Some(0);
        std::iter::from_fn(move || {
            let start = from.take()?;
            let found = match &self.plain {
                Some(plain) => text[start..].find(plain).map(|at| start + at..start + at + plain.len())?,
                None => match self.regex.find_from_pos(text, start) {
                    Ok(found) => found?.range(),
                    Err(error) => return Some(Err(gave_up(error))),
                },
            };
            let step =
                if found.is_empty() { text[found.end..].chars().next().map(char::len_utf8) } else { Some(0) };
            from = step.map(|step| found.end + step);
            Some(Ok(found))
        })
    }

    /// Appends `text` to `out`, with up to `most` matches replaced. It stops early once `out` is beyond `limit`.
    pub fn replace(
        &self,
        text: &str,
        with: &Replacement,
        most: usize,
        out: &mut String,
        limit: usize,
    ) -> Searched<()> {
        let (mut copied, has_groups) = (0, with.0.iter().any(Result::is_err));
        for found in self.matches(text).take(most) {
            let found = found?;
            let groups = if has_groups {
                self.regex.captures_from_pos(text, found.start).map_err(gave_up)?
            } else {
                None
            };
            out.push_str(&text[copied..found.start.max(copied)]);
            out.extend(with.0.iter().map(|part| match part {
                Ok(literal) => literal,
                Err(group) => {
                    groups.as_ref().and_then(|groups| groups.get(*group)).map_or("", |found| found.as_str())
                }
            }));
            copied = found.end;
            if out.len() > limit {
                break;
            }
        }
        out.push_str(&text[copied..]);
        Ok(())
    }

    /// At most `most` parts, the last with the rest. An empty match at the start gives no empty part.
    pub fn split<'t>(&self, text: &'t str, most: usize, mut part: impl FnMut(&'t str)) -> Searched<()> {
        let mut start = 0;
        for found in
            self.matches(text).filter(|found| !matches!(found, Ok(found) if found.end == 0)).take(most - 1)
        {
            let found = found?;
            part(&text[start..found.start.max(start)]);
            start = found.end;
        }
        part(&text[start..]);
        Ok(())
    }

    /// `$1` and `${name}` are groups, and a backslash takes the next character as it is.
    pub fn replacement(&self, text: &str) -> Result<Replacement, String> {
        let (mut parts, mut characters) = (vec![Ok(String::new())], text.chars().peekable());
        while let Some(character) = characters.next() {
            let literal = match character {
                '\\' => characters.next().ok_or("not a valid replacement: it ends in a backslash")?,
                '$' => {
                    parts.extend([Err(self.group(&mut characters)?), Ok(String::new())]);
                    continue;
                }
                other => other,
            };
            parts.last_mut().into_iter().flatten().for_each(|text: &mut String| text.push(literal));
        }
        Ok(Replacement(parts))
    }

    /// Takes as many digits as still name a group.
    fn group(&self, characters: &mut Peekable<Chars<'_>>) -> Result<usize, String> {
        let missing = |name: &dyn std::fmt::Display| {
            format!("not a valid replacement: the pattern has no group `{name}`")
        };
        if characters.next_if_eq(&'{').is_some() {
            let name: String = characters.by_ref().take_while(|&character| character != '}').collect();
            return self
                .regex
                .capture_names()
                .position(|each| each == Some(&name))
                .ok_or_else(|| missing(&name));
        }
        let digit = |character: &char| character.to_digit(10).map(|digit| digit as usize);
        let first = characters.next().as_ref().and_then(digit);
        let mut group =
            first.ok_or(r"not a valid replacement: `$` starts a group, and a dollar sign is `\$`")?;
        while let Some(longer) = characters.peek().and_then(digit).map(|digit| group * 10 + digit)
            && longer < self.regex.captures_len()
        {
            (group, _) = (longer, characters.next());
        }
        if group < self.regex.captures_len() { Ok(group) } else { Err(missing(&group)) }
    }
}

impl Replacement {
    pub fn verbatim(text: &str) -> Self {
        Self(vec![Ok(text.to_owned())])
    }
}

fn gave_up(error: fancy_regex::Error) -> String {
    format!("the search by a regular expression was given up ({error}); simplify the pattern")
}

/// Java's classes are ASCII unless `(?U)` is set, and a few of its escapes mean something else in Rust.
fn translated(java: &str) -> String {
    let unicode = java.contains("(?U)");
    let java = java.replace("(?U)", "");
    let (mut out, mut rest, mut in_classes) = (String::new(), &*java, 0_usize);
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        match character {
            '\\' => rest = escape(rest, unicode, &mut out),
            '[' => {
                in_classes += 1;
                // A `]` that comes first is a member.
                let opening =
                    ["^]", "]"].into_iter().find(|opening| rest.starts_with(opening)).unwrap_or_default();
                out.extend(["[", &opening.replace(']', r"\]")]);
                rest = &rest[opening.len()..];
            }
            ']' if in_classes > 0 => {
                in_classes -= 1;
                out.push(']');
            }
            // Doubled, it is an operator in Rust.
            '~' => out.push_str(r"\x7E"),
            other => out.push(other),
        }
    }
    out
}

/// Translates the escape that `rest` follows a backslash with, and returns what is left.
fn escape<'a>(rest: &'a str, unicode: bool, out: &mut String) -> &'a str {
    let (letter, after) = rest.split_at(rest.ceil_char_boundary(1));
    let code = |value: u32| format!(r"\x{{{value:X}}}");
    let negation = if letter.chars().all(char::is_uppercase) { "^" } else { "" };
    let members = match &*letter.to_ascii_lowercase() {
        "d" if !unicode => "0-9",
        "w" if !unicode => "0-9A-Za-z_",
        "s" if !unicode => r"\x20\t-\r",
        "h" => r"\t\p{Zs}",
        "v" => r"\n-\r\x85\x{2028}\x{2029}",
        _ => "",
    };
    let property = after.strip_prefix('{').and_then(|after| after.split_once('}'));
    let (text, after) = match letter {
        _ if !members.is_empty() => (format!("[{negation}{members}]"), after),
        "Q" => {
            let (quoted, after) = after.split_once(r"\E").unwrap_or((after, ""));
            (quoted.chars().map(|character| code(character.into())).collect(), after)
        }
        "p" | "P" if let Some((name, after)) = property => {
            const POSIX: &str =
                "Lower Upper ASCII Alpha Digit Alnum Punct Graph Print Blank Cntrl XDigit Space";
            match POSIX.split(' ').any(|class| class == name) {
                true => (format!("[{negation}[:{}:]]", name.to_lowercase()), after),
                false => (format!(r"\{letter}{{{}}}", name.strip_prefix("Is").unwrap_or(name)), after),
            }
        }
        "0" => {
            let octal = (1..=3)
                .rev()
                .find_map(|length| Some((u8::from_str_radix(after.get(..length)?, 8).ok()?, length)));
            octal.map_or((r"\0".to_owned(), after), |(value, length)| (code(value.into()), &after[length..]))
        }
        "c" if let Some(control) = after.bytes().next().filter(u8::is_ascii) => {
            (code((control ^ 64).into()), &after[1..])
        }
        _ if let Some(mark) = letter.chars().next().filter(|mark| !mark.is_ascii_alphanumeric()) => {
            (code(mark.into()), after)
        }
        _ => (format!(r"\{letter}"), after),
    };
    out.push_str(&text);
    after
}
