//! TLS that verifies every server, and trusts what kubectl and curl trust.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    self, CertificateError, ClientConfig, DigitallySignedStruct, OtherError, RootCertStore, ServerConfig,
    SignatureScheme,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::error::{Context, Error, Kind, Result};

pub fn system_roots() -> Result<Vec<CertificateDer<'static>>> {
    Some(rustls_native_certs::load_native_certs().certs).filter(|roots| !roots.is_empty()).ok_or_else(|| {
        Error::input("this machine has no CA certificates to check an HTTPS server with")
            .hint("name a PEM file in SSL_CERT_FILE")
    })
}

pub fn connector(roots: Vec<CertificateDer<'static>>) -> Result<TlsConnector> {
    Ok(Arc::new(client_config(roots)?).into())
}

/// An HTTP client that trusts the system's roots in this way.
pub fn http_client() -> Result<reqwest::ClientBuilder> {
    Ok(reqwest::Client::builder().tls_backend_preconfigured(client_config(system_roots()?)?))
}

pub fn client_config(roots: Vec<CertificateDer<'static>>) -> Result<ClientConfig> {
    let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .context(Kind::Failed, "cannot set up TLS")?;
    Ok(config.dangerous().with_custom_certificate_verifier(verifier(roots)?).with_no_client_auth())
}

pub fn verifier(roots: Vec<CertificateDer<'static>>) -> Result<Arc<dyn ServerCertVerifier>> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots.iter().cloned());
    let chains =
        WebPkiServerVerifier::builder_with_provider(store.into(), aws_lc_rs::default_provider().into());
    let chains = chains.build().context(Kind::Input, "none of the CA certificates can be used")?;
    Ok(Arc::new(Verifier { chains, roots }))
}

/// From one PEM file that holds a certificate chain and its key.
pub fn acceptor(pem: &Path) -> Result<TlsAcceptor> {
    let action = format!("cannot use {} for TLS", pem.display());
    let chain =
        CertificateDer::pem_file_iter(pem).and_then(Iterator::collect).context(Kind::Input, &action)?;
    let key = PrivateKeyDer::from_pem_file(pem).context(Kind::Input, &action)?;
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key));
    Ok(Arc::new(config.context(Kind::Input, &action)?).into())
}

/// rustls's own verifier, which also lets a server show one of the trusted certificates itself, as a
/// self-signed server does. Its dates, its name and the server's hold of its key are still checked.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    roots: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Err(refusal) = self.chains.verify_server_cert(shown, intermediates, name, ocsp, now) else {
            return Ok(ServerCertVerified::assertion());
        };
        // Dates are checked first, so a certificate with one of these flaws is within its own.
        match Flaw::of(&refusal) {
            Some(Flaw::UnknownIssuer | Flaw::IsAuthority | Flaw::NoNames) if self.roots.contains(shown) => {
                match verify_server_name(&ParsedCertificate::try_from(shown)?, name) {
                    Err(refusal)
                        if Flaw::of(&refusal) == Some(Flaw::NoNames) && has_common_name(shown, name) =>
                    {
                        Ok(())
                    }
                    verdict => verdict,
                }
            }
            _ => Err(refusal),
        }
        .map(|()| ServerCertVerified::assertion())
        .map_err(|refusal| Flaw::of(&refusal).map_or(refusal, |flaw| flaw.explain(name)))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, shown, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, shown, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

/// What is commonly wrong with a home-made certificate.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    UnknownIssuer,
    IsAuthority,
    NoNames,
    Version1,
}

impl Flaw {
    fn of(refusal: &rustls::Error) -> Option<Self> {
        let rustls::Error::InvalidCertificate(cause) = refusal else { return None };
        match cause {
            CertificateError::UnknownIssuer => Some(Self::UnknownIssuer),
            CertificateError::NotValidForNameContext { presented, .. } if presented.is_empty() => {
                Some(Self::NoNames)
            }
            CertificateError::Other(OtherError(cause)) => match cause.downcast_ref()? {
                webpki::Error::CaUsedAsEndEntity => Some(Self::IsAuthority),
                webpki::Error::UnsupportedCertVersion => Some(Self::Version1),
                _ => None,
            },
            _ => None,
        }
    }

    fn explain(self, name: &ServerName) -> rustls::Error {
        let cause = match self {
            Self::UnknownIssuer => return CertificateError::UnknownIssuer.into(),
            Self::IsAuthority => {
                "is self-signed or a CA's own, and is not itself among the trusted ones".into()
            }
            Self::NoNames | Self::Version1 => {
                format!("has no subjectAltName; issue it again with one for {}", name.to_str())
            }
        };
        OtherError(Arc::new(Error::failed(format!("the server's certificate {cause}")))).into()
    }
}

/// `openssl req -x509 -subj /CN=host` names the host nowhere else.
fn has_common_name(certificate: &CertificateDer, name: &ServerName) -> bool {
    const COMMON_NAME: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else { return false };
    let subject = certificate.subject();
    memchr::memmem::find_iter(subject, &COMMON_NAME).any(|at| match &subject[at + COMMON_NAME.len()..] {
        [_kind_of_string, length, rest @ ..] => rest
            .get(..usize::from(*length))
            .is_some_and(|own| own.eq_ignore_ascii_case(name.to_str().as_bytes())),
        _ => false,
    })
}
