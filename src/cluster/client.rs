//! The HTTP client for one set of credentials. kube's own has no place for a verifier or a client
//! certificate, and refuses some of each that kubectl takes.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::AuthInfo;
use kube::{Client, Config};
use secrecy::ExposeSecret;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tower::{BoxError, Service, ServiceBuilder};

use super::request::to_error;
use crate::error::{Context, Error, Kind, Result};
use crate::net::tls;
use crate::secret::Secret;
use crate::text;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs the credential plugin, if there is one, and waits for it.
pub fn build(mut config: Config) -> Result<Client> {
    // kube looks for the process's provider. The error says that one is already there.
    let _ = aws_lc_rs::default_provider().install_default();
    settle_token(&mut config.auth_info)?;
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    // Otherwise each exec and port-forward waits 40 ms for an acknowledgement.
    direct.set_nodelay(true);
    let Some(url) = &config.proxy_url else { return over(direct, &config) };
    let proxy = Matcher::builder().all(url.to_string()).build_lossy().intercept(&config.cluster_url);
    let proxy = proxy.ok_or_else(|| Error::input("the proxy's URL is not an http, https or socks5 one"))?;
    let address = proxy.uri().clone();
    if address.scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) {
        let socks = SocksV5::new(address, direct);
        return match proxy.raw_auth() {
            Some((user, password)) => over(socks.with_auth(user.into(), password.into()), &config),
            None => over(socks, &config),
        };
    }
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls_config(&config, false)?);
    let tunnel = Tunnel::new(address, to_proxy.https_or_http().enable_http1().wrap_connector(direct));
    match proxy.basic_auth() {
        Some(login) => over(tunnel.with_auth(login.clone()), &config),
        None => over(tunnel, &config),
    }
}

fn over<C>(connector: C, config: &Config) -> Result<Client>
where
    C: Service<Uri, Future: Send, Error: Into<BoxError>> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin,
{
    let login = config.auth_layer().map_err(to_error)?;
    let asks_plugin = login.is_none() && config.auth_info.exec.is_some();
    let mut secure =
        HttpsConnectorBuilder::new().with_tls_config(tls_config(config, asks_plugin)?).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = ServerName::try_from(name).context(Kind::Input, "`tls-server-name`")?;
        secure = secure.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let mut connector = TimeoutConnector::new(secure.enable_http1().wrap_connector(connector));
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector.set_write_timeout(config.write_timeout);
    let mut pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(login)
        .layer(config.extra_headers_layer().map_err(to_error)?)
        .map_err(BoxError::from)
        .service(pool.pool_timer(TokioTimer::new()).build::<_, Body>(connector));
    // Only kube's own client is told when a plugin's certificate expires.
    let expiry =
        if asks_plugin { *Client::try_from(config.clone()).map_err(to_error)?.valid_until() } else { None };
    Ok(Client::new(service, &config.default_namespace).with_valid_until(expiry))
}

fn tls_config(config: &Config, asks_plugin: bool) -> Result<ClientConfig> {
    let mut bare = config.clone();
    bare.root_cert = Some(Vec::new());
    bare.auth_info = AuthInfo { exec: bare.auth_info.exec.filter(|_| asks_plugin), ..AuthInfo::default() };
    let mut tls = bare.rustls_client_config().map_err(to_error)?;
    let mut urls = [Some(&config.cluster_url), config.proxy_url.as_ref()].into_iter().flatten();
    // For a pod's own account, kube has put in a verifier that follows the CA file as it rotates.
    if urls.any(|url| url.scheme_str() == Some("https"))
        && !config.accept_invalid_certs
        && config.root_cert_file.is_none()
    {
        let roots = match &config.root_cert {
            Some(roots) => roots.iter().cloned().map(CertificateDer::from).collect(),
            None => tls::system_roots()?,
        };
        tls.dangerous().set_certificate_verifier(tls::verifier(roots)?);
    }
    if let Some(identity) = identity(&config.auth_info)? {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    Ok(tls)
}

/// The certificate is left for the server to read: rustls cannot, if it is of the version 1 that
/// `openssl x509 -req` makes.
fn identity(user: &AuthInfo) -> Result<Option<CertifiedKey>> {
    let chain = pem("client-certificate", user.client_certificate_data.as_deref(), &user.client_certificate)?;
    let key =
        pem("client-key", user.client_key_data.as_ref().map(|key| key.expose_secret()), &user.client_key)?;
    let (chain, key) = match (chain, key) {
        (Some(chain), Some(key)) => (chain, key),
        (Some(_), None) => return Err(Error::input("`client-certificate` needs a `client-key`")),
        (None, _) => return Ok(None),
    };
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&chain).flatten().collect();
    if chain.is_empty() {
        return Err(Error::input("`client-certificate` holds no PEM certificate"));
    }
    let key = PrivateKeyDer::from_pem_slice(&key).ok();
    let key = key.and_then(|key| aws_lc_rs::default_provider().key_provider.load_private_key(key).ok());
    let key = key.ok_or_else(|| {
        Error::input("`client-key` holds no key that llmd can use")
            .hint("give an unencrypted PEM key: RSA of 2048 bits or more, ECDSA or Ed25519")
    })?;
    Ok(Some(CertifiedKey::new(chain, key)))
}

fn pem(field: &str, data: Option<&str>, file: &Option<String>) -> Result<Option<Vec<u8>>> {
    match (data, file) {
        (Some(data), _) => BASE64_STANDARD
            .decode(data)
            .map(Some)
            .map_err(|_| Error::input(format!("`{field}-data` is not base64"))),
        (None, Some(file)) => {
            fs::read(file).map(Some).context(Kind::Input, format_args!("`{field}`: cannot read {file}"))
        }
        (None, None) => Ok(None),
    }
}

/// As with kubectl, the file beats an inline token, and space around either does not count.
fn settle_token(user: &mut AuthInfo) -> Result<()> {
    if let Some(file) = &user.token_file {
        match text::read(file.as_ref()) {
            // kube follows the file as it rotates, but would send a line end too. A 401 brings us back here.
            Ok(token) => {
                user.token = (token.trim() != token).then(|| Secret::new(token.trim()).expose().into())
            }
            Err(error) if user.token.is_none() => return Err(error.during("`tokenFile`")),
            Err(_) => {}
        }
    }
    user.token = user.token.as_ref().map(|token| token.expose_secret().trim().into());
    if user.token.as_ref().is_some_and(|token| HeaderValue::from_str(token.expose_secret()).is_err()) {
        return Err(Error::input("the token has a line break or a control character in it")
            .hint("put it on one line"));
    }
    Ok(())
}
