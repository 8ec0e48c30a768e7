//! Samples, lenses, and the completions and actions that write whole parts of a file.

use serde_json::{Value, json};

use super::client::{Editor, list, texts};
use super::rename::rename;
use super::{MONEY, PIPELINE, at, changed};
use crate::job::PATIENCE;

const ORDERS: &str = "id,customer,amount,ship date,Unit Price
1,ann,60.50,2024-01-02,1.5
2,bob,7,2024-01-03,2.5
3,ann,8,2024-01-04,3.5
4,cy,9,2024-01-05,4.5
5,di,10,2024-01-06,5.5
";

const TESTS: &str = "tests:
  - name: doubled
    given: { orders: [{ id: 1, amount: 60 }] }
    expect:
      priced: [{ total: 120 }]
      by_size.large: [{ amount: 60 }]
      out: [{ sum: 120 }]
";

fn with_data(editor: Editor) -> Editor {
    editor.job.write("orders.csv", ORDERS);
    editor
}

/// The sample values of the hover at the cursor. A busy machine may answer without them, and so it asks again.
fn samples(editor: &mut Editor) -> Vec<String> {
    let start = std::time::Instant::now();
    loop {
        match samples_now(editor) {
            Some(values) => return values,
            None => assert!(start.elapsed() < PATIENCE / 4, "{}", editor.ask("hover")),
        }
    }
}

fn samples_now(editor: &mut Editor) -> Option<Vec<String>> {
    let hover = editor.ask("hover");
    let (_, values) = hover["contents"]["value"].as_str().unwrap().split_once("# for example\n")?;
    Some(values.lines().take_while(|line| !line.starts_with("```")).map(str::to_owned).collect())
}

#[test]
fn hover_and_hints_show_values_of_the_unsaved_text() {
    assert_eq!(samples(&mut with_data(at("= cust‸omer"))), ["\"ann\"", "\"bob\"", "\"cy\""]);
    assert_eq!(samples(&mut with_data(at("* ra‸te"))), ["2"]);
    let mut editor = with_data(at("large: to‸tal"));
    assert_eq!(samples(&mut editor), ["121.00", "14", "16"]);
    editor.open("pipeline.yaml", &PIPELINE.replace("rate = 2", "rate = 3").replace("emit to", "emit to‸"));
    assert_eq!(samples(&mut editor), ["181.50", "21", "24"]);
    let range = json!({ "start": { "line": 0, "character": 0 }, "end": { "line": 40, "character": 0 } });
    let mut labels = texts(&editor.try_ask("inlayHint", json!({ "range": range })).unwrap(), "label");
    labels.retain(|label| label.starts_with('→'));
    assert_eq!(labels, ["→ 181.50", "→ \"ANN\"", "→ 3"]);
    assert_eq!(Vec::from_iter(editor.job.files().into_keys()), ["orders.csv", "rules/money.cxl"]);
}

#[test]
fn samples_come_from_the_first_twenty_records() {
    let mut editor = at("= cust‸omer");
    let rows =
        (1..=30).map(|id| format!("{id},{},1,2024-01-02\n", ["early", "last", "late"][id / 20 + id / 21]));
    editor.job.write("orders.csv", "id,customer,amount,ship date\n".to_owned() + &String::from_iter(rows));
    assert_eq!(samples(&mut editor), ["\"early\"", "\"last\""]);
}

#[test]
fn a_combine_has_samples_of_what_it_copies_and_an_unset_variable_gives_none() {
    let text = "pipeline: { name: p, vars: { day: { type: date } } }
nodes:
  - { type: source, name: s, config: { type: csv, path: orders.csv, schema: [{ name: id, type: int }] } }
  - type: combine
    name: pairs
    input: { a: s, b: s }
    config: { where: a.id + 1 == b.id, cxl: let tens = a.id * 10 emit next = b.id emit sum = tens + 1 }
  - { type: transform, name: dated, input: pairs, config: { cxl: emit day = $vars.day } }
  - { type: sink, name: out, input: dated, config: { type: csv, path: out.csv } }
";
    let mut editor = with_data(Editor::start());
    editor.open("p.yaml", &text.replace("emit next", "emit ne‸xt"));
    assert_eq!(samples(&mut editor), ["2", "3", "4"]);
    editor.open("p.yaml", &text.replace("emit day", "emit d‸ay"));
    assert_eq!(samples_now(&mut editor), None);
}

