//! Reads files whose lines are of several record types.
//!
//! Lines are typed in order, as the file is cut, because a trailer speaks of all that came before it. Their
//! fields are found in parallel.

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::iter;
use std::sync::Arc;

use clinker_columns::error::Result;
use clinker_plan::Decimal;
use clinker_plan::document::Extract;
use clinker_plan::source::{
    CsvOptions, Discriminator, FixedWidthOptions, MultiRecord, RecordType, SourceColumn,
};
use clinker_semantics::text::excerpt;
use foldhash::HashMap;

use super::csv::read::{self as csv, Row, Rows};
use super::fixed_width::read as fixed_width;
use super::positional::{self, ClassifiedLine, Layout, Line, LineBlock, Unreadable, convert_field};
use super::reader::{Block, Reader, Reading};
use super::sections::Sections;
use crate::document::convert_text;

pub fn read_csv<'a>(
    reading: Reading<'a>,
    options: &CsvOptions,
    records: &'a MultiRecord,
) -> Result<Reader<'a>> {
    let sheets = csv::rows(reading, options)?.map(|index| index.map(|index| index()));
    Ok(read(reading, records, options.has_header, sheets))
}

pub fn read_fixed_width<'a>(
    reading: Reading<'a>,
    options: FixedWidthOptions,
    records: &'a MultiRecord,
) -> Result<Reader<'a>> {
    let tag_end = if let Discriminator::Bytes { end, .. } = records.discriminator { end } else { 1 };
    let width =
        records.types.iter().map(|record| fixed_width::width(&record.columns)).fold(tag_end, usize::max);
    let sheets = fixed_width::cuts(reading, options, width)?.map(|cut| cut.map(fixed_width::Lines::new));
    Ok(read(reading, records, false, sheets))
}

