//! Cuts a file's row groups into blocks, and makes the records of each.
//!
//! A block is a slice of one row group, so memory does not grow with the groups. A column that nothing reads, and
//! rows that the next node would drop, are not decoded if the `footer` proves that none of their values would fail.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, LazyLock};
use std::{iter, thread};

use clinker_columns::batch::{Batch, Buffer, Carried, Column, Data, Decimals, Parts};
use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::Spool;
use clinker_engine::grouping::unknown_origins;
use clinker_formats::csv::read::header::Layout;
use clinker_formats::document::Found;
use clinker_formats::pushdown::Condition;
use clinker_formats::reader::{AsRead, Block, Input, RawColumn, Reader, Reading, Records, Rest};
use clinker_formats::typing::absent_column;
use clinker_plan::conversion::Conversion;
use clinker_plan::source::SourceColumn;
use clinker_plan::{Decimal, Name, Type, Value};
use clinker_semantics::text::excerpt;
use parquet::file::reader::Length;

use super::ParquetFile;
use super::ahead::{AHEAD_BLOCKS, ReadAhead};
use super::bands::{self, Band, COLUMN_BYTES};
use super::bulk::ValueFormat;
use super::footer::{ChunkFacts, passes_through};
use super::leaf::{Decoded, Leaf};
use super::pruning::{DictionaryFilter, dropped_slices};
use super::schema::{Field, Node};
use super::values::DecodeError;

/// The most row groups that are open at once: enough to give each core a large page. More would only take fresh memory.
static MAX_OPEN_GROUPS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// One file, bound to its source.
pub struct BoundFile<'a> {
    parquet: ParquetFile,
    reading: Reading<'a>,
    fields: Vec<Field>,
    layout: Layout,
    /// The file's rows.
    total: u64,
}

/// What is to be read of one row group.
struct GroupScan {
    number: usize,
    /// Counted from the start of the file.
    rows: Range<u64>,
    /// The fields to decode, in order.
    fields: Vec<usize>,
    /// Whether its rows are only counted.
    is_skipped: bool,
    /// Whether any of its rows that fail a condition may be only counted.
    may_prune: bool,
}

/// A row group whose blocks are being read.
struct OpenGroup<'a> {
    scan: GroupScan,
    /// The rows of each block but the last.
    step: u64,
    /// The leaves of each field that is decoded. One that is in a band has none.
    leaves: Vec<Vec<Arc<Leaf>>>,
    bands: Vec<Band>,
    /// By slice, whether its rows are only counted. The list may end early.
    dropped: Arc<[bool]>,
    /// For each field that is decoded, if rows may be pruned.
    filters: Vec<DictionaryFilter<'a>>,
}

impl<'a> BoundFile<'a> {
    pub fn new(parquet: ParquetFile, reading: Reading<'a>, fields: Vec<Field>, layout: Layout) -> Self {
        let total = parquet.row_groups().into_iter().fold(0, u64::saturating_add);
        Self { parquet, reading, fields, layout, total }
    }

