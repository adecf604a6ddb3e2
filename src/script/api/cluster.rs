//! The cluster handle: where it points, and connecting on first use.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use tokio::sync::OnceCell;

use super::stack::StackBinding;
use crate::cluster::Cluster;
use crate::cluster::credentials::{Credentials, IN_CLUSTER, Source};
use crate::cluster::stand_in::StandIn;
use crate::error::{Error, Result};
use crate::script::Flags;
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::{Handle, Word};
use crate::secret::Secret;

/// One source of credentials, read once and connected to once.
pub struct Link {
    source: Source,
    credentials: OnceLock<Credentials>,
    cluster: OnceCell<Cluster>,
}

impl Link {
    fn new(source: Source) -> Arc<Self> {
        Arc::new(Self { source, credentials: OnceLock::new(), cluster: OnceCell::new() })
    }

    /// The process's link to the cluster that the flags name.
    pub fn of_flags(call: &Call) -> Arc<Self> {
        let pinned = call.host.state::<OnceLock<Arc<Self>>>();
        pinned.get_or_init(|| Self::new(source_of(&call.host.flags))).clone()
    }

    fn flags(&self) -> Result<Vec<String>> {
        let Source { kubeconfig, context, server, certificate_authority, .. } = &self.source;
        let absolute = |path: &PathBuf| std::path::absolute(path).map(|path| path.display().to_string()).ok();
        let in_use = &self.credentials()?.context;
        let flags = match server.clone().filter(|_| kubeconfig.is_none() && context.is_none()) {
            Some(server) => [
                ("--server", Some(server)),
                ("--certificate-authority", certificate_authority.as_ref().and_then(absolute)),
            ],
            None => [
                ("--context", Some(in_use.clone()).filter(|name| name != IN_CLUSTER)),
                ("--kubeconfig", kubeconfig.as_ref().and_then(absolute)),
            ],
        };
        Ok(flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten().collect())
    }

    fn credentials(&self) -> Result<&Credentials> {
        if let Some(credentials) = self.credentials.get() {
            return Ok(credentials);
        }
        let loaded = Credentials::load(&self.source)?;
        Ok(self.credentials.get_or_init(|| loaded))
    }
}

/// The token has no flag, since any user of the machine can read a process's arguments.
fn source_of(flags: &Flags) -> Source {
    let server = flags.server.clone().filter(|server| !server.is_empty());
    let token = server.as_ref().and_then(|_| std::env::var("LLMD_CLUSTER_TOKEN").ok());
    Source {
        kubeconfig: flags.kubeconfig.clone(),
        context: flags.context.clone(),
        server,
        token: token.map(|token| Secret::new(token.trim())),
        certificate_authority: flags.certificate_authority.clone(),
        stand_in: flags.stand_in.then(StandIn::default),
    }
}

#[derive(Clone)]
pub struct ClusterHandle {
    link: Arc<Link>,
    /// `None` leaves it to the context.
    pub named_namespace: Option<String>,
    pub binding: Option<Arc<StackBinding>>,
}

impl Handle for ClusterHandle {
    const NAME: &'static str = "Cluster";

    fn describe(&self) -> String {
        let stack =
            self.binding.as_ref().map(|binding| format!(", stack {}", binding.id)).unwrap_or_default();
        format!("cluster({}{stack})", self.named_namespace.as_deref().unwrap_or("the context's namespace"))
    }
}

impl ClusterHandle {
    pub fn new(call: &Call, link: Arc<Link>, namespace: Option<String>) -> Result<Self> {
        let named = |name: &String| !name.is_empty();
        let named_namespace =
            namespace.filter(named).or_else(|| call.host.flags.namespace.clone().filter(named));
        if let Some(name) = named_namespace.as_ref().filter(|name| !is_dns_label(name)) {
            return Err(Error::input(format!("`{name}` cannot be the name of a namespace"))
                .hint("use at most 63 lower-case letters, digits and inner hyphens"));
        }
        Ok(Self { link, named_namespace, binding: None })
    }

    /// The connection, made on first use.
    pub async fn connected(&self) -> Result<Cluster> {
        let connect = || async { Cluster::connect(self.link.credentials()?.clone()).await };
        let cluster = self.link.cluster.get_or_try_init(connect).await?;
        Ok(self.named_namespace.as_ref().map_or_else(|| cluster.clone(), |name| cluster.in_namespace(name)))
    }

