//! A sink's own statement, which runs for each row.

use clinker_engine::database::Loading;
use clinker_plan::Name;
use clinker_plan::database::sql::{self, InsertedColumn};

use super::conform::conform;
use super::session::{Blocks, DbResult, Session, Step, TableColumn, find_column};

/// Runs `query` for each row of `blocks`, whose columns are `names`.
pub fn write(
    session: &mut dyn Session,
    sink: &Loading,
    query: &str,
    names: &[Name],
    blocks: Blocks<'_>,
) -> DbResult<()> {
    let engine = session.engine();
    let bound = sql::bind(query, names, engine).map_err(|cause| format!("it {cause}"))?;
    let storages = session.parameters(&bound.sql, bound.columns.len())?;
    let parameter = |(&column, storage): (&usize, _)| TableColumn { storage, ..names[column].clone().into() };
    let mut targets: Vec<_> = bound.columns.iter().zip(storages).map(parameter).collect();
    if let Some(insert) = sql::single(query, engine)?.insert_values(engine)
        && let Some(definition) = session.definition(&insert.table)?
    {
        let columns = &definition.columns;
        for (parameter, column) in insert.parameters {
            let column = match column {
                InsertedColumn::Named(name) => {
                    find_column(columns.iter().map(|column| &column.name), &name)?.map(|at| &columns[at])
                }
                InsertedColumn::Position(at) => columns.iter().filter(|column| !column.is_hidden).nth(at),
            };
            if let Some((target, column)) = targets.get_mut(parameter).zip(column) {
                target.clone_from(column);
            }
        }
    }
    let (step, targets) =
        (Step { sql: bound.sql, columns: (0..targets.len()).collect() }, Vec::from_iter(&targets));
    for rows in blocks {
        let mut rows = rows?;
        rows.table.columns = bound.columns.iter().map(|&column| rows.table.columns[column].clone()).collect();
        session.run_query(&step, &targets, conform(engine, sink, &targets, &[], rows)?)?;
    }
    Ok(())
}
