//! A source: where it reads, in what format, into which columns.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::conversion::Conversion;
use crate::database::UnresolvedSource;
use crate::document::Documents;
use crate::expr::Expression;
use crate::generate::GeneratedRows;
use crate::incremental::{OnChange, ReadyMarker};
use crate::message::{MessageReading, Standard};
use crate::partition::PathColumns;
use crate::remote::StoreConnection;
use crate::rest::RestSource;
use crate::schema::SortKey;
use crate::{Deferred, Location, Name, Slot, Type, Value};

/// A node that reads records, and gives them their declared columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub origin: Origin,
    pub text: TextOptions,
    /// One for each visible column of the node's schema. With a multi-record format these are the union of
    /// the record types' columns, after `record_type`.
    pub columns: Vec<SourceColumn>,
    pub on_unmapped: OnUnmapped,
    /// Set by the optimiser if the fields that it carries are all [unread](SourceColumn::unread).
    #[serde(skip)]
    pub carried_unread: bool,
    pub split_to_rows: Vec<SplitToRows>,
    pub order: Option<DeclaredOrder>,
    pub documents: Documents,
    pub watermark: Option<crate::operators::Watermark>,
    pub correlation: Option<Correlation>,
}

/// Where a source's records come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    /// They are decoded from files or from standard input.
    Bytes {
        location: Box<Location<Files>>,
        format: ReadFormat,
    },
    /// They are decoded from the pages of an HTTP API.
    Rest {
        api: Box<RestSource>,
        format: ReadFormat,
    },
    Database(Box<UnresolvedSource>),
    Generated(Box<GeneratedRows>),
}

impl Source {
    /// Whether opening one of its inputs shows every column that the input's records will carry.
    pub fn lists_carried_columns(&self) -> bool {
        // A file that is rejected whole must leave no column behind.
        matches!(self.format(), None | Some(ReadFormat::Csv { records: None, .. } | ReadFormat::Parquet))
            && !self.documents.rejects_files
    }

    /// `column`, and each record type's own column of that name, which converts the values of its records.
    pub fn namesakes<'s>(&'s self, column: &'s SourceColumn) -> impl Iterator<Item = &'s SourceColumn> {
        let records = self.format().and_then(|format| format.records());
        let columns = records.into_iter().flat_map(|records| &records.types).flat_map(|ty| &ty.columns);
        columns.filter(|own| own.name == column.name).chain([column])
    }

    /// The format of its bytes, if it reads any.
    pub fn format(&self) -> Option<&ReadFormat> {
        if let Origin::Bytes { format, .. } | Origin::Rest { format, .. } = &self.origin {
            Some(format)
        } else {
            None
        }
    }

    /// The API that it reads, if it is a REST source.
    pub fn rest(&self) -> Option<&RestSource> {
        if let Origin::Rest { api, .. } = &self.origin { Some(api) } else { None }
    }

    /// The files that it reads, if it reads any.
    pub fn files(&self) -> Option<&Files> {
        if let Origin::Bytes { location, .. } = &self.origin { location.files() } else { None }
    }

    /// Its `partition_filter`.
    pub fn partition_filter(&self) -> Option<&Expression> {
        self.files()?.path_columns.filter()
    }

    pub fn partition_filter_mut(&mut self) -> Option<&mut Expression> {
        let Origin::Bytes { location, .. } = &mut self.origin else { return None };
        if let Location::Files(files) = &mut **location { files.path_columns.filter_mut() } else { None }
    }

    /// Whether `partition_by` reads the input field or the column called `name` from a folder.
    pub fn reads_from_path(&self, name: &str) -> bool {
        let Some(PathColumns::Listed { columns, .. }) = self.files().map(|files| &files.path_columns) else {
            return false;
        };
        columns.iter().any(|column| *column.name == *name || *column.folder == *name)
    }

    /// The column by which it tells new rows, if it is an incremental database source.
    pub fn cursor(&self) -> Option<&SourceColumn> {
        let Origin::Database(rows) = &self.origin else { return None };
        Some(&self.columns[rows.cursor?.index()])
    }

