//! An array or a map in a format that has one text for each column.

use clinker_grammar::cxl::spell;
use clinker_plan::Type;
use clinker_plan::sink::{Sink, WriteFormat};

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Node, Pass};
use crate::model::{VertexKind, WrittenColumn};

pub const LINT: Lint =
    Lint { code: Code::W950, explanation: EXPLANATION, passes: &[Pass::Node(VertexKind::Sink, check)] };

const EXPLANATION: &str = r#"
CSV and fixed-width files have no form for a map, and they and XML write an array only if its column is declared
`multiple`. The first such value fails the run. Join it into text, declare it `multiple: true` in the sink's `schema`, or
leave it out with `exclude`.

```diff in=transform
-cxl: emit words = customer.split(" ")
+cxl: emit words = customer.split(" ").join(";")
```
"#;

fn check(node: &Node<'_>) -> Vec<Diagnostic<Loc>> {
    let Some(format) = node.sink().and_then(Sink::format) else { return Vec::new() };
    let warn = |WrittenColumn { name, incoming, ty, .. }: WrittenColumn| {
        let value = spell(&incoming);
        let (what, cure) = match (ty, format) {
            (Type::Map(..), WriteFormat::Csv(_) | WriteFormat::FixedWidth(_)) => {
                ("a map", format!("emit `{value}.to_json()`"))
            }
            (Type::Array(_), WriteFormat::FixedWidth(_)) => {
                ("an array", format!("emit `{value}.join(\";\")`"))
            }
            (Type::Array(_), WriteFormat::Csv(csv)) if csv.arrays.contains_key(&name) => return None,
            (Type::Array(_), WriteFormat::Xml(xml))
                if xml.arrays.get(&name).is_some_and(|own| own.multiple) =>
            {
                return None;
            }
            (Type::Array(_), WriteFormat::Csv(_) | WriteFormat::Xml(_)) => (
                "an array",
                format!("emit `{value}.join(\";\")`, declare it `multiple: true` in the sink's `schema`"),
            ),
            _ => return None,
        };
        let message = format!(
            "the column `{name}` is {what}, and the first that reaches this {} sink fails the run",
            format.name()
        );
        let warning = node.config().tag().diagnostic(LINT.code, message).here("this format");
        let help = format!("{cure}, or leave it out with `exclude: [{incoming}]`");
        Some(warning.label(Loc::Column(incoming), "the column comes from here").help(help))
    };
    node.written().into_iter().filter_map(warn).collect()
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        sink("emit a = [1] emit b = {k: 1}", "type: csv, path: o.csv", "W950 csv; W950 csv");
        sink("emit a = [1] emit b = {k: 1}", "type: xml, path: o.xml", "W950 xml");
        sink("emit a = [1] emit b = {k: 1}", "type: json, path: o.json", "");
        sink("emit a = [1] emit b = a[0]", "type: csv, path: o.csv, exclude: [a]", "");
        sink("emit a = [1]", "type: csv, path: o.csv, schema: [{ name: a, type: int, multiple: true }]", "");
    }
}
