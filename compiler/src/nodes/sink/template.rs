//! The tokens in a sink's `path`.

use std::convert::Infallible;

use clinker_grammar::Span;
use clinker_plan::Deferred;
use clinker_plan::deferred::Piece;
use clinker_plan::file_names::{PathValues, SOME_INPUT};
use clinker_plan::sink::{PathPart, PathTemplate, PathToken};
use clinker_plan::url::Usage;

use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc, listed};
use crate::model::{Globals, Need, Report, Stream};
use crate::nodes::{parameters, remote};

const TOKENS: [&str; 10] = [
    "source_file",
    "source_path",
    "source_name",
    "pipeline_hash",
    "timestamp",
    "increment",
    "execution_id",
    "batch_id",
    "channel",
    "n",
];

pub fn lower(
    setting: Setting<'_>,
    input: Option<&Stream>,
    globals: &Globals,
    report: &mut Report,
) -> Option<PathTemplate> {
    let path = setting.deferred()?;
    if path.0.is_empty() || path.literal().is_some_and(|text| text.is_empty()) {
        return report.fail(setting.diagnostic(Code::E554, "`path` is empty"));
    }
    let mut parser = Parser {
        at: setting.loc(),
        exact: path.literal().is_some(),
        input,
        globals,
        report,
        parts: Vec::new(),
        parameters: Vec::new(),
        sound: true,
    };
    for piece in &path.0 {
        match piece {
            Piece::Text(text) | Piece::Value(text) => parser.text(text),
            variable => parser.parts.push(PathPart::Text(Deferred(vec![variable.clone()]))),
        }
    }
    let mut names = parser.parameters;
    names.sort_unstable();
    names.dedup();
    names.iter().for_each(|name| parameters::token(setting, name, parser.report));
    let template = parser.sound.then_some(PathTemplate { written: path.to_string(), parts: parser.parts })?;
    if template.fans_out() && input.is_some_and(|input| input.aggregated) {
        let message = "`path` makes a file for each input file, but an aggregate's records come from none";
        let help =
            "write one file; to tell the inputs apart in it, emit `min($source.file)` in the aggregate";
        return report.fail(setting.diagnostic(Code::E605, message).help(help));
    }
    // Each value of the run is the same for all sinks, so any stand-in tells whether two paths will be.
    let stand_ins = PathValues {
        source_path: "input",
        pipeline_hash: &[0; 32],
        started: Default::default(),
        increment: "{increment}",
        execution_id: "{execution_id}",
        batch_id: "{batch_id}",
    };
    // A NUL stands for each placeholder, as no path can hold one.
    let hollow = |text: &Deferred| Ok::<_, Infallible>(text.literal().unwrap_or_else(|| "\0".to_owned()));
    let Ok(hollow) = template.render(PathValues { source_path: SOME_INPUT, ..stand_ins }, hollow);
    remote::check_url(
        setting,
        &Deferred::parse(&hollow.replace('$', "$$").replace('\0', "${_}")),
        Usage::Output,
        report,
    );
    if let Ok(path) =
        template.render(stand_ins, |text| (!text.has_placeholder()).then(|| text.to_string()).ok_or(()))
    {
        report.needs.push((Need::OutputPath { path, exact: !template.fans_out() }, setting.loc()));
    }
    Some(template)
}

struct Parser<'a> {
    at: Loc,
    /// Whether offsets in a piece are offsets in the scalar.
    exact: bool,
    input: Option<&'a Stream>,
    globals: &'a Globals,
    report: &'a mut Report,
    parts: Vec<PathPart>,
    /// The name in each `{vars.NAME}`.
    parameters: Vec<String>,
    sound: bool,
}

