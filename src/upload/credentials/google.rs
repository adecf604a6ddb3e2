//! Google's application default credentials, federated ones included.

use std::path::{Path, PathBuf};

use object_store::gcp::{GcpCredential, GcpCredentialProvider};
use reqsign_core::time::Timestamp;
use reqsign_google::{
    AuthorizedUserCredentialProvider, Credential, SelfSignedJwtCredentialProvider, StaticCredentialProvider,
    VmMetadataCredentialProvider,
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
            of_file(&path).map_err(|error| error.during(format_args!("cannot use {}", path.display())))?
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

fn of_file(path: &Path) -> Result<Provider<Credential>> {
    let text = text::read(path)?;
    let file: Value = serde_json::from_str(&text).context(Kind::Input, "it is not JSON")?;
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
    let lacking = |_| Error::input(format!("it lacks a field that a {} needs", file["type"]));
    Ok(match (file["type"].as_str(), file["token_uri"].as_str()) {
        // It signs a token of its own, with no request.
        (Some("service_account"), _) => Box::new(SelfSignedJwtCredentialProvider::for_scope(
            serde_json::from_str(&text).map_err(lacking)?,
            SCOPE,
        )),
        (Some("authorized_user"), Some(url)) => {
            let user = AuthorizedUserCredentialProvider::new(serde_json::from_str(&text).map_err(lacking)?);
            Box::new(user.with_token_uri(url).context(Kind::Input, "token_uri")?)
        }
        _ => Box::new(StaticCredentialProvider::new(text).with_scope(SCOPE)),
    })
}

fn convert(credential: Credential) -> Result<(GcpCredential, Option<Timestamp>)> {
    let token = credential.token().ok_or_else(|| Error::input("the Google credentials gave no token"))?;
    Ok((GcpCredential { bearer: header_safe(hidden(token.access_token()))? }, token.expires_at()))
}
