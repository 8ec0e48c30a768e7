//! Fills in the placeholders of a node's `table` and SQL.

use clinker_columns::error::{Result, RunError};
use clinker_plan::Deferred;
use clinker_plan::database::{Engine, Resolver, TableName, quoting};
use clinker_plan::deferred::Piece;
use clinker_semantics::text::excerpt;

use super::Database;
use crate::context::{Argument, Options};

/// `owner` names the node, as in "sink `stock`".
pub fn table_name(
    name: &Deferred,
    options: &Options,
    arguments: &[Argument],
    owner: &str,
) -> Result<TableName> {
    if let Some(variable) = TableName::splitting_variable(name, |name| options.environment(name)) {
        let message = format!(
            "{owner}: `{variable}` is a part of a name in `table`, but its value holds a dot or a quote"
        );
        return Err(RunError::config(message)
            .help("to choose the schema too, make one placeholder the whole `table`"));
    }
    // The value of a parameter is kept apart, so that it stays within one part of the name.
    let (mut texts, mut values) = (vec![Deferred::default()], Vec::new());
    for piece in &name.0 {
        let is_bound =
            |argument: &&Argument| matches!(piece, Piece::Parameter(name) if **name == *argument.name);
        match arguments.iter().find(is_bound) {
            Some(argument) => {
                values.push(argument.text());
                texts.push(Deferred::default());
            }
            None => texts[values.len()].0.push(piece.clone()),
        }
    }
    let texts = texts.iter().map(|text| text.resolve(|name| options.environment(name)));
    let texts = texts.collect::<Result<Vec<_>, _>>().map_err(|name| {
        RunError::config(format!("{owner}: the environment variable `{name}` in `table` is not set"))
            .help("set it before the run starts")
    })?;
    TableName::with_values(&texts, &values).map_err(|cause| {
        let shown = if values.is_empty() { texts.concat() } else { name.to_string() };
        RunError::config(format!("{owner}: the table name `{}` {cause}", excerpt(&shown)))
    })
}

/// Resolves a node for the database that it is connected to.
pub struct Connected<'a> {
    pub database: &'a mut dyn Database,
    pub engine: Engine,
    pub options: &'a Options,
    pub arguments: &'a [Argument],
    pub owner: &'a str,
}

impl Resolver for Connected<'_> {
    type Error = RunError;

    fn table(&mut self, name: &Deferred) -> Result<TableName> {
        table_name(name, self.options, self.arguments, self.owner)
    }

    fn sql(&mut self, key: &str, text: &Deferred) -> Result<String> {
        let has_value = text.0.iter().any(|piece| matches!(piece, Piece::Value(_)));
        quoting::fill(text, self.engine, has_value && self.database.backslash_escapes()?).map_err(|cause| {
            RunError::config(format!("{}: the value of a placeholder in `{key}` {cause}", self.owner))
        })
    }
}
