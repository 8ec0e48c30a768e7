//! One block of a source, from the fields that its reader found to a batch and its failures.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use clinker_columns::batch::{Batch, Column, Fields, RowOrigin, RowOrigins};
use clinker_columns::error::{Result, RunError};
use clinker_formats::reader::{AsRead, Malformed, Reading, Records, Rejection};
use clinker_formats::typing::{self, ConversionReport};
use clinker_plan::conversion::DayOrder;
use clinker_plan::errors::{Category, Strategy};
use clinker_plan::partition::PathColumn;
use clinker_plan::source::{Source, SourceColumn};
use clinker_plan::{NodeId, Slot, Value};
use clinker_semantics::text::excerpt;

use super::correlation::KeyedFailure;
use super::dates::{AmbiguousDate, DayOrders};
use crate::context::{PathLayout, PathValue};
use crate::dead_letters::{Failure, FailureKind};
use crate::documents::Documents;
use crate::run::Run;

/// A block that is converted but does not know its row numbers yet.
pub struct TypedBlock<'r> {
    reading: Reading<'r>,
    /// Its `len` may have been lowered, and its raw columns are spent.
    records: Records<'r>,
    columns: Vec<Arc<Column>>,
    findings: Vec<ConversionReport>,
    day_order: Option<DayOrder>,
    /// Set if the row after the last stops the run for its date.
    undecided: Option<AmbiguousDate>,
    /// All the source's columns. `reading` lacks those that only the file's path supplies.
    declared: &'r [SourceColumn],
    /// What that path supplies, until it joins the other columns.
    from_path: Vec<(&'r PathColumn, PathValue)>,
}

/// What the blocks of one file have shown so far.
#[derive(Default)]
pub struct FileProgress {
    pub day_orders: DayOrders,
    pub blocks: u64,
    records: usize,
    has_failure: bool,
}

impl<'r> TypedBlock<'r> {
    pub fn new(mut records: Records<'r>, reading: Reading<'r>) -> Self {
        let converted = reading.source.columns.iter().zip(records.columns.drain(..)).map(|(column, raw)| {
            // The reader may still share it, and then `convert_column` would copy it.
            if let Some(converted) = raw.converted {
                return (converted, ConversionReport::default());
            }
            let (column, findings) = typing::convert_column(column, raw, &records.buffer);
            (Arc::new(column), findings)
        });
        let (mut columns, findings): (Vec<_>, _) = converted.unzip();
        columns.extend(records.found.hidden.take().map(Arc::new));
        let reading = Reading { page: records.found.page, ..reading };
        let declared = &reading.source.columns;
        Self {
            reading,
            records,
            columns,
            findings,
            day_order: None,
            undecided: None,
            declared,
            from_path: Vec::new(),
        }
    }

    /// Reads the columns of `source` that the folders of the block's file supply.
    pub fn in_folders(mut self, run: &'r Run<'_>, source: &'r Source) -> Result<Self> {
        let Reading { node, file, .. } = self.reading;
        if let Some(PathLayout { columns, .. }) = run.path_layout(file) {
            let values = run.path_values_of(source, columns, &file.shown, &format!("source `{node}`"))?;
            (self.declared, self.from_path) = (&source.columns, columns.iter().zip(values).collect());
        }
        Ok(self)
    }

    /// Puts the values of the path among the columns, and among the fields that describe a failed record.
    fn add_path_columns(&mut self) {
        let (len, mut fields) =
            (self.columns.first().map_or(self.records.len, |column| column.len()), Fields::new());
        for (column, PathValue { text, value }) in std::mem::take(&mut self.from_path) {
            let (at, mut findings) = (column.slot.index(), ConversionReport::default());
            let value = value.unwrap_or_else(|mut rejection| {
                rejection.cause += "; the value is that of the file's folder";
                findings.rejected = (0..len).map(|row| (row, rejection.clone())).collect();
                Value::Null
            });
            let replaced = at..at + usize::from(column.is_in_layout);
            self.columns.splice(replaced.clone(), [Arc::new(Column::constant(value, len))]);
            self.findings.splice(replaced, [findings]);
            fields.push((column.folder.clone(), text.map_or(Value::Null, |text| text.as_str().into())));
        }
        let mut in_file =
            std::mem::replace(&mut self.records.as_read, Box::new(|_| unreachable!("it is replaced")));
        self.records.as_read = Box::new(move |row| {
            let mut record = in_file(row);
            record.fields.retain(|(name, _)| fields.iter().all(|(folder, _)| folder != name));
            record.fields.extend(fields.iter().cloned());
            record
        });
    }

    /// How many row numbers the block takes.
    pub fn count(&self) -> usize {
        self.records.count()
    }

    /// How many records the reader has skipped besides the block's own. They take row numbers too.
    pub fn skipped(&self) -> u64 {
        self.records.skipped
    }

