//! The language server. It speaks the protocol and converts positions; every answer is a query of
//! [`clinker_compiler::editor`], or comes from the [`Tools`] that read data.

mod capabilities;
mod diagnostics;
mod documents;
mod requests;
mod samples;
mod server;
mod slow;
mod tools;

use std::io;
use std::sync::{Arc, mpsc};
use std::thread;

use clinker_compiler::editor::Configure;
use lsp_server::Message;

use self::server::Incoming;
pub use self::tools::Tools;

/// Serves one client on standard input and output. Returns whether it ended with `shutdown`, as it should.
pub fn serve(configure: Configure, tools: Arc<dyn Tools>) -> io::Result<bool> {
    // `lsp_server::Connection` reads only one message ahead, which hides cancellations and newer edits.
    let (sender, inbox) = mpsc::channel();
    let answers = sender.clone();
    thread::spawn(move || {
        let mut input = io::stdin().lock();
        let messages = std::iter::from_fn(|| Message::read(&mut input).transpose());
        messages
            .map(Incoming::Message)
            .chain([Incoming::End])
            .try_for_each(|incoming| sender.send(incoming).ok())
    });
    let server = server::Server { configure, tools, answer: slow::answer, answers };
    server.run(&inbox, &mut io::BufWriter::new(io::stdout().lock()))
}
