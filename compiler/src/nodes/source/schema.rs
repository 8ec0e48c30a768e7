//! A source's columns, with every rule for reading each.

use std::ops::Range;

use clinker_plan::conversion::{Conversion, DateForms, DayOrder, Medium, Separators};
use clinker_plan::message::MessageReading;
use clinker_plan::source::{Justify, MultiRecord, SourceColumn};
use clinker_plan::{Type, Value};
use clinker_semantics::convert::{Convert, DayClue};

use super::format::{self, FORMAT_OPTIONS};
use super::{KEYS, message, multi_record, partition};
use crate::config::{Key, Setting};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Check, Report};
use crate::nodes::columns::{self, COLUMN, Column, layout, zones};

/// A source's columns and, for a multi-record file, its record types.
pub struct DeclaredSchema {
    pub columns: Vec<SourceColumn>,
    pub records: Option<MultiRecord>,
}

/// Lowers a source's `schema`. `reading` is given for a message format.
pub fn lower(
    check: &mut Check<'_>,
    config: Setting<'_>,
    schema: Setting<'_>,
    reading: Option<&MessageReading>,
) -> Option<DeclaredSchema> {
    if schema.get(multi_record::SCHEMA::generated).is_written() {
        return Some(DeclaredSchema {
            columns: generated(config, schema, reading, &mut check.report)?,
            records: None,
        });
    }
    if schema.is_map() {
        return multi_record::lower(check, config, schema);
    }
    let is_fixed_width = config.variant() == Some("fixed_width");
    if is_fixed_width && schema.items().next().is_none() {
        check.report.add(schema.diagnostic(Code::E551, "a fixed-width source needs at least one column"));
    }
    let mut columns = list(check, config, schema, is_fixed_width)?;
    let in_files = columns.iter_mut().filter(|column| !partition::lists(config, &column.name));
    reading.inspect(|reading| message::fit(reading, in_files, schema, &mut check.report));
    Some(DeclaredSchema { columns, records: None })
}

fn generated(
    config: Setting<'_>,
    schema: Setting<'_>,
    reading: Option<&MessageReading>,
    report: &mut Report,
) -> Option<Vec<SourceColumn>> {
    let at = schema.get(multi_record::SCHEMA::generated).key_loc();
    if config.variant().is_some() && message::standard(config).is_none() {
        let diagnostic = Diagnostic::new(Code::E159, at, "only a message format has a `generated` schema");
        return report.fail(diagnostic.help("list the columns, as in `- { name: id, type: int }`"));
    }
    if schema.pairs().count() > 1 {
        let diagnostic = Diagnostic::new(Code::E552, at, "a `generated` schema takes no other key");
        report.add(diagnostic.help("a message format has no record types"));
    }
    Some(message::generated(reading?, schema, report))
}

/// Lowers a list of columns. `padded` says whether fields are trimmed by default.
pub fn list(
    check: &mut Check<'_>,
    config: Setting<'_>,
    list: Setting<'_>,
    padded: bool,
) -> Option<Vec<SourceColumn>> {
    let (report, format) = (&mut check.report, config.variant());
    let declared = columns::read(list, report)?;
    let ranges = if format == Some("fixed_width") {
        let has_place =
            |column: &Column<'_>| layout::has_width(*column) || !partition::lists(config, column.name);
        let placed = Vec::from_iter(declared.iter().copied().filter(has_place));
        let mut ranges = layout::ranges(&placed, report).into_iter();
        declared.iter().map(|column| has_place(column).then(|| ranges.next()?).flatten()).collect()
    } else {
        vec![None; declared.len()]
    };
    let lower = |(column, bytes): (Column<'_>, Option<Range<usize>>)| {
        let (setting, is_in_path) = (column.setting, partition::lists(config, column.name));
        let padded = padded && !is_in_path;
        report.columns.push((column.name.into(), setting.get(COLUMN::name).loc()));
        check_keys(column, config, padded, report);
        let first = check.globals.date_formats.clone();
        let conversion = conversion(column, config, DateForms::BuiltIn { first, compact: padded }, report);
        let implied_decimals = bytes.as_ref().and_then(|_| layout::implied_decimals(column, report));
        let trims = setting.get(layout::KEYS::trim).given().map(Setting::flag);
        let padding = layout::padding(column, report);
        SourceColumn {
            name: column.name.into(),
            input: setting.get(COLUMN::source_name).text().unwrap_or(column.name).into(),
            multiple: column.is_multiple(),
            split: None,
            default: default(column, &conversion, report),
            required: setting.get(COLUMN::required).flag(),
            allowed: setting
                .get(COLUMN::enum_)
                .given()
                .map(|list| list.items().filter_map(|item| item.text().map(str::to_owned)).collect()),
            bytes,
            trim: padding.filter(|_| trims.unwrap_or(padded)),
            keeps_spaces: trims == Some(false),
            may_end_line: column.ty == Type::String
                && padding.is_some_and(|padding| padding.justify == Justify::Left),
            computed: true,
            unread: false,
            conversion: match is_in_path {
                true => Conversion { medium: Medium::Text, ..conversion },
                false => Conversion { implied_decimals, ..conversion },
            },
        }
    };
    Some(declared.into_iter().zip(ranges).map(lower).collect())
}

