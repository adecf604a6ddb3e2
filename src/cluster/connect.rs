//! A connection to one cluster, seen from one namespace.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use http::Method;
use kube::Client;
use serde_json::json;
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

use super::client;
use super::credentials::Credentials;
use super::kinds::Catalogue;
use super::request::{is_passing, to_error};
use crate::error::{Cause, Context, Error, Kind, Result};

/// The first contact is impatient: a wrong address should not look like a hang.
const FIRST_CONTACT: Duration = Duration::from_secs(5);
const FIRST_CONTACT_PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(300), Duration::from_millis(600)];

/// Cheap to clone. Clones share their connections.
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    namespace: Arc<str>,
}

struct Shared {
    credentials: Credentials,
    /// With the credentials that it was made of.
    client: Mutex<(Client, Credentials)>,
    user: OnceCell<Option<String>>,
    platform: OnceCell<&'static str>,
    catalogue: Mutex<Catalogue>,
    version: OnceLock<String>,
}

impl Cluster {
    /// Proves that the cluster answers. The namespace is the context's.
    pub async fn connect(credentials: Credentials) -> Result<Self> {
        let client = log_in(&credentials).await?;
        let namespace = credentials.config.default_namespace.as_str().into();
        let cluster = Self {
            shared: Arc::new(Shared {
                client: Mutex::new((client, credentials.clone())),
                credentials,
                user: OnceCell::new(),
                platform: OnceCell::new(),
                catalogue: Mutex::default(),
                version: OnceLock::new(),
            }),
            namespace,
        };
        let version = cluster.ask_version().await.map_err(|error| explain(error, cluster.credentials()))?;
        cluster.shared.version.get_or_init(|| version);
        Ok(cluster)
    }

    async fn ask_version(&self) -> Result<String> {
        if let Some(version) = first_contact(&self.client()).await? {
            return Ok(version);
        }
        Ok(self.retry(|client| async move { client.apiserver_version().await }).await?.git_version)
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { shared: self.shared.clone(), namespace: namespace.into() }
    }

    /// For streams. Single requests go through [`Cluster::retry`].
    pub fn client(&self) -> Client {
        self.shared.client.lock().unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    /// The first ones, or those that a 401 has led to.
    pub fn present_credentials(&self) -> Credentials {
        self.shared.client.lock().unwrap_or_else(PoisonError::into_inner).1.clone()
    }

    /// Who the API server takes us for. It says so since Kubernetes 1.28.
    pub async fn user(&self) -> Result<Option<String>> {
        let ask = async || {
            let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
            let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
            match self.send(Method::POST, path, Some(("application/json", &review))).await {
                Ok(answer) => Ok(answer["status"]["userInfo"]["username"].as_str().map(String::from)),
                Err(error) if matches!(error.kind, Kind::NotFound | Kind::Forbidden) => Ok(None),
                Err(error) => Err(error),
            }
        };
        self.shared.user.get_or_try_init(ask).await.cloned()
    }

    /// `openshift`, `gke`, `kind`, `minikube` or `kubernetes`.
    pub async fn platform(&self) -> Result<&'static str> {
        self.shared.platform.get_or_try_init(|| self.find_platform()).await.copied()
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn credentials(&self) -> &Credentials {
        &self.shared.credentials
    }

    /// The API server's version, such as `v1.34.3`.
    pub fn version(&self) -> &str {
        self.shared.version.get().map_or("", String::as_str)
    }

    pub(super) fn catalogue(&self) -> MutexGuard<'_, Catalogue> {
        self.shared.catalogue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the kubeconfig and asks the credential plugin again. kube renews a token that expires, but neither one that
    /// was revoked nor a certificate.
    pub(super) async fn log_in_again(&self) -> Result<()> {
        let credentials = self.present_credentials().refreshed();
        let client = log_in(&credentials).await?;
        *self.shared.client.lock().unwrap_or_else(PoisonError::into_inner) = (client, credentials);
        Ok(())
    }
}

async fn log_in(credentials: &Credentials) -> Result<Client> {
    if let Some(stand_in) = credentials.stand_in() {
        return Ok(stand_in.client());
    }
    let config = credentials.config.clone();
    // Building a client runs the credential plugin and waits for it.
    tokio::task::spawn_blocking(|| client::build(config))
        .await
        .context(Kind::Failed, "cannot log in")?
        .map_err(|error| error.during(format_args!("cannot log in as `{}`", credentials.user)))
}

/// The server's version, or `None` if it is there but busy.
async fn first_contact(client: &Client) -> Result<Option<String>> {
    let attempts = async {
        let mut pauses = FIRST_CONTACT_PAUSES.into_iter();
        loop {
            match (client.apiserver_version().await, pauses.next()) {
                (Ok(version), _) => return Ok(Some(version.git_version)),
                (Err(error @ kube::Error::Api(_)), _) if is_passing(&error) => return Ok(None),
                (Err(error), Some(pause)) if is_passing(&error) => sleep(pause).await,
                (Err(error), _) => return Err(to_error(error)),
            }
        }
    };
    timeout(FIRST_CONTACT, attempts)
        .await
        .unwrap_or_else(|_| Err(Error::new(Kind::Unreachable, format!("no answer in {FIRST_CONTACT:?}"))))
}

fn explain(error: Error, credentials: &Credentials) -> Error {
    let through = credentials.proxy().map(|proxy| format!(" through the proxy {proxy}")).unwrap_or_default();
    let hint = if let Some(hint) = &error.hint {
        hint.clone()
    } else if error.cause == Some(Cause::Certificate) {
        "give the cluster's own `certificate-authority` and a `server` or `tls-server-name` that its certificate \
         names, or fetch a fresh kubeconfig".into()
    } else if through.is_empty() {
        "check that the cluster is up and on your network or VPN, or choose another with --context".into()
    } else {
        "check the proxy, or list the cluster's host in NO_PROXY".into()
    };
    let (server, context) = (credentials.server(), &credentials.context);
    error
        .during(format_args!("cannot reach the cluster at {server} (context `{context}`){through}"))
        .hint(hint)
}
