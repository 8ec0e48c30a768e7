//! Settles the dialect of a text file, once, from its head.

use clinker_columns::error::Result;
use clinker_plan::conversion::Separators;
use clinker_plan::source::{JsonLayout, LineSeparator, ReadFormat};
use clinker_semantics::text::excerpt;
use encoding_rs::Encoding;

use crate::bytes::{self, HEAD_BYTES, Head};
use crate::dialect::Dialect;
use crate::evidence::{NumberEvidence, Outline, may_show_separators};
use crate::reader::{Reader, Reading, Records, Watch};
use crate::{csv, fixed_width, json, xml};

/// Opens a file strictly as its source declares.
type Read = for<'a> fn(Reading<'a>) -> Result<Reader<'a>>;

/// How the file is to be read: as if its source declared what its head shows.
pub fn settle<'a>(reading: Reading<'a>, format: &ReadFormat, read: Read) -> Result<Reading<'a>> {
    let source = reading.source;
    let has_numbers = source.text.settles_separators && source.columns.iter().any(NumberEvidence::comes_from);
    let has_open_layout = match format {
        ReadFormat::Csv { options, records } => options.has_header && records.is_none(),
        ReadFormat::FixedWidth { options, .. } => options.separator != LineSeparator::None,
        ReadFormat::Json(layout) => *layout == JsonLayout::Detect && !source.columns.is_empty(),
        ReadFormat::Xml(options) => options.record_path.is_empty() && !source.columns.is_empty(),
        ReadFormat::Message(_) | ReadFormat::Parquet | ReadFormat::Xlsx(_) => false,
    };
    if source.text.verbatim || !(has_numbers || has_open_layout) || reading.file.settled.get().is_some() {
        return Ok(reading.settled());
    }
    // A part of a file has the dialect of the whole, but does not go on from its head.
    let unwatched = Watch::silent();
    let watch = if reading.range.is_some() { &unwatched } else { reading.watch };
    let head = Head::open(Reading { range: None, watch, ..reading })?;
    let (text, encoding) = head.text(matches!(format, ReadFormat::FixedWidth { .. }));
    let mut dialect = Dialect::default();
    match format {
        _ if !has_open_layout => {}
        ReadFormat::Csv { options, .. } => {
            dialect = csv::read::settle(reading, options, &text, head.is_whole())?
        }
        ReadFormat::FixedWidth { records, .. } => {
            dialect.has_filler = fixed_width::read::has_filler(source, records.as_ref(), &text, encoding);
        }
        ReadFormat::Xml(options) => {
            dialect.record_path = record_path(reading, &text, |text| xml::read::outline(text, options))?;
        }
        _ if text.trim_ascii_start().starts_with(b"{") => {
            dialect.record_path = record_path(reading, &text, json::read::outline)?;
        }
        _ => {}
    }
    if has_numbers && (reading.file.may_be_excerpt || may_have_separators(format, &dialect, &text)) {
        let has_lines = !matches!(format, ReadFormat::Xml(_));
        let last_line_end = memchr::memrchr2(b'\n', b'\r', &text).filter(|_| has_lines && !head.is_whole());
        let whole_records = &text[..last_line_end.map_or(text.len(), |end| end + 1)];
        dialect.separators = separators(reading, &dialect, whole_records, encoding, read)?;
    }
    drop(text);
    if reading.range.is_none() {
        head.put_back(reading.file);
    }
    Ok(reading.settle(dialect))
}

/// The only path that fits, if no column is where the records are by default.
fn record_path(
    reading: Reading<'_>,
    text: &[u8],
    outline: impl Fn(&[u8]) -> Outline,
) -> Result<Option<Vec<String>>> {
    /// Most files show a column this early.
    const START_BYTES: usize = 2048;
    let source = reading.source;
    let holds_a_column = |document: &Outline| match source.format() {
        Some(ReadFormat::Xml(_)) => document.children.values().any(|element| element.holds_a_column(source)),
        _ => document.holds_a_column(source),
    };
    if holds_a_column(&outline(&text[..text.len().min(START_BYTES)])) {
        return Ok(None);
    }
    let document = outline(text);
    if holds_a_column(&document) {
        return Ok(None);
    }
    let mut paths = document.paths(&|_, found| found.fits(source));
    if paths.is_empty() && text.len() < HEAD_BYTES / 2 {
        return empty_list(reading, &document);
    }
    if paths.len() <= 1 {
        return Ok(paths.pop().map(|(path, _)| path));
    }
    let option = |(path, _): &(Vec<String>, _)| {
        Dialect { record_path: Some(path.clone()), ..Dialect::default() }.options(source)
    };
    let choices: Vec<_> = paths.iter().take(10).map(option).collect();
    let cause = format!(
        "the declared columns are found at {} paths, and no `record_path` says which to read",
        paths.len()
    );
    Err(reading.stop(1, cause).help(format!("add {} to the source's `options`", choices.join(" or "))))
}

