//! Text whose `${NAME}` placeholders are filled in when a run starts, so that no plan holds their values.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Deferred(pub Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Piece {
    Text(String),
    Variable { name: String, default: Option<String> },
}

impl Deferred {
    /// The text, if it has no placeholder.
    pub fn literal(&self) -> Option<String> {
        let literal = self.0.iter().all(|piece| matches!(piece, Piece::Text(_)));
        literal.then(|| self.to_string())
    }

    /// The text under `environment`, or the name of a variable that is unset and has no default.
    pub fn resolve(&self, environment: impl Fn(&str) -> Option<String>) -> Result<String, &str> {
        let resolved = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Variable { name, default } => {
                environment(name).or_else(|| default.clone()).ok_or(name.as_str())
            }
        });
        resolved.collect()
    }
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
            Piece::Text(text) => out.write_str(text),
            Piece::Variable { name, default: None } => write!(out, "${{{name}}}"),
            Piece::Variable { name, default: Some(default) } => write!(out, "${{{name}:-{default}}}"),
        })
    }
}
