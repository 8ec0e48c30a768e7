//! The errors and log lines of an evaluation.

use std::collections::BTreeMap;

use clinker_plan::{Level, Name, Place, Plan, Value};

use crate::batch::{Cell, Fields, RowOrigin};
use crate::dead_letters::{Category, Failure, FailureKind};
use crate::engine::Flow;
use crate::error::{Result, RunError};

/// The result of an operation on one record.
pub type Outcome<T> = Result<T, Box<Fault>>;

/// Why one record failed. An operation knows only the cause; the evaluation adds the site.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub cause: String,
    /// The text form of a value that would not convert.
    pub value: String,
    pub category: Category,
    pub blame: FaultSite,
}

/// The statement and the field at which a record failed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FaultSite {
    pub place: Place,
    /// What was being emitted, or validated.
    pub field: Option<Name>,
}

impl Fault {
    #[cold]
    pub fn new(cause: impl Into<String>) -> Box<Self> {
        let category = Category::TypeCoercionFailure;
        Box::new(Self { cause: cause.into(), value: String::new(), category, blame: FaultSite::default() })
    }

    /// The cause and the value at fault as one value, so that they can travel in a column.
    pub fn to_value(&self) -> Value {
        vec![Value::from(&*self.cause), Value::from(&*self.value)].into()
    }

    /// The fault that [`to_value`](Self::to_value) encoded, or `None` for a null.
    #[inline]
    pub fn from_cell(cell: Cell<'_>) -> Option<Box<Self>> {
        let Cell::Array(parts) = cell else { return None };
        let mut fault = Self::new(parts[0].to_string());
        fault.value = parts[1].to_string();
        Some(fault)
    }

    /// The cause, after the field that it arose in.
    pub fn describe(&self) -> String {
        match &self.blame.field {
            Some(field) => format!("cannot emit `{field}`: {}", self.cause),
            None => self.cause.clone(),
        }
    }

    pub fn into_failure(
        self,
        plan: &Plan,
        stage: &Name,
        origin: RowOrigin,
        record: Option<Fields>,
    ) -> Failure {
        let detail = match self.category {
            Category::ValidationFailure | Category::LateRecord => self.cause,
            _ => format!("{} (at {})", self.describe(), plan.locate(self.blame.place)),
        };
        let Self { category, value, blame: FaultSite { field, .. }, .. } = self;
        let kind = FailureKind::Evaluation;
        Failure { origin, kind, category, stage: stage.clone(), field, value, detail, record, trigger: true }
    }
}

/// A line to log for one row.
#[derive(Clone, Debug, PartialEq)]
pub struct LogLine {
    pub row: u32,
    pub level: Level,
    pub line: String,
}

/// The rows of a batch that failed, and the lines that its rows logged.
#[derive(Debug, Default, PartialEq)]
pub struct Report {
    pub faults: BTreeMap<u32, Box<Fault>>,
    /// The notes of any one row are in order.
    pub notes: Vec<LogLine>,
}

impl Report {
    #[inline]
    pub fn has_failed(&self, row: u32) -> bool {
        self.faults.contains_key(&row)
    }

    /// A row keeps its first fault.
    pub fn fail(&mut self, row: u32, fault: Box<Fault>) {
        self.faults.entry(row).or_insert(fault);
    }

    /// Adds what happened later.
    pub fn absorb(&mut self, later: Self) {
        later.faults.into_iter().for_each(|(row, fault)| self.fail(row, fault));
        self.notes.extend(later.notes);
    }

    /// Logs the notes and rejects the failed rows, all in the order of the rows.
    pub fn deliver(mut self, flow: &mut Flow<'_>, failure: impl Fn(usize, Fault) -> Failure) -> Result<()> {
        self.notes.sort_by_key(|note| note.row);
        let mut notes = self.notes.into_iter().peekable();
        for (row, fault) in self.faults {
            while let Some(note) = notes.next_if(|note| note.row <= row) {
                flow.log(note.level, note.line);
            }
            flow.reject(failure(row as usize, *fault))?;
        }
        notes.for_each(|note| flow.log(note.level, note.line));
        Ok(())
    }
}

/// Why an evaluation gave up on all its rows.
#[derive(Debug)]
pub enum Abort {
    /// Together they need too much memory, and are to be taken fewer at a time.
    TooMany,
    Stop(RunError),
}

impl From<RunError> for Abort {
    fn from(error: RunError) -> Self {
        Self::Stop(error)
    }
}
