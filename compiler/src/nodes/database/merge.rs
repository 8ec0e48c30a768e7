//! The keys by which a database sink merges its rows into a table, and the statements that follow them.

use clinker_plan::database::{Engine, Load, MergeRules, sql};
use clinker_plan::sink::{Incoming, Projection};
use clinker_plan::{Deferred, Name, Schema, Type};

use super::check_sql;
use crate::config::{Setting, keys};
use crate::cxl;
use crate::diagnostic::Code;
use crate::model::{Check, Report, Stream};
use crate::nodes::parameters;

keys! { pub KEYS:
    newest_by: Text, "The output column whose greatest value wins, among a key's rows and against the stored row.";
    delete_when: Cxl, "A condition on the incoming columns. If it holds for a key's winning row, the key is deleted.";
    on_new_column: Word(&["error", "add"]), default("error"),
        "Whether a column that the table lacks fails the run, or is added to it.";
    after_sql: Sql, "Statements that run after all rows, inside the transaction. `:NAME` binds a variable.";
}

/// Gives `load` the rules that the sink's `config` states. `input` and `projection` are `None` after a mistake.
pub fn lower(
    check: &mut Check<'_>,
    config: Setting<'_>,
    (input, projection): (Option<&Stream>, Option<&Projection>),
    load: &mut Load<Deferred, Deferred>,
) -> Option<()> {
    let (refused, need, help) = match load {
        Load::Query(_) => {
            (&KEYS[..3], "a `table`", "write a `table` in place of the `query`, or remove this key")
        }
        Load::Table(load) if !load.upserts() => {
            (&KEYS[..2], "an upsert", "name the key in `primary_keys`, and leave `enable_upsert` on")
        }
        Load::Table(_) => (&KEYS[..0], "", ""),
    };
    for &key in refused.iter().filter(|&&key| config.get(key).is_given()) {
        check
            .report
            .add(config.get(key).key_diagnostic(Code::E410, format!("`{key}` needs {need}")).help(help));
    }
    let Load::Table(load) = load else { return Some(()) };
    let newest_by = config.get(KEYS::newest_by).given();
    let newest_by =
        newest_by.map(|setting| newest_column(setting, &input?.schema, projection?, &mut check.report));
    let delete_when = config.get(KEYS::delete_when).given().map(|setting| {
        let (input, facts) =
            (input.map(|input| &*input.schema), input.map_or(&[][..], |input| &input.facts[..]));
        let text = cxl::Text { text: setting.text()?, at: &setting.loc(), input, facts, declares: &[] };
        cxl::condition(check, text, Code::E202)
    });
    load.merge = MergeRules {
        newest_by: newest_by.map_or(Some(None), |column| column.map(Some))?,
        delete_when: delete_when.map_or(Some(None), |condition| condition.map(Some))?,
        adds_columns: config.get(KEYS::on_new_column).word() == Some("add"),
    };
    Some(())
}

fn newest_column(
    setting: Setting<'_>,
    input: &Schema,
    projection: &Projection,
    report: &mut Report,
) -> Option<Name> {
    let name = setting.text()?;
    let Some(column) = projection.columns.iter().find(|column| *column.name == *name) else {
        let message = format!("`newest_by` is `{name}`, which the sink does not write");
        let names = projection.columns.iter().map(|column| &*column.name);
        return report.fail(setting.diagnostic(Code::E410, message).choices(name, "its columns are", names));
    };
    match if let Incoming::Known(slot) = column.from { input.field(slot).ty } else { Type::Any } {
        Type::Int | Type::Decimal(_) | Type::Date | Type::DateTime | Type::Timestamp => {
            Some(column.name.clone())
        }
        other => report.fail(
            setting
                .diagnostic(Code::E410, format!("`newest_by` is `{name}`, which is of type {other}"))
                .help("it must be an `int`, `decimal`, `date`, `date_time` or `timestamp`"),
        ),
    }
}

/// Checks and lowers `after_sql`, if the sink has it.
pub fn after_sql(config: Setting<'_>, engine: Option<Engine>, report: &mut Report) -> Option<Deferred> {
    let setting = config.get(KEYS::after_sql);
    let text = setting.sql()?;
    parameters::in_sql(setting, engine, report);
    if let Err(cause) = check_sql(&text, engine, |text, engine| sql::script(text, engine).map(drop)) {
        let diagnostic = setting.diagnostic(Code::E753, format!("`after_sql` {cause}"));
        report.add(diagnostic.help("it runs inside the one transaction that also writes the rows"));
    }
    Some(text)
}
