//! Fills in the placeholders of a node's `table` and SQL.

use clinker_columns::error::{Result, RunError};
use clinker_plan::Deferred;
use clinker_plan::database::{Engine, Resolver, TableName, quoting};
use clinker_plan::deferred::Piece;
use clinker_semantics::text::excerpt;

use super::Database;
use crate::context::Options;

/// `owner` names the node, as in "sink `stock`".
pub fn table_name(name: &Deferred, options: &Options, owner: &str) -> Result<TableName> {
    if let Some(variable) = TableName::splitting_variable(name, |name| options.environment(name)) {
        let message = format!(
            "{owner}: `{variable}` is a part of a name in `table`, but its value holds a dot or a quote"
        );
        return Err(RunError::config(message)
            .help("to choose the schema too, make one placeholder the whole `table`"));
    }
    let text = name.resolve(|name| options.environment(name)).map_err(|name| {
        RunError::config(format!("{owner}: the environment variable `{name}` in `table` is not set"))
            .help("set it before the run starts")
    })?;
    TableName::parse(&text)
        .map_err(|cause| RunError::config(format!("{owner}: the table name `{}` {cause}", excerpt(&text))))
}

/// Resolves a node for the database that it is connected to.
pub struct Connected<'a> {
    pub database: &'a mut dyn Database,
    pub engine: Engine,
    pub options: &'a Options,
    pub owner: &'a str,
}

impl Resolver for Connected<'_> {
    type Error = RunError;

    fn table(&mut self, name: &Deferred) -> Result<TableName> {
        table_name(name, self.options, self.owner)
    }

    fn sql(&mut self, key: &str, text: &Deferred) -> Result<String> {
        let has_value = text.0.iter().any(|piece| matches!(piece, Piece::Value(_)));
        quoting::fill(text, self.engine, has_value && self.database.backslash_escapes()?).map_err(|cause| {
            RunError::config(format!("{}: the value of a placeholder in `{key}` {cause}", self.owner))
        })
    }
}
