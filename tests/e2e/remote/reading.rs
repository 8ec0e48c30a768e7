//! Finding and reading objects.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier};

use super::bucket::Bucket;
use super::{Place, at, check_same_bytes_as_on_disk, copying, ends, isolated, padded_rows, rows};
use crate::job::{Job, Outcome};
use crate::web::server::{Answer, Fault};

on_each_store!(
    the_bytes_are_those_of_a_local_run,
    a_large_object_moves_in_ranges_and_parts,
    a_glob_goes_through_every_page,
    an_object_that_is_replaced_stops_the_run,
    what_is_missing_or_refused_is_named,
    parquet_fetches_only_what_it_needs,
    an_object_is_staged_as_a_file_is,
);

fn the_bytes_are_those_of_a_local_run(bucket: &Bucket) {
    check_same_bytes_as_on_disk(bucket, |_| ());
    assert_eq!(bucket.open_uploads(), 0);
}

fn a_large_object_moves_in_ranges_and_parts(bucket: &Bucket) {
    let content = padded_rows(0..4200, 4096);
    bucket.put("in.csv", &content);
    // The lower limit has room for no whole range.
    for limit in ["1G", "8M"] {
        let (job, proxy) = (
            copying(&at("in.csv"), &[&at("out.csv")]),
            bucket.proxy(|request, store| store.forward(request)),
        );
        let args = ["run", "pipeline.yaml", "--memory-limit", limit];
        ends(&Outcome::of(&mut bucket.command_with(&job, &bucket.keys_through(&proxy), &args)), 0, &[]);
        assert!(bucket.get("out.csv").body == content.as_bytes());
        let requests = proxy.requests();
        let reads = requests.iter().filter(|request| request.headers.contains_key("range"));
        assert!(reads.clone().all(|request| request.headers.contains_key("if-match")));
        let mut starts =
            Vec::from_iter(reads.map(|request| request.header("range").split('-').next().unwrap()));
        starts.sort();
        assert_eq!(starts, ["bytes=0", "bytes=16777216", "bytes=8388608"]);
        let mut parts = Vec::from_iter(
            requests.iter().filter(|request| super::bucket::is_part(request)).map(|part| part.body.len()),
        );
        parts.sort();
        assert_eq!(parts, [content.len() - (16 << 20), 8 << 20, 8 << 20]);
    }
}

fn a_glob_goes_through_every_page(bucket: &Bucket) {
    (0..7).for_each(|id| bucket.put(&format!("in/day{id}.csv"), rows(id..id + 1)));
    ["in/other.csv", "in/day8/deeper.csv", "in/day9.csv/"].iter().for_each(|name| bucket.put(name, ""));
    let proxy = bucket.proxy(|request, store| match request.target.split_once('?') {
        Some((_, query)) => {
            let limit = if store.scheme == "az" { "maxresults" } else { "max-keys" };
            store.send("GET", &format!("?{query}&{limit}=2"), b"").into()
        }
        None => store.forward(request),
    });
    let job = copying("glob: \"${ROOT}/in/day*.csv\"", &["path: out.csv"]);
    ends(&bucket.run_with(&job, &bucket.keys_through(&proxy)), 0, &[]);
    assert_eq!(job.files()["out.csv"], rows(0..7).as_bytes());
    let listings = Vec::from_iter(proxy.targets().into_iter().filter(|target| target.contains('?')));
    assert!(
        listings.len() >= 4 && listings.iter().all(|target| target.ends_with("%2Fin%2Fday")),
        "{listings:?}"
    );
    assert!(
        proxy.requests().iter().all(|request| request.method == "GET"),
        "the listing describes each object"
    );
}

