//! Checks a module or a composition that has no caller, by making one up.
//!
//! The *harness* is the text of a pipeline that imports the module, or that calls the composition with a source on
//! each input port. It exists only in the database, and no diagnostic that a user sees points into it.

use std::path::{Path, PathBuf};

use clinker_grammar::{Span, cxl};
use clinker_plan::Value;
use serde_json::{Value as Json, json};

use super::analyse;
use crate::composition::{self, INPUT_PORT, SIGNATURE};
use crate::config::{Document, Setting};
use crate::db::{self, Database, Db, Options, Selection, Unit, is_composition, is_module};
use crate::diagnostic::{Code, Diagnostic, FileSpan, Owner};
use crate::model::{Report, VariableScope};
use crate::nodes::columns::COLUMN;
use crate::nodes::variables::variable_type;
use crate::pipeline;

/// The name of the transform that imports a module.
const IMPORTER: &str = "module";

/// The mistakes that only the real caller's sources and variables can show.
const NEEDING_A_CALLER: [Code; 8] =
    [Code::E156, Code::E171, Code::E172, Code::E341, Code::E347, Code::E348, Code::E355, Code::E703];

impl Database {
    /// Like [`unit`](Self::unit), but a module or a composition gets a harness. `config` has values for the
    /// composition's parameters. One database holds one harness for a file.
    pub fn unit_of_any(&self, path: &Path, mut options: Options, config: &[(String, Value)]) -> Unit {
        if !is_module(path) && !is_composition(path) {
            return self.unit(path, options);
        }
        options.selection = Selection::default();
        if options.workspace == folder(path) {
            options.workspace = workspace_of(path).to_owned();
        }
        if is_module(path) {
            let root = module_root(self, path, &options);
            (options.workspace, options.outer_workspace, options.rules_path) =
                (root, None, Some(PathBuf::new()));
        }
        options.alone = Some(path.to_owned());
        let harness = path.with_file_name(format!("<caller of {}>", file_name(path)));
        let text = text(self, path, &options, config);
        self.file_or(&harness, || Ok(text.into_bytes()));
        self.unit(&harness, options)
    }

    /// Writes the unit's harness again, if it has one, since its file may have changed.
    pub(crate) fn renew_harness(&mut self, unit: Unit) {
        let options = unit.options(self);
        if let Some(part) = &options.alone {
            let (path, text) = (unit.file(self).path(self).to_owned(), text(self, part, options, &[]));
            self.set_file(&path, text.as_bytes());
        }
    }
}

/// The file that the unit is about: its own, or the one that it is a harness for.
pub fn subject(db: &dyn Db, unit: Unit) -> &Path {
    unit.options(db).alone.as_deref().unwrap_or(unit.file(db).path(db))
}

