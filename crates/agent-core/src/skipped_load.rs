//! Starts a returning member without loading its append-only file, which its full sync would replace anyway.
//!
//! The file stays as it is until the server has a whole copy of a primary that continues its history.
//! If anything else happens, the agent starts the server again in the usual way.

use std::time::Duration;

use valkey_topology::NodeView;
use valkey_topology::planner::DiskState;

use crate::config::yes_or_no;
use crate::context::Context;
use crate::data_files::{DataFiles, FileKind, Loading};
use crate::peers::Peer;

/// A smaller file is loaded in about a second.
pub const LARGE_AOF_BYTES: u64 = 64 << 20;
/// For the full sync to begin.
const SYNC_TIMEOUT: Duration = Duration::from_secs(10);
/// A former primary answers no client for 2 s after its start. It must have been demoted by then.
const DEMOTION_TIMEOUT: Duration = Duration::from_secs(1);

pub struct SkippedLoad {
    /// The primary's replication ID.
    history: String,
    is_former_primary: bool,
    /// When the server started, or was last seen syncing.
    progressed_at: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Waiting,
    Copied,
    GivenUp,
}

impl SkippedLoad {
    /// Whether to look for a primary at all.
    pub fn is_worth_trying(context: &Context, files: &DataFiles) -> bool {
        let config = &context.config;
        files.aof_bytes >= LARGE_AOF_BYTES
            && files.newest(&context.persisted) == Some(FileKind::AppendOnly)
            && config.has_volume
            && config.settings.uses_aof()
            && config.node.source.is_none()
            && !context.status.has_skipped_load_in_vain
    }

    /// The primary must have on its own disk whatever is on ours.
    pub fn begin(context: &Context, peers: &[Peer], is_former_primary: bool) -> Option<Self> {
        let ours = context.persisted.position.as_ref()?;
        let primary = peers.iter().filter_map(Peer::view).find(|peer| {
            peer.owns_slots()
                && peer.info.cluster_ok
                && peer.info.loading.is_none()
                && peer.info.shares_history(&ours.replication_id)
                && peer.info.position.offset >= ours.offset
                && peer.info.persistence.aof
                && DiskState::of(peer) == DiskState::Current
        })?;
        let history = primary.info.position.replication_id.clone();
        Some(Self { history, is_former_primary, progressed_at: context.now.elapsed })
    }

    /// The server writes no data file meanwhile, and loads its copy while that arrives.
    pub fn settings(context: &Context) -> Loading {
        let usual = |name, default| context.config.settings.get(&[name]).unwrap_or(default);
        let mut loading = Loading::default();
        loading.differ("appendonly", &yes_or_no(false), &yes_or_no(true));
        loading.differ("save", "", usual("save", ""));
        let diskless = "repl-diskless-load";
        loading.differ(diskless, "on-empty-db", usual(diskless, "disabled"));
        // It answers only after each such amount, and would look stalled while a slow primary sends 2 MiB.
        let interval = "loading-process-events-interval-bytes";
        loading.differ(interval, "65536", usual(interval, "2097152"));
        loading
    }

    pub fn observe(&mut self, context: &Context, view: &NodeView) -> Progress {
        let (info, waited) = (&view.info, context.since(self.progressed_at));
        if info.loading.is_some() || info.upstream.is_some_and(|link| link.syncing) {
            self.progressed_at = context.now.elapsed;
            Progress::Waiting
        } else if info.shares_history(&self.history) {
            Progress::Copied
        } else if info.is_synced_replica()
            || waited >= SYNC_TIMEOUT
            || (view.owns_slots() && !(self.is_former_primary && waited < DEMOTION_TIMEOUT))
        {
            Progress::GivenUp
        } else {
            Progress::Waiting
        }
    }
}
