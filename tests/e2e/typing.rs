//! Types the examples of the manual and of every code into the editor's workspace.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex};

use clinker_compiler::editor::{Span, Workspace, resolve};
use clinker_compiler::manual::explain::{self, Side};
use clinker_compiler::{Options, project};

use crate::examples::documented_files;
use crate::job::{Job, check_all};

/// Each file's name and text.
type Files = Vec<(String, String)>;

fn examples() -> Vec<(String, Files)> {
    let of_codes = explain::all().iter().map(|each| {
        let files = each.example.files(Side::Fixed).into_iter().map(|(name, text)| (name.to_owned(), text));
        (each.code.to_owned(), files.collect())
    });
    documented_files().into_iter().chain(of_codes).collect()
}

/// Puts `files` on disk and opens each.
fn open(job: &Job, files: &Files) -> Workspace {
    let mut workspace = Workspace::new(vec![job.path("")], Arc::new(|path| Options::new(path, None)));
    for (name, text) in files {
        job.write(name, text);
    }
    files.iter().for_each(|(name, text)| workspace.edit(&job.path(name), text));
    workspace
}

/// The same, and gives those that the compiler reads.
fn open_sources(job: &Job, files: &Files) -> (Workspace, Files) {
    let mut workspace = open(job, files);
    let read = workspace.changed_diagnostics().unwrap_or_default();
    (
        workspace,
        files.iter().filter(|(name, _)| read.contains_key(&resolve(&job.path(name)))).cloned().collect(),
    )
}

fn ask_everything(workspace: &mut Workspace, path: &Path, offset: u32) {
    workspace.complete(path, offset);
    workspace.signature(path, offset);
    workspace.hover(path, offset);
    workspace.definitions(path, offset);
    workspace.references(path, offset, true);
    workspace.rename(path, offset, "renamed");
    workspace.type_hints(path, Span { start: 0, end: offset });
    workspace.outline(path);
    workspace.tokens(path);
}

#[test]
fn no_prefix_of_an_example_panics() {
    // Most examples open alike.
    let seen = Mutex::new(HashSet::new());
    check_all(&examples(), |files| {
        let job = Job::new();
        let (mut workspace, read) = open_sources(&job, files);
        let mut problems = Vec::new();
        for (name, text) in &read {
            let path = job.path(name);
            let prefixes = text.char_indices().map(|(end, _)| &text[..end]);
            for prefix in prefixes.filter(|prefix| seen.lock().unwrap().insert(prefix.to_string())) {
                let typed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                    workspace.edit(&path, prefix);
                    workspace.changed_diagnostics();
                    if prefix.ends_with(['.', '(', '[', '$', '`', '"', '=']) || prefix.len() % 32 == 0 {
                        ask_everything(&mut workspace, &path, prefix.len() as u32);
                    }
                }));
                problems.extend(typed.err().map(|_| format!("a panic in {name}, at the end of:\n{prefix}")));
            }
            workspace.edit(&path, text);
        }
        problems.truncate(1);
        problems
    });
}

#[test]
fn diagnostics_after_random_edits_are_those_of_a_cold_check() {
    let all = examples();
    let words = all.iter().flat_map(|(_, files)| files).flat_map(|(_, text)| text.split_whitespace());
    let words = Vec::from_iter(words.collect::<BTreeSet<_>>());
    check_all(&all, |files| {
        let job = Job::new();
        let (mut workspace, originals) = open_sources(&job, files);
        let mut random = fastrand::Rng::with_seed(files.iter().map(|(_, text)| text.len() as u64).sum());
        let mut texts = originals.clone();
        // A file that does not parse stays a pipeline to the editor that has seen it be one.
        let is_pipeline = |(name, _): &&(String, String)| project::is_pipeline_file(&job.path(name));
        let pipelines = originals.iter().filter(is_pipeline).count();
        for _ in (0..12).filter(|_| !originals.is_empty()) {
            let index = random.usize(..texts.len());
            let (name, text) = &mut texts[index];
            *text = mutated(if random.bool() { text } else { &originals[index].1 }, &words, &mut random);
            let path = job.write(name, &text).path(name);
            workspace.edit(&path, text);
            // A query tries texts of its own, which must leave no trace.
            ask_everything(
                &mut workspace,
                &path,
                text.floor_char_boundary(random.usize(..=text.len())) as u32,
            );
            let [warm, cold] = [&mut workspace, &mut open(&job, &texts)].map(|workspace| {
                let mut by_file = workspace.changed_diagnostics().unwrap();
                by_file.retain(|_, diagnostics| !diagnostics.is_empty());
                by_file
            });
            if warm != cold && texts.iter().filter(is_pipeline).count() == pipelines {
                return vec![format!("they differ for {texts:#?}")];
            }
        }
        Vec::new()
    });
}

fn mutated(text: &str, words: &[&str], random: &mut fastrand::Rng) -> String {
    let by_line = random.bool();
    let mut pieces: Vec<&str> = text.split_inclusive(['\n', if by_line { '\n' } else { ' ' }]).collect();
    pieces.push("\n");
    let (one, other) = (random.usize(..pieces.len()), random.usize(..pieces.len()));
    match random.u8(..5) {
        0 => drop(pieces.remove(one)),
        1 => pieces.swap(one, other),
        2 => pieces.insert(one, pieces[one]),
        3 => pieces.insert(one, words[random.usize(..words.len())]),
        _ => pieces[one] = &pieces[one][pieces[one].ceil_char_boundary(1)..],
    }
    pieces.concat()
}
