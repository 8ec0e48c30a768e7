//! What PostgreSQL says of its tables, and what their types mean.

use clinker_plan::database::{ColumnType, Engine, TableName};
use clinker_plan::{Name, Type};
use postgres::types::{Kind, Type as Stored};
use postgres::{Client, Column, Row};

use super::cause;
use crate::database::dialect;
use crate::database::session::{
    DbResult, Dependent, Form, KeyPart, ResultColumn, TableColumn, TableDefinition,
};
use crate::database::storage::Storage;

/// `COPY` cannot fill a view, and knows neither rules nor row security.
const TABLE: &str = "
    SELECT oid, relkind = 'v' OR relrowsecurity OR relhasrules,
        relkind <> 'p' AND EXISTS (SELECT FROM pg_catalog.pg_inherits WHERE inhparent = pg_class.oid),
        relkind IN ('v', 'm')
    FROM pg_catalog.pg_class WHERE oid = to_regclass($1)";

/// Each column, with the type that lies beneath its domains and arrays.
const COLUMNS: &str = "
    WITH RECURSIVE typed (attnum, base, modifier, is_array) AS (
        SELECT attnum, atttypid, atttypmod, false FROM pg_catalog.pg_attribute
        WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
            CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END, is_array OR typtype <> 'd'
        FROM typed JOIN pg_catalog.pg_type ON oid = base WHERE typtype = 'd' OR (typcategory = 'A' AND typelem <> 0))
    SELECT attname::text, format_type(atttypid, atttypmod), attnotnull, base, modifier, is_array,
        typname::text, typtype = 'e'
    FROM typed JOIN pg_catalog.pg_type ON oid = base JOIN pg_catalog.pg_attribute USING (attnum)
    WHERE attrelid = $1 AND typtype <> 'd' AND (typcategory <> 'A' OR typelem = 0) ORDER BY attnum";

const KEY_PARTS: &str = "
    SELECT CASE WHEN indisprimary THEN '' ELSE indexrelid::text END, attname::text,
        collnamespace::regnamespace::text || '.' || quote_ident(collname),
        NOT COALESCE(collisdeterministic, true)
    FROM pg_catalog.pg_index CROSS JOIN generate_series(0, indnkeyatts - 1) AS part
    LEFT JOIN pg_catalog.pg_attribute ON attrelid = indrelid AND attnum = indkey[part]
    LEFT JOIN pg_catalog.pg_collation ON pg_collation.oid = indcollation[part]
    WHERE indrelid = $1 AND indisunique AND indisvalid AND indpred IS NULL ORDER BY indexrelid, part";

/// The foreign keys with an action that refer to a table, to a partition of it, or to the table that it is a
/// partition of. Each has the narrower of the two tables, and the columns on both sides.
const FOREIGN_KEYS: &str = "
    SELECT conrelid, conrelid::regclass::text,
        CASE confdeltype WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' ELSE 'SET DEFAULT' END,
        (CASE WHEN confrelid IN (SELECT relid FROM pg_partition_tree(own)) THEN confrelid::regclass ELSE own END)::text,
        ARRAY(SELECT attname::text FROM pg_catalog.pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey)
            ORDER BY array_position(conkey, attnum)),
        ARRAY(SELECT attname::text FROM pg_catalog.pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey)
            ORDER BY array_position(confkey, attnum)),
        row_security_active(conrelid)
    FROM pg_catalog.pg_constraint, to_regclass($1) AS own
    WHERE contype = 'f' AND confdeltype IN ('c', 'n', 'd') AND conparentid = 0 AND confrelid IN (
        SELECT own UNION SELECT relid FROM pg_partition_tree(own) UNION SELECT relid FROM pg_partition_ancestors(own))
    ORDER BY 2";

/// The types that take different texts for one value, such as `ab` and `ab `, or `1 day` and `24:00:00`.
const MERGING_TYPES: [&str; 3] = ["bpchar", "citext", "interval"];

const CHILDREN: &str = "
    SELECT oid, oid::regclass::text FROM pg_catalog.pg_inherits JOIN pg_catalog.pg_class ON oid = inhrelid
    WHERE inhparent = to_regclass($1) AND NOT relispartition ORDER BY 2";

