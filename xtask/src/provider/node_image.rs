//! The image that kind's nodes run. Its tag is the version of Kubernetes, which minikube takes too.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, ensure};
use semver::Version;

const REPOSITORY: &str = "kindest/node";
/// As published with kind 0.31.0. Other releases of kind reuse the tag, so the digest pins it.
const PINNED: &str =
    "v1.34.3@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48";

#[derive(Clone)]
pub struct NodeImage(String);

impl NodeImage {
    pub fn kubernetes_version(&self) -> Option<Version> {
        let (_, tag) = self.without_digest().rsplit_once(':')?;
        Version::parse(tag.strip_prefix('v')?).ok()
    }

    /// Whether `other` names this image. A name without a digest matches any.
    pub fn matches(&self, other: &str) -> bool {
        let other = Self(other.to_owned());
        let digests = self.0.split_once('@').zip(other.0.split_once('@'));
        // Podman adds the registry's host, and drops the tag of a name that has a digest.
        digests.map_or_else(
            || other.without_digest().ends_with(self.without_digest()),
            |((_, ours), (_, theirs))| ours == theirs,
        )
    }

    fn without_digest(&self) -> &str {
        self.0.split_once('@').map_or(&self.0, |(name, _)| name)
    }
}

impl Default for NodeImage {
    fn default() -> Self {
        Self(format!("{REPOSITORY}:{PINNED}"))
    }
}

impl FromStr for NodeImage {
    type Err = Error;

    /// A bare version stands for kind's image of that version.
    fn from_str(text: &str) -> Result<Self> {
        if let Ok(version) = Version::parse(text.trim_start_matches('v')) {
            let is_pinned = Self::default().kubernetes_version().as_ref() == Some(&version);
            return Ok(if is_pinned {
                Self::default()
            } else {
                Self(format!("{REPOSITORY}:v{version}"))
            });
        }
        ensure!(
            text.contains([':', '/']) && !text.contains(char::is_whitespace),
            "give an image, such as {REPOSITORY}:v1.33.7, or a whole version, such as v1.33.7"
        );
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for NodeImage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(text: &str) -> NodeImage {
        text.parse().unwrap()
    }

    #[test]
    fn the_version_is_read_from_the_tag() {
        let version = |text| image(text).kubernetes_version().map(|it| it.to_string());
        for text in ["1.33.7", "v1.33.7", "example.com:5000/node:v1.33.7@sha256:00"] {
            assert_eq!(version(text).unwrap(), "1.33.7");
        }
        assert_eq!(version("example.com:5000/node"), None);
        assert_eq!(version("kindest/node:latest"), None);
        assert!("1.33".parse::<NodeImage>().is_err());
    }

    #[test]
    fn an_image_matches_however_the_engine_spells_it() {
        assert!(image("1.33.7").matches("docker.io/kindest/node:v1.33.7@sha256:00"));
        assert!(
            image("kindest/node:v1.33.7@sha256:00").matches("docker.io/kindest/node@sha256:00")
        );
        assert!(!image("kindest/node:v1.33.7@sha256:00").matches("kindest/node:v1.33.7@sha256:11"));
        assert_eq!(image("v1.34.3").to_string(), NodeImage::default().to_string());
        assert!(!image("1.33.7").matches("kindest/node:v1.34.3"));
    }
}
