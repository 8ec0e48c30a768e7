//! A sink writes one format under the file ending of another.

use clinker_grammar::Span;

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Node, Pass};
use crate::model::VertexKind;
use crate::nodes::sink::target;

pub const LINT: Lint =
    Lint { code: Code::W956, explanation: EXPLANATION, passes: &[Pass::Node(VertexKind::Sink, check)] };

const EXPLANATION: &str = r#"
A sink's `type` chooses the format, and the ending of its `path` has no say. Whatever opens the file by its ending will
misread it.

```diff in=sink
-path: out.json
+path: out.csv
```
"#;

const FORMATS: [&str; 6] = ["csv", "json", "ndjson", "xml", "parquet", "xlsx"];

fn check(node: &Node<'_>) -> Vec<Diagnostic<Loc>> {
    Vec::from_iter(check_ending(node))
}

fn check_ending(node: &Node<'_>) -> Option<Diagnostic<Loc>> {
    let (config, format) = (node.config(), node.sink()?.format()?.name());
    let (path, declared) =
        (config.get(target::KEYS::path), config.variant().filter(|name| FORMATS.contains(name))?);
    let written = &*path.scalar()?.text;
    let ending = written.rsplit_once('.')?.1;
    let named = FORMATS
        .into_iter()
        .find(|name| name.eq_ignore_ascii_case(ending) && ![declared, format].contains(name))?;
    let warning =
        path.diagnostic(LINT.code, format!("it writes {format} into a file that ends in `.{ending}`"));
    let keys = if named == "ndjson" {
        "`type: json` with `options: { format: ndjson }`".to_owned()
    } else {
        format!("`type: {named}`")
    };
    let title = format!("end the path in `.{format}`, or write {keys}");
    Some(match path.raw_text() == Some(written) {
        true => warning.suggest(
            title,
            path.loc().within(Span::new(written.len() - ending.len(), written.len())),
            format,
        ),
        false => warning.help(title),
    })
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        sink("", "type: csv, path: o.JSON", "W956 o.JSON -> csv");
        sink("", "type: json, path: o.ndjson", "W956 o.ndjson -> json");
        sink("", "type: json, path: o.ndjson, options: { format: ndjson }", "");
        sink("", "type: json, path: o.json, options: { format: ndjson }", "");
        sink("", "type: csv, path: o.txt", "");
    }
}
