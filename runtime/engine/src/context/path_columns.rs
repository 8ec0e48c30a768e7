//! The columns of a source that come from the `name=value` folders of each file's path, and not from its records.

use std::path::Path;
use std::sync::OnceLock;

use clinker_columns::error::{Result, RunError};
use clinker_formats::input_file::InputFile;
use clinker_formats::reader::Input;
use clinker_formats::typing::{self, Converted};
use clinker_plan::partition::{self, NULL_VALUE, PathColumn, PathColumns};
use clinker_plan::source::{Origin, ReadFormat, Source, SourceColumn};
use clinker_plan::{Name, NodeKind, Plan, Slot, Type};

use super::Context;

/// By node, how a source is divided. Each is worked out at the first of its files that is read.
pub(super) struct PathLayouts(Vec<OnceLock<Option<PathLayout>>>);

/// A source's columns, divided between the paths and the contents of its files.
pub struct PathLayout {
    /// They ascend by slot.
    pub columns: Vec<PathColumn>,
    /// The source as its reader sees it, without the columns that have no place in a record.
    pub in_files: Source,
}

/// What one folder gives its column.
pub struct PathValue {
    /// The decoded text, or `None` for the null folder.
    pub text: Option<String>,
    pub value: Converted,
}

impl PathLayouts {
    pub(super) fn new(plan: &Plan) -> Self {
        Self(plan.nodes.iter().map(|_| OnceLock::new()).collect())
    }
}

impl Context<'_> {
    /// How the columns of `file` are divided. `None` if its path supplies none.
    pub fn path_layout(&self, file: &InputFile) -> Option<&PathLayout> {
        let NodeKind::Source(source) = &self.plan.node(file.source).kind else { return None };
        let divide = || match &source.files()?.path_columns {
            PathColumns::None => None,
            PathColumns::Listed { columns, .. } => Some(PathLayout::new(source, columns.clone(), &[])),
            PathColumns::Found { .. } => {
                // Discovery has checked that all the files agree.
                let names = partition::folder_names(&self.below_base(&file.shown));
                let found =
                    (0..).map(Slot).zip(&source.columns).filter(|(_, column)| names.contains(&column.name));
                let columns = found.map(|(slot, SourceColumn { name, .. })| PathColumn {
                    slot,
                    name: name.clone(),
                    folder: name.clone(),
                    is_in_layout: false,
                });
                (!names.is_empty()).then(|| PathLayout::new(source, columns.collect(), &names))
            }
        };
        self.path_layouts.0[file.source.index()].get_or_init(divide).as_ref()
    }

    /// The value of each of `columns` for the file `shown` of `source`, which `owner` names.
    pub fn path_values_of(
        &self,
        source: &Source,
        columns: &[PathColumn],
        shown: &str,
        owner: &str,
    ) -> Result<Vec<PathValue>> {
        let path = self.below_base(shown);
        let value = |PathColumn { slot, folder, .. }: &PathColumn| {
            let refuse = |cause: String| RunError::io(format!("{owner}: `{shown}` {cause}")).code("E422");
            let Some((_, written)) = partition::folders(&path).filter(|(name, _)| **name == **folder).last()
            else {
                let help =
                    "move the file, leave it out with `exclude`, or take the column out of `partition_by`";
                return Err(refuse(format!("lies in no folder called `{folder}=VALUE`")).help(help));
            };
            let column = &source.columns[slot.index()];
            if written == NULL_VALUE {
                let is_empty = column.conversion.ty == Type::String && !column.conversion.nullable;
                let input = if is_empty { Input::Text(String::new()) } else { Input::Null };
                return Ok(PathValue { text: None, value: typing::convert(column, Some(&input)) });
            }
            let text = partition::unescape(written).ok_or_else(|| {
                refuse(format!("lies in `{folder}={written}`, which does not decode to UTF-8"))
                    .help("rename the folder")
            })?;
            Ok(PathValue { value: typing::convert_text(column, &text), text: Some(text) })
        };
        columns.iter().map(value).collect()
    }

    /// The part of the path `shown` that its source has found. The folders that lead to the pipeline have no say.
    pub fn below_base(&self, shown: &str) -> String {
        let path = Path::new(shown);
        path.strip_prefix(&self.options.input_base).unwrap_or(path).to_string_lossy().into_owned()
    }
}

impl PathLayout {
    /// The cells that a file with no header is said to have lose those called `unplaced`.
    fn new(source: &Source, columns: Vec<PathColumn>, unplaced: &[Name]) -> Self {
        let mut in_files = source.clone();
        for column in columns.iter().rev().filter(|column| !column.is_in_layout) {
            in_files.columns.remove(column.slot.index());
        }
        if let Origin::Bytes { format: ReadFormat::Csv { options, .. }, .. } = &mut in_files.origin {
            options.names.retain(|name| !unplaced.contains(name));
        }
        Self { columns, in_files }
    }

    /// Where the source's column `slot` is among those of [`in_files`](Self::in_files). `None` if a folder supplies it.
    pub fn slot_in_files(&self, slot: Slot) -> Option<Slot> {
        let removed = self.columns.iter().filter(|column| column.slot < slot && !column.is_in_layout).count();
        self.columns.iter().all(|column| column.slot != slot).then(|| Slot(slot.0 - removed as u32))
    }
}
