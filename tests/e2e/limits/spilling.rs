//! What spills, or is cut into parts, gives the bytes that it gives whole. What cannot is refused.

use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{job, node, results, run, sink, source};
use crate::job::Job;

/// The output, which must be the same under the least limit and with small blocks.
fn same_output(job: &Job, format: &str) -> Vec<u8> {
    let mut whole = results(job, "1G", &[]);
    assert!(
        results(job, "1", &[("CLINKER_BLOCK_BYTES", "3000")]) == whole,
        "the least limit gives other bytes"
    );
    whole.remove(&format!("out.{format}")).unwrap()
}

fn lines(header: &str, count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).fold(header.to_owned(), |text, number| text + &line(number) + "\n")
}

#[test]
fn distinct_finds_the_keys_that_have_spilled() {
    let job = job(&[
        source("rows", "in.csv", "key:string", ""),
        node("transform", "once", "rows", "cxl: distinct"),
        sink("once", "csv", ""),
    ]);
    let line = |number: usize| format!("{:0100}", number * 7919 % 9000);
    job.write("in.csv", lines("key\n", 14_000, line));
    assert!(same_output(&job, "csv") == lines("key\n", 9000, line).as_bytes());
}

#[test]
fn an_envelope_totals_many_documents_whose_records_are_apart() {
    let sections =
        "header: { top: { first: $source.row } }, footer: { end: { segments: count(), last: max(seg_id) } }";
    let emits =
        "cxl: 'emit first = $doc.top.first emit segments = $doc.end.segments emit last = $doc.end.last'";
    let job = job(&[
        source("rows", "in.hl7", "seg_id:string", ""),
        node("sort", "apart", "rows", "order_by: [seg_id]"),
        format!("type: envelope, name: framed, body: apart, config: {{ {sections} }}"),
        node("transform", "read", "framed", emits),
        sink("read", "csv", "include_unmapped: false"),
    ]);
    let count = 6000;
    let message = |number| format!("MSH|^~\\&|A|B|C|D|20310409||ADT^A01|{number}|P|2.5\rPID|1");
    job.write("in.hl7", lines("", count, message));
    let expected = lines("first,segments,last\n", 2 * count, |row| format!("{},2,PID", row % count * 2 + 1));
    assert!(same_output(&job, "csv") == expected.as_bytes());
}

