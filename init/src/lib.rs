//! Guesses a first pipeline from a data file. Nothing else in clinker guesses, and these guesses are all written down.
//!
//! A [`Draft`] gains its format and options (`layout`), then its columns (`columns`). Each step reads the file through
//! the real compiler and readers (`trial`), and so does a last one, so the pipeline is known to run.

mod columns;
mod draft;
mod layout;
mod trial;

use std::path::{Path, PathBuf};

use clinker_columns::error::{Result, RunError};
use clinker_compiler::editor::GuessedColumn;
use clinker_plan::url::{Url, Usage};
use clinker_semantics::paths::{confine, resolve};

use self::draft::Draft;
use self::trial::Trial;

/// A guessed pipeline.
pub struct Pipeline {
    pub text: String,
    /// What was found, such as "csv, 5 columns".
    pub summary: String,
    /// Whether a run needs `--allow-absolute-paths`.
    pub reads_outside: bool,
    /// The environment variables that a run needs, for the secrets of a URL.
    pub variables: Vec<String>,
}

/// Guesses a pipeline that reads `file`, a path or a URL, and will be saved in `folder`.
pub fn pipeline_for(file: &Path, folder: &Path) -> Result<Pipeline> {
    if let Some(text) = file.to_str()
        && let Some(url) = Url::parse(text, Usage::Input)
    {
        let url = url.map_err(|bad| RunError::config(bad.message).code(bad.code).help(bad.help))?;
        let draft = Draft::new(text, folder);
        let trial = Trial::remote(&draft, &url.to_string(), folder)?;
        return guess(draft, &trial, false);
    }
    let metadata = file
        .metadata()
        .map_err(|cause| RunError::config(format!("cannot read `{}`: {cause}", file.display())))?;
    if !metadata.is_file() {
        let message = format!("`{}` is not a regular file", file.display());
        return Err(RunError::config(message)
            .help("name one sample file; the pipeline's `path` can be changed afterwards"));
    }
    let path = relative(file, folder);
    let path = path
        .to_str()
        .ok_or_else(|| RunError::config(format!("the name `{}` is not UTF-8", file.display())))?;
    guess(Draft::new(path, folder), &Trial::new(file, folder), confine(path, folder, false).is_err())
}

fn guess(mut draft: Draft, trial: &Trial, reads_outside: bool) -> Result<Pipeline> {
    layout::guess(&mut draft, trial)?;
    let head = trial.read(&draft)?;
    head.stop.map_or(Ok(()), Err)?;
    draft.rejects = head.failures.first().map(|first| (head.failures.len(), first.detail.clone()));
    draft.sampled = Some((head.records, head.is_whole));
    let variables = draft.hide_secrets();
    Ok(Pipeline { text: draft.to_string(), summary: draft.summary(), reads_outside, variables })
}

/// The columns that [`pipeline_for`] would declare for `file`, if it takes that for a source of the type `format`.
pub fn columns_of(file: &Path, format: &str) -> Option<Vec<GuessedColumn>> {
    let folder = file.parent()?;
    let mut draft = Draft::new(file.file_name()?.to_str()?, folder);
    layout::guess(&mut draft, &Trial::new(file, folder)).ok().filter(|()| draft.format == format)?;
    let guessed = |column: &draft::Column| GuessedColumn {
        name: column.name.clone(),
        input: column.input.clone(),
        ty: column.ty,
        entry: format!("{{ {} }}", draft::keys(column)),
    };
    Some(draft.columns?.iter().map(guessed).collect())
}

/// The way from `folder` to `file`. The file's own name stays, even if it is a link.
fn relative(file: &Path, folder: &Path) -> PathBuf {
    let (from, to) =
        (resolve(folder), resolve(file.parent().unwrap_or(file)).join(file.file_name().unwrap_or_default()));
    let common = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    if common < from.components().count() && file.is_absolute() {
        return file.to_owned();
    }
    let up = from.components().skip(common).map(|_| std::path::Component::ParentDir);
    up.chain(to.components().skip(common)).collect()
}
