//! What is known of a data set.

use std::sync::Arc;

use clinker_plan::{Deferred, Field, Name, Schema, Type};
use indexmap::IndexMap;

use crate::config::{Key, Setting};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::Report;

/// The columns, keys and sources of a job's data set.
#[derive(Clone, Debug, Default)]
pub struct DataSet {
    pub columns: IndexMap<Name, Column>,
    /// Each source upstream, and the table id of its rows. Never empty once the source is lowered.
    pub sources: Vec<(Name, Deferred)>,
    /// Positions in `columns`. Empty if there is no such key.
    pub primary_key: Vec<usize>,
    /// The first unique key, for `${unique_key}`.
    pub unique_key: Vec<usize>,
    /// The first unique key with no nullable column, which a sink may inherit.
    pub candidate_key: Vec<usize>,
    /// A source whose files could not be seen, and whose folders may supply further columns.
    pub unseen: Option<Name>,
}

/// The type of a data set's column, and whether it can be null.
#[derive(Clone, Debug)]
pub struct Column {
    pub ty: Type,
    pub nullable: bool,
}

impl From<Type> for Column {
    fn from(ty: Type) -> Self {
        Self { ty, nullable: true }
    }
}

impl DataSet {
    pub fn schema(&self) -> Arc<Schema> {
        Arc::new(Schema {
            fields: self.columns.iter().map(|(name, column)| column.field(name.clone())).collect(),
            open: false,
        })
    }

    /// The index of every column.
    pub fn all(&self) -> Vec<usize> {
        (0..self.columns.len()).collect()
    }

    pub fn name_of(&self, column: usize) -> &Name {
        self.columns.get_index(column).expect("the column is one of the table's").0
    }

    /// The table id of its first source.
    pub fn id(&self) -> &Deferred {
        &self.sources[0].1
    }

    /// The columns that `${primary_key}`, `${unique_key}` or `${field_names}` stands for.
    pub fn listed(&self, placeholder: &str) -> Vec<&str> {
        let columns = match placeholder {
            "primary_key" => self.primary_key.clone(),
            "unique_key" => self.unique_key.clone(),
            _ => self.all(),
        };
        columns.into_iter().map(|column| &**self.name_of(column)).collect()
    }

    /// The position of the column `name`, which `option` names at `at`. An unknown one is reported.
    pub fn find(&self, name: &str, at: Loc, option: &str, report: &mut Report) -> Option<usize> {
        self.columns.get_index_of(name).or_else(|| {
            let columns = report.advisable(name, self.columns.keys().map(|name| &**name));
            if let Some(source) = &self.unseen {
                let message = format!(
                    "`{option}` names the column `{name}`, which only the files of `{source}` could supply, and they \
                     cannot be seen"
                );
                let diagnostic = Diagnostic::new(Code::W802, at, message);
                let diagnostic = diagnostic.help(format!("if a `{name}=` folder supplies it, declare it in that source's `schema`"));
                return report.fail(diagnostic.choices(name, "the columns are", columns));
            }
            let message = format!("`{option}` names the column `{name}`, which is not there");
            let diagnostic = Diagnostic::new(Code::E806, at, message);
            report.fail(diagnostic.choices(name, "the columns are", columns))
        })
    }

    /// The index of the column that `option` names. An unknown name is reported.
    pub fn named_by(&self, config: Setting<'_>, option: Key, report: &mut Report) -> Option<usize> {
        self.find(config.get(option).text()?, config.get(option).loc(), option.name, report)
    }

    /// The columns of a list, which may name each once.
    pub fn find_all<'a, S: AsRef<str>>(
        &self,
        names: impl IntoIterator<Item = (S, Setting<'a>)>,
        option: &str,
        report: &mut Report,
    ) -> Option<Vec<usize>> {
        let mut is_listed = vec![false; self.columns.len()];
        let find = |(name, item): (S, Setting<'_>)| {
            let column = self.find(name.as_ref(), item.loc(), option, report)?;
            if std::mem::replace(&mut is_listed[column], true) {
                return report.fail(
                    item.diagnostic(Code::E806, format!("`{option}` lists `{}` twice", name.as_ref())),
                );
            }
            Some(column)
        };
        all(names.into_iter().map(find))
    }

    /// The indexes of the columns that `option` lists. An unknown name is reported.
    pub fn listed_by(&self, config: Setting<'_>, option: Key, report: &mut Report) -> Option<Vec<usize>> {
        let list = Some(config.get(option)).filter(|list| list.is_list())?;
        self.find_all(all(list.items().map(|item| Some((item.text()?, item))))?, option.name, report)
    }

    /// A data set with the same sources and other columns. It keeps each key whose columns `moved` finds again.
    pub fn with_columns(
        &self,
        columns: IndexMap<Name, Column>,
        moved: impl Fn(usize) -> Option<usize>,
    ) -> Self {
        let key = |key: &[usize]| {
            key.iter().map(|&column| moved(column)).collect::<Option<_>>().unwrap_or_default()
        };
        Self {
            columns,
            sources: self.sources.clone(),
            primary_key: key(&self.primary_key),
            unique_key: key(&self.unique_key),
            candidate_key: key(&self.candidate_key),
            unseen: self.unseen.clone(),
        }
    }
}

impl Column {
    pub fn field(&self, name: Name) -> Field {
        Field { name, ty: self.ty.held_as(), nullable: self.nullable, hidden: false }
    }
}

/// The type of values of either type, both being held alike.
pub fn wider(a: &Type, b: &Type) -> Type {
    match (a, b) {
        _ if a == b => *a,
        (Type::Array(a), Type::Array(b)) if a.held_as() == b.held_as() => Type::Array(wider(a, b).into()),
        (Type::Struct(a), Type::Struct(b))
            if a.iter()
                .map(|(name, ty)| (name, ty.held_as()))
                .eq(b.iter().map(|(name, ty)| (name, ty.held_as()))) =>
        {
            Type::Struct(
                a.iter()
                    .zip(b.iter())
                    .map(|((name, a), (_, b))| (name.clone(), wider(a, b)))
                    .collect::<Vec<_>>()
                    .into(),
            )
        }
        _ => a.held_as(),
    }
}

/// Collects `items` as `collect` does, but goes on after a `None`, so that every error is reported.
pub fn all<T>(items: impl IntoIterator<Item = Option<T>>) -> Option<Vec<T>> {
    items.into_iter().collect::<Vec<_>>().into_iter().collect()
}

/// A part of the table id `[database.[schema.]]table`.
pub fn id_part<'a>(id: &'a str, part: &str) -> Option<&'a str> {
    match (part, &id.splitn(3, '.').collect::<Vec<_>>()[..]) {
        ("table_name", [.., table]) => Some(table),
        ("database_name", [database, _, ..]) => Some(database),
        ("schema_name", [_, schema, _]) => Some(schema),
        _ => None,
    }
}
