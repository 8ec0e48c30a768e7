//! Diagnostics as annotated source, and as JSON.

use std::collections::HashMap;
use std::ops::Range;

use ariadne::{Color, Config, IndexType, Label, Report, ReportKind, Source};
use clinker_plan::database::without_secrets;
use serde_json::{Value, json};

use super::{Diagnostic, FileSpan};

/// Renders diagnostics over their source lines. Lines are never wrapped, so that each message can be searched for.
pub fn terminal(diagnostics: &[Diagnostic], colour: bool) -> String {
    let mut sources = Sources::default();
    let mut out = Vec::new();
    for diagnostic in diagnostics {
        let hue = if diagnostic.is_error() { Color::Red } else { Color::Yellow };
        let heading = format!("{}[{}]", diagnostic.severity_name(), diagnostic.code.name());
        if let Some(drawn) = sources.clipped(diagnostic, &heading) {
            out.push(finish(&drawn, &diagnostic.help, false));
            continue;
        }
        let mut report =
            Report::build(ReportKind::Custom(&heading, hue), sources.span(&diagnostic.labels[0].at))
                .with_config(Config::default().with_color(colour).with_index_type(IndexType::Byte))
                .with_message(&diagnostic.message);
        // ariadne opens a new frame for a label above the one before, and heads it with the first label's place.
        let mut labels: Vec<_> = diagnostic.labels.iter().enumerate().collect();
        let first_file = &diagnostic.labels[0].at.file.path;
        labels.sort_by(|(_, a), (_, b)| {
            let [a, b] = [&a.at, &b.at].map(|at| (at.file.path != *first_file, &at.file.path, at.span.end));
            a.cmp(&b)
        });
        for (index, label) in labels {
            // A label with no message gets no underline.
            let text = if label.text.is_empty() { "here" } else { &label.text };
            let hue = if index == 0 { hue } else { Color::Blue };
            report.add_label(Label::new(sources.span(&label.at)).with_message(text).with_color(hue));
        }
        let mut drawn = Vec::new();
        report.finish().write(&mut sources, &mut drawn).expect("writing to memory does not fail");
        out.push(finish(&String::from_utf8_lossy(&drawn), &diagnostic.help, colour));
    }
    out.concat()
}

/// Help follows the drawing unframed, so that a block in it can be pasted as it is.
fn finish(drawn: &str, help: &[String], colour: bool) -> String {
    // ariadne colours a custom heading whatever it is told.
    let mut pieces = drawn.split('\x1b');
    let first = pieces.next().unwrap_or_default();
    let plain = || {
        pieces.fold(first.to_owned(), |text, piece| {
            text + piece.split_once('m').map_or(piece, |(_, rest)| rest)
        })
    };
    let drawn = if colour { drawn.to_owned() } else { plain() };
    let lines = drawn.lines().map(|line| format!("{}\n", line.trim_end()));
    lines.chain(help.iter().map(|help| format!("  help: {help}\n"))).chain(["\n".to_owned()]).collect()
}

#[derive(Default)]
struct Sources(HashMap<String, Source>);

impl Sources {
    fn span(&mut self, at: &FileSpan) -> (String, Range<usize>) {
        let name = at.file.path.display().to_string();
        // The space gives an empty file, and the end of any file, something to point at.
        self.0
            .entry(name.clone())
            .or_insert_with(|| Source::from(format!("{} ", without_secrets(&at.file.text))));
        let Range { start, end } = at.span.range();
        (name, start..end.max(at.file.text.ceil_char_boundary(start + 1)).max(start + 1))
    }

    /// A drawing of only the surroundings of each label, if one is on a very long line. A generated file may have
    /// thousands of mistakes on one.
    fn clipped(&mut self, diagnostic: &Diagnostic, heading: &str) -> Option<String> {
        const LONG_LINE: usize = 1000;
        const CONTEXT: usize = 60;
        let spans: Vec<_> = diagnostic.labels.iter().map(|label| self.span(&label.at)).collect();
        let locate = |(name, span): &(String, Range<usize>)| {
            let source = &self.0[name];
            let (line, number, start) = source.get_byte_line(span.start)?;
            Some((source.get_line_text(line)?.trim_end_matches(['\r', '\n']), number + 1, start))
        };
        let lines = spans.iter().map(locate).collect::<Option<Vec<_>>>()?;
        lines.iter().any(|(line, ..)| line.len() > LONG_LINE).then_some(())?;
        let mut drawn = format!("{heading}: {}\n", diagnostic.message);
        for ((label, (name, span)), (line, number, start)) in diagnostic.labels.iter().zip(&spans).zip(lines)
        {
            let [from, at, to] =
                [start.saturating_sub(CONTEXT), start, start + span.len().min(CONTEXT) + CONTEXT]
                    .map(|offset| line.floor_char_boundary(offset));
            let [column, indent] = [0, from].map(|first| line[first..at].chars().count() + 1);
            let (shown, text) = (&line[from..to], if label.text.is_empty() { "here" } else { &label.text });
            drawn +=
                &format!("   ╭─[ {name}:{number}:{column} ]\n   │ …{shown}…\n   │ {:indent$}╰─ {text}\n", "");
        }
        Some(drawn + "───╯\n")
    }
}

impl ariadne::Cache<String> for Sources {
    type Storage = String;

    fn fetch(&mut self, name: &String) -> Result<&Source, impl std::fmt::Debug> {
        self.0.get(name).ok_or("every label's file is listed first")
    }

    fn display<'a>(&self, name: &'a String) -> Option<impl std::fmt::Display + 'a> {
        Some(name)
    }
}

/// Renders diagnostics as an array of objects. Lines and columns count characters from 1, and the end is exclusive.
pub fn json(diagnostics: &[Diagnostic]) -> Value {
    let object = |diagnostic: &Diagnostic| {
        let head = json!({
            "code": diagnostic.code.name(),
            "severity": diagnostic.severity_name(),
            "message": diagnostic.message,
        });
        let mut object = placed(head, &diagnostic.labels[0].at);
        object["help"] = json!((!diagnostic.help.is_empty()).then(|| diagnostic.help.join("\n")));
        object["related"] = diagnostic.labels[1..]
            .iter()
            .map(|label| placed(json!({ "message": label.text }), &label.at))
            .collect();
        object["fix"] = json!(diagnostic.fix.as_ref().map(|fix| {
            let edits: Value =
                fix.edits.iter().map(|(at, text)| placed(json!({ "text": text }), at)).collect();
            json!({ "title": fix.title, "certain": fix.certain, "edits": edits })
        }));
        object
    };
    diagnostics.iter().map(object).collect()
}

fn placed(mut object: Value, FileSpan { file, span }: &FileSpan) -> Value {
    let (start, end) = (file.position(span.start), file.position(span.end));
    object["file"] = file.path.display().to_string().into();
    (object["line"], object["column"]) = (start.line.into(), start.column.into());
    (object["end_line"], object["end_column"]) = (end.line.into(), end.column.into());
    object
}
