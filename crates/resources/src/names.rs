//! The names of a cluster's objects and hosts.

use std::collections::BTreeSet;

use valkey_operator_contract::{MemberId, server_name, user};

use crate::Blueprint;

pub fn connection_secret_name(cluster: &str, user: &str) -> String {
    match user {
        user::DEFAULT => cluster.to_owned(),
        _ => format!("{cluster}.user.{}", user.replace('_', ".")),
    }
}

pub(crate) fn pod_service_name(pod: &str) -> String {
    format!("{pod}-ip")
}

impl Blueprint {
    /// Names the shard's StatefulSet and its disruption budget.
    pub fn shard_name(&self, shard: u16) -> String {
        format!("{}-{shard}", self.name)
    }

    pub fn pod_name(&self, member: MemberId) -> String {
        member.pod_name(&self.name)
    }

    pub fn pvc_name(&self, member: MemberId) -> String {
        format!("{}-{}", crate::pod::DATA_VOLUME, self.pod_name(member))
    }

    pub fn headless_service_name(&self) -> String {
        format!("{}-nodes", self.name)
    }

    pub fn read_service_name(&self) -> String {
        format!("{}-read", self.name)
    }

    pub fn sentinel_service_name(&self) -> String {
        format!("{}-sentinel", self.name)
    }

    pub fn pod_service_name(&self, member: MemberId) -> String {
        pod_service_name(&self.pod_name(member))
    }

    pub fn external_service_name(&self, member: Option<MemberId>) -> String {
        format!("{}-ext", self.external_key(member))
    }

    /// Whether one of the cluster's own Services has this name, or would after a change of the spec.
    #[doc(hidden)]
    pub fn reserves_service_name(&self, name: &str) -> bool {
        let Some(rest) = name.strip_prefix(&self.name) else { return false };
        match rest.split('-').collect::<Vec<_>>()[..] {
            [""] | ["", "nodes" | "read" | "sentinel" | "ext"] => true,
            ["", shard, ordinal, "ip" | "ext"] => {
                [shard, ordinal].iter().all(|number| number.parse::<u16>().is_ok())
            }
            _ => false,
        }
    }

    /// Its place in [`external`](Self::external).
    pub fn external_key(&self, member: Option<MemberId>) -> String {
        member.map_or_else(|| self.name.clone(), |member| self.pod_name(member))
    }

    pub fn connection_secret_name(&self, user: &str) -> String {
        connection_secret_name(&self.name, user)
    }

    /// The Secret with the certificate to serve, unless that is from the cluster's own CA.
    pub fn certificate_secret_name(&self) -> Option<String> {
        let tls = self.spec.tls.as_ref()?;
        tls.secret_name
            .clone()
            .or_else(|| tls.issuer_ref.as_ref().map(|_| format!("{}.tls", self.name)))
    }

    /// The dot keeps it apart from the connection Secret of any other cluster.
    pub fn authority_secret_name(&self) -> String {
        format!("{}.authority", self.name)
    }

    pub fn node_secret_name(&self) -> String {
        format!("{}.nodes", self.name)
    }

    pub fn host(&self) -> String {
        self.host_of(&self.name)
    }

    pub(crate) fn host_of(&self, service: &str) -> String {
        format!("{service}.{}.svc.{}", self.namespace, self.operator.cluster_domain)
    }

    pub(crate) fn read_host(&self) -> Option<String> {
        self.is_replication_mode().then(|| self.host_of(&self.read_service_name()))
    }

    pub(crate) fn sentinel_host(&self) -> Option<String> {
        self.spec.sentinel.as_ref().map(|_| self.host_of(&self.sentinel_service_name()))
    }

    /// The name that the operator and the agents verify. It holds whatever the cluster's domain is.
    pub fn server_name(&self) -> String {
        server_name(&self.name, &self.namespace)
    }

    pub fn peer_domain(&self) -> String {
        self.host_of(&self.headless_service_name())
    }

    pub fn certificate_names(&self) -> Vec<String> {
        let spellings = |service: String| {
            let in_namespace = format!("{service}.{}", self.namespace);
            [
                format!("{in_namespace}.svc.{}", self.operator.cluster_domain),
                format!("{in_namespace}.svc"),
                in_namespace,
                service,
            ]
        };
        let services = [self.name.clone()]
            .into_iter()
            .chain(self.is_replication_mode().then(|| self.read_service_name()))
            .chain(self.spec.sentinel.as_ref().map(|_| self.sentinel_service_name()))
            .chain(self.spec.extra_services.iter().map(|extra| extra.name.clone()));
        let external: BTreeSet<_> =
            self.external.values().map(|external| external.host.clone()).collect();
        let mut names: Vec<_> = services
            .flat_map(spellings)
            .chain([format!("*.{}", self.peer_domain())])
            .chain(external)
            .collect();
        names.extend(self.pinned_name().filter(|pinned| !names.contains(pinned)));
        names
    }

    /// The inside names that clients are given, by the connection Secret or in a redirect. A spare can be primary too.
    pub fn announced_names(&self) -> Vec<String> {
        if let Some(name) = self.pinned_name() {
            return vec![name];
        }
        let shards = (0..self.spec.shards).filter(|_| !self.is_replication_mode());
        let members = shards.flat_map(|shard| {
            (0..=self.members_per_shard()).map(move |ordinal| MemberId { shard, ordinal })
        });
        let pods =
            members.map(|member| format!("{}.{}", self.pod_name(member), self.peer_domain()));
        [self.host()]
            .into_iter()
            .chain(self.read_host())
            .chain(self.sentinel_host())
            .chain(pods)
            .collect()
    }
}
