//! Rename and quick fixes.

use serde_json::json;

use super::client::{Editor, texts};
use super::{at, changed};

/// The changed lines, or the reason for the refusal.
pub fn rename(editor: &mut Editor, name: &str) -> Result<Vec<String>, String> {
    match editor.try_ask("rename", json!({ "newName": name })) {
        Ok(edit) => Ok(editor.changed_lines(&edit)),
        Err(error) => Err(error["message"].as_str().unwrap().to_owned()),
    }
}

#[test]
fn a_node_a_let_and_an_emitted_column_are_renamed_everywhere() {
    assert_eq!(rename(&mut at("name: by‸_size"), "split").unwrap(), ["name: split", "input: split.large"]);
    assert_eq!(
        rename(&mut at("* ra‸te"), "factor").unwrap(),
        ["let factor = 2 # doubled", "emit total = amount * factor"]
    );
    assert_eq!(
        rename(&mut at("sum: to‸tal"), "gross").unwrap(),
        [
            "emit gross = amount * rate",
            "large: gross > $vars.limit",
            "- sum: gross",
            "- { field: gross, order: desc }"
        ]
    );
    assert_eq!(at("emit to‸tal").ask("prepareRename")["placeholder"], "total");
}

#[test]
fn a_column_is_followed_through_a_composition_that_does_not_see_it() {
    let mut editor = Editor::start();
    editor.job.write(
        "pass.comp.yaml",
        "_compose: { name: pass, inputs: { rows: {} }, outputs: { out: t } }
nodes: [{ type: transform, name: t, input: rows, config: { cxl: emit one = 1 } }]",
    );
    editor.open(
        "pipeline.yaml",
        "pipeline: { name: p }
nodes:
  - { type: source, name: s, config: { type: csv, path: s.csv, schema: [{ name: a, type: int }] } }
  - type: transform
    name: t
    input: s
    config: { cxl: emit to‸tal = a }
  - { type: composition, name: c, use: pass.comp.yaml, input: t }
  - type: sink
    name: o
    input: c
    config: { type: csv, path: o.csv, exclude: [total] }
",
    );
    assert_eq!(
        rename(&mut editor, "sum").unwrap(),
        ["config: { cxl: emit sum = a }", "config: { type: csv, path: o.csv, exclude: [sum] }"]
    );
}

#[test]
fn a_new_name_is_quoted_as_each_place_needs() {
    let mut editor = changed("total > $vars.limit", "'to‸tal > 1'");
    assert_eq!(
        rename(&mut editor, "it's, all").unwrap(),
        [
            "emit `it's, all` = amount * rate",
            "large: '`it''s, all` > 1'",
            "- sum: \"it's, all\"",
            "- { field: \"it's, all\", order: desc }"
        ]
    );
}

#[test]
fn a_rename_that_would_change_the_meaning_is_refused() {
    for (marked, name, reason) in [
        ("name: pri‸ced", "orders", "two nodes"),
        ("name: pri‸ced", "a.b", "mistake"),
        ("let ra‸te", "id", "already means"),
        ("let ra‸te", "if", "cannot be its name"),
        ("emit la‸bel", "amount", "already means"),
        ("= am‸ount", "id", "declared twice"),
        ("up‸per", "lower", "only a node"),
    ] {
        let refusal = rename(&mut at(marked), name).unwrap_err();
        assert!(refusal.contains(reason), "{marked}: {refusal}");
    }
    let refusal = rename(&mut changed("total = amount * rate", "to‸tal = amount *"), "sum").unwrap_err();
    assert!(refusal.contains("mend that first"), "{refusal}");
}

#[test]
fn quick_fixes_mend_the_mistake_at_the_cursor() {
    for (old, new, mended, certain) in [
        ("type: sink", "type: out‸put", "- type: sink", true),
        ("= amount", "= am‸ont", "emit total = amount * rate", false),
        ("exclude:", "ex‸lude:", "exclude: [customer]", false),
    ] {
        let mut editor = changed(old, new);
        let actions = editor.quick_fixes();
        assert_eq!(texts(&actions, "kind"), ["quickfix"], "{new}");
        assert_eq!(editor.changed_lines(&actions[0]["edit"]), [mended]);
        assert_eq!(actions[0]["isPreferred"], certain);
    }
    assert_eq!(changed("type: sink\n    name: out", "type: output\n    name: o‸ut").quick_fixes(), json!([]));
}
