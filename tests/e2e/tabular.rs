//! Parquet files and xlsx workbooks. `tests/interop` holds both to other programs.

use std::fs::File;
use std::io::{Cursor, Write};

use fastrand::Rng;
use zip::write::SimpleFileOptions;

use crate::files::{PRINT_CSV, pipeline};
use crate::job::{Job, Outcome};

const TYPED: &str = "schema: [{ name: id, type: int }, { name: price, type: nullable(decimal), scale: 2 }, \
    { name: day, type: nullable(date) }, { name: ratio, type: float }, { name: note, type: string }]";

fn random_csv(rows: usize) -> String {
    let mut rng = Rng::with_seed(4);
    let row = |id| {
        let price =
            if rng.bool() { format!("{}.{:02}", rng.i64(1..1 << 40), rng.u8(..100)) } else { String::new() };
        let day = if rng.bool() { format!("{}-02-28", rng.u32(1000..9999)) } else { String::new() };
        format!("{id},{price},{day},{}.5,{},x{id}\n", rng.i32(..), "é".repeat(rng.usize(..5)))
    };
    "id,price,day,ratio,note,carried\n".to_owned() + &(0..rows).map(row).collect::<String>()
}

#[test]
fn parquet_reads_back_and_depends_on_neither_threads_nor_blocks() {
    let (job, text) = (Job::new(), random_csv(3000));
    let sink = "type: parquet, path: out.parquet, options: { row_group_rows: 700 }";
    job.write("in.csv", &text)
        .write("write.yaml", pipeline(&format!("type: csv, path: in.csv, {TYPED}"), sink));
    job.write("read.yaml", pipeline(&format!("type: parquet, path: out.parquet, {TYPED}"), PRINT_CSV));
    let written = [("1", "100000", "64M"), ("4", "900", "1")].map(|(threads, block, limit)| {
        let run = |name| {
            let mut command = job.command(&["run", name, "--threads", threads, "--memory-limit", limit]);
            Outcome::of(command.env("CLINKER_BLOCK_BYTES", block))
        };
        run("write.yaml");
        assert!(run("read.yaml").stdout == text);
        job.files().remove("out.parquet").unwrap()
    });
    assert!(written[0] == written[1]);
}

