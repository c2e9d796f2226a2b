//! What the signing library needs of this machine. Where it reads things otherwise than the AWS CLI, that is evened out here.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Env, FileRead, HttpSend, Result, Sleep};
use ring::{digest, hmac};

use crate::files;

#[derive(Clone, Debug, Default)]
pub(super) struct Machine {
    /// For taking a role, where nothing else names one.
    pub region: Option<String>,
    pub role_endpoint: Option<String>,
}

impl Machine {
    pub(super) fn context(&self) -> Context {
        let context = Context::new().with_env(self.clone()).with_file_read(self.clone()).with_http_send(self.clone());
        context.with_command_execute(self.clone()).with_sleep(self.clone()).with_crypto(self.clone())
    }
}

fn failed(cause: impl std::fmt::Display) -> reqsign_core::Error {
    reqsign_core::Error::unexpected(cause.to_string())
}

impl Env for Machine {
    fn var(&self, name: &str) -> Option<String> {
        files::variable(name).or_else(|| match name {
            "AWS_PROFILE" => files::variable("AWS_DEFAULT_PROFILE"),
            "AWS_SESSION_TOKEN" => files::variable("AWS_SECURITY_TOKEN"),
            "AWS_REGION" => self.region.clone(),
            _ => None,
        })
    }

    fn vars(&self) -> HashMap<String, String> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let names = names.chain(["AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_REGION"].map(String::from));
        names.filter_map(|name| self.var(&name).map(|value| (name, value))).collect()
    }

    fn home_dir(&self) -> Option<PathBuf> {
        files::variable("HOME").map(PathBuf::from).or_else(std::env::home_dir)
    }
}

/// A line of a file in `~/.aws`, as the library has to have it.
fn restated(line: &str) -> String {
    if line.starts_with('[') {
        return line.replace(['"', '\''], "");
    }
    let Some((key, value)) = line.split_once(['=', ':']) else { return line.into() };
    match (key.trim().to_lowercase().as_str(), value.trim()) {
        // It would split this by rules of its own, so it gets one escaped word.
        ("credential_process", command) => format!("{key}= {}", crate::http::escape(command)),
        (name, "") if name.starts_with("aws_") => String::new(),
        _ => format!("{key}={value}"),
    }
}

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        Ok(Vec::from_iter(files::text(&std::fs::read(path)?).lines().map(restated)).join("\n").into())
    }
}

impl CommandExecute for Machine {
    async fn command_execute<'a>(&'a self, escaped: &'a str, _: &'a [&'a str]) -> Result<CommandOutput> {
        let command = percent_encoding::percent_decode_str(escaped).decode_utf8_lossy();
        let command = if cfg!(windows) { command.replace('\\', r"\\").into() } else { command };
        let words = shlex::split(&command).unwrap_or_default();
        let (program, words) =
            words.split_first().ok_or(failed("credential_process has an unclosed quotation mark"))?;
        let output = std::process::Command::new(program).args(words).output();
        let std::process::Output { status, stdout, stderr } =
            output.map_err(|cause| failed(format!("credential_process can't start `{program}`: {cause}")))?;
        Ok(CommandOutput { status: status.code().unwrap_or(-1), stdout, stderr })
    }
}

impl HttpSend for Machine {
    async fn http_send(&self, mut request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        // The library takes a profile's role from Amazon, whatever is configured. The signed Host header stays as it is.
        let is_for_amazon =
            request.uri().host().is_some_and(|host| host.starts_with("sts.") && host.contains(".amazonaws."));
        if let Some(endpoint) = self.role_endpoint.as_ref().filter(|_| is_for_amazon) {
            let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
            *request.uri_mut() = format!("{endpoint}{target}").parse().map_err(failed)?;
        }
        let client = crate::http::client(request.uri(), Duration::from_secs(15), None).http_status_as_error(false);
        // Only the services on this machine's own link speak plain HTTP, and a proxy must not see their keys.
        let client = if request.uri().scheme_str() == Some("http") { client.proxy(None) } else { client };
        let (client, (head, body)) = (client.build().new_agent(), request.into_parts());
        let answer = match head.method == http::Method::GET {
            true => client.run(http::Request::from_parts(head, ())),
            false => client.run(http::Request::from_parts(head, &body[..])),
        };
        let (head, mut body) = answer.map_err(failed)?.into_parts();
        Ok(http::Response::from_parts(head, body.read_to_vec().map_err(failed)?.into()))
    }
}

impl Sleep for Machine {
    async fn sleep(&self, duration: Duration) -> Result<()> {
        std::thread::sleep(duration);
        Ok(())
    }
}

fn sized<const N: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; N]> {
    hash.as_ref().try_into().map_err(failed)
}

impl CryptoProvider for Machine {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}
