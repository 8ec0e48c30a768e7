//! The requests whose answers may need users' data. The main thread does what the compiler can do at once, and leaves
//! the rest to another thread, so that no diagnostic waits for a file to be read.

use clinker_compiler::diagnostic::uri;
use clinker_compiler::editor::{LensAction, Span, describe_samples};
use gen_lsp_types::{self as lsp, CodeActionKind as Kind, LspRequestMethod as Method};
use lsp_server::ErrorCode;
use serde_json::Value;

use crate::capabilities::{PREVIEW, TEST};
use crate::requests::{self, Refusal, Session, completion_item, json, markdown, parse};

/// The result of a request.
pub enum Reply {
    Now(Value),
    /// What gives the result, on a thread of its own.
    Later(Box<dyn FnOnce() -> Value + Send>),
}

/// Answers any request.
pub fn answer(session: &mut Session, method: &str, params: Value) -> Result<Reply, Refusal> {
    let reply = match Method::from(method) {
        Method::TextDocumentHover => session.hover_with_samples(parse(params)?),
        Method::TextDocumentInlayHint => session.hints_with_samples(parse(params)?),
        Method::TextDocumentCompletion => session.completion(parse(params)?),
        Method::TextDocumentCodeAction => session.actions(parse(params)?),
        Method::TextDocumentCodeLens => session.lenses(parse(params)?).map(now),
        Method::WorkspaceExecuteCommand => Some(session.execute(parse(params)?)?),
        _ => Some(Reply::Now(requests::answer(session, method, params)?)),
    };
    Ok(reply.unwrap_or(Reply::Now(Value::Null)))
}

fn now(result: impl serde::Serialize) -> Reply {
    Reply::Now(json(result))
}

fn later<T: serde::Serialize>(work: impl FnOnce() -> T + Send + 'static) -> Reply {
    Reply::Later(Box::new(|| json(work())))
}

impl Session {
    fn hover_with_samples(&mut self, params: lsp::HoverParams) -> Option<Reply> {
        let (file, offset) = self.documents.cursor(&params.text_document_position_params)?;
        let (span, mut text) = self.workspace.hover(&file.path, offset)?;
        let range = Some(self.documents.range(&file, span));
        let hover = move |text: &str| lsp::Hover::new(markdown(text).into(), range);
        let request =
            self.client.wants_samples.then(|| self.workspace.samples_at(&file.path, offset)).flatten();
        let Some(request) = request else { return Some(now(hover(&text))) };
        let run = self.cache.samples(&request.pipeline, &self.workspace, &self.tools);
        Some(later(move || {
            if let Some(values) = run.wait().get(&request.keys[0].1).filter(|values| !values.is_empty()) {
                text = format!("{text}\n\n{}", describe_samples(values));
            }
            hover(&text)
        }))
    }

    fn hints_with_samples(&mut self, params: lsp::InlayHintParams) -> Option<Reply> {
        let (file, range) = (self.documents.file(&params.text_document)?, params.range);
        let (mut hints, span) = (self.inlay_hints(params)?, self.documents.span(&file, range));
        let request =
            self.client.wants_samples.then(|| self.workspace.samples_of_emits(&file.path, span)).flatten();
        let Some(request) = request else { return Some(now(hints)) };
        let run = self.cache.samples(&request.pipeline, &self.workspace, &self.tools);
        let keys = Vec::from_iter(
            request.keys.into_iter().map(|(offset, key)| (self.documents.position(&file, offset), key)),
        );
        Some(later(move || {
            let samples = run.wait();
            hints.extend(keys.into_iter().filter_map(|(at, key)| {
                let hint = lsp::InlayHint::new(
                    at,
                    format!("→ {}", samples.get(&key)?.first()?).into(),
                    None,
                    None,
                    None,
                    None,
                    None,
                    None,
                );
                Some(lsp::InlayHint { padding_left: Some(true), ..hint })
            }));
            hints
        }))
    }

    fn completion(&mut self, params: lsp::CompletionParams) -> Option<Reply> {
        let (file, offset) = self.documents.cursor(&params.text_document_position_params)?;
        let found = self.workspace.complete(&file.path, offset)?;
        let (range, client, mut items) =
            (self.documents.range(&file, found.replace), self.client, found.items);
        let line = file.text.lines().nth(range.start.line as usize).unwrap_or_default();
        let indent = line[..line.len() - line.trim_start_matches(' ').len()].to_owned();
        let convert = move |items: Vec<_>| {
            let convert = |(index, item)| {
                completion_item(item, index, range, (!client.takes_snippets).then_some(&indent))
            };
            Vec::from_iter(items.iter().enumerate().map(convert))
        };
        let Some(header) = found.header else { return Some(now(convert(items))) };
        let columns = self.cache.columns(&header, &self.tools);
        Some(later(move || {
            items.splice(..0, header.completions(&columns()));
            convert(items)
        }))
    }

