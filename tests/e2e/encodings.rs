//! A sink in another character set writes the text that it would in UTF-8.

use crate::job::{Job, Outcome};

/// A later record brings a further column, so that a CSV file is written again under a wider header. In Shift_JIS the
/// second byte of `ポ` is a `|`, and that of `ソ` a backslash.
const INPUT: &str =
    r#"{"head":{"by":"ポ"},"rows":[{"a":"ポソ\n\"x\""},{"a":"y"},{"a":null,"ポ":"ソ|"},{"ポ":"z","a":"w"}]}"#;

fn written(sink: &str, encoding: &str) -> Vec<u8> {
    let (job, sink) = (Job::new(), sink.replace("ENCODING", encoding));
    let pipeline = format!(
        "pipeline: {{ name: p }}\nnodes:\n  \
         - type: source\n    name: rows\n    config:\n      type: json\n      path: in.json\n      \
           options: {{ record_path: rows }}\n      schema: [{{ name: a, type: nullable(string) }}]\n      \
           envelope: {{ sections: {{ head: {{ extract: {{ json_pointer: /head }}, fields: {{ by: string }} }} }} }}\n  \
         - {{ type: sink, name: out, input: rows, config: {{ path: out, {sink} }} }}\n"
    );
    job.write("pipeline.yaml", pipeline).write("in.json", INPUT);
    let outcome = Outcome::of(job.command(&["run", "pipeline.yaml"]).env("CLINKER_BLOCK_BYTES", "8"));
    assert_eq!(outcome.exit, Some(0), "{sink}: {}", outcome.stderr);
    job.files().remove("out").unwrap()
}

#[test]
fn every_format_gives_the_same_text_in_every_set() {
    let framed =
        "reconstruct_envelope: true, options: { encoding: ENCODING, envelope: { header_from_doc: head }";
    for sink in [
        "type: csv, options: { encoding: ENCODING, delimiter: '|', line_separator: crlf }",
        "type: csv, sort_order: [a], options: { encoding: ENCODING, delimiter: '|' }",
        "type: json, options: { encoding: ENCODING, pretty: true }",
        "type: json, options: { encoding: ENCODING, format: ndjson }",
        "type: xml, options: { encoding: ENCODING, declaration: false, indent: 1, root_attributes: { by: ソ } }",
        &format!("type: csv, include_unmapped: false, {framed} }}"),
        &format!("type: json, {framed} }}"),
        &format!("type: xml, {framed}, declaration: false, indent: 2 }}"),
    ] {
        let text = String::from_utf8(written(sink, "utf-8")).unwrap();
        let units = || [0xfeff].into_iter().chain(text.encode_utf16());
        assert_eq!(written(sink, "utf-16"), Vec::from_iter(units().flat_map(u16::to_le_bytes)), "{sink}");
        assert_eq!(written(sink, "UTF_16BE"), Vec::from_iter(units().flat_map(u16::to_be_bytes)), "{sink}");
        let shift_jis = text.chars().flat_map(|character| match character {
            'ポ' => vec![0x83, b'|'],
            'ソ' => vec![0x83, b'\\'],
            ascii => vec![ascii as u8],
        });
        assert_eq!(written(sink, "shift_jis"), Vec::from_iter(shift_jis), "{sink}");
    }
}
