//! Which members hear each other on the cluster bus, and how many more it can take in now.

use std::collections::BTreeSet;
use std::time::Duration;

use valkey_operator_contract::MemberId;
use valkey_operator_contract::timing::node_timeout_for;
use valkey_topology::NodeView;

use super::Facts;
use crate::snapshot::{Member, Timer};

const BUS_TIMEOUT: Duration = Duration::from_secs(10);
const BUS_TIME_PER_MEMBER: Duration = Duration::from_millis(300);
const MOST_MEMBERS_COUNTED: usize = 50;
/// A member that joins makes two TLS connections with every other. At most so many members' worth are being made.
const JOINING_AT_ONCE: usize = 8;

/// Two nodes that have heard of no epoch must not meet. They would settle their tie with epoch 1. A primary that
/// has it too then takes a new one, and so outranks a replica that was elected out of its sight.
pub(crate) fn would_reuse_an_epoch(ours: &NodeView, theirs: &NodeView) -> bool {
    let is_new = |view: &NodeView| view.info.current_epoch == 0 && !view.owns_slots();
    is_new(ours) && is_new(theirs)
}

fn awake(member: &Member) -> Option<&NodeView> {
    member.view().filter(|view| view.info.loading.is_none() && !member.is_terminating())
}

impl Facts {
    /// Other members that are up, and that this one does not hear on the bus.
    pub(crate) fn unheard_by<'a>(&'a self, member: &'a Member) -> impl Iterator<Item = &'a Member> {
        let admitted = |member: &'a Member| awake(member).filter(|_| !self.waits_to_join(member));
        let ours = admitted(member).filter(|_| self.is_formed() && !member.is_abridged);
        ours.into_iter().flat_map(move |ours| {
            self.members()
                .filter(move |other| admitted(other).is_some_and(|theirs| is_unheard(ours, theirs)))
        })
    }

    /// The member that it has not heard for all of this time. That it has always missed someone proves nothing.
    pub(crate) fn unheard_for(&self, member: MemberId, time: Duration) -> Option<&Member> {
        let other = self.timed_unheard(member)?;
        self.member(other).filter(|_| self.has_lasted(Timer::BusUnreachable(member, other), time))
    }

    pub(super) fn bus_timer(&self, member: &Member) -> Option<Timer> {
        let timed = self.timed_unheard(member.id);
        let other = self.unheard_by(member).min_by_key(|other| Some(other.id) != timed)?;
        Some(Timer::BusUnreachable(member.id, other.id))
    }

    fn timed_unheard(&self, member: MemberId) -> Option<MemberId> {
        let lowest = Timer::BusUnreachable(member, MemberId { shard: 0, ordinal: 0 });
        match *self.history.timers.range(lowest..).next()?.0 {
            Timer::BusUnreachable(observer, other) if observer == member => Some(other),
            _ => None,
        }
    }

    /// How long the bus may take to link a pair. It grows with their number, and gossip's pace follows the node timeout.
    pub(crate) fn bus_timeout(&self) -> Duration {
        let members = self.members().take(MOST_MEMBERS_COUNTED).count() as u32;
        (BUS_TIMEOUT + BUS_TIME_PER_MEMBER * members).max(3 * self.node_timeout())
    }

    /// Whether it has met nobody, and is to meet nobody until others have joined.
    pub(crate) fn waits_to_join(&self, member: &Member) -> bool {
        self.waiting_to_join.contains(&member.id)
    }

    pub(super) fn find_waiting_to_join(&self) -> BTreeSet<MemberId> {
        let is_unmet = |view: &NodeView| {
            view.nodes.peers().next().is_none()
                && self.views().all(|other| {
                    other.id() == view.id()
                        || (other.nodes.get(view.id()).is_none()
                            && !other.nodes.is_meeting(view.ip)
                            && !view.nodes.is_meeting(other.ip))
                })
        };
        let awake = self.members().filter_map(|member| Some((member.id, awake(member)?)));
        let (unmet, admitted): (Vec<_>, Vec<_>) = awake.partition(|(_, view)| is_unmet(view));
        if unmet.is_empty() {
            return BTreeSet::new();
        }
        // Between two members that have long missed someone, a path is blocked and no work is in progress.
        let blocked_after = self.bus_timeout();
        let admitted: Vec<_> = (admitted.into_iter())
            .map(|(id, view)| (view, self.unheard_for(id, blocked_after).is_some()))
            .collect();
        let being_made_by = |&(ours, we_are_blocked): &(&NodeView, bool)| {
            let others = admitted.iter().filter(|(_, is_blocked)| !(we_are_blocked && *is_blocked));
            others.filter(|(theirs, _)| is_unheard(ours, theirs)).count()
        };
        let (mut links, mut size) =
            (admitted.iter().map(being_made_by).sum::<usize>(), admitted.len());
        let most = self.most_links_being_made();
        let has_room = |_: &(MemberId, &NodeView)| {
            (links, size) = (links + 2 * size, size + 1);
            links <= most
        };
        unmet.into_iter().skip_while(has_room).map(|(id, _)| id).collect()
    }

    /// Fewer while the node timeout is still that of a smaller cluster, and a delay sooner looks like a failure.
    fn most_links_being_made(&self) -> usize {
        let members = self.members().count();
        let share = self.shortest_node_timeout().div_duration_f32(node_timeout_for(members));
        let at_once = (JOINING_AT_ONCE as f32 * share) as usize;
        2 * members * at_once.clamp(1, JOINING_AT_ONCE)
    }
}

fn is_unheard(ours: &NodeView, theirs: &NodeView) -> bool {
    !ours.hears(theirs) && !would_reuse_an_epoch(ours, theirs)
}
