//! The strategies of a REST source, its caps, and how its pages are decoded.

use super::server::{Answer, Server};
use super::{assert_fails, assert_reads, command, job_of, records, rest_job, searched, text};

/// Gives `total` records by `offset` and `limit`, but at most `most` at once.
fn by_offset(total: usize, most: usize) -> Server {
    Server::start(move |request| {
        let start = request.number("offset").unwrap().min(total);
        Answer::ok(records(start..total.min(start + request.number("limit").unwrap().min(most))))
    })
}

fn scripted(pages: &'static [&'static str]) -> Server {
    Server::start(|request| Answer::ok(pages[request.index]))
}

const BY_FOUR: &str = "pagination: { strategy: offset, limit: 4 }";

#[test]
fn an_offset_grows_by_the_records_received() {
    for (total, most, offsets) in
        [(10, 4, &[0, 4, 8][..]), (8, 4, &[0, 4, 8]), (7, 3, &[0, 3, 6]), (2, 4, &[0, 2]), (0, 4, &[0])]
    {
        let server = by_offset(total, most);
        assert_reads(&rest_job(BY_FOUR), &server, total);
        assert_eq!(
            server.targets(),
            Vec::from_iter(offsets.iter().map(|at| format!("/items?offset={at}&limit=4")))
        );
    }
}

#[test]
fn an_offset_counts_records_before_they_are_split_into_rows() {
    let server = scripted(&[
        r#"[{"l":[{"id":0},{"id":1},{"id":2}]},{"l":[{"id":3}]}]"#,
        r#"[{"l":[{"id":4},{"id":5}]}]"#,
    ]);
    let transport =
        "{ kind: rest, url: \"${ORIGIN}\", max_pages: 9, pagination: { strategy: offset, limit: 2 } }";
    assert_reads(&job_of(&format!("type: json, split_to_rows: [l], transport: {transport}")), &server, 6);
    assert_eq!(server.targets(), ["/?offset=0&limit=2", "/?offset=2&limit=2"]);
}

#[test]
fn a_block_that_comes_in_parts_is_counted_and_cut_off() {
    let page = |index: usize| format!("[{{\"l\":{}}}]", records(index * 3000..(index + 1) * 3000));
    for (cap, count) in [("", 6000), ("max_records: 4000, ", 4000)] {
        let server = Server::start(move |request| {
            Answer::ok(if request.index < 2 { page(request.index) } else { "[]".to_owned() })
        });
        let transport = format!(
            "kind: rest, url: \"${{ORIGIN}}\", max_pages: 9, {cap}pagination: {{ strategy: offset, limit: 1 }}"
        );
        let job = job_of(&format!("type: json, split_to_rows: [l], transport: {{ {transport} }}"));
        let mut command = command(&job, &server, &["run", "pipeline.yaml"]);
        let outcome = searched(&job, command.env("CLINKER_BLOCK_BYTES", "100"));
        let expected: String = (0..count).map(|id| format!("{id}\n")).collect();
        assert!(text(&job, "out.csv") == format!("id\n{expected}"), "{}", outcome.stderr);
        assert_eq!(outcome.stderr.contains("W762"), !cap.is_empty());
        assert_eq!(server.targets()[1], "/?offset=1&limit=1");
    }
}

