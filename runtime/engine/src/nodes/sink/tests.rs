//! Runs a sink on batches that the test makes, and compares the files.

use std::collections::BTreeMap;
use std::fs;
use std::num::{NonZeroU64, NonZeroUsize};

use clinker_columns::batch::{Carried, FileId, RowOrigin};
use clinker_formats::input_file::InputFile;
use clinker_plan::errors::{ErrorHandling, Strategy};
use clinker_plan::node::Merge;
use clinker_plan::schema::{NullOrder, SortKey};
use clinker_plan::sink::*;
use clinker_plan::{
    Field, Location, NodeId, NodeKind, Place, Plan, PortRef, Schema, Settings, Slot, Type, Value,
};
use fastrand::Rng;

use super::*;
use crate::context::{Options, Preview};
use crate::scheduler;

/// A record with the known columns `id` and `key`.
#[derive(Clone)]
struct Row {
    file: u32,
    key: Value,
    carried: Vec<(&'static str, Value)>,
}

fn row(key: impl Into<Value>, carried: &[(&'static str, &str)]) -> Row {
    Row {
        file: 0,
        key: key.into(),
        carried: carried.iter().map(|&(name, text)| (name, text.into())).collect(),
    }
}

fn random_rows(seed: u64, count: usize) -> Vec<Row> {
    let mut rng = Rng::with_seed(seed);
    let row = |index| {
        let mut names = ["a", "b", "c", "d"][..1 + index * 4 / count].to_vec();
        rng.shuffle(&mut names);
        names.truncate(rng.usize(..=names.len()));
        let carried = names
            .into_iter()
            .map(|name| (name, rng.choice(["", "x,\"y\"", "line\nend", "plain"]).into()))
            .collect();
        Row {
            file: rng.u32(..2),
            key: rng.choice([None, Some(1), Some(2), Some(3_i64)]).flatten().into(),
            carried,
        }
    };
    (0..count).map(row).collect()
}

struct Feeder<'a>(&'a [Row], usize);

impl Stage for Feeder<'_> {
    fn push(&self, _: usize, _: Batch, _: &mut Flow<'_>) -> Result<()> {
        unreachable!("it has no input")
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        let jobs = self.0.chunks(self.1).enumerate().map(|(block, rows)| {
            let ids = (block * self.1 + 1..).take(rows.len());
            let carried =
                |row: &Row| row.carried.iter().map(|(name, value)| ((*name).into(), value.clone())).collect();
            let batch = Batch {
                columns: vec![
                    Arc::new(ids.clone().map(|id| Value::Int(id as i64)).collect()),
                    Arc::new(rows.iter().map(|row| row.key.clone()).collect()),
                ],
                carried: Carried::from_rows(rows.iter().map(carried).collect()),
                origins: rows
                    .iter()
                    .zip(ids)
                    .map(|(row, id)| RowOrigin::new(FileId(row.file), id as u64))
                    .collect(),
            };
            Ok(Box::new(move |flow: &mut Flow<'_>| flow.send(0, batch)) as Job<'_>)
        });
        Ok(Some(Box::new(jobs)))
    }
}

#[derive(Clone)]
struct Setup {
    sink: Sink,
    block_rows: usize,
    memory_limit: u64,
    preview: bool,
}

type Files = BTreeMap<String, String>;

impl Setup {
    fn new(format: WriteFormat) -> Self {
        let column =
            |(slot, name): (u32, &str)| OutputColumn { name: name.into(), from: Incoming::Known(Slot(slot)) };
        let columns = [(0, "id"), (1, "key")].map(column).into();
        let projection = Projection {
            columns,
            carried: true,
            excluded: Vec::new(),
            in_folders: Vec::new(),
            scales: BTreeMap::new(),
        };
        let path = PathTemplate { written: "out".into(), parts: vec![PathPart::Text("out".into())] };
        let target = OutputFiles {
            path,
            connection: Default::default(),
            sources: vec![NodeId(0)],
            if_exists: IfExists::Overwrite,
            write_meta: false,
            split: None,
            partitioning: None,
            creation: clinker_plan::Creation::PRIVATE,
            folder: None,
        };
        let output = ByteOutput {
            location: Location::Files(target),
            format,
            encoding: None,
            nulls: Nulls::Empty,
            framing: None,
        };
        let sink = Sink {
            sort: Vec::new(),
            projection,
            destination: Destination::Bytes(output.into()),
            checks: None,
        };
        Self { sink, block_rows: 2, memory_limit: 1 << 30, preview: false }
    }

    fn csv() -> Self {
        let arrays = [("key".into(), Join::Plain { delimiter: ';' })].into();
        Self::new(WriteFormat::Csv(CsvFormat {
            delimiter: b',',
            header: true,
            escape_formulas: false,
            style: Default::default(),
            arrays,
        }))
    }

    fn ndjson() -> Self {
        Self::new(WriteFormat::Json(JsonFormat::Ndjson))
    }

    fn target(mut self, change: impl FnOnce(&mut OutputFiles)) -> Self {
        if let Destination::Bytes(output) = &mut self.sink.destination
            && let Location::Files(target) = &mut output.location
        {
            change(target);
        }
        self
    }

    fn split(self, records: u64, bytes: u64, groups: Option<OversizeGroup>) -> Self {
        let split = Split {
            max_records: NonZeroU64::new(records),
            max_bytes: NonZeroU64::new(bytes),
            group_key: groups.map(|_| Incoming::Known(Slot(1))),
            naming: vec![NamePart::Stem, NamePart::Sequence { width: 3 }],
            repeat_header: false,
            oversize_group: groups.unwrap_or(OversizeGroup::Allow),
        };
        self.target(|target| target.split = Some(split))
    }

    fn fan_out(self) -> Self {
        let token =
            PathPart::Token { token: PathToken::SourceFile, before: "-".into(), after: String::new() };
        self.target(|target| target.path.parts.push(token))
    }

    fn sorted(mut self, nulls: NullOrder) -> Self {
        self.sink.sort = vec![SortKey { slot: Slot(1), descending: false, nulls }];
        self
    }

    fn plan(&self) -> Plan {
        let field = |name: &str| Field { name: name.into(), ty: Type::Any, nullable: true, hidden: false };
        let schema = Arc::new(Schema { fields: vec![field("id"), field("key")], open: true });
        let node = |name: &str, inputs, kind| Node {
            name: name.into(),
            place: Place::default(),
            declared: 0,
            inputs,
            after: Vec::new(),
            column_types: Vec::new(),
            schema: schema.clone(),
            kind,
        };
        Plan {
            name: "test".into(),
            files: vec!["test.yaml".into()],
            source_hash: [0xAB; 32],
            overlays: Default::default(),
            settings: Settings {
                confines_paths: true,
                memory_limit: self.memory_limit,
                threads: NonZeroUsize::new(2),
                metrics_spool: None,
                state: None,
            },
            vars: Vec::new(),
            errors: ErrorHandling { strategy: Strategy::Continue, ..ErrorHandling::default() },
            nodes: vec![
                node("feed", Vec::new(), NodeKind::Merge(Merge { layouts: Vec::new(), seed: None })),
                node(
                    "result",
                    vec![PortRef { node: NodeId(0), port: 0 }],
                    NodeKind::Sink(self.sink.clone().into()),
                ),
            ],
        }
    }

    /// The files, and how many bytes were spilled.
    fn try_run(&self, rows: &[Row]) -> Result<(Files, u64)> {
        let (folder, plan) = (tempfile::tempdir().unwrap(), self.plan());
        let preview = self
            .preview
            .then(|| Preview { records: NonZeroU64::MAX, output: Some(folder.path().join("preview")) });
        let options = Options {
            output_base: folder.path().into(),
            log_level: Level::Error,
            preview,
            ..Options::default()
        };
        let mut run = Run::new(&plan, &options)?;
        for name in ["p.csv", "q.csv", "r.csv"] {
            run.context.inputs.add(InputFile::new(NodeId(0), name.into(), name.into()));
        }
        let sink = SinkStage::new(&run, &plan.nodes[1], &self.sink, &self.sink.sort)?;
        scheduler::execute(&run, &[Box::new(Feeder(rows, self.block_rows)), Box::new(sink)])?;
        run.ledger.publish()?;
        crate::committer::Committer::prepare(&run.printed, &run)?;
        let read = |entry: fs::DirEntry| {
            (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap())
        };
        Ok((
            fs::read_dir(&folder).unwrap().map(|entry| read(entry.unwrap())).collect(),
            run.memory.spilled_bytes(),
        ))
    }

    /// The files' contents in the order of their names.
    fn run(&self, rows: &[Row]) -> Vec<String> {
        self.try_run(rows).unwrap().0.into_values().collect()
    }
}

#[test]
fn the_header_is_the_union_in_order_of_writing() {
    let rows = [row(3_i64, &[]), row(2_i64, &[("b", "x\n")]), row(1_i64, &[("a", "y"), ("b", "z")])];
    let unsorted = "id,key,b,a\n1,3,,\n2,2,\"x\n\",\n3,1,z,y\n";
    assert_eq!(Setup::csv().run(&rows), [unsorted]);
    assert_eq!(Setup { preview: true, ..Setup::csv() }.split(1, 0, None).run(&rows), [unsorted]);
    assert_eq!(
        Setup::csv().sorted(NullOrder::Last).run(&rows),
        ["id,key,a,b\n3,1,y,z\n2,2,,\"x\n\"\n1,3,,\n"]
    );
}

#[test]
fn every_input_file_has_an_output_under_the_shared_header() {
    let rows = [row(1_i64, &[]), row(Value::Null, &[]), Row { file: 1, ..row(2_i64, &[("a", "x")]) }];
    let (files, _) = Setup::csv().fan_out().try_run(&rows).unwrap();
    assert_eq!(files.keys().collect::<Vec<_>>(), ["out-p", "out-q", "out-r"]);
    assert_eq!(
        files.into_values().collect::<Vec<_>>(),
        ["id,key,a\n1,1,\n2,,\n", "id,key,a\n3,2,x\n", "id,key,a\n"]
    );
    assert_eq!(Setup::csv().fan_out().sorted(NullOrder::Drop).run(&rows)[0], "id,key,a\n1,1,\n");
}

#[test]
fn no_records_still_make_a_valid_file() {
    assert_eq!(Setup::csv().run(&[]), ["id,key\n"]);
    assert_eq!(Setup::new(WriteFormat::Json(JsonFormat::Array { pretty: true })).run(&[]), ["[]\n"]);
    assert!(Setup::csv().sorted(NullOrder::Last).split(1, 0, None).run(&[]).is_empty());
}

#[test]
fn a_segment_is_full_at_its_limit_and_not_before() {
    let rows = vec![row(7_i64, &[]); 3];
    assert_eq!(Setup::csv().split(0, 11, None).run(&rows), ["id,key\n1,7\n", "2,7\n3,7\n"]);
    assert_eq!(Setup::csv().split(0, 12, None).run(&rows), ["id,key\n1,7\n2,7\n", "3,7\n"]);
    let array = || Setup::new(WriteFormat::Json(JsonFormat::Array { pretty: false }));
    assert_eq!(array().split(0, 18, None).run(&rows)[0], "[\n{\"id\":1,\"key\":7}\n]\n");
    assert_eq!(
        array().split(0, 19, None).run(&rows)[0],
        "[\n{\"id\":1,\"key\":7},\n{\"id\":2,\"key\":7}\n]\n"
    );
}

#[test]
fn a_group_is_never_cut() {
    let rows = [row(1_i64, &[]), row(2_i64, &[]), row(2.0, &[]), row(Value::Null, &[])];
    assert_eq!(
        Setup::csv().split(2, 0, Some(OversizeGroup::Warn)).run(&rows),
        ["id,key\n1,1\n2,2\n3,2\n", "4,\n"]
    );
    assert!(
        Setup::csv()
            .split(2, 0, Some(OversizeGroup::Error))
            .try_run(&rows)
            .unwrap_err()
            .message
            .contains("out001")
    );
    assert_eq!(Setup::csv().split(3, 0, Some(OversizeGroup::Error)).run(&rows).len(), 2);
}

#[test]
fn a_conflict_leaves_out_its_record_and_the_sidecar_says_so() {
    let rows = [row(vec!["a;b".into()], &[("lost", "x")]), row(vec!["a".into(), "b".into()], &[])];
    let files = Setup::csv().target(|target| target.write_meta = true).run(&rows);
    assert_eq!(files[0], "id,key\n2,a;b\n");
    let sidecar: serde_json::Value = serde_json::from_str(&files[1]).unwrap();
    let counts = [
        &sidecar["record_count"],
        &sidecar["bytes_written"],
        &sidecar["dlq_counts"]["MultiValueJoinCollision"],
    ];
    assert_eq!(counts, [1, 13, 1]);
}

#[test]
fn the_earliest_unwritable_value_stops_the_run() {
    let rows = [row(1.0, &[]), row(f64::NAN, &[("a", "")]), row(f64::INFINITY, &[])];
    for block_rows in 1..4 {
        let message = Setup { block_rows, ..Setup::ndjson() }.try_run(&rows).unwrap_err().message;
        assert!(["`result`", "`key`", "row 2", "NaN"].iter().all(|word| message.contains(word)), "{message}");
    }
}

#[test]
fn mapped_columns_displace_carried_ones_and_decimals_take_their_scale() {
    let mut setup = Setup::csv();
    setup.sink.projection.columns[0] = OutputColumn { name: "a".into(), from: Incoming::Carried("b".into()) };
    setup.sink.projection.excluded = vec![clinker_plan::exclusion::Exclusion {
        name: "c".into(),
        ignores_case: true,
        containers: Vec::new(),
    }];
    setup.sink.projection.scales = [("key".into(), 2)].into();
    let decimal = |text: &str| Value::Decimal(text.parse().unwrap());
    let rows = [
        row(decimal("0"), &[("a", "lost"), ("c", "lost")]),
        row(decimal("-0.005"), &[("b", "read")]),
        row(vec![decimal("7"), decimal("0.135")], &[]),
        row(7_i64, &[]),
    ];
    assert_eq!(setup.run(&rows), ["a,key\n,0.00\nread,0.00\n,7.00;0.14\n,7\n"]);
}

#[test]
fn segments_concatenate_to_the_whole_at_any_block_size() {
    for seed in 0..16 {
        let (rows, mut rng) = (random_rows(seed, 30), Rng::with_seed(seed));
        let mut whole = if seed % 4 == 0 { Setup::ndjson() } else { Setup::csv() };
        if rng.bool() {
            whole = whole.sorted(NullOrder::First);
        }
        let split =
            whole.clone().split(rng.u64(3..9), rng.u64(..2) * 90, rng.bool().then_some(OversizeGroup::Allow));
        let segments = split.run(&rows);
        assert_eq!([segments.concat()], *whole.run(&rows), "seed {seed}");
        for block_rows in [1, 7, 100] {
            assert_eq!(Setup { block_rows, ..split.clone() }.run(&rows), segments, "seed {seed}");
        }
        let fanned = split.fan_out();
        assert_eq!(Setup { block_rows: 11, ..fanned.clone() }.run(&rows), fanned.run(&rows), "seed {seed}");
    }
}

#[test]
fn a_spilled_sort_gives_the_bytes_of_a_resident_one() {
    let rows = random_rows(1, 20_000);
    let setup = Setup { block_rows: 500, ..Setup::csv() }.sorted(NullOrder::Last);
    let resident = setup.try_run(&rows).unwrap();
    let spilled = Setup { memory_limit: 1 << 10, ..setup }.try_run(&rows).unwrap();
    assert!(resident.1 == 0 && spilled.1 > 0);
    assert!(resident.0 == spilled.0);
}
