//! The ways in which nodes hold rows as columns, at sizes where the low memory limits make them give up part of the way.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use super::groups::{grouped, sum, trial, whole};
use super::{Row, Trial, check, table};

/// Each row's `row_number` and `rank` by `sort_key` within its `partition`, in input order.
fn ranks<K: Ord>(
    rows: &[Row],
    partition: impl Fn(&Row) -> Option<i64>,
    sort_key: impl Fn(&Row) -> K,
) -> Vec<(usize, usize)> {
    let (mut partitions, mut ranks) = (BTreeMap::<_, Vec<&Row>>::new(), vec![(0, 0); rows.len()]);
    rows.iter().for_each(|row| partitions.entry(partition(row)).or_default().push(row));
    for members in partitions.values_mut() {
        members.sort_by_key(|row| sort_key(row));
        for (at, row) in members.iter().enumerate() {
            let before = members.partition_point(|other| sort_key(other) < sort_key(row));
            ranks[row.id as usize - 1] = (at + 1, before + 1);
        }
    }
    ranks
}

#[test]
fn first_rows_of_each_partition() {
    check(24, |rng| {
        let (rows, most, is_grouped) = (table(rng, 600), [1, 3, 40][rng.usize(..3)], rng.bool());
        let partition = |row: &Row| row.key.filter(|_| is_grouped);
        let (order, ranks) = match rng.u8(..5) {
            0 => ("[]", ranks(&rows, partition, |_| ())),
            1 => ("[{ field: value, order: desc }]", ranks(&rows, partition, |row| Reverse(row.value))),
            2 => ("[{ field: half, order: desc }]", ranks(&rows, partition, |row| Reverse(row.value))),
            3 => (
                "[{ field: half, null_order: first }, { field: id, order: desc }]",
                ranks(&rows, partition, |row| (row.value, Reverse(row.id))),
            ),
            _ => (
                "[{ field: tag, null_order: first }, { field: value, order: desc }]",
                ranks(&rows, partition, |row| (row.tag, Reverse(row.value))),
            ),
        };
        type Keeps<'a> = &'a dyn Fn(usize, usize, &Row) -> bool;
        let filters: [(String, Keeps<'_>); 4] = [
            (format!("n <= {most}"), &|number, _, _| number <= most),
            (format!("{most} == $window.row_number()"), &|number, _, _| number == most),
            (format!("$window.rank() < {}", most + 1), &|_, rank, _| rank <= most),
            (format!("r <= {most} and id % 2 == 0"), &|_, rank, row| rank <= most && row.id % 2 == 0),
        ];
        let (filter, keeps) = &filters[rng.usize(..filters.len())];
        let kept = rows.iter().zip(ranks).filter(|&(row, (number, rank))| keeps(number, rank, row));
        let expected = kept.map(|(row, (number, rank))| {
            let mut record = whole(row);
            record["half"] = json!(row.value.map(|value| value as f64 / 2.0));
            (record["n"], record["r"]) = (json!(number), json!(rank));
            record
        });
        let group_by = if is_grouped { "[key]" } else { "[]" };
        let nodes = format!(
            "  - {{ type: transform, name: halved, input: a, config: {{ cxl: 'emit half = value.to_float() / 2.0' }} }}
  - {{ type: transform, name: it, input: halved, config: {{ analytic_window: {{ group_by: {group_by}, sort_by: {order} }}, \
             cxl: 'emit n = $window.row_number() emit r = $window.rank() filter {filter}' }} }}\n"
        );
        Trial { expected: expected.collect(), tables: vec![rows.clone()], nodes }
    });
}

/// The keys are all different at first, and in some tables repeat from some row on.
fn many_keys(rng: &mut Rng) -> Vec<Row> {
    let (mut rows, repeats_from) = (table(rng, 3000), rng.i64(0..4000));
    for row in &mut rows {
        row.key = row.key.map(|_| rng.i64(0..if row.id < repeats_from { 1500 } else { 5 }));
    }
    rows
}

#[test]
fn aggregate_of_many_groups() {
    let config = "group_by: [key], cxl: 'emit total = sum(value) emit first = first(id) emit most = max(tag) \
                  emit ids = collect(id) emit next = key + 1'";
    let totals = |group: Vec<&Row>| {
        json!({
            "key": group[0].key,
            "total": sum(&group),
            "first": group[0].id,
            "most": group.iter().filter_map(|row| row.tag).max(),
            "ids": group.iter().map(|row| row.id).collect::<Vec<_>>(),
            "next": group[0].key.map(|key| key + 1),
        })
    };
    check(6, |rng| {
        trial(many_keys(rng), "aggregate", config, |rows| grouped(rows).into_iter().map(totals).collect())
    });
}

#[test]
fn window_of_many_partitions() {
    let config = "analytic_window: { group_by: [key], sort_by: [{ field: tag, null_order: first }] }, \
                  cxl: 'emit before = $window.lag(1).tag emit after = $window.lead(2).value'";
    let model = |rows: &[Row]| {
        let mut made: Vec<_> = rows.iter().map(whole).collect();
        for mut group in grouped(rows) {
            group.sort_by_key(|row| row.tag);
            for (at, row) in group.iter().enumerate() {
                let own = &mut made[row.id as usize - 1];
                own["before"] = json!(at.checked_sub(1).and_then(|at| group[at].tag));
                own["after"] = json!(group.get(at + 2).and_then(|row| row.value));
            }
        }
        made
    };
    check(6, |rng| trial(many_keys(rng), "transform", config, model));
}

#[test]
fn sums_of_neighbours_that_share_a_key() {
    let model = |rows: &[Row]| {
        grouped(rows).iter().map(|group| json!({ "key": group[0].key, "total": sum(group) })).collect()
    };
    check(6, |rng| {
        let (mut rows, mut key, is_sorted) = (table(rng, 3000), 0, rng.bool());
        for row in &mut rows {
            if rng.u8(..4) == 0 {
                key = if is_sorted { key + 3 } else { rng.i64(0..2000) };
            }
            (row.key, row.value) = (Some(key), Some(row.value.unwrap_or_default()));
        }
        trial(rows, "aggregate", "group_by: [key], cxl: 'emit total = sum(value)'", model)
    });
}

/// Each spacing of the keys gets another kind of index.
#[test]
fn join_on_ints_near_and_far_apart() {
    for spacing in [1, 40, 100_000] {
        check(3, |rng| {
            let mut tables = vec![table(rng, 300), table(rng, 300)];
            for row in tables.iter_mut().flatten() {
                row.key = row.key.map(|_| rng.i64(-200..200) * spacing);
            }
            let pair = |row: &Row| {
                let other = tables[1].iter().find(|other| row.key.is_some() && other.key == row.key)?;
                (row.value? > 0).then(|| json!({ "id": row.id, "other": other.id }))
            };
            let nodes = "  - { type: combine, name: it, input: { l: a, r: b }, config: { match: first, on_miss: skip, \
                         where: 'l.key == r.key and l.value > 0', cxl: 'emit id = l.id emit other = r.id' } }\n";
            Trial { expected: tables[0].iter().filter_map(pair).collect(), nodes: nodes.to_owned(), tables }
        });
    }
}
