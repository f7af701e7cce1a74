use serde::{Deserialize, Serialize};
use valkey_operator_contract::{Settings, digest};
use valkey_topology::Version;

use crate::{Blueprint, InvalidSpec, modules, settings};

/// What a valid spec asks of every pod.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DesiredRevision {
    /// A digest of the fields that only a new pod can change.
    ///
    /// It covers inputs and not the rendered template, so that a new operator finds old pods current.
    pub spec_digest: String,
    pub settings: Settings,
    pub settings_digest: String,
    /// The most data that a server may hold, in bytes.
    pub capacity: Option<u64>,
    /// Whether keys are dropped to stay within that.
    pub evicts: bool,
    /// The latest version that the image's tag can stand for, to the minor version.
    pub version: Option<Version>,
}

impl Blueprint {
    pub fn desired_revision(&self) -> Result<DesiredRevision, InvalidSpec> {
        let (spec, settings) = (&self.spec, settings::render(self)?);
        self.check_servers_service_account()?;
        modules::check(self)?;
        crate::pod::check_volume_mounts(self)?;
        crate::extra_services::check(self)?;
        let mut scheduling = spec.scheduling.clone().unwrap_or_default();
        (scheduling.balance_primaries, scheduling.disruption_budget) = (None, None);
        let inputs = serde_json::json!([
            self.image(),
            spec.resources.clone().unwrap_or_default(),
            spec.persistence.as_ref().map(|persistence| persistence.fix_permissions),
            scheduling,
            spec.pod.clone().unwrap_or_default(),
            spec.metrics.as_ref().map(|metrics| (&metrics.image, &metrics.resources)),
        ]);
        // These count only where they are used, so that the digest of any other spec stays as it was.
        let sentinel = spec.sentinel.as_ref().map(|_| "sentinel".to_owned());
        let modules = modules::copied(self).map(|(_, module)| modules::file(module));
        let max_memory =
            settings.get(&["maxmemory"]).and_then(settings::size).filter(|&bytes| bytes > 0);
        Ok(DesiredRevision {
            spec_digest: digest([inputs.to_string()].into_iter().chain(sentinel).chain(modules)),
            settings_digest: settings.digest(),
            capacity: max_memory.into_iter().chain(settings::memory_limit(self)?).min(),
            evicts: settings
                .get(&["maxmemory-policy"])
                .is_some_and(|policy| !policy.eq_ignore_ascii_case("noeviction")),
            version: tagged_version(self.image()),
            settings,
        })
    }
}

/// Only images that are named like the stock ones are taken to be tagged like them.
fn tagged_version(image: &str) -> Option<Version> {
    let (name, tag) = image.split('@').next()?.rsplit('/').next()?.split_once(':')?;
    let mut numbers = tag.split('-').next()?.split('.').map(str::parse);
    let (major, minor) = (numbers.next()?.ok()?, numbers.next().unwrap_or(Ok(u32::MAX)).ok()?);
    (matches!(name, "valkey" | "valkey-bundle") && major >= 7).then_some(Version(major, minor, 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_only_from_a_stock_tag() {
        let major = |image| tagged_version(image).map(|version| version.0);
        for image in
            ["valkey/valkey:8", "mirror:5000/x/valkey:8.0.1-alpine", "valkey-bundle:8.1@sha256:0"]
        {
            assert_eq!(major(image), Some(8), "{image}");
        }
        let reads_9_2 = |image| tagged_version(image).unwrap().reads(Version(9, 2, 1));
        assert!(reads_9_2("valkey:9") && reads_9_2("valkey:9.2.0") && !reads_9_2("valkey:9.1.4"));
        for image in [
            "valkey/valkey",
            "valkey:latest",
            "ours:8.0",
            "valkey:1.4",
            "mirror:8/valkey",
            "valkey@sha256:8",
        ] {
            assert_eq!(major(image), None, "{image}");
        }
    }
}
