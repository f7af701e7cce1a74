//! The settings that follow the pod's memory and the data in it.

use std::sync::Arc;

use anyhow::Result;
use valkey_operator_client::Node;
use valkey_operator_contract::{NodeConfig, Settings};
use valkey_topology::NodeView;
use valkey_topology::guard::replica_buffer;

use crate::agent::Agent;
use crate::pod::Pod;
use crate::render::DISKLESS_LOAD;

const REPLICA_BUFFER: &str = "client-output-buffer-limit";
const MAX_MEMORY: &str = "maxmemory";

/// What was last set, and the settings that were in force then.
#[derive(Default)]
pub struct Memory {
    buffer_bytes: u64,
    max_memory: Option<u64>,
    settings: Arc<Settings>,
    /// The size of the data before the full sync that is under way.
    held_bytes: u64,
    diskless_load: Option<&'static str>,
}

impl Memory {
    pub async fn adjust(
        &mut self,
        agent: &Agent,
        config: &NodeConfig,
        server: &Node,
        view: &NodeView,
    ) -> Result<()> {
        let (pod, settings) = (&agent.pod, agent.settings());
        let has_new_settings = settings != self.settings;
        let wanted = replica_buffer(view.info.used_memory, pod.memory_bytes);
        let is_due =
            wanted.abs_diff(self.buffer_bytes) > self.buffer_bytes / 10 || has_new_settings;
        if is_due && settings.get(&[REPLICA_BUFFER]).is_none() {
            server.configure(&[(REPLICA_BUFFER, &format!("replica {wanted} 0 0"))]).await?;
            self.buffer_bytes = wanted;
        }
        let wanted = config.max_memory.get(&pod.identity.name).copied();
        if wanted != self.max_memory || (wanted.is_some() && has_new_settings) {
            let usual = || settings.get(&[MAX_MEMORY]).unwrap_or("0").to_owned();
            let value = wanted.map_or_else(usual, |bytes| bytes.to_string());
            server.configure(&[(MAX_MEMORY, &value)]).await?;
            self.max_memory = wanted;
        }
        // A sync can be over between two looks, and must then not have been loaded beside a large copy.
        let wanted = if self.is_tight(pod) { "on-empty-db" } else { "swapdb" };
        if chooses_diskless_load(pod, &settings) && self.diskless_load != Some(wanted) {
            server.configure(&[(DISKLESS_LOAD, wanted)]).await?;
            self.diskless_load = Some(wanted);
        }
        self.settings = settings;
        Ok(())
    }

    /// Whether a full sync has begun that would not fit beside the old copy.
    pub fn lacks_room_to_sync(&mut self, pod: &Pod, settings: &Settings, view: &NodeView) -> bool {
        if !view.info.upstream.is_some_and(|upstream| upstream.syncing) {
            self.held_bytes = if view.info.keys > 0 { view.info.used_memory } else { 0 };
            return false;
        }
        chooses_diskless_load(pod, settings) && self.is_tight(pod)
    }

    /// The new copy may take 60% of the limit.
    fn is_tight(&self, pod: &Pod) -> bool {
        self.held_bytes > pod.memory_bytes / 10 * 3
    }
}

fn chooses_diskless_load(pod: &Pod, settings: &Settings) -> bool {
    pod.is_memory_only(settings) && settings.get(&[DISKLESS_LOAD]).is_none()
}

#[cfg(test)]
mod tests {
    use valkey_topology::{Info, Upstream};

    use super::*;
    use crate::fixture::Sandbox;

    #[test]
    fn a_second_copy_fits_while_the_first_takes_three_tenths_of_the_limit() -> Result<()> {
        let pod = Sandbox::new()?.pod;
        let lacks_room = |percent, settings: &str| {
            let (mut memory, settings) = (Memory::default(), Settings(settings.to_owned()));
            let mut observe = |syncing, percent: u64| {
                let mut info = Info::default();
                (info.keys, info.used_memory) = (1, pod.memory_bytes / 100 * percent);
                info.upstream = Some(Upstream { syncing, ..Upstream::default() });
                memory.lacks_room_to_sync(&pod, &settings, &NodeView::standalone(pod.ip, info))
            };
            assert!(!observe(false, percent));
            observe(true, 70)
        };
        assert!(!lacks_room(29, "") && lacks_room(31, ""));
        assert!(
            !lacks_room(60, "appendonly yes") && !lacks_room(60, "repl-diskless-load disabled")
        );
        Ok(())
    }
}
