//! The data around records: sections, and the headers and syntax of message formats.

mod charset;
pub(crate) mod header;
pub(crate) mod syntax;

use std::sync::Arc;

use clinker_columns::batch::Column;
use clinker_plan::conversion::Conversion;
use clinker_plan::{Map, Name, Value};
use clinker_semantics::convert::Convert;
use clinker_semantics::text::excerpt;

pub use charset::Charset;
pub use header::{Header, control_references};
pub use syntax::{Syntax, field_tag, is_statement, next_field_tag};

/// A section, as one record sees it.
#[derive(Clone, Debug)]
pub struct Section {
    pub fields: Arc<Map>,
    /// The whole header, if a message source found it.
    pub header: Option<Arc<Header>>,
    /// The fields that no longer say what that header says.
    pub changed: Vec<Name>,
}

/// What a reader found in a block besides its records.
#[derive(Debug, Default)]
pub struct Found {
    pub marks: Vec<Mark>,
    /// The sections that hold for the whole file.
    pub sections: Vec<(Name, Map)>,
    /// The values of the source's hidden column.
    pub hidden: Option<Column>,
    /// Whether the block ends a table, whose last row may be a total and no record.
    pub ends_table: bool,
    /// If records were skipped between the block's own, how many of either kind come before each of those.
    pub offsets: Option<Vec<u32>>,
    /// How many records a block of JSON or XML held before `split_to_rows`.
    pub unsplit: u64,
    /// The page of an API that the block is from.
    pub page: Option<u64>,
}

/// From this record of a block on, the header at `level` is this one.
#[derive(Debug)]
pub struct Mark {
    pub level: usize,
    pub record: usize,
    pub header: Option<Header>,
}

/// The value of a section's field, from its text.
pub fn convert_text(
    section: &str,
    field: &str,
    conversion: &Conversion,
    text: &str,
) -> Result<Value, String> {
    match text {
        "" => Ok(Value::Null),
        _ => conversion
            .text(text)
            .map_err(|mismatch| unconvertible(section, field, conversion, text, &mismatch)),
    }
}

/// Says that `text` is no value of a section's field.
pub fn unconvertible(
    section: &str,
    field: &str,
    conversion: &Conversion,
    text: &str,
    cause: &dyn std::fmt::Display,
) -> String {
    let (ty, text) = (conversion.ty, excerpt(text));
    format!("the field `{field}` of the section `{section}`, declared {ty}, cannot take `{text}`: {cause}")
}
