//! What some keys ask of a server, so that it can be found wanting before any is sent.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use valkey_operator_contract::job::refuse;
use valkey_operator_rdb::{Key, Requirement, Value, quoted};
use valkey_topology::{Slot, SlotSet, Version};

use crate::{Connection, Rejection, words};

/// What a command takes besides its key and value.
const OVERHEAD: u64 = 1024;

pub struct Needs {
    /// The most bytes that a server takes in one command.
    largest_value: u64,
    database: u64,
    /// The name of the first key that has each, and its dump if it is a module's.
    requirements: BTreeMap<Requirement, (String, Vec<u8>)>,
}

impl Needs {
    pub fn new(largest_value: u64) -> Self {
        Self { largest_value, database: 0, requirements: BTreeMap::new() }
    }

    /// Returns whether it asks for something that no earlier key did.
    pub fn add(&mut self, key: &Key) -> Result<bool> {
        self.check_size(&key.name, key.size)?;
        let is_new = |requirement: &&Requirement| !self.requirements.contains_key(requirement);
        let requirement = key.requirement.as_ref().filter(is_new);
        if let Some(requirement) = requirement {
            let sample = match (requirement, &key.value) {
                (Requirement::Module(_), Value::Dump(dump)) => dump.clone(),
                _ => Vec::new(),
            };
            self.requirements.insert(requirement.clone(), (quoted(&key.name), sample));
        }
        Ok(self.add_database(key.database) || requirement.is_some())
    }

    /// Returns whether it is higher than any before.
    pub fn add_database(&mut self, database: u64) -> bool {
        let is_higher = database > self.database;
        self.database = self.database.max(database);
        is_higher
    }

    pub fn check_size(&self, name: &[u8], size: u64) -> Result<()> {
        match size + OVERHEAD {
            needed if needed > self.largest_value => refuse(format!(
                "key {} has a large value: set proto-max-bulk-len and client-query-buffer-limit to {needed} or more in spec.config",
                quoted(name)
            )),
            _ => Ok(()),
        }
    }

    /// Asks the primary of `slots`, and leaves its data as it is. The connection ends in database 0.
    pub fn check(&self, server: &mut Connection, slots: &SlotSet) -> Result<()> {
        let is_cluster = server.info()?.is_cluster();
        self.check_as(server, slots, is_cluster)
    }

    /// For a server that stands in for those of a cluster with this mode.
    pub fn check_as(
        &self,
        server: &mut Connection,
        slots: &SlotSet,
        is_cluster: bool,
    ) -> Result<()> {
        let version = server.info()?.valkey_version().unwrap_or_default();
        for (requirement, (key, sample)) in &self.requirements {
            match requirement {
                Requirement::Valkey(needed @ Version(major, minor, _), what)
                    if version < *needed =>
                {
                    return refuse(format!(
                        "key {key} is {what}, which is too new for Valkey {version}: set spec.image to Valkey {major}.{minor} or later"
                    ));
                }
                Requirement::Module(kind) if !loads(server, slots, sample)? => {
                    return refuse(format!(
                        "key {key} has the module type {kind}, which no module of this cluster can load: add one to spec.modules, or delete the key at the source"
                    ));
                }
                Requirement::Valkey(..) | Requirement::Module(_) => {}
            }
        }
        let (highest, count) = (self.database, self.database.saturating_add(1));
        match server.call(&["SELECT", &highest.to_string()]) {
            Err(error) if Rejection::code(&error) == Some("ERR") => {
                let cure = match is_cluster {
                    false => format!("set databases to {count} in spec.config"),
                    true => format!(
                        "use Valkey 9 with cluster-databases set to {count} in spec.config, or another resource in mode Replication"
                    ),
                };
                refuse(format!("there are keys in database {highest}: {cure}"))
            }
            outcome => outcome.and_then(|_| server.call(&["SELECT", "0"])).map(drop),
        }
    }
}

/// Restores the value under a name of our own, as a key that expired long ago.
fn loads(server: &mut Connection, slots: &SlotSet, dump: &[u8]) -> Result<bool> {
    let mut names = (0..1_000_000).map(|number| format!("valkey-operator:probe:{number}"));
    let name = names.find(|name| slots.contains(Slot::of_key(name.as_bytes())));
    let name = name.context("the server has no slot")?;
    match server.call(&words!["RESTORE", name, "1", dump, "ABSTTL", "REPLACE"]) {
        Err(error) if Rejection::code(&error) == Some("ERR") => Ok(false),
        // With `import-mode`, even that one is stored.
        outcome => outcome.and_then(|_| server.call(&["UNLINK", &name])).map(|_| true),
    }
}
