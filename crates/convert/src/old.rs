//! What runs today, and how the new cluster takes its place.

use serde_json::{Value, json};
use valkey_operator_api::{ValkeyCluster, limit};
use valkey_operator_resources::{Blueprint, OperatorConfig, bytes};

use crate::{Hints, Migration, dropped, steps};
use valkey_operator_compat::draft::{Draft, PORT};

pub const SENTINEL_PORT: u16 = 26379;

#[derive(Default)]
pub struct Old {
    pub description: String,
    /// Names that it uses besides those of the Services that are kept.
    pub names: Vec<String>,
    /// Selects the pods to follow.
    pub selector: Value,
    /// Of those pods.
    pub port: u16,
    /// The command that removes it, unless that is done in Git.
    pub removal: Option<String>,
    /// Secrets that the new cluster needs, and that its removal deletes.
    pub own_secrets: Vec<String>,
}

/// What a [`Draft`] starts from. The old name is taken, by a Secret or a Service if by nothing else.
pub fn resource(old_name: &str, namespace: Option<&str>, spec: Value, hints: &Hints) -> Value {
    const SUFFIX: &str = "-vkc";
    let stem: String = old_name.chars().take(limit::NAME_LENGTH - SUFFIX.len()).collect();
    let usual = format!("{}{SUFFIX}", stem.trim_end_matches('-'));
    let mut metadata = json!({"name": hints.name.clone().unwrap_or(usual)});
    if let Some(namespace) = namespace.or(hints.namespace.as_deref()) {
        metadata["namespace"] = namespace.into();
    }
    json!({"metadata": metadata, "spec": spec})
}

/// Keeps the name of a Service. Without `to`, it leads where the client Service does.
pub fn keep_service(
    draft: &mut Draft<'_>,
    name: String,
    to: Option<&str>,
    port: u16,
    sentinel_port: Option<u16>,
) {
    let mut service = json!({"name": name, "to": to, "port": (port != PORT).then_some(port), "sentinelPort": sentinel_port});
    service.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
    draft.push("extraServices", service);
}

pub fn note_headless(draft: &mut Draft<'_>, name: &str) {
    let why = "gets a cluster IP, and single pods have no names under it: a client that lists such names must use a Service's";
    draft.note(&format!("Service {name}"), why);
}

pub fn keep_password(draft: &mut Draft<'_>, secret: Option<(String, String)>) {
    let Some((name, key)) = secret else { return draft.set("auth.anonymous", true) };
    for field in ["auth.passwordSecret", "follow.passwordSecret"] {
        draft.set(field, json!({"name": name, "key": key}));
    }
}

/// `service` is one whose name the certificate should have.
pub fn keep_tls(draft: &mut Draft<'_>, field: &str, secret: &str, service: &str) {
    if draft.metadata["namespace"].is_null() {
        draft.block(
            field,
            "has a certificate whose names depend on the namespace: pass --namespace",
        );
    }
    let name = format!("{service}.{}.svc.{}", draft.namespace(), draft.domain);
    let why = format!(
        "keeps Secret {secret}, which needs the keys tls.crt, tls.key and ca.crt. If its certificate is not for {name}, set tls.serverName to the name that clients verify"
    );
    draft.note(field, why);
    if !draft.ours["sentinel"].is_null() {
        let why = format!(
            "answers with addresses that the certificate lacks: have clients verify {name}"
        );
        draft.note("Sentinel", why);
    }
    let tls =
        json!({"required": true, "servicePort": PORT, "secretName": secret, "serverName": name});
    draft.set("tls", tls);
    draft.set("follow.tlsSecret", secret);
}

pub fn keep_replicas(draft: &mut Draft<'_>, field: &str, replicas: u16) {
    if replicas > limit::REPLICAS.into() {
        draft.note(
            field,
            format!("asks for {replicas} replicas, and {} is the most", limit::REPLICAS),
        );
    }
    draft.set("replicas", replicas.min(limit::REPLICAS.into()));
}

/// Its address and its DNS records are in use until the cut-over, and its source ranges have no field here.
pub fn note_exposure(draft: &mut Draft<'_>, field: &str) {
    if let Some(kind) = draft.take::<String>(field).filter(|kind| kind != "ClusterIP") {
        let why = format!(
            "was {kind:.20}, and nothing is opened to the outside here: add spec.externalAccess, which gets a new address"
        );
        draft.note(field, why);
    }
}

