//! Fields that hold several values: `split_to_rows`, `split_values` and `multiple` columns.

use clinker_plan::source::{SourceColumn, SplitToRows, SplitValues};

use crate::config::{Key, Setting, keys};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Check, Report};
use crate::nodes::order::refuse_repeats;

keys! { pub KEYS:
    split_to_rows: List(&Either(&[Text, Record(&[TO_ROWS])])),
        "Fields whose every occurrence gives a record.";
    split_values: List(&Either(&[Text, Record(&[TO_VALUES])])), "Fields whose text is split into an array.";
    ..Key::refused("array_paths", Code::E360,
        "it is retired; use `split_to_rows`, `split_values`, or `multiple: true` on a column");
}

keys! { pub TO_ROWS:
    field: Text, required, "The dotted path of the array or repeated element.";
    mode: Word(&["extract", "split"]), default("extract"),
        "Whether the occurrence's fields lose that path, or keep it.";
    keep_empty: Flag, default("true"), "Whether a record with no occurrence is kept.";
    position_column: Text, "A field for the occurrence's position, from 1.";
}

keys! { pub TO_VALUES:
    field: Text, required, "The input name of a `multiple` column.";
    delimiter: Text, default(";"), "The text between the values.";
    escape: Text, "CSV: a character that makes the next one literal.";
    json: Flag, default("false"), "CSV: whether the cell is a JSON array.";
}

/// Lowers `split_to_rows`, and sets the `split` of `columns` from `split_values`.
pub fn lower(
    check: &mut Check<'_>,
    config: Setting<'_>,
    columns: Option<&mut [SourceColumn]>,
    multi_record: bool,
) -> Vec<SplitToRows> {
    let (Some(format), Some(columns)) = (config.variant(), columns) else { return Vec::new() };
    let (report, to_values) = (&mut check.report, config.get(KEYS::split_values));
    refuse_repeats(
        to_values.items().map(|item| item.or_key(TO_VALUES::field)),
        "split_values",
        Code::E358,
        report,
    );
    for item in to_values.items() {
        let Some(field) = item.or_key(TO_VALUES::field).text() else { continue };
        let mut readers =
            columns.iter_mut().filter(|column| column.multiple && &*column.input == field).peekable();
        let split = match readers.peek() {
            _ if multi_record => Err("a file with several record types cannot split values"),
            None => Err("it must be the input name of a column with `multiple: true`"),
            Some(_) => split_values(item, format),
        };
        let split = split.unwrap_or_else(|cause| {
            report.add(mistake(item.or_key(TO_VALUES::field).loc(), "split_values", field, cause));
            SplitValues::Json
        });
        readers.for_each(|column| column.split = Some(split.clone()));
    }
    for column in columns.iter().filter(|column| {
        column.multiple && column.split.is_none() && !matches!(format, "json" | "xml" | "parquet")
    }) {
        let at = report
            .columns
            .iter()
            .find(|(name, _)| *name == column.name)
            .map_or(config.key_loc(), |(_, at)| at.clone());
        let help = if multi_record {
            "remove `multiple`".to_owned()
        } else {
            format!("add `split_values: [{}]` to the source", column.input)
        };
        let message =
            format!("the column `{}` is `multiple`, but a {format} field holds one value", column.name);
        report.add(Diagnostic::new(Code::E361, at, message).help(help));
    }
    split_to_rows(config, format, columns, report)
}

fn mistake(at: Loc, key: &str, field: &str, cause: &str) -> Diagnostic<Loc> {
    Diagnostic::new(Code::E358, at, format!("`{key}` on `{field}`: {cause}"))
}

/// The text, if it is exactly one character.
pub fn character(text: &str) -> Option<char> {
    text.parse().ok()
}

fn split_values(item: Setting<'_>, format: &str) -> Result<SplitValues, &'static str> {
    let item = item.long_form();
    let (delimiter, escape) =
        (item.get(TO_VALUES::delimiter).text().unwrap_or_default(), item.get(TO_VALUES::escape).text());
    match (escape, item.get(TO_VALUES::json).flag()) {
        _ if delimiter.is_empty() => Err("the `delimiter` is empty"),
        (None, false) => Ok(SplitValues::Delimited(delimiter.to_owned())),
        _ if format != "csv" => Err("`escape` and `json` are only for CSV"),
        (Some(_), true) => Err("`escape` and `json` do not go together"),
        (None, true) => Ok(SplitValues::Json),
        (Some(escape), false) => match (character(delimiter), character(escape)) {
            (Some(delimiter), Some(escape)) if delimiter != escape => {
                Ok(SplitValues::Escaped { delimiter, escape })
            }
            _ => Err("`escape` and `delimiter` must be two different single characters"),
        },
    }
}

fn split_to_rows(
    config: Setting<'_>,
    format: &str,
    columns: &[SourceColumn],
    report: &mut Report,
) -> Vec<SplitToRows> {
    let list = config.get(KEYS::split_to_rows);
    refuse_repeats(list.items().map(|item| item.or_key(TO_ROWS::field)), "split_to_rows", Code::E358, report);
    refuse_repeats(
        list.items().map(|item| item.get(TO_ROWS::position_column)),
        "split_to_rows",
        Code::E358,
        report,
    );
    let entry = |item: Setting<'_>| {
        let (field, item) = (item.or_key(TO_ROWS::field), item.long_form());
        let entry = SplitToRows {
            field: field.text()?.to_owned(),
            extract: item.get(TO_ROWS::mode).word() == Some("extract"),
            keep_empty: item.get(TO_ROWS::keep_empty).flag(),
            position_column: item.get(TO_ROWS::position_column).text().map(Into::into),
        };
        Some((entry, field.loc()))
    };
    let entries: Vec<_> = list.items().filter_map(entry).collect();
    for (SplitToRows { field, .. }, at) in &entries {
        let encloses = |outer: &&SplitToRows| {
            (format == "xml" || outer.extract)
                && field.strip_prefix(&outer.field).is_some_and(|rest| rest.starts_with('.'))
        };
        let cause = if !matches!(format, "json" | "xml") {
            "only JSON and XML have repeated fields; for several values in one cell, use `split_values`"
                .to_owned()
        } else if field.split('.').any(str::is_empty) {
            "the path has an empty segment".to_owned()
        } else if columns.iter().any(|column| column.multiple && *column.input == **field) {
            "it is also a `multiple` column; choose between a record for each value and an array".to_owned()
        } else if let Some(outer) = entries.iter().map(|(entry, _)| entry).find(encloses) {
            let fix = if format == "xml" { "keep one of them" } else { "give the outer one `mode: split`" };
            format!("it lies beneath `{}`; {fix}", outer.field)
        } else {
            continue;
        };
        report.add(mistake(at.clone(), "split_to_rows", field, &cause));
    }
    entries.into_iter().map(|(entry, _)| entry).collect()
}