    fn actions(&mut self, params: lsp::CodeActionParams) -> Option<Reply> {
        let (file, document) =
            (self.documents.file(&params.text_document)?, params.text_document.uri.clone());
        let offset = self.documents.span(&file, params.range).start;
        let only = params.context.only.as_ref().map(|kinds| {
            Vec::from_iter(kinds.iter().map(|kind| json(kind).as_str().unwrap_or_default().to_owned()))
        });
        let is_wanted = |kind: &str| {
            only.as_ref()
                .map(|only| only.iter().any(|start| format!("{kind}.").starts_with(&format!("{start}."))))
        };
        let action = move |title: &str, kind, range, text| {
            let changes =
                Some([(document.clone(), vec![lsp::TextEdit::new(range, text)])].into_iter().collect());
            let edit = Some(lsp::WorkspaceEdit { changes, ..Default::default() });
            lsp::CodeAction { title: title.to_owned(), kind: Some(kind), edit, ..Default::default() }
        };
        let mut actions = Vec::new();
        // It is no answer to a mistake at the cursor, so a client must ask for it.
        if let Some(fixed) = (is_wanted("source.fixAll") == Some(true))
            .then(|| self.workspace.with_all_fixes(&file.path))
            .flatten()
        {
            let (span, text) = difference(file.text.trim_start_matches('\u{feff}'), &fixed);
            actions.push(action(
                "Apply all certain fixes",
                Kind::SourceFixAll,
                self.documents.range(&file, span),
                text.to_owned(),
            ));
        }
        if is_wanted("quickfix") == Some(false) {
            return Some(now(actions));
        }
        actions.extend(self.quick_fixes(params)?);
        let Some(gap) = self.workspace.schema_gap(&file.path, offset) else { return Some(now(actions)) };
        let (columns, range) =
            (self.cache.columns(&gap.request, &self.tools), self.documents.range(&file, gap.span));
        Some(later(move || {
            actions.extend(
                gap.filling(&columns())
                    .map(|text| action("Fill schema from file", Kind::QuickFix, range, text)),
            );
            actions
        }))
    }

    fn lenses(&mut self, params: lsp::CodeLensParams) -> Option<Vec<lsp::CodeLens>> {
        let file = self.documents.file(&params.text_document)?;
        let lenses = self.workspace.lenses(&file.path)?.into_iter().map(|lens| {
            let (title, command) = match lens.action {
                LensAction::Preview => ("Preview".to_owned(), PREVIEW),
                LensAction::PreviewPort => (format!("Preview {}", lens.name), PREVIEW),
                LensAction::RunTest => ("Run test".to_owned(), TEST),
            };
            let arguments = Some(vec![json(&params.text_document.uri), lens.name.into()]);
            let command = lsp::Command { title, tooltip: None, command: command.to_owned(), arguments };
            lsp::CodeLens::new(self.documents.range(&file, lens.at), Some(command), None)
        });
        Some(lenses.collect())
    }

    fn execute(&mut self, params: lsp::ExecuteCommandParams) -> Result<Reply, Refusal> {
        let refuse = |cause: String| Refusal(ErrorCode::InvalidParams, cause);
        if ![PREVIEW, TEST].contains(&&*params.command) {
            return Err(refuse(format!("there is no command `{}`", params.command)));
        }
        let (file, name): (String, String) = parse(json(params.arguments))?;
        let path = uri::to_path(&file).ok_or_else(|| refuse(format!("`{file}` is no local file")))?;
        let (snapshot, tools) = (self.workspace.snapshot(&path), self.tools.clone());
        Ok(later(move || {
            if params.command == PREVIEW {
                tools.preview(&snapshot, &name)
            } else {
                tools.test(&snapshot, &name)
            }
        }))
    }
}

/// The part of `old` that differs from `new`, in whole lines, and what `new` has there.
fn difference<'n>(old: &str, new: &'n str) -> (Span, &'n str) {
    fn common<'t>(one: impl Iterator<Item = &'t str>, other: impl Iterator<Item = &'t str>) -> usize {
        one.zip(other).take_while(|(one, other)| one == other).map(|(line, _)| line.len()).sum()
    }
    let start = common(old.split_inclusive('\n'), new.split_inclusive('\n'));
    let end = common(old[start..].split_inclusive('\n').rev(), new[start..].split_inclusive('\n').rev());
    (Span::new(start, old.len() - end), &new[start..new.len() - end])
}
