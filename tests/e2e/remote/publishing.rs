//! Publication to object stores, through a proxy that fails, stalls and stages races.

use std::collections::HashSet;
use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use super::bucket::{Bucket, is_part, is_promotion};
use super::mock::error;
use super::{Place, RUN, at, copying, ends, rows};
use crate::job::{Outcome, PATIENCE};
use crate::web::server::{Answer, Fault, Request};

on_each_store!(
    each_request_survives_each_fault,
    a_run_that_gives_up_leaves_nothing,
    two_runs_race_under_each_policy,
    a_failed_promotion_accounts_for_every_file,
    a_signal_aborts_the_uploads,
    a_store_without_conditions_is_checked_and_then_written,
);

/// A way for a proxy to spoil a request.
type Spoil = fn(&Request, &Bucket) -> Answer;

const FAULTS: [(&str, Spoil); 7] = [
    ("a reset", |_, _| Answer::ok("").with(Fault::Reset)),
    ("a lost answer", |request, store| store.forward(request).with(Fault::Reset)),
    ("a body cut short", |request, store| store.forward(request).with(Fault::CutShort)),
    ("a stall in a body", |request, store| store.forward(request).with(Fault::StallInBody)),
    ("a stall", |_, _| Answer::ok("").with(Fault::Stall)),
    ("429", |_, _| error(429, "SlowDown").header("Retry-After", "0")),
    ("503", |_, _| error(503, "SlowDown")),
];

fn each_request_survives_each_fault(store: &Bucket) {
    let survive = |name, spoil: Spoil| {
        let (bucket, seen) = (store.sibling(), Mutex::new(HashSet::new()));
        bucket.put("in.csv", rows(0..500));
        let proxy = bucket.proxy(move |request, store| {
            // A block's id is drawn again for each attempt.
            let kind = (request.method.clone(), request.target.split("blockid").next().unwrap().to_owned());
            let is_first = seen.lock().unwrap().insert(kind);
            if is_first { spoil(request, store) } else { store.forward(request) }
        });
        let job = copying(&at("in.csv"), &[&format!("{}, if_exists: error", at("out.csv"))]);
        ends(&bucket.run_with(&job, &format!("{}, timeout_secs: 1", bucket.keys_through(&proxy))), 0, &[]);
        assert_eq!(
            (bucket.names(), bucket.open_uploads()),
            (["in.csv", "out.csv"].map(String::from).into(), 0),
            "{name}"
        );
        assert_eq!(bucket.text("out.csv"), rows(0..500), "{name}");
    };
    thread::scope(|scope| {
        FAULTS.into_iter().for_each(|(name, spoil)| drop(scope.spawn(move || survive(name, spoil))))
    });
}

fn a_run_that_gives_up_leaves_nothing(store: &Bucket) {
    for (name, spoil) in [FAULTS[1], FAULTS[6]] {
        for spoilt in 0.. {
            let bucket = store.sibling();
            bucket.put("in.csv", rows(0..5));
            let proxy = bucket.proxy(move |request, store| {
                if request.index == spoilt { spoil(request, store) } else { store.forward(request) }
            });
            let job = copying(&at("in.csv"), &[&at("out.csv")]);
            let outcome = bucket.run_with(&job, &format!("{}, retries: 0", bucket.keys_through(&proxy)));
            assert_eq!(bucket.open_uploads(), 0, "{name} at {spoilt}: {}", outcome.stderr);
            let Some(request) = proxy.requests().into_iter().nth(spoilt) else { break };
            if is_promotion(&request) && name == "a lost answer" {
                ends(&outcome, 4, &["perhaps visible", "unpublished partials: none"]);
                assert!(!outcome.stderr.contains("E767") && bucket.text("out.csv") == rows(0..5));
            } else {
                ends(&outcome, 4, &["E767"]);
                assert_eq!(bucket.names(), ["in.csv"], "{name} at {spoilt}");
            }
        }
    }
}