#[test]
fn samples_can_be_turned_off() {
    let mut editor = with_data(Editor::initialized(json!({}), json!({ "samples": false })));
    editor.job.write("rules/money.cxl", MONEY);
    editor.open("pipeline.yaml", &PIPELINE.replace("= customer", "= cust‸omer"));
    assert_eq!(samples_now(&mut editor), None);
}

#[test]
#[cfg(unix)]
fn samples_open_nothing_but_regular_files_that_a_run_would_read() {
    let outside = crate::job::Job::new();
    outside.write("orders.csv", ORDERS);
    let absolute = format!("{{ type: csv, path: '{}'", outside.path("orders.csv").display());
    let others = [
        "{ type: csv, path: pipe",
        "{ type: csv, path: '-'",
        "{ type: csv, path: link.csv",
        "{ type: database, url: 'sqlite:shop.db', table: orders",
        &absolute,
    ];
    for other in others {
        let mut editor = with_data(Editor::start());
        assert!(
            std::process::Command::new("mkfifo").arg(editor.job.path("pipe")).status().unwrap().success()
        );
        std::os::unix::fs::symlink(outside.path("orders.csv"), editor.job.path("link.csv")).unwrap();
        let text = format!(
            "pipeline: {{ name: p }}
nodes:
  - {{ type: source, name: other, config: {other}, schema: [{{ name: id, type: int }}] }} }}
  - {{ type: source, name: file, config: {{ type: csv, path: orders.csv, schema: [{{ name: id, type: int }}] }} }}
  - {{ type: transform, name: a, input: other, config: {{ cxl: emit one = id }} }}
  - {{ type: transform, name: b, input: file, config: {{ cxl: emit two = id }} }}
  - {{ type: sink, name: x, input: a, config: {{ type: csv, path: x.csv }} }}
  - {{ type: sink, name: y, input: b, config: {{ type: csv, path: y.csv }} }}
"
        );
        // An absolute path is a mistake, and a pipeline with one has no samples at all.
        if editor.job.write("p.yaml", &text).run(&["check", "p.yaml"]).exit == Some(0) {
            // To open the pipe would hold up the whole run, and these values would never come.
            editor.open("p.yaml", &text.replace("two = id", "two = i‸d"));
            assert_eq!(samples(&mut editor), ["1", "2", "3"], "{other}");
        }
        editor.open("p.yaml", &text.replace("one = id", "one = i‸d"));
        assert_eq!(samples_now(&mut editor), None, "{other}");
        assert!(!editor.job.path("shop.db").exists());
    }
}

/// The title of each lens of the document, and what its command gives.
fn lenses(editor: &mut Editor) -> Vec<(String, String)> {
    let found = editor.ask("codeLens");
    let run = |lens: &Value| {
        let Value::String(printed) =
            editor.request("workspace/executeCommand", lens["command"].clone()).unwrap()
        else {
            panic!("{lens} gives no text")
        };
        (lens["command"]["title"].as_str().unwrap().to_owned(), printed)
    };
    list(&found).iter().map(run).collect()
}

