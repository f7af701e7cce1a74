use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::Serialize;
use valkey_operator_api::{Auth, GROUP, Mode, Retention, ValkeyCluster, ValkeyClusterSpec, label};
use valkey_operator_contract::{External, MemberId, digest, user};
use valkey_topology::Endpoint;

pub const DEFAULT_IMAGE: &str = "valkey/valkey:9.1.0";

/// The field manager, and the value of the `managed-by` label.
pub const MANAGER: &str = "valkey-operator";

/// What the builders need besides the resource.
#[derive(Clone, Debug, Serialize)]
pub struct Site {
    pub cluster_domain: String,
    pub agent_image: String,
    pub default_image: String,
    pub operator_namespace: String,
}

/// Everything that a cluster's objects are made from, and their names.
#[derive(Clone, Debug, Serialize)]
pub struct Blueprint {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub spec: ValkeyClusterSpec,
    pub site: Site,
    /// The addresses that the external Services have got, by pod name or, with cluster mode off, under the resource's.
    pub external: BTreeMap<String, External>,
}

/// A fault in the spec that the schema cannot catch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct InvalidSpec {
    pub field: String,
    pub problem: String,
}

impl fmt::Display for InvalidSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.field, self.problem)
    }
}

impl std::error::Error for InvalidSpec {}

pub fn connection_secret_name(cluster: &str, user: &str) -> String {
    match user {
        user::DEFAULT => cluster.to_owned(),
        _ => format!("{cluster}.user.{}", user.replace('_', ".")),
    }
}

impl Blueprint {
    pub fn new(cluster: &ValkeyCluster, site: Site) -> Self {
        let meta = &cluster.metadata;
        Self {
            name: meta.name.clone().unwrap_or_default(),
            namespace: meta.namespace.clone().unwrap_or_default(),
            uid: meta.uid.clone().unwrap_or_default(),
            spec: cluster.spec.clone(),
            site,
            external: BTreeMap::new(),
        }
    }

    pub fn image(&self) -> &str {
        self.spec.image.as_deref().unwrap_or(&self.site.default_image)
    }

    pub fn agent_image(&self) -> &str {
        self.spec
            .pod
            .as_ref()
            .and_then(|pod| pod.agent_image.as_deref())
            .unwrap_or(&self.site.agent_image)
    }

    pub fn auth(&self) -> Auth {
        self.spec.auth.clone().unwrap_or_default()
    }

    pub fn requires_tls(&self) -> bool {
        self.spec.tls.as_ref().is_some_and(|tls| tls.required)
    }

    pub fn tls_service_port(&self) -> u16 {
        self.spec
            .tls
            .as_ref()
            .and_then(|tls| tls.service_port)
            .unwrap_or(valkey_operator_contract::port::TLS)
    }

    pub(crate) fn pinned_name(&self) -> Option<String> {
        self.spec.tls.as_ref()?.server_name.clone()
    }

    /// Whether redirects name hosts, and not pods' addresses.
    pub(crate) fn announces_names(&self) -> bool {
        (self.spec.tls.is_some() && self.pinned_name().is_none())
            || self.spec.external_access.is_some()
    }

    pub fn retention(&self) -> Retention {
        self.spec
            .persistence
            .as_ref()
            .and_then(|persistence| persistence.retention)
            .unwrap_or_default()
    }

    /// Whether cluster mode is off.
    pub fn is_standalone(&self) -> bool {
        self.spec.mode == Mode::Replication
    }

    /// The outside primary to follow.
    pub fn source(&self) -> Option<Endpoint> {
        self.spec
            .follow
            .as_ref()
            .map(|follow| Endpoint { host: follow.host.clone(), port: follow.port })
    }

    pub fn members_per_shard(&self) -> u8 {
        self.spec.replicas.saturating_add(1)
    }

