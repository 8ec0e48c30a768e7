//! Diagnostics, the syncing of documents, and the life of a session.

use serde_json::{Value, json};

use super::client::{Editor, list};
use super::{MONEY, PIPELINE, at, changed};

const NONE: [&str; 0] = [];

#[test]
fn diagnostics_are_those_of_check() {
    let text = PIPELINE.replace("= amount", "= amont").replace("type: sink", "type: output");
    let text = text.replace("name: out", "name: orders");
    let mut editor = Editor::start();
    editor.job.write("pipeline.yaml", &text).write("rules/money.cxl", MONEY);
    editor.open("pipeline.yaml", &text);
    let published = editor.diagnostics("pipeline.yaml");
    let checked = editor.job.run(&["check", "--format", "json", "pipeline.yaml"]).stdout;
    let checked: Vec<Value> = serde_json::from_str(&checked).unwrap();
    assert_eq!((published.len(), checked.len()), (3, 3));
    for (published, checked) in published.iter().zip(&checked) {
        let position = |line: &str, column: &str| json!({ "line": checked[line].as_u64().unwrap() - 1, "character": checked[column].as_u64().unwrap() - 1 });
        let range = json!({ "start": position("line", "column"), "end": position("end_line", "end_column") });
        assert_eq!((&published["code"], &published["range"]), (&checked["code"], &range));
        assert!(published["message"].as_str().unwrap().starts_with(checked["message"].as_str().unwrap()));
    }
    assert_eq!(editor.show(&json!([published[2]["relatedInformation"][0]["location"]])), ["name: «orders»"]);
}

#[test]
fn edits_and_diagnostics_count_in_the_agreed_encoding() {
    let line = "        emit label = \"é😀\" + customer";
    for (encoding, length) in [("utf-16", line.encode_utf16().count()), ("utf-8", line.len())] {
        let mut editor = Editor::with(json!({ "general": { "positionEncodings": [encoding] } }));
        assert_eq!(editor.server["capabilities"]["positionEncoding"], encoding);
        editor.job.write("rules/money.cxl", MONEY);
        let text = PIPELINE.replace("        emit label = customer.upper()", line);
        editor.open("pipeline.yaml", &text.replace('\n', "\r\n"));
        assert_eq!(editor.codes("pipeline.yaml"), NONE);

        let range = |start, end| json!({ "start": { "line": 22, "character": start }, "end": { "line": 22, "character": end } });
        let changes = json!([
            { "range": range(length - 2, length), "text": "" },
            { "range": range(length - 2, length - 2), "text": "r" },
        ]);
        editor.change("pipeline.yaml", changes);
        let found = editor.diagnostics("pipeline.yaml");
        assert_eq!(found[0]["range"], range(length - 8, length - 1));
        assert!(found[0]["message"].as_str().unwrap().contains("`customr`"), "{found:?}");
    }
}

#[test]
fn an_unsaved_module_updates_its_pipelines() {
    let mut editor = Editor::start();
    editor.job.write("pipeline.yaml", PIPELINE).write("rules/money.cxl", MONEY);
    editor.open("rules/money.cxl", &MONEY.replace("fn fee", "fn postage"));
    assert_eq!(editor.codes("pipeline.yaml"), ["E203"]);
    editor.close("rules/money.cxl");
    assert_eq!(editor.codes("pipeline.yaml"), NONE);
}

#[test]
fn a_schema_file_updates_its_pipelines_unsaved_and_on_disk() {
    let start = PIPELINE.find("\n        - { name: id").unwrap();
    let columns = &PIPELINE[start..PIPELINE.find("\n  - type: transform").unwrap()];
    let mut editor = changed(columns, " orders.schema.yaml");
    assert_eq!(editor.codes("pipeline.yaml").len(), 1);

    editor.job.write("orders.schema.yaml", columns);
    let created = json!({ "uri": editor.uri("orders.schema.yaml"), "type": 1 });
    editor.notify("workspace/didChangeWatchedFiles", json!({ "changes": [created] }));
    assert_eq!(editor.codes("pipeline.yaml"), NONE);

    editor.open("orders.schema.yaml", &columns.replace("amount", "ne‸t"));
    assert_eq!(editor.codes("pipeline.yaml"), ["E203"]);
    super::navigation::hover_has(&mut editor, &["net: decimal"]);
}

#[test]
fn other_yaml_is_left_alone() {
    let mut editor = Editor::start();
    editor.open("cluster.yaml", "kind: Cluster\nnodes:\n  - role: ‸\n");
    for method in ["completion", "hover", "documentSymbol", "semanticTokens/full"] {
        assert!(editor.ask(method).is_null(), "{method}");
    }
    editor.open("pipeline.yaml", "pipeline:\nnodes: [\n");
    assert_eq!(editor.codes("pipeline.yaml"), ["E501"]);
    assert!(!editor.has_diagnostics("cluster.yaml"));
}

#[test]
fn a_bad_request_gets_an_error_and_the_session_goes_on() {
    let mut editor = at("= am‸ount");
    assert_eq!(editor.request("textDocument/moniker", json!({})).unwrap_err()["code"], -32601);
    assert_eq!(editor.request("textDocument/hover", json!({})).unwrap_err()["code"], -32602);
    editor.notify("$/cancelRequest", json!({ "id": 1 }));
    let far = json!({ "uri": editor.uri("pipeline.yaml") });
    let far = json!({ "textDocument": far, "position": { "line": 9999, "character": 9999 } });
    assert_eq!(editor.request("textDocument/definition", far), Ok(Value::Null));
    assert_eq!(list(&editor.ask("definition")).len(), 1);
}

#[test]
fn the_exit_status_tells_whether_shutdown_came_first() {
    assert_eq!(Editor::start().exit(), Some(1));
    let mut editor = Editor::start();
    assert_eq!(editor.request("shutdown", Value::Null), Ok(Value::Null));
    assert_eq!(editor.exit(), Some(0));
}

#[test]
fn formatting_takes_the_unsaved_text() {
    let mut editor = Editor::start();
    editor.open("rules/m.cxl", "fn twice(x)=x*2‸");
    let options = json!({ "options": { "tabSize": 8, "insertSpaces": false } });
    let edits = editor.try_ask("formatting", options).unwrap();
    assert_eq!(editor.edited(edits.as_array().unwrap()), "fn twice(x) = x * 2\n");
}