    pub fn read(self) -> Reader<'a> {
        let (file, mut first) = (Arc::new(self), 0_u64);
        let planner = file.clone();
        let scans = file.parquet.row_groups().into_iter().enumerate().filter_map(move |(number, count)| {
            let rows = first..first.saturating_add(count);
            first = rows.end;
            planner.parquet.is_in(planner.reading.range, number).then(|| planner.scan(number, rows))
        });
        if file.reading.file.is_remote() {
            scans.clone().for_each(|scan| file.announce(&scan));
        }
        let mut scans = scans.peekable();
        let limit = AHEAD_BLOCKS.saturating_mul(file.reading.block_bytes as u64);
        let limit = limit.min(2 * file.reading.memory.part_bytes() as u64);
        let windows = iter::from_fn(move || {
            let (mut groups, mut bytes) = (Vec::new(), 0_u64);
            while let Some(scan) = scans.next_if(|scan| {
                bytes = file.leaf_bytes(scan).fold(bytes, u64::saturating_add);
                groups.is_empty() || (bytes <= limit && groups.len() < *MAX_OPEN_GROUPS)
            }) {
                groups.push(file.open(scan));
            }
            let leaves = groups.iter().flatten().filter(|group| group.dropped.is_empty());
            let leaves = leaves.flat_map(|group| group.leaves.iter().flatten().cloned());
            let (ahead, file) = (Arc::new(ReadAhead::new(leaves.collect(), limit)), file.clone());
            let blocks = move |group: Result<OpenGroup<'a>>| -> Reader<'a> {
                match group {
                    Ok(group) => file.clone().blocks(Arc::new(group), ahead.clone()),
                    Err(error) => Box::new(iter::once(error).map(Err)),
                }
            };
            (!groups.is_empty()).then(|| groups.into_iter().flat_map(blocks))
        });
        Box::new(windows.flatten())
    }

    fn scan(&self, number: usize, rows: Range<u64>) -> GroupScan {
        let (source, Layout { bound, carried, .. }) = (self.reading.source, &self.layout);
        let facts = |field: usize| self.facts(number, field);
        let is_valid = |column: &SourceColumn, field: Option<usize>| match field {
            Some(field) => {
                narrow_range(&column.conversion).is_none()
                    && facts(field).is_some_and(|facts| facts.fits(column))
            }
            None => column.may_be_absent(),
        };
        let is_readable = |field: usize| facts(field).is_some_and(|facts| facts.is_readable());
        let declared = || source.columns.iter().zip(bound.iter().copied());
        let may_prune = !self.reading.conditions.is_empty()
            && declared().all(|(column, field)| is_valid(column, field))
            && carried.iter().all(|&field| is_readable(field));
        let fails = |(condition, field)| facts(field).is_some_and(|facts| facts.fails(condition));
        if may_prune && self.conditions().any(fails) {
            return GroupScan { number, rows, fields: Vec::new(), is_skipped: true, may_prune: false };
        }
        let needed = declared().filter(|&(column, field)| !(column.unread && is_valid(column, field)));
        let carried = carried.iter().copied().filter(|&field| !(source.carried_unread && is_readable(field)));
        let mut fields: Vec<usize> = needed.filter_map(|(_, field)| field).chain(carried).collect();
        fields.sort_unstable();
        fields.dedup();
        GroupScan { number, rows, fields, is_skipped: false, may_prune }
    }

    fn facts(&self, group: usize, field: usize) -> Option<ChunkFacts<'_>> {
        let limit = self.reading.max_record_bytes();
        ChunkFacts::of(&self.parquet.metadata, group, &self.fields[field].node, limit)
    }

    /// Each condition that the next node tests, with the field that it reads.
    fn conditions(&self) -> impl Iterator<Item = (&'a Condition, usize)> {
        let conditions = self.reading.conditions.iter();
        conditions.filter_map(|condition| Some((condition, self.layout.bound[condition.column.index()]?)))
    }

    /// Tells the file which of its column chunks will be read.
    fn announce(&self, scan: &GroupScan) {
        let metadata = self.parquet.metadata.row_group(scan.number);
        let leaves = scan.fields.iter().flat_map(|&field| self.fields[field].node.leaves());
        self.parquet.file.0.will_read(leaves.map(|leaf| metadata.column(leaf)).map(|chunk| {
            let first_page = chunk.dictionary_page_offset().filter(|&offset| offset != 0);
            let start = first_page.unwrap_or(chunk.data_page_offset()).max(0) as u64;
            start..start + chunk.compressed_size().max(0) as u64
        }));
    }

    /// The size of each column chunk that is decoded, once it is decompressed.
    fn leaf_bytes(&self, scan: &GroupScan) -> impl Iterator<Item = u64> {
        let metadata = self.parquet.metadata.row_group(scan.number);
        let leaves = scan.fields.iter().flat_map(|&field| self.fields[field].node.leaves());
        leaves.map(move |leaf| metadata.column(leaf).uncompressed_size().max(0) as u64)
    }

    fn open(&self, scan: GroupScan) -> Result<OpenGroup<'a>> {
        let count = scan.rows.end - scan.rows.start;
        let row_bytes = self.leaf_bytes(&scan).map(|bytes| (bytes / count.max(1)).max(8));
        let step = (self.reading.block_bytes as u64 / row_bytes.fold(0, u64::saturating_add).max(8)).max(1);
        let step = if scan.is_skipped { count.max(1) } else { step };
        let conditions = || self.conditions().filter(|_| scan.may_prune);
        let indexed =
            conditions().filter_map(|(condition, field)| Some((condition, self.facts(scan.number, field)?)));
        let dropped: Arc<[bool]> = match scan.is_skipped {
            true => [true].into(),
            false => dropped_slices(&self.parquet.file, indexed, count, step).into(),
        };
        let filter = |&field: &usize| {
            let own = conditions().filter_map(|(condition, tested)| (tested == field).then_some(condition));
            DictionaryFilter::new(own.collect(), count as usize)
        };
        let filters = scan.fields.iter().filter(|_| scan.may_prune).map(filter).collect();
        let bands = self.decode_bands(&scan, step, &dropped)?;
        let banded: BTreeSet<usize> = bands.iter().flat_map(|band| band.fields.iter().copied()).collect();
        let open = |field: &usize| match banded.contains(field) {
            true => Ok(Vec::new()),
            false => self.leaves(&scan, *field, step, &dropped),
        };
        let leaves = scan.fields.iter().map(open).collect::<Result<_>>()?;
        Ok(OpenGroup { scan, step, leaves, bands, dropped, filters })
    }

    fn leaves(
        &self,
        scan: &GroupScan,
        field: usize,
        step: u64,
        dropped: &Arc<[bool]>,
    ) -> Result<Vec<Arc<Leaf>>> {
        let (metadata, node) = (self.parquet.metadata.row_group(scan.number), &self.fields[field].node);
        let format = match *node {
            Node::Leaf { index, kind, .. } => {
                ValueFormat::of(metadata.column(index), kind, self.reading.max_record_bytes())
            }
            _ => None,
        };
        let leaves = node
            .leaves()
            .map(|leaf| Leaf::open(&self.parquet.file, metadata, leaf, step, dropped.clone(), format));
        leaves
            .map(|leaf| leaf.map(Arc::new))
            .collect::<Result<Vec<_>, _>>()
            .map_err(|cause| self.error(field, scan.rows.start, DecodeError::Damage(cause)))
    }

    /// Decodes ahead the fields whose pages do not fit beside the others'. A band that is damaged, or cannot be kept, is
    /// left to the blocks.
    fn decode_bands(&self, scan: &GroupScan, step: u64, dropped: &Arc<[bool]>) -> Result<Vec<Band>> {
        let (metadata, memory) = (self.parquet.metadata.row_group(scan.number), self.reading.memory);
        let held = |leaf| (metadata.column(leaf).uncompressed_size().max(0) as u64).min(COLUMN_BYTES);
        let fields =
            scan.fields.iter().map(|&field| (field, self.fields[field].node.leaves().map(held).sum::<u64>()));
        let (spool, longest) = (Spool::new(memory), self.reading.max_record_bytes());
        let decode = |fields: Vec<usize>| -> Result<Option<Band>> {
            let leaves = fields.iter().map(|&field| self.leaves(scan, field, step, dropped));
            let (leaves, mut band) = (leaves.collect::<Result<Vec<_>>>()?, Band::new(fields));
            let slices = scan.rows.clone().step_by(step as usize).enumerate();
            for (slice, first) in slices.filter(|&(slice, _)| dropped.get(slice) != Some(&true)) {
                self.reading.cancellation.check()?;
                let count = step.min(scan.rows.end - first) as usize;
                let column = |(&field, leaves): (&usize, &Vec<Arc<Leaf>>)| {
                    let decoded = leaves.iter().map(|leaf| leaf.slice(slice as u64, count).ok());
                    let column =
                        self.fields[field].node.column(decoded.collect::<Option<_>>()?, count, None, longest);
                    column.ok().map(Arc::new)
                };
                let Some(columns) = band.fields.iter().zip(&leaves).map(column).collect::<Option<Vec<_>>>()
                else {
                    return Ok(None);
                };
                if !band.keep(slice, columns, &spool, memory)? {
                    return Ok(None);
                }
            }
            Ok(Some(band))
        };
        bands::divide(fields, memory).into_iter().filter_map(|fields| decode(fields).transpose()).collect()
    }

    fn blocks(self: Arc<Self>, group: Arc<OpenGroup<'a>>, ahead: Arc<ReadAhead>) -> Reader<'a> {
        Box::new(group.scan.rows.clone().step_by(group.step as usize).enumerate().map(
            move |(slice, first)| {
                let rows = first..group.scan.rows.end.min(first.saturating_add(group.step));
                self.note_progress(&rows);
                let (file, group, ahead) = (self.clone(), group.clone(), ahead.clone());
                Ok(Box::new(move || {
                    ahead.help();
                    file.records(group, slice as u64, rows)
                }) as Block<'a>)
            },
        ))
    }

    fn note_progress(&self, rows: &Range<u64>) {
        let bytes =
            |row| (u128::from(self.parquet.file.len()) * u128::from(row) / u128::from(self.total)) as u64;
        self.reading.watch.bytes.add(bytes(rows.end) - bytes(rows.start));
    }

    fn records(
        self: Arc<Self>,
        group: Arc<OpenGroup<'a>>,
        slice: u64,
        rows: Range<u64>,
    ) -> Result<Records<'a>> {
        let (count, source) = ((rows.end - rows.start) as usize, self.reading.source);
        let is_dropped = group.dropped.get(slice as usize) == Some(&true);
        let fields = if is_dropped { &[] } else { &group.scan.fields[..] };
        let slices = |leaves: &Vec<Arc<Leaf>>| leaves.iter().map(|leaf| leaf.slice(slice, count)).collect();
        let decoded: Vec<Result<Vec<Decoded>, String>> =
            group.leaves[..fields.len()].iter().map(slices).collect();
        let mut kept = is_dropped.then(Vec::new);
        for (filter, decoded) in group.filters.iter().zip(&decoded) {
            if let Ok([Decoded::Coded(values)]) = decoded.as_deref() {
                filter.apply(values, &mut kept);
            }
        }
        let mut read: Vec<(Name, Arc<Column>)> = Vec::new();
        let mut banded = BTreeMap::new();
        for band in &group.bands {
            banded.extend(band.read(slice as usize)?);
        }
        for (&field, slices) in fields.iter().zip(decoded) {
            if let Some(all) = banded.remove(&field) {
                let column = kept.as_ref().map_or_else(|| all.clone(), |kept| Arc::new(all.take(kept)));
                read.push((self.layout.names[field].clone(), column));
                continue;
            }
            let column = slices.map_err(DecodeError::Damage).and_then(|slices| {
                self.fields[field].node.column(
                    slices,
                    count,
                    kept.as_deref(),
                    self.reading.max_record_bytes(),
                )
            });
            let column = column.map_err(|flaw| self.error(field, rows.start, flaw))?;
            read.push((self.layout.names[field].clone(), Arc::new(column)));
        }
        let slices = kept.is_none().then(|| self.slices_to_convert(fields, &read, count)).flatten();
        let Some(slices) = slices else { return Ok(self.bind(fields, read, rows, kept)) };
        let rest: Rest<'a> = Box::new(move |take| {
            for slice in slices {
                let own = Vec::from_iter(slice.clone());
                let part = read.iter().map(|(name, column)| (name.clone(), Arc::new(column.take(&own))));
                let rows = rows.start + u64::from(slice.start)..rows.start + u64::from(slice.end);
                if !take(
                    self.bind(&group.scan.fields, part.collect(), rows, None),
                    slice.end as usize == count,
                )? {
                    break;
                }
            }
            Ok(())
        });
        Ok(Records::in_parts(source, rest))
    }

    /// Converting gives each row a copy of what it shares with others, such as an entry of a dictionary. This cuts the
    /// `len` rows that have been `read` of `fields`, if those copies would be too large.
    fn slices_to_convert(
        &self,
        fields: &[usize],
        read: &[(Name, Arc<Column>)],
        len: usize,
    ) -> Option<Vec<Range<u32>>> {
        let copied = |(column, field): (&SourceColumn, &Option<usize>)| {
            let values = &read[fields.binary_search(field.as_ref()?).ok()?].1;
            (matches!(values.data, Data::String(_) | Data::Mixed(_)) && !is_converted(column, values))
                .then(|| values.clone())
        };
        let columns = self.reading.source.columns.iter().zip(&self.layout.bound).filter_map(copied).collect();
        Batch { columns, carried: Carried::default(), origins: unknown_origins(len) }
            .slices(self.reading.memory.part_bytes())
    }

    /// The records of `rows`, or of those `kept` among them, whose `fields` have been `read`.
    fn bind(
        &self,
        fields: &[usize],
        read: Vec<(Name, Arc<Column>)>,
        rows: Range<u64>,
        kept: Option<Vec<u32>>,
    ) -> Records<'a> {
        let (count, source) = ((rows.end - rows.start) as usize, self.reading.source);
        let len = kept.as_ref().map_or(count, Vec::len);
        let of = |field: &usize| fields.binary_search(field).ok().map(|at| &read[at]);
        let nulls = Arc::new(Column::constant(Value::Null, len));
        let raw = |(column, field): (_, &Option<usize>)| match field.as_ref().map(of) {
            None => absent_column(column, len),
            Some(None) => RawColumn { converted: Some(nulls.clone()), ..RawColumn::default() },
            Some(Some((_, values))) => raw(column, values),
        };
        Records {
            len,
            buffer: Buffer::new(String::new()),
            columns: source.columns.iter().zip(&self.layout.bound).map(raw).collect(),
            carried: Carried::Columns(self.layout.carried.iter().filter_map(of).cloned().collect()),
            malformed: Vec::new(),
            skipped: (count - len) as u64,
            found: Found { offsets: kept.clone(), ..Found::default() },
            as_read: Box::new(move |row| AsRead {
                line: rows.start + kept.as_ref().map_or(row as u64, |kept| kept[row].into()) + 1,
                fields: read.iter().map(|(name, column)| (name.clone(), column.value(row))).collect(),
            }),
            stop: None,
            rest: None,
        }
    }

    /// `before` counts the rows before the slice.
    fn error(&self, field: usize, before: u64, flaw: DecodeError) -> RunError {
        let name = excerpt(&self.fields[field].name);
        match flaw {
            DecodeError::Damage(cause) => self.reading.stop(
                before + 1,
                format_args!("the column `{name}` cannot be decoded from here on: {cause}"),
            ),
            DecodeError::TooLong { at } => self.reading.record_too_long(before + at as u64 + 1),
            DecodeError::Unreadable { at, what } => self
                .reading
                .stop(before + at as u64 + 1, format_args!("the column `{name}` holds {what}"))
                .help("to pass over the column, leave it out of the `schema` and set `on_unmapped: drop`"),
        }
    }
}

