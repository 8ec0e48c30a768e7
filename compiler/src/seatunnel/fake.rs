//! FakeSource: literal rows, or generated ones.

use std::ops::RangeInclusive;

use clinker_plan::generate::{Calendar, Clock, GeneratedRows, Generator};
use clinker_plan::source::Origin;
use clinker_plan::{Type, Value};
use clinker_semantics::dialect::FromDialect;

use super::Plugin;
use super::nodes::LoweredPlugin;
use super::schema::{self, literal};
use super::table::{DataSet, all};
use crate::config::{Key, Setting, Shape, Variant, keys};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::Report;

const MAX_ROW_BYTES: u64 = 64 << 20;

macro_rules! number_keys {
    ($($ty:literal),*) => {&[$(
        Key::new(concat!($ty, ".template"), Shape::List(&Shape::Text), "The values to pick from."),
        Key::new(concat!($ty, ".min"), Shape::Text, "The least value of this type.").default("0"),
        Key::new(concat!($ty, ".max"), Shape::Text, "The greatest value of this type, if not the most that it holds."),
        Key::hint(concat!($ty, ".fake.mode")),
    )*]};
}

pub const VARIANT: Variant = Variant {
    name: "FakeSource",
    doc: "Rows that are written out, or made up the same way on every run.",
    keys: &[OPTIONS, number_keys!("tinyint", "smallint", "int", "bigint", "float", "double")],
};

keys! { OPTIONS:
    ..schema::KEY.required();
    rows: List(&Record(&[ROW])), "The rows themselves.";
    row_num = "row.num": Shape::COUNT, default("5"), "How many rows to generate.";
    parallelism: Shape::POSITIVE, "How many times it gives its rows, in place of `env.parallelism`.";
    string_template = "string.template": List(&Text), "The values to pick from.";
    string_length = "string.length": Shape::COUNT, default("5"),
        "The size of each generated value of this type.";
    bytes_length = "bytes.length": Shape::COUNT, default("5"),
        "The size of each generated value of this type.";
    array_size = "array.size": Shape::COUNT, default("5"), "The size of each generated value of this type.";
    map_size = "map.size": Shape::COUNT, default("5"), "The size of each generated value of this type.";
    date_year_template = "date.year.template": List(&Text), "The values to pick from.";
    date_month_template = "date.month.template": List(&Text), "The values to pick from.";
    date_day_template = "date.day.template": List(&Text), "The values to pick from.";
    time_hour_template = "time.hour.template": List(&Text), "The values to pick from.";
    time_minute_template = "time.minute.template": List(&Text), "The values to pick from.";
    time_second_template = "time.second.template": List(&Text), "The values to pick from.";
    ..Key::hint("string.fake.mode");
    ..Key::hint("split.num");
    ..Key::hint("split.read-interval");
}

keys! { ROW:
    kind: Word(&["INSERT"]), default("INSERT"), "Only inserts are supported.";
    fields: List(&Anything), required, "A value for each column, in order.";
}

pub fn lower(plugin: &mut Plugin<'_>) -> Option<LoweredPlugin> {
    let (config, report) = (plugin.config, &mut plugin.report);
    let table = schema::lower(config.get(schema::KEY), report)?;
    let (rows, columns) = match config.get(OPTIONS::rows).given() {
        Some(rows) => (Some(rows.items().count() as u64), Some(listed(rows, &table, report))),
        None => (config.get(OPTIONS::row_num).count(), generated(config, &table, report)),
    };
    let rounds = config.get(OPTIONS::parallelism).count().or(plugin.env.get(OPTIONS::parallelism).count());
    // After a mistake, the columns still serve to check what follows.
    let fake = GeneratedRows {
        rows: rows.unwrap_or(0),
        rounds: rounds.unwrap_or(1),
        columns: columns.unwrap_or_default(),
    };
    Some(LoweredPlugin::source(plugin, Origin::Generated(fake.into()), table, None))
}

fn listed(rows: Setting<'_>, table: &DataSet, report: &mut Report) -> Vec<Generator> {
    let mut columns = vec![Vec::new(); table.columns.len()];
    for fields in rows.items().map(|row| row.get(ROW::fields)).filter(|fields| fields.is_list()) {
        let count = fields.items().count();
        if count != columns.len() {
            let message = format!(
                "this row of `rows` has {count} value(s), but the schema has {} column(s)",
                columns.len()
            );
            report.add(fields.diagnostic(Code::E805, message));
            continue;
        }
        for ((field, (name, column)), values) in fields.items().zip(&table.columns).zip(&mut columns) {
            let value = literal(field, &column.ty, &format!("the column `{name}`"), report);
            if value == Some(Value::Null) && !column.nullable {
                report.add(field.diagnostic(
                    Code::E805,
                    format!("null does not fit the column `{name}`, which has `nullable = false`"),
                ));
            }
            values.extend(value);
        }
    }
    columns.into_iter().map(Generator::Listed).collect()
}

fn generated(config: Setting<'_>, table: &DataSet, report: &mut Report) -> Option<Vec<Generator>> {
    let mut defaults = config
        .get(schema::KEY)
        .get(schema::SCHEMA::columns)
        .items()
        .map(|column| column.get(schema::COLUMN::defaultValue).given());
    let columns = all(table.columns.iter().map(|(name, column)| match defaults.next().flatten() {
        Some(value) => {
            Some(Generator::Pick(vec![literal(value, &column.ty, &format!("the column `{name}`"), report)?]))
        }
        None => Generators { config, report }.of(&column.ty),
    }))?;
    if columns.iter().map(Generator::bytes).fold(0, u64::saturating_add) > MAX_ROW_BYTES {
        let diagnostic = config.diagnostic(
            Code::E504,
            format!("a row would be larger than the limit of {} MiB", MAX_ROW_BYTES >> 20),
        );
        return report
            .fail(diagnostic.help("lower `string.length`, `bytes.length`, `array.size` or `map.size`"));
    }
    Some(columns)
}

