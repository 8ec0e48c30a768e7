//! The command line.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use clinker::Selection;
use clinker_engine::observe::ExplainFormat;
use clinker_plan::Level;

/// Check a batch pipeline, compile it to a plan, and run the plan.
#[derive(Parser)]
#[command(name = "clinker", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a first pipeline for a data file
    Init(Init),
    /// Report every mistake in pipelines, without running them
    Check(Check),
    /// Check a pipeline and write its plan, or upgrade a plan
    Compile(Compile),
    /// Run a plan
    Exec(Exec),
    /// Check a pipeline and run it
    Run(Run),
    /// Show or reset what a pipeline's incremental sources have loaded
    #[command(subcommand)]
    State(StateCommand),
    /// Check or explain the channels and groups of a workspace
    #[command(subcommand)]
    Channels(ChannelsCommand),
    /// Run the tests of pipelines and compositions, which touch no real input or output
    Test(Test),
    /// Print the first rows that leave a node, or follow one record, and write nothing
    Preview(Preview),
    /// Say what a change means for the readers of each output and the suppliers of each input
    Diff(Diff),
    /// Format the CXL of pipelines, compositions and modules
    Fmt(Fmt),
    /// Run a CXL program on one record
    Eval(Eval),
    /// Serve an editor, by the language server protocol on standard input and output
    Lsp(Lsp),
    /// Say what an error or warning code means, or list the codes
    Explain(Explain),
    /// Print the JSON Schema of a pipeline file
    Schema,
    /// Print the man page
    Man,
    /// What Spark's workers run.
    #[command(hide = true)]
    SparkTask { job: PathBuf, task: String, attempt: String },
    /// Print a completion script for a shell
    Completions {
        #[arg(value_enum)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Init {
    /// A CSV, JSON, XML, Parquet, xlsx, EDIFACT, X12, HL7 or SWIFT file, by its path or URL
    pub file: PathBuf,
    /// The pipeline to write, which must not exist yet; `-` is standard output
    #[arg(short, long, value_name = "PIPELINE", default_value = "pipeline.yaml")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct Check {
    /// Pipelines, test files, folders to search, and overlays, modules or compositions, which are checked through the pipelines that use them, or else alone
    #[arg(required_unless_present = "changed", value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Take the paths as changed files: check the pipelines below the working directory that are or use any, or that name a missing file
    #[arg(long)]
    pub changed: bool,
    /// Apply the fixes that are certain, and report what is left
    #[arg(long)]
    pub fix: bool,
    /// Also compare each source's schema with the head of its files
    #[arg(long)]
    pub data: bool,
    #[command(flatten)]
    pub verdict: Verdict,
    #[command(flatten)]
    pub workspace: Workspace,
    #[command(flatten)]
    pub rules: Rules,
}

#[derive(Args)]
pub struct Verdict {
    /// Fail on warnings too
    #[arg(long)]
    pub deny_warnings: bool,
    /// How to print the diagnostics
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,
}

#[derive(Subcommand)]
pub enum ChannelsCommand {
    /// Check every pipeline that a channel or a group of the workspace targets
    Lint {
        #[command(flatten)]
        verdict: Verdict,
        #[command(flatten)]
        workspace: Workspace,
        #[command(flatten)]
        rules: Rules,
    },
    /// Print the overlays that apply to a pipeline, the values that they set, and the nodes that result
    Resolve {
        /// The pipeline
        file: PathBuf,
        /// Fail on warnings too
        #[arg(long)]
        deny_warnings: bool,
        #[command(flatten)]
        workspace: Workspace,
        #[command(flatten)]
        rules: Rules,
    },
    /// Ask about a group
    #[command(subcommand)]
    Group(GroupCommand),
}

