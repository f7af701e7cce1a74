//! The settings that follow the pod's memory and the data in it.

use std::sync::Arc;

use valkey_operator_contract::Settings;
use valkey_topology::NodeView;

use crate::config::{Config, Values};

const REPLICA_BUFFER: &str = "client-output-buffer-limit";
const MAX_MEMORY: &str = "maxmemory";
const DISKLESS_LOAD: &str = "repl-diskless-load";

#[derive(Default)]
pub struct Memory {
    buffer_bytes: u64,
    /// Whether the pod has had a `maxmemory` of its own.
    has_set_max_memory: bool,
    /// What was set, and the user's settings that were in force then.
    applied: Values,
    settings: Arc<Settings>,
    /// The size of the data before the full sync that is under way.
    old_copy_bytes: u64,
}

impl Memory {
    /// A full sync would go through the node's disk. This way keeps the old copy until the new one is whole.
    pub fn defaults(config: &Config) -> Values {
        Values::from_iter(config.is_memory_only().then(|| (DISKLESS_LOAD, "swapdb".to_owned())))
    }

    pub fn changes(&mut self, config: &Config, view: &NodeView) -> Option<Values> {
        let settings = &config.settings;
        if !Arc::ptr_eq(&std::mem::replace(&mut self.settings, settings.clone()), settings) {
            self.applied.clear();
        }
        let mut wanted = Values::new();
        let buffer_bytes = replica_buffer(view.info.used_memory, config.memory_bytes);
        if buffer_bytes.abs_diff(self.buffer_bytes) > self.buffer_bytes / 10 {
            self.buffer_bytes = buffer_bytes;
            self.applied.remove(REPLICA_BUFFER);
        }
        if !self.applied.contains_key(REPLICA_BUFFER) && settings.get(&[REPLICA_BUFFER]).is_none() {
            wanted.insert(REPLICA_BUFFER, format!("replica {} 0 0", self.buffer_bytes));
        }
        let own = config.node.max_memory.get(&config.me.pod_name(&config.node.cluster));
        self.has_set_max_memory |= own.is_some();
        if self.has_set_max_memory {
            let usual = || settings.get(&[MAX_MEMORY]).unwrap_or("0").to_owned();
            wanted.insert(MAX_MEMORY, own.map_or_else(usual, u64::to_string));
        }
        // A sync can be over between two looks, and must then not have been loaded beside a large copy.
        if chooses_diskless_load(config) {
            wanted.insert(
                DISKLESS_LOAD,
                if self.is_tight(config) { "on-empty-db" } else { "swapdb" }.to_owned(),
            );
        }
        wanted.retain(|name, value| self.applied.get(name) != Some(value));
        (!wanted.is_empty()).then_some(wanted)
    }

    pub fn note_applied(&mut self, values: Values) {
        self.applied.extend(values);
    }

    /// Whether a full sync has begun that would not fit beside the old copy.
    pub fn lacks_room_to_sync(&mut self, config: &Config, view: &NodeView) -> bool {
        if !view.info.upstream.is_some_and(|upstream| upstream.syncing) {
            self.old_copy_bytes = if view.info.keys > 0 { view.info.used_memory } else { 0 };
            return false;
        }
        self.is_tight(config) && chooses_diskless_load(config)
    }

    /// The new copy may take 60% of the limit.
    fn is_tight(&self, config: &Config) -> bool {
        self.old_copy_bytes > config.memory_bytes / 10 * 3
    }
}

fn chooses_diskless_load(config: &Config) -> bool {
    config.is_memory_only() && config.settings.get(&[DISKLESS_LOAD]).is_none()
}

/// How much a primary may buffer for a replica during a full sync.
///
/// A sync takes longer the more data there is, and starts again when the buffer overflows. Half of the
/// spare memory is left to the fork.
fn replica_buffer(data_bytes: u64, memory_bytes: u64) -> u64 {
    const MIB: u64 = 1 << 20;
    let room = memory_bytes.saturating_sub(data_bytes) / 2;
    room.min(data_bytes.saturating_mul(2).max(1024 * MIB)).max(4 * MIB)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_replica_buffer_follows_data_and_memory() {
        const GIB: u64 = 1 << 30;
        assert_eq!(replica_buffer(0, 64 * GIB), GIB);
        assert_eq!(replica_buffer(8 * GIB, 64 * GIB), 16 * GIB);
        assert_eq!(replica_buffer(6 * GIB, 10 * GIB), 2 * GIB);
    }
}
