//! Keeps a source's pattern from finding what a sink wrote in an earlier run, under another name than in this one.

use std::path::is_separator;

use chrono::DateTime;
use clinker_columns::error::{Result, RunError};
use clinker_plan::file_names::{PathValues, SOME_INPUT};
use clinker_plan::incremental::INCREMENT_TOKEN;
use clinker_plan::sink::{IfExists, OutputFiles};
use clinker_plan::source::Matcher;
use clinker_plan::{NodeKind, partition, url};
use clinker_semantics::paths::{join, resolve};
use regex::Regex;

use super::around_suffix;
use super::paths::{dead_letter_templates, reject_templates};
use crate::context::Context;

// Control characters stand for the parts of a path that differ between runs.
const ANY_TEXT: &str = "\u{1}";
const UUID: &str = "\u{2}";
const TIMESTAMP: &str = "\u{3}";
const SEQUENCE: &str = "\u{4}";
const SUFFIX: &str = "\u{5}";
const INCREMENT: &str = "\u{6}";

/// Refuses a `glob` or `regex` that finds a file which some run of the sink `owner` could have written.
pub(super) fn refuse_earlier_outputs(context: &Context<'_>, owner: &str, files: &OutputFiles) -> Result<()> {
    let (path, width) = varying_path(context, owner, files)?;
    refuse_matches(context, owner, &path, width, || super::render(context, files, SOME_INPUT, owner))
}

/// Refuses a `glob` or `regex` that finds the dead-letter or reject file of an earlier increment.
pub(super) fn refuse_earlier_dead_letters(context: &Context<'_>) -> Result<()> {
    let plan = context.plan;
    let dead_letters = dead_letter_templates(plan).map(|file| (file, ""));
    let paths = dead_letters.chain(reject_templates(plan).map(|file| (file, SUFFIX)));
    paths.filter(|_| plan.settings.state.is_some()).try_for_each(|((owner, path), suffix)| {
        let numbered = context.resolve(&path.replace_text(INCREMENT_TOKEN, INCREMENT), &owner)?;
        let (stem, extension) = around_suffix(&numbered);
        let varying = [stem, suffix, extension].concat();
        refuse_matches(context, &owner, &varying, 1, || super::dead_letter_path(context, path, &owner))
    })
}

/// `path` has a marker for each part that varies. `width` is the least number of digits of a segment's number.
/// `mounted` gives the path in this run, whose origin a URL has.
fn refuse_matches(
    context: &Context<'_>,
    owner: &str,
    path: &str,
    width: usize,
    mounted: impl Fn() -> Result<String>,
) -> Result<()> {
    if !path.contains(char::is_control) {
        return Ok(());
    }
    let place = match url::split_origin(path) {
        Some((_, key)) => format!("{}/{key}", url::split_origin(&mounted()?).unwrap_or_default().0),
        None => path.to_owned(),
    };
    let pattern = regex::escape(&resolve(&join(&context.options.output_base, place)).to_string_lossy())
        .replace(ANY_TEXT, ".+")
        .replace(UUID, "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
        .replace(TIMESTAMP, "[0-9]{4}(-[0-9]{2}){2}T[0-9]{2}(-[0-9]{2}){2}Z")
        .replace(SEQUENCE, &format!("[0-9]{{{width},}}"))
        .replace(INCREMENT, "[0-9]{6,}")
        .replace(SUFFIX, "(-[0-9]+)?");
    // Only a path too long for any file system gives a pattern that does not compile.
    let Ok(pattern) = Regex::new(&format!("^{pattern}$")) else { return Ok(()) };
    for (_, file) in context.inputs.all() {
        let node = context.plan.node(file.source);
        let NodeKind::Source(source) = &node.kind else { continue };
        let key = match source.files().map(|files| &files.matcher) {
            _ if context.options.inputs_of(&node.name).next().is_some() => continue,
            Some(Matcher::Glob(_)) => "glob",
            Some(Matcher::Regex { .. }) => "regex",
            _ => continue,
        };
        if file.path().is_some_and(|found| pattern.is_match(&resolve(found).to_string_lossy())) {
            let (source, found) = (&node.name, &file.shown);
            let message = format!(
                "the `{key}` of source `{source}` finds `{found}`, which is named as an output of {owner}"
            );
            return Err(RunError::config(message).code("E530").help(format!(
                "a run would read the last one's output; add `exclude: [{:?}]` to the source, or write elsewhere",
                as_glob(&url::shown(path))
            )));
        }
    }
    Ok(())
}

/// The sink's path with a marker for each part that varies, and the least number of digits of a segment's number.
fn varying_path(context: &Context<'_>, owner: &str, files: &OutputFiles) -> Result<(String, usize)> {
    let render = |batch_id| {
        let values = PathValues {
            started: DateTime::UNIX_EPOCH,
            increment: INCREMENT,
            execution_id: UUID,
            batch_id,
            ..context.path_values(ANY_TEXT)
        };
        files.path.render(values, |text| context.resolve(text, owner))
    };
    let mut path = render(if context.options.batch_id.is_some() { ANY_TEXT } else { UUID })?;
    // Any file with the same extension fits such a name, so it says nothing of where a file came from.
    if files.split.is_none() && file_name(around_suffix(&path).0) == ANY_TEXT {
        path = render(UUID)?.replace(ANY_TEXT, UUID);
    }
    let (mut path, mut width) = (path.replace("1970-01-01T00-00-00Z", TIMESTAMP), 1);
    if let Some(partitioning) = &files.partitioning {
        let mut folders = String::new();
        for column in &partitioning.columns {
            partition::escape(&column.name, &mut folders);
            folders.extend(["=", ANY_TEXT, "/"]);
        }
        path.insert_str(path.len() - file_name(&path).len(), &folders);
    }
    if let Some(split) = &files.split {
        let (names, last) = (split.segment_names(&path), u64::MAX.to_string());
        width = (names.path(0).len() + last.len() - names.path(u64::MAX).len()).max(1);
        path = names.path(u64::MAX).replace(&last, SEQUENCE);
    }
    if let IfExists::UniqueSuffix { .. } = files.if_exists {
        let (stem, extension) = around_suffix(&path);
        path = [stem, SUFFIX, extension].concat();
    }
    Ok((path, width))
}

/// An `exclude` entry for the files that `path` stands for.
fn as_glob(path: &str) -> String {
    // A name with no text of its own needs its folder, or it would exclude the inputs too.
    let is_bare = file_name(around_suffix(path).0).chars().all(char::is_control);
    let is_in_varying_folder = path[..path.len() - file_name(path).len()].contains(char::is_control);
    let shown = if is_bare || is_in_varying_folder { path } else { file_name(path) };
    let mut pattern = glob::Pattern::escape(shown).replace(UUID, "*-*-*-*-*").replace(TIMESTAMP, "*T*Z");
    pattern = pattern.replace(char::is_control, "*");
    while pattern.contains("**") {
        pattern = pattern.replace("**", "*");
    }
    pattern
}

fn file_name(path: &str) -> &str {
    path.rsplit(is_separator).next().unwrap_or(path)
}