/// The values that a column takes, if a job declares it an integer of fewer than 64 bits.
fn narrow_range(conversion: &Conversion) -> Option<RangeInclusive<i64>> {
    let declared = conversion.dialect.as_ref()?.ty;
    matches!(declared, Type::NarrowInt(_)).then(|| declared.int_range())
}

/// Values that already are what `column` declares skip conversion.
fn raw(column: &SourceColumn, values: &Arc<Column>) -> RawColumn {
    if is_converted(column, values) {
        return RawColumn { converted: Some(values.clone()), ..RawColumn::default() };
    }
    let mut raw = RawColumn::default();
    for row in 0..values.len() {
        raw.push_other(match values.value(row) {
            Value::Null => Input::Null,
            Value::String(text) => Input::Text(text.to_string()),
            other => Input::Value(other),
        });
    }
    raw
}

fn is_converted(column: &SourceColumn, values: &Column) -> bool {
    has_type(values, &column.conversion) && passes_through(column, has_nulls(values))
}

fn has_nulls(values: &Column) -> bool {
    match &values.data {
        Data::Mixed(values) => (0..values.len()).any(|row| values.is_null(row)),
        _ => values.nulls.is_some(),
    }
}

/// Whether `conversion` would leave every value that is not null as it is.
fn has_type(values: &Column, conversion: &Conversion) -> bool {
    match (&values.data, conversion.ty) {
        // A job declares the types of the members too.
        (Data::Mixed(_), _) if conversion.dialect.is_some() => false,
        (Data::Mixed(values), ty) => match values.parts() {
            Some((Parts::Arrays { elements, .. }, _)) if conversion.has_elements() => {
                let element = conversion.of_elements();
                element.null_values.is_empty()
                    && has_type(elements, &element)
                    && (element.nullable || !has_nulls(elements))
            }
            Some((Parts::Arrays { .. }, _)) => ty == Type::ARRAY || ty == Type::Any,
            Some((Parts::Maps { .. }, _)) => ty == Type::MAP || ty == Type::Any,
            None => false,
        },
        (Data::Decimal(Decimals::Scaled { scale, mantissas }), Type::Decimal(_)) => {
            let largest =
                || mantissas.iter().fold(0, |most: u64, mantissa| most.max(mantissa.unsigned_abs()));
            conversion.scale.is_none_or(|declared| declared == *scale)
                && conversion
                    .precision
                    .is_none_or(|precision| Decimal::from(largest()).fits_precision(precision))
        }
        (Data::Decimal(decimals), Type::Decimal(_)) => decimals.iter().all(|decimal| {
            conversion.scale.is_none_or(|scale| scale == decimal.scale())
                && conversion.precision.is_none_or(|precision| decimal.fits_precision(precision))
        }),
        (Data::Int(ints), Type::Int) => {
            narrow_range(conversion).is_none_or(|range| ints.iter().all(|int| range.contains(int)))
        }
        (Data::Bool(_), Type::Bool)
        | (Data::Float(_), Type::Float)
        | (Data::Date(_), Type::Date)
        | (Data::DateTime(_), Type::DateTime)
        | (Data::Timestamp(_), Type::Timestamp)
        | (Data::Time(_), Type::Time)
        | (Data::String(_), Type::String) => true,
        _ => false,
    }
}
