//! What a URL's parameters ask of TLS, in the words of libpq and of the JDBC drivers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_plan::database::Server;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// How strictly a connection needs TLS, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// The TLS settings of one server's URL.
#[derive(Debug)]
pub struct Tls {
    pub mode: Mode,
    pub roots: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// Whether the login must be tied to the server's certificate.
    pub binds_channel: bool,
}

impl Tls {
    pub fn of(server: &Server) -> Result<Self, String> {
        let path = |names: &[&str]| server.parameters.get(names).map(PathBuf::from);
        let identity = match (path(&["sslcert", "ssl-cert"]), path(&["sslkey", "ssl-key"])) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err("the parameters `sslcert` and `sslkey` go together".to_owned()),
        };
        let roots = path(&["sslrootcert", "ssl-ca", "serverSslCert"]);
        let mode = match (mode(server)?, &roots) {
            (None | Some(Mode::Prefer | Mode::Require), Some(roots)) if roots.as_os_str() == "system" => {
                Mode::VerifyFull
            }
            (None | Some(Mode::Require), Some(_)) => Mode::VerifyCa,
            (mode, _) => mode.unwrap_or(Mode::Prefer),
        };
        let binds_channel = match server.parameters.get(&["channel_binding", "channelBinding"]) {
            None | Some("disable" | "prefer") => false,
            Some("require") => true,
            Some(_) => return Err("`channel_binding` must be `disable`, `prefer` or `require`".to_owned()),
        };
        Ok(Self { mode, roots: roots.filter(|roots| roots.as_os_str() != "system"), identity, binds_channel })
    }

    /// Whether a trusted root must have signed the server's certificate.
    pub fn checks_chain(&self) -> bool {
        self.mode >= Mode::VerifyCa || (self.mode == Mode::Prefer && self.roots.is_some())
    }

    pub fn client(&self) -> Result<ClientConfig, String> {
        let provider = provider();
        let chain = self.checks_chain().then(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(
                self.roots.as_deref().map_or_else(|| Ok(system_roots()), certificates)?,
            );
            let verifier =
                WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
            verifier.map_err(|_| {
                "there is no root certificate to check the server's by; give one as `sslrootcert`".to_owned()
            })
        });
        let verifier = Verifier {
            chain: chain.transpose()?,
            checks_name: self.mode == Mode::VerifyFull,
            checks_signature: self.checks_chain() || self.binds_channel,
            provider: provider.clone(),
        };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_file(key)
            .map_err(|error| format!("cannot read `{}`: {error}", key.display()))?;
        builder.with_client_auth_cert(certificates(certificate)?, key).map_err(|error| error.to_string())
    }
}

/// `None` if no parameter asks for one.
fn mode(server: &Server) -> Result<Option<Mode>, String> {
    let flag = |name: &str| match server.parameters.get(&[name]).map(str::to_ascii_lowercase).as_deref() {
        None => Ok(None),
        Some("true" | "1" | "yes") => Ok(Some(true)),
        Some("false" | "0" | "no") => Ok(Some(false)),
        Some(_) => Err(format!("the parameter `{name}` must be `true` or `false`")),
    };
    let Some(mode) = server.parameters.get(&["sslmode", "ssl-mode"]) else {
        return Ok(Some(match (flag("useSSL")?, flag("ssl")?) {
            (Some(false), _) | (None, Some(false)) => Mode::Disable,
            (_, Some(true)) => Mode::VerifyFull,
            _ if flag("verifyServerCertificate")? == Some(true) => Mode::VerifyCa,
            (used, _) if used.is_some() || flag("requireSSL")? == Some(true) => Mode::Require,
            _ => return Ok(None),
        }));
    };
    Ok(Some(match &*mode.to_ascii_lowercase().replace('_', "-") {
        "disable" | "disabled" => Mode::Disable,
        "allow" | "prefer" | "preferred" => Mode::Prefer,
        "require" | "required" | "trust" => Mode::Require,
        "verify-ca" => Mode::VerifyCa,
        "verify-full" | "verify-identity" => Mode::VerifyFull,
        _ => {
            return Err(format!(
                "`sslmode` is `{mode}`, and must be `disable`, `prefer`, `require`, `verify-ca` or `verify-full`"
            ));
        }
    }))
}

#[expect(
    deprecated,
    reason = "the other provider is a large C build, and only adds post-quantum key exchange"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub fn system_roots() -> Vec<CertificateDer<'static>> {
    rustls_native_certs::load_native_certs().certs
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| format!("cannot read `{}`: {error}", path.display()))
}

/// A verifier that takes every server for the one that was asked for.
pub fn accept_any() -> Arc<dyn ServerCertVerifier> {
    Arc::new(Verifier { chain: None, checks_name: false, checks_signature: false, provider: provider() })
}

/// Checks as much of the server's certificate as the mode asks.
#[derive(Debug)]
struct Verifier {
    chain: Option<Arc<WebPkiServerVerifier>>,
    checks_name: bool,
    /// That the server holds its certificate's key matters only if something vouches for the certificate. Other
    /// certificates may be of a version that cannot be parsed.
    checks_signature: bool,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chain.as_ref().map(|chain| chain.verify_server_cert(own, others, name, ocsp, now)) {
            // The name is checked last, once the chain is known to be good.
            Some(Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            ))) if !self.checks_name => Ok(ServerCertVerified::assertion()),
            Some(verdict) => verdict,
            None => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if !self.checks_signature {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls12_signature(message, own, signed, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if !self.checks_signature {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls13_signature(message, own, signed, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
