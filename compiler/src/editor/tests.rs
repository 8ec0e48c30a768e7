use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use regex::Regex;

use crate::config::{Key, Shape};
use crate::nodes::NODE;
use crate::{Database, Options};

const CHAIN: &str = "\
pipeline: { name: chain }
nodes:
  - { type: source, name: a, config: { type: csv, path: a.csv, schema: [{ name: id, type: int }] } }
  - { type: transform, name: b, input: a, config: { cxl: emit x = id + 1 } }
  - { type: transform, name: c, input: b, config: { cxl: emit y = x * 2 } }
  - { type: sink, name: d, input: c, config: { type: csv, path: d.csv } }
";

/// How many nodes are checked again after `old` becomes `new`.
fn rechecked(old: &str, new: &str) -> usize {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let mut database = Database::observed(move |event| {
        if let salsa::EventKind::WillExecute { database_key } = event.kind {
            counter
                .fetch_add(format!("{database_key:?}").starts_with("check_node").into(), Ordering::Relaxed);
        }
    });
    let path = Path::new("chain.yaml");
    database.set_file(path, CHAIN.as_bytes());
    let unit = database.unit(path, Options::default());
    assert_eq!(database.diagnostics(unit), []);
    assert_eq!(count.swap(0, Ordering::Relaxed), 4);
    database.set_file(path, CHAIN.replace(old, new).as_bytes());
    database.diagnostics(unit);
    count.load(Ordering::Relaxed)
}

#[test]
fn an_edit_that_keeps_a_nodes_schema_rechecks_that_node_alone() {
    assert_eq!(rechecked("id + 1", "id + 1000"), 1);
    assert_eq!(rechecked("nodes:", "# moved down\nnodes:"), 0);
    assert_eq!(rechecked("id + 1", "id + 1.5"), 3);
}

#[test]
fn a_change_on_disk_is_seen_once_the_disk_is_invalidated() {
    let folder = tempfile::tempdir().unwrap();
    let (mut database, path) = (Database::default(), folder.path().join("chain.yaml"));
    let text = format!("{CHAIN}  - {{ type: composition, name: e, input: c, use: step.comp.yaml }}\n");
    database.set_file(&path, text.as_bytes());
    let unit = database.unit(&path, Options::new(&path, None));
    let is_missing = |database: &Database| database.diagnostics(unit)[0].message.contains("there is no file");
    assert!(is_missing(&database));
    std::fs::create_dir(folder.path().join("parts")).unwrap();
    std::fs::write(folder.path().join("parts/step.comp.yaml"), "").unwrap();
    unit.disk(&database).invalidate(&mut database);
    assert!(!is_missing(&database));
}

/// Adds the keys that take CXL to the first set, and those that take a map of it to the second.
fn cxl_keys(name: &'static str, shape: &Shape, found: &mut [BTreeSet<&'static str>; 2]) {
    let mut record = |groups: &[&[Key]]| {
        groups.iter().copied().flatten().for_each(|key| cxl_keys(key.name, &key.shape, found));
    };
    match shape {
        Shape::Cxl => drop(found[0].insert(name)),
        Shape::Map(Shape::Cxl) => drop(found[1].insert(name)),
        Shape::List(inner) | Shape::Map(inner) => cxl_keys(name, inner, found),
        Shape::Either(choices) => choices.iter().for_each(|choice| cxl_keys(name, choice, found)),
        Shape::Record(groups) => record(groups),
        Shape::Tagged(tagged) => {
            record(tagged.common);
            tagged.variants.iter().for_each(|variant| record(variant.keys));
        }
        _ => {}
    }
}

#[test]
fn the_grammars_list_of_the_keys_that_take_cxl_is_current() {
    let mut keys = Default::default();
    cxl_keys("", &NODE, &mut keys);
    let [single, maps] = keys.map(|keys| format!("({})", Vec::from_iter(keys).join("|")));
    let listed = |key: &str| Regex::new(&format!(r"\((\w+\|)*{key}(\|\w+)*\)")).unwrap();
    for file in ["textmate/yaml-injection.tmLanguage.json", "tree-sitter/yaml/injections.scm"] {
        let path = format!("{}/../grammar/editors/{file}", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(&path).unwrap();
        let current = listed("cxl").replace_all(&text, &single);
        let current = listed("conditions").replace_all(&current, &maps);
        if std::env::var_os("UPDATE").is_some() {
            std::fs::write(path, &*current).unwrap();
        } else {
            assert!(current == text, "run `UPDATE=1 cargo test is_current`");
        }
    }
}
