//! S3 and MinIO. Only the named endpoint is contacted, and it is only listed and read.
//!
//! Failures are described by code or kind, never by a response's text, which can quote a key.

mod keys;
mod machine;
mod settings;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use reqsign_aws_v4::Credential;
use time::format_description::well_known::Rfc3339;

use self::keys::Keys;
use self::settings::Settings;
use super::{Depth, ListedFile, Store};
use crate::http::{escape, escape_path};
use crate::{Error, Result, files};

const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// A download that has taken this long, whether stalled or just slow, is taken up again where it got to.
const BODY_TIMEOUT: Duration = Duration::from_secs(20);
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

pub(super) struct S3 {
    client: ureq::Agent,
    keys: Keys,
    bucket: String,
    /// `None` for Amazon's own.
    endpoint: Option<String>,
    /// It follows what the server says.
    region: Mutex<String>,
}

type Response = http::Response<ureq::Body>;

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn child<'a>(node: roxmltree::Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children().find(|child| child.has_tag_name(name))?.text()
}

/// Whether a server's word is safe to print, or to put in a host's name.
fn is_plain(word: &str) -> bool {
    (1..64).contains(&word.len()) && word.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
}

fn amazon(region: &str) -> String {
    format!("https://s3.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" })
}

impl S3 {
    pub(super) fn connect(bucket: &str, options: &S3Options) -> Result<Self> {
        if bucket.is_empty() || !bucket.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter)) {
            return Err(Error::input("the s3:// address", "has no valid bucket name; write it as s3://BUCKET/PREFIX"));
        }
        let refuse = |problem: &str| Err(Error::input(format!("s3://{bucket}"), problem));
        let settings = Settings::read(options).map_err(|problem| Error::input(format!("s3://{bucket}"), problem))?;
        let keys = Keys::new(options, &settings);
        let Settings { region, endpoint, certificates, .. } = settings;
        if !is_plain(&region) {
            return refuse("the region must look like us-east-1; correct AWS_REGION or the profile");
        }
        let url = endpoint.clone().unwrap_or(amazon(&region));
        let is_usable = |uri: &http::Uri| !url.contains('@') && matches!(uri.scheme_str(), Some("http" | "https"));
        let Some(uri) = url.parse().ok().filter(is_usable) else {
            return refuse("the endpoint must look like http://localhost:9000, with no keys in it");
        };
        if let Err(cause) = keys.current() {
            let profile = options.profile.as_ref().map(|name| format!(" in the profile `{name}`")).unwrap_or_default();
            return refuse(&format!(
                "no usable credentials were found{profile} ({cause}); set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                 name a profile with --profile, or on EC2 use --instance-role"
            ));
        }
        let certificates = certificates.map(|file| files::read(file.as_ref(), 16 * files::MB)).transpose()?;
        let client = crate::http::client(&uri, BODY_TIMEOUT, certificates.as_deref());
        let client = client.http_status_as_error(false).max_redirects(0).build().new_agent();
        Ok(Self { client, keys, bucket: bucket.into(), endpoint, region: region.into() })
    }

    fn server(&self) -> &str {
        self.endpoint.as_deref().unwrap_or("AWS")
    }

    fn unavailable(&self, key: &Path, cause: String) -> Error {
        Error::Unavailable { file: self.locate(key), cause }
    }

    /// `target` is what follows the bucket's name in the URL. MinIO has no host name for each bucket.
    fn send(&self, key: &Path, target: &str, headers: &[(&str, String)], keys: &Credential) -> Result<Response> {
        let region = self.region.lock().expect("no holder panics").clone();
        let request =
            http::Request::get(format!("{}/{}{target}", self.endpoint.clone().unwrap_or(amazon(&region)), self.bucket));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, value)).body(());
        let (mut head, ()) =
            request.map_err(|_| Error::input(self.locate(key), "is not a valid address"))?.into_parts();
        let unsigned = |cause| self.unavailable(key, format!("the keys can't be used ({cause}); check them"));
        self.keys.sign(&mut head, keys, &region).map_err(unsigned)?;
        self.client.run(http::Request::from_parts(head, ())).map_err(|cause| {
            let advice = match cause.to_string().contains("certificate") {
                true => "name the server's certificate in AWS_CA_BUNDLE",
                false => "check the endpoint, and that the server is running",
            };
            self.unavailable(
                key,
                format!("no answer from {} ({}); {advice}", self.server(), crate::http::cause(&self.client, &cause)),
            )
        })
    }

    /// Tries again after a fault that may pass, with keys that have been renewed, or in the region that the server names.
    fn get(&self, key: &Path, target: &str, headers: &[(&str, String)]) -> Result<Response> {
        let expired = |cause| {
            self.unavailable(key, format!("the keys have run out and could not be renewed ({cause}); sign in again"))
        };
        let mut attempt = 0;
        loop {
            attempt += 1;
            let keys = self.keys.current().map_err(expired)?;
            let (error, may_pass) = match self.send(key, target, headers, &keys) {
                Ok(response) if response.status().is_success() || response.status() == 412 => return Ok(response),
                Ok(response) => {
                    let is_renewed = matches!(response.status().as_u16(), 400 | 401 | 403) && self.keys.renew(&keys);
                    let (error, may_pass) = self.failure(key, response);
                    (error, may_pass || is_renewed)
                }
                Err(error) => (error, true),
            };
            if !may_pass || attempt == ATTEMPTS {
                return Err(error);
            }
            std::thread::sleep(FIRST_PAUSE * attempt);
        }
    }

    /// Also says whether to try again.
    fn failure(&self, key: &Path, mut response: Response) -> (Error, bool) {
        let (status, text) = (response.status().as_u16(), response.body_mut().read_to_string().unwrap_or_default());
        let document = files::xml(&text).ok();
        let field = |name: &str| child(document.as_ref()?.root_element(), name).filter(|word| is_plain(word));
        let named = header(&response, "x-amz-bucket-region").filter(|word| is_plain(word)).or(field("Region"));
        let moved = named.is_some_and(|named| {
            std::mem::replace(&mut *self.region.lock().expect("no holder panics"), named.into()) != named
        });
        let (file, code) = (self.locate(key), field("Code").unwrap_or("an error"));
        let answer = format!("{} answered {code}", self.server());
        let passing = |advice: &str| self.unavailable(key, format!("{answer}; {advice}"));
        let error = match (code, status) {
            ("NoSuchKey", _) => Error::Missing { file },
            ("NoSuchBucket", _) => Error::input(file, format!("{answer}; check the bucket's name and the endpoint")),
            ("ExpiredToken" | "TokenRefreshRequired" | "InvalidToken" | "InvalidTokenId", _) => {
                passing("the session token has expired or is wrong, so sign in again or renew AWS_SESSION_TOKEN")
            }
            ("RequestTimeTooSkewed", _) => {
                passing("this machine's clock is over 15 minutes from the server's, so set it right")
            }
            ("PermanentRedirect" | "AuthorizationHeaderMalformed", _) | (_, 301) => {
                Error::input(file, format!("{answer}; set AWS_REGION to the bucket's region"))
            }
            (_, 401 | 403) => Error::Denied { file, answer: answer.clone() },
            _ => passing(&format!("that is HTTP {status}, so check the endpoint")),
        };
        // Another thread may have just learnt of the region.
        (error, moved || named.is_some() && matches!(status, 301 | 307 | 400) || status >= 500 || status == 429)
    }

    /// A page's objects, and the token for the next page.
    fn objects(&self, page: &str) -> Option<(Vec<ListedFile>, Option<String>)> {
        let document = files::xml(page).ok()?;
        let root = Some(document.root_element()).filter(|root| root.has_tag_name("ListBucketResult"))?;
        let object = |node| {
            let (key, size) =
                (child(node, "Key").filter(|key| !key.ends_with('/'))?, child(node, "Size")?.parse().ok()?);
            let written = child(node, "LastModified").and_then(|text| time::OffsetDateTime::parse(text, &Rfc3339).ok());
            let written = written.map_or(0, time::OffsetDateTime::unix_timestamp_nanos);
            let stamp = format!("{size}-{written}-{}", child(node, "ETag").unwrap_or_default().trim_matches('"'));
            let identity = format!("{}/{key} {written}", self.bucket);
            Some(ListedFile { key: PathBuf::from(key), size, identity, stamp, written_ns: written as u64 })
        };
        let objects = root.children().filter(|node| node.has_tag_name("Contents")).filter_map(object);
        Some((objects.collect(), child(root, "NextContinuationToken").map(String::from)))
    }
}

