//! What the client and the server tell each other at the start.

use std::path::PathBuf;

use clinker_compiler::diagnostic::uri;
use gen_lsp_types::{self as lsp, Notification as _, Request as _};
use lsp_server::Request;

use crate::documents::Encoding;

/// The legend of semantic tokens: a token's type is a position in this list.
pub static TOKEN_TYPES: [lsp::SemanticTokenTypes; 11] = {
    use lsp::SemanticTokenTypes::*;
    [Keyword, Operator, String, Number, Comment, Property, Variable, Parameter, Method, Function, Namespace]
};

/// The commands of the code lenses. Each takes the URI of a file and a name.
pub const PREVIEW: &str = "clinker.preview";
pub const TEST: &str = "clinker.test";

/// The capabilities of the client that change what the server sends.
#[derive(Clone, Copy)]
pub struct Client {
    pub encoding: Encoding,
    pub watches_files: bool,
    pub nests_symbols: bool,
    pub takes_snippets: bool,
    /// False if the initialization option `samples` is.
    pub wants_samples: bool,
}

impl Client {
    pub fn new(params: lsp::InitializeParams) -> Self {
        let (can, options) = (params.capabilities, params.initialization_options.unwrap_or_default());
        let completion = can.text_document.as_ref().and_then(|can| can.completion.as_ref());
        let takes_snippets =
            completion.and_then(|can| can.completion_item.as_ref()?.snippet_support) == Some(true);
        let encodings = can.general.and_then(|can| can.position_encodings).unwrap_or_default();
        let has_utf8 = encodings.contains(&lsp::PositionEncodingKind::UTF8);
        let watches = can.workspace.and_then(|can| can.did_change_watched_files?.dynamic_registration);
        let nests =
            can.text_document.and_then(|can| can.document_symbol?.hierarchical_document_symbol_support);
        Self {
            encoding: if has_utf8 { Encoding::Utf8 } else { Encoding::Utf16 },
            watches_files: watches == Some(true),
            nests_symbols: nests == Some(true),
            takes_snippets,
            wants_samples: options["samples"] != false,
        }
    }
}

/// The folders that the editor has open.
pub fn roots(params: &lsp::InitializeParams) -> Vec<PathBuf> {
    let uris: Vec<_> = match &params.workspace_folders_initialize_params.workspace_folders {
        Some(lsp::WorkspaceFolders::WorkspaceFolderList(folders)) => {
            folders.iter().map(|folder| &folder.uri).collect()
        }
        #[expect(deprecated, reason = "some editors send only this")]
        _ => params.root_uri.iter().collect(),
    };
    uris.into_iter().filter_map(|root| uri::to_path(root.as_ref())).collect()
}

/// The answer to `initialize`.
pub fn of_server(client: Client) -> lsp::InitializeResult {
    let triggers = |characters: &str| Some(characters.chars().map(String::from).collect());
    let sync = lsp::TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(lsp::TextDocumentSyncKind::Incremental),
        save: Some(true.into()),
        ..Default::default()
    };
    let fixes = lsp::CodeActionOptions {
        code_action_kinds: Some(vec![lsp::CodeActionKind::QuickFix, lsp::CodeActionKind::SourceFixAll]),
        ..Default::default()
    };
    let legend = lsp::SemanticTokensLegend {
        token_types: TOKEN_TYPES.iter().map(ToString::to_string).collect(),
        token_modifiers: vec![lsp::SemanticTokenModifiers::Declaration.to_string()],
    };
    let tokens = lsp::SemanticTokensOptions { legend, full: Some(true.into()), ..Default::default() };
    let capabilities = lsp::ServerCapabilities {
        position_encoding: Some(match client.encoding {
            Encoding::Utf8 => lsp::PositionEncodingKind::UTF8,
            Encoding::Utf16 => lsp::PositionEncodingKind::UTF16,
        }),
        text_document_sync: Some(sync.into()),
        completion_provider: Some(lsp::CompletionOptions {
            trigger_characters: triggers(".$`"),
            ..Default::default()
        }),
        hover_provider: Some(true.into()),
        signature_help_provider: Some(lsp::SignatureHelpOptions {
            trigger_characters: triggers("(,"),
            ..Default::default()
        }),
        definition_provider: Some(true.into()),
        references_provider: Some(true.into()),
        document_formatting_provider: Some(true.into()),
        rename_provider: Some(lsp::RenameOptions::new(Some(true), Default::default()).into()),
        code_action_provider: Some(fixes.into()),
        code_lens_provider: Some(lsp::CodeLensOptions::new(None, Default::default())),
        execute_command_provider: Some(lsp::ExecuteCommandOptions::new(
            vec![PREVIEW.into(), TEST.into()],
            Default::default(),
        )),
        inlay_hint_provider: Some(true.into()),
        document_symbol_provider: Some(true.into()),
        semantic_tokens_provider: Some(tokens.into()),
        ..Default::default()
    };
    let server_info = lsp::ServerInfo::new("clinker".into(), Some(env!("CARGO_PKG_VERSION").into()));
    lsp::InitializeResult::new(capabilities, Some(server_info))
}

/// Asks to be told when a file that a pipeline may use changes on disk.
pub fn watch_files() -> Request {
    let pattern =
        lsp::GlobPattern::Pattern("**/*.{yaml,yml,cxl,toml,conf,config,hocon,template,json}".into());
    let options =
        lsp::DidChangeWatchedFilesRegistrationOptions::new(vec![lsp::FileSystemWatcher::new(pattern, None)]);
    let method = lsp::DidChangeWatchedFilesNotification::METHOD.to_string();
    let registration = lsp::Registration::new("files".into(), method, serde_json::to_value(options).ok());
    let params = lsp::RegistrationParams::new(vec![registration]);
    Request::new("files".to_owned().into(), lsp::RegistrationRequest::METHOD.to_string(), params)
}
