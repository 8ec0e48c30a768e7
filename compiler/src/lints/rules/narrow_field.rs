//! A fixed-width field that cannot hold a value which is known to come.

use chrono::NaiveDate;
use clinker_plan::sink::{FixedField, Sink, WriteFormat};
use clinker_plan::{Builtin, Cell, Type, Value};
use clinker_semantics::scalar::{self, Scratch};

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Node, Pass};
use crate::model::{VertexKind, WrittenColumn};
use crate::nodes::columns::{COLUMN, Column, layout};
use crate::nodes::sink;

pub const LINT: Lint =
    Lint { code: Code::W952, explanation: EXPLANATION, passes: &[Pass::Node(VertexKind::Sink, check)] };

const EXPLANATION: &str = r#"
A value that is longer than its field fails the run. This field is narrower than one of the values that its column is
known to have, or than any date in its form. Widen it or, if values are to be cut, write out its `truncation`.

```diff in=transform
 cxl: emit size = if amount > 100 then "large" else "S"
```

```diff in=sink
 type: fixed_width
 path: out.dat
 include_unmapped: false
 schema:
-  - { name: size, type: string, width: 1 }
+  - { name: size, type: string, width: 5 }
```
"#;

fn check(node: &Node<'_>) -> Vec<Diagnostic<Loc>> {
    let Some(WriteFormat::FixedWidth(format)) = node.sink().and_then(Sink::format) else { return Vec::new() };
    let written = node.written();
    let warn = |column: &Column<'_>| {
        let (setting, name) = (column.setting, column.name);
        let field = format.fields.iter().find(|field| *field.name == *name)?;
        let (needed, what) = longest(written.iter().find(|own| *own.name == *name)?, field)?;
        (needed > field.bytes.len() && !setting.get(layout::KEYS::truncation).is_given()).then_some(())?;
        let message = format!(
            "the field `{name}` has a width of {}, but {what} takes {needed}, so it fails the run",
            field.bytes.len()
        );
        Some(match setting.get(layout::KEYS::width).given() {
            Some(width) => {
                width.diagnostic(LINT.code, message).rewrite("give it a `width` of", needed.to_string())
            }
            None => setting
                .get(COLUMN::name)
                .diagnostic(LINT.code, message)
                .help(format!("give it {needed} bytes")),
        })
    };
    node.with_columns(node.config().get(sink::KEYS::schema), |columns| {
        columns.iter().filter_map(warn).collect()
    })
}

/// The bytes that some value of the column is sure to take, and what a message calls that value.
fn longest(column: &WrittenColumn, field: &FixedField) -> Option<(usize, String)> {
    match (column.ty, &field.format) {
        (Type::Date, None) => Some(("YYYYMMDD".len(), "a date".to_owned())),
        (Type::DateTime, None) => Some(("YYYYMMDDhhmmss".len(), "a datetime".to_owned())),
        (Type::Date | Type::DateTime, Some(format)) => {
            Some((shortest_date(format)?, "a date in its `format`".to_owned()))
        }
        _ => {
            let texts = column
                .facts
                .values
                .as_ref()
                .filter(|_| field.implied_decimals.is_none())?
                .iter()
                .map(Value::to_string);
            texts.max_by_key(String::len).map(|text| (text.len(), format!("the value `{text}`")))
        }
    }
}

/// The fewest bytes that a date takes in `format`. The first week of each month has every name, and the shortest numbers.
fn shortest_date(format: &str) -> Option<usize> {
    let (days, mut scratch) =
        ((1..=12).flat_map(|month| (1..=7).map(move |day| (month, day))), Scratch::default());
    let lengths = days.map(|(month, day)| {
        let moment = Cell::DateTime(NaiveDate::from_ymd_opt(2001, month, day)?.and_hms_opt(1, 1, 1)?);
        let Ok(Cell::String(text)) =
            scalar::method(Builtin::FormatDate, moment, &[Cell::String(format)], &mut scratch)
        else {
            return None;
        };
        Some(text.len())
    });
    lengths.min().flatten()
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        let field = |name: &str, rest: &str| {
            format!(
                "type: fixed_width, path: o.dat, include_unmapped: false, mapping: [{name}], schema: [{{ name: {name}, {rest} }}]"
            )
        };
        sink("", &field("status", "type: string, width: 3"), "W952 3 -> 4");
        sink("", &field("day", "type: date, width: 6"), "W952 6 -> 8");
        sink("", &field("day", "type: date, width: 9, format: '%-d %B %Y'"), "W952 9 -> 10");
        sink("", &field("day", "type: date, width: 6, format: '%y%m%d'"), "");
        sink("", &field("status", "type: string, width: 1, truncation: silent"), "");
        sink("", &field("name", "type: string, width: 1"), "");
    }
}
