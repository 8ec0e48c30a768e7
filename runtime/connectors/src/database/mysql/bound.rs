//! Statements that bind variables of the run.

use clinker_engine::context::Argument;
use clinker_plan::Cell;
use mysql::Value;
use mysql::prelude::Queryable;

use super::{MySql, cause};
use crate::database::arguments::BoundStatement;
use crate::database::dialect;
use crate::database::session::DbResult;

impl MySql {
    /// Prepares `bound` on the server and sends its values. Returns the statement that executes it, whose rows come as
    /// text, like those of any other query.
    pub(super) fn send_arguments(&mut self, bound: &BoundStatement) -> DbResult<String> {
        let names = Vec::from_iter((0..bound.arguments.len()).map(|index| format!("@clinker_{index}")));
        let mut values =
            bound.arguments.iter().map(|argument| self.value(argument)).collect::<DbResult<Vec<_>>>()?;
        values.push(bound.sql.as_str().into());
        let set = format!("SET {} = ?, @clinker_sql = ?", names.join(" = ?, "));
        self.connection.exec_drop(set, values).map_err(cause)?;
        self.connection.query_drop("PREPARE clinker_statement FROM @clinker_sql").map_err(cause)?;
        Ok(format!("EXECUTE clinker_statement USING {}", names.join(", ")))
    }

    fn value(&self, Argument { name, value, .. }: &Argument) -> DbResult<Value> {
        let cell = match Cell::from(value) {
            Cell::Null => return Ok(Value::NULL),
            Cell::Bool(value) => return Ok(Value::Int(value.into())),
            Cell::Int(value) => return Ok(Value::Int(value)),
            Cell::Float(value) => return Ok(Value::Double(value)),
            // MySQL reads no `Z`.
            Cell::Timestamp(instant) if self.is_utc => Cell::DateTime(instant.utc()),
            Cell::Timestamp(_) => {
                return Err(format!(
                    "`:{name}` is a timestamp, and the session's time zone is not UTC; declare it as a `date_time` in \
                     that zone"
                ));
            }
            cell => cell,
        };
        let mut text = Vec::new();
        dialect::push_text(&mut text, cell);
        Ok(Value::Bytes(text))
    }
}
