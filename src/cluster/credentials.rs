//! Where the cluster is and who we are. One source is chosen, and a broken one is never skipped.

use std::env;
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{AuthInfo, Context as KubeContext, Kubeconfig, KubeconfigError, NamedAuthInfo};
use kube::config::{NamedCluster, NamedContext};
use secrecy::ExposeSecret;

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
}

/// A source as it was when read, so that a later `kubectl config use-context` changes nothing.
#[derive(Clone)]
pub struct Credentials {
    pub config: Config,
    pub context: String,
    pub user: String,
}

impl Credentials {
    pub fn load(source: &Source) -> Result<Self> {
        let context = source.context.as_deref();
        match (&source.kubeconfig, &source.server) {
            (Some(path), _) => Self::from_kubeconfig(read(path)?, context),
            (None, Some(server)) if context.is_none() => Self::from_kubeconfig(direct(server, source)?, None),
            (None, None) if source.token.is_some() => {
                Err(Error::input("a token was given without a server").hint("add the `server` option"))
            }
            _ => match read_default()? {
                Some(kubeconfig) => Self::from_kubeconfig(kubeconfig, context),
                None if context.is_none() && env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                    let config = Config::incluster().context(Kind::Input, "cannot use this pod's account")?;
                    Ok(Self { config, context: IN_CLUSTER.into(), user: "service account".into() })
                }
                None => Err(Error::input("there is no kubeconfig at ~/.kube/config")
                    .hint("pass --kubeconfig FILE or set KUBECONFIG")),
            },
        }
    }

    /// The API server's address, without any password that the URL holds.
    pub fn server(&self) -> String {
        without_password(&self.config.cluster_url)
    }

    pub fn proxy(&self) -> Option<String> {
        self.config.proxy_url.as_ref().map(without_password)
    }

    fn from_kubeconfig(mut kubeconfig: Kubeconfig, context: Option<&str>) -> Result<Self> {
        let names = || kubeconfig.contexts.iter().map(|named| &named.name);
        let current = kubeconfig.current_context.as_deref().filter(|name| !name.is_empty());
        let context = context.or(current).map(String::from).ok_or_else(|| {
            Error::input("the kubeconfig has no current context").hint("pass --context NAME")
        })?;
        let chosen = kubeconfig.contexts.iter().find(|named| named.name == context).ok_or_else(|| {
            Error::input(format!("the kubeconfig has no context `{context}`")).suggest(&context, names())
        })?;
        let user = chosen.context.as_ref().and_then(|context| context.user.clone()).unwrap_or_default();
        // kube would go on anonymously.
        if !user.is_empty() && !kubeconfig.auth_infos.iter().any(|named| named.name == user) {
            return Err(Error::input(format!(
                "context `{context}` names a user, `{user}`, that is not defined"
            ))
            .hint("log in to the cluster again, or pass another --context"));
        }
        kubeconfig.current_context = Some(context.clone());
        let config = Config::try_from(kubeconfig)
            .context(Kind::Input, format_args!("cannot use context `{context}`"))?;
        let AuthInfo { token, password, client_key_data, .. } = &config.auth_info;
        for secret in [token, password, client_key_data].into_iter().flatten() {
            Secret::new(secret.expose_secret());
        }
        Ok(Self { config, context, user })
    }
}

fn without_password(url: &http::Uri) -> String {
    let host =
        url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
    format!("{}://{host}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/'))
}

fn read(path: &Path) -> Result<Kubeconfig> {
    Kubeconfig::read_from(path).map_err(|error| {
        let cause = match error {
            KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
            // The parser's own message quotes the lines around the mistake, which may hold a key.
            KubeconfigError::Parse(cause) => match cause.location() {
                Some(location) => format!("it is not valid at line {}", location.line()),
                None => "it is not valid".into(),
            },
            other => other.to_string(),
        };
        Error::input(format!("cannot read the kubeconfig {}: {cause}", path.display()))
            .hint("mend the file, or name another with --kubeconfig")
    })
}

/// The files of `KUBECONFIG`, merged as kubectl merges them, or else `~/.kube/config` if it exists.
fn read_default() -> Result<Option<Kubeconfig>> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut paths: Vec<_> = env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
    if paths.is_empty() {
        let path = env::home_dir().map(|home| home.join(".kube/config"));
        return path.filter(|path| path.symlink_metadata().is_ok()).map(|path| read(&path)).transpose();
    }
    if paths.iter().any(|path| path.exists()) {
        paths.retain(|path| path.exists());
    }
    let merge = |merged: Kubeconfig, path: &PathBuf| {
        merged.merge(read(path)?).context(Kind::Input, format_args!("cannot merge {}", path.display()))
    };
    paths.iter().try_fold(Kubeconfig::default(), merge).map(Some)
}

/// A server and token as a kubeconfig, so that proxies and certificates are treated alike.
fn direct(server: &str, source: &Source) -> Result<Kubeconfig> {
    if !server.starts_with("https://") {
        return Err(Error::input(format!("the server `{server}` is not an https:// URL"))
            .hint("write it as `kubectl cluster-info` shows it"));
    }
    let name = || "token".to_string();
    let cluster = kube::config::Cluster {
        server: Some(server.into()),
        certificate_authority: source.certificate_authority.as_ref().map(|path| path.display().to_string()),
        ..Default::default()
    };
    let token = source.token.as_ref().map(|token| token.expose().trim().into());
    let user = AuthInfo { token, ..Default::default() };
    let context = KubeContext { cluster: name(), user: Some(name()), ..Default::default() };
    Ok(Kubeconfig {
        clusters: vec![NamedCluster { name: name(), cluster: Some(cluster), ..Default::default() }],
        auth_infos: vec![NamedAuthInfo { name: name(), auth_info: Some(user), ..Default::default() }],
        contexts: vec![NamedContext { name: name(), context: Some(context), ..Default::default() }],
        current_context: Some(name()),
        ..Default::default()
    })
}
