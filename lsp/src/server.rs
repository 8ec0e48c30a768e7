//! The main loop. Messages are handled in order, on one thread. Diagnostics wait until none is queued, so a burst
//! of keystrokes is checked once, and a request that is cancelled while it waits is never started. An
//! answer that needs data is finished on another thread, and comes back through the inbox.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use clinker_compiler::editor::{Configure, Workspace};
use gen_lsp_types::{self as lsp, LspNotificationMethod as Notice, LspRequestMethod as Method};
use lsp_server::{ErrorCode, Message, Notification, Request, RequestId, Response};
use serde_json::Value;

use crate::capabilities::{self, Client};
use crate::diagnostics::Published;
use crate::documents::Documents;
use crate::requests::{Refusal, Session, json, parse};
use crate::samples::{Cache, in_background};
use crate::slow::Reply;
use crate::tools::Tools;

type Answer = fn(&mut Session, &str, Value) -> Result<Reply, Refusal>;

/// What the main loop waits for.
pub enum Incoming {
    Message(io::Result<Message>),
    /// Another thread has the result of a request.
    Answer(RequestId, Result<Value, Refusal>),
    /// The client has closed the connection.
    End,
}

/// What the main loop works with.
pub struct Server {
    pub configure: Configure,
    pub tools: Arc<dyn Tools>,
    pub answer: Answer,
    /// Leads to the inbox.
    pub answers: Sender<Incoming>,
}

impl Server {
    /// Serves messages until the client leaves. Returns whether it sent `shutdown` first.
    pub fn run(&self, inbox: &Receiver<Incoming>, output: &mut impl Write) -> io::Result<bool> {
        let (mut queue, mut published) = (VecDeque::new(), Published::default());
        let (mut session, mut shut_down) = (None::<Session>, false);
        loop {
            for incoming in inbox.try_iter() {
                enqueue(incoming, &mut queue, output)?;
            }
            let Some(message) = queue.pop_front() else {
                if let Some(session) = session.as_mut().filter(|_| !shut_down) {
                    match guarded(|| Ok(published.update(&mut session.workspace, &session.documents))) {
                        Ok(updates) => updates.into_iter().try_for_each(|update| {
                            notify::<lsp::PublishDiagnosticsNotification>(update, output)
                        })?,
                        Err(refusal) => log(refusal, output)?,
                    }
                }
                let Ok(incoming) = inbox.recv() else { return Ok(shut_down) };
                enqueue(incoming, &mut queue, output)?;
                continue;
            };
            match message {
                Message::Request(Request { id, method, params }) => {
                    let result = match (Method::from(&*method), &mut session) {
                        _ if shut_down => {
                            Err(Refusal(ErrorCode::InvalidRequest, "the server is shut down".into()))
                        }
                        (Method::Initialize, None) => parse(params).map(|params: lsp::InitializeParams| {
                            let workspace =
                                Workspace::new(capabilities::roots(&params), self.configure.clone());
                            let client = Client::new(params);
                            let (documents, tools) = (Documents::new(client.encoding), self.tools.clone());
                            session = Some(Session {
                                client,
                                documents,
                                workspace,
                                tools,
                                cache: Cache::default(),
                            });
                            json(capabilities::of_server(client))
                        }),
                        (_, None) => {
                            Err(Refusal(ErrorCode::ServerNotInitialized, "send `initialize` first".into()))
                        }
                        (Method::Shutdown, _) => {
                            shut_down = true;
                            Ok(Value::Null)
                        }
                        (_, Some(session)) => match guarded(|| (self.answer)(session, &method, params)) {
                            Ok(Reply::Now(result)) => Ok(result),
                            Ok(Reply::Later(work)) => match self.finish_later(id.clone(), work) {
                                Ok(()) => continue,
                                Err(cause) => Err(Refusal(
                                    ErrorCode::RequestFailed,
                                    format!("cannot start a thread: {cause}"),
                                )),
                            },
                            Err(refusal) => Err(refusal),
                        },
                    };
                    respond(id, result, output)?;
                }
                Message::Notification(Notification { method, params }) => {
                    match (Notice::from(&*method), &mut session) {
                        (Notice::Exit, _) => return Ok(shut_down),
                        (Notice::Initialized, Some(session)) if session.client.watches_files => {
                            Message::from(capabilities::watch_files()).write(output)?;
                        }
                        (notice, Some(session)) => {
                            if let Err(refusal) = guarded(|| take_notice(session, notice, params)) {
                                log(refusal, output)?;
                            }
                        }
                        (_, None) => {}
                    }
                }
                Message::Response(_) => {}
            }
        }
    }

    fn finish_later(&self, id: RequestId, work: Box<dyn FnOnce() -> Value + Send>) -> io::Result<()> {
        let answers = self.answers.clone();
        // If nothing receives it, the server has ended.
        in_background(move || drop(answers.send(Incoming::Answer(id, guarded(|| Ok(work()))))))
    }
}

