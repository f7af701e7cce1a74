use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use valkey_operator_api::{
    MemberRole, Mode, Promotion, PromotionCause, ValkeyCluster, ValkeyClusterStatus,
};
use valkey_topology::{ClusterNodes, Slot};

use super::{World, Writer, eventually, mentions, within};

/// One `ValkeyCluster`.
pub struct Cluster<'a> {
    pub world: &'a World<'a>,
    pub name: String,
}

impl<'a> World<'a> {
    pub fn create(&'a self, name: &str, spec: Value) -> Result<Cluster<'a>> {
        let cluster = Cluster { world: self, name: name.to_owned() };
        cluster.apply(spec).map(|()| cluster)
    }

    /// A Ready cluster with data and a writer. Shard 0's primary has moved once, if it has a replica.
    pub fn busy_cluster(&'a self, mut spec: Value) -> Result<(Cluster<'a>, Writer<'a>)> {
        // Or the operator would move primaries behind the case's back.
        spec["scheduling"]["balancePrimaries"] = false.into();
        let cluster = self.create("db", spec)?;
        cluster.ready()?;
        let writer = cluster.writer()?;
        if let Ok(replica) = cluster.replica(0) {
            cluster.switch_to(&replica)?;
        }
        writer.reset()?;
        Ok((cluster, writer))
    }
}

impl Cluster<'_> {
    pub fn apply(&self, spec: Value) -> Result<()> {
        let metadata = json!({"name": self.name});
        self.world.apply(&json!({"apiVersion": "valkey-operator.rs/v1alpha1", "kind": "ValkeyCluster", "metadata": metadata, "spec": spec}))
    }

    pub fn patch(&self, spec: Value) -> Result<()> {
        self.world
            .kubectl(&[
                "patch",
                "vkc",
                &self.name,
                "--type=merge",
                "-p",
                &json!({"spec": spec}).to_string(),
            ])
            .map(drop)
    }

    /// Makes a request, and waits until the operator has closed it.
    pub fn request(&self, request: &str, value: &str) -> Result<()> {
        let key = format!("valkey-operator.rs/{request}");
        self.world.kubectl(&["annotate", "vkc", &self.name, &format!("{key}={value}")])?;
        eventually(|| {
            ensure!(
                !self.get()?.annotations().contains_key(&key),
                "{key} is still open: {:?}",
                self.condition("Ready")?.message
            );
            Ok(())
        })
    }

    pub fn switch_to(&self, pod: &str) -> Result<()> {
        eventually(|| {
            self.request("switchover", pod)?;
            ensure!(self.info(pod, "role")? == "master", "{pod} is not primary");
            Ok(())
        })?;
        self.whole()
    }

    pub fn get(&self) -> Result<ValkeyCluster> {
        let site = self.world.site;
        site.call(Api::namespaced(site.client.clone(), &self.world.namespace).get(&self.name))
    }

    pub fn status(&self) -> Result<ValkeyClusterStatus> {
        self.get()?.status.context("no status")
    }

    /// Of the current generation.
    pub fn condition(&self, kind: &str) -> Result<Condition> {
        let cluster = self.get()?;
        let conditions = cluster.status.unwrap_or_default().conditions;
        let is_wanted = |condition: &&Condition| {
            condition.type_ == kind && condition.observed_generation == cluster.metadata.generation
        };
        conditions
            .iter()
            .find(is_wanted)
            .cloned()
            .with_context(|| format!("no current {kind} in {:?}", conditions.first()))
    }

    pub fn ready(&self) -> Result<()> {
        self.expect("Ready", "Healthy", &[])
    }

    /// For work that takes minutes.
    pub fn ready_within(&self, limit: Duration) -> Result<()> {
        within(limit, || self.is_ready())
    }

    pub fn is_ready(&self) -> Result<()> {
        let ready = self.condition("Ready")?;
        ensure!(ready.status == "True", "{}: {}", ready.reason, ready.message);
        Ok(())
    }

    /// Cuts short the time that clients have to take up a new password or CA. A case that began
    /// with a short time would race against it.
    pub fn end_overlaps(&self) -> Result<()> {
        self.patch(json!({"auth": {"overlapSeconds": 5}}))
    }

    /// Waits for a true condition with this reason and these words.
    pub fn expect(&self, kind: &str, reason: &str, words: &[&str]) -> Result<()> {
        eventually(|| {
            let found = self.condition(kind)?;
            ensure!(
                found.status == "True" && found.reason == reason,
                "{kind} is {} {}: {}",
                found.status,
                found.reason,
                found.message
            );
            mentions(&found.message, words)
        })
    }

