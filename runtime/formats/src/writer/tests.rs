use std::collections::BTreeMap;

use chrono::NaiveDate;
use clinker_columns::batch::Data;
use clinker_plan::sink::{
    CsvFormat, FixedField, FixedWidthFormat, Join, JsonFormat, Nulls, Repeat, Truncation, WriteFormat,
    XmlFormat,
};
use clinker_plan::source::{Justify, LineSeparator, Padding};
use clinker_plan::{Decimal, Type, Value};
use fastrand::Rng;
use quick_xml::events::Event;
use serde_json::json;

use super::*;

const NDJSON: WriteFormat = WriteFormat::Json(JsonFormat::Ndjson);
const PRETTY: WriteFormat = WriteFormat::Json(JsonFormat::Array { pretty: true });

fn csv_format(delimiter: u8, arrays: &[(&str, Join)]) -> CsvFormat {
    let arrays = arrays.iter().map(|&(name, join)| (name.into(), join)).collect();
    CsvFormat { delimiter, header: true, escape_formulas: false, style: Default::default(), arrays }
}

fn csv(delimiter: u8) -> WriteFormat {
    WriteFormat::Csv(csv_format(delimiter, &[]))
}

fn xml(arrays: BTreeMap<Name, Repeat>) -> WriteFormat {
    WriteFormat::Xml(XmlFormat {
        as_json: Vec::new(),
        layout: Default::default(),
        root_element: "R".into(),
        record_element: "r".into(),
        attribute_prefix: "@".into(),
        arrays,
    })
}

fn field(name: &str, bytes: Range<usize>, pad: u8, justify: Justify, truncation: Truncation) -> FixedField {
    FixedField {
        name: name.into(),
        bytes,
        padding: Padding { pad, justify },
        truncation,
        format: None,
        zone: None,
        implied_decimals: None,
    }
}

fn value(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => (*value).into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::from),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(value).collect::<Vec<_>>().into(),
        Json::Object(map) => {
            map.iter().map(|(key, item)| (key.as_str().into(), value(item))).collect::<Map>().into()
        }
    }
}

fn encode(format: &WriteFormat, nulls: Nulls, table: &NamedColumns) -> String {
    match crate::writer(format, nulls).encode(table) {
        Ok(encoded) => String::from_utf8(encoded.bytes).unwrap(),
        Err(faults) => format!("{}: {}", faults[0].column, faults[0].problem.cause),
    }
}

/// One record, given as a JSON object, or else its fault.
fn write(format: &WriteFormat, nulls: Nulls, record: serde_json::Value) -> String {
    let column =
        |(name, item): (&String, _)| (name.as_str().into(), Arc::new([value(item)].into_iter().collect()));
    encode(
        format,
        nulls,
        &NamedColumns { columns: record.as_object().unwrap().iter().map(column).collect(), len: 1 },
    )
}

#[track_caller]
fn fails(format: &WriteFormat, record: serde_json::Value, words: &str) {
    let message = write(format, Nulls::Empty, record);
    assert!(message.contains(words), "{message}");
}

#[test]
fn csv_quotes_only_what_it_must() {
    let record = json!({"a": "x,y", "b": "say \"hi\"", "c": " \t", "d": null, "e": -1.5});
    assert_eq!(write(&csv(b','), Nulls::Empty, record), "\"x,y\",\"say \"\"hi\"\"\", \t,,-1.5\n");
    assert_eq!(write(&csv(b'.'), Nulls::Empty, json!({"a": 1.5, "b": 2})), "\"1.5\".2\n");
    for empty in [json!({}), json!({"a": null}), json!({"a": ""})] {
        assert_eq!(write(&csv(b','), Nulls::Empty, empty), "\"\"\n");
    }
}