#[derive(Subcommand)]
pub enum GroupCommand {
    /// Print the channels whose labels satisfy a group's `match`
    Members {
        /// The group's name
        name: String,
        #[command(flatten)]
        workspace: Workspace,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Annotated source, on standard error
    Text,
    /// An array of objects, on standard output
    Json,
    /// SARIF 2.1.0, on standard output
    Sarif,
    /// Annotations for GitHub Actions, on standard output
    Github,
}

#[derive(Args)]
pub struct Lsp {
    #[command(flatten)]
    pub workspace: Workspace,
    #[command(flatten)]
    pub rules: Rules,
    /// Some clients always pass this.
    #[arg(long, hide = true)]
    stdio: bool,
}

#[derive(Args)]
pub struct Explain {
    /// The code, such as E364
    pub code: Option<String>,
    /// The same, as an option
    #[arg(long = "code", value_name = "CODE", conflicts_with = "code")]
    pub option: Option<String>,
}

#[derive(Args)]
pub struct Compile {
    /// The pipeline, or a plan from an earlier release
    pub file: PathBuf,
    /// Where to write the plan
    #[arg(short, long, value_name = "PLAN", default_value = "plan.bin")]
    pub output: PathBuf,
    #[command(flatten)]
    pub workspace: Workspace,
    #[command(flatten)]
    pub rules: Rules,
}

#[derive(Args)]
pub struct Exec {
    /// A plan that `clinker compile` wrote
    pub plan: PathBuf,
    #[command(flatten)]
    pub workspace: Workspace,
    #[command(flatten)]
    pub execution: Execution,
}

#[derive(Args)]
pub struct Run {
    /// The pipeline
    pub file: PathBuf,
    #[command(flatten)]
    pub workspace: Workspace,
    #[command(flatten)]
    pub rules: Rules,
    #[command(flatten)]
    pub execution: Execution,
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// Print the state as one line of JSON
    Show(State),
    /// Forget what was loaded; the number of the last increment stays, and no output is touched
    Reset {
        #[command(flatten)]
        state: State,
        /// Forget only what this source has loaded
        #[arg(long, value_name = "NAME")]
        source: Option<String>,
    },
}

#[derive(Args)]
pub struct State {
    /// The pipeline, or its plan
    pub file: PathBuf,
    #[command(flatten)]
    pub workspace: Workspace,
    #[command(flatten)]
    pub rules: Rules,
    /// Replace the default of `$vars.NAME`
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = pair)]
    pub vars: Vec<(String, String)>,
    /// Take variables from a YAML map; a later file wins, and --var wins over all
    #[arg(long = "vars-file", value_name = "FILE")]
    pub vars_files: Vec<PathBuf>,
    #[command(flatten)]
    pub log: Log,
}

