//! Reports the columns of Parquet sinks whose types are in doubt. Only a whole plan shows them.

use clinker_plan::analysis::parquet::{Cause, Doubt};
use clinker_plan::sink::WriteFormat;
use clinker_plan::{NodeKind, Type};

use super::assemble::assemble;
use crate::db::{Db, Unit};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Analysis, Report, Vertex, VertexId};

/// What there is to say of each Parquet sink. `analysis` has found no error.
pub fn reports(db: &dyn Db, unit: Unit, analysis: &Analysis) -> Vec<(VertexId, Report)> {
    let sinks: Vec<_> = analysis.graph.vertices().filter(|(_, vertex)| is_parquet_sink(vertex)).collect();
    if sinks.is_empty() {
        return Vec::new();
    }
    let doubts = assemble(db, unit, analysis).map_or_else(Vec::new, |assembled| assembled.doubts);
    let report = |(id, vertex): (VertexId, &Vertex)| {
        let mut report = Report::default();
        let own = doubts.iter().filter(|doubt| doubt.sink == vertex.path);
        own.for_each(|doubt| report.add(diagnostic(doubt, vertex.name_at.clone())));
        report.prefix_messages(|| vertex.title());
        (id, report)
    };
    sinks.into_iter().map(report).collect()
}

fn is_parquet_sink(vertex: &Vertex) -> bool {
    let kind = vertex.checked.as_ref().and_then(|checked| checked.lowered.kind.as_ref());
    matches!(kind, Some(NodeKind::Sink(sink)) if matches!(sink.format(), Some(WriteFormat::Parquet(_))))
}

fn diagnostic(Doubt { column, incoming, cause, .. }: &Doubt, at: Loc) -> Diagnostic<Loc> {
    let is_plain = column.chars().all(|character| character.is_alphanumeric() || character == '_');
    let name = if is_plain { column.to_string() } else { format!("{column:?}") };
    let diagnostic = match *cause {
        Cause::Untyped { fitting } => {
            let scale = if fitting == Type::DECIMAL { ", scale: 6" } else { "" };
            Diagnostic::new(Code::W957, at, format!("`{column}` has the type `any`, so Parquet gets it as JSON text"))
                .help(format!(
                    "add its type to the sink's `schema`, as in `{{ name: {name}, type: {fitting}{scale} }}`; `type: any` keeps JSON"
                ))
        }
        Cause::Unbounded { is_list } => {
            let ty = if is_list { "array(decimal)" } else { "decimal" };
            let message = format!(
                "`{column}` comes from a division or an average, and a value with more than 18 places will fail the run"
            );
            Diagnostic::new(Code::W957, at, message).help(format!(
                "round it in CXL, or add `{{ name: {name}, type: {ty}, scale: 6 }}` to the sink's `schema`"
            ))
        }
        Cause::ScaleAbovePrecision(scale) => {
            let message = format!("`{column}` would have {scale} places, which is more than its `precision`");
            Diagnostic::new(Code::E613, at, message)
                .help("in the sink's `schema`, give it a `scale` that is at most its `precision`")
                .unless_stored()
        }
    };
    let diagnostic = diagnostic.here("this Parquet sink");
    match incoming {
        Some(incoming) => diagnostic.label(Loc::Column(incoming.clone()), "the column comes from here"),
        None => diagnostic,
    }
}
