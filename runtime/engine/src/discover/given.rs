//! The files that `--input` gives a source in place of its own.

use std::io::ErrorKind;
use std::path::PathBuf;

use clinker_columns::error::{Result, RunError};
use clinker_formats::store::{FileKind, LocalStore, Metadata, Store};
use clinker_plan::{NodeKind, Plan, suggest};
use clinker_semantics::paths::FileIdentity;
use foldhash::HashMap;

use crate::context::Options;

/// Refuses an `--input` that names no source of files.
pub fn check_sources(plan: &Plan, options: &Options) -> Result<()> {
    let reads_files = |kind: &NodeKind| matches!(kind, NodeKind::Source(source) if source.files().is_some() || source.reads_standard_input());
    let sources =
        Vec::from_iter(plan.nodes.iter().filter(|node| reads_files(&node.kind)).map(|node| &*node.name));
    let Some((name, _)) = options.inputs.iter().find(|(name, _)| !sources.contains(&name.as_str())) else {
        return Ok(());
    };
    let help = match suggest::nearest(name, sources.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None if sources.is_empty() => "no source of this pipeline reads files".to_owned(),
        None => format!("the sources that read files are: {}", sources.join(", ")),
    };
    Err(RunError::config(format!("--input {name}: the pipeline has no file source `{name}`"))
        .code("E417")
        .help(help))
}

/// The files given for `source`, in order, each by its path from the working directory. Empty if it reads its own.
pub(super) fn files(options: &Options, source: &str) -> Result<Vec<(PathBuf, Metadata)>> {
    let mut seen = HashMap::default();
    let describe = |path: &PathBuf| {
        let about = |problem: &str| {
            format!("source `{source}`: `{}`, which `--input` gives, {problem}", path.display())
        };
        let metadata = match LocalStore.stat(path) {
            Ok(found) if found.kind != FileKind::Folder => found,
            Ok(_) => {
                let help = "repeat `--input` for each file in it";
                return Err(RunError::config(about("is a folder, not a file")).code("E216").help(help));
            }
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                let help = "its path starts at the working directory";
                return Err(RunError::config(about("does not exist")).code("E216").help(help));
            }
            Err(cause) => return Err(RunError::unavailable(about(&format!("cannot be read: {cause}")))),
        };
        match seen.insert(FileIdentity::of(path), path.clone()) {
            Some(first) => {
                Err(RunError::config(about(&format!("is the same file as `{}`", first.display())))
                    .help("remove one of them"))
            }
            None => Ok((path.clone(), metadata)),
        }
    };
    options.inputs_of(source).map(describe).collect()
}
