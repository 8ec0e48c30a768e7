//! A way into a JSON document: an RFC 6901 pointer, or a JSONPath of names, indexes and `*`.

use serde::{Deserialize, Serialize};

/// The steps from a document to some of its values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JsonPath {
    pub steps: Vec<Step>,
    /// As the user wrote it, for messages.
    pub written: String,
}

/// One step into an object or an array.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// The member of this name or, if it is a number, that item of an array.
    Name(String),
    /// An item of an array. A negative index counts from the end.
    Index(i64),
    /// Every member or item.
    All,
}

impl JsonPath {
    /// Parses a pointer such as `/paging/next`. The error says what is wrong with it.
    pub fn pointer(text: &str) -> Result<Self, &'static str> {
        if !text.is_empty() && !text.starts_with('/') {
            return Err("it does not start with `/`");
        }
        if text.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
            return Err("`~` is written `~0`, and `/` within a name `~1`");
        }
        let steps =
            text.split('/').skip(1).map(|name| Step::Name(name.replace("~1", "/").replace("~0", "~")));
        Ok(Self { steps: steps.collect(), written: text.to_owned() })
    }

    /// Parses a JSONPath such as `$.store.book[*]['title']`, whose `$.` may be left out. `None` for any other form.
    pub fn parse(text: &str) -> Option<Self> {
        let dotted = format!(".{}", text.trim());
        let (mut rest, mut steps) = (dotted.strip_prefix(".$").unwrap_or(&dotted), Vec::new());
        while !rest.is_empty() {
            let step;
            (step, rest) = match rest.strip_prefix('[').or(rest.strip_prefix(".[")) {
                Some(inside) => bracketed(inside.trim_start())?,
                None => named(rest.strip_prefix('.')?)?,
            };
            steps.push(step);
        }
        Some(Self { steps, written: text.to_owned() })
    }
}

/// The step that follows a dot, and the rest.
fn named(text: &str) -> Option<(Step, &str)> {
    match text.split_at(text.find(['.', '[']).unwrap_or(text.len())) {
        ("*", rest) => Some((Step::All, rest)),
        (name, _) if name.is_empty() || name.contains(['(', ')', ']', '*', ' ']) => None,
        (name, rest) => Some((Step::Name(name.to_owned()), rest)),
    }
}

/// The step that follows a `[`, and what follows its `]`.
fn bracketed(text: &str) -> Option<(Step, &str)> {
    if let Some(quote) = text.chars().next().filter(|first| matches!(first, '\'' | '"')) {
        let (name, rest) = text[1..].split_once(quote).filter(|(name, _)| !name.contains('\\'))?;
        return Some((Step::Name(name.to_owned()), rest.trim_start().strip_prefix(']')?));
    }
    let (inside, rest) = text.split_once(']')?;
    Some((if inside.trim() == "*" { Step::All } else { Step::Index(inside.trim().parse().ok()?) }, rest))
}

#[cfg(test)]
mod tests {
    use super::Step::{All, Index, Name};
    use super::*;

    #[test]
    fn a_path_has_names_indexes_and_stars() {
        let name = |text: &str| Name(text.to_owned());
        for (text, steps) in [
            ("$", vec![]),
            ("$.store.book.*", vec![name("store"), name("book"), All]),
            ("data[*].id", vec![name("data"), All, name("id")]),
            ("$.[0]['a.b'][ -1 ]", vec![Index(0), name("a.b"), Index(-1)]),
        ] {
            assert_eq!(JsonPath::parse(text).map(|path| path.steps), Some(steps), "{text}");
        }
        for text in
            ["", "$..id", "$.a[?(@.id > 1)]", "$.a[0:2]", "$.a[0,1]", "$.a.length()", "$['a','b']", "$.a["]
        {
            assert_eq!(JsonPath::parse(text), None, "{text}");
        }
        assert_eq!(JsonPath::pointer("/a~1b/~01/").unwrap().steps, [name("a/b"), name("~1"), name("")]);
        assert!(JsonPath::pointer("next").is_err() && JsonPath::pointer("/a~2").is_err());
    }
}
