//! The connection that llmd uses, as a kubeconfig with nothing else in it.

use std::path::{Path, absolute};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use serde_json::{Value, json};

use crate::error::{Context, Kind, Result};

pub fn of(config: &Config) -> Result<Value> {
    let mut cluster = json!({
        "server": config.cluster_url.to_string().trim_end_matches('/'),
        "proxy-url": config.proxy_url.as_ref().map(ToString::to_string),
        "tls-server-name": config.tls_server_name,
        "disable-compression": config.disable_compression,
    });
    // Helm refuses to be given both.
    if config.accept_invalid_certs {
        cluster["insecure-skip-tls-verify"] = true.into();
    } else if let Some(roots) = &config.root_cert {
        let bundle: String = roots.iter().map(|root| pem(root)).collect();
        cluster["certificate-authority-data"] = BASE64_STANDARD.encode(bundle).into();
    }
    if let Some(for_plugin) =
        config.auth_info.exec.as_ref().and_then(|exec| exec.cluster.as_ref()?.config.as_ref())
    {
        cluster["extensions"] =
            json!([{"name": "client.authentication.k8s.io/exec", "extension": for_plugin}]);
    }
    let mut user = json!(config.auth_info);
    // Helm would read relative paths from the folder of the new file.
    for field in ["/tokenFile", "/client-certificate", "/client-key", "/exec/command"] {
        if let Some(Value::String(path)) = user.pointer_mut(field)
            && (field != "/exec/command" || path.contains('/'))
        {
            *path = absolute(Path::new(path)).context(Kind::Input, &path)?.display().to_string();
        }
    }
    Ok(json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "llmd", "cluster": cluster}],
        "users": [{"name": "llmd", "user": user}],
        "contexts": [{"name": "llmd", "context": {"cluster": "llmd", "user": "llmd"}}],
        "current-context": "llmd",
    }))
}

fn pem(certificate: &[u8]) -> String {
    let lines: Vec<String> = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}
