//! A client that keeps what an editor would: the texts, a cursor, and the latest diagnostics.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use clinker_compiler::diagnostic::uri;
use lsp_server::Message;
use serde_json::{Value, json};

use crate::job::{Job, PATIENCE};

pub struct Editor {
    pub job: Job,
    /// The answer to `initialize`.
    pub server: Value,
    process: Child,
    inbox: Receiver<Value>,
    /// These two are by URI.
    texts: BTreeMap<String, String>,
    published: BTreeMap<String, Value>,
    /// The document opened last, and the place marked in it.
    cursor: Value,
    counter: i32,
}

impl Editor {
    pub fn start() -> Self {
        Self::with(
            json!({ "textDocument": { "documentSymbol": { "hierarchicalDocumentSymbolSupport": true } } }),
        )
    }

    pub fn with(capabilities: Value) -> Self {
        Self::initialized(capabilities, Value::Null)
    }

    pub fn initialized(capabilities: Value, options: Value) -> Self {
        let job = Job::new();
        let mut process =
            job.command(&["lsp"]).stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
        let (mut output, (sender, inbox)) = (BufReader::new(process.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || {
            std::iter::from_fn(|| Message::read(&mut output).ok()?)
                .try_for_each(|each| sender.send(json!(each)))
        });
        let (server, texts, published, cursor) = Default::default();
        let mut editor = Self { job, server, process, inbox, texts, published, cursor, counter: 0 };
        let params = json!({ "rootUri": editor.uri(""), "capabilities": capabilities, "initializationOptions": options });
        editor.server = editor.request("initialize", params).unwrap();
        editor.notify("initialized", json!({}));
        editor
    }

    pub fn uri(&self, name: &str) -> String {
        uri::from_path(&self.job.path(name))
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    fn send(&mut self, message: Value) {
        let message: Message = serde_json::from_value(message).unwrap();
        message.write(self.process.stdin.as_mut().unwrap()).unwrap();
    }

    fn receive(&mut self) -> Value {
        let message = self.inbox.recv_timeout(PATIENCE).expect("the server answers");
        assert_ne!(message["method"], "window/logMessage", "{message}");
        if message["method"] == "textDocument/publishDiagnostics" {
            self.published
                .insert(message["params"]["uri"].as_str().unwrap().into(), message["params"].clone());
        }
        message
    }

    /// The result, or else the error.
    pub fn request(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.counter += 1;
        self.send(json!({ "id": self.counter, "method": method, "params": params }));
        loop {
            let message = self.receive();
            if message["id"] == self.counter {
                return message.get("error").cloned().map_or_else(|| Ok(message["result"].clone()), Err);
            }
        }
    }

    /// The request `textDocument/METHOD` at the cursor, with `more` parameters.
    pub fn try_ask(&mut self, method: &str, mut more: Value) -> Result<Value, Value> {
        more.as_object_mut().unwrap().extend(self.cursor.as_object().unwrap().clone());
        self.request(&format!("textDocument/{method}"), more)
    }

    pub fn ask(&mut self, method: &str) -> Value {
        self.try_ask(method, json!({})).unwrap()
    }

    /// The code actions at the cursor.
    pub fn quick_fixes(&mut self) -> Value {
        let range = json!({ "start": self.cursor["position"], "end": self.cursor["position"] });
        self.try_ask("codeAction", json!({ "range": range, "context": { "diagnostics": [] } })).unwrap()
    }

    /// Opens a document, or replaces its text.
    pub fn open(&mut self, name: &str, marked: &str) {
        let (uri, text) = (self.uri(name), marked.replace('‸', ""));
        self.cursor = json!({ "textDocument": { "uri": uri } });
        if let Some((before, _)) = marked.split_once('‸') {
            let character = before.rsplit('\n').next().unwrap().encode_utf16().count();
            self.cursor["position"] = json!({ "line": before.matches('\n').count(), "character": character });
        }
        if self.texts.insert(uri.clone(), text.clone()).is_some() {
            return self.change(name, json!([{ "text": text }]));
        }
        let document = json!({ "uri": uri, "languageId": "yaml", "version": 0, "text": text });
        self.notify("textDocument/didOpen", json!({ "textDocument": document }));
    }

    pub fn change(&mut self, name: &str, changes: Value) {
        self.counter += 1;
        let document = json!({ "uri": self.uri(name), "version": self.counter });
        self.notify("textDocument/didChange", json!({ "textDocument": document, "contentChanges": changes }));
    }

    pub fn close(&mut self, name: &str) {
        self.texts.remove(&self.uri(name));
        self.notify("textDocument/didClose", json!({ "textDocument": { "uri": self.uri(name) } }));
    }

    /// The diagnostics that are next published for `name`, or have been since the last call.
    pub fn diagnostics(&mut self, name: &str) -> Vec<Value> {
        loop {
            match self.published.remove(&self.uri(name)) {
                Some(params) => return list(&params["diagnostics"]).to_vec(),
                None => drop(self.receive()),
            }
        }
    }

    pub fn codes(&mut self, name: &str) -> Vec<String> {
        texts(&self.diagnostics(name).into(), "code")
    }

    pub fn has_diagnostics(&self, name: &str) -> bool {
        self.published.contains_key(&self.uri(name))
    }

    /// Each location as its line, with the range in `«»`.
    pub fn show(&self, locations: &Value) -> Vec<String> {
        let line = |location: &Value| {
            let (text, range) = (self.text(location["uri"].as_str().unwrap()), &location["range"]);
            let (start, end) = (offset(&text, &range["start"]), offset(&text, &range["end"]));
            let (before, after) = (text[..start].rsplit('\n').next(), text[end..].split('\n').next());
            format!("{}«{}»{}", before.unwrap().trim_start(), &text[start..end], after.unwrap())
        };
        list(locations).iter().map(line).collect()
    }

    /// The text of the document that has the cursor, after these edits.
    pub fn edited(&self, edits: &[Value]) -> String {
        let mut text = self.text(self.cursor["textDocument"]["uri"].as_str().unwrap());
        let span =
            |edit: &Value| offset(&text, &edit["range"]["start"])..offset(&text, &edit["range"]["end"]);
        let mut edits: Vec<_> =
            edits.iter().map(|edit| (span(edit), edit["newText"].as_str().unwrap())).collect();
        edits.sort_by_key(|(span, _)| span.start);
        edits.into_iter().rev().for_each(|(span, new)| text.replace_range(span, new));
        text
    }

    /// The lines of that document which a workspace edit changes, as they become.
    pub fn changed_lines(&self, edit: &Value) -> Vec<String> {
        let edits = list(&edit["changes"][self.cursor["textDocument"]["uri"].as_str().unwrap()]);
        let (before, after) = (self.edited(&[]), self.edited(edits));
        let changed = after.lines().zip(before.lines()).filter(|(new, old)| new != old);
        changed.map(|(new, _)| new.trim().to_owned()).collect()
    }

    fn text(&self, uri: &str) -> String {
        let on_disk = || std::fs::read_to_string(uri::to_path(uri).unwrap()).unwrap();
        self.texts.get(uri).cloned().unwrap_or_else(on_disk)
    }

    pub fn exit(&mut self) -> Option<i32> {
        self.notify("exit", Value::Null);
        self.process.wait().unwrap().code()
    }
}

impl Drop for Editor {
    /// Waiting closes the server's input, which ends it.
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}

/// No result is an empty list.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text under `key` in each object of a list.
pub fn texts(objects: &Value, key: &str) -> Vec<String> {
    list(objects).iter().map(|object| object[key].as_str().unwrap_or_default().to_owned()).collect()
}

fn offset(text: &str, position: &Value) -> usize {
    let [line, character] = ["line", "character"].map(|key| position[key].as_u64().unwrap() as usize);
    let start: usize = text.split_inclusive('\n').take(line).map(str::len).sum();
    start + String::from_utf16(&Vec::from_iter(text[start..].encode_utf16().take(character))).unwrap().len()
}
