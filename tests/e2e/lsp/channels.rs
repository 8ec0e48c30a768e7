//! Manifests, target files and groups in the editor.

use serde_json::json;

use super::client::{Editor, list};
use super::completion::offers;
use super::navigation::{definitions, hover_has};
use super::{MONEY, PIPELINE};

const TARGET: &str = "channel/east/orders.yaml";
const GROUP: &str = "group/big.group.yaml";
const TAX: &str = "_compose:
  name: tax
  inputs: { rows: {} }
  outputs: { out: add }
  config_schema: { percent: { type: int, default: 19 } }
nodes: [{ type: transform, name: add, input: rows, config: { cxl: emit rate = $config.percent } }]
";
const BIG: &str = "group: { name: big, targets: { pipelines: [orders] }, match: seats > 5 }
overrides:
  - { op: add, composition: tax.comp.yaml, alias: taxed, after: priced }
";

/// An editor in a workspace with one channel and one group, none of whose files is open.
fn workspace() -> Editor {
    let editor = Editor::start();
    editor
        .job
        .write("clinker.toml", "[catalog.pipelines]\norders = 'pipeline.yaml'\n")
        .write("pipeline.yaml", PIPELINE)
        .write("rules/money.cxl", MONEY)
        .write("tax.comp.yaml", TAX)
        .write(
            "channel/east/channel.cfg.yaml",
            "channel: { name: east, targets: [orders] }\nlabels: { seats: 9 }\n",
        )
        .write(GROUP, BIG);
    editor
}

/// An editor on a target file that has never been saved, and has `body`.
fn target(body: &str) -> Editor {
    let mut editor = workspace();
    editor.open(TARGET, &format!("channel: {{ target: orders }}\n{body}"));
    editor
}

#[test]
fn an_open_overlay_is_checked_as_it_is_typed_and_when_its_base_changes() {
    let mut editor = target("overrides: [{ op: set, target: nope, field: config.path, value: a.csv }]");
    assert_eq!(editor.codes(TARGET), ["E114"]);
    editor.open(TARGET, "channel: { target: orders }\noverrides: [{ op: set, target: out, field: config.path, value: a.csv }]");
    assert_eq!(editor.codes(TARGET), Vec::<String>::new());
    editor.open("pipeline.yaml", &PIPELINE.replace("name: out", "name: report"));
    assert_eq!(editor.codes(TARGET), ["E114"]);
}

#[test]
fn an_open_group_is_checked_alone_and_so_is_an_overlay_with_no_pipeline() {
    let mut editor = workspace();
    editor.open(GROUP, &BIG.replace("after: priced", "after: pricde"));
    assert_eq!(editor.codes(GROUP), ["E114"]);
    editor.open(TARGET, "channel: { target: odrers }\nconfg: {}");
    assert_eq!(editor.codes(TARGET), ["E121", "E502"]);
}

#[test]
fn completion_knows_the_effective_pipeline() {
    for (body, wanted) in [
        ("over‸", &["overrides", "sources", "!labels"][..]),
        ("overrides:\n  - op: ‸", &["add", "patch_schema"]),
        ("overrides:\n  - op: set\n    ‸", &["target", "field", "!rewire"]),
        ("overrides:\n  - { op: bypass, target: ‸", &["priced", "taxed", "out"]),
        ("overrides:\n  - { op: add, after: ‸ }", &["taxed", "by_size.large"]),
        ("config:\n  ta‸", &["taxed.percent"]),
        ("config: { ‸ }", &["taxed.percent"]),
        ("sources:\n  ‸", &["orders"]),
        ("sources:\n  orders:\n    schema:\n      ‸", &["customer", "amount"]),
        (
            "overrides:\n  - { op: add, after: taxed, node: { type: transform, name: t, config: { cxl: emit x = ‸ } } }",
            &["rate: int", "total"],
        ),
        (
            "overrides:\n  - op: set\n    target: priced\n    field: config.cxl\n    value: emit total = customer.‸",
            &["upper"],
        ),
    ] {
        offers(&mut target(body), wanted);
    }
    let mut editor = workspace();
    editor.open(TARGET, "channel: { target: ‸ }");
    offers(&mut editor, &["orders"]);
    editor.open(GROUP, &BIG.replace("seats > 5", "s‸"));
    offers(&mut editor, &["seats"]);
    editor.open(GROUP, &BIG.replace("seats", "se‸ats"));
    hover_has(&mut editor, &["seats", "int"]);
}

#[test]
fn names_lead_into_the_base() {
    for (body, line) in [
        ("overrides: [{ op: bypass, target: pri‸ced }]", "name: «priced»"),
        (
            "sources: { orders: { schema: { cus‸tomer: { required: true } } } }",
            "- { name: «customer», type: string }",
        ),
        ("config: { taxed.per‸cent: 7 }", "config_schema: { «percent»: { type: int, default: 19 } }"),
        (
            "overrides: [{ op: set, target: priced, field: config.cxl, value: emit total = amo‸unt }]",
            "- { name: «amount», type: decimal }",
        ),
    ] {
        assert_eq!(definitions(&mut target(body)), [line]);
    }
}

#[test]
fn renaming_a_node_edits_the_overlays_that_name_it() {
    let body = "overrides: [{ op: set, target: 'pri‸ced', field: config.max_expansion, value: 5 }]";
    let (mut from_base, from_overlay) = (workspace(), target(body));
    from_base.job.write(TARGET, format!("channel: {{ target: orders }}\n{}", body.replace('‸', "")));
    from_base.open("pipeline.yaml", &PIPELINE.replace("name: priced", "name: pri‸ced"));
    for mut editor in [from_base, from_overlay] {
        let edit = editor.try_ask("rename", json!({ "newName": "costed" })).unwrap();
        let counts =
            ["pipeline.yaml", GROUP, TARGET].map(|name| list(&edit["changes"][editor.uri(name)]).len());
        assert_eq!(counts, [2, 1, 1]);
        assert!(editor.try_ask("rename", json!({ "newName": "taxed" })).is_err());
    }
    let mut editor = target("config: { ta‸xed.percent: 7 }");
    let edit = editor.try_ask("rename", json!({ "newName": "levied" })).unwrap();
    assert_eq!(editor.changed_lines(&edit), ["config: { levied.percent: 7 }"]);
    assert_eq!(list(&edit["changes"][editor.uri(GROUP)]).len(), 1);
}
