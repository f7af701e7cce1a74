//! The pods: their size, volumes, placement and identity.

use serde_json::{Value, json};

use super::{Layout, section, switch};
use crate::{items, pods, printed, text};
use valkey_operator_compat::draft::Draft;
use valkey_operator_compat::security;

/// CPU and memory, as requests and then as limits.
const PRESETS: [(&str, [&str; 4]); 7] = [
    ("nano", ["100m", "128Mi", "150m", "192Mi"]),
    ("micro", ["250m", "256Mi", "375m", "384Mi"]),
    ("small", ["500m", "512Mi", "750m", "768Mi"]),
    ("medium", ["500m", "1Gi", "750m", "1536Mi"]),
    ("large", ["1", "2Gi", "1500m", "3Gi"]),
    ("xlarge", ["1", "3Gi", "3", "6Gi"]),
    ("2xlarge", ["1", "3Gi", "6", "12Gi"]),
];

pub fn translate(draft: &mut Draft<'_>, layout: &Layout) {
    // The cluster charts have these at the top.
    let at =
        |field: &str| if layout.chart.is_cluster() { field.to_owned() } else { layout.at(field) };
    resources(draft, layout);
    persistence(draft, &at("persistence"), &at("persistentVolumeClaimRetentionPolicy"));
    for (path, kind) in [
        ("commonLabels".to_owned(), "labels"),
        (layout.at("podLabels"), "labels"),
        (layout.at("podAnnotations"), "annotations"),
    ] {
        pods::marks(draft, &path, kind);
    }
    placement(draft, layout);
    if [at("pdb.create"), "pdb.create".into()].iter().any(|path| !switch(draft, path, true)) {
        draft.set("scheduling.disruptionBudget", false);
    }
    pods::grace_period(draft, &layout.at("terminationGracePeriodSeconds"));
    security_contexts(draft, &at("podSecurityContext"), &at("containerSecurityContext"));
    // One that the chart has created is deleted with it.
    for account in ["serviceAccount".to_owned(), layout.at("serviceAccount")] {
        if draft.peek(&format!("{account}.create")) == Some(&json!(false)) {
            draft.copy(&format!("{account}.name"), "pod.serviceAccountName");
        }
    }
    images(draft);
}

fn resources(draft: &mut Draft<'_>, layout: &Layout) {
    let field = layout.at("resourcesPreset");
    let names: Vec<_> = PRESETS.iter().map(|(name, _)| *name).chain(["none"]).collect();
    let preset = draft.choice(&field, &names);
    if pods::resources(draft, &layout.at("resources"), "resources") {
        return;
    }
    let preset = match (preset, layout.chart.has_default_limits()) {
        (Some(name), _) => name,
        (None, Some(true)) => "nano",
        (None, Some(false)) => "none",
        (None, None) => {
            let why = "has a default that depends on the chart's version, so no limits are set: pass the version in --chart, or add spec.resources";
            return draft.note(&field, why);
        }
    };
    if let Some((_, [cpu, memory, most_cpu, most_memory])) =
        PRESETS.iter().find(|it| it.0 == preset)
    {
        let limits = json!({"cpu": most_cpu, "memory": most_memory});
        draft.set(
            "resources",
            json!({"requests": {"cpu": cpu, "memory": memory}, "limits": limits}),
        );
    }
}

fn persistence(draft: &mut Draft<'_>, path: &str, retention: &str) {
    let at = |field: &str| format!("{path}.{field}");
    // In the order in which the chart tries them.
    let classes =
        ["global.storageClass".to_owned(), at("storageClass"), "global.defaultStorageClass".into()];
    let class = classes.map(|path| draft.take::<String>(&path)).into_iter().flatten().next();
    let fixes_permissions = switch(draft, "volumePermissions.enabled", false);
    draft.take::<Value>("volumePermissions");
    if !section(draft, path, true) {
        return;
    }
    let size = draft.take::<Value>(&at("size")).as_ref().and_then(printed);
    draft.set("persistence.size", size.unwrap_or("8Gi".into()));
    if let Some(class) = class {
        draft.set("persistence.storageClassName", if class == "-" { "" } else { &class });
    }
    if fixes_permissions {
        draft.set("persistence.fixPermissions", true);
    }
    let why =
        "is not used: each pod gets a new volume, so check the size and class in spec.persistence";
    draft.ignore(&at("existingClaim"), why);
    if section(draft, retention, false) {
        for field in ["whenDeleted", "whenScaled"] {
            draft.copy(&format!("{retention}.{field}"), &format!("persistence.retention.{field}"));
        }
    }
}

fn placement(draft: &mut Draft<'_>, layout: &Layout) {
    let own = ["master", "primary", "replica", "node"].map(|component| {
        let mut labels = layout.labels_of(component);
        for (key, value) in draft.ours["pod"]["labels"].as_object().into_iter().flatten() {
            labels[key] = value.clone();
        }
        labels
    });
    pods::placement(draft, &layout.at(""), &own);
    let spread = draft.choice(&layout.at("podAntiAffinityPreset"), &["soft", "hard"]);
    let nodes = draft.take::<Value>(&layout.at("nodeAffinityPreset")).unwrap_or_default();
    // The chart ignores its presets then.
    if !draft.ours["scheduling"]["affinity"].is_null() {
        return;
    }
    if spread == Some("hard") {
        draft.set("scheduling.spread", "RequireNodes");
    }
    let values: Vec<_> = items(&nodes["values"]).iter().filter_map(printed).collect();
    let term =
        json!({"matchExpressions": [{"key": nodes["key"], "operator": "In", "values": values}]});
    let rule = match text(&nodes["type"]) {
        Some("hard") => {
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}})
        }
        Some("soft") => {
            json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]})
        }
        _ => return,
    };
    draft.set("scheduling.affinity.nodeAffinity", rule);
}

fn security_contexts(draft: &mut Draft<'_>, pod: &str, container: &str) {
    let adaptation = "global.compatibility.openshift.adaptSecurityContext";
    let is_assigned = draft.take::<String>(adaptation).is_some_and(|it| it == "force");
    let [has_pod, has_container] =
        [pod, container].map(|it| switch(draft, &format!("{it}.enabled"), true));
    if is_assigned {
        draft.set("pod.platformAssignsUser", true);
    } else if has_pod && has_container {
        pods::security_context(draft, pod);
        security::container(draft, container);
    } else {
        let why =
            "is off, and here pods run as user 999: on OpenShift, set pod.platformAssignsUser";
        draft.note(if has_pod { container } else { pod }, why);
    }
}

fn images(draft: &mut Draft<'_>) {
    for field in ["global.imagePullSecrets", "image.pullSecrets"] {
        for secret in items(&draft.take(field).unwrap_or_default()) {
            let name = secret.get("name").unwrap_or(secret);
            draft.push("pod.imagePullSecrets", json!({"name": name}));
        }
    }
    let registry =
        ["global.imageRegistry", "image.registry"].map(|path| draft.take::<String>(path));
    let registry = registry.into_iter().flatten().next();
    if let Some(registry) = registry.filter(|name| !name.ends_with("docker.io")) {
        let why = format!(
            "was from {registry:.80}, and is now the operator's default: set spec.image to use a mirror"
        );
        draft.note("image", why);
    }
}
