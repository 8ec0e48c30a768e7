//! Checks a whole pipeline: its settings, its graph, and each node in flow order.

mod assemble;
mod builder;
mod calls;
mod documents;
mod error_handling;

mod locate;
mod manifest;
mod needs;
mod paths;
mod sections;
mod settings;
#[cfg(test)]
mod tests;
mod variables;

mod wiring;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use clinker_grammar::Span;
use clinker_plan::errors::ErrorHandling;
use clinker_plan::{Name, Node, Settings, Value, Variable};

pub use self::assemble::assemble;
use self::builder::Builder;
pub use self::locate::Locator;
pub use self::locate::{locate, yaml_errors};
pub use self::settings::{default_settings, rules_root};
pub use self::variables::{
    DECLARATION, Declared, VARIABLE_TYPE, VariableScope, declarations, own_name, vars,
};
use crate::composition::{Body, Library};
use crate::config::{Document, Key, NOTES, Shape, validate};
use crate::diagnostic::{Code, Diagnostic, Loc, Owner};
use crate::model::{Graph, VertexId};
use crate::nodes::{NodeInput, check_node};
use crate::queries::{self, Db, Job};
use crate::report::Report;
use crate::seatunnel::{self, Unlearned};

pub static FILE: Shape = Shape::Record(&[&[
    Key::new("pipeline", settings::PIPELINE, "The pipeline's name and settings.").required(),
    Key::new("nodes", Shape::List(&Shape::Node), "Sources, the steps after them, and sinks, in any order.")
        .required(),
    Key::new("error_handling", error_handling::ERROR_HANDLING, "What happens to a record that fails."),
    NOTES,
]]);

/// What every node is checked against. It changes only with the edits that bear on all nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Globals {
    pub vars: Vec<Variable>,
    /// The variables of all transforms.
    pub declared: Vec<Declared>,
    /// Each name that a node can read, and the name in a plan of the node whose records it gives.
    pub node_names: BTreeMap<Name, Name>,
    pub date_formats: Vec<String>,
    /// Where CXL modules are.
    pub rules_root: PathBuf,
    /// For the nodes of a composition.
    pub body: Option<Body>,
}

#[salsa::interned(debug)]
pub struct GlobalsId<'db> {
    #[returns(ref)]
    pub get: Globals,
}

impl Globals {
    /// What comes before a name of this scope in a plan.
    pub fn prefix(&self) -> &str {
        self.body.as_ref().map_or("", |body| &body.prefix)
    }

    /// What a hidden column holds for a record that has not been given a value.
    pub fn hidden_default(&self, column: &str) -> Value {
        let name = column.strip_prefix("$record.");
        let is_it = |declared: &&Declared| {
            declared.scope == VariableScope::Record && Some(&*declared.variable.name) == name
        };
        let withheld = self.body.iter().flat_map(|body| &body.withheld);
        self.declared
            .iter()
            .chain(withheld)
            .find(is_it)
            .map(|declared| declared.variable.default.clone())
            .unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Analysis {
    pub diagnostics: Vec<Diagnostic>,
    pub graph: Graph,
    /// The vertices in flow order.
    order: Vec<VertexId>,
    pub header: Option<Header>,
    /// The nodes of a SeaTunnel job, whose vertices need no further lowering.
    pub lowered: Vec<Node>,
    pub unlearned: Vec<Unlearned>,
    /// What the pipeline's own keys used.
    pub report: Report,
}

pub struct Header {
    pub name: String,
    pub settings: Settings,
    pub vars: Vec<Variable>,
    /// A source is named by its index in the graph.
    pub errors: ErrorHandling,
}

#[salsa::tracked(no_eq)]
pub fn analyse(db: &dyn Db, job: Job) -> Analysis {
    let mut analysis = Analysis::default();
    let file = job.file(db);
    if let Some((offset, cause)) = &queries::text(db, file).fault {
        let at = Loc::Text { file: file.path(db).into(), span: Span::new(*offset, *offset) };
        analysis.report.add(Diagnostic::new(
            Code::E500,
            at,
            format!("cannot read `{}`: {cause}", file.path(db).display()),
        ));
    } else if queries::is_seatunnel(db, job) {
        seatunnel::check(db, job, &mut analysis);
    } else {
        analysis.report.diagnostics.extend(yaml_errors(db, file, Code::E501));
        let items = &queries::tree(db, file).items;
        if !items.is_empty() {
            analysis.check(
                db,
                job,
                &Document::new(items, Owner::Pipeline, Some(&job.options(db).environment)),
            );
        }
    }
    analysis.diagnostics = Locator::new(db, job, &analysis.graph).diagnostics(&analysis.report);
    analysis
}

impl Analysis {
    fn check(&mut self, db: &dyn Db, job: Job, document: &Document<'_>) {
        let (root, report) = (document.root(&FILE), &mut self.report);
        validate(root, "a pipeline file", report);
        let pipeline = root.get("pipeline");
        let library = Library::load(db, job, root.get("nodes"), report);
        let mut builder = Builder::new(document, root.get("nodes"), &library, report);
        let writers = variables::writers(&builder, report);
        let globals = Globals {
            vars: variables::vars(pipeline.get("vars"), report),

            date_formats: settings::date_formats(pipeline.get("date_formats"), report),
            rules_root: settings::rules_root(db, job, pipeline.get("rules_path").text(), report),
            ..Globals::default()
        };
        let errors = error_handling::lower(root.get("error_handling"), &builder, report);
        let header = pipeline.get("name").text().zip(settings::lower(pipeline, report));
        self.header = header.map(|(name, settings)| Header {
            name: name.to_owned(),
            settings,
            vars: globals.vars.clone(),
            errors,
        });

        let scopes = builder.scopes(globals, &writers, report).into_iter();
        let scopes: BTreeMap<_, _> =
            scopes.map(|(call, globals)| (call, GlobalsId::new(db, globals))).collect();
        self.order = builder.graph.flow_order();
        for &id in &self.order {
            let (inputs, vertex) = (builder.connect(id, report), &builder.graph[id]);
            let checked = if vertex.kind.is_port() {
                Arc::new(builder.check_port(id, inputs.first().and_then(Option::as_deref)))
            } else {
                let input =
                    NodeInput::new(db, job, scopes[&vertex.call], builder.node(id).own_items(), inputs);
                Arc::clone(check_node(db, input))
            };
            builder.graph[id].checked = Some(checked);
        }
        builder.describe_calls();
        needs::check(&mut builder, &writers, report);
        documents::check(root.get("error_handling"), &builder, &self.order, report);
        paths::check(db, job, root, &builder.graph, report);
        self.graph = builder.graph;
    }
}
