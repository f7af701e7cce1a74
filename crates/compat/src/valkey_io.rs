//! `valkey.io/v1alpha1 ValkeyCluster`, in every spelling that it has had.

mod modules;
mod placement;
mod users;

use serde_json::{Map, Value, json};

pub use self::placement::keep_labels_of_rules;
use crate::draft::{Draft, PORT, REPLACED_SECURITY_CONTEXT};
use crate::{common, security};

/// That operator writes these after the user's settings, so they never had any effect.
const OVERRIDDEN: &[&str] = &[
    "cluster-enabled",
    "protected-mode",
    "cluster-node-timeout",
    "cluster-allow-replica-migration",
    "cluster-replica-validity-factor",
    "shutdown-on-sigterm",
    "dir",
    "aclfile",
    "cluster-config-file",
];

/// In an exporter's arguments, these close its page or hide what is on it.
const GUARDS_OF_EXPORTER: &[&str] = &["tls", "auth", "web.config", "redact", "listen"];

pub fn translate(draft: &mut Draft<'_>) {
    let (shards, replicas): (Option<u16>, u8) =
        (draft.take("shards"), common::replicas(draft, "replicas").unwrap_or(0));
    if shards.is_none() {
        draft.block("shards", "is required");
    }
    draft.ours = json!({"shards": shards.unwrap_or(1), "replicas": replicas, "pod": {"labels": {"valkey.io/cluster": draft.name}}});
    draft.copy("image", "image");
    draft.copy("resources", "resources");
    draft.copy("podSecurityContext", "pod.securityContext");
    for field in ["imagePullSecrets", "serviceAccountName", "terminationGracePeriodSeconds"] {
        draft.copy(field, &format!("pod.{field}"));
    }
    for kind in ["labels", "annotations"] {
        draft.copy_marks(&format!("podMetadata.{kind}"), kind);
    }
    if draft.take::<String>("workloadType").is_some_and(|kind| kind != "StatefulSet") {
        draft.note("workloadType", "is always StatefulSet");
    }
    for (name, value) in draft.take::<Map<String, Value>>("config").unwrap_or_default() {
        match OVERRIDDEN.contains(&name.as_str()) {
            true => draft.note(&format!("config.{name}"), "is the operator's to set"),
            false if name == "loadmodule" => modules::from_setting(draft, &value),
            false => draft.ours["config"][name] = value,
        }
    }
    persistence(draft);
    exporter(draft);
    containers(draft);
    tls(draft);
    placement::translate(draft);
    users::translate(draft);
}

fn persistence(draft: &mut Draft<'_>) {
    draft.old_claim = Some(format!("valkey-{}-0-0-data", draft.name));
    if draft.has("persistence") {
        draft.set("persistence", json!({}));
        draft.copy("persistence.size", "persistence.size");
        draft.copy("persistence.storageClassName", "persistence.storageClassName");
        if let Some(policy) = draft.take::<String>("persistence.reclaimPolicy") {
            draft
                .set("persistence.retention", json!({"whenDeleted": policy, "whenScaled": policy}));
        }
    }
}

/// There it is on by default. Here an image that was never named is never pulled.
fn exporter(draft: &mut Draft<'_>) {
    let fields = ["exporter.image", "exporter.resources", "exporterImage", "exporterResources"];
    let is_named = fields.iter().any(|field| draft.has(field));
    match draft.take("exporter.enabled") {
        None if !is_named => {
            draft.note("exporter", "runs only if it sets enabled: true or an image")
        }
        Some(false) => {}
        Some(true) | None => {
            draft.set("metrics", json!({}));
            for (from, to) in
                fields.into_iter().zip(["metrics.image", "metrics.resources"].into_iter().cycle())
            {
                draft.copy(from, to);
            }
            draft.ignore_unless("exporter.args", GUARDS_OF_EXPORTER, "is not passed on");
        }
    }
    draft.ignore("exporter.securityContext", REPLACED_SECURITY_CONTEXT);
    for unused in fields.into_iter().chain(["exporter.args"]) {
        draft.take::<Value>(unused);
    }
}

fn containers(draft: &mut Draft<'_>) {
    let mut others = Vec::new();
    for path in (0..draft.count("containers")).map(|index| format!("containers.{index}")) {
        match draft.peek(&format!("{path}.name")).and_then(Value::as_str) {
            Some("server") => {
                draft.take::<Value>(&format!("{path}.name"));
                draft.copy(&format!("{path}.image"), "image");
                // It is a patch, so a limit that it does not name stays.
                for kind in ["requests", "limits"] {
                    let amounts =
                        draft.take::<Map<String, Value>>(&format!("{path}.resources.{kind}"));
                    let mut merged =
                        draft.ours["resources"][kind].as_object().cloned().unwrap_or_default();
                    if let Some(amounts) = amounts {
                        merged.extend(amounts);
                        draft.set(&format!("resources.{kind}"), merged);
                    }
                }
                security::container(draft, &format!("{path}.securityContext"));
                modules::from_arguments(draft, &format!("{path}.args"));
                for field in ["command", "args", "env", "envFrom", "volumeMounts"] {
                    draft.refuse(
                        &format!("{path}.{field}"),
                        "cannot be changed, and may concern security or data",
                    );
                }
            }
            Some("metrics-exporter") => draft.ignore_unless(
                &path,
                GUARDS_OF_EXPORTER,
                "patches the exporter, which cannot be patched",
            ),
            _ => others.extend(draft.take::<Value>(&path)),
        }
    }
    if !others.is_empty() {
        draft.set("pod.containers", others);
    }
}

fn tls(draft: &mut Draft<'_>) {
    let spellings = [
        "networking.tls.certificates.server.secretName",
        "networking.tls.certificate.secretName",
        "tls.certificate.secretName",
    ];
    let is_wanted = ["tls", "networking.tls"].iter().any(|field| draft.has(field));
    let secret = spellings.map(|path| draft.take::<String>(path)).into_iter().flatten().next();
    let domain = draft.take("networking.clusterDomain").unwrap_or("cluster.local".to_owned());
    let by_name = draft.choice("networking.discovery.preferredEndpointType", &["IP", "Hostname"])
        == Some("Hostname");
    let service = format!("valkey-{}", draft.name);
    let usual_name = format!("{service}.{}.svc.{domain}", draft.namespace());
    let server_name = draft.take("networking.tls.serverName").unwrap_or(usual_name);
    match &secret {
        Some(secret) => draft.set("tls", json!({"required": true, "servicePort": PORT, "secretName": secret, "serverName": (!by_name).then_some(server_name)})),
        None if is_wanted => draft.block("networking.tls", "names no Secret"),
        None if by_name => draft.set("tls", json!({})),
        None => {}
    }
    if by_name {
        draft.ours["tls"].as_object_mut().and_then(|tls| tls.remove("serverName"));
        draft.note(
            "networking.discovery",
            format!("announces names under {}-nodes, and not under {service}", draft.name),
        );
    }
    if draft.choice("networking.tls.clientAuth.mode", &["Required", "Optional", "Disabled"])
        == Some("Required")
    {
        draft.set("tls.clientCaSecretName", secret.clone());
    }
    if draft
        .take::<String>("networking.tls.clientAuth.certificateUser")
        .is_some_and(|source| source != "Disabled")
    {
        draft.block(
            "networking.tls.clientAuth.certificateUser",
            "is not offered: users sign in with passwords",
        );
    }
    draft.client_alias(service, "valkey", secret.is_some());
}
