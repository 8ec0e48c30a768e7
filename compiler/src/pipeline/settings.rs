//! The `pipeline` block.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clinker_plan::conversion::Conversion;
use clinker_plan::incremental::DEFAULT_STATE_DIR;
use clinker_plan::{Settings, Type};
use clinker_semantics::convert::Convert;

use super::manifest;
use super::variables::VAR;
use crate::config::{Key, Setting, Shape, keys};
use crate::db::{Db, Unit};
use crate::diagnostic::Code;
use crate::model::Report;
use crate::nodes::allow;
use crate::nodes::{parameters, remote};

keys! { pub PIPELINE:
    name: Text, required, "The pipeline's name, in `$pipeline.name`, metrics and lineage.";
    vars: Map(&VAR), "Constants that CXL reads as `$vars.NAME`, and `--var` can replace.";
    date_formats: List(&Text), "Patterns to try first for date columns with no `format`.";
    memory: Record(&[MEMORY]), "How much data a run holds before it spills to disk.";
    concurrency: Record(&[CONCURRENCY]), "How much of the machine a run uses.";
    ..allow::ALLOW;
    warn: allow::CODES, "The opt-in lints to turn on, as in `[W990]`.";
    rules_path: Text, "The root folder of CXL modules.";
    metrics: Record(&[METRICS]), "Where a run leaves its figures.";
    state: Record(&[STATE]), "Where incremental sources remember what they have loaded.";
    batch_size: Shape::POSITIVE, "A hint, with no effect.";
    ..Key::refused("date_locale", Code::E119, "it is retired; list the patterns under `date_formats`");
    ..Key::refused("log_rules", Code::E124, "it is retired; remove it, and use a transform's `log`");
    ..Key::refused("include_provenance", Code::E125, "it is retired; set `write_meta: true` on the sink");
}

keys! { MEMORY:
    limit: Text, default("512M"), "Bytes, with an optional K, M or G.";
    backpressure: Word(&["pause", "spill", "both"]), "A hint, with no effect.";
    resume_threshold: Number, code(Code::E324), "A hint, with no effect: above 0 and below 0.8.";
}

keys! { CONCURRENCY:
    threads: Shape::COUNT, default("0"), "How many threads work at once; 0 is one for each core.";
    chunk_size: Shape::COUNT, "A hint, with no effect.";
}

keys! { pub STATE:
    name: DataPath, "The state's name, which may hold `{vars.NAME}`. By default it is the pipeline's. Under a channel, `.CHANNEL` follows it.";
    dir: DataPath, default(DEFAULT_STATE_DIR), "The folder of the state's files, by its path or URL.";
    ..remote::CONNECTION;
    ..remote::DATASOURCE;
}

keys! { pub METRICS:
    spool_dir: DataPath, "The folder that gets a JSON file for each run.";
}

/// The settings of a pipeline that gives none. `anywhere` is any setting of its file.
pub fn default_settings(anywhere: Setting<'_>) -> Settings {
    lower(anywhere.absent().read_as(&Shape::Record(&[PIPELINE])), &mut Report::default())
        .expect("the defaults are sound")
}

pub fn lower(pipeline: Setting<'_>, report: &mut Report) -> Option<Settings> {
    let (limit, resume) = (
        pipeline.get(PIPELINE::memory).get(MEMORY::limit),
        pipeline.get(PIPELINE::memory).get(MEMORY::resume_threshold),
    );
    if resume.number().is_some_and(|share| share <= 0.0 || share >= 0.8) {
        report.add(resume.diagnostic(Code::E324, "`resume_threshold` must be above 0 and below 0.8"));
    }
    let memory_limit = clinker_plan::units::memory(limit.text()?).map_or_else(
        |cause| report.fail(limit.diagnostic(Code::E504, format!("`memory.limit`: {cause}"))),
        Some,
    );
    Some(Settings {
        confines_paths: true,
        state: None,
        memory_limit: memory_limit?,
        threads: NonZeroUsize::new(
            pipeline.get(PIPELINE::concurrency).get(CONCURRENCY::threads).count()?.try_into().ok()?,
        ),
        metrics_spool: parameters::path(pipeline.get(PIPELINE::metrics).get(METRICS::spool_dir), report),
    })
}

pub fn date_formats(list: Setting<'_>, report: &mut Report) -> Vec<String> {
    let formats = list.items().filter_map(|item| match Conversion::check_format(item.text()?, Type::Date) {
        Ok(()) => item.text().map(str::to_owned),
        Err(cause) => report.fail(item.diagnostic(Code::E504, format!("`date_formats`: {cause}"))),
    });
    formats.collect()
}

/// The folder of CXL modules: `--rules-path`, `rules_path`, the workspace's setting, or `rules`.
pub fn rules_root(db: &dyn Db, unit: Unit, rules_path: Option<&str>, report: &mut Report) -> PathBuf {
    let options = unit.options(db);
    let named = options.rules_path.clone().or_else(|| rules_path.map(PathBuf::from));
    let in_manifest = manifest::read(db, unit, report).and_then(|manifest| manifest.rules_root.clone());
    let own = options.workspace.join(named.as_deref().unwrap_or("rules".as_ref()));
    if options.outer_workspace.is_some() {
        unit.disk(db).depend(db);
        if own.is_dir() {
            return own;
        }
    }
    options.root().join(named.or(in_manifest).unwrap_or_else(|| "rules".into()))
}