    /// Whether it reads only what no earlier run has loaded.
    pub fn is_incremental(&self) -> bool {
        self.cursor().is_some() || self.files().is_some_and(|files| files.incremental.is_some())
    }

    pub fn reads_standard_input(&self) -> bool {
        matches!(&self.origin, Origin::Bytes { location, .. } if **location == Location::StandardStream)
    }

    /// Its options, if it reads a message format such as X12.
    pub fn message(&self) -> Option<&MessageReading> {
        self.format()?.message()
    }

    /// The unit in which a message gives a position in its input.
    pub fn position_unit(&self) -> &'static str {
        match self.format() {
            Some(ReadFormat::Message(options)) if options.standard != Standard::Swift => "segment",
            Some(ReadFormat::Xlsx(_)) => "sheet row",
            Some(ReadFormat::Parquet) => "row",
            _ if matches!(self.origin, Origin::Database(_)) => "row",
            _ if self.rest().is_some_and(|api| api.extraction.is_some()) => "record",
            _ => "line",
        }
    }
}

/// A source's `correlation_key`. The source's last hidden columns are a copy of each column of the key, and the
/// number of the group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Correlation {
    pub key: Vec<Slot>,
    /// The order in which it sends its records, which begins with the key.
    pub order: Vec<SortKey>,
}

/// How a run finds the files: match, filter, sort, take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Files {
    pub matcher: Matcher,
    /// Whether it is a resource, whose path starts at the workspace and not at the input base.
    pub is_resource: bool,
    /// For the paths that are URLs.
    pub connection: StoreConnection,
    pub exclude: Vec<Deferred>,
    pub path_columns: PathColumns,
    pub min_size: Option<u64>,
    pub max_size: Option<u64>,
    pub modified_after: Option<Moment>,
    pub modified_before: Option<Moment>,
    pub sort_by: FileOrder,
    pub descending: bool,
    pub take: Option<Take>,
    pub on_no_match: OnNoMatch,
    pub ready_marker: Option<ReadyMarker>,
    /// Present if only the files that are not yet loaded are read.
    pub incremental: Option<OnChange>,
}

impl Files {
    /// Every file that `matcher` finds, in the order of their names.
    pub fn all(matcher: Matcher) -> Self {
        Self {
            matcher,
            is_resource: false,
            connection: StoreConnection::default(),
            exclude: Vec::new(),
            path_columns: PathColumns::None,
            min_size: None,
            max_size: None,
            modified_after: None,
            modified_before: None,
            sort_by: FileOrder::Name,
            descending: false,
            take: None,
            on_no_match: OnNoMatch::Error,
            ready_marker: None,
            incremental: None,
        }
    }
}

/// The key that names a source's files, with its value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Matcher {
    Path(Deferred),
    Paths(Vec<Deferred>),
    Glob(Deferred),
    Regex { pattern: Deferred, recursive: bool },
    Tree(FileTree),
}

impl Matcher {
    /// Its paths or its glob. A regular expression has none.
    pub fn paths(&self) -> &[Deferred] {
        match self {
            Self::Path(path) | Self::Glob(path) | Self::Tree(FileTree { path, .. }) => {
                std::slice::from_ref(path)
            }
            Self::Paths(paths) => paths,
            Self::Regex { .. } => &[],
        }
    }
}

/// One file, or every file below a folder, in path order and without hidden names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileTree {
    pub path: Deferred,
    /// A Java regular expression for the whole of a file's name.
    pub pattern: Option<String>,
    pub ending: Option<String>,
    /// The columns that the first Parquet file had, if they stand in for a `schema`. Every file must have the same.
    pub learned: Option<Vec<(Name, Type)>>,
}

/// A bound on the modification time of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Moment {
    At(DateTime<Utc>),
    SecondsAgo(u64),
}

/// What a source's files are sorted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileOrder {
    Name,
    Modified,
    Created,
}

