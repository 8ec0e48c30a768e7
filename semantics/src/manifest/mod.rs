//! The workspace's `clinker.toml`, from its text. The compiler and a run both read it here, and each reports the
//! [`Problem`]s in its own way. Top-level tables that are not ours belong to other tools.

mod catalog;
mod reader;
mod storage;

use std::ops::Range;
use std::path::PathBuf;

use clinker_plan::suggest;
use toml::de::DeTable;

pub use self::catalog::{Catalog, Entry, Resource, Written};
use self::reader::{Reader, Table};
pub use self::storage::{Cleanup, OnExisting, Spill, Staging};

/// The file's name in the workspace.
pub const FILE_NAME: &str = "clinker.toml";

/// The top-level tables that are ours.
const TABLES: &[&str] = &["catalog", "channel", "group", "observability", "storage"];

/// What the file says. A value with a mistake is as if it were left out.
#[derive(Clone, Debug, Default)]
pub struct Manifest {
    /// The root folder of CXL modules.
    pub rules_root: Option<PathBuf>,
    pub catalog: Catalog,
    pub datasets: Vec<DatasetName>,
    pub spill: Spill,
    /// `None` unless it is enabled.
    pub staging: Option<Staging>,
}

/// An entry of `[[observability.lineage.dataset]]`: what lineage calls a source or a sink.
#[derive(Clone, Debug)]
pub struct DatasetName {
    pub span: Range<usize>,
    pub node: String,
    pub catalog_namespace: Option<String>,
    pub catalog_name: Option<String>,
    pub canonical_datasource: Option<String>,
}

/// A mistake in the file, or something in it that has no effect.
#[derive(Clone, Debug)]
pub struct Problem {
    pub kind: ProblemKind,
    /// The bytes at fault.
    pub span: Range<usize>,
    pub message: String,
    pub help: Option<String>,
}

/// What is wrong, which decides the diagnostic's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    Syntax,
    UnknownKey,
    MissingKey,
    BadValue,
    BadGlob,
    /// The only one that is a warning.
    NoEffect,
}

impl Manifest {
    /// Reads `text`. The problems are in file order.
    pub fn parse(text: &str) -> (Self, Vec<Problem>) {
        let mut reader = Reader::default();
        let manifest = match DeTable::parse(text) {
            Ok(root) => Self::read(&Table::root(root.get_ref()), &mut reader),
            Err(error) => {
                let message = format!("cannot read `{FILE_NAME}`: {}", error.message());
                reader.report(ProblemKind::Syntax, error.span().unwrap_or_default(), message, None);
                Self::default()
            }
        };
        reader.problems.sort_by_key(|problem| problem.span.start);
        (manifest, reader.problems)
    }

    fn read(root: &Table<'_>, reader: &mut Reader) -> Self {
        for (name, span) in root.keys().filter(|(name, _)| !TABLES.contains(name)) {
            let Some(near) = suggest::within(2, name, TABLES.iter().copied()) else { continue };
            let (message, help) =
                (format!("unknown table `{name}` in `{FILE_NAME}`"), format!("did you mean `{near}`?"));
            reader.report(ProblemKind::UnknownKey, span, message, Some(help));
        }
        let catalog_keys = ["rules_root", "channels", "compositions", "pipelines", "resources", "schemas"];
        let catalog = reader.table(root, "catalog", &catalog_keys);
        let observability = reader.table(root, "observability", &["lineage", "otlp"]);
        reader.ignore(
            &observability,
            "otlp",
            "for telemetry, use `--machine`, the metrics file or lineage events",
        );
        let lineage = reader.table(&observability, "lineage", &["dataset"]);
        let (spill, staging) = storage::read(root, reader);
        Self {
            rules_root: reader.text(&catalog, "rules_root").map(PathBuf::from),
            catalog: catalog::read(root, &catalog, reader),
            datasets: datasets(&lineage, reader),
            spill,
            staging,
        }
    }
}

fn datasets(lineage: &Table<'_>, reader: &mut Reader) -> Vec<DatasetName> {
    const KEYS: [&str; 4] = ["node", "catalog_namespace", "catalog_name", "canonical_datasource"];
    let entries = reader.tables(lineage, "dataset", &KEYS);
    let dataset = |entry: &Table<'_>| {
        reader.require(entry, "node", "give the name of a source or a sink");
        let [node, catalog_namespace, catalog_name, canonical_datasource] =
            KEYS.map(|key| reader.text(entry, key).map(str::to_owned));
        Some(DatasetName {
            span: entry.span.clone(),
            node: node?,
            catalog_namespace,
            catalog_name,
            canonical_datasource,
        })
    };
    entries.iter().filter_map(dataset).collect()
}