/// Refuses the keys that would leave a value other than they say. A layout may be there for a sink that shares the
/// schema, so it draws only a warning.
fn check_keys(column: Column<'_>, config: Setting<'_>, padded: bool, report: &mut Report) {
    column.warn_inert(&[COLUMN::unit], "it is for a Parquet sink", report);
    let mut refuse = |key: Key, reason: &str, help: &str| {
        if let Some(setting) = column.setting.get(key).given() {
            let message = format!("`{key}` on the column `{}` has no effect: {reason}", column.name);
            report.add(setting.key_diagnostic(Code::E550, message).help(help).unless_stored());
        }
    };
    let path = column.setting.get(COLUMN::path).raw_text().unwrap_or("address.city");
    refuse(
        COLUMN::path,
        "a column reads the field of its own name",
        &format!("name another field with `source_name`, as in `source_name: {path:?}`"),
    );
    for key in [COLUMN::precision, COLUMN::scale]
        .into_iter()
        .filter(|_| !column.is_decimal() && column.ty != Type::Any)
    {
        refuse(key, "its type is not `decimal`", "declare it `type: decimal`, or remove the key");
    }
    if !column.is_date() && column.ty != Type::Any && !zones::has_epoch_format(column) {
        refuse(
            COLUMN::format,
            "its type is not a date or a time",
            "declare it `date`, `date_time`, `timestamp` or `time`, or remove the key",
        );
    }
    if config.variant().is_some_and(|format| format != "fixed_width") {
        let reason = "the source is not fixed-width";
        if config.get(KEYS::schema).scalar().is_none() {
            refuse(layout::KEYS::implied_decimals, reason, "remove it, and divide the value in CXL");
        } else {
            column.warn_inert(&[layout::KEYS::implied_decimals], reason, report);
        }
        column.warn_inert(&[layout::KEYS::start, layout::KEYS::width, layout::KEYS::end], reason, report);
        if !padded && !column.setting.get(layout::KEYS::trim).is_given() {
            column.warn_inert(&[layout::KEYS::pad], "the column does not have `trim: true`", report);
        }
    }
    if column.ty == Type::Any {
        column.check_type_keys(report);
    }
}

fn conversion(
    column: Column<'_>,
    config: Setting<'_>,
    built_in: DateForms,
    report: &mut Report,
) -> Conversion {
    let (name, format, precision) =
        (column.name, column.setting.get(COLUMN::format), column.setting.get(COLUMN::precision));
    let own = format.text().filter(|_| column.is_date()).and_then(|pattern| {
        match Conversion::check_format(pattern, column.ty.innermost()) {
            Err(_) if zones::has_epoch_format(column) => None,
            Ok(()) => Some(DateForms::Only(pattern.to_owned())),
            Err(cause) => report
                .fail(format.diagnostic(Code::E550, format!("the `format` of the column `{name}`: {cause}"))),
        }
    });
    let digits = precision.count().filter(|_| column.is_decimal()).map(|digits| digits as u32);
    Conversion {
        nullable: column.nullable,
        nullable_elements: column.nullable_elements,
        zone: zones::lower(column, report),
        dates: own.unwrap_or(built_in),
        precision: digits,
        scale: column.scale(),
        ..format::conversion(config.variant(), config.get(FORMAT_OPTIONS), column.ty)
    }
}

fn default(column: Column<'_>, conversion: &Conversion, report: &mut Report) -> Option<Value> {
    let setting = column.setting.get(COLUMN::default);
    let is_ambiguous = |item: &Setting<'_>| {
        item.raw_text().and_then(|text| conversion.day_clue(text)) == Some(DayClue::Ambiguous)
    };
    if let Some(date) = setting.one_or_more().find(is_ambiguous) {
        let message =
            format!("the `default` of the column `{}` could have its day or its month first", column.name);
        report.add(
            date.diagnostic(Code::E550, message)
                .help("write it year first, as in `2031-03-04`")
                .unless_stored(),
        );
    }
    let conversion = &Conversion { day_order: Some(DayOrder::MonthFirst), ..conversion.clone() };
    let one = |setting: Setting<'_>| {
        let value = setting.value().unwrap_or_default();
        match setting.raw_text() {
            // YAML writes its numbers with a point, whatever the files do.
            Some(text) if column.ty.is_number() && value.ty().is_number() => {
                Conversion { separators: Separators::PLAIN, ..conversion.clone() }.text(text)
            }
            Some(text) if column.ty != Type::Any && !value.is_null() => conversion.text(text),
            _ => conversion.value(&value),
        }
    };
    let converted = match column.is_multiple() {
        _ if !setting.is_written() => return None,
        true => setting.one_or_more().map(one).collect::<Result<Vec<_>, _>>().map(Value::from),
        false => one(setting),
    };
    converted.map_or_else(
        |mismatch| {
            let message = format!(
                "the `default` of the column `{}` is not a valid {}: {mismatch}",
                column.name, column.ty
            );
            report.fail(setting.diagnostic(Code::E550, message))
        },
        Some,
    )
}
