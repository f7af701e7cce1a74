//! Runs a Job that serves one folder of a store, for the length of some work.

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::{Instant, sleep};
use valkey_operator::admission::admitted_job;
use valkey_operator_api::{Location, ValkeyCluster, ValkeyClusterSpec, label};
use valkey_operator_contract::job::files::PATIENCE;
use valkey_operator_resources::job::serve::{self, Access};
use valkey_operator_resources::{Blueprint, OperatorConfig, annotation, install};

use super::client::Client;
use super::destination::{StoreOptions, address};
use super::interrupt::unless_interrupted;
use super::{progress, startup};
use crate::operator;
use crate::session::{Session, explain};

/// What Jobs are made from.
pub struct Server<'a> {
    session: &'a Session,
    blueprint: Blueprint,
}

impl<'a> Server<'a> {
    /// Its pods are placed and restricted as those of `cluster`, if there is one.
    pub async fn new(
        session: &'a Session,
        cluster: Option<&ValkeyCluster>,
        options: &StoreOptions,
    ) -> Result<Self> {
        let absent = || ValkeyCluster::new("", ValkeyClusterSpec::default());
        let mut cluster = cluster.cloned().unwrap_or_else(absent);
        cluster.metadata.namespace = Some(session.namespace.clone());
        cluster.spec.pod = options.pod_options.clone().or(cluster.spec.pod);
        let agent_image = match cluster.spec.pod.as_ref().and_then(|pod| pod.agent_image.clone()) {
            Some(image) => image,
            None => operators_image(session).await.context(
                "cannot tell the operator's image: pass --pod-options '{agentImage: IMAGE}'",
            )?,
        };
        let operator_namespace = install::NAMESPACE.into();
        let operator = OperatorConfig { agent_image, operator_namespace, ..Default::default() };
        Ok(Self { session, blueprint: Blueprint::new(&cluster, operator) })
    }

    /// Ctrl-C ends `work` with an error.
    pub async fn read<T>(
        &self,
        folder: &Location,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        self.run(folder, Access::Read, async |client| unless_interrupted(work(client)).await).await
    }

    /// `work` sees to Ctrl-C itself, because it has something to undo.
    pub async fn write<T>(
        &self,
        folder: &Location,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        self.run(folder, Access::Write, work).await
    }

    async fn run<T>(
        &self,
        folder: &Location,
        access: Access,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        startup::check_volumes(self.session, folder).await?;
        let (jobs, token) = (self.session.api::<Job>(), hex::encode(rand::random::<[u8; 32]>()));
        let build = |blueprint: &Blueprint| serve::job(blueprint, folder, access, &token);
        let job = admitted_job(&self.session.client, &self.blueprint, build).await?;
        let name = jobs.create(&PostParams::default(), &job).await?.name_any();
        let outcome = async {
            let spinner = progress::spinner(format!("Opening {}", address(folder)));
            let client = unless_interrupted(startup::connect(self.session, &name, token)).await?;
            let unlimited = Patch::Merge(json!({"spec": {"activeDeadlineSeconds": null}}));
            jobs.patch(&name, &PatchParams::default(), &unlimited).await?;
            drop(spinner);
            tokio::select! {
                outcome = work(&client) => outcome,
                error = keep_alive(&client) => Err(error),
            }
        }
        .await;
        if let Err(error) = jobs.delete(&name, &DeleteParams::background()).await {
            eprintln!("Job {name} is left to end by itself: {}", explain(&error.into()));
        }
        outcome
    }
}

/// Returns once the Job must have ended, so that no transfer waits for it for ever.
async fn keep_alive(client: &Client) -> anyhow::Error {
    let mut answered = Instant::now();
    loop {
        sleep(PATIENCE / 6).await;
        match client.keep_alive().await {
            Ok(_) => answered = Instant::now(),
            Err(error) if answered.elapsed() > PATIENCE => return error.context("the Job is lost"),
            Err(_) => {}
        }
    }
}

/// Those who may not see the operator can see the image that it last gave to servers.
async fn operators_image(session: &Session) -> Option<String> {
    let deployments =
        Api::<Deployment>::all(session.client.clone()).list(&operator::selector()).await;
    let pods = deployments.into_iter().flatten().filter_map(|it| it.spec?.template.spec);
    let mut variables = pods.flat_map(|pod| pod.containers).flat_map(|it| it.env).flatten();
    if let Some(variable) = variables.find(|variable| variable.name == "AGENT_IMAGE") {
        return variable.value;
    }
    let ours = ListParams::default().labels(label::CLUSTER);
    let sets = session.api::<StatefulSet>().list(&ours).await.ok()?;
    sets.into_iter()
        .find_map(|set| set.spec?.template.metadata?.annotations?.remove(annotation::AGENT_IMAGE))
}
