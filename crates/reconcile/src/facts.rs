//! What follows from a snapshot. It is worked out once for each reconcile, and everything above asks here.
//!
//! Unknown is never taken for absent.

mod autoscaling;
mod backups;
mod bus;
mod copier;
mod copies;
mod full_syncs;
mod hibernation;
mod kills;
mod layout;
mod liveness;
mod maintenance;
mod members;
mod moves;
mod primary;
mod primary_record;
mod quorum;
mod restores;
mod rollout;
mod timers;
mod vanished_pods;

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::ops::Deref;

use valkey_operator_contract::MemberId;
use valkey_topology::planner::Move;
use valkey_topology::{NodeView, SlotSet};

use self::layout::Layout;
use crate::snapshot::{Shard, Snapshot};

pub(crate) use backups::last_due;
pub(crate) use bus::would_reuse_an_epoch;
pub(crate) use copier::Loss;
pub(crate) use copies::{Review, require};
pub(crate) use maintenance::Window;
pub use members::extent;
pub(crate) use moves::MoveBlocker;
pub(crate) use primary::CurrentTenure;

pub(crate) use rollout::Rollout;

/// A [`Snapshot`], which it dereferences to, and what follows from it.
#[derive(Clone, Debug)]
pub struct Facts {
    snapshot: Snapshot,
    is_formed: bool,
    /// The members whose views are not abridged.
    whole_views: Vec<MemberId>,
    waiting_to_join: BTreeSet<MemberId>,
    layout: Layout,
    /// By shard: its primary's ordinal.
    primaries: Vec<Option<u8>>,
    /// By shard, like the next: the ordinals of its primary and of the replicas that have a full copy.
    in_sync: Vec<Vec<u8>>,
    second_owners: Vec<Option<(u8, SlotSet)>>,
    unowned_slots: Option<SlotSet>,
    pending_moves: Vec<Move<u16>>,
    is_hibernating: bool,
    window: Window,
    rollout: Option<Rollout>,
}

impl Facts {
    /// Each fact is found from those before it. The snapshot's history is brought up to date.
    pub fn new(mut snapshot: Snapshot) -> Self {
        liveness::note_terminating_pods(&mut snapshot);
        let mut facts = Self {
            is_formed: primary::has_formed(&snapshot),
            whole_views: snapshot
                .members()
                .filter(|member| !member.is_abridged)
                .map(|member| member.id)
                .collect(),
            snapshot,
            waiting_to_join: BTreeSet::new(),
            layout: Layout::default(),
            primaries: Vec::new(),
            in_sync: Vec::new(),
            second_owners: Vec::new(),
            unowned_slots: None,
            pending_moves: Vec::new(),
            is_hibernating: false,
            window: Window::Open,
            rollout: None,
        };
        facts.waiting_to_join = facts.find_waiting_to_join();
        facts.layout = facts.find_layout();
        facts.primaries = facts.of_each_shard(Self::find_primary);
        facts.in_sync = facts.of_each_shard(Self::find_in_sync);
        facts.second_owners = facts.of_each_shard(Self::find_second_owner);
        facts.unowned_slots = facts.find_unowned_slots();
        facts.pending_moves = facts.find_pending_moves();
        facts.is_hibernating = facts.blueprint.spec.hibernated && facts.keeps_awake().is_none();
        facts.window = facts.find_window();
        facts.snapshot.history.timers = facts.find_timers();
        facts.snapshot.history.full_syncs = facts.find_full_syncs();
        facts.rollout = facts.find_rollout();
        facts
    }

    pub fn into_snapshot(self) -> Snapshot {
        self.snapshot
    }

    /// Those that list the nodes of other shards too.
    pub(crate) fn whole_views(&self) -> impl Iterator<Item = &NodeView> {
        self.whole_views.iter().filter_map(|id| self.member(*id)?.view())
    }

    pub(crate) fn is_sample(&self) -> bool {
        self.members().any(|member| member.is_abridged)
    }

    fn of_each_shard<T>(&self, find: impl Fn(&Self, &Shard) -> T) -> Vec<T> {
        self.shards.iter().map(|shard| find(self, shard)).collect()
    }
}

impl Deref for Facts {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

/// So that a stage may be written for the snapshot alone.
impl Borrow<Snapshot> for Facts {
    fn borrow(&self) -> &Snapshot {
        &self.snapshot
    }
}
