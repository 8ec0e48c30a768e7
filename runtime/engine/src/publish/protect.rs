//! Keeps every output away from the user's own files: those of the pipeline, its databases and its inputs.

use std::path::Path;

use clinker_columns::error::{Result, RunError};
use clinker_plan::database::Address;
use clinker_plan::folder::{Folder, OldFiles, StemPart};
use clinker_plan::sink::{Destination, OutputFiles};
use clinker_plan::source::{Matcher, Origin};
use clinker_plan::url::{Usage, shown};
use clinker_plan::{Level, Node, NodeKind, Plan};
use clinker_semantics::paths::{OutputKind, ProtectedFiles, Protection, ProtectionError, join, resolve};

use super::Ledger;
use super::earlier::{refuse_earlier_dead_letters, refuse_earlier_outputs};
use super::paths::{dead_letter_paths, reject_paths, render, sink_paths};
use crate::context::{Context, Options};
use crate::database::{self, Databases};
use crate::discover;

/// Tells the ledger what to protect, once the inputs are found, and checks the outputs that are not opened at once.
pub fn protect_files(context: &Context<'_>, databases: &Databases, ledger: &mut Ledger) -> Result<()> {
    ledger.protected = protected_files(context, databases);
    let (options, protected) = (context.options, &ledger.protected);
    if let Some(preview) = &options.preview {
        return preview
            .output
            .iter()
            .try_for_each(|path| check_auxiliary_path(context.plan, options, "the preview", path));
    }
    for (producer, path) in dead_letter_paths(context).collect::<Result<Vec<_>>>()? {
        ledger.check_protected(&producer, OutputKind::Auxiliary, &path)?;
    }
    for (producer, path) in reject_paths(context).collect::<Result<Vec<_>>>()? {
        ledger.check_protected(&producer, OutputKind::Rejects, &path)?;
    }
    refuse_earlier_dead_letters(context)?;
    // The run has just created this file, so a pattern may find it now for the first time.
    if let Some(path) = options.lineage_events.as_ref().filter(|path| *path != Path::new("-")) {
        protected.check("lineage", OutputKind::Auxiliary, path, &path.to_string_lossy()).map_err(refusal)?;
    }
    context.plan.nodes.iter().try_for_each(|node| match &node.kind {
        NodeKind::Sink(sink) if let Some(files) = sink.files() => match &files.folder {
            Some(folder) => check_folder(context, node, files, folder),
            None => refuse_earlier_outputs(context, &format!("sink `{}`", node.name), files),
        },
        _ => Ok(()),
    })
}

/// Checks a file that the command line names for `producer`, such as "the plan". It may be none of the user's own
/// files, and no output of the pipeline. This needs no run, and passes over whatever would stop one.
pub fn check_auxiliary_path(plan: &Plan, options: &Options, producer: &str, path: &Path) -> Result<()> {
    let options =
        Options { log_level: Level::Error, allow_absolute_paths: true, offline: true, ..options.clone() };
    let mut context = Context::new(plan, &options);
    plan.nodes().for_each(|(id, _)| drop(discover::find_inputs_of(&mut context, id, discover::UNFILTERED)));
    let mut protected = protected_files(&context, &Databases::default());
    for (owner, output) in
        sink_paths(&context).chain(dead_letter_paths(&context)).chain(reject_paths(&context)).flatten()
    {
        protected.add(
            &join(&options.output_base, output),
            Protection::Essential,
            format!("also the path of {owner}"),
        );
    }
    protected.check(producer, OutputKind::Auxiliary, path, &path.to_string_lossy()).map_err(refusal)
}

