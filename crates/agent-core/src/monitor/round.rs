//! What follows from one look at the server.

use std::sync::Arc;

use valkey_operator_contract::Phase;
use valkey_topology::NodeView;

use super::eligibility::FailoverEligibility;
use super::listeners::Listeners;
use super::own_lease::OwnLease;
use super::sync_permit::SyncPermit;
use super::write_block::WriteBlock;
use super::{BUSY_INTERVAL, HEALTHY_RUN, Monitor, SWITCHOVER_INTERVAL, Task, imports};
use crate::context::Context;
use crate::effect::{Effect, Request};
use crate::skipped_load::Progress;

impl Monitor {
    pub(super) fn observed(&mut self, context: &mut Context, view: Arc<NodeView>) {
        (self.answered_at, context.status.hung) = (context.now.elapsed, false);
        let is_loaded = view.info.loading.is_none();
        self.is_loading = !is_loaded;
        match self.skipped_load.as_mut().map(|skipped| skipped.observe(context, &view)) {
            Some(Progress::Copied) => {
                self.skipped_load = None;
                context.persisted.aof_behind = true;
                context.emit(Effect::SaveState);
            }
            Some(Progress::GivenUp) => {
                return self.kill(context, "it has no copy of the primary that it started beside, so it loads its own files");
            }
            Some(Progress::Waiting) | None => {}
        }
        let has_data = is_loaded && self.skipped_load.is_none();
        if let Some(values) = self.after_loading.clone().filter(|_| has_data) {
            if !values.is_empty() {
                return self.queue.push_back(Task::EndLoading(values));
            }
            self.end_loading(context);
        }
        if self.memory.lacks_room_to_sync(&context.config, &view)
            && context.status.phase != Phase::Stopping
        {
            self.kill(context, "it has dropped its old copy, to make room for a full sync");
        }
        if view.info.upstream.is_some_and(|link| link.syncing) {
            context.persisted.note_full_sync(context.now.wall);
        }
        if !is_loaded {
            self.tenures.observe_loading(&view);
            return self.readiness.publish(context, &view, self.serves_replicas());
        }
        let is_confirmed = std::mem::take(&mut context.commands.is_confirmed_primary);
        self.sync_permit =
            if is_confirmed { SyncPermit::Granted } else { self.sync_permit.after(&view) };
        if is_confirmed || view.follows().is_some() {
            context.set_role_unconfirmed(false);
        }
        self.queue.push_back(Task::LoadAccess(view));
    }

    pub(super) fn end_loading(&mut self, context: &mut Context) {
        let config = &context.config;
        self.after_loading = None;
        context.persisted.databases = Some(config.settings.databases(config.node.replication_mode));
    }

    /// Only now that the server has its users may status say that it serves replicas, or may it take writes.
    pub(super) fn conclude_round(&mut self, context: &mut Context, view: Arc<NodeView>) {
        let serves_replicas = self.serves_replicas();
        let awaited_data = !std::mem::replace(&mut context.status.serves_replicas, serves_replicas);
        context.status.files.take_if(|_| serves_replicas);
        context.status.gave_up_slots &= !serves_replicas;
        context.status.detail.take_if(|_| view.info.uptime_seconds >= HEALTHY_RUN.as_secs());
        self.tenures.observe(context, &view, self.sync_permit == SyncPermit::Replaced);
        // Until then the saved state describes the files, which say more than the server does.
        context.status.has_unloaded_files = self.skipped_load.is_some();
        if (serves_replicas || !view.info.standalone) && self.skipped_load.is_none() {
            // A small full sync fits between two looks: since the last one, or before the next.
            context.persisted.aof_behind |= awaited_data;
            context.persisted.observe(&view.info, context.now.wall);
            context.persisted.aof_behind |= self.sync_permit == SyncPermit::Pending;
        }
        let before = self.view.as_ref().unwrap_or(&view);
        self.write_block =
            self.write_block.after_quorum_loss(&context.config, before, &view).after(&view);
        let status = &mut context.status;
        if let Some(tenure) =
            status.tenure.as_ref().filter(|_| self.write_block == WriteBlock::Lifted)
        {
            status.last_writable_tenure = Some(tenure.id.clone());
        }
        context.follows = view.primary().and_then(|primary| primary.address.ip);
        self.eligibility = match context.hears_stalled_primary() {
            true => FailoverEligibility::Ineligible,
            false => self.eligibility.after(&context.config, &view),
        };
        // A single shard has no quorum to lose, so its primary must stop when it loses its replicas.
        self.in_single_shard = view.nodes.owners().count() <= 1;
        self.readiness.publish(context, &view, serves_replicas);

        self.follow_role(context, &view);
        self.queue.extend(self.to_meet.map(Task::Meet));
        self.queue.extend(
            self.snapshots.is_due(context, view.info.persistence).then_some(Task::SaveSnapshot),
        );
        self.queue.extend(self.memory.changes(&context.config, &view).map(Task::FitMemory));
        self.queue.extend(self.rewrites.observe(context, &view.info).map(Task::PutOffRewrites));
        // Anything else that is urgent comes from the operator, whose calls begin a round.
        // A mark expires or the primary falls silent again, and then an election must not wait.
        let sits_out_election = self.eligibility == FailoverEligibility::Ineligible
            && view.info.is_linked_replica()
            && view.primary().is_some_and(|primary| primary.is_failing());
        if self.switchover.awaits_look() {
            self.next_round = self.next_round.min(context.now.elapsed + SWITCHOVER_INTERVAL);
        } else if matches!(
            self.write_block,
            WriteBlock::AwaitingQuorum(_) | WriteBlock::Isolated(_)
        ) || sits_out_election
            || context.status.phase == Phase::Stopping
        {
            self.next_round = self.next_round.min(context.now.elapsed + BUSY_INTERVAL);
        }
        self.view = Some(view);
    }

    fn follow_role(&mut self, context: &mut Context, view: &Arc<NodeView>) {
        if self.wanted_restrictions(context).fence == Some(true) {
            self.own_lease.observe(context, view, self.asked_at);
        } else {
            self.own_lease = OwnLease::default();
        }
        if view.owns_slots() {
            context.forwarding.note_own_primary();
        }
        context.forwarding.expire(context.now.elapsed);
        // The Service leads to a copy of an outside primary on purpose.
        context.forwarding.is_in_service &= context.config.hands_over();
        self.switchover.observe(context, view, self.listeners != Listeners::Agent);

        let mut requests = self.client_limit.observe(context, view.info.clients);
        if !self.switchover.is_under_way() {
            requests.extend(self.rejoin.observe(context, view).map(Request::Follow));
        }
        requests
            .extend(self.stale_reads.observe(context, view).then_some(Request::DisconnectClients));
        // A node pauses its writes while it gives up slots, in a switchover or a move.
        let has_given_up_slots = self.view.as_ref().is_some_and(|before| {
            !before.myself().slots.difference(&view.myself().slots).is_empty()
        });
        if has_given_up_slots && !view.info.standalone {
            self.stuck_clients.note_pause(context.now.elapsed);
        }
        let is_due = self.stuck_clients.take_due(context.now.elapsed);
        requests.extend(is_due.then_some(Request::DisconnectStuckClients));
        let slots = imports::to_close(&context.config, view);
        requests.extend((!slots.is_empty()).then_some(Request::CloseImports(slots)));
        self.queue.extend(requests.into_iter().map(Task::Other));
    }
}
