//! The table of one sink: which of its columns the rows fill, and by which key.

use clinker_engine::database::{Loading, Rows};
use clinker_plan::database::{TableLoad, TableName};
use clinker_plan::{Name, Type};

use super::conform::conform;
use super::dialect;
use super::key_log::KeyLog;
use super::session::{
    Blocks, DbResult, Insert, KeyPart, Merging, Session, TableDefinition, at_row, find_column, first_field,
    key_names, listed,
};
use super::storage::Storage;

/// The table that one sink loads.
pub struct Target<'s> {
    sink: &'s Loading,
    load: &'s TableLoad,
    /// If the run created the table, the name under which it is filled.
    created_as: Option<TableName>,
    /// `None` while there is no such table.
    definition: Option<TableDefinition>,
    /// Indexes into the sink's columns.
    key: Vec<usize>,
    /// The part of the index that guards it for each of `key`. Empty if there is no such index.
    key_parts: Vec<KeyPart>,
    key_log: Option<KeyLog>,
    /// For a key that must be new but that no index guards: the query that counts repeated keys, and its
    /// answer before the first row.
    repeats: Option<(String, Option<String>)>,
}

impl<'s> Target<'s> {
    pub fn new(sink: &'s Loading, load: &'s TableLoad, created_as: Option<TableName>) -> Self {
        Self {
            sink,
            load,
            created_as,
            definition: None,
            key: Vec::new(),
            key_parts: Vec::new(),
            key_log: None,
            repeats: None,
        }
    }

    pub fn name(&self) -> &TableName {
        self.created_as.as_ref().unwrap_or(&self.load.table)
    }

    /// Under `on_new_column: add`, gives the table those of the sink's columns that it lacks.
    pub fn add_columns(&mut self, session: &mut dyn Session) -> DbResult<()> {
        self.definition = if self.load.merge.adds_columns { session.definition(self.name())? } else { None };
        let names = Vec::from_iter(self.sink.columns.iter().map(|(name, _)| name.clone()));
        if self.definition.is_some() { self.places(session, &names).map(drop) } else { Ok(()) }
    }

    /// Checks the columns and the key before any row is written. Returns the table's storage engine if that
    /// cannot roll back. `number` tells the sink from the others of the transaction.
    pub fn inspect(&mut self, session: &mut dyn Session, number: usize) -> DbResult<Option<String>> {
        self.definition = session.definition(self.name())?;
        if self.definition.is_none() {
            return Ok(None);
        }
        let names: Vec<Name> = self.sink.columns.iter().map(|(name, _)| name.clone()).collect();
        let places = self.places(session, &names)?;
        let definition = self.definition.as_ref().expect("the table exists");
        let in_table: Vec<&Name> = places.iter().map(|&place| &definition.columns[place].name).collect();
        let keys = [&definition.primary_key]
            .into_iter()
            .chain(&definition.unique_keys)
            .filter(|key| !key.is_empty());
        let index_on = |key: &[usize]| {
            keys.clone().filter(|index| index.len() == key.len()).find_map(|index| {
                let part =
                    |&column: &usize| index.iter().find(|part| part.name == *in_table[column]).cloned();
                key.iter().map(part).collect::<Option<Vec<_>>>()
            })
        };
        let own: Option<Vec<usize>> =
            self.load.key.iter().map(|part| names.iter().position(|name| name == part)).collect();
        let key = match &definition.primary_key[..] {
            _ if !self.load.key_is_inherited => own,
            [] => own.filter(|key| index_on(key).is_some()),
            primary => {
                key_names(primary).map(|part| in_table.iter().position(|name| *name == part)).collect()
            }
        };
        self.key = key.unwrap_or_default();
        let key: Vec<&Name> = self.key.iter().map(|&column| in_table[column]).collect();
        self.key_parts = index_on(&self.key).unwrap_or_default();
        if self.load.upsert && self.key_parts.iter().any(|part| part.merges) {
            self.key_log = Some(KeyLog::create(session, self.name(), &self.key_parts, number)?);
        }
        if !key.is_empty() && self.key_parts.is_empty() {
            if self.load.upsert {
                let keys = dialect::joined(keys, " and ", |key| format!("({})", listed(key_names(key))));
                let has =
                    if keys.is_empty() { "it has no key".to_owned() } else { format!("its keys are {keys}") };
                return Err(format!(
                    "an upsert needs a primary key or unique index on exactly ({}), and {has}",
                    listed(key)
                ));
            }
            let (table, key) =
                (dialect::table(session.engine(), self.name()), dialect::names(session.engine(), key));
            let count = format!(
                "SELECT COALESCE(SUM(n - 1), 0) FROM (SELECT COUNT(*) AS n FROM {table} GROUP BY {key}) AS counts"
            );
            let before = first_field(session, &count)?;
            self.repeats = Some((count, before));
        }
        Ok(definition.without_rollback.clone())
    }