/// A document that has no column may be a list that is empty today. Its wrapper must not pass for a record.
fn empty_list(reading: Reading<'_>, document: &Outline) -> Result<Option<Vec<String>>> {
    if let Some(ReadFormat::Xml(_)) = reading.source.format() {
        let is_empty = |root: &Outline| {
            root.children.values().all(|child| child.is_attribute)
                && root.text_bytes == root.children.values().map(|child| child.text_bytes).sum::<usize>()
        };
        let Some((name, _)) = document.children.first().filter(|(_, root)| is_empty(root)) else {
            return Ok(None);
        };
        let cause = format!("`<{}>` is empty, so it is no record, and shows no path to any", excerpt(name));
        return Err(reading
            .stop(1, cause)
            .help("to read such a file as having no records, set `record_path` in the source's `options`"));
    }
    let mut arrays = document.paths(&|_, found| found.is_array);
    let is_empty = |array: &Outline| array.children.is_empty() && !array.has_value && document.count == 1;
    Ok(arrays.pop().filter(|(_, array)| arrays.is_empty() && is_empty(array)).map(|(path, _)| path))
}

fn may_have_separators(format: &ReadFormat, dialect: &Dialect, text: &[u8]) -> bool {
    match format {
        ReadFormat::Csv { options, .. } => {
            let delimiter = dialect.delimiter.or(options.delimiter).or(csv::read::stated_delimiter(text));
            // No text holds the byte 0xff.
            let quote = options.quote.unwrap_or(0xff);
            may_show_separators(text, delimiter.is_none_or(|delimiter| delimiter == b',').then_some(quote))
        }
        ReadFormat::Xml(_) => {
            let holds = |reference: &str| memchr::memmem::find(text, reference.as_bytes()).is_some();
            may_show_separators(text, None) || holds("&#") || holds("&apos;")
        }
        // The next field's digits may follow a group.
        _ => text.iter().any(|byte| !byte.is_ascii() || b",.' ".contains(byte)),
    }
}

/// Reads the records of `text`, which has the layout of `dialect`, for what their numbers show.
fn separators(
    reading: Reading<'_>,
    dialect: &Dialect,
    text: &[u8],
    encoding: &'static Encoding,
    read: Read,
) -> Result<Option<Separators>> {
    let mut source = dialect.declared_in(reading.source);
    source.text.encoding = Some(encoding.name().to_owned());
    source.documents.sections.iter_mut().for_each(|section| section.used = false);
    let (file, watch) = (&bytes::in_memory(reading.file, text.to_vec()), &Watch::silent());
    let trial = Reading {
        source: &source,
        file,
        watch,
        range: None,
        block_bytes: HEAD_BYTES.min(text.len() + 1),
        ..reading
    };
    let mut evidence = NumberEvidence::default();
    let mut note = |mut records: Records<'_>, _| {
        let columns = source.columns.iter().zip(&records.columns);
        let columns: Vec<_> = columns.filter(|(column, _)| NumberEvidence::comes_from(column)).collect();
        for row in 0..records.len {
            columns.iter().for_each(|(column, raw)| evidence.note_field(column, raw, &records.buffer, row));
            evidence.end_record(|| (records.as_read)(row).line);
        }
        Ok(records.stop.is_none())
    };
    // What stops this trial stops the run too, in its place.
    for block in read(trial).into_iter().flatten() {
        if block.and_then(|parse| parse()?.each_part(&mut note)) != Ok(true) {
            break;
        }
    }
    evidence.separators(reading)
}
