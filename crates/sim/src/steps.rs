//! What each step does to the model.

use std::net::IpAddr;

use valkey_operator_api::{PromotionCause, Request};
use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::pass::StepError;
use valkey_operator_reconcile::{Expected, Snapshot, Step};
use valkey_topology::{Failover, Operation, SlotSet};

use crate::Millis;
use crate::kubernetes::{Pod, Pvc, StatefulSet};
use crate::operator::Pending;
use crate::recipe::Recipe;
use crate::valkey::Progress;
use crate::world::{World, chance};

impl World {
    /// Carries a step out if its preconditions hold.
    pub fn take(&mut self, pending: &Pending, step: &Step) -> Result<(), StepError> {
        let snapshot = &pending.pass.facts;
        match step {
            Step::Operate { member, expected, operation } => {
                let ip = self.server_of(snapshot, *member, expected)?;
                if let Operation::AddSlots(slots) = operation
                    && expected.owns_slots
                {
                    let is_known = self.requests.contains_key(&Request::AcceptLoss)
                        || has_lost_all(snapshot, member.shard);
                    self.note_added(member.shard, slots, is_known);
                }
                self.network
                    .run(ip, operation)
                    .map_err(|why| if why == "unknown node" { outdated() } else { failed(why) })?;
                if *operation == Operation::Failover(Failover::Takeover) {
                    self.network.server(ip).promoted =
                        Some((snapshot.now.as_millis() as Millis, self.now()));
                }
                Ok(())
            }
            Step::MoveKeys { from, to, slots } => {
                let (source, target) = (
                    self.server_of(snapshot, from.0, &from.1)?,
                    self.server_of(snapshot, to.0, &to.1)?,
                );
                self.move_some(source, target, slots)
                    .then_some(())
                    .ok_or_else(|| failed("a server refuses"))
            }
            Step::CopyFunctions { .. } => Ok(()),
            Step::ChangeRole { member, expected, change } => {
                let ip = self.server_of(snapshot, *member, expected)?;
                self.network.change_role(ip, change).map_err(failed)
            }
            Step::Disconnect { member } => {
                let ip = self.answering_server(snapshot, *member)?;
                self.network.server(ip).has_clients = false;
                Ok(())
            }
            Step::CommandAgent { member, command } => {
                let (uid, _) = self.connection(snapshot, *member)?;
                self.command_agent(uid, *command)
                    .ok_or_else(|| failed("no answer"))?
                    .then_some(())
                    .ok_or_else(outdated)
            }
            Step::Configure { member, apply } => {
                let (uid, _) = self.connection(snapshot, *member)?;
                self.dry_run(uid, pending.recipe, *apply).ok_or_else(|| failed("no answer"))
            }
            _ if !self.is_api_up() => Err(failed("the API server does not answer")),
            _ => self.call_api(pending, step).then_some(()).ok_or_else(outdated),
        }
    }

    fn call_api(&mut self, Pending { pass, recipe, secret }: &Pending, step: &Step) -> bool {
        let (snapshot, recipe) = (&pass.facts, *recipe);
        match step {
            Step::WriteSecrets(_) => {
                self.secret = Some(secret.clone());
                true
            }
            Step::RefreshMounts { member, revision } => {
                change(self.api.pods.get_mut(member), |pod| {
                    pod.refreshed_revision = revision.parse().ok()
                })
            }
            Step::RecordPrimary { version, record } => {
                let service =
                    Some(&mut self.api.service).filter(|service| service.0.to_string() == *version);
                change(service, |service| *service = (service.0 + 1, Some(record.clone())))
            }
            Step::MarkPvc { member, uid, record } => {
                change(self.pvc(*member, uid), |pvc| pvc.record = Some(record.for_agents()))
            }
            Step::Route { member, uid, routing } => {
                change(self.pod(*member, uid), |pod| pod.routing = *routing)
            }
            Step::CreateStatefulSet { shard, size } => {
                let spare = (*size > snapshot.blueprint.members_per_shard()).then(|| size - 1);
                let stateful_set = StatefulSet {
                    uid: self.new_uid(),
                    size: *size,
                    template: recipe,
                    fallback: None,
                    spare,
                    revoked_epoch: None,
                };
                self.api.stateful_sets.entry(*shard).or_insert(stateful_set).uid == stateful_set.uid
            }
            Step::OrphanStatefulSet { shard, uid } => {
                let is_gone = self.stateful_set(*shard, uid).is_some()
                    && self.api.stateful_sets.remove(shard).is_some();
                let pods = self
                    .api
                    .pods
                    .iter_mut()
                    .filter(|(member, _)| is_gone && member.shard == *shard);
                pods.for_each(|(_, pod)| pod.owner = None);
                is_gone
            }
            Step::DeleteStatefulSet { shard, uid } => {
                let is_gone = self.stateful_set(*shard, uid).is_some()
                    && self.api.stateful_sets.remove(shard).is_some();
                for (_, pod) in
                    self.api.pods.iter_mut().filter(|(member, _)| is_gone && member.shard == *shard)
                {
                    pod.deleted.get_or_insert(false);
                }
                is_gone
            }
            Step::WriteTemplate { shard, uid, is_canary } => {
                change(self.stateful_set(*shard, uid), |set| {
                    let recipe = Recipe { persistent: set.template.persistent, ..recipe };
                    (set.fallback, set.template) =
                        (is_canary.then(|| set.fallback.unwrap_or(set.template)), recipe);
                })
            }
            Step::RestoreTemplate { shard, uid } => change(self.stateful_set(*shard, uid), |set| {
                set.template = set.fallback.take().unwrap_or(set.template)
            }),
            Step::SaveShardSettings { shard, uid } => {
                change(self.stateful_set(*shard, uid), |set| set.template.tuning = recipe.tuning)
            }
            Step::Resize { shard, uid, from, to, spare } => {
                if *to == 1
                    && snapshot.blueprint.spec.replicas == 0
                    && self.is_evicting_pod_without_volume(*shard)
                {
                    self.ledger.evicted_during_removal.insert(*shard);
                }
                change(self.stateful_set(*shard, uid).filter(|set| set.size == *from), |set| {
                    (set.size, set.spare) =
                        (*to, if to > from { spare.then(|| to - 1) } else { set.spare });
                })
            }
            Step::RevokeWriteLease { shard, uid, epoch } => {
                change(self.stateful_set(*shard, uid), |set| set.revoked_epoch = *epoch)
            }
            // The budget goes only once the operator has seen that there are no replicas.
            Step::EvictPod { member, .. }
                if snapshot.blueprint.spec.replicas > 0 && !self.budget_allows(*member) =>
            {
                false
            }
            Step::DeletePod { member, uid } | Step::EvictPod { member, uid } => {
                change(self.pod(*member, uid), |pod| _ = pod.deleted.get_or_insert(false))
            }
            Step::MarkForRestart { member, uid } => {
                change(self.pod(*member, uid), |pod| pod.marked_for_restart = true)
            }
            Step::SavePodSettings { member, uid } => {
                change(self.pod(*member, uid), |pod| pod.recipe.tuning = recipe.tuning)
            }
            Step::DeletePvc { member, uid } => {
                change(self.pvc(*member, uid), |pvc| pvc.terminating = true)
            }
            Step::RetirePvc { member, uid, retired } => {
                change(self.pvc(*member, uid), |pvc| pvc.retired = *retired)
            }
            Step::CloseRequest { request, value, .. } => {
                self.requests.get(request) == Some(value) && self.requests.remove(request).is_some()
            }
            _ => panic!("the model never gives cause to {step}"),
        }
    }

