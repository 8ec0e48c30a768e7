//! A sink: which columns it writes, in what order and format, and where.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::assertions::Assertions;
use crate::checks::DataCheck;
use crate::database::{Load, UnresolvedSink};
use crate::dialect::DateFormats;
use crate::document::Framing;
use crate::exclusion::Exclusion;
use crate::expr::Expression;
use crate::folder::Folder;
use crate::message::MessageWriting;
use crate::parquet::{DeclaredColumn, ParquetFormat};
use crate::partition::Partitioning;
use crate::remote::StoreConnection;
use crate::schema::SortKey;
use crate::source::{LineSeparator, Padding};
use crate::{Creation, Deferred, Location, Name, NodeId, Schema, Slot, Type};

/// A node that writes records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sink {
    /// The keys that the records are sorted by, over the incoming columns.
    pub sort: Vec<SortKey>,
    pub projection: Projection,
    pub destination: Destination,
    /// Given if it has a check.
    pub checks: Option<Box<Checks>>,
}

/// A sink's `checks`, and those that its `contract` adds. The node's inputs after the first are those that they refer to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checks {
    /// The output columns that are not carried through, those that name folders included.
    pub projection: Projection,
    /// The names and types of those columns.
    pub schema: Schema,
    /// Those of them whose values a Parquet sink converts to a declared type, which `schema` has.
    pub converted: Vec<(Slot, DeclaredColumn)>,
    pub list: Vec<DataCheck>,
}

/// Where a sink's records go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Destination {
    /// They are encoded into files or onto standard output.
    Bytes(Box<ByteOutput>),
    Database(Box<UnresolvedSink>),
    /// They are only checked.
    Assert(Assertions),
}

/// How a sink encodes its records, and where the bytes go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ByteOutput {
    pub location: Location<OutputFiles>,
    pub format: WriteFormat,
    /// The standard name of its character set, unless that is UTF-8.
    pub encoding: Option<String>,
    pub nulls: Nulls,
    pub framing: Option<Framing>,
}

impl Destination {
    /// [`Sink::delete_when`], to be changed.
    pub fn delete_when_mut(&mut self) -> Option<&mut Expression> {
        let Self::Database(target) = self else { return None };
        if let Load::Table(load) = &mut target.load { load.merge.delete_when.as_mut() } else { None }
    }
}

impl Sink {
    pub fn bytes(&self) -> Option<&ByteOutput> {
        if let Destination::Bytes(output) = &self.destination { Some(output) } else { None }
    }

    /// Its projection, followed by the columns that name the folders of its partitions.
    pub fn projection_with_folders(&self) -> Projection {
        let mut projection = self.projection.clone();
        for name in std::mem::take(&mut projection.in_folders) {
            let column =
                self.partitioning().and_then(|own| own.columns.iter().find(|column| column.name == name));
            projection
                .columns
                .extend(column.map(|column| OutputColumn { name, from: Incoming::Known(column.slot) }));
        }
        projection
    }

    /// The format of its bytes, if its destination is [`Destination::Bytes`].
    pub fn format(&self) -> Option<&WriteFormat> {
        Some(&self.bytes()?.format)
    }

    /// How it wraps the records of each document, if it does.
    pub fn framing(&self) -> Option<&Framing> {
        self.bytes()?.framing.as_ref()
    }

    /// The files that its `path` names, if it has one.
    pub fn files(&self) -> Option<&OutputFiles> {
        self.bytes()?.location.files()
    }

    /// The path, as written, of the workbook that it has a sheet of. Sinks with the same one share the file.
    pub fn workbook(&self) -> Option<&str> {
        match (self.format()?, self.files()) {
            (WriteFormat::Xlsx(_), None) => Some("-"),
            (WriteFormat::Xlsx(_), Some(files)) if files.folder.is_none() => Some(&files.path.written),
            _ => None,
        }
    }

    /// Each of its checks.
    pub fn each_check(&self) -> impl Iterator<Item = &DataCheck> {
        self.checks.iter().flat_map(|checks| &checks.list)
    }

    /// How it divides its records among folders, if it does.
    pub fn partitioning(&self) -> Option<&Partitioning> {
        self.files()?.partitioning.as_ref()
    }

    /// What it writes to a database, if it does.
    pub fn database(&self) -> Option<&UnresolvedSink> {
        if let Destination::Database(target) = &self.destination { Some(target) } else { None }
    }

