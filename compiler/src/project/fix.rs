//! Applies the fixes that are certain. Only the bytes that an edit covers change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use clinker_grammar::{Span, yaml};
use clinker_semantics::paths::resolve;

use super::{CheckedPipeline, Configure, check, is_yaml};
use crate::diagnostic::{Diagnostic, SourceText};

/// One fix can uncover the next. This bounds the chain, should two ever undo each other.
const MAX_ROUNDS: usize = 16;

/// Applies the certain fixes, and leaves in `checked` what is still to report. Returns how many fixes each file got.
/// `replace` gives a file its new bytes.
pub fn fix(
    checked: &mut Vec<CheckedPipeline>,
    configure: &Configure,
    replace: impl Fn(&Path, &[u8]) -> io::Result<()>,
) -> Result<BTreeMap<PathBuf, usize>, String> {
    let pipelines: Vec<_> = checked.iter().map(|each| each.path.clone()).collect();
    let mut counts = BTreeMap::new();
    for _ in 0..MAX_ROUNDS {
        let mut changed = false;
        for Changes { file, edits, fixes } in
            changes(checked.iter().flat_map(|each| &each.diagnostics)).into_values()
        {
            if let Some(text) = fixed(file, edits) {
                encoded_like(&file.path, &text)
                    .and_then(|bytes| replace(&file.path, &bytes))
                    .map_err(|cause| format!("cannot fix `{}`: {cause}", file.path.display()))?;
                *counts.entry(file.path.clone()).or_default() += fixes;
                changed = true;
            }
        }
        if !changed {
            break;
        }
        *checked = check(&pipelines, configure);
    }
    Ok(counts)
}

/// The text of the file at `path` after all the fixes that [`fix`] would make to it. `check` gives the diagnostics
/// for a text of that file, or with `None` for the present one.
pub(crate) fn with_fixes(
    path: &Path,
    mut check: impl FnMut(Option<&str>) -> Vec<Diagnostic>,
) -> Option<String> {
    let mut text = None::<String>;
    for _ in 0..MAX_ROUNDS {
        let diagnostics = check(text.as_deref());
        let own = changes(&diagnostics).remove(&resolve(path));
        let Some(next) = own.and_then(|own| fixed(own.file, own.edits)) else { break };
        text = Some(next);
    }
    text
}

/// The text of `file` with `edits`, if they change it and it still parses.
fn fixed(file: &SourceText, edits: BTreeMap<Span, &str>) -> Option<String> {
    let parses = |text: &str| !is_yaml(&file.path) || !yaml::parse(text).items.is_empty();
    Some(edited(&file.text, edits)).filter(|text| *text != file.text && parses(text))
}

struct Changes<'a> {
    file: &'a SourceText,
    edits: BTreeMap<Span, &'a str>,
    fixes: usize,
}

/// A fix that touches an earlier one waits for the next round, where it is found again if it is still needed.
fn changes<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>) -> BTreeMap<PathBuf, Changes<'a>> {
    let mut by_file = BTreeMap::new();
    let fixes = diagnostics.into_iter().filter_map(|found| found.fix.as_ref());
    for fix in fixes.filter(|fix| fix.certain) {
        let file = &*fix.edits[0].0.file;
        let changes =
            by_file.entry(resolve(&file.path)).or_insert(Changes { file, edits: BTreeMap::new(), fixes: 0 });
        let is_free = |span: Span| {
            let last = changes.edits.range(..=Span { start: span.end, end: u32::MAX }).next_back();
            last.is_none_or(|(taken, _)| taken.end < span.start)
        };
        if fix.edits.iter().all(|(at, _)| at.file.path == file.path && is_free(at.span)) {
            changes.edits.extend(fix.edits.iter().map(|(at, text)| (at.span, &**text)));
            changes.fixes += 1;
        }
    }
    by_file
}

/// `text` with `edits` applied. They must not overlap.
pub fn edited(text: &str, edits: BTreeMap<Span, &str>) -> String {
    let (mut result, mut copied) = (String::new(), 0);
    for (span, replacement) in edits {
        result.extend([&text[copied..span.start as usize], replacement]);
        copied = span.end as usize;
    }
    result + &text[copied..]
}

/// `text` in the encoding of the file at `path`, with its byte order mark.
pub fn encoded_like(path: &Path, text: &str) -> io::Result<Vec<u8>> {
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect();
    Ok(match fs::read(path)?[..] {
        [0xff, 0xfe, ..] => utf16(u16::to_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::to_be_bytes),
        [0xef, 0xbb, 0xbf, ..] => format!("\u{feff}{text}").into(),
        _ => text.into(),
    })
}
