//! Which columns are written, under what names, and to how many decimal places.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::{Batch, Carried, Column, Data, Decimals};
use clinker_columns::log::Log;
use clinker_columns::sync::lock;
use clinker_formats::writer::{Encoded, Fault, NamedColumns, Problem};
use clinker_plan::sink::{Incoming, Projection};
use clinker_plan::{Cell, Decimal, Name, Type, Value};
use clinker_semantics::order;
use foldhash::{HashMap, HashSet};

use super::exclusion::without_excluded;

/// Applies a sink's projection to batches, and notes what its warnings need.
pub struct Projector<'p> {
    projection: &'p Projection,
    /// The carried columns that the mapping reads, and whether any written record had each.
    supplied: HashMap<&'p str, AtomicBool>,
    output_names: HashSet<&'p str>,
    /// The carried columns that lost their name to a mapped one.
    displaced: Mutex<BTreeSet<Name>>,
    wrote_any: AtomicBool,
}

/// Carried columns that all the rows of a table have.
pub type CarriedColumns = [(Name, Arc<Column>)];

impl<'p> Projector<'p> {
    pub fn new(projection: &'p Projection) -> Self {
        let supplied = projection.columns.iter().filter_map(|column| match &column.from {
            Incoming::Carried(name) => Some((&**name, AtomicBool::new(false))),
            Incoming::Known(_) => None,
        });
        Self {
            projection,
            supplied: supplied.collect(),
            output_names: projection
                .columns
                .iter()
                .map(|column| &column.name)
                .chain(&projection.in_folders)
                .map(|name| &**name)
                .collect(),
            displaced: Mutex::default(),
            wrote_any: AtomicBool::new(false),
        }
    }

    pub fn uses_carried(&self) -> bool {
        self.projection.carried || !self.supplied.is_empty()
    }

    /// How many columns of a table come before those that are carried through.
    pub fn listed_columns(&self) -> usize {
        self.projection.columns.len()
    }

    /// The written columns of `rows` of `batch` (all of them if none are given), which have `carried`.
    /// A decimal that cannot be given its scale adds to `faults`.
    pub fn table(
        &self,
        batch: &Batch,
        rows: Option<&[u32]>,
        carried: &CarriedColumns,
        faults: &mut Vec<Fault>,
    ) -> NamedColumns {
        let len = rows.map_or(batch.len(), <[u32]>::len);
        let read: HashMap<&str, &Arc<Column>> = carried
            .iter()
            .filter(|(name, _)| self.supplied.contains_key(&**name))
            .map(|(name, column)| (&**name, column))
            .collect();
        let listed = self.projection.columns.iter().map(|output| {
            let column = match (&output.from, rows) {
                (Incoming::Known(slot), None) => batch.column(*slot).clone(),
                (Incoming::Known(slot), Some(rows)) => Arc::new(batch.column(*slot).take(rows)),
                (Incoming::Carried(name), _) => read
                    .get(&**name)
                    .map_or_else(|| Arc::new(Column::constant(Value::Null, len)), |&column| column.clone()),
            };
            (output.name.clone(), without_excluded(&self.projection.excluded, &output.from, column))
        });
        let passing =
            carried.iter().filter(|(name, _)| self.would_pass(name) && !self.output_names.contains(&**name));
        let passing = passing.map(|(name, column)| {
            let from = Incoming::Carried(name.clone());
            (name.clone(), without_excluded(&self.projection.excluded, &from, column.clone()))
        });
        let mut columns: Vec<_> = listed.chain(passing).collect();
        for (name, column) in &mut columns {
            if let Some(&scale) = self.projection.scales.get(name) {
                match rescaled(column, scale) {
                    Ok(scaled) => *column = scaled,
                    Err((row, problem)) => faults.push(Fault { row, column: name.clone(), problem }),
                }
            }
        }
        NamedColumns { columns, len }
    }

    /// Whether a carried column called `name` is written under that name, unless a listed column has it.
    pub fn would_pass(&self, name: &str) -> bool {
        self.projection.carried
            && !self.projection.excluded.iter().any(|exclusion| exclusion.covers(name))
            && !self.supplied.contains_key(name)
    }

    /// Whether an output column that is not carried has the name `name`.
    pub fn is_taken(&self, name: &str) -> bool {
        self.output_names.contains(name)
    }

