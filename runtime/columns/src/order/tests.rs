//! Keys and sorts against a plain comparison that shares no code with them.

use clinker_plan::{Slot, Value};
use clinker_semantics::order::{compare, write_key};
use fastrand::Rng;
use std::cmp::Ordering;

use super::*;
use crate::memory::Memory;
use crate::memory::tests::{Record, any_batch, any_value, records, value_of};

/// A number's class (negative, zero, positive, NaN) and the digits of its size, every one of them.
fn exact(value: &Value) -> (i8, String) {
    let text = match value {
        Value::Float(value) if value.is_nan() => return (2, String::new()),
        Value::Float(value) if value.is_infinite() => return (value.signum() as i8, "infinite".into()),
        Value::Float(value) => format!("{value:.1100}"),
        _ => value.to_string(),
    };
    let digits = text.trim_start_matches('-');
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let sign = if text.starts_with('-') { -1 } else { 1 };
    (if whole.len() + fraction.len() == 0 { 0 } else { sign }, format!("{:04}{whole}{fraction}", whole.len()))
}

fn model(a: &Value, b: &Value) -> Ordering {
    let rank = |value: &Value| match value {
        Value::Null => 0,
        Value::Bool(_) => 1,
        Value::Int(_) | Value::Float(_) | Value::Decimal(_) | Value::Numeral(_) => 2,
        Value::String(_) => 3,
        Value::Bytes(_) => 4,
        Value::Date(_) => 5,
        Value::Time(_) => 6,
        Value::DateTime(_) => 7,
        Value::Timestamp(_) => 8,
        Value::Array(_) => 9,
        Value::Map(_) => 10,
    };
    match (a, b) {
        _ if rank(a) != rank(b) || a.is_null() => rank(a).cmp(&rank(b)),
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::String(a), Value::String(b)) => a.chars().cmp(b.chars()),
        (Value::Date(a), Value::Date(b)) => a.cmp(b),
        (Value::Timestamp(a), Value::Timestamp(b)) => a.cmp(b),
        (Value::Time(a), Value::Time(b)) => a.cmp(b),
        (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
        (Value::DateTime(a), Value::DateTime(b)) => {
            let [a, b] = [a, b].map(|at| {
                i128::from(at.and_utc().timestamp()) * 1_000_000_000
                    + i128::from(at.and_utc().timestamp_subsec_nanos())
            });
            a.cmp(&b)
        }
        (Value::Array(a), Value::Array(b)) => a
            .iter()
            .zip(b.iter())
            .fold(Ordering::Equal, |order, (a, b)| order.then(model(a, b)))
            .then(a.len().cmp(&b.len())),
        (Value::Map(a), Value::Map(b)) => {
            let [a, b] = [a, b].map(|map| {
                let sorted = (**map).clone().sorted_by(|a, _, b, _| a.cmp(b));
                Value::from(
                    sorted.map(|(name, value)| vec![name.into(), value].into()).collect::<Vec<Value>>(),
                )
            });
            model(&a, &b)
        }
        _ => {
            let ((class, a), (other_class, b)) = (exact(a), exact(b));
            class.cmp(&other_class).then(if class < 0 { b.cmp(&a) } else { a.cmp(&b) })
        }
    }
}

fn model_rows(keys: &[SortKey], a: &Record, b: &Record) -> Ordering {
    keys.iter().fold(Ordering::Equal, |order, key| {
        let (a, b) = (&a.0[key.slot.index()], &b.0[key.slot.index()]);
        let reversed =
            if a.is_null() || b.is_null() { key.nulls != NullOrder::First } else { key.descending };
        order.then_with(|| if reversed { model(b, a) } else { model(a, b) })
    })
}

fn key(value: &Value) -> Vec<u8> {
    let mut key = Vec::new();
    write_key(value.into(), &mut key);
    key
}