    /// The incoming column whose greatest value wins among the rows of a table's key.
    pub fn newest_by(&self) -> Option<Slot> {
        let Load::Table(load) = &self.database()?.load else { return None };
        let is_it = |column: &&OutputColumn| load.merge.newest_by.as_ref() == Some(&column.name);
        if let Incoming::Known(slot) = self.projection.columns.iter().find(is_it)?.from {
            Some(slot)
        } else {
            None
        }
    }

    /// The condition, over the incoming columns, under which a row deletes its key from a table.
    pub fn delete_when(&self) -> Option<&Expression> {
        if let Load::Table(load) = &self.database()?.load { load.merge.delete_when.as_ref() } else { None }
    }

    pub fn writes_standard_output(&self) -> bool {
        self.bytes().is_some_and(|output| output.location == Location::StandardStream)
    }
}

/// The columns that are written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    /// The mapped columns, then the known ones that pass through.
    pub columns: Vec<OutputColumn>,
    /// Whether carried columns follow. Those that `columns` reads or names, and the `excluded`, do not.
    pub carried: bool,
    pub excluded: Vec<Exclusion>,
    /// The output columns that name folders, and are left out of the files.
    pub in_folders: Vec<Name>,
    /// Decimal places, by output name.
    pub scales: BTreeMap<Name, u32>,
}

/// A written column, and the incoming one that fills it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputColumn {
    pub name: Name,
    pub from: Incoming,
}

/// A column of the records that reach a sink.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Incoming {
    Known(Slot),
    /// A record may lack it.
    Carried(Name),
}

/// What JSON and XML write for a null column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Nulls {
    Empty,
    Preserve,
    Omit,
}

/// The format of a sink's bytes, with its options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WriteFormat {
    Csv(CsvFormat),
    Json(JsonFormat),
    Xml(XmlFormat),
    FixedWidth(FixedWidthFormat),
    Message(MessageWriting),
    Parquet(ParquetFormat),
    Xlsx(XlsxFormat),
    Lines(Box<LineFormat>),
}

impl WriteFormat {
    /// Its name in an explanation of the plan.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Csv(_) => "csv",
            Self::Json(JsonFormat::Array { .. }) => "json",
            Self::Json(JsonFormat::Ndjson) => "ndjson",
            Self::Xml(_) => "xml",
            Self::FixedWidth(_) => "fixed_width",
            Self::Message(format) => format.wrapping.standard().name(),
            Self::Parquet(_) => "parquet",
            Self::Xlsx(_) => "xlsx",
            Self::Lines(format) => format.style.name(),
        }
    }
}

/// A line for each row, with values spelt in the [text dialect](crate::dialect).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LineFormat {
    /// The type of each column that is written.
    pub types: Vec<Type>,
    pub style: LineStyle,
}

/// Whether lines are written for people or for programs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LineStyle {
    /// For people: `prefix`, the row's number, the label of its source (by name), and its values.
    Numbered {
        prefix: String,
        labels: Vec<(Name, Deferred)>,
    },
    File {
        layout: LineLayout,
        dates: DateFormats,
        row_delimiter: String,
        header: Option<Vec<Name>>,
    },
}

/// How the values of a line are separated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LineLayout {
    /// With the delimiter, which is never empty.
    Csv(String),
    /// Delimited too, but with no quoting.
    Text(String),
    Json,
}

impl LineLayout {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Csv(_) => "csv",
            Self::Text(_) => "text",
            Self::Json => "json",
        }
    }
}

impl LineStyle {
    pub fn name(&self) -> &'static str {
        if let Self::File { layout, .. } = self { layout.name() } else { "rows" }
    }
}

/// The options of a CSV sink.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CsvFormat {
    pub delimiter: u8,
    pub header: bool,
    pub escape_formulas: bool,
    pub style: CsvStyle,
    /// The columns that may hold an array, by output name.
    pub arrays: BTreeMap<Name, Join>,
}

/// The conventions that some readers of CSV insist on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsvStyle {
    pub crlf: bool,
    /// Whether each file starts with a byte-order mark.
    pub bom: bool,
    pub quote_all: bool,
}

/// How an array becomes one CSV cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Join {
    /// An element that holds the delimiter is a conflict.
    Plain {
        delimiter: char,
    },
    Escaped {
        delimiter: char,
        escape: char,
    },
    Json,
}