#[test]
fn csv_defuses_formulas_but_not_numbers() {
    let format = WriteFormat::Csv(CsvFormat { escape_formulas: true, ..csv_format(b';', &[]) });
    let record = json!({"a": "=1;2", "b": "-1,000.5", "c": -4, "d": "-", "e": "@x", "f": "+1.", "g": "a=b"});
    assert_eq!(write(&format, Nulls::Empty, record), "\"'=1;2\";-1,000.5;-4;-;'@x;'+1.;a=b\n");
}

#[test]
fn csv_joins_declared_arrays() {
    let joins = [
        ("p", Join::Plain { delimiter: ';' }),
        ("e", Join::Escaped { delimiter: '¦', escape: '\\' }),
        ("j", Join::Json),
    ];
    let format = WriteFormat::Csv(csv_format(b',', &joins));
    let record = json!({"p": [1, null, "a,b"], "e": ["a¦b", "c\\"], "j": [[], "x"]});
    assert_eq!(write(&format, Nulls::Empty, record), "\"1;;a,b\",a\\¦b¦c\\\\,\"[[],\"\"x\"\"]\"\n");
    fails(&format, json!({"p": ["x;y"]}), "`x;y` holds the delimiter");
    fails(&format, json!({"p": [[]]}), "itself of type array");
    fails(&format, json!({"other": []}), "`multiple: true`");
    fails(&format, json!({"p": {}}), "a map");
}

#[test]
fn json_nests_names_and_follows_the_null_setting() {
    let record = || json!({"p.x": null, "id": 1, "p.y": [null], "q.z": null});
    assert_eq!(
        write(&NDJSON, Nulls::Empty, record()),
        "{\"p\":{\"x\":\"\",\"y\":[null]},\"id\":1,\"q\":{\"z\":\"\"}}\n"
    );
    assert_eq!(write(&NDJSON, Nulls::Preserve, json!({"a": null})), "{\"a\":null}\n");
    assert_eq!(write(&NDJSON, Nulls::Omit, record()), "{\"p\":{\"y\":[null]},\"id\":1}\n");
    assert_eq!(write(&PRETTY, Nulls::Omit, json!({"a.b": null})), ",\n{}");
}

#[test]
fn pretty_json_is_indented_as_serde_does_it() {
    let nested = json!({"a": {"b": [1, {"c": [], "d": {}}], "e": "\u{1f}\u{8}\u{7f}"}, "f": 2.0});
    let flat = || json!({"a.b": nested["a"]["b"], "a.e": nested["a"]["e"], "f": 2.0});
    assert_eq!(write(&PRETTY, Nulls::Empty, flat()), format!(",\n{nested:#}"));
    let mut with_null = flat();
    with_null["g"] = json!(null);
    assert_eq!(write(&PRETTY, Nulls::Omit, with_null), format!(",\n{nested:#}"));
}

#[test]
fn map_keys_lose_their_escape_and_depth_is_limited() {
    let record = json!({"m": {"\\@a": 1, "\\#text": 2, "\\\\b": 3}});
    assert_eq!(write(&NDJSON, Nulls::Empty, record), "{\"m\":{\"@a\":1,\"#text\":2,\"\\\\b\":3}}\n");
    let nest = |depth| json!({"m": (0..depth).fold(json!(1), |inner, _| json!({"k": inner}))});
    for format in [NDJSON, xml(BTreeMap::new())] {
        fails(&format, json!({"m": {"\\x": 1}}), "starts with a backslash");
        fails(&format, json!({"m": {"@a": 1, "\\@a": 2}}), "written alike");
        fails(&format, json!({"a": 1, "a.b": 2}), "clash");
        fails(&format, nest(65), "more than 64 deep");
        assert!(!write(&format, Nulls::Empty, nest(64)).contains("deep"));
    }
}

