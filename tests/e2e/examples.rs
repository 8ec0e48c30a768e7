//! Runs the examples in `README.md`, `docs/` and the READMEs of `examples/`. The fenced blocks under one heading are
//! one example. It starts in an empty folder, or in a copy of the job that the README describes.
//!
//! | Info string | The block is |
//! |---|---|
//! | `LANGUAGE file=NAME` | a file that is there before any command |
//! | `LANGUAGE output=NAME` | a file that is there after the last command |
//! | `LANGUAGE from=PATH` | a run of lines of that file of the project, apart from comments and indentation |
//! | `console` | `$ clinker ...` and `$ cp FROM TO` lines, each followed by its standard output and then its standard error |
//!
//! In what is expected, `...` stands for any text. With outputs and no commands, `clinker run pipeline.yaml`
//! is run. Other blocks are fragments, and are not checked.

use std::fs;
use std::path::Path;

use crate::compare::{matches_ellipses, steady};
use crate::job::{Job, Outcome, check_all, project_files};

#[test]
fn documented_examples_do_what_they_show() {
    check_all(&documented(), Example::problems);
}

/// The name and text of each file of each example.
pub fn documented_files() -> Vec<(String, Vec<(String, String)>)> {
    documented().into_iter().map(|(name, example)| (name, example.files)).collect()
}

pub fn documented() -> Vec<(String, Example)> {
    let readme = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/README.md")).unwrap();
    let mut pages = project_files("docs", ".md");
    pages.extend(project_files("examples", "/README.md"));
    pages.push(("README.md".into(), readme));
    pages.iter().flat_map(|(name, text)| examples(name, text)).collect()
}

#[derive(Default)]
pub struct Example {
    /// The job of `examples/` that it starts from.
    folder: Option<String>,
    files: Vec<(String, String)>,
    outputs: Vec<(String, String)>,
    /// Each command line, and what it prints.
    commands: Vec<(String, String)>,
    /// Each file of the project that is quoted, and the quotation.
    excerpts: Vec<(String, String)>,
}

/// The examples of one page, each named by the line of its heading.
fn examples(page: &str, text: &str) -> Vec<(String, Example)> {
    let mut found = vec![(page.to_owned(), Example::default())];
    let mut lines = text.lines().zip(1..);
    while let Some((line, number)) = lines.next() {
        let info = line.trim_start().trim_start_matches('`');
        let opening = &line[..line.len() - info.len()];
        let fence = opening.trim_start();
        if fence.len() >= 3 {
            let indent = &opening[..opening.len() - fence.len()];
            let body = lines.by_ref().map(|(line, _)| line).take_while(|line| line.trim() != fence);
            let body: String =
                body.flat_map(|line| [line.strip_prefix(indent).unwrap_or(line), "\n"]).collect();
            found.last_mut().unwrap().1.add_block(info, body);
        } else if line.starts_with('#') {
            found.push((format!("{page}:{number} {line}"), Example::default()));
        }
    }
    found.retain(|(_, example)| example.is_run() || !example.excerpts.is_empty());
    let folder = page.strip_suffix("/README.md").filter(|folder| folder.starts_with("examples/"));
    found.iter_mut().for_each(|(_, example)| example.folder = folder.map(str::to_owned));
    found
}

impl Example {
    fn add_block(&mut self, info: &str, body: String) {
        let mark = |key: &str| info.split_whitespace().find_map(|word| word.strip_prefix(key));
        if let Some(name) = mark("file=") {
            self.files.push((name.into(), body));
        } else if let Some(name) = mark("output=") {
            self.outputs.push((name.into(), body));
        } else if let Some(path) = mark("from=") {
            self.excerpts.push((path.into(), body));
        } else if info.trim() == "console" {
            for line in body.split_inclusive('\n') {
                match line.strip_prefix("$ ") {
                    Some(command) => self.commands.push((command.trim().into(), String::new())),
                    None => {
                        self.commands.last_mut().expect("a console block opens with `$ `").1.push_str(line)
                    }
                }
            }
        }
    }

    fn is_run(&self) -> bool {
        self.files.len() + self.outputs.len() + self.commands.len() > 0
    }