    pub fn namespace(&self, call: &Call) -> Result<String> {
        if let Some(name) = &self.named_namespace {
            return Ok(name.clone());
        }
        match self.link.credentials() {
            Ok(credentials) => Ok(credentials.config.default_namespace.clone()),
            // A dry run needs no kubeconfig.
            Err(_) if call.host.flags.dry_run => Ok("default".into()),
            Err(error) => Err(error),
        }
    }
}

fn is_dns_label(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    name.len() <= 63 && name.bytes().all(allowed) && name.trim_matches('-') == name
}

pub fn declare(api: &mut Api) {
    api.topic("Cluster");
    api.handle::<ClusterHandle>();

    api.declare(
        "cluster()",
        "The cluster and namespace that the flags name. It connects on first use. What it applies outlives the script.",
    )
    .example("let k = cluster();")
    .bind(|call: &Call| Ok(ClusterHandle::new(call, Link::of_flags(call), None)?));

    api.declare("connect()", "Like `cluster()`, with options in place of the flags.")
        .option("kubeconfig", "A kubeconfig file.")
        .option("context", "A context in the kubeconfig.")
        .option("namespace", "The namespace to work in.")
        .option("server", "An API server's https URL, in place of a kubeconfig.")
        .option("token", "The bearer token for `server`.")
        .option("certificate_authority", "The CA file for `server`. Default: the system's roots.")
        .example(r#"let gateways = connect(#{ namespace: "gateways" });"#)
        .bind(connect);

    api.declare("k.namespace", "The namespace that the handle works in.")
        .example("cluster().namespace")
        .bind(|call: &Call, k: ClusterHandle| Ok(k.namespace(call)?));

    api.declare("k.context", "The kubeconfig context, which is fixed at first use.")
        .example("cluster().context")
        .bind(|_: &Call, k: ClusterHandle| Ok(k.link.credentials()?.context.clone()));

    api.declare("k.flags", "The flags that bring another llmd process to this cluster, from any folder.")
        .example(r#"cluster().flags.join(" ")"#)
        .bind(|_: &Call, k: ClusterHandle| Ok(k.link.flags()?));

    api.declare("k.server", "The API server's URL.")
        .example("cluster().server")
        .bind(|_: &Call, k: ClusterHandle| Ok(k.link.credentials()?.server()));

    api.declare("k.user", "The context's user.")
        .example("cluster().user")
        .bind(|_: &Call, k: ClusterHandle| Ok(k.link.credentials()?.user.clone()));

    api.declare(
        "k.token_expires",
        "When the login lapses, in Unix seconds, if it is a JWT that nothing renews. Else `()`.",
    )
    .internal()
    .bind(|_: &Call, k: ClusterHandle| Ok(k.link.credentials()?.refreshed().expires()));

    api.declare(
        "k.changes()",
        "In `llmd test`, each write that the stand-in for a cluster has taken, as in `apply deployment/web`. Elsewhere, `()`.",
    )
    .example("cluster().changes()")
    .bind(|_: &Call, k: ClusterHandle| Ok(k.link.source.stand_in.as_ref().map(StandIn::changes)));

    api.declare("k.version", "The API server's version.")
        .example("cluster().version")
        .bind(|call: &Call, k: ClusterHandle| Ok(call.block_on(k.connected())?.version().to_string()));

    api.declare("k.platform", "`openshift`, `gke`, `kind`, `minikube` or `kubernetes`.")
        .example("cluster().platform")
        .bind(|call: &Call, k: ClusterHandle| {
            Ok(call.block_on(async { k.connected().await?.platform().await })?)
        });
}

fn connect(call: &Call) -> Outcome<ClusterHandle> {
    let mut source = Source {
        kubeconfig: call.option("kubeconfig")?,
        context: call.option("context")?,
        server: call.option("server")?,
        token: call.option::<Word>("token")?.map(|token| Secret::new(&token.0)),
        certificate_authority: call.option("certificate_authority")?,
        stand_in: None,
    };
    let by_kubeconfig = source.kubeconfig.is_some() || source.context.is_some();
    let by_server =
        source.server.is_some() || source.token.is_some() || source.certificate_authority.is_some();
    if by_kubeconfig && source.kubeconfig.is_none() {
        source.kubeconfig.clone_from(&call.host.flags.kubeconfig);
    }
    let is_another = (by_kubeconfig || by_server) && !call.host.flags.stand_in;
    let link = if is_another { Link::new(source) } else { Link::of_flags(call) };
    Ok(ClusterHandle::new(call, link, call.option("namespace")?)?)
}
