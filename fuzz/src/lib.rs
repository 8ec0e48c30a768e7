//! What each fuzz target does with its bytes. No input may panic, and a reader's result may not depend on where its
//! blocks are cut.

use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use clinker_compiler::diagnostic::render;
use clinker_compiler::{Compilation, Database};
use clinker_engine::context::Options;
use clinker_engine::run::Run;
use clinker_formats::input_file::InputFile;
use clinker_formats::typing;
use clinker_plan::container::{self, FORMAT_VERSION};
use clinker_plan::{Level, NodeId, NodeKind, Plan};
use tempfile::NamedTempFile;

const COLUMNS: &str = "[{ name: id, type: int, width: 3 }, { name: name, type: string, width: 4 }, \
    { name: day, type: { nullable: date }, width: 10 }, { name: sum, type: { nullable: decimal }, width: 6 }]";

fn compile(name: &str, text: &[u8]) -> Compilation {
    let (mut database, path) = (Database::default(), Path::new(name));
    database.set_file(path, text);
    // As for a stored plan, no other file is searched for.
    database.compile(database.unit(path, clinker_compiler::Options { stored: true, ..Default::default() }))
}

/// Compiles a pipeline or a SeaTunnel job, and shows its mistakes.
pub fn job(name: &str, text: &[u8]) {
    render::terminal(&compile(name, text).diagnostics, false);
}

fn pipeline(source: &str, cxl: &str) -> String {
    format!(
        "pipeline: {{ name: fuzz }}
nodes:
  - {{ type: source, name: rows, config: {{ path: in, {source} }} }}
  - {{ type: sink, name: out, input: step, config: {{ type: json, path: out }} }}
  - type: transform
    name: step
    input: rows
    config:
      cxl: |2
        {}
",
        cxl.replace(['\n', '\r'], "\n        ")
    )
}

pub fn cxl(text: &[u8]) {
    let Ok(text) = str::from_utf8(text) else { return };
    job("pipeline.yaml", pipeline(&format!("type: csv, schema: {COLUMNS}"), text).as_bytes());
}

/// With a sound checksum, so that the bytes reach the decoder.
pub fn plan(body: &[u8]) {
    for bytes in [body, &container::seal(FORMAT_VERSION, body)] {
        drop(container::decode(bytes));
    }
}

/// A process reads only one `format`.
pub fn read(format: &str, bytes: &[u8]) {
    static PLAN: OnceLock<Plan> = OnceLock::new();
    static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
    let plan = PLAN.get_or_init(|| {
        let source = match format {
            "csv" | "fixed_width" | "json" => format!("type: {format}, schema: {COLUMNS}"),
            "xml" => format!("type: xml, options: {{ record_path: a/b }}, schema: {COLUMNS}"),
            _ => format!("type: {format}, schema: {{ generated: {{}} }}"),
        };
        compile("pipeline.yaml", pipeline(&source, "").as_bytes()).output.expect("the pipeline is sound").0
    });
    std::fs::write(FILE.path(), bytes).unwrap();
    assert_eq!(values(plan, FILE.path(), 1 << 16), values(plan, FILE.path(), 1 + bytes.len() % 61));
}

/// Each declared column's values, unless reading stops.
fn values(plan: &Plan, path: &Path, block_bytes: usize) -> Option<Vec<Vec<String>>> {
    let options =
        Options { block_bytes, log_level: Level::Error, threads: 1.try_into().ok(), ..Options::default() };
    let (run, file) =
        (Run::new(plan, &options).unwrap(), InputFile::new(NodeId(0), path.into(), "in".into()));
    let NodeKind::Source(source) = &plan.nodes[0].kind else { unreachable!("the source comes first") };
    let mut all = vec![Vec::new(); source.columns.len()];
    let reading = run.reading("rows", source, &file);
    for block in clinker_formats::read(reading)?.ok()? {
        let source = reading.settled().source;
        let mut records = block.ok()?().ok()?;
        (0..records.len).for_each(|row| drop((records.as_read)(row)));
        for ((column, raw), values) in source.columns.iter().zip(records.columns).zip(&mut all) {
            let (typed, _) = typing::convert_column(column, raw, &records.buffer);
            values.extend((0..records.len).map(|row| typed.value(row).to_string()));
        }
        records.stop.is_none().then_some(())?;
    }
    Some(all)
}