/// The unit's diagnostics. Those of a harness are only the mistakes that need no caller.
pub fn diagnostics(db: &dyn Db, unit: Unit) -> Vec<Diagnostic> {
    let mut found = analyse(db, unit).diagnostics.clone();
    let Some(part) = &unit.options(db).alone else { return found };
    let is_made_up = |at: &FileSpan| at.file.path == unit.file(db).path(db);
    found.retain_mut(|diagnostic| {
        let primary = &mut diagnostic.labels[0].at;
        if is_made_up(primary) {
            if !matches!(diagnostic.code, Code::E101 | Code::E650) {
                return false;
            }
            *primary = FileSpan { file: db::text(db, db.file(part)).source.clone(), span: Span::default() };
        }
        diagnostic.labels.retain(|label| !is_made_up(&label.at));
        if let Some(message) = diagnostic.message.strip_prefix(&format!("transform `{IMPORTER}`: ")) {
            diagnostic.message = message.to_owned();
        }
        !NEEDING_A_CALLER.contains(&diagnostic.code)
    });
    found
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// The nearest folder around `path` that looks like a workspace, or else its own.
fn workspace_of(path: &Path) -> &Path {
    let is_top =
        |folder: &&Path| ["clinker.toml", "rules", ".git"].iter().any(|name| folder.join(name).exists());
    path.ancestors().skip(1).find(is_top).unwrap_or(folder(path))
}

/// The folder from which the module at `path` is named in a `use`.
fn module_root(database: &Database, path: &Path, options: &Options) -> PathBuf {
    let configured =
        pipeline::rules_root(database, database.unit(path, options.clone()), None, &mut Report::default());
    let tree = cxl::parse(&db::text(database, database.file(path)).source.text);
    let first_import = tree.statements.iter().find_map(|statement| {
        let cxl::Action::Use { path, .. } = &statement.action else { return None };
        Some(path.iter().map(|part| &*part.text).collect::<PathBuf>().with_extension("cxl"))
    });
    let around = || path.ancestors().skip(1);
    let by_setting = around().find(|folder| folder.components().eq(configured.components()));
    let by_import =
        || around().find(|folder| first_import.as_ref().is_some_and(|name| folder.join(name).exists()));
    by_setting.or_else(by_import).unwrap_or(folder(path)).to_owned()
}

fn text(db: &dyn Db, part: &Path, options: &Options, config: &[(String, Value)]) -> String {
    let name = file_name(part).split('.').next().unwrap_or_default().to_owned();
    let nodes = if is_module(part) {
        let relative = part.strip_prefix(&options.workspace).unwrap_or(part).with_extension("");
        let module =
            Vec::from_iter(relative.iter().map(|part| cxl::spell(&part.to_string_lossy()))).join(".");
        let import = json!({ "cxl": format!("use {module}") });
        vec![source("rows", Vec::new()), node("transform", IMPORTER, "rows", import), sink("out", IMPORTER)]
    } else {
        let items = &db::tree(db, db.file(part)).items;
        let document = Document::new(items, Owner::File(part.into()), None);
        let signature =
            (!items.is_empty()).then(|| document.root(&composition::FILE).get(composition::ROOT::_compose));
        caller(&name, &file_name(part), signature, config)
    };
    json!({ "pipeline": { "name": name }, "nodes": nodes }).to_string().replace('$', "$$")
}

/// The nodes around a call of the composition in `file`. Its sources have the names of the ports.
fn caller(name: &str, file: &str, signature: Option<Setting<'_>>, config: &[(String, Value)]) -> Vec<Json> {
    let ports = |key| {
        let declared = signature.into_iter().flat_map(move |signature| signature.get(key).pairs());
        declared.filter_map(|(name, port)| Some((name.raw_text()?, port)))
    };
    let mut call = if name.is_empty() { "call".to_owned() } else { name.to_owned() };
    while ports(SIGNATURE::inputs).any(|(port, _)| port.eq_ignore_ascii_case(&call)) {
        call.push('_');
    }
    let declares = |scopes: &[VariableScope]| {
        let listed = scopes
            .iter()
            .filter_map(|scope| Some((scope, signature?.get(SIGNATURE::scoped_vars).find(scope.name())?)));
        let variables = listed.flat_map(|(scope, variables)| {
            variables.pairs().map(move |(name, variable)| {
                json!({ "name": name.raw_text(), "scope": scope.name(), "type": variable_type(variable).name() })
            })
        });
        Vec::from_iter(variables)
    };
    let lasting = declares(&[VariableScope::Pipeline, VariableScope::Source]);
    let mut nodes = vec![
        source("<nothing>", Vec::new()),
        sink("<nowhere>", "<nothing>"),
        node(
            "transform",
            "<variables>",
            "<nothing>",
            json!({ "cxl": "", "phase": "init", "declares": lasting }),
        ),
    ];
    let (mut inputs, mut of_records) = (serde_json::Map::new(), Some(declares(&[VariableScope::Record])));
    for (port, declaration) in ports(SIGNATURE::inputs) {
        nodes.push(source(port, declaration.get(INPUT_PORT::schema).items().map(column).collect()));
        let mut bound = port;
        if let Some(declares) = of_records.take().filter(|declares| !declares.is_empty()) {
            bound = "<record variables>";
            nodes.push(node("transform", bound, port, json!({ "cxl": "", "declares": declares })));
        }
        inputs.insert(port.to_owned(), bound.into());
    }
    let config: serde_json::Map<_, _> =
        config.iter().map(|(name, value)| (name.clone(), scalar(value))).collect();
    nodes.push(
        json!({ "type": "composition", "name": call, "use": file, "inputs": inputs, "config": config }),
    );
    nodes.extend(
        ports(SIGNATURE::outputs)
            .enumerate()
            .map(|(index, (port, _))| sink(&format!("<{index}>"), &format!("{call}.{port}"))),
    );
    nodes
}

/// A port's column as a source declares it, with the keys that say which values it has.
fn column(declared: Setting<'_>) -> Json {
    fn copy(setting: Setting<'_>) -> Json {
        match setting.scalar() {
            _ if setting.is_list() => setting.items().map(copy).collect(),
            None => setting
                .pairs()
                .map(|(key, value)| (key.raw_text().unwrap_or_default(), copy(value)))
                .collect(),
            Some(written) if let Some(tag) = &written.tag => json!({ &**tag: &*written.text }),
            // A number keeps its digits, which matter to a decimal.
            Some(written) => (&*written.text).into(),
        }
    }
    let keys = [COLUMN::name, COLUMN::type_, COLUMN::scale, COLUMN::default, COLUMN::enum_, COLUMN::multiple];
    keys.into_iter().filter_map(|key| Some((key.name, copy(declared.get(key).given()?)))).collect()
}

fn scalar(value: &Value) -> Json {
    match *value {
        Value::Null => Json::Null,
        Value::Bool(flag) => flag.into(),
        Value::Int(int) => int.into(),
        Value::Float(float) => float.into(),
        _ => value.to_string().into(),
    }
}

fn source(name: &str, schema: Vec<Json>) -> Json {
    json!({ "type": "source", "name": name, "config": { "type": "json", "path": "<given>", "schema": schema } })
}

fn sink(name: &str, input: &str) -> Json {
    node("sink", name, input, json!({ "type": "json", "path": name }))
}

fn node(kind: &str, name: &str, input: &str, config: Json) -> Json {
    json!({ "type": kind, "name": name, "input": input, "config": config })
}
