//! Turns the rows of an xlsx sink into a sheet, and the sheets of a workbook into its file.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::ByteLog;
use clinker_formats::sheet::{MAX_ROWS, Sheet};
use clinker_plan::Node;
use clinker_plan::sink::XlsxFormat;

use super::output_factory::Output;
use super::sidecar::Totals;
use crate::publish::{Contents, Workbook};
use crate::run::Run;

const BUFFER_BYTES: usize = 256 << 10;

/// The rows of one sheet, which wait until its workbook can be written.
pub struct SheetOutput {
    pub workbook: Arc<Workbook>,
    pub rows: ByteLog,
}

impl SheetOutput {
    /// Completes the sheet. If it is its workbook's last, this writes the file, and returns it with its totals.
    pub fn finish(
        self,
        run: &Run<'_>,
        node: &Node,
        format: &XlsxFormat,
        totals: Totals,
    ) -> Result<Option<(Output, Totals)>> {
        let (owner, rows) =
            (format!("sink `{}`", node.name), totals.records + u64::from(totals.has_header && format.header));
        if rows > MAX_ROWS {
            let message = format!(
                "{owner} has {rows} rows for `{}`, and the limit of a sheet is {MAX_ROWS}",
                self.workbook.shown
            );
            return Err(RunError::io(message)
                .code("E436")
                .help("divide them with `split: { max_records: 1000000 }`"));
        }
        let sheet = Sheet {
            owner,
            name: format.sheet.clone(),
            has_header: rows > totals.records,
            rows: self.rows.drain(),
        };
        let Some(Contents { file, sheets, records }) =
            self.workbook.add(node.declared, sheet, totals.records)
        else {
            return Ok(None);
        };
        let output = file.map_or_else(|| Output::Printed(ByteLog::new(&run.memory)), Output::File);
        let output = write(run, &Vec::from_iter(sheets.into_iter().map(|(_, sheet)| sheet)), output)?;
        Ok(Some((output, Totals { records, ..totals })))
    }
}

fn write(run: &Run<'_>, sheets: &[Sheet], output: Output) -> Result<Output> {
    let scratch = run.options.spill_folder().map_or_else(std::env::temp_dir, std::path::Path::to_owned);
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, Appender { run, output, failure: None });
    let written = run.options.connectors()?.workbook_writer()?.write(
        sheets,
        &scratch,
        &run.memory.disk_share(),
        &run.options.cancellation,
        &mut out,
    );
    out.flush().expect("an appender keeps its failure");
    let (Appender { output, failure, .. }, _) = out.into_parts();
    failure.map_or(written, Err).map(|()| output)
}

/// Lets the library write to an output. After a failure it takes the rest without a word, since a zip archive that is
/// given up prints its own complaint.
struct Appender<'r> {
    run: &'r Run<'r>,
    output: Output,
    failure: Option<RunError>,
}

impl Write for Appender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failure.is_none() {
            self.failure = self.run.check_cancelled().and_then(|()| self.output.write(bytes)).err();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