fn protected_files(context: &Context<'_>, databases: &Databases) -> ProtectedFiles {
    let (options, mut protected) = (context.options, ProtectedFiles::default());
    let settings = options.workspace.join("clinker.toml");
    let definitions = options.pipeline_files.iter().chain(&options.plan_path).chain(&options.datasources);
    definitions.chain([&settings]).for_each(|path| protected.add_definition(path));
    for (id, node) in context.plan.nodes() {
        let owner = format!("{} `{}`", node.kind.name(), node.name);
        let connection = match &node.kind {
            NodeKind::Source(source) if let Origin::Database(rows) = &source.origin => &rows.connection,
            NodeKind::Sink(sink) if let Destination::Database(target) = &sink.destination => {
                &target.connection
            }
            NodeKind::Source(source) if let Some(api) = source.rest() => {
                let file = api.datasource.as_ref().and_then(|_| options.datasources_file());
                file.iter().for_each(|path| protected.add_definition(path));
                continue;
            }
            NodeKind::Source(source) => {
                let (named, pattern) = match source.files().map(|files| &files.matcher) {
                    Some(Matcher::Path(path)) => (std::slice::from_ref(path), None),
                    Some(Matcher::Paths(paths)) => (&paths[..], None),
                    Some(Matcher::Glob(_)) => (&[][..], Some("glob")),
                    Some(Matcher::Regex { .. }) => (&[][..], Some("regex")),
                    Some(Matcher::Tree(_)) | None => (&[][..], None),
                };
                let is_given = options.inputs_of(&node.name).next().is_some();
                let (protection, description) = match pattern {
                    _ if is_given => (Protection::Given, format!("a file of {owner}")),
                    Some(key) => (Protection::Match, format!("a file that the `{key}` of {owner} finds")),
                    None => (Protection::Input, format!("the file of {owner}")),
                };
                // A named file counts even if it is missing or filtered out today.
                let named =
                    named.iter().flat_map(|path| context.resolve(path, &owner)).filter(|path| path != "-");
                let connection = source.files().map(|files| &files.connection);
                let named =
                    named.filter_map(|path| context.mount(path, Usage::Input, connection?, &owner).ok());
                let found = context.inputs.of(id).filter_map(|(_, file)| file.path().map(Path::to_owned));
                named.for_each(|path| {
                    protected.add(
                        &join(options.base_of(source.files()), path),
                        Protection::Input,
                        description.clone(),
                    )
                });
                found.for_each(|path| protected.add(&path, protection, description.clone()));
                continue;
            }
            _ => continue,
        };
        if let Some(path) = connection.datasource.as_ref().and_then(|_| options.datasources_file()) {
            protected.add_definition(&path);
        }
        if let Some(Address::Sqlite(path, _)) = database::written_address(connection, options) {
            protected.add(Path::new(&path), Protection::Essential, format!("the database of {owner}"));
        }
    }
    for path in databases.files() {
        protected.add(Path::new(path), Protection::Essential, "a database of the pipeline".to_owned());
    }
    protected
}

/// Refuses a job's source whose folder holds what a sink added in an earlier run. A sink that empties its folder has
/// a stricter check of its own.
fn check_folder(context: &Context<'_>, sink: &Node, files: &OutputFiles, folder: &Folder) -> Result<()> {
    let owner = format!("sink `{}`", sink.name);
    let written = render(context, files, "", &owner)?;
    if folder.old_files != OldFiles::Keep || written.is_empty() {
        return Ok(());
    }
    let root = resolve(&join(&context.options.output_base, written));
    for (_, file) in context.inputs.all() {
        let node = context.plan.node(file.source);
        let Some(path) = file.path() else { continue };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if let NodeKind::Source(source) = &node.kind
            && let Some(Matcher::Tree(tree)) = source.files().map(|files| &files.matcher)
            && is_named_by(folder, &name)
            && Path::new(&file.shown)
                != join(&context.options.input_base, &*shown(&context.resolve(&tree.path, &owner)?))
            && resolve(path).starts_with(&root)
        {
            let message = format!("source `{}` finds `{}`, an output of {owner}", node.name, file.shown);
            return Err(RunError::config(message).help(
                "a run would read the last one's output; give the sink a folder outside the source's, or exclude \
                 its files with the source's `file_filter_pattern`",
            ));
        }
    }
    Ok(())
}

/// Whether some run of the sink may have written a file called `name`.
fn is_named_by(folder: &Folder, name: &str) -> bool {
    let Some(mut rest) = name.strip_suffix(&folder.extension) else { return false };
    for part in &folder.stem {
        let StemPart::Text(text) = part else { return true };
        let Some(after) = rest.strip_prefix(text) else { return false };
        rest = after;
    }
    rest.is_empty() || rest.strip_prefix('_').is_some_and(|number| number.parse::<u64>().is_ok())
}

pub(super) fn refusal(conflict: ProtectionError) -> RunError {
    RunError::config(conflict.message).code("E530").help(conflict.help)
}