fn enqueue(incoming: Incoming, queue: &mut VecDeque<Message>, output: &mut impl Write) -> io::Result<()> {
    let message = match incoming {
        Incoming::Message(message) => message?,
        Incoming::Answer(id, result) => return respond(id, result, output),
        Incoming::End => Notification::new("exit".to_owned(), ()).into(),
    };
    match message {
        Message::Notification(notice) if Notice::from(&*notice.method) == Notice::CancelRequest => {
            let id = parse(notice.params)
                .and_then(|params: lsp::CancelParams| parse::<RequestId>(json(params.id)));
            let Ok(id) = id else { return Ok(()) };
            let is_it = |queued: &Message| matches!(queued, Message::Request(request) if request.id == id);
            if queue.iter().position(is_it).and_then(|index| queue.remove(index)).is_some() {
                respond(id, Err(Refusal(ErrorCode::RequestCanceled, "cancelled".into())), output)?;
            }
        }
        message => queue.push_back(message),
    }
    Ok(())
}

fn take_notice(session: &mut Session, notice: Notice<'_>, params: Value) -> Result<(), Refusal> {
    let Session { documents, workspace, .. } = session;
    match notice {
        Notice::TextDocumentDidOpen => {
            documents.open(parse(params)?).iter().for_each(|file| workspace.edit(&file.path, &file.text))
        }
        Notice::TextDocumentDidChange => {
            documents.change(parse(params)?).iter().for_each(|file| workspace.edit(&file.path, &file.text))
        }
        Notice::TextDocumentDidClose => {
            documents.close(parse(params)?).iter().for_each(|path| workspace.close(path))
        }
        Notice::TextDocumentDidSave | Notice::WorkspaceDidChangeWatchedFiles => workspace.reload(),
        _ => {}
    }
    Ok(())
}

/// Turns a panic into an error. Salsa keeps no result of a query that unwinds, so the session stays valid.
fn guarded<T>(work: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Refusal(
            ErrorCode::InternalError,
            "this is a bug in clinker; its standard error says where".into(),
        ))
    })
}

fn respond(id: RequestId, result: Result<Value, Refusal>, output: &mut impl Write) -> io::Result<()> {
    let response = match result {
        Ok(value) => Response { id, response_result: Ok(value) },
        Err(Refusal(code, message)) => Response::new_err(id, code as i32, message),
    };
    Message::from(response).write(output)
}

fn notify<N: lsp::Notification>(params: N::Params, output: &mut impl Write) -> io::Result<()> {
    Message::from(Notification::new(N::METHOD.to_string(), params)).write(output)
}

fn log(Refusal(_, message): Refusal, output: &mut impl Write) -> io::Result<()> {
    notify::<lsp::LogMessageNotification>(
        lsp::LogMessageParams::new(lsp::MessageType::Error, message),
        output,
    )
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::atomic::AtomicBool;
    use std::sync::mpsc;

    use clinker_compiler::Options;
    use clinker_compiler::editor::{GuessedColumn, Samples, Snapshot};
    use serde_json::json;

    use super::*;

    struct NoTools;

    impl Tools for NoTools {
        fn samples(&self, _: &Snapshot, _: Arc<AtomicBool>) -> Samples {
            Samples::default()
        }

        fn preview(&self, _: &Snapshot, _: &str) -> String {
            String::new()
        }

        fn test(&self, _: &Snapshot, _: &str) -> String {
            String::new()
        }

        fn columns(&self, _: &Path, _: &str) -> Vec<GuessedColumn> {
            Vec::new()
        }
    }

    /// Queues every message before the server starts, and gives the id and error code of each response.
    fn responses(messages: &[Value]) -> Vec<Value> {
        let (sender, inbox) = mpsc::channel();
        let start = json!({ "id": 0, "method": "initialize", "params": { "capabilities": {} } });
        for message in [&start].into_iter().chain(messages) {
            sender.send(Incoming::Message(Ok(serde_json::from_value(message.clone()).unwrap()))).unwrap();
        }
        sender.send(Incoming::End).unwrap();
        let mut output = Vec::new();
        let answer: Answer = |_, method, _| match method {
            "faulty" => panic!("a bug"),
            "endless" => Ok(Reply::Later(Box::new(|| {
                loop {
                    std::thread::park();
                }
            }))),
            _ => Ok(Reply::Now(Value::Null)),
        };
        let (configure, tools): (Configure, _) =
            (Arc::new(|path| Options::new(path, None)), Arc::new(NoTools));
        Server { configure, tools, answer, answers: sender }.run(&inbox, &mut output).unwrap();
        let mut output = &output[..];
        let sent = std::iter::from_fn(|| Message::read(&mut output).unwrap()).map(|message| json!(message));
        sent.filter(|sent| sent["id"] != 0).map(|sent| json!([sent["id"], sent["error"]["code"]])).collect()
    }

    #[test]
    fn a_panic_fails_its_request_alone() {
        let sent = responses(&[json!({ "id": 1, "method": "faulty" }), json!({ "id": 2, "method": "fine" })]);
        assert_eq!(sent, [json!([1, -32603]), json!([2, null])]);
    }

    #[test]
    fn a_slow_answer_holds_up_nothing() {
        let sent =
            responses(&[json!({ "id": 1, "method": "endless" }), json!({ "id": 2, "method": "fine" })]);
        assert_eq!(sent, [json!([2, null])]);
    }

    #[test]
    fn a_cancelled_request_is_not_started() {
        let sent = responses(&[
            json!({ "id": 1, "method": "fine" }),
            json!({ "id": 2, "method": "faulty" }),
            json!({ "method": "$/cancelRequest", "params": { "id": 2 } }),
        ]);
        assert_eq!(sent, [json!([2, -32800]), json!([1, null])]);
    }
}
