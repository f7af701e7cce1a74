//! The applications of `e2e/clients`, as the containers of one pod.
//!
//! Each prints `commands` for a round that worked, `message` for each message or job, and `error` with what it caught.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Cluster, World, eventually};

const POD: &str = "clients";

/// The way in which the clients find the servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Service,
    Sentinel,
    Cluster,
}

pub struct Clients<'a> {
    world: &'a World<'a>,
    /// By name: how many lines of its log have been judged. One that has failed for good is left out.
    read: BTreeMap<&'static str, usize>,
    faults: Vec<String>,
}

impl<'a> Cluster<'a> {
    /// They sign in as user `app`, and verify TLS if the cluster has it.
    pub fn start_clients(&self, names: &[&'static str], access: Access) -> Result<Clients<'a>> {
        let (world, secret) = (self.world, format!("{}.user.app", self.name));
        let images = &world.site.target.images;
        let of_clients = images.clients.as_ref().context("the clients' image was not made")?;
        let from_secret = |key: &str| {
            let source = json!({"secretKeyRef": {"name": secret, "key": key, "optional": true}});
            json!({"name": key.to_uppercase().replace('-', "_"), "valueFrom": source})
        };
        let keys = ["host", "port", "username", "password", "sentinel-host", "sentinel-group"];
        let ca =
            self.get()?.spec.tls.map(|_| json!({"name": "CA_FILE", "value": "/connection/ca.crt"}));
        let mode = json!({"name": "MODE", "value": format!("{access:?}")});
        let variables: Value = keys.map(from_secret).into_iter().chain([mode]).chain(ca).collect();
        let container = |name: &&str| {
            let (image, program) = match *name {
                "fred" => (&images.tools, "/fred-application".to_owned()),
                _ => (of_clients, format!("/clients/{name}")),
            };
            let mounts = json!([{"name": "connection", "mountPath": "/connection"}]);
            json!({"name": name, "image": image, "command": [program], "env": variables, "volumeMounts": mounts})
        };
        let volumes = json!([{"name": "connection", "secret": {"secretName": secret}}]);
        world.start_containers(POD, names.iter().map(container).collect(), volumes)?;
        let read = names.iter().map(|name| (*name, 0)).collect();
        let mut clients = Clients { world, read, faults: Vec::new() };
        clients.met_no_error("the start").map(|()| clients)
    }
}

impl Clients<'_> {
    /// After a planned change. Like the next, it notes faults for [`verdict`](Self::verdict) and goes on.
    pub fn met_no_error(&mut self, change: &str) -> Result<()> {
        self.judge(change, true)
    }

    pub fn recover(&mut self, fault: &str) -> Result<()> {
        self.judge(fault, false)
    }

    pub fn verdict(self) -> Result<()> {
        let ended = ".status.containerStatuses[?(@.restartCount>0)].name";
        let ended = self.world.field(&format!("pod/{POD}"), ended)?;
        ensure!(
            self.faults.is_empty() && ended.is_empty(),
            "ended: {ended:?}, faults: {:#?}",
            self.faults
        );
        Ok(())
    }

    /// Also prints what each saw, which the table in the manual is made from.
    fn judge(&mut self, event: &str, is_planned: bool) -> Result<()> {
        let mut waiting = BTreeMap::new();
        for name in self.read.keys() {
            waiting.insert(*name, self.log(name)?.len());
        }
        let _named_below = eventually(|| {
            waiting.retain(|name, since| {
                !self.log(name).is_ok_and(|log| works(log.get(*since..).unwrap_or_default()))
            });
            ensure!(waiting.is_empty());
            Ok(())
        });
        let mut seen = Vec::new();
        for (name, since) in self.read.clone() {
            let log = self.log(name)?;
            let errors =
                Vec::from_iter(log.iter().skip(since).filter(|line| line.starts_with("error ")));
            seen.push(format!("{name} {}", errors.len()));
            if let Some(first) = errors.first().filter(|_| is_planned) {
                self.faults.push(format!(
                    "{name} met {} errors in {event}, such as {first:.300}",
                    errors.len()
                ));
            }
            self.read.insert(name, log.len());
            if waiting.contains_key(name) {
                let last = log.last().cloned().unwrap_or_default();
                self.faults
                    .push(format!("{name} does not work after {event}, and last said {last:.300}"));
                self.read.remove(name);
            }
        }
        println!("        errors in {event}: {}", seen.join(", "));
        Ok(())
    }

    fn log(&self, name: &str) -> Result<Vec<String>> {
        let log = self.world.kubectl(&["logs", POD, "-c", name, "--timestamps"])?;
        let folder = self.world.site.target.artifacts.join(&self.world.namespace);
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(name), &log))?;
        Ok(log.lines().filter_map(|line| Some(line.split_once(' ')?.1.to_owned())).collect())
    }
}

/// Whether several rounds and messages have come since the last error.
fn works(lines: &[String]) -> bool {
    let latest = || lines.iter().rev().take_while(|line| !line.starts_with("error "));
    ["commands", "message"].iter().all(|word| latest().filter(|line| line == word).count() >= 5)
}
