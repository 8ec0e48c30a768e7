//! Values that come from the run, and writes to its variables.

use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};
use clinker_columns::batch::{Column, Data, FileId, RowOrigin};
use clinker_columns::error::Result;
use clinker_plan::expr::{Scope, System};
use clinker_plan::{Name, Value};
use foldhash::HashMap;

use super::evaluation::constant;
use super::{Evaluation, Selection};
use crate::context::Sharers;
use crate::documents::{Side, Stretch};
use crate::run::Run;

/// Writes to variables that are not yet committed to the run.
#[derive(Debug, Default)]
pub struct Writes(HashMap<(Scope, Name, Sharers), Write>);

#[derive(Debug)]
struct Write {
    row: u32,
    value: Value,
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes the writes visible to the run. To be called in the block's turn.
    pub fn commit(self, run: &Run<'_>) {
        for ((scope, name, sharers), write) in self.0 {
            run.variables.set(scope, &name, sharers, write.value);
        }
    }
}

impl Evaluation<'_> {
    /// Writes each row's value to a variable, where that of the last row stays.
    pub fn assign(&mut self, scope: Scope, name: &Name, values: &Column, rows: &Selection) -> Result<()> {
        let mut later = None;
        for (position, &row) in rows.iter().enumerate().rev() {
            let sharers = self.sharers(scope, self.batch.origins.get(row as usize))?;
            if later == Some(sharers) || self.report.has_failed(row) {
                continue;
            }
            later = Some(sharers);
            let key = (scope, name.clone(), sharers);
            if self.writes.0.get(&key).is_none_or(|other| other.row <= row) {
                self.writes.0.insert(key, Write { row, value: values.value(position) });
            }
        }
        Ok(())
    }

    /// The records that share a value of a variable of `scope` with the one at `origin`.
    fn sharers(&self, scope: Scope, origin: RowOrigin) -> Result<Sharers> {
        Ok(match scope {
            Scope::Pipeline => None,
            Scope::Source => Some((origin.file, 0)),
            Scope::Document => {
                let cursor =
                    self.messages.get_or_init(|| Box::new(self.evaluator.run.document_cursor().into()));
                Some(cursor.borrow_mut().message(origin)?)
            }
        })
    }

    fn variable(&self, scope: Scope, name: &Name, origin: RowOrigin) -> Result<Value> {
        let (run, sharers) = (self.evaluator.run, self.sharers(scope, origin)?);
        Ok(match self.writes.0.get(&(scope, name.clone(), sharers)) {
            Some(write) => write.value.clone(),
            None if scope == Scope::Source => {
                run.variables.get(scope, name, sharers, run.source_name(origin))
            }
            None => run.variables.get(scope, name, sharers, ""),
        })
    }

    pub(super) fn system(&self, system: &System, rows: &Selection) -> Result<Arc<Column>> {
        let run = self.evaluator.run;
        let count = |count: u64| constant(count as i64, rows);
        Ok(match system {
            // No database column holds more than microseconds.
            System::Now => constant(run.host.now().trunc_subsecs(6).naive_utc(), rows),
            System::PipelineName => constant(run.plan.name.as_str(), rows),
            System::ExecutionId => constant(run.execution_id.as_str(), rows),
            System::BatchId => constant(run.batch_id.as_str(), rows),
            System::StartTime => constant(run.started.naive_utc(), rows),
            System::TotalCount => count(run.counters.total()),
            System::OkCount => count(run.counters.ok.get()),
            System::DeadLetterCount => count(run.counters.dead_letters.get()),
            System::FilteredCount => count(run.counters.filtered.get()),
            System::DistinctCount => count(run.counters.duplicates.get()),
            System::SourceName => self.by_origin(rows, |origin| run.source_name(origin).into()),
            System::SourceFile => self.by_origin(rows, |origin| run.file_name(origin).into()),
            System::SourceBatch => {
                self.by_file(rows, |file| run.inputs.batch_id(run.inputs.file(file).source, run.host).into())
            }
            System::SourceSize => self.by_origin(rows, |origin| {
                run.file_version(origin).map_or(Value::Null, |file| (file.len as i64).into())
            }),
            System::SourceModified => self.by_origin(rows, |origin| {
                let modified = run.file_version(origin).and_then(|file| file.modified);
                modified.map_or(Value::Null, |time| {
                    DateTime::<Utc>::from(time).trunc_subsecs(6).naive_utc().into()
                })
            }),
            System::SourceRow => {
                let numbers = rows.iter().map(|&row| self.batch.origins.get(row as usize).row as i64);
                Arc::new(Data::Int(numbers.collect()).into())
            }
            System::Var(name) => constant(run.variables.var(name).clone(), rows),
            System::Secret(name) => constant(run.variables.secret(name)?, rows),
            System::Variable(Scope::Document, name) => {
                let value =
                    |&row: &u32| self.variable(Scope::Document, name, self.batch.origins.get(row as usize));
                Arc::new(rows.iter().map(value).collect::<Result<_>>()?)
            }
            System::Variable(scope, name) => self.by_origin(rows, |origin| {
                self.variable(*scope, name, origin).expect("a file needs no look-up")
            }),
            System::InputVariable { input, name } => {
                let node = run.plan.nodes().find(|(_, node)| node.name == *input);
                let file = node.and_then(|(id, _)| run.inputs.last_sent(id));
                let source = file.map_or(&**input, |file| run.source_name(RowOrigin::new(file, 1)));
                constant(run.variables.get(Scope::Source, name, file.map(|file| (file, 0)), source), rows)
            }
            System::Doc { section, field } => self.section_field(section, field, rows)?,
        })
    }

    /// Looks the field up once for each stretch of rows that share their sections.
    fn section_field(&self, section: &Name, field: &Name, rows: &Selection) -> Result<Arc<Column>> {
        let run = self.evaluator.run;
        let (mut cursor, mut stretch) = (run.document_cursor(), None::<Stretch>);
        let (mut values, mut picks) = (Vec::new(), Vec::with_capacity(rows.len()));
        for origin in rows.iter().map(|&row| self.batch.origins.get(row as usize)) {
            if !stretch.as_ref().is_some_and(|stretch| stretch.holds(origin)) {
                stretch = Some(cursor.stretch(origin)?);
                let found = cursor.section(origin, section, Side::Both)?;
                values.push(found.and_then(|found| found.fields.get(field).cloned()).unwrap_or_default());
            }
            picks.push(values.len() as u32 - 1);
        }
        Ok(match values.as_slice() {
            [only] => constant(only.clone(), rows),
            _ => Arc::new(values.into_iter().collect::<Column>().take(&picks)),
        })
    }

    /// A value that depends on a row's file alone.
    fn by_file(&self, rows: &Selection, value: impl Fn(FileId) -> Value) -> Arc<Column> {
        self.by_origin(rows, |origin| value(origin.file))
    }

    /// A value that depends on a row's file and view alone.
    fn by_origin(&self, rows: &Selection, value: impl Fn(RowOrigin) -> Value) -> Arc<Column> {
        let origins = &self.batch.origins;
        if origins.single_file().is_some() {
            return constant(value(origins.get(0)), rows);
        }
        let mut known = HashMap::default();
        let origins = rows.iter().map(|&row| origins.get(row as usize));
        let look_up = |origin: RowOrigin| {
            known.entry((origin.file, origin.view)).or_insert_with(|| value(origin)).clone()
        };
        Arc::new(origins.map(look_up).collect())
    }
}
