//! What each step does to the model.

use std::net::IpAddr;

use valkey_operator_api::Request;
use valkey_operator_contract::MemberId;
use valkey_operator_reconcile::{Expected, Snapshot, Step};
use valkey_topology::{Operation, SlotSet};

use crate::kubernetes::{Pod, Pvc, StatefulSet};
use crate::recipe::Recipe;
use crate::valkey::Progress;
use crate::world::World;

impl World {
    /// Carries a step out if its preconditions hold. `recipe` is that of the snapshot's spec.
    pub fn take(&mut self, snapshot: &Snapshot, recipe: Recipe, step: &Step, stormy: bool) -> bool {
        match step {
            Step::Operate { member, expected, operation } => {
                if let Operation::AddSlots(slots) = operation
                    && expected.owns_slots
                    && self.requests.contains_key(&Request::AcceptLoss)
                {
                    self.ledger.note_emptied(slots);
                }
                self.server_of(snapshot, *member, expected)
                    .is_some_and(|ip| self.network.run(ip, operation).is_ok())
            }
            Step::MoveKeys { from, to, slots } => {
                let ends = self
                    .server_of(snapshot, from.0, &from.1)
                    .zip(self.server_of(snapshot, to.0, &to.1));
                ends.is_some_and(|(source, target)| self.move_some(source, target, slots, stormy))
            }
            Step::CopyFunctions { .. } => true,
            Step::ChangeRole { member, expected, change } => self
                .server_of(snapshot, *member, expected)
                .is_some_and(|ip| self.network.change_role(ip, change).is_ok()),
            Step::Disconnect { member } => {
                let ip = self.connected(snapshot, *member).and_then(|pod| pod.ip);
                change(ip.and_then(|ip| self.network.servers.get_mut(&ip)), |server| {
                    server.has_clients = false
                })
            }
            Step::RecordPrimary { version, record } => {
                let service =
                    Some(&mut self.api.service).filter(|service| service.0.to_string() == *version);
                change(service, |service| *service = (service.0 + 1, Some(record.clone())))
            }
            Step::MarkPvc { member, uid, record } => change(self.pvc(*member, uid), |pvc| {
                pvc.record = Some((record.term, record.primary))
            }),
            Step::Route { member, uid, routing } => {
                change(self.pod(*member, uid), |pod| pod.routing = *routing)
            }
            Step::CommandAgent { member, command } => self
                .connected(snapshot, *member)
                .map(|pod| self.command_agent(pod.uid, *command))
                .is_some(),
            Step::Configure { member, apply } => self
                .connected(snapshot, *member)
                .map(|pod| self.propose(pod.uid, recipe, *apply))
                .is_some(),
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
                self.stateful_set(*shard, uid).is_some()
                    && self.api.stateful_sets.remove(shard).is_some()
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
                change(self.stateful_set(*shard, uid).filter(|set| set.size == *from), |set| {
                    (set.size, set.spare) =
                        (*to, if to > from { spare.then(|| to - 1) } else { set.spare });
                })
            }
            Step::RevokeWriteLease { shard, uid, epoch } => {
                change(self.stateful_set(*shard, uid), |set| set.revoked_epoch = *epoch)
            }
            Step::EvictPod { member, .. }
                if self.blueprint.spec.replicas > 0 && !self.budget_allows(*member) =>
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
            Step::WriteSecrets(_)
            | Step::Apply(_)
            | Step::Remove(_)
            | Step::AdoptStatefulSet { .. }
            | Step::GrowPvc { .. }
            | Step::OwnPvc { .. }
            | Step::CreateRestoreJob(_)
            | Step::DeleteRestoreJob { .. }
            | Step::StartBackup { .. }
            | Step::RefreshMounts { .. } => panic!("the model never gives cause to {step}"),
        }
    }

    /// Far more slots at a time than in reality. In a storm the last few are left at any stage.
    fn move_some(&mut self, source: IpAddr, target: IpAddr, slots: &SlotSet, stormy: bool) -> bool {
        let count = if self.chance(30) { 0 } else { self.rng.usize(..2000) };
        let whole: SlotSet = slots.iter().take(count).collect();
        let last: SlotSet = slots.iter().skip(count).take(20).collect();
        let stages = [Progress::Importing, Progress::Open, Progress::Sent, Progress::Claimed];
        let stage = if stormy && self.chance(50) {
            stages[self.rng.usize(..stages.len())]
        } else {
            Progress::Done
        };
        self.network.move_keys(source, target, &whole, Progress::Done)
            && self.network.move_keys(source, target, &last, stage)
    }

    fn connected(&self, snapshot: &Snapshot, member: MemberId) -> Option<Pod> {
        let observed = &snapshot.member(member)?.pod.as_ref()?.uid;
        self.api
            .pods
            .get(&member)
            .copied()
            .filter(|pod| pod.uid.to_string() == *observed && self.operator_reaches(pod))
    }

    fn server_of(
        &self,
        snapshot: &Snapshot,
        member: MemberId,
        expected: &Expected,
    ) -> Option<IpAddr> {
        let server = self.network.servers.get(&self.connected(snapshot, member)?.ip?)?;
        (Expected::of(&server.view(self.now())) == *expected).then_some(server.ip)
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
