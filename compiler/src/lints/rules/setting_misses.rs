//! A sink's setting that names no column, or that cannot act on the one it names.

use clinker_grammar::Span;
use clinker_plan::Type;
use clinker_plan::sink::WriteFormat;

use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Node, Pass};
use crate::model::{Report, VertexKind, WrittenColumn};
use crate::nodes::columns::{COLUMN, Column};
use crate::nodes::sink::{self, mapping, projection};

pub const LINT: Lint = Lint {
    code: Code::W951,
    explanation: EXPLANATION,
    passes: &[Pass::Node(VertexKind::Sink, check_incoming), Pass::Node(VertexKind::Sink, check_schema)],
};

const EXPLANATION: &str = r#"
A sink accepts a name that no schema declares, since the file may carry such a column. One that is a slip away from a
known column is probably a misspelling, and the setting then does nothing. Nor does a sink's `schema` convert or check
values: `scale` rounds only decimals, and `required`, `enum` and `path` act only in a source.

```diff in=sink
-exclude: [custmer]
+exclude: [customer]
```
"#;

/// Checks the names of incoming columns, in `exclude` and `mapping`.
fn check_incoming(node: &Node<'_>) -> Vec<Diagnostic<Loc>> {
    let (Some(lowered), config, schema) = (node.sink(), node.config(), &node.output.schema) else {
        return Vec::new();
    };
    let (known, projection) = (|| schema.visible().map(|(_, field)| &*field.name), &lowered.projection);
    let mut found = Vec::new();
    for (item, exclusion) in config.get(projection::KEYS::exclude).items().zip(&projection.excluded) {
        if !known().any(|name| exclusion.covers(name)) {
            let written = known().filter(|name| !projection.excluded.iter().any(|other| other.covers(name)));
            found.extend(near_miss(item, written, true, "is still written"));
        }
    }
    let (entries, _) =
        mapping::items(config.get(projection::KEYS::mapping), Some(schema), &mut Report::default());
    for entry in entries.iter().filter(|entry| !entry.source_name().starts_with('$')) {
        if schema.find(entry.source_name()).is_none() {
            let unmapped = known().filter(|name| entries.iter().all(|other| other.source_name() != *name));
            found.extend(near_miss(entry.source, unmapped, false, "is not what this reads"));
        }
    }
    found
}

fn check_schema(node: &Node<'_>) -> Vec<Diagnostic<Loc>> {
    node.with_columns(node.config().get(sink::KEYS::schema), |declared| {
        let (written, mut found) =
            (if declared.is_empty() { Vec::new() } else { node.written() }, Vec::new());
        for column in declared {
            match written.iter().find(|own| *own.name == *column.name) {
                Some(own) => found.extend(idle_scale(node, column, own)),
                None => {
                    let names = written.iter().map(|own| &*own.name);
                    let undeclared = names.filter(|name| declared.iter().all(|other| other.name != *name));
                    found.extend(near_miss(
                        column.setting.get(COLUMN::name),
                        undeclared,
                        false,
                        "gets none of these settings",
                    ));
                }
            }
            found.extend(source_keys(column));
        }
        found
    })
}

fn idle_scale(node: &Node<'_>, column: &Column<'_>, written: &WrittenColumn) -> Option<Diagnostic<Loc>> {
    let scale = column.setting.get(COLUMN::scale).given()?;
    let converts = matches!(node.sink()?.format(), Some(WriteFormat::Parquet(_)));
    (!converts && matches!(written.ty, Type::Int | Type::Float | Type::String)).then(|| {
        let (name, ty, places) = (column.name, written.ty, scale.text().unwrap_or_default());
        let message = format!("`{name}` arrives as {ty}, and `scale` acts only on a decimal, so it is written as it is");
        let help = format!("convert it in a transform, with `to_decimal(38, {places})`, or declare it `decimal` at its source");
        scale.key_diagnostic(LINT.code, message).help(help)
    })
}

/// The keys that act only in a source's `schema`.
fn source_keys<'a>(column: &Column<'a>) -> impl Iterator<Item = Diagnostic<Loc>> + use<'a> {
    const VALIDATE: &str = "check it in a transform's `validations`, or at the source";
    let (setting, name) = (column.setting, column.name);
    let keys = [
        (COLUMN::required, VALIDATE),
        (COLUMN::enum_, VALIDATE),
        (COLUMN::path, "rename a column with `mapping`"),
    ];
    keys.into_iter().filter_map(move |(key, help)| {
        let value = setting.get(key).given().filter(|value| key != COLUMN::required || value.flag())?;
        let message = format!("`{key}` has no effect in a sink, so `{name}` is written as it arrives");
        Some(value.key_diagnostic(LINT.code, message).help(help))
    })
}

/// The warning, if `setting` is a slip away from one of `names`. `effect` says what then becomes of that column.
fn near_miss<'a>(
    setting: Setting<'_>,
    mut names: impl Iterator<Item = &'a str>,
    ignores_case: bool,
    effect: &str,
) -> Option<Diagnostic<Loc>> {
    let name = setting.raw_text()?;
    let lower = name.to_lowercase();
    let near = names.find(|own| match ignores_case {
        true => is_slip(&lower, &own.to_lowercase()),
        false => own.to_lowercase() == lower || is_slip(name, own),
    })?;
    let warning =
        setting.diagnostic(LINT.code, format!("no known column is called `{name}`, and `{near}` {effect}"));
    Some(warning.suggest(
        format!("did you mean `{near}`?"),
        setting.loc().within(Span::new(0, name.len())),
        near,
    ))
}

/// Whether `name` has four letters or more, and one letter added, dropped or changed makes it `other`. A digit tells
/// columns apart on purpose.
fn is_slip(name: &str, other: &str) -> bool {
    let [name, other] = [name, other].map(|text| text.chars().collect::<Vec<_>>());
    let start = name.iter().zip(&other).take_while(|(a, b)| a == b).count();
    let end = name[start..].iter().rev().zip(other[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let differences = [&name[start..name.len() - end], &other[start..other.len() - end]];
    name.len() >= 4
        && name != other
        && differences.iter().all(|own| own.len() <= 1 && !own.iter().any(char::is_ascii_digit))
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        sink("", "type: csv, path: o.csv, exclude: [stats, NAME, qty2, nam, other]", "W951 stats -> status");
        sink("", "type: csv, path: o.csv, exclude: [names, name]", "");
        sink("", "type: csv, path: o.csv, mapping: [town: City]", "W951 City -> city");
        sink(
            "",
            "type: csv, path: o.csv, mapping: [total: net], schema: [{ name: totl, type: decimal }, { name: nett, type: int }]",
            "W951 totl -> total",
        );
        sink(
            "",
            "type: csv, path: o.csv, schema: [{ name: rate, type: float, scale: 2 }, { name: net, type: decimal, scale: 2 }]",
            "W951 scale",
        );
        sink("", "type: parquet, path: o.parquet, schema: [{ name: rate, type: decimal, scale: 2 }]", "");
        sink(
            "",
            "type: csv, path: o.csv, schema: [{ name: id, type: int, required: true, enum: [1] }]",
            "W951 required; W951 enum",
        );
    }
}
