use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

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
            counter.fetch_add(format!("{database_key:?}").starts_with("check_node").into(), Ordering::Relaxed);
        }
    });
    let path = Path::new("chain.yaml");
    database.set_file(path, CHAIN.as_bytes());
    let job = database.job(path, Options::default());
    assert_eq!(database.diagnostics(job), []);
    assert_eq!(count.swap(0, Ordering::Relaxed), 4);
    database.set_file(path, CHAIN.replace(old, new).as_bytes());
    database.diagnostics(job);
    count.load(Ordering::Relaxed)
}

#[test]
fn an_edit_that_keeps_a_nodes_schema_rechecks_that_node_alone() {
    assert_eq!(rechecked("id + 1", "id + 1000"), 1);
    assert_eq!(rechecked("nodes:", "# moved down\nnodes:"), 0);
    assert_eq!(rechecked("id + 1", "id + 1.5"), 3);
}
