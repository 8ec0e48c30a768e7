//! The facts that a source's schema gives its columns.

use clinker_plan::source::SourceColumn;
use clinker_plan::{Type, Value};

use super::partition;
use crate::config::Setting;
use crate::diagnostic::Loc;
use crate::model::{Check, Facts, Nullness, ValueSet};

/// The facts about each of `columns`, which the node's report has in the same order.
pub fn of_columns(check: &mut Check<'_>, config: Setting<'_>, columns: &[SourceColumn]) -> Vec<Facts> {
    let is_csv =
        |column: &SourceColumn| config.variant() == Some("csv") && !partition::lists(config, &column.name);
    let places: Vec<Loc> = check.report.columns.iter().map(|(_, at)| at.clone()).collect();
    columns.iter().zip(places).map(|(column, at)| of_column(check, column, at, is_csv(column))).collect()
}

fn of_column(check: &mut Check<'_>, column: &SourceColumn, at: Loc, is_csv: bool) -> Facts {
    let conversion = &column.conversion;
    if column.multiple || matches!(conversion.ty, Type::Any | Type::Null) {
        return Facts::default();
    }
    let nullness = match conversion.nullable && !column.required {
        true => check.maybe_null(at, format!("`{}` reads no value for `{}`", check.name, column.name)),
        false => Nullness::Never,
    };
    let values = column.allowed.as_ref().and_then(|texts| match conversion.ty {
        Type::String => ValueSet::new(texts.iter().map(|text| Value::from(&**text))),
        Type::Int => ValueSet::new(texts.iter().filter_map(|text| text.parse().ok().map(Value::Int))),
        _ => None,
    });
    let keeps_empty_cells = is_csv
        && conversion.ty == Type::String
        && conversion.usual_nulls
        && column.default.is_none()
        && column.allowed.as_ref().is_none_or(|texts| texts.iter().any(String::is_empty));
    Facts { is_csv_text: keeps_empty_cells, ..Facts::new(nullness, values) }.typed(conversion.ty)
}
