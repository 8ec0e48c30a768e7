//! The counting, picking and statistical aggregates, against models that hold every row.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::groups::{grouped, trial, whole};
use super::{Row, check, table};

/// Each call is on ints, and some are also on floats (`value / 8.0`) and on decimals (`value` hundredths).
const PROGRAM: &str = "cxl: 'let cents = value.to_decimal() * \"0.01\".to_decimal() \
    emit kinds = count_distinct(value) emit tags = count_distinct(tag) emit large = count_if(value > 9) \
    emit opens = first(tag) emit closes = last(value) emit lowest = arg_min(tag, value) emit highest = arg_max(id, tag) \
    emit middle = median(value) emit p35 = percentile(value / 8.0, 0.35) \
    emit p90 = (percentile(cents, 0.9) * 1000).to_int() emit top = percentile(value, 1) \
    emit spread = variance(value) emit deviation = stddev(value / 8.0) emit cents_spread = variance(cents) \
    emit r = corr(cents, id % 3 / 8.0) emit listed = string_agg(value, \";\")'";

fn values(group: &[&Row]) -> Vec<i64> {
    group.iter().filter_map(|row| row.value).collect()
}

/// A hundred times the number that lies `percent` of the way through.
fn percentile(group: &[&Row], percent: usize) -> Option<i64> {
    let mut sorted = values(group);
    sorted.sort_unstable();
    let position = sorted.len().checked_sub(1)? * percent;
    let (index, between) = (position / 100, (position % 100) as i64);
    Some(sorted[index] * (100 - between) + sorted.get(index + 1).map_or(0, |next| next * between))
}

/// The sum of `(a - b) * (c - d)` over all pairs of points `(a, c)` and `(b, d)`.
fn comoment(x: &[i64], y: &[i64]) -> i64 {
    let products: i64 = x.iter().zip(y).map(|(x, y)| x * y).sum();
    x.len() as i64 * products - x.iter().sum::<i64>() * y.iter().sum::<i64>()
}

/// Floats hold both numbers exactly, so their quotient is rounded once.
fn quotient(above: i64, below: i64) -> Option<f64> {
    assert!(above.abs().max(below) < 1 << 53);
    (below != 0).then(|| above as f64 / below as f64)
}

fn totals(group: &[&Row]) -> Value {
    let x = values(group);
    let y: Vec<i64> = group.iter().filter(|row| row.value.is_some()).map(|row| row.id % 3).collect();
    let (pairs, joint) = (x.len() as i64 * (x.len() as i64 - 1), comoment(&x, &y));
    let variance = |unit: i64| quotient(comoment(&x, &x), pairs * unit * unit);
    let r_squared = quotient(joint * joint, comoment(&x, &x) * comoment(&y, &y));
    json!({
        "key": group[0].key,
        "kinds": x.iter().collect::<BTreeSet<_>>().len(),
        "tags": group.iter().filter_map(|row| row.tag).collect::<BTreeSet<_>>().len(),
        "large": x.iter().filter(|&&value| value > 9).count(),
        "opens": group.iter().find_map(|row| row.tag),
        "closes": x.last(),
        "lowest": group.iter().filter(|row| row.value.is_some()).min_by_key(|row| row.value).and_then(|row| row.tag),
        "highest": group.iter().filter(|row| row.tag.is_some()).min_by_key(|row| Reverse(row.tag)).map(|row| row.id),
        "middle": percentile(group, 50).and_then(|found| quotient(found, 100)),
        "p35": percentile(group, 35).and_then(|found| quotient(found, 800)),
        "p90": percentile(group, 90).map(|found| found / 10),
        "top": x.iter().max().map(|&most| most as f64),
        "spread": variance(1),
        "deviation": variance(8).map(f64::sqrt),
        "cents_spread": variance(100),
        "r": r_squared.map(|square| square.sqrt().copysign(joint as f64)),
        "listed": (!x.is_empty()).then(|| x.iter().map(i64::to_string).collect::<Vec<_>>().join(";")),
    })
}

/// Two groups that are each too large for the low memory limits, and one small one.
fn large_groups(rng: &mut Rng) -> Vec<Row> {
    let row =
        |id| Row { id, key: Some(id.min(5) / 5 * (1 + id % 2)), tag: None, value: Some(rng.i64(0..9000)) };
    (1..16_000).map(row).collect()
}

fn distinct_count(group: &[&Row]) -> usize {
    values(group).into_iter().collect::<BTreeSet<_>>().len()
}

#[test]
fn every_call() {
    let model = |rows: &[Row]| grouped(rows).iter().map(|group| totals(group)).collect();
    check(8, |rng| trial(table(rng, 900), "aggregate", &format!("group_by: [key], {PROGRAM}"), model));
}

#[test]
fn groups_larger_than_memory() {
    let config = "group_by: [key], cxl: 'emit kinds = count_distinct(value) emit p35 = percentile(value, 0.35) \
                  emit ids = string_agg(id, \"\")'";
    let totals = |group: &Vec<&Row>| {
        json!({
            "key": group[0].key,
            "kinds": distinct_count(group),
            "p35": percentile(group, 35).and_then(|found| quotient(found, 100)),
            "ids": group.iter().map(|row| row.id.to_string()).collect::<String>(),
        })
    };
    check(1, |rng| {
        trial(large_groups(rng), "aggregate", config, |rows| grouped(rows).iter().map(totals).collect())
    });
}

/// The rule holds for one group only, and only if each call gives exactly what the model does.
#[test]
fn cull_of_groups_larger_than_memory() {
    check(1, |rng| {
        let rows = large_groups(rng);
        let chosen = grouped(&rows).swap_remove(1);
        let (kinds, middle) = (distinct_count(&chosen), percentile(&chosen, 50).unwrap());
        let config = format!(
            "partition_by: [key], removed_to: gone, rules: [{{ name: other, drop_group_when: 'count_distinct(value) != \
             {kinds} or median(value) * 100 != {middle} or not string_agg(id, \" \").starts_with(\"5 7 9 \")' }}]"
        );
        let expected: Vec<Value> = chosen.into_iter().map(whole).collect();
        trial(rows, "cull", &config, |_| expected.clone())
    });
}