#[derive(Args)]
pub struct Diff {
    /// The old and the new pipeline or plan; with --against, pipelines and folders to search for them
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Compare with the pipelines of this Git revision
    #[arg(long, value_name = "REF")]
    pub against: Option<String>,
    /// Fail if a change is breaking
    #[arg(long)]
    pub deny_breaking: bool,
    /// How to print the changes
    #[arg(long, value_enum, default_value_t = DiffFormat::Text)]
    pub format: DiffFormat,
    #[command(flatten)]
    pub workspace: Workspace,
    #[command(flatten)]
    pub rules: Rules,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DiffFormat {
    /// A line for each change
    Text,
    /// One object
    Json,
    /// A table, for a pull request
    Markdown,
}

#[derive(Args)]
pub struct Fmt {
    /// Files, and folders to search for them
    #[arg(value_name = "PATH", default_value = ".")]
    pub paths: Vec<PathBuf>,
    /// Write nothing, and fail if a file would change
    #[arg(long)]
    pub check: bool,
    // Formatting reads no other file. These are taken so that one set of flags serves all the commands of a hook.
    #[command(flatten)]
    workspace: Workspace,
    #[command(flatten)]
    rules: Rules,
}

#[derive(Args)]
pub struct Test {
    /// Test files, the files that they test, or folders to search
    #[arg(value_name = "PATH", default_value = ".")]
    pub paths: Vec<PathBuf>,
    /// Rewrite each `expect` that fails, to what the run gave
    #[arg(long)]
    pub update: bool,
    /// List the branches that no record took, and the validations that none failed
    #[arg(long)]
    pub coverage: bool,
    /// How to print the results
    #[arg(long, value_enum, default_value_t = TestFormat::Text)]
    pub format: TestFormat,
    #[command(flatten)]
    pub workspace: Workspace,
    #[command(flatten)]
    pub rules: Rules,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum TestFormat {
    Text,
    Json,
    Junit,
}

#[derive(Args)]
pub struct Preview {
    /// The pipeline, or a plan
    pub file: PathBuf,
    /// The node or NODE.PORT whose rows to print [default: the only sink]
    #[arg(long, value_name = "NAME")]
    pub node: Option<String>,
    /// How many rows to print
    #[arg(short = 'n', value_name = "N", default_value_t = Self::ROWS)]
    pub rows: usize,
    /// Print only the rows that meet this condition
    #[arg(long = "where", value_name = "CXL", allow_hyphen_values = true)]
    pub condition: Option<String>,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t = PreviewFormat::Table)]
    pub format: PreviewFormat,
    /// Instead, print what each node does to the record with this `$source.row`
    #[arg(long, value_name = "SOURCE:ROW", value_parser = record, conflicts_with_all = ["node", "rows", "condition", "format"])]
    pub trace: Option<(String, u64)>,
    /// Replace the default of `$vars.NAME`
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = pair)]
    pub vars: Vec<(String, String)>,
    #[command(flatten)]
    pub workspace: Workspace,
    #[command(flatten)]
    pub rules: Rules,
}

impl Preview {
    pub const ROWS: usize = 10;
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PreviewFormat {
    #[value(alias = "text")]
    Table,
    Csv,
    Json,
}

/// What `--explain` prints.
#[derive(Clone, Copy)]
pub enum Explanation {
    Plan(ExplainFormat),
    /// A page, which has the CXL of the sources too.
    Html,
}

#[derive(Args)]
pub struct Eval {
    /// A file that holds the program
    #[arg(required_unless_present = "lines", conflicts_with = "lines")]
    pub file: Option<PathBuf>,
    /// The program; several are joined by line breaks
    #[arg(short = 'e', long = "expr", value_name = "PROGRAM", allow_hyphen_values = true)]
    pub lines: Vec<String>,
    /// A field of the record: a number, `true`, `false`, `null`, or else text
    #[arg(long = "field", value_name = "NAME=VALUE", value_parser = pair, conflicts_with = "record")]
    pub fields: Vec<(String, String)>,
    /// The record, as a JSON object
    #[arg(long, value_name = "JSON")]
    pub record: Option<String>,
    /// The root folder of CXL modules
    #[arg(long, value_name = "DIR")]
    pub rules_path: Option<PathBuf>,
    #[command(flatten)]
    pub log: Log,
}

#[derive(Args, Clone)]
pub struct Workspace {
    /// The workspace; for a plan, where relative paths start
    #[arg(long, value_name = "DIR")]
    pub base_dir: Option<PathBuf>,
    /// Accept paths that are absolute or leave their folder [env: CLINKER_ALLOW_ABSOLUTE_PATHS]
    #[arg(long)]
    allow_absolute_paths: bool,
    /// The file that resolves `metadata_datasource_id` [env: CLINKER_DATASOURCES]
    #[arg(long, value_name = "FILE")]
    pub datasources: Option<PathBuf>,
    /// Set CLINKER_ENV for the pipeline's placeholders
    #[arg(long, value_name = "NAME")]
    env: Option<String>,
}

#[derive(Args, Clone, Default)]
pub struct Rules {
    /// The root folder of CXL modules
    #[arg(long, value_name = "DIR")]
    pub rules_path: Option<PathBuf>,
    /// Set a variable of a SeaTunnel job
    #[arg(short = 'i', long = "variable", value_name = "NAME=VALUE", value_parser = pair)]
    pub variables: Vec<(String, String)>,
    /// Apply the overlays of this channel, and the groups that its labels choose
    #[arg(long, value_name = "ID")]
    channel: Option<String>,
    /// Apply this group, whatever its `match`; repeat it for more
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<String>,
    /// Apply only the groups that --group names
    #[arg(long)]
    no_auto_groups: bool,
}

impl Rules {
    pub fn selection(&self) -> Selection {
        Selection {
            channel: self.channel.clone(),
            groups: self.groups.clone(),
            no_auto_groups: self.no_auto_groups,
        }
    }
}

#[derive(Args)]
pub struct Log {
    /// The least important lines to print
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = level())]
    pub log_level: Level,
}

