//! Random whole pipelines on random files write the same bytes at any thread count, block size and memory limit.

use std::collections::BTreeMap;
use std::process::Command;

use fastrand::Rng;

use crate::job::{Job, Outcome, check_all};

/// Each keeps the columns `id`, `key`, `tag` and `value`, and most fail on some rows. `IT` is the node's name, and
/// `A` and `B` are earlier outputs.
pub const NODES: &[&str] = &[
    "transform, input: A, config: { cxl: 'emit value = 100 / value' }",
    "transform, input: A, config: { cxl: 'filter id % 5 > 0 emit key = $source.row % 11' }",
    "transform, input: A, config: { cxl: 'emit each part in tag.split(\" \") outer { emit tag = part.to_string() }' }",
    "transform, input: A, config: { cxl: 'let seen = 1000 / value + id % 9 distinct by seen' }",
    "transform, input: A, config: { analytic_window: { group_by: [key], sort_by: [value] }, cxl: 'emit value = $window.rank() / ($window.lag(1).value ?? 1)' }",
    "transform, input: A, config: { analytic_window: { group_by: [key], sort_by: [value], frame: { preceding: 3, following: 1 } }, cxl: 'emit value = $window.max(60 / value) + $window.distinct(tag).length()' }",
    "merge, inputs: [A, B]",
    "route, input: A, config: { conditions: { some: '10 / value > 1' }, default: rest }",
    "aggregate, input: A, config: { group_by: [key, tag], scope: document, cxl: 'emit id = min(id) emit value = sum(60 / value)' }",
    "aggregate, input: A, config: { group_by: [value], scope: all, cxl: 'emit id = count(*) emit key = max(key) emit tag = collect(id).join(\"+\").left(30)' }",
    "combine, input: { l: A, r: B }, config: { where: 'l.key == r.id % 40 and l.value != r.value', cxl: 'emit id = l.id emit key = r.key emit tag = r.tag emit value = l.value / r.value' }",
    "combine, input: { l: A, r: B }, config: { where: '100 / l.value == r.id', match: all, on_miss: skip, drive: r, cxl: 'emit id = r.id emit key = l.key emit tag = l.tag emit value = r.value' }",
    "combine, input: { l: A, r: B }, config: { where: 'l.id < r.id and l.value > r.value', cxl: 'emit id = l.id emit key = r.key emit tag = r.tag emit value = l.value' }",
    "aggregate, input: A, config: { group_by: [key], scope: all, cxl: 'emit id = count_distinct(value) emit tag = string_agg(id, \"+\").left(30) + last(tag) emit value = (median(60 / value) + (stddev(id) ?? 0)).to_int()' }",
    "pivot, input: A, config: { group_by: [tag], on: value, values: [id: 1, key: 2, value: 3], cxl: 'count_distinct(9 / key)' }",
    "unpivot, input: A, config: { columns: [tag], name_to: from_IT, value_to: tag }",
    "sort, input: A, config: { order_by: [tag, { field: value, order: desc }] }",
    "sort, input: A, config: { order_by: [{ field: key, null_order: first }], limit: 50 }",
    "transform, input: A, config: { cxl: 'distinct by tag, value' }",
    "combine, input: { l: A, r: B }, config: { where: 'l.key == r.key and r.value <= l.value', order_by: [{ field: r.value, order: desc }], cxl: 'emit l.* emit id = r.id' }",
    "combine, input: { l: A, r: B }, config: { where: 'l.id == 60 / r.value', keep_unmatched: true, cxl: 'emit r.* emit value = (l.value ?? 9) / r.key' }",
    "combine, input: { l: A, r: B }, config: { where: 'l.key == r.value and 10 / r.key > l.value', match: anti }",
    "reshape, input: A, config: { partition_by: [key], order_by: [value], rules: [{ name: one, when: 'id % 7 == 0', mutate: { set: { value: '9 / value' } } }, { name: two, when: 'id % 30 == 0', mutate: { set: { value: '1' } } }, { name: new, when: 'value > 6', synthesize: { copy_from: trigger, overrides: { key: '3' } } }] }",
    "cull, input: A, config: { partition_by: [key], order_by: [{ field: id, order: desc }], removed_to: rest, rules: [{ name: odd, drop_group_when: 'sum(8 / value) % 2 == 1' }] }",
];

pub const SINKS: &[&str] = &[
    "type: csv, path: IT.csv",
    "type: csv, path: IT.csv, sort_order: [tag, { field: value, order: desc, null_order: drop }]",
    "type: csv, path: IT.csv, sort_order: [key], split: { max_bytes: 900, group_key: key, oversize_group: allow }",
    "type: json, path: IT.json, split: { max_records: 70 }",
    "type: json, path: IT.ndjson, options: { format: ndjson }, sort_order: [value]",
    "type: xml, path: IT.xml",
];

#[test]
fn threads_blocks_and_memory_change_nothing() {
    check(40, |rng| {
        let [threads, limit] = [rng.choice(["2", "4"]), rng.choice(["1K", "60K", "1G"])].map(Option::unwrap);
        let block = rng.usize(40..2000).to_string();
        move |command: &mut Command| {
            command.args(["--threads", threads, "--memory-limit", limit]).env("CLINKER_BLOCK_BYTES", &block);
        }
    });
}

