//! MySQL commits at each `CREATE` and `DROP`. So a new table is made before the transaction, under another name,
//! and takes its own once the transaction has committed.

use clinker_plan::database::{Engine, TableName};
use mysql::prelude::Queryable;

use super::{MySql, cause};
use crate::database::dialect;
use crate::database::session::{DbResult, NewTable, Scripts, Session, create_in_place};

/// The names are quoted.
#[derive(Clone)]
pub struct StagingTable {
    name: String,
    filled_as: String,
    /// Where the table that it replaces goes, if there is one.
    retired_as: Option<String>,
    /// Whether a temporary table of the final name takes the rows first, so that the user's own SQL finds it.
    is_shadowed: bool,
}

impl MySql {
    pub(super) fn create_tables(
        &mut self,
        tables: &[NewTable<'_>],
        scripts: Scripts,
    ) -> Result<Vec<TableName>, (usize, String)> {
        if tables.is_empty() {
            return Ok(Vec::new());
        }
        // Keys that differ in case, accents or trailing spaces are different keys.
        let exact = "SELECT CONCAT('COLLATE ', collation_name) FROM information_schema.collations \
                     WHERE collation_name IN ('utf8mb4_nopad_bin', 'utf8mb4_0900_bin', 'utf8mb4_bin') \
                     ORDER BY collation_name = 'utf8mb4_bin'";
        let collation: String =
            self.connection.query_first(exact).map_err(|error| (0, cause(error)))?.unwrap_or_default();
        if scripts == Scripts::Define {
            return create_in_place(self, tables, &collation);
        }
        let create = |(index, table): (usize, &NewTable<'_>)| match table.stays {
            true => create_in_place(self, std::slice::from_ref(table), &collation)
                .map(|_| table.name.clone())
                .map_err(|(_, cause)| (index, cause)),
            false => self
                .create_stand_in(table, &collation, scripts == Scripts::Use)
                .map_err(|cause| (index, cause)),
        };
        tables.iter().enumerate().map(create).collect()
    }

    fn create_stand_in(
        &mut self,
        table: &NewTable<'_>,
        collation: &str,
        is_shadowed: bool,
    ) -> DbResult<TableName> {
        // The name is the same in each run, so that one clears away what a killed one left.
        let hash = blake3::hash(table.name.name().as_bytes()).to_hex();
        let [new, old] =
            ["new", "old"].map(|age| table.name.sibling(&format!("_clinker_{age}_{}", &hash[..16])));
        let quoted = |name| dialect::table(Engine::MySql, name);
        let place = (table.name.schema(), table.name.name());
        let schema: Option<Option<String>> =
            self.connection.exec_first("SELECT COALESCE(?, DATABASE())", (place.0,)).map_err(cause)?;
        // The name of a lock has at most 64 characters.
        let lock =
            blake3::hash(format!("{}.{}", schema.flatten().unwrap_or_default(), place.1).as_bytes()).to_hex();
        let lock = (format!("clinker {}", &lock[..32]),);
        if self.connection.exec_first("SELECT GET_LOCK(?, 10)", lock).map_err(cause)? != Some(Some(1)) {
            return Err("another run is creating it".to_owned());
        }
        let referrer = "SELECT table_name FROM information_schema.referential_constraints \
                        WHERE unique_constraint_schema = COALESCE(?, DATABASE()) AND referenced_table_name = ? AND table_name <> referenced_table_name";
        if table.replaces
            && let Some(other) = self.connection.exec_first::<String, _, _>(referrer, place).map_err(cause)?
        {
            return Err(format!("it cannot be dropped, as a foreign key of table `{other}` refers to it"));
        }
        if table.name.name().chars().count() > 64 || table.name.name().ends_with(' ') {
            return Err("MySQL takes no name that is longer than 64 characters or ends in a space".to_owned());
        }
        let (name, body) = (quoted(table.name), dialect::table_body(Engine::MySql, table, collation));
        self.execute(&format!("DROP TABLE IF EXISTS {}, {}", quoted(&new), quoted(&old)))?;
        self.execute(&format!("CREATE TABLE {} {body}", quoted(&new)))?;
        self.stand_ins.push(StagingTable {
            name: name.clone(),
            filled_as: quoted(&new),
            retired_as: table.replaces.then(|| quoted(&old)),
            is_shadowed,
        });
        if !is_shadowed {
            return Ok(new);
        }
        self.execute(&format!("CREATE TEMPORARY TABLE {name} {body}")).map(|()| table.name.clone())
    }

    pub(super) fn fill_stand_ins(&mut self) -> DbResult<()> {
        for StagingTable { name, filled_as, .. } in
            self.stand_ins.clone().iter().filter(|table| table.is_shadowed)
        {
            self.execute(&format!("INSERT INTO {filled_as} SELECT * FROM {name}"))?;
            self.execute(&format!("DROP TEMPORARY TABLE {name}"))?;
        }
        Ok(())
    }

    /// Gives the staging tables their real names. One statement renames them all, or none.
    pub(super) fn rename_stand_ins(&mut self) -> DbResult<()> {
        if self.stand_ins.is_empty() {
            return Ok(());
        }
        let renames =
            dialect::joined(&self.stand_ins, ", ", |StagingTable { name, filled_as, retired_as, .. }| {
                match retired_as {
                    Some(retired_as) => format!("{name} TO {retired_as}, {filled_as} TO {name}"),
                    None => format!("{filled_as} TO {name}"),
                }
            });
        self.execute(&format!("RENAME TABLE {renames}")).map_err(|cause| {
            format!(
                "{cause}; no table was created or replaced, but the rows for any other table were committed"
            )
        })?;
        for retired in std::mem::take(&mut self.stand_ins).into_iter().filter_map(|table| table.retired_as) {
            // The load has succeeded either way, and the next one that replaces the table tries again.
            self.execute(&format!("DROP TABLE {retired}")).ok();
        }
        Ok(())
    }
}

impl Drop for MySql {
    fn drop(&mut self) {
        // The rollback comes first, as a `DROP` would commit.
        if self.execute("ROLLBACK").is_ok() {
            for table in std::mem::take(&mut self.stand_ins) {
                self.execute(&format!("DROP TABLE IF EXISTS {}", table.filled_as)).ok();
            }
        }
    }
}
