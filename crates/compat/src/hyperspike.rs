//! `hyperspike.io/v1 Valkey`.

use serde_json::{Value, json};

use crate::common;
use crate::draft::{Draft, EXPORTER_PORT, PORT};

/// The user of that operator's images.
const USER: u32 = 1001;

pub fn translate(draft: &mut Draft<'_>) {
    let shards: u16 = draft.take_any(&["nodes", "masterNodes"]).unwrap_or(3);
    let replicas: u8 = common::replicas(draft, "replicas").unwrap_or(0);
    draft.set("shards", shards);
    draft.set("replicas", replicas);
    match draft.take::<String>("image") {
        Some(image) if image.contains("bitnami") => {
            draft.note("image", "is replaced by the stock image")
        }
        image => image.into_iter().for_each(|image| draft.set("image", image)),
    }
    draft.set("resources", json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "150m", "memory": "192Mi"}}));
    draft.copy("resources", "resources");
    draft.copy("tolerations", "scheduling.tolerations");
    draft.copy("nodeSelector", "scheduling.nodeSelector");
    if draft.flag("platformManagedSecurityContext") | draft.flag("dontManageSecurityContextIds") {
        draft.set("pod.platformAssignsUser", true);
    } else {
        draft.set(
            "pod.securityContext",
            json!({"runAsUser": USER, "runAsGroup": USER, "fsGroup": USER}),
        );
    }
    // Pods never run as root.
    draft.flag("rootless");
    for kind in ["labels", "annotations"] {
        draft.mark_pods(kind, draft.metadata[kind].as_object().cloned());
    }
    storage(draft);
    access(draft);
    metrics(draft);
}

fn storage(draft: &mut Draft<'_>) {
    draft.old_claim = Some(format!("valkey-data-{}-0", draft.name));
    draft.set("persistence.size", "8Gi");
    draft.copy("storage.spec.resources.requests.storage", "persistence.size");
    if draft.peek("storage.spec.storageClassName").is_some_and(|class| class == "") {
        draft.set("persistence.storageClassName", "");
    }
    draft.copy("storage.spec.storageClassName", "persistence.storageClassName");
    if draft
        .take::<Vec<String>>("storage.spec.accessModes")
        .is_some_and(|modes| modes != ["ReadWriteOnce"])
    {
        draft.note(
            "storage.spec.accessModes",
            "is replaced by ReadWriteOnce, because each pod has its own volume",
        );
    }
    if draft.take::<String>("storage.spec.volumeMode").is_some_and(|mode| mode != "Filesystem") {
        draft.block("storage.spec.volumeMode", "must be Filesystem");
    }
    for field in ["storage.apiVersion", "storage.kind", "storage.status"] {
        draft.take::<Value>(field);
    }
    draft.ignore("storage.metadata", "is not copied to the claims");
    if draft.flag("volumePermissions") {
        draft.set("persistence.fixPermissions", true);
    }
}

fn access(draft: &mut Draft<'_>) {
    let name = draft.name;
    let password = draft
        .take::<Value>("servicePassword")
        .filter(|reference| reference["name"].as_str().is_some_and(|name| !name.is_empty()));
    match password {
        _ if draft.flag("anonymousAuth") => draft.set("auth.anonymous", true),
        Some(reference) if reference["name"] == name => draft.block("servicePassword", format!("names Secret {name}, which the operator writes: copy it to another name, and name that")),
Some(reference) => draft.set("auth.passwordSecret", json!({"name": reference["name"], "key": reference["key"].as_str().unwrap_or("password")})),
        None => {}
    }
    let (has_tls, issuer) = (draft.flag("tls"), draft.take::<String>("certIssuer"));
    let kind = draft.take("certIssuerType").unwrap_or("ClusterIssuer".to_owned());
    let endpoints = draft.take("clusterPreferredEndpointType").unwrap_or("ip".to_owned());
    if has_tls {
        draft.set("tls", json!({"required": true, "servicePort": PORT, "secretName": format!("{name}-tls"), "issuerRef": {"name": issuer, "kind": kind}}));
        if issuer.is_none() {
            draft.ours["tls"]["issuerRef"].take();
            draft.block("tls", "needs certIssuer");
        }
    }
    match endpoints.as_str() {
        "ip" if has_tls => draft.set("tls.serverName", format!("{name}.{}.svc", draft.namespace())),
        "hostname" if !has_tls => draft.set("tls", json!({})),
        "ip" | "hostname" => {}
        _ => draft.note(
            "clusterPreferredEndpointType",
            "is not offered: redirects name a host or an address",
        ),
    }
    // The operator finds the domain by itself.
    if draft.take::<String>("clusterDomain").is_some_and(|domain| domain != draft.domain) {
        draft.note(
            "clusterDomain",
            format!("is replaced by this Kubernetes cluster's, {}", draft.domain),
        );
    }
    draft.client_alias(format!("{name}-headless"), "tcp-valkey", has_tls);

    external_access(draft);
}

fn external_access(draft: &mut Draft<'_>) {
    match (draft.flag("externalAccess.enabled"), draft.take::<String>("externalAccess.type").as_deref()) {
        (true, Some("LoadBalancer")) => {
            draft.set("externalAccess.type", "LoadBalancer");
            draft.copy("externalAccess.loadBalancer.annotations", "externalAccess.annotations");
            // Without `tls: true` it has only the plaintext port, whatever names it announces.
            if draft.ours["tls"] == json!({}) {
                draft.set("externalAccess.allowPlaintext", true);
            }
            let outcome = match draft.ours["auth"]["anonymous"] == true {
                true => "publishes nothing with no password, until the ValkeyCluster has externalAccess.allowAnonymous",
                false => "makes Services named <pod>-ext, with new addresses",
            };
            draft.note("externalAccess", outcome);
            // These are the proxy's, or were never read. Anything else that is left may restrict who gets in.
            for unused in ["proxy", "certIssuer", "certIssuerType", "externalDNS"] {
                draft.take::<Value>(&format!("externalAccess.{unused}"));
            }
            return;
        }
        (true, _) => draft.note("externalAccess", "asks for a proxy, and none is offered, so nothing is opened to the outside: use type LoadBalancer"),
        (false, _) => {}
    }
    // Nothing is opened, so the rest has no effect.
    draft.take::<Value>("externalAccess");
}

fn metrics(draft: &mut Draft<'_>) {
    if draft.flag("prometheus") | draft.flag("serviceMonitor") {
        draft.set("metrics", json!({}));
        draft.copy("prometheusLabels", "metrics.monitorLabels");
        draft.alias(
            format!("{}-metrics", draft.name),
            &[("valkey-metrics", EXPORTER_PORT, EXPORTER_PORT)],
        );
        draft.ignore("exporterImage", "is replaced by the stock redis_exporter");
    }
    for unused in ["prometheusLabels", "exporterImage"] {
        draft.take::<Value>(unused);
    }
}
