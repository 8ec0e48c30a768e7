//! Generated rows. Each is drawn from its own number, so blocks are made at once and always alike.

use std::ops::Range;

use chrono::{NaiveDate, NaiveTime};
use clinker_columns::batch::{Buffer, Carried, Column, ColumnBuilder};
use clinker_plan::generate::{Calendar, Clock, GeneratedRows, Generator};
use clinker_plan::{Cell, Decimal, Map, Value};
use clinker_semantics::dialect::text;
use fastrand::Rng;

use crate::document::Found;
use crate::reader::{AsRead, Block, RawColumn, Reader, Reading, Records};

pub fn read<'a>(reading: Reading<'a>, fake: &'a GeneratedRows) -> Reader<'a> {
    let row_bytes: u64 = fake.columns.iter().map(Generator::bytes).sum();
    let (total, step) =
        (fake.rows.saturating_mul(fake.rounds), (reading.block_bytes as u64 / row_bytes.max(1)).max(1));
    Box::new((0..total.div_ceil(step)).map(move |block| {
        let rows = block * step..total.min((block * step).saturating_add(step));
        Ok(Box::new(move || Ok(records(fake, rows))) as Block<'a>)
    }))
}

fn records<'a>(fake: &GeneratedRows, rows: Range<u64>) -> Records<'a> {
    let columns = fake.columns.iter().zip(0..).map(|(generator, index)| {
        let rows = rows.clone().map(|row| row % fake.rows);
        RawColumn {
            converted: Some(column(generator, Rng::with_seed(index).u64(..), rows).into()),
            ..RawColumn::default()
        }
    });
    Records {
        len: (rows.end - rows.start) as usize,
        buffer: Buffer::new(String::new()),
        columns: columns.collect(),
        carried: Carried::default(),
        malformed: Vec::new(),
        skipped: 0,
        found: Found::default(),
        as_read: Box::new(move |row| AsRead { line: rows.start + row as u64 + 1, fields: Vec::new() }),
        stop: None,
        rest: None,
    }
}

fn column(generator: &Generator, seed: u64, rows: impl Iterator<Item = u64>) -> Column {
    let (mut column, mut letters) = (ColumnBuilder::with_capacity(rows.size_hint().0), String::new());
    for row in rows {
        let rng = &mut Rng::with_seed(Rng::with_seed(seed ^ row).u64(..));
        match generator {
            Generator::Listed(values) => column.push((&values[row as usize]).into()),
            Generator::Letters(length) => {
                letters.clear();
                letters.extend((0..*length).map(|_| rng.alphabetic()));
                column.push(Cell::String(&letters));
            }
            _ => column.push((&value(generator, rng)).into()),
        }
    }
    column.finish()
}

fn value(generator: &Generator, rng: &mut Rng) -> Value {
    match generator {
        Generator::Listed(values) | Generator::Pick(values) => pick(values, rng).clone(),
        Generator::Int { min, max } => rng.i64(min..=max).into(),
        Generator::Float { min, max } => {
            // Their difference may overflow.
            let share = rng.f64();
            (min * (1.0 - share) + max * share).clamp(*min, *max).into()
        }
        Generator::Decimal { digits, scale } => {
            Decimal::from_i128_with_scale(rng.i128(0..10_i128.pow(*digits)), *scale).into()
        }
        Generator::Letters(length) => String::from_iter((0..*length).map(|_| rng.alphabetic())).into(),
        Generator::Bytes(length) => Value::Bytes((0..*length).map(|_| rng.u8(..)).collect()),
        Generator::Date(calendar) => date(calendar, rng).into(),
        Generator::Time(clock) => time(clock, rng).into(),
        Generator::Timestamp(calendar, clock) => date(calendar, rng).and_time(time(clock, rng)).into(),
        Generator::Array(size, item) => Vec::from_iter((0..*size).map(|_| value(item, rng))).into(),
        Generator::Map(size, key_type, key, item) => {
            let entry = |_| match (value(key, rng), value(item, rng)) {
                (Value::String(key), item) => (key, item),
                (key @ Value::Bytes(_), item) => (key.to_string().into(), item),
                (key, item) => (text::to_string((&key).into(), key_type).into(), item),
            };
            Map::from_iter((0..*size).map(entry)).into()
        }
        Generator::Row(fields) => {
            Map::from_iter(fields.iter().map(|(name, field)| (name.clone(), value(field, rng)))).into()
        }
    }
}

fn pick<'v, T>(values: &'v [T], rng: &mut Rng) -> &'v T {
    &values[rng.u32(..values.len() as u32) as usize]
}

fn date(Calendar(choices): &Calendar, rng: &mut Rng) -> NaiveDate {
    loop {
        let [year, month, day] = choices.each_ref().map(|values| *pick(values, rng));
        if let Some(date) = NaiveDate::from_ymd_opt(year as i32, month, day) {
            return date;
        }
    }
}

fn time(Clock(choices): &Clock, rng: &mut Rng) -> NaiveTime {
    let [hour, minute, second] = choices.each_ref().map(|values| *pick(values, rng));
    NaiveTime::from_hms_opt(hour, minute, second)
        .expect("a plan has only the hours, minutes and seconds of a day")
}
