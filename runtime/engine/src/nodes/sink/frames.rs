//! Puts each document's encoded records between its header and its footer.

use std::collections::BTreeMap;
use std::sync::Arc;

use clinker_columns::batch::{RowOrigin, RowOrigins};
use clinker_columns::error::{Result, RunError};
use clinker_formats::framing::DocumentWriter;
use clinker_formats::writer::{Encoded, Fault};
use clinker_plan::document::Framing;
use clinker_plan::sink::ByteOutput;
use clinker_plan::{Map, Name, Node, Value};

use super::outputs::Outputs;
use super::records::OutputId;
use super::unwritable;
use crate::documents::{Cursor, DocumentKey, Side};
use crate::run::Run;

/// Writes each document's header and footer around its records.
pub struct Frames<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    framing: &'r Framing,
    writer: DocumentWriter<'r>,
    /// The latest document of each output.
    open: BTreeMap<Option<OutputId>, OpenDocument>,
}

struct OpenDocument {
    document: DocumentKey,
    first: RowOrigin,
    footer: Option<Arc<Map>>,
    records: i64,
}

impl<'r> Frames<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, output: &'r ByteOutput, framing: &'r Framing) -> Self {
        Self { run, node, framing, writer: DocumentWriter::new(output), open: BTreeMap::new() }
    }

    /// Writes the next records, in their block's turn.
    pub fn write(
        &mut self,
        encoded: &Encoded,
        origins: &RowOrigins,
        outputs: &mut Outputs<'_>,
    ) -> Result<()> {
        let (mut cursor, mut bytes) = (self.run.document_cursor(), Vec::new());
        let (mut stretches, mut records) = (cursor.stretches(origins)?.into_iter().peekable(), 0);
        while let Some(rows) = stretches.next() {
            let first = origins.get(rows.start);
            let (output, document) = (outputs.route(first.file), cursor.document(first)?);
            let mut open = match self.open.remove(&output) {
                Some(open) if open.document == document => open,
                earlier => {
                    earlier.map_or(Ok(()), |earlier| self.close(earlier, &mut bytes))?;
                    self.begin(document, first, &mut cursor, &mut bytes)?
                }
            };
            self.writer.records(encoded, rows.clone(), open.records == 0, &mut bytes);
            open.records += rows.len() as i64;
            records += rows.len();
            self.open.insert(output, open);
            if stretches.peek().is_none_or(|next| outputs.route(origins.get(next.start).file) != output) {
                outputs.write_bytes(output, &bytes, std::mem::take(&mut records))?;
                bytes.clear();
            }
        }
        Ok(())
    }

    pub fn finish(&mut self, outputs: &mut Outputs<'_>) -> Result<()> {
        for (output, open) in std::mem::take(&mut self.open) {
            let mut bytes = Vec::new();
            self.close(open, &mut bytes)?;
            outputs.write_bytes(output, &bytes, 0)?;
        }
        Ok(())
    }

    fn begin(
        &self,
        document: DocumentKey,
        first: RowOrigin,
        cursor: &mut Cursor<'_>,
        out: &mut Vec<u8>,
    ) -> Result<OpenDocument> {
        let mut fields = |name: &Option<Name>, side| match name {
            Some(name) => Ok(cursor.section(first, name, side)?.map(|section| section.fields)),
            None => Result::<_>::Ok(None),
        };
        let (header, footer) =
            (fields(&self.framing.header, Side::Header)?, fields(&self.framing.footer, Side::Footer)?);
        self.writer.open(header.as_deref(), out).map_err(|fault| self.refusal(fault, "header", first))?;
        Ok(OpenDocument { document, first, footer, records: 0 })
    }

    fn close(
        &self,
        OpenDocument { first, mut footer, records, .. }: OpenDocument,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if let Some((fields, name)) = footer.as_mut().zip(self.framing.count_field.as_ref()) {
            Arc::make_mut(fields).insert(name.clone(), Value::Int(records));
        }
        self.writer.close(footer.as_deref(), out).map_err(|fault| self.refusal(fault, "footer", first))
    }

    /// The error for a field of the `section` of the document that starts at `first`.
    fn refusal(&self, Fault { column, problem, .. }: Fault, section: &str, first: RowOrigin) -> RunError {
        let subject = format!("the field `{column}` of the {section}");
        let error = unwritable(self.run, self.node, &subject, first, &problem.cause);
        match problem.code {
            Some(code) => error.code(code).help(problem.help),
            None => error.help("declare the field `string`, or compute the section in an envelope node"),
        }
    }
}
