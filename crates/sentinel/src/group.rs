//! A primary and its replicas, and the addresses that a client is given for them.

use std::net::IpAddr;
use std::sync::Arc;

use valkey_operator_contract::{NodeConfig, Roles, Sentinel, port};
use valkey_topology::Endpoint;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    pub config: Arc<Sentinel>,
    /// How many pods there are to be. Each of them answers as a Sentinel.
    pub members: u8,
    pub roles: Roles,
}

/// An address always has the port of the client's own kind of connection.
#[derive(Clone, Debug)]
pub(crate) struct Addresses {
    pub primary: Endpoint,
    pub replicas: Vec<Endpoint>,
}

impl Group {
    pub fn new(node: &NodeConfig, roles: Roles) -> Option<Self> {
        Some(Self { config: node.sentinel.clone()?.into(), members: node.members, roles })
    }

    /// The Services stand in for the pods while the primary is in doubt, and where a certificate must have the name.
    pub(crate) fn addresses(&self, is_tls: bool) -> Addresses {
        let config = &self.config;
        let (pod_port, service_port) = if is_tls {
            (port::TLS, config.tls_service_port)
        } else {
            (port::CLIENT, port::CLIENT)
        };
        let of_pod = |ip: &IpAddr| Endpoint { host: ip.to_string(), port: pod_port };
        let of_service = |host: &String| Endpoint { host: host.clone(), port: service_port };
        match self.roles.primary.filter(|_| !is_tls || config.has_fixed_server_name) {
            Some(primary) => Addresses {
                primary: of_pod(&primary),
                replicas: self.roles.replicas.iter().map(of_pod).collect(),
            },
            None => Addresses {
                primary: of_service(&config.host),
                replicas: Vec::from_iter((self.members > 1).then(|| of_service(&config.read_host))),
            },
        }
    }
}
