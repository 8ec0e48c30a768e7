//! Counts the queries that the channels of one pipeline run.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::driver::channels::combinations;
use crate::{Database, Options};

const STEPS: usize = 48;
const CHANNELS: usize = 200;

#[test]
fn channels_share_the_checks_of_the_nodes_that_they_leave_alone() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    };
    let steps = (1..=STEPS).map(|step| {
        format!(
            "- {{ type: transform, name: s{step}, input: s{}, config: {{ cxl: emit n = n + {step} }} }}\n",
            step - 1
        )
    });
    write(
        "base.yaml",
        format!(
            "pipeline: {{ name: chain }}\nnodes:
- {{ type: source, name: s0, config: {{ type: csv, path: in.csv, schema: [{{ name: n, type: int }}] }} }}
{}- {{ type: sink, name: out, input: s{STEPS}, config: {{ type: csv, path: 'out{{channel}}.csv' }} }}",
            String::from_iter(steps)
        ),
    );
    for id in 0..CHANNELS {
        write(&format!("channel/t{id}/channel.cfg.yaml"), format!("channel: {{ name: t{id} }}"));
        write(
            &format!("channel/t{id}/base.yaml"),
            format!(
                "channel: {{ target: ../../base.yaml }}
vars: {{ static: {{ fee{id}: {{ type: int, default: 1 }} }} }}
overrides:
- {{ op: set, target: s0, field: config.path, value: in{id}.csv }}
- {{ op: add, after: s9, node: {{ type: transform, name: own{id}, config: {{ cxl: emit n = n + $vars.fee{id} }} }} }}"
            ),
        );
    }
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let database = Database::observed(move |event| {
        if let salsa::EventKind::WillExecute { database_key } = event.kind {
            counter
                .fetch_add(format!("{database_key:?}").starts_with("check_node").into(), Ordering::Relaxed);
        }
    });
    let path = folder.path().join("base.yaml");
    let units = combinations(&database, database.unit(&path, Options::new(&path, None)));
    assert_eq!(units.len(), CHANNELS);
    units.into_iter().for_each(|unit| assert_eq!(database.diagnostics(unit), []));
    // Each channel has four nodes of its own: the source, the new node, its reader and the sink. The others are checked
    // for the base, and at most once more for all channels, since the new node changes what is known of `n`.
    let count = count.load(Ordering::Relaxed);
    assert!((CHANNELS * 4..=CHANNELS * 4 + 2 * (STEPS + 2)).contains(&count), "{count} nodes were checked");
}
