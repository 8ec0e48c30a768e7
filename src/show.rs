//! Values, rows and tables as the tools print them.

use std::path::{Path, PathBuf};

use clinker_compiler::portable;
use clinker_formats::json_writer::{compact, ndjson_line};
use clinker_plan::sink::Nulls;
use clinker_plan::{Map, Name, Value};
use clinker_semantics::paths::resolve;
use clinker_semantics::text::escaped;

/// The most characters of a value that a table or a hint has room for.
const MOST_CHARACTERS: usize = 40;

/// `null`; a string, an array or a map as JSON; anything else in its text form.
pub fn shown(value: &Value) -> String {
    match value {
        Value::Null | Value::String(_) | Value::Array(_) | Value::Map(_) => {
            // JSON leaves these as they are, and a terminal or YAML would act on them.
            let escape = |character: char| match character {
                '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                    format!("\\u{:04x}", u32::from(character))
                }
                _ => character.to_string(),
            };
            json(value).chars().map(escape).collect()
        }
        _ => value.to_string(),
    }
}

/// Like [`shown`], but a long value is cut.
pub fn shown_briefly(value: &Value) -> String {
    let text = shown(value);
    if text.chars().count() <= MOST_CHARACTERS {
        text
    } else {
        text.chars().take(MOST_CHARACTERS - 1).chain(['…']).collect()
    }
}

/// As in `{ id: 7, net: 2.50 }`.
pub fn shown_row(row: &[(Name, Value)]) -> String {
    let cells =
        Vec::from_iter(row.iter().map(|(name, value)| format!("{}: {}", escaped(name), shown(value))));
    if cells.is_empty() { "{}".to_owned() } else { format!("{{ {} }}", cells.join(", ")) }
}

/// Compact JSON.
pub fn json(value: &Value) -> String {
    let mut out = Vec::new();
    compact(&mut out, value);
    String::from_utf8_lossy(&out).into_owned()
}

/// The line that a JSON sink writes for `row`. One that it would refuse is shown all the same.
pub fn json_line(row: &[(Name, Value)]) -> String {
    match ndjson_line(row, Nulls::Preserve) {
        Ok(line) => String::from_utf8_lossy(&line).into_owned(),
        Err(_) => json(&Map::from_iter(row.iter().cloned()).into()) + "\n",
    }
}

/// `lines` in columns that are two spaces apart. `is_number` says which of them are aligned right.
pub fn table(lines: &[Vec<String>], is_number: &[bool]) -> String {
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..is_number.len()).map(width).collect();
    let line = |cells: &Vec<String>| {
        let padded =
            cells.iter().zip(&widths).zip(is_number).map(|((cell, &width), &is_number)| match is_number {
                true => format!("{cell:>width$}"),
                false => format!("{cell:width$}"),
            });
        format!("{}\n", Vec::from_iter(padded).join("  ").trim_end_matches(' '))
    };
    lines.iter().map(line).collect()
}

/// `path` as it is from the working directory.
pub fn relative(path: &Path) -> PathBuf {
    if path.is_relative() {
        return portable(path).into();
    }
    let (path, here) = (resolve(path), resolve(Path::new("")));
    let shared = path.components().zip(here.components()).take_while(|(a, b)| a == b).count();
    here.components()
        .skip(shared)
        .map(|_| std::path::Component::ParentDir)
        .chain(path.components().skip(shared))
        .collect()
}
