//! A SeaTunnel job gets what a pipeline does, from the same declarations.

use super::client::Editor;
use super::completion::offers;
use super::navigation::{definitions, hover_has, references};
use super::rename::rename;

const JOB: &str = r#"source {
  FakeSource {
    plugin_output = "stock"
    schema { fields { sku = string, qty = int } }
  }
}
transform {
  Sql { plugin_input = stock, plugin_output = priced, query = "select sku, qty * 2.5 as worth from dual" }
}
sink {
  LocalFile {
    plugin_input = [priced]
    path = out
    sink_columns = [worth]
  }
}
"#;

fn changed(old: &str, new: &str) -> Editor {
    assert_eq!(JOB.matches(old).count(), 1, "{old}");
    let mut editor = Editor::start();
    editor.open("job.conf", &JOB.replace(old, new));
    editor
}

fn at(marked: &str) -> Editor {
    changed(&marked.replace('‸', ""), marked)
}

#[test]
fn mistakes_are_shown_and_other_files_left_alone() {
    assert_eq!(changed("[worth]", "[wort]").codes("job.conf"), ["E806"]);
    let mut editor = Editor::start();
    editor.open("nginx.conf", "server {\n  ‸listen 80;\n}\n");
    assert!(editor.ask("hover").is_null() && !editor.has_diagnostics("nginx.conf"));
}

#[test]
fn plugins_options_values_data_sets_and_columns_are_completed() {
    offers(&mut changed("  LocalFile {", "  Con‸\n  LocalFile {"), &["Console", "Jdbc", "!FakeSource"]);
    offers(
        &mut changed("path = out", "path = out\n    ‸"),
        &["batch_size", "compress_codec", "!path", "!type"],
    );
    offers(&mut changed("path = out", "path = out\n    data_save_mode = \"‸"), &["DROP_DATA"]);
    offers(&mut changed("[priced]", "[‸"), &["stock", "priced"]);
    offers(&mut changed("[worth]", "[sku, ‸]"), &["worth: float", "!qty"]);
    offers(&mut changed("select sku,", "select ‸,"), &["sku", "qty"]);
}

#[test]
fn names_are_described_followed_and_renamed() {
    hover_has(&mut at("[pri‸ced]"), &["worth: float"]);
    hover_has(&mut at("q‸ty * 2.5"), &["qty: int", "job.conf:4"]);
    hover_has(&mut at("Fake‸Source"), &["Rows that are written out"]);
    hover_has(&mut at("pa‸th"), &["The folder."]);
    assert_eq!(definitions(&mut at("[wor‸th]")).len(), 1);
    assert_eq!(references(&mut at("\"sto‸ck\"")).len(), 1);
    let renamed = rename(&mut at("\"sto‸ck\""), "all parts").unwrap();
    assert!(renamed.len() == 2 && renamed.iter().all(|line| line.contains("= \"all parts\"")), "{renamed:?}");
}