    /// Notes that records with these carried columns are being written.
    pub fn note_written<'n>(&self, carried: impl IntoIterator<Item = &'n Name>) {
        self.wrote_any.store(true, Relaxed);
        for name in carried {
            if let Some(supplied) = self.supplied.get(&**name) {
                supplied.store(true, Relaxed);
            } else if self.would_pass(name) && self.output_names.contains(&**name) {
                lock(&self.displaced).insert(name.clone());
            }
        }
    }

    /// The carried names to give `note_written` of another projector, so that it has the same warnings. `None` if no
    /// record was written.
    pub fn noted(&self) -> Option<Vec<Name>> {
        let supplied = self.supplied.iter().filter(|(_, supplied)| supplied.load(Relaxed));
        let names = supplied.map(|(&name, _)| name.into()).chain(lock(&self.displaced).clone());
        self.wrote_any.load(Relaxed).then(|| names.collect())
    }

    /// Gives the warnings about the mapping that only the whole run could show.
    pub fn advise(&self, log: Log, sink: &str) {
        for (code, advice) in self.advice() {
            log.warn_with_code(code, format_args!("sink `{sink}`: {advice}"));
        }
    }

    pub fn advice(&self) -> Vec<(&'static str, String)> {
        let list = |names: BTreeSet<&str>| {
            names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
        };
        let missing = self
            .supplied
            .iter()
            .filter(|(_, supplied)| self.wrote_any.load(Relaxed) && !supplied.load(Relaxed));
        let missing = list(missing.map(|(name, _)| *name).collect());
        let displaced = list(lock(&self.displaced).iter().map(|name| &**name).collect());
        let mut advice = Vec::new();
        if !missing.is_empty() {
            let help = "check the spelling against the input, or remove the item";
            advice.push((
                "W365",
                format!(
                    "`mapping` reads {missing}, which no record had, and so wrote only empty values; {help}"
                ),
            ));
        }
        if !displaced.is_empty() {
            let help =
                "rename the mapped column, `exclude` the incoming one, or set `include_unmapped: false`";
            advice.push(("W366", format!("the incoming {displaced} was not written, as `mapping` gives that name to another column; {help}")));
        }
        advice
    }

    /// The values of a split's `group_key`, as they are written.
    pub fn group_column(&self, key: &Incoming, batch: &Batch) -> Arc<Column> {
        let column = match (key, &batch.carried) {
            (Incoming::Known(slot), _) => batch.column(*slot).clone(),
            (Incoming::Carried(name), Carried::Columns(columns)) => find(columns, name)
                .cloned()
                .unwrap_or_else(|| Arc::new(Column::constant(Value::Null, batch.len()))),
            (Incoming::Carried(name), Carried::Rows(rows)) => Arc::new(
                rows.iter().map(|fields| find(fields, name).map_or(Cell::Null, Cell::from)).collect(),
            ),
        };
        let output =
            self.projection.columns.iter().find(|output| output.from == *key).map(|output| &output.name);
        let scale = output.and_then(|name| self.projection.scales.get(name));
        scale.and_then(|&scale| rescaled(&column, scale).ok()).unwrap_or(column)
    }
}

/// For each row, bytes that are equal when the values of `column` are.
pub fn group_keys(column: &Column) -> Encoded {
    let mut keys = Encoded::default();
    for row in 0..column.len() {
        order::write_key(column.cell(row), &mut keys.bytes);
        keys.end_row();
    }
    keys
}

fn find<'a, T>(fields: &'a [(Name, T)], wanted: &Name) -> Option<&'a T> {
    fields.iter().find(|(name, _)| name == wanted).map(|(_, value)| value)
}

/// `column` with exactly `scale` places in each decimal, or the first row that cannot have them.
fn rescaled(column: &Arc<Column>, scale: u32) -> Result<Arc<Column>, (usize, Box<Problem>)> {
    let rows = 0..column.len();
    let data = match &column.data {
        Data::Printed(Type::DECIMAL, texts)
            if rows.clone().all(|row| has_places(texts.bytes(row), scale)) =>
        {
            return Ok(column.clone());
        }
        Data::Decimal(Decimals::Scaled { scale: own, .. }) if *own == scale => return Ok(column.clone()),
        Data::Decimal(_) | Data::Printed(Type::Decimal(_), _) => {
            let scaled = rows.map(|row| match column.cell(row) {
                Cell::Decimal(value) => rescale_decimal(value, scale).map_err(|problem| (row, problem)),
                _ => Ok(Decimal::new(0, scale)),
            });
            Data::Decimal(scaled.collect::<Result<_, _>>()?)
        }
        Data::Constant(value, len) => {
            Data::Constant(rescale_value(value, scale).map_err(|problem| (0, problem))?, *len)
        }
        Data::Mixed(values) => {
            let scaled = rows.map(|row| rescale_value(&values[row], scale).map_err(|problem| (row, problem)));
            Data::Mixed(scaled.collect::<Result<_, _>>()?)
        }
        _ => return Ok(column.clone()),
    };
    Ok(Arc::new(Column { data, nulls: column.nulls.clone() }))
}

/// Whether the text of a decimal has `scale` places, or is a null's.
fn has_places(text: &[u8], scale: u32) -> bool {
    text.is_empty() || text.iter().rev().position(|&byte| byte == b'.').unwrap_or(0) == scale as usize
}

fn rescale_value(value: &Value, scale: u32) -> Result<Value, Box<Problem>> {
    let rescale_scalar = |value: &Value| match value {
        Value::Decimal(value) => rescale_decimal(*value, scale).map(Value::from),
        _ => Ok(value.clone()),
    };
    match value {
        Value::Array(items) => {
            items.iter().map(rescale_scalar).collect::<Result<Vec<_>, _>>().map(Value::from)
        }
        _ => rescale_scalar(value),
    }
}

fn rescale_decimal(value: Decimal, scale: u32) -> Result<Decimal, Box<Problem>> {
    value.with_scale(scale).ok_or_else(|| {
        let cause = format!("{value} with {scale} places has more digits than the 38 that a decimal holds");
        Problem::new(cause, "lower the column's `scale` in the sink's `schema`")
    })
}
