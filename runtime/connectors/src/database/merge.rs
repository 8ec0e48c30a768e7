//! Merges rows into a server's table under `newest_by` or `delete_when`. The rows, one for each key, go to a temporary
//! table by the bulk path, and a fixed number of statements apply them.

use clinker_plan::database::{Engine, TableName};
use clinker_plan::{Name, Type};

use super::dialect::{self, joined};
use super::session::{
    Blocks, DbResult, Insert, Merging, Session, TableColumn, TableDefinition, first_field, listed,
};
use super::storage::Storage;

const STAGE: &str = "_clinker_merge";
/// The staged column that says whether a row deletes its key.
const DELETES: &str = "clinker deletes";

/// Applies `blocks` to the table of `insert`.
pub fn load(
    session: &mut dyn Session,
    insert: &Insert<'_>,
    merging: &Merging,
    blocks: Blocks<'_>,
) -> DbResult<()> {
    let engine = session.engine();
    let stage = if engine == Engine::MySql { insert.table.sibling(STAGE) } else { TableName::parse(STAGE)? };
    let sql = Statements {
        engine,
        insert,
        merging,
        table: dialect::table(engine, insert.table),
        stage: dialect::table(engine, &stage),
    };
    session
        .execute(&sql.create_stage())
        .map_err(|cause| format!("a merge takes a temporary table: {cause}"))?;
    fill(session, insert, merging, &stage, blocks)?;
    let key = Vec::from_iter(insert.key_parts.iter().map(|part| &part.name));
    if merging.has_text_for_key {
        let repeated = format!(
            "SELECT 1 FROM {} GROUP BY {} HAVING COUNT(*) > 1 LIMIT 1",
            sql.stage,
            dialect::names(engine, key.clone())
        );
        if first_field(session, &repeated)?.is_some() {
            return Err(format!(
                "the input spells one value of {} in several ways; give them one spelling first",
                listed(key)
            ));
        }
    }
    sql.apply().iter().try_for_each(|statement| session.execute(statement))
}

fn fill(
    session: &mut dyn Session,
    insert: &Insert<'_>,
    merging: &Merging,
    stage: &TableName,
    blocks: Blocks<'_>,
) -> DbResult<()> {
    let deletes = TableColumn::from(Name::from(DELETES));
    let staging = Insert {
        table: stage,
        definition: &TableDefinition::default(),
        columns: insert.columns.iter().copied().chain(merging.deletes.then_some(&deletes)).collect(),
        key: &[],
        key_parts: &[],
        upserts: false,
        merging: None,
        key_log: None,
    };
    let Some(log) = insert.key_log else { return session.load(&staging, blocks) };
    // No other statement can run during a load.
    for rows in blocks {
        let rows = rows?;
        log.record(session, insert, &rows)?;
        session.load(&staging, &mut std::iter::once(Ok(rows)))?;
    }
    Ok(())
}

/// The SQL of one merge. Columns are qualified by their table's whole name, as MySQL's `DELETE` takes an alias only
/// where there is a default database.
struct Statements<'a> {
    engine: Engine,
    insert: &'a Insert<'a>,
    merging: &'a Merging,
    table: String,
    stage: String,
}

impl Statements<'_> {
    /// The outer join makes every column nullable, since a deletion need have no values.
    fn create_stage(&self) -> String {
        let Self { table, stage, .. } = self;
        let columns =
            joined(0..self.insert.columns.len(), ", ", |index| format!("{table}.{}", self.column(index)));
        let deletes = if self.merging.deletes {
            format!(", FALSE AS {}", dialect::name(self.engine, DELETES))
        } else {
            String::new()
        };
        format!(
            "CREATE TEMPORARY TABLE {stage} AS SELECT {columns}{deletes} FROM (SELECT 1) AS clinker_one LEFT JOIN {table} ON FALSE LIMIT 0"
        )
    }

    /// Deletes, updates, and then inserts, so that a value of another unique index is free before it is taken.
    fn apply(&self) -> Vec<String> {
        let Self { engine, insert, table, stage, .. } = self;
        let is_same = joined(insert.key.iter().zip(insert.key_parts), " AND ", |(&index, part)| {
            format!("{table}.{} = {stage}.{}", part.compared(*engine), self.column(index))
        });
        let deletes = if self.merging.deletes {
            format!("{stage}.{}", dialect::name(*engine, DELETES))
        } else {
            "FALSE".to_owned()
        };
        let (is_newer, list) = (self.is_newer(), insert.column_list(*engine));
        let sets = |target: &str| {
            joined(insert.others(), ", ", |index| format!("{target}{0} = {stage}.{0}", self.column(index)))
        };
        let (first, delete, update, drop_known, overriding, temporary) = if *engine == Engine::MySql {
            let join = format!("{stage} STRAIGHT_JOIN {table} ON {is_same}");
            let update = format!("UPDATE {join} SET {} WHERE", sets(&format!("{table}.")));
            (
                None,
                format!("DELETE {table} FROM {join} WHERE"),
                update,
                format!("DELETE {stage} FROM {join}"),
                "",
                " TEMPORARY",
            )
        } else {
            let own = if insert.definition.has_children { format!("ONLY {table}") } else { table.clone() };
            (
                Some(format!("ANALYZE {stage}")),
                format!("DELETE FROM {own} USING {stage} WHERE {is_same} AND"),
                format!("UPDATE {own} SET {} FROM {stage} WHERE {is_same} AND", sets("")),
                // `NOT EXISTS` in the insert could scan the growing table again for each row.
                format!("DELETE FROM {stage} USING {own} WHERE {is_same}"),
                " OVERRIDING SYSTEM VALUE",
                "",
            )
        };
        let statements = [
            first,
            self.merging.deletes.then(|| format!("{delete} {deletes} AND {is_newer}")),
            (!insert.others().is_empty()).then(|| format!("{update} NOT {deletes} AND {is_newer}")),
            Some(drop_known),
            Some(format!(
                "INSERT INTO {table} ({list}){overriding} SELECT {list} FROM {stage} WHERE NOT {deletes}"
            )),
            Some(format!("DROP{temporary} TABLE {stage}")),
        ];
        statements.into_iter().flatten().collect()
    }

    /// The condition that the stored row is not newer than the staged one. A text column is compared by value.
    fn is_newer(&self) -> String {
        let Some((index, ty)) = self.merging.newest_by else { return "TRUE".to_owned() };
        let [stored, staged] = [&self.table, &self.stage].map(|table| {
            let column = format!("{table}.{}", self.column(index));
            match (self.engine, ty) {
                _ if !matches!(self.insert.columns[index].storage, Storage::Text { .. }) => column,
                (Engine::MySql, Type::Int | Type::Decimal(_)) => format!("CAST({column} AS DECIMAL(65, 27))"),
                // MySQL reads no `Z`.
                (Engine::MySql, _) => format!("CAST(TRIM(TRAILING 'Z' FROM {column}) AS DATETIME(6))"),
                (_, Type::Int | Type::Decimal(_)) => format!("{column}::numeric"),
                (_, Type::Timestamp) => format!("{column}::timestamptz"),
                _ => format!("{column}::timestamp"),
            }
        });
        format!("({stored} IS NULL OR {stored} <= {staged})")
    }

    fn column(&self, index: usize) -> String {
        dialect::name(self.engine, &self.insert.columns[index].name)
    }
}
