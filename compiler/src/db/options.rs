//! What is compiled, and with which options.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clinker_plan::database::Described;
use clinker_plan::{Name, Type};
use clinker_semantics::manifest::FILE_NAME;
use clinker_semantics::paths::resolve;
use serde::{Deserialize, Serialize};

use super::{Db, Disk, File, portable};

/// A compilation unit: one pipeline or SeaTunnel job, and the options that it is compiled with.
#[salsa::input(debug)]
pub struct Unit {
    #[returns(copy)]
    pub file: File,
    #[returns(ref)]
    pub options: Options,
    #[returns(copy)]
    pub disk: Disk,
    /// If the options select overlays, the same pipeline without them.
    #[returns(copy)]
    pub plain: Option<Unit>,
}

impl Unit {
    /// The unit without its overlays. All channels of a pipeline key their queries by it, and so share them.
    pub fn base(self, db: &dyn Db) -> Self {
        self.plain(db).unwrap_or(self)
    }
}

/// The overlays that are asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selection {
    pub channel: Option<String>,
    /// The groups that apply whatever their `match`.
    pub groups: Vec<String>,
    /// Whether the channel's labels choose no group.
    pub no_auto_groups: bool,
}

impl Selection {
    /// The channel `id`, with the groups that its labels choose.
    pub fn of_channel(id: &str) -> Self {
        Self { channel: Some(id.to_owned()), ..Self::default() }
    }

    /// The group `name` alone.
    pub fn of_group(name: &str) -> Self {
        Self { groups: vec![name.to_owned()], ..Self::default() }
    }

    /// Whether it asks for no overlay.
    pub fn is_empty(&self) -> bool {
        self.channel.is_none() && self.groups.is_empty()
    }
}

/// What a compilation depends on besides files. An empty path is the working directory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Where `rules/` is, and below which compositions are looked for.
    pub workspace: PathBuf,
    /// The nearest folder above that with a `clinker.toml`, if it has none itself.
    pub outer_workspace: Option<PathBuf>,
    pub selection: Selection,
    /// Where sources' paths start, and where the paths of everything written do.
    pub input_base: PathBuf,
    pub output_base: PathBuf,
    pub rules_path: Option<PathBuf>,
    pub allow_absolute_paths: bool,
    pub environment: BTreeMap<String, String>,
    /// The `-i` variables of a SeaTunnel job.
    pub variables: BTreeMap<String, String>,
    /// The columns of a job's database sources that have no `schema`, by node.
    pub learned: BTreeMap<String, Described>,
    /// What is known of the first files of a job's file sources, by node. The compiler looks for any others on disk.
    pub first_files: BTreeMap<String, FirstFile>,
    pub parquet_reader: ParquetReader,
    /// Whether the job is about to run, so that [`compile`](crate::compile) may ask about files that are not on disk.
    pub looks_at_remote_files: bool,
    /// Whether files are those stored in a plan, and are found by the names that it gave them.
    pub stored: bool,
    /// Whether to look for lints, as `check`, `compile` and the editor do. They never change the plan.
    pub lints: bool,
    /// The module or composition that is checked alone, if the unit is only a harness around one.
    pub alone: Option<PathBuf>,
    /// Whether the unit's own file is an overlay, of which only what needs no pipeline is checked.
    pub is_overlay: bool,
}

/// What a job's source learns from its first file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstFile {
    /// The names of its `k=v` folders.
    pub folders: Vec<Name>,
    /// Its columns, if it is a Parquet file and its source has no `schema`.
    pub columns: Vec<(Name, Type)>,
}

/// Gives the columns of the Parquet file at a path, or else what is wrong with it, to follow its name.
pub type ReadColumns = fn(&Path) -> Result<Vec<(Name, Type)>, String>;

/// The compiler knows no file format, so its caller lends it this. Without one, no Parquet file can be seen.
#[derive(Clone, Copy, Debug, Default, Eq)]
pub struct ParquetReader(pub Option<ReadColumns>);

/// Any reader gives the same answers as any other.
impl PartialEq for ParquetReader {
    fn eq(&self, other: &Self) -> bool {
        self.0.is_some() == other.0.is_some()
    }
}

impl Options {
    /// What comes before the names of `variables`, `learned` and `first_files`, among the variables that a plan stores.
    pub(crate) const GIVEN: &str = "-i ";
    pub(crate) const LEARNED: &str = "columns of ";
    pub(crate) const FIRST_FILE: &str = "first file of ";

    /// The default options for the file at `path`, given `--base-dir`. They hold a copy of the process's environment.
    pub fn new(path: &Path, base_dir: Option<&Path>) -> Self {
        let folder = path.parent().unwrap_or(Path::new(""));
        let elsewhere = match is_job(path) {
            true => Some(base_dir.unwrap_or(Path::new(""))),
            false => base_dir.filter(|base| !resolve(folder).starts_with(resolve(base))),
        };
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self {
            workspace: base_dir.unwrap_or(folder).to_owned(),
            outer_workspace: base_dir.is_none().then(|| with_settings_above(folder)).flatten(),
            input_base: elsewhere.unwrap_or(folder).to_owned(),
            output_base: elsewhere.map(Path::to_owned).unwrap_or_default(),
            environment: variables.collect(),
            ..Self::default()
        }
    }

    /// The folder of `clinker.toml`, where channels, groups and resources are found.
    pub fn root(&self) -> &Path {
        self.outer_workspace.as_deref().unwrap_or(&self.workspace)
    }
}

/// The nearest folder above `folder` that has a `clinker.toml`, unless `folder` has one.
fn with_settings_above(folder: &Path) -> Option<PathBuf> {
    let real = resolve(folder);
    let (levels, found) = real.ancestors().enumerate().find(|(_, each)| each.join(FILE_NAME).is_file())?;
    // Messages show the short form, unless a link makes that another folder.
    let short = PathBuf::from(portable(&folder.join("../".repeat(levels))));
    (levels > 0)
        .then(|| if folder.is_relative() && resolve(&short) == found { short } else { found.to_owned() })
}

/// Whether the file at `path` is read as a SeaTunnel job, and not as a pipeline.
pub fn is_job(path: &Path) -> bool {
    let is_called = |wanted| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
    ["conf", "config", "hocon", "template", "json"].into_iter().any(is_called)
}

/// Whether the unit's own file is a SeaTunnel job.
pub fn is_seatunnel(db: &dyn Db, unit: Unit) -> bool {
    is_job(unit.file(db).path(db))
}

/// Whether the file at `path` is named as a CXL module is.
pub fn is_module(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "cxl")
}

/// Whether the file at `path` is named as a composition is.
pub fn is_composition(path: &Path) -> bool {
    path.to_string_lossy().ends_with(".comp.yaml")
}
