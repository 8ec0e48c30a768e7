//! A table's columns by their part in a segment, each as text. This much of writing is done in parallel.

use std::collections::BTreeMap;

use clinker_columns::batch::{Column, Data, Texts, TextsBuilder};
use clinker_plan::message::{Leaf, Standard};
use clinker_plan::{Name, Value};
use clinker_semantics::text;

use super::segment_writer::SegmentWriter;
use super::{EnvelopeResult, Field, Provenance};
use crate::document::Syntax;
use crate::document::syntax::Element;
use crate::writer::cells::nulls_are_empty;
use crate::writer::{Fault, NamedColumns, Problem};

pub const NOT_SCALAR: &str = "it holds an array or a map, and an element holds one value";

/// The columns of some records, as text. A column that is null throughout is left out.
#[derive(Default)]
pub struct Rows {
    /// The columns of [`Standard::leading_columns`], then `group_ref`.
    leading: [Option<Texts>; 4],
    /// The element positions that have a column, in ascending order.
    positions: Vec<Position>,
    segments: Option<Texts>,
}

#[derive(Default)]
struct Position {
    number: usize,
    whole: Option<Texts>,
    /// The columns of the element's parts, in ascending order of their paths.
    leaves: Vec<([usize; 3], Texts)>,
}

/// One row of [`Rows`], to be written as a segment.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    rows: &'a Rows,
    row: usize,
    pub provenance: &'a Provenance,
}

impl Rows {
    /// `segments` is the hidden column of the segments as they were read. The error is the earliest row's.
    pub fn new(table: &NamedColumns, segments: Option<&Column>, standard: Standard) -> Result<Self, Fault> {
        let (mut rows, mut positions) = (Self::default(), BTreeMap::<usize, Position>::new());
        let mut faults = Vec::new();
        for (name, column) in &table.columns {
            let fault = |row, problem| Fault { row, column: name.clone(), problem };
            if !standard.writes(name) {
                faults
                    .extend((standard != Standard::Swift).then(|| fault(0, unknown_column(name, standard))));
                continue;
            }
            let texts = texts(column).unwrap_or_else(|row| {
                faults.push(fault(
                    row,
                    Problem::new(NOT_SCALAR, "join it into text with CXL, or `exclude` it"),
                ));
                None
            });
            let Some(texts) = texts else { continue };
            match (standard.position(name), Leaf::named(name)) {
                (Some(number), _) => positions.entry(number).or_default().whole = Some(texts),
                (_, Some(leaf)) => {
                    positions.entry(leaf.position).or_default().leaves.push((leaf.path, texts))
                }
                _ => {
                    let index = standard.leading_columns().iter().position(|leading| *leading == &**name);
                    rows.leading[index.unwrap_or(3)] = Some(texts);
                }
            }
        }
        for (number, mut position) in positions {
            position.leaves.sort_by_key(|(path, _)| *path);
            if let Some([_, (path, _)]) = position.leaves.array_windows().find(|[(a, _), (b, _)]| a == b) {
                let is_it = |name: &&Name| Leaf::named(name) == Some(Leaf { position: number, path: *path });
                let column =
                    table.columns.iter().map(|(name, _)| name).rfind(is_it).cloned().unwrap_or_default();
                let problem = Problem::new("another column names the same leaf", "`exclude` one of them");
                faults.push(Fault { row: 0, column, problem });
            }
            rows.positions.push(Position { number, ..position });
        }
        rows.segments = segments.and_then(|column| texts(column).ok()?);
        faults.into_iter().min_by_key(|fault| fault.row).map_or(Ok(rows), Err)
    }

    #[inline]
    pub(super) fn record<'a>(&'a self, row: usize, provenance: &'a Provenance) -> Record<'a> {
        Record { rows: self, row, provenance }
    }
}

fn unknown_column(name: &str, standard: Standard) -> Box<Problem> {
    Problem::new(
        format!("{} has no such column, only {}", standard.name(), standard.written_columns()),
        format!("rename it with `mapping`, or add `exclude: [{name}]`"),
    )
}

/// The text of each value, a null's being empty. The error is a row with an array or a map.
fn texts(column: &Column) -> Result<Option<Texts>, usize> {
    match &column.data {
        Data::Constant(Value::Null, _) => return Ok(None),
        Data::String(texts) | Data::Printed(_, texts) if nulls_are_empty(column, texts) => {
            return Ok(Some(texts.clone()));
        }
        _ => {}
    }
    let is_constant = matches!(column.data, Data::Constant(..));
    let (mut built, mut bytes) = (TextsBuilder::with_capacity(column.len()), Vec::new());
    for row in 0..if is_constant { 1 } else { column.len() } {
        bytes.clear();
        if !text::scalar(&mut bytes, column.cell(row), b' ') {
            return Err(row);
        }
        built.push(str::from_utf8(&bytes).expect("a value prints as text"));
    }
    let built = built.finish();
    Ok(Some(if is_constant { built.take(&vec![0; column.len()]) } else { built }))
}