    /// Far more slots at a time than in reality. In a storm the last few are left at any stage.
    fn move_some(&mut self, source: IpAddr, target: IpAddr, slots: &SlotSet) -> bool {
        let count =
            if chance(&mut self.rng.operator, 30) { 0 } else { self.rng.operator.usize(..2000) };
        let whole: SlotSet = slots.iter().take(count).collect();
        let last: SlotSet = slots.iter().skip(count).take(20).collect();
        let stages = [Progress::Importing, Progress::Open, Progress::Sent, Progress::Claimed];
        let stage = if self.jitter && chance(&mut self.rng.operator, 50) {
            stages[self.rng.operator.usize(..stages.len())]
        } else {
            Progress::Done
        };
        self.network.move_keys(source, target, &whole, Progress::Done)
            && self.network.move_keys(source, target, &last, stage)
    }

    fn connection(
        &self,
        snapshot: &Snapshot,
        member: MemberId,
    ) -> Result<(u64, IpAddr), StepError> {
        snapshot
            .member(member)
            .and_then(|member| self.reach(member))
            .ok_or_else(|| failed("no answer"))
    }

    fn answering_server(&self, snapshot: &Snapshot, member: MemberId) -> Result<IpAddr, StepError> {
        let (_, ip) = self.connection(snapshot, member)?;
        self.network
            .servers
            .get(&ip)
            .filter(|server| !server.is_stalled())
            .map(|_| ip)
            .ok_or_else(|| failed("no answer"))
    }

    fn server_of(
        &self,
        snapshot: &Snapshot,
        member: MemberId,
        expected: &Expected,
    ) -> Result<IpAddr, StepError> {
        let ip = self.answering_server(snapshot, member)?;
        (Expected::of(&self.network.servers[&ip].view(self.now())) == *expected)
            .then_some(ip)
            .ok_or_else(outdated)
    }

    fn stateful_set(&mut self, shard: u16, uid: &str) -> Option<&mut StatefulSet> {
        self.api
            .stateful_sets
            .get_mut(&shard)
            .filter(|stateful_set| stateful_set.uid.to_string() == uid)
    }

    fn pod(&mut self, member: MemberId, uid: &str) -> Option<&mut Pod> {
        self.api.pods.get_mut(&member).filter(|pod| pod.uid.to_string() == uid)
    }

    fn pvc(&mut self, member: MemberId, uid: &str) -> Option<&mut Pvc> {
        self.api.pvcs.get_mut(&member).filter(|pvc| pvc.uid.to_string() == uid)
    }
}

fn change<T>(object: Option<&mut T>, edit: impl FnOnce(&mut T)) -> bool {
    object.map(edit).is_some()
}

fn failed(why: &str) -> StepError {
    StepError::Failed(why.to_owned())
}

fn outdated() -> StepError {
    StepError::Outdated("a precondition does not hold".to_owned())
}

/// Whether the last that status has said of the shard is that no copy of its data was left.
fn has_lost_all(snapshot: &Snapshot, shard: u16) -> bool {
    let last = snapshot.previous.promotions.iter().find(|promotion| promotion.shard == shard);
    last.is_some_and(|last| last.cause == PromotionCause::DataLost)
}
