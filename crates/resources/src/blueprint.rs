use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use valkey_operator_api::{
    Announce, Auth, ExternalAccess, Mode, Retention, SecretKeyRef, ValkeyCluster, ValkeyClusterSpec,
};
use valkey_operator_contract::{External, source_name, user};
use valkey_topology::Endpoint;

use crate::Sizing;

#[doc(hidden)]
pub const DEFAULT_IMAGE: &str = "docker.io/valkey/valkey:9.1.0";
/// Clusters keep the default of their creation, and CRI-O refuses this one for its lack of a registry.
const UNQUALIFIED_DEFAULT_IMAGE: &str = "valkey/valkey:9.1.0";

/// What the builders need besides the resource.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OperatorConfig {
    pub cluster_domain: String,
    pub agent_image: String,
    pub default_image: String,
    pub operator_namespace: String,
}

/// Everything that a cluster's objects are made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blueprint {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub spec: ValkeyClusterSpec,
    pub operator: OperatorConfig,
    /// The addresses that the external Services have got, by pod name or, in Replication mode, under the resource's.
    pub external: BTreeMap<String, External>,
    /// By pod name.
    #[serde(default)]
    pub pod_services: BTreeMap<String, PodService>,
    /// By pod name: the zone of its node.
    #[serde(default)]
    pub zones: BTreeMap<String, String>,
    /// By pod name: the `maxmemory` of a pod whose memory limit is not the spec's.
    pub max_memory: BTreeMap<String, u64>,
    /// By name: the UIDs of PVCs that outlive the resource, and that its Secrets are to last as long as.
    pub retained_pvcs: BTreeMap<String, String>,
    /// The resources, such as `cpu`, that a LimitRange of the namespace has a default request for.
    pub namespace_requests: BTreeSet<String>,
    /// That of a Job or an exporter whose resources the spec does not give.
    #[serde(default)]
    #[doc(hidden)]
    pub sizing: Sizing,
    /// Whether the namespace refuses our user, and assigns one of its own.
    #[serde(default)]
    pub namespace_assigns_user: bool,
    /// [`Keyring::has_copier`](crate::keyring::Keyring::has_copier).
    #[serde(default)]
    pub has_copier: bool,
    /// [`Extent::pods`](crate::secrets::Extent::pods), which is above the spec's until a cluster has shrunk.
    #[serde(default)]
    pub observed_pods: usize,
}

/// The Service that gives a pod a lasting address.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PodService {
    pub ip: IpAddr,
    /// [`External::announced_from`].
    pub announced_from: Option<i64>,
}

/// A fault in the spec that the schema cannot catch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

impl Blueprint {
    pub fn new(cluster: &ValkeyCluster, operator: OperatorConfig) -> Self {
        let meta = &cluster.metadata;
        Self {
            name: meta.name.clone().unwrap_or_default(),
            namespace: meta.namespace.clone().unwrap_or_default(),
            uid: meta.uid.clone().unwrap_or_default(),
            spec: cluster.spec.clone(),
            operator,
            external: BTreeMap::new(),
            pod_services: BTreeMap::new(),
            zones: BTreeMap::new(),
            max_memory: BTreeMap::new(),
            retained_pvcs: BTreeMap::new(),
            namespace_requests: BTreeSet::new(),
            sizing: Sizing::default(),
            namespace_assigns_user: false,
            has_copier: false,
            observed_pods: 0,
        }
    }

    /// Each user, and the Secret that its password is from.
    pub fn password_secrets(&self) -> BTreeMap<String, Option<SecretKeyRef>> {
        let declared =
            self.spec.users.iter().map(|user| (user.name.clone(), user.password_secret.clone()));
        declared.chain([(user::DEFAULT.to_owned(), self.auth().password_secret)]).collect()
    }

    pub fn image(&self) -> &str {
        self.spec.image.as_deref().unwrap_or(&self.operator.default_image)
    }

    /// [`image`](Self::image), as a container names it.
    pub(crate) fn container_image(&self) -> String {
        match self.image() {
            image @ UNQUALIFIED_DEFAULT_IMAGE if self.spec.image.is_none() => {
                format!("docker.io/{image}")
            }
            image => image.to_owned(),
        }
    }

    pub fn agent_image(&self) -> &str {
        self.spec
            .pod
            .as_ref()
            .and_then(|pod| pod.agent_image.as_deref())
            .unwrap_or(&self.operator.agent_image)
    }

    pub fn auth(&self) -> Auth {
        self.spec.auth.clone().unwrap_or_default()
    }