fn an_object_that_is_replaced_stops_the_run(bucket: &Bucket) {
    for honours_conditions in [true, false] {
        bucket.put("in.csv", rows(100..900));
        let proxy = bucket.proxy(move |request, store| match request.header("range") {
            range if range.starts_with("bytes=0-") => {
                let answer = store.forward(request).with(Fault::CutShort);
                store.put("in.csv", rows(200..1000));
                answer
            }
            "" => store.forward(request),
            _ if honours_conditions => store.forward(request),
            range => {
                let (whole, first) =
                    (store.get("in.csv"), range[6..].split('-').next().unwrap().parse::<usize>().unwrap());
                let (len, etag) = (whole.body.len(), &whole.headers["etag"]);
                let answer = Answer::new(206, &whole.body[first..])
                    .header("Content-Range", &format!("bytes {first}-{}/{len}", len - 1));
                answer.header("ETag", etag).header("Last-Modified", &whole.headers["last-modified"])
            }
        });
        let job = copying(&at("in.csv"), &[&at("out.csv")]);
        ends(&bucket.run_with(&job, &bucket.keys_through(&proxy)), 4, &["E768", "/in.csv"]);
        assert_eq!(bucket.names(), ["in.csv"]);
    }
}

fn what_is_missing_or_refused_is_named(bucket: &Bucket) {
    bucket.put("folder/in.csv", rows(0..1));
    let reading = |keys: &str| copying(keys, &["path: out.csv"]);
    ends(&bucket.run(&reading(&at("in.csv"))), 1, &["E216", &format!("{}/in.csv", bucket.root())]);
    ends(&bucket.run(&reading(&at("folder"))), 1, &["E216", "is a folder"]);
    ends(&bucket.run(&reading("glob: \"${ROOT}/*.csv\"")), 1, &["E216"]);
    let elsewhere = format!("path: \"{}://absent/in.csv\", metadata_datasource_id: store", bucket.scheme);
    ends(&bucket.run(&reading(&elsewhere)), 4, &["E765", "://absent/in.csv"]);
    let stranger = bucket.keys().replace("${SECRET}", "c3RyYW5nZXI=").replace("etl", "stranger");
    ends(&bucket.run_with(&reading(&at("folder/in.csv")), &stranger), 4, &["E765", "403"]);
    // An output's store is asked before any input is looked for.
    ends(
        &bucket.run_with(&copying("path: absent.csv", &[&at("out.csv")]), &stranger),
        4,
        &["E765", "sink `out0`"],
    );
}

fn parquet_fetches_only_what_it_needs(bucket: &Bucket) {
    let mut random = fastrand::Rng::with_seed(1);
    let lines =
        (0..8000).map(|id| format!("{id},{}\n", String::from_iter((0..200).map(|_| random.alphanumeric()))));
    let job = copying("path: in.csv", &["type: parquet, path: in.parquet, options: { row_group_rows: 500 }"]);
    ends(
        &job.write("in.csv", "id,note\n".to_owned() + &lines.collect::<String>())
            .run(&["run", "pipeline.yaml"]),
        0,
        &[],
    );
    let file = job.files().remove("in.parquet").unwrap();
    bucket.put("in.parquet", &file);

    // The first needs one column of all row groups, and the second all columns of one.
    for (cxl, columns, count) in
        [("emit next = id + 1", "[next]", 8000), ("filter id >= 7900", "[id, note]", 100)]
    {
        let fetched = Arc::new(AtomicUsize::new(0));
        let counter = fetched.clone();
        let proxy = bucket.proxy(move |request, store| {
            let reply = store.exchange(request);
            counter.fetch_add(reply.body.len(), Relaxed);
            reply.into()
        });
        let sink = format!("path: out.csv, include_unmapped: false, mapping: {columns}");
        let query =
            format!("  - {{ type: transform, name: query, input: rows, config: {{ cxl: \"{cxl}\" }} }}\n");
        let text = super::pipeline(&format!("type: parquet, {}", at("in.parquet")), &[&sink])
            .replace("input: rows", "input: query");
        ends(
            &bucket.run_with(job.write("pipeline.yaml", text + &query), &bucket.keys_through(&proxy)),
            0,
            &[],
        );
        assert_eq!(job.files()["out.csv"].split(|&byte| byte == b'\n').count(), count + 2);
        assert!(fetched.load(Relaxed) < file.len() / 10, "{cxl}: {fetched:?} of {} bytes", file.len());
        assert!(proxy.requests().len() <= 20, "{cxl}: {:?}", proxy.targets());
    }
}

