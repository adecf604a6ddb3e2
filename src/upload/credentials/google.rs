//! Google's application default credentials, federated ones included.

use std::path::{Path, PathBuf};

use object_store::gcp::{GcpCredential, GcpCredentialProvider, GoogleCloudStorageBuilder};
use reqsign_core::time::Timestamp;
use reqsign_google::{
    AuthorizedUserCredentialProvider, Credential, StaticCredentialProvider, VmMetadataCredentialProvider,
};
use serde_json::Value;

use super::{METADATA_HINT, Machine, Provider, Renewing, header_safe, hidden};
use crate::error::{Context, Error, Kind, Result};
use crate::text;
use crate::upload::variable;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

pub async fn provider(metadata: bool) -> Result<GcpCredentialProvider> {
    let gcloud = variable("CLOUDSDK_CONFIG")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".config/gcloud")));
    let saved =
        gcloud.map(|folder| folder.join("application_default_credentials.json")).filter(|path| path.exists());
    let named = variable("GOOGLE_APPLICATION_CREDENTIALS");
    if named.as_ref().is_some_and(|text| text.starts_with('{')) {
        return Err(Error::input("GOOGLE_APPLICATION_CREDENTIALS holds JSON, and must name a file"));
    }
    let mut machine = Machine::default();
    let provider = match named.map(PathBuf::from).or(saved) {
        Some(path) => {
            let named = |error: Error| error.during(format_args!("cannot use {}", path.display()));
            let file = read(&path).map_err(named)?;
            if file["type"] == "service_account" {
                return self_signed(&file).map_err(named);
            }
            of_login(file).map_err(named)?
        }
        None if metadata => {
            machine.asks_metadata = true;
            Box::new(VmMetadataCredentialProvider::new())
        }
        None => {
            return Err(Error::new(Kind::Forbidden, "found no Google credentials").hint(format!(
                "name a credentials file in GOOGLE_APPLICATION_CREDENTIALS; {METADATA_HINT}"
            )));
        }
    };
    Ok(Renewing::start(provider, machine, convert).await?)
}

fn read(path: &Path) -> Result<Value> {
    let file: Value = serde_json::from_str(&text::read(path)?).context(Kind::Input, "it is not JSON")?;
    for login in [&file, &file["source_credentials"]] {
        for value in
            ["private_key", "client_secret", "refresh_token"].iter().filter_map(|key| login[key].as_str())
        {
            hidden(value);
        }
        // The first would ask AWS's metadata service, and the second run a program.
        if ["environment_id", "executable"].iter().any(|key| login["credential_source"].get(key).is_some()) {
            return Err(Error::input("only a `file` or `url` credential_source is supported"));
        }
    }
    Ok(file)
}

/// A service account signs tokens of its own, with no request.
fn self_signed(file: &Value) -> Result<GcpCredentialProvider> {
    let store = GoogleCloudStorageBuilder::new().with_bucket_name("unused");
    let store = store.with_service_account_key(file.to_string()).build();
    Ok(store.context(Kind::Input, "its key is not valid")?.credentials().clone())
}

fn of_login(file: Value) -> Result<Provider<Credential>> {
    Ok(match file["token_uri"].as_str().filter(|_| file["type"] == "authorized_user") {
        Some(url) => {
            let user = serde_json::from_value(file.clone()).context(Kind::Input, "it is incomplete")?;
            let user = AuthorizedUserCredentialProvider::new(user);
            Box::new(user.with_token_uri(url).context(Kind::Input, "token_uri")?)
        }
        None => Box::new(StaticCredentialProvider::new(file.to_string()).with_scope(SCOPE)),
    })
}

fn convert(credential: Credential) -> Result<(GcpCredential, Option<Timestamp>)> {
    let token = credential.token().ok_or_else(|| Error::input("the Google credentials gave no token"))?;
    Ok((GcpCredential { bearer: header_safe(hidden(token.access_token()))? }, token.expires_at()))
}
