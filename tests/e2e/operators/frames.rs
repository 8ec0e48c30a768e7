//! Window frames, and the functions of a row's place, against a model that looks at each row's frame afresh.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Row, Trial, check, table};

/// A value times 0.1 is a whole number of these.
const UNITS: f64 = (1u64 << 60) as f64;

/// The window `it` over `rows`, and what `model` gives for a partition and a place in it.
fn trial(rows: Vec<Row>, frame: &str, cxl: &str, model: impl Fn(&[&Row], usize) -> Value) -> Trial {
    let mut partitions = BTreeMap::<_, Vec<&Row>>::new();
    rows.iter().for_each(|row| partitions.entry(row.key).or_default().push(row));
    let mut expected = vec![Value::Null; rows.len()];
    for partition in partitions.values_mut() {
        partition.sort_by_key(|row| Reverse(row.tag));
        for (at, row) in partition.iter().enumerate() {
            let own = &mut expected[row.id as usize - 1];
            *own = json!({ "id": row.id, "key": row.key, "tag": row.tag, "value": row.value });
            own.as_object_mut().unwrap().extend(model(partition, at).as_object().unwrap().clone());
        }
    }
    let window = format!("group_by: [key], sort_by: [{{ field: tag, order: desc }}], frame: {{ {frame} }}");
    let nodes = format!(
        "  - {{ type: transform, name: it, input: a, config: {{ analytic_window: {{ {window} }}, cxl: '{cxl}' }} }}\n"
    );
    Trial { tables: vec![rows], nodes, expected }
}

/// Like [`trial`], for a model of each row's frame. A bound of `None` is unbounded.
fn framed(rows: Vec<Row>, bounds: [Option<usize>; 2], cxl: &str, model: impl Fn(&[&Row]) -> Value) -> Trial {
    let [preceding, following] =
        bounds.map(|bound| bound.map_or("unbounded".to_owned(), |rows| rows.to_string()));
    let [before, after] = bounds.map(|bound| bound.unwrap_or(rows.len()));
    trial(rows, &format!("preceding: {preceding}, following: {following}"), cxl, |partition, at| {
        model(&partition[at.saturating_sub(before)..partition.len().min(at + after + 1)])
    })
}

fn values(rows: &[&Row]) -> Vec<i64> {
    rows.iter().filter_map(|row| row.value).collect()
}

#[test]
fn totals_extremes_and_tests_see_the_frame() {
    let cxl = "emit rows = $window.count() emit known = $window.count(value) emit total = $window.sum(value) \
               emit mean = $window.avg(value) emit tenths = $window.sum(value * 0.1) emit tenth = $window.avg(value * 0.1) \
               emit least = $window.min(value) emit most = $window.max(value) \
               emit opening = $window.first_value(value) emit closing = $window.last_value(value) \
               emit some = $window.any(value > 38) emit all = $window.every(value > -39)";
    let model = |frame: &[&Row]| {
        let known = values(frame);
        let (count, has_null) = (known.len() as f64, known.len() < frame.len());
        let total = known.iter().copied().reduce(|a, b| a + b).map(|total| total as f64);
        let tenths = known.iter().map(|&value| (value as f64 * 0.1 * UNITS) as i128).reduce(|a, b| a + b);
        let tenths = tenths.map(|units| units as f64 / UNITS);
        let (some, all) = (known.iter().any(|&value| value > 38), known.iter().all(|&value| value > -39));
        json!({
            "rows": frame.len(), "known": known.len(), "total": total, "mean": total.map(|total| total / count),
            "tenths": tenths, "tenth": tenths.map(|total| total / count),
            "least": known.iter().min(), "most": known.iter().max(),
            "opening": frame[0].value, "closing": frame[frame.len() - 1].value,
            "some": (some || !has_null).then_some(some), "all": (!all || !has_null).then_some(all),
        })
    };
    check(16, |rng| {
        let bounds = [(); 2].map(|()| rng.choice([Some(0), Some(1), Some(5), Some(300), None]).unwrap());
        framed(table(rng, 900), bounds, cxl, model)
    });
}

#[test]
fn arrays_see_the_frame() {
    let cxl = "emit each_value = $window.collect(value) emit kinds = $window.distinct(value % 9)";
    let model = |frame: &[&Row]| {
        let mut kinds = Vec::new();
        for kind in values(frame).into_iter().map(|value| value % 9) {
            kinds.extend((!kinds.contains(&kind)).then_some(kind));
        }
        json!({ "each_value": values(frame), "kinds": kinds })
    };
    check(10, |rng| {
        let bounds = [(); 2].map(|()| rng.choice([Some(0), Some(3), Some(40), None]).unwrap());
        framed(table(rng, 250), bounds, cxl, model)
    });
}

#[test]
fn functions_of_the_place_ignore_the_frame() {
    let cxl = "emit filled = $window.fill_down(value) emit low = $window.cumulative_min(value) \
               emit high = $window.cumulative_max(value) emit before = $window.lag(3, -id).value \
               emit after = $window.lead(id % 4, 99).value emit tile = $window.ntile(7) \
               emit head = $window.first().id emit tail = $window.last().id";
    let model = |partition: &[&Row], at: usize| {
        let (so_far, id) = (values(&partition[..=at]), partition[at].id);
        let size = |tile: usize| partition.len() / 7 + usize::from(tile <= partition.len() % 7);
        json!({
            "filled": so_far.last(), "low": so_far.iter().min(), "high": so_far.iter().max(),
            "before": at.checked_sub(3).map_or(Some(-id), |at| partition[at].value),
            "after": partition.get(at + id as usize % 4).map_or(Some(99), |row| row.value),
            "tile": (1..=7).flat_map(|tile| vec![tile; size(tile)]).nth(at),
            "head": partition[0].id, "tail": partition[partition.len() - 1].id,
        })
    };
    check(6, |rng| trial(table(rng, 600), "preceding: 1", cxl, model));
}
