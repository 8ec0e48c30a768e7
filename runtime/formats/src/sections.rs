//! Sections that may stand after a file's records. These are found in a pass of their own, before any record.

use clinker_columns::error::{Result, RunError};
use clinker_plan::conversion::Conversion;
use clinker_plan::{Map, Name, Type, Value};
use clinker_semantics::convert::Convert;

use super::reader::{Block, Reader, Reading};
use crate::document::{convert_text, unconvertible};

/// The fields of each section of a file, by the section's name.
pub type Sections = Vec<(Name, Map)>;

/// The blocks that `read` gives, the first of which brings the used sections that `find` gives.
pub fn with_sections<'a>(
    reading: Reading<'a>,
    find: impl FnOnce() -> Result<Sections>,
    read: impl FnOnce() -> Result<Reader<'a>>,
) -> Result<Reader<'a>> {
    let Some(first) = reading.source.documents.used().next() else { return read() };
    if reading.page.is_none() && matches!(reading.file.regular_size(), Ok(None)) {
        let (node, file, section) = (reading.node, &reading.file.shown, &first.name);
        let message = format!(
            "source `{node}`: `{file}` must be read twice, as the section `{section}` may follow its records, but it is no regular file"
        );
        return Err(RunError::io(message).help("save the input to a file first"));
    }
    let mut sections = find()?;
    Ok(Box::new(read()?.map(move |block| {
        let (parse, sections) = (block?, std::mem::take(&mut sections));
        Ok(Box::new(move || {
            let mut records = parse()?;
            records.found.sections = sections;
            Ok(records)
        }) as Block<'a>)
    })))
}

pub fn too_large(reading: Reading<'_>, section: &str, line: u64) -> RunError {
    let limit = reading.source.documents.max_index_bytes;
    reading
        .stop(
            line,
            format_args!("with `{section}`, the sections in use are larger than `max_index_bytes` ({limit})"),
        )
        .help("raise `max_index_bytes` in the source's `options`, or extract a smaller part of the file")
}

/// The value of a section's field, from one that has a type already.
pub fn convert_value(
    section: &str,
    field: &str,
    conversion: &Conversion,
    value: &Value,
) -> Result<Value, String> {
    match value {
        Value::String(text) => convert_text(section, field, conversion, text),
        Value::Array(_) | Value::Map(_) if conversion.ty == Type::String => Ok(value.to_string().into()),
        _ => conversion
            .value(value)
            .map_err(|cause| unconvertible(section, field, conversion, &value.to_string(), &cause)),
    }
}
