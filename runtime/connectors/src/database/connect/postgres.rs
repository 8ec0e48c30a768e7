//! Logs in to PostgreSQL.

use std::time::Duration;

use clinker_plan::database::Server;
use postgres::config::{ChannelBinding, SslMode};
use postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::database::postgres::cause;
use crate::database::session::DbResult;
use crate::tls::{Mode, Tls};

/// The client, and the TLS settings with which to cancel its statements.
pub fn connect(server: &Server) -> DbResult<(Client, MakeRustlsConnect)> {
    let (tls, mut config) = (Tls::of(server)?, Config::new());
    config
        .host(&server.host)
        .port(server.port)
        .application_name("clinker")
        .connect_timeout(Duration::from_secs(30));
    server.user.as_ref().map(|user| config.user(user));
    server.password.as_ref().map(|password| config.password(password));
    server.database.as_ref().map(|database| config.dbname(database));
    let options = server.parameters.session_options();
    if !options.is_empty() {
        config.options(&options);
    }
    config.ssl_mode(match tls.mode {
        Mode::Disable => SslMode::Disable,
        Mode::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    });
    if tls.binds_channel {
        config.channel_binding(ChannelBinding::Require);
    }
    let tls = MakeRustlsConnect::new(tls.client()?);
    Ok((config.connect(tls.clone()).map_err(cause)?, tls))
}
