//! What each fuzz target does with its bytes. No input may panic, and a reader's result may not depend on where its
//! blocks are cut.

pub mod write;

use std::io::{Cursor, Write};
use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use clinker_compiler::diagnostic::render;
use clinker_compiler::{Compilation, Database};
use clinker_engine::context::Options;
use clinker_engine::nodes::source;
use clinker_engine::run::Run;
use clinker_formats::input_file::InputFile;
use clinker_formats::reader::Records;
use clinker_formats::typing;
use clinker_plan::container::{self, FORMAT_VERSION};
use clinker_plan::{Level, NodeId, NodeKind, Plan};
use tempfile::{NamedTempFile, TempDir};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

const COLUMNS: &str = "[{ name: id, type: int, width: 3 }, { name: name, type: string, width: 4 }, \
    { name: day, type: { nullable: date }, width: 10 }, { name: sum, type: { nullable: decimal }, width: 6 }]";

const MOST_RECORDS: usize = 20_000;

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

/// Compiles a job whose Sql transform has this query, and runs it on two rows.
pub fn sql(query: &[u8]) {
    let Ok(query) = str::from_utf8(query) else { return };
    let text = format!(
        r#"source {{ FakeSource {{
  schema {{ fields {{ id = int, name = string, price = "decimal(10,2)", rate = double, day = date, at = timestamp }} }}
  rows = [
    {{ kind = INSERT, fields = [1, "Zoë", 12.50, 0.5, "2031-04-09", "2031-04-09T08:00:00"] }}
    {{ kind = INSERT, fields = [-2147483648, "", -0.01, 1e300, "0001-01-01", "9999-12-31T23:59:59"] }}
  ]
}} }}
transform {{ Sql {{ query = {} }} }}
sink {{ Assert {{ rules {{ row_rules = [{{ rule_type = MIN_ROW, rule_value = 0 }}] }} }} }}
"#,
        serde_json::Value::from(query)
    );
    let compiled = compile("job.conf", text.as_bytes());
    render::terminal(&compiled.diagnostics, false);
    if let Some((plan, _)) = compiled.output {
        drop(clinker_engine::execute(&plan, &options(1 << 16)));
    }
}

/// Reads the bytes as a workbook. Unless they are an archive already, whose checksums few mutations would pass, they
/// are its sheet, its shared texts and its styles, with a zero between them.
pub fn workbook(bytes: &[u8]) {
    const KINDS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    if bytes.starts_with(b"PK") {
        return read("xlsx", bytes);
    }
    let link =
        |kind, target| format!(r#"<Relationship Id="{kind}" Type="{KINDS}/{kind}" Target="{target}"/>"#);
    let links = |links: &[String]| format!("<Relationships>{}</Relationships>", links.concat());
    let sheets = r#"<sheets><sheet name="S" sheetId="1" r:id="worksheet"/></sheets>"#;
    let of_book = [
        link("worksheet", "sheet.xml"),
        link("sharedStrings", "sharedStrings.xml"),
        link("styles", "styles.xml"),
    ];
    let fixed = [
        ("_rels/.rels", links(&[link("officeDocument", "xl/workbook.xml")])),
        ("xl/workbook.xml", format!(r#"<workbook xmlns:r="{KINDS}">{sheets}</workbook>"#)),
        ("xl/_rels/workbook.xml.rels", links(&of_book)),
    ];
    let given = ["xl/sheet.xml", "xl/sharedStrings.xml", "xl/styles.xml"].into_iter();
    let given = given.zip(bytes.split(|&byte| byte == 0));
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in fixed.iter().map(|(name, text)| (*name, text.as_bytes())).chain(given) {
        let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        archive.start_file(name, stored).unwrap();
        archive.write_all(content).unwrap();
    }
    read("xlsx", &archive.finish().unwrap().into_inner());
}

/// A quiet run on one thread, whose files are in a folder of the process.
fn options(block_bytes: usize) -> Options {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    Options {
        block_bytes,
        log_level: Level::Error,
        threads: 1.try_into().ok(),
        input_base: FOLDER.path().into(),
        output_base: FOLDER.path().into(),
        force: true,
        connectors: Some(&clinker_connectors::Bundled),
        ..Options::default()
    }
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
            "parquet" | "xlsx" => format!("type: {format}, schema: []"),
            _ => format!("type: {format}, schema: {{ generated: {{}} }}"),
        };
        compile("pipeline.yaml", pipeline(&source, "").as_bytes()).output.expect("the pipeline is sound").0
    });
    std::fs::write(FILE.path(), bytes).unwrap();
    assert_eq!(values(plan, FILE.path(), 1 << 16), values(plan, FILE.path(), 1 + bytes.len() % 61));
}

/// Each declared column's values and then the carried fields of each record, unless reading stops.
fn values(plan: &Plan, path: &Path, block_bytes: usize) -> Option<Vec<Vec<String>>> {
    let options = options(block_bytes);
    let (run, file) =
        (Run::new(plan, &options).unwrap(), InputFile::new(NodeId(0), path.into(), "in".into()));
    let NodeKind::Source(source) = &plan.nodes[0].kind else { unreachable!("the source comes first") };
    let mut all = vec![Vec::new(); source.columns.len() + 1];
    let reading = run.reading("rows", source, &file);
    let mut take = |mut records: Records<'_>, _| {
        let source = reading.settled().source;
        (0..records.len).for_each(|row| drop((records.as_read)(row)));
        for ((column, raw), values) in source.columns.iter().zip(records.columns).zip(&mut all) {
            let (typed, _) = typing::convert_column(column, raw, &records.buffer);
            values.extend((0..records.len).map(|row| typed.value(row).to_string()));
        }
        let carried = &mut all[source.columns.len()];
        carried.extend((0..records.len).map(|row| format!("{:?}", records.carried.fields(row))));
        // A few bytes of Parquet can stand for any number of rows.
        Ok(carried.len() <= MOST_RECORDS && records.stop.is_none())
    };
    for block in source::reader(&run, reading).ok()? {
        block.ok()?().ok()?.each_part(&mut take).ok()?.then_some(())?;
    }
    Some(all)
}