    /// The table's column for each of `names`. The table gains those that it lacks under `on_new_column: add`, and
    /// carried ones if the run created it.
    fn places(&mut self, session: &mut dyn Session, names: &[Name]) -> DbResult<Vec<usize>> {
        let (engine, filled_as) = (session.engine(), self.name().clone());
        let table = dialect::table(engine, &filled_as);
        let definition = self.definition.as_mut().ok_or("there is no such table")?;
        let mut places = Vec::new();
        for name in names {
            let existing = definition.columns.iter().map(|column| &column.name);
            let listed_type = self.sink.columns.iter().find(|(listed, _)| listed == name).map(|(_, ty)| *ty);
            let place = match find_column(existing.clone(), name)? {
                Some(place) => place,
                None if self.load.merge.adds_columns
                    || (listed_type.is_none() && self.created_as.is_some()) =>
                {
                    dialect::refuse_cut_name(engine, name)?;
                    let ty = dialect::column_type(
                        engine,
                        listed_type
                            .or(self.sink.sink.declared.get(name).copied())
                            .unwrap_or(Type::Any.into()),
                    );
                    session.execute(&format!(
                        "ALTER TABLE {table} ADD COLUMN {} {ty}",
                        dialect::name(engine, name)
                    ))?;
                    *definition = session.definition(&filled_as)?.ok_or("there is no such table")?;
                    definition.columns.len() - 1
                }
                None => {
                    return Err(format!(
                        "it has no column `{name}`, only {}; add the column to the table, as `on_new_column: add` does, or leave it out of the sink",
                        listed(existing)
                    ));
                }
            };
            if let Some(other) = places.iter().position(|&other| other == place) {
                return Err(format!(
                    "both `{}` and `{name}` would fill its column `{}`",
                    names[other], definition.columns[place].name
                ));
            }
            places.push(place);
        }
        Ok(places)
    }

    pub fn write(&mut self, session: &mut dyn Session, names: &[Name], blocks: Blocks<'_>) -> DbResult<()> {
        let names = names.strip_suffix(&[Rows::DELETES.into()]).unwrap_or(names);
        if (self.created_as.is_some() || self.load.merge.adds_columns)
            && names.len() > self.sink.columns.len()
        {
            // Another sink may have added columns.
            self.definition = session.definition(self.name())?;
        }
        let places = self.places(session, names)?;
        let definition = self.definition.as_ref().expect("the table exists");
        let rules = &self.load.merge;
        let newest_by = names.iter().position(|name| rules.newest_by.as_ref() == Some(name));
        let type_of = |column: usize| self.sink.columns[column].1.ty;
        let is_converted = |&column: &usize| {
            matches!(type_of(column), Type::String | Type::Any)
                && !matches!(definition.columns[places[column]].storage, Storage::Text { .. })
        };
        let insert = Insert {
            merging: rules.picks_winners().then(|| Merging {
                newest_by: newest_by.map(|column| (column, type_of(column))),
                deletes: rules.delete_when.is_some(),
                has_text_for_key: self.key.iter().any(is_converted),
            }),
            table: self.name(),
            definition,
            columns: places.iter().map(|&place| &definition.columns[place]).collect(),
            key: &self.key[..self.key_parts.len()],
            key_parts: &self.key_parts,
            upserts: self.load.upsert && !self.key.is_empty(),
            key_log: self.key_log.as_ref(),
        };
        let (engine, deciding) =
            (session.engine(), Vec::from_iter(self.key.iter().copied().chain(newest_by)));
        let checked = |rows: DbResult<Rows>| {
            conform(engine, self.sink, &insert.columns, &deciding, self.refuse_null_keys(rows?)?)
        };
        session.load(&insert, &mut blocks.map(checked))
    }

    fn refuse_null_keys(&self, rows: Rows) -> DbResult<Rows> {
        let nulls = self.key.iter().filter_map(|&column| {
            let (name, values) = &rows.table.columns[column];
            Some(((0..rows.table.len).find(|&row| values.is_null(row))?, name))
        });
        match nulls.min() {
            Some((row, name)) => Err(at_row(&rows, row, format_args!("the key column `{name}` is null"))),
            None => Ok(rows),
        }
    }

    pub fn finish(&self, session: &mut dyn Session) -> DbResult<()> {
        self.key_log.iter().try_for_each(|log| log.refuse_merged(session))?;
        match &self.repeats {
            Some((count, before)) if first_field(session, count)? != *before => {
                let key = listed(self.key.iter().map(|&column| &self.sink.columns[column].0));
                Err(format!("a row's key ({key}) exists already, and `enable_upsert` is false"))
            }
            _ => Ok(()),
        }
    }
}
