//! Checks a whole pipeline: its settings, its graph, and each node in flow order.

mod builder;
mod calls;
mod documents;
pub mod error_handling;
mod incremental;
pub mod manifest;
mod needs;
mod paths;
mod rejects;
pub mod settings;
mod sharing;
mod wiring;
mod workbooks;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::builder::GraphBuilder;
pub use self::calls::{MAX_DEPTH, MAX_VERTICES};
pub use self::settings::{default_settings, rules_root};
use self::sharing::Scope;
use crate::composition::Library;
use crate::config::{Document, NOTES, Shape, keys, validate};
use crate::db::{self, Db, Unit};
use crate::diagnostic::{Code, Owner};
use crate::model::{Analysis, Effective, Globals, PlanSettings};
use crate::nodes::{NodeInput, allow, check_node, variables};

pub static FILE: Shape = Shape::Record(&[ROOT]);

keys! { pub ROOT:
    pipeline: Record(&[settings::PIPELINE]), required, "The pipeline's name and settings.";
    nodes: List(&Node), required, "Sources, the steps after them, and sinks, in any order.";
    error_handling: Record(&[error_handling::ERROR_HANDLING]), "What happens to a record that fails.";
    ..NOTES;
}

/// Checks the pipeline file of `unit`, whose text is readable, or else what overlays have made of it. `base` is the
/// analysis of the pipeline without them. Returns the query of each vertex that has one.
pub fn check<'db>(
    db: &'db dyn Db,
    unit: Unit,
    effective: Option<Arc<Effective>>,
    base: Option<&Analysis>,
    analysis: &mut Analysis,
) -> Vec<Option<NodeInput<'db>>> {
    let (file, report) = (unit.file(db), &mut analysis.report);
    report.diagnostics.extend(db::yaml_errors(db, file, Code::E501));
    let items = effective.as_ref().map_or(&db::tree(db, file).items, |effective| &effective.items);
    if items.is_empty() {
        return Vec::new();
    }
    let document = &Document::new(items, Owner::Pipeline, Some(&unit.options(db).environment));
    let edited_bodies = &Document::new(if effective.is_some() { items } else { &[] }, Owner::Pipeline, None);
    let root = document.root(&FILE);
    validate(root, "a pipeline file", report);
    let pipeline = root.get(ROOT::pipeline);
    report.allowed = allow::allowed(pipeline.get(allow::ALLOW), report);
    report.opted_in = allow::opted_in(pipeline.get(settings::PIPELINE::warn), report);
    let library = Library::load(db, unit, root.get(ROOT::nodes), report);
    let mut builder = GraphBuilder::new(
        [document, edited_bodies],
        effective.clone(),
        root.get(ROOT::nodes),
        &library,
        report,
    );
    let writers = needs::writers(&builder, report);
    let globals = Globals {
        vars: variables::vars(pipeline.get(settings::PIPELINE::vars), report),
        date_formats: settings::date_formats(pipeline.get(settings::PIPELINE::date_formats), report),
        rules_root: settings::rules_root(
            db,
            unit,
            pipeline.get(settings::PIPELINE::rules_path).text(),
            report,
        ),
        source_paths: builder.source_paths(),
        declared: effective.iter().flat_map(|effective| effective.new_variables.clone()).collect(),
        channel: effective.as_ref().and_then(|effective| effective.overlays.channel.clone()),
        ..Globals::default()
    };
    let errors = error_handling::lower(root.get(ROOT::error_handling), &builder, report);
    let header = pipeline.get(settings::PIPELINE::name).text().zip(settings::lower(pipeline, report));
    analysis.header = header.map(|(name, settings)| PlanSettings {
        name: name.to_owned(),
        settings,
        vars: globals.vars.clone(),
        errors,
    });

    let vars = globals.vars.clone();
    let mut scopes = BTreeMap::new();
    for (call, globals) in builder.scopes(globals, &writers, report) {
        let prefix = builder.graph.prefix(call);
        scopes.insert(call, Scope::new(db, &globals, base.and_then(|base| base.scopes.get(&prefix))));
        analysis.scopes.insert(prefix, globals);
    }
    analysis.order = builder.graph.flow_order();
    let mut queries = vec![None; builder.graph.len()];
    for &id in &analysis.order {
        let (inputs, vertex) = (builder.connect(id, report), &builder.graph[id]);
        let checked = if vertex.kind.is_port() {
            Arc::new(builder.check_port(id, inputs.first().and_then(Option::as_deref)))
        } else {
            let input = scopes[&vertex.call].query(db, unit.base(db), builder.node(id).own_items(), inputs);
            queries[id.index()] = Some(input);
            Arc::clone(check_node(db, input))
        };
        builder.graph[id].checked = Some(checked);
    }
    builder.describe_calls();
    needs::check(&mut builder, &writers, report);
    documents::check(root.get(ROOT::error_handling), &builder, &analysis.order, report);
    rejects::check(root.get(ROOT::error_handling), &builder, &analysis.order, report);
    let state = incremental::check(root, &builder, report);
    if let Some(header) = &mut analysis.header {
        header.settings.state = state;
    }
    paths::check(db, unit, root, &builder.graph, report);
    needs::check_parameters(&builder.graph, &vars, report);
    analysis.graph = builder.graph;
    queries
}
