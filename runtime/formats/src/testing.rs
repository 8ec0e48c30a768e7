//! Reads a file in tests, at every block size, and describes the result as text.

use std::fmt::Write;

use clinker_columns::batch::Fields;
use clinker_columns::error::Result;
use clinker_columns::log::Log;
use clinker_columns::memory::Memory;
use clinker_plan::conversion::Conversion;
use clinker_plan::source::*;
use clinker_plan::{Level, Location, NodeId, Type, Value};

use super::reader::{Reading, Records};
use super::typing::convert_column;
use crate::input_file::InputFile;

/// `columns` is like `id:int tags:string* note:string?`, where `*` is `multiple` and `?` nullable.
pub fn source(format: ReadFormat, columns: &str) -> Source {
    let (text, columns) = (TextOptions::default(), self::columns(columns));
    Source {
        origin: Origin::Bytes { location: Location::StandardStream.into(), format },
        text,
        columns,
        on_unmapped: OnUnmapped::Carry,
        carried_unread: false,
        split_to_rows: Vec::new(),
        order: None,
        documents: Default::default(),
        watermark: None,
        correlation: None,
    }
}

pub fn columns(columns: &str) -> Vec<SourceColumn> {
    let column = |declaration: &str| {
        let (name, ty) = declaration.rsplit_once(':').expect("a column is `name:type`");
        let named = Type::ERASED.into_iter().find(|known| known.name() == ty.trim_end_matches(['?', '*']));
        let conversion =
            Conversion { nullable: ty.contains('?'), ..Conversion::to(named.expect("a known type")) };
        SourceColumn { multiple: ty.contains('*'), ..SourceColumn::plain(name, conversion) }
    };
    columns.split_whitespace().map(column).collect()
}

/// Trimmed columns of these widths, one after another.
pub fn laid_out(columns: &str, widths: &[usize]) -> Vec<SourceColumn> {
    let (mut columns, mut start) = (self::columns(columns), 0);
    for (column, width) in columns.iter_mut().zip(widths) {
        column.bytes = Some(start..start + width);
        column.trim = Some(Padding { pad: b' ', justify: Justify::Left });
        start += width;
    }
    columns
}

pub fn split(field: &str, extract: bool, position: Option<&str>) -> SplitToRows {
    SplitToRows { field: field.into(), extract, keep_empty: true, position_column: position.map(Into::into) }
}

/// Each line of `expected` is a record, or the start of a failure or of the error that ends the reading.
#[track_caller]
pub fn check(source: &Source, input: impl AsRef<[u8]>, expected: &[&str]) {
    let input = input.as_ref();
    let sizes = (1..=input.len().min(200)).chain([1 << 20]);
    let mut results = read(source, input, sizes.clone()).into_iter().zip(sizes);
    let (first, _) = results.next().expect("there is a size");
    results.for_each(|(other, size)| assert_eq!(other, first, "blocks of {size} bytes"));
    let matches = |(line, expected): (&str, &&str)| {
        line == *expected || (line.starts_with('!') && line.starts_with(expected))
    };
    assert!(
        first.lines().count() == expected.len() && first.lines().zip(expected).all(matches),
        "got:\n{first}"
    );
}

/// What each block size gives.
pub fn read(source: &Source, input: &[u8], sizes: impl IntoIterator<Item = usize>) -> Vec<String> {
    let saved = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(saved.path(), input).expect("room for the input");
    let read_with = |block_bytes| {
        let file = InputFile::new(NodeId(0), saved.path().into(), "in".into());
        let reading = Reading {
            range: None,
            page: None,
            conditions: &[],
            node: "s",
            source,
            file: &file,
            block_bytes,
            log: Log { level: Level::Error },
            cancellation: &Default::default(),
            memory: &Memory::new(u64::MAX, None, 1),
            watch: &Default::default(),
        };
        let mut out = String::new();
        let ended = super::read(reading).expect("no connector is needed").and_then(|mut blocks| {
            let mut take = |part, _| describe(reading.settled().source, part, &mut out).map(|()| true);
            blocks.try_for_each(|block| block?()?.each_part(&mut take).map(drop))
        });
        if let Err(error) = ended {
            let message = error.message.trim_start_matches("source `s`: ").trim_start_matches("in, ");
            writeln!(out, "!stop {message}; {}", error.help.unwrap_or_default())
                .expect("a string takes any text");
        }
        out
    };
    sizes.into_iter().map(read_with).collect()
}

fn describe(source: &Source, mut records: Records<'_>, out: &mut String) -> Result<()> {
    let raw = source.columns.iter().zip(records.columns);
    let typed: Vec<_> =
        raw.map(|(column, raw)| (&column.name, convert_column(column, raw, &records.buffer))).collect();
    for row in 0..=records.len {
        for malformed in records.malformed.iter().filter(|malformed| malformed.after == row) {
            *out +=
                &format!("!malformed line {} {:?}: {}\n", malformed.line, malformed.text, malformed.cause);
        }
        let failed =
            typed.iter().find(|(_, (_, findings))| findings.rejected.iter().any(|(at, _)| *at == row));
        if let Some((name, _)) = failed {
            let as_read = (records.as_read)(row);
            *out += &format!("!{name} line {}: {}\n", as_read.line, shown(as_read.fields));
        } else if row < records.len {
            let known = typed.iter().map(|(name, (column, _))| ((*name).clone(), column.value(row)));
            *out += &(shown(known.chain(records.carried.fields(row)).collect()) + "\n");
        }
    }
    records.stop.map_or(Ok(()), Err)
}

fn shown(fields: Fields) -> String {
    fields.iter().map(|(name, value)| format!("{name}={}", literal(value))).collect::<Vec<_>>().join(" ")
}

fn literal(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::String(text) => format!("'{}'", text.escape_debug()),
        Value::Float(float) => format!("{float:?}f"),
        Value::Array(items) => format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(",")),
        Value::Map(map) => {
            format!("{{{}}}", shown(map.iter().map(|(key, value)| (key.clone(), value.clone())).collect()))
        }
        other => other.to_string(),
    }
}
