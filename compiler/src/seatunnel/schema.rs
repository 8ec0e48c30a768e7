//! A source's `schema`, and the types and literals in it.

use clinker_grammar::yaml::Style;
use clinker_plan::{Digits, Map, Name, Type, Value};
use clinker_semantics::convert::json::MAX_DEPTH;
use clinker_semantics::dialect::FromDialect;

use super::table::{Column, DataSet, all};
use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::{Code, listed};
use crate::model::Report;

pub const KEY: Key = Key::new("schema", Shape::Record(&[SCHEMA]), "The columns.");

keys! { pub SCHEMA:
    fields: Map(&Anything), "Each column's name and type.";
    columns: List(&Record(&[COLUMN])), "The columns in their long form, in place of `fields`.";
    table: Text, "The table id of the rows, as `[database.[schema.]]table`.";
    ..Key::hint("comment");
    primaryKey: Record(&[PRIMARY_KEY]), "The key that a Jdbc sink inherits.";
    constraintKeys: List(&Record(&[CONSTRAINT])),
        "Further keys. With no primary key, a Jdbc sink inherits the first unique one that has no nullable \
         column.";
    ..METADATA_TABLE;
}

const METADATA_TABLE: Key = Key::unsupported("metadata_table_id");

keys! { pub COLUMN:
    name: Text, required, "The column's name.";
    type_ = "type": Anything, "Its type, such as `string` or `\"decimal(10, 2)\"`.";
    nullable: Flag, default("true"), "Whether it may hold null.";
    defaultValue: Anything, "What a FakeSource gives in every generated row.";
    columnLength: Shape::COUNT, "The precision of a `decimal` that states none.";
    columnScale: Shape::COUNT, "The scale of a `decimal` that states none.";
    ..Key::hint("comment");
}

keys! { PRIMARY_KEY:
    ..Key::hint("name");
    columnNames: List(&Column), required, "Its columns.";
}

keys! { CONSTRAINT:
    ..Key::hint("constraintName");
    constraintType: Word(&["UNIQUE_KEY", "INDEX_KEY", "FOREIGN_KEY", "VECTOR_INDEX_KEY"]), required,
        "Only `UNIQUE_KEY` has an effect.";
    constraintColumns: List(&Record(&[CONSTRAINT_COLUMNS])), required, "Its columns.";
}

keys! { CONSTRAINT_COLUMNS:
    columnName: Column, required, "The column.";
    ..Key::hint("sortType");
}

pub fn lower(schema: Setting<'_>, report: &mut Report) -> Option<DataSet> {
    let (fields, columns) = (schema.get(SCHEMA::fields), schema.get(SCHEMA::columns));
    let declared = match (fields.is_given(), columns.is_given()) {
        (true, true) => {
            let diagnostic = columns.key_diagnostic(Code::E511, "`fields` and `columns` do not go together");
            return report.fail(diagnostic.label(fields.key_loc(), "the other").help("keep one of them"));
        }
        _ if !schema.is_map()
            || schema.get(METADATA_TABLE).is_given()
            || (fields.is_given() && !fields.is_map())
            || (columns.is_given() && !columns.is_list()) =>
        {
            return None;
        }
        (true, false) => all(fields
            .pairs()
            .map(|(name, ty)| Some((name, data_type(ty, name.text()?, None, report)?.into()))))?,
        (false, _) => all(columns.items().map(|column| long_form(column, report)))?,
    };
    if declared.is_empty() {
        let diagnostic = schema.key_diagnostic(Code::E805, "`schema` has no column");
        return report
            .fail(diagnostic.help("list them, as in `schema { fields { sku = string, qty = int } }`"));
    }
    let mut table = DataSet::default();
    for (name, column) in declared {
        let text: Name = name.text()?.into();
        report.columns.push((text.clone(), name.loc()));
        if table.columns.insert(text.clone(), column).is_some() {
            return report
                .fail(name.diagnostic(Code::E806, format!("`schema` has two columns called `{text}`")));
        }
    }
    table.primary_key =
        table.listed_by(schema.get(SCHEMA::primaryKey), PRIMARY_KEY::columnNames, report).unwrap_or_default();
    for constraint in schema.get(SCHEMA::constraintKeys).items() {
        let key = all(constraint
            .get(CONSTRAINT::constraintColumns)
            .items()
            .map(|part| table.named_by(part, CONSTRAINT_COLUMNS::columnName, report)));
        let Some(key) =
            key.filter(|_| constraint.get(CONSTRAINT::constraintType).word() == Some("UNIQUE_KEY"))
        else {
            continue;
        };
        if table.candidate_key.is_empty() && key.iter().all(|&column| !table.columns[column].nullable) {
            table.candidate_key = key.clone();
        }
        if table.unique_key.is_empty() {
            table.unique_key = key;
        }
    }
    Some(table)
}