struct Generators<'a, 'r> {
    config: Setting<'a>,
    report: &'r mut Report,
}

impl Generators<'_, '_> {
    fn of(&mut self, ty: &Type) -> Option<Generator> {
        let (config, name) = (self.config, ty.sql());
        let size = |key| config.get(key).count();
        Some(match ty {
            _ if let Some(values) = self.template(&format!("{name}.template"), ty)? => {
                Generator::Pick(values)
            }
            Type::String | Type::Any => Generator::Letters(size(OPTIONS::string_length)?),
            Type::Bool => Generator::Pick(vec![true.into(), false.into()]),
            Type::Int | Type::NarrowInt(_) => self.range(ty, (*ty.int_range().end()).into())?,
            Type::Float32 => self.range(ty, f64::from(f32::MAX).into())?,
            Type::Float => self.range(ty, f64::MAX.into())?,
            Type::Decimal(digits) => {
                let (precision, scale) = digits.fixed()?;
                Generator::Decimal { digits: precision, scale }
            }
            Type::Date => Generator::Date(self.calendar()?),
            Type::Time => Generator::Time(self.clock()?),
            Type::DateTime => Generator::Timestamp(self.calendar()?, self.clock()?),
            Type::Bytes => Generator::Bytes(size(OPTIONS::bytes_length)?),
            Type::Array(item) => Generator::Array(size(OPTIONS::array_size)?, self.of(item)?.into()),
            Type::Map(key, value) => {
                Generator::Map(size(OPTIONS::map_size)?, **key, self.of(key)?.into(), self.of(value)?.into())
            }
            Type::Struct(fields) => {
                Generator::Row(all(fields.iter().map(|(name, ty)| Some((name.clone(), self.of(ty)?))))?)
            }
            // A job cannot declare the first.
            Type::Timestamp | Type::Null => Generator::Pick(vec![Value::Null]),
        })
    }

    /// The inner `None` says that there is no such template, or an empty one.
    fn template(&mut self, key: &str, ty: &Type) -> Option<Option<Vec<Value>>> {
        let values = all(self.config.find(key).into_iter().flat_map(Setting::items).map(|item| {
            let value = literal(item, ty, &format!("`{key}`"), self.report)?;
            if value.is_null() {
                self.report.fail(item.diagnostic(Code::E805, format!("`{key}` may not list null")))
            } else {
                Some(value)
            }
        }))?;
        Some(Some(values).filter(|values| !values.is_empty()))
    }

    fn range(&mut self, ty: &Type, most: Value) -> Option<Generator> {
        let name = ty.sql();
        let mut bound = |end: &str, default: Value| {
            let key = format!("{name}.{end}");
            self.config
                .find(&key)
                .and_then(Setting::given)
                .map_or(Some(default), |bound| literal(bound, ty, &format!("`{key}`"), self.report))
        };
        match (bound("min", ty.scalar("0", None).ok()?)?, bound("max", most)?) {
            (Value::Int(min), Value::Int(max)) if min <= max => Some(Generator::Int { min, max }),
            (Value::Float(min), Value::Float(max)) if min <= max => Some(Generator::Float { min, max }),
            (min, _) => {
                let at = self.config.find(&format!("{name}.max"))?.loc();
                self.report.fail(Diagnostic::new(
                    Code::E511,
                    at,
                    format!("`{name}.max` is less than `{name}.min`, which is {min}"),
                ))
            }
        }
    }

    fn calendar(&mut self) -> Option<Calendar> {
        let calendar = Calendar([
            self.choices(OPTIONS::date_year_template, 0..=9999, 2000..=2039)?,
            self.choices(OPTIONS::date_month_template, 1..=12, 1..=12)?,
            self.choices(OPTIONS::date_day_template, 1..=31, 1..=31)?,
        ]);
        if !calendar.has_a_date() {
            return self.report.fail(
                self.config
                    .get(OPTIONS::date_day_template)
                    .diagnostic(Code::E511, "no month that may be picked has a day of `date.day.template`"),
            );
        }
        Some(calendar)
    }

    fn clock(&mut self) -> Option<Clock> {
        let mut part = |key, last| self.choices(key, 0..=last, 0..=last);
        Some(Clock([
            part(OPTIONS::time_hour_template, 23)?,
            part(OPTIONS::time_minute_template, 59)?,
            part(OPTIONS::time_second_template, 59)?,
        ]))
    }

    fn choices(
        &mut self,
        key: Key,
        valid: RangeInclusive<u32>,
        usual: RangeInclusive<u32>,
    ) -> Option<Vec<u32>> {
        let listed = all(self.config.get(key).items().map(|item| {
            item.text()?.parse().ok().filter(|number| valid.contains(number)).or_else(|| {
                let message = format!(
                    "each entry of `{key}` must be a whole number from {} to {}",
                    valid.start(),
                    valid.end()
                );
                self.report.fail(item.diagnostic(Code::E504, message))
            })
        }))?;
        Some(if listed.is_empty() { usual.collect() } else { listed })
    }
}
