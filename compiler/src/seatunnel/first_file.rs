//! What a file source learns from its first file: the names of its `k=v` folders, and the columns of a Parquet file.
//!
//! A plan stores both, so that it compiles to the same columns anywhere.

use std::path::{Path, PathBuf};

use clinker_plan::remote::StoreConnection;
use clinker_plan::source::{FileTree, Files, Matcher, Origin, ReadFormat};
use clinker_plan::{Location, Name, Place, Plan, Type, partition, url};
use clinker_semantics::java_regex::JavaRegex;

use super::Plugin;
use super::nodes::{LoweredPlugin, Nodes};
use super::table::DataSet;
use crate::db::{FirstFile, Options};
use crate::diagnostic::Code;
use crate::model::UnseenFiles;

/// The first file of `tree`, with its columns if it `needs_columns`. `None` if no file can be seen, and after a mistake.
pub fn learn(
    plugin: &mut Plugin<'_>,
    tree: &FileTree,
    connection: &StoreConnection,
    needs_columns: bool,
) -> Option<FirstFile> {
    let first = match plugin.options.first_files.get(&**plugin.name) {
        Some(first) => first.clone(),
        None if plugin.options.stored => return None,
        None => {
            let written =
                tree.path.resolve(|name| plugin.options.environment.get(name).cloned()).unwrap_or_default();
            let Some(path) = on_disk(plugin, tree, &written) else {
                // For other local files, a run finds out no more than the compiler has.
                if needs_columns || url::is_url(&tree.path.to_string()) {
                    let plan = search(plugin, tree, connection);
                    plugin.unseen_files.push(UnseenFiles { name: plugin.name.clone(), plan, needs_columns });
                }
                return None;
            };
            let relative = path.strip_prefix(&plugin.options.input_base).unwrap_or(&path);
            let folders = partition::folder_names(&relative.to_string_lossy());
            FirstFile {
                folders,
                columns: if needs_columns { parquet_columns(plugin, &path)? } else { Vec::new() },
            }
        }
    };
    if first != FirstFile::default() {
        let stored = serde_json::to_string(&first).expect("names and types are JSON");
        plugin.report.variables.insert(format!("{}{}", Options::FIRST_FILE, plugin.name), stored);
    }
    Some(first)
}

/// A plan that only finds the files of `tree`.
fn search(plugin: &Plugin<'_>, tree: &FileTree, connection: &StoreConnection) -> Plan {
    let files = Files { connection: connection.clone(), ..Files::all(Matcher::Tree(tree.clone())) };
    let origin = Origin::Bytes { location: Location::Files(files).into(), format: ReadFormat::Parquet };
    let mut nodes = Nodes::default();
    nodes.begin(plugin.name, 0, Place::default());
    nodes.add(LoweredPlugin::source(plugin, origin, DataSet::default(), None), None);
    Plan {
        name: plugin.name.to_string(),
        files: Vec::new(),
        source_hash: Default::default(),
        overlays: Default::default(),
        settings: super::settings(plugin.env),
        vars: Vec::new(),
        errors: Default::default(),
        nodes: nodes.finish(),
    }
}

fn on_disk(plugin: &Plugin<'_>, tree: &FileTree, written: &str) -> Option<PathBuf> {
    if written.is_empty() || url::is_url(written) {
        return None;
    }
    let pattern = tree.pattern.as_deref().map(JavaRegex::whole).transpose().ok()?;
    let is_read = |name: &str| {
        tree.ending.as_ref().is_none_or(|ending| name.ends_with(ending))
            && pattern.as_ref().is_none_or(|pattern| pattern.is_found(name).unwrap_or(false))
    };
    plugin.disk.first_file(plugin.db, &plugin.options.input_base.join(written), &is_read)
}

fn parquet_columns(plugin: &mut Plugin<'_>, path: &Path) -> Option<Vec<(Name, Type)>> {
    let read = plugin.options.parquet_reader.0.filter(|_| path.is_file())?;
    read(path).map_or_else(
        |what| {
            let message = format!("its columns cannot be learned, as `{}` {what}", path.display());
            let diagnostic = plugin.config.key_diagnostic(Code::E787, message);
            plugin.report.fail(
                diagnostic.help("declare them in `schema`, or choose the files with `file_filter_pattern`"),
            )
        },
        Some,
    )
}