fn read<'a, S: LineBlock + 'a>(
    reading: Reading<'a>,
    records: &'a MultiRecord,
    has_header: bool,
    mut sheets: impl Iterator<Item = Result<S>> + Send + 'a,
) -> Reader<'a> {
    let columns = &reading.source.columns;
    let layouts: Arc<[Layout<'a>]> =
        records.types.iter().map(|record| Layout::of_type(record, columns)).collect();
    let mut open = Some(Structure::new(reading, records, has_header));
    Box::new(iter::from_fn(move || {
        let mut structure = open.take()?;
        let mut line_block = match sheets.next() {
            Some(Ok(line_block)) => line_block,
            Some(Err(error)) => return Some(Err(error)),
            None => return structure.check_end().err().map(Err),
        };
        let (mut lines, layouts) = (Vec::new(), layouts.clone());
        let stop = structure.add_lines(&mut line_block, &mut lines).err();
        let sections = std::mem::take(&mut structure.sections);
        open = stop.is_none().then_some(structure);
        Some(Ok(Box::new(move || {
            let mut records = positional::records(columns, &layouts, line_block, lines, stop);
            records.found.sections = sections;
            Ok(records)
        }) as Block<'a>))
    }))
}

/// What the lines so far have shown.
struct Structure<'a> {
    reading: Reading<'a>,
    records: &'a MultiRecord,
    by_tag: HashMap<&'a str, usize>,
    awaits_header: bool,
    count: u64,
    /// The types of the trailers read.
    trailers: Vec<usize>,
    last_line: Option<u64>,
    /// The types that are sections, and have not been read as such yet.
    awaited: Vec<usize>,
    /// The sections found in the present block.
    sections: Sections,
}

impl<'a> Structure<'a> {
    fn new(reading: Reading<'a>, records: &'a MultiRecord, awaits_header: bool) -> Self {
        let by_tag = records.types.iter().map(|record| record.tag.as_str()).zip(0..).collect();
        let awaited = reading.source.documents.sections.iter().filter_map(|section| match section.extract {
            Extract::RecordType(index) => Some(index),
            _ => None,
        });
        let (awaited, trailers, sections) = (awaited.collect(), Vec::new(), Vec::new());
        Self {
            reading,
            records,
            by_tag,
            awaits_header,
            count: 0,
            trailers,
            last_line: None,
            awaited,
            sections,
        }
    }

    /// Adds the lines that are records, each with its type.
    fn add_lines<S: LineBlock>(
        &mut self,
        line_block: &mut S,
        lines: &mut Vec<ClassifiedLine<S::Place>>,
    ) -> Result<()> {
        while let Some(line) = line_block.next_line()? {
            self.last_line = Some(line.number);
            if std::mem::take(&mut self.awaits_header) {
                continue;
            }
            let typed = match line_block.tag(&line, self.records.discriminator) {
                Ok(tag) => Ok(self.type_of(tag.trim(), line.number)?),
                Err(Unreadable::Stop(error)) => return Err(error),
                Err(malformed) => Err(Box::new(malformed)),
            };
            if let Ok(index) = typed
                && let Some(count) = self.records.types[index].count
                && !self.trailers.contains(&index)
            {
                self.check_trailer(line_block, &line, &self.records.types[index], count)?;
                self.trailers.push(index);
            } else if let Some(&trailer) = self.trailers.last() {
                let id = &self.records.types[trailer].id;
                return Err(self
                    .reading
                    .stop(line.number, format_args!("a record follows the trailer `{id}`"))
                    .structural());
            } else if let Ok(index) = typed
                && self.count == 0
                && self.awaited.contains(&index)
            {
                self.awaited.retain(|&other| other != index);
                self.read_sections(line_block, &line, index)?;
            } else {
                self.count += 1;
                lines.push((line, typed));
            }
        }
        Ok(())
    }

    fn read_sections<S: LineBlock>(
        &mut self,
        line_block: &S,
        line: &Line<S::Place>,
        index: usize,
    ) -> Result<()> {
        let (columns, stop) =
            (&self.records.types[index].columns, |cause| self.reading.stop(line.number, cause));
        let used = self.reading.source.documents.used();
        for section in used.filter(|section| section.extract == Extract::RecordType(index)) {
            let mut texts = Vec::new();
            line_block.fields(line, columns, &mut texts).map_err(|unreadable| match unreadable {
                Unreadable::Malformed { cause, .. } => {
                    stop(format!("in the section `{}`, {cause}", section.name))
                }
                Unreadable::Stop(error) => error,
            })?;
            let fields = section.fields.iter().flatten().map(|(name, conversion)| {
                let own = columns.iter().zip(&texts).find(|(column, _)| column.name == *name);
                let text = own.map_or("", |(column, text)| crate::typing::trim(column, text));
                Ok((name.clone(), convert_text(&section.name, name, conversion, text).map_err(stop)?))
            });
            self.sections.push((section.name.clone(), fields.collect::<Result<_>>()?));
        }
        Ok(())
    }

    fn type_of(&self, tag: &str, line: u64) -> Result<usize> {
        self.by_tag.get(tag).copied().ok_or_else(|| {
            let tags: Vec<&str> = self.records.types.iter().map(|record| record.tag.as_str()).collect();
            self.reading
                .stop(line, format_args!("no record type has the tag `{}`", excerpt(tag)))
                .code("E345")
                .structural()
                .help(format!(
                    "add it to the schema's `records`, whose tags are: {}",
                    excerpt(&tags.join(", "))
                ))
        })
    }

    fn check_trailer<S: LineBlock>(
        &self,
        line_block: &S,
        line: &Line<S::Place>,
        trailer: &RecordType,
        count: usize,
    ) -> Result<()> {
        let (id, column, mut fields) = (&trailer.id, &trailer.columns[count], Vec::new());
        let stop =
            |cause: String| self.reading.stop(line.number, format_args!("in the trailer `{id}`, {cause}"));
        line_block.fields(line, &trailer.columns, &mut fields).map_err(|unreadable| match unreadable {
            Unreadable::Malformed { cause, .. } => stop(cause),
            Unreadable::Stop(error) => error,
        })?;
        let stated = convert_field(column, &fields[count]).ok().map(|value| value.to_string());
        let (name, actual) = (&column.name, self.count);
        match stated.and_then(|text| text.trim().parse::<Decimal>().ok()) {
            Some(stated) if stated == actual.into() => Ok(()),
            Some(stated) => {
                Err(stop(format!("`{name}` counts {stated} records, but the file has {actual}")).structural())
            }
            None => Err(stop(format!(
                "`{name}` is `{}`, which is no count; the file has {actual} records",
                excerpt(fields[count].trim())
            ))),
        }
    }

    /// An empty file needs no trailer.
    fn check_end(&self) -> Result<()> {
        let mut types = self.records.types.iter().enumerate();
        let missing = types.find(|(index, record)| record.count.is_some() && !self.trailers.contains(index));
        match (missing, self.last_line) {
            (Some((_, RecordType { id, tag, .. })), Some(line)) => Err(self
                .reading
                .stop(line, format_args!("the file ends without its trailer `{id}` (tag `{tag}`)"))
                .help("the file may be truncated")
                .structural()),
            _ => Ok(()),
        }
    }
}

impl LineBlock for Rows<'_> {
    type Place = Row;

    fn next_line(&mut self) -> Result<Option<Line<Row>>> {
        while let Some(row) = self.next_row() {
            self.check_limits(&row)?;
            if !self.values(&row).all(|cell| cell.is_ok_and(|cell| cell.trim().is_empty())) {
                return Ok(Some(Line { number: self.line(&row), place: row }));
            }
        }
        self.stop.take().map_or(Ok(None), Err)
    }

    fn tag(&self, line: &Line<Row>, discriminator: Discriminator) -> Result<Cow<'_, str>, Unreadable> {
        let Discriminator::Cell(index) = discriminator else {
            unreachable!("the discriminator of a CSV file is a cell")
        };
        cells(self, line).take(index + 1).enumerate().try_fold("".into(), |none, (position, cell)| {
            cell.map(|cell| if position == index { cell } else { none })
        })
    }

    fn fields<'s>(
        &'s self,
        line: &Line<Row>,
        columns: &[SourceColumn],
        fields: &mut Vec<Cow<'s, str>>,
    ) -> Result<(), Unreadable> {
        for cell in cells(self, line) {
            fields.push(cell?);
        }
        if let Some(surplus) = (columns.len()..fields.len()).find(|&index| !fields[index].trim().is_empty()) {
            let (text, count) = (excerpt(&fields[surplus]), columns.len());
            let cause =
                format!("cell {} holds `{text}`, but this record type has {count} columns", surplus + 1);
            return Err(Unreadable::Stop(
                self.reading.stop(line.number, cause).help("declare a column for it"),
            ));
        }
        fields.resize(columns.len(), "".into());
        Ok(())
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn into_text(self) -> String {
        self.text
    }
}

fn cells<'r>(rows: &'r Rows<'_>, line: &Line<Row>) -> impl Iterator<Item = Result<Cow<'r, str>, Unreadable>> {
    rows.values(&line.place).map(|cell| {
        cell.map_err(|stray| match rows.raw(&line.place) {
            // The quote may have swallowed other records, so where this one ends is not certain.
            text if text.contains(['\n', '\r']) => {
                Unreadable::Stop(rows.reading.stop(line.number, stray.cause).help(stray.fix))
            }
            text => {
                Unreadable::Malformed { text: text.into(), cause: format!("{}; {}", stray.cause, stray.fix) }
            }
        })
    })
}
