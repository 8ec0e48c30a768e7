//! A sink writes where one of the pipeline's sources looks.

use std::path::{Component, Path, PathBuf};

use clinker_plan::sink::{OutputFiles, PathPart};
use clinker_plan::source::{Files, Matcher};
use clinker_plan::url::is_url;
use clinker_plan::{Deferred, NodeKind};
use clinker_semantics::paths;

use crate::diagnostic::Code;
use crate::lints::{Finding, Lint, Pass, Pipeline};
use crate::nodes::sink::target;

pub const LINT: Lint = Lint { code: Code::W954, explanation: EXPLANATION, passes: &[Pass::Pipeline(check)] };

const EXPLANATION: &str = r#"
If a sink's `path` is a source's, the next run reads what this one wrote. If a source's `glob` or `regex` matches it, the
next run is refused. Write elsewhere, or name the output in the source's `exclude`.

```diff in=source
 glob: "*.csv"
+exclude: [out.csv]
```
"#;

fn check(pipeline: &Pipeline<'_>) -> Vec<Finding> {
    let sources: Vec<_> = pipeline
        .kinds()
        .filter_map(|(id, kind)| match kind {
            NodeKind::Source(source) => Some((id, source.files()?)),
            _ => None,
        })
        .collect();
    let options = pipeline.unit.options(pipeline.db);
    let found = pipeline.kinds().filter_map(|(id, kind)| {
        let NodeKind::Sink(sink) = kind else { return None };
        let path = first_file(sink.files()?)?;
        let (source, is_pattern) =
            sources.iter().find_map(|&(source, files)| Some((source, finds(files, &path)?)))?;
        pipeline.unit.disk(pipeline.db).depend(pipeline.db);
        (paths::resolve(&options.input_base) == paths::resolve(&options.output_base)).then_some(())?;
        let source = &pipeline.graph[source];
        let (effect, help) = match is_pattern {
            true => (
                "and so the next run is refused",
                format!("write elsewhere, or give the source `exclude: [{path}]`"),
            ),
            false => ("and so the next run reads this one's output", "write to another path".to_owned()),
        };
        pipeline.with_node(id, |node| {
            let message = format!("it writes `{path}`, which {} finds, {effect}", source.title());
            let warning = node.config().get(target::KEYS::path).diagnostic(LINT.code, message);
            Some((Some(id), warning.label(source.name_at.clone(), "this source").help(help)))
        })
    });
    found.collect()
}

/// The first file that a sink writes, unless its path has a placeholder or a token, or is a URL, or it has partitions.
fn first_file(files: &OutputFiles) -> Option<String> {
    let texts = files
        .path
        .parts
        .iter()
        .map(|part| if let PathPart::Text(text) = part { text.literal() } else { None });
    let path: String = texts.collect::<Option<_>>()?;
    (files.partitioning.is_none() && !is_url(&path)).then_some(())?;
    Some(plain(&files.split.as_ref().map_or(path.clone(), |split| split.segment_names(&path).path(1))))
}

/// `path` without its `.` components.
fn plain(path: &str) -> String {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    parts.collect::<PathBuf>().to_string_lossy().into_owned()
}

/// If the source would read the file at `path`: whether it finds that by a pattern.
fn finds(files: &Files, path: &str) -> Option<bool> {
    let names = |own: &Deferred| own.literal().is_some_and(|own| plain(&own) == path);
    let is_pattern = match &files.matcher {
        Matcher::Path(own) => names(own).then_some(false)?,
        Matcher::Paths(all) => all.iter().any(names).then_some(false)?,
        Matcher::Glob(pattern) => paths::glob_finds(&plain(&pattern.literal()?), path).then_some(true)?,
        Matcher::Regex { pattern, recursive } => {
            let is_in_reach = Path::new(path).is_relative()
                && !path.starts_with("..")
                && (*recursive || !path.contains('/'));
            (is_in_reach && paths::regex(&pattern.literal()?).ok()?.is_match(path)).then_some(true)?
        }
        Matcher::Tree(_) => return None,
    };
    let file_name = path.rsplit('/').next()?;
    for pattern in &files.exclude {
        let pattern = paths::glob(pattern.literal()?.trim_start_matches("./")).ok()?;
        (!pattern.matches(path) && !pattern.matches(file_name)).then_some(())?;
    }
    Some(is_pattern)
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        sink("", "type: csv, path: ./in.csv", "W954 ./in.csv");
        let copy = |finds: &str, path: &str, expected| {
            let source = format!("type: source, name: more, config: {{ type: csv, schema: [], {finds} }}");
            let out = format!("type: sink, name: out, input: more, config: {{ type: csv, path: '{path}' }}");
            nodes(
                &[&source, &out, "type: transform, name: step, input: rows, config: { cxl: '' }"],
                expected,
            );
        };
        copy("glob: '**/*.csv'", "out/all.csv", "W954 'out/all.csv'");
        copy("regex: 'csv$'", "all.csv", "W954 'all.csv'");
        copy("glob: '*.csv'", "out/all.csv", "");
        copy("glob: '*.csv', exclude: [all*]", "all.csv", "");
        copy("glob: '*.csv'", "${OUT}.csv", "");
        copy("glob: '**/*.csv'", "s3://bucket/all.csv", "");
        sink("", "type: csv, path: in.csv, partition_by: [id]", "");
    }
}