#[test]
fn xml_has_attributes_text_and_containers() {
    let format = xml(BTreeMap::new());
    let record = || json!({"#text": "<'", "fee": 5, "fee.@cur": "E\n", "@id": 1, "@no": null, "p.@a": null, "q.r": null});
    assert_eq!(
        write(&format, Nulls::Empty, record()),
        "<r id=\"1\">&lt;&apos;<fee cur=\"E&#10;\">5</fee><q><r/></q></r>"
    );
    assert_eq!(
        write(&format, Nulls::Omit, json!({"a": null, "a.@b": 1, "q.r": null})),
        "<r><a b=\"1\"/></r>"
    );
    let log = json!({"log": {"#text": "at sea", "leg": [{"@n": 1}, "two", null], "@id": 1}, "e": {}});
    assert_eq!(
        write(&format, Nulls::Empty, log),
        "<r><log id=\"1\">at sea<leg n=\"1\"/><leg>two</leg><leg/></log><e/></r>"
    );
    fails(&format, json!({"a": "\u{1}"}), "U+0001");
    fails(&format, json!({"a": {"b": [[]]}}), "directly inside an array");
    fails(&format, json!({"a": {"@b": []}}), "single value");
    fails(&format, json!({"a": {"b c": 1}}), "not an XML name");
    fails(&format, json!({"a": {"@b": 1}, "a.@b": 2}), "another column");
}

#[test]
fn xml_repeats_declared_arrays() {
    let wrapped = Repeat { multiple: true, repeat_as: Some("i".into()), wrap_in: Some("w".into()) };
    let format =
        xml([("a".into(), wrapped.clone()), ("b".into(), Repeat { multiple: false, ..wrapped })].into());
    assert_eq!(
        write(&format, Nulls::Empty, json!({"a": [1, null], "b": null})),
        "<r><w><i>1</i><i/></w><w><i/></w></r>"
    );
    assert_eq!(write(&format, Nulls::Omit, json!({"a": [], "b": null})), "<r></r>");
    fails(&format, json!({"b": [1]}), "`multiple: true`");
}

#[test]
fn fixed_width_pads_and_truncates() {
    let fields = vec![
        field("n", 0..5, b'0', Justify::Right, Truncation::Error),
        field("s", 6..9, b'.', Justify::Left, Truncation::Warn),
        field("absent", 9..11, b'*', Justify::Left, Truncation::Warn),
    ];
    let format = WriteFormat::FixedWidth(FixedWidthFormat { separator: LineSeparator::CrLf, fields });
    assert_eq!(write(&format, Nulls::Empty, json!({"s": "abé", "n": -42})), "-0042 ab.**\r\n");
    fails(&format, json!({"n": 123_456}), "width is 5");
    fails(&format, json!({"s": "abcd\n"}), "line end");
    fails(&format, json!({"moss": null}), "SchemaDrift");
}

fn random_text(rng: &mut Rng) -> String {
    let awkward = [',', '"', '\\', '\n', '\r', '\t', '<', '&', '\'', ' ', 'é', '𝄞', '='];
    let length = rng.usize(..100) >> rng.usize(..6);
    (0..length)
        .map(|_| if rng.u8(..20) == 0 { rng.choice(awkward).unwrap() } else { rng.alphanumeric() })
        .collect()
}

/// Columns of every type, by way of [`Data::Printed`] where that can hold them.
fn random_table(rng: &mut Rng) -> NamedColumns {
    let len = rng.usize(1..6);
    let column = |index| {
        let (kind, nullable) = (rng.u8(..7), rng.bool());
        let mut value = || match kind {
            _ if nullable && rng.bool() => Value::Null,
            0 => (rng.i64(..) >> rng.u32(..64)).into(),
            1 => Decimal::new(rng.i64(..) >> rng.u32(..64), rng.u32(..6)).into(),
            2 => NaiveDate::from_num_days_from_ce_opt(rng.i32(1..900_000)).into(),
            3 => rng.bool().into(),
            4 => (f64::from(rng.i32(..)) / 8.0 + 0.0625).into(),
            _ => random_text(rng).into(),
        };
        let values: Vec<Value> = (0..len).map(|_| value()).collect();
        let mut column: Column = values.iter().cloned().collect();
        if let Some(&ty) =
            [Type::Int, Type::DECIMAL, Type::Date].get(usize::from(kind)).filter(|_| rng.bool())
        {
            let texts = values.iter().map(Value::to_string).collect();
            column = Column {
                data: Data::Printed(ty, texts),
                nulls: Some(values.iter().map(Value::is_null).collect()),
            };
        }
        (format!("c{index}").into(), Arc::new(column))
    };
    let columns = (0..len % 4 + 1).map(column).collect();
    NamedColumns { columns, len }
}

