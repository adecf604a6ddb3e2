//! Where the cluster is and who we are. One source is chosen, and a broken one is never skipped.

use std::env;
use std::path::PathBuf;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kube::Config;
use kube::config::AuthInfo;
use secrecy::ExposeSecret;

use super::kubeconfig::{self, Chosen, Files};
use super::stand_in::{self, StandIn};
use crate::error::{Context, Error, Kind, Result};
use crate::secret::Secret;

/// What stands for the context when a pod's own account is used.
pub const IN_CLUSTER: &str = "in-cluster";

/// What the user asked for. With nothing set: the default kubeconfig, else the pod's own account.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub server: Option<String>,
    pub token: Option<Secret>,
    /// The CA file that `server` is verified against, in place of the system's roots.
    pub certificate_authority: Option<PathBuf>,
    /// Takes the place of all the others.
    pub stand_in: Option<StandIn>,
}

/// A source as it was when read, so that a later `kubectl config use-context` changes nothing.
#[derive(Clone)]
pub struct Credentials {
    pub config: Config,
    pub context: String,
    pub user: String,
    source: Source,
}

impl Credentials {
    pub fn load(source: &Source) -> Result<Self> {
        Self::read(source).map(|read| Self { source: source.clone(), ..read })
    }

    /// With the user as the kubeconfig has it now, since a CI job may have written a new token there.
    pub fn refreshed(&self) -> Self {
        let is_file = self.source.server.is_none() || self.source.kubeconfig.is_some();
        let same_context = Source { context: Some(self.context.clone()), ..self.source.clone() };
        let fresh = is_file.then(|| Self::load(&same_context).ok()).flatten();
        // A token must never go to another server than its own.
        let fresh = fresh.filter(|fresh| fresh.config.cluster_url == self.config.cluster_url);
        let mut refreshed = self.clone();
        refreshed.config.auth_info = fresh.map_or(refreshed.config.auth_info, |fresh| fresh.config.auth_info);
        refreshed
    }

    /// When a token that nothing renews will lapse, in Unix seconds. Only a JWT says.
    pub fn expires(&self) -> Option<i64> {
        let AuthInfo { token, token_file: None, exec: None, auth_provider: None, .. } =
            &self.config.auth_info
        else {
            return None;
        };
        let claims =
            BASE64_URL_SAFE_NO_PAD.decode(token.as_ref()?.expose_secret().split('.').nth(1)?).ok()?;
        serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_i64()
    }

    fn read(source: &Source) -> Result<Self> {
        if source.stand_in.is_some() {
            let config = Config::new(http::Uri::from_static(stand_in::SERVER));
            return Ok(Self::of(Chosen { config, context: stand_in::NAME.into(), user: "test".into() }));
        }
        let context = source.context.as_deref();
        match (&source.kubeconfig, &source.server) {
            (Some(path), _) => Files::read(std::slice::from_ref(path))?.choose(context).map(Self::of),
            (None, Some(server)) if context.is_none() => direct(server, source).map(Self::of),
            (None, None) if source.token.is_some() => {
                Err(Error::input("a token was given without a server").hint("add the `server` option"))
            }
            _ => match default_paths() {
                Some(paths) => Files::read(&paths)?.choose(context).map(Self::of),
                None if context.is_none() && env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                    let config = Config::incluster().context(Kind::Input, "cannot use this pod's account")?;
                    Ok(Self::of(Chosen {
                        config,
                        context: IN_CLUSTER.into(),
                        user: "service account".into(),
                    }))
                }
                None => Err(Error::input("there is no kubeconfig at ~/.kube/config")
                    .hint("pass --kubeconfig FILE or set KUBECONFIG")),
            },
        }
    }

    pub fn stand_in(&self) -> Option<&StandIn> {
        self.source.stand_in.as_ref()
    }

    /// The API server's address, without any password that the URL holds.
    pub fn server(&self) -> String {
        without_password(&self.config.cluster_url)
    }

    pub fn proxy(&self) -> Option<String> {
        self.config.proxy_url.as_ref().map(without_password)
    }

    fn of(Chosen { config, context, user }: Chosen) -> Self {
        let AuthInfo { token, password, client_key_data, .. } = &config.auth_info;
        for secret in [token, password, client_key_data].into_iter().flatten() {
            Secret::new(secret.expose_secret().trim());
        }
        Self { config, context, user, source: Source::default() }
    }
}

fn without_password(url: &http::Uri) -> String {
    let host =
        url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
    format!("{}://{host}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/'))
}

/// The files of `KUBECONFIG`, or else `~/.kube/config` if it exists.
fn default_paths() -> Option<Vec<PathBuf>> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut paths: Vec<_> = env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
    if paths.is_empty() {
        let path = env::home_dir()?.join(".kube/config");
        return path.symlink_metadata().is_ok().then(|| vec![path]);
    }
    if paths.iter().any(|path| path.exists()) {
        paths.retain(|path| path.exists());
    }
    Some(paths)
}

/// A server and token as a kubeconfig would give them, so that proxies and certificates are treated alike.
fn direct(server: &str, source: &Source) -> Result<Chosen> {
    if !server.starts_with("https://") {
        return Err(Error::input(format!("the server `{server}` is not an https:// URL"))
            .hint("write it as `kubectl cluster-info` shows it"));
    }
    let cluster = kube::config::Cluster {
        server: Some(server.into()),
        certificate_authority: source.certificate_authority.as_ref().map(|path| path.display().to_string()),
        ..Default::default()
    };
    let token = source.token.as_ref().map(|token| token.expose().trim().into());
    let config = kubeconfig::config(cluster, AuthInfo { token, ..Default::default() }, None);
    let config = config.map_err(|error| error.during("cannot use the cluster that --server names"))?;
    Ok(Chosen { context: "token".into(), user: "token".into(), config })
}
