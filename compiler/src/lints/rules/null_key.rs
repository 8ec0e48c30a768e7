//! A table refuses a row whose key is null.

use clinker_grammar::cxl::spell;

use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Node, Pass};
use crate::model::VertexKind;
use crate::nodes::database::sink::KEYS;

pub const LINT: Lint =
    Lint { code: Code::W901, explanation: EXPLANATION, passes: &[Pass::Node(VertexKind::Sink, check)] };

const EXPLANATION: &str = r#"
A column of `primary_keys` may be null, and a null identifies no row. Drop such records with `filter`, give the column a
default with `??`, or reject them at the source with `required: true`.

```diff in=source
 schema:
-  - { name: id, type: nullable(int) }
+  - { name: id, type: nullable(int), required: true }
```

```diff in=nodes
 - type: sink
   name: out
   input: orders
   config: { type: database, url: "sqlite:shop.db", table: orders, primary_keys: [id] }
```
"#;

fn check(node: &Node<'_>) -> Vec<Diagnostic<Loc>> {
    let written = node.written();
    let warn = |key: Setting<'_>| {
        let column = written.iter().find(|column| Some(&*column.name) == key.text())?;
        column.facts.null_origin()?;
        let (name, incoming) = (&column.name, spell(&column.incoming));
        let message =
            format!("the key column `{name}` may be null, and the table cannot identify such a record");
        Some(key.diagnostic(LINT.code, message).null_origin(&column.facts).help(format!(
            "drop those records with `filter {incoming} is not null`, give it a default with `??`, or declare it \
             `required: true` at its source"
        )))
    };
    node.config().get(KEYS::primary_keys).items().filter_map(warn).collect()
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        let table = "type: database, url: 'sqlite:a.db', table: t, primary_keys:";
        sink("", &format!("{table} [id, tip]"), "W901 tip");
        sink("", &format!("{table} [key], mapping: [key: tip]"), "W901 key");
        sink("filter tip > 0", &format!("{table} [tip]"), "");
        sink("emit key = tip filter tip is not null", &format!("{table} [key]"), "");
        sink("emit tip = tip ?? 0", &format!("{table} [tip]"), "");
    }
}
