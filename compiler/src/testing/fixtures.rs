//! Given rows that are in a file.

use std::fs::File;
use std::path::Path;

use clinker_grammar::Span;
use clinker_plan::{GivenRows, NodeKind};

use super::checker::Checker;
use super::{Reference, Referent, rows};
use crate::config::Setting;
use crate::db::{self, portable};
use crate::diagnostic::{Code, FileSpan};
use crate::model::VertexId;

impl Checker<'_> {
    /// The rows of the file that `setting` names, as the output of `vertex`.
    pub fn fixture(&mut self, setting: Setting<'_>, vertex: VertexId) -> Option<GivenRows> {
        let (db, name, options) = (self.db, setting.text()?, self.unit.options(self.db));
        let folder = self.file.path(db).parent().unwrap_or(Path::new(""));
        let (path, disk) = (Path::new(&portable(&folder.join(name))).to_owned(), self.unit.disk(db));
        let is_inside = |base: &Path| disk.resolve(db, &path).starts_with(disk.resolve(db, base));
        if !options.allow_absolute_paths
            && ![folder, options.root(), Path::new("")].into_iter().any(is_inside)
        {
            let diagnostic =
                setting.diagnostic(Code::Security, format!("`{name}` lies outside the workspace"));
            return self
                .report
                .fail(diagnostic.help("keep it with the tests, or pass `--allow-absolute-paths`"));
        }
        // Opening a pipe would wait for its writer.
        let opened = path.metadata().and_then(|found| match found.is_file() {
            true => File::open(&path),
            false => Err(std::io::Error::other("it is not a regular file")),
        });
        if let Err(cause) = opened {
            let diagnostic =
                setting.diagnostic(Code::E865, format!("cannot read `{}`: {cause}", path.display()));
            return self.report.fail(diagnostic.help("a `file` starts at the folder of the test file"));
        }
        // The source that stands for a composition's port has a format, but nobody has chosen it.
        let has_format = matches!(rows::kind(self.graph, vertex), Some(NodeKind::Source(source)) if source.format().is_some());
        if has_format && options.alone.is_none() {
            Some(GivenRows::Native(path))
        } else {
            self.table(&path, vertex)
        }
    }

    /// The rows of a CSV file. Its header has a column's name, or else that of the field which its source reads.
    fn table(&mut self, path: &Path, vertex: VertexId) -> Option<GivenRows> {
        let file = &db::text(self.db, self.db.file(path)).source;
        let (header, named) = (header_cells(&file.text), super::column_names(self.graph, vertex));
        for (name, span) in &header {
            let column = named
                .iter()
                .position(|own| **own == **name)
                .map(|position| Referent::Column(vertex, position));
            let at = FileSpan { file: file.clone(), span: *span };
            self.references.extend(column.map(|referent| Reference { at, referent }));
        }
        let has = |name: &str| header.iter().any(|(own, _)| own == name);
        let column = |column: rows::Column<'_>| {
            let name = if !has(&column.name) && has(column.input()) { column.input() } else { &column.name };
            (name.clone(), column.filler())
        };
        Some(GivenRows::Csv(
            path.to_owned(),
            rows::planned_columns(self.graph, vertex)?.into_iter().map(column).collect(),
        ))
    }
}

/// The cells of the first line of a CSV text, each with its place.
fn header_cells(text: &str) -> Vec<(String, Span)> {
    let (line, mut is_quoted, mut start) = (text.lines().next().unwrap_or_default(), false, 0);
    let cells = line.split(|character| {
        is_quoted ^= character == '"';
        character == ',' && !is_quoted
    });
    let cell = |written: &str| {
        let span = Span::new(start, start + written.len());
        start += written.len() + 1;
        let quoted = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        (quoted.map_or_else(|| written.trim().to_owned(), |inner| inner.replace("\"\"", "\"")), span)
    };
    cells.map(cell).collect()
}