/// How many of the sorted files are read, and from which end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Take {
    First(u64),
    Last(u64),
}

/// What a run does when a source finds no file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnNoMatch {
    Error,
    Warn,
    Skip,
}

/// How a file's bytes become text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextOptions {
    /// The canonical WHATWG name, if one was declared.
    pub encoding: Option<String>,
    /// If it is not declared, a header is sought below any title.
    pub skip_rows: Option<u64>,
    /// Whether each file's head settles the separators of its numbers, as none is declared.
    pub settles_separators: bool,
    pub max_record_bytes: u64,
    /// Whether the file is read exactly as declared, as a job's is: no line is passed over for what it holds, a
    /// short row is padded, and nested JSON is not flattened. Messages then name a job's options.
    pub verbatim: bool,
}

impl Default for TextOptions {
    fn default() -> Self {
        Self {
            encoding: None,
            skip_rows: None,
            settles_separators: false,
            max_record_bytes: 64 << 20,
            verbatim: false,
        }
    }
}

/// The format of a source's bytes, with its options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ReadFormat {
    Csv { options: CsvOptions, records: Option<MultiRecord> },
    Json(JsonLayout),
    Xml(XmlOptions),
    FixedWidth { options: FixedWidthOptions, records: Option<MultiRecord> },
    Message(MessageReading),
    Parquet,
    Xlsx(XlsxOptions),
}

/// Which sheet of a workbook is read, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct XlsxOptions {
    /// If none is named, the only visible one that has the source's columns, or a job's first.
    pub sheet: Option<String>,
    pub has_header: bool,
    /// The names of the columns of a sheet with no header, from its first. If there are none, they are numbered.
    pub names: Vec<Name>,
}

impl ReadFormat {
    /// Its `type` in a pipeline.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Csv { .. } => "csv",
            Self::Json(_) => "json",
            Self::Xml(_) => "xml",
            Self::FixedWidth { .. } => "fixed_width",
            Self::Message(options) => options.standard.name(),
            Self::Parquet => "parquet",
            Self::Xlsx(_) => "xlsx",
        }
    }

    pub fn message(&self) -> Option<&MessageReading> {
        if let Self::Message(options) = self { Some(options) } else { None }
    }

    /// The record types, if the format has several.
    pub fn records(&self) -> Option<&MultiRecord> {
        if let Self::Csv { records, .. } | Self::FixedWidth { records, .. } = self {
            records.as_ref()
        } else {
            None
        }
    }
}

/// The dialect of a delimited file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsvOptions {
    /// If none is declared, a `sep=` line or the header shows it; otherwise it is a comma.
    pub delimiter: Option<u8>,
    /// Takes the place of `delimiter`, and may have any length. If it is empty, a line is one cell.
    pub long_delimiter: Option<String>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub has_header: bool,
    /// The names of the cells of a file with no header. If there are none, its first row says how many cells it has.
    pub names: Vec<Name>,
    pub allow_ragged_rows: bool,
    /// How many empty cells a row may have beyond the header's. The head of a file settles it.
    pub surplus_cells: usize,
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self {
            delimiter: None,
            long_delimiter: None,
            names: Vec::new(),
            quote: Some(b'"'),
            escape: None,
            has_header: true,
            allow_ragged_rows: false,
            surplus_cells: 0,
        }
    }
}

/// Where the records of a JSON file are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JsonLayout {
    /// An array or a run of objects, by the first byte that is not blank.
    Detect,
    Array,
    Ndjson,
    /// The keys that lead from each top-level value to its records: an array of them, one, or null for none.
    Path(Vec<String>),
}

/// Which elements of an XML file are records, and how their fields are named.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct XmlOptions {
    /// Empty when the document element is the one record.
    pub record_path: Vec<String>,
    /// Whether `record_path` is one name, and every element so called is a record wherever it stands.
    pub at_any_depth: bool,
    pub attribute_prefix: String,
    pub strip_namespaces: bool,
}

