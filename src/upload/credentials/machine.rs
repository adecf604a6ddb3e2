//! What reqsign's providers may ask of this machine: variables, files, programs, HTTP and one kind of signature.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Env, FileRead, HttpSend};
use tokio_rustls::rustls::SignatureScheme;
use tokio_rustls::rustls::crypto::aws_lc_rs::sign::any_supported_type;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::error::{Context as _, Error, Kind, Result};
use crate::upload::variable;

const PROCESS_TIMEOUT: Duration = Duration::from_secs(120);

type Answer<T> = reqsign_core::Result<T>;

#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// Its requests go to a metadata service, which is near or absent. A proxy would answer with its own machine's.
    pub asks_metadata: bool,
    /// For the programs that it starts. One with no value is taken away.
    pub variables: Vec<(&'static str, Option<&'static str>)>,
    /// What last went wrong, of which reqsign's own errors say little.
    failure: Arc<Mutex<Option<Error>>>,
}

impl Machine {
    pub fn context(&self) -> Context {
        let context = Context::new().with_env(self.clone()).with_file_read(self.clone());
        context.with_http_send(self.clone()).with_command_execute(self.clone()).with_crypto(self.clone())
    }

    pub fn take_failure(&self) -> Option<Error> {
        self.failure.lock().ok()?.take()
    }

    fn note(&self, error: Error) -> reqsign_core::Error {
        let told = reqsign_core::Error::unexpected(&error.message);
        self.failure.lock().map(|mut failure| *failure = Some(error)).ok();
        told
    }

    async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let client = match self.asks_metadata {
            true => reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(3)),
            false => crate::net::tls::http_client()?.timeout(Duration::from_secs(30)),
        };
        let client = client.build().context(Kind::Failed, "cannot set up HTTP")?;
        let request = reqwest::Request::try_from(request).context(Kind::Input, "a bad request")?;
        let host = request.url().origin().ascii_serialization();
        let response = client.execute(request).await.context(Kind::Unreachable, &host)?;
        let (status, mut answer) = (response.status(), http::Response::new(Bytes::new()));
        if !status.is_success() {
            // The body may repeat a secret that was sent.
            let is_outage = status.is_server_error() || status.as_u16() == 429;
            self.note(Error::new(
                if is_outage { Kind::Unreachable } else { Kind::Forbidden },
                format!("{host} answered {status}"),
            ));
        }
        (*answer.status_mut(), *answer.headers_mut()) = (status, response.headers().clone());
        *answer.body_mut() = response.bytes().await.context(Kind::Unreachable, &host)?;
        Ok(answer)
    }

    async fn run(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        for (name, value) in &self.variables {
            value.iter().fold(command.env_remove(name), |command, value| command.env(name, value));
        }
        let output = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(PROCESS_TIMEOUT, output).await.context(Kind::Timeout, program)?;
        let output = output.context(Kind::Forbidden, format_args!("cannot start `{program}`"))?;
        if !output.status.success() {
            let error = Error::new(Kind::Forbidden, format!("`{program}` ended with {}", output.status));
            return Err(error.detail(String::from_utf8_lossy(&output.stderr)));
        }
        Ok(CommandOutput { status: 0, stdout: output.stdout, stderr: Vec::new() })
    }
}

impl Env for Machine {
    fn var(&self, key: &str) -> Option<String> {
        variable(key).or_else(|| variable("AWS_DEFAULT_PROFILE").filter(|_| key == "AWS_PROFILE"))
    }

    fn vars(&self) -> HashMap<String, String> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        names.filter_map(|name| Some((variable(&name)?, name))).map(|(value, name)| (name, value)).collect()
    }

    fn home_dir(&self) -> Option<PathBuf> {
        std::env::home_dir()
    }
}

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> Answer<Vec<u8>> {
        let text = crate::text::read(path.as_ref());
        text.map(String::into_bytes).map_err(|error| reqsign_core::Error::config_invalid(error.message))
    }
}

impl HttpSend for Machine {
    async fn http_send(&self, request: http::Request<Bytes>) -> Answer<http::Response<Bytes>> {
        self.send(request).await.map_err(|error| self.note(error))
    }
}

impl CommandExecute for Machine {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        arguments: &'a [&'a str],
    ) -> Answer<CommandOutput> {
        self.run(program, arguments).await.map_err(|error| self.note(error))
    }
}

/// object_store signs the requests, so only the JWT of a Google service account that impersonates another is signed here.
impl CryptoProvider for Machine {
    fn rsa_pkcs1v15_sha256_sign(&self, key: &[u8], message: &[u8]) -> Answer<Vec<u8>> {
        let key = PrivateKeyDer::from_pem_slice(key).ok().and_then(|key| any_supported_type(&key).ok());
        let signed =
            key.and_then(|key| key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256])?.sign(message).ok());
        signed.ok_or_else(|| self.note(Error::input("the service account's private_key is no RSA key")))
    }

    fn sha1(&self, _: &[u8]) -> Answer<[u8; 20]> {
        unused()
    }

    fn sha256(&self, _: &[u8]) -> Answer<[u8; 32]> {
        unused()
    }

    fn hmac_sha1(&self, _: &[u8], _: &[u8]) -> Answer<[u8; 20]> {
        unused()
    }

    fn hmac_sha256(&self, _: &[u8], _: &[u8]) -> Answer<[u8; 32]> {
        unused()
    }
}

fn unused<T>() -> Answer<T> {
    Err(reqsign_core::Error::config_invalid("this kind of login needs a signature that llmd does not make"))
}
