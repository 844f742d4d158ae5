//! An image's name, in the canonical form in which runtimes compare them.

use std::fmt;

/// The name includes its registry, and a digest or else a tag.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageName(String);

impl ImageName {
    pub const DOCKER_HUB: &str = "docker.io";
    const MAX_LENGTH: usize = 512;

    pub fn parse(text: &str) -> Result<Self, String> {
        // The error does not quote the text, since an invalid name may contain a login.
        let invalid =
            || "an image name must have the form registry.example.test/team/app:1.0".to_owned();
        let (name, digest) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
        let (registry, rest) = match name.split_once('/') {
            Some(("index.docker.io", rest)) => (Self::DOCKER_HUB, rest),
            Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => {
                (first, rest)
            }
            _ => (Self::DOCKER_HUB, name),
        };
        let (path, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
        let is_word = |word: &str, others: &str| {
            !word.is_empty()
                && !word.starts_with('-')
                && word.chars().all(|it| it.is_ascii_alphanumeric() || others.contains(it))
        };
        let is_digest = |digest: &str| {
            digest.split_once(':').is_some_and(|(kind, hex)| is_word(kind, "") && is_word(hex, ""))
        };
        let is_valid = text.len() <= Self::MAX_LENGTH
            && is_word(registry, ".-:[]")
            && path.split('/').all(|part| is_word(part, "._-"))
            && path == path.to_lowercase()
            && is_word(tag, "._-")
            && digest.is_none_or(is_digest);
        if !is_valid {
            return Err(invalid());
        }
        let library =
            if registry == Self::DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
        let version = digest.map_or_else(|| format!(":{tag}"), |digest| format!("@{digest}"));
        Ok(Self(format!("{registry}/{library}{path}{version}")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn registry(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_are_spelt_out_and_a_digest_wins_over_a_tag() {
        for (given, full) in [
            ("busybox", "docker.io/library/busybox:latest"),
            ("index.docker.io/calico/node:v3", "docker.io/calico/node:v3"),
            ("localhost/a", "localhost/a:latest"),
            ("r.test:5000/a/b:1@sha256:ab", "r.test:5000/a/b@sha256:ab"),
        ] {
            assert_eq!(ImageName::parse(given).unwrap().as_str(), full);
        }
        for wrong in ["", "-a", "a b", "https://r.test/a", "me:pw@r.test/a", "A", "<none>:<none>"] {
            assert!(ImageName::parse(wrong).is_err(), "{wrong}");
        }
    }
}