fn object_key(key: &Path) -> String {
    key.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

impl Store for S3 {
    fn list(&self, folder: &Path, depth: Depth) -> Result<Vec<ListedFile>> {
        // The slash keeps `run-1` from also matching `run-10`.
        let prefix = escape(format!("{}/", object_key(folder)).trim_start_matches('/'));
        let query =
            format!("{}list-type=2&prefix={prefix}", if depth == Depth::Children { "delimiter=%2F&" } else { "" });
        let (mut entries, mut token) = (Vec::new(), String::new());
        // Pages hold up to a thousand, and may hold none.
        for _ in 0..MAX_KEYS / 100 {
            let page =
                self.get(folder, &format!("?{token}{query}"), &[])?.into_body().read_to_string().unwrap_or_default();
            let garbled = || {
                self.unavailable(folder, format!("{} did not answer with a listing; check the endpoint", self.server()))
            };
            let (objects, next) = self.objects(&page).ok_or_else(garbled)?;
            entries.extend(objects);
            match next {
                _ if entries.len() > MAX_KEYS => break,
                Some(next) => token = format!("continuation-token={}&", escape(&next)),
                None => return Ok(entries),
            }
        }
        Err(Error::input(self.locate(folder), format!("holds more than {MAX_KEYS} objects; give the run's own prefix")))
    }

    fn read(&self, key: &Path, limit: u64) -> Result<Bytes> {
        let (mut bytes, mut version, mut furthest, mut failures) = (Vec::new(), None::<String>, 0, 0);
        while failures < ATTEMPTS {
            let resume = version
                .iter()
                .flat_map(|tag| [("range", format!("bytes={}-", bytes.len())), ("if-match", tag.clone())]);
            let response = self.get(key, &format!("/{}", escape_path(&object_key(key))), &Vec::from_iter(resume))?;
            if response.status() != 206 {
                bytes.clear();
            }
            // 412 says that the object has been replaced, so it has to be read from its start.
            let is_body = response.status().is_success();
            version = if is_body { header(&response, "etag").map(String::from) } else { None };
            let rest = response.body().content_length().unwrap_or(0);
            files::check_size(self.locate(key), rest.saturating_add(bytes.len() as u64), limit)?;
            bytes.reserve_exact(rest as usize);
            let is_whole =
                is_body && response.into_body().into_reader().take(limit + 1).read_to_end(&mut bytes).is_ok();
            files::check_size(self.locate(key), bytes.len() as u64, limit)?;
            if is_whole {
                return Ok(bytes.into());
            }
            failures = if bytes.len() > furthest { 0 } else { failures + 1 };
            furthest = furthest.max(bytes.len());
        }
        Err(self.unavailable(key, format!("the download from {} kept breaking off", self.server())))
    }

    fn locate(&self, key: &Path) -> String {
        format!("s3://{}/{}", self.bucket, object_key(key)).trim_end_matches('/').into()
    }
}
