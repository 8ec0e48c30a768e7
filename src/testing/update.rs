//! `clinker test --update`: makes what a test expects that which its run has given.

use std::path::Path;

use clinker_columns::batch::Fields;
use clinker_compiler::editor::Span;
use clinker_compiler::project::{edited, encoded_like};
use clinker_compiler::testing::{Expectation, Test, TestFile};
use clinker_engine::publish::{Permissions, Replacement};
use clinker_plan::Name;

use super::compare::{self, DEAD_LETTERS, Difference};
use super::run::Outcome;
use crate::preview::cell;
use crate::show::shown;
use crate::{Result, RunError};

type Edits = Vec<(Span, String)>;

/// The edits that rid `test` of its `differences`. `None` if one is not about `expect`, or lies in rows that an alias
/// shares.
pub fn edits(file: &TestFile, test: &Test, outcome: &Outcome, differences: &[Difference]) -> Option<Edits> {
    let is_mendable = |difference: &Difference| match difference {
        Difference::Cell { .. } => true,
        Difference::Missing { node, .. } | Difference::Extra { node, .. } => node != DEAD_LETTERS,
        Difference::Run { .. } => false,
    };
    let rows = outcome.rows.as_ref().ok().filter(|_| differences.iter().all(is_mendable))?;
    let mend = |(expectation, rows): (&Expectation, &Vec<Fields>)| {
        cells(file, expectation, rows).or_else(|| Some(vec![list(file, expectation, rows)?]))
    };
    Some(test.expect.iter().zip(rows).map(mend).collect::<Option<Vec<_>>>()?.concat())
}

/// An edit for each cell that differs, if no row is missing or extra.
fn cells(file: &TestFile, expectation: &Expectation, rows: &[Fields]) -> Option<Edits> {
    let edit = |difference| {
        let Difference::Cell { row, column, actual, .. } = difference else { return None };
        file.replace_cell(
            expectation.rows[row - 1].iter().find(|cell| cell.column == column)?,
            &shown(&actual),
        )
    };
    compare::of_rows(expectation, rows).into_iter().map(edit).collect()
}

fn list(file: &TestFile, expectation: &Expectation, rows: &[Fields]) -> Option<(Span, String)> {
    let mut columns = Vec::<&Name>::new();
    for cell in expectation.rows.iter().flatten() {
        if !columns.contains(&&cell.column) {
            columns.push(&cell.column);
        }
    }
    if columns.is_empty() {
        columns.extend(&expectation.columns);
    }
    let row = |row: &Fields| columns.iter().map(|&name| (name.clone(), shown(cell(row, name)))).collect();
    file.replace_rows(expectation, &Vec::from_iter(rows.iter().map(row)))
}

/// Gives the file at `path` its new text, in the encoding that it has.
pub fn write(path: &Path, file: &TestFile, edits: &[(Span, String)]) -> Result<()> {
    let text = edited(&file.source.text, edits.iter().map(|(span, text)| (*span, &**text)).collect());
    encoded_like(path, &text)
        .and_then(|bytes| Replacement::write(path, Permissions::Inherited, &bytes))
        .map_err(|cause| RunError::file("update", path.display(), &cause))
}
