use std::io::Write;

use clinker_plan::source::{JsonLayout, OnUnmapped, ReadFormat, Source, SplitToRows};
use fastrand::Rng;

use crate::testing::{self, check, split};

fn json(layout: JsonLayout, columns: &str) -> Source {
    testing::source(ReadFormat::Json(layout), columns)
}

fn at_path(path: &str, columns: &str) -> Source {
    json(JsonLayout::Path(path.split('.').map(Into::into).collect()), columns)
}

#[test]
#[rustfmt::skip]
fn each_line_of_ndjson_is_judged_alone() {
    let input = "{\"a\":1.10,\"é\":\"x\\ny\"}\r\n \n{\"a\":\n2}\n[1]\n{\"a\":3} {}\n{\"a\":\"z\",\"b\":{\"c\":1.50}}\n{\"a\":4,\"a\":5}";
    check(&json(JsonLayout::Ndjson, "a:decimal"), input, &[
        r"a=1.10 é='x\ny'",
        r#"!malformed line 3 "{\"a\":": the line ends inside a JSON object; if objects span lines in this file, leave `format` out"#,
        "!malformed line 4", "!malformed line 5", "!malformed line 6", "!a line 7: a='z' b.c='1.50'",
        "!stop line 8: the record cannot be read: one object has the key `a` twice",
    ]);
    check(&json(JsonLayout::Ndjson, ""), b"{\"a\":1}\n{\"a\":\"\xe9\"}\n", &["a=1", "!stop line 2: these bytes"]);
}

