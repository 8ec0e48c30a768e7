//! Text whose `${NAME}` placeholders and `{vars.NAME}` parameters are filled in when a run starts, so that no plan holds
//! their values.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

/// Text with placeholders for environment variables, and parameters for entries of `pipeline.vars`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Deferred(pub Vec<Piece>);

/// A part of a [`Deferred`] text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Piece {
    Text(String),
    /// What a placeholder in SQL stood for at compile time. It is escaped once the engine is known.
    Value(String),
    Variable {
        name: String,
        default: Option<String>,
    },
    /// `{vars.NAME}`.
    Parameter(String),
}

impl Deferred {
    /// Reads `${NAME}`, `${NAME:-text}` and `$$`.
    pub fn parse(mut text: &str) -> Self {
        let (mut pieces, after_braces) = (Vec::new(), text.len() - text.rfind('}').unwrap_or(0));
        while let Some(start) = text.find('$') {
            pieces.push(Piece::Text(text[..start].to_owned()));
            let rest = &text[start..];
            let (length, name, default) =
                placeholder(rest, rest.len() > after_braces).unwrap_or((1, "", None));
            pieces.push(match name {
                "" => Piece::Text("$".to_owned()),
                name => Piece::Variable { name: name.to_owned(), default: default.map(str::to_owned) },
            });
            text = &rest[length..];
        }
        pieces.push(Piece::Text(text.to_owned()));
        Self(pieces)
    }

    /// Makes a [`Piece::Parameter`] of each `{vars.NAME}` in the text. Other braces are ordinary text.
    pub fn with_parameters(self) -> Self {
        let mut pieces = Vec::new();
        for piece in self.0 {
            let mut rest = match &piece {
                Piece::Text(text) if text.contains("{vars.") => text.as_str(),
                _ => {
                    pieces.push(piece);
                    continue;
                }
            };
            while let Some((before, name, after)) = split_at_parameter(rest) {
                pieces.extend([Piece::Text(before.to_owned()), Piece::Parameter(name.to_owned())]);
                rest = after;
            }
            pieces.push(Piece::Text(rest.to_owned()));
        }
        Self(pieces)
    }

    /// The name in each `{vars.NAME}`.
    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter_map(|piece| if let Piece::Parameter(name) = piece { Some(&**name) } else { None })
    }

    /// Replaces each parameter by the text that `value` gives for its name. One that it gives none for stays.
    pub fn bind<E>(&self, mut value: impl FnMut(&str) -> Result<Option<String>, E>) -> Result<Self, E> {
        let bound = self.0.iter().map(|piece| match piece {
            Piece::Parameter(name) => Ok(value(name)?.map_or_else(|| piece.clone(), Piece::Text)),
            _ => Ok(piece.clone()),
        });
        bound.collect::<Result<_, E>>().map(Self)
    }

    /// Whether `text` stands in it, outside any placeholder.
    pub fn has_text(&self, text: &str) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Text(own) if own.contains(text)))
    }

    /// Puts `new` wherever `old` stands outside a placeholder.
    pub fn replace_text(&self, old: &str, new: &str) -> Self {
        let replace = |piece: &Piece| match piece {
            Piece::Text(text) => Piece::Text(text.replace(old, new)),
            other => other.clone(),
        };
        Self(self.0.iter().map(replace).collect())
    }

    /// Whether it reads the environment.
    pub fn has_placeholder(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Variable { .. }))
    }

    /// The text, if it has no placeholder and no parameter.
    pub fn literal(&self) -> Option<String> {
        let literal = self.0.iter().all(|piece| matches!(piece, Piece::Text(_)));
        literal.then(|| self.to_string())
    }

    /// Replaces each placeholder that `value` knows by its text.
    pub fn fix(&mut self, value: impl Fn(&str) -> Option<String>) {
        for piece in &mut self.0 {
            if let Piece::Variable { name, .. } = piece
                && let Some(text) = value(name)
            {
                *piece = Piece::Text(text);
            }
        }
    }

    /// The text under `environment`, or the name of a variable that is unset and has no default. A parameter that is
    /// not [bound](Self::bind) is left as written.
    pub fn resolve(&self, environment: impl Fn(&str) -> Option<String>) -> Result<String, &str> {
        let resolved = self.0.iter().map(|piece| match piece {
            Piece::Text(text) | Piece::Value(text) => Ok(text.clone()),
            Piece::Variable { name, default } => {
                environment(name).or_else(|| default.clone()).ok_or(name.as_str())
            }
            Piece::Parameter(name) => Ok(format!("{{vars.{name}}}")),
        });
        resolved.collect()
    }
}

/// The text before the first `{vars.NAME}`, the name, and the text after it.
fn split_at_parameter(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices("{vars.").find_map(|(start, opening)| {
        let rest = &text[start + opening.len()..];
        let (name, after) = rest.split_at(rest.find(['{', '}'])?);
        Some((&text[..start], name, after.strip_prefix('}')?))
    })
}

/// The length, name and default of the placeholder that `text` starts with. `$$` has no name. `may_close`
/// says whether a `}` follows, which saves searching for one at every `$`.
pub fn placeholder(text: &str, may_close: bool) -> Option<(usize, &str, Option<&str>)> {
    if text.starts_with("$$") {
        return Some((2, "", None));
    }
    let inside = text.strip_prefix("${").filter(|_| may_close)?;
    let rest = inside.trim_start_matches(|character: char| character.is_alphanumeric() || character == '_');
    let name = Some(&inside[..inside.len() - rest.len()]).filter(|name| !name.is_empty())?;
    if rest.starts_with('}') {
        return Some((name.len() + 3, name, None));
    }
    let (default, _) = rest.strip_prefix(":-")?.split_once('}')?;
    Some((name.len() + default.len() + 5, name, Some(default)))
}

impl From<&str> for Deferred {
    fn from(text: &str) -> Self {
        Self(vec![Piece::Text(text.to_owned())])
    }
}

/// Shows each placeholder as it was written.
impl Display for Deferred {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| match piece {
            Piece::Text(text) | Piece::Value(text) => out.write_str(text),
            Piece::Variable { name, default: None } => write!(out, "${{{name}}}"),
            Piece::Variable { name, default: Some(default) } => write!(out, "${{{name}:-{default}}}"),
            Piece::Parameter(name) => write!(out, "{{vars.{name}}}"),
        })
    }
}
