//! `clinker check --data`: what the head of each source's files says about its schema, as diagnostics.

use std::collections::BTreeMap;
use std::path::Path;

use clinker_columns::error::Result;
use clinker_compiler::diagnostic::Code;
use clinker_compiler::{Database, Diagnostic};
use clinker_engine::context::Options;
use clinker_engine::dead_letters::FailureKind;
use clinker_engine::nodes::source::head;
use clinker_formats::bytes::HEAD_BYTES;
use clinker_plan::Name;
use clinker_plan::errors::Strategy;

use crate::args::Workspace;

/// What one diagnostic stands for. Its first case speaks for the others, so thousands of files give few.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Stop,
    Malformed,
    Column(Name),
    Warning(String),
}

/// Nothing, for a pipeline that has an error of its own.
pub fn check(
    path: &Path,
    compiler: clinker_compiler::Options,
    workspace: &Workspace,
) -> Result<Vec<Diagnostic>> {
    let mut options = Options {
        input_base: compiler.input_base.clone(),
        workspace: compiler.root().to_owned(),
        allow_absolute_paths: compiler.allow_absolute_paths,
        offline: true,
        environment: workspace.environment(),
        connectors: Some(&clinker_connectors::Bundled),
        ..Options::default()
    };
    let database = Database::default();
    let job = database.unit(path, compiler);
    let Some((plan, _)) = database.compile(job).output else { return Ok(Vec::new()) };
    options.allow_absolute_paths |= !plan.settings.confines_paths;
    let goes_on = |kind| {
        plan.errors.strategy == Strategy::Continue
            && (kind != FailureKind::Type || plan.errors.dead_letters.is_some())
    };
    let mut found: BTreeMap<(Name, Subject), (Diagnostic, u64)> = BTreeMap::new();
    head::read(&plan, &options, HEAD_BYTES, |node, head| {
        let mut add = |subject: Subject, stops: bool, message: String, help: Option<String>| {
            let column = if let Subject::Column(name) = &subject { Some(name.clone()) } else { None };
            let describe = || {
                let at =
                    database.declaration(job, &node.name, column.as_deref()).expect("a source is declared");
                let diagnostic = Diagnostic::new(if stops { Code::E851 } else { Code::W850 }, at, message);
                (help.into_iter().fold(diagnostic, Diagnostic::help), 0)
            };
            found.entry((node.name.clone(), subject)).or_insert_with(describe).1 += 1;
        };
        for warning in head.warnings {
            add(Subject::Warning(warning.replace(&head.file, "")), false, warning, None);
        }
        for failure in head.failures {
            let message = format!("source `{}`: {}, {}", node.name, head.file, failure.detail);
            add(
                failure.field.map_or(Subject::Malformed, Subject::Column),
                !goes_on(failure.kind),
                message,
                None,
            );
        }
        if let Some(stop) = head.stop {
            add(Subject::Stop, !(stop.is_structural && node.rejects_files()), stop.message, stop.help);
        }
    })?;
    let counted = |(diagnostic, count): (Diagnostic, u64)| match count {
        1 => diagnostic,
        _ => diagnostic.here(format!("and {} more like it", count - 1)),
    };
    let mut diagnostics: Vec<_> = found.into_values().map(counted).collect();
    diagnostics.sort_by_key(|diagnostic| diagnostic.labels[0].at.span.start);
    Ok(diagnostics)
}
