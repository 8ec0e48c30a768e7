//! Makes a workbook of complete sheets. The library keeps one row in memory, and the others in a temporary file.

use std::io::Write;
use std::path::Path;

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::DiskShare;
use clinker_columns::memory::wire::Reader;
use clinker_formats::sheet::{MAX_COLUMNS, NumberStyle, Sheet, SheetCell, WorkbookWriter, read_row};
use foldhash::HashMap;
use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Workbook, Worksheet, XlsxError};

use crate::tabular::contain::contained;

/// The header and this many rows settle the widths of the columns.
const MEASURED_ROWS: u32 = 1000;
const PADDING: usize = 2;
const NARROWEST: usize = 8;
const WIDEST: usize = 60;
/// About how many bytes enclose a row in the temporary file.
const ROW_TAGS: usize = r#"<row r="1048576"></row>"#.len();

/// The [`WorkbookWriter`] of rust_xlsxwriter.
pub struct XlsxWriter;

impl WorkbookWriter for XlsxWriter {
    fn write(
        &self,
        sheets: &[Sheet],
        scratch: &Path,
        space: &DiskShare,
        cancellation: &Cancellation,
        out: &mut (dyn Write + Send),
    ) -> Result<()> {
        let owner = &sheets[0].owner;
        // The library panics when it cannot write its temporary file.
        contained(|| Ok::<_, String>(write_workbook(sheets, scratch, space, cancellation, out)))
            .unwrap_or_else(|_| {
                let message =
                    format!("{owner} cannot keep the rows of its workbook in `{}`", scratch.display());
                Err(RunError::transient(message)
                    .help("free some space there, or choose another folder to spill to"))
            })
    }
}

fn write_workbook(
    sheets: &[Sheet],
    scratch: &Path,
    space: &DiskShare,
    cancellation: &Cancellation,
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let (mut workbook, failed) = (Workbook::new(), |cause| failure(&sheets[0], cause));
    // With the present time, equal records would not give equal bytes.
    let created = ExcelDateTime::from_ymd(1980, 1, 1).map_err(failed)?;
    workbook.set_properties(&DocProperties::new().set_creation_datetime(&created));
    workbook.set_tempdir(scratch).map_err(failed)?;
    // The XML of a sheet is at most this many times its records, and without Zip64 may have up to 4 GiB.
    const EXPANSION: usize = 16;
    let is_large = |sheet: &Sheet| {
        sheet.rows.iter().map(|frame| frame.len()).sum::<usize>() > u32::MAX as usize / EXPANSION
    };
    workbook.use_zip_large_file(sheets.iter().any(is_large));
    for sheet in sheets {
        let worksheet = workbook.add_worksheet_with_constant_memory().map_err(failed)?;
        write_sheet(sheet, worksheet, space, cancellation)?;
    }
    workbook.save_to_writer(out).map_err(failed)
}

fn write_sheet(
    sheet: &Sheet,
    worksheet: &mut Worksheet,
    space: &DiskShare,
    cancellation: &Cancellation,
) -> Result<()> {
    let failed = |cause| failure(sheet, cause);
    worksheet.set_name(&sheet.name).map_err(failed)?;
    let (mut formats, plain, bold) = (HashMap::default(), Format::new(), Format::new().set_bold());
    let (mut row, mut widths) = (0, Vec::<usize>::new());
    for frame in &sheet.rows {
        cancellation.check()?;
        let bytes = frame.read()?;
        let mut input = Reader(&bytes);
        while !input.0.is_empty() {
            let is_header = sheet.has_header && row == 0;
            let mut xml_bytes = ROW_TAGS;
            for (index, cell) in read_row(&mut input).enumerate() {
                xml_bytes += xml_size(cell);
                if index == MAX_COLUMNS {
                    return Err(failed(XlsxError::RowColumnLimitError));
                }
                if row < MEASURED_ROWS + u32::from(sheet.has_header) {
                    widths.resize(widths.len().max(index + 1), 0);
                    widths[index] = widths[index].max(cell.width());
                }
                let column = index as u16;
                match cell {
                    SheetCell::Empty => continue,
                    SheetCell::Text(text) if false_escapes(text).next().is_some() => {
                        write_in_runs(worksheet, (row, column), text, if is_header { &bold } else { &plain })
                    }
                    SheetCell::Text(name) if is_header => {
                        worksheet.write_string_with_format(row, column, name, &bold)
                    }
                    SheetCell::Text(text) => worksheet.write_string(row, column, text),
                    SheetCell::Bool(value) => worksheet.write_boolean(row, column, value),
                    SheetCell::Number { value, style: NumberStyle::General, .. } => {
                        worksheet.write_number(row, column, value)
                    }
                    SheetCell::Number { value, style, .. } => {
                        let format = formats.entry(style).or_insert_with(|| number_format(style));
                        worksheet.write_number_with_format(row, column, value, format)
                    }
                }
                .map_err(failed)?;
            }
            space.grow(xml_bytes as u64)?;
            row += 1;
        }
    }
    for (column, width) in (0..).zip(widths) {
        worksheet
            .set_column_width(column, (width + PADDING).clamp(NARROWEST, WIDEST) as f64)
            .map_err(failed)?;
    }
    if sheet.has_header {
        worksheet.set_freeze_panes(1, 0).map_err(failed)?;
    }
    Ok(())
}

