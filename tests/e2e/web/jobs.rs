//! The Http source of a SeaTunnel job.

use super::server::{Answer, Server};
use super::{command, searched, text};
use crate::job::{Job, Outcome};

const PARTS: &str = "format = json, schema { fields { sku = string, qty = tinyint } }";

/// Runs a job that reads `/parts` with these further options. Returns the JSON lines that it writes, if any.
fn run(options: &str, server: &Server) -> (Outcome, String) {
    let job = Job::new();
    let source = format!("source {{ Http {{ url = \"${{ORIGIN}}/parts\"\n{options} }} }}");
    job.write(
        "job.conf",
        format!("{source}\nsink {{ LocalFile {{ path = out, file_format_type = json }} }}"),
    );
    let compiled = searched(&job, &mut command(&job, server, &["compile", "job.conf", "-o", "plan.bin"]));
    assert_eq!((compiled.exit, server.requests().len()), (Some(0), 0), "{}", compiled.stderr);
    let outcome = searched(&job, &mut command(&job, server, &["exec", "plan.bin"]));
    (
        outcome,
        if job.files().contains_key("out/T_0.json") { text(&job, "out/T_0.json") } else { String::new() },
    )
}

#[test]
fn the_records_of_a_page_are_found() {
    let two = "{\"sku\":\"a\",\"qty\":1}\n{\"sku\":\"b\",\"qty\":null}";
    let nested =
        "{\"s\": {\"list\": [\n{\"sku\": \"a\", \"n\": {\"qty\": 1}, \"qty\": 1},\n{\"sku\": \"b\"}]}}";
    for (options, page, expected) in [
        (String::new(), "a \"b\"\nc\n", r#"{"content":"a \"b\"\nc\n"}"#),
        (
            "enable_multi_lines = true".to_owned(),
            "a\r\n\nb",
            "{\"content\":\"a\"}\n{\"content\":\"\"}\n{\"content\":\"b\"}",
        ),
        (String::new(), "", ""),
        (PARTS.to_owned(), "{\n\"sku\": \"a b\", \"qty\": \"1\"}", r#"{"sku":"a b","qty":1}"#),
        (PARTS.to_owned(), r#"[{"sku":"a","qty":1}, {"sku":"b"}]"#, two),
        (
            format!("{PARTS}, enable_multi_lines = true"),
            "{\"sku\":\"a\",\"qty\":1}\n\n[{\"sku\":\"b\"}]\n",
            two,
        ),
        (format!("{PARTS}, content_field = \"$.s.list.*\""), nested, two),
        (format!("{PARTS}, content_field = \"$['s'].list\""), nested, two),
        (format!("{PARTS}, content_field = \"$.s.list[-1]\""), nested, r#"{"sku":"b","qty":null}"#),
        (
            format!("{PARTS}, json_field {{ qty = \"$.s.list[*].n.qty\", sku = \"$.s.list[*].sku\" }}"),
            nested,
            two,
        ),
    ] {
        let (outcome, written) = run(&options, &Server::start(move |_| Answer::ok(page)));
        assert_eq!((outcome.exit, &*written), (Some(0), expected), "{options}: {}", outcome.stderr);
    }
}

#[test]
fn a_page_that_does_not_fit_is_never_passed_over_in_silence() {
    for (options, page, exit, words) in [
        ("", r#"[{"qty":1},{"qty":300}]"#, 4, "page 1, record 2"),
        ("", "{\"qty\":1}\n{\"qty\":2}", 4, "enable_multi_lines"),
        (
            "json_field { sku = \"$.a[*]\", qty = \"$.b[*]\" }",
            r#"{"a":["x","y","z"],"b":[1,2]}"#,
            4,
            "2 value(s) for `qty`",
        ),
        ("content_field = \"$.dta\"", r#"{"data":[]}"#, 0, "`$.dta` finds nothing"),
    ] {
        let (outcome, written) =
            run(&format!("{PARTS}\n{options}"), &Server::start(move |_| Answer::ok(page)));
        assert!(
            outcome.exit == Some(exit) && outcome.stderr.contains(words) && written.is_empty(),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn pages_end_at_the_total_or_at_a_short_one() {
    for (paging, numbers, rows) in [
        ("batch_size = 2", &[1, 2, 3][..], 5),
        ("total_page_size = 2", &[1, 2], 4),
        ("batch_size = 2, start_page_number = 3", &[3], 1),
    ] {
        let server = Server::start(|request| {
            Answer::ok(if request.number("p") < Some(3) { "[{},{}]" } else { "[{}]" })
        });
        let (_, written) =
            run(&format!("{PARTS}, params {{ p = 9 }}, pageing {{ page_field = p, {paging} }}"), &server);
        assert_eq!(
            server.targets(),
            Vec::from_iter(numbers.iter().map(|number| format!("/parts?p={number}")))
        );
        assert_eq!(written.lines().count(), rows);
    }
}

#[test]
fn a_request_has_its_options_and_is_retried() {
    let options = "method = post, body = \"{\\\"key\\\": \\\"${SECRET}\\\"}\", headers { X-Key = ${SECRET} }, params { q = \"a b\" }
        retry = 2, retry_backoff_multiplier_ms = 1, retry_backoff_max_ms = 2";
    let server = Server::start(|_| Answer::new(502, ""));
    let (outcome, _) = run(options, &server);
    assert!(outcome.exit == Some(4) && outcome.stderr.contains("E767"), "{}", outcome.stderr);
    let sent = server.requests().into_iter().map(|request| {
        format!(
            "{} {} {} {} {}",
            request.method,
            request.target,
            request.header("x-key"),
            request.header("content-type"),
            request.text()
        )
    });
    assert_eq!(Vec::from_iter(sent), [r#"POST /parts?q=a%20b s3cr3t application/json {"key": "s3cr3t"}"#; 3]);
}
