//! A client that follows the cluster's layout.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;

use anyhow::{Context, Result};
use redis::{Connection, FromRedisValue, Pipeline};
use valkey_topology::{ClusterNodes, Slot, SlotSet};

use crate::client::{Command, connect, pipeline};

pub struct Cluster {
    service: SocketAddr,
    password: String,
    /// Whom to ask for the layout next.
    informants: VecDeque<SocketAddr>,
    owners: Vec<(SlotSet, SocketAddr)>,
    connections: BTreeMap<SocketAddr, Connection>,
}

impl Cluster {
    pub fn new(service: SocketAddr, password: String) -> Self {
        Self {
            service,
            password,
            informants: VecDeque::new(),
            owners: Vec::new(),
            connections: BTreeMap::new(),
        }
    }

    pub fn for_keys<T: FromRedisValue>(
        &mut self,
        keys: Vec<String>,
        command: Command,
    ) -> Result<Vec<(String, T)>> {
        if self.owners.is_empty() {
            self.learn_layout()?;
        }
        let owners = std::mem::take(&mut self.owners);
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for key in keys {
            let slot = Slot::of_key(key.as_bytes());
            by_owner
                .entry(
                    owners
                        .iter()
                        .find(|(slots, _)| slots.contains(slot))
                        .context("no node owns the slot")?
                        .1,
                )
                .or_default()
                .push(key);
        }
        let mut replies = Vec::new();
        for (owner, keys) in by_owner {
            let pipeline = pipeline(&keys, command);
            replies.extend(keys.into_iter().zip(self.query::<Vec<T>>(owner, &pipeline)?));
        }
        // Only a layout that worked is kept.
        self.owners = owners;
        Ok(replies)
    }

    fn learn_layout(&mut self) -> Result<()> {
        let informant = self.informants.pop_front().unwrap_or(self.service);
        let (reply,): (String,) =
            self.query(informant, redis::pipe().cmd("CLUSTER").arg("NODES"))?;
        let nodes: ClusterNodes = reply.parse()?;
        let address = |entry: &valkey_topology::NodeEntry| {
            Some(SocketAddr::new(entry.address.ip?, self.service.port()))
        };
        self.owners = nodes
            .owners()
            .filter_map(|entry| Some((entry.slots.clone(), address(entry)?)))
            .collect();
        if self.informants.is_empty() {
            self.informants = nodes
                .all()
                .filter(|entry| !entry.is_failing())
                .filter_map(address)
                .chain([self.service])
                .collect();
        }
        Ok(())
    }

    fn query<T: FromRedisValue>(&mut self, address: SocketAddr, pipeline: &Pipeline) -> Result<T> {
        let mut attempt = || {
            let mut connection = self
                .connections
                .remove(&address)
                .map_or_else(|| connect(address, &self.password), Ok)?;
            let reply = pipeline.query(&mut connection)?;
            // The Service may lead elsewhere next time.
            self.connections.extend((address != self.service).then_some((address, connection)));
            Ok::<_, anyhow::Error>(reply)
        };
        let outcome = attempt();
        if let Err(error) = &outcome {
            self.informants.retain(|other| *other != address);
            // A node that redirects knows the new layout, while another may be gone.
            if error.to_string().contains("Moved") {
                self.informants.push_front(address);
            }
        }
        outcome.with_context(|| address.to_string())
    }
}
