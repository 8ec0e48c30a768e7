//! The budget's arithmetic, spill files, and what spools give back. Also the random data of other tests.

use std::io;
use std::path::Path;
use std::sync::Arc;

use chrono::{DateTime, NaiveDate};
use clinker_plan::{Decimal, Map, Type, Value};
use fastrand::Rng;

use super::*;
use crate::batch::{Batch, Carried, Column, Data, Fields, FileId, RowOrigin, RowOrigins};
use crate::error::Status;

pub const KINDS: u8 = 12;

/// A value of one of [`KINDS`] types, which often ties with another, or nearly does.
pub fn value_of(kind: u8, rng: &mut Rng) -> Value {
    let sign = if rng.bool() { 1 } else { -1 };
    let small = rng.i64(-30..30);
    let power = sign * ((1i128 << rng.u32(0..127)) + rng.i128(-1..2));
    match (kind, rng.u8(0..5)) {
        (0, _) => rng.bool().into(),
        (1, 0) => (rng.i64(..) >> rng.u32(0..64)).into(),
        (1, 1) => (power.clamp(i64::MIN.into(), i64::MAX.into()) as i64).into(),
        (1, _) => (small / 10).into(),
        (2, 0) => f64::from_bits(rng.u64(..)).into(),
        (2, 1) => (power as f64 / 2f64.powi(rng.choice([0, 0, 28, 29, 60, 120]).unwrap())).into(),
        (2, 2) => {
            let edges = [0.0, f64::NAN, f64::INFINITY, f64::MAX, 5e-324, 1e-28, 1e-29, 2f64.powi(96)];
            (rng.choice(edges).unwrap() * sign as f64).into()
        }
        (2, _) => (small as f64 / rng.choice([10.0, 4.0]).unwrap()).into(),
        (3, 0) => {
            Decimal::from_i128_with_scale(sign * (rng.i128(0..1 << 126) >> rng.u32(0..126)), rng.u32(0..39))
                .into()
        }
        (3, 1) => {
            Decimal::from_i128_with_scale(power, rng.choice([0, 0, 14, 15, 28, 29, 38]).unwrap()).into()
        }
        // What a float can equal, with more than 28 places.
        (3, 3) => Decimal::from_i128_with_scale(5i128.pow(29) * i128::from(small), 29).into(),
        (3, 2) => Decimal::from_f64_retain(small as f64 / 10.0).unwrap().into(),
        (3, _) => {
            let zeros = rng.u32(0..17);
            Decimal::new(small * 10i64.pow(zeros), zeros + 1).into()
        }
        (4, _) => {
            let stem = "x".repeat(rng.choice([0, 0, 7, 30, 300]).unwrap());
            let tail =
                (0..rng.usize(0..3)).map(|_| rng.choice(['\0', '\u{1}', 'Z', 'a', 'é', char::MAX]).unwrap());
            stem.chars().chain(tail).collect::<String>().into()
        }
        (5, _) => {
            let year = rng.choice([NaiveDate::MIN, NaiveDate::MAX]).unwrap();
            let near = NaiveDate::from_yo_opt(rng.choice([-1, 0, 2024, 10000]).unwrap(), rng.u32(1..366));
            if small == 0 { year.into() } else { near.into() }
        }
        (6, 0) => DateTime::from_timestamp(rng.i64(-1 << 42..1 << 42), 0).unwrap().naive_utc().into(),
        (6, _) => {
            let (second, leap) = rng.choice([(59, 0), (59, 1_000_000_000), (60, 0), (61, 0)]).unwrap();
            DateTime::from_timestamp(second, leap + rng.u32(0..2)).unwrap().naive_utc().into()
        }
        (7, _) => (0..rng.usize(0..3)).map(|_| any_value(rng)).collect::<Vec<_>>().into(),
        (9, _) => {
            let nanos =
                (i128::from(rng.i64(-60_000_000_000..250_000_000_000)) * 1_000_000_000) >> rng.u32(0..70);
            clinker_plan::Timestamp::from_epoch_nanos(nanos).into()
        }
        (10, _) => {
            let (second, nanos) =
                (rng.u32(0..86_400) >> rng.u32(0..17), rng.choice([0, 1, 999_999_999]).unwrap());
            chrono::NaiveTime::from_num_seconds_from_midnight_opt(second, nanos).into()
        }
        (11, _) => {
            Value::Bytes((0..rng.usize(0..4)).map(|_| rng.choice([0, 1, 128, 255]).unwrap()).collect())
        }
        _ => {
            let entries =
                (0..rng.usize(0..3)).map(|_| (rng.choice(["", "a", "b"]).unwrap().into(), any_value(rng)));
            entries.collect::<Map>().into()
        }
    }
}

pub fn any_value(rng: &mut Rng) -> Value {
    if rng.u8(0..10) == 0 { Value::Null } else { value_of(rng.u8(0..KINDS), rng) }
}

