//! Checks the xlsx sinks that have the same `path`, and so make one workbook.

use clinker_plan::NodeKind;
use clinker_plan::sink::{OutputFiles, Sink, WriteFormat};
use indexmap::IndexMap;

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Graph, Report, VertexId};

/// Returns the sinks that add a sheet to the file of an earlier one.
pub fn check(graph: &Graph, report: &mut Report) -> Vec<VertexId> {
    let mut workbooks: IndexMap<&str, Vec<(VertexId, &Sink)>> = IndexMap::new();
    for (id, vertex) in graph.vertices() {
        let kind = vertex.checked.as_ref().and_then(|checked| checked.lowered.kind.as_ref());
        if let Some(NodeKind::Sink(sink)) = kind
            && let Some(path) = sink.workbook()
        {
            workbooks.entry(path).or_default().push((id, sink));
        }
    }
    for (path, sinks) in &workbooks {
        for (at, &(id, sink)) in sinks.iter().enumerate() {
            let conflicts = sinks[..at].iter().filter_map(|&(earlier, other)| {
                let diagnostic =
                    conflict(path, (&graph[earlier].title(), other), sink, graph[id].name_at.clone())?;
                Some(diagnostic.label(graph[earlier].name_at.clone(), "the other sink"))
            });
            report.diagnostics.extend(conflicts.take(1).map(|diagnostic| graph.about(id, diagnostic)));
        }
    }
    workbooks.values().flat_map(|sinks| &sinks[1..]).map(|(id, _)| *id).collect()
}

/// Why `sink` cannot share the workbook `path` with the sink `other`, which is given with its title.
fn conflict(path: &str, (title, other): (&str, &Sink), sink: &Sink, at: Loc) -> Option<Diagnostic<Loc>> {
    let (Some(WriteFormat::Xlsx(own)), Some(WriteFormat::Xlsx(theirs))) = (sink.format(), other.format())
    else {
        return None;
    };
    if own.sheet.to_lowercase() == theirs.sheet.to_lowercase() {
        let message = format!("{title} also writes the sheet `{}` of `{path}`", theirs.sheet);
        return Some(
            Diagnostic::new(Code::E322, at, message).help("give one of them another `options.sheet`"),
        );
    }
    let (own, theirs) = sink.files().zip(other.files())?;
    let refuse = |cause: &str| {
        Diagnostic::new(
            Code::E435,
            at.clone(),
            format!("it shares the workbook `{path}` with {title}, {cause}"),
        )
    };
    if own.path.fans_out() || own.split.is_some() || theirs.split.is_some() {
        let diagnostic = refuse("so neither can write several files, by `split` or by fan-out");
        return Some(diagnostic.help("give each a `path` of its own"));
    }
    let keys = [
        ("`if_exists` or `unique_suffix_width`", own.if_exists != theirs.if_exists),
        ("`write_meta`", own.write_meta != theirs.write_meta),
        ("`create_dirs`", own.creation.makes_folders != theirs.creation.makes_folders),
        ("`file_mode`", own.creation != theirs.creation),
        ("how it is reached", *own != OutputFiles { path: own.path.clone(), ..theirs.clone() }),
    ];
    let (key, _) = keys.into_iter().find(|(_, differs)| *differs)?;
    Some(refuse(&format!("but they differ in {key}")).help("give both the same settings for the file"))
}