#[test]
fn numbered_pages_end_at_the_total_or_at_an_empty_page() {
    for (keys, first, targets) in [
        ("", 1, &["page=1", "page=2", "page=3"][..]),
        (", total_pages_pointer: /meta/pages", 1, &["page=1", "page=2"]),
        (", total_pages_pointer: /absent", 1, &["page=1", "page=2", "page=3"]),
        (
            ", total_pages_pointer: /meta/pages, start: 0, size: 2, size_param: per page",
            0,
            &["page=0&per%20page=2", "page=1&per%20page=2"],
        ),
    ] {
        let server = Server::start(move |request| {
            let start = (request.number("page").unwrap() - first) * 2;
            Answer::ok(format!(r#"{{"data":{},"meta":{{"pages":2}}}}"#, records(start..(start + 2).min(4))))
        });
        assert_reads(&rest_job(&format!("pagination: {{ strategy: page_number{keys} }}")), &server, 4);
        assert_eq!(server.targets(), Vec::from_iter(targets.iter().map(|query| format!("/items?{query}"))));
    }
}

const BY_CURSOR: &str = "strategy: cursor_token, cursor_param: after, next_token_pointer: /a~1b/0";
const CURSOR_PAGES: &[&str] = &[
    r#"{"data":[{"id":0}],"a/b":["x y&\u00e9"]}"#,
    r#"{"data":[],"a/b":[12345678901234567890.10]}"#,
    r#"{"data":[{"id":1}],"a/b":[[1, "a b"]]}"#,
    r#"{"data":[{"id":2}],"a/b":[""]}"#,
];

#[test]
fn a_cursor_is_sent_exactly() {
    let server = scripted(CURSOR_PAGES);
    assert_reads(&rest_job(&format!("pagination: {{ {BY_CURSOR} }}")), &server, 3);
    let cursors =
        ["", "?after=x%20y%26%C3%A9", "?after=12345678901234567890.10", "?after=%5B1%2C%22a%20b%22%5D"];
    assert_eq!(server.targets(), cursors.map(|query| format!("/items{query}")));
}

#[test]
fn an_end_that_the_api_has_not_led_one_to_expect_is_reported() {
    let job = || rest_job(&format!("pagination: {{ {BY_CURSOR} }}"));
    let ending_with = |status| {
        Server::start(move |request| match request.index {
            0 => Answer::ok(CURSOR_PAGES[0]),
            _ => Answer::new(status, ""),
        })
    };
    assert!(assert_reads(&job(), &ending_with(200), 1).stderr.contains("page 2 has no body"));
    assert!(!assert_reads(&job(), &ending_with(204), 1).stderr.contains("missing"));
    assert_fails(&job(), &ending_with(202), 4, &["E781", "202"]);

    let server = scripted(&[r#"{"data":[{"id":0}],"pages":3}"#, r#"{"data":[]}"#]);
    let job = rest_job("pagination: { strategy: page_number, total_pages_pointer: /pages }");
    assert!(assert_reads(&job, &server, 1).stderr.contains("has stated 3 pages"));
}

#[test]
fn a_misspelt_pointer_is_refused_and_an_absent_one_ends_the_pages() {
    let job =
        |pointer| rest_job(&format!("pagination: {{ strategy: next_url, next_url_pointer: {pointer} }}"));
    let server = || scripted(&[r#"{"data":[{"id":0}],"paging":{"nextPage":"/b","previous":"/a"}}"#]);
    for misspelt in ["/paging/next_page", "/pagin/nextPage"] {
        assert_fails(&job(misspelt), &server(), 4, &["E783", "did you mean `/paging/nextPage`"]);
    }
    assert_reads(&job("/paging/following"), &server(), 1);
}

#[test]
fn parameters_may_go_in_the_body() {
    let server = scripted(CURSOR_PAGES);
    let body = r#"body: { q: ["${ODD:-a\"b}", 1.50, "7", true, null], after: first }"#;
    assert_reads(
        &rest_job(&format!("method: POST, {body}, pagination: {{ in: body, {BY_CURSOR} }}")),
        &server,
        3,
    );
    let cursors = [r#""first""#, r#""x y&\u00e9""#, "12345678901234567890.10", r#"[1,"a b"]"#];
    for (request, cursor) in server.requests().iter().zip(cursors) {
        assert_eq!(
            (&*request.method, &*request.target, request.header("content-type")),
            ("POST", "/items", "application/json")
        );
        assert_eq!(request.text(), format!(r#"{{"q":["a\"b",1.50,"7",true,null],"after":{cursor}}}"#));
    }
}

#[test]
fn a_link_is_resolved_and_gains_the_query_that_it_lacks() {
    let server = Server::start(|request| match request.index {
        0 => Answer::redirect(302, "/v2/items"),
        1 => Answer::ok(r#"{"data":[{"id":0}],"next":"more?size=9"}"#)
            .header("Link", "<x>; rel=prev, <more?size=9>; rel=\"next\""),
        _ => Answer::ok(r#"{"data":[{"id":1}],"next":null}"#),
    });
    let query = "query: { size: 1, key: \"${SECRET}\" }";
    assert_reads(
        &rest_job(&format!("{query}, pagination: {{ strategy: next_url, next_url_pointer: /next }}")),
        &server,
        2,
    );
    assert_eq!(
        server.targets(),
        ["/items?size=1&key=s3cr3t", "/v2/items?size=1&key=s3cr3t", "/v2/more?size=9&key=s3cr3t"]
    );
}

#[test]
fn xml_pages_follow_link_headers() {
    let server = Server::start(|request| match request.number("p") {
        None => Answer::ok("<a><b><id>0</id></b></a>")
            .header("Link", "<x>; rel=prev")
            .header("Link", "<?p=2>; rel=next"),
        _ => Answer::ok("<a><b><id>1</id></b><b><id>2</id></b></a>"),
    });
    let transport = "{ kind: rest, url: \"${ORIGIN}\", max_pages: 2, pagination: { strategy: link_header } }";
    assert_reads(
        &job_of(&format!("type: xml, options: {{ record_path: a/b }}, transport: {transport}")),
        &server,
        3,
    );
}

#[test]
fn a_link_that_leaves_or_repeats_is_refused_before_it_is_followed() {
    let other = Server::start(|_| Answer::ok("[]"));
    for (link, requests, words) in [
        (format!("{}/items?key=s3cr3t", other.origin), 1, "another origin"),
        ("/items".to_owned(), 1, "used before"),
        ("?p=2".to_owned(), 2, "used before"),
        ("file:///etc/passwd".to_owned(), 1, "not an HTTP URL"),
    ] {
        let server =
            Server::start(move |_| Answer::ok(records(0..1)).header("Link", &format!("<{link}>; rel=next")));
        assert_fails(&rest_job("pagination: { strategy: link_header }"), &server, 4, &["E783", words]);
        assert_eq!((server.requests().len(), other.requests().len()), (requests, 0));
    }
    let server = Server::start(|_| Answer::ok(r#"{"data":[{"id":0}],"a/b":["s3cr3t"]}"#));
    assert_fails(&rest_job(&format!("pagination: {{ {BY_CURSOR} }}")), &server, 4, &["E783", "token"]);
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn only_records_beyond_the_page_cap_fail_the_run() {
    let job = || rest_job(&format!("max_pages: 2, {BY_FOUR}"));
    assert_reads(&job(), &by_offset(8, 4), 8);
    assert_fails(&job(), &by_offset(9, 4), 4, &["E782", "`max_pages` (2)"]);
    let endless = Server::start(|request| {
        Answer::ok("[]").header("Link", &format!("<?p={}>; rel=next", request.index))
    });
    assert_fails(&rest_job("max_pages: 3, pagination: { strategy: link_header }"), &endless, 4, &["E782"]);
}

#[test]
fn max_records_warns_only_if_more_were_on_offer() {
    for (total, cap, warns) in [(20, 6, true), (20, 8, true), (8, 8, false), (6, 6, false), (5, 6, false)] {
        let job = rest_job(&format!("max_pages: 2, max_records: {cap}, {BY_FOUR}"));
        let outcome = assert_reads(&job, &by_offset(total, 4), cap.min(total));
        assert_eq!(outcome.stderr.contains("W762"), warns, "{total} {cap}: {}", outcome.stderr);
    }
}

#[test]
fn rows_are_numbered_across_pages_at_any_block_size() {
    let job = rest_job("pagination: { strategy: offset, limit: 700 }");
    let step = "  - { type: transform, name: step, input: rows, config: { cxl: \"emit at = $source.row\\nemit file = $source.file\" } }\n";
    job.write("pipeline.yaml", text(&job, "pipeline.yaml").replace("input: rows", "input: step") + step);
    let expected: String = (0..2000).map(|id| format!("{id},{},<source:rows>\n", id + 1)).collect();
    for (threads, block) in [("1", "1000000"), ("4", "100")] {
        let mut command =
            command(&job, &by_offset(2000, 700), &["run", "pipeline.yaml", "--threads", threads]);
        let outcome = searched(&job, command.env("CLINKER_BLOCK_BYTES", block));
        assert_eq!(
            (outcome.exit, text(&job, "out.csv")),
            (Some(0), format!("id,at,file\n{expected}")),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn a_bad_record_or_page_is_reported_with_its_page() {
    let job = || rest_job("pagination: { strategy: page_number }");
    assert_fails(
        &job(),
        &scripted(&["[{\"id\":0}]", "[\n{\"id\":\"x\"}]", "[]"]),
        4,
        &["E126", "page 2, line 2"],
    );
    assert_fails(&job(), &scripted(&["[{\"id\":0}]", "<html>"]), 4, &["<source:rows>, page 2, line 1"]);
}

#[test]
fn no_content_is_an_empty_page() {
    let server =
        Server::start(
            |request| if request.index == 0 { Answer::ok(records(0..2)) } else { Answer::new(204, "") },
        );
    assert_reads(&rest_job("pagination: { strategy: page_number }"), &server, 2);
}

#[test]
fn only_a_run_connects() {
    let (server, job) = (
        by_offset(100, 4),
        rest_job(&format!("auth: {{ scheme: bearer, token: \"${{UNSET}}\" }}, {BY_FOUR}")),
    );
    for args in [&["check", "--data"][..], &["compile", "-o", "plan.bin"], &["run", "--explain"]] {
        let outcome =
            searched(&job, &mut command(&job, &server, &[&[args[0], "pipeline.yaml"], &args[1..]].concat()));
        assert_eq!(outcome.exit, Some(0), "{args:?}: {}", outcome.stderr);
    }
    assert_fails(&job, &server, 1, &["`UNSET` in `auth.token`"]);
    assert_eq!(server.requests().len(), 0);
}
