//! A sink's `partition_by`: the output columns that name its folders.

use clinker_plan::Type;
use clinker_plan::partition::{PartitionColumn, PartitionNaming, Partitioning};
use clinker_plan::sink::Incoming;

use super::projection::WrittenColumns;
use super::{framing, target};
use crate::config::{Key, Setting, keys};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Report, Stream};
use crate::nodes::order::refuse_repeats;

keys! { pub KEYS:
    partition_by: List(&Column), "Output columns that each give a `name=value` folder, and are left out of the files.";
    max_partitions: Int { min: 1, max: u32::MAX as i64 }, default("10000"), "The most partitions that a run may write.";
}

/// For a sink that writes no files, or none of a format that can be partitioned.
pub const REFUSED: Key =
    Key::refused("partition_by", Code::E420, "it is for CSV, JSON, XML, fixed-width and Parquet files");

/// Whether the sink has a `partition_by` that lists a column.
pub fn is_partitioned(config: Setting<'_>) -> bool {
    config.find(KEYS::max_partitions.name).is_some()
        && config.get(KEYS::partition_by).items().next().is_some()
}

/// Whether `partition_by` lists the output column `name`.
pub fn lists(config: Setting<'_>, name: &str) -> bool {
    config.get(KEYS::partition_by).items().any(|item| item.text() == Some(name))
}

/// Lowers `partition_by`, and takes its columns out of those that are `written`.
pub fn lower(
    config: Setting<'_>,
    input: Option<&Stream>,
    written: Option<&mut WrittenColumns>,
    report: &mut Report,
) -> Option<Partitioning> {
    let list = config.get(KEYS::partition_by);
    if !is_partitioned(config) {
        refuse_dependents(config, report);
        return None;
    }
    refuse_repeats(list.items(), "partition_by", Code::E420, report);
    if framing::is_framed(config) {
        let message = "`partition_by` would divide the documents that `reconstruct_envelope` frames";
        let diagnostic = list.key_diagnostic(Code::E420, message);
        report.add(
            diagnostic
                .label(config.get(framing::RECONSTRUCT).key_loc(), "frames them")
                .help("keep one of them"),
        );
    }
    let (input, written) = (input?, written?);
    let columns: Vec<_> = list.items().filter_map(|item| column(item, input, written, report)).collect();
    columns.iter().for_each(|column| written.move_to_folder(&column.name));
    // Only the run can tell whether carried columns are left.
    if written.projection.columns.is_empty() && !written.projection.carried {
        let diagnostic = list.diagnostic(Code::E420, "`partition_by` leaves no column for the files");
        report.add(diagnostic.help("partition by fewer columns"));
    }
    let limit = config.get(KEYS::max_partitions).count()?;
    Some(Partitioning { columns, naming: PartitionNaming::Hive, limit })
}

/// Refuses the settings that mean nothing without a `partition_by`.
fn refuse_dependents(config: Setting<'_>, report: &mut Report) {
    let policy = Some(config.get(target::KEYS::if_exists))
        .filter(|policy| policy.word() == Some("replace_partitions"));
    let settings = [
        ("replace_partitions", policy.map(Setting::loc)),
        ("max_partitions", config.get(KEYS::max_partitions).given().map(Setting::key_loc)),
    ];
    for (name, at) in settings.into_iter().filter_map(|(name, at)| Some((name, at?))) {
        let diagnostic = Diagnostic::new(Code::E420, at, format!("`{name}` needs a `partition_by`"));
        report.add(diagnostic.help("list the columns that name the folders, or remove it"));
    }
}

fn column(
    item: Setting<'_>,
    input: &Stream,
    written: &WrittenColumns,
    report: &mut Report,
) -> Option<PartitionColumn> {
    let (name, outputs) = (item.text()?, &written.projection.columns);
    let Some(index) = written.position(name) else {
        let diagnostic =
            item.diagnostic(Code::E420, format!("`partition_by` names `{name}`, which is no output column"));
        return report.fail(diagnostic.choices(
            name,
            "the output columns are",
            outputs.iter().map(|column| &*column.name),
        ));
    };
    let Incoming::Known(slot) = outputs[index].from else {
        let diagnostic =
            item.diagnostic(Code::E420, format!("the partition column `{name}` is carried, and has no type"));
        return report.fail(diagnostic.help("declare it in the source's `schema`"));
    };
    let field = input.schema.field(slot);
    if !matches!(field.ty, Type::String | Type::Int | Type::Bool | Type::Date) {
        let message = format!("the partition column `{name}` is of type {}", field.ty);
        let diagnostic =
            item.diagnostic(Code::E420, message).label(Loc::Column(field.name.clone()), "it comes from here");
        return report.fail(
            diagnostic.help("emit a `string`, `int`, `bool` or `date` from it, and partition by that"),
        );
    }
    Some(PartitionColumn { name: name.into(), slot, ty: field.ty })
}
