//! Database nodes as a plan holds them. A table's name waits for the run's environment, and SQL for its engine.

use super::{DataMode, DatabaseSink, DatabaseSource, Load, Selection, TableLoad, TableName};
use crate::Deferred;

/// A database source whose placeholders are not yet filled in.
pub type UnresolvedSource = DatabaseSource<Deferred, Deferred>;
/// A database sink whose placeholders are not yet filled in.
pub type UnresolvedSink = DatabaseSink<Deferred, Deferred>;

/// Fills in the placeholders of one node.
pub trait Resolver {
    type Error;

    fn table(&mut self, name: &Deferred) -> Result<TableName, Self::Error>;

    /// `key` is the one that gave `text`.
    fn sql(&mut self, key: &str, text: &Deferred) -> Result<String, Self::Error>;
}

impl UnresolvedSource {
    pub fn table(&self) -> Option<&Deferred> {
        if let Selection::Table(table) = &self.rows { Some(table) } else { None }
    }

    pub fn resolve<R: Resolver>(&self, resolver: &mut R) -> Result<DatabaseSource, R::Error> {
        let Self { connection, rows, condition, bounds, cursor, learned } = self.clone();
        let rows = match rows {
            Selection::Table(table) => Selection::Table(resolver.table(&table)?),
            Selection::Query(query) => Selection::Query(resolver.sql("query", &query)?),
        };
        let condition = condition.map(|text| resolver.sql("where_condition", &text)).transpose()?;
        Ok(DatabaseSource { connection, rows, condition, bounds, cursor, learned })
    }
}

impl UnresolvedSink {
    pub fn table(&self) -> Option<&Deferred> {
        if let Load::Table(load) = &self.load { Some(&load.table) } else { None }
    }

    pub fn resolve<R: Resolver>(&self, resolver: &mut R) -> Result<DatabaseSink, R::Error> {
        let Self { connection, load, data_mode, after_sql, declared } = self.clone();
        let load = match load {
            Load::Table(TableLoad { table, schema_mode, key, key_is_inherited, upsert, merge }) => {
                let table = resolver.table(&table)?;
                Load::Table(TableLoad { table, schema_mode, key, key_is_inherited, upsert, merge })
            }
            Load::Query(query) => Load::Query(resolver.sql("query", &query)?),
        };
        let data_mode = match data_mode {
            DataMode::Append => DataMode::Append,
            DataMode::Drop => DataMode::Drop,
            DataMode::Custom(script) => DataMode::Custom(resolver.sql("custom_sql", &script)?),
            DataMode::ErrorIfAny => DataMode::ErrorIfAny,
        };
        let after_sql = after_sql.map(|script| resolver.sql("after_sql", &script)).transpose()?;
        Ok(DatabaseSink { connection, load, data_mode, after_sql, declared })
    }
}
