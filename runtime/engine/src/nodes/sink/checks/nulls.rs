//! The `not_null` check.

use std::sync::Mutex;

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_columns::sync::lock;
use clinker_plan::{Schema, Slot};

use super::{Judge, Offenders, names, place};
use crate::run::Run;
use crate::scheduler::Flow;

pub(super) struct NullJudge<'r> {
    run: &'r Run<'r>,
    columns: &'r [Slot],
    schema: &'r Schema,
    offenders: Mutex<Offenders>,
}

impl<'r> NullJudge<'r> {
    pub fn new(run: &'r Run<'r>, columns: &'r [Slot], schema: &'r Schema) -> Self {
        Self { run, columns, schema, offenders: Mutex::default() }
    }
}

impl Judge for NullJudge<'_> {
    fn add(&self, written: &Batch, first: u64, _: &Flow<'_>) -> Result<()> {
        let columns: Vec<_> = self.columns.iter().map(|&slot| written.column(slot)).collect();
        let mut rows =
            (0..written.len()).filter(|&row| columns.iter().any(|column| column.is_null(row))).peekable();
        if rows.peek().is_some() {
            let mut offenders = lock(&self.offenders);
            rows.for_each(|row| {
                offenders.add(first + row as u64, 1, || place(self.run, written.origins.get(row)))
            });
        }
        Ok(())
    }

    fn finding(&self) -> Option<String> {
        lock(&self.offenders).finding(&format!("have a null in {}", names(self.columns, self.schema, " or ")))
    }
}