#[test]
fn a_record_that_splits_into_many_rows_is_read_in_parts() {
    let items = |tag: &str| {
        lines("", 60, |number| {
            format!("<{tag}>{}</{tag}>", if number == 50 { "x".into() } else { number.to_string() })
        })
    };
    let array = format!(
        "[{}null]",
        lines("", 59, |number| if number == 50 { "\"x\",".into() } else { format!("{number},") })
    );
    let inputs = [
        (
            "in.xml",
            format!("<r><note>n</note>{}{}</r>", items("x"), items("y")),
            "options: { record_path: r }, ",
        ),
        ("in.json", format!(r#"[{{"note":"n","x":{array},"y":{array}}},{{"x":[1],"y":[2]}}]"#), ""),
    ];
    for (path, input, options) in inputs {
        let job = job(&[
            source("rows", path, "x:int y:int", &format!("{options}split_to_rows: [x, y]")),
            sink("rows", "csv", ""),
        ]);
        job.write(path, input);
        assert!(same_output(&job, "csv").starts_with(b"x,y,note\n0,0,n\n0,1,n\n"), "{path}");
        assert!(job.files()["failed.csv"].iter().filter(|&&byte| byte == b'\n').count() > 100);
    }
}

#[test]
fn parquet_is_the_same_in_bands_and_reads_back() {
    let cxl = "cxl: 'emit wide = text.repeat(40) emit flag = id % 2 == 0 emit list = [text, text]'";
    let job = job(&[
        source("rows", "in.csv", "id:int text:string", ""),
        node("transform", "widened", "rows", cxl),
        sink("widened", "parquet", "options: { compression: none, row_group_rows: 3000 }"),
    ]);
    let input = lines("id,text,a,b\n", 3100, |id| format!("{id},text {},{id:0200},{id:0150}", id % 1500));
    job.write("in.csv", &input);
    let back = super::job(&[
        source("rows", "in.parquet", "", ""),
        sink("rows", "csv", "exclude: [wide, flag, list]"),
    ]);
    back.write("in.parquet", same_output(&job, "parquet"));
    assert!(same_output(&back, "csv") == input.as_bytes());
}

#[test]
fn a_wide_row_group_is_read_in_bands() {
    let wide = String::from_iter((0..6).map(|at| format!("emit w{at} = text.repeat(200) ")));
    let cxl = format!(
        "cxl: 'emit list = [id, id] emit half = if id % 2 == 0 then id else null {wide} emit last = id % 3'"
    );
    let job = job(&[
        source("rows", "in.csv", "id:int text:string", ""),
        node("transform", "widened", "rows", &cxl),
        sink("widened", "parquet", "options: { compression: none }"),
    ]);
    job.write("in.csv", lines("id,text\n", 1000, |id| format!("{id},{id:09}")));
    let back = super::job(&[
        source("rows", "in.parquet", "id:int last:int", ""),
        node("transform", "some", "rows", "cxl: filter last == 1"),
        sink("some", "json", "options: { format: ndjson }"),
    ]);
    back.write("in.parquet", &results(&job, "1G", &[])["out.parquet"]);
    let output = String::from_utf8(same_output(&back, "json")).unwrap();
    assert_eq!(output.lines().count(), 333);
    assert!(output.lines().nth(1).unwrap().contains(r#""list":[4,4],"half":4,"w0":"000000004"#));
}

#[test]
fn a_parquet_value_that_cannot_fit_is_refused() {
    let job =
        job(&[source("rows", "in.csv", "", ""), sink("rows", "parquet", "options: { compression: none }")]);
    job.write("in.csv", format!("text\n{}\n", "x".repeat(9 << 20)));
    let back = super::job(&[source("rows", "in.parquet", "", ""), sink("rows", "csv", "")]);
    back.write("in.parquet", &results(&job, "1G", &[])["out.parquet"]);
    let outcome = run(&back, "16M", &[]);
    assert_eq!(outcome.exit, Some(1), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("E310") && outcome.stderr.contains("16M"), "{}", outcome.stderr);
}

#[test]
fn shared_texts_that_spill_read_as_the_library_reads_them() {
    let odd = [
        "<t> trimmed </t>",
        r#"<t xml:space="preserve"> kept </t>"#,
        "<r><rPr><b/></rPr><t>one </t></r><r><t>two</t></r><rPh><t>guide</t></rPh>",
        "<t>a&amp;b&#233;<![CDATA[<c>]]>\r\nd</t>",
        "<t>_x000D_ _x005F_x000D_ _xD83D__xDCF7_ _xD83D_ _x12_ __x0041_</t>",
        "<t/>",
    ];
    let count = 3000;
    let item =
        |number: usize| odd.get(number).map_or_else(|| format!("<t>{number:0100}</t>"), |&item| item.into());
    let row = |number: usize| {
        format!(
            r#"<row><c t="s"><v>{}</v></c><c t="d"><v>2031-04-09</v></c><c><v>{number}</v></c></row>"#,
            number * 7 % count
        )
    };
    let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |kind, target| {
        format!(
            r#"<Relationships><Relationship Id="{kind}" Type="{kinds}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let sheets = r#"<sheets><sheet name="S" sheetId="1" r:id="worksheet"/></sheets>"#;
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", format!(r#"<workbook xmlns:r="{kinds}">{sheets}</workbook>"#)),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "sheet.xml")),
        (
            "xl/sharedStrings.xml",
            lines("<sst>", count, |number| format!("<si>{}</si>", item(number))) + "</sst>",
        ),
        ("xl/sheet.xml", lines("<worksheet><sheetData>", count, row) + "</sheetData></worksheet>"),
    ] {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    let job =
        job(&[source("rows", "in.xlsx", "", "options: { has_header: false }"), sink("rows", "csv", "")]);
    job.write("in.xlsx", archive.finish().unwrap().into_inner());
    assert!(same_output(&job, "csv").starts_with(b"col_0,col_1,col_2\ntrimmed,2031-04-09,0\n"));
}

#[test]
fn what_cannot_fit_is_refused_with_the_limit() {
    let rows = source("rows", "in.csv", "at:date_time text:string", "watermark: { column: at }");
    let small = "at,text\n2031-04-09T08:00:00,abcd\n".to_owned();
    let doubled = "cxl: 'let a = text.repeat(2000000) emit b = a + a + a'";
    let hops = "group_by: [], time_window: { hopping: { size: 365d, slide: 1ms } }, cxl: emit n = count()";
    let names: String = (0..5000).map(|number| format!(",c{number}")).collect();
    let refused = [
        (
            small.replace("abcd", &"x".repeat(9 << 20)),
            "cxl: emit n = 1",
            "transform",
            "csv",
            "the record at line 2",
        ),
        (small.clone(), doubled, "transform", "csv", "in.csv, row 1"),
        (small, hops, "aggregate", "csv", "31536000000 windows"),
        (format!("at,text{names}\n"), "cxl: emit n = 1", "transform", "parquet", "5003 columns"),
    ];
    for (input, config, kind, format, what) in refused {
        let job = job(&[rows.clone(), node(kind, "step", "rows", config), sink("step", format, "")]);
        let outcome = run(job.write("in.csv", input), "16M", &[]);
        let says = |text: &str| outcome.stderr.contains(text);
        assert!(
            outcome.exit == Some(1) && says("E310") && says("limit of 16M") && says(what),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn rejected_records_are_found_in_a_block_that_comes_in_parts() {
    let absent =
        String::from_iter((0..200).map(|at| format!(", {{ name: c{at}, type: {{ nullable: int }} }}")));
    let keys = format!(
        "type: json, path: in.json, options: {{ format: ndjson }}, schema: [{{ name: n, type: int }}{absent}]"
    );
    let job = job(&[format!("type: source, name: rows, config: {{ {keys} }}"), sink("rows", "csv", "")]);
    let pipeline = String::from_utf8(job.files().remove("pipeline.yaml").unwrap()).unwrap();
    job.write("pipeline.yaml", pipeline.replace("failed.csv", "failed.csv, rejects: { rows: out.json }"));
    let bad = |number| format!(r#"{{"n":"x{number}"}}"#);
    job.write(
        "in.json",
        lines("", 3000, |at| if at % 100 == 0 { bad(at / 100) } else { r#"{"n":1}"#.into() }),
    );
    assert_eq!(String::from_utf8(same_output(&job, "json")).unwrap(), lines("", 30, bad));
}
