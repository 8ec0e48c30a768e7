//! Incremental loads whose inputs, outputs and state are all remote.

use std::fs::File;
use std::sync::Mutex;
use std::sync::mpsc::channel;
use std::time::{Duration, SystemTime};

use chrono::{TimeDelta, Utc};

use super::bucket::{Bucket, is_part, is_promotion};
use super::mock::{error, http_date};
use super::sftp::Folder;
use super::{Place, RUN, at, ends, pipeline, rows};
use crate::job::{Job, Outcome, PATIENCE};

on_each_store!(
    each_file_is_loaded_once,
    a_lock_is_taken_over_after_a_minute,
    a_run_that_loses_its_lock_stops,
    a_retry_replaces_a_dead_attempt
);

fn loading() -> Job {
    let text = pipeline("glob: \"${ROOT}/in-*.csv\", incremental: true", &[&at("out-{increment}.csv")]);
    let state = "state: { name: load, dir: \"${ROOT}/a/state/\", metadata_datasource_id: store }";
    let job = Job::new();
    job.write("pipeline.yaml", text.replace("name: copy", &format!("name: copy, {state}")));
    job
}

/// Each run is on a new machine.
fn each_file_is_loaded_once(place: &impl Place) {
    place.put("in-1.csv", rows(0..2));
    ends(&place.run(&loading()), 0, &[]);
    ends(&place.run(&loading()), 0, &["nothing new"]);
    place.put("in-2.csv", rows(2..4));
    ends(&place.run(&loading()), 0, &[]);
    assert_eq!(
        place.names(),
        ["a/state/load.state", "in-1.csv", "in-2.csv", "out-000001.csv", "out-000002.csv"]
    );
    assert_eq!([place.text("out-000001.csv"), place.text("out-000002.csv")], [rows(0..2), rows(2..4)]);

    let shown =
        Outcome::of(&mut place.command_with(&loading(), &place.keys(), &["state", "show", "pipeline.yaml"]));
    assert!(
        shown.stdout.contains(&format!("\"{}/in-2.csv\"", place.root().replace("etl@", ""))),
        "{}{}",
        shown.stdout,
        shown.stderr
    );
    // The same bytes again are no change, and others of the same size within the same second are.
    place.put("in-2.csv", rows(2..4));
    ends(&place.run(&loading()), 0, &["nothing new"]);
    place.put("in-2.csv", rows(4..6));
    ends(&place.run(&loading()), 1, &["E405"]);
    ends(
        &Outcome::of(&mut place.command_with(
            &loading(),
            &place.keys(),
            &["state", "reset", "pipeline.yaml"],
        )),
        0,
        &[],
    );
    ends(&place.run(&loading()), 0, &[]);
    assert_eq!(place.text("out-000003.csv").lines().count(), 5);
}

fn a_lock_is_taken_over_after_a_minute(bucket: &Bucket) {
    bucket.put("in-1.csv", rows(0..2));
    bucket.put("a/state/load.lock", "another run");
    for (seconds, exit) in [(50, 4), (61, 0)] {
        let proxy = bucket.proxy(move |request, store| {
            let mut reply = store.exchange(request);
            let written = reply
                .headers
                .get("last-modified")
                .map(|time| chrono::DateTime::parse_from_rfc2822(time).unwrap().to_utc());
            reply.headers.insert(
                "date".to_owned(),
                http_date(written.unwrap_or_else(Utc::now) + TimeDelta::seconds(seconds)),
            );
            reply.into()
        });
        ends(
            &bucket.run_with(&loading(), &bucket.keys_through(&proxy)),
            exit,
            if exit == 4 { &["E407"] } else { &[] },
        );
    }
    assert_eq!(bucket.names(), ["a/state/load.state", "in-1.csv", "out-000001.csv"]);
}

fn a_run_that_loses_its_lock_stops(bucket: &Bucket) {
    bucket.put("in-1.csv", rows(0..2));
    let ((reached, is_reached), (go, wait)) = (channel(), channel::<()>());
    let wait = Mutex::new(wait);
    let proxy = bucket.proxy(move |request, store| {
        if is_part(request) && reached.send(()).is_ok() {
            wait.lock().unwrap().recv().ok();
        }
        store.forward(request)
    });
    let job = loading();
    let first = bucket.command_with(&job, &bucket.keys_through(&proxy), RUN).spawn().unwrap();
    is_reached.recv_timeout(PATIENCE).unwrap();
    ends(&bucket.run(&loading()), 4, &["E407"]);
    bucket.put("a/state/load.lock", "another run");
    drop(go);
    ends(&Outcome::wait(first), 4, &["E407", "taken over"]);
    assert_eq!(
        (bucket.names(), bucket.open_uploads()),
        (["a/state/load.lock", "in-1.csv"].map(String::from).into(), 0)
    );
    assert_eq!(bucket.text("a/state/load.lock"), "another run");

    // Its lock is its own, but something has written the state all the same.
    let other = bucket.sibling();
    other.put("in-1.csv", rows(0..2));
    let proxy = other.proxy(|request, store| {
        if is_promotion(request) {
            store.put("a/state/load.state", "another state");
        }
        store.forward(request)
    });
    ends(&other.run_with(&loading(), &other.keys_through(&proxy)), 4, &["E407", "changed the state"]);
    assert_eq!(other.text("a/state/load.state"), "another state");
}

fn a_retry_replaces_a_dead_attempt(bucket: &Bucket) {
    bucket.put("in-1.csv", rows(0..2));
    let proxy = bucket.proxy(|request, store| {
        match request.method == "PUT" && request.path().ends_with("load.state") {
            true => error(403, "AccessDenied"),
            false => store.forward(request),
        }
    });
    ends(
        &bucket.run_with(&loading(), &bucket.keys_through(&proxy)),
        4,
        &["E765", "already committed: 1 file"],
    );
    bucket.put("in-2.csv", rows(2..4));
    ends(&bucket.run(&loading()), 0, &[]);
    assert_eq!(bucket.names(), ["a/state/load.state", "in-1.csv", "in-2.csv", "out-000001.csv"]);
    assert_eq!(bucket.text("out-000001.csv"), rows(0..4));

    // With the state lost, its outputs are history.
    bucket.send(
        "DELETE",
        &format!("{}/a/state/load.state", bucket.root().split_once("test").unwrap().1),
        b"",
    );
    ends(&bucket.run(&loading()), 1, &["E409"]);
}

fn check_sftp(folder: &Folder) {
    each_file_is_loaded_once(folder);
    folder.put("a/state/load.lock", "another run");
    let lock = File::open(folder.path("a/state/load.lock")).unwrap();
    lock.set_modified(SystemTime::now() - Duration::from_secs(5)).unwrap();
    ends(&folder.run(&loading()), 4, &["E407"]);
    lock.set_modified(SystemTime::now() - Duration::from_secs(62)).unwrap();
    ends(&folder.run(&loading()), 0, &["nothing new"]);
    assert!(!folder.names().iter().any(|name| name.contains("lock")));
}

#[test]
fn a_state_lives_on_the_sftp_mock() {
    check_sftp(&Folder::on_mock());
}

#[test]
#[ignore = "needs .ci/with-stores"]
fn a_state_lives_on_openssh() {
    check_sftp(&Folder::on_openssh());
}
