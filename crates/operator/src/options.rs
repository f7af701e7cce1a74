use clap::{Parser, ValueEnum};
use valkey_operator_resources::{DEFAULT_IMAGE, OperatorConfig, install};

/// A Kubernetes operator for Valkey.
#[derive(Debug, Parser)]
#[command(name = install::NAME, version)]
pub struct Options {
    /// The namespaces to watch, separated by commas [default: all]
    #[arg(long, env = "WATCH_NAMESPACES", value_delimiter = ',')]
    namespaces: Vec<String>,

    /// The cluster's DNS domain [default: from /etc/resolv.conf, else cluster.local]
    #[arg(long, env = "CLUSTER_DOMAIN")]
    cluster_domain: Option<String>,

    /// The image that new Valkey pods copy the agent from
    #[arg(long, env = "AGENT_IMAGE", default_value = install::IMAGE)]
    agent_image: String,

    /// The server image of new clusters that name none
    #[arg(long, env = "DEFAULT_VALKEY_IMAGE", default_value = DEFAULT_IMAGE)]
    default_image: String,

    /// This replica's name in the leader election
    #[arg(long, env = "POD_NAME")]
    pub identity: String,

    /// The operator's own namespace, which has the leader election's Lease
    #[arg(long, env = "POD_NAMESPACE", default_value = install::NAMESPACE)]
    pub lease_namespace: String,

    /// The port of /livez and /readyz
    #[arg(long, env = "HEALTH_PORT", default_value_t = install::HEALTH_PORT)]
    pub health_port: u16,

    /// The port of /metrics, or 0 for none
    #[arg(long, env = "METRICS_PORT", default_value_t = install::METRICS_PORT)]
    pub metrics_port: u16,
    /// Translate other operators' resources, and do nothing else
    #[arg(long)]
    pub compat: bool,
    /// What to log, such as `info,valkey_operator=debug`
    #[arg(long, env = "LOG_FILTER", default_value = "info,kube_runtime::controller=warn,fred=off")]
    pub log_filter: String,

    /// How to log
    #[arg(long, env = "LOG_FORMAT", default_value = "json")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

impl Options {
    pub fn program(&self) -> &'static install::Program {
        if self.compat { &install::COMPAT } else { &install::OPERATOR }
    }

    /// Each namespace to watch, or one `None` for all of them.
    pub fn scopes(&self) -> Vec<Option<String>> {
        let named: std::collections::BTreeSet<_> = self
            .namespaces
            .iter()
            .map(|name| name.trim())
            .filter(|name| !name.is_empty())
            .collect();
        if named.is_empty() {
            vec![None]
        } else {
            named.into_iter().map(|name| Some(name.to_owned())).collect()
        }
    }

    pub fn operator(&self) -> OperatorConfig {
        let found = || domain_in(&std::fs::read_to_string("/etc/resolv.conf").ok()?);
        let domain = self
            .cluster_domain
            .clone()
            .or_else(found)
            .unwrap_or_else(|| "cluster.local".to_owned());
        OperatorConfig {
            cluster_domain: domain.trim_matches('.').to_owned(),
            agent_image: self.agent_image.clone(),
            default_image: self.default_image.clone(),
            operator_namespace: self.lease_namespace.clone(),
        }
    }
}

/// The kubelet writes `search <namespace>.svc.<domain> svc.<domain> <domain>`, so no DNS is needed.
fn domain_in(resolv_conf: &str) -> Option<String> {
    let search = resolv_conf.lines().find_map(|line| line.strip_prefix("search"))?;
    // From the second entry on, because a namespace may itself be called `svc`.
    search
        .split_whitespace()
        .skip(1)
        .find_map(|entry| entry.strip_prefix("svc."))
        .map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_domain_comes_from_the_search_path() {
        let conf = "nameserver 10.96.0.10\nsearch svc.svc.corp.test svc.corp.test corp.test ec2.internal\n";
        assert_eq!(domain_in(conf).as_deref(), Some("corp.test"));
        assert_eq!(domain_in("search example.com\n"), None);
    }

    #[test]
    fn namespace_lists_may_be_untidy() {
        let scopes =
            |list| Options::parse_from(["operator", "--identity=a", "--namespaces", list]).scopes();
        assert_eq!(scopes("b, a,,b"), [Some("a".to_owned()), Some("b".to_owned())]);
        assert_eq!(scopes(""), [None]);
    }
}