pub fn definition(client: &mut Client, table: &TableName) -> DbResult<Option<TableDefinition>> {
    table.parts().iter().try_for_each(|part| dialect::refuse_cut_name(Engine::Postgres, part))?;
    let name = dialect::table(Engine::Postgres, table);
    let Some(about) = client.query_opt(TABLE, &[&name]).map_err(cause)? else { return Ok(None) };
    let oid: u32 = about.get(0);
    let mut definition = TableDefinition {
        id: oid.to_string(),
        is_unusual: about.get(1),
        has_children: about.get(2),
        is_view: about.get(3),
        ..TableDefinition::default()
    };
    let mut merging = Vec::<String>::new();
    for row in client.query(COLUMNS, &[&oid]).map_err(cause)? {
        let base = Stored::from_oid(row.get(3))
            .map_or(Ok(Storage::Other), |base| storage(client, &base, row.get(4)))?;
        // The server refuses any text but a label for an enum.
        let is_opaque = base == Storage::Other && !row.get::<_, bool>(7);
        merging.extend(MERGING_TYPES.contains(&row.get::<_, &str>(6)).then(|| row.get::<_, String>(0)));
        definition.columns.push(TableColumn {
            read_back_test: read_back_test(row.get(1), row.get(6), row.get(5)).filter(|_| is_opaque),
            storage: if row.get(5) { Storage::Array(base.into()) } else { base },
            type_name: row.get(1),
            is_not_null: row.get(2),
            ..Name::from(row.get::<_, &str>(0)).into()
        });
    }
    let part = |row: &Row| {
        let name = row.get::<_, Option<&str>>(1);
        (
            row.get(0),
            name.map(|name| KeyPart {
                name: name.into(),
                collation: row.get(2),
                merges: row.get::<_, bool>(3) || merging.iter().any(|column| column == name),
            }),
        )
    };
    definition.add_keys(client.query(KEY_PARTS, &[&oid]).map_err(cause)?.iter().map(part).collect(), "");
    Ok(Some(definition))
}

/// The [`TableColumn::read_back_test`] for the type `declared`, which has `base` beneath its domains and arrays.
/// As a rule, the server must print the value as it was written.
fn read_back_test(declared: &str, base: &str, is_array: bool) -> Option<String> {
    let stored = format!("CAST(written AS {declared})");
    let elements = if is_array { "::text[]" } else { "" };
    let is_same = format!("format('%s', {stored}){elements} = written{elements}");
    match base {
        // These keep all that they accept, in whichever spelling.
        "uuid" | "macaddr" | "xml" => None,
        // With no limit on its fields, an interval rounds only fractions other than microseconds.
        "interval" if !is_array => Some(format!(
            "{is_same} OR ({stored} = written::interval AND written !~* '[.](?![0-9]{{1,6}} *(s|$))')"
        )),
        _ => Some(is_same),
    }
}

pub fn dependents(client: &mut Client, table: &TableName) -> DbResult<Vec<Dependent>> {
    let name = dialect::table(Engine::Postgres, table);
    let dependent = |row: &Row, action, rows| Dependent {
        id: row.get::<_, u32>(0).to_string(),
        name: row.get(1),
        action,
        rows,
    };
    let referrer = |row: &Row| {
        let columns: Vec<_> =
            row.get::<_, Vec<String>>(4).into_iter().zip(row.get::<_, Vec<String>>(5)).collect();
        // Row security hides rows from us, but not from the action.
        let rows = if row.get(6) {
            row.get(3)
        } else {
            dialect::referring_rows(Engine::Postgres, row.get(1), row.get(3), &columns)
        };
        dependent(row, row.get(2), rows)
    };
    let mut all: Vec<_> = client.query(FOREIGN_KEYS, &[&name]).map_err(cause)?.iter().map(referrer).collect();
    all.extend(
        client.query(CHILDREN, &[&name]).map_err(cause)?.iter().map(|row| dependent(row, None, row.get(1))),
    );
    Ok(all)
}

/// Moves the sequence of an identity or serial column, if it is one, past the column's values.
pub fn advance_sequence(client: &mut Client, table: &str, column: &str) -> DbResult<()> {
    let sequence = "SELECT seqrelid::regclass::text, seqincrement > 0, seqmin, seqmax FROM pg_catalog.pg_sequence \
                    WHERE seqrelid = pg_get_serial_sequence($1, $2)::regclass";
    let Some(row) = client.query_opt(sequence, &[&table, &column]).map_err(cause)? else { return Ok(()) };
    let (sequence, ascends): (&str, bool) = (row.get(0), row.get(1));
    let (extreme, beyond) = if ascends { ("max", ">=") } else { ("min", "<=") };
    let advance = format!(
        "SELECT setval($1::text::regclass, GREATEST(LEAST(id, $3), $2)) \
         FROM (SELECT {extreme}({})::bigint AS id FROM {table}) AS loaded, {sequence} WHERE id {beyond} last_value \
         AND (id <> last_value OR NOT is_called)",
        dialect::name(Engine::Postgres, column)
    );
    let limits: (i64, i64) = (row.get(2), row.get(3));
    client.execute(&advance, &[&sequence, &limits.0, &limits.1]).map(drop).map_err(|error| {
        format!(
            "the sequence `{sequence}` must be moved past the ids of the column `{column}`: {}",
            cause(error)
        )
    })
}

