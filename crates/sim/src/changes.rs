//! What a user does to the spec.

use std::sync::Arc;

use valkey_operator_api::{Mode, Request};
use valkey_operator_reconcile::snapshot::PodRevision;

use crate::recipe::Recipe;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Replicas,
    Shards,
    Restart,
    Label,
    Upgrade,
    LiveSetting,
    FixedSetting,
    AddPersistence,
    /// These three are taken back when they are made again, or when the storm ends.
    BadImage,
    BadSetting,
    Hibernate,
}

impl World {
    pub fn change(&mut self, change: Change) {
        let (spec, recipe) = (&mut Arc::make_mut(&mut self.blueprint).spec, &mut self.recipe);
        match change {
            Change::Replicas => spec.replicas = self.rng.u8(0..=2),
            Change::Shards if spec.mode == Mode::Replication => spec.replicas = self.rng.u8(1..=3),
            Change::Shards => {
                spec.shards = self.rng.u16(spec.shards.max(3) - 2..=spec.shards.min(3) + 2)
            }
            Change::Restart => drop(self.requests.insert(Request::Restart, "all".to_owned())),
            Change::Label => recipe.label = self.rng.u8(..3),
            Change::Upgrade => recipe.major = 9,
            Change::LiveSetting => recipe.tuning.live = self.rng.u8(..3),
            Change::FixedSetting => recipe.tuning.fixed = self.rng.u8(..3),
            Change::AddPersistence => recipe.persistent = true,
            Change::BadImage => recipe.cannot_pull ^= true,
            Change::BadSetting => recipe.tuning.is_bad ^= true,
            Change::Hibernate => spec.hibernated = recipe.persistent && !spec.hibernated,
        }
        self.apply_spec();
    }

    pub fn take_back_bad_changes(&mut self) {
        (self.recipe.cannot_pull, self.recipe.tuning.is_bad) = (false, false);
        Arc::make_mut(&mut self.blueprint).spec.hibernated = false;
        self.apply_spec();
    }

    pub fn apply_spec(&mut self) {
        self.recipe.write_into(&mut Arc::make_mut(&mut self.blueprint).spec);
        self.desired = self.blueprint.desired_revision();
        let (spec, recipe) = (&self.blueprint.spec, self.recipe);
        let state = if spec.hibernated { "hibernated" } else { "awake" };
        self.tell(format!(
            "the spec has {:?} with {} shards and {} replicas, {state}, {recipe:?}",
            spec.mode, spec.shards, spec.replicas
        ));
    }

    /// What the operator would read off a pod that is made so.
    pub fn revision(&self, recipe: Recipe) -> PodRevision {
        let describe = || {
            let mut blueprint = (*self.blueprint).clone();
            recipe.write_into(&mut blueprint.spec);
            let desired = blueprint.desired_revision().expect("a valid spec");
            PodRevision {
                spec_digest: desired.spec_digest,
                settings: desired.settings_digest,
                image: blueprint.image().to_owned(),
                agent_image: blueprint.agent_image().to_owned(),
            }
        };
        self.revisions.borrow_mut().entry(recipe).or_insert_with(describe).clone()
    }
}