fn long_form<'a>(column: Setting<'a>, report: &mut Report) -> Option<(Setting<'a>, Column)> {
    let (name, ty) = (column.get(COLUMN::name), column.get(COLUMN::type_));
    if !ty.is_written() {
        return report
            .fail(name.diagnostic(Code::E503, format!("the column `{}` needs a `type`", name.text()?)));
    }
    let size = |key| column.get(key).count().map(|size| u32::try_from(size).unwrap_or(u32::MAX));
    let digits =
        size(COLUMN::columnLength).map(|precision| (precision, size(COLUMN::columnScale).unwrap_or(0)));
    Some((
        name,
        Column {
            ty: data_type(ty, name.text()?, digits, report)?,
            nullable: column.get(COLUMN::nullable).flag(),
        },
    ))
}

/// Parses a SeaTunnel type. `digits` are the precision and scale for a `decimal` that states none.
pub fn data_type(
    setting: Setting<'_>,
    column: &str,
    digits: Option<(u32, u32)>,
    report: &mut Report,
) -> Option<Type> {
    if setting.is_map() {
        let field = |(name, ty): (Setting<'_>, _)| {
            Some((
                Name::from(name.raw_text()?),
                data_type(ty, &format!("{column}.{}", name.raw_text()?), None, report)?,
            ))
        };
        return all(setting.pairs().map(field)).map(|fields| Type::Struct(fields.into()));
    }
    let text = if setting.is_list() { "[...]" } else { setting.raw_text()? };
    let mut parser = TypeParser { rest: text, digits };
    let cause = match parser.data_type(0) {
        Ok(ty) if parser.rest.trim().is_empty() => return Some(ty),
        Ok(_) => None,
        Err(cause) => cause,
    };
    let names = Type::SQL_WORDS.map(|(name, _)| name);
    report.fail(match cause {
        Some(cause) => setting.diagnostic(Code::E805, format!("the type `{text}` of `{column}` cannot be used: {cause}")),
        None => setting.diagnostic(Code::E801, format!("the type `{text}` of `{column}` is unsupported"))
            .did_you_mean(text, names)
            .help(format!("the supported types are {}, `\"decimal(p, s)\"`, `\"array<T>\"`, `\"map<K, V>\"` and `{{ name = T }}`", listed(names))),
    })
}

/// Parses the name of a type. An error has a cause if the type is of a known kind.
struct TypeParser<'a> {
    rest: &'a str,
    digits: Option<(u32, u32)>,
}

