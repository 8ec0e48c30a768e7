//! The writers' targets. What a sink writes may not depend on where blocks are cut, and must read back as it was given.

use std::fs;
use std::sync::LazyLock;

use clinker_plan::Plan;

use crate::{compile, options};

const NAMES: [&str; 3] = ["a", "b", "c"];

/// The first byte chooses a format. The rest is records of three texts, with the ASCII unit separator after each text.
pub fn table(bytes: &[u8]) {
    const SINKS: [&str; 5] = [
        "type: csv",
        "type: json, options: { format: ndjson }",
        "type: parquet, options: { row_group_rows: 7 }",
        "type: xml",
        "type: fixed_width, schema: [{ name: a, type: string, width: 3 }, { name: b, type: string, width: 70 }, \
            { name: c, type: string, width: 200 }]",
    ];
    static PLANS: LazyLock<[Plan; 5]> = LazyLock::new(|| {
        let columns = NAMES.map(|name| format!("{{ name: {name}, type: string }}")).join(", ");
        SINKS.map(|sink| {
            copy(&format!("type: json, options: {{ format: ndjson }}, schema: [{columns}]"), sink)
        })
    });
    static PARQUET_TO_JSON: LazyLock<Plan> = LazyLock::new(|| copy("type: parquet, schema: []", SINKS[1]));
    let Some((&choice, rest)) = bytes.split_first() else { return };
    let (choice, text) = (usize::from(choice) % SINKS.len(), String::from_utf8_lossy(rest));
    let texts: Vec<&str> = text.split('\x1f').collect();
    let records = texts.as_chunks::<3>().0;
    let line = |[a, b, c]: &[&str; 3]| format!("{}\n", serde_json::json!({ "a": a, "b": b, "c": c }));
    let input: String = records.iter().map(line).collect();
    let Some(output) = written(&PLANS[choice], input.as_bytes()) else { return };
    let read_back = match choice {
        0 => from_csv(&output),
        1 => from_json(&output),
        2 => from_json(&written(&PARQUET_TO_JSON, &output).expect("it reads its own Parquet")),
        _ => return,
    };
    assert_eq!(read_back, records);
}

/// The first byte chooses a message format, and the rest is a file to copy in it.
pub fn messages(bytes: &[u8]) {
    static PLANS: LazyLock<[Plan; 4]> = LazyLock::new(|| {
        let formats = [
            ("edifact", r#"interchange: ["UNOC:3", MILL, BAKE, "310409:0800", "7"]"#, ""),
            (
                "x12",
                r#"interchange_from_doc: head, group_header: [PO, MILL, BAKE, "20310409", "0800", "0", X, "005010"]"#,
                "head: { extract: { segment: ISA }, fields: { e13: string } }",
            ),
            ("hl7", "", ""),
            ("swift", "basic_header_from_doc: head", r#"head: { extract: { segment: "1" } }"#),
        ];
        formats.map(|(format, options, sections)| {
            let source = format!(
                "type: {format}, schema: {{ generated: {{}} }}, envelope: {{ sections: {{ {sections} }} }}"
            );
            copy(&source, &format!("type: {format}, options: {{ {options} }}"))
        })
    });
    if let Some((&choice, file)) = bytes.split_first() {
        written(&PLANS[usize::from(choice) % PLANS.len()], file);
    }
}

/// A pipeline of one source and one sink, which have these keys.
fn copy(source: &str, sink: &str) -> Plan {
    let text = format!(
        "pipeline: {{ name: fuzz }}
nodes:
  - {{ type: source, name: rows, config: {{ path: in, {source} }} }}
  - {{ type: sink, name: out, input: rows, config: {{ path: out, {sink} }} }}
"
    );
    compile("pipeline.yaml", text.as_bytes()).output.expect("the pipeline is sound").0
}

/// What `plan` writes for `input`, unless the run fails.
fn written(plan: &Plan, input: &[u8]) -> Option<Vec<u8>> {
    let [whole, cut] = [1 << 16, 1 + input.len() % 251].map(|block_bytes| {
        let options = options(block_bytes);
        fs::write(options.input_base.join("in"), input).unwrap();
        clinker_engine::execute(plan, &options).ok()?;
        fs::read(options.output_base.join("out")).ok()
    });
    assert_eq!(whole, cut);
    whole
}

fn from_csv(bytes: &[u8]) -> Vec<[String; 3]> {
    let records = csv::Reader::from_reader(bytes).into_records();
    records.map(Result::unwrap).map(|record| [0, 1, 2].map(|cell| record[cell].to_owned())).collect()
}

fn from_json(bytes: &[u8]) -> Vec<[String; 3]> {
    let records = serde_json::Deserializer::from_slice(bytes).into_iter::<serde_json::Value>();
    records
        .map(Result::unwrap)
        .map(|record| NAMES.map(|name| record[name].as_str().unwrap().to_owned()))
        .collect()
}
