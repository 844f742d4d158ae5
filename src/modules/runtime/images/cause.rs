//! Explains why a pull failed. Runtimes give no error code, only a message, which is mostly Go's own.

use crate::host::images::ImageName;
use crate::secrets::hide_passwords;

/// Phrases in a message, and what they mean. The first match counts. `@` stands for the registry, and `%`
/// for the server that the runtime was calling, which may be a mirror.
const CAUSES: &[(&[&str], &str)] = &[
    (
        &["proxy authentication required", "\": unauthorized"],
        "the proxy refused the login; check the user and password in `https_proxy`",
    ),
    (&["proxyconnect"], "the proxy cannot be reached; check `https_proxy`"),
    (
        &["no such host", "dial tcp: lookup "],
        "the name of % is not resolved; check the host's DNS, or set `https_proxy`",
    ),
    (
        &["unknown authority"],
        "the CA of % is unknown; add it to `ca_certificates`, or as `ca` in `registries`",
    ),
    (&["x509:"], "the certificate of % is for another name, or is out of date"),
    (&["http response to https"], "% speaks plain HTTP; set `insecure` for it in `registries`"),
    (
        &["no match for platform", "no matching manifest", "no image found in"],
        "it is not built for this host's architecture",
    ),
    (
        &["429 too many", "toomanyrequests"],
        "@ limits pulls; give it a login or a mirror in `registries`",
    ),
    (&["no space left"], "the host's disk is full"),
    // containerd gives the same message for a wrong password and a missing one.
    (
        &[
            "no basic auth credentials",
            "401 unauthorized",
            "unauthorized:",
            "invalid username/password",
        ],
        "@ wants a password, and got none or a wrong one; check `username` and `password` in `registries`",
    ),
    (
        &["403 forbidden", "denied", "authorization failed"],
        "@ denies access; check the image's name, and the login in `registries`",
    ),
    (&["not found", "manifest unknown", "name unknown"], "@ has no such image"),
    (
        &["dial tcp", "timeout", "timed out", "failed to do request", "pinging container registry"],
        "% cannot be reached; check the route, `https_proxy` and `no_proxy`, or send the image in `image_archives`",
    ),
];

pub fn explain(image: &ImageName, runtime: &str, said: &str) -> String {
    let words = said.replace(image.as_str(), "").to_lowercase();
    let known = CAUSES.iter().find(|(signs, _)| signs.iter().any(|sign| words.contains(sign)));
    let called = said.split_once("\"https://").and_then(|(_, url)| url.split(['/', '"']).next());
    let called = called.filter(|server| !server.contains('@')).unwrap_or(image.registry());
    let cause = known.map(|(_, cause)| {
        format!(": {}", cause.replace('@', image.registry()).replace('%', called))
    });
    format!(
        "cannot pull {image}{}. {runtime} says: {}",
        cause.unwrap_or_default(),
        hide_passwords(said)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_obstacle_is_named() {
        let image = ImageName::parse("r.test/denied:1").unwrap();
        for (said, cause) in [
            ("proxyconnect tcp: dial tcp: lookup p: no such host", "the proxy cannot be reached"),
            (
                "failed to do request: dial tcp: lookup r.test on 10.0.0.1:53",
                "name of r.test is not",
            ),
            (
                "failed to do request: dial tcp 10.0.0.1:443: i/o timeout",
                "r.test cannot be reached",
            ),
            (
                "Head \"https://mirror.test/v2/\": dial tcp: lookup mirror.test",
                "name of mirror.test is not",
            ),
            ("r.test/denied:1: not found", "r.test has no such image"),
            ("http://me:pw@p/ is odd", "denied:1. crio says: http://(secret)@p/ is odd"),
        ] {
            let message = explain(&image, "crio", said);
            assert!(message.contains(cause), "{message}");
        }
    }
}
