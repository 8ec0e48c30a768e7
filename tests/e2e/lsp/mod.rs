//! Talks to `clinker lsp` as an editor does. In a text, `‸` marks the cursor.

mod channels;
mod client;
mod combine;
mod completion;
mod facts;
mod jobs;
mod navigation;
mod rename;
mod session;
mod tools;

use self::client::Editor;

const PIPELINE: &str = r#"pipeline:
  name: orders
  vars: { limit: 100 }
nodes:
  - type: source
    name: orders
    config:
      type: csv
      path: orders.csv
      schema:
        - { name: id, type: int }
        - { name: customer, type: string }
        - { name: amount, type: decimal }
        - { name: ship date, type: date }
  - type: transform
    name: priced
    input: orders
    config:
      cxl: |
        use money
        let rate = 2 # doubled
        emit total = amount * rate
        emit label = customer.upper()
        emit fee = money.fee(id)
  - type: route
    name: by_size
    input: priced
    config:
      conditions:
        large: total > $vars.limit
      default: small
  - type: sink
    name: out
    input: by_size.large
    config:
      type: csv
      path: out.csv
      mapping:
        - id
        - sum: total
      exclude: [customer]
      sort_order:
        - { field: total, order: desc }
"#;

const MONEY: &str = "let flat = 3\n# What an order costs to send.\nfn fee(parcels) = parcels * flat\n";

/// An editor on [`PIPELINE`], where the one `old` has become `new`.
fn changed(old: &str, new: &str) -> Editor {
    assert_eq!(PIPELINE.matches(old).count(), 1, "{old}");
    let mut editor = Editor::start();
    editor.job.write("rules/money.cxl", MONEY);
    editor.open("pipeline.yaml", &PIPELINE.replace(old, new));
    editor
}

/// An editor on [`PIPELINE`], with the cursor in the one place that `marked` shows.
fn at(marked: &str) -> Editor {
    changed(&marked.replace('‸', ""), marked)
}
