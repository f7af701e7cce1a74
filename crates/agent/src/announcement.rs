//! What redirects and `CLUSTER SLOTS` say of this node.

use std::time::Duration;

use valkey_operator_agent_core::{Now, Values};
use valkey_operator_contract::{External, NodeConfig, port};
use valkey_topology::{NodeView, Version};

const HOSTNAME: &str = "cluster-announce-hostname";
/// Other nodes go on redirecting by name until they have their new files too. After that it
/// must go, because some clients prefer a host name to any address.
const NAME_KEPT: Duration = Duration::from_secs(30);

/// For one run of the server.
pub struct Announcement {
    pod: String,
    redirects_by_name: bool,
    /// When names were last wanted.
    named_at: Option<Duration>,
}

impl Announcement {
    pub fn new(pod: &str, config: &NodeConfig) -> Self {
        Self { pod: pod.to_owned(), redirects_by_name: config.tls.announces_names, named_at: None }
    }

    pub fn is_in_force(&self, config: &NodeConfig) -> bool {
        self.redirects_by_name == config.tls.announces_names
    }

    /// Before the start there is no view, and the server gets what every version reads.
    ///
    /// A Service's address goes in the host name too. Valkey's setting for one would hide the pod's own from the operator.
    pub fn values(&mut self, config: &NodeConfig, view: Option<&NodeView>, now: Now) -> Values {
        let (wants_names, version) =
            (config.tls.announces_names, view.map_or(Version::default(), |view| view.info.version));
        self.redirects_by_name =
            wants_names && (self.redirects_by_name || view.is_none_or(knows_all_names));
        self.named_at = wants_names.then_some(now.elapsed).or(self.named_at);
        if config.replication_mode {
            return Values::new();
        }
        let has_own_ports = |external: &External| external.tls_port != port::TLS;
        let external = config.external.get(&self.pod).filter(|external| {
            (version.announces_client_ports() || !has_own_ports(external))
                && external.announced_from.is_none_or(|time| time <= now.unix_seconds())
        });
        let hostname = match external {
            _ if self.named_at.is_none_or(|time| now.elapsed > time + NAME_KEPT) => String::new(),
            Some(external) => external.host.clone(),
            None => format!("{}.{}", self.pod, config.peer_domain),
        };
        let kind = if self.redirects_by_name { "hostname" } else { "ip" };
        let mut values = Values::from([
            ("cluster-preferred-endpoint-type", kind.to_owned()),
            (HOSTNAME, hostname),
        ]);
        if version.announces_client_ports() {
            let ports = external.filter(|external| has_own_ports(external));
            let (plaintext, tls) = ports.map_or((None, 0), |ports| (ports.port, ports.tls_port));
            values.insert("cluster-announce-client-port", plaintext.unwrap_or(0).to_string());
            values.insert("cluster-announce-client-tls-port", tls.to_string());
        }
        values
    }
}

/// Until then, a redirect by name would lead to `?`.
fn knows_all_names(view: &NodeView) -> bool {
    view.info.standalone
        || view.nodes.peers().all(|peer| peer.address.hostname.is_some() || peer.is_failing())
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn a_name_stands_in_before_a_service_is_known_and_for_a_while_after_it_has_gone() {
        let service = External {
            host: "10.96.0.7".into(),
            port: None,
            tls_port: port::TLS,
            announced_from: Some(10),
        };
        let by_pod_ip = NodeConfig { peer_domain: "nodes".into(), ..NodeConfig::default() };
        let mut by_service =
            NodeConfig { external: [("db-0-0".into(), service)].into(), ..by_pod_ip.clone() };
        by_service.tls.announces_names = true;
        let mut announcement = Announcement::new("db-0-0", &by_pod_ip);
        let steps = [
            (&by_pod_ip, 0),
            (&by_service, 9),
            (&by_service, 10),
            (&by_pod_ip, 11),
            (&by_pod_ip, 41),
        ];
        let names = steps.map(|(config, seconds)| {
            let elapsed = Duration::from_secs(seconds);
            announcement.values(config, None, Now { elapsed, wall: UNIX_EPOCH + elapsed })[HOSTNAME]
                .clone()
        });
        assert_eq!(names, ["", "db-0-0.nodes", "10.96.0.7", "db-0-0.nodes", ""]);
    }
}