/// How the lines of a fixed-width file are cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FixedWidthOptions {
    pub separator: LineSeparator,
    /// Whether lines go on beyond their layout, so that a line's length cannot show that its positions count
    /// characters. The head of a file settles it.
    pub has_filler: bool,
}

/// What ends each record of a fixed-width file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LineSeparator {
    Lf,
    CrLf,
    None,
}

impl LineSeparator {
    pub fn bytes(self) -> &'static [u8] {
        match self {
            Self::Lf => b"\n",
            Self::CrLf => b"\r\n",
            Self::None => b"",
        }
    }
}

/// A file whose lines are of several record types.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MultiRecord {
    pub discriminator: Discriminator,
    pub types: Vec<RecordType>,
}

/// The part of a line that holds the tag of its record type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Discriminator {
    Cell(usize),
    Bytes { start: usize, end: usize },
}

/// One of the kinds of line in a multi-record file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordType {
    pub id: Name,
    pub tag: String,
    pub columns: Vec<SourceColumn>,
    /// For a trailer, which of its `columns` counts the file's records.
    pub count: Option<usize>,
}

/// A declared column: which input field it reads, and how that is converted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceColumn {
    pub name: Name,
    /// The input field that it reads: its `source_name`, or else its name.
    pub input: Name,
    /// How the value is converted, or each element if the column is `multiple`.
    pub conversion: Conversion,
    pub multiple: bool,
    pub split: Option<SplitValues>,
    /// Already converted. It stands in for an absent field.
    pub default: Option<Value>,
    pub required: bool,
    /// The texts that `enum` lists.
    pub allowed: Option<indexmap::IndexSet<String>>,
    /// Where it lies in a fixed-width record.
    pub bytes: Option<std::ops::Range<usize>>,
    /// Set when the text is to be trimmed.
    pub trim: Option<Padding>,
    /// Whether it declares `trim: false`, and so keeps even the space that follows a delimiter.
    pub keeps_spaces: bool,
    /// Whether a fixed-width line may end inside it: it is text, and only padding follows its value.
    pub may_end_line: bool,
    /// Whether a node needs its typed values. If none does, they are validated and stay text.
    pub computed: bool,
    /// Set by the optimiser if no node reads it and no dead letter shows it. A reader that can prove that none of
    /// its values fails may then give nulls in their place.
    #[serde(skip)]
    pub unread: bool,
}

impl SourceColumn {
    /// Whether an input may lack its field.
    pub fn may_be_absent(&self) -> bool {
        let is_loose = matches!(self.conversion.ty, Type::Any | Type::Null);
        self.default.is_some() || ((self.conversion.nullable || self.multiple || is_loose) && !self.required)
    }

    /// A column that declares nothing but its name and its conversion.
    pub fn plain(name: &str, conversion: Conversion) -> Self {
        Self {
            name: name.into(),
            input: name.into(),
            conversion,
            multiple: false,
            split: None,
            default: None,
            required: false,
            allowed: None,
            bytes: None,
            trim: None,
            keeps_spaces: false,
            may_end_line: false,
            computed: true,
            unread: false,
        }
    }
}

/// What fills the rest of a field, and on which side the value stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Padding {
    pub pad: u8,
    pub justify: Justify,
}

/// The side of a fixed-width field on which its value stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Justify {
    Left,
    Right,
}

/// How one text becomes the items of a `multiple` column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SplitValues {
    Delimited(String),
    Escaped { delimiter: char, escape: char },
    Json,
}

/// A repeated field, each occurrence of which becomes a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SplitToRows {
    pub field: String,
    /// Whether the occurrence's fields lose the path to it.
    pub extract: bool,
    pub keep_empty: bool,
    pub position_column: Option<Name>,
}

/// What happens to an input field that no column reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnUnmapped {
    Carry,
    Drop,
    Reject,
}

/// The order that each file claims to be in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclaredOrder {
    pub keys: Vec<SortKey>,
    /// Whether a file out of order is sorted, with a warning, or stops the run.
    pub repair: bool,
}
