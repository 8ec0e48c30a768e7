//! `clinker check`.

mod data;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker::{CompileOptions, Diagnostic};
use clinker_columns::error::{Result, RunError, Status};
use clinker_compiler::diagnostic::render;
use clinker_compiler::project::{
    self, CheckedPipeline, Configure, Overlays, annotations, is_named_as_overlay,
};
use clinker_compiler::testing;
use clinker_compiler::{is_composition, is_module};
use clinker_engine::publish::{Permissions, Replacement};
use clinker_semantics::paths::resolve;

use crate::args::{Check, Format, Rules, Verdict, Workspace};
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
    conclude(checked.iter().flat_map(|pipeline| &pipeline.diagnostics), &args.verdict)
}

/// Prints each of `diagnostics` once, and gives the exit status.
pub fn conclude<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>, args: &Verdict) -> Result<Status> {
    let diagnostics = Diagnostic::merged(diagnostics);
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

/// Checks the files that are named, and the pipelines below the working directory that use one of them.
fn check_paths(args: &Check, configure: &Configure) -> Result<Vec<CheckedPipeline>> {
    let overlays = &mut Overlays::new(configure.clone(), Default::default());
    let (mut units, parts) = sort_paths(args, overlays)?;
    let wanted: BTreeSet<PathBuf> = units.iter().chain(&parts).map(|path| resolve(path)).collect();
    if args.changed {
        units.extend(below(Path::new("."), |path| {
            project::is_pipeline_file(path) || is_tested_composition(path)
        })?);
    } else if !parts.is_empty() {
        units.extend(below(Path::new("."), project::is_pipeline_file)?);
    }
    let mut seen = BTreeSet::new();
    units.retain(|path| seen.insert(resolve(path)));
    let named = BTreeSet::from_iter(args.paths.iter().filter(|_| !args.changed));
    if !units.iter().all(|path| named.contains(path)) {
        keep_selected(&mut units, |path| Some(path.to_owned()), configure);
    }
    let mut checked = project::check(&units, configure);
    let lost_an_overlay = parts.iter().any(|part| is_named_as_overlay(part) && !part.exists());
    let may_be_broken = |pipeline: &CheckedPipeline| {
        args.changed
            && (pipeline.lacks_a_file
                || (pipeline.has_overlays && lost_an_overlay)
                || parts.iter().any(|part| pipeline.may_hide_use_of(part)))
    };
    checked.retain(|pipeline| !pipeline.files.is_disjoint(&wanted) || may_be_broken(pipeline));
    Ok(checked)
}

/// Keeps those of the `found` files whose `pipeline` can have the channel and the groups of the command line. If none
/// can, all stay, and their errors say why.
pub fn keep_selected(
    found: &mut Vec<PathBuf>,
    pipeline: impl Fn(&Path) -> Option<PathBuf>,
    configure: &Configure,
) {
    if found.first().is_none_or(|path| configure(path).selection.is_empty()) {
        return;
    }
    let fits = |path: &&PathBuf| {
        pipeline(path).is_some_and(|path| project::fits_selection(&path, configure(&path), None))
    };
    let fitting = Vec::from_iter(found.iter().filter(fits).cloned());
    if !fitting.is_empty() {
        *found = fitting;
    }
}

/// What is checked for the file at `path`, if it is an overlay: the pipelines that it affects, or else the file itself.
pub fn through_pipelines(path: &Path, overlays: &mut Overlays) -> Option<Vec<PathBuf>> {
    let pipelines = overlays.pipelines_of(path)?;
    Some(if pipelines.is_empty() { vec![path.to_owned()] } else { pipelines })
}

fn below(folder: &Path, wanted: fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    project::search(folder, wanted).collect::<Result<_, _>>().map_err(RunError::config)
}

fn is_tested_composition(path: &Path) -> bool {
    is_composition(path) && testing::tests_of(path).is_some_and(|tests| tests.is_file())
}

/// Whether `path` can be checked by itself. A test file is checked with the file that it tests, if there is one.
fn is_unit(path: &Path) -> bool {
    project::is_pipeline_file(path)
        || project::is_part_file(path)
        || (project::is_file_of_tests(path) && testing::tested_by(path).is_none())
}

/// The files to check, and those that a pipeline may use. A changed file is told by what it holds, and any other by
/// its name.
fn sort_paths(args: &Check, overlays: &mut Overlays) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (mut units, mut parts) = (Vec::new(), Vec::new());
    for path in &args.paths {
        if !args.changed {
            compile::refuse_plan(path)?;
        }
        let is_tests = testing::is_test_file(path) && path.is_file() && !project::is_pipeline_file(path);
        if path.is_dir() && args.changed {
            return Err(RunError::config(format!(
                "`--changed` takes files, and `{}` is a folder",
                path.display()
            )));
        } else if path.is_dir() {
            let none = || RunError::config(format!("there is no pipeline in `{}`", path.display()));
            let found = below(path, |path| is_named_as_overlay(path) || is_unit(path))?.into_iter().flat_map(
                |file| {
                    let is_kept = !is_named_as_overlay(&file) || is_unit(&file);
                    through_pipelines(&file, overlays)
                        .unwrap_or_else(|| Vec::from_iter(is_kept.then_some(file)))
                },
            );
            units.extend(Some(Vec::from_iter(found)).filter(|found| !found.is_empty()).ok_or_else(none)?);
        } else if let Some(affected) = through_pipelines(path, overlays) {
            units.extend(affected);
        } else if !args.changed && is_named_as_overlay(path) && path.is_file() && !is_unit(path) {
            let message = format!(
                "`{}` is not in the folder of a channel or of the groups of its workspace",
                path.display()
            );
            return Err(RunError::config(message)
                .help("`clinker.toml` says where those are; `--base-dir` names the workspace"));
        } else if is_tests && (!args.changed || project::is_file_of_tests(path)) {
            units.push(testing::tested_by(path).unwrap_or_else(|| path.clone()));
        } else if args.changed && !project::is_pipeline_file(path) {
            units.extend(is_unit(path).then(|| path.clone()));
            parts.push(path.clone());
        } else {
            units.push(path.clone());
            parts.extend((is_module(path) || is_composition(path)).then(|| path.clone()));
        }
    }
    Ok((units, parts))
}

/// Gives the compiler's options for each pipeline, as the flags set them.
pub fn configure(workspace: &Workspace, rules: &Rules) -> Configure {
    let (workspace, rules) = (workspace.clone(), rules.clone());
    Arc::new(move |pipeline| CompileOptions { lints: true, ..workspace.compiler_options(pipeline, &rules) })
}
