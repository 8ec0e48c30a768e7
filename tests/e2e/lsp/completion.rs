//! Completion and signature help, mostly in files that do not parse.

use super::client::{Editor, list, texts};
use super::{MONEY, PIPELINE, changed};

/// `wanted` are labels, each with its detail after a colon if that matters. One after `!` must not be offered.
#[track_caller]
pub fn offers(editor: &mut Editor, wanted: &[&str]) {
    let items = editor.ask("completion");
    let labels = texts(&items, "label");
    let detailed =
        labels.iter().zip(texts(&items, "detail")).map(|(label, detail)| format!("{label}: {detail}"));
    let detailed: Vec<_> = detailed.collect();
    for want in wanted {
        let is_offered = labels.iter().chain(&detailed).any(|each| each == want.trim_start_matches('!'));
        assert_eq!(is_offered, !want.starts_with('!'), "{want} in {detailed:?}");
    }
}

#[track_caller]
fn check(old: &str, new: &str, wanted: &[&str]) {
    offers(&mut changed(old, new), wanted);
}

/// Whether choosing `label` makes `new` into `result`.
#[track_caller]
fn accept(old: &str, new: &str, label: &str, result: &str) {
    let mut editor = changed(old, new);
    let items = editor.ask("completion");
    let item = list(&items).iter().find(|item| item["label"] == label).expect(label);
    assert_eq!(editor.edited(&[item["textEdit"].clone()]), PIPELINE.replace(old, result));
}

const SINK_PATH: &str = "path: out.csv";
const LABEL: &str = "emit label = customer.upper()";

#[test]
fn keys_are_those_that_the_block_lacks() {
    check(SINK_PATH, "path: out.csv\n      ‸", &["include_unmapped", "!path", "!mapping", "!cxl"]);
    check(SINK_PATH, "inc‸\n      path: out.csv", &["include_header"]);
    check("input: priced", "‸", &["input: required", "description", "!name"]);
    check("order: desc }", "‸", &["order", "null_order", "!field"]);
    check("nodes:", "err‸\nnodes:", &["error_handling", "!pipeline"]);
    check("  - type: route", "  - ‸\n  - type: route", &["type: required", "name"]);
    check("name: orders\n  vars", "name: orders\n  ‸\n  vars", &["memory", "!log_rules"]);
    accept(SINK_PATH, "pa‸", "path", "path: ");
}

#[test]
fn values_are_those_that_the_key_takes() {
    check("type: route", "type: ‸", &["route", "merge", "sink", "!output"]);
    check("order: desc }", "order: d‸", &["asc", "desc"]);
    check("id, type: int }", "id, type: ‸ }", &["int", "date_time"]);
    check(SINK_PATH, "include_header: ‸", &["true", "false"]);
    check("path: orders.csv", "path: orders.csv\n      options: { encoding: w‸ }", &["windows-1252"]);
    check("type: csv\n      path: out", "type: j‸\n      path: out", &["json", "xml"]);
}

#[test]
fn sort_pivot_and_unpivot_are_offered_their_columns_and_calls() {
    let node = |kind: &str, config: &str, wanted: &[&str]| {
        let added = format!(
            "  - type: {kind}\n    name: it\n    input: priced\n    config:\n      {config}\n  - type: sink"
        );
        check("  - type: sink", &added, wanted);
    };
    check("type: route", "type: ‸", &["sort", "pivot", "unpivot"]);
    node("sort", "order_by: [‸]", &["total", "customer"]);
    node("unpivot", "columns: [id, ‸]", &["total"]);
    node("pivot", "on: ‸", &["label"]);
    node(
        "pivot",
        "group_by: [id]\n      on: label\n      values: [A]\n      cxl: me‸",
        &["median", "arg_max"],
    );
    check(LABEL, "distinct by id, ‸", &["customer"]);
    check(LABEL, "emit label = [id].‸", &["sum", "unique", "!has_key"]);
}

#[test]
fn a_call_is_offered_the_compositions_that_there_are() {
    let mut editor = Editor::start();
    editor.job.write("lib/levy.comp.yaml", "");
    let call = "  - { type: composition, name: c, input: orders, use: l‸ }\n  - type: route";
    editor.open("pipeline.yaml", &PIPELINE.replace("  - type: route", call));
    offers(&mut editor, &["lib/levy.comp.yaml"]);
}

#[test]
fn a_byte_order_mark_shifts_nothing() {
    let marked = |text: &str| format!("\u{feff}{text}");
    let mut editor = Editor::start();
    editor.open("pipeline.yaml", &marked(&PIPELINE.replace(SINK_PATH, "pa‸")));
    let items = editor.ask("completion");
    let item = list(&items).iter().find(|item| item["label"] == "path").unwrap();
    assert_eq!(editor.edited(&[item["textEdit"].clone()]), marked(&PIPELINE.replace(SINK_PATH, "path: ")));
}

