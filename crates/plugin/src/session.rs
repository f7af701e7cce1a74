use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource};
use valkey_operator::inspect::Inspector;
use valkey_operator_api::{ShardStatus, ValkeyCluster, condition};

use crate::tunnel;

#[derive(Args)]
pub struct Connection {
    /// The namespace to use [default: that of the context]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true)]
    kubeconfig: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Session {
    pub client: Client,
    pub namespace: String,
}

impl Session {
    pub async fn open(connection: &Connection) -> Result<Self> {
        let options = KubeConfigOptions {
            context: connection.context.clone(),
            ..KubeConfigOptions::default()
        };
        let mut config = match &connection.kubeconfig {
            Some(path) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            None if connection.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        };
        config.connect_timeout = Some(Duration::from_secs(10));
        Ok(Self {
            namespace: connection.namespace.clone().unwrap_or(config.default_namespace.clone()),
            client: config.try_into()?,
        })
    }

    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub fn within(&self, namespace: String) -> Self {
        Self { client: self.client.clone(), namespace }
    }

    pub async fn cluster(&self, name: &str) -> Result<ValkeyCluster> {
        self.api()
            .get_opt(name)
            .await?
            .with_context(|| format!("namespace {} has no ValkeyCluster {name}", self.namespace))
    }

    /// The one with this name, or all of the namespace.
    pub async fn clusters(&self, name: Option<&str>) -> Result<Vec<ValkeyCluster>> {
        match name {
            Some(name) => Ok(vec![self.cluster(name).await?]),
            None => Ok(self.api().list(&Default::default()).await?.items),
        }
    }

    pub fn inspector(&self) -> Inspector {
        Inspector::new(self.client.clone(), tunnel::to_pods(self.api()))
    }
}

pub fn condition<'a>(cluster: &'a ValkeyCluster, kind: &str) -> Option<&'a Condition> {
    cluster.status.as_ref()?.conditions.iter().find(|found| found.type_ == kind)
}

pub fn shards(cluster: &ValkeyCluster) -> &[ShardStatus] {
    cluster.status.as_ref().map_or(&[], |status| &status.shards)
}

pub fn outdated_agents(cluster: &ValkeyCluster) -> u16 {
    cluster.status.as_ref().and_then(|status| status.outdated_agents).unwrap_or_default()
}

/// Of the present spec.
pub fn is_ready(cluster: &ValkeyCluster) -> bool {
    condition(cluster, condition::READY).is_some_and(|ready| {
        ready.status == "True" && ready.observed_generation == cluster.metadata.generation
    })
}

/// Of the present spec, like the next.
pub fn is_stalled(cluster: &ValkeyCluster) -> bool {
    condition(cluster, condition::STALLED)
        .is_some_and(|it| it.observed_generation == cluster.metadata.generation)
}

pub fn ready_message(cluster: &ValkeyCluster) -> &str {
    let ready = condition(cluster, condition::READY);
    ready
        .filter(|it| it.observed_generation == cluster.metadata.generation)
        .map_or("", |ready| &ready.message)
}

/// The API server's own sentence, where kube would print its whole reply.
pub fn explain(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => status.message.clone(),
        _ => format!("{error:#}"),
    }
}