#[test]
fn keys_and_compare_agree_with_exact_comparison() {
    let mut rng = Rng::with_seed(1);
    let mut values: Vec<Value> = (0..3000).map(|_| any_value(&mut rng)).collect();
    values.extend((0..6000).map(|_| value_of(rng.u8(1..4), &mut rng)));
    // Both orders are transitive, so agreement on neighbours is agreement on all pairs.
    values.sort_by_cached_key(key);
    for [a, b] in values.array_windows() {
        let expected = model(a, b);
        assert_eq!(key(a).cmp(&key(b)), expected, "{a:?} and {b:?}");
        assert_eq!(compare(a.into(), b.into()), expected, "{a:?} and {b:?}");
        assert_eq!(compare(b.into(), a.into()), expected.reverse(), "{b:?} and {a:?}");
        assert!(expected.is_eq() || !key(b).starts_with(&key(a)), "{a:?} is a prefix of {b:?}");
    }
}

#[test]
fn numbers_compare_without_rounding() {
    let decimal = |text: &str| Value::Decimal(text.parse().unwrap());
    let ascending: [&[Value]; 8] = [
        &[f64::NEG_INFINITY.into()],
        &[0.into(), (-0.0).into(), decimal("-0.00")],
        &[decimal("0.1")],
        &[0.1.into()],
        &[1.into(), 1.0.into(), decimal("1.00")],
        &[9007199254740992.0.into()],
        &[9007199254740993.into()],
        &[f64::NAN.into(), (-f64::NAN).into()],
    ];
    assert!(ascending.iter().all(|equal| equal.iter().all(|value| key(value) == key(&equal[0]))));
    assert!(ascending.is_sorted_by(|a, b| key(&a[0]) < key(&b[0])));
}

#[test]
fn every_form_of_column_gives_the_plain_key() {
    let mut rng = Rng::with_seed(2);
    let keys = [SortKey { slot: Slot(0), descending: false, nulls: NullOrder::First }];
    for batch in (0..1000).map(|_| any_batch(&mut rng)) {
        let encoder = KeyEncoder::new(&keys, &batch);
        for row in (0..batch.len()).filter(|&row| !batch.columns[0].is_null(row)) {
            let (value, mut actual) = (batch.columns[0].value(row), Vec::new());
            encoder.write(row, &mut actual);
            assert_eq!(actual, key(&value), "{value:?}");
        }
    }
}

#[test]
fn batches_sort_stably_whether_resident_or_spilled() {
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let batches: Vec<Batch> = (0..[1, 3, 60][seed as usize % 3]).map(|_| any_batch(&mut rng)).collect();
        let nulls = [NullOrder::First, NullOrder::Last];
        let keys: Vec<SortKey> = (0..rng.u32(0..3))
            .map(|slot| SortKey {
                slot: Slot(slot),
                descending: rng.bool(),
                nulls: rng.choice(nulls).unwrap(),
            })
            .collect();
        let mut expected: Vec<Record> = batches.iter().flat_map(records).collect();
        expected.sort_by(|a, b| model_rows(&keys, a, b));
        for limit in [1, 1 << 30] {
            let sorter = BatchSorter::new(&Memory::new(limit, None, 3), &keys);
            for (block, batch) in batches.iter().enumerate().rev() {
                sorter.push(block % 3, block as u64, batch).unwrap();
            }
            let sorted = sorter.finish().unwrap().flat_map(|chunk| chunk.unwrap().load().unwrap());
            assert!(sorted.flat_map(|batch| records(&batch)).eq(expected.iter().cloned()), "seed {seed}");
        }
    }
}

#[test]
fn a_row_is_dropped_if_any_dropping_key_is_null() {
    let mut rng = Rng::with_seed(3);
    let key = |(nulls, slot)| SortKey { slot: Slot(slot), descending: false, nulls };
    let keys = [(NullOrder::Drop, 0), (NullOrder::Last, 1), (NullOrder::Drop, 2)].map(key);
    for batch in (0..100).map(|_| any_batch(&mut rng)) {
        let mut expected = records(&batch);
        expected.retain(|(values, ..)| !values[0].is_null() && !values[2].is_null());
        let kept = undropped_rows(&keys, &batch).map_or(batch.clone(), |rows| batch.take(&rows));
        assert_eq!(records(&kept), expected);
    }
}
