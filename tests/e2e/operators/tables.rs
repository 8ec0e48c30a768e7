//! Sort, pivot and unpivot, against models that hold every row.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::groups::{grouped, sum, trial, whole};
use super::{Row, check, table};

const ORDER: &str = "order_by: [{ field: value, order: desc }, { field: tag, null_order: first }]";

fn sorted(rows: &[Row], limit: usize) -> Vec<Value> {
    let mut rows: Vec<&Row> = rows.iter().collect();
    rows.sort_by_key(|row| (Reverse(row.value), row.tag));
    rows.into_iter().take(limit).map(whole).collect()
}

#[test]
fn sort() {
    check(4, |rng| trial(table(rng, 900), "sort", ORDER, |rows| sorted(rows, usize::MAX)));
}

#[test]
fn sort_with_a_limit() {
    check(8, |rng| {
        let limit = [0, 1, 17, 300, 5000][rng.usize(..5)];
        trial(table(rng, 2000), "sort", &format!("{ORDER}, limit: {limit}"), |rows| sorted(rows, limit))
    });
}

#[test]
fn sort_with_a_limit_larger_than_memory() {
    check(1, |rng| {
        let row = |id| Row {
            id,
            key: None,
            tag: Some("a rather longer tag than the others"),
            value: Some(rng.i64(0..999)),
        };
        trial((1..20_000).map(row).collect(), "sort", &format!("{ORDER}, limit: 4000"), |rows| {
            sorted(rows, 4000)
        })
    });
}

#[test]
fn pivot() {
    let config = "group_by: [key], on: tag, values: [red, unused, lawn: green], on_unlisted: skip, \
                  cxl: '[key, count(*), sum(value), count_distinct(value), last(id), collect(value)]'";
    let pivoted = |group: &Vec<&Row>| {
        let column = |tag| {
            let rows: Vec<&Row> = group.iter().copied().filter(|row| row.tag == Some(tag)).collect();
            let values: Vec<_> = rows.iter().map(|row| row.value).collect();
            let kinds = values.iter().flatten().collect::<BTreeSet<_>>().len();
            json!([group[0].key, rows.len(), sum(&rows), kinds, rows.last().map(|row| row.id), values])
        };
        json!({ "key": group[0].key, "red": column("red"), "unused": column("unused"), "lawn": column("green") })
    };
    let model = |rows: &[Row]| {
        let listed: Vec<Row> =
            rows.iter().filter(|row| matches!(row.tag, Some("red" | "green"))).cloned().collect();
        grouped(&listed).iter().map(pivoted).collect()
    };
    check(8, |rng| trial(table(rng, 900), "pivot", config, model));
}

#[test]
fn unpivot() {
    check(6, |rng| {
        let keeps_nulls = rng.bool();
        let unpivoted = |row: &Row| {
            let cells = [("value", row.value), ("key", row.key)].into_iter();
            let kept = cells.filter(|(_, cell)| keeps_nulls || cell.is_some());
            kept.map(|(name, cell)| json!({ "id": row.id, "tag": row.tag, "name": name, "value": cell }))
                .collect::<Vec<_>>()
        };
        let config = format!("columns: [value, key], keep_nulls: {keeps_nulls}");
        trial(table(rng, 900), "unpivot", &config, |rows| rows.iter().flat_map(unpivoted).collect())
    });
}