impl Parser<'_> {
    fn text(&mut self, text: &str) {
        let mut at = 0;
        while at < text.len() {
            let rest = &text[at..];
            let literal = rest.find(['{', '}']).unwrap_or(rest.len());
            let token = rest
                .strip_prefix('{')
                .and_then(|inside| inside.split_once('}'))
                .map(|(token, _)| token)
                .filter(|token| !token.contains('{'));
            at += if literal > 0 {
                self.parts.push(PathPart::Text(rest[..literal].into()));
                literal
            } else if rest.starts_with("{{") || rest.starts_with("}}") {
                self.parts.push(PathPart::Text(rest[..1].into()));
                2
            } else if let Some(token) = token {
                self.sound &= self.token(token, at + 1).is_some();
                token.len() + 2
            } else {
                let diagnostic = Diagnostic::new(Code::E554, self.place(at, 1), "`path` has a stray brace");
                self.report.add(diagnostic.help("write `{{` and `}}` for braces in a file's name"));
                self.sound = false;
                1
            };
        }
    }

    fn place(&self, start: usize, length: usize) -> Loc {
        if self.exact { self.at.within(Span::new(start, start + length)) } else { self.at.clone() }
    }

    fn token(&mut self, text: &str, start: usize) -> Option<()> {
        let fields: Vec<&str> = text.split(':').collect();
        let refuse = |cause: &str| {
            Diagnostic::new(
                Code::E554,
                self.place(start, text.len()),
                format!("`{{{text}}}` in `path` {cause}"),
            )
        };
        let (name, argument, before, after) = match fields[..] {
            [name] => (name, None, "", ""),
            [name, argument] => (name, Some(argument), "", ""),
            [name, before, after] => (name, None, before, after),
            [name, argument, before, after] => (name, Some(argument), before, after),
            _ => {
                return self.report.fail(
                    refuse("has too many parts").help("the longest form is `{token:ARG:BEFORE:AFTER}`"),
                );
            }
        };
        if let (Some(variable), None) = (name.strip_prefix("vars."), argument) {
            // A value is never empty, so what surrounds it always stands.
            let pieces =
                [Piece::Text(before.into()), Piece::Parameter(variable.into()), Piece::Text(after.into())];
            self.parts.push(PathPart::Text(Deferred(pieces.into())));
            self.parameters.push(variable.to_owned());
            return Some(());
        }
        let token = match (name, argument) {
            ("source_name", node) => {
                let sources = &self.input?.sources;
                let mut named = sources.iter().filter(|source| node.is_none_or(|node| *source.name == *node));
                let (Some(source), None) = (named.next(), named.next()) else {
                    let names = listed(sources.iter().map(|source| &source.name));
                    let diagnostic = refuse("does not name one source upstream");
                    return self
                        .report
                        .fail(diagnostic.help(format!("write `{{source_name:NODE}}`, with one of {names}")));
                };
                self.globals.source_paths.get(&source.name).cloned().map(PathToken::StemOf)
            }
            ("pipeline_hash", digits) => {
                match digits.map_or(Ok(8), |digits| if digits == "full" { Ok(64) } else { digits.parse() }) {
                    Ok(digits @ 1..=64) => Some(PathToken::PipelineHash { digits }),
                    _ => return self.report.fail(refuse("needs a number of digits from 1 to 64, or `full`")),
                }
            }
            _ if !TOKENS.contains(&name) && !name.starts_with("vars.") => {
                let message = format!("unknown token `{{{name}}}` in `path`");
                let diagnostic = Diagnostic::new(Code::E554, self.place(start, name.len()), message);
                let mut diagnostic = diagnostic.choices(name, "the tokens are", TOKENS);
                diagnostic.fix.take_if(|_| !self.exact);
                return self.report.fail(diagnostic);
            }
            (_, Some(_)) => return self.report.fail(refuse("takes no argument")),
            ("channel", _) => {
                let text = self.globals.channel.as_ref().map(|id| format!("{before}{id}{after}"));
                self.parts.extend(text.map(|text| PathPart::Text(text.as_str().into())));
                None
            }
            ("source_file", _) => Some(PathToken::SourceFile),
            ("source_path", _) => Some(PathToken::SourcePath),
            ("timestamp", _) => Some(PathToken::Timestamp),
            ("increment", _) => Some(PathToken::Increment),
            ("execution_id", _) => Some(PathToken::ExecutionId),
            ("batch_id", _) => Some(PathToken::BatchId),
            _ => None,
        };
        self.parts.extend(token.map(|token| PathPart::Token {
            token,
            before: before.to_owned(),
            after: after.to_owned(),
        }));
        Some(())
    }
}