#[test]
fn a_parquet_sink_sorts_splits_and_widens() {
    let job = Job::new();
    job.write("in.json", r#"{"a":2}{"a":3,"b":[1]}{"a":1}"#);
    let source = "type: json, path: in.json, schema: [{ name: a, type: int }]";
    job.copy(source, "type: parquet, path: s.parquet, sort_order: [a], split: { max_records: 2 }");
    job.write("in.json", "").copy(source, "type: parquet, path: s_0003.parquet");
    let read = job.copy(
        "type: parquet, glob: s_*.parquet, schema: [{ name: a, type: int }]",
        "type: json, path: '-', preserve_nulls: true, options: { format: ndjson }",
    );
    assert_eq!(read, "{\"a\":1,\"b\":null}\n{\"a\":2,\"b\":null}\n{\"a\":3,\"b\":[1]}\n");
}

#[test]
fn parquet_may_be_compressed_or_come_on_standard_input() {
    let job = Job::new();
    job.write("in.csv", "a\nx\n")
        .copy("type: csv, path: in.csv, schema: []", "type: parquet, path: a.parquet.gz");
    job.write("pipeline.yaml", pipeline("type: parquet, path: '-', schema: []", PRINT_CSV));
    let input = File::open(job.path("a.parquet.gz")).unwrap();
    assert_eq!(Outcome::of(job.command(&["run", "pipeline.yaml"]).stdin(input)).stdout, "a\nx\n");
    job.refuses_copy("type: csv, path: a.parquet.gz, schema: []", PRINT_CSV, &["`type: parquet`"]);
    job.refuses_copy(
        "type: parquet, path: a.parquet.gz, schema: [{ name: aa, type: int }]",
        PRINT_CSV,
        &["E126", "`aa`"],
    );
}

/// One sheet, in which style 1 is a date.
pub fn workbook(rows: &str) -> Vec<u8> {
    const RELATIONSHIPS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |kind, target| {
        format!(
            r#"<Relationships><Relationship Id="r1" Type="{RELATIONSHIPS}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let parts = [
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/sheet1.xml")),
        (
            "xl/workbook.xml",
            format!(
                r#"<workbook xmlns:r="{RELATIONSHIPS}"><sheets><sheet name="Sales" sheetId="1" r:id="r1"/></sheets></workbook>"#
            ),
        ),
        (
            "xl/styles.xml",
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#.to_owned(),
        ),
        ("xl/worksheets/sheet1.xml", format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
    ];
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        archive
            .start_file(name, SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored))
            .unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

const SALES: &str = r#"
    <row r="1"><c r="A1" t="inlineStr"><is><t>April</t></is></c></row>
    <row r="3"><c r="B3" t="inlineStr"><is><t>Day</t></is></c><c r="C3" t="inlineStr"><is><t>Price</t></is></c></row>
    <row r="4"><c r="B4" s="1"><v>47947</v></c><c r="C4"><f>0.1+0.2</f><v>0.30000000000000004</v></c></row>"#;

#[test]
fn a_sheet_gives_real_dates_and_the_digits_that_it_shows() {
    let job = Job::new();
    let source = |options: &str| {
        let schema = "[{ name: day, type: date }, { name: price, type: decimal }]";
        format!("type: xlsx, path: a.xlsx, schema: {schema}, options: {{ {options} }}")
    };
    job.write("a.xlsx", workbook(SALES));
    assert_eq!(job.copy(&source("sheet: sales, skip_rows: 2"), PRINT_CSV), "day,price\n2031-04-09,0.3\n");
    assert_eq!(job.copy(&source(""), PRINT_CSV), "day,price\n2031-04-09,0.3\n");
    job.refuses_copy(&source("skip_rows: 0"), PRINT_CSV, &["`skip_rows: 2`"]);
    job.refuses_copy(&source("sheet: Sale"), PRINT_CSV, &["did you mean `sheet: \"Sales\"`"]);
    job.refuses_copy("type: csv, path: a.xlsx, schema: []", PRINT_CSV, &["`type: xlsx`"]);
    job.write("a.xlsx", workbook(&SALES.replace("<v>0.30000000000000004</v>", "")));
    job.refuses_copy(&source("skip_rows: 2"), PRINT_CSV, &["C4", "without its result"]);
    job.write("a.xlsx", workbook(&SALES.replace("04</v></c>", r#"04</v></c><c r="E4"><v>1</v></c>"#)));
    job.refuses_copy(&source(""), PRINT_CSV, &["E4", "beyond the header"]);
}

#[test]
fn a_damaged_file_is_refused_or_read_but_never_crashes() {
    let (job, mut rng) = (Job::new(), Rng::with_seed(7));
    job.write("in.csv", random_csv(20));
    job.copy(
        &format!("type: csv, path: in.csv, {TYPED}"),
        "type: parquet, path: a.parquet, options: { compression: none }",
    );
    for (format, sound) in [("parquet", job.files().remove("a.parquet").unwrap()), ("xlsx", workbook(SALES))]
    {
        let source = format!("type: {format}, path: damaged, schema: []");
        job.write("damaged", &sound[..sound.len() - 9]).refuses_copy(&source, PRINT_CSV, &["truncated"]);
        for _ in 0..40 {
            let mut bytes = sound.clone();
            (0..3).for_each(|_| bytes[rng.usize(..sound.len())] = rng.u8(..));
            let outcome = job.write("damaged", bytes).attempt_copy(&source, PRINT_CSV);
            assert!(matches!(outcome.exit, Some(0 | 4)) && !outcome.panicked(), "{}", outcome.stderr);
        }
    }
}