    /// Any other warning would come before that of a spec with no memory limit.
    pub fn has_no_other_warning(&self) -> Result<()> {
        self.expect("Warning", "NoMemoryLimit", &[])
    }

    pub fn expect_event(&self, reason: &str, words: &[&str]) -> Result<()> {
        let about = format!(
            "--field-selector=involvedObject.kind=ValkeyCluster,involvedObject.name={},reason={reason}",
            self.name
        );
        eventually(|| {
            mentions(
                &self.world.kubectl(&[
                    "get",
                    "events",
                    &about,
                    "-o",
                    "jsonpath={.items[*].message}",
                ])?,
                words,
            )
        })
    }

    /// Waits until this is the shard's latest promotion.
    pub fn expect_promotion(&self, shard: u16, causes: &[PromotionCause]) -> Result<Promotion> {
        eventually(|| {
            let latest =
                self.status()?.promotions.into_iter().find(|promotion| promotion.shard == shard);
            latest
                .clone()
                .filter(|latest| causes.contains(&latest.cause))
                .with_context(|| format!("the last promotion is {latest:?}"))
        })
    }

    /// Waits until the operator says Ready, and Kubernetes and Valkey bear it out. Unlike a condition
    /// alone, this cannot be satisfied by a status from before a fault.
    pub fn whole(&self) -> Result<()> {
        eventually(|| {
            let (cluster, ready) = (self.get()?, self.condition("Ready")?);
            ensure!(ready.status == "True", "{}: {}", ready.reason, ready.message);
            let status = cluster.status.unwrap_or_default();
            let shards = status.autoscaling.and_then(|it| it.shards).unwrap_or(cluster.spec.shards);
            let members: Vec<_> = status.shards.iter().flat_map(|shard| &shard.members).collect();
            ensure!(
                members.len() == usize::from(shards) * usize::from(cluster.spec.replicas + 1),
                "members: {members:?}"
            );
            for member in &members {
                let pod = self.world.pod(&member.name)?;
                ensure!(
                    pod.uid() == member.last_pod_uid && pod.metadata.deletion_timestamp.is_none(),
                    "{} is being replaced",
                    member.name
                );
            }
            if cluster.spec.mode == Mode::Replication {
                let linked = self.info(&self.primary(0)?, "connected_slaves")?;
                ensure!(
                    linked == cluster.spec.replicas.to_string()
                        && self.endpoints("")? == [self.primary(0)?],
                    "the primary has {linked} replicas, or no clients"
                );
                return Ok(());
            }
            let nodes = self.nodes(&members[0].name)?;
            let ids: BTreeSet<_> = nodes.all().map(|entry| Some(entry.id.to_string())).collect();
            ensure!(
                ids == members.iter().map(|member| member.node_id.clone()).collect(),
                "Valkey lists {ids:?}"
            );
            for member in members {
                let is_ours = |entry: &&valkey_topology::NodeEntry| {
                    Some(entry.id.as_str()) == member.node_id.as_deref()
                };
                let entry = nodes.all().find(is_ours).context("not listed")?;
                ensure!(
                    !entry.is_failing()
                        && entry.owns_slots() == (member.role == Some(MemberRole::Primary)),
                    "Valkey says {entry:?}"
                );
            }
            Ok(())
        })
    }

    fn with_role(&self, shard: usize, role: MemberRole) -> Result<String> {
        let members = self.status()?.shards.get(shard).context("no such shard")?.members.clone();
        Ok(members
            .into_iter()
            .find(|member| member.role == Some(role))
            .with_context(|| format!("shard {shard} has no {role:?}"))?
            .name)
    }

    pub fn primary(&self, shard: usize) -> Result<String> {
        self.with_role(shard, MemberRole::Primary)
    }

    pub fn replica(&self, shard: usize) -> Result<String> {
        self.with_role(shard, MemberRole::Replica)
    }

    /// The pods that the Service with this suffix leads to, in order.
    pub fn endpoints(&self, suffix: &str) -> Result<Vec<String>> {
        let selector = format!("--selector=kubernetes.io/service-name={}{suffix}", self.name);
        let path = "jsonpath={.items[*].endpoints[?(@.conditions.ready==true)].targetRef.name}";
        let names = self.world.kubectl(&["get", "endpointslices", &selector, "-o", path])?;
        Ok(Vec::from_iter(BTreeSet::from_iter(names.split_whitespace().map(str::to_owned))))
    }

