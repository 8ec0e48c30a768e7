//! A table saved in a random dialect reads as the clean one, or stops if it has two readings. Blocks, threads and
//! pipes change nothing.

use std::io::Write;
use std::process::Stdio;

use chrono::{Datelike, Days, NaiveDate};
use fastrand::Rng;

use crate::files::{PRINT_CSV, pipeline};
use crate::job::{Job, Outcome, check_all};

const SCHEMA: &str = "schema: [{ name: order_id, type: int }, { name: buyer, type: string }, \
    { name: amount, type: decimal }, { name: sold_on, type: date }, { name: crates, type: nullable(int) }]";

const BUYERS: [&str; 7] =
    ["Ines", "Okafor, Ltd", "a;b|c\td", "say \"no\"", "two\nlines", "N/A", "Zoë 12 500"];

struct Order {
    buyer: &'static str,
    cents: i64,
    sold_on: NaiveDate,
    crates: Option<i64>,
}

/// One way of saving the table.
#[derive(Debug)]
struct Dialect {
    delimiter: char,
    /// What follows each delimiter.
    gap: &'static str,
    line_end: &'static str,
    title: &'static str,
    header: [&'static str; 5],
    quotes_all: bool,
    ends_rows_with_delimiter: bool,
    repeats_header: bool,
    /// The decimal separator, and the thousands separator.
    separators: (&'static str, &'static str),
    /// What stands before and after a negative number.
    minus: (&'static str, &'static str),
    date: &'static str,
    null: &'static str,
}

impl Dialect {
    const CLEAN: Self = Self {
        delimiter: ',',
        gap: "",
        line_end: "\n",
        title: "",
        header: ["order_id", "buyer", "amount", "sold_on", "crates"],
        quotes_all: false,
        ends_rows_with_delimiter: false,
        repeats_header: false,
        separators: (".", ""),
        minus: ("-", ""),
        date: "%F",
        null: "",
    };