impl Position {
    #[inline]
    fn has_value(&self, row: usize) -> bool {
        self.whole.as_ref().is_some_and(|texts| texts.ranges[row].len > 0) || self.has_leaf(row)
    }

    #[inline]
    fn has_leaf(&self, row: usize) -> bool {
        self.leaves.iter().any(|(_, texts)| texts.ranges[row].len > 0)
    }
}

impl<'a> Record<'a> {
    /// The record's text in one of [`Standard::leading_columns`].
    #[inline]
    pub fn leading(self, index: usize) -> &'a str {
        self.rows.leading[index].as_ref().map_or("", |texts| texts.get(self.row))
    }

    pub fn group_ref(self) -> &'a str {
        self.leading(3)
    }

    /// The text at `position`, or that of its first leaf.
    pub fn text(self, position: usize) -> &'a str {
        let own = self.rows.positions.iter().filter(|own| own.number == position);
        let texts =
            own.flat_map(|own| own.leaves.first().map(|(_, texts)| texts).into_iter().chain(&own.whole));
        texts.map(|texts| texts.get(self.row)).find(|text| !text.is_empty()).unwrap_or_default()
    }

    /// The last position that has a value, or 0.
    #[inline]
    pub fn last_position(self) -> usize {
        self.rows
            .positions
            .iter()
            .rfind(|position| position.has_value(self.row))
            .map_or(0, |last| last.number)
    }

    /// The segment as it was read, if the text of a value could mean something else to `writer`.
    #[inline]
    fn as_read(self, writer: &SegmentWriter) -> Option<(&'a str, &'a Syntax)> {
        let (segment, source) =
            (self.rows.segments.as_ref()?.get(self.row), self.provenance.syntax.as_ref()?);
        let is_plain =
            source.reads_as(writer.syntax()) && source.escape.is_none_or(|escape| !segment.contains(escape));
        (!is_plain).then_some((segment, source))
    }

    /// `text`, with its structure if it is what the segment had at `position`.
    pub(super) fn field_like(self, text: &'a str, position: usize, writer: &SegmentWriter) -> Field<'a> {
        let element = self
            .as_read(writer)
            .and_then(|(segment, source)| Some((source.elements(segment).nth(position)?, source)));
        field(text, element)
    }

    /// Writes the elements from `first` to `last`.
    #[inline]
    pub(super) fn write_elements(
        self,
        first: usize,
        last: usize,
        tag: &str,
        writer: &mut SegmentWriter,
    ) -> EnvelopeResult {
        let mut as_read =
            self.as_read(writer).map(|(segment, source)| (source.elements(segment).enumerate(), source));
        let mut next = first;
        for position in self.rows.positions.iter().take_while(|position| position.number <= last) {
            let number = position.number;
            if number < first {
                continue;
            }
            (next..number).try_for_each(|gap| writer.element(&Field::default(), tag, gap))?;
            next = number + 1;
            let element = as_read.as_mut().and_then(|(elements, source)| {
                Some((elements.find(|&(index, _)| index == number)?.1, *source))
            });
            if position.has_leaf(self.row) {
                self.write_leaves(position, element, writer)
                    .map_err(|unwritable| writer.refusal_at(unwritable, tag, number))?;
            } else {
                let text = position.whole.as_ref().map_or("", |texts| texts.get(self.row));
                writer.element(&field(text, element), tag, number)?;
            }
        }
        (next..=last).try_for_each(|gap| writer.element(&Field::default(), tag, gap))
    }

    /// A separator is written only on the way to a value, which drops the empty parts at each level's end.
    fn write_leaves(
        self,
        position: &'a Position,
        as_read: Option<(Element<'a>, &'a Syntax)>,
        writer: &mut SegmentWriter,
    ) -> Result<(), super::segment_writer::UnwritableChar> {
        writer.separator()?;
        let mut leaves = as_read
            .into_iter()
            .flat_map(|(whole, source)| {
                source.leaves(whole.raw).map(move |(path, raw)| (path, (Element { raw, ..whole }, source)))
            })
            .peekable();
        let mut at = [1; 3];
        for (path, texts) in position.leaves.iter().filter(|(_, texts)| texts.ranges[self.row].len > 0) {
            for axis in 0..3 {
                while at[axis] < path[axis] {
                    writer
                        .character(writer.syntax().separators[axis].expect("HL7 has all three separators"))?;
                    at[axis] += 1;
                    at[axis + 1..].fill(1);
                }
            }
            while leaves.next_if(|(other, _)| other < path).is_some() {}
            let element = leaves.next_if(|(other, _)| other == path).map(|(_, element)| element);
            writer.value(&field(texts.get(self.row), element), true)?;
        }
        Ok(())
    }
}

#[inline]
fn field<'a>(text: &'a str, as_read: Option<(Element<'a>, &'a Syntax)>) -> Field<'a> {
    let unchanged = as_read.filter(|(element, source)| !text.is_empty() && source.decode(*element) == text);
    Field { text: text.into(), as_read: unchanged.map(|(element, source)| (element.raw, source)) }
}
