//! What is read in the same way for every kind.

use serde_json::{Value, json};

use crate::draft::Draft;

/// Where each kind's own name for it is `own`.
pub fn replicas(draft: &mut Draft<'_>, own: &str) -> Option<u8> {
    draft.take_any(&[own, "replicasPerShard", "replicasPerPrimary", "replicasPerMaster"])
}

/// After the kind's own fields.
pub fn translate(draft: &mut Draft<'_>) {
    let settings: [(&str, &[&str]); 2] = [
        ("maxmemory", &["maxmemory", "maxMemory"]),
        (
            "maxmemory-policy",
            &["evictionPolicy", "eviction.policy", "maxmemoryPolicy", "maxMemoryPolicy"],
        ),
    ];
    for (setting, spellings) in settings {
        for path in spellings {
            copy(draft, path, &format!("config.{setting}"));
        }
    }
    for rule in ["podAntiAffinity", "podAffinity", "nodeAffinity"] {
        for path in [rule.to_owned(), format!("scheduling.{rule}")] {
            let is_rule = |key: &String| key.ends_with("DuringSchedulingIgnoredDuringExecution");
            if draft.peek(&path).and_then(Value::as_object).is_some_and(|it| it.keys().all(is_rule))
            {
                copy(draft, &path, &format!("scheduling.affinity.{rule}"));
            }
        }
    }
    for path in ["antiAffinity", "podAntiAffinity"] {
        let word = draft.peek(path).and_then(Value::as_str).map(str::to_lowercase);
        if word.is_some_and(|word| ["required", "hard"].contains(&word.as_str())) {
            draft.take::<Value>(path);
            draft.set_unless_other(path, "scheduling.spread", json!("RequireNodes"));
        }
    }
    refuse_rules_about_lost_labels(draft);
}

pub fn copy(draft: &mut Draft<'_>, from: &str, to: &str) {
    if let Some(value) = draft.take(from) {
        draft.set_unless_other(from, to, value);
    }
}

/// Whether a rule that places pods by other pods' labels has this key.
pub fn places_by(draft: &Draft<'_>, key: &str) -> bool {
    let scheduling = &draft.ours["scheduling"];
    let affinity = &scheduling["affinity"];
    [
        &affinity["podAntiAffinity"],
        &affinity["podAffinity"],
        &scheduling["topologySpreadConstraints"],
    ]
    .iter()
    .any(|rules| rules.to_string().contains(&json!(key).to_string()))
}

/// Such a rule would be kept, and would match none of the pods.
fn refuse_rules_about_lost_labels(draft: &mut Draft<'_>) {
    for key in std::mem::take(&mut draft.lost_labels) {
        if places_by(draft, &key) {
            let why =
                format!("places pods by the label {key:.80}, which differs here: use another");
            draft.block("affinity", why);
        }
    }
}
