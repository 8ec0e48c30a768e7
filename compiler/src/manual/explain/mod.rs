//! What each code means, with an example that fails and the same example fixed.
//!
//! The texts are the Markdown files in `codes/`. An entry is a heading, `## E001`, then prose, then the fenced
//! blocks of its example. A code that only a run reports is no [`Code`], so its heading has the title too. A lint
//! has its entry in its own file.
//!
//! | Info string | The block holds |
//! |---|---|
//! | `diff in=source`, `in=transform`, `in=sink` | keys of that node's `config` |
//! | `diff in=nodes` | nodes that follow the source `orders`; a sink reads the last, unless one of them is a sink |
//! | `diff in=top` | `pipeline` or `error_handling` |
//! | `diff file=NAME`, `LANGUAGE file=NAME` | a whole file, `pipeline.yaml` and `job.conf` included |
//!
//! In a `diff`, only the failing example has the `-` lines, and only the fixed one the `+` lines. The word `run`
//! in any info string says that it takes a run to show the mistake, and a word that starts with `--` is a flag of the command.
//! [`example`] supplies what is left out.
//! With the word `two-runs`, the tests only check that both sides compile.
//! in any info string says that it takes a run to show the mistake, as `test`, `preview` and `trace` do for those
//! commands. A word that starts with `--` is a flag of the command. [`example`] supplies what is left out.

mod example;

use std::sync::LazyLock;

use self::example::Block;
pub use self::example::{Example, Side};
use crate::diagnostic::Code;
use crate::lints;

const TEXTS: &[&str] = &[
    include_str!("codes/channels.md"),
    include_str!("codes/combine.md"),
    include_str!("codes/compositions.md"),
    include_str!("codes/cxl.md"),
    include_str!("codes/files.md"),
    include_str!("codes/databases.md"),
    include_str!("codes/incremental.md"),
    include_str!("codes/messages.md"),
    include_str!("codes/operations.md"),
    include_str!("codes/operators.md"),
    include_str!("codes/outputs.md"),
    include_str!("codes/pipeline.md"),
    include_str!("codes/rest.md"),
    include_str!("codes/running.md"),
    include_str!("codes/seatunnel.md"),
    include_str!("codes/sinks.md"),
    include_str!("codes/sources.md"),
    include_str!("codes/stores.md"),
    include_str!("codes/tests.md"),
];

/// The documentation of one diagnostic code.
pub struct Explanation {
    pub code: &'static str,
    pub title: &'static str,
    /// Markdown.
    pub prose: &'static str,
    pub example: Example,
}

/// Every explanation, ordered by code.
pub fn all() -> &'static [Explanation] {
    static ALL: LazyLock<Vec<Explanation>> = LazyLock::new(|| {
        let mut all: Vec<_> =
            TEXTS.iter().flat_map(|text| text.split("\n## ").skip(1)).map(Explanation::parse).collect();
        all.extend(lints::ALL.iter().map(|lint| Explanation::new(lint.code.name(), lint.explanation)));
        all.sort_by_key(|explanation| explanation.code);
        all
    });
    &ALL
}

pub fn find(code: &str) -> Option<&'static Explanation> {
    all().iter().find(|explanation| explanation.code.eq_ignore_ascii_case(code))
}

impl Explanation {
    fn parse(entry: &'static str) -> Self {
        let (heading, body) = entry.split_once('\n').unwrap_or((entry, ""));
        Self::new(heading, body)
    }

    fn new(heading: &'static str, body: &'static str) -> Self {
        let (code, title) = heading.split_once(' ').unwrap_or((heading, ""));
        let title = Code::ALL.iter().find(|known| known.name() == code).map_or(title, |known| known.title());
        let mut pieces = body.split("\n```");
        let prose = pieces.next().unwrap_or_default().trim();
        Self { code, title, prose, example: Example::new(pieces.step_by(2).map(Block::parse).collect()) }
    }

    /// What `clinker explain` prints. The examples are whole, so that they can be tried.
    pub fn text(&self) -> String {
        let mut text = format!("{}: {}\n\n{}\n", self.code, self.title, self.prose);
        let failing = self.example.files(Side::Failing);
        let mut fixed = self.example.files(Side::Fixed);
        fixed.retain(|file| !failing.contains(file));
        for (caption, files) in [("Failing example", failing), ("Fixed", fixed)] {
            text += &format!("\n{caption}:\n");
            for (name, content) in files {
                text += &format!("\n    # {name}\n");
                text.extend(content.lines().map(|line| format!("    {line}\n")));
            }
        }
        text
    }
}

const INTRODUCTION: &str = "\
# Codes

<!-- Made from compiler/src/manual/explain/codes by `UPDATE=1 cargo test is_current`. -->

Every code that `clinker` reports. One that starts with `E` is an error, and one that starts with `W` a warning.

An example fails with its `-` lines, and passes with its `+` lines. It shows only the part at issue: the rest is a
source `orders`, with the columns `id`, `customer` and `amount`, and a CSV sink. `clinker explain CODE` prints both
versions whole.
";

/// The manual's page.
pub fn page() -> String {
    let entry = |Explanation { code, title, prose, example }: &Explanation| {
        format!("\n## {code}\n\n**{title}.** {prose}\n{}", example.markdown())
    };
    all().iter().map(entry).fold(INTRODUCTION.to_owned(), |page, entry| page + &entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_is_explained_once() {
        let missing: Vec<_> = Code::ALL.iter().filter(|code| find(code.name()).is_none()).collect();
        assert!(missing.is_empty(), "explain {missing:?} in compiler/src/manual/explain/codes");
        assert!(all().is_sorted_by(|a, b| a.code < b.code), "a code is explained twice");
        for Explanation { code, title, prose, example } in all() {
            assert!(!title.is_empty() && !prose.is_empty(), "{code} needs a title and a text");
            assert_ne!(example.files(Side::Failing), example.files(Side::Fixed), "{code} needs an example");
        }
    }

    #[test]
    fn the_page_is_current() {
        crate::manual::assert_page_is_current("codes.md", &page());
    }
}