    /// Names the shard's StatefulSet and its disruption budget.
    pub fn shard_name(&self, shard: u16) -> String {
        format!("{}-{shard}", self.name)
    }

    pub fn pod_name(&self, member: MemberId) -> String {
        member.pod_name(&self.name)
    }

    pub fn claim_name(&self, member: MemberId) -> String {
        format!("{}-{}", crate::pod::DATA_VOLUME, self.pod_name(member))
    }

    pub fn headless_service_name(&self) -> String {
        format!("{}-nodes", self.name)
    }

    pub fn read_service_name(&self) -> String {
        format!("{}-read", self.name)
    }

    pub fn external_service_name(&self, member: Option<MemberId>) -> String {
        format!("{}-ext", self.external_key(member))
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
        format!("{}.{}", self.server_name(), self.site.cluster_domain)
    }

    pub fn read_host(&self) -> Option<String> {
        self.is_standalone().then(|| {
            format!(
                "{}.{}.svc.{}",
                self.read_service_name(),
                self.namespace,
                self.site.cluster_domain
            )
        })
    }

    /// The name that the operator and the agents verify. It holds whatever the cluster's domain is.
    pub fn server_name(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    pub fn peer_domain(&self) -> String {
        format!(
            "{}.{}.svc.{}",
            self.headless_service_name(),
            self.namespace,
            self.site.cluster_domain
        )
    }

    pub fn certificate_names(&self) -> Vec<String> {
        let spellings = |service: String| {
            let in_namespace = format!("{service}.{}", self.namespace);
            [
                format!("{in_namespace}.svc.{}", self.site.cluster_domain),
                format!("{in_namespace}.svc"),
                in_namespace,
                service,
            ]
        };
        let services = [self.name.clone()]
            .into_iter()
            .chain(self.is_standalone().then(|| self.read_service_name()));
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
        let shards = (0..self.spec.shards).filter(|_| !self.is_standalone());
        let members = shards.flat_map(|shard| {
            (0..=self.members_per_shard()).map(move |ordinal| MemberId { shard, ordinal })
        });
        let pods =
            members.map(|member| format!("{}.{}", self.pod_name(member), self.peer_domain()));
        [self.host()].into_iter().chain(self.read_host()).chain(pods).collect()
    }

    /// Selects the pods of one shard, or of all. Selectors are immutable, so this never changes.
    pub(crate) fn selector(&self, shard: Option<u16>) -> BTreeMap<String, String> {
        let shard = shard.map(|shard| (label::SHARD.to_owned(), shard.to_string()));
        [(label::CLUSTER.to_owned(), self.name.clone())].into_iter().chain(shard).collect()
    }

    pub(crate) fn labels(&self, shard: Option<u16>) -> BTreeMap<String, String> {
        let common = [
            (label::NAME, "valkey"),
            (label::INSTANCE, self.name.as_str()),
            (label::MANAGED_BY, MANAGER),
        ];
        common
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .chain(self.selector(shard))
            .collect()
    }

    pub fn owner(&self) -> OwnerReference {
        OwnerReference {
            api_version: format!("{GROUP}/v1alpha1"),
            kind: "ValkeyCluster".to_owned(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        }
    }

    /// A live object may have more than was asked for, so only a digest shows that something was taken out.
    pub(crate) fn versioned_metadata(&self, name: String, content: &impl Serialize) -> ObjectMeta {
        let revision = (
            crate::annotation::REVISION.to_owned(),
            digest([serde_json::json!(content).to_string()]),
        );
        ObjectMeta { annotations: Some([revision].into()), ..self.metadata(name, None) }
    }

    pub(crate) fn metadata(&self, name: String, shard: Option<u16>) -> ObjectMeta {
        ObjectMeta {
            name: Some(name),
            namespace: Some(self.namespace.clone()),
            labels: Some(self.labels(shard)),
            owner_references: Some(vec![self.owner()]),
            ..ObjectMeta::default()
        }
    }
}
