//! The `schema` of a source or a sink: a list of columns, written in place or in a file.

pub mod layout;
mod types;
pub mod zones;

use std::path::{Path, PathBuf};

use clinker_plan::parquet::TimeUnit;
use clinker_plan::{Decimal, Type};
use foldhash::HashMap;

use crate::config::{Document, Key, Setting, Shape, keys, validate};
use crate::db::{self, yaml_errors};
use crate::diagnostic::{Code, Diagnostic, Owner};
use crate::model::{Check, Need, Report};

pub const TYPES: [Type; 14] = Type::ERASED;

const TYPE: Shape = Shape::Either(&[Shape::Text, Shape::Record(&[NULLABLE])]);

keys! { NULLABLE:
    nullable: Text, required, "The type of the values that are not null.";
}

pub const COLUMNS: Shape = Shape::List(&Shape::Record(&[COLUMN, layout::KEYS]));

keys! { pub COLUMN:
    name: Text, required, "The column's name.";
    type_ = "type": TYPE, required,
        "`string`, `int`, `float`, `decimal`, `bool`, `date`, `date_time`, `timestamp`, `time`, `bytes`, `array`, \
         `array(T)`, `map`, `any`, `null`, or `nullable(T)`.";
    source_name: Text, "The input field to read, if it is not called `name`.";
    format: Text, "The strftime pattern of a date or a time. A `timestamp` also takes `epoch_s`, `epoch_ms` or `epoch_us`.";
    zone: Text, "The time zone of a `timestamp` that is written with no offset.";
    zone_policy: Text, default("error"),
        "What becomes of a time that the clocks of `zone` skip or repeat: `error`, `earlier` or `later`.";
    precision: Int { min: 1, max: 1000 }, "The most digits that a `decimal` may have, up to 38.";
    scale: Int { min: 0, max: 1000 }, "The places that a `decimal` is rounded to, half to even; up to 38.";
    unit: Word(&TimeUnit::NAMES), "What a Parquet sink counts a datetime, timestamp or time in. Further digits are cut.";
    default: Anything, "The value of a field that is absent.";
    required: Flag, default("false"), "Whether a null rejects the record.";
    enum_ = "enum": List(&Text), "The only values allowed.";
    multiple: Flag, default("false"), "Whether it holds an array of `type`.";
    long_unique: Anything, "A hint, with no effect.";
    coerce: Anything, "A hint, with no effect.";
    path: Anything, "Refused in a source: `source_name` names the input field.";
}

/// One entry of a column list. A mistake in its type leaves it `Any`, so that its uses are not reported too.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub setting: Setting<'a>,
    pub name: &'a str,
    pub ty: Type,
    pub nullable: bool,
    /// See [`Conversion::nullable_elements`](clinker_plan::conversion::Conversion::nullable_elements).
    pub nullable_elements: u32,
}

/// Calls `lower` on the schema, which `setting` holds in place or names the file of.
pub fn with_schema<T>(
    check: &mut Check<'_>,
    setting: Setting<'_>,
    lower: impl FnOnce(&mut Check<'_>, Setting<'_>) -> Option<T>,
) -> Option<T> {
    if setting.given()?.scalar().is_none() {
        return lower(check, setting);
    }
    let name = setting.text()?;
    let folder = check.unit.file(check.db).path(check.db).parent().unwrap_or(Path::new(""));
    check.report.needs.push((Need::InputPath(name.to_owned()), setting.loc()));
    let (file, places) = match check.globals.body.as_ref().map(|body| body.beside(name)) {
        Some((stored, place)) => (check.open(&stored, &[place]), "beside the composition's file"),
        None => (
            check.open(name, &[PathBuf::from(name), folder.join(name)]),
            "in the working directory, then beside the pipeline",
        ),
    };
    let refuse =
        |cause: &str| setting.diagnostic(Code::E157, format!("cannot use the schema file `{name}`: {cause}"));
    if let Some((_, cause)) = &db::text(check.db, file).fault {
        return check.report.fail(refuse(cause).help(format!("it is looked for {places}")));
    }
    check.report.diagnostics.extend(yaml_errors(check.db, file, Code::E157));
    let items = Some(&db::tree(check.db, file).items).filter(|items| !items.is_empty())?;
    let document = Document::new(items, Owner::File(file.path(check.db).into()), None);
    let schema = document.root(setting.declared);
    if schema.scalar().is_some() {
        return check
            .report
            .fail(refuse("it must hold the list of columns itself, not a path or other text"));
    }
    let mut found = Report::default();
    validate(schema, "a schema file", &mut found);
    let in_file =
        found.diagnostics.into_iter().map(|diagnostic| Diagnostic { code: Code::E157, ..diagnostic });
    check
        .report
        .diagnostics
        .extend(in_file.map(|diagnostic| diagnostic.label(setting.loc(), "the schema file is named here")));
    lower(check, schema)
}

