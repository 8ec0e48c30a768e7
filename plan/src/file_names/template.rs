//! From a sink's path template, and a split's naming, to the names of files.

use std::path::{Path, is_separator};

use chrono::{DateTime, Utc};

use crate::Deferred;
use crate::sink::{NamePart, PathPart, PathTemplate, PathToken, Split};
use crate::url::{shown, split_scheme};

/// Stands for the path of any input. It has two parts, as a URL's bucket and key are.
pub const SOME_INPUT: &str = "some/input";

/// What the tokens of a template stand for.
#[derive(Clone, Copy, Debug)]
pub struct PathValues<'a> {
    /// The input file's path, as `$source.file`. Empty outside a fan-out.
    pub source_path: &'a str,
    pub pipeline_hash: &'a [u8; 32],
    pub started: DateTime<Utc>,
    /// The number of the increment, as a path has it.
    pub increment: &'a str,
    pub execution_id: &'a str,
    pub batch_id: &'a str,
}

impl PathTemplate {
    /// Whether each input file has an output of its own.
    pub fn fans_out(&self) -> bool {
        self.has(&PathToken::SourceFile) || self.has(&PathToken::SourcePath)
    }

    pub fn has(&self, wanted: &PathToken) -> bool {
        self.parts.iter().any(|part| matches!(part, PathPart::Token { token, .. } if token == wanted))
    }

    /// The path that the template gives. `resolve` fills in environment variables. No value is scanned for tokens.
    pub fn render<E>(
        &self,
        values: PathValues<'_>,
        resolve: impl Fn(&Deferred) -> Result<String, E>,
    ) -> Result<String, E> {
        let stem =
            |path: &str| Path::new(path).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let render_part = |part: &PathPart| {
            let (token, before, after) = match part {
                PathPart::Text(text) => return resolve(text),
                PathPart::Token { token, before, after } => (token, before, after),
            };
            let value = match token {
                PathToken::SourceFile => stem(values.source_path),
                PathToken::SourcePath => {
                    split_scheme(values.source_path).map_or(values.source_path, |(_, rest)| rest).to_owned()
                }
                PathToken::StemOf(path) => stem(&shown(&resolve(path)?)),
                PathToken::PipelineHash { digits } => blake3::Hash::from(*values.pipeline_hash)
                    .to_hex()
                    .chars()
                    .take((*digits).into())
                    .collect(),
                PathToken::Timestamp => values.started.format("%Y-%m-%dT%H-%M-%SZ").to_string(),
                PathToken::Increment => values.increment.to_owned(),
                PathToken::ExecutionId => values.execution_id.to_owned(),
                PathToken::BatchId => values.batch_id.to_owned(),
            };
            Ok(if value.is_empty() { value } else { format!("{before}{value}{after}") })
        };
        self.parts.iter().map(render_part).collect()
    }
}

impl Split {
    /// The names of the segments beside the rendered `path`.
    pub fn segment_names(&self, path: &str) -> SegmentNames {
        let (directory, name) = path.split_at(path.rfind(is_separator).map_or(0, |at| at + 1));
        let (stem, extension) =
            super::extension_dot(name).map_or((name, "dat"), |dot| (&name[..dot], &name[dot + 1..]));
        let mut names = SegmentNames { directory: directory.to_owned(), ..SegmentNames::default() };
        for part in &self.naming {
            let side = if names.width == 0 { &mut names.before } else { &mut names.after };
            match part {
                NamePart::Text(text) => side.push_str(text),
                NamePart::Stem => side.push_str(stem),
                NamePart::Extension => side.push_str(extension),
                NamePart::Sequence { width } => names.width = usize::from(*width),
            }
        }
        names
    }
}

/// The file names of one series of segments, which differ only in their number.
#[derive(Clone, Debug, Default)]
pub struct SegmentNames {
    /// Empty, or with a separator at its end.
    pub directory: String,
    before: String,
    width: usize,
    after: String,
}

impl SegmentNames {
    pub fn path(&self, sequence: u64) -> String {
        let Self { directory, before, width, after } = self;
        format!("{directory}{before}{sequence:0width$}{after}")
    }

    /// Whether `file_name` is that of a segment, whatever its number.
    pub fn includes(&self, file_name: &str) -> bool {
        let number = file_name.strip_prefix(&self.before).and_then(|rest| rest.strip_suffix(&self.after));
        number.is_some_and(|number| {
            number.len() >= self.width && number.bytes().all(|byte| byte.is_ascii_digit())
        })
    }
}
