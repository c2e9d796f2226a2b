//! Finds keys where the AWS tools keep them, and signs requests.
//!
//! The instance metadata address is asked only if the user says so.

use std::sync::Mutex;

use reqsign_aws_v4::{
    Credential, DefaultCredentialProvider, IMDSv2CredentialProvider, ProcessCredentialProvider, RequestSigner,
    StaticCredentialProvider,
};
use reqsign_core::Signer;

use super::S3Options;
use super::machine::Machine;
use super::settings::Settings;
use crate::error::Problem;

pub(super) struct Keys {
    options: S3Options,
    /// It keeps the keys that it has found until they run out.
    signer: Mutex<Signer<Credential>>,
}

fn signer(options: &S3Options, settings: &Settings) -> Signer<Credential> {
    let context =
        Machine { region: Some(settings.region.clone()), role_endpoint: settings.role_endpoint.clone() }.context();
    let (usual, unsigned) = (DefaultCredentialProvider::builder().no_imds(), RequestSigner::new("s3", ""));
    match (&options.keys, &options.profile, &settings.process) {
        (Some((id, secret)), ..) => Signer::new(context, StaticCredentialProvider::new(id, secret), unsigned),
        (None, None, _) if options.instance_role => Signer::new(context, IMDSv2CredentialProvider::new(), unsigned),
        (None, _, Some(command)) => {
            Signer::new(context, ProcessCredentialProvider::new().with_command(command), unsigned)
        }
        (None, Some(name), None) if settings.has_outside_source => {
            Signer::new(context, usual.with_profile(name).build(), unsigned)
        }
        (None, Some(name), None) => Signer::new(context, usual.no_env().no_ecs().with_profile(name).build(), unsigned),
        (None, None, None) => Signer::new(context, usual.build(), unsigned),
    }
}

/// The library's words on one line, without any that could be a key.
fn cause(error: reqsign_core::Error) -> Problem {
    let could_be_key = |word: &&str| word.len() >= 16 && word.contains(char::is_numeric);
    let text = error.to_string();
    Vec::from_iter(text.split_whitespace().filter(|word| !could_be_key(word)).take(40)).join(" ")
}

impl Keys {
    pub(super) fn new(options: &S3Options, settings: &Settings) -> Self {
        Self { options: options.clone(), signer: signer(options, settings).into() }
    }

    fn signer(&self) -> Signer<Credential> {
        self.signer.lock().expect("no holder panics").clone()
    }

    /// Keys that are known to have run out are renewed first.
    pub(super) fn current(&self) -> Result<Credential, Problem> {
        pollster::block_on(self.signer().credential_for(None)).map_err(cause)
    }

    /// Looks for keys afresh, and says whether there are others than those `refused`.
    pub(super) fn renew(&self, refused: &Credential) -> bool {
        if let Ok(settings) = Settings::read(&self.options) {
            *self.signer.lock().expect("no holder panics") = signer(&self.options, &settings);
        }
        let parts = |keys: Credential| (keys.access_key_id, keys.secret_access_key, keys.session_token);
        self.current().is_ok_and(|keys| parts(keys) != parts(refused.clone()))
    }

    pub(super) fn sign(
        &self,
        request: &mut http::request::Parts,
        keys: &Credential,
        region: &str,
    ) -> Result<(), Problem> {
        let signer = self.signer().with_request_signer(RequestSigner::new("s3", region));
        pollster::block_on(signer.sign_with_credential(request, keys, None)).map_err(cause)
    }
}
