//! A base with random overlays compiles to what the same pipeline does when it is written out.
//!
//! Each edit is made twice: as an overlay's text, and on a model of the pipeline that knows nothing of overlays.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use clinker::{Compilation, CompileOptions, RunOptions, Selection};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::job::{Job, check_all};

const SCALE: &str = "
_compose:
  name: scale
  inputs: { rows: { schema: [{ name: n, type: int }] } }
  outputs: { out: scaled }
  config_schema: { by: { type: int, default: 2 } }
nodes: [{ type: transform, name: scaled, input: rows, config: { cxl: emit n = n * $config.by } }]
";

/// The overlays, the lowest first: each file, and its header.
fn layers() -> [(&'static str, Value); 4] {
    [
        ("group/z.group.yaml", json!({ "group": { "name": "z", "match": "size > 1", "priority": -1 } })),
        ("group/deep/a.group.yaml", json!({ "group": { "name": "a", "match": "size < 9" } })),
        ("channel/one/channel.cfg.yaml", json!({ "channel": { "name": "one" }, "labels": { "size": 5 } })),
        ("channel/one/edits.yaml", json!({ "channel": { "target": "../../base.yaml" } })),
    ]
}

struct Model {
    random: Rng,
    nodes: Vec<Value>,
    vars: BTreeMap<String, i64>,
    made: usize,
}

impl Model {
    fn new(seed: u64) -> Self {
        let schema = ["n", "a", "b"].map(|name| json!({ "name": name, "type": "int" }));
        let source = json!({ "type": "source", "name": "rows", "config": { "type": "csv", "path": "in.csv", "schema": schema } });
        let mut model = Self {
            random: Rng::with_seed(seed),
            nodes: vec![source],
            vars: [("fee".into(), 1)].into(),
            made: 0,
        };
        for _ in 0..model.random.usize(2..6) {
            let node = model.step();
            model.nodes.push(node);
        }
        for name in ["out", "copy"] {
            let (input, config) =
                (model.readable(), json!({ "type": "json", "path": format!("{name}.json") }));
            model.nodes.push(json!({ "type": "sink", "name": name, "input": input, "config": config }));
        }
        model
    }

    fn text(&self) -> String {
        let vars = BTreeMap::from_iter(
            self.vars.iter().map(|(name, value)| (name, json!({ "type": "int", "default": value }))),
        );
        format!("{:#}", json!({ "pipeline": { "name": "p", "vars": vars }, "nodes": self.nodes }))
    }

    fn name(&mut self, stem: &str) -> String {
        self.made += 1;
        format!("{stem}{}", self.made)
    }

    fn pick(&mut self, wanted: impl Fn(&Value) -> bool) -> Option<usize> {
        self.random.choice(Vec::from_iter((0..self.nodes.len()).filter(|&index| wanted(&self.nodes[index]))))
    }

    fn readable(&mut self) -> Value {
        let index = self.pick(|node| node["type"] != "sink").unwrap();
        self.nodes[index]["name"].clone()
    }

    fn program(&mut self) -> String {
        let (number, column) = (self.random.u8(..), self.name("c"));
        match self.random.u8(..8) {
            0 => format!("emit n = a + {number}"),
            1 | 2 => format!("emit n = n + $vars.fee * {number}"),
            3 | 4 => format!("filter n > {number}"),
            _ => format!("emit {column} = n - {number}"),
        }
    }

    /// A new transform or call, which reads some node.
    fn step(&mut self) -> Value {
        let (name, input) = (self.name("step"), self.readable());
        match self.random.u8(..3) {
            0 => json!({ "type": "composition", "name": name, "input": input, "use": "scale.comp.yaml" }),
            _ => {
                json!({ "type": "transform", "name": name, "input": input, "config": { "cxl": self.program() } })
            }
        }
    }

    fn readers(&self, name: &Value) -> Vec<usize> {
        (0..self.nodes.len()).filter(|&index| self.nodes[index]["input"] == *name).collect()
    }

    fn column_edit(&mut self) -> Value {
        let (new, choice) = (self.name("d"), self.random.u8(..4));
        let columns = self.nodes[0]["config"]["schema"].as_array_mut().unwrap();
        let index = self.random.usize(1..columns.len().max(2));
        let Some(name) = columns
            .get(index)
            .map(|column| column["name"].as_str().unwrap().to_owned())
            .filter(|_| choice > 0)
        else {
            columns.push(json!({ "name": new, "type": "string" }));
            return json!({ new: { "add": { "type": "string" } } });
        };
        match choice {
            1 => {
                columns.remove(index);
                json!({ name: "remove" })
            }
            2 => {
                columns[index].as_object_mut().unwrap().entry("source_name").or_insert(json!(name));
                columns[index]["name"] = json!(new);
                json!({ name: { "rename": new } })
            }
            _ => {
                columns[index]["required"] = json!(true);
                json!({ name: { "required": true } })
            }
        }
    }

    fn add(&mut self) -> Value {
        let mut node = self.step();
        let mut op = match node["type"] == "composition" {
            true => json!({ "op": "add", "composition": node["use"], "alias": node["name"] }),
            false => json!({ "op": "add", "node": node }),
        };
        let position = match self.random.u8(..3) {
            0 => {
                op["after"] = node["input"].clone();
                self.readers(&node["input"])
                    .into_iter()
                    .for_each(|reader| self.nodes[reader]["input"] = node["name"].clone());
                self.nodes.iter().position(|own| own["name"] == node["input"]).unwrap() + 1
            }
            1 => {
                let reader = self.pick(|node| node["type"] != "source").unwrap();
                op["before"] = self.nodes[reader]["name"].clone();
                node["input"] = std::mem::replace(&mut self.nodes[reader]["input"], node["name"].clone());
                reader
            }
            _ => {
                node["input"] = self.readable();
                op["input"] = node["input"].clone();
                self.nodes.len()
            }
        };
        self.nodes.insert(position, node);
        op
    }

    fn operation(&mut self) -> Value {
        let (choice, step) = (
            self.random.u8(..8),
            self.pick(|node| node["type"] == "transform" || node["type"] == "composition"),
        );
        let Some(index) = step.filter(|_| choice < 5) else {
            return if choice == 5 {
                json!({ "op": "patch_schema", "target": "rows", "schema": self.column_edit() })
            } else {
                self.add()
            };
        };
        let (name, input) = (self.nodes[index]["name"].clone(), self.nodes[index]["input"].clone());
        match choice {
            0 | 1 => {
                let (readers, mut rewire) = (self.readers(&name), json!({}));
                let bypasses = readers.len() == 1 && choice == 0;
                for reader in readers {
                    self.nodes[reader]["input"] =
                        if bypasses || self.random.bool() { input.clone() } else { json!("rows") };
                    rewire[format!("{}.input", self.nodes[reader]["name"].as_str().unwrap())] =
                        self.nodes[reader]["input"].clone();
                }
                self.nodes.remove(index);
                if bypasses {
                    json!({ "op": "bypass", "target": name })
                } else {
                    json!({ "op": "remove", "target": name, "rewire": rewire })
                }
            }
            2 => {
                self.nodes[index] = self.step();
                (self.nodes[index]["name"], self.nodes[index]["input"]) = (name.clone(), input);
                json!({ "op": "replace", "target": name, "node": self.nodes[index] })
            }
            3 => {
                self.nodes[0]["config"]["options"]["skip_rows"] = json!(self.made);
                json!({ "op": "set", "target": "rows", "field": "config.options.skip_rows", "value": self.made })
            }
            _ => {
                let (key, value) = if self.nodes[index]["type"] == "transform" {
                    ("cxl", json!(self.program()))
                } else {
                    ("by", json!(7))
                };
                self.nodes[index]["config"][key] = value.clone();
                json!({ "op": "set", "target": name, "field": format!("config.{key}"), "value": value })
            }
        }
    }

    /// Random overlays, in the order in which their parts take effect.
    fn overlays(&mut self) -> [(&'static str, Value); 4] {
        let mut files = layers();
        if self.random.bool() {
            self.nodes[0]["config"]["options"]["delimiter"] = json!(";");
            files[3].1["sources"] =
                json!({ "rows": { "schema": self.column_edit(), "options": { "delimiter": ";" } } });
        }
        for layer in [0, 1, 3] {
            files[layer].1["overrides"] = (0..self.random.usize(..4)).map(|_| self.operation()).collect();
        }
        for (_, file) in &mut files {
            let value = self.random.i64(..99);
            if let Some(call) = self.pick(|node| node["type"] == "composition").filter(|_| self.random.bool())
            {
                self.nodes[call]["config"]["by"] = json!(value);
                file["config"][format!("{}.by", self.nodes[call]["name"].as_str().unwrap())] =
                    json!({ "value": value });
            }
            if let Some(name) = self.random.choice([None, Some("fee"), Some("tip")]).unwrap() {
                self.vars.insert(name.to_owned(), value);
                file["vars"]["static"][name] = json!({ "type": "int", "default": value });
            }
        }
        files
    }
}

fn compile(job: &Job, file: &str, selection: Selection) -> Compilation {
    let path = job.path(file);
    clinker::compile(
        &path,
        CompileOptions { selection, ..CompileOptions::new(&path, None) },
        RunOptions::default(),
    )
    .unwrap()
}

/// The plan's variables and nodes without their places, or else the codes of the errors.
fn meaning(compilation: &Compilation) -> String {
    let mut codes = Vec::from_iter(
        compilation.diagnostics.iter().filter(|found| found.is_error()).map(|found| found.code.name()),
    );
    codes.sort_unstable();
    let plan = compilation.program.as_ref().map(|program| (&program.plan.vars, &program.plan.nodes));
    let text = format!("{codes:?} {plan:?}");
    text.split("Place {")
        .map(|part| part.split_once('}').filter(|_| part.starts_with(" file")).map_or(part, |(_, rest)| rest))
        .collect()
}

#[test]
fn a_base_with_random_overlays_compiles_to_the_pipeline_written_out() {
    let seeds: u64 = std::env::var("SEEDS").map_or(50, |count| count.parse().unwrap());
    let compiled = AtomicU64::new(0);
    check_all(&Vec::from_iter((0..seeds).map(|seed| (format!("channels, seed {seed}"), seed))), |&seed| {
        let (job, mut model) = (Job::new(), Model::new(seed));
        job.write("scale.comp.yaml", SCALE).write("base.yaml", model.text());
        let overlays = model.overlays();
        for (name, content) in &overlays {
            job.write(name, format!("{content:#}"));
        }
        job.write("written.yaml", model.text());
        let (overlaid, written) = (
            compile(&job, "base.yaml", Selection::of_channel("one")),
            compile(&job, "written.yaml", Selection::default()),
        );
        if meaning(&overlaid) != meaning(&written) {
            let errors = Vec::from_iter(overlaid.diagnostics.iter().map(|found| &found.message));
            return vec![format!(
                "{errors:?}\nthese overlays:\n{overlays:?}\ndo not give:\n{}",
                model.text()
            )];
        }
        let Some(program) = overlaid.program else { return Vec::new() };
        compiled.fetch_add(1, Ordering::Relaxed);
        let again = clinker_compiler::recompile(&program.sources).output;
        Vec::from_iter(
            (again != Some((program.plan, program.sources)))
                .then(|| "its sources compile to another plan".to_owned()),
        )
    });
    assert!(
        std::env::var_os("ONLY").is_some() || compiled.into_inner() > seeds / 2,
        "too few pipelines compile"
    );
}
