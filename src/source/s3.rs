//! S3 and MinIO, through the AWS SDK.
//!
//! Only the named endpoint is contacted. The SDK's default chains would also try the instance
//! metadata address, so they are rebuilt here without it unless the user asks for an instance role.
//! Failures are described by code or kind, never by a response's text, which can quote a key.

use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_config::environment::{EnvironmentVariableCredentialsProvider, EnvironmentVariableRegionProvider};
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::config::{Credentials, ProvideCredentials, SharedCredentialsProvider};
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use bytes::Bytes;
use tokio::runtime::Runtime;

use super::{Depth, ListedFile, Store};
use crate::{Error, Result, files};

const ATTEMPTS: u32 = 3;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// For a response to start, and for each part of its body.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_KEYS: usize = 500_000;

/// How to reach S3. What is left unset comes from the usual AWS variables and files.
#[derive(Clone, Default)]
pub struct S3Options {
    /// The server, if it is not Amazon's.
    pub endpoint: Option<String>,
    /// The AWS profile whose keys to use.
    pub profile: Option<String>,
    /// The bucket's region.
    pub region: Option<String>,
    /// An access key and its secret.
    pub keys: Option<(String, String)>,
    /// Allows asking the EC2 instance metadata service for credentials.
    pub instance_role: bool,
}

pub struct S3 {
    runtime: Runtime,
    client: Client,
    bucket: String,
    /// For messages.
    server: String,
}

impl S3 {
    pub fn connect(bucket: &str, options: &S3Options) -> Result<Self> {
        if bucket.is_empty() || !bucket.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter)) {
            return Err(Error::input("the s3:// address", "has no valid bucket name; write it as s3://BUCKET/PREFIX"));
        }
        let refuse = |problem: &str| Error::input(format!("s3://{bucket}"), problem);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|cause| refuse(&cause.to_string()))?;
        let (config, credentials) = runtime.block_on(configure(options));

        let variable = std::env::var("AWS_ENDPOINT_URL_S3").ok().filter(|url| !url.is_empty());
        let endpoint = options.endpoint.clone().or(variable).or(config.endpoint_url().map(str::to_owned));
        if endpoint
            .as_ref()
            .is_some_and(|url| url.contains('@') || !(url.starts_with("http://") || url.starts_with("https://")))
        {
            return Err(refuse("the endpoint must look like http://localhost:9000, with no keys in it"));
        }
        if runtime.block_on(credentials.provide_credentials()).is_err() {
            let profile = options.profile.as_ref().map(|name| format!(" in the profile `{name}`")).unwrap_or_default();
            return Err(refuse(&format!(
                "no usable credentials were found{profile}; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                 name a profile with --profile, or on EC2 use --instance-role"
            )));
        }
        // MinIO has no host name for each bucket, and AWS takes the bucket in the path too.
        let mut builder = aws_sdk_s3::config::Builder::from(&config).force_path_style(true);
        if let Some(url) = &endpoint {
            builder = builder.endpoint_url(url.trim_end_matches('/'));
        }
        let client = Client::from_conf(builder.build());
        Ok(Self { runtime, client, bucket: bucket.into(), server: endpoint.unwrap_or_else(|| "AWS".into()) })
    }

    fn failure<E: ProvideErrorMetadata>(&self, key: &Path, error: SdkError<E, HttpResponse>) -> Error {
        let (file, server) = (self.locate(key), &self.server);
        let status = error.raw_response().map(|response| response.status().as_u16());
        let code = error.code().filter(|code| code.chars().all(char::is_alphanumeric)).unwrap_or("an error");
        let advice = match (code, status) {
            ("NoSuchKey", _) => return Error::Missing { file },
            ("NoSuchBucket", _) => "check the bucket's name and the endpoint",
            ("PermanentRedirect" | "AuthorizationHeaderMalformed", _) | (_, Some(301)) => {
                "set AWS_REGION to the bucket's region"
            }
            (_, Some(401 | 403)) => return Error::Denied { file, answer: format!("{server} answered {code}") },
            (_, Some(status)) => {
                return Error::Unavailable {
                    file,
                    cause: format!("{server} answered {code} (HTTP {status}); check the endpoint"),
                };
            }
            (_, None) => {
                let cause = format!("no answer from {server}; check the endpoint, and that the server is running");
                return Error::Unavailable { file, cause };
            }
        };
        Error::input(file, format!("{server} answered {code}; {advice}"))
    }

    async fn download(&self, key: &Path, limit: u64) -> Result<Option<Bytes>> {
        let request = self.client.get_object().bucket(&self.bucket).key(object_key(key));
        let mut object = request.send().await.map_err(|error| self.failure(key, error))?;
        let size = object.content_length().unwrap_or(0).max(0) as u64;
        files::check_size(self.locate(key), size, limit)?;
        let mut bytes = Vec::with_capacity(size as usize);
        loop {
            match tokio::time::timeout(READ_TIMEOUT, object.body.try_next()).await {
                Ok(Ok(Some(part))) => bytes.extend_from_slice(&part),
                Ok(Ok(None)) => return Ok(Some(bytes.into())),
                _ => return Ok(None),
            }
            files::check_size(self.locate(key), bytes.len() as u64, limit)?;
        }
    }
}

