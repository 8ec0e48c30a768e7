//! The failures of one block: each either ends the run or becomes an entry, stored as bytes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use chrono::SecondsFormat;
use clinker_columns::batch::RowOrigins;
use clinker_columns::error::{Result, RunError, Status};
use clinker_formats::csv::write::is_formula;
use clinker_formats::json_writer::cell_text;
use clinker_plan::errors::{Category, Strategy};
use clinker_plan::{Name, NodeId, Value};
use clinker_semantics::text::excerpt;

use super::ceilings::FirstReasons;
use super::{DeadLetters, Failure, FailureKind, Tally};
use crate::context::{Context, FailedRecord, RowSet};

const NEEDS_A_FILE: &str =
    "to carry on past such records, say where they go: add `dlq: { path: rejected.csv }` to `error_handling`";

/// A dead-letter file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeadLetterFile {
    Shared,
    Source(NodeId),
}

#[derive(Default)]
pub struct Entries {
    groups: BTreeMap<(DeadLetterFile, NodeId), Group>,
    tally: Tally,
    reasons: FirstReasons,
    /// The records that go to a reject file.
    pub(super) rejected: RowSet,
    /// Whether they stay as they were added, after all others, whatever their nodes.
    is_closing: bool,
}

/// The entries of one node for one file. Each is a count, then that many texts with their lengths: the cells of
/// the fixed columns, then the name and the cell of each column of the record.
#[derive(Default)]
pub struct Group {
    pub bytes: Vec<u8>,
    pub shapes: Shapes,
}

impl Entries {
    /// For the entries that end a file.
    pub fn closing() -> Self {
        Self { is_closing: true, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.tally.total == 0
    }

    /// Returns a line for standard error if the entry has no file to go to.
    pub fn add(
        &mut self,
        context: &Context<'_>,
        letters: &DeadLetters,
        node: NodeId,
        failure: Failure,
    ) -> Result<Option<String>> {
        if let Some(take) = &letters.diverted {
            return take(context, node, failure).map(|()| None);
        }
        context.meter(node).map(|meter| meter.rejected.add(1));
        check(context, node, &failure)?;
        let source = context.source_of(failure.origin);
        self.tally.total += 1;
        self.tally.type_failures += u64::from(failure.kind == FailureKind::Type);
        if let Some(source) = source {
            *self.tally.by_source.entry(source).or_default() += 1;
        }
        let is_rejected = source.is_some_and(|source| context.plan.errors.has_reject_file(source));
        if is_rejected {
            self.rejected.insert(&RowOrigins::Run { first: failure.origin, len: 1 });
        }
        let place = if self.is_closing { NodeId(u32::MAX) } else { node };
        let reason = || describe(context, node, &failure, context.row_in_file(failure.origin));
        self.reasons.add(place, source, failure.kind == FailureKind::Type, reason);
        if let Some(observer) = context.observer {
            let (origin, category, field) = (failure.origin, failure.category, failure.field.as_ref());
            observer.failed(context, node, FailedRecord { origin, category, field, describe: &reason });
        }
        let Some(destination) = destination(context, source) else {
            // A reject file does not say why.
            let what = match (letters.passes_over, is_rejected) {
                (true, _) => "passed over",
                (false, true) => "rejected record",
                (false, false) => "dead letter with no file to go to",
            };
            return Ok(Some(format!("warning: {what}: {}", reason())));
        };
        self.groups.entry((destination, place)).or_default().push(context, failure);
        Ok(None)
    }

    /// Takes out the bytes of each group that has more than `most`. Its shapes stay.
    pub(super) fn take_larger_than(
        &mut self,
        most: usize,
    ) -> impl Iterator<Item = ((DeadLetterFile, NodeId), Vec<u8>)> {
        let large = self.groups.iter_mut().filter(move |(_, group)| group.bytes.len() > most);
        large.map(|(&key, group)| (key, std::mem::take(&mut group.bytes)))
    }

    pub(super) fn into_parts(self) -> (BTreeMap<(DeadLetterFile, NodeId), Group>, Tally, FirstReasons) {
        (self.groups, self.tally, self.reasons)
    }
}

/// The error, if the run does not carry on after `failure`.
pub fn check(context: &Context<'_>, node: NodeId, failure: &Failure) -> Result<()> {
    let errors = &context.plan.errors;
    if errors.strategy == Strategy::FailFast {
        if failure.kind != FailureKind::Excluded {
            return Err(stop(context, node, failure));
        }
        if destination(context, context.source_of(failure.origin)).is_none() {
            return Err(stop(context, node, failure).help(NEEDS_A_FILE));
        }
    }
    if failure.kind == FailureKind::Type && errors.dead_letters.is_none() {
        return Err(RunError { status: Status::Config, ..stop(context, node, failure) }.help(NEEDS_A_FILE));
    }
    Ok(())
}

fn destination(context: &Context<'_>, source: Option<NodeId>) -> Option<DeadLetterFile> {
    let config = context.plan.errors.dead_letters.as_ref().filter(|_| context.options.preview.is_none())?;
    if let Some(own) = config.per_source.iter().find(|own| Some(own.source) == source && own.path.is_some()) {
        return Some(DeadLetterFile::Source(own.source));
    }
    config.path.as_ref().map(|_| DeadLetterFile::Shared)
}

fn stop(context: &Context<'_>, node: NodeId, failure: &Failure) -> RunError {
    let message = describe(context, node, failure, failure.origin.row);
    match failure.kind {
        FailureKind::Type => RunError::io(message).code("E126"),
        FailureKind::Format => RunError::io(message),
        FailureKind::Evaluation | FailureKind::Excluded => RunError::data(message),
        FailureKind::Unlisted => RunError::data(message).code("E624"),
    }
}

fn describe(context: &Context<'_>, node: NodeId, failure: &Failure, row: u64) -> String {
    let (node, file) = (context.plan.node(node), context.file_name(failure.origin));
    format!("{} `{}`: {file}, row {row}: {}", node.kind.name(), node.name, cause(failure))
}

/// An entry has a validation's field and value in columns of their own, and a message must say them.
fn cause(failure: &Failure) -> String {
    let Failure { category, kind, field, value, detail, .. } = failure;
    if (*category, *kind) != (Category::ValidationFailure, FailureKind::Evaluation) {
        return detail.clone();
    }
    let found = field.as_ref().map(|field| match &**value {
        "" => format!(" (`{field}` is null or empty)"),
        value => format!(" (`{field}` is `{}`)", excerpt(value)),
    });
    format!("a validation failed: {detail}{}", found.unwrap_or_default())
}

/// The columns that every entry has, and whether each gives the reason.
pub const FIXED_COLUMNS: [(&str, bool); 12] = [
    ("_cxl_dlq_id", false),
    ("_cxl_dlq_timestamp", false),
    ("_cxl_dlq_source_file", false),
    ("_cxl_dlq_source_name", false),
    ("_cxl_dlq_source_row", false),
    ("_cxl_dlq_triggering_field", false),
    ("_cxl_dlq_triggering_value", false),
    ("_cxl_dlq_error_category", true),
    ("_cxl_dlq_error_detail", true),
    ("_cxl_dlq_stage", false),
    ("_cxl_dlq_route", false),
    ("_cxl_dlq_trigger", false),
];

impl Group {
    fn push(&mut self, context: &Context<'_>, failure: Failure) {
        let fixed: [&str; FIXED_COLUMNS.len()] = [
            &context.host.new_id().to_string(),
            &context.host.now().to_rfc3339_opts(SecondsFormat::Micros, true),
            context.file_name(failure.origin),
            context.source_name(failure.origin),
            &context.row_in_file(failure.origin).to_string(),
            failure.field.as_deref().unwrap_or_default(),
            &failure.value,
            failure.category.name(),
            &failure.detail,
            &failure.stage,
            "",
            if failure.trigger { "true" } else { "false" },
        ];
        let record = failure.record.as_deref().filter(|_| context.shows_failed_records());
        self.push_number(fixed.len() + 2 * record.map_or(0, <[_]>::len));
        fixed.into_iter().for_each(|cell| self.push_text(&guarded(cell)));
        for (name, value) in record.unwrap_or_default() {
            self.push_text(name);
            match value {
                Value::String(text) => self.push_text(&guarded(text)),
                other => self.push_text(&cell_text(other)),
            }
        }
        record.inspect(|record| self.shapes.add(record.iter().map(|(name, _)| name)));
    }

