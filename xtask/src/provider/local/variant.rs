//! What is chosen when a cluster is made, and stays for as long as it lives.

use std::{fmt, fs};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::network::Network;
use super::state::State;
use crate::provider::{NodeImage, Shape};

const RECORD: &str = "variant.json";

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub kubernetes: String,
    pub network: Network,
}

impl Variant {
    /// What `shape` asks for. The rest is as in the cluster that is `present`, or else the default.
    pub fn choose(shape: &Shape, present: Option<Self>) -> Result<Self> {
        let usual = match present {
            Some(present) => present,
            None => Self { kubernetes: version(&NodeImage::default())?, network: Network::Ipv4 },
        };
        Ok(Self {
            kubernetes: shape.node_image.as_ref().map_or(Ok(usual.kubernetes), version)?,
            network: if shape.ipv6 { Network::Ipv6 } else { usual.network },
        })
    }

    pub fn recorded(state: &State) -> Option<Self> {
        serde_json::from_slice(&fs::read(state.path(RECORD)).ok()?).ok()
    }

    pub fn record(&self, state: &State) -> Result<()> {
        state.write(RECORD, serde_json::to_vec(self)?).map(drop)
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Kubernetes {} on {}", self.kubernetes, self.network)
    }
}

fn version(image: &NodeImage) -> Result<String> {
    let version = image.kubernetes_version().with_context(|| {
        format!(
            "The local provider takes only the version from --node-image, and {image} has none. \
             Give one, such as --kubernetes 1.30.3."
        )
    })?;
    Ok(version.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_keeps_whatever_is_not_asked_for() {
        let choose = |version: Option<&str>, ipv6, present| {
            let node_image = version.map(|version| version.parse().unwrap());
            Variant::choose(&Shape { nodes: None, node_image, ipv6 }, present).unwrap()
        };
        assert_eq!(choose(None, false, None).to_string(), "Kubernetes 1.34.3 on IPv4");
        let present = || Some(choose(Some("1.30.3"), true, None));
        assert_eq!(choose(None, false, present()).to_string(), "Kubernetes 1.30.3 on IPv6");
        assert_eq!(
            choose(Some("v1.32.3"), false, present()).to_string(),
            "Kubernetes 1.32.3 on IPv6"
        );
    }
}
