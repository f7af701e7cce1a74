//! What a user does to the spec.

use crate::Fault;
use std::sync::Arc;

use valkey_operator_api::{MaintenanceWindow, Mode, Request};
use valkey_operator_reconcile::snapshot::PodRevision;

use crate::recipe::Recipe;
use crate::world::World;

/// The simulated clock begins on the first of January.
fn distant_window() -> Option<MaintenanceWindow> {
    serde_yaml::from_str("{schedule: 0 0 1 6 *, durationMinutes: 60}").ok()
}

impl World {
    pub fn change(&mut self, edit: Fault, value: u8) {
        let (spec, recipe) = (&mut Arc::make_mut(&mut self.blueprint).spec, &mut self.recipe);
        match edit {
            Fault::SetReplicas => spec.replicas = value,
            Fault::SetShards if spec.mode == Mode::Replication => spec.replicas = value.min(3),
            Fault::SetShards => spec.shards = value.into(),
            Fault::RestartAll => drop(self.requests.insert(Request::Restart, "all".to_owned())),
            Fault::SetLabel => recipe.label = value,
            Fault::Upgrade => recipe.major = 9,
            Fault::SetLiveSetting => recipe.tuning.live = value,
            Fault::SetFixedSetting => recipe.tuning.fixed = value,
            Fault::AddPersistence => recipe.persistent = true,
            Fault::BadImage => recipe.cannot_pull ^= true,
            Fault::BadSetting => recipe.tuning.is_bad ^= true,
            Fault::Hibernate => spec.hibernated = recipe.persistent && !spec.hibernated,
            Fault::Pause => spec.paused ^= true,
            Fault::CloseWindow => {
                spec.maintenance_window = spec.maintenance_window.take().xor(distant_window())
            }
            _ => panic!("{edit:?} is no edit of the resource"),
        }
        self.tell(format_args!("EDIT {edit:?} {value}"));
        self.apply_spec();
    }

    pub fn take_back_bad_changes(&mut self) {
        (self.recipe.cannot_pull, self.recipe.tuning.is_bad) = (false, false);
        let spec = &mut Arc::make_mut(&mut self.blueprint).spec;
        (spec.hibernated, spec.paused) = (false, false);
        self.apply_spec();
    }

    pub fn apply_spec(&mut self) {
        self.recipe.write_into(&mut Arc::make_mut(&mut self.blueprint).spec);
        self.desired = self.blueprint.desired_revision();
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