/// Compares a plain run of each of so many pipelines with one whose command is changed as `vary` says.
pub fn check<V: Fn(&mut Command)>(count: u64, vary: impl Fn(&mut Rng) -> V + Sync) {
    let seeds: Vec<_> = (0..count).map(|seed| (format!("seed {seed}"), seed)).collect();
    check_all(&seeds, |&seed| {
        let mut rng = Rng::with_seed(seed);
        let files = files(&mut rng, "{ strategy: continue, dlq: { path: rejected.csv } }", NODES, SINKS);
        let (expected, found) =
            (run(&files, |command| _ = command.args(["--threads", "1"])), run(&files, vary(&mut rng)));
        assert!(
            matches!(&*expected["exit"], "Some(0)" | "Some(2)"),
            "{}\n{}",
            files[0].1,
            expected["stderr"]
        );
        difference(&expected, &found, &files[0].1)
    });
}

/// The first thing that two runs of `pipeline` disagree on, if any.
pub fn difference(expected: &Aftermath, found: &Aftermath, pipeline: &str) -> Vec<String> {
    let names = expected.keys().chain(found.keys()).filter(|&name| expected.get(name) != found.get(name));
    let describe =
        |name| format!("{name} is\n{:?}, not\n{:?}\n{pipeline}", found.get(name), expected.get(name));
    names.take(1).map(describe).collect()
}

/// A random pipeline of these `nodes` and `sinks`, and then its inputs. `errors` is its `error_handling`.
pub fn files(rng: &mut Rng, errors: &str, nodes: &[&str], sinks: &[&str]) -> Vec<(String, String)> {
    let mut files = vec![("pipeline.yaml".to_owned(), pipeline(rng, errors, nodes, sinks))];
    files.extend(["a1", "a2", "b1"].map(|name| (format!("{name}.in"), input(rng, name == "a2"))));
    files
}

/// Every file after a run, and all that the run said.
pub type Aftermath = BTreeMap<String, String>;

pub fn run(files: &[(String, String)], vary: impl Fn(&mut Command)) -> Aftermath {
    let job = Job::new();
    files.iter().for_each(|(name, text)| _ = job.write(name, text));
    let mut command = job.command(&["run", "pipeline.yaml"]);
    vary(&mut command);
    let Outcome { exit, stdout, stderr } = Outcome::of(&mut command);
    let comparable = |(name, bytes): (String, Vec<u8>)| {
        let text = String::from_utf8(bytes).unwrap();
        if name != "rejected.csv" {
            return (name, text);
        }
        // A dead letter starts with its id and its time.
        let records =
            csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes()).into_records();
        (
            name,
            records
                .map(|record| format!("{:?}\n", record.unwrap().iter().skip(2).collect::<Vec<_>>()))
                .collect(),
        )
    };
    // A long run says how far it is.
    let stderr = stderr.lines().filter(|line| !line.starts_with("progress")).collect::<Vec<_>>().join("\n");
    let said = [("exit", format!("{exit:?}")), ("stdout", stdout), ("stderr", stderr)];
    job.files().into_iter().map(comparable).chain(said.map(|(name, text)| (name.to_owned(), text))).collect()
}

fn pipeline(rng: &mut Rng, errors: &str, nodes: &[&str], sinks: &[&str]) -> String {
    let mut text = format!(
        "pipeline: {{ name: random, vars: {{ least: {{ type: int, default: 2 }} }} }}\nerror_handling: {errors}\nnodes:\n"
    );
    let schema = "[{ name: id, type: int }, { name: key, type: { nullable: int } }, { name: tag, type: string }, { name: value, type: { nullable: int } }]";
    let mut outputs = vec!["b".to_owned(), "a".to_owned()];
    for name in &outputs {
        text += &format!(
            "  - {{ type: source, name: {name}, config: {{ type: csv, glob: '{name}*.in', schema: {schema} }} }}\n"
        );
    }
    // Mostly one of the latest, so that chains are long.
    let pick = |rng: &mut Rng, outputs: &[String]| {
        outputs[rng.usize(..outputs.len()).max(rng.usize(..outputs.len()))].clone()
    };
    for name in (0..rng.usize(1..6)).map(|index| format!("n{index}")) {
        let node = rng
            .choice(nodes)
            .unwrap()
            .replace("IT", &name)
            .replace('A', &pick(rng, &outputs))
            .replace('B', &pick(rng, &outputs));
        outputs
            .extend((node.starts_with("route") || node.starts_with("cull")).then(|| format!("{name}.rest")));
        outputs.push(if node.starts_with("route") { format!("{name}.some") } else { name.clone() });
        text += &format!("  - {{ name: {name}, type: {node} }}\n");
    }
    for (index, input) in [outputs[outputs.len() - 1].clone(), pick(rng, &outputs)].into_iter().enumerate() {
        let config = rng.choice(sinks).unwrap().replace("IT", &format!("out{index}"));
        text += &format!("  - {{ type: sink, name: out{index}, input: {input}, config: {{ {config} }} }}\n");
    }
    text
}

/// Some cells hold what looks like further records, and some rows do not fit.
fn input(rng: &mut Rng, has_extra: bool) -> String {
    let (extra, end) = (if has_extra { ",extra" } else { "" }, rng.choice(["\n", "\r\n"]).unwrap());
    let mut text = format!("id,key,tag,value{extra}{end}");
    for id in 0..rng.usize(..160) {
        let tag = rng
            .choice(["red", "pale green", "é", "\"1,2,x,3\n4,5,y,6\n7\"", "\"say \"\"no\"\"\"", "5\" pipe"])
            .unwrap();
        let [key, value] = [0..25, -2..9]
            .map(|range| if rng.u8(..12) == 0 { String::new() } else { rng.i64(range).to_string() });
        text += &match rng.u8(..40) {
            0 => format!("{id},many,{tag},{value}{extra}{end}"),
            1 => format!("{id},1,2,3,4,5,6{end}"),
            _ => format!("{id},{key},{tag},{value}{extra}{end}"),
        };
    }
    text
}
