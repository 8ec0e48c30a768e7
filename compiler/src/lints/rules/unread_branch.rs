//! A branch that takes records, and that nothing reads.

use clinker_grammar::Span;
use clinker_plan::{Name, NodeKind};

use crate::diagnostic::Code;
use crate::lints::{Finding, Lint, Pass, Pipeline};
use crate::nodes::route::CONFIG;

pub const LINT: Lint = Lint { code: Code::W921, explanation: EXPLANATION, passes: &[Pass::Pipeline(check)] };

const EXPLANATION: &str = r#"
The records that take this branch are dropped without a trace. Read it as `ROUTE.BRANCH` or, if they are to go, start its
name with `_`. The default branch may be left unread.

```diff in=nodes
 - type: route
   name: by
   input: orders
   config:
     conditions:
-      refund: amount < 0
+      _refund: amount < 0
     default: sale
 - { type: sink, name: out, input: by.sale, config: { type: csv, path: out.csv } }
```
"#;

fn check(pipeline: &Pipeline<'_>) -> Vec<Finding> {
    let mut found = Vec::new();
    for (id, kind) in pipeline.kinds() {
        let (NodeKind::Route(route), read @ [_, ..]) = (kind, pipeline.read_ports(id)) else { continue };
        let is_lost = |&(port, name): &(u32, &Name)| {
            port != route.default && !name.starts_with('_') && !read.contains(&port)
        };
        for (port, name) in (0..).zip(&route.branches).filter(is_lost) {
            let warning = pipeline.with_node(id, |node| {
                let (key, _) = node.config().get(CONFIG::conditions).pairs().nth(port as usize)?;
                let message = format!("nothing reads the branch `{name}`, so its records vanish");
                let advice =
                    format!("read it as `{}.{name}` or, if they are to go, call it", pipeline.graph[id].name);
                let at = key.loc().within(Span::new(0, name.len()));
                Some(key.diagnostic(LINT.code, message).rewrite_at(&advice, at, format!("_{name}")))
            });
            found.extend(warning.map(|warning| (Some(id), warning)));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        let route = "type: route, name: by, input: rows, config: { conditions: { a: id > 9, b: id > 1, _c: id > 0 }, default: d }";
        nodes(&[route, "type: transform, name: step, input: by.a, config: { cxl: '' }"], "W921 b -> _b");
        nodes(&[route, "type: transform, name: step, input: rows, config: { cxl: '' }"], "W920 by");
    }
}
