//! Names in `spec.extraServices` that are someone else's, as they are until an old release is removed.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;

use crate::facts::Facts;
use crate::snapshot::{NameConflict, ObjectId, ObjectState};
use crate::step::Verdict;

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let names: Vec<_> = taken(facts).map(|id| id.name(&facts.blueprint)).collect();
    let evidence = match names.as_slice() {
        [] => return Vec::new(),
        [name] => format!("Service {name} of spec.extraServices is someone else's"),
        _ => format!("Services {} of spec.extraServices are someone else's", names.join(", ")),
    };
    let fix = "Each is left alone, and is created for this cluster as soon as its name is free.";
    vec![Verdict::warn(Finding::new(reason::NAME_TAKEN, evidence).fix(fix))]
}

pub fn taken(facts: &Facts) -> impl Iterator<Item = ObjectId> {
    facts.objects.iter().filter(|&&(id, state)| is_taken(id, state)).map(|(id, _)| *id)
}

pub fn is_taken(id: ObjectId, state: ObjectState) -> bool {
    matches!((id, state), (ObjectId::ExtraService(_), ObjectState::Conflict(NameConflict::Foreign)))
}
