//! Kubeconfig files, read as kubectl reads them: only the context in use has to make sense.

use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{
    AuthInfo, Cluster, Context, Kubeconfig, KubeconfigError, NamedAuthInfo, NamedCluster, NamedContext,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::fields::Fields;
use super::http::is_this_machine;
use crate::error::{Error, Kind, Result};
use crate::{text, yaml};

const SWITCHES: [&str; 3] = ["insecure-skip-tls-verify", "disable-compression", "provideClusterInfo"];
const FILES: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];

/// Each document with the folder that its paths start from. Of two entries with one name, the first counts.
pub struct Files(Vec<(Value, PathBuf)>);

pub struct Chosen {
    pub context: String,
    pub user: String,
    pub config: Config,
}

impl Files {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        // A name may be all digits.
        let is_text = |scalar: &yaml::Scalar| {
            !scalar.path.contains(".extension.") && !SWITCHES.iter().any(|key| scalar.path.ends_with(key))
        };
        let mut documents = Vec::new();
        for path in paths {
            let read = text::read(path).and_then(|text| yaml::parse_credentials(&text, &is_text));
            let read = read.map_err(|error| {
                error
                    .during(format_args!("cannot use the kubeconfig {}", path.display()))
                    .hint("mend the file, or name another with --kubeconfig")
            })?;
            let folder = path.parent().unwrap_or(Path::new(""));
            documents.extend(read.into_iter().map(|document| (document, folder.to_owned())));
        }
        Ok(Self(documents))
    }

    /// That context, or else the current one.
    pub fn choose(&self, context: Option<&str>) -> Result<Chosen> {
        let mut current = self.0.iter().map(|(document, _)| document.text("/current-context"));
        let name = context.or_else(|| current.find(|name| !name.is_empty())).ok_or_else(|| {
            Error::input("the kubeconfig has no current context").hint("pass --context NAME")
        })?;
        let context = self.entry("context", name).ok_or_else(|| {
            let names = self.entries("context").map(|(entry, _)| entry.text("/name"));
            Error::input(format!("the kubeconfig has no context `{name}`")).suggest(name, names)
        })?;
        let part = |kind: &str| match context[kind].as_str() {
            Some(wanted) => self.entry(kind, wanted).ok_or_else(|| {
                Error::input(format!("it names a {kind}, `{wanted}`, that is not defined"))
                    .hint("log in to the cluster again, or pass another --context")
            }),
            None => Ok(Map::new().into()),
        };
        let config =
            || config(typed(part("cluster")?)?, typed(part("user")?)?, context["namespace"].as_str());
        let config = config().map_err(|error| error.during(format_args!("cannot use context `{name}`")))?;
        Ok(Chosen { context: name.into(), user: context.text("/user").into(), config })
    }

    fn entries(&self, kind: &str) -> impl Iterator<Item = (&Value, &PathBuf)> {
        let list = format!("/{kind}s");
        self.0.iter().flat_map(move |(document, folder)| {
            document.items(&list).iter().map(move |entry| (entry, folder))
        })
    }

    /// A context, cluster or user, without the fields that are left empty.
    fn entry(&self, kind: &str, name: &str) -> Option<Value> {
        let (entry, folder) = self.entries(kind).find(|(entry, _)| entry["name"] == name)?;
        let mut fields = entry[kind].as_object().cloned().unwrap_or_default();
        let is_given = |_: &String, value: &mut Value| !value.is_null() && *value != "";
        fields.retain(is_given);
        for (key, value) in &mut fields {
            match value {
                Value::String(data) if key.ends_with("-data") => data.retain(|c| !c.is_whitespace()),
                Value::String(path) if FILES.contains(&key.as_str()) => {
                    *path = folder.join(&path).display().to_string()
                }
                Value::Object(plugin) => {
                    plugin.retain(is_given);
                    if let Some(Value::String(command)) = plugin.get_mut("command")
                        && command.contains('/')
                    {
                        *command = folder.join(&command).display().to_string();
                    }
                }
                _ => {}
            }
        }
        Some(fields.into())
    }
}

/// The error names the field and not its value, which may be a key.
fn typed<T: DeserializeOwned>(entry: Value) -> Result<T> {
    serde_path_to_error::deserialize(entry).map_err(|error| {
        Error::input(format!("its `{}` is not of the right form", error.path()))
            .hint("compare it with `kubectl config view`")
    })
}

pub fn config(mut cluster: Cluster, user: AuthInfo, namespace: Option<&str>) -> Result<Config> {
    let server = cluster.server.as_deref().map(str::trim).ok_or_else(|| {
        Error::input("it has no cluster with a `server`").hint("add one with `kubectl config set-cluster`")
    })?;
    // Plain HTTP is for `kubectl proxy`, which asks for nothing.
    let is_bare =
        |part: Value| part.as_object().is_some_and(|fields| fields.keys().all(|key| key == "server"));
    let is_plain = is_bare(serde_json::json!(cluster)) && is_bare(serde_json::json!(user));
    let server = with_scheme(server, if is_plain { "http" } else { "https" });
    let url = url::Url::parse(&server).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url
        .ok_or_else(|| Error::input("its `server` is not a URL").hint("write it as in https://host:6443"))?;
    cluster.server = Some(url.as_str().trim_end_matches('/').into());

    let own_proxy = cluster.proxy_url.clone();
    let name = String::new;
    let context =
        Context { user: Some(name()), namespace: namespace.map(String::from), ..Context::default() };
    let mut config = Config::try_from(Kubeconfig {
        clusters: vec![NamedCluster { cluster: Some(cluster), ..Default::default() }],
        auth_infos: vec![NamedAuthInfo { auth_info: Some(user), ..Default::default() }],
        contexts: vec![NamedContext { context: Some(context), ..Default::default() }],
        current_context: Some(name()),
        ..Default::default()
    })
    .map_err(explain)?;
    if config.root_cert.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::input("its `certificate-authority` holds no PEM certificate").hint(CA_HINT));
    }
    // NO_PROXY has no say over `proxy-url`, and HTTPS_PROXY none over this machine.
    let ambient = config.proxy_url.take().filter(|_| !is_this_machine(&url)).map(|proxy| proxy.to_string());
    let proxy = own_proxy.or(ambient).map(|proxy| with_scheme(&proxy, "http").parse()).transpose();
    config.proxy_url = proxy.map_err(|cause| explain(KubeconfigError::ParseProxyUrl(cause)))?;
    Ok(config)
}

const CA_HINT: &str =
    "name a PEM file in `certificate-authority`, or put it in base64 in `certificate-authority-data`";

fn explain(cause: KubeconfigError) -> Error {
    let error = Error::from_chain(Kind::Input, &cause);
    match cause {
        KubeconfigError::LoadCertificateAuthority(_) | KubeconfigError::ParseCertificates(_) => {
            error.hint(CA_HINT)
        }
        KubeconfigError::ParseProxyUrl(_) => {
            error.hint("write `proxy-url` or HTTPS_PROXY as in http://host:3128")
        }
        _ => error,
    }
}

fn with_scheme(address: &str, scheme: &str) -> String {
    if address.contains("://") { address.into() } else { format!("{scheme}://{address}") }
}
