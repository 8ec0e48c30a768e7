//! How a database is reached. Placeholders in these keys are left for the run.

use clinker_plan::Deferred;
use clinker_plan::database::{Address, BadParameter, Connection, Engine, without_secrets};
use clinker_plan::deferred::Piece;

use crate::config::{Key, Setting, keys};
use crate::diagnostic::Code;
use crate::model::{Need, Report};

keys! { pub KEYS:
    url: DataPath, "`sqlite:PATH`, `postgresql://HOST[:PORT]/DB` or `mysql://HOST[:PORT]/DB`.";
    user: DataPath, "The user to log in as.";
    username: DataPath, "The same as `user`.";
    password: DataPath, "Best given as `${NAME}`, which keeps it out of the plan.";
    database: DataPath, "Replaces the URL's database. SQLite ignores it.";
    properties: Map(&DataPath), "Further URL parameters, such as `sslmode`.";
    metadata_datasource_id: DataPath, "The data source that supplies the connection when the run starts.";
    ..Key::unsupported("field_ide");
    ..Key::unsupported("compatible_mode");
    ..Key::hint("driver");
    ..Key::hint("batch_size");
    ..Key::hint("fetch_size");
    ..Key::hint("connection_check_timeout_sec");
    ..Key::hint("max_retries");
    ..Key::hint("auto_commit");
    ..Key::hint("is_exactly_once");
    ..Key::hint("xa_data_source_class_name");
    ..Key::hint("max_commit_attempts");
    ..Key::hint("transaction_timeout_sec");
    ..Key::hint("use_copy_statement");
    ..Key::hint("support_upsert_by_*");
    ..Key::hint("partition_*");
    ..Key::hint("split.*");
}

/// What a node does with its connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
}

/// Lowers the connection's keys. Also returns the engine, if the URL's literal text names it.
pub fn lower(config: Setting<'_>, usage: Use, report: &mut Report) -> (Connection, Option<Engine>) {
    let [url, user, username, password, id] =
        [KEYS::url, KEYS::user, KEYS::username, KEYS::password, KEYS::metadata_datasource_id]
            .map(|key| config.get(key));
    if !url.is_given() && !id.is_given() {
        let message = "a database needs a `url` or a `metadata_datasource_id`";
        report.add(config.tag().diagnostic(Code::E750, message).help(Address::FORMS));
    }
    if user.is_given() && username.is_given() && user.deferred() != username.deferred() {
        let diagnostic = username.key_diagnostic(Code::E511, "`user` and `username` differ");
        report.add(diagnostic.label(user.key_loc(), "the same setting").help("keep one of them"));
    }
    let properties = config.get(KEYS::properties).pairs();
    let passwords =
        properties.clone().filter(|(name, _)| name.text() == Some("password")).map(|(_, value)| value);
    let written =
        passwords.chain([password]).filter(|password| password.deferred().is_some_and(is_written_out));
    let in_url = url.deferred().map(|url| url.to_string()).is_some_and(|url| without_secrets(&url) != url);
    for setting in written.chain(in_url.then_some(url)) {
        let message = "this password is written out, so a compiled plan holds it";
        let help = "take it from the environment, as in `${DB_PASSWORD}`, or use `metadata_datasource_id`";
        report.add(setting.key_diagnostic(Code::W750, message).help(help));
    }
    let connection = Connection {
        url: url.deferred(),
        user: user.deferred().or(username.deferred()),
        password: password.deferred(),
        database: config.get(KEYS::database).deferred(),
        properties: properties
            .filter_map(|(name, value)| Some((name.text()?.to_owned(), value.deferred()?)))
            .collect(),
        datasource: id.deferred(),
    };
    let engine = engine(url, report);
    engine.inspect(|&engine| check_parameters(config, engine, usage, report));
    (connection, engine)
}

/// Checks those that the text shows. The run checks them all.
fn check_parameters(config: Setting<'_>, engine: Engine, usage: Use, report: &mut Report) {
    let mut refuse = |setting: Setting<'_>, checked: Result<(), BadParameter>| {
        let Err(BadParameter { message, help }) = checked else { return };
        report.add(setting.diagnostic(Code::E751, message).help(help).unless_stored());
    };
    let (url, properties) = (config.get(KEYS::url), config.get(KEYS::properties));
    if let Some(address) = url.deferred().and_then(|url| Address::parse(&url.literal()?).ok()) {
        refuse(url, address.parameters().check(engine));
        if usage == Use::Write && !properties.is_given() {
            refuse(url, address.parameters().check_writable());
        }
    }
    for (name, _) in properties.pairs() {
        refuse(name, name.text().map_or(Ok(()), |name| engine.check_parameter(name)));
    }
}

/// Whether any of `text` is written in the file, and so goes into a plan.
pub fn is_written_out(text: Deferred) -> bool {
    text.0.iter().any(|piece| match piece {
        Piece::Text(text) | Piece::Value(text) | Piece::Variable { default: Some(text), .. } => {
            !text.is_empty()
        }
        Piece::Variable { .. } | Piece::Parameter(_) => false,
    })
}

fn engine(setting: Setting<'_>, report: &mut Report) -> Option<Engine> {
    let url = setting.deferred()?;
    let engine = match (url.literal(), url.0.first()?) {
        (Some(url), _) => Address::parse(&url).map(|address| {
            if let Address::Sqlite(path, _) = &address {
                report.needs.push((Need::InputPath(path.clone()), setting.loc()));
            }
            Some(address.engine())
        }),
        (None, Piece::Text(start)) if !start.eq_ignore_ascii_case("jdbc:") => {
            Engine::of(start).map(|(engine, _)| engine)
        }
        (None, _) => Ok(None),
    };
    engine.unwrap_or_else(|cause| {
        report.fail(setting.diagnostic(Code::E751, cause).help(Address::FORMS).unless_stored())
    })
}
