//! `parse_partition_from_path`: the columns that a file source learns from the `k=v` folders of its first file.

use std::path::Path;

use clinker_plan::database::{ColumnType, Described};
use clinker_plan::source::FileTree;
use clinker_plan::{Name, Type, partition};
use clinker_semantics::java_regex::JavaRegex;

use super::Plugin;
use crate::db::Options;

/// The names of the folders of the first file of `tree`. `None` if no file can be seen. A plan stores them, so that it
/// compiles to the same columns anywhere.
pub fn learn(plugin: &mut Plugin<'_>, tree: &FileTree) -> Option<Vec<Name>> {
    let key = format!("the folders of {}", plugin.name);
    let names = match plugin.options.learned.get(&key) {
        Some(described) => described.columns.iter().map(|(name, _)| name.clone()).collect(),
        None if plugin.options.stored => return None,
        None => on_disk(plugin, tree)?,
    };
    if !names.is_empty() {
        let columns = names.iter().map(|name| (name.clone(), ColumnType::from(Type::String))).collect();
        let described = Described { columns, primary_key: Vec::new(), unique_keys: Vec::new() };
        let stored = serde_json::to_string(&described).expect("names and types are JSON");
        plugin.report.variables.insert(format!("{}{key}", Options::LEARNED), stored);
    }
    Some(names)
}

fn on_disk(plugin: &Plugin<'_>, tree: &FileTree) -> Option<Vec<Name>> {
    let Options { environment, input_base, .. } = plugin.options;
    let written =
        tree.path.resolve(|name| environment.get(name).cloned()).ok().filter(|path| !path.is_empty())?;
    let pattern = tree.pattern.as_deref().map(JavaRegex::whole).transpose().ok()?;
    let is_read = |name: &str| {
        tree.ending.as_ref().is_none_or(|ending| name.ends_with(ending))
            && pattern.as_ref().is_none_or(|pattern| pattern.is_found(name).unwrap_or(false))
    };
    let first = plugin.disk.first_file(plugin.db, &input_base.join(written), &is_read)?;
    let relative: &Path = first.strip_prefix(input_base).unwrap_or(&first);
    Some(partition::folder_names(&relative.to_string_lossy()))
}
