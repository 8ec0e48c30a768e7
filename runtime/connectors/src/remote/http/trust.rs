//! Which servers' certificates are accepted: those under the system's roots or the roots of a `ca_file`.

use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};

use clinker_columns::error::{Result, RunError};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::ClientSettings;
use crate::tls;

/// Reading them takes milliseconds, which a client of plain HTTP need not spend.
static SYSTEM_ROOTS: LazyLock<Vec<CertificateDer<'static>>> = LazyLock::new(tls::system_roots);

pub fn client_config(settings: &ClientSettings) -> Result<ClientConfig> {
    let provider = tls::provider();
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let verifier: Arc<dyn ServerCertVerifier> = match settings.verify {
        true => Arc::new(Verifier {
            private_roots: settings.ca_file.as_deref().map(read_roots).transpose()?.unwrap_or_default(),
            roots: OnceLock::new(),
            algorithms: provider.signature_verification_algorithms,
        }),
        false => tls::accept_any(),
    };
    let builder = builder.expect("the provider has cipher suites for the default versions");
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// The error for a certificate of `origin` that was not accepted.
pub fn refusal(origin: &str, problem: &CertificateError) -> RunError {
    let reason = match problem {
        CertificateError::UnknownIssuer => "no trusted root has signed it".to_owned(),
        problem if is_authority(problem) => "it is the certificate of an unknown authority".to_owned(),
        problem => problem.to_string(),
    };
    RunError::io(format!("the certificate of `{origin}` is not trusted: {reason}"))
        .code("E766")
        .help("if a private authority has signed it, name that authority's PEM file in `ca_file`")
}

fn read_roots(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let refuse =
        |cause| RunError::config(format!("`ca_file`: {cause}")).help("name a PEM file of root certificates");
    let roots = tls::certificates(path).map_err(refuse)?;
    match RootCertStore::empty().add_parsable_certificates(roots.iter().cloned()) {
        (0, _) => Err(refuse(format!("`{}` holds no certificate", path.display()))),
        _ => Ok(roots),
    }
}

/// Whether the server's own certificate is marked as an authority's, as `openssl req -x509` marks a self-signed one.
fn is_authority(problem: &CertificateError) -> bool {
    matches!(problem, CertificateError::Other(other) if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity))
}

#[derive(Debug)]
struct Verifier {
    private_roots: Vec<CertificateDer<'static>>,
    /// The private roots and the system's, from the first handshake on.
    roots: OnceLock<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let roots = self.roots.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(SYSTEM_ROOTS.iter().chain(&self.private_roots).cloned());
            roots
        });
        let parsed = ParsedCertificate::try_from(own)?;
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, others, now, self.algorithms.all) {
            // `ca_file` holds this very certificate. Its dates are checked before its mark is.
            Err(Error::InvalidCertificate(problem))
                if is_authority(&problem) && self.private_roots.contains(own) => {}
            verdict => verdict?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
