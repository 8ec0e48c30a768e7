//! A combine against nested loops.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Row, Trial, check, table};

type Test = fn(&Row, &Row) -> Option<bool>;
type Sort = fn(&mut [Row]);

/// `L` stands for the input already joined, and `R` for the added one. A null on either side gives `None`.
const CONDITIONS: [(&str, Test); 14] = [
    ("R.value <= L.value", |l, r| Some(r.value? <= l.value?)),
    ("L.key == R.key and R.value <= L.value", |l, r| Some(l.key? == r.key? && r.value? <= l.value?)),
    ("R.value < L.value and R.id % 5 == 0", |l, r| Some(r.value? < l.value? && r.id % 5 == 0)),
    ("L.key == R.key and R.id % 7 == 0", |l, r| Some(l.key? == r.key? && r.id % 7 == 0)),
    ("L.key == R.key", |l, r| Some(l.key? == r.key?)),
    ("R.id == L.value + 20", |l, r| Some(r.id == l.value? + 20)),
    ("L.key == R.key and L.tag == R.tag", |l, r| Some(l.key? == r.key? && l.tag? == r.tag?)),
    ("L.key == R.key and L.value < R.value", |l, r| Some(l.key? == r.key? && l.value? < r.value?)),
    ("L.value >= R.value and L.value - 2 < R.value", |l, r| {
        Some(l.value? >= r.value? && l.value? - 2 < r.value?)
    }),
    ("L.id > R.id and L.value <= R.value - 60", |l, r| Some(l.id > r.id && l.value? <= r.value? - 60)),
    ("L.tag < R.tag and L.value == R.value", |l, r| Some(l.tag? < r.tag? && l.value? == r.value?)),
    ("L.key == R.key and (L.id + R.id) % 50 == 0", |l, r| Some(l.key? == r.key? && (l.id + r.id) % 50 == 0)),
    ("L.id % 3 == 0 and L.value < R.value", |l, r| Some(l.id % 3 == 0 && l.value? < r.value?)),
    ("L.key == R.key and L.value > 0 and R.value < 0", |l, r| {
        Some(l.key? == r.key? && l.value? > 0 && r.value? < 0)
    }),
];

/// So many of the last conditions test `L` by itself, which a chain does in an earlier step than the one that adds `R`.
const TESTING_LEFT: usize = 2;

/// Each `order_by`, and a stable sort that does the same.
const ORDERS: [(&str, Sort); 4] = [
    ("[]", |_| {}),
    ("[{ field: R.value, order: desc }]", |rows| rows.sort_by_key(|row| Reverse(row.value))),
    ("[R.value]", |rows| rows.sort_by_key(|row| (row.value.is_none(), row.value))),
    ("[{ field: R.tag, null_order: first }, { field: R.id, order: desc }]", |rows| {
        rows.sort_by_key(|row| (row.tag, Reverse(row.id)))
    }),
];

fn ordered(table: &[Row], sort: Sort) -> Vec<Row> {
    let mut rows = table.to_vec();
    sort(&mut rows);
    rows
}

fn whole(row: &Row) -> Value {
    json!({ "id": row.id, "key": row.key, "tag": row.tag, "value": row.value })
}

fn matches<'a>(left: Option<&Row>, table: &'a [Row], test: Test) -> Vec<&'a Row> {
    table.iter().filter(|right| left.and_then(|left| test(left, right)) == Some(true)).collect()
}

/// The matches, or else one row of nulls.
fn padded(matches: Vec<&Row>) -> Vec<Option<&Row>> {
    if matches.is_empty() { vec![None] } else { matches.into_iter().map(Some).collect() }
}

fn node(inputs: &str, condition: &str, matching: &str, rest: &str) -> String {
    format!(
        "  - {{ type: combine, name: it, input: {{ {inputs} }}, config: {{ where: '{condition}', match: {matching}, {rest} }} }}\n"
    )
}

fn on_miss(pads: bool) -> &'static str {
    if pads { "null_fields" } else { "skip" }
}

#[test]
fn two_inputs() {
    check(40, |rng| {
        let (tables, pads) = (vec![table(rng, 200), table(rng, 200)], rng.bool());
        let ((condition, test), (order, sort)) =
            (rng.choice(CONDITIONS).unwrap(), rng.choice(ORDERS).unwrap());
        let matching = rng.choice(["first", "first", "all", "collect"]).unwrap();
        let keeps_unmatched = matching != "collect" && rng.bool();
        let pair = |left: Option<&Row>, right: Option<&Row>| json!({ "l": left.map(|row| row.id), "r": right.map(|row| row.id), "tag": right.and_then(|row| row.tag) });
        let (rights, mut expected, mut taken) = (ordered(&tables[1], sort), Vec::new(), BTreeSet::new());
        for left in &tables[0] {
            let found = matches(Some(left), &rights, test);
            if found.is_empty() && !pads {
                continue;
            }
            if matching == "collect" {
                let mut row = whole(left);
                row["R"] = found.into_iter().map(whole).collect();
                expected.push(row);
                continue;
            }
            for right in padded(found).into_iter().take(if matching == "first" { 1 } else { usize::MAX }) {
                taken.extend(right.map(|row| row.id));
                expected.push(pair(Some(left), right));
            }
        }
        let unmatched = tables[1].iter().filter(|row| keeps_unmatched && !taken.contains(&row.id));
        expected.extend(unmatched.map(|row| pair(None, Some(row))));
        let cxl = if matching == "collect" { "" } else { "emit l = L.id emit r = R.id emit tag = R.tag" };
        let on_miss = on_miss(pads);
        let order = if order == "[]" { String::new() } else { format!("order_by: {order}, ") };
        let rest = format!("on_miss: {on_miss}, {order}keep_unmatched: {keeps_unmatched}, cxl: '{cxl}'");
        Trial { nodes: node("L: a, R: b", condition, matching, &rest), tables, expected }
    });
}