/// Both runs have sent everything when the first is let through to take the name, and then the second.
fn two_runs_race_under_each_policy(store: &Bucket) {
    for policy in ["overwrite", "error", "unique_suffix"] {
        let (bucket, both) = (store.sibling(), Arc::new(Barrier::new(2)));
        let start = |number: usize| {
            let ((go, wait), both) = (channel::<()>(), both.clone());
            let wait = Mutex::new(Some(wait));
            let proxy = bucket.proxy(move |request, store| {
                if is_promotion(request)
                    && let Some(wait) = wait.lock().unwrap().take()
                {
                    both.wait();
                    wait.recv().ok();
                }
                store.forward(request)
            });
            let sinks = [
                "path: local.csv",
                &at(&format!("own{number}.csv")),
                &format!("{}, if_exists: {policy}", at("out.csv")),
            ];
            let job = copying("path: in.csv", &sinks);
            let mut command =
                bucket.command_with(job.write("in.csv", rows(0..number)), &bucket.keys_through(&proxy), RUN);
            (command.spawn().unwrap(), go, job, proxy)
        };
        let [first, second] = [start(1), start(2)].map(|(child, go, job, _proxy)| {
            drop(go);
            (Outcome::wait(child), job)
        });
        ends(&first.0, 0, &[]);
        if policy == "overwrite" {
            ends(&second.0, 0, &[]);
            assert_eq!(bucket.text("out.csv"), rows(0..2));
        } else {
            ends(&second.0, 1, &["already exists", "nothing was published"]);
            assert_eq!(
                (bucket.names(), bucket.text("out.csv")),
                (["out.csv", "own1.csv"].map(String::from).into(), rows(0..1))
            );
            assert!(
                !second.1.files().keys().any(|name| name.contains("local.csv") || name.starts_with("tmp/"))
            );
            let again = bucket.run(&second.1);
            ends(&again, i32::from(policy == "error"), &[]);
            assert_eq!(bucket.names().contains(&"out-1.csv".to_owned()), policy == "unique_suffix");
        }
        assert_eq!(bucket.open_uploads(), 0);
    }
}

fn a_failed_promotion_accounts_for_every_file(bucket: &Bucket) {
    let proxy =
        bucket.proxy(|request, store| match is_promotion(request) && request.target.contains("second") {
            true => error(403, "AccessDenied"),
            false => store.forward(request),
        });
    let job = copying("path: in.csv", &[&at("first.csv"), &at("second.csv"), &at("third.csv")]);
    let outcome = bucket.run_with(&job, &bucket.keys_through(&proxy));
    let root = bucket.root();
    let visible = format!("visible and synchronized:\n    {root}/first.csv\n");
    ends(
        &outcome,
        4,
        &[
            "AccessDenied",
            &visible,
            &format!(".upload (for {root}/second.csv)"),
            &format!(".upload (for {root}/third.csv)"),
        ],
    );
    assert_eq!((bucket.names(), bucket.open_uploads()), (vec!["first.csv".to_owned()], 0));
    let kept =
        job.files().into_iter().filter(|(name, _)| name.starts_with("tmp/") && outcome.stderr.contains(name));
    assert_eq!(Vec::from_iter(kept.map(|(_, bytes)| bytes)), [rows(0..3).as_bytes(); 2]);
}

fn a_signal_aborts_the_uploads(bucket: &Bucket) {
    let (reached, is_reached) = channel();
    let proxy = bucket.proxy(move |request, store| match is_part(request) {
        true => {
            reached.send(()).map_or(Answer::ok(""), |()| error(503, "SlowDown").header("Retry-After", "200"))
        }
        false => store.forward(request),
    });
    let job = copying("path: in.csv", &[&at("out.csv")]);
    let child = bucket.command_with(&job, &bucket.keys_through(&proxy), RUN).spawn().unwrap();
    is_reached.recv_timeout(PATIENCE).unwrap();
    assert_eq!(bucket.open_uploads(), usize::from(bucket.scheme != "az"));
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM)
        .unwrap();
    ends(&Outcome::wait(child), 130, &[]);
    assert_eq!((bucket.names().len(), bucket.open_uploads()), (0, 0));
    assert!(!job.files().keys().any(|name| name.starts_with("tmp/")));
}

fn a_store_without_conditions_is_checked_and_then_written(bucket: &Bucket) {
    let proxy = bucket.proxy(|request, store| {
        let is_conditional = ["if-none-match", "x-goog-if-generation-match"]
            .iter()
            .any(|name| request.headers.contains_key(*name));
        if is_conditional { error(501, "NotImplemented") } else { store.forward(request) }
    });
    let job = copying("path: in.csv", &[&format!("{}, if_exists: error, write_meta: true", at("out.csv"))]);
    ends(&bucket.run_with(&job, &bucket.keys_through(&proxy)), 0, &["W761"]);
    let sidecar: serde_json::Value = serde_json::from_str(&bucket.text("out.csv.meta.json")).unwrap();
    assert_eq!(sidecar["resolved_path"], format!("{}/out.csv", bucket.root()));
    let headers = bucket.get("out.csv").headers;
    assert_eq!(
        sidecar["execution_id"],
        *headers.iter().find(|(name, _)| name.ends_with("-meta-clinkerrun")).unwrap().1
    );
    assert_eq!(bucket.names().len(), 2);
}

