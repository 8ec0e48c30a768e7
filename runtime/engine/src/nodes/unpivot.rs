//! An unpivot: a row for each of some columns of each row.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column};
use clinker_columns::error::{Result, RunError};
use clinker_plan::operators::Unpivot;
use clinker_plan::{Cell, Name, Node};

use crate::run::Run;
use crate::scheduler::{Flow, Stage};

/// A batch that it sends has at most as many rows as the one that it took, or else this many.
const FEWEST_ROWS: usize = 64;

pub struct UnpivotStage<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    unpivot: &'r Unpivot,
    /// The name of each listed column.
    names: Column,
}

impl<'r> UnpivotStage<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, unpivot: &'r Unpivot) -> Self {
        let input = run.plan.input_schema(node);
        let names = unpivot.columns.iter().map(|&slot| Cell::String(&input.field(slot).name)).collect();
        Self { run, node, unpivot, names }
    }

    /// The rows for `picks`, each of which is a position in `listed` and a row of `batch`.
    fn rows(&self, batch: &Batch, listed: &[&Column], picks: &[(u32, u32)]) -> Batch {
        let (names, rows): (Vec<u32>, Vec<u32>) = picks.iter().copied().unzip();
        let kept = self.unpivot.kept.iter().map(|&slot| batch.column(slot).take(&rows));
        Batch {
            columns: kept
                .chain([self.names.take(&names), Column::gather(listed, picks)])
                .map(Arc::new)
                .collect(),
            carried: batch.carried.take(&rows),
            origins: batch.origins.take(&rows),
        }
    }

    /// Fails if a carried column has the name of a new one, since either would hide the other.
    fn check_carried(&self, batch: &Batch) -> Result<()> {
        let added = &self.node.schema.fields[self.unpivot.kept.len()..];
        let taken = |name: &Name| added.iter().position(|field| field.name == *name);
        let clash = match &batch.carried {
            Carried::Columns(columns) => columns.iter().find_map(|(name, _)| Some((0, taken(name)?))),
            Carried::Rows(rows) => rows
                .iter()
                .enumerate()
                .find_map(|(row, fields)| fields.iter().find_map(|(name, _)| Some((row, taken(name)?)))),
        };
        let Some((row, index)) = clash else { return Ok(()) };
        let message = format!(
            "unpivot `{}`: the output would have two columns called `{}`, since `{}` has an undeclared one",
            self.node.name,
            added[index].name,
            self.run.file_name(batch.origins.get(row))
        );
        let key = ["name_to", "value_to"][index];
        Err(RunError::config(message).code("E623").help(format!("set `{key}` to another name")))
    }
}

impl Stage for UnpivotStage<'_> {
    fn push(&self, _: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        self.check_carried(&batch)?;
        let listed: Vec<&Column> = self.unpivot.columns.iter().map(|&slot| &**batch.column(slot)).collect();
        let (width, keeps_nulls) = (listed.len() as u32, self.unpivot.keeps_nulls);
        let mut picks = (0..batch.len() as u32)
            .flat_map(|row| (0..width).map(move |column| (column, row)))
            .filter(|&(column, row)| keeps_nulls || !listed[column as usize].is_null(row as usize))
            .peekable();
        loop {
            let part: Vec<_> = picks.by_ref().take(batch.len().max(FEWEST_ROWS)).collect();
            let rows = self.rows(&batch, &listed, &part);
            if picks.peek().is_none() {
                return flow.send(0, rows);
            }
            flow.send_part(0, rows)?;
        }
    }
}