/// Reads a list of columns. `None` if an error hides the name of one.
pub fn read<'a>(list: Setting<'a>, report: &mut Report) -> Option<Vec<Column<'a>>> {
    let (mut columns, mut places, mut whole) = (Vec::new(), HashMap::default(), list.is_list());
    for setting in list.items() {
        let (ty, nulls) = types::declared(setting.get(COLUMN::type_), report).unwrap_or((Type::Any, 1));
        let Some(name) = setting.get(COLUMN::name).text() else {
            whole = false;
            continue;
        };
        check_digits(setting, name, report);
        match places.insert(name, setting.get(COLUMN::name).loc()) {
            None => columns.push(Column {
                setting,
                name,
                ty,
                nullable: nulls & 1 == 1,
                nullable_elements: nulls >> 1,
            }),
            Some(first) => report.add(
                setting
                    .get(COLUMN::name)
                    .diagnostic(Code::E550, format!("the column `{name}` is declared twice"))
                    .label(first, "first declared here")
                    .help("to read one field twice, give the second another `name`, with `source_name`"),
            ),
        }
    }
    whole.then_some(columns)
}

/// Refuses a `precision` or a `scale` that no decimal has.
fn check_digits(column: Setting<'_>, name: &str, report: &mut Report) {
    for key in [COLUMN::precision, COLUMN::scale] {
        if let Some(count) = column.get(key).count().filter(|&count| count > u64::from(Decimal::MAX_DIGITS)) {
            let message =
                format!("the `{key}` of the column `{name}` is {count}, but a decimal holds 38 digits");
            let diagnostic = column.get(key).diagnostic(Code::E613, message);
            let diagnostic =
                diagnostic.help("lower it; to keep longer numbers, declare the column a `string`");
            // Plans of format 1 could have such a precision, but no such scale.
            report.add(if key == COLUMN::precision { diagnostic.unless_stored() } else { diagnostic });
        }
    }
}

impl Column<'_> {
    pub fn is_multiple(self) -> bool {
        self.setting.get(COLUMN::multiple).flag()
    }

    /// Whether it holds dates or times, perhaps in an array.
    pub fn is_date(self) -> bool {
        self.ty.innermost().is_temporal()
    }

    /// Whether it holds decimals, perhaps in an array.
    pub fn is_decimal(self) -> bool {
        self.ty.innermost() == Type::DECIMAL
    }

    /// Warns of each of `keys` that is given, since it cannot act. A schema file may serve other nodes, where it does.
    pub fn warn_inert(self, keys: &[Key], reason: &str, report: &mut Report) {
        for &key in keys.iter().filter(|&&key| self.setting.get(key).is_given()) {
            let message = format!("`{key}` on the column `{}` has no effect: {reason}", self.name);
            report.add(self.setting.get(key).key_diagnostic(Code::W500, message).help("remove it"));
        }
    }

    /// Warns of the keys that the column's type has no use for.
    pub fn check_type_keys(self, report: &mut Report) {
        if !self.is_decimal() {
            self.warn_inert(&[COLUMN::precision, COLUMN::scale], "its type is not `decimal`", report);
        }
        if !self.is_date() && !zones::has_epoch_format(self) {
            self.warn_inert(&[COLUMN::format], "its type is not a date or a time", report);
        }
    }

    pub fn scale(self) -> Option<u32> {
        self.setting.get(COLUMN::scale).count().filter(|_| self.is_decimal()).map(|scale| scale as u32)
    }
}