    fn random(rng: &mut Rng) -> Self {
        fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
            choices[rng.usize(..choices.len())]
        }
        let headers = [Self::CLEAN.header, ["Order ID", "BUYER", "Amount", "Sold-On", "Crates"]];
        Self {
            delimiter: pick(rng, &[',', ';', '\t', '|']),
            gap: pick(rng, &["", "", "", " "]),
            line_end: pick(rng, &["\n", "\r\n", "\r"]),
            title: pick(rng, &["", "", "\u{feff}", "Orders\n", "\u{feff}Orders, April;2031\n\nPage 1,,\n"]),
            header: pick(rng, &headers),
            quotes_all: rng.u8(..4) == 0,
            ends_rows_with_delimiter: rng.u8(..4) == 0,
            repeats_header: rng.u8(..4) == 0,
            separators: pick(
                rng,
                &[(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\u{a0}")],
            ),
            minus: pick(rng, &[("-", ""), ("", "-"), ("(", ")"), ("\u{2212}", "")]),
            date: pick(
                rng,
                &[
                    "%F",
                    "%Y%m%d",
                    "%d/%m/%Y",
                    "%m/%d/%Y",
                    "%d.%m.%Y",
                    "%a, %-d %b %Y",
                    "%B %-d, %Y",
                    "%FT00:00Z",
                ],
            ),
            null: pick(rng, &["", "NULL", "n/a", "\\N"]),
        }
    }

    fn save(&self, orders: &[Order]) -> String {
        let header = self.row(self.header.map(str::to_owned), false);
        let mut text = format!("{}{header}", self.title);
        for (index, order) in orders.iter().enumerate() {
            text += if self.repeats_header && index == orders.len() / 2 { &header } else { "" };
            // A quote after a space opens a cell only if it closes on its line.
            let buyer =
                if self.gap.is_empty() { order.buyer.to_owned() } else { order.buyer.replace('\n', " ") };
            let crates = order.crates.map_or(self.null.to_owned(), |crates| crates.to_string());
            let date = order.sold_on.format(self.date).to_string();
            text += &self.row(
                [index.to_string(), buyer, self.amount(order.cents), date, crates],
                self.ends_rows_with_delimiter,
            );
        }
        text
    }

    fn row(&self, cells: [String; 5], has_surplus: bool) -> String {
        let quoted = |cell: String| match self.quotes_all || cell.contains([self.delimiter, '"', '\n']) {
            true => format!("\"{}\"", cell.replace('"', "\"\"")),
            false => cell,
        };
        let surplus = if has_surplus { self.delimiter.to_string() } else { String::new() };
        cells.map(quoted).join(&format!("{}{}", self.delimiter, self.gap)) + &surplus + self.line_end
    }

    fn amount(&self, cents: i64) -> String {
        let digits = (cents.abs() / 100).to_string();
        let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        let (before, after) = if cents < 0 { self.minus } else { ("", "") };
        format!(
            "{before}{}{}{:02}{after}",
            groups.join(self.separators.1),
            self.separators.0,
            cents.abs() % 100
        )
    }
}

#[test]
fn a_random_dialect_reads_as_the_clean_one_or_stops() {
    let seeds: Vec<_> = (0..120).map(|seed| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let mut rng = Rng::with_seed(seed);
        let (dialect, count) = (Dialect::random(&mut rng), 1 << rng.u8(..6));
        let order = |_| Order {
            buyer: BUYERS[rng.usize(..BUYERS.len())],
            cents: rng.i64(-999_999_999..999_999_999) >> rng.u8(..28),
            sold_on: NaiveDate::from_ymd_opt(2031, 1, 1).unwrap() + Days::new(rng.u64(..365)),
            crates: rng.bool().then(|| rng.i64(0..999)),
        };
        let orders: Vec<_> = (0..count).map(order).collect();
        let dates = || orders.iter().map(|order| (order.sold_on.day(), order.sold_on.month()));
        let has_two_readings = dialect.date.len() == "%d/%m/%Y".len()
            && dates().all(|(day, _)| day <= 12)
            && dates().any(|(day, month)| day != month);
        let clean = Dialect::CLEAN
            .save(&orders)
            .replace("two\nlines", if dialect.gap.is_empty() { "two\nlines" } else { "two lines" });
        let expected = if has_two_readings {
            (Some(4), String::new())
        } else {
            (Some(0), clean.replace("\"two lines\"", "two lines"))
        };

        let text = dialect.save(&orders);
        let ways = [(false, 1 << 18, 1), (false, rng.usize(1..200), 3), (true, rng.usize(1..200), 2)];
        let problem = |(is_piped, block_bytes, threads)| {
            let Outcome { exit, stdout, stderr } = read(&text, is_piped, block_bytes, threads);
            ((exit, stdout.clone()) != expected)
                .then(|| format!("{dialect:?}\n{text}\ngave {exit:?} {stdout}{stderr}"))
        };
        ways.into_iter().filter_map(problem).collect()
    });
}

fn read(text: &str, is_piped: bool, block_bytes: usize, threads: usize) -> Outcome {
    let (job, path) = (Job::new(), if is_piped { "'-'" } else { "in.csv" });
    job.write("in.csv", text)
        .write("pipeline.yaml", pipeline(&format!("type: csv, path: {path}, {SCHEMA}"), PRINT_CSV));
    let mut command = job.command(&["run", "pipeline.yaml", "--threads", &threads.to_string()]);
    let mut child =
        command.env("CLINKER_BLOCK_BYTES", block_bytes.to_string()).stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    if is_piped {
        pipe.write_all(text.as_bytes()).unwrap();
    }
    drop(pipe);
    Outcome::wait(child)
}

#[test]
fn one_line_names_each_dialect_of_a_source() {
    let (job, source) =
        (Job::new(), "type: csv, glob: '*.in', schema: [{ name: a, type: int }, { name: b, type: decimal }]");
    job.write("1.in", "a;b\n1;2,5\n")
        .write("2.in", "a,b\n2,3.5\n")
        .write("3.in", "a;b\n3;4,5\n")
        .write("4.in", "Title\na|b\n4|5\n");
    let outcome = job.attempt_copy(source, PRINT_CSV);
    assert_eq!(outcome.stdout, "a,b\n1,2.5\n2,3.5\n3,4.5\n4,5\n");
    let lines: Vec<_> = outcome.stderr.lines().filter(|line| line.contains("source `in`")).collect();
    let parts = [
        "1.in and 1 more file",
        "`delimiter: \";\"`",
        "`decimal_separator: \",\"`",
        "4.in",
        "`skip_rows: 1`",
    ];
    assert!(lines.len() == 1 && parts.iter().all(|part| lines[0].contains(part)), "{}", outcome.stderr);
    assert!(!job.run(&["run", "pipeline.yaml", "--quiet"]).stderr.contains("source `in`"));
}

#[test]
fn only_the_head_settles_a_dialect() {
    let (job, source) =
        (Job::new(), "type: csv, path: in.csv, on_unmapped: drop, schema: [{ name: a, type: decimal }]");
    let head = format!("a;b\n{}", format!("1;{}\n", "x".repeat(1021)).repeat(1024));
    job.write("in.csv", head + "2,5;x\n3;x\n").refuses_copy(
        source,
        PRINT_CSV,
        &["line 1026", "decimal_separator"],
    );
}

#[test]
fn a_record_above_the_header_is_not_dropped_as_a_title() {
    let (job, schema) =
        (Job::new(), "schema: [{ name: item, type: string }, { name: kilos, type: decimal }]");
    job.write("in.csv", "rye;2,5\nitem;kilos\noats;4\n");
    job.refuses_copy(&format!("type: csv, path: in.csv, {schema}"), PRINT_CSV, &["line 1", "`skip_rows: 1`"]);
    let declared = format!("type: csv, path: in.csv, options: {{ skip_rows: 1 }}, {schema}");
    assert_eq!(job.copy(&declared, PRINT_CSV), "item,kilos\noats,4\n");
}

#[test]
fn the_search_for_a_late_proof_of_the_day_order_loses_no_row() {
    let (job, source) =
        (Job::new(), "type: csv, path: in.csv, on_unmapped: drop, schema: [{ name: day, type: date }]");
    let rows = format!("03/04/2031,{}\n", "x".repeat(1000)).repeat(1200);
    job.write("in.csv", format!("day,note\n{rows}25/04/2031,x\n{rows}"));
    let days = "2031-04-03\n".repeat(1200);
    assert!(job.copy(source, PRINT_CSV) == format!("day\n{days}2031-04-25\n{days}"));
}

#[test]
fn an_empty_list_gives_no_phantom_record() {
    let (job, schema) = (Job::new(), "schema: [{ name: id, type: nullable(int) }]");
    job.write("in.json", r#"{"meta": {"count": 0}, "data": []}"#).write("in.xml", "<orders></orders>");
    assert_eq!(job.copy(&format!("type: json, path: in.json, {schema}"), PRINT_CSV), "id\n");
    job.refuses_copy(&format!("type: xml, path: in.xml, {schema}"), PRINT_CSV, &["record_path"]);
}

#[test]
fn a_type_in_another_case_is_fixed() {
    let (job, source) = (Job::new(), "type: csv, path: in.csv, schema: [{ name: id, type: int }]");
    job.write(
        "pipeline.yaml",
        pipeline(
            &source.replace("csv,", "CSV,").replace("in.CSV", "in.csv").replace("int", "Int"),
            PRINT_CSV,
        ),
    );
    assert_eq!(job.run(&["check", "--fix", "pipeline.yaml"]).exit, Some(0));
    assert_eq!(job.files()["pipeline.yaml"], pipeline(source, PRINT_CSV).into_bytes());
}
