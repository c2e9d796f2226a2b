//! What the AWS variables and the profile say, in the AWS CLI's order.

use reqsign_aws_v4::SharedConfig;
use reqsign_core::Env;

use super::S3Options;
use super::machine::Machine;
use crate::error::Problem;
use crate::files::variable;

pub(super) struct Settings {
    pub region: String,
    /// `None` for Amazon's own.
    pub endpoint: Option<String>,
    /// Where roles are taken, if not from Amazon.
    pub role_endpoint: Option<String>,
    /// A file of the certificates to trust.
    pub certificates: Option<String>,
    /// The profile's `credential_process`, if that is where its keys come from.
    pub process: Option<String>,
    /// Whether the profile takes its role with keys from outside the files.
    pub has_outside_source: bool,
}

impl Settings {
    pub(super) fn read(options: &S3Options) -> Result<Self, Problem> {
        let machine = Machine::default();
        let load = |config: SharedConfig| {
            pollster::block_on(config.load(&machine.context()))
                .map_err(|cause| format!("{cause}; mend ~/.aws/config or ~/.aws/credentials"))
        };
        let profile = match load(options.profile.iter().fold(SharedConfig::new(), SharedConfig::with_profile)) {
            Err(_) if options.keys.is_some() && options.endpoint.is_some() => None,
            profile => Some(profile?),
        };
        let own = |key: &str| profile.as_ref()?.get(key).filter(|value| !value.is_empty()).map(String::from);
        let setting =
            |variables: &[&str], key: &str| variables.iter().find_map(|name| variable(name)).or_else(|| own(key));

        // The library names the sections of a credentials file as they are written, so that is how any one is reached.
        let config_file = machine.var("AWS_CONFIG_FILE").unwrap_or("~/.aws/config".into());
        let in_section = |name: &str, service: &str| {
            let config =
                SharedConfig::new().with_credentials_file(&config_file).with_profile(format!("services {name}"));
            let section = load(config).ok()?;
            let mut lines = section.get(service)?.lines().filter_map(|line| line.split_once('='));
            lines.find(|(key, _)| key.trim() == "endpoint_url").map(|(_, url)| url.trim().to_owned())
        };
        let is_ignored = setting(&["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"], "ignore_configured_endpoint_urls")
            .is_some_and(|word| word.eq_ignore_ascii_case("true"));
        let configured = |service: &str| {
            let set =
                variable(&format!("AWS_ENDPOINT_URL_{}", service.to_uppercase())).or(variable("AWS_ENDPOINT_URL"));
            let found = set.or_else(|| in_section(&own("services")?, service)).or(own("endpoint_url"));
            found.filter(|_| !is_ignored)
        };
        let endpoint = options.endpoint.clone().or(configured("s3"));
        if let Some(name) = own("services").filter(|_| endpoint.is_none() && !is_ignored) {
            return Err(format!(
                "the profile names `services = {name}`, which has no endpoint_url under `s3 =`; add one, or give --endpoint"
            ));
        }
        let tidy = |url: String| url.trim_end_matches('/').to_owned();
        let region = options.region.clone().or(setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region"));
        let is_outranked =
            ["role_arn", "sso_session", "sso_start_url", "aws_access_key_id"].iter().any(|key| own(key).is_some())
                || options.profile.is_none() && variable("AWS_ACCESS_KEY_ID").is_some();
        Ok(Self {
            region: region.unwrap_or("us-east-1".into()),
            endpoint: endpoint.map(tidy),
            role_endpoint: configured("sts").map(tidy),
            certificates: setting(&["AWS_CA_BUNDLE"], "ca_bundle"),
            process: own("credential_process").filter(|_| !is_outranked),
            has_outside_source: own("credential_source").is_some(),
        })
    }
}
