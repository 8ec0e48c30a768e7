//! `clinker diff`.

mod revision;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker::{Diagnostic, Result, RunError, Status, is_plan};
use clinker_compiler::diff::report::Report;
use clinker_compiler::diff::{Change, Class, Side, diff as compare};
use clinker_compiler::project;

use self::revision::Revision;
use crate::args::{Diff, DiffFormat};
use crate::output;

pub fn diff(args: &Diff) -> Result<Status> {
    let changes = match (&args.against, &args.paths[..]) {
        (Some(name), []) => against(name, &[".".into()], args)?,
        (Some(name), paths) => against(name, paths, args)?,
        (None, [old, new]) => {
            if is_plan(old) && is_plan(new) {
                crate::compile::refuse_overlays(new, &args.rules)?;
            }
            compare(Some(&side(old, args)?), Some(&side(new, args)?))
        }
        (None, _) => {
            let help = "write `clinker diff OLD NEW`, or `clinker diff --against REF [PATH...]`";
            return Err(RunError::config("`diff` takes two pipelines or plans").help(help));
        }
    };
    let report = Report::new(changes);
    output::stdout(match args.format {
        DiffFormat::Text => report.text(),
        DiffFormat::Json => format!("{}\n", report.json()),
        DiffFormat::Markdown => report.markdown(),
    })?;
    Ok(if args.deny_breaking && report.count(Class::Breaking) > 0 { Status::Config } else { Status::Success })
}

fn side(path: &Path, args: &Diff) -> Result<Side> {
    let compiled = match is_plan(path) {
        true => Side::of_plan(&clinker::stored_sources(path)?),
        false => Side::of_pipeline(path, args.workspace.compiler_options(path, &args.rules), None),
    };
    compiled.map_err(|mistakes| refusal(&format!("`{}`", path.display()), &mistakes))
}

/// Compares each pipeline that is at or below `paths`, now or in the revision `name`.
fn against(name: &str, paths: &[PathBuf], args: &Diff) -> Result<Vec<Change>> {
    let revision = Arc::new(Revision::open(name)?);
    let (mut earlier, mut present) = (BTreeSet::new(), BTreeSet::new());
    for path in paths {
        let held = revision.files_below(path)?;
        if held.is_empty() && !path.exists() {
            return Err(RunError::config(format!("there is no `{}`, here or in `{name}`", path.display())));
        }
        earlier.extend(held.into_iter().filter(|file| project::is_pipeline_in(file, revision.clone())));
        for found in path.exists().then(|| project::find(path)).into_iter().flatten() {
            present.insert(PathBuf::from(clinker_compiler::portable(&found.map_err(RunError::config)?)));
        }
    }
    // The search passes over hidden and ignored files, which Git may hold all the same.
    present.extend(earlier.iter().filter(|path| project::is_pipeline_file(path)).cloned());
    if let Some(path) = args.paths.first().filter(|_| earlier.is_empty() && present.is_empty()) {
        let message = format!("`{}` has no pipeline, here or in `{name}`", path.display());
        let help =
            "a module or a composition is compared as part of its pipelines, so name those or their folder";
        return Err(RunError::config(message).help(help));
    }
    let (options, pipelines) =
        (|path: &Path| args.workspace.compiler_options(path, &args.rules), present.clone());
    // A version that cannot have the channel counts as absent. If none can, the errors of the present ones say why.
    earlier.retain(|path| project::fits_selection(path, options(path), Some(revision.clone())));
    present.retain(|path| project::fits_selection(path, options(path), None));
    if earlier.is_empty() && present.is_empty() {
        present = pipelines;
    }
    let mut changes = Vec::new();
    for path in earlier.union(&present) {
        let compile = || {
            Side::of_pipeline(path, options(path), Some(revision.clone()))
                .map_err(|mistakes| refusal(&format!("`{}` of `{name}`", path.display()), &mistakes))
        };
        let old = earlier.contains(path).then(compile).transpose()?;
        let new = present.contains(path).then(|| side(path, args)).transpose()?;
        changes.extend(compare(old.as_ref(), new.as_ref()));
        if args.rules.selection().is_empty() && project::has_channels(path, options(path)) {
            output::stderr(format_args!(
                "note: only the base of `{}` is compared; `--channel ID` compares a channel\n",
                path.display()
            ));
        }
    }
    Ok(changes)
}

fn refusal(side: &str, mistakes: &[Diagnostic]) -> RunError {
    output::diagnostics(mistakes);
    let help = match mistakes {
        [] => "only its database knows the columns of a source; compile it, and compare the plan",
        _ => "mend the errors above",
    };
    RunError::config(format!("{side} does not compile, so it cannot be compared")).code("E871").help(help)
}