/// `modifier` packs the sizes that follow the type's name. It is -1 if there are none.
pub fn storage(client: &mut Client, stored: &Stored, modifier: i32) -> DbResult<Storage> {
    let (places, size) = (u32::try_from(modifier).unwrap_or(6), usize::try_from(modifier - 4).ok());
    Ok(match *stored {
        Stored::BOOL => Storage::Bool,
        Stored::INT2 | Stored::INT4 | Stored::INT8 => Storage::Integer,
        Stored::FLOAT4 | Stored::FLOAT8 => {
            Storage::Float { is_single: *stored == Stored::FLOAT4, scale: None }
        }
        // The scale is a signed number of 11 bits.
        Stored::NUMERIC => {
            Storage::Decimal { scale: size.map(|packed| ((packed as i32 & 0x7FF) ^ 0x400) - 0x400) }
        }
        Stored::MONEY => {
            let locale =
                "SELECT scale(0::money::numeric), COALESCE(substring(1.5::money::text FROM '1(.)5'), '.')";
            let locale = client.query_one(locale, &[]).map_err(cause)?;
            Storage::Money {
                scale: locale.get(0),
                point: locale.get::<_, &str>(1).chars().next().unwrap_or('.'),
            }
        }
        Stored::DATE => Storage::Date,
        Stored::TIMESTAMP => Storage::DateTime { places },
        Stored::TIMESTAMPTZ => Storage::Zoned { places },
        Stored::TIME | Stored::TIMETZ => Storage::Time { places, has_zone: *stored == Stored::TIMETZ },
        Stored::TEXT | Stored::VARCHAR | Stored::BPCHAR => Storage::Text { limit: size, trims: false },
        Stored::NAME => Storage::Identifier(63),
        Stored::CHAR => Storage::Identifier(1),
        Stored::JSON => Storage::TEXT,
        Stored::JSONB => Storage::Json { rounds: false },
        Stored::BYTEA => Storage::Binary { length: None },
        _ => match stored.kind() {
            Kind::Array(element) => Storage::Array(storage(client, element, modifier)?.into()),
            Kind::Domain(base) => storage(client, base, modifier)?,
            _ => Storage::Other,
        },
    })
}

pub fn result_column(column: &Column) -> ResultColumn {
    let stored = column.type_();
    let form = match (stored, stored.kind()) {
        (&Stored::TIMESTAMPTZ, _) => Form::Instant,
        (&Stored::MONEY, _) => Form::Money,
        // These are not printed with braces and commas.
        (&Stored::BOX_ARRAY | &Stored::INT2_VECTOR | &Stored::OID_VECTOR, _) => Form::Plain,
        (&Stored::MONEY_ARRAY, _) => Form::Array(Type::String),
        (_, Kind::Array(element)) => Form::Array(learn(element, -1).ty),
        _ => Form::Plain,
    };
    let ty =
        if let Form::Array(_) = form { Type::ARRAY.into() } else { learn(stored, column.type_modifier()) };
    ResultColumn { name: column.name().into(), ty, form }
}

fn learn(stored: &Stored, modifier: i32) -> ColumnType {
    match *stored {
        Stored::BOOL => Type::Bool,
        Stored::INT2 | Stored::INT4 | Stored::INT8 => Type::Int,
        Stored::FLOAT4 | Stored::FLOAT8 => Type::Float,
        Stored::DATE => Type::Date,
        Stored::TIMESTAMP => Type::DateTime,
        Stored::TIMESTAMPTZ => Type::Timestamp,
        Stored::TIME => Type::Time,
        Stored::BYTEA => Type::Bytes,
        Stored::MONEY => Type::DECIMAL,
        Stored::NUMERIC => {
            // A scale may be negative, which shows here as one above the precision.
            let digits = u32::try_from(modifier - 4).ok().map(|packed| (packed >> 16, packed & 0x7FF));
            let (precision, scale) = digits.filter(|(precision, scale)| scale <= precision).unzip();
            return ColumnType { ty: Type::DECIMAL, precision, scale };
        }
        _ => Type::String,
    }
    .into()
}