#[test]
fn an_upload_that_cannot_be_aborted_is_reported() {
    let bucket = Bucket::s3_mock();
    let refuses = |request: &Request| is_part(request) || request.method == "DELETE";
    let proxy =
        bucket.proxy(
            move |request, store| {
                if refuses(request) { error(403, "AccessDenied") } else { store.forward(request) }
            },
        );
    ends(
        &bucket.run_with(&copying("path: in.csv", &[&at("out.csv")]), &bucket.keys_through(&proxy)),
        4,
        &["E765", "E771"],
    );
}

#[test]
fn outputs_are_one_file_only_at_one_endpoint() {
    let (bucket, other) = (Bucket::s3_mock(), Bucket::s3_mock());
    let through = |endpoint: &str| {
        format!("{}, write_meta: true, connection: {{ endpoint: \"{endpoint}/\" }}", at("out.csv"))
    };
    let outcome = bucket.run(&copying("path: in.csv", &[&at("out.csv"), &through(&bucket.endpoint)]));
    ends(&outcome, 1, &["E322", &format!("`{}/out.csv`", bucket.root())]);

    let job = copying("path: in.csv", &[&at("out.csv"), &through(&other.endpoint)]);
    let outcome = bucket.run(&job);
    ends(&outcome, 0, &[]);
    let key = bucket.root().replace("s3://test", "");
    assert_eq!(
        [&bucket, &other].map(|store| store.send("GET", &format!("{key}/out.csv"), b"").body),
        [rows(0..3).as_bytes(); 2]
    );
    let sidecar = other.send("GET", &format!("{key}/out.csv.meta.json"), b"").body;
    assert!(
        job.files().into_values().chain([sidecar, outcome.stderr.into()]).all(|text| !text.contains(&b'@'))
    );
}

#[test]
fn an_output_may_not_be_what_a_glob_finds() {
    let bucket = Bucket::s3_mock();
    ["in.csv", "out.csv"].iter().for_each(|name| bucket.put(name, rows(0..1)));
    let source = "glob: \"${ROOT}/*.csv\", connection: { retries: 1 }";
    ends(&bucket.run(&copying(source, &[&at("out.csv")])), 1, &["E530"]);
    bucket.put("day-2031-03-04T05-06-07Z.csv", rows(0..1));
    ends(&bucket.run(&copying(source, &[&at("day-{timestamp}.csv")])), 1, &["E530"]);
}

#[test]
fn a_fan_out_path_drops_the_scheme() {
    let bucket = Bucket::gcs_mock();
    bucket.put("in.csv", rows(0..1));
    ends(&bucket.run(&copying(&at("in.csv"), &[&at("copy/{source_path}")])), 0, &[]);
    assert_eq!(bucket.names()[0], format!("copy/{}/in.csv", &bucket.root()["gs://".len()..]));
    let job = copying(&at("in.csv"), &["path: \"gs://{source_path}.bak\", metadata_datasource_id: store"]);
    ends(&bucket.run(&job), 0, &[]);
    assert_eq!(bucket.text("in.csv.bak"), rows(0..1));
}

#[test]
fn a_stale_segment_does_not_stay_unnoticed() {
    let (bucket, job) = (
        Bucket::s3_mock(),
        copying("path: in.csv", &[&format!("{}, split: {{ max_records: 9 }}", at("out.csv"))]),
    );
    bucket.put("out_0002.csv", "old");
    // A run that may only write is not stopped.
    for (status, exit, names) in [(503, 4, 1), (403, 0, 2)] {
        let proxy = bucket.proxy(move |request, store| {
            if request.method == "HEAD" { Answer::new(status, "") } else { store.forward(request) }
        });
        ends(&bucket.run_with(&job, &format!("{}, retries: 0", bucket.keys_through(&proxy))), exit, &[]);
        assert_eq!(bucket.names().len(), names);
    }
}
