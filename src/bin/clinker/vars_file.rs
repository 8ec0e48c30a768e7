//! `--vars-file`: the values of `$vars` as a YAML map.

use std::fs;
use std::path::{Path, PathBuf};

use clinker::{Result, RunError};
use clinker_engine::context::Variables;
use clinker_grammar::Span;
use clinker_grammar::yaml::{self, Item};
use clinker_plan::Plan;

/// The name and text of each variable that `files` or `flags` set. A later file wins, and `flags` win over all.
pub fn merge(plan: &Plan, files: &[PathBuf], flags: &[(String, String)]) -> Result<Vec<(String, String)>> {
    let mut entries = Vec::<Entry>::new();
    for path in files {
        let later = read(path)?;
        entries.retain(|entry| later.iter().all(|other| other.name != entry.name));
        entries.extend(later);
    }
    entries.retain(|entry| flags.iter().all(|(name, _)| *name != entry.name));
    let checked =
        entries.into_iter().map(|Entry { name, text, place }| match Variables::convert(plan, &name, &text) {
            Ok(_) => Ok((name, text)),
            Err(error) => Err(RunError { message: format!("{place}: `{name}`: {}", error.message), ..error }),
        });
    checked.chain(flags.iter().cloned().map(Ok)).collect()
}

struct Entry {
    name: String,
    text: String,
    /// `file:line`.
    place: String,
}

fn read(path: &Path) -> Result<Vec<Entry>> {
    let text = fs::read_to_string(path).map_err(|cause| {
        RunError::config(format!("--vars-file: cannot read `{}`: {cause}", path.display()))
    })?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    let place = |span: Span| {
        let breaks = text.bytes().take(span.start as usize).filter(|&byte| byte == b'\n').count();
        format!("{}:{}", path.display(), breaks + 1)
    };
    let refuse = |span, problem: &str| {
        RunError::config(format!("{}: {problem}", place(span)))
            .help("write a line `name: value` for each variable")
    };
    let tree = yaml::parse(text);
    if let Some(error) = tree.errors.first() {
        return Err(refuse(error.span, &error.message));
    }
    match tree.items.first() {
        Some(Item::Map(_)) => {}
        Some(Item::Scalar(scalar)) if scalar.text.is_empty() => return Ok(Vec::new()),
        Some(_) => return Err(refuse(tree.spans[0], "a file of variables must be a map")),
        None => return Ok(Vec::new()),
    }
    let entry = |(key, value): (usize, usize)| match (&tree.items[key], &tree.items[value]) {
        (Item::Scalar(name), Item::Scalar(value)) => Ok(Entry {
            name: name.text.to_string(),
            text: value.text.to_string(),
            place: place(tree.spans[key]),
        }),
        (Item::Scalar(name), _) => {
            Err(refuse(tree.spans[key], &format!("`{}` must be a single value", name.text)))
        }
        _ => Err(refuse(tree.spans[key], "a variable's name must be text")),
    };
    yaml::entries(&tree.items, 0).map(entry).collect()
}
