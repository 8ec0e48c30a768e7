//! Takes the columns of a Parquet file from its footer.

use clinker_columns::error::Result;
use clinker_connectors::tabular::parquet::read::ParquetFile;
use clinker_plan::Type;
use clinker_semantics::text::excerpt;

use super::seekable;
use crate::columns;
use crate::draft::{Column, Draft};
use crate::trial::Trial;

pub fn guess(draft: &mut Draft, trial: &Trial) -> Result<()> {
    let file = ParquetFile::open(seekable(trial)?).map_err(|what| trial.refusal(what))?;
    let (described, is_all) =
        file.columns().map_err(|cause| trial.refusal(format_args!("cannot be read: {cause}")))?;
    let mut columns: Vec<Column> = Vec::new();
    for column in described.into_iter().filter(|column| !column.name.trim().is_empty()) {
        // The reader calls a second `x` `x_2`.
        let mut names =
            [column.name.clone()].into_iter().chain((2..).map(|number| format!("{}_{number}", column.name)));
        let name = names.find(|name| columns.iter().all(|other| other.input != *name)).unwrap_or_default();
        columns.push(Column::new(name, column.ty, column.nullable));
    }
    (draft.format, draft.drops_others) = ("parquet", !is_all);
    // Only its values show that a column holds bytes and no text, or cannot be read.
    loop {
        draft.columns = Some(columns::named(columns.clone()));
        let stop = trial.read(draft)?.stop.map(|stop| stop.message).unwrap_or_default();
        let is_blamed =
            |column: &Column| stop.contains(&format!("the column `{}` holds", excerpt(&column.input)));
        if let Some(text) = columns.iter_mut().find(|column| column.ty == Type::String && is_blamed(column)) {
            text.ty = Type::Bytes;
            continue;
        }
        let Some(unreadable) = columns.iter().position(is_blamed).filter(|_| columns.len() > 1) else {
            return Ok(());
        };
        columns.remove(unreadable);
        draft.drops_others = true;
    }
}
