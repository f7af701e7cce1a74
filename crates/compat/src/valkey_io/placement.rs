use serde_json::{Value, json};
use valkey_operator_api::label;

use crate::common;
use crate::draft::Draft;

pub fn translate(draft: &mut Draft<'_>) {
    // At the top level, a constraint was scoped to its shard.
    let scoped = draft
        .take::<Vec<serde_json::Map<String, Value>>>("topologySpreadConstraints")
        .into_iter()
        .flatten()
        .map(|mut constraint| {
            constraint
                .entry("labelSelector")
                .or_insert(json!({"matchLabels": {label::CLUSTER: draft.name}}));
            constraint.insert("matchLabelKeys".into(), json!([label::SHARD]));
            Value::Object(constraint)
        });
    let (mut constraints, name): (Vec<_>, _) = (scoped.collect(), draft.name);
    constraints.extend(
        draft.take::<Vec<Value>>("scheduling.topologySpreadConstraints").into_iter().flatten(),
    );
    for field in ["tolerations", "nodeSelector", "affinity", "priorityClassName"] {
        let ours = format!("scheduling.{field}");
        draft.copy(field, &ours);
        common::copy(draft, &ours, &ours);
    }
    for (domain, key) in
        [("node", "kubernetes.io/hostname"), ("zone", "topology.kubernetes.io/zone")]
    {
        let path = |of: &str| format!("scheduling.{domain}.spread.{of}.mode");
        let [shard, primaries, pods] = ["shard", "primaries", "pods"].map(|of| {
            draft
                .choice(&path(of), &["Required", "Preferred", "Disabled"])
                .filter(|mode| *mode != "Disabled")
                .map(|mode| mode == "Required")
        });
        let evenly = |is_required, within: &[&str]| {
            let otherwise = if is_required { "DoNotSchedule" } else { "ScheduleAnyway" };
            json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": otherwise, "labelSelector": {"matchLabels": {label::CLUSTER: name}}, "matchLabelKeys": within})
        };
        match (shard, domain) {
            (Some(true), "node") => draft.set("scheduling.spread", "RequireNodes"),
            // A shard may have more pods than there are zones.
            (Some(true), _) => constraints.push(evenly(true, &[label::SHARD])),
            _ => {}
        }
        if primaries == Some(true) {
            draft.block(
                &path("primaries"),
                "can only be Preferred: any pod can become primary, and the operator spreads them by switching over",
            );
        }
        constraints.extend(pods.map(|is_required| evenly(is_required, &[])));
    }
    if !constraints.is_empty() {
        draft.set("scheduling.topologySpreadConstraints", constraints);
    }
    draft.refuse(
        "scheduling.zone.pinning",
        "is not offered, and decides where data lives: use scheduling.affinity and zone.spread",
    );
    draft.lost_labels.push("valkey.io/node-index".to_owned());
    let path = if draft.peek("podDisruptionBudget").is_some_and(Value::is_string) {
        "podDisruptionBudget"
    } else {
        "podDisruptionBudget.mode"
    };
    if draft.choice(path, &["Managed", "Cluster", "Disabled"]) == Some("Disabled") {
        draft.set("scheduling.disruptionBudget", false);
    }
}

/// Makes rules that select that operator's pods by its own labels select ours.
pub fn keep_labels_of_rules(draft: &mut Draft<'_>) {
    const SHARD: &str = "valkey.io/shard-index";
    if common::places_by(draft, SHARD) {
        let renamed = draft.ours["scheduling"].to_string().replace(SHARD, label::SHARD);
        draft.set("scheduling", serde_json::from_str::<Value>(&renamed).unwrap_or_default());
    }
    let constant =
        [("app.kubernetes.io/component", "valkey-node"), ("app.kubernetes.io/part-of", "valkey")];
    for (key, value) in constant {
        if common::places_by(draft, key) && draft.ours["pod"]["labels"][key].is_null() {
            draft.ours["pod"]["labels"][key] = value.into();
        }
    }
}
