//! A merge that gives a column values of two types, or each record twice.

use clinker_plan::Type;
use foldhash::HashMap;

use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Node, Pass};
use crate::model::VertexKind;
use crate::nodes::references;

pub const LINT: Lint = Lint {
    code: Code::W940,
    explanation: EXPLANATION,
    passes: &[Pass::Node(VertexKind::Merge, types), Pass::Node(VertexKind::Merge, repeats)],
};

const EXPLANATION: &str = r#"
A merge converts nothing. If one input has a column as an int and another as a string, then 7 and `"7"` are different keys
further on, and a comparison holds for only one input's records. An input that is listed twice gives each record twice.

```diff in=nodes
 - type: source
   name: web
   config:
     type: csv
     path: web.csv
     schema:
-      - { name: id, type: string }
+      - { name: id, type: int }
       - { name: customer, type: string }
       - { name: amount, type: decimal }
 - { type: merge, name: all, inputs: [orders, web] }
```
"#;

fn types(node: &Node<'_>) -> Vec<Diagnostic<Loc>> {
    let inputs: Vec<_> = references(node.setting).zip(node.inputs()).collect();
    let mixed = node.output.schema.visible().filter(|(_, field)| field.ty == Type::Any);
    let found = mixed.filter_map(|(_, field)| {
        let typed = inputs.iter().filter_map(|(at, input)| Some((at, input.schema.field(input.schema.find(&field.name)?).ty)));
        let typed: Vec<_> = typed.collect();
        let (&(first_at, first), &(at, ty)) = typed.iter().enumerate().find_map(|(index, later)| {
            Some((typed[..index].iter().find(|earlier| earlier.1.unify(later.1).is_none())?, later))
        })?;
        let (name, first_name, own_name) = (&field.name, first_at.text()?, at.text()?);
        let message = format!(
            "the column `{name}` is of type {first} in `{first_name}` and {ty} in `{own_name}`, so it will hold both"
        );
        let warning = at.diagnostic(LINT.code, message).here(format!("has `{name}` as {ty}"));
        Some(warning.label(first_at.loc(), format!("has it as {first}")).help("declare or convert it to one type in both inputs"))
    });
    found.collect()
}

fn repeats(node: &Node<'_>) -> Vec<Diagnostic<Loc>> {
    let mut seen = HashMap::default();
    let warn = |input: Setting<'_>| {
        let first = seen.insert(input.text()?.to_owned(), input.loc())?;
        let message = format!("`{}` is listed twice, so each of its records comes twice", input.text()?);
        Some(
            input
                .diagnostic(LINT.code, message)
                .label(first, "the first")
                .help("name another node, or remove it"),
        )
    };
    references(node.setting).filter_map(warn).collect()
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        let other = |cxl| format!("type: transform, name: other, input: rows, config: {{ cxl: {cxl} }}");
        let merge = "type: merge, name: step, inputs: [rows, other]";
        nodes(&[&other("emit id = name"), merge], "W940 other");
        nodes(
            &[&other("emit id = net emit qty = rate emit name = null emit day = name.parse_json()"), merge],
            "",
        );
        nodes(&["type: merge, name: step, inputs: [rows, rows]"], "W940 rows");
    }
}
