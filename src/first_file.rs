//! Looks at the first file of a job's source, for the compiler, which reads no format and reaches no store.

use std::path::Path;

use clinker_compiler::{FirstFile, ParquetReader, UnseenFiles};
use clinker_connectors::tabular::parquet_columns;
use clinker_engine::nodes::source::head;
use clinker_formats::input_file::InputFile;
use clinker_plan::{NodeId, partition};

use crate::{Cancellation, Result, RunError, RunOptions};

/// What lets a check learn the columns of a local Parquet file, for [`CompileOptions`](crate::CompileOptions).
pub const PARQUET_READER: ParquetReader = ParquetReader(Some(|path: &Path| {
    parquet_columns(&InputFile::new(NodeId(0), path.to_owned(), String::new()), &Cancellation::default())
        .unwrap_or_else(|cause| Err(format!("cannot be read: {cause}")))
}));

/// Finds the files as a run would. `None` if there is none.
pub fn look(files: &UnseenFiles, options: &RunOptions) -> Result<Option<FirstFile>> {
    head::with_first_file(&files.plan, options, |file, below_base| {
        let about = |what: String| format!("source `{}`: `{}` {what}", files.name, file.shown);
        let columns = match files.needs_columns.then(|| parquet_columns(file, &options.cancellation)) {
            None => Vec::new(),
            Some(Ok(columns)) => columns.map_err(|what| RunError::io(about(what)))?,
            Some(Err(cause)) => {
                return Err(RunError::io(about(format!("cannot be read: {cause}"))).caused_by(&cause));
            }
        };
        Ok(FirstFile { folders: partition::folder_names(below_base), columns })
    })
}
