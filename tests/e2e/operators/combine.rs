//! A combine against nested loops.

use serde_json::{Value, json};

use super::{Row, Trial, check, table};

type Test = fn(&Row, &Row) -> Option<bool>;

/// `L` stands for the input already joined, and `R` for the added one. A null on either side gives `None`.
const CONDITIONS: [(&str, Test); 11] = [
    ("L.key == R.key and R.id % 7 == 0", |l, r| Some(l.key? == r.key? && r.id % 7 == 0)),
    ("L.id % 3 == 0 and L.value < R.value", |l, r| Some(l.id % 3 == 0 && l.value? < r.value?)),
    ("L.key == R.key and L.value > 0 and R.value < 0", |l, r| {
        Some(l.key? == r.key? && l.value? > 0 && r.value? < 0)
    }),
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
];

fn matches<'a>(left: Option<&Row>, table: &'a [Row], test: Test) -> Vec<&'a Row> {
    table.iter().filter(|right| left.and_then(|left| test(left, right)) == Some(true)).collect()
}

/// The matches, or else one row of nulls.
fn padded(matches: Vec<&Row>) -> Vec<Option<&Row>> {
    if matches.is_empty() { vec![None] } else { matches.into_iter().map(Some).collect() }
}

fn node(inputs: &str, condition: &str, matching: &str, pads: bool, cxl: &str) -> String {
    let on_miss = if pads { "null_fields" } else { "skip" };
    format!(
        "  - {{ type: combine, name: it, input: {{ {inputs} }}, config: {{ where: '{condition}', match: {matching}, on_miss: {on_miss}, cxl: '{cxl}' }} }}\n"
    )
}

#[test]
fn two_inputs() {
    check(36, |rng| {
        let (tables, pads) = (vec![table(rng, 200), table(rng, 200)], rng.bool());
        let ((condition, test), matching) =
            (rng.choice(CONDITIONS).unwrap(), rng.choice(["first", "all", "collect"]).unwrap());
        let whole = |row: &Row| json!({ "id": row.id, "key": row.key, "tag": row.tag, "value": row.value });
        let mut expected = Vec::new();
        for left in &tables[0] {
            let found = matches(Some(left), &tables[1], test);
            if found.is_empty() && !pads {
                continue;
            }
            if matching == "collect" {
                let mut row = whole(left);
                row["R"] = found.into_iter().map(whole).collect();
                expected.push(row);
                continue;
            }
            let pairs = padded(found).into_iter().take(if matching == "first" { 1 } else { usize::MAX });
            expected.extend(pairs.map(|right| json!({ "l": left.id, "r": right.map(|row| row.id), "tag": right.and_then(|row| row.tag) })));
        }
        let cxl = if matching == "collect" { "" } else { "emit l = L.id emit r = R.id emit tag = R.tag" };
        Trial { nodes: node("L: a, R: b", condition, matching, pads, cxl), tables, expected }
    });
}

#[test]
fn three_inputs() {
    check(16, |rng| {
        let (tables, pads, is_star) =
            (vec![table(rng, 40), table(rng, 60), table(rng, 60)], rng.bool(), rng.bool());
        let (first, second) = (rng.choice(CONDITIONS).unwrap(), rng.choice(CONDITIONS).unwrap());
        let matching = rng.choice(["first", "all"]).unwrap();
        let mut expected = Vec::new();
        for x in &tables[0] {
            let mut combinations = Vec::new();
            for y in padded(matches(Some(x), &tables[1], first.1)) {
                let zs = padded(matches(if is_star { Some(x) } else { y }, &tables[2], second.1));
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
        let nodes =
            node("p: a, q: b, r: c", &condition, matching, pads, "emit x = p.id emit y = q.id emit z = r.id");
        Trial { tables, nodes, expected }
    });
}
