//! A REST source and a server that fails: the right records, or a clear error and no output.

use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use super::server::{Answer, Fault, Server};
use super::{assert_fails, assert_reads, command, records, rest_job};
use crate::job::{Outcome, PATIENCE};

#[test]
fn a_retry_repeats_no_record() {
    let faults = [Fault::Reset, Fault::CutShort, Fault::Stall, Fault::StallInBody];
    let statuses = [408, 429, 500, 502, 503, 504];
    // Each page fails at first, in a way of its own.
    let server = Server::start(move |request| {
        let page = request.number("page").unwrap() - 1;
        let whole = Answer::ok(records(page * 50..(page * 50 + 50).min(500)));
        match (request.index % 2, faults.get(page)) {
            (0, Some(&fault)) => whole.with(fault),
            (0, None) if page < 10 => Answer::new(statuses[page - faults.len()], ""),
            _ => whole,
        }
    });
    assert_reads(
        &rest_job("method: POST, timeout_secs: 2, pagination: { strategy: page_number }"),
        &server,
        500,
    );
}

#[test]
fn the_retries_run_out() {
    for (answer, words) in [
        ((|| Answer::new(503, "")) as fn() -> Answer, "503 Service Unavailable"),
        (|| Answer::ok(records(0..9)).with(Fault::CutShort), "cut short"),
        (|| Answer::ok("").with(Fault::Reset), "the connection broke"),
    ] {
        let server = Server::start(move |_| answer());
        assert_fails(&rest_job("retries: 2"), &server, 4, &["E767", "source `rows`", "3 attempts", words]);
        assert_eq!(server.requests().len(), 3);
    }
    let silent = Server::start(|_| Answer::ok("").with(Fault::Stall));
    assert_fails(
        &rest_job("retries: 0, timeout_secs: 0.2"),
        &silent,
        4,
        &["E767", "did not answer within 200ms"],
    );
}

#[test]
fn other_statuses_and_huge_pages_are_not_retried() {
    for (status, words) in
        [(400, "400"), (401, "credentials"), (404, "404"), (501, "501"), (304, "304"), (200, "64 MiB")]
    {
        let server = Server::start(move |_| Answer::new(status, "").header("Content-Length", "67108865"));
        assert_fails(&rest_job(""), &server, 4, &["E781", words]);
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn a_slow_body_that_makes_progress_is_waited_for() {
    let server = Server::start(|_| Answer::ok(records(0..6)).with(Fault::Trickle(Duration::from_millis(50))));
    assert_reads(&rest_job("retries: 0, timeout_secs: 2"), &server, 6);
}

#[test]
fn retry_after_is_the_least_pause_up_to_a_limit() {
    let refused = Mutex::new(None::<Instant>);
    let server = Server::start(move |_| {
        match refused.lock().unwrap().get_or_insert_with(Instant::now).elapsed().as_secs() {
            0 => Answer::new(429, "").header("Retry-After", "1"),
            _ => Answer::ok(records(0..1)),
        }
    });
    assert_reads(&rest_job("retries: 1"), &server, 1);
    let closed = Server::start(|_| Answer::new(503, "").header("Retry-After", "61"));
    assert_fails(&rest_job("max_wait_secs: 60"), &closed, 4, &["E767", "61 s", "max_wait_secs"]);
    assert_eq!(closed.requests().len(), 1);
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_pause_or_a_stall() {
    for fault in [None, Some(Fault::Stall)] {
        let (sender, asked) = mpsc::channel();
        let server = Server::start(move |_| {
            sender.send(()).unwrap();
            Answer::new(429, "").header("Retry-After", "290").with(fault)
        });
        let job = rest_job("timeout_secs: 290");
        let child = command(&job, &server, &["run", "pipeline.yaml"]).spawn().unwrap();
        asked.recv_timeout(PATIENCE).unwrap();
        assert!(std::process::Command::new("kill").arg(child.id().to_string()).status().unwrap().success());
        assert_eq!(Outcome::wait(child).exit, Some(130));
        assert_eq!(Vec::from_iter(job.files().into_keys()), ["pipeline.yaml"]);
    }
}
