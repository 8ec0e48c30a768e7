//! Random values, rich in edge cases, and the forms that a column of them can take.

use clinker_columns::batch::{Column, Data};
use clinker_plan::{Decimal, Map, Timestamp, Type, Value};
use fastrand::Rng;

/// The input's columns.
pub const TYPES: [Type; 13] = [
    Type::Bool,
    Type::Int,
    Type::Float,
    Type::DECIMAL,
    Type::String,
    Type::Date,
    Type::DateTime,
    Type::Timestamp,
    Type::Time,
    Type::Bytes,
    Type::ARRAY,
    Type::MAP,
    Type::Any,
];

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub fn value(rng: &mut Rng, ty: Type) -> Value {
    const TEXTS: [&str; 20] = [
        "",
        "a",
        "b",
        "ab",
        "Ab c",
        " a\u{a0}",
        "straße",
        "ΟΔΟΣ",
        "7",
        "-2.50",
        "yes",
        "a.b",
        "a[0]",
        "(a|b)+",
        "(",
        "%d %b",
        "2031-04-09",
        "sixteen bytes ab",
        "sixteen bytes ab and more",
        "in/a.csv",
    ];
    const DECIMALS: [&str; 10] = [
        "0",
        "0.00",
        "1",
        "2.50",
        "-2.5",
        "7.125",
        "42949672.95",
        "0.000000000000003",
        "79228162514264337593543950335",
        "-12345678901234567890.123456789012345678",
    ];
    match ty {
        Type::Null => Value::Null,
        Type::Bool => rng.bool().into(),
        Type::Int if rng.u8(..20) == 0 => pick(rng, &[i64::MIN, i64::MAX, (1 << 53) + 1]).into(),
        Type::Int => rng.i64(-2..8).into(),
        Type::Float => {
            pick(rng, &[0.0, -0.0, 1.0, 2.5, -2.5, 0.1, 7.0, 1e300, f64::NAN, f64::INFINITY]).into()
        }
        Type::Decimal(_) => pick(rng, &DECIMALS).parse::<Decimal>().unwrap().into(),
        Type::String => pick(rng, &TEXTS).into(),
        Type::Date => Value::Date(pick(rng, &["2031-04-09", "2031-01-31", "2032-02-29"]).parse().unwrap()),
        Type::DateTime => {
            Value::DateTime(pick(rng, &["2031-04-09T00:00:00", "1999-12-31T23:59:59.25"]).parse().unwrap())
        }
        Type::Timestamp => Timestamp::from_epoch_nanos(pick(rng, &[0, -1, 1_933_488_300_250_000_000])).into(),
        Type::Time => Value::Time(pick(rng, &["00:00:00", "08:05:00", "23:59:59.25"]).parse().unwrap()),
        Type::Bytes => pick::<&[u8]>(rng, &[b"", b"a", b"ab", b"\0\xff"]).into(),
        Type::Array(_) => {
            let ty = pick(rng, &[Type::Int, Type::String, Type::Any]);
            (0..rng.usize(..4)).map(|_| value(rng, ty)).collect::<Vec<_>>().into()
        }
        Type::Map(..) => {
            let keys = ["a", "b", "ab"].into_iter().skip(rng.usize(..4));
            keys.map(|key| (key.into(), value(rng, Type::Any))).collect::<Map>().into()
        }
        _ => {
            let ty = pick(rng, &TYPES[..TYPES.len() - 1]);
            if rng.u8(..8) == 0 { Value::Null } else { value(rng, ty) }
        }
    }
}

pub fn records(rng: &mut Rng, count: usize) -> Vec<Vec<Value>> {
    let nullable = TYPES.map(|_| rng.bool());
    let mut records: Vec<Vec<Value>> = Vec::new();
    for _ in 0..count {
        let cell = |(ty, nullable)| if nullable && rng.u8(..4) == 0 { Value::Null } else { value(rng, ty) };
        let fresh = TYPES.into_iter().zip(nullable).map(cell).collect();
        records.push(if records.is_empty() || rng.u8(..8) > 0 { fresh } else { pick(rng, &records) });
    }
    records
}

pub fn column(values: Vec<Value>, rng: &mut Rng) -> Column {
    let typed: Column = values.iter().cloned().collect();
    match (rng.u8(..6), &typed.data) {
        (0, _) => Data::Mixed(values.into()).into(),
        (1, Data::Int(_) | Data::Decimal(_) | Data::Date(_)) => {
            let ty = values.iter().find(|value| !value.is_null()).unwrap().ty();
            Column { data: Data::Printed(ty, values.iter().map(Value::to_string).collect()), ..typed }
        }
        _ if values.iter().all(|value| *value == values[0]) => {
            Column::constant(values[0].clone(), values.len())
        }
        _ => typed,
    }
}