    /// Forgets all that follows the first `count` records.
    pub fn limit(&mut self, count: u64) {
        self.records.truncate(count);
    }

    /// Takes from, and adds to, what the file's earlier blocks have shown. It must be the block's turn.
    pub fn follow(&mut self, run: &Run<'_>, file: &mut FileProgress) {
        self.settle_day_order(run, &mut file.day_orders);
        file.blocks += 1;
        file.records += self.count();
        // The last range of a divided file knows that no earlier row failed only if that would have ended the run.
        let knows_all = self.reading.range.is_none() || run.plan.errors.strategy == Strategy::FailFast;
        if self.records.found.ends_table && file.records > 1 && knows_all && !file.has_failure {
            self.suspect_footer();
        }
        file.has_failure |= !self.records.malformed.is_empty()
            || self.findings.iter().any(|column| !column.rejected.is_empty());
    }

    /// If only the table's last row fails, says that it may be no record, and withholds advice that would make it one.
    fn suspect_footer(&mut self) {
        let Records { len, malformed, .. } = &mut self.records;
        let mut rejected: Vec<_> = self.findings.iter_mut().flat_map(|column| &mut column.rejected).collect();
        let causes = match &mut malformed[..] {
            [only] if only.after == *len && rejected.is_empty() => vec![&mut only.cause],
            [] if rejected.iter().all(|(row, _)| row + 1 == *len) => {
                rejected.iter_mut().map(|(_, rejection)| &mut rejection.cause).collect()
            }
            _ => Vec::new(),
        };
        for cause in causes {
            let admits_it =
                |clause: &&str| clause.contains("a `string`") || clause.contains("`allow_ragged_rows");
            let clauses: Vec<_> = cause.split("; ").filter(|clause| !admits_it(clause)).collect();
            *cause = clauses.join("; ")
                + "; it is the last row and the only one to fail, so it may be a total or footer: remove it, or set it \
                   aside with `strategy: continue` and a `dlq`";
        }
    }

    /// Learns the order of day and month, or ends the block at the date that leaves it in doubt.
    fn settle_day_order(&mut self, run: &Run<'_>, orders: &mut DayOrders) {
        if let Err(undecided) = orders.observe(run, self.reading, &self.findings, self.records.len) {
            self.records.len = undecided.row;
            self.records.malformed.retain(|record| record.after <= undecided.row);
            self.records.stop = None;
            self.undecided = Some(undecided);
        }
        self.day_order = orders.proof.as_ref().map(|proof| proof.order);
    }

    /// Converts the ambiguous dates, which waited for the order.
    fn convert_deferred(&mut self, order: DayOrder) {
        let columns = self.reading.source.columns.iter().zip(&mut self.columns).zip(&mut self.findings);
        for ((declared, column), findings) in
            columns.filter(|(_, findings)| !findings.days.deferred.is_empty())
        {
            let ordered = typing::in_order(declared.clone(), order);
            let mut values: Vec<_> = (0..column.len()).map(|row| column.value(row)).collect();
            for field in findings.days.deferred.drain(..) {
                let row = field.row;
                match field.convert(&ordered) {
                    Ok(value) => values[row] = value,
                    Err(rejection) => findings.rejected.push((row, rejection)),
                }
            }
            *column = Arc::new(values.into_iter().collect());
        }
    }

    /// Hands over the headers and sections that the block holds, in its turn.
    pub fn note_documents(&mut self, documents: &Documents, source: NodeId, first: RowOrigin) -> Result<()> {
        let Records { found, len, .. } = &mut self.records;
        found.marks.retain(|mark| mark.record < *len);
        documents.add_sections(first.file, std::mem::take(&mut found.sections));
        documents.add_marks(source, first, &found.marks)
    }

    /// The first well-formed record, as it was read.
    pub fn first_record(&mut self) -> Option<Fields> {
        let AsRead { line, fields } = (self.records.len > 0).then(|| (self.records.as_read)(0))?;
        // A reader describes each row only once.
        let kept = fields.clone();
        let mut later =
            std::mem::replace(&mut self.records.as_read, Box::new(|_| unreachable!("it is replaced")));
        self.records.as_read =
            Box::new(move |row| if row == 0 { AsRead { line, fields: kept.clone() } } else { later(row) });
        Some(fields)
    }

    /// Takes out an error that rejects only its file, and so does not stop the run.
    pub fn take_structural_stop(&mut self) -> Option<RunError> {
        self.records.stop.take_if(|error| error.is_structural)
    }

