//! The AWS profile, and credentials from the first source that is set up. A source that then fails is an error.

use object_store::aws::{AwsCredential, AwsCredentialProvider};
use reqsign_aws_core::{
    AssumeRoleWithWebIdentityCredentialProvider as WebIdentity, Credential, ECSCredentialProvider,
    EnvCredentialProvider, IMDSv2CredentialProvider, ProcessCredentialProvider, ProfileCredentialProvider,
    SharedConfig,
};
use reqsign_core::Env;
use reqsign_core::time::Timestamp;

use super::{METADATA_HINT, Machine, Provider, Renewing, header_safe, hidden};
use crate::error::{Context, Error, Kind, Result};
use crate::upload::variable;

const CONTAINER: [&str; 2] = ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
const NEED_THE_CLI: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];
/// A profile with none of these, nor of those above, is taken to be misspelt.
const USUAL_KEYS: [&str; 7] =
    ["aws_access_key_id", "credential_process", "region", "output", "endpoint_url", "services", "s3"];

pub struct Profile {
    keys: reqsign_aws_core::Profile,
    pub region: String,
    pub endpoint: Option<String>,
}

impl Profile {
    pub async fn load() -> Result<Self> {
        let machine = Machine::default();
        let load = async |config: SharedConfig| {
            config.load(&machine.context()).await.context(Kind::Input, "cannot read the AWS profile")
        };
        let keys = load(SharedConfig::new()).await?;
        if machine.var("AWS_PROFILE").is_some()
            && USUAL_KEYS.iter().chain(&NEED_THE_CLI).all(|key| keys.get(key).is_none())
        {
            return Err(Error::input(format!(
                "neither the AWS config nor the credentials file has a profile `{}`",
                keys.name()
            )));
        }
        let region = keys.region().unwrap_or("us-east-1").to_owned();
        if !region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(Error::input(format!("{region:?} is not the name of a region")));
        }
        // reqsign gives any section of a credentials file, and of a config file only the profiles.
        let file = variable("AWS_CONFIG_FILE").unwrap_or_else(|| "~/.aws/config".into());
        let section = format!("services {}", keys.get("services").unwrap_or_default());
        let services = load(SharedConfig::new().with_credentials_file(file).with_profile(section)).await?;
        let nested =
            [&services, &keys].into_iter().filter_map(|section| section.get("s3")).flat_map(str::lines);
        let of_s3 =
            nested.filter_map(|line| line.split_once('=')).find(|(key, _)| key.trim() == "endpoint_url");
        let endpoint = (variable("AWS_ENDPOINT_URL_S3").or_else(|| variable("AWS_ENDPOINT_URL")))
            .or_else(|| of_s3.map(|(_, url)| url.trim()).or(keys.get("endpoint_url")).map(String::from));
        Ok(Self { keys, region, endpoint })
    }

    pub async fn provider(&self, metadata: bool) -> Result<AwsCredentialProvider> {
        let (name, mut machine) = (self.keys.name(), Machine::default());
        let in_profile = |key: &str| self.keys.get(key).map(String::from);
        let in_environment = |key: &str| variable(&format!("AWS_{}", key.to_uppercase()));
        let mut needs_cli = false;
        let provider: Provider<Credential> = if has_keys("the environment", in_environment)? {
            Box::new(EnvCredentialProvider::new())
        } else if let Some(provider) =
            self.web_identity(in_environment).or_else(|| self.web_identity(in_profile))
        {
            Box::new(provider)
        } else if NEED_THE_CLI.iter().any(|key| in_profile(key).is_some()) {
            needs_cli = true;
            if !metadata {
                machine.variables = vec![
                    ("AWS_EC2_METADATA_DISABLED", Some("true")),
                    (CONTAINER[0], None),
                    (CONTAINER[1], None),
                ];
            }
            Box::new(ProcessCredentialProvider::new().with_command(format!(
                "aws configure export-credentials --format=process \"--profile={name}\""
            )))
        } else if has_keys(&format!("the AWS profile `{name}`"), |key| in_profile(&format!("aws_{key}")))? {
            Box::new(ProfileCredentialProvider::new())
        } else if let Some(command) = in_profile("credential_process") {
            Box::new(ProcessCredentialProvider::new().with_command(command))
        } else if metadata {
            machine.asks_metadata = true;
            match CONTAINER.iter().any(|name| variable(name).is_some()) {
                true => Box::new(ECSCredentialProvider::new()),
                false => Box::new(IMDSv2CredentialProvider::new()),
            }
        } else {
            return Err(Error::new(Kind::Forbidden, "found no AWS credentials").hint(format!(
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; {METADATA_HINT}"
            )));
        };
        match Renewing::start(provider, machine, convert).await {
            Err(error) if needs_cli => Err(error
                .during(format_args!("the profile `{name}` uses SSO or a role, which needs the AWS CLI"))
                .hint(
                    "install version 2 of it and log in, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                )),
            started => Ok(started?),
        }
    }

    fn web_identity(&self, get: impl Fn(&str) -> Option<String>) -> Option<WebIdentity> {
        let provider = WebIdentity::with_config(get("role_arn")?, get("web_identity_token_file")?.into());
        let session = get("role_session_name").unwrap_or_else(|| "llmd".into());
        Some(
            provider
                .with_role_session_name(session)
                .with_region(self.region.clone())
                .with_regional_sts_endpoint(),
        )
    }
}

fn has_keys(place: &str, get: impl Fn(&str) -> Option<String>) -> Result<bool> {
    match [get("access_key_id"), get("secret_access_key")].map(|key| key.is_some()) {
        [id, secret] if id == secret => Ok(id),
        _ => {
            Err(Error::input(format!("{place} has only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")))
        }
    }
}

fn convert(keys: Credential) -> Result<(AwsCredential, Option<Timestamp>)> {
    let token = keys.session_token.filter(|token| !token.is_empty()).map(|token| header_safe(hidden(&token)));
    let (key_id, secret_key) = (header_safe(keys.access_key_id)?, hidden(&keys.secret_access_key));
    Ok((AwsCredential { key_id, secret_key, token: token.transpose()? }, keys.expires_in))
}