/// Under the small limits the other input is many segments, and the condition often rules out all of the first few.
#[test]
fn an_as_of_join_looks_past_the_rows_that_a_condition_rules_out() {
    check(4, |rng| {
        let (tables, step) = (vec![table(rng, 40), table(rng, 1500)], rng.choice([3, 170]).unwrap());
        let rights = ordered(&tables[1], ORDERS[1].1);
        let found = |left: &Row| {
            let is_earlier =
                |right: &Row| right.value.zip(left.value).is_some_and(|(right, left)| right <= left);
            rights
                .iter()
                .find(|right| is_earlier(right) && (left.id + right.id) % step == 0)
                .map(|right| right.id)
        };
        let expected = tables[0].iter().map(|left| json!({ "r": found(left) })).collect();
        let condition = format!("R.value <= L.value and (L.id + R.id) % {step} == 0");
        let rest = format!("order_by: {}, cxl: 'emit r = R.id'", ORDERS[1].0);
        Trial { nodes: node("L: a, R: b", &condition, "first", &rest), tables, expected }
    });
}

#[test]
fn semi_and_anti() {
    check(16, |rng| {
        let (tables, (condition, test)) =
            (vec![table(rng, 200), table(rng, 200)], rng.choice(CONDITIONS).unwrap());
        let is_anti = rng.bool();
        let passing =
            tables[0].iter().filter(|left| matches(Some(left), &tables[1], test).is_empty() == is_anti);
        let nodes = node("R: b, L: a", condition, if is_anti { "anti" } else { "semi" }, "drive: L");
        Trial { expected: passing.map(whole).collect(), nodes, tables }
    });
}

#[test]
fn three_inputs() {
    check(16, |rng| {
        let (tables, pads, is_star) =
            (vec![table(rng, 40), table(rng, 60), table(rng, 60)], rng.bool(), rng.bool());
        let first = rng.choice(CONDITIONS).unwrap();
        let second = rng.choice(&CONDITIONS[..CONDITIONS.len() - TESTING_LEFT]).unwrap();
        let matching = rng.choice(["first", "all"]).unwrap();
        let orders = [(); 2].map(|()| rng.choice(ORDERS).unwrap());
        let (ys, zs) = (ordered(&tables[1], orders[0].1), ordered(&tables[2], orders[1].1));
        let mut expected = Vec::new();
        for x in &tables[0] {
            let mut combinations = Vec::new();
            for y in padded(matches(Some(x), &ys, first.1)) {
                let zs = padded(matches(if is_star { Some(x) } else { y }, &zs, second.1));
                combinations.extend(zs.into_iter().map(|z| (y, z)));
            }
            let is_complete = |(y, z): &(Option<&Row>, Option<&Row>)| y.is_some() && z.is_some();
            if !pads || (matching == "first" && combinations.iter().any(is_complete)) {
                combinations.retain(is_complete);
            }
            combinations.truncate(if matching == "first" { 1 } else { usize::MAX });
            let id = |row: Option<&Row>| row.map_or(Value::Null, |row| row.id.into());
            expected
                .extend(combinations.into_iter().map(|(y, z)| json!({ "x": x.id, "y": id(y), "z": id(z) })));
        }
        let spell = |text: &str, left, right| text.replace('L', left).replace('R', right);
        let condition = format!(
            "{} and {}",
            spell(first.0, "p", "q"),
            spell(second.0, if is_star { "p" } else { "q" }, "r")
        );
        // The keys of the later step come first, which must not matter.
        let keys = [orders[1].0.replace('R', "r"), orders[0].0.replace('R', "q")];
        let keys: Vec<&str> =
            keys.iter().map(|list| list.trim_matches(['[', ']'])).filter(|keys| !keys.is_empty()).collect();
        let (on_miss, order) = (on_miss(pads), keys.join(", "));
        let order = if order.is_empty() { order } else { format!("order_by: [{order}], ") };
        let rest = format!("on_miss: {on_miss}, {order}cxl: 'emit x = p.id emit y = q.id emit z = r.id'");
        let nodes = node("p: a, q: b, r: c", &condition, matching, &rest);
        Trial { tables, nodes, expected }
    });
}
