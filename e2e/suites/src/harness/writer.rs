use std::time::Duration;

use anyhow::{Result, ensure};
use kube::core::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Cluster, World, eventually, with_port};

const KEYS: u64 = 3000;
const KEYS_PER_REQUEST: usize = 4_000_000;

/// A pod that writes without pause through the cluster's Service, and records every acknowledgement.
pub struct Writer<'a> {
    world: &'a World<'a>,
    pod: String,
}

#[derive(Debug, Deserialize)]
pub struct Report {
    pub acknowledged: u64,
    /// In seconds, since the last reset.
    pub longest_pause: f64,
    /// The first that a server has answered with since then. A redirect is none.
    pub error_reply: Option<String>,
}

/// How many keys are gone.
#[derive(Debug, Default, Deserialize, PartialEq, Eq)]
pub struct Lost {
    pub preloaded: u64,
    pub acknowledged: u64,
}

impl<'a> Cluster<'a> {
    /// Loads some data, too.
    pub fn writer(&self) -> Result<Writer<'a>> {
        let (world, pod) = (self.world, format!("writer-{}", self.name));
        let service =
            with_port(&world.field(&format!("service/{}", self.name), ".spec.clusterIP")?, 6379)?;
        let container = json!({
            "name": "writer",
            "image": self.world.site.target.images.tools,
            "command": ["/writer"],
            "env": [
                {"name": "SERVICE", "value": service},
                {"name": "MODE", "value": self.get()?.spec.mode},
                {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": self.name, "key": "password"}}},
            ],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        });
        let spec = json!({
            "nodeName": world.site.nodes[0],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
        });
        world.apply(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod}, "spec": spec}),
        )?;
        let writer = Writer { world, pod };
        writer.progresses()?;
        writer.preload(KEYS).map(|()| writer)
    }
}

impl Writer<'_> {
    fn ask<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let pod = Request::new(format!(
            "/api/v1/namespaces/{}/pods/{}:8080",
            self.world.namespace, self.pod
        ));
        let reply: Value = self
            .world
            .site
            .call(self.world.site.client.request(pod.get_subresource(path, "proxy")?))?;
        ensure!(reply.get("error").is_none(), "the writer says {reply}");
        Ok(serde_json::from_value(reply)?)
    }

    pub fn preload(&self, keys: u64) -> Result<()> {
        (0..keys).step_by(KEYS_PER_REQUEST).try_for_each(|first| {
            let end = keys.min(first + KEYS_PER_REQUEST as u64);
            self.ask::<Value>(&format!("preload/{first}/{end}")).map(drop)
        })
    }

    /// Also overwrites this many of so many other keys each second, at random.
    pub fn flood(&self, per_second: u64, keys: u64) -> Result<()> {
        self.ask::<Value>(&format!("flood/{per_second}/{keys}")).map(drop)
    }

    /// Since the last reset. A closed connection is no error.
    pub fn met_no_error(&self) -> Result<()> {
        self.progresses()?;
        let error = self.report()?.error_reply;
        ensure!(error.is_none(), "the writer got {error:?}");
        Ok(())
    }

    pub fn report(&self) -> Result<Report> {
        self.ask("report")
    }

    /// Since the last reset.
    pub fn longest_pause(&self) -> Result<Duration> {
        Ok(Duration::from_secs_f64(self.report()?.longest_pause))
    }

    pub fn reset(&self) -> Result<()> {
        self.ask::<Value>("reset").map(drop)
    }

    /// The longest pause from the start of `work` until writes go through after it.
    pub fn pause_during<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
        self.reset()?;
        let outcome = work()?;
        self.progresses()?;
        Ok((outcome, self.longest_pause()?))
    }

    /// Waits for enough new acknowledgements to have touched every shard.
    pub fn progresses(&self) -> Result<()> {
        let before = eventually(|| self.report())?.acknowledged;
        eventually(|| {
            let report = self.report()?;
            ensure!(report.acknowledged > before + 100, "writes do not go through: {report:?}");
            Ok(())
        })
    }

    /// Once writes go through.
    pub fn lost(&self) -> Result<Lost> {
        self.progresses()?;
        self.ask("verify")
    }

    pub fn lost_nothing(&self) -> Result<()> {
        let lost = self.lost()?;
        ensure!(lost == Lost::default(), "keys are gone: {lost:?}");
        Ok(())
    }

    /// Replication is asynchronous, so a crash may take the very last writes, and no more.
    pub fn lost_only_last_writes(&self) -> Result<()> {
        let lost = self.lost()?;
        ensure!(lost.preloaded == 0 && lost.acknowledged <= 3, "keys are gone: {lost:?}");
        Ok(())
    }
}
