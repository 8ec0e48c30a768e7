//! The language server. It speaks the protocol and converts positions; every answer is a query of
//! [`clinker_compiler::editor`].

mod capabilities;
mod diagnostics;
mod documents;
mod requests;
mod server;

use std::io;
use std::sync::mpsc;
use std::thread;

use clinker_compiler::editor::Configure;
use lsp_server::Message;

/// Serves one client on standard input and output. Returns whether it ended with `shutdown`, as it should.
pub fn serve(configure: Configure) -> io::Result<bool> {
    // `lsp_server::Connection` reads only one message ahead, which hides cancellations and newer edits.
    let (sender, inbox) = mpsc::channel();
    thread::spawn(move || {
        let mut input = io::stdin().lock();
        let mut messages = std::iter::from_fn(|| Message::read(&mut input).transpose());
        messages.try_for_each(|message| sender.send(message).ok())
    });
    server::run(&inbox, &mut io::BufWriter::new(io::stdout().lock()), configure, requests::answer)
}
