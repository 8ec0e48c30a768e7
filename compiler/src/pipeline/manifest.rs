//! The workspace's `clinker.toml`. Its other tables belong to other tools.

use std::path::PathBuf;

use clinker_grammar::Span;
use clinker_plan::suggest;
use toml::de::{DeTable, DeValue};

use crate::db::{self, Db, Unit};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::Report;

/// Ours, including those that only other implementations read.
const TABLES: [&str; 5] = ["catalog", "channel", "group", "observability", "storage"];

/// The tables that we read, and the keys that each may have.
const KEYS: [(&str, &[&str]); 3] = [
    ("catalog", &["rules_root", "channels", "compositions", "pipelines", "resources", "schemas"]),
    ("observability", &["lineage", "otlp"]),
    ("observability.lineage", &["dataset"]),
];

/// Checks the file's keys, and returns its `[catalog] rules_root`.
pub fn rules_root(db: &dyn Db, unit: Unit, report: &mut Report) -> Option<PathBuf> {
    let path = Some(unit.options(db)).filter(|options| !options.stored)?.workspace.join("clinker.toml");
    let at = |range: std::ops::Range<usize>| Loc::Text {
        file: path.as_path().into(),
        span: Span::new(range.start, range.end),
    };
    let root = match DeTable::parse(&db::text(db, db.file(&path)).source.text) {
        Ok(root) => root.into_inner(),
        Err(error) => {
            let message = format!("cannot read `clinker.toml`: {}", error.message());
            return report.fail(Diagnostic::new(Code::E500, at(error.span().unwrap_or_default()), message));
        }
    };
    for key in root.keys().filter(|key| !TABLES.contains(&&**key.get_ref())) {
        let Some(near) = suggest::within(2, key.get_ref(), TABLES) else { continue };
        let message = format!("unknown table `{}` in `clinker.toml`", key.get_ref());
        report.add(
            Diagnostic::new(Code::E502, at(key.span()), message).help(format!("did you mean `{near}`?")),
        );
    }
    for (name, known) in KEYS {
        let keys = table(&root, name).into_iter().flat_map(DeTable::keys);
        for key in keys.filter(|key| !known.contains(&&**key.get_ref())) {
            let message = format!("unknown key `{}` under `[{name}]` in `clinker.toml`", key.get_ref());
            let diagnostic = Diagnostic::new(Code::E502, at(key.span()), message);
            report.add(diagnostic.choices(key.get_ref(), "the keys here are", known.iter().copied()));
        }
    }
    let catalog = root.get("catalog")?;
    let (value, problem) = match catalog.get_ref() {
        DeValue::Table(catalog) => match catalog.get("rules_root")? {
            value if let DeValue::String(folder) = value.get_ref() => return Some(PathBuf::from(&**folder)),
            value => (value, "`rules_root` must be a string"),
        },
        _ => (catalog, "`catalog` must be a table"),
    };
    let message = format!("cannot read `clinker.toml`: {problem}");
    report.fail(Diagnostic::new(Code::E500, at(value.span()), message))
}

fn table<'t, 'i>(root: &'t DeTable<'i>, path: &str) -> Option<&'t DeTable<'i>> {
    path.split('.').try_fold(root, |table, key| table.get(key)?.get_ref().as_table())
}
