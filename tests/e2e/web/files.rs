//! Files that an `http://` or `https://` URL names.

use std::sync::Arc;

use super::server::{Answer, Fault, Identity, Request, Server};
use super::{assert_fails, assert_reads, command, job_of, records, searched, text};
use crate::job::Job;

/// What a server offers besides the bytes of a file.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Ranges,
    /// It refuses `HEAD`, as the server of a signed URL does.
    RangesWithoutHead,
    WeakEtag,
    /// A time of the last change, and no ranges.
    Dated,
    Bare,
}

const KINDS: [Kind; 5] = [Kind::Ranges, Kind::RangesWithoutHead, Kind::WeakEtag, Kind::Dated, Kind::Bare];

/// Enough rows of [`csv`] for three ranges of 8 MiB.
const MANY_ROWS: usize = 17_000;

fn csv(rows: usize, filler: &str) -> Arc<[u8]> {
    let filler = filler.repeat(1000);
    let rows: String = (0..rows).map(|id| format!("{id},{filler}\n")).collect();
    format!("id,filler\n{rows}").into_bytes().into()
}

/// Answers `request` with the version `version` of a file.
fn serve(kind: Kind, request: &Request, content: &[u8], version: u8) -> Answer {
    let has_ranges = matches!(kind, Kind::Ranges | Kind::RangesWithoutHead | Kind::WeakEtag);
    let etag = format!("{}\"v{version}\"", if kind == Kind::WeakEtag { "W/" } else { "" });
    let range = request.header("range").strip_prefix("bytes=").and_then(|range| range.split_once('-'));
    let answer = match (&*request.method, range) {
        ("HEAD", _) if kind == Kind::RangesWithoutHead => return Answer::new(403, ""),
        ("HEAD", _) => Answer::ok("").header("Content-Length", &content.len().to_string()),
        _ if !["", &etag].contains(&request.header("if-match")) => return Answer::new(412, ""),
        (_, Some(_)) if has_ranges && content.is_empty() => return Answer::new(416, ""),
        (_, Some((first, last))) if has_ranges => {
            let part = &content[first.parse().unwrap()..=last.parse().unwrap()];
            Answer::new(206, part).header("Content-Range", &format!("bytes {first}-{last}/{}", content.len()))
        }
        _ => Answer::ok(content),
    };
    match kind {
        _ if has_ranges => answer.header("ETag", &etag).header("Accept-Ranges", "bytes"),
        Kind::Dated => answer.header("Last-Modified", "Sun, 06 Nov 1994 08:49:37 GMT"),
        _ => answer,
    }
}

fn server_of(kind: Kind, content: Arc<[u8]>) -> Server {
    Server::start(move |request| serve(kind, request, &content, 1))
}

fn csv_job(connection: &str) -> Job {
    job_of(&format!(
        "type: csv, path: \"${{ORIGIN}}/in%20box/a.csv?sig=${{SECRET}}\", connection: {{ {connection} }}"
    ))
}

fn gets(server: &Server) -> Vec<Request> {
    server.requests().into_iter().filter(|request| request.method == "GET").collect()
}

