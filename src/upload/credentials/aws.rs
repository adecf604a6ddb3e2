//! AWS credentials, from the first source that is set up. A source that then fails is an error.

use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use serde::Deserialize;
use tokio::process::Command;

use super::profile::Profile;
use super::{Issuer, METADATA_HINT, Renewing, ask, header_safe, hidden, metadata_client, parse, post_form};
use crate::error::{Context, Error, Kind, Result};
use crate::text;
use crate::upload::variable;

const PROCESS_TIMEOUT: Duration = Duration::from_secs(120);
const CONTAINER_PATH: &str = "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI";
const CONTAINER_URL: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";

enum Login {
    Fixed(Keys),
    WebIdentity { sts: String, token_file: String, role: String, session: String },
    Process(String),
    Cli { profile: String, metadata: bool },
    Container(String),
    Instance(String),
}

/// As a credential process and the metadata services write them.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Keys {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: Option<String>,
    expiration: Option<Timestamp>,
}

pub async fn provider(profile: Profile, metadata: bool) -> Result<AwsCredentialProvider> {
    Ok(Renewing::start(choose(&profile, metadata)?).await?)
}

fn choose(profile: &Profile, metadata: bool) -> Result<Login> {
    let region = profile.region()?;
    let sts = profile.endpoint("sts").unwrap_or_else(|| format!("https://sts.{region}.amazonaws.com"));
    let web_identity = |get: &dyn Fn(&str) -> Option<String>| {
        Some(Login::WebIdentity {
            sts: sts.clone(),
            token_file: get("web_identity_token_file")?,
            role: get("role_arn")?,
            session: get("role_session_name").unwrap_or_else(|| "llmd".into()),
        })
    };
    let in_environment = |key: &str| variable(&format!("AWS_{}", key.to_uppercase()));
    let named = fixed("the environment", in_environment)?
        .or_else(|| web_identity(&in_environment))
        .or_else(|| web_identity(&|key| profile.get(key)));
    if let Some(login) = named {
        return Ok(login);
    }
    if ["role_arn", "sso_session", "sso_start_url", "login_session"]
        .iter()
        .any(|key| profile.get(key).is_some())
    {
        return Ok(Login::Cli { profile: profile.name.clone(), metadata });
    }
    let in_profile =
        fixed(&format!("the AWS profile `{}`", profile.name), |key| profile.get(&format!("aws_{key}")))?;
    let login = in_profile.or_else(|| profile.get("credential_process").map(Login::Process));
    login.or_else(|| metadata.then(metadata_service)).ok_or_else(|| {
        Error::new(Kind::Forbidden, "found no AWS credentials")
            .hint(format!("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; {METADATA_HINT}"))
    })
}

fn fixed(place: &str, get: impl Fn(&str) -> Option<String>) -> Result<Option<Login>> {
    match (get("access_key_id"), get("secret_access_key")) {
        (Some(access_key_id), Some(secret_access_key)) => {
            let session_token = get("session_token");
            Ok(Some(Login::Fixed(Keys { access_key_id, secret_access_key, session_token, expiration: None })))
        }
        (None, None) => Ok(None),
        _ => {
            Err(Error::input(format!("{place} has only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")))
        }
    }
}

fn metadata_service() -> Login {
    let container = variable(CONTAINER_PATH).map(|path| format!("http://169.254.170.2{path}"));
    container.or_else(|| variable(CONTAINER_URL)).map(Login::Container).unwrap_or_else(|| {
        Login::Instance(
            variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or_else(|| "http://169.254.169.254".into()),
        )
    })
}

#[async_trait]
impl Issuer for Login {
    type Credential = AwsCredential;