async fn configure(options: &S3Options) -> (aws_config::SdkConfig, SharedCredentialsProvider) {
    let (mut profile_region, mut profile_keys) =
        (ProfileFileRegionProvider::builder(), ProfileFileCredentialsProvider::builder());
    let mut loader = aws_config::defaults(BehaviorVersion::latest());
    if let Some(name) = &options.profile {
        (profile_region, profile_keys) = (profile_region.profile_name(name), profile_keys.profile_name(name));
        loader = loader.profile_name(name);
    }
    let regions = RegionProviderChain::first_try(options.region.clone().map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(profile_region.build());
    let region = regions.region().await.unwrap_or(Region::from_static("us-east-1"));
    let context = ProviderConfig::without_region().with_region(Some(region.clone()));
    let profile_keys = profile_keys.configure(&context).build();

    let credentials = match (&options.keys, &options.profile) {
        (Some((id, secret)), _) => SharedCredentialsProvider::new(Credentials::new(id, secret, None, None, "options")),
        (None, Some(_)) => SharedCredentialsProvider::new(profile_keys),
        (None, None) if options.instance_role => SharedCredentialsProvider::new(
            aws_config::imds::credentials::ImdsCredentialsProvider::builder().configure(&context).build(),
        ),
        (None, None) => SharedCredentialsProvider::new(
            CredentialsProviderChain::first_try("variables", EnvironmentVariableCredentialsProvider::new())
                .or_else("profile", profile_keys)
                .or_else(
                    "web identity",
                    aws_config::web_identity_token::WebIdentityTokenCredentialsProvider::builder()
                        .configure(&context)
                        .build(),
                )
                .or_else("container", aws_config::ecs::EcsCredentialsProvider::builder().configure(&context).build()),
        ),
    };
    let loader = loader
        .region(region)
        .credentials_provider(credentials.clone())
        .retry_config(
            RetryConfig::standard().with_max_attempts(ATTEMPTS).with_initial_backoff(Duration::from_millis(200)),
        )
        .timeout_config(TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT).build());
    (loader.load().await, credentials)
}

fn object_key(key: &Path) -> String {
    key.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

impl Store for S3 {
    fn list(&self, folder: &Path, depth: Depth) -> Result<Vec<ListedFile>> {
        // The slash keeps `run-1` from also matching `run-10`.
        let prefix = format!("{}/", object_key(folder));
        let request = self.client.list_objects_v2().bucket(&self.bucket).prefix(prefix.trim_start_matches('/'));
        let mut pages = request.set_delimiter((depth == Depth::Children).then(|| "/".into())).into_paginator().send();
        let mut entries = Vec::new();
        while let Some(page) = self.runtime.block_on(pages.next()) {
            for object in page.map_err(|error| self.failure(folder, error))?.contents() {
                let Some(key) = object.key().filter(|key| !key.ends_with('/')) else { continue };
                let size = object.size().unwrap_or(0).max(0) as u64;
                let written = object.last_modified().map(|time| time.as_nanos()).unwrap_or_default();
                let stamp = format!("{size}-{written}-{}", object.e_tag().unwrap_or_default().trim_matches('"'));
                let identity = format!("{}/{key} {written}", self.bucket);
                entries.push(ListedFile { key: PathBuf::from(key), size, identity, stamp, written_ns: written as u64 });
            }
            if entries.len() > MAX_KEYS {
                return Err(Error::input(
                    self.locate(folder),
                    format!("holds more than {MAX_KEYS} objects; give the run's own prefix"),
                ));
            }
        }
        Ok(entries)
    }

    fn read(&self, key: &Path, limit: u64) -> Result<Bytes> {
        // The SDK retries a request, but not a body that breaks off.
        for _ in 0..ATTEMPTS {
            if let Some(bytes) = self.runtime.block_on(self.download(key, limit))? {
                return Ok(bytes);
            }
        }
        Err(Error::Unavailable {
            file: self.locate(key),
            cause: format!("the download from {} kept breaking off", self.server),
        })
    }

    fn locate(&self, key: &Path) -> String {
        format!("s3://{}/{}", self.bucket, object_key(key)).trim_end_matches('/').into()
    }
}
