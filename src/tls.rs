//! TLS over a stream that llmd opened itself.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::error::{Context, Error, Kind, Result};

pub fn system_roots() -> Result<Vec<CertificateDer<'static>>> {
    Some(rustls_native_certs::load_native_certs().certs).filter(|roots| !roots.is_empty()).ok_or_else(|| {
        Error::input("this machine has no CA certificates to check an HTTPS server with")
            .hint("name a PEM file in SSL_CERT_FILE")
    })
}

pub fn connector(roots: Vec<CertificateDer<'static>>) -> Result<TlsConnector> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots);
    let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .context(Kind::Failed, "cannot set up TLS")?;
    Ok(Arc::new(config.with_root_certificates(store).with_no_client_auth()).into())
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