#[test]
fn only_a_run_connects() {
    let bucket = Bucket::s3_mock();
    let proxy = bucket.proxy(|request, store| store.forward(request));
    let job = copying(&at("in.csv"), &[&at("out.csv")]);
    let commands: [&[&str]; 4] = [
        &["check", "--data", "pipeline.yaml"],
        &["compile", "pipeline.yaml", "-o", "plan.bin"],
        &["run", "pipeline.yaml", "--explain"],
        &["run", "pipeline.yaml", "--lineage", "lineage.json"],
    ];
    for args in commands {
        ends(&Outcome::of(&mut bucket.command_with(&job, &bucket.keys_through(&proxy), args)), 0, &[]);
    }
    assert_eq!(proxy.targets(), [""; 0]);
    assert!(String::from_utf8_lossy(&job.files()["lineage.json"]).contains("s3://test\""));
}

#[test]
fn init_takes_a_url() {
    let (bucket, job) = (Bucket::s3_mock(), Job::new());
    bucket.put("Daily Orders.csv", "id;paid\n1;2031-03-04\n");
    let environment = [
        ("AWS_ENDPOINT_URL", &*bucket.endpoint),
        ("AWS_ACCESS_KEY_ID", "etl"),
        ("AWS_SECRET_ACCESS_KEY", "s3cr3t"),
    ];
    let run = |args: &[&str]| Outcome::of(isolated(&job, args).envs(environment));
    ends(&run(&["init", &format!("{}/absent.csv", bucket.root())]), 1, &["E216"]);
    ends(&run(&["init", "hdfs://127.0.0.1:1/a.csv"]), 1, &["E760"]);
    ends(&run(&["init", &format!("{}/Daily Orders.csv", bucket.root())]), 0, &[]);
    ends(&run(&["run", "pipeline.yaml"]), 0, &[]);
    assert_eq!(job.files()["daily_orders-out.csv"], b"id,paid\n1,2031-03-04\n");
}

#[test]
fn small_objects_are_fetched_side_by_side() {
    let bucket = Bucket::s3_mock();
    (0..20).for_each(|id| bucket.put(&format!("in/{id:02}.csv"), rows(id..id + 1)));
    // A reader that fetched one at a time would wait here for ever.
    let all = Barrier::new(10);
    let proxy = bucket.proxy(move |request, store| {
        if request.path().contains("/in/1") {
            all.wait();
        }
        store.forward(request)
    });
    let job = copying("glob: \"${ROOT}/in/*\"", &["path: out.csv"]);
    ends(&bucket.run_with(&job, &bucket.keys_through(&proxy)), 0, &[]);
    assert_eq!(job.files()["out.csv"], rows(0..20).as_bytes());
    assert_eq!(proxy.requests().len(), 21, "each is fetched once");
}

#[test]
fn the_flag_input_takes_a_url() {
    let (bucket, job) = (Bucket::s3_mock(), copying(&at("in.csv"), &["path: out.csv"]));
    bucket.put("mended.csv", rows(7..8));
    let run = |name| {
        let input = format!("rows={}/{name}", bucket.root());
        Outcome::of(&mut bucket.command_with(
            &job,
            &bucket.keys(),
            &["run", "pipeline.yaml", "--input", &input],
        ))
    };
    ends(&run("absent.csv"), 1, &["E216"]);
    ends(&run("mended.csv"), 0, &[]);
    assert_eq!(job.files()["out.csv"], rows(7..8).as_bytes());
}

fn an_object_is_staged_as_a_file_is(bucket: &Bucket) {
    bucket.put("in.csv", rows(0..3));
    let job = copying(&at("in.csv"), &["path: out.csv"]);
    let staging = "enabled = true, dir = 'copies', patterns = ['*.csv'], cleanup = 'never'";
    job.folder("copies").write("clinker.toml", format!("storage.staging = {{ {staging} }}"));
    ends(&bucket.run(&job), 0, &[]);
    let files = job.files();
    let copies = files.iter().filter(|(name, _)| name.starts_with("copies/")).map(|(_, bytes)| bytes);
    assert_eq!(Vec::from_iter(copies.chain([&files["out.csv"]])), [rows(0..3).as_bytes(); 2]);
}