#[test]
#[rustfmt::skip]
fn documents() {
    let detected = json(JsonLayout::Detect, "a:int");
    check(&detected, "\u{feff} [ {\"a\":1,\"s\":\"]}\\\"\"},\n{\"a\":2}\n]\n", &[r#"a=1 s=']}\"'"#, "a=2"]);
    check(&detected, "{\"a\":\n1}{\"a\":2}\n", &["a=1", "a=2"]);
    check(&detected, " \n", &[]);
    check(&detected, "[]", &[]);
    check(&detected, "[{\"a\":1},]", &["a=1", "!stop line 1: malformed JSON: a comma stands before"]);
    check(&detected, "[{\"a\":1,}]", &["!stop line 1: malformed JSON: a comma stands before"]);
    check(&detected, "[{\"a\":1},,]", &["a=1", "!stop line 1: malformed JSON: expected a value"]);
    check(&detected, "```json\n[]\n```", &["!stop line 1: malformed JSON: this is a Markdown fence"]);
    check(&detected, "[{\"a\":1},\n// b\n]", &["a=1", "!stop line 2: malformed JSON: JSON has no comments"]);
    check(&detected, "[{\"a\":1 /* b */}]", &["!stop line 1: malformed JSON: JSON has no comments"]);
    check(&detected, "[{'a':1}]", &["!stop line 1: malformed JSON: JSON has no single quotes"]);
    check(&detected, "[{\"a\":#N/A}]", &["!stop line 1: malformed JSON: expected a value"]);
    check(&detected, "[{\"s\":\"href=\"//x\"\"}]", &["!stop line 1: malformed JSON: expected `,` or `}`; if the text goes on"]);
    check(&detected, "[{\"a\":1}]\n[]", &["a=1", "!stop line 2: malformed JSON: a second top-level value"]);
    check(&detected, "[{\"a\":1}]\nx", &["a=1", "!stop line 2: malformed JSON: text follows"]);
    check(&detected, "[{\"a\":1},\n7]", &["a=1", "!stop line 2: this record is not"]);
    check(&detected, "[{\"a\":1}", &["a=1", "!stop line 1: the JSON is truncated"]);
    check(&detected, "[\n{\"a\":1,\n\"b\":", &["!stop line 2: the JSON is truncated"]);
    check(&detected, "[{\"a\":1,\n\"b\":01}]", &["!stop line 2: malformed JSON"]);
    check(&detected, "7", &["!stop line 1: malformed JSON: expected the file to start"]);
    check(&json(JsonLayout::Array, ""), "{}", &["!stop line 1: the file starts with an object"]);
}

#[test]
#[rustfmt::skip]
fn record_paths() {
    let source = at_path("r.items", "a:int");
    check(&source, r#"{"items":[{"x":[]}],"r":{"n":-1.5e3,"it\u0065ms":[{"a":1}],"z":null},"t":"é"}"#, &["a=1"]);
    check(&source, r#"{"r":{"other":[]}}"#, &["!stop line 1: `record_path` is `r.items`, but the object"]);
    check(&source, r#"{"r":{"items":{}}}"#, &["!stop line 1: the value at `record_path` is an object"]);
    check(&source, r#"{"r":{"items":1}}"#, &["!stop line 1: the value at `record_path` `r.items`"]);
    check(&source, r#"{"r":{"items":{"a":1}}} {"r":{"items":null}} {"r":{"items":[{"a":2}]}}"#, &["a=1", "a=2"]);
    check(&source, r#"{"r":[]}"#, &["!stop line 1: `record_path` is `r.items`, but `r` is not"]);
    check(&source, r#"{"r":{"items":[{"a":1}]},"x":tru}"#, &["a=1", "!stop line 1: malformed JSON"]);
    check(&source, r#"{"r":{"items":[],"items":[]}}"#, &["!stop line 1: the JSON cannot be read: one object has the key `items`"]);
}

#[test]
#[rustfmt::skip]
fn flattening() {
    let source = json(JsonLayout::Ndjson, "m:map? p:any p.x:int? t:decimal*");
    let input = r#"{"m":{"k":{}},"p":{"x":1,"y":[{"z":1e2}]},"e":{},"t":[1.10,"2"],"big":9223372036854775808}
        {"t":3,"p":true}
        {"t":null}
        {"a":{"b":1},"a.b":2}"#;
    check(&source, input, &[
        "m={k={}} p=null p.x=1 t=[1.10,2] p.y=[{z=100.0f}] big=9223372036854775808",
        "m=null p=true p.x=null t=[3]",
        "m=null p=null p.x=null t=null",
        "!stop line 4: the record has more than one field called `a.b`",
    ]);
    check(&json(JsonLayout::Ndjson, "a.b:int?*"), r#"{"a":{"b":null},"a.b":[2,3]}"#, &["a.b=[null,2,3]"]);
    let rejecting = Source { on_unmapped: OnUnmapped::Reject, ..json(JsonLayout::Ndjson, "a:int") };
    check(&rejecting, "{\"a\":1}\n{\"a\":1,\"b\":2}", &["a=1", "!stop line 2: the field `b`"]);
}

#[test]
#[rustfmt::skip]
fn splitting_to_rows() {
    let with = |split_to_rows, columns| Source { split_to_rows, ..json(JsonLayout::Detect, columns) };
    check(
        &with(vec![split("a.crew", true, Some("n"))], ""),
        r#"{"a":{"crew":[{"who":"Bo","n":9},7],"x":1},"who":"outer"} {"a":{"crew":{}}} {"a":{"crew":[]},"id":1}"#,
        &["a.x=1 who='Bo' n=1", "a.x=1 who='outer' crew=7 n=2", "n=1", "id=1"],
    );
    check(
        &with(vec![split("l", false, None), SplitToRows { keep_empty: false, ..split("l.s", false, None) }], "l.s:int"),
        r#"{"l":[{"s":[1,"x"],"k":1},{"k":2},{"s":3}]}"#,
        &["l.s=1 l.k=1", "!l.s line 1: l.k='1' l.s='x'", "l.s=3"],
    );
}

#[test]
fn limits() {
    let nested = |depth: usize| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    let source = Source { on_unmapped: OnUnmapped::Drop, ..json(JsonLayout::Ndjson, "b:int?") };
    check(&source, nested(128), &["b=null"]);
    check(
        &source,
        nested(129),
        &["!stop line 1: the record cannot be read: it nests deeper than the limit of 128"],
    );
    for layout in [JsonLayout::Ndjson, JsonLayout::Detect] {
        let mut source = json(layout, "");
        source.text.max_record_bytes = 7;
        let input = format!("{{\"a\":1}}\r\n{{\"a\":\"{}\"}}\n{{}}", "é".repeat(20));
        check(&source, input, &["a=1", "!stop line 2: the record that starts here is longer"]);
    }
    let wide: Vec<String> = (0..=65_536).map(|index| format!("\"{index}\":0")).collect();
    let read = testing::read(&source, format!("{{{}}}", wide.join(",")).as_bytes(), [4096]);
    assert!(read[0].contains("65536 columns"), "{}", read[0]);
}

#[test]
fn compressed_and_encoded_files() {
    let source = json(JsonLayout::Ndjson, "");
    let gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let members = [gzip("{\"a\":1}\n"), gzip("{\"a\":2}\n")].concat();
    check(&source, &members, &["a=1", "a=2"]);
    assert!(testing::read(&source, &members[..members.len() - 3], [9])[0].contains("gzip data is truncated"));
    let utf16: Vec<u8> = "\u{feff}{\"a\":\"é\"}\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let frames = zstd::encode_all(&utf16[..], 1).unwrap();
    check(&source, &frames, &["a='é'"]);
    assert!(testing::read(&source, &frames[..frames.len() - 1], [9])[0].contains("zstd data is truncated"));
    check(&source, [&utf16[..], b"{"].concat(), &["a='é'", "!stop line 2: these bytes"]);
    check(&source, b"PK\x03\x04....xl/workbook.xml", &["!stop `in` is an xlsx workbook"]);
}

fn random_object(rng: &mut Rng, depth: usize) -> String {
    let keys = [
        "a",
        "b",
        "c",
        "M",
        "m",
        "t",
        "a.b",
        "a_key_longer_than_one_vector",
        "a_key_longer_than_one_vectoR",
        r"\u0061",
    ];
    let scalars = [
        "1",
        "-0",
        "123456789012",
        "1.50",
        "2E-3",
        "null",
        "true",
        "false",
        "\"\"",
        "\"x\"",
        r#""a\"\u00e9""#,
        "[]",
        "[1,{\"a\":2}]",
        "\"a string that is longer than one vector\"",
    ];
    let broken = ["01", "1.", "-", "1e", "nul", "truex", "\"\t\"", "\"\\x\"", "[1,]", "1}", "", "1e999"];
    let mut key = rng.usize(..keys.len());
    let members: Vec<String> = (0..rng.usize(..4))
        .map(|_| {
            // A repeated key ends the reading, so it is rare.
            key += if rng.usize(..60) == 0 { 0 } else { rng.usize(1..4) };
            let value = match rng.usize(..40) {
                0 => broken[rng.usize(..broken.len())].into(),
                1..8 if depth < 3 => random_object(rng, depth + 1),
                _ => scalars[rng.usize(..scalars.len())].to_owned(),
            };
            let gap = if rng.usize(..8) == 0 { " " } else { "" };
            format!("{gap}\"{}\"{gap}:{gap}{value}{gap}", keys[key % keys.len()])
        })
        .collect();
    format!("{{{}}}", members.join(","))
}

#[test]
fn prediction_agrees_with_the_general_parser() {
    let mut rng = Rng::with_seed(7);
    for round in 0..400 {
        let columns =
            ["a:any b:any m:any t:any*", "a:bool? a.b:any c:string?", "", "b:decimal? m:map?"][round % 4];
        let predicted = json(JsonLayout::Ndjson, columns);
        // Splitting on a field that no record has changes nothing, but rules prediction out.
        let general = Source { split_to_rows: vec![split("none", false, None)], ..predicted.clone() };
        let lines: Vec<String> = (0..12).map(|_| random_object(&mut rng, 0)).collect();
        let input: String = (0..30).map(|_| format!("{}\n", lines[rng.usize(..lines.len())])).collect();
        let expected = testing::read(&general, input.as_bytes(), [1 << 20]).remove(0);
        for read in testing::read(&predicted, input.as_bytes(), [100, 1 << 20]) {
            assert_eq!(read, expected, "{input}");
        }
    }
}
