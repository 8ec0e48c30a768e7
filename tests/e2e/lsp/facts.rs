//! Facts in hover, hints and completion, and the quick fixes of warnings.

use super::client::{Editor, list, texts};
use super::completion::offers;
use super::navigation::hover_has;

const PIPELINE: &str = r#"pipeline:
  name: orders
nodes:
  - type: source
    name: orders
    config:
      type: csv
      path: orders.csv
      schema:
        - { name: id, type: int }
        - { name: status, type: string, enum: [open, paid] }
  - { type: source, name: custs, config: { type: csv, path: custs.csv, schema: [{ name: disc, type: int }] } }
  - type: combine
    name: joined
    input: { o: orders, c: custs }
    config:
      where: o.id == c.disc
      cxl: emit o.* emit c.*
  - type: transform
    name: priced
    input: joined
    config:
      cxl: |
        emit off = disc * 2
        emit sure = if disc is null then 0 else disc + 1
        emit code = match status { "open" => 1, "paid" => 2 }
  - { type: sink, name: out, input: priced, config: { type: csv, path: out.csv, mapping: [rebate: off], exclude: [id] } }
"#;

fn changed(old: &str, new: &str) -> Editor {
    assert_eq!(PIPELINE.matches(old).count(), 1, "{old}");
    let mut editor = Editor::start();
    editor.open("pipeline.yaml", &PIPELINE.replace(old, new));
    editor
}

#[test]
fn hover_gives_the_facts_at_that_place() {
    let check =
        |marked: &str, parts: &[&str]| hover_has(&mut changed(&marked.replace('‸', ""), marked), parts);
    check("di‸sc * 2", &["disc: nullable(int)", "null when `custs` has no match, at pipeline.yaml:15"]);
    check("di‸sc + 1", &["disc: int\n# declared"]);
    check("match sta‸tus", &["status: string", r#"one of "open", "paid""#]);
    check("emit co‸de", &["code: int", "one of 1, 2"]);
    check("name: o‸ut", &["rebate: nullable(int)\nstatus: string\n"]);
}

#[test]
fn completion_offers_the_values_of_a_set() {
    offers(&mut changed("emit off", "filter status == \"‸\"\n        emit off"), &["open", "paid"]);
    offers(&mut changed("emit off", "filter status in [\"open\", \"p‸\n        emit off"), &["paid"]);
    offers(&mut changed("\"paid\" => 2", "‸"), &["\"paid\""]);
    let detail = |editor: &mut Editor| {
        let answer = editor.ask("completion");
        let items = answer.get("items").unwrap_or(&answer);
        list(items).iter().find(|item| item["label"] == "disc").unwrap()["detail"].clone()
    };
    assert_eq!(detail(&mut changed("disc * 2", "‸")), "nullable(int)");
    assert_eq!(detail(&mut changed("disc + 1", "‸")), "int");
}

/// Applies the quick fix whose title starts with `title`, after which nothing may be left to report.
fn mend(editor: &mut Editor, name: &str, title: &str) -> String {
    let fixes = editor.quick_fixes();
    let fix = list(&fixes).iter().find(|fix| fix["title"].as_str().unwrap().starts_with(title));
    let fix = fix.unwrap_or_else(|| panic!("{:?}", texts(&fixes, "title")));
    let text = editor.edited(list(&fix["edit"]["changes"][editor.uri(name)]));
    let mut again = Editor::start();
    again.open(name, &text);
    assert_eq!(again.codes(name), [""; 0], "{text}");
    text
}

#[test]
fn a_quick_fix_adds_the_missing_arms() {
    let mut editor =
        changed("match status { \"open\" => 1, \"paid\" => 2 }", "ma‸tch status { \"open\" => 1 }");
    assert!(mend(&mut editor, "pipeline.yaml", "say what").contains("1, \"paid\" => null }"));
}

#[test]
fn a_quick_fix_allows_any_warning() {
    let unused = PIPELINE.replace("emit off", "let sp‸are = 1\n        emit off");
    for (text, title) in [
        (unused.clone(), "allow W922 on this node"),
        (unused.replace("name: priced\n", "name: priced\n    allow: [W930]\n"), "allow W922 on this node"),
        (
            unused.replace("name: priced\n", "name: priced\n    allow:\n      - W930\n"),
            "allow W922 on this node",
        ),
        (unused.replace("name: priced\n", "name: priced\n    allow:\n"), "allow W922 on this node"),
        (PIPELINE.replace("out.csv", "out.js‸on"), "allow W956 on this node"),
        (PIPELINE.replace("nodes:", "  vars: { sp‸are: 1 }\nnodes:"), "allow W922 in this pipeline"),
    ] {
        let mut editor = Editor::start();
        editor.open("pipeline.yaml", &text);
        mend(&mut editor, "pipeline.yaml", title);
    }
    let mut editor = Editor::start();
    let options = "path = in.csv, file_format_type = csv\n    date_format = \"yyyy-m‸m-dd\", schema { fields { day = date } }";
    editor.open(
        "job.conf",
        &format!("source {{\n  LocalFile {{\n    {options}\n  }}\n}}\nsink {{ Console {{}} }}\n"),
    );
    mend(&mut editor, "job.conf", "allow W934 on this node");
}