#[test]
fn references_are_nodes_and_ports() {
    check("input: by_size.large", "input: ‸", &["priced: transform", "by_size.small", "!out"]);
    accept("input: by_size.large", "input: by_size.‸", "by_size.small", "input: by_size.small");
    check("input: by_size.large", "input: [priced, ‸", &["orders"]);
    check("input: orders", "input: ‸", &["orders", "!priced"]);
}

#[test]
fn a_sink_names_the_columns_that_reach_it() {
    let columns = &["total: decimal", "ship date: date", "!rate"];
    check("- id\n", "- ‸\n", columns);
    check("sum: total", "sum: t‸", columns);
    check("[customer]", "[customer, ‸", columns);
    check("[customer]", "[\"‸", columns);
    check("{ field: total, order: desc }", "{ field: ‸", columns);
    check("{ field: total, order: desc }", "‸", columns);
}

#[test]
fn cxl_names_columns_locals_and_modules() {
    check(
        LABEL,
        "emit label = ‸",
        &["amount: decimal", "rate: int", "total: decimal", "money", "if", "!fee"],
    );
    check(LABEL, "emit label = (id + cu‸", &["customer: string"]);
    check(LABEL, "‸", &["emit", "let", "filter"]);
    check(LABEL, "emit ‸", &["amount"]);
    check(LABEL, "emit label = [1].map(it => ‸", &["it", "id"]);
    check(LABEL, "emit label = money.‸", &["fee", "flat", "!id"]);
    check(LABEL, "emit label = \"cu‸\"", &["!customer"]);
    check("use money", "use ‸", &["money"]);
    check("total > $vars.limit", "la‸", &["label: string", "!rate"]);
    check("total > $vars.limit", "\"total > ‸", &["fee"]);
    accept(LABEL, "emit label = sh‸", "ship date", "emit label = `ship date`");
    accept(LABEL, "emit label = `sh‸", "ship date", "emit label = `ship date`");
}

#[test]
fn methods_go_by_the_receiver() {
    check(LABEL, "emit label = customer.‸", &["upper", "is_null", "!round", "!year"]);
    check(LABEL, "emit label = `ship date`.y‸", &["year", "!upper"]);
    check(LABEL, "emit label = customer.length().‸", &["abs", "!upper"]);
    check(LABEL, "emit label = customer.to_timestamp().‸", &["in_zone", "add_hours", "!year", "!at_zone"]);
    check(LABEL, "emit label = customer.hmac_sha256($secrets.KEY).from_hex().‸", &["to_text", "!upper"]);
    check(LABEL, "emit label = if total.‸", &["round", "!upper"]);
    accept(LABEL, "emit label = customer.up‸", "upper", LABEL);
}

#[test]
fn variables_go_by_the_namespace() {
    check("$vars.limit", "$‸", &["$vars", "$source", "$pipeline", "$secrets"]);
    check("$vars.limit", "$vars.‸", &["limit: int", "!file"]);
    check("$vars.limit", "$source.‸", &["file: string", "!limit"]);
}

#[test]
fn a_mistake_elsewhere_does_not_stop_completion() {
    for (old, new) in [
        ("[customer]", "[customer"),
        ("name: by_size", "name by_size"),
        ("path: orders.csv", "path: \"orders.csv"),
        ("path: orders.csv", "pth: orders.csv"),
        ("amount * rate", "amount *"),
    ] {
        let mut editor = Editor::start();
        editor.job.write("rules/money.cxl", MONEY);
        editor.open("pipeline.yaml", &PIPELINE.replace(old, new).replace("customer.upper()", "customer.‸"));
        offers(&mut editor, &["upper", "!round"]);
    }
}

#[test]
fn a_module_is_completed_through_a_pipeline_that_uses_it() {
    let mut editor = Editor::start();
    editor.job.write("pipeline.yaml", PIPELINE).write("rules/money.cxl", MONEY);
    editor.open("rules/money.cxl", &MONEY.replace("* flat", "* ‸"));
    offers(&mut editor, &["flat", "parcels", "!amount"]);
}

#[test]
fn signature_help_follows_the_arguments() {
    let signature = |text: &str| {
        let help = changed(LABEL, &format!("emit label = {text}")).ask("signatureHelp");
        (texts(&help["signatures"], "label").concat(), help["activeParameter"].as_u64())
    };
    let (label, active) = signature("customer.replace(\"a,b\", ‸");
    assert!(label.contains("replace("), "{label}");
    assert_eq!(active, Some(1));
    assert_eq!(signature("money.fee(id.abs() + ‸"), ("fee(parcels)".to_owned(), Some(0)));
    assert_eq!(signature("customer.upper() ‸"), (String::new(), None));
}
