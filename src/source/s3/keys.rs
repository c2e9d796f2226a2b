//! Finds keys where the AWS tools keep them, and signs requests.
//!
//! The instance metadata address is asked only if the user says so.

use std::time::Duration;

use bytes::Bytes;
use reqsign_aws_v4::{
    Credential, DefaultCredentialProvider, IMDSv2CredentialProvider, RequestSigner, SharedConfig,
    StaticCredentialProvider,
};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, FileRead, HttpSend, OsEnv, Result, Signer, Sleep};
use ring::{digest, hmac};

use super::S3Options;

/// What the signing library needs of this machine.
#[derive(Debug)]
struct Machine;

fn failed(cause: impl std::fmt::Display) -> reqsign_core::Error {
    reqsign_core::Error::unexpected(cause.to_string())
}

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        Ok(std::fs::read(path)?)
    }
}

impl HttpSend for Machine {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let client = crate::http::client(Duration::from_secs(15)).http_status_as_error(false);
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

impl CommandExecute for Machine {
    async fn command_execute<'a>(&'a self, program: &'a str, args: &'a [&'a str]) -> Result<CommandOutput> {
        let std::process::Output { status, stdout, stderr } =
            std::process::Command::new(program).args(args).output()?;
        Ok(CommandOutput { status: status.code().unwrap_or(-1), stdout, stderr })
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

pub(super) struct Keys {
    signer: Signer<Credential>,
    /// What the variables or the profile say.
    pub region: Option<String>,
    pub endpoint: Option<String>,
}

impl Keys {
    pub(super) fn new(options: &S3Options) -> Self {
        let context = Context::new().with_env(OsEnv).with_file_read(Machine).with_http_send(Machine);
        let context = context.with_command_execute(Machine).with_sleep(Machine).with_crypto(Machine);
        let (usual, unsigned) = (DefaultCredentialProvider::builder().no_imds(), RequestSigner::new("s3", ""));
        let config = options.profile.iter().fold(SharedConfig::new(), SharedConfig::with_profile);
        let profile = pollster::block_on(config.load(&context)).ok();
        let setting = |variables: &[&str], key: &str| {
            let set = variables.iter().filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty());
            set.or_else(|| Some(profile.as_ref()?.get(key)?.to_owned()))
        };
        let signer = match (&options.keys, &options.profile) {
            (Some((id, secret)), _) => Signer::new(context, StaticCredentialProvider::new(id, secret), unsigned),
            (None, Some(name)) => Signer::new(context, usual.no_env().no_ecs().with_profile(name).build(), unsigned),
            (None, None) if options.instance_role => Signer::new(context, IMDSv2CredentialProvider::new(), unsigned),
            (None, None) => Signer::new(context, usual.build(), unsigned),
        };
        let endpoint = setting(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url");
        Self { signer, region: setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region"), endpoint }
    }

    pub(super) fn are_found(&self) -> bool {
        pollster::block_on(self.signer.credential_for(None)).is_ok()
    }

    /// Keys that have run out are renewed first. A failure says no more, since its text could quote a key.
    pub(super) fn sign(&self, request: &mut http::request::Parts, region: &str) -> Option<()> {
        let credential = pollster::block_on(self.signer.credential_for(None)).ok()?;
        let signer = self.signer.clone().with_request_signer(RequestSigner::new("s3", region));
        pollster::block_on(signer.sign_with_credential(request, &credential, None)).ok()
    }
}
