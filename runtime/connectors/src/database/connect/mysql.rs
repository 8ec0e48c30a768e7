//! Logs in to MySQL or MariaDB.

use std::time::Duration;

use clinker_plan::database::Server;
use mysql::consts::CapabilityFlags;
use mysql::{ClientIdentity, Conn, DriverError, Error, OptsBuilder, SslOpts};

use crate::database::mysql::cause;
use crate::database::session::DbResult;
use crate::tls::{self, Mode, Tls};

/// The connection, and the options with which to open another like it.
pub fn connect(server: &Server) -> DbResult<(Conn, OptsBuilder)> {
    let tls = Tls::of(server)?;
    let plain = OptsBuilder::new()
        .ip_or_hostname(Some(&server.host))
        .tcp_port(server.port)
        .user(server.user.as_ref())
        .pass(server.password.as_ref())
        .db_name(server.database.as_ref())
        .prefer_socket(false)
        .tcp_connect_timeout(Some(Duration::from_secs(30)))
        // An `UPDATE` then counts the rows that it finds, changed or not.
        .additional_capabilities(CapabilityFlags::CLIENT_FOUND_ROWS);
    let secured = plain.clone().ssl_opts(secure(&tls)?);
    let (connection, options) = match Conn::new(secured.clone()) {
        Err(Error::DriverError(DriverError::TlsNotSupported)) if tls.mode == Mode::Prefer => {
            (Conn::new(plain.clone()), plain)
        }
        connection => (connection, secured),
    };
    Ok((connection.map_err(cause)?, options))
}

fn secure(tls: &Tls) -> DbResult<Option<SslOpts>> {
    // The driver takes the process's provider, and would not name a file that it cannot read.
    std::sync::Arc::unwrap_or_clone(tls::provider()).install_default().ok();
    if tls.roots.is_some() || tls.identity.is_some() {
        tls.client()?;
    }
    let options = SslOpts::default()
        .with_root_cert_path(tls.roots.clone())
        .with_client_identity(
            tls.identity.clone().map(|(certificate, key)| ClientIdentity::new(certificate, key)),
        )
        .with_danger_accept_invalid_certs(!tls.checks_chain())
        .with_danger_skip_domain_validation(tls.mode < Mode::VerifyFull);
    Ok((tls.mode != Mode::Disable).then_some(options))
}