#[test]
fn lenses_give_what_the_commands_print_for_the_unsaved_text() {
    let mut editor = with_data(changed("rate = 2", "rate = 3"));
    editor.job.write("pipeline.yaml", PIPELINE);
    let previews = lenses(&mut editor);
    editor.open("pipeline.test.yaml", TESTS);
    let tests = lenses(&mut editor);

    editor
        .job
        .write("pipeline.yaml", PIPELINE.replace("rate = 2", "rate = 3"))
        .write("pipeline.test.yaml", TESTS);
    let preview =
        |node| ("Preview".to_owned(), editor.job.run(&["preview", "pipeline.yaml", "--node", node]).stdout);
    assert_eq!(previews, ["orders", "priced", "by_size", "out"].map(preview));
    assert_eq!(tests, [("Run test".to_owned(), editor.job.run(&["test"]).stdout)]);
    assert!(tests[0].1.contains("priced, row 1, total: expected 120, got 180"), "{tests:?}");
}

#[test]
fn a_test_file_is_checked_and_completed_against_its_pipeline() {
    let mut editor = at("emit to‸tal");
    editor.open("pipeline.test.yaml", &TESTS.replace("total: 120", "totl: 120").replace("id: 1", "id: one"));
    let found = editor.diagnostics("pipeline.test.yaml");
    assert_eq!(texts(&found.clone().into(), "code"), ["E863", "E862"]);
    let places =
        found.iter().map(|each| json!({ "uri": editor.uri("pipeline.test.yaml"), "range": each["range"] }));
    assert_eq!(
        editor.show(&places.collect()),
        ["given: { orders: [{ id: «one», amount: 60 }] }", "priced: [{ «totl»: 120 }]"]
    );
    editor.open("pipeline.test.yaml", &TESTS.replace("sum: 120", "su‸: 120"));
    assert!(texts(&editor.ask("completion"), "label").contains(&"sum".to_owned()));
}

#[test]
fn a_renamed_source_column_keeps_its_field_and_tests_follow() {
    for (marked, name, in_pipeline, in_tests) in [
        (
            "= am‸ount",
            "net",
            &["- { name: net, source_name: amount, type: decimal }", "emit total = net * rate"][..],
            &["given: { orders: [{ id: 1, net: 60 }] }", "by_size.large: [{ net: 60 }]"][..],
        ),
        (
            "name: or‸ders\n    config",
            "feed",
            &["name: feed", "input: feed"],
            &["given: { feed: [{ id: 1, amount: 60 }] }"],
        ),
        (
            "name: by‸_size",
            "split",
            &["name: split", "input: split.large"],
            &["split.large: [{ amount: 60 }]"],
        ),
        (
            "emit to‸tal",
            "gross",
            &[
                "emit gross = amount * rate",
                "large: gross > $vars.limit",
                "- sum: gross",
                "- { field: gross, order: desc }",
            ],
            &["priced: [{ gross: 120 }]"],
        ),
    ] {
        let mut editor = at(marked);
        editor.job.write("pipeline.test.yaml", TESTS);
        assert_eq!(rename(&mut editor, name).unwrap(), in_pipeline);
        let edit = editor.try_ask("rename", json!({ "newName": name })).unwrap();
        editor.open("pipeline.test.yaml", TESTS);
        assert_eq!(editor.changed_lines(&edit), in_tests);
    }
    let mut editor = changed("name: id,", "name: i‸d, source_name: ID,");
    assert_eq!(rename(&mut editor, "key").unwrap()[0], "- { name: key, source_name: ID, type: int }");
}

/// The document after the completion that has `label`.
fn completed(editor: &mut Editor, label: &str) -> String {
    let items = editor.ask("completion");
    let item = list(&items).iter().find(|item| item["label"] == label);
    editor.edited(&[item.unwrap_or_else(|| panic!("no {label} in {items}"))["textEdit"].clone()])
}

