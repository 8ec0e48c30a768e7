//! `:NAME` in the user's SQL: a variable of the run, which travels beside the statement and never in its text.

use clinker_engine::context::Argument;
use clinker_plan::Value;
use clinker_plan::database::{Engine, sql};

/// The variables that the statements of one session may bind.
#[derive(Default)]
pub struct Arguments(pub Vec<Argument>);

/// A statement with its engine's own marks, and the value of each.
pub struct BoundStatement {
    pub sql: String,
    pub arguments: Vec<Argument>,
}

impl Arguments {
    /// `None` if `text` binds no variable.
    pub fn bind(&self, text: &str, engine: Engine) -> Option<BoundStatement> {
        if self.0.is_empty() || !text.contains(':') {
            return None;
        }
        let (mut bound, mut copied) = (BoundStatement { sql: String::new(), arguments: Vec::new() }, 0);
        for at in sql::named_parameters(text, engine) {
            let Some(argument) = self.0.iter().find(|argument| *argument.name == text[at.clone()]) else {
                continue;
            };
            // PostgreSQL takes two expressions for the same, as in `GROUP BY`, only if their marks are.
            let earlier = bound.arguments.iter().position(|earlier| earlier.name == argument.name);
            let index = earlier.filter(|_| engine == Engine::Postgres).unwrap_or_else(|| {
                bound.arguments.push(argument.clone());
                bound.arguments.len() - 1
            });
            bound.sql.push_str(&text[copied..at.start - 1]);
            // A decimal travels as text, which these two engines would not compare as an exact number.
            bound.sql.push_str(&match (engine, &argument.value) {
                (Engine::Postgres, _) => format!(" ${} ", index + 1),
                (Engine::Sqlite, Value::Decimal(_)) => "CAST(? AS NUMERIC)".to_owned(),
                (Engine::MySql, Value::Decimal(value)) => {
                    format!("CAST(? AS DECIMAL(65, {}))", value.scale())
                }
                _ => "?".to_owned(),
            });
            copied = at.end;
        }
        bound.sql.push_str(&text[copied..]);
        (copied > 0).then_some(bound)
    }
}