    pub fn selector(&self) -> String {
        format!("--selector=app.kubernetes.io/instance={}", self.name)
    }

    pub fn pod_uids(&self) -> Result<String> {
        self.world.kubectl(&[
            "get",
            "pods",
            &self.selector(),
            "-o",
            "jsonpath={.items[*].metadata.uid} {..containerStatuses[*].restartCount}",
        ])
    }

    pub fn pod_names(&self) -> Result<Vec<String>> {
        Ok(self
            .status()?
            .shards
            .into_iter()
            .flat_map(|shard| shard.members)
            .map(|member| member.name)
            .collect())
    }

    /// Checks that none of the pods in an earlier [`pod_uids`](Self::pod_uids) is left.
    pub fn has_replaced(&self, earlier: &str) -> Result<()> {
        let now = self.pod_uids()?;
        ensure!(
            earlier.split(' ').all(|uid| uid.len() < 10 || !now.contains(uid)),
            "some of {earlier} are in {now}"
        );
        Ok(())
    }

    /// Reads a setting back from every server.
    pub fn has_setting(&self, name: &str, value: &str) -> Result<()> {
        self.pod_names()?.iter().try_for_each(|pod| {
            let found = self.setting(pod, name)?;
            ensure!(found == value, "{pod} has {name} {found:?}");
            Ok(())
        })
    }

    pub fn scale(&self, shards: u16) -> Result<()> {
        self.world.kubectl(&["scale", "vkc", &self.name, &format!("--replicas={shards}")]).map(drop)
    }

    pub fn password(&self) -> Result<String> {
        let site = self.world.site;
        let secret: k8s_openapi::api::core::v1::Secret =
            site.call(Api::namespaced(site.client.clone(), &self.world.namespace).get(&self.name))?;
        Ok(String::from_utf8(
            secret.data.unwrap_or_default().remove("password").context("no password")?.0,
        )?)
    }

    /// Runs `valkey-cli` in a pod, signed in as the default user. An error reply is an error.
    pub fn cli(&self, pod: &str, arguments: &[&str]) -> Result<String> {
        let password = self.password()?;
        let login =
            if password.is_empty() { vec![] } else { vec!["--no-auth-warning", "-a", &password] };
        self.exec(pod, &[&["valkey-cli", "-e"], &login[..], arguments].concat())
    }

    /// Likewise, as a declared user.
    pub fn cli_as(&self, user: &str, pod: &str, arguments: &[&str]) -> Result<String> {
        let password = self.world.secret(&format!("{}.user.{user}", self.name), "password")?;
        self.cli_with_password(pod, user, &password, arguments)
    }

    pub fn cli_with_password(
        &self,
        pod: &str,
        user: &str,
        password: &str,
        arguments: &[&str],
    ) -> Result<String> {
        let login = ["valkey-cli", "-e", "--no-auth-warning", "--user", user, "--pass", password];
        self.exec(pod, &[&login, arguments].concat())
    }

    pub fn exec(&self, pod: &str, command: &[&str]) -> Result<String> {
        self.world.kubectl(&[&["exec", pod, "-c", "valkey", "--"], command].concat())
    }

    pub fn nodes(&self, pod: &str) -> Result<ClusterNodes> {
        Ok(self.cli(pod, &["cluster", "nodes"])?.parse()?)
    }

    /// Until that replica is in sync with its primary.
    pub fn await_link(&self, pod: &str) -> Result<()> {
        eventually(|| mentions(&self.info(pod, "master_link_status")?, &["up"]))
    }

    pub fn info(&self, pod: &str, field: &str) -> Result<String> {
        let info = self.cli(pod, &["info"])?;
        Ok(info
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
            .context("no such field")?
            .trim()
            .to_owned())
    }

    pub fn setting(&self, pod: &str, name: &str) -> Result<String> {
        Ok(self.cli(pod, &["config", "get", name])?.lines().nth(1).unwrap_or_default().to_owned())
    }

    pub fn key_in(&self, shard: usize) -> Result<String> {
        let slots: valkey_topology::SlotSet =
            self.status()?.shards[shard].slots.as_deref().unwrap_or("0-16383").parse()?;
        (0..100_000)
            .map(|number| format!("key{number}"))
            .find(|key| slots.contains(Slot::of_key(key.as_bytes())))
            .context("no key fits")
    }
}
