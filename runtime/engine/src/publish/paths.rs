//! Checks output paths as they stand when the run starts: with their values filled in, on the real volume.

use std::io;
use std::path::{Path, is_separator};

use clinker_columns::error::{Result, RunError};
use clinker_formats::store::FileKind;
use clinker_plan::file_names::SOME_INPUT;
use clinker_plan::sink::{IfExists, OutputFiles};
use clinker_plan::url::{Usage, is_url};
use clinker_plan::{Creation, Deferred, NodeKind, Plan};
use clinker_semantics::paths::{OutputPaths, confine};
use foldhash::HashSet;

use super::{Ledger, OutputRequest, failure, folder_of};
use crate::context::Context;

/// Checks every sink's and dead-letter file's path, and that no two name one file. Fan-out paths are their
/// sink's to check.
pub fn check_paths(context: &Context<'_>, ledger: &Ledger) -> Result<()> {
    if context.options.preview.is_some() {
        return Ok(());
    }
    // A missing credential then shows at once. And the paths that a pending note lists do not depend on the inputs.
    for node in &context.plan.nodes {
        if let NodeKind::Sink(sink) = &node.kind
            && let Some(files) = sink.files()
        {
            render(context, files, SOME_INPUT, &format!("sink `{}`", node.name))?;
        }
    }
    let sinks = sink_outputs(context).collect::<Result<Vec<_>>>()?;
    let creation =
        context.plan.errors.dead_letters.as_ref().map_or(Creation::PRIVATE, |config| config.creation);
    let dead_letters = dead_letter_paths(context)
        .chain(reject_paths(context))
        .map(|file| file.map(|(producer, path)| (producer, path, creation)));
    let dead_letters = dead_letters.collect::<Result<Vec<_>>>()?;
    let mut output_paths = OutputPaths::default();
    for (outputs, code) in [(&sinks, "E322"), (&dead_letters, "E318")] {
        for (producer, path, creation) in outputs {
            ledger.check(OutputRequest {
                creation: *creation,
                ..OutputRequest::new(producer, path, IfExists::Overwrite)
            })?;
            let (place, output) = (ledger.base.join(path), (producer.as_str(), path.as_str()));
            // Sinks come first, so the earlier of the two has the code.
            if let Some(&(first, code)) = output_paths.get(&place) {
                return Err(collision(first, output).code(code));
            }
            output_paths.insert(&place, (output, code));
        }
    }
    Ok(())
}

/// The producer and the path of each file sink that does not fan out.
pub(super) fn sink_paths(context: &Context<'_>) -> impl Iterator<Item = Result<(String, String)>> {
    sink_outputs(context).map(|output| output.map(|(producer, path, _)| (producer, path)))
}

/// The producer, the path and the manner of creation of each file sink whose path names one file. The first
/// sink of a workbook stands for all.
fn sink_outputs(context: &Context<'_>) -> impl Iterator<Item = Result<(String, String, Creation)>> {
    let mut workbooks = HashSet::default();
    context.plan.nodes.iter().filter_map(move |node| match &node.kind {
        NodeKind::Sink(sink) if sink.workbook().is_some_and(|path| !workbooks.insert(path)) => None,
        NodeKind::Sink(sink) if let Some(files) = sink.files() => {
            (!files.path.fans_out() && files.folder.is_none()).then(|| {
                let owner = format!("sink `{}`", node.name);
                render(context, files, "", &owner).map(|path| (owner, path, files.creation))
            })
        }
        _ => None,
    })
}

/// The producer and the path of each dead-letter file.
pub fn dead_letter_paths(context: &Context<'_>) -> impl Iterator<Item = Result<(String, String)>> {
    dead_letter_templates(context.plan)
        .map(|(owner, path)| dead_letter_path(context, path, &owner).map(|path| (owner, path)))
}

/// The producer of each dead-letter file, and its path as it was written.
pub(super) fn dead_letter_templates(plan: &Plan) -> impl Iterator<Item = (String, &Deferred)> {
    let config = plan.errors.dead_letters.iter();
    let per_source = config
        .clone()
        .flat_map(|config| &config.per_source)
        .map(|own| (format!("the dead-letter file of source `{}`", plan.node(own.source).name), &own.path));
    let all = config.map(|config| ("the dead-letter file".to_owned(), &config.path)).chain(per_source);
    all.filter_map(|(owner, path)| Some((owner, path.as_ref()?)))
}

