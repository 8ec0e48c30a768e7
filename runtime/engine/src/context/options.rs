//! What the caller decides about one run of a plan.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_columns::cancel::Cancellation;
use clinker_plan::Level;
use clinker_plan::source::Files;
use clinker_semantics::manifest::Staging;

use super::connectors::Connectors;
use super::{Host, Meter, SystemHost};

#[derive(Clone, Debug)]
pub struct Options {
    /// The pipeline as the user named it, for sidecars and metrics.
    pub pipeline_path: String,
    /// The stored plan that is run, if it is one.
    pub plan_path: Option<PathBuf>,
    /// The pipeline and the files that it uses, which no output may replace.
    pub pipeline_files: Vec<PathBuf>,
    /// Where a source's relative paths start, as the user typed it. Empty is the working directory.
    pub input_base: PathBuf,
    /// The same for everything written.
    pub output_base: PathBuf,
    pub allow_absolute_paths: bool,
    /// Whether URLs are passed over, so that nothing connects and no credential is needed.
    pub offline: bool,
    /// Lets a sink with `if_exists: error` overwrite, and an incremental load give up earlier output.
    pub force: bool,
    pub state: StateUse,
    /// Globs for the loaded files that count as new.
    pub reprocess: Vec<String>,
    /// Has incremental sources read everything, and empties the tables that they feed.
    pub full_refresh: bool,
    pub threads: Option<NonZeroUsize>,
    pub memory_limit: Option<u64>,
    pub spill_dir: Option<PathBuf>,
    /// The spill folder that `clinker.toml` names, which `spill_dir` wins over.
    pub workspace_spill_dir: Option<PathBuf>,
    /// The most bytes that spill files may hold at one time.
    pub spill_cap: Option<u64>,
    /// Which inputs are copied to a local disk before any is read.
    pub staging: Option<Staging>,
    /// Roughly how much input one worker takes at a time. It never changes the output.
    pub block_bytes: usize,
    /// The names of the optimiser's passes that are left out. It never changes the output.
    pub disabled_passes: Vec<String>,
    /// Whether the run keeps to itself what it settles about its inputs.
    pub quiet: bool,
    /// Names and texts that replace the defaults of `$vars`.
    pub vars: Vec<(String, String)>,
    /// Names of sources, each with a file that it reads in place of its own. The paths start at the working directory.
    pub inputs: Vec<(String, PathBuf)>,
    /// Variables that stand in front of the host's environment.
    pub environment: Vec<(String, String)>,
    /// The value of each secret whose variable is unset or empty. Only tests have one.
    pub secret_stand_in: Option<&'static str>,
    pub batch_id: Option<String>,
    /// By default, a new id of the host.
    pub execution_id: Option<String>,
    pub log_level: Level,
    pub host: Arc<dyn Host>,
    pub cancellation: Cancellation,
    /// Takes the figures of each node. It must have been made for the plan that is run.
    pub meter: Option<Arc<Meter>>,
    pub preview: Option<Preview>,
    /// Where `clinker.toml` is.
    pub workspace: PathBuf,
    /// Overrides the environment's and the plan's.
    pub metrics_spool: Option<PathBuf>,
    /// Where the run's OpenLineage events go; `-` is standard output.
    pub lineage_events: Option<PathBuf>,
    /// The file that says what each `metadata_datasource_id` stands for, in place of the usual ones.
    pub datasources: Option<PathBuf>,
    pub connectors: Option<&'static dyn Connectors>,
}

/// What a run does with the state of its incremental sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateUse {
    /// It reads what is new, and stores the state. A [`Preview`] takes no lock, and stores nothing.
    Advance,
    /// It reads everything, and does not even look for the state. This is for a run that publishes nothing.
    Ignore,
}

/// A trial run, which shows what each sink would write and publishes nothing.
#[derive(Clone, Debug)]
pub struct Preview {
    /// How many records each source reads.
    pub records: NonZeroU64,
    /// Standard output if none.
    pub output: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            pipeline_path: String::new(),
            plan_path: None,
            pipeline_files: Vec::new(),
            input_base: PathBuf::new(),
            output_base: PathBuf::new(),
            allow_absolute_paths: false,
            offline: false,
            force: false,
            state: StateUse::Advance,
            reprocess: Vec::new(),
            full_refresh: false,
            threads: None,
            memory_limit: None,
            spill_dir: None,
            workspace_spill_dir: None,
            spill_cap: None,
            staging: None,
            // A block, its columns and its encoded output then fit a 1 MiB L2 cache together.
            block_bytes: 256 << 10,
            disabled_passes: Vec::new(),
            quiet: false,
            vars: Vec::new(),
            inputs: Vec::new(),
            environment: Vec::new(),
            secret_stand_in: None,
            batch_id: None,
            execution_id: None,
            log_level: Level::Info,
            host: Arc::new(SystemHost),
            cancellation: Cancellation::default(),
            meter: None,
            preview: None,
            workspace: PathBuf::new(),
            metrics_spool: None,
            lineage_events: None,
            datasources: None,
            connectors: None,
        }
    }
}

impl Options {
    /// Where the relative paths of a source that reads `files` start.
    pub fn base_of(&self, files: Option<&Files>) -> &Path {
        if files.is_some_and(|files| files.is_resource) { &self.workspace } else { &self.input_base }
    }

    /// The file in which a `metadata_datasource_id` is looked up, if there is one.
    pub fn datasources_file(&self) -> Option<PathBuf> {
        let variable = |name| self.environment(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let home = variable("SEATUNNEL_HOME").map(|home| home.join("config").join("seatunnel.yaml"));
        let mut usual = [self.input_base.join("datasources.yaml")].into_iter().chain(home);
        let named = self.datasources.clone().or_else(|| variable("CLINKER_DATASOURCES"));
        named.or_else(|| usual.find(|path| path.exists()))
    }

    /// The files that the source called `source` reads in place of its own, in order.
    pub fn inputs_of<'a>(&'a self, source: &'a str) -> impl Iterator<Item = &'a PathBuf> {
        self.inputs.iter().filter(move |(name, _)| name == source).map(|(_, path)| path)
    }

    pub fn environment(&self, name: &str) -> Option<String> {
        let given = self.environment.iter().find(|(key, _)| key == name);
        given.map(|(_, value)| value.clone()).or_else(|| self.host.variable(name))
    }
}
