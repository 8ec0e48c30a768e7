//! `clinker check`, and `clinker lsp`, which checks as one types.

mod data;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_compiler::diagnostic::{annotations, render};
use clinker_compiler::project::{self, Configure};
use clinker_plan::paths::resolve;
use clinker_runtime::error::{Result, RunError, Status};

use crate::args::{Check, Format, Lsp, Rules, Workspace};
use crate::{compile, output};

pub fn check(args: &Check) -> Result<Status> {
    let configure = configure(&args.workspace, &args.rules);
    let mut checked = project::check(&pipelines(args)?, &configure);
    if args.changed {
        let changed: BTreeSet<PathBuf> = args.paths.iter().map(|path| resolve(path)).collect();
        checked.retain(|pipeline| !pipeline.files.is_disjoint(&changed));
    }
    if args.fix {
        for (path, count) in project::fix(&mut checked, &configure).map_err(RunError::io)? {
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

/// Each once. A file that is named is taken for a pipeline whatever it holds, except as a changed file.
fn pipelines(args: &Check) -> Result<Vec<PathBuf>> {
    let below =
        |folder: &Path| project::find(folder).collect::<Result<Vec<_>, _>>().map_err(RunError::config);
    let mut found = Vec::new();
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
        } else if !args.changed || project::is_pipeline_file(path) {
            found.push(path.clone());
        }
    }
    if args.changed && found.len() < args.paths.len() {
        found.extend(below(Path::new("."))?);
    }
    let mut seen = BTreeSet::new();
    found.retain(|path| seen.insert(resolve(path)));
    Ok(found)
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
    Arc::new(move |pipeline| workspace.compiler_options(pipeline, &rules))
}
