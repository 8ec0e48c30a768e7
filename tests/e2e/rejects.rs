//! Reject files hold the bytes of exactly the records that failed, whatever the file looks like.

use std::io::Write;
use std::process::Stdio;

use crate::job::{Job, Outcome};

/// The record with `n` of 0 fails in the transform, and one whose `n` is no int in the source.
fn pipeline(source: &str, columns: &str) -> String {
    format!(
        "pipeline: {{ name: p }}\nerror_handling: {{ strategy: continue, dlq: {{ rejects: {{ rows: bad.txt }} }} }}\nnodes:\n  \
         - {{ type: source, name: rows, config: {{ {source}, schema: [{columns}] }} }}\n  \
         - {{ type: transform, name: share, input: rows, config: {{ cxl: emit share = 1 / n }} }}\n  \
         - {{ type: sink, name: out, input: share, config: {{ type: json, path: out.json }} }}\n"
    )
}

/// How one format spells a file.
struct Format {
    source: &'static str,
    columns: &'static str,
    preamble: &'static [&'static str],
    /// Records, with `N` for the number and `~` for a line end.
    records: &'static [&'static str],
    /// What fails whatever its number.
    malformed: &'static [&'static str],
    /// Lines that are no records.
    fillers: &'static [&'static str],
    line_ends: &'static [&'static str],
}

const N: &str = "{ name: n, type: int }";

const FORMATS: [Format; 5] = [
    Format {
        source: "type: csv, options: { encoding: ENCODING }",
        columns: N,
        preamble: &["n;note~", "sep=;~n;note~~", "Sales in März~~n;note~"],
        records: &["N;é~", "N;\"two~~lines; \"\"x\"\"~\"~", "\"N\";5\" pipe~", "N; \"a;b\"~"],
        malformed: &["1;a;\"b~c\"~", "1;\"a\"b~"],
        fillers: &["~", "n;note~"],
        line_ends: &["\n", "\r\n", "\r"],
    },
    Format {
        source: r"type: csv, options: { encoding: ENCODING, has_header: false, skip_rows: 1, escape_char: '\' }",
        columns: "{ name: n, type: int }, { name: note, type: string }",
        preamble: &["a \"title~"],
        records: &["N,\"a\\\"~b\"~", "N,é~"],
        malformed: &[],
        fillers: &["~"],
        line_ends: &["\n", "\r\n"],
    },
    Format {
        source: "type: json, options: { encoding: ENCODING, format: ndjson }",
        columns: N,
        preamble: &["", "~"],
        records: &["{\"n\": \"N\", \"note\": \"é\"}~", "  {\"n\":\"N\"} ~"],
        malformed: &["{\"n\": ~", "[1]~"],
        fillers: &["~", " ~"],
        line_ends: &["\n", "\r\n"],
    },
    Format {
        source: "type: fixed_width, options: { encoding: ENCODING, skip_rows: 1 }",
        columns: "{ name: n, type: int, width: 2 }",
        preamble: &["Kopf é~"],
        records: &[" N~", "N é~"],
        malformed: &[],
        fillers: &["~"],
        line_ends: &["\n", "\r\n", "\r"],
    },
    Format {
        source: "type: fixed_width, options: { encoding: ENCODING, line_separator: none }",
        columns: "{ name: n, type: int, width: 2 }",
        preamble: &[""],
        records: &[" N"],
        malformed: &[],
        fillers: &[""],
        line_ends: &[""],
    },
];

fn encoded(text: &str, encoding: &str) -> Vec<u8> {
    match encoding {
        "utf-16be" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        "latin-1" => text.chars().map(|character| character as u8).collect(),
        _ => text.into(),
    }
}

