//! The declarations as the manual's page of keys.

use std::collections::VecDeque;
use std::fmt::Write;

use crate::config::{Key, Presence, Shape, expectation};
use crate::overlay::FileKind;

const INTRODUCTION: &str = "# Keys

Every key of a pipeline file, a [composition](compositions.md) and an [overlay](channels.md), generated from the declarations that `check` uses.
A heading gives the way to its keys: `[]` is an item of a list, `*` a key of your own, and a word in parentheses the
`type`. `clinker schema` prints the same as a JSON Schema.
";

type Groups = &'static [&'static [Key]];

fn page() -> String {
    let mut page = Page { text: INTRODUCTION.to_owned(), pending: VecDeque::new(), shown: Vec::new() };
    for (path, shape) in [
        ("", &crate::pipeline::FILE),
        ("node", &crate::nodes::NODE),
        ("composition", &crate::composition::FILE),
        ("manifest", FileKind::Manifest.shape()),
        ("target file", FileKind::TargetFile.shape()),
        ("group file", FileKind::Group.shape()),
    ] {
        page.shape(path, shape);
        while let Some((path, doc, groups)) = page.pending.pop_front() {
            page.section(&path, doc, groups);
        }
    }
    page.text
}

struct Page {
    text: String,
    /// The path, the description and the keys of each section still to come.
    pending: VecDeque<(String, String, Groups)>,
    /// Each key that is in a table, and the path of that.
    shown: Vec<(&'static Key, String)>,
}

impl Page {
    fn shape(&mut self, path: &str, shape: &'static Shape) {
        match shape {
            Shape::List(item) => self.shape(&format!("{path}[]"), item),
            Shape::Map(value) => self.shape(&format!("{path}.*"), value),
            Shape::Either(choices) => choices.iter().for_each(|choice| self.shape(path, choice)),
            Shape::Record(groups) => self.pending.push_back((path.to_owned(), String::new(), groups)),
            Shape::Tagged(tagged) => {
                let doc = format!("`{}` is required. {}", tagged.tag, tagged.doc)
                    + if tagged.common.is_empty() { "" } else { " Every type has these keys." };
                self.pending.push_back((path.to_owned(), doc, tagged.common));
                let variants = tagged
                    .variants
                    .iter()
                    .map(|each| (format!("{path}({})", each.name), each.doc.to_owned(), each.keys));
                self.pending.extend(variants);
            }
            _ => {}
        }
    }

    /// The sections of its keys' values follow it at once.
    fn section(&mut self, path: &str, doc: String, groups: Groups) {
        let (later, mut rows, mut repeated) =
            (std::mem::take(&mut self.pending), String::new(), Vec::<(String, Vec<_>)>::new());
        for key in
            groups.iter().copied().flatten().filter(|key| !matches!(key.presence, Presence::Refused(_)))
        {
            // A pointer cannot tell, since a constant may be copied.
            let is_same =
                |(other, _): &&(&Key, _)| other.doc == key.doc && format!("{other:?}") == format!("{key:?}");
            if let Some((_, first)) = self.shown.iter().find(is_same) {
                match repeated.iter_mut().find(|(path, _)| path == first) {
                    Some((_, names)) => names.push(key.name),
                    None => repeated.push((first.clone(), vec![key.name])),
                }
                continue;
            }
            let default = match key.presence {
                Presence::Default(text) => format!("`{text}`"),
                Presence::Required => "required".to_owned(),
                _ => String::new(),
            };
            let cells = [format!("`{}`", key.name), expectation(&key.shape), default, key.doc.to_owned()];
            let _ = writeln!(rows, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
            self.shown.push((key, path.to_owned()));
            self.shape(format!("{path}.{}", key.name).trim_start_matches('.'), &key.shape);
        }
        let table = (!rows.is_empty())
            .then(|| format!("| Key | Takes | Default | Meaning |\n|---|---|---|---|\n{}", rows.trim_end()));
        let repeated = repeated
            .iter()
            .map(|(first, names)| format!("As in {}: `{}`.", heading(first), names.join("`, `")));
        let parts = [format!("## {}", heading(path)), doc].into_iter().chain(table).chain(repeated);
        parts.filter(|part| !part.is_empty()).for_each(|part| _ = write!(self.text, "\n{part}\n"));
        self.pending.extend(later);
    }
}

fn heading(path: &str) -> String {
    if path.is_empty() { "the pipeline file".to_owned() } else { format!("`{path}`") }
}

#[test]
fn the_page_is_current() {
    crate::manual::assert_page_is_current("keys.md", &page());
}
