//! The nodes that work on groups, against models that hold every row.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Row, Trial, check, table};

/// By first appearance.
pub fn grouped(rows: &[Row]) -> Vec<Vec<&Row>> {
    let (mut groups, mut numbers) = (Vec::<Vec<&Row>>::new(), BTreeMap::new());
    for row in rows {
        let number = *numbers.entry(row.key).or_insert(groups.len());
        match groups.get_mut(number) {
            Some(group) => group.push(row),
            None => groups.push(vec![row]),
        }
    }
    groups
}

/// Each group by descending `value`, with nulls last.
fn ordered(rows: &[Row]) -> Vec<Vec<&Row>> {
    let mut groups = grouped(rows);
    groups.iter_mut().for_each(|group| group.sort_by_key(|row| Reverse(row.value)));
    groups
}

const ORDER: &str = "[{ field: value, order: desc }]";

pub fn sum(rows: &[&Row]) -> Option<i64> {
    rows.iter().filter_map(|row| row.value).reduce(|a, b| a + b)
}

pub fn whole(row: &Row) -> Value {
    json!({ "id": row.id, "key": row.key, "tag": row.tag, "value": row.value })
}

pub fn trial(rows: Vec<Row>, kind: &str, config: &str, model: impl Fn(&[Row]) -> Vec<Value>) -> Trial {
    let nodes = format!("  - {{ type: {kind}, name: it, input: a, config: {{ {config} }} }}\n");
    Trial { expected: model(&rows), tables: vec![rows], nodes }
}

#[test]
fn aggregate() {
    let config = "group_by: [key], cxl: 'emit n = count(*) emit known = count(value) emit total = sum(value) \
                  emit mean = avg(value) emit least = min(tag) emit most = max(value) emit ids = collect(id)'";
    let totals = |group: Vec<&Row>| {
        let known = group.iter().filter_map(|row| row.value).count();
        json!({
            "key": group[0].key,
            "n": group.len(),
            "known": known,
            "total": sum(&group),
            "mean": sum(&group).map(|total| total as f64 / known as f64),
            "least": group.iter().filter_map(|row| row.tag).min(),
            "most": group.iter().filter_map(|row| row.value).max(),
            "ids": group.iter().map(|row| row.id).collect::<Vec<_>>(),
        })
    };
    check(8, |rng| {
        trial(table(rng, 900), "aggregate", config, |rows| grouped(rows).into_iter().map(totals).collect())
    });
}

#[test]
fn aggregate_with_more_groups_than_one_block_finishes() {
    let model = |rows: &[Row]| {
        grouped(rows).iter().map(|group| json!({ "key": group[0].key, "total": sum(group) })).collect()
    };
    check(1, |rng| {
        let row = |id| Row { id, key: Some(rng.i64(0..15_000)), tag: None, value: Some(id) };
        trial(
            (1..30_000).map(row).collect(),
            "aggregate",
            "group_by: [key], cxl: 'emit total = sum(value)'",
            model,
        )
    });
}

#[test]
fn analytic_window() {
    let config = format!(
        "analytic_window: {{ group_by: [key], sort_by: {ORDER} }}, cxl: 'emit n = $window.count() \
         emit place = $window.row_number() emit rank = $window.rank() emit before = $window.lag(2).id \
         emit running = $window.cumulative_sum(value) emit last = $window.last_value(tag)'"
    );
    let model = |rows: &[Row]| {
        let mut made = vec![Value::Null; rows.len()];
        for group in ordered(rows) {
            for (at, row) in group.iter().enumerate() {
                let seen = json!({
                    "n": group.len(),
                    "place": at + 1,
                    "rank": group.iter().position(|other| other.value == row.value).unwrap() + 1,
                    "before": at.checked_sub(2).map(|at| group[at].id),
                    "running": sum(&group[..=at]).map(|total| total as f64),
                    "last": group[group.len() - 1].tag,
                });
                let own = &mut made[row.id as usize - 1];
                *own = whole(row);
                own.as_object_mut().unwrap().extend(seen.as_object().unwrap().clone());
            }
        }
        made
    };
    check(8, |rng| trial(table(rng, 900), "transform", &config, model));
}

#[test]
fn reshape() {
    let config = format!(
        "partition_by: [key], order_by: {ORDER}, rules: [\
         {{ name: cap, when: 'value > 30', mutate: {{ set: {{ value: '30' }} }} }}, \
         {{ name: undo, when: 'value < -20', synthesize: {{ copy_from: trigger, overrides: {{ value: '-value' }} }} }}]"
    );
    let reshaped = |group: Vec<&Row>| {
        let capped =
            group.iter().map(|&row| Row { value: row.value.map(|value| value.min(30)), ..row.clone() });
        let triggers = group.iter().filter(|row| row.value.is_some_and(|value| value < -20));
        let undone = triggers.map(|&row| Row { value: row.value.map(|value| -value), ..row.clone() });
        capped.chain(undone).map(|row| whole(&row)).collect::<Vec<_>>()
    };
    check(8, |rng| {
        trial(table(rng, 900), "reshape", &config, |rows| {
            ordered(rows).into_iter().flat_map(reshaped).collect()
        })
    });
}

#[test]
fn cull() {
    let config = format!(
        "partition_by: [key], order_by: {ORDER}, removed_to: gone, rules: [{{ name: owing, drop_group_when: 'sum(value) < 0' }}]"
    );
    let model = |rows: &[Row]| {
        let kept = ordered(rows).into_iter().filter(|group| sum(group).is_none_or(|total| total >= 0));
        kept.flatten().map(whole).collect()
    };
    check(8, |rng| trial(table(rng, 900), "cull", &config, model));
}

#[test]
fn distinct() {
    let model = |rows: &[Row]| {
        let mut seen = BTreeSet::new();
        rows.iter().filter(|row| seen.insert((row.key, row.value))).map(whole).collect()
    };
    for program in ["cxl: 'let both = [key, value] distinct by both'", "cxl: 'distinct by key, value'"] {
        check(4, |rng| trial(table(rng, 900), "transform", program, model));
    }
}
