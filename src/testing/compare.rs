//! Holds what a run has given against what its test expects.

use std::collections::VecDeque;

use clinker_columns::batch::Fields;
use clinker_compiler::testing::{Expectation, Test};
use clinker_plan::conversion::Conversion;
use clinker_plan::{Name, Value};
use clinker_semantics::convert::Convert;
use clinker_semantics::scalar::operators::equal;

use super::run::Outcome;
use crate::RunError;
use crate::preview::cell;

/// Two floats agree if they differ by no more than this share of the larger.
const TOLERANCE: f64 = 1e-9;
/// What stands for a node in a difference of the failed records.
pub const DEAD_LETTERS: &str = "dead_letters";

/// One way in which a run is not what its test expects.
pub enum Difference {
    /// `row` counts from 1.
    Cell { node: String, row: usize, column: Name, expected: Value, actual: Value },
    /// An expected row has no partner.
    Missing { node: String, row: Fields },
    /// A row that came has no partner.
    Extra { node: String, row: Fields },
    /// The run has not ended as `fails` says, which is a code, true or false.
    Run { expected: Value, error: Option<RunError> },
}

pub fn differences(test: &Test, outcome: &Outcome) -> Vec<Difference> {
    let error = outcome.rows.as_ref().err();
    let ends_as_expected = match &test.fails {
        Value::Bool(fails) => *fails == error.is_some(),
        code => error.and_then(|error| error.code) == code.as_str(),
    };
    if !ends_as_expected {
        return vec![Difference::Run { expected: test.fails.clone(), error: error.cloned() }];
    }
    let expectations = test.expect.iter().zip(outcome.rows.iter().flatten());
    let mut found: Vec<_> = expectations.flat_map(|(expectation, rows)| of_rows(expectation, rows)).collect();
    if error.is_none() || test.dead_letters.is_some() {
        found.extend(unpaired(
            DEAD_LETTERS,
            test.dead_letters.as_deref().unwrap_or_default(),
            &outcome.dead_letters,
        ));
    }
    found
}

pub fn of_rows(expectation: &Expectation, actual: &[Fields]) -> Vec<Difference> {
    let rows = expectation
        .rows
        .iter()
        .map(|row| row.iter().map(|cell| (cell.column.clone(), cell.value.clone())).collect());
    let (node, expected): (_, Vec<Fields>) = (&expectation.name, rows.collect());
    if !expectation.is_ordered {
        return unpaired(node, &expected, actual);
    }
    let mut found = Vec::new();
    for (row, (expected, actual)) in (1..).zip(expected.iter().zip(actual)) {
        for (column, expected) in
            expected.iter().filter(|(column, value)| !agrees(value, cell(actual, column)))
        {
            let (column, expected, actual) = (column.clone(), expected.clone(), cell(actual, column).clone());
            found.push(Difference::Cell { node: node.clone(), row, column, expected, actual });
        }
    }
    found.extend(
        expected
            .iter()
            .skip(actual.len())
            .map(|row| Difference::Missing { node: node.clone(), row: row.clone() }),
    );
    found.extend(
        actual
            .iter()
            .skip(expected.len())
            .map(|row| Difference::Extra { node: node.clone(), row: row.clone() }),
    );
    found
}

/// The rows that are left over when as many as possible are paired.
fn unpaired(node: &str, expected: &[Fields], actual: &[Fields]) -> Vec<Difference> {
    let fits = |wanted: usize, found: usize| {
        expected[wanted].iter().all(|(name, value)| agrees(value, cell(&actual[found], name)))
    };
    let partners = maximum_matching(expected.len(), actual.len(), fits);
    let mut is_paired = vec![false; expected.len()];
    partners.iter().flatten().for_each(|&wanted| is_paired[wanted] = true);
    let missing = expected.iter().zip(is_paired).filter(|(_, is_paired)| !is_paired);
    let extra = actual.iter().zip(partners).filter(|(_, partner)| partner.is_none());
    missing
        .map(|(row, _)| Difference::Missing { node: node.to_owned(), row: row.clone() })
        .chain(extra.map(|(row, _)| Difference::Extra { node: node.to_owned(), row: row.clone() }))
        .collect()
}

/// For each of `right` items, its partner among `left` ones, by augmenting paths. An expected row that names few
/// columns fits many rows, and must not keep the only one that another fits.
fn maximum_matching(left: usize, right: usize, fits: impl Fn(usize, usize) -> bool) -> Vec<Option<usize>> {
    let (mut partners, mut chosen) = (vec![None; right], vec![None; left]);
    for start in 0..left {
        let (mut reached_from, mut queue) = (vec![None; right], VecDeque::from([start]));
        let mut free = None;
        while let Some(item) = queue.pop_front() {
            free = (0..right).find(|&other| partners[other].is_none() && fits(item, other));
            if let Some(free) = free {
                reached_from[free] = Some(item);
                break;
            }
            for other in 0..right {
                if reached_from[other].is_none() && partners[other].is_some() && fits(item, other) {
                    reached_from[other] = Some(item);
                    queue.extend(partners[other]);
                }
            }
        }
        while let Some((other, item)) = free.and_then(|other| Some((other, reached_from[other]?))) {
            partners[other] = Some(item);
            free = chosen[item].replace(other);
        }
    }
    partners
}

/// Whether `actual` is the value that a test writes as `expected`.
pub fn agrees(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Array(expected), Value::Array(actual)) => {
            expected.len() == actual.len()
                && expected.iter().zip(&**actual).all(|(one, other)| agrees(one, other))
        }
        (Value::Map(expected), Value::Map(actual)) => {
            let has = |(key, one): (&Name, &Value)| actual.get(key).is_some_and(|other| agrees(one, other));
            expected.len() == actual.len() && expected.iter().all(has)
        }
        (&Value::Float(one), &Value::Float(other)) => are_close(one, other),
        (&Value::Int(one), &Value::Float(other)) => are_close(one as f64, other),
        // Where no column gives a value its type, YAML has none for a decimal, a date or bytes.
        (Value::String(_) | Value::Float(_), _)
            if matches!(actual, Value::Decimal(_) | Value::Bytes(_)) || actual.ty().is_temporal() =>
        {
            Conversion::to(actual.ty())
                .text(&expected.to_string())
                .is_ok_and(|converted| are_equal(&converted, actual))
        }
        _ => are_equal(expected, actual),
    }
}

fn are_equal(one: &Value, other: &Value) -> bool {
    matches!(equal(one.into(), other.into()), Ok(true))
}

fn are_close(one: f64, other: f64) -> bool {
    let scale = one.abs().max(other.abs());
    one == other
        || (one.is_nan() && other.is_nan())
        || (scale.is_finite() && (one - other).abs() <= TOLERANCE * scale)
}
