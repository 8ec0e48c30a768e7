//! Completion and rename in a combine's `emit q.*` and `order_by`.

use super::client::Editor;
use super::completion::offers;
use super::rename::rename;

const JOIN: &str = "pipeline: { name: p }
nodes:
  - { type: source, name: s, config: { type: csv, path: s.csv, schema: [{ name: id, type: int }] } }
  - type: transform
    name: t
    input: s
    config: { cxl: emit day = id emit rate = id }
  - type: combine
    name: j
    input: { a: s, b: t }
    config:
      where: a.id == b.id
      order_by: [b.day]
      cxl: |
        emit a.*
        emit b.* except id, day
  - type: sink
    name: o
    input: j
    config: { type: csv, path: o.csv, sort_order: [rate] }
";

fn changed(old: &str, new: &str) -> Editor {
    let mut editor = Editor::start();
    editor.open("pipeline.yaml", &JOIN.replace(old, new));
    editor
}

#[test]
fn stars_exceptions_and_sort_keys_are_completed() {
    for (old, new, wanted) in [
        ("emit a.*", "emit ‸", &["a.*", "b.*"][..]),
        ("emit a.*", "emit a.‸", &["*"]),
        ("emit a.*", "emit a.* ‸", &["except", "!and"]),
        ("emit a.*", "emit a.*\n        ‸", &["emit", "!except"]),
        ("emit a.*", "emit a.* except ‸", &["id", "!rate"]),
        ("id, day", "id, ‸", &["day: int", "rate"]),
        ("[b.day]", "[‸]", &["b.day", "b.rate", "!a.id"]),
        ("[b.day]", "[{ field: b.‸ }]", &["b.day"]),
    ] {
        offers(&mut changed(old, new), wanted);
    }
}

#[test]
fn a_column_is_renamed_through_a_star_and_in_its_exceptions() {
    assert_eq!(
        rename(&mut changed("[b.day]", "[b.d‸ay]"), "as of").unwrap(),
        [
            "config: { cxl: emit `as of` = id emit rate = id }",
            "order_by: [b.`as of`]",
            "emit b.* except id, `as of`"
        ]
    );
    assert_eq!(
        rename(&mut changed("[rate]", "[ra‸te]"), "price").unwrap(),
        [
            "config: { cxl: emit day = id emit price = id }",
            "config: { type: csv, path: o.csv, sort_order: [price] }"
        ]
    );
}
