//! The files that `--input` gives a source in place of its own.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf, absolute};

use clinker_columns::error::{Result, RunError};
use clinker_formats::store::{FileKind, Metadata, Store};
use clinker_plan::source::Source;
use clinker_plan::url::Usage;
use clinker_plan::{NodeKind, Plan, suggest};
use clinker_semantics::paths::{FileIdentity, is_remote, resolve};
use foldhash::HashMap;

use super::or_here;
use crate::context::{Context, Options};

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

/// The files given for the source `name`, in order, each by its path from the working directory or its mounted URL.
/// Empty if it reads its own.
pub(super) fn files(context: &Context<'_>, name: &str, source: &Source) -> Result<Vec<(PathBuf, Metadata)>> {
    let (mut seen, owner) = (HashMap::default(), format!("source `{name}`"));
    let connection = source.files().map(|files| files.connection.clone()).unwrap_or_default();
    let describe = |path: &PathBuf| {
        let path = &match path.to_str() {
            Some(text) => context.mount(text.to_owned(), Usage::Input, &connection, &owner)?.into(),
            None => path.clone(),
        };
        let about =
            |problem: &str| format!("{owner}: `{}`, which `--input` gives, {problem}", path.display());
        let metadata = match context.stores.stat(path) {
            Ok(found) if found.kind != FileKind::Folder => found,
            Ok(_) => {
                let help = "repeat `--input` for each file in it";
                return Err(RunError::config(about("is a folder, not a file")).code("E216").help(help));
            }
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                let help = (!is_remote(path)).then(|| "its path starts at the working directory".to_owned());
                return Err(RunError { help, ..RunError::config(about("does not exist")).code("E216") });
            }
            Err(cause) => {
                return Err(
                    RunError::unavailable(about(&format!("cannot be read: {cause}"))).caused_by(&cause)
                );
            }
        };
        match seen.insert(FileIdentity::of(path), path.clone()) {
            Some(first) => {
                Err(RunError::config(about(&format!("is the same file as `{}`", first.display())))
                    .help("remove one of them"))
            }
            None => Ok((path.clone(), metadata)),
        }
    };
    context.options.inputs_of(name).map(describe).collect()
}

/// The given `path` as `source` would spell it, had it found the file itself: absolute if its own path is, and
/// otherwise from the input base. The state then knows the file however it is reached.
pub(super) fn as_if_found(context: &Context<'_>, source: &Source, path: &Path) -> PathBuf {
    if is_remote(path) {
        return path.to_owned();
    }
    let own = source.files().and_then(|files| files.matcher.paths().first());
    let is_absolute =
        own.and_then(|own| context.resolve(own, "").ok()).is_some_and(|own| Path::new(&own).is_absolute());
    let real = resolve(or_here(path.parent().unwrap_or(path))).join(path.file_name().unwrap_or_default());
    // A link is followed only where the spelling itself does not tell.
    let plain = |path: &Path| {
        absolute(path).ok().filter(|path| path.components().all(|part| part != Component::ParentDir))
    };
    let (whole, base) = (plain(path).unwrap_or_else(|| real.clone()), or_here(&context.options.input_base));
    if is_absolute {
        return whole;
    }
    if let Some(inside) = plain(base).and_then(|base| whole.strip_prefix(base).ok()) {
        return inside.to_owned();
    }
    let from = |(ups, folder): (usize, &Path)| {
        Some(PathBuf::from_iter(vec![Component::ParentDir; ups]).join(real.strip_prefix(folder).ok()?))
    };
    resolve(base).ancestors().enumerate().find_map(from).unwrap_or(whole)
}
