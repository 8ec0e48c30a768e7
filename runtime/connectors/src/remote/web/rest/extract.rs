//! Rewrites a page of a job's Http source as one JSON object a line, which the ordinary reader then decodes.

use clinker_columns::error::{Result, RunError};
use clinker_formats::json::select::{check, items, push_compact, select};
use clinker_formats::reader::Reading;
use clinker_plan::Name;
use clinker_plan::json_path::JsonPath;
use clinker_plan::rest::{Content, Extraction};
use serde_json::Value;

/// Finds the records of each page of one source.
pub struct Extractor<'a> {
    extraction: &'a Extraction,
    /// Whether a path has yet to be tried. One that finds nothing at its first try is probably misspelt.
    is_untried: bool,
}

impl<'a> Extractor<'a> {
    pub fn new(extraction: &'a Extraction) -> Self {
        Self { extraction, is_untried: true }
    }

    /// The records of `page`, a line each.
    pub fn lines(&mut self, page: &str, reading: Reading<'_>) -> Result<String> {
        let units: Vec<_> = match self.extraction.by_line {
            true => page.lines().flat_map(|line| line.split('\r')).collect(),
            false => Some(page).filter(|page| !page.is_empty()).into_iter().collect(),
        };
        let mut out = String::new();
        for (index, unit) in units.into_iter().enumerate() {
            match &self.extraction.content {
                Content::Text(column) => push_record([(column, &*Value::from(unit).to_string())], &mut out),
                Content::Json { .. } if unit.trim_ascii().is_empty() => {}
                Content::Json { part, fields } => {
                    check(unit).map_err(|(line, cause)| {
                        RunError::io(format!("malformed JSON at line {}: {cause}", index + line))
                            .help("if each line is a JSON value, set `enable_multi_lines = true`")
                    })?;
                    self.push_records(unit.trim_ascii(), part.as_ref(), fields, reading, &mut out)?;
                    self.is_untried = false;
                }
            }
        }
        Ok(out)
    }

    fn push_records(
        &self,
        document: &str,
        part: Option<&JsonPath>,
        fields: &[(Name, JsonPath)],
        reading: Reading<'_>,
        out: &mut String,
    ) -> Result<()> {
        let parts =
            part.map_or_else(|| vec![document], |path| self.find(document, path, "content_field", reading));
        if fields.is_empty() {
            let records = parts.into_iter().flat_map(|part| items(part).unwrap_or_default());
            for record in records.filter(|record| *record != "null") {
                push_compact(record, out);
                out.push('\n');
            }
            return Ok(());
        }
        // As in SeaTunnel, `json_field` sees the list of what `content_field` has found.
        let listed = part.map(|_| format!("[{}]", parts.join(",")));
        let document = listed.as_deref().unwrap_or(document);
        let columns: Vec<_> =
            fields.iter().map(|(_, path)| self.find(document, path, "json_field", reading)).collect();
        let count = columns.iter().map(Vec::len).max().unwrap_or(0);
        // A path with no `*` that leads nowhere is an absent field of the one record.
        if let Some(short) = columns.iter().position(|values| values.len() < count && count > 1) {
            let (name, found) = (&fields[short].0, columns[short].len());
            return Err(RunError::io(format!(
                "`json_field` finds {found} value(s) for `{name}`, but {count} for another column"
            ))
            .help("every path must lead to one value for each record"));
        }
        for row in 0..count {
            let values = columns.iter().map(|values| *values.get(row).unwrap_or(&"null"));
            push_record(fields.iter().map(|(name, _)| name).zip(values), out);
        }
        Ok(())
    }

    /// What `path` leads to in the well-formed `document`.
    fn find<'t>(
        &self,
        document: &'t str,
        path: &JsonPath,
        option: &str,
        reading: Reading<'_>,
    ) -> Vec<&'t str> {
        let found = select(document, path).unwrap_or_default();
        if found.is_empty() && self.is_untried {
            reading
                .warn(format_args!("the `{option}` path `{}` finds nothing in the first page", path.written));
        }
        found
    }
}

/// Appends an object of these names and JSON texts, and a line end.
fn push_record<'t>(members: impl IntoIterator<Item = (&'t Name, &'t str)>, out: &mut String) {
    for (index, (name, value)) in members.into_iter().enumerate() {
        out.push(if index == 0 { '{' } else { ',' });
        out.push_str(&Value::from(&**name).to_string());
        out.push(':');
        push_compact(value, out);
    }
    out.push_str("}\n");
}
