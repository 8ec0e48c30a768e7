//! Statements that bind variables of the run. They need a transaction to be open.

use clinker_engine::context::Argument;
use clinker_plan::{Cell, Type, Value};
use postgres::error::SqlState;
use postgres::types::{ToSql, Type as Stored};
use postgres::{Client, SimpleQueryMessage, Statement};

use super::copy::decode;
use super::{Parameter, cause};
use crate::database::arguments::BoundStatement;
use crate::database::session::{DbResult, Field};

/// About how much one `FETCH` brings.
const FETCH_BYTES: usize = 4 << 20;

pub fn execute(client: &mut Client, bound: &BoundStatement) -> DbResult<()> {
    let statement = prepare(client, bound)?;
    run(client, &statement, bound)
}

/// `COPY` takes no parameters, so the rows come through a cursor, in the same text forms.
pub fn fetch(
    client: &mut Client,
    bound: &BoundStatement,
    visit: &mut dyn FnMut(usize, Field<'_>) -> bool,
) -> DbResult<()> {
    let query = prepare(client, bound)?;
    // The planner would otherwise favour the first rows over the whole.
    client.batch_execute("SET LOCAL cursor_tuple_fraction = 1").map_err(cause)?;
    let declare = format!("DECLARE clinker_cursor NO SCROLL CURSOR FOR {}", bound.sql);
    let declare = client.prepare_typed(&declare, query.params()).map_err(cause)?;
    run(client, &declare, bound)?;
    let (mut wanted, mut unescaped) = (16, Vec::new());
    'rows: loop {
        let (mut count, mut bytes) = (0, 0);
        for message in client.simple_query(&format!("FETCH {wanted} FROM clinker_cursor")).map_err(cause)? {
            let SimpleQueryMessage::Row(row) = message else { continue };
            (count, bytes) = (count + 1, bytes + 64);
            for (index, column) in query.columns().iter().enumerate() {
                let text = row.try_get(index).map_err(cause)?;
                // As `COPY` would have written it.
                let escaped = text.filter(|text| text.contains('\\')).map(|text| text.replace('\\', r"\\"));
                let text = escaped.as_deref().or(text).unwrap_or(r"\N");
                bytes += text.len() + 16;
                if !visit(index, decode(text.as_bytes(), column.type_(), &mut unescaped)) {
                    break 'rows;
                }
            }
        }
        if count < wanted {
            break;
        }
        wanted = (FETCH_BYTES * count / bytes).clamp(1, 8 * wanted);
    }
    client.batch_execute("CLOSE clinker_cursor").map_err(cause)
}

/// A string starts with no type, as a quoted literal does, so that it can stand for a date, a UUID or a label. Where
/// the statement does not settle one, as in `:town IS NULL`, it is `text`.
pub fn prepare(client: &mut Client, bound: &BoundStatement) -> DbResult<Statement> {
    let mut types = Vec::from_iter(bound.arguments.iter().map(stored_type));
    client.batch_execute("SAVEPOINT clinker_prepare").map_err(cause)?;
    loop {
        let error = match client.prepare_typed(&bound.sql, &types) {
            Ok(statement) => {
                return client.batch_execute("RELEASE clinker_prepare").map(|()| statement).map_err(cause);
            }
            Err(error) => error,
        };
        match unsettled(&error).and_then(|number| types.get_mut(number.checked_sub(1)?)) {
            Some(ty) if *ty == Stored::UNKNOWN => *ty = Stored::TEXT,
            _ => return Err(cause(error)),
        }
        client.batch_execute("ROLLBACK TO clinker_prepare").map_err(cause)?;
    }
}

/// The number of the parameter whose type the server could not settle, if that is what `error` says.
fn unsettled(error: &postgres::Error) -> Option<usize> {
    let refusal = error.as_db_error()?;
    [SqlState::INDETERMINATE_DATATYPE, SqlState::AMBIGUOUS_PARAMETER]
        .contains(refusal.code())
        .then_some(())?;
    let (_, after) = refusal.message().split_once('$')?;
    after.split(|next: char| !next.is_ascii_digit()).next()?.parse().ok()
}

fn stored_type(argument: &Argument) -> Stored {
    match argument.ty.erased() {
        Type::Bool => Stored::BOOL,
        // Many functions and operators, such as `date + n`, take no `bigint`.
        Type::Int if matches!(argument.value, Value::Int(value) if i32::try_from(value).is_err()) => {
            Stored::INT8
        }
        Type::Int => Stored::INT4,
        Type::Float => Stored::FLOAT8,
        Type::Decimal(_) => Stored::NUMERIC,
        Type::Date => Stored::DATE,
        Type::DateTime => Stored::TIMESTAMP,
        Type::Timestamp => Stored::TIMESTAMPTZ,
        Type::Time => Stored::TIME,
        _ => Stored::UNKNOWN,
    }
}

fn run(client: &mut Client, statement: &Statement, bound: &BoundStatement) -> DbResult<()> {
    let values = bound.arguments.iter().map(|argument| Parameter(Cell::from(&argument.value)));
    let values = Vec::from_iter(values);
    let values = Vec::from_iter(values.iter().map(|value| value as &(dyn ToSql + Sync)));
    client.execute(statement, &values).map(drop).map_err(cause)
}
