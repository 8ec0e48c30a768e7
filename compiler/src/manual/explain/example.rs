//! Completes the fragments of an explanation to the files of a whole pipeline.

/// A pipeline that shows a diagnostic, in a failing and a fixed version.
pub struct Example {
    blocks: Vec<Block>,
}

/// Which version of an example is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Failing,
    Fixed,
}

pub(super) struct Block {
    info: &'static str,
    body: &'static str,
}

/// A key of a `config`: its text, and the keys that take its place when an example has one of them.
type Usual = (&'static str, &'static [&'static str]);

const SOURCE: &[Usual] = &[
    ("type: csv", &["type"]),
    ("path: orders.csv", &["path", "paths", "glob", "regex", "transport"]),
    (
        "schema:\n  - { name: id, type: int }\n  - { name: customer, type: string }\n  - { name: amount, type: decimal }",
        &["schema"],
    ),
];
const TRANSFORM: &[Usual] = &[("cxl: emit double = amount * 2", &["cxl"])];
const SINK: &[Usual] = &[("type: csv", &["type"]), ("path: out.csv", &["path", "url"])];
const ORDERS: &str = "id,customer,amount\n1,Ada,12.50\n2,Bo,7.00\n";

impl Block {
    /// `fenced` runs from the info string to the last line.
    pub(super) fn parse(fenced: &'static str) -> Self {
        let (info, body) = fenced.split_once('\n').unwrap_or((fenced, ""));
        Self { info, body }
    }

    fn language(&self) -> &'static str {
        self.info.split(' ').next().unwrap_or_default()
    }

    fn mark(&self, name: &str) -> Option<&'static str> {
        self.info.split(' ').find_map(|word| word.strip_prefix(name))
    }

    /// The lines without their diff marks: those of `side`, or else all.
    fn lines(&self, side: Option<Side>) -> impl Iterator<Item = &'static str> {
        let is_diff = self.language() == "diff";
        self.body.lines().filter_map(move |line| match (line.chars().next(), side) {
            _ if !is_diff => Some(line),
            (Some('-'), Some(Side::Fixed)) | (Some('+'), Some(Side::Failing)) => None,
            _ => Some(line.get(1..).unwrap_or_default()),
        })
    }
}

impl Example {
    pub(super) fn new(blocks: Vec<Block>) -> Self {
        Self { blocks }
    }

    /// Whether the mistake shows only when the pipeline's data is read.
    pub fn runs(&self) -> bool {
        self.command() != ["check"]
    }

    /// The arguments that show it, before the pipeline's name.
    pub fn command(&self) -> Vec<&'static str> {
        let has = |mark| self.blocks.iter().any(|block| block.mark(mark).is_some());
        let mut command = match () {
            () if has("run") => vec!["run"],
            () if has("compare") => vec!["diff", self.main_file()],
            () if has("test") => vec!["test"],
            () if has("preview") => vec!["preview"],
            () if has("trace") => vec!["preview", "--trace", "orders:3"],
            () if has("data") => vec!["check", "--data"],
            () => vec!["check"],
        };
        let words = self.blocks.iter().flat_map(|block| block.info.split(' '));
        command.extend(words.filter(|word| word.starts_with("--")));
        command
    }

    /// Whether it can be tried only in a Git repository.
    pub fn needs_repository(&self) -> bool {
        self.blocks.iter().any(|block| block.mark("in-git").is_some())
    }

    /// Whether the mistake shows only in a second run or with a server, in a way that the explanation's text says.
    pub fn needs_more_than_its_files(&self) -> bool {
        self.blocks.iter().any(|block| block.mark("two-runs").or(block.mark("server")).is_some())
    }

    /// The file to check or run.
    pub fn main_file(&self) -> &'static str {
        let is_job = self.blocks.iter().any(|block| block.mark("file=") == Some("job.conf"));
        if is_job { "job.conf" } else { "pipeline.yaml" }
    }

    /// Each file's name and content. A file with no line on this side does not exist.
    pub fn files(&self, side: Side) -> Vec<(&'static str, String)> {
        let is_given = |name| self.blocks.iter().any(|block| block.mark("file=") == Some(name));
        let mut files = Vec::new();
        if !is_given(self.main_file()) {
            files.push(("pipeline.yaml", self.pipeline(side)));
        }
        if self.runs() && !is_given("orders.csv") {
            files.push(("orders.csv", ORDERS.to_owned()));
        }
        let content = |block: &Block| indented("", block.lines(Some(side)));
        files.extend(self.blocks.iter().filter_map(|block| Some((block.mark("file=")?, content(block)))));
        files.retain(|(_, content)| !content.is_empty());
        files
    }

    fn pipeline(&self, side: Side) -> String {
        let mut text = indented("", self.part("top", Some(side)));
        if !self.mentions("top", &["pipeline"]) {
            text.insert_str(0, "pipeline:\n  name: example\n");
        }
        text += "nodes:\n  - type: source\n    name: orders\n";
        text += &self.config("source", SOURCE, side);
        if self.part("transform", None).next().is_some() {
            text += "  - type: transform\n    name: step\n    input: orders\n";
            text += &self.config("transform", TRANSFORM, side);
        }
        text += &indented("  ", self.part("nodes", Some(side)));
        if !self.part("nodes", None).any(|line| line.contains("type: sink")) {
            let last = text.lines().rev().find_map(node_name).unwrap_or_default().to_owned();
            text += &format!("  - type: sink\n    name: out\n    input: {last}\n");
            text += &self.config("sink", SINK, side);
        }
        text
    }

    fn config(&self, part: &'static str, usual: &[Usual], side: Side) -> String {
        let usual = usual.iter().filter(|(_, keys)| !self.mentions(part, keys));
        let lines = usual.flat_map(|(text, _)| text.lines()).chain(self.part(part, Some(side)));
        format!("    config:\n{}", indented("      ", lines))
    }

    fn part(&self, part: &'static str, side: Option<Side>) -> impl Iterator<Item = &'static str> {
        let blocks = self.blocks.iter().filter(move |block| block.mark("in=") == Some(part));
        blocks.flat_map(move |block| block.lines(side))
    }

    fn mentions(&self, part: &'static str, keys: &[&str]) -> bool {
        self.part(part, None).any(|line| line.split_once(':').is_some_and(|(key, _)| keys.contains(&key)))
    }

    /// The fragments, each under a line that says where it belongs.
    pub(super) fn markdown(&self) -> String {
        let block = |block: &Block| {
            let place = match block.mark("in=") {
                Some("top") => "At the top level".to_owned(),
                Some("nodes") => "In `nodes`".to_owned(),
                Some(kind) => format!("In a {kind}'s `config`"),
                None => format!("`{}`", block.mark("file=").unwrap_or_default()),
            };
            format!("\n{place}:\n\n```{}\n{}\n```\n", block.language(), block.body)
        };
        self.blocks.iter().map(block).collect()
    }
}

fn indented<'a>(indent: &str, lines: impl Iterator<Item = &'a str>) -> String {
    lines.map(|line| format!("{indent}{line}\n")).collect()
}

/// The name that this line of `nodes` gives a node, in block or flow style.
fn node_name(line: &str) -> Option<&str> {
    let flow = || Some(line.strip_prefix("  - {")?.split_once("name: ")?.1);
    line.strip_prefix("    name: ").or_else(flow)?.split([',', ' ']).next()
}
