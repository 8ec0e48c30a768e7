//! A source's `partition_by` and `partition_filter`: columns that are read from the folders of each file's path.

use clinker_plan::expr::{Expr, Expression, System};
use clinker_plan::partition::{PathColumn, PathColumns};
use clinker_plan::source::SourceColumn;
use clinker_plan::{Schema, Slot, Type};

use super::files::KEYS;
use crate::config::Setting;
use crate::cxl;
use crate::diagnostic::Code;
use crate::model::{Check, Facts, Report};
use crate::nodes::order::refuse_repeats;

/// Whether `partition_by` lists the column `name`.
pub fn lists(config: Setting<'_>, name: &str) -> bool {
    config.get(KEYS::partition_by).items().any(|item| item.text() == Some(name))
}

/// Lowers both keys. The columns of a multi-record file keep their places in their record types.
pub fn lower(
    check: &mut Check<'_>,
    config: Setting<'_>,
    declared: &[SourceColumn],
    input: (&Schema, &[Facts]),
    is_multi_record: bool,
) -> PathColumns {
    let (list, filter) = (config.get(KEYS::partition_by), config.get(KEYS::partition_filter));
    if list.items().next().is_none() {
        if filter.is_given() {
            let diagnostic = filter.key_diagnostic(Code::E420, "`partition_filter` needs a `partition_by`");
            check.report.add(diagnostic.help("list the columns that the folders name"));
        }
        return PathColumns::None;
    }
    refuse_repeats(list.items(), "partition_by", Code::E420, &mut check.report);
    let column = |item| column(item, declared, is_multi_record, &mut check.report);
    let mut columns: Vec<_> = list.items().filter_map(column).collect();
    columns.sort_by_key(|column| column.slot);
    let filter = filter.given().and_then(|filter| condition(check, config, filter, input)).map(Box::new);
    PathColumns::Listed { columns, filter }
}

fn column(
    item: Setting<'_>,
    declared: &[SourceColumn],
    is_multi_record: bool,
    report: &mut Report,
) -> Option<PathColumn> {
    let name = item.text()?;
    let Some((slot, column)) = (0..).map(Slot).zip(declared).find(|(_, column)| *column.name == *name) else {
        let diagnostic = item.diagnostic(
            Code::E420,
            format!("`partition_by` names `{name}`, which `schema` does not declare"),
        );
        return report.fail(diagnostic.choices(
            name,
            "the columns are",
            declared.iter().map(|column| &*column.name),
        ));
    };
    if column.multiple || matches!(column.conversion.ty, Type::Array(_) | Type::Map(..)) {
        let message =
            format!("the partition column `{name}` holds several values, and a folder's name has one");
        return report.fail(item.diagnostic(Code::E420, message).help("declare it a `string`"));
    }
    let is_in_layout = is_multi_record || column.bytes.is_some();
    Some(PathColumn { slot, name: column.name.clone(), folder: column.input.clone(), is_in_layout })
}

/// The filter is judged before any file is opened, so it may read nothing that a record supplies.
fn condition(
    check: &mut Check<'_>,
    config: Setting<'_>,
    filter: Setting<'_>,
    (schema, facts): (&Schema, &[Facts]),
) -> Option<Expression> {
    let text =
        cxl::Text { text: filter.text()?, at: &filter.loc(), input: Some(schema), facts, declares: &[] };
    let condition = cxl::condition(check, text, Code::E202)?;
    let foreign = condition.arena.exprs.iter().find_map(|expr| match expr {
        Expr::Column(slot) => Some(&schema.field(*slot).name)
            .filter(|name| !lists(config, name))
            .map(|name| format!("`{name}`")),
        Expr::System(System::Var(_)) => None,
        Expr::System(_) => Some("a value of the run or of a record".to_owned()),
        _ => None,
    });
    let Some(foreign) = foreign else { return Some(condition) };
    let message =
        format!("`partition_filter` may read only partition columns and `$vars`, but reads {foreign}");
    check
        .report
        .fail(filter.diagnostic(Code::E420, message).help("test the rest with `filter`, in a transform"))
}