    /// What the spec asks for, unless that would open the data to anyone without saying so.
    pub fn external_access(&self) -> Option<&ExternalAccess> {
        let needs_certificate =
            self.spec.tls.as_ref().is_some_and(|tls| tls.client_ca_secret_name.is_some());
        let is_open = self.auth().anonymous && !needs_certificate;
        self.spec.external_access.as_ref().filter(|wanted| !is_open || wanted.allow_anonymous)
    }

    /// Whether outside clients can connect without TLS.
    pub fn publishes_plaintext(&self) -> bool {
        self.external_access().is_some_and(|wanted| {
            self.spec.tls.as_ref().is_none_or(|tls| wanted.allow_plaintext && !tls.required)
        })
    }

    /// Whoever may create a resource must not gain the operator's rights by it. An installer may add to its name.
    pub(crate) fn check_service_account(
        &self,
        field: &str,
        name: Option<&String>,
    ) -> Result<(), InvalidSpec> {
        let is_operators = self.namespace == self.operator.operator_namespace
            && name.is_some_and(|name| name.contains(crate::install::NAME));
        let problem = "is the operator's own, which no other pod may use";
        match is_operators {
            true => Err(InvalidSpec { field: field.into(), problem: problem.into() }),
            false => Ok(()),
        }
    }

    pub(crate) fn check_servers_service_account(&self) -> Result<(), InvalidSpec> {
        let account = self.spec.pod.as_ref().and_then(|pod| pod.service_account_name.as_ref());
        self.check_service_account("spec.pod.serviceAccountName", account)
    }

    pub(crate) fn requires_tls(&self) -> bool {
        self.spec.tls.as_ref().is_some_and(|tls| tls.required)
    }

    pub(crate) fn tls_service_port(&self) -> u16 {
        self.spec
            .tls
            .as_ref()
            .and_then(|tls| tls.service_port)
            .unwrap_or(valkey_operator_contract::port::TLS)
    }

    pub(crate) fn pinned_name(&self) -> Option<String> {
        self.spec.tls.as_ref()?.server_name.clone()
    }

    /// What nodes tell their clients. It is absent in Replication mode, and where they give outside addresses.
    pub fn announce(&self) -> Option<Announce> {
        let verifies_each_node = self.spec.tls.is_some() && self.pinned_name().is_none();
        let default = if verifies_each_node { Announce::Hostname } else { Announce::ServiceIp };
        (!self.is_replication_mode() && self.external_access().is_none())
            .then(|| self.spec.announce.unwrap_or(default))
    }

    /// What the pod gives as its host name once it announces its Service.
    #[doc(hidden)]
    pub fn pod_service_host(&self, pod: &str) -> Option<String> {
        // Valkey takes no IPv6 address for a host name. The Service's name never changes its meaning either.
        Some(match self.pod_services.get(pod)?.ip {
            IpAddr::V4(ip) => ip.to_string(),
            IpAddr::V6(_) => self.host_of(&crate::names::pod_service_name(pod)),
        })
    }

    pub fn retention(&self) -> Retention {
        self.spec
            .persistence
            .as_ref()
            .and_then(|persistence| persistence.retention)
            .unwrap_or_default()
    }

    /// Whether cluster mode is off.
    pub fn is_replication_mode(&self) -> bool {
        self.spec.mode == Mode::Replication
    }

    /// The outside primary that the primary is to be a replica of.
    pub fn source(&self) -> Option<Endpoint> {
        self.source_endpoint().filter(|_| !self.needs_copier())
    }

    /// Whether replication cannot do what `spec.follow` asks for, as far as is known.
    pub fn needs_copier(&self) -> bool {
        let is_behind_sentinel = self.spec.follow.as_ref().is_some_and(|it| it.sentinel.is_some());
        self.has_copier || is_behind_sentinel || !self.is_replication_mode()
    }

    /// What `spec.follow` names, whoever does the copying.
    pub fn source_endpoint(&self) -> Option<Endpoint> {
        let follow = self.spec.follow.as_ref()?;
        Some(Endpoint { host: follow.host.clone(), port: follow.port })
    }

    pub fn source_name(&self) -> Option<String> {
        let group = self.spec.follow.as_ref()?.sentinel.as_ref().map(|it| it.group.as_str());
        Some(source_name(&self.source_endpoint()?, group))
    }

    /// For a StatefulSet that has yet to get its PVCs.
    #[must_use]
    pub fn without_persistence(&self) -> Self {
        let mut interim = self.clone();
        interim.spec.persistence = None;
        interim
    }

    pub fn members_per_shard(&self) -> u8 {
        self.spec.replicas.saturating_add(1)
    }
}
