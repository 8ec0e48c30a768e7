//! Java's regular expressions, with its rules for finding, replacing and splitting.

#[cfg(test)]
mod tests;
mod translate;

use std::iter::Peekable;
use std::ops::Range;
use std::str::Chars;

use fancy_regex::Regex;

use self::translate::{has_line_terminator, translate};

/// A compiled regular expression in Java's syntax.
#[derive(Clone, Debug)]
pub struct JavaRegex {
    regex: Regex,
    /// A quicker form for a text with no line terminator, if there is one.
    one_line: Option<Regex>,
    /// The text that it matches, if it matches no other.
    plain: Option<String>,
}

/// Text and the numbers of groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement(Vec<Result<String, usize>>);

/// Why a search gave up.
type Searched<T> = Result<T, String>;

impl JavaRegex {
    pub fn new(java: &str) -> Result<Self, String> {
        let is_plain = !java.is_empty() && !java.contains(|character| r"\.+*?()|[]{}^$".contains(character));
        Ok(Self { plain: is_plain.then(|| java.to_owned()), ..Self::between("", java, "")? })
    }

    /// A pattern that must match all of a text.
    pub fn whole(java: &str) -> Result<Self, String> {
        Self::between(r"\A(?:", java, r")\z")
    }

    fn between(before: &str, java: &str, after: &str) -> Result<Self, String> {
        let invalid = |cause: String| {
            format!("not a valid regular expression: {}", cause.lines().next_back().unwrap_or_default())
        };
        let compile = |translated: &str| {
            Regex::new(&format!("{before}{translated}{after}")).map_err(|error| match error {
                // Its position is one in the translation.
                fancy_regex::Error::ParseError(_, cause) => invalid(cause.to_string()),
                other => invalid(other.to_string()),
            })
        };
        let (general, one_line) = (translate(java, false).map_err(invalid)?, translate(java, true)?);
        let one_line = (one_line != general).then(|| compile(&one_line)).transpose()?;
        Ok(Self { regex: compile(&general)?, one_line, plain: None })
    }

    fn regex_for(&self, text: &str) -> &Regex {
        self.one_line.as_ref().filter(|_| !has_line_terminator(text)).unwrap_or(&self.regex)
    }

    /// Whether the pattern matches anywhere in `text`.
    pub fn is_found(&self, text: &str) -> Searched<bool> {
        self.regex_for(text).is_match(text).map_err(gave_up)
    }

    /// Unlike in Rust, an empty match may directly follow another match.
    pub fn matches<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Searched<Range<usize>>> + 'a {
        let (regex, mut from) = (self.regex_for(text), Some(0));
        std::iter::from_fn(move || {
            let start = from.take()?;
            let found = match &self.plain {
                Some(plain) => text[start..].find(plain).map(|at| start + at..start + at + plain.len())?,
                None => match regex.find_from_pos(text, start) {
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
        let (mut copied, capturing) = (0, with.0.iter().any(Result::is_err).then(|| self.regex_for(text)));
        for found in self.matches(text).take(most) {
            let found = found?;
            let groups = capturing.map(|regex| regex.captures_from_pos(text, found.start));
            let groups = groups.transpose().map_err(gave_up)?.flatten();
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
    /// A replacement in which no character is special.
    pub fn verbatim(text: &str) -> Self {
        Self(vec![Ok(text.to_owned())])
    }
}

fn gave_up(error: fancy_regex::Error) -> String {
    format!("the search by a regular expression was given up ({error}); simplify the pattern")
}