    fn push_number(&mut self, number: usize) {
        self.bytes.extend((number as u32).to_le_bytes());
    }

    fn push_text(&mut self, text: &str) {
        self.push_number(text.len());
        self.bytes.extend(text.as_bytes());
    }
}

/// `text` as a spreadsheet must get it, to show it and not evaluate it.
pub fn guarded(text: &str) -> Cow<'_, str> {
    if is_formula(text.as_bytes()) { format!("'{text}").into() } else { text.into() }
}

/// Reads the texts of the entry at the start of `bytes` into `texts`, and returns the rest.
pub fn read_entry<'a>(bytes: &'a [u8], texts: &mut Vec<&'a [u8]>) -> Option<&'a [u8]> {
    let number = |bytes: &'a [u8]| {
        bytes.split_first_chunk().map(|(number, rest)| (u32::from_le_bytes(*number) as usize, rest))
    };
    let (count, mut rest) = number(bytes)?;
    texts.clear();
    for _ in 0..count {
        let (length, after) = number(rest)?;
        let (text, after) = after.split_at_checked(length)?;
        texts.push(text);
        rest = after;
    }
    Some(rest)
}

/// The record columns of some entries.
#[derive(Clone, Default)]
pub enum Shapes {
    #[default]
    None,
    /// All have these, in this order.
    Same(Vec<Name>),
    Union(BTreeSet<Name>),
}

impl Shapes {
    fn add<'a>(&mut self, names: impl Iterator<Item = &'a Name> + Clone) {
        match self {
            Self::None => *self = Self::Same(names.cloned().collect()),
            Self::Same(same) if same.iter().eq(names.clone()) => {}
            Self::Same(same) => *self = Self::Union(same.drain(..).chain(names.cloned()).collect()),
            Self::Union(union) => union.extend(names.cloned()),
        }
    }

    pub fn absorb(&mut self, other: Self) {
        match other {
            Self::None => {}
            Self::Same(names) => self.add(names.iter()),
            Self::Union(mut names) => {
                names.extend(std::mem::take(self).into_columns());
                *self = Self::Union(names);
            }
        }
    }

    pub fn into_columns(self) -> Vec<Name> {
        match self {
            Self::None => Vec::new(),
            Self::Same(names) => names,
            Self::Union(names) => names.into_iter().collect(),
        }
    }
}