/// One of the paths of `dlq` in this run.
pub fn dead_letter_path(context: &Context<'_>, path: &Deferred, owner: &str) -> Result<String> {
    let config = context.plan.errors.dead_letters.as_ref().expect("the path is one of `dlq`");
    context.mount(context.resolve_numbered(path, owner)?, Usage::Output, &config.connection, owner)
}

/// The producer and the path of each source's first reject file.
pub fn reject_paths(context: &Context<'_>) -> impl Iterator<Item = Result<(String, String)>> {
    reject_templates(context.plan)
        .map(|(owner, path)| dead_letter_path(context, path, &owner).map(|path| (owner, path)))
}

/// The producer of each source's reject files, and their path as it was written.
pub(super) fn reject_templates(plan: &Plan) -> impl Iterator<Item = (String, &Deferred)> {
    let files = plan.errors.reject_files().iter();
    files.map(|own| (format!("the reject file of source `{}`", plan.node(own.source).name), &own.path))
}

/// A sink's path in this run. `source_path` is the input file's, under fan-out.
pub fn render(context: &Context<'_>, files: &OutputFiles, source_path: &str, owner: &str) -> Result<String> {
    let render = |source_path| {
        files.path.render(context.path_values(source_path), |text| context.resolve(text, owner))
    };
    let path = render(source_path)?;
    // A key may have no `.` component, though a local input's path often starts with one.
    let path = if is_url(&path) { render(source_path.trim_start_matches("./"))? } else { path };
    let usage = if files.folder.is_some() { Usage::JobPath } else { Usage::Output };
    context.mount(path, usage, &files.connection, owner)
}

impl Ledger {
    /// Checks that the path stays within its folder, unless it may lead `anywhere`, and can name a regular file.
    pub(super) fn check_path(&self, request: OutputRequest<'_>, anywhere: bool) -> Result<()> {
        let (OutputRequest { producer, path: shown, .. }, base, store) = (request, &self.base, self.store());
        if is_url(shown) {
            return self.check_url(request);
        }
        let refuse =
            |problem: String, help: &str| Err(RunError::config(format!("{producer}: {problem}")).help(help));
        if let Err(escape) = confine(shown, base, anywhere) {
            return refuse(escape.message, escape.help).map_err(|error| error.code("E-SEC-001"));
        }
        let mut folders = Path::new(shown).ancestors().skip(1).filter(|folder| folder.file_name().is_some());
        if request.fan_out
            && let Some(link) = folders.find(|folder| store.read_link(&base.join(folder)).is_some())
        {
            let problem =
                format!("the fan-out path `{shown}` goes through the symbolic link `{}`", link.display());
            return refuse(problem, "make it a real directory, or name the link's target in `path`");
        }
        let path = base.join(shown);
        if matches!(shown.rsplit(is_separator).next(), Some("" | "." | "..")) || store.is_folder(&path) {
            return refuse(format!("`{shown}` names a directory, not a file"), "add a file name to `path`");
        }
        let folder = folder_of(&path);
        match store.stat(folder) {
            Ok(found) if found.kind == FileKind::Folder => {}
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                return Err(failure("reach the directory of", shown, &cause));
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && request.creation.makes_folders => {
                return Ok(());
            }
            Ok(_) | Err(_) if request.creation.makes_folders => {
                let problem = format!(
                    "the directory `{}` of `{shown}` cannot be made: a file is in its way",
                    folder.display()
                );
                return refuse(problem, "move that file, or choose another `path`");
            }
            _ => {
                let problem = format!("the directory `{}` of `{shown}` does not exist", folder.display());
                return refuse(problem, "create it before the run, or set `create_dirs: true`");
            }
        }
        match store.stat(&path) {
            // `/dev/stdout` passes for a regular file while it is redirected to one.
            Ok(found) if found.kind != FileKind::Regular || folder == Path::new("/dev") => refuse(
                format!("`{shown}` is a device or a pipe, which publishing would replace with a file"),
                "name a regular file; a sink with `path: \"-\"` writes to standard output",
            ),
            Err(cause) if cause.kind() == io::ErrorKind::InvalidFilename => refuse(
                format!("`{shown}` cannot be a file's name there: {cause}"),
                "choose a shorter or plainer one",
            ),
            _ => Ok(()),
        }
    }
}

/// The error for two outputs that are one file. Each is given as its producer and its path.
pub(super) fn collision(first: (&str, &str), second: (&str, &str)) -> RunError {
    let file = if first.1 == second.1 {
        format!("`{}`", first.1)
    } else {
        format!("`{}` and `{}` name it both", first.1, second.1)
    };
    RunError::config(format!("{} and {} write the same file: {file}", first.0, second.0))
        .help("give one of them another `path`")
}
