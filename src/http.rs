//! The one HTTP client, for S3 and for fetching worlds.

use std::time::Duration;

use http::Uri;
use ureq::Proxy;
use ureq::config::ConfigBuilder;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::typestate::AgentScope;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

/// The proxy for `uri`'s own scheme, unless `NO_PROXY` lists its host or a domain above it.
fn proxy_for(uri: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<Proxy> {
    let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_uppercase()));
    let places = [uri.host()?, uri.authority()?.as_str()].map(|place| format!(".{}", place.to_lowercase()));
    let is_exempt = |entry: &str| {
        let domain = format!(".{}", entry.trim().trim_start_matches(['*', '.']).to_lowercase());
        entry.trim() == "*" || places.iter().any(|place| place.ends_with(&domain))
    };
    let address = match uri.scheme_str()? {
        _ if either_case("no_proxy").is_some_and(|list| list.split(',').any(is_exempt)) => None,
        "https" => either_case("https_proxy").or_else(|| either_case("all_proxy")),
        _ => either_case("http_proxy"),
    };
    Proxy::new(&address?).ok()
}

/// For `uri`'s server. A body gets `body_timeout` in all. `certificates`, in PEM, are trusted in place of the system's.
pub(crate) fn client(uri: &Uri, body_timeout: Duration, certificates: Option<&[u8]>) -> ConfigBuilder<AgentScope> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds far faster than aws-lc")]
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let certificate = |item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None };
    let roots = certificates.map_or(RootCerts::PlatformVerifier, |pem| parse_pem(pem).filter_map(certificate).into());
    ureq::Agent::config_builder()
        .tls_config(tls.root_certs(roots).build())
        .proxy(proxy_for(uri, crate::files::variable))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_recv_response(Some(ANSWER_TIMEOUT))
        .timeout_recv_body(Some(body_timeout))
}

/// Why a request failed, and whether a proxy may be to blame.
pub(crate) fn cause(client: &ureq::Agent, error: &ureq::Error) -> String {
    let proxy = client.config().proxy().map(|proxy| format!(", through the proxy {}:{}", proxy.host(), proxy.port()));
    format!("{}{}", error.to_string().trim_start_matches("io: "), proxy.unwrap_or_default())
}

/// For one part of a URL's path, or one value in its query.
pub(crate) fn escape(text: &str) -> String {
    const ESCAPED: percent_encoding::AsciiSet =
        percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    percent_encoding::utf8_percent_encode(text, &ESCAPED).to_string()
}

pub(crate) fn escape_path(path: &str) -> String {
    Vec::from_iter(path.split('/').map(escape)).join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_for_its_own_scheme_and_for_hosts_that_are_not_exempt() {
        let variables =
            [("HTTPS_PROXY", "secure:1"), ("http_proxy", "http://plain:2"), ("NO_PROXY", "home.test, minio:9000,")];
        let proxy = |url: &str| {
            let variable = |name: &str| Some(variables.iter().find(|variable| variable.0 == name)?.1.into());
            proxy_for(&url.parse().unwrap(), variable).map(|proxy| proxy.port())
        };
        assert_eq!(
            ["https://a.test", "http://a.test", "http://myhome.test", "http://minio:80"].map(proxy),
            [1, 2, 2, 2].map(Some)
        );
        assert_eq!(["https://home.test", "http://nas.home.test:9000", "http://minio:9000"].map(proxy), [None; 3]);
    }
}
