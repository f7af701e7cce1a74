//! `CLUSTER GETSLOTMIGRATIONS` replies, from Valkey 9.0.

use serde::{Deserialize, Serialize};

use crate::{NodeId, ParseError, SlotSet};

/// One atomic migration, as either end of it tells.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Migration {
    /// The same at both ends.
    pub name: String,
    /// Whether this node is the source.
    pub outgoing: bool,
    pub slots: SlotSet,
    /// Absent on the target's replicas.
    pub target: Option<NodeId>,
    pub state: MigrationState,
    /// When the state last changed, in seconds by the server's clock.
    pub updated: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MigrationState {
    #[default]
    Running,
    Succeeded,
    /// For this reason. The slots stay with the source.
    Failed(String),
}

impl Migration {
    /// Reads one element of the reply, given a way to look its fields up.
    ///
    /// ```
    /// use std::collections::HashMap;
    /// use valkey_topology::Migration;
    ///
    /// let fields = HashMap::from([
    ///     ("name", "4f2a"),
    ///     ("operation", "IMPORT"),
    ///     ("slot_ranges", "0-500"),
    ///     ("state", "failed"),
    ///     ("message", "OOM"),
    /// ]);
    /// let job = Migration::from_fields(|name| fields.get(name).map(|value| value.to_string()))?;
    /// assert_eq!(job.failure(), Some("OOM"));
    /// # Ok::<(), valkey_topology::ParseError>(())
    /// ```
    pub fn from_fields(field: impl Fn(&str) -> Option<String>) -> Result<Self, ParseError> {
        let required = |name| field(name).ok_or_else(|| ParseError::new(name, "no such field"));
        Ok(Self {
            name: required("name")?,
            outgoing: required("operation")? == "EXPORT",
            slots: required("slot_ranges")?.parse()?,
            target: field("target_node").and_then(|id| id.parse().ok()),
            state: match required("state")?.as_str() {
                "success" => MigrationState::Succeeded,
                "failed" | "cancelled" => {
                    MigrationState::Failed(field("message").unwrap_or_default())
                }
                // There are a dozen passing states, and versions add more.
                _ => MigrationState::Running,
            },
            updated: field("last_update_time")
                .and_then(|time| time.parse().ok())
                .unwrap_or_default(),
        })
    }

    pub fn is_running(&self) -> bool {
        self.state == MigrationState::Running
    }

    pub fn failure(&self) -> Option<&str> {
        if let MigrationState::Failed(why) = &self.state { Some(why) } else { None }
    }
}