#[test]
fn any_file_gives_its_start_and_its_failed_records() {
    for seed in 0..60 {
        let (random, format) = (&mut fastrand::Rng::with_seed(seed), &FORMATS[seed as usize % FORMATS.len()]);
        let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
        let (encoding, line_end) = (pick(&["utf-8", "utf-16be", "latin-1"]), pick(format.line_ends));
        let mark = if encoding == "latin-1" { "" } else { pick(&["", "\u{feff}"]) };
        let mut input = [mark, pick(format.preamble)].concat();
        let mut expected = input.clone();
        // The first and the last are well formed, and the last fails.
        for place in 0..25 {
            let n = if place == 24 { "0" } else { pick(&["1", "1", "2", "0", "x"]) };
            let is_malformed =
                (3..24).contains(&place) && !format.malformed.is_empty() && pick(&["", "", "", "y"]) == "y";
            let record = pick(if is_malformed { format.malformed } else { format.records }).replace('N', n);
            input += if place > 0 && pick(&["", "", "y"]) == "y" { pick(format.fillers) } else { "" };
            input += &record;
            expected += if is_malformed || matches!(n, "0" | "x") { &record } else { "" };
        }
        if input.ends_with('~') && pick(&["", "y"]) == "y" {
            input.pop();
            expected.replace_range(expected.len() - 1.., "\n");
        }
        let [input, expected] = [input, expected].map(|text| encoded(&text.replace('~', line_end), encoding));
        let (job, path) = (Job::new(), pick(&["in.txt", "in.txt", "-"]));
        let source = format!("path: '{path}', {}", format.source.replace("ENCODING", encoding));
        job.write("pipeline.yaml", pipeline(&source, format.columns)).write("in.txt", &input);
        let mut command = job.command(&["run", "pipeline.yaml", "--threads", "3"]);
        let mut child = command
            .env("CLINKER_BLOCK_BYTES", pick(&["1", "40", "99999"]))
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        // A run that reads the file may end before this is written.
        child.stdin.take().unwrap().write_all(&input).ok();
        let outcome = Outcome::wait(child);
        assert_eq!(outcome.exit, Some(2), "seed {seed}: {}", outcome.stderr);
        assert_eq!(
            job.files()["bad.txt"].escape_ascii().to_string(),
            expected.escape_ascii().to_string(),
            "seed {seed}"
        );
    }
}

#[test]
fn each_increment_has_its_own_reject_files_and_keeps_those_of_the_others() {
    let job = Job::new();
    let pipeline = pipeline("type: csv, glob: 'in*', incremental: true", N);
    let numbered =
        pipeline.replace("bad.txt", "'bad_{increment}.txt'").replace("out.json", "'{increment}.json'");
    let run = |flags: &[&str], exit, words| {
        let outcome = job.run(&[&["run", "pipeline.yaml"], flags].concat());
        assert!(outcome.exit == Some(exit) && outcome.stderr.contains(words), "{}", outcome.stderr);
    };
    job.write("pipeline.yaml", numbered.replace("bad_{increment}", "bad"));
    run(&[], 1, "E401");
    job.write("pipeline.yaml", &numbered).write("in1", "n\n0\n").write("in2", "n,note\n0,a\n");
    run(&[], 2, "");
    assert_eq!(job.files()["bad_000001-1.txt"], b"n,note\n0,a\n");

    job.write("bad_000001.txt", "n\n1\n");
    run(&["--input", "rows=bad_000001.txt"], 0, "");
    assert!(job.path("000002.json").exists());
    run(&["--input", "rows=bad_000001.txt"], 0, "nothing new");

    // A lost state numbers from 1 again.
    std::fs::remove_dir_all(job.path(".clinker")).unwrap();
    for name in ["000001.json", "bad_000001.txt"] {
        run(&[], 1, "E409");
        std::fs::remove_file(job.path(name)).unwrap();
    }
    run(&[], 1, "`bad_000001-1.txt` exists");

    job.write("pipeline.yaml", numbered.replace("'in*'", "'*-1.txt'"));
    run(&[], 1, "E530");
}
