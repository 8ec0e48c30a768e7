//! The sources and sinks of a job.

use std::num::NonZeroU64;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::{DataType, DateFormats, DatePattern};
use crate::expr::Expression;
use crate::{Deferred, Name, Schema, Slot, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a source has one, and it is boxed")]
pub enum Reading {
    Fake(Fake),
    File(FileReading),
}

/// `rows` rows, all given `rounds` times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fake {
    pub rows: u64,
    pub rounds: u64,
    /// One for each column.
    pub columns: Vec<Generator>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Generator {
    /// A value for each row.
    Listed(Vec<Value>),
    /// Never empty.
    Pick(Vec<Value>),
    Int {
        min: i64,
        max: i64,
    },
    Float {
        min: f64,
        max: f64,
    },
    Decimal {
        digits: u32,
        scale: u32,
    },
    Letters(u64),
    Bytes(u64),
    Date(Calendar),
    Time(Clock),
    Timestamp(Calendar, Clock),
    Array(u64, Box<Self>),
    /// With the type of its keys, which are held as their text.
    Map(u64, DataType, Box<Self>, Box<Self>),
    Row(Vec<(Name, Self)>),
}

/// The years, months and days to pick from. At least one choice is a date.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calendar(pub [Vec<u32>; 3]);

/// The hours, minutes and seconds to pick from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock(pub [Vec<u32>; 3]);

impl Calendar {
    pub fn has_a_date(&self) -> bool {
        let [years, months, days] = &self.0;
        let exists = |year: u32, month| {
            days.iter().any(|&day| NaiveDate::from_ymd_opt(year as i32, month, day).is_some())
        };
        years.iter().any(|&year| months.iter().any(|&month| exists(year, month)))
    }
}

impl Generator {
    /// Roughly the most memory that one of its values takes.
    pub fn bytes(&self) -> u64 {
        const VALUE: u64 = 32;
        VALUE.saturating_add(match self {
            Self::Listed(values) | Self::Pick(values) => {
                values.iter().map(|value| value.to_string().len() as u64).max().unwrap_or(0)
            }
            Self::Letters(length) | Self::Bytes(length) => *length,
            Self::Array(size, item) => size.saturating_mul(item.bytes()),
            Self::Map(size, _, key, value) => size.saturating_mul(key.bytes().saturating_add(value.bytes())),
            Self::Row(fields) => {
                fields.iter().fold(0, |sum: u64, (_, field)| sum.saturating_add(field.bytes()))
            }
            _ => 0,
        })
    }
}

/// One file, or every file below a folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tree {
    pub path: Deferred,
    /// A [`Pattern`](super::Pattern) for the whole of a file's name.
    pub pattern: Option<String>,
    pub ending: Option<String>,
    /// Whether a folder called `k=v` is an ordinary one. Otherwise it stops the run.
    pub ignores_partitions: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileReading {
    pub tree: Tree,
    pub layout: Layout,
    pub dates: DateFormats,
    pub null: Option<String>,
    /// Whether the first line that is not skipped names the cells.
    pub has_header: bool,
    /// For each of the source's columns: its position in the file's schema, and its type.
    pub columns: Vec<(usize, DataType)>,
    /// How many columns the file's schema has.
    pub width: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// With the delimiter, which is never empty.
    Csv(String),
    Text(String),
    Json,
    /// A line is one cell.
    Lines,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Writing {
    /// One for each column that is written.
    pub types: Vec<DataType>,
    pub style: Style,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Style {
    /// With the table id of each source upstream, by the source's name.
    Console(Vec<(Name, Deferred)>),
    File {
        layout: Layout,
        dates: DateFormats,
        row_delimiter: String,
        header: Option<Vec<Name>>,
    },
}

/// A folder of numbered files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    pub path: Deferred,
    pub stem: Vec<StemPart>,
    /// With its dot.
    pub extension: String,
    /// `None` for one file with no number.
    pub rows_per_file: Option<NonZeroU64>,
    pub writes_empty_file: bool,
    /// The subfolder of a row. Empty if there is none.
    pub partition: Vec<PartitionPart>,
    pub must_exist: bool,
    pub old_files: OldFiles,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StemPart {
    Text(String),
    Uuid,
    Now(DatePattern),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartitionPart {
    Text(String),
    Value(Slot, DataType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OldFiles {
    Keep,
    Drop,
    Refuse,
}

/// What must hold of a sink's rows, which are not written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assertions {
    pub min_rows: u64,
    pub max_rows: Option<u64>,
    pub fields: Vec<FieldRule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldRule {
    /// As in "MAX 10".
    pub name: String,
    pub slot: Slot,
    pub ty: DataType,
    /// Only `false` breaks the rule.
    pub check: Expression,
}

impl Assertions {
    /// `schema` is that of the sink's rows.
    pub fn describe(&self, schema: &Schema) -> String {
        let least = (self.min_rows > 0).then(|| format!("MIN_ROW {}", self.min_rows));
        let rows = least.into_iter().chain(self.max_rows.map(|most| format!("MAX_ROW {most}")));
        let fields = self.fields.iter().map(|rule| format!("{} {}", schema.field(rule.slot).name, rule.name));
        rows.chain(fields)
            .reduce(|all, rule| format!("{all}, {rule}"))
            .unwrap_or_else(|| "nothing".to_owned())
    }
}

impl Layout {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Csv(_) => "csv",
            Self::Text(_) => "text",
            Self::Json => "json",
            Self::Lines => "lines",
        }
    }
}

impl Reading {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Fake(_) => "generated",
            Self::File(file) => file.layout.name(),
        }
    }
}

impl Style {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Console(_) => "rows",
            Self::File { layout, .. } => layout.name(),
        }
    }
}
