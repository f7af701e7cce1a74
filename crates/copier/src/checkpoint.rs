//! How far a target has come in the writes of one source primary.
//!
//! It is a comment in a library of functions. Libraries belong to no slot, and are replicated and saved in
//! order with the keys, so a target that fails over or restarts has the checkpoint that goes with its data.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use valkey_operator_contract::digest;
use valkey_operator_contract::job::CHECKPOINT_PREFIX;
use valkey_operator_wire::Connection;
use valkey_topology::{Position, SlotSet};

/// A newer copier may read it, so fields are only ever added.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    pub copy: String,
    /// Those of the source's primary.
    pub slots: SlotSet,
    /// A [digest](slots_digest) of the target's own. Keys that have moved since do not go with this checkpoint.
    pub target_slots: String,
    /// Absent until there has been a complete copy.
    pub position: Option<Position>,
    /// The one that the source had selected there.
    pub database: u64,
    /// False while some later writes may have been applied too.
    pub is_exact: bool,
}

pub fn slots_digest(slots: &SlotSet) -> String {
    digest([slots.to_string()])
}

impl Checkpoint {
    pub fn library_name(&self) -> String {
        format!("{CHECKPOINT_PREFIX}{}", slots_digest(&self.slots))
    }

    /// The command that stores it. A library must have a function.
    pub fn command(&self) -> [String; 4] {
        let (name, json) = (self.library_name(), serde_json::json!(self));
        let code = format!(
            "#!lua name={name}\n-- {json}\nredis.register_function('{name}', function() end)"
        );
        ["FUNCTION".into(), "LOAD".into(), "REPLACE".into(), code]
    }

    /// Those of this copy on a target.
    pub fn read_all(server: &mut Connection, copy: &str) -> Result<Vec<Self>> {
        let pattern = format!("{CHECKPOINT_PREFIX}*");
        let libraries = server.call(&["FUNCTION", "LIST", "LIBRARYNAME", &pattern, "WITHCODE"])?;
        let parse = |code: String| {
            serde_json::from_str::<Self>(code.lines().nth(1)?.strip_prefix("-- ")?).ok()
        };
        let all = libraries
            .list()
            .iter()
            .filter_map(|library| parse(library.field("library_code").text()));
        Ok(all.filter(|checkpoint| checkpoint.copy == copy).collect())
    }
}

/// Whether each of a target's slots has had a complete copy.
pub fn is_whole(target_slots: &SlotSet, checkpoints: &[Checkpoint]) -> bool {
    let copied = checkpoints.iter().filter(|it| it.position.is_some()).map(|it| &it.slots);
    target_slots.difference(&copied.collect()).is_empty()
}