/// Whether records are written as one JSON array or one to a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JsonFormat {
    Array { pretty: bool },
    Ndjson,
}

/// The sheet that an xlsx sink writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct XlsxFormat {
    pub sheet: String,
    pub header: bool,
}

/// The options of an XML sink.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct XmlFormat {
    pub root_element: String,
    pub record_element: String,
    pub attribute_prefix: String,
    pub layout: XmlLayout,
    /// The columns whose arrays and maps are written as JSON text, as a job's are.
    pub as_json: Vec<Name>,
    /// The columns that are declared `multiple` or have a `join_values` entry, by output name.
    pub arrays: BTreeMap<Name, Repeat>,
}

/// What an XML file has besides its records' elements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct XmlLayout {
    /// The encoding that the XML declaration names, if the file has one.
    pub declaration: Option<String>,
    pub root_attributes: Vec<(String, String)>,
    /// The spaces for each level. With none, there are no line ends either.
    pub indent: u8,
}

impl XmlLayout {
    /// Whether an attribute of the root binds the namespace `prefix`.
    pub fn binds(&self, prefix: &str) -> bool {
        self.root_attributes
            .iter()
            .any(|(name, uri)| name.strip_prefix("xmlns:") == Some(prefix) && !uri.is_empty())
    }
}

/// How an array becomes XML elements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeat {
    /// Whether the column may hold an array. Any other value is one item.
    pub multiple: bool,
    pub repeat_as: Option<String>,
    pub wrap_in: Option<String>,
}

/// The layout of a fixed-width sink's records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixedWidthFormat {
    pub separator: LineSeparator,
    /// By position; no two overlap.
    pub fields: Vec<FixedField>,
}

/// One field of a fixed-width record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FixedField {
    pub name: Name,
    pub bytes: Range<usize>,
    pub padding: Padding,
    pub truncation: Truncation,
    pub format: Option<String>,
    /// The zone in which `format` prints a timestamp, if not UTC.
    pub zone: Option<String>,
    /// A number is written with this many places, and no point.
    pub implied_decimals: Option<u32>,
}

/// What happens when a value is longer than its field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Truncation {
    Error,
    Warn,
    Silent,
}

/// The names of the files that a sink writes, and what it does about existing ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputFiles {
    pub path: PathTemplate,
    /// For a path that is a URL.
    pub connection: StoreConnection,
    /// The sources upstream. If the path names the source file, each of their files has an output.
    pub sources: Vec<NodeId>,
    pub if_exists: IfExists,
    pub write_meta: bool,
    pub split: Option<Split>,
    pub partitioning: Option<Partitioning>,
    pub creation: Creation,
    /// Given if `path` is a folder. It then names the segments of `split`, and takes the place of `if_exists`.
    pub folder: Option<Folder>,
}

/// What a sink does when a file already has the name of its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IfExists {
    Overwrite,
    Error,
    UniqueSuffix {
        width: u8,
    },
    /// It overwrites, and then removes the other files of that extension from each partition that it wrote.
    ReplacePartitions,
}

/// A sink's `path`, which may have placeholders and tokens.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathTemplate {
    /// The template as the pipeline has it, for messages.
    pub written: String,
    pub parts: Vec<PathPart>,
}

/// A piece of a path template.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PathPart {
    Text(Deferred),
    /// `before` and `after` stand around a value that is not empty.
    Token {
        token: PathToken,
        before: String,
        after: String,
    },
}

/// A `{token}` of a path template, which a run fills in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PathToken {
    SourceFile,
    SourcePath,
    /// The stem of this, an upstream source's `path`.
    StemOf(Deferred),
    PipelineHash {
        digits: u8,
    },
    Timestamp,
    /// The number of the increment.
    Increment,
    ExecutionId,
    BatchId,
}

/// When a sink starts a new file, and how the segments are named.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    pub max_records: Option<NonZeroU64>,
    pub max_bytes: Option<NonZeroU64>,
    pub group_key: Option<Incoming>,
    pub naming: Vec<NamePart>,
    pub repeat_header: bool,
    pub oversize_group: OversizeGroup,
}

/// A piece of the file name of a segment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NamePart {
    Text(String),
    Stem,
    Extension,
    Sequence { width: u8 },
}

/// What happens when keeping a group together takes a segment past its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OversizeGroup {
    Warn,
    Error,
    Allow,
}