impl<'a> TypeParser<'a> {
    fn data_type(&mut self, depth: usize) -> Result<Type, Option<&'static str>> {
        if depth > MAX_DEPTH {
            return Err(Some("it nests deeper than the limit of 128 levels"));
        }
        if self.takes('"') {
            let ty = self.data_type(depth + 1)?;
            return self.expect('"').map(|()| ty);
        }
        if self.takes('{') {
            let mut fields: Vec<(Name, Type)> = Vec::new();
            while !self.takes('}') {
                let name = if self.takes('"') { self.until('"')? } else { self.word()? };
                let _ = self.takes('=') || self.takes(':');
                fields.push((name.into(), self.data_type(depth + 1)?));
                self.takes(',');
            }
            return Ok(Type::Struct(fields.into()));
        }
        Ok(match &*self.word()?.to_ascii_lowercase() {
            "array" => {
                self.expect('<')?;
                let item = self.data_type(depth + 1)?;
                self.expect('>').map(|()| Type::Array(item.into()))?
            }
            "map" => {
                self.expect('<')?;
                let key = self.data_type(depth + 1)?;
                self.expect(',')?;
                let value = self.data_type(depth + 1)?;
                if matches!(key, Type::Array(_) | Type::Map(..) | Type::Struct(_) | Type::Null) {
                    return Err(Some("a map's keys are single values"));
                }
                self.expect('>').map(|()| Type::Map(key.into(), value.into()))?
            }
            "decimal" => {
                let (precision, scale) = self
                    .decimal_digits()
                    .ok_or("write its precision and scale, as in `\"decimal(10, 2)\"`, with the quotes")?;
                Type::Decimal(Digits::new(precision, scale)?)
            }
            "long" => Type::Int,
            "short" => Type::NarrowInt(16),
            "byte" => Type::NarrowInt(8),
            word => Type::SQL_WORDS.into_iter().find(|(name, _)| *name == word).ok_or(None)?.1,
        })
    }

    fn decimal_digits(&mut self) -> Option<(u32, u32)> {
        if !self.takes('(') {
            return self.digits;
        }
        let inside = self.until(')').ok()?;
        let (precision, scale) = inside.split_once(',').unwrap_or((inside, "0"));
        precision.trim().parse().ok().zip(scale.trim().parse().ok())
    }

    fn takes(&mut self, mark: char) -> bool {
        self.rest.trim_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, mark: char) -> Result<(), Option<&'static str>> {
        self.takes(mark).then_some(()).ok_or(None)
    }

    fn until(&mut self, mark: char) -> Result<&'a str, Option<&'static str>> {
        let (inside, rest) = self.rest.split_once(mark).ok_or(None)?;
        self.rest = rest;
        Ok(inside)
    }

    fn word(&mut self) -> Result<&'a str, Option<&'static str>> {
        let text = self.rest.trim_start();
        self.rest = text.trim_start_matches(|next: char| next.is_alphanumeric() || "_-.".contains(next));
        Some(&text[..text.len() - self.rest.len()]).filter(|word| !word.is_empty()).ok_or(None)
    }
}

/// Reads a value of type `ty`. Messages call its purpose `what`, as in "the column `qty`".
pub fn literal(setting: Setting<'_>, ty: &Type, what: &str, report: &mut Report) -> Option<Value> {
    ty.literal(&as_texts(setting)?, None, true).map_or_else(
        |cause| {
            let shown = setting.raw_text().map_or("this value".to_owned(), |text| format!("`{text}`"));
            let message = format!("{shown} does not fit {what}, of type {}: {cause}", ty.sql());
            report.fail(setting.diagnostic(Code::E805, message))
        },
        Some,
    )
}

/// The setting's value, with every scalar but null as a string.
fn as_texts(setting: Setting<'_>) -> Option<Value> {
    match setting.scalar() {
        Some(scalar) if scalar.style == Style::Plain => Some(Value::Null),
        Some(_) => setting.raw_text().map(Value::from),
        None if setting.is_list() => {
            setting.items().map(as_texts).collect::<Option<Vec<_>>>().map(Value::from)
        }
        None => setting
            .pairs()
            .map(|(key, value)| Some((key.raw_text()?.into(), as_texts(value)?)))
            .collect::<Option<Map>>()
            .map(Value::from),
    }
}