/// A column in any of the forms that a column can have.
pub fn any_column(rows: usize, rng: &mut Rng) -> Column {
    let kind = rng.u8(0..KINDS + 2);
    if kind >= KINDS {
        return if rng.bool() {
            Column::constant(any_value(rng), rows)
        } else {
            (0..rows).map(|_| any_value(rng)).collect()
        };
    }
    let values: Vec<Value> =
        (0..rows).map(|_| if rng.u8(0..9) == 0 { Value::Null } else { value_of(kind, rng) }).collect();
    let ty = value_of(kind, rng).ty();
    if matches!(ty, Type::Int | Type::Decimal(_) | Type::Date) && rng.bool() {
        let data = Data::Printed(ty, values.iter().map(Value::to_string).collect());
        return Column { data, nulls: Some(values.iter().map(Value::is_null).collect()) };
    }
    values.into_iter().collect()
}

/// Three known columns, and carried fields and origins in any of their forms.
pub fn any_batch(rng: &mut Rng) -> Batch {
    let len = rng.usize(1..40);
    let first = RowOrigin::new(FileId(rng.u32(..)), rng.u64(1..1 << 40));
    let name = |rng: &mut Rng| rng.choice(["p", "q"]).unwrap().into();
    let carried = match rng.u8(0..3) {
        0 => Carried::default(),
        1 => Carried::Columns(vec![(name(rng), any_column(len, rng).into())]),
        _ => Carried::Rows((0..len).map(|_| Arc::new(vec![(name(rng), any_value(rng))])).collect()),
    };
    let columns = (0..3).map(|_| any_column(len, rng).into()).collect();
    let batch = Batch { columns, carried, origins: RowOrigins::Run { first, len } };
    match rng.u8(0..3) {
        0 => batch,
        1 => batch.take(&(0..rng.usize(1..80)).map(|_| rng.u32(0..len as u32)).collect::<Vec<_>>()),
        _ => Batch { origins: batch.origins.iter().collect(), ..batch },
    }
}

pub type Record = (Vec<Value>, Fields, RowOrigin);

pub fn records(batch: &Batch) -> Vec<Record> {
    let known = |row| batch.columns.iter().map(|column| column.value(row)).collect();
    (0..batch.len()).map(|row| (known(row), batch.carried.fields(row), batch.origins.get(row))).collect()
}

#[test]
fn a_spool_gives_back_its_batches_in_order_at_any_limit() {
    for (limit, spills) in [(1, true), (200_000, true), (1 << 30, false)] {
        let mut rng = Rng::with_seed(limit);
        let memory = Memory::new(limit, None, 2);
        let spool = Spool::new(&memory);
        let mut pushed: Vec<_> = (0..200).map(|_| (rng.u64(0..50), any_batch(&mut rng))).collect();
        pushed.iter().for_each(|(order, batch)| spool.push(*order, batch).unwrap());
        pushed.sort_by_key(|(order, _)| *order);
        let read: Vec<_> = spool.drain().iter().map(|batch| records(&batch.read().unwrap())).collect();
        assert_eq!(read, pushed.iter().map(|(_, batch)| records(batch)).collect::<Vec<_>>());
        assert_eq!((memory.spilled_bytes() > 0, memory.budget().used()), (spills, 0));
    }
}

#[test]
fn a_log_keeps_little_resident_however_high_the_limit() {
    let memory = Memory::new(u64::MAX, None, 1);
    let log = ByteLog::new(&memory);
    (0..10).for_each(|order| log.push(order, &vec![7; 1 << 20]).unwrap());
    assert_eq!((memory.budget().used(), memory.spilled_bytes()), (4 << 20, 6 << 20));
}

#[test]
fn holders_get_equal_shares_which_grow_when_one_leaves() {
    let budget = Budget::new(100);
    let (early, late) = (budget.holder(), budget.holder());
    let mut held = early.try_reserve(50).unwrap();
    assert!(!held.try_grow(1));
    let other = late.try_reserve(50).unwrap();
    assert!(budget.capped_holder(10).try_reserve(1).is_none());
    drop((late, other));
    assert!(held.try_grow(50) && !held.try_grow(1));
    drop(held);
    assert_eq!(budget.used(), 0);
}

fn spilled_frame(folder: &Path) -> Result<Frame> {
    let memory = Memory::new(1, Some(folder.into()), 1);
    memory.store(&memory.budget().holder(), b"some bytes")
}

#[test]
fn a_spill_file_has_no_name_and_damage_to_it_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let frame = spilled_frame(folder.path()).unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    assert_eq!(&*frame.read().unwrap(), b"some bytes");
    let Place::Spilled { extent, .. } = &frame.0 else { panic!("the frame is resident") };
    extent.damage(3);
    assert!(frame.read().unwrap_err().message.contains("is damaged"));
}

#[test]
fn a_missing_or_full_spill_folder_is_named() {
    let parent = tempfile::tempdir().unwrap();
    let missing = spilled_frame(&parent.path().join("absent")).err().unwrap();
    assert!(missing.message.contains("absent`") && missing.status == Status::Io, "{missing}");
    let full = disk::failure("write", Path::new("scratch"), &io::ErrorKind::StorageFull.into());
    assert!(full.message.contains("`scratch` is full") && full.help.unwrap().contains("--spill-dir"));
}
