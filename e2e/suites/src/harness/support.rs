//! What a case needs that not every Kubernetes has.

use std::fmt;

use anyhow::{Result, ensure};

use super::World;

/// Ends a case that cannot go on here. The runner prints why, and counts it as no pass.
#[derive(Debug)]
pub struct Unsupported(String);

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Unsupported {}

impl World<'_> {
    pub fn needs_kubernetes_1(&self, minor: u32, feature: &str) -> Result<()> {
        let version = self.site.call(self.site.client.apiserver_version())?;
        // Vendors give such as `30+`.
        let present: u32 = version.minor.trim_end_matches('+').parse()?;
        let why = format!("{feature} needs Kubernetes 1.{minor}, and this is 1.{present}");
        ensure!(present >= minor, Unsupported(why));
        Ok(())
    }

    pub fn needs_ipv4(&self, feature: &str) -> Result<()> {
        ensure!(!self.site.is_ipv6, Unsupported(format!("{feature} needs IPv4")));
        Ok(())
    }
}
