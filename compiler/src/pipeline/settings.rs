//! The `pipeline` block.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clinker_plan::source::Conversion;
use clinker_plan::{Settings, Type};

use super::manifest;
use super::variables::VAR;
use crate::config::{Key, Setting, Shape};
use crate::db::{Db, Unit};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::Report;

pub const PIPELINE: Shape = Shape::Record(&[&[
    Key::new("name", Shape::Text, "The pipeline's name, in `$pipeline.name`, metrics and lineage.")
        .required(),
    Key::new("vars", Shape::Map(&VAR), "Constants that CXL reads as `$vars.NAME`, and `--var` can replace."),
    Key::new(
        "date_formats",
        Shape::List(&Shape::Text),
        "Patterns to try first for date columns with no `format`.",
    ),
    Key::new("memory", Shape::Record(&[MEMORY]), "How much data a run holds before it spills to disk."),
    Key::new("concurrency", Shape::Record(&[CONCURRENCY]), "How much of the machine a run uses."),
    Key::new("rules_path", Shape::Text, "The root folder of CXL modules."),
    Key::new("metrics", Shape::Record(&[METRICS]), "Where a run leaves its figures."),
    Key::new("batch_size", Shape::POSITIVE, "A hint, with no effect."),
    Key::refused("date_locale", Code::E119, "it is retired; list the patterns under `date_formats`"),
    Key::refused("log_rules", Code::E124, "it is retired; remove it, and use a transform's `log`"),
    Key::refused("include_provenance", Code::E125, "it is retired; set `write_meta: true` on the sink"),
]]);

const MEMORY: &[Key] = &[
    Key::new("limit", Shape::Text, "Bytes, with an optional K, M or G.").default("512M"),
    Key::new("backpressure", Shape::Word(&["pause", "spill", "both"]), "A hint, with no effect."),
    Key::new("resume_threshold", Shape::Number, "A hint, with no effect: above 0 and below 0.8.")
        .code(Code::E324),
];

const CONCURRENCY: &[Key] = &[
    Key::new("threads", Shape::COUNT, "How many threads work at once; 0 is one for each core.").default("0"),
    Key::new("chunk_size", Shape::COUNT, "A hint, with no effect."),
];

const METRICS: &[Key] =
    &[Key::new("spool_dir", Shape::DataPath, "The folder that gets a JSON file for each run.")];

/// The settings of a pipeline that gives none. `anywhere` is any setting of its file.
pub fn default_settings(anywhere: Setting<'_>) -> Settings {
    lower(anywhere.get("").read_as(&PIPELINE), &mut Report::default()).expect("the defaults are sound")
}

pub fn lower(pipeline: Setting<'_>, report: &mut Report) -> Option<Settings> {
    let (limit, resume) =
        (pipeline.get("memory").get("limit"), pipeline.get("memory").get("resume_threshold"));
    if resume.number().is_some_and(|share| share <= 0.0 || share >= 0.8) {
        report.add(Diagnostic::new(
            Code::E324,
            resume.loc(),
            "`resume_threshold` must be above 0 and below 0.8",
        ));
    }
    let memory_limit = clinker_plan::units::memory(limit.text()?).map_or_else(
        |cause| report.fail(Diagnostic::new(Code::E504, limit.loc(), format!("`memory.limit`: {cause}"))),
        Some,
    );
    Some(Settings {
        confines_paths: true,
        memory_limit: memory_limit?,
        threads: NonZeroUsize::new(pipeline.get("concurrency").get("threads").count()?.try_into().ok()?),
        metrics_spool: pipeline.get("metrics").get("spool_dir").deferred(),
    })
}

pub fn date_formats(list: Setting<'_>, report: &mut Report) -> Vec<String> {
    let formats = list.items().filter_map(|item| match Conversion::check_format(item.text()?, Type::Date) {
        Ok(()) => item.text().map(str::to_owned),
        Err(cause) => {
            report.fail(Diagnostic::new(Code::E504, item.loc(), format!("`date_formats`: {cause}")))
        }
    });
    formats.collect()
}

/// The folder of CXL modules: `--rules-path`, `rules_path`, the workspace's setting, or `rules`.
pub fn rules_root(db: &dyn Db, unit: Unit, rules_path: Option<&str>, report: &mut Report) -> PathBuf {
    let options = unit.options(db);
    let named = options.rules_path.clone().or_else(|| rules_path.map(PathBuf::from));
    let in_manifest = manifest::rules_root(db, unit, report);
    options.workspace.join(named.or(in_manifest).unwrap_or_else(|| "rules".into()))
}