#[derive(Args)]
pub struct Execution {
    /// How much data to hold before spilling to disk: bytes, with an optional K, M or G
    #[arg(long, value_name = "SIZE", value_parser = memory_limit)]
    pub memory_limit: Option<MemoryLimit>,
    /// Where to spill [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    pub spill_dir: Option<PathBuf>,
    /// How many threads work at once [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// Replace the default of `$vars.NAME`
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = pair)]
    pub vars: Vec<(String, String)>,
    /// Take variables from a YAML map; a later file wins, and --var wins over all
    #[arg(long = "vars-file", value_name = "FILE")]
    pub vars_files: Vec<PathBuf>,
    /// Read this file in place of the source's own; repeat it for more files
    #[arg(long = "input", value_name = "SOURCE=PATH", value_parser = pair)]
    pub inputs: Vec<(String, String)>,
    /// Overwrite the files of sinks that have `if_exists: error`, and let an incremental load lose history
    #[arg(long)]
    pub force: bool,
    /// Read again the loaded files whose name or path matches
    #[arg(long, value_name = "GLOB")]
    pub reprocess: Vec<String>,
    /// Have incremental sources read everything, and empty the tables that they feed
    #[arg(long)]
    pub full_refresh: bool,
    /// The value of `$pipeline.batch_id` and `{batch_id}` [default: a UUID]
    #[arg(long, value_name = "ID")]
    pub batch_id: Option<String>,
    /// List the sinks, and read and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run: print what the sinks would write for the first N records of each source
    #[arg(short = 'n', long, value_name = "N", requires = "dry_run")]
    pub dry_run_n: Option<NonZeroU64>,
    /// With -n: write that preview to a file
    #[arg(long, value_name = "FILE", requires = "dry_run_n")]
    pub dry_run_output: Option<PathBuf>,
    /// Print the plan, and read no input
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "text")]
    #[arg(value_parser = explain_format(), conflicts_with = "dry_run_n")]
    pub explain: Option<Explanation>,
    /// End standard error with the rows, time, memory and spill of each node
    #[arg(long, conflicts_with_all = ["explain", "lineage", "spark"])]
    pub analyze: bool,
    /// Leave a JSON file of metrics in this folder [env: CLINKER_METRICS_SPOOL_DIR]
    #[arg(long, value_name = "DIR")]
    pub metrics_spool_dir: Option<PathBuf>,
    /// Write OpenLineage events with column lineage, and read no input; `-` is standard output
    #[arg(long, value_name = "PATH", conflicts_with = "dry_run_n")]
    pub lineage: Option<PathBuf>,
    /// Run, and write the run's OpenLineage events; `-` is standard output
    #[arg(long, value_name = "PATH", conflicts_with_all = ["lineage", "explain", "dry_run"])]
    pub lineage_events: Option<PathBuf>,
    /// Make standard output a stream of events, for a scheduler
    #[arg(long, value_name = "PROTOCOL", value_parser = ["ndjson-v1"])]
    pub machine: Option<String>,
    #[command(flatten)]
    pub log: Log,
    /// Print no progress and no summary
    #[arg(short, long)]
    pub quiet: bool,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "", value_parser = retired_threshold)]
    error_threshold: Option<String>,
    #[command(flatten)]
    pub spark: Spark,
}