    fn problems(&self) -> Vec<String> {
        let mut found = if self.is_run() { self.problems_of_run() } else { Vec::new() };
        found.extend(self.excerpts.iter().filter_map(|(path, excerpt)| misquoted(path, excerpt)));
        found
    }

    fn problems_of_run(&self) -> Vec<String> {
        let job = Job::new();
        if let Some(folder) = &self.folder {
            for (path, content) in project_files(folder, "") {
                job.write(&path[folder.len() + 1..], content);
            }
        }
        for (name, content) in &self.files {
            job.write(name, content);
        }
        for (name, _) in &self.outputs {
            job.folder_for(name);
        }
        let mut found: Vec<String> =
            self.commands.iter().filter_map(|(line, shown)| run(&job, line, shown)).collect();
        if self.commands.is_empty() && self.outputs.is_empty() {
            found.push("it has files, but neither a command nor an output to check".into());
        } else if self.commands.is_empty() {
            let outcome = job.run(&["run", "pipeline.yaml"]);
            if !matches!(outcome.exit, Some(0 | 2)) {
                found.push(format!("the run failed:\n{}", outcome.stderr));
            }
        }
        let written = job.files();
        found.extend(self.outputs.iter().filter_map(|(name, shown)| match written.get(name) {
            Some(content) => difference(name, &steady(shown.as_bytes()), &steady(content)),
            None => Some(format!("{name} was not written")),
        }));
        found
    }
}

fn misquoted(path: &str, excerpt: &str) -> Option<String> {
    let whole = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap_or_default();
    let [whole_lines, quoted_lines] = [whole.as_str(), excerpt].map(|text| {
        let lines = text.lines().map(|line| line.split_once("# ").map_or(line, |(code, _)| code).trim());
        Vec::from_iter(lines.filter(|line| !line.is_empty()))
    });
    let is_there = whole_lines.windows(quoted_lines.len()).any(|lines| lines == quoted_lines);
    (!is_there).then(|| format!("{path} does not have these lines:\n{excerpt}"))
}

/// Runs one command line, which may begin with `NAME=value` words. Gives what is wrong, if anything is.
fn run(job: &Job, line: &str, shown: &str) -> Option<String> {
    let words = words(line);
    let settings: Vec<_> = words.iter().map_while(|word| word.split_once('=')).collect();
    let outcome = match &words[settings.len()..] {
        [program, args @ ..] if program == "clinker" => Outcome::of(job.command(args).envs(settings)),
        [program, from, to] if program == "cp" => {
            return fs::copy(job.path(from), job.path(to)).err().map(|error| format!("`{line}`: {error}"));
        }
        _ => return Some(format!("`{line}` is no clinker command; show it in an `sh` block")),
    };
    if outcome.panicked() || outcome.exit.is_none() {
        return Some(format!("`{line}` crashed:\n{}", outcome.stderr));
    }
    difference(
        &format!("what `{line}` prints"),
        shown.as_bytes(),
        (outcome.stdout + &outcome.stderr).as_bytes(),
    )
}

/// A page cannot show white space at the end of a line or of a block, so that does not count.
fn difference(what: &str, shown: &[u8], actual: &[u8]) -> Option<String> {
    let [shown, actual] = [shown, actual].map(|bytes| -> String {
        String::from_utf8_lossy(bytes).trim_end().lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
    });
    (!matches_ellipses(&shown, &actual))
        .then(|| format!("{what} differs\n-- shown\n{shown}-- actual\n{actual}"))
}

/// Splits a line as a shell does, for quotes, backslashes and comments.
fn words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None, ' ') => words.extend(word.take()),
            (None, '#') if word.is_none() => break,
            (None, '"' | '\'') => (quote, word) = (Some(character), Some(word.unwrap_or_default())),
            (Some(open), _) if open == character => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = characters.next_if(|next| quote.is_none() || "\"\\$`".contains(*next));
                word.get_or_insert_default().push(escaped.unwrap_or('\\'));
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}

#[test]
fn command_lines_split_as_in_a_shell() {
    assert_eq!(
        words(r#"a  'b "c"' d="e \"f\" \n" '' g\ h # note"#),
        ["a", "b \"c\"", "d=e \"f\" \\n", "", "g h"]
    );
}