    /// Gives `reject` the records that fail, in order, each with its columns `key`, and returns the others.
    pub fn finish(
        mut self,
        first: RowOrigin,
        key: &[Slot],
        mut reject: impl FnMut(KeyedFailure) -> Result<()>,
    ) -> Result<Batch> {
        if let Some(order) = self.day_order {
            self.convert_deferred(order);
        }
        if !self.from_path.is_empty() {
            self.add_path_columns();
        }
        let of_key = key.iter().flat_map(|slot| &self.findings[slot.index()].rejected);
        let keyless: BTreeSet<usize> = of_key.map(|&(row, _)| row).collect();
        let columns: Vec<_> = key.iter().map(|slot| self.columns[slot.index()].clone()).collect();
        let reject = |row: Option<usize>, failure| {
            let values = |row| columns.iter().map(|column| column.value(row)).collect();
            reject(KeyedFailure { key: row.filter(|row| !keyless.contains(row)).map(values), failure })
        };
        // The first failing column in schema order speaks for its record.
        let mut rejected = BTreeMap::new();
        for (column, findings) in self.findings.drain(..).enumerate().rev() {
            rejected.extend(findings.rejected.into_iter().map(|(row, rejection)| (row, (column, rejection))));
        }
        let len = self.records.len;
        let whole = self.columns.first().is_none_or(|column| column.len() == len);
        let (origins, kept) = if rejected.is_empty() && self.records.malformed.is_empty() && whole {
            let offsets = self.records.found.offsets.take();
            (
                offsets
                    .map_or(RowOrigins::Run { first, len }, |offsets| RowOrigins::Picked { first, offsets }),
                None,
            )
        } else {
            let (offsets, kept) = self.reject(rejected, first, reject)?;
            (RowOrigins::Picked { first, offsets }, Some(kept))
        };
        if let Some(AmbiguousDate { cause, help, .. }) = self.undecided {
            return Err(self.reading.stop((self.records.as_read)(len).line, cause).help(help));
        }
        self.records.stop.map_or(Ok(()), Err)?;
        let (columns, carried) = (self.columns, self.records.carried);
        Ok(match kept {
            None if !columns.is_empty() => Batch { columns, carried, origins },
            kept => {
                let kept = kept.unwrap_or_else(|| (0..len as u32).collect());
                Batch {
                    origins,
                    ..Batch { columns, carried, origins: RowOrigins::Run { first, len } }.take(&kept)
                }
            }
        })
    }

    /// Returns, for each valid record, its distance from `first` and its row in the columns.
    fn reject(
        &mut self,
        mut rejected: BTreeMap<usize, (usize, Box<Rejection>)>,
        first: RowOrigin,
        mut reject: impl FnMut(Option<usize>, Failure) -> Result<()>,
    ) -> Result<(Vec<u32>, Vec<u32>)> {
        let count = self.count() as u32;
        let mut malformed = std::mem::take(&mut self.records.malformed).into_iter().peekable();
        let (mut offsets, mut kept, mut row) = (Vec::new(), Vec::new(), 0);
        let places = self.records.found.offsets.take();
        for offset in (0..count).map(|at| places.as_ref().map_or(at, |places| places[at as usize])) {
            let origin = RowOrigin { row: first.row + u64::from(offset), ..first };
            if let Some(record) = malformed.next_if(|record| record.after == row) {
                reject(None, malformed_failure(record, self.reading, origin))?;
                continue;
            }
            if let Some(entry) = rejected.first_entry().filter(|entry| *entry.key() == row) {
                let (column, rejection) = entry.remove();
                reject(Some(row), self.type_failure(row, column, *rejection, origin)?)?;
            } else {
                offsets.push(offset);
                kept.push(row as u32);
            }
            row += 1;
        }
        Ok((offsets, kept))
    }

    fn type_failure(
        &mut self,
        row: usize,
        column: usize,
        rejection: Rejection,
        origin: RowOrigin,
    ) -> Result<Failure> {
        let (column, as_read) = (&self.declared[column], (self.records.as_read)(row));
        let value = match &rejection.value {
            Some(value) => format!("cannot take `{}`", excerpt(value)),
            None => "has no value".to_owned(),
        };
        let place = self.reading.place(as_read.line);
        let (name, ty, cause) = (&column.name, column.conversion.ty, rejection.cause);
        if rejection.stops {
            return Err(self
                .reading
                .stop(as_read.line, format_args!("the column `{name}` {value}: {cause}")));
        }
        Ok(Failure {
            origin,
            kind: FailureKind::Type,
            category: rejection.category,
            stage: "source".into(),
            field: Some(name.clone()),
            value: rejection.value.unwrap_or_default(),
            detail: format!("{place}: the column `{name}`, declared {ty}, {value}: {cause}"),
            record: Some(as_read.fields),
            trigger: true,
        })
    }
}

fn malformed_failure(record: Malformed, reading: Reading<'_>, origin: RowOrigin) -> Failure {
    let (field, fields) = record.culprit.unzip();
    Failure {
        origin,
        kind: FailureKind::Format,
        category: Category::StructuralValidation,
        stage: "source".into(),
        field,
        value: record.text,
        detail: format!("{}: {}", reading.place(record.line), record.cause),
        record: fields,
        trigger: true,
    }
}
