//! A source that reads a table or a query.

use clinker_plan::conversion::Conversion;
use clinker_plan::database::{Bounds, DatabaseSource, Engine, Selection, UnresolvedSource, sql};
use clinker_plan::deferred::Piece;
use clinker_plan::source::SourceColumn;
use clinker_plan::{Deferred, Type};
use clinker_semantics::convert::Convert;

use super::connection::{self, Use};
use super::{Subject, check_sql, refuse_file_keys, subject};
use crate::config::{Key, Setting, Variant, keys};
use crate::diagnostic::Code;
use crate::model::Report;
use crate::nodes::source::{self, ON_UNMAPPED, files, incremental, several};
use crate::nodes::{parameters, remote};

pub const VARIANT: Variant = Variant {
    name: "database",
    doc: "A table or query of SQLite, PostgreSQL, MySQL or MariaDB.",
    keys: &[KEYS, connection::KEYS],
};

keys! { pub KEYS:
    table: Table, "The table to read, as `[schema.]name`.";
    query: Sql, "One read-only statement, in place of `table`. `:NAME` binds a variable.";
    where_condition: Sql, "Filters the table or the query, as in `where qty > 0`.";
    partition_column: Text, "The number column of the `query` that the two bounds are for.";
    partition_lower_bound: Text, "With a `query`: the least value of the rows to read.";
    partition_upper_bound: Text, "With a `query`: the greatest value of the rows to read.";
}

/// `columns` are those of the `schema`, unless that has a mistake.
pub fn lower(
    config: Setting<'_>,
    columns: Option<&[SourceColumn]>,
    report: &mut Report,
) -> Option<UnresolvedSource> {
    let others = [source::KEYS::transport, several::KEYS::split_to_rows, several::KEYS::split_values];
    refuse_file_keys(
        config,
        files::KEYS.iter().copied().filter(|&key| key != remote::DATASOURCE).chain(others),
        report,
    );
    check_columns(config, report);
    let cursor = incremental::cursor(config, columns, report);
    Some(DatabaseSource { cursor, ..select(config, subject(config, report), report)? })
}

/// The connection and the rows. `subject` is `None` after a mistake.
pub fn select(
    config: Setting<'_>,
    subject: Option<Subject>,
    report: &mut Report,
) -> Option<UnresolvedSource> {
    let (connection, engine) = connection::lower(config, Use::Read, report);
    let mut check = |key: Key, text: &Deferred| {
        let checked = check_sql(text, engine, |text, engine| match sql::single(text, engine)?.writes() {
            true => Err("would change the database, and a source only reads".to_owned()),
            false => Ok(()),
        });
        let refuse = |cause| config.get(key).diagnostic(Code::E753, format!("the `{key}` {cause}"));
        report.diagnostics.extend(checked.err().map(refuse));
        if incremental::is_incremental(config) {
            refuse_row_limit(config.get(key), text, engine, report);
        }
        parameters::in_sql(config.get(key), engine, report);
    };
    config.get(KEYS::query).sql().inspect(|query| check(KEYS::query, query));
    let filter = config.get(KEYS::where_condition);
    let condition = filter.sql().inspect(|text| check(KEYS::where_condition, text)).map(after_where);
    if condition == Some(None) {
        let diagnostic = filter.diagnostic(Code::E753, "`where_condition` must start with `where`");
        report.add(diagnostic.help("write it as in `where qty > 0`"));
    }
    let rows = match subject? {
        Subject::Table(table) => Selection::Table(table),
        Subject::Query(query) => Selection::Query(query),
    };
    let bounds = matches!(rows, Selection::Query(_)).then(|| bounds(config, report)).flatten();
    Some(DatabaseSource {
        connection,
        rows,
        condition: condition.flatten(),
        bounds,
        cursor: None,
        learned: false,
    })
}

/// A limit applies before the cursor, so the rows beyond it would never be read.
fn refuse_row_limit(place: Setting<'_>, text: &Deferred, engine: Option<Engine>, report: &mut Report) {
    let checked = check_sql(text, engine, |text, engine| {
        let has = |word: &&str| sql::single(text, engine).is_ok_and(|statement| statement.has(word));
        ["limit", "fetch"].into_iter().find(has).map_or(Ok(()), |word| Err(word.to_owned()))
    });
    if let Err(word) = checked {
        let message = format!("`{word}` applies before the cursor, so no run would read the rows beyond it");
        report.add(place.diagnostic(Code::E400, message).help(format!(
            "remove `{word}`; to work through a backlog in steps, give the cursor an upper bound with a variable"
        )));
    }
}

fn bounds(config: Setting<'_>, report: &mut Report) -> Option<Bounds> {
    let column = config.get(KEYS::partition_column).text();
    let [lower, upper] = [KEYS::partition_lower_bound, KEYS::partition_upper_bound].map(|key| {
        let bound = config.get(key);
        let (code, cause) = match (Conversion::to(Type::DECIMAL).text(bound.text()?), column) {
            (Ok(number), Some(_)) => return Some(number.to_string()),
            (Ok(_), None) => (Code::E503, "needs a `partition_column`"),
            (Err(_), _) => (Code::E504, "must be a number"),
        };
        let diagnostic = bound.diagnostic(code, format!("`{key}` {cause}"));
        report.fail(diagnostic.help("or limit the rows with `where_condition`").unless_stored())
    });
    (lower.is_some() || upper.is_some()).then_some(Bounds { column: column?.into(), lower, upper })
}

/// What follows the word `where`, if `text` starts with that.
fn after_where(mut text: Deferred) -> Option<Deferred> {
    let whole = text.to_string();
    let (word, rest) = whole.trim_start().split_at_checked("where".len())?;
    let stands_alone = rest.starts_with(|next: char| !next.is_alphanumeric() && next != '_');
    (word.eq_ignore_ascii_case("where") && stands_alone).then_some(())?;
    let mut surplus = whole.len() - rest.trim_start().len();
    for piece in &mut text.0 {
        if let Piece::Text(part) | Piece::Value(part) = piece {
            surplus -= part.drain(..surplus.min(part.len())).as_str().len();
        }
    }
    Some(text)
}

/// Only declared columns are fetched.
fn check_columns(config: Setting<'_>, report: &mut Report) {
    let (schema, unmapped) = (config.get(source::KEYS::schema), config.get(source::KEYS::on_unmapped));
    if schema.is_list() && schema.items().next().is_none() {
        let message = "a database source reads only the columns that it declares, and `schema` is empty";
        report.add(schema.diagnostic(Code::E201, message).help("list the columns to read"));
    }
    if unmapped.or_key(ON_UNMAPPED::mode).word().is_some_and(|mode| mode != "drop") {
        let message =
            "`on_unmapped` cannot act: a database source fetches no column that it does not declare";
        report.add(unmapped.key_diagnostic(Code::E511, message).help("remove it"));
    }
}
