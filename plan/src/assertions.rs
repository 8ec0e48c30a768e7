//! Rules that a sink checks in place of writing its rows.

use serde::{Deserialize, Serialize};

use crate::expr::Expression;
use crate::{Schema, Slot, Type};

/// What must hold of a sink's rows, which are not written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assertions {
    pub min_rows: u64,
    pub max_rows: Option<u64>,
    pub fields: Vec<FieldRule>,
}

/// A test of each value of one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldRule {
    /// As in "MAX 10".
    pub name: String,
    pub slot: Slot,
    pub ty: Type,
    /// Only `false` breaks the rule.
    pub check: Expression,
}

impl Assertions {
    /// `schema` is that of the sink's rows.
    pub fn describe(&self, schema: &Schema) -> String {
        let least = (self.min_rows > 0).then(|| format!("MIN_ROW {}", self.min_rows));
        let rows = least.into_iter().chain(self.max_rows.map(|most| format!("MAX_ROW {most}")));
        let fields = self.fields.iter().map(|rule| format!("{} {}", schema.field(rule.slot).name, rule.name));
        rows.chain(fields)
            .reduce(|all, rule| format!("{all}, {rule}"))
            .unwrap_or_else(|| "nothing".to_owned())
    }
}
