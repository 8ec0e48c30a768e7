//! `clinker init` writes a pipeline that runs as it stands, and `check --data` finds what a run would.

use crate::files::pipeline;
use crate::job::{Job, check_all};

/// A file, texts that its pipeline must have, and what a run of that writes.
type Case = (&'static [u8], &'static [&'static str], &'static str);

const CASES: &[(&str, Case)] = &[
    (
        "european export",
        (
            b"Ums\xe4tze;;\r\n\r\nK\xe4ufer;Betrag;Tag\r\nZo\xeb;1.234,50;19.04.2031\r\n;;\r\nBo;n/a;02.05.2031\r\n",
            &["windows-1252", "skip_rows: 2", "null_values: [n/a]", "nullable(decimal)", "%d.%m.%Y"],
            "kaufer,Betrag,Tag\nZoë,1234.50,2031-04-19\nBo,,2031-05-02\n",
        ),
    ),
    (
        "codes stay text",
        (
            b"a,zip,b,c,d\n007,90210,+4930123,12E4,123456789012345678901\n12,10001,+4420,3E1,1\n",
            &["leading zeros", "too long"],
            "a,zip,b,c,d\n007,90210,+4930123,12E4,123456789012345678901\n12,10001,+4420,3E1,1\n",
        ),
    ),
    ("day first", (b"d\n03/04/2031\n19/04/2031\n", &["%d/%m/%Y"], "d\n2031-04-03\n2031-04-19\n")),
    ("either order", (b"d\n03/04/2031\n", &["or \"%d/%m/%Y\": no value settles it"], "d\n2031-03-04\n")),
    ("no header", (b"1\tx\n2\ty\n", &["has_header: false", "\\t"], "col_0,col_1\n1,x\n2,y\n")),
    ("years are headings", (b"land,2030,2031\nx,1,2\n", &["_2030"], "land,_2030,_2031\nx,1,2\n")),
    ("stated separator", (b"sep=|\na|b\n1|x,y\n", &["name: a, type: int"], "a,b\n1,\"x,y\"\n")),
    ("short rows", (b"a,b,c\n1,2,3\n4,5\n6,7,8\n", &["allow_ragged_rows"], "a,b,c\n1,2,3\n4,5,\n6,7,8\n")),
    ("long row", (b"a,b\n1,2\n3,4,5\n6,7\n", &["strategy: continue", "line 3"], "a,b\n1,2\n6,7\n")),
    ("backslashes", (b"a,b\n1,\"x\\\"y\"\n2,z\n", &["escape_char"], "a,b\n1,\"x\"\"y\"\n2,z\n")),
    ("total row", (b"a,b\n1,2\n3,4\nTotal,6\n", &["int, but for the value `Total`"], "a,b\n1,2\n3,4\nTotal,6\n")),
    (
        "awkward names",
        (
            b",if,${HOME},\"a: b\n#c\",x,x,A B,a_b\n1,2,3,4,5,6,7,8\n",
            &["source_name: ''"],
            "column_1,if_,home,a_b_c,x,x_2,a_b_7,a_b\n1,2,3,4,5,6,7,8\n",
        ),
    ),
    ("rows end in a delimiter", (b"a,b\n1,x,\n2,y,\n", &["name: a, type: int"], "a,b\n1,x\n2,y\n")),
    (
        "numbers beyond a float",
        (br#"[{"n":12345678901234567890123},{"n":1}]"#, &["type: decimal"], "n\n12345678901234567890123\n1\n"),
    ),
    ("header only", (b"a,b\n", &["name: b"], "a,b\n")),
    (
        "json document",
        (
            br#"{"links":[{"a":1}],"data":{"items":[{"n":"1","at":{"day":"2031-04-09"}},{"n":"2","price":1.5}]}}"#,
            &["record_path: data.items", "name: n, type: string", "nullable(date)", "nullable(decimal)"],
            "n,at_day,price\n1,2031-04-09,\n2,,1.5\n",
        ),
    ),
    (
        "json lines",
        (b"{\"a\":1}\n{\"a\":[2]}\n", &["format: ndjson", "type: any"], "[\n{\"a\":1},\n{\"a\":[2]}\n]\n"),
    ),
    (
        "xml",
        (
            br#"<m:r xmlns:m="u"><h>x</h><m:o id="07"><t>a</t><t>b</t></m:o><m:o id="08"><t>c</t></m:o></m:r>"#,
            &["record_path: r/o", "multiple: true"],
            "[\n{\"id\":\"07\",\"t\":[\"a\",\"b\"]},\n{\"id\":\"08\",\"t\":[\"c\"]}\n]\n",
        ),
    ),
    ("one xml record", (b"<r><o><a>1</a><b>x</b></o></r>", &["record_path: r/o"], "a,b\n1,x\n")),
    ("bank statement", (b":20:A\n:25:B\n-\n", &["type: swift"], "block,tag,value\n4,20,A\n4,25,B\n")),
];

#[test]
fn guessed_pipelines_run() {
    let cases: Vec<_> = CASES.iter().map(|(name, case)| (name.to_string(), *case)).collect();
    check_all(&cases, |&(content, parts, written)| {
        let job = Job::new();
        let (init, run) = (
            job.write("data/my file", content).run(&["init", "data/my file"]),
            job.run(&["run", "pipeline.yaml"]),
        );
        let files = job.files();
        let text = |start: &str| {
            let found = files.iter().find(|(name, _)| name.starts_with(start));
            found.map(|(_, bytes)| String::from_utf8_lossy(bytes)).unwrap_or_default()
        };
        let (guessed, output) = (text("pipeline.yaml"), text("my_file-out."));
        let is_right = parts.iter().all(|part| guessed.contains(part)) && output == written;
        Vec::from_iter((!is_right).then(|| format!("{}{guessed}{}{output}", init.stderr, run.stderr)))
    });
}

#[test]
fn no_file_is_overwritten() {
    let job = Job::new();
    job.write("a.csv", "n\n1\n").write("a-out.csv", "mine").write("pipeline.yaml", "mine");
    assert_eq!(job.run(&["init", "a.csv"]).exit, Some(1));
    let advice = job.folder("jobs").run(&["init", "a.csv", "-o", "jobs/a.yaml"]).stdout;
    let command: Vec<&str> = advice.lines().last().unwrap().split_whitespace().skip(1).collect();
    assert_eq!(job.run(&command).exit, Some(0), "{advice}");
    let files = job.files();
    assert_eq!(
        [&files["pipeline.yaml"][..], &files["a-out.csv"], &files["a-out2.csv"]],
        [&b"mine"[..], b"mine", b"n\n1\n"]
    );
}

#[test]
fn data_mistakes_point_at_their_columns_and_are_given_once() {
    let job = Job::new();
    let source =
        "type: csv, glob: '*.csv', schema: [{ name: a, type: int }, { name: b, type: nullable(int) }]";
    let text = pipeline(source, "type: json, path: out.json");
    job.write("pipeline.yaml", &text).write("1.csv", "a\nx\ny\n").write("2.csv", "a\nz\n");
    assert_eq!(job.run(&["check", "pipeline.yaml"]).exit, Some(0));
    let outcome = job.run(&["check", "--data", "--format", "json", "pipeline.yaml"]);
    let found: Vec<serde_json::Value> = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(found.iter().map(|each| each["code"].as_str().unwrap()).collect::<Vec<_>>(), ["W850", "E851"]);
    assert_eq!(found[1]["column"], text.lines().nth(2).unwrap().find("a, type").unwrap() + 1);
    assert_eq!((outcome.exit, job.files().len()), (Some(1), 3));

    job.write("pipeline.yaml", text + "error_handling: { strategy: continue, dlq: { path: dlq.txt } }\n");
    assert_eq!(job.run(&["check", "--data", "pipeline.yaml"]).exit, Some(0));
}
