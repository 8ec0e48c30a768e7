//! Random pipelines over wide, skewed and expanding data keep their heap within the limit.
//!
//! Each runs through the library, in a copy of this process that does nothing else and whose allocator counts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use clinker::{CompileOptions, RunOptions};
use fastrand::Rng;

use super::{job, node, sink, source};
use crate::job::{Job, check_all};

const LIMIT: usize = 8 << 20;
/// Of the 16 MiB that a process may take beyond the limit and a quarter, the rest is for its code and its stacks.
const BOUND: usize = LIMIT + LIMIT / 4 + (10 << 20);
const ROWS: usize = 1200;
/// Set in the copy of the process, whose working directory has the job.
const IS_COPY: &str = "CLINKER_TEST_COUNTS_MEMORY";

static USED: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: both calls go to the system's allocator as they are.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(USED.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, place: *mut u8, layout: Layout) {
        USED.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(place, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The kind and the keys of nodes that take `id`, `part` and `text`, and give the same. These make the 50 KB of input
/// about 30 MB.
const WIDENING: [(&str, &str); 9] = [
    ("transform", "cxl: emit text = text.repeat(800)"),
    ("transform", r#"cxl: 'emit each n in "ab".repeat(12).split("") { emit text = text.repeat(30) + n }'"#),
    ("transform", "analytic_window: { group_by: [part] }, cxl: 'emit text = $window.max(text.repeat(800))'"),
    (
        "transform",
        "analytic_window: { group_by: [part] }, cxl: 'emit text = $window.collect(text).join(\"\")'",
    ),
    ("aggregate", "group_by: [id, part], cxl: emit text = min(text).repeat(800)"),
    ("aggregate", "group_by: [id, part], cxl: emit text = min(text.repeat(800))"),
    ("combine", "where: l.part == r.part, cxl: 'emit id = l.id emit part = l.part emit text = r.text'"),
    (
        "combine",
        "where: l.part == r.part, cxl: 'emit id = l.id emit part = l.part emit text = l.text.repeat(800)'",
    ),
    (
        "reshape",
        "partition_by: [part], rules: [{ name: r, when: 'true', mutate: { set: { text: text.repeat(800) } } }]",
    ),
];

/// These keep their input about as large as it is.
const KEEPING: [(&str, &str); 10] = [
    ("transform", "cxl: 'emit text = text.upper()'"),
    ("transform", "cxl: 'distinct by id, text'"),
    ("transform", "cxl: 'emit id = id / (id % 3) * (id % 3)'"),
    (
        "transform",
        "analytic_window: { group_by: [part], sort_by: [{ field: id }] }, cxl: 'emit text = $window.lag(1).text ?? text'",
    ),
    ("sort", "order_by: [part, { field: id, order: desc }]"),
    ("sort", "order_by: [text], limit: 1000"),
    ("aggregate", "group_by: [id, part], cxl: emit text = max(text)"),
    ("unpivot", "columns: [text], name_to: name, value_to: text"),
    (
        "cull",
        "partition_by: [part], removed_to: removed, rules: [{ name: r, drop_group_when: count() == 1 }]",
    ),
    (
        "combine",
        "where: l.part == r.part, drive: r, match: all, cxl: 'emit id = l.id emit part = l.part emit text = l.text'",
    ),
];

const SINKS: [(&str, &str); 9] = [
    ("csv", ""),
    ("csv", "sort_order: [part]"),
    ("json", ""),
    ("xml", ""),
    ("csv", "partition_by: [part]"),
    ("parquet", "partition_by: [part]"),
    ("csv", "checks: [{ unique: [id, text], severity: warn }]"),
    ("json", "checks: [{ check: count(text.repeat(2)) > 0, severity: warn }]"),
    ("parquet", "options: { compression: none }"),
];

fn generate(rng: &mut Rng) -> Job {
    let mut nodes = vec![source("n0", "in.csv", "id:int part:int text:string", "")];
    let widening = rng.choice(WIDENING);
    let steps: Vec<_> =
        widening.into_iter().chain((0..rng.usize(..3)).filter_map(|_| rng.choice(KEEPING))).collect();
    for (at, &(kind, config)) in steps.iter().enumerate() {
        let mut input = format!("n{at}");
        if kind == "combine" {
            nodes.push(source(&format!("wide{at}"), "wide.csv", "part:int text:string", ""));
            input = format!("{{ l: {input}, r: wide{at} }}");
        }
        nodes.push(node(kind, &format!("n{}", at + 1), &input, config));
    }
    let (format, keys) = rng.choice(SINKS).unwrap();
    nodes.push(sink(&format!("n{}", steps.len()), format, keys));

    // Most rows have one key, and a few have a text many times as long as the others'.
    let row = |id| {
        let (part, len) =
            (if rng.u8(..10) < 7 { 0 } else { rng.u8(1..40) }, if id % 97 == 0 { 300 } else { 28 });
        format!("{id},{part},{}\n", String::from_iter((0..len).map(|_| rng.lowercase())))
    };
    let job = job(&nodes);
    job.write("in.csv", format!("id,part,text\n{}", String::from_iter((0..ROWS).map(row))));
    let wide = (0..40).map(|part| format!("{part},{}\n", "w".repeat(25_000 + part)));
    job.write("wide.csv", format!("part,text\n{}", String::from_iter(wide)));
    job
}

/// Runs the job of the working directory, and prints how far the heap grew.
fn run_counted() {
    let compiled =
        clinker::compile(Path::new("pipeline.yaml"), CompileOptions::default(), RunOptions::default())
            .unwrap();
    let program = compiled.program.unwrap_or_else(|| {
        panic!("{:?}", Vec::from_iter(compiled.diagnostics.iter().map(|each| &each.message)))
    });
    let options =
        RunOptions { threads: 2.try_into().ok(), memory_limit: Some(LIMIT as u64), ..RunOptions::default() };
    let before = USED.load(Relaxed);
    PEAK.store(before, Relaxed);
    program.run(options, None).unwrap();
    println!("grew by {} bytes", PEAK.load(Relaxed) - before);
}

#[test]
fn the_heap_keeps_to_the_limit() {
    if std::env::var_os(IS_COPY).is_some() {
        return run_counted();
    }
    let count = std::env::var("SEEDS").map_or(6, |count| count.parse().unwrap());
    let seeds: Vec<_> = (0..count).map(|seed| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let (job, mut copy) =
            (generate(&mut Rng::with_seed(seed)), Command::new(std::env::current_exe().unwrap()));
        copy.args(["--exact", "limits::generated::the_heap_keeps_to_the_limit", "--nocapture"]);
        let output = copy.env(IS_COPY, "").current_dir(job.path("")).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let grown =
            said.split_once("grew by ").and_then(|(_, rest)| rest.split(' ').next()?.parse::<usize>().ok());
        let pipeline = std::fs::read_to_string(job.path("pipeline.yaml")).unwrap();
        match grown {
            Some(..=BOUND) => Vec::new(),
            Some(grown) => vec![format!("the heap grew by {} MiB in\n{pipeline}", grown >> 20)],
            None => vec![said, pipeline],
        }
    });
}