impl Old {
    pub fn replace(self, mut draft: Draft<'_>) -> Migration {
        let service = format!("{}-source", draft.name);
        let host = match draft.metadata["namespace"].as_str() {
            Some(namespace) => format!("{service}.{namespace}.svc"),
            None => service.clone(),
        };
        draft.set("follow.host", host);
        draft.set("follow.port", self.port);
        let spec =
            json!({"selector": self.selector, "ports": [{"name": "source", "port": self.port}]});
        let source_service = json!({"apiVersion": "v1", "kind": "Service", "metadata": draft.metadata_of(&service), "spec": spec});

        for secret in &self.own_secrets {
            let why = "is still needed, and is deleted with the old release: create it again, as step 3 says";
            draft.note(&format!("Secret {secret}"), why);
        }
        self.check(&mut draft);
        let (steps, dropped) = (steps::list(&self, &draft), dropped::list(&draft.take_rest()));
        let mut translation = draft.finish();
        for note in &mut translation.notes {
            note.field = note.field.trim_start_matches("spec.").to_owned();
        }
        let (cluster, notes) = (translation.cluster, translation.notes);
        Migration { source: self.description, cluster, source_service, steps, notes, dropped }
    }

    fn check(&self, draft: &mut Draft<'_>) {
        if let Some(field) = find_template(&draft.ours, "spec") {
            draft.block(
                &field,
                "would hold a template or text encrypted by SOPS: write the plain value",
            );
        }
        // Finishing the draft reports a spec that does not parse.
        let Some(blueprint) = blueprint(draft.name, draft.ours.clone()) else { return };
        let (name, spec) = (draft.name, &blueprint.spec);
        let secrets = blueprint.password_secrets().into_values().flatten().map(|it| it.name);
        let services = spec.extra_services.iter().map(|service| service.name.clone());
        let mut taken = (self.names.iter().cloned().chain(services).chain(secrets))
            .chain(blueprint.certificate_secret_name());
        let clashes =
            |it: &String| blueprint.reserves_service_name(it) || *it == format!("{name}-source");
        if let Some(taken) = taken.find(clashes) {
            let why = format!("would need the name {taken}, which is in use: pass another --name");
            return draft.block(&format!("ValkeyCluster {name}"), why);
        }
        if !is_usable_name(name) {
            let why = "needs a name of up to 48 lower-case letters, digits and hyphens, which starts with a letter and does not end in -nodes, -read or -ext: pass --name";
            draft.block(&format!("ValkeyCluster {name}"), why);
        }
        if spec.config.len() > limit::SETTINGS {
            let why =
                format!("would have over {} settings: leave out the defaults", limit::SETTINGS);
            draft.block("config", why);
        }
        if !(1..=limit::SHARDS).contains(&spec.shards) {
            draft.block(
                "shards",
                format!("would be {}, and 1 to {} are possible", spec.shards, limit::SHARDS),
            );
        }
        match blueprint.desired_revision() {
            Ok(desired) if is_tight(&draft.ours, desired.capacity) => {
                let why = "is over 80% of the memory limit, which leaves too little for the agent and a full sync: raise the limit";
                draft.note("maxmemory", why);
            }
            Ok(_) => {}
            Err(invalid) => draft.block(&invalid.field, invalid.problem),
        }
    }
}

pub fn blueprint(name: &str, spec: Value) -> Option<Blueprint> {
    let cluster = ValkeyCluster::new(name, serde_json::from_value(spec).ok()?);
    Some(Blueprint::new(&cluster, OperatorConfig::default()))
}

fn is_tight(spec: &Value, capacity: Option<u64>) -> bool {
    let limit = spec["resources"]["limits"]["memory"].as_str().and_then(bytes);
    spec["config"]["maxmemory"] != "0"
        && capacity.zip(limit).is_some_and(|(most, limit)| most > limit / 5 * 4)
}

/// Flux fills in `${NAME}` before the API server sees it.
fn is_usable_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.chars().all(is_allowed)
        && name.len() <= limit::NAME_LENGTH
        && ["-", "-nodes", "-read", "-ext"].iter().all(|end| !name.ends_with(end));
    is_plain || name.contains("${")
}

fn find_template(value: &Value, path: &str) -> Option<String> {
    match value {
        Value::String(text) => {
            (text.contains("{{") || text.contains("ENC[")).then(|| path.to_owned())
        }
        Value::Array(items) => items.iter().find_map(|item| find_template(item, path)),
        Value::Object(fields) => {
            fields.iter().find_map(|(key, value)| find_template(value, &format!("{path}.{key}")))
        }
        _ => None,
    }
}