/// About how many bytes `cell` takes in the temporary file.
fn xml_size(cell: SheetCell<'_>) -> usize {
    match cell {
        SheetCell::Empty => 0,
        SheetCell::Text(text) => r#"<c r="A1048576" t="inlineStr"><is><t></t></is></c>"#.len() + text.len(),
        _ => r#"<c r="A1048576" s="1"><v></v></c>"#.len() + cell.width(),
    }
}

/// Where each `_xHHHH` of `text` ends that a control character follows. The library writes that as `_xHHHH_`, whose
/// first `_` would make the text before it an escape too.
fn false_escapes(text: &str) -> impl Iterator<Item = usize> {
    let is_escaped = |next| matches!(next, '\0'..='\x08' | '\x0B'..='\x1F' | '\u{FFFE}' | '\u{FFFF}');
    text.match_indices('_').filter_map(move |(start, _)| {
        let (digits, rest) = text[start..].strip_prefix("_x")?.split_at_checked(4)?;
        let is_false = digits.bytes().all(|digit| digit.is_ascii_hexdigit()) && rest.starts_with(is_escaped);
        is_false.then_some(text.len() - rest.len())
    })
}

/// Writes `text` as rich text with a new run at each of its [`false_escapes`], since each run is decoded by itself.
fn write_in_runs<'w>(
    worksheet: &'w mut Worksheet,
    (row, column): (u32, u16),
    text: &str,
    format: &Format,
) -> Result<&'w mut Worksheet, XlsxError> {
    let mut start = 0;
    let runs = false_escapes(text)
        .chain([text.len()])
        .map(|end| (format, &text[std::mem::replace(&mut start, end)..end]));
    worksheet.write_rich_string(row, column, &Vec::from_iter(runs))
}

fn number_format(style: NumberStyle) -> Format {
    Format::new().set_num_format(match style {
        NumberStyle::General => "General".to_owned(),
        NumberStyle::Date => "yyyy-mm-dd".to_owned(),
        NumberStyle::DateTime => "yyyy-mm-dd hh:mm:ss".to_owned(),
        NumberStyle::Places(0) => "0".to_owned(),
        NumberStyle::Places(places) => format!("0.{}", "0".repeat(places.into())),
    })
}

/// The sink has checked the number of rows and the length of each value, but not the header.
fn failure(Sheet { owner, .. }: &Sheet, cause: XlsxError) -> RunError {
    match cause {
        XlsxError::RowColumnLimitError => {
            RunError::io(format!("{owner} has more columns than a sheet's limit of {MAX_COLUMNS}"))
                .code("E436")
                .help("choose the columns with `mapping` and `include_unmapped: false`")
        }
        XlsxError::MaxStringLengthExceeded => RunError::io(format!(
            "{owner} has a column's name, or a text with escapes, that is longer than a cell's limit of 32767 UTF-16 units"
        ))
        .code("E436")
        .help("rename the column with `mapping`, or shorten the text"),
        cause @ (XlsxError::TempFileError(..) | XlsxError::IoError(_)) => {
            RunError::transient(format!("{owner} cannot write its workbook: {cause}"))
                .help("check the spill folder, or choose another with `--spill-dir`")
        }
        other => RunError::io(format!("{owner} cannot write its workbook: {other}")),
    }
}