    async fn issue(&self) -> Result<(AwsCredential, Option<Timestamp>)> {
        let keys = match self {
            Self::Fixed(keys) => keys.clone(),
            Self::WebIdentity { sts, token_file, role, session } => {
                assume_role(sts, token_file, role, session).await?
            }
            Self::Process(line) => from_process(line).await?,
            Self::Cli { profile, metadata } => from_cli(profile, *metadata).await?,
            Self::Container(url) => from_container(url).await?,
            Self::Instance(url) => from_instance(url.trim_end_matches('/')).await?,
        };
        let token = keys.session_token.filter(|token| !token.is_empty());
        let credential = AwsCredential {
            key_id: header_safe(keys.access_key_id)?,
            secret_key: hidden(&keys.secret_access_key),
            token: token.map(|token| header_safe(hidden(&token))).transpose()?,
        };
        Ok((credential, keys.expiration))
    }
}

async fn assume_role(sts: &str, token_file: &str, role: &str, session: &str) -> Result<Keys> {
    let token = hidden(text::read(token_file.as_ref())?.trim());
    let fields = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", role),
        ("RoleSessionName", session),
        ("WebIdentityToken", &token),
    ];
    let answer = ask(post_form(sts, &fields)?).await?;
    let element = |name: &str| {
        let rest = answer.split_once(&format!("<{name}>")).and_then(|(_, rest)| rest.split_once('<'));
        rest.map(|(value, _)| value.trim().to_owned())
            .ok_or_else(|| Error::failed(format!("{sts} answered with no {name}")))
    };
    Ok(Keys {
        access_key_id: element("AccessKeyId")?,
        secret_access_key: element("SecretAccessKey")?,
        session_token: Some(element("SessionToken")?),
        expiration: Some(
            element("Expiration")?.parse().context(Kind::Failed, "cannot read when the keys expire")?,
        ),
    })
}

async fn from_process(line: &str) -> Result<Keys> {
    let words = shlex::split(line).unwrap_or_default();
    let (program, arguments) =
        words.split_first().ok_or_else(|| Error::input("credential_process is not a command line"))?;
    run(Command::new(program).args(arguments), &format!("the credential_process `{program}`")).await
}

async fn from_cli(profile: &str, metadata: bool) -> Result<Keys> {
    let mut command = Command::new("aws");
    command.args(["configure", "export-credentials", "--format=process", &format!("--profile={profile}")]);
    if !metadata {
        command.env("AWS_EC2_METADATA_DISABLED", "true").env_remove(CONTAINER_PATH).env_remove(CONTAINER_URL);
    }
    run(&mut command, "`aws configure export-credentials`").await.map_err(|error| {
        error
            .during(format_args!("the profile `{profile}` uses SSO or a role, which needs the AWS CLI"))
            .hint("install version 2 of it and log in, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    })
}

async fn run(command: &mut Command, name: &str) -> Result<Keys> {
    let output =
        tokio::time::timeout(PROCESS_TIMEOUT, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let output =
        output.context(Kind::Timeout, name)?.context(Kind::Forbidden, format_args!("cannot start {name}"))?;
    if !output.status.success() {
        let error = Error::new(Kind::Forbidden, format!("{name} ended with {}", output.status));
        return Err(error.detail(String::from_utf8_lossy(&output.stderr)));
    }
    parse(&String::from_utf8_lossy(&output.stdout), format_args!("the output of {name}"))
}

async fn from_container(url: &str) -> Result<Keys> {
    let saved = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
        .map(|path| text::read(path.as_ref()))
        .transpose()?;
    let mut request = metadata_client()?.get(url);
    if let Some(token) = saved.or_else(|| variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")) {
        request = request.header("authorization", hidden(token.trim()));
    }
    parse(&ask(request).await?, "the metadata service's answer")
}

async fn from_instance(url: &str) -> Result<Keys> {
    let client = metadata_client()?;
    let session =
        client.put(format!("{url}/latest/api/token")).header("x-aws-ec2-metadata-token-ttl-seconds", "60");
    let token = hidden(&ask(session.header("content-length", "0")).await?);
    let get = |role: &str| {
        let url = format!("{url}/latest/meta-data/iam/security-credentials/{role}");
        ask(client.get(url).header("x-aws-ec2-metadata-token", &token))
    };
    let role = get("").await?;
    parse(&get(role.trim()).await?, "the metadata service's answer")
}
