//! `clinker check`, and `clinker lsp`, which checks as one types.

mod data;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker::CompileOptions;
use clinker_columns::error::{Result, RunError, Status};
use clinker_compiler::diagnostic::render;
use clinker_compiler::project::{self, CheckedPipeline, Configure, annotations};
use clinker_engine::publish::{Permissions, Replacement};
use clinker_semantics::paths::resolve;

use crate::args::{Check, Format, Lsp, Rules, Workspace};
use crate::{compile, output};

pub fn check(args: &Check) -> Result<Status> {
    let configure = configure(&args.workspace, &args.rules);
    let mut checked = check_paths(args, &configure)?;
    if args.fix {
        let replace = |path: &Path, bytes: &[u8]| Replacement::write(path, Permissions::Inherited, bytes);
        for (path, count) in project::fix(&mut checked, &configure, replace).map_err(RunError::io)? {
            let plural = if count == 1 { "" } else { "s" };
            output::stderr(format_args!("fixed {count} mistake{plural} in `{}`\n", path.display()));
        }
    }
    for pipeline in checked.iter_mut().filter(|_| args.data) {
        pipeline.diagnostics.extend(data::check(&pipeline.path, configure(&pipeline.path), &args.workspace)?);
    }
    let diagnostics = project::merged(checked.iter().flat_map(|pipeline| &pipeline.diagnostics));
    match args.format {
        Format::Text => output::diagnostics(&diagnostics),
        Format::Json => output::stdout(format_args!("{:#}\n", render::json(&diagnostics)))?,
        Format::Sarif => output::stdout(format_args!("{:#}\n", annotations::sarif(&diagnostics)))?,
        Format::Github => output::stdout(format_args!("{}", annotations::github(&diagnostics)))?,
    }
    let fails = diagnostics.iter().any(|diagnostic| diagnostic.is_error() || args.deny_warnings);
    Ok(if fails { Status::Config } else { Status::Success })
}

/// The command line, with `./` before each file after `--changed` whose name starts with `-`. pre-commit puts the
/// user's own flags between the hook's command and the files, so the command cannot end in `--`.
pub fn guard_changed_files(arguments: impl Iterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    let mut lists_files = false;
    arguments.map(move |argument| {
        let path = Path::new(&argument);
        lists_files |= argument == "--changed";
        let looks_like_flag = argument.as_encoded_bytes().starts_with(b"-");
        if lists_files && looks_like_flag && argument.as_encoded_bytes().contains(&b'.') && path.is_file() {
            Path::new(".").join(path).into()
        } else {
            argument
        }
    })
}

/// Checks the pipelines that are named, and those below the working directory that use another file that is.
fn check_paths(args: &Check, configure: &Configure) -> Result<Vec<CheckedPipeline>> {
    let (mut pipelines, parts) = sort_paths(args)?;
    let wanted: BTreeSet<PathBuf> = pipelines.iter().chain(&parts).map(|path| resolve(path)).collect();
    if !parts.is_empty() {
        pipelines.extend(below(Path::new("."))?);
    }
    let mut seen = BTreeSet::new();
    pipelines.retain(|path| seen.insert(resolve(path)));
    let mut checked = project::check(&pipelines, configure);
    let is_unused = |part: &&PathBuf| !checked.iter().any(|pipeline| pipeline.files.contains(&resolve(part)));
    if let Some(part) = parts.iter().filter(|_| !args.changed).find(is_unused) {
        let message = format!("found no pipeline below the working directory that uses `{}`", part.display());
        let broken = checked.iter().find(|pipeline| pipeline.diagnostics.iter().any(|each| each.is_error()));
        let help = match broken {
            Some(broken) => {
                format!("a mistake in `{}` may hide its use; check that first", broken.path.display())
            }
            None => {
                "a module or a composition is checked as part of a pipeline; name one that uses it".to_owned()
            }
        };
        return Err(RunError::config(message).help(help));
    }
    let may_use_any =
        |pipeline: &CheckedPipeline| args.changed && parts.iter().any(|part| pipeline.may_hide_use_of(part));
    checked.retain(|pipeline| !pipeline.files.is_disjoint(&wanted) || may_use_any(pipeline));
    Ok(checked)
}

fn below(folder: &Path) -> Result<Vec<PathBuf>> {
    project::find(folder).collect::<Result<_, _>>().map_err(RunError::config)
}

/// The pipelines, and the files that one may use. A changed file is told by what it holds, and any other by its name.
fn sort_paths(args: &Check) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (mut found, mut parts) = (Vec::new(), Vec::new());
    for path in &args.paths {
        if !args.changed {
            compile::refuse_plan(path)?;
        }
        if path.is_dir() && args.changed {
            return Err(RunError::config(format!(
                "`--changed` takes files, and `{}` is a folder",
                path.display()
            )));
        } else if path.is_dir() {
            let none = || RunError::config(format!("there is no pipeline in `{}`", path.display()));
            found.extend(Some(below(path)?).filter(|found| !found.is_empty()).ok_or_else(none)?);
        } else if (args.changed || is_part(path)) && !project::is_pipeline_file(path) {
            parts.push(path.clone());
        } else {
            found.push(path.clone());
        }
    }
    Ok((found, parts))
}

fn is_part(path: &Path) -> bool {
    path.is_file() && [".cxl", ".comp.yaml"].iter().any(|end| path.to_string_lossy().ends_with(end))
}

pub fn lsp(args: &Lsp) -> Result<Status> {
    match clinker_lsp::serve(configure(&args.workspace, &args.rules)) {
        Ok(true) => Ok(Status::Success),
        // The protocol asks for status 1 when `shutdown` has not come first.
        Ok(false) => Ok(Status::Config),
        Err(cause) => Err(RunError::io(format!("cannot talk to the editor: {cause}"))),
    }
}

fn configure(workspace: &Workspace, rules: &Rules) -> Configure {
    let (workspace, rules) = (workspace.clone(), rules.clone());
    Arc::new(move |pipeline| CompileOptions { lints: true, ..workspace.compiler_options(pipeline, &rules) })
}