#[derive(Args)]
pub struct Spark {
    /// Run on this Apache Spark master, such as `spark://HOST:7077` or `local[4]`
    #[arg(long = "spark", id = "spark", value_name = "MASTER", conflicts_with = "dry_run_n")]
    master: Option<String>,
    /// With --spark: how many tasks share a source or a regrouping [default: by the cluster and the input]
    #[arg(long, value_name = "N", requires = "spark")]
    partitions: Option<NonZeroUsize>,
    /// With --spark: where tasks leave their files, which all workers must mount [default: where outputs start]
    #[arg(long, value_name = "DIR", requires = "spark")]
    spark_scratch: Option<PathBuf>,
    /// With --spark: further arguments of spark-submit
    #[arg(last = true, value_name = "SPARK_ARGS", requires = "spark")]
    arguments: Vec<String>,
}

impl Spark {
    pub fn cluster(&self) -> Option<clinker_spark::Cluster> {
        let (partitions, scratch, arguments) =
            (self.partitions, self.spark_scratch.clone(), self.arguments.clone());
        Some(clinker_spark::Cluster { master: self.master.clone()?, partitions, scratch, arguments })
    }
}

/// `None` for a blank value, which a script gives when its own variable is unset.
#[derive(Clone, Copy)]
pub struct MemoryLimit(pub Option<u64>);

impl Workspace {
    pub fn allows_absolute_paths(&self) -> bool {
        self.allow_absolute_paths || std::env::var_os("CLINKER_ALLOW_ABSOLUTE_PATHS").is_some()
    }

    /// The variables that stand in front of the process's own.
    pub fn environment(&self) -> Vec<(String, String)> {
        self.env.iter().map(|name| ("CLINKER_ENV".to_owned(), name.clone())).collect()
    }

    /// Where the relative paths of a stored plan start.
    pub fn folders_of_plan(&self) -> clinker_compiler::Options {
        let base = self.base_dir.clone().unwrap_or_default();
        clinker_compiler::Options {
            input_base: base.clone(),
            output_base: base.clone(),
            workspace: base,
            ..Default::default()
        }
    }

    pub fn compiler_options(&self, pipeline: &Path, rules: &Rules) -> clinker_compiler::Options {
        let mut options = clinker_compiler::Options::new(pipeline, self.base_dir.as_deref());
        options.rules_path.clone_from(&rules.rules_path);
        options.selection = rules.selection();
        options.variables.extend(rules.variables.clone());
        options.allow_absolute_paths = self.allows_absolute_paths();
        options.environment.extend(self.environment());
        options.parquet_reader = clinker::PARQUET_READER;
        options
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn memory_limit(text: &str) -> Result<MemoryLimit, String> {
    Some(text.trim())
        .filter(|text| !text.is_empty())
        .map(clinker_plan::units::memory)
        .transpose()
        .map(MemoryLimit)
}

fn level() -> impl TypedValueParser<Value = Level> {
    PossibleValuesParser::new(Level::ALL.map(Level::name))
        .try_map(|name| Level::ALL.into_iter().find(|level| level.name() == name).ok_or("not a level"))
}

fn explain_format() -> impl TypedValueParser<Value = Explanation> {
    PossibleValuesParser::new(ExplainFormat::ALL.map(ExplainFormat::name).into_iter().chain(["html"])).map(
        |name| {
            ExplainFormat::ALL
                .into_iter()
                .find(|format| format.name() == name)
                .map_or(Explanation::Html, Explanation::Plan)
        },
    )
}

fn record(text: &str) -> Result<(String, u64), &'static str> {
    let parts = text.rsplit_once(':').and_then(|(source, row)| Some((source.to_owned(), row.parse().ok()?)));
    parts.ok_or("write it as SOURCE:ROW, such as `orders:12`")
}

fn retired_threshold(_: &str) -> Result<String, &'static str> {
    Err("the flag is retired; set `error_handling.type_error_threshold` in the pipeline")
}