fn texts(table: &NamedColumns) -> Vec<Vec<String>> {
    (0..table.len)
        .map(|row| table.columns.iter().map(|(_, column)| column.value(row).to_string()).collect())
        .collect()
}

fn for_random_tables(check: impl Fn(&NamedColumns)) {
    let mut rng = Rng::with_seed(4);
    (0..300).for_each(|_| check(&random_table(&mut rng)));
}

#[test]
fn the_form_of_a_column_does_not_change_its_bytes() {
    let fields = (0..4)
        .map(|at| field(&format!("c{at}"), at * 30..at * 30 + 30, b'0', Justify::Right, Truncation::Silent));
    let fixed = WriteFormat::FixedWidth(FixedWidthFormat {
        separator: LineSeparator::None,
        fields: fields.collect(),
    });
    let formats = [csv(b','), csv(b'-'), NDJSON, PRETTY, xml(BTreeMap::new()), fixed];
    for_random_tables(|table| {
        let mixed = |column: &Column| {
            Arc::new(Data::Mixed((0..table.len).map(|row| column.value(row)).collect()).into())
        };
        let columns = table.columns.iter().map(|(name, column)| (name.clone(), mixed(column)));
        let plain = NamedColumns { columns: columns.collect(), len: table.len };
        for format in &formats {
            for nulls in [Nulls::Empty, Nulls::Preserve, Nulls::Omit] {
                assert_eq!(encode(format, nulls, table), encode(format, nulls, &plain));
            }
        }
    });
}

#[test]
fn csv_reads_back() {
    for_random_tables(|table| {
        for delimiter in *b",-\t" {
            let text = encode(&csv(delimiter), Nulls::Empty, table);
            let mut reader = ::csv::ReaderBuilder::new()
                .has_headers(false)
                .delimiter(delimiter)
                .from_reader(text.as_bytes());
            let rows = reader.records().map(|row| row.unwrap().iter().map(String::from).collect::<Vec<_>>());
            assert_eq!(rows.collect::<Vec<_>>(), texts(table));
        }
    });
}

#[test]
fn json_reads_back() {
    for_random_tables(|table| {
        let read = |line| {
            let record: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
            record.values().map(|item| value(item).to_string()).collect::<Vec<_>>()
        };
        assert_eq!(
            encode(&NDJSON, Nulls::Preserve, table).lines().map(read).collect::<Vec<_>>(),
            texts(table)
        );
    });
}

#[test]
fn xml_reads_back() {
    for_random_tables(|table| {
        let text = encode(&xml(BTreeMap::new()), Nulls::Empty, table);
        let (mut reader, mut cells, mut start) = (quick_xml::Reader::from_str(&text), Vec::new(), 0);
        loop {
            let before = reader.buffer_position() as usize;
            match reader.read_event().unwrap() {
                Event::Start(_) => start = reader.buffer_position() as usize,
                Event::End(_) if !text[before..].starts_with("</r>") => {
                    cells.push(quick_xml::escape::unescape(&text[start..before]).unwrap().into_owned());
                }
                Event::Empty(_) => cells.push(String::new()),
                Event::Eof => break,
                _ => {}
            }
        }
        assert_eq!(cells, texts(table).concat());
    });
}
