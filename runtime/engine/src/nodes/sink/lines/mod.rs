//! The sinks that write lines to no single file: numbered on the console, or into a folder.

mod console;
mod folder;

use clinker_columns::batch::Batch;
use clinker_columns::error::{Result, RunError};
use clinker_formats::lines::LineWriter;
use clinker_formats::writer::{Encoded, Writer};
use clinker_plan::Node;
use clinker_plan::sink::{Destination, LineStyle, Sink, WriteFormat};

use super::projection::Projector;
use crate::run::Run;
use crate::scheduler::{Flow, Stage};

/// `None` for any other sink. A preview shows a folder's rows as it shows a file's.
pub fn stage<'r>(run: &'r Run<'r>, node: &'r Node, sink: &'r Sink) -> Result<Option<Box<dyn Stage + 'r>>> {
    let lines = |format| Lines {
        run,
        node,
        projector: Projector::new(&sink.projection),
        writer: LineWriter::new(format),
    };
    Ok(match (&sink.destination, sink.format()) {
        (Destination::Folder(folder, format), _) if run.options.preview.is_none() => {
            Some(Box::new(folder::FolderStage::new(lines(format.as_ref()), folder)?))
        }
        (_, Some(WriteFormat::Lines(format)))
            if let LineStyle::Numbered { prefix, labels } = &format.style =>
        {
            Some(Box::new(console::ConsoleStage::new(lines(format.as_ref()), prefix, labels)))
        }
        _ => None,
    })
}

/// Turns a sink's rows into lines.
struct Lines<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    projector: Projector<'r>,
    writer: LineWriter<'r>,
}

impl Lines<'_> {
    /// The rows count as written.
    fn encode(&self, batch: &Batch, flow: &mut Flow<'_>) -> Result<Encoded> {
        flow.reached_sink(&batch.origins);
        self.run.counters.written.add(batch.len() as u64);
        self.writer.encode(&self.projector.table(batch, None, &[], &mut Vec::new())).map_err(|mut faults| {
            faults.sort_by_key(|fault| fault.row);
            let fault = faults.swap_remove(0);
            let message = format!(
                "sink `{}` cannot write column `{}`: {}",
                self.node.name, fault.column, fault.problem.cause
            );
            RunError::io(message).help(fault.problem.help)
        })
    }
}
