//! Holds the files that a source has found against the columns that it reads from their paths.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, FileId, RowOrigin, RowOrigins, null_columns};
use clinker_columns::error::{Result, RunError};
use clinker_plan::expr::Expression;
use clinker_plan::partition::{self, PathColumn, PathColumns};
use clinker_plan::{Name, Value, url};
use clinker_semantics::paths::join;

use super::{FoundFile, Search};

/// Evaluates a `partition_filter`, which this layer cannot. For each row it gives whether the condition is true, or
/// why it has no value.
pub type FilterEvaluator<'a> = &'a dyn Fn(&Expression, &Batch) -> Result<Vec<Result<bool, String>>>;

/// Keeps every file, for a caller that wants all that a source might read.
pub const UNFILTERED: FilterEvaluator<'static> = &|_, batch| Ok(vec![Ok(true); batch.len()]);

impl Search<'_> {
    /// The files that the `partition_filter` keeps. One whose folders do not fit the source stops the run.
    pub(super) fn in_partitions(&self, found: Vec<FoundFile>) -> Result<Vec<FoundFile>> {
        match &self.files.path_columns {
            PathColumns::None => Ok(found),
            PathColumns::Listed { columns, filter } => {
                self.filter_partitions(self.sorted(found)?, columns, filter.as_deref())
            }
            PathColumns::Found { declared, learned } => {
                let found = self.sorted(found)?;
                self.check_folders(&found, declared, learned).map(|()| found)
            }
        }
    }

    fn shown(&self, file: &FoundFile) -> String {
        url::shown(&join(&self.context.options.input_base, &file.relative).to_string_lossy()).into_owned()
    }

    fn filter_partitions(
        &self,
        found: Vec<FoundFile>,
        columns: &[PathColumn],
        filter: Option<&Expression>,
    ) -> Result<Vec<FoundFile>> {
        let source = self.source;
        let values = found
            .iter()
            .map(|file| self.context.path_values_of(source, columns, &self.shown(file), &self.owner));
        let rows = values.collect::<Result<Vec<_>>>()?;
        let Some(filter) = filter.filter(|_| !found.is_empty()) else { return Ok(found) };
        let origins = RowOrigins::Run { first: RowOrigin::new(FileId::NONE, 1), len: rows.len() };
        let mut batch = Batch {
            columns: null_columns(source.columns.len(), rows.len()),
            carried: Carried::default(),
            origins,
        };
        for (index, column) in columns.iter().enumerate() {
            let values = rows.iter().map(|row| row[index].value.clone().unwrap_or(Value::Null));
            batch.columns[column.slot.index()] = Arc::new(values.collect());
        }
        let mut kept = Vec::new();
        for ((file, row), verdict) in found.into_iter().zip(&rows).zip((self.evaluate)(filter, &batch)?) {
            // A value that does not convert fails the file's records, which must not go unnoticed.
            let is_kept = row.iter().any(|each| each.value.is_err())
                || verdict.map_err(|cause| {
                    let (owner, place) = (&self.owner, self.context.plan.locate(filter.site.place));
                    RunError::data(format!(
                        "{owner}: `partition_filter` (at {place}) fails for `{}`: {cause}",
                        self.shown(&file)
                    ))
                })?;
            kept.extend(is_kept.then_some(file));
        }
        Ok(kept)
    }

    fn check_folders(&self, found: &[FoundFile], declared: &[Name], learned: &[Name]) -> Result<()> {
        let names = |file| partition::folder_names(&self.context.below_base(&self.shown(file)));
        let refuse = |file, expected: &[Name], whose: &str| {
            let list = |names: &[Name]| {
                if names.is_empty() { "none".to_owned() } else { format!("`{}`", names.join("`, `")) }
            };
            let (owner, own) = (&self.owner, list(&names(file)));
            let message = format!(
                "{owner}: the partition columns of `{}` are {own}, but those {whose} are {}",
                self.shown(file),
                list(expected)
            );
            RunError::io(message).code("E788")
        };
        let Some(first) = found.first() else { return Ok(()) };
        let expected = names(first);
        if !expected.iter().filter(|name| !declared.contains(name)).eq(learned) {
            return Err(refuse(first, learned, "that the job was compiled with, beyond its `schema`,").help(
                "declare them in the source's `schema`, or compile the job where it can see these files",
            ));
        }
        match found.iter().find(|file| names(file) != expected) {
            Some(file) => Err(refuse(file, &expected, &format!("of `{}`", self.shown(first)))
                .help("move one of them, or read them all with `parse_partition_from_path = false`")),
            None => Ok(()),
        }
    }
}