#[test]
fn an_empty_file_becomes_a_pipeline_and_each_node_has_a_snippet() {
    let mut editor = Editor::start();
    editor.open("new.yaml", "‸");
    let outline = completed(&mut editor, "pipeline");
    let outcome = editor.job.write("new.yaml", &outline).run(&["check", "new.yaml"]);
    assert_eq!((outcome.exit, &*outcome.stdout), (Some(0), ""), "{}", outcome.stderr);

    editor.open("new.yaml", &format!("{outline}  - type: ‸\n"));
    let kinds = texts(&editor.ask("completion"), "label");
    assert!(kinds.len() > 10, "{kinds:?}");
    for kind in kinds {
        editor.open("new.yaml", &format!("{outline}  - ‸\n"));
        let text = completed(&mut editor, &kind).replace("name: sink", "name: last");
        let said = editor.job.write("new.yaml", &text).run(&["check", "new.yaml"]).stderr;
        let is_malformed = ["unknown key", "is missing", "YAML"].iter().any(|words| said.contains(words));
        assert!(text.contains(&format!("- type: {kind}\n    name: ")) && !is_malformed, "{text}\n{said}");
    }
}

#[test]
fn paths_and_the_missing_names_of_a_header_are_offered() {
    let mut editor = changed("path: orders.csv", "path: data/‸");
    editor.job.write("data/may.csv", "").write("data/old/april.csv", "");
    assert_eq!(texts(&editor.ask("completion"), "label"), ["data/may.csv", "data/old/"]);
    let mut editor = with_data(changed("{ name: ship date, type: date }", "{ name: ‸ }"));
    assert_eq!(texts(&editor.ask("completion"), "label"), ["ship date", "Unit Price"]);
}

/// The document after the code action that has `title`.
fn acted(editor: &mut Editor, only: Value, title: &str) -> String {
    let place = json!({ "line": 4, "character": 6 });
    let params =
        json!({ "range": { "start": place, "end": place }, "context": { "diagnostics": [], "only": only } });
    let actions = editor.try_ask("codeAction", params).unwrap();
    let action = list(&actions).iter().find(|action| action["title"] == title);
    let changes = &action.unwrap_or_else(|| panic!("no {title} in {actions}"))["edit"]["changes"];
    editor.edited(list(&changes[editor.uri("pipeline.yaml")]))
}

#[test]
fn a_schema_is_filled_as_init_would_whatever_its_style() {
    let block =
        &PIPELINE[PIPELINE.find("      schema:").unwrap()..PIPELINE.find("  - type: transform").unwrap()];
    let styles = [
        "",
        "      schema:\n",
        "      schema: []\n",
        "      schema: [{ name: id, type: int }] # one\n",
        block,
    ];
    for schema in styles {
        let mut editor = with_data(changed(block, schema));
        let text = acted(&mut editor, Value::Null, "Fill schema from file");
        editor.job.write("pipeline.yaml", &text);
        let table = editor.job.run(&["preview", "pipeline.yaml", "--node", "orders"]);
        let types = Vec::from_iter(table.stdout.lines().nth(1).unwrap_or_default().split_whitespace());
        assert_eq!(types, ["int", "string", "decimal", "date", "decimal"], "{text}\n{}", table.stderr);
    }
}

#[test]
fn fix_all_does_what_check_fix_does() {
    let broken = PIPELINE.replace("type: sink", "type: output");
    let mut editor = changed("type: sink", "type: output");
    let fixed = acted(&mut editor, json!(["source.fixAll"]), "Apply all certain fixes");
    editor.job.write("pipeline.yaml", &broken).run(&["check", "--fix", "."]);
    assert_eq!(editor.job.files()["pipeline.yaml"], fixed.as_bytes());
    assert_ne!(fixed, broken);
}

#[test]
fn a_module_or_composition_that_nothing_uses_is_checked_alone() {
    let mut editor = Editor::start();
    editor.open("rules/spare.cxl", "fn twice(x) = x * 2\nlet wrong = 1 + \"a\"\n");
    assert_eq!(editor.codes("rules/spare.cxl").len(), 1);
    editor.open(
        "spare.comp.yaml",
        "_compose: { name: spare, inputs: { rows: { schema: [{ name: a, type: int }] } }, outputs: { out: t } }
nodes: [{ type: transform, name: t, input: rows, config: { cxl: emit b = a.upper() } }]",
    );
    assert_eq!(editor.codes("spare.comp.yaml").len(), 1);
}