#[test]
fn a_file_with_a_strong_etag_is_read_in_ranges_of_that_version() {
    let content = csv(MANY_ROWS, "a");
    let (server, job) = (server_of(Kind::Ranges, content.clone()), csv_job("retries: 0"));
    assert_reads(&job, &server, MANY_ROWS);
    let mut ranges: Vec<_> = gets(&server).iter().map(|request| request.header("range").to_owned()).collect();
    ranges.sort();
    let last = format!("bytes=16777216-{}", content.len() - 1);
    assert_eq!(ranges, ["bytes=0-8388607", &last, "bytes=8388608-16777215"]);
    assert!(
        gets(&server)
            .iter()
            .all(|get| get.header("if-match") == "\"v1\"" && get.target == "/in%20box/a.csv?sig=s3cr3t")
    );
    assert!(
        text(&job, "events.ndjson")
            .contains(&format!(r#""namespace":"{}","name":"/in%20box/a.csv""#, server.origin))
    );
}

#[test]
fn any_other_file_is_read_in_one_request() {
    for kind in [Kind::WeakEtag, Kind::Dated, Kind::Bare] {
        let server = server_of(kind, csv(2000, "a"));
        assert_reads(&csv_job("retries: 0"), &server, 2000);
        assert_eq!(gets(&server).len(), 1, "{kind:?}");
    }
}

#[test]
fn formats_that_seek_or_read_twice_work_on_any_server() {
    let maker = job_of("type: json, path: in.json");
    maker.write("in.json", records(0..3000));
    let made = |format: &str, name: &str| -> Arc<[u8]> {
        let pipeline = text(&job_of("type: json, path: in.json"), "pipeline.yaml");
        maker.write(
            "pipeline.yaml",
            pipeline.replace("csv, path: out.csv", &format!("{format}, path: {name}")),
        );
        assert_eq!(maker.run(&["run", "pipeline.yaml"]).exit, Some(0));
        maker.files().remove(name).unwrap().into()
    };
    let sectioned = format!(r#"{{"data":{},"end":{{"n":1}}}}"#, records(0..3000)).into_bytes().into();
    let envelope = "options: { record_path: data }, envelope: { sections: { end: { extract: { json_pointer: /end }, fields: { n: int } } } }";
    let step =
        "  - { type: transform, name: step, input: rows, config: { cxl: \"filter $doc.end.n == 1\" } }\n";
    for (keys, content) in [
        ("parquet".to_owned(), made("parquet", "a.parquet")),
        ("csv".to_owned(), made("csv", "a.csv.gz")),
        (format!("json, {envelope}"), sectioned),
    ] {
        for kind in KINDS {
            let job = job_of(&format!("type: {keys}, path: \"${{ORIGIN}}/a\""));
            if keys.contains("envelope") {
                job.write(
                    "pipeline.yaml",
                    text(&job, "pipeline.yaml").replace("input: rows", "input: step") + step,
                );
            }
            assert_reads(&job, &server_of(kind, content.clone()), 3000);
        }
    }
}

#[test]
fn an_empty_file_has_no_records() {
    for kind in KINDS {
        assert_reads(&csv_job("retries: 0"), &server_of(kind, Arc::default()), 0);
    }
}

#[test]
fn faults_lose_and_repeat_nothing() {
    for kind in KINDS {
        let content = csv(1500, "a");
        let server = Server::start(move |request| match request.index {
            0 => Answer::new(503, ""),
            2 => serve(kind, request, &content, 1).with(Fault::CutShort),
            3 => serve(kind, request, &content, 1).with(Fault::Reset),
            4 => serve(kind, request, &content, 1).with(Fault::StallInBody),
            _ => serve(kind, request, &content, 1),
        });
        assert_reads(&csv_job("timeout_secs: 1"), &server, 1500);
    }
    let content = csv(10, "a");
    let broken = Server::start(move |request| {
        serve(Kind::Dated, request, &content, 1).with((request.index > 0).then_some(Fault::CutShort))
    });
    assert_fails(&csv_job("retries: 1"), &broken, 4, &["E767", "cut short"]);
    assert_eq!(gets(&broken).len(), 2);
}

#[test]
fn a_file_that_is_replaced_while_it_is_read_fails_the_run() {
    for (kind, ignores_conditions) in
        [(Kind::Ranges, false), (Kind::Ranges, true), (Kind::WeakEtag, false), (Kind::Dated, false)]
    {
        // The two have one size, and one time of their last change.
        let (old, new) = (csv(1500, "a"), csv(1500, "b"));
        let server = Server::start(move |request| {
            let mut request = request.clone();
            request.headers.retain(|name, _| !ignores_conditions || name != "if-match");
            match request.index {
                0 => serve(kind, &request, &old, 1),
                1 => serve(kind, &request, &old, 1).with(Fault::CutShort),
                _ => serve(kind, &request, &new, 2),
            }
        });
        assert_fails(&csv_job("retries: 3"), &server, 4, &["E768", "a.csv"]);
    }
}

#[test]
fn a_server_that_announces_ranges_and_ignores_them_still_gives_the_right_bytes() {
    let content = csv(MANY_ROWS, "a");
    let server = Server::start(move |request| {
        let mut request = request.clone();
        request.headers.remove("range");
        serve(Kind::Ranges, &request, &content, 1)
    });
    assert_reads(&csv_job("retries: 0"), &server, MANY_ROWS);
}

#[test]
fn each_refusal_has_its_code() {
    for (status, exit, code) in [
        (404, 1, "E216"),
        (410, 1, "E216"),
        (401, 4, "E765"),
        (403, 4, "E765"),
        (400, 4, "E781"),
        (503, 4, "E767"),
    ] {
        let server = Server::start(move |_| Answer::new(status, ""));
        assert_fails(&csv_job("retries: 1"), &server, exit, &[code, "/in%20box/a.csv"]);
    }
}

#[test]
fn credentials_go_to_a_verified_origin_and_no_other() {
    let (identity, content) = (Identity::signed("127.0.0.1"), csv(3, "a"));
    let mirror = Server::start_tls(&identity, move |request| serve(Kind::Ranges, request, &content, 1));
    let location = format!("{}/mirrored", mirror.origin);
    let server = Server::start_tls(&identity, move |_| Answer::redirect(302, &location));
    let login = "auth: { scheme: bearer, token: \"${SECRET}\" }, headers: { X-Key: \"${SECRET}\" }";
    assert_fails(&csv_job(login), &server, 4, &["E766"]);
    assert_eq!(server.requests().len(), 0);

    let own = csv_job(&format!("{login}, ca_file: root.pem"));
    let supplied = job_of("type: csv, path: \"${ORIGIN}/a.csv\", metadata_datasource_id: site");
    supplied.write("datasources.yaml", format!("datasources: {{ site: {{ {login}, ca_file: root.pem }} }}"));
    for job in [own, supplied] {
        assert_reads(job.write("root.pem", &identity.root), &server, 3);
    }
    assert!(
        server.requests().iter().all(|request| (request.header("authorization"), request.header("x-key"))
            == ("Bearer s3cr3t", "s3cr3t"))
    );
    assert!(!format!("{:?}", mirror.requests()).contains("s3cr3t"));
}

#[test]
fn source_file_shows_neither_user_nor_query() {
    let server = server_of(Kind::Dated, csv(1, "a"));
    let url = server.origin.replace("//", "//${SECRET}@");
    let job = job_of(&format!("type: csv, paths: [\"{url}/a.csv?sig=${{SECRET}}\", \"{url}/b.csv\"]"));
    let step =
        "  - { type: transform, name: step, input: rows, config: { cxl: emit file = $source.file } }\n";
    job.write("pipeline.yaml", text(&job, "pipeline.yaml").replace("input: rows", "input: step") + step);
    assert_eq!(
        searched(&job, &mut command(&job, &server, &["check", "--data", "pipeline.yaml"])).exit,
        Some(0)
    );
    assert_eq!(server.requests().len(), 0);
    assert_eq!(super::run(&job, &server).exit, Some(0));
    assert_eq!(text(&job, "out.csv"), format!("id,file\n0,{0}/a.csv\n0,{0}/b.csv\n", server.origin));
}

#[test]
fn init_leaves_the_signature_of_a_url_to_the_environment() {
    let (job, server) = (Job::new(), server_of(Kind::Dated, csv(2, "a")));
    let url = format!("{}/a.csv?v=1&sig={}", server.origin, super::SECRET);
    let outcome = searched(&job, &mut command(&job, &server, &["init", &url]));
    assert!(outcome.stdout.contains("URL_SIG=... clinker run"), "{}{}", outcome.stdout, outcome.stderr);
    assert!(text(&job, "pipeline.yaml").contains("a.csv?v=1&sig=${URL_SIG}"));
    let outcome = searched(&job, command(&job, &server, &["run", "pipeline.yaml"]).env("URL_SIG", "other"));
    assert_eq!(outcome.exit, Some(0));
    assert_eq!(server.targets().last().unwrap(), "/a.csv?v=1&sig=other");
}

#[test]
fn a_staged_copy_stands_only_for_the_query_that_gave_it() {
    let server = Server::start(|request| {
        let id = request.target.split_once("day=").unwrap().1;
        serve(Kind::Dated, request, format!("id\n{id}\n").as_bytes(), 1)
    });
    let job = Job::new();
    let staging =
        "enabled = true, dir = 'copies', patterns = ['*.csv'], on_existing = 'reuse', cleanup = 'never'";
    job.folder("copies").write("clinker.toml", format!("storage.staging = {{ {staging} }}"));
    for day in [1, 2] {
        let source = format!("type: csv, path: \"${{ORIGIN}}/a.csv?day={day}\"");
        job.write("pipeline.yaml", text(&job_of(&source), "pipeline.yaml"));
        let outcome = searched(&job, &mut command(&job, &server, &["run", "pipeline.yaml"]));
        assert_eq!((outcome.exit, text(&job, "out.csv")), (Some(0), format!("id\n{day}\n")));
    }
    assert_eq!(job.files().keys().filter(|name| name.starts_with("copies/")).count(), 2);
}
