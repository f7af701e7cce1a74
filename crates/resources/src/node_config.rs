//! What the agents are told.

use std::collections::BTreeMap;

use valkey_operator_api::Announce;
use valkey_operator_contract::{External, FORMAT, NodeConfig, Sentinel, Tls, port};

use crate::keyring::Keyring;
use crate::{Blueprint, PodService, acl};

/// What the agents are told that the spec alone does not say.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Those that are leaving too.
    pub shards: u16,
    /// [`NodeConfig::single_pod`].
    pub single_pod: bool,
    /// [`NodeConfig::members`].
    pub members: u8,
}

impl Extent {
    /// Without spares.
    pub fn pods(self) -> usize {
        usize::from(self.shards) * usize::from(self.members)
    }
}

/// Without its revision.
pub fn node_config(blueprint: &Blueprint, keyring: &Keyring, extent: Extent) -> NodeConfig {
    let spec = &blueprint.spec;

    NodeConfig {
        format: FORMAT,
        revision: String::new(),
        cluster: blueprint.name.clone(),
        server_name: blueprint.server_name(),
        peer_domain: blueprint.peer_domain(),
        members: extent.members,
        persistent: spec.persistence.is_some(),
        replication_mode: blueprint.is_replication_mode(),
        single_pod: extent.single_pod,

        unfenced: spec.fence == Some(false),
        stall_timeout_seconds: spec.stall_timeout_seconds,
        source: keyring
            .source
            .clone()
            .filter(|_| keyring.copy.is_none() && !blueprint.needs_copier()),
        replication_login: acl::replication_login(keyring),
        unverified_users: acl::unverified(blueprint, keyring),
        limited_default_user: acl::limited_default_user(blueprint, keyring),
        tls: Tls {
            announces_names: !blueprint.is_replication_mode()
                && blueprint.announce() != Some(Announce::PodIp),
            shows_certificate: spec.tls.is_some(),
            closes_plaintext: blueprint.requires_tls(),
            identity: keyring
                .serving
                .current
                .clone()
                .map(|supplied| (supplied.identity.certificate, supplied.identity.key)),
            server_ca: keyring.supplied_ca(),
            pins: keyring.pins(),
            client_ca: keyring.client_ca.clone(),
        },
        external: announced_services(blueprint, keyring),
        max_memory: blueprint.max_memory.clone(),
        zones: blueprint.zones.clone(),
        sentinel: spec.sentinel.as_ref().map(|sentinel| Sentinel {
            group: sentinel.group.clone(),
            host: blueprint.host(),
            read_host: blueprint.read_host().unwrap_or_default(),
            tls_service_port: blueprint.tls_service_port(),
            has_fixed_server_name: blueprint.pinned_name().is_some(),
        }),
    }
}

fn announced_services(blueprint: &Blueprint, keyring: &Keyring) -> BTreeMap<String, External> {
    if blueprint.announce() != Some(Announce::ServiceIp) {
        let mut outside = blueprint.external.clone();
        outside.retain(|_, external| keyring.may_announce(blueprint, &external.host));
        return outside;
    }
    let inside = |(pod, service): (&String, &PodService)| {
        let (host, announced_from) = (blueprint.pod_service_host(pod)?, service.announced_from);
        Some((
            pod.clone(),
            External { host, port: Some(port::CLIENT), tls_port: port::TLS, announced_from },
        ))
    };
    blueprint.pod_services.iter().filter_map(inside).collect()
}
