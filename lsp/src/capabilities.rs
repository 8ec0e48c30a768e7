//! What the client and the server tell each other at the start.

use std::path::PathBuf;

use clinker_compiler::diagnostic::uri;
use lsp_server::Request;
use serde_json::{Value, json};

use crate::documents::Encoding;
use crate::requests::{TOKEN_MODIFIERS, TOKEN_TYPES};

#[derive(Clone, Copy)]
pub struct Client {
    pub encoding: Encoding,
    pub watches_files: bool,
    pub nests_symbols: bool,
}

impl Client {
    pub fn new(params: &Value) -> Self {
        let can = &params["capabilities"];
        let encodings = can["general"]["positionEncodings"].as_array();
        let has_utf8 = encodings.is_some_and(|encodings| encodings.iter().any(|name| name == "utf-8"));
        Self {
            encoding: if has_utf8 { Encoding::Utf8 } else { Encoding::Utf16 },
            watches_files: can["workspace"]["didChangeWatchedFiles"]["dynamicRegistration"] == true,
            nests_symbols: can["textDocument"]["documentSymbol"]["hierarchicalDocumentSymbolSupport"] == true,
        }
    }
}

/// The folders that the editor has open.
pub fn roots(params: &Value) -> Vec<PathBuf> {
    let uris: Vec<&Value> = match params["workspaceFolders"].as_array() {
        Some(folders) => folders.iter().map(|folder| &folder["uri"]).collect(),
        None => vec![&params["rootUri"]],
    };
    uris.into_iter().filter_map(|root| uri::to_path(root.as_str()?)).collect()
}

pub fn of_server(client: Client) -> Value {
    const INCREMENTAL: u8 = 2;
    json!({
        "serverInfo": { "name": "clinker", "version": env!("CARGO_PKG_VERSION") },
        "capabilities": {
            "positionEncoding": match client.encoding {
                Encoding::Utf8 => "utf-8",
                Encoding::Utf16 => "utf-16",
            },
            "textDocumentSync": { "openClose": true, "change": INCREMENTAL, "save": true },
            "completionProvider": { "triggerCharacters": [".", "$", "`"] },
            "hoverProvider": true,
            "signatureHelpProvider": { "triggerCharacters": ["(", ","] },
            "definitionProvider": true,
            "referencesProvider": true,
            "renameProvider": { "prepareProvider": true },
            "codeActionProvider": { "codeActionKinds": ["quickfix"] },
            "inlayHintProvider": true,
            "documentSymbolProvider": true,
            "semanticTokensProvider": {
                "legend": { "tokenTypes": TOKEN_TYPES, "tokenModifiers": TOKEN_MODIFIERS },
                "full": true,
            },
        },
    })
}

/// Asks to be told when a file that a pipeline may use changes on disk.
pub fn watch_files() -> Request {
    let registration = json!({
        "id": "files",
        "method": "workspace/didChangeWatchedFiles",
        "registerOptions": { "watchers": [{ "globPattern": "**/*.{yaml,yml,cxl,toml,conf,config,hocon,template,json}" }] },
    });
    Request::new(
        "files".to_owned().into(),
        "client/registerCapability".into(),
        json!({ "registrations": [registration] }),
    )
}
