//! What the editor shows of a file: hovers, definitions, references, hints, the outline and colours.

use serde_json::json;

use super::client::{Editor, list, texts};
use super::{PIPELINE, at, changed};

#[track_caller]
pub fn hover_has(editor: &mut Editor, parts: &[&str]) {
    let hover = editor.ask("hover");
    let text = hover["contents"]["value"].as_str().unwrap_or_default();
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} in {text}");
}

pub fn definitions(editor: &mut Editor) -> Vec<String> {
    let found = editor.ask("definition");
    editor.show(&found)
}

pub fn references(editor: &mut Editor) -> Vec<String> {
    let found = editor.try_ask("references", json!({ "context": { "includeDeclaration": false } })).unwrap();
    editor.show(&found)
}

#[test]
fn hover_gives_types_origins_and_documentation() {
    let check = |marked, parts| hover_has(&mut at(marked), parts);
    check("= am‸ount", &["amount: decimal", "declared by source `orders`, at pipeline.yaml:13"]);
    check("sum: to‸tal", &["total: decimal", "emitted by transform `priced`, at pipeline.yaml:22"]);
    check("* ra‸te", &["rate: int"]);
    check("input: pri‸ced", &["`ship date`: date", "total: decimal", "label: string"]);
    check("up‸per", &["upper() -> ", "in capitals"]);
    check("money.f‸ee", &["What an order costs to send.", "fn fee(parcels)"]);
    check("$vars.li‸mit", &["$vars.limit: int"]);
    check("def‸ault:", &["The branch for records that meet no condition.", "Required."]);
    check("type: ro‸ute", &["Sends each record"]);
    assert!(at("# dou‸bled").ask("hover").is_null());
}

#[test]
fn hover_works_beside_a_line_that_does_not_parse() {
    hover_has(
        &mut changed("total\n      exclude: [customer]", "to‸tal\n      exclude: ["),
        &["total: decimal"],
    );
}

#[test]
fn definitions_are_found_across_nodes_and_files() {
    for (marked, found) in [
        ("input: pri‸ced", "name: «priced»"),
        ("by_si‸ze.large", "name: «by_size»"),
        ("by_size.la‸rge", "«large»: total > $vars.limit"),
        ("[cus‸tomer]", "- { name: «customer», type: string }"),
        ("field: to‸tal", "emit «total» = amount * rate"),
        ("* ra‸te", "let «rate» = 2 # doubled"),
        ("money.f‸ee", "fn «fee»(parcels) = parcels * flat"),
        ("use mo‸ney", "«»let flat = 3"),
        ("$vars.li‸mit", "vars: { «limit»: 100 }"),
    ] {
        assert_eq!(definitions(&mut at(marked)), [found], "{marked}");
    }
}

#[test]
fn references_follow_a_column_down_the_graph() {
    assert_eq!(
        references(&mut at("emit to‸tal")),
        ["large: «total» > $vars.limit", "- sum: «total»", "- { field: «total», order: desc }"]
    );
    assert_eq!(references(&mut at("name: by‸_size")), ["input: «by_size».large"]);
}

#[test]
fn a_column_of_another_source_is_another_column() {
    let other = "  - { type: source, name: b, config: { type: csv, path: b.csv, schema: [{ name: i‸d, type: int }] } }
  - { type: sink, name: c, input: b, config: { type: csv, path: c.csv, mapping: [id] } }\n";
    let found = references(&mut changed("nodes:\n", &format!("nodes:\n{other}")));
    assert!(matches!(&found[..], [only] if only.contains("mapping: [«id»]")), "{found:?}");
}

#[test]
fn hints_give_the_types_of_lets_and_emits() {
    let mut editor = at("nodes:");
    let range = json!({ "start": { "line": 0, "character": 0 }, "end": { "line": 23, "character": 0 } });
    let hints = editor.try_ask("inlayHint", json!({ "range": range })).unwrap();
    let edits = list(&hints).iter().map(|hint| {
        json!({ "range": { "start": hint["position"], "end": hint["position"] }, "newText": hint["label"] })
    });
    let shown = PIPELINE.replace("let rate", "let rate: int").replace("emit total", "emit total: decimal");
    assert_eq!(editor.edited(&Vec::from_iter(edits)), shown.replace("emit label", "emit label: string"));
}

#[test]
fn the_outline_has_each_node_with_what_it_defines() {
    let symbols = at("nodes:").ask("documentSymbol");
    assert_eq!(texts(&symbols, "name"), ["limit", "orders", "priced", "by_size", "out"]);
    assert_eq!(texts(&symbols[2]["children"], "name"), ["rate", "total", "label", "fee"]);
    assert_eq!(texts(&symbols[3]["children"], "name"), ["large", "small"]);

    let mut plain = Editor::with(json!({}));
    plain.open("pipeline.yaml", PIPELINE);
    assert_eq!(plain.ask("documentSymbol")[2]["containerName"], "orders");
}

#[test]
fn semantic_tokens_colour_cxl_alone() {
    let mut editor = at("nodes:");
    let data: Vec<usize> = serde_json::from_value(editor.ask("semanticTokens/full")["data"].take()).unwrap();
    let legend = &editor.server["capabilities"]["semanticTokensProvider"]["legend"]["tokenTypes"];
    let (mut line, mut column, mut tokens) = (0, 0, Vec::new());
    for token in data.chunks(5) {
        (line, column) = (line + token[0], token[1] + if token[0] == 0 { column } else { 0 });
        let text = &PIPELINE.lines().nth(line).unwrap()[column..column + token[2]];
        tokens.push(format!("{text}/{}", legend[token[3]].as_str().unwrap()));
    }
    assert_eq!(
        tokens.join(" "),
        "use/keyword money/namespace let/keyword rate/variable =/operator 2/number # doubled/comment \
         emit/keyword total/property =/operator amount/property */operator rate/variable \
         emit/keyword label/property =/operator customer/property upper/method \
         emit/keyword fee/property =/operator money/namespace fee/function id/property \
         total/property >/operator $vars/namespace limit/variable"
    );
}
