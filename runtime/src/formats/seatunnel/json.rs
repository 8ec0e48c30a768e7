//! Reads a file with one JSON object on each line.

use std::iter;

use clinker_plan::convert::json::{self, Error, MAX_DEPTH};
use clinker_plan::seatunnel::{DataType, FileReading};
use clinker_plan::{Map, Value};
use foldhash::HashMap;
use jiter::{Jiter, Peek};

use super::columns::{self, Columns, line_length, line_of, lines};
use crate::error::Result;
use crate::formats::chunks::Chunk;
use crate::formats::reader::{Block, Reader, Reading, Records};

pub fn read<'a>(reading: Reading<'a>, file: &'a FileReading) -> Result<Reader<'a>> {
    let mut chunks = columns::open(reading)?;
    Ok(Box::new(iter::from_fn(move || {
        let cut = chunks.next(|pending| match memchr::memrchr(b'\n', pending.bytes) {
            Some(last) => Ok(last + 1),
            None => columns::cut(reading, pending, line_length, &mut { u64::MAX }),
        });
        Some(cut.transpose()?.map(|chunk| Box::new(move || Ok(records(chunk, reading, file))) as Block<'a>))
    })))
}

fn records<'a>(chunk: Chunk, reading: Reading<'a>, file: &'a FileReading) -> Records<'a> {
    let first_line = chunk.first_line;
    let (text, mut stop) = chunk.into_text(reading);
    let whole = if stop.is_some() { text.rfind('\n').map_or(0, |last| last + 1) } else { text.len() };
    let names: HashMap<&str, usize> =
        reading.source.columns.iter().map(|column| &*column.name).zip(0..).collect();
    let (mut columns, mut fields) = (Columns::new(reading, file, &text), vec![""; names.len()]);
    for (start, line) in lines(&text[..whole]).filter(|(_, line)| !line.trim().is_empty()) {
        if let Err(cause) = find_fields(line, &names, &mut fields) {
            let cause = format!("the line cannot be read as one JSON object: {cause}");
            stop = Some(
                reading
                    .stop(line_of(&text, first_line, start), cause)
                    .help("the `json` format has a whole object on each line"),
            );
            break;
        }
        fields.iter().enumerate().for_each(|(column, field)| add(&mut columns, file, column, field));
        columns.end_row(start);
    }
    columns.finish().records(text, first_line, stop)
}

/// The JSON text of each column's field, which is empty if the object lacks it.
fn find_fields<'t>(line: &'t str, names: &HashMap<&str, usize>, fields: &mut [&'t str]) -> Result<(), Error> {
    fields.fill("");
    let mut parser = Jiter::new(line.as_bytes());
    let mut next = parser.next_object()?.map(|key| names.get_key_value(key));
    while let Some(column) = next {
        let (peek, start) = (parser.peek()?, parser.current_index());
        parser.known_skip(peek)?;
        if let Some((&name, &column)) = column {
            if !fields[column].is_empty() {
                return Err(Error::RepeatedKey(name.to_owned()));
            }
            fields[column] = &line[start..parser.current_index()];
            if matches!(peek, Peek::Array | Peek::Object) {
                // Only parsing it shows a key that is repeated inside.
                json::parse(fields[column])?;
            }
        }
        next = parser.next_key()?.map(|key| names.get_key_value(key));
    }
    Ok(parser.finish()?)
}

#[inline]
fn add(columns: &mut Columns<'_, '_>, file: &FileReading, column: usize, field: &str) {
    let ty = &file.columns[column].1;
    let scalar = match field.as_bytes() {
        [] | b"null" => return columns.null(column),
        // A string column takes a container as its JSON.
        [b'[' | b'{', ..] => (*ty == DataType::String).then_some(field),
        [b'"', inside @ .., b'"'] => (!inside.contains(&b'\\')).then(|| &field[1..field.len() - 1]),
        _ => Some(field),
    };
    let is_null_word = |text: &str| file.null.as_deref() == Some(text);
    if scalar.is_some_and(|text| !is_null_word(text) && columns.place(column, text)) {
        return;
    }
    let mut parser = Jiter::new(field.as_bytes());
    match parser.peek().map_err(Error::from).and_then(|peek| literal(&mut parser, peek, 0)) {
        Ok(Value::String(text)) if is_null_word(&text) => columns.null(column),
        Ok(Value::String(text)) if columns.place(column, &text) => {}
        Ok(literal) => {
            columns.converted(column, scalar.unwrap_or(field), ty.literal(&literal, Some(&file.dates), false))
        }
        Err(cause) => columns.converted(column, field, Err(cause.to_string())),
    }
}

/// A value with every scalar as its text, so that a number keeps its digits.
fn literal(parser: &mut Jiter<'_>, peek: Peek, depth: usize) -> Result<Value, Error> {
    Ok(match peek {
        Peek::Array | Peek::Object if depth >= MAX_DEPTH => return Err(Error::TooDeep),
        Peek::Null => parser.known_null().map(|()| Value::Null)?,
        Peek::True | Peek::False => parser.known_bool(peek)?.to_string().into(),
        Peek::String => parser.known_str()?.into(),
        Peek::Array => {
            let (mut items, mut next) = (Vec::new(), parser.known_array()?);
            while let Some(peek) = next {
                items.push(literal(parser, peek, depth + 1)?);
                next = parser.array_step()?;
            }
            items.into()
        }
        Peek::Object => {
            let (mut entries, mut next) = (Map::new(), parser.known_object()?.map(Into::into));
            while let Some(key) = next {
                let peek = parser.peek()?;
                entries.insert(key, literal(parser, peek, depth + 1)?);
                next = parser.next_key()?.map(Into::into);
            }
            entries.into()
        }
        _ => json::digits(parser, peek)?.into(),
    })
}
