//! The part of `valkey.conf` that follows from the spec.

use std::collections::BTreeMap;

use serde_json::Value;
use valkey_operator_api::limit;
use valkey_operator_contract::timing::node_timeout_for;
use valkey_operator_contract::{Settings, quote};

use crate::{Blueprint, InvalidSpec, modules, quantity};

const MIB: u64 = 1 << 20;
const SMALLEST_LIMIT: u64 = 32 * MIB;
const LARGEST_BACKLOG: u64 = 512 * MIB;

/// Where we differ from Valkey's defaults. The user may set any of them.
const DEFAULTS: &[(&str, &str)] = &[
    ("save", ""),
    // One lost shard must not stop the others.
    ("cluster-require-full-coverage", "no"),
    ("repl-diskless-sync-delay", "0"),
    ("rdb-del-sync-files", "yes"),
    // A replica with a full disk still holds a good copy in memory.
    ("replica-ignore-disk-write-errors", "yes"),
];

/// Settings that the agent writes, or whose default the safety rules rely on. `*` ends a prefix.
const OWNED: &[(&str, &str)] = &[
    (
        "requirepass aclfile user primaryauth masterauth primaryuser masteruser protected-mode",
        "use spec.auth",
    ),
    (
        "port tls-port bind bind-source-addr cluster-port cluster-announce-* cluster-preferred-endpoint-type \
         replica-announce* slave-announce-*",
        "the operator manages addresses",
    ),
    (
        "tls-cert-file tls-key-file* tls-client-* tls-ca-cert-* tls-cluster tls-replication tls-auth-clients*",
        "the operator manages certificates",
    ),
    (
        "dir dbfilename appendfilename appenddirname cluster-config-file",
        "the operator manages files",
    ),
    (
        "cluster-enabled replicaof slaveof cluster-allow-replica-migration cluster-replica-* cluster-slave-* \
         cluster-allow-reads-when-down shutdown-on-sigterm replica-read-only slave-read-only",
        "the operator manages roles and failover",
    ),
    ("daemonize supervised logfile pidfile", "the agent runs the server"),
    ("include rename-command", "it is a directive and not a setting"),
    ("loadmodule", "use spec.modules"),
];

/// Settings whose value is free text, and so is never respelt.
const TEXT: &[&str] = &["availability-zone", "hash-seed", "proc-title-template", "syslog-ident"];

/// In a single shard these make the fence.
const FENCE: &str = "min-replicas-* min-slaves-* repl-ping-replica-period repl-ping-slave-period";

pub fn render(blueprint: &Blueprint) -> Result<Settings, InvalidSpec> {
    let mut settings: BTreeMap<_, _> =
        DEFAULTS.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    let pods = usize::from(blueprint.spec.shards) * usize::from(blueprint.members_per_shard());
    let node_timeout = node_timeout_for(pods.max(blueprint.observed_pods));
    settings.insert("cluster-node-timeout".into(), node_timeout.as_millis().to_string());
    if let Some(persistence) = &blueprint.spec.persistence {
        read_quantity("spec.persistence.size", &persistence.size.0)?;
        settings.insert("appendonly".into(), "yes".into());
        if user_settings(blueprint)?
            .get("appendonly")
            .is_some_and(|value| value.eq_ignore_ascii_case("no"))
        {
            // Valkey's own default. With ours, the volume would stay empty.
            settings.insert("save".into(), "3600 1 300 100 60 10000".into());
            settings.insert("shutdown-on-sigterm".into(), "save".into());
        }
    }
    if let Some(resources) = &blueprint.spec.resources {
        for (kind, amounts) in [("requests", &resources.requests), ("limits", &resources.limits)] {
            for (name, amount) in amounts.iter().flatten() {
                read_quantity(&format!("spec.resources.{kind}.{name}"), &amount.0)?;
            }
        }
    }
    if let Some(limit) = memory_limit(blueprint)? {
        let backlog = (limit / 50).clamp(MIB, LARGEST_BACKLOG);
        settings.insert("maxmemory".into(), max_memory_within(limit).to_string());
        settings.insert("repl-backlog-size".into(), backlog.to_string());
    }
    if blueprint.spec.metrics.is_some() {
        if user_settings(blueprint)?.contains_key("unixsocket") {
            return Err(InvalidSpec {
                field: "spec.config[\"unixsocket\"]".into(),
                problem: "cannot be set: spec.metrics uses the socket".into(),
            });
        }
        settings.extend([
            ("unixsocket".into(), crate::exporter::SOCKET.into()),
            ("unixsocketperm".into(), "660".into()),
        ]);
    }
    if blueprint.has_copier {
        // Keys then expire when the source says so, and none is evicted.
        settings.insert("import-mode".into(), "yes".into());
    }
    // The user's lines come last, so they win even where a setting has two names.
    let lines = settings.into_iter().chain(user_settings(blueprint)?);
    let modules = blueprint.spec.modules.iter().map(|module| {
        let words: Vec<_> = [&modules::file(module)]
            .into_iter()
            .chain(&module.args)
            .map(|word| quote(word.as_bytes()))
            .collect();
        format!("loadmodule {}\n", words.join(" "))
    });
    let text: String = lines
        .map(|(name, value)| format!("{name} {}\n", quote(value.as_bytes())))
        .chain(modules)
        .collect();
    if text.len() > limit::SETTINGS_TEXT {
        let problem = format!(
            "and spec.modules make {} bytes of valkey.conf, and the limit is {}",
            text.len(),
            limit::SETTINGS_TEXT
        );
        return Err(InvalidSpec { field: "spec.config".into(), problem });
    }
    Ok(Settings(text))
}

/// 60% leaves room for forks and replication buffers.
fn max_memory_within(limit: u64) -> u64 {
    limit / 5 * 3
}

impl Blueprint {
    /// The `maxmemory` of a pod whose limit is not the spec's, as when a LimitRange has set it.
    #[doc(hidden)]
    pub fn max_memory_for(&self, pod_limit: u64) -> Option<u64> {
        let is_settled = memory_limit(self).ok()? == Some(pod_limit)
            || user_settings(self).ok()?.contains_key("maxmemory");
        (!is_settled).then(|| max_memory_within(pod_limit))
    }
}

fn user_settings(blueprint: &Blueprint) -> Result<BTreeMap<String, String>, InvalidSpec> {
    let mut settings = BTreeMap::new();
    for (typed, value) in &blueprint.spec.config {
        let invalid =
            |problem: String| InvalidSpec { field: format!("spec.config[{typed:.64?}]"), problem };
        let name = typed.to_ascii_lowercase();
        check_name(&name, blueprint.spec.shards == 1).map_err(invalid)?;
        let text = respell(&name, text_of(&value.0).map_err(invalid)?);
        if name == "maxclients"
            && text.parse().is_ok_and(|clients: usize| clients < own_connections(blueprint))
        {
            return Err(invalid(format!(
                "must be at least {}: the nodes, agents and operator need connections too",
                own_connections(blueprint)
            )));
        }
        if settings.insert(name, text).is_some() {
            return Err(invalid("is set twice, in different letter case".into()));
        }
    }
    Ok(settings)
}

/// Two bus links to each node count against `maxclients`, and so do replicas and our own clients.
fn own_connections(blueprint: &Blueprint) -> usize {
    const REPLICAS_AND_CLIENTS: usize = 32;
    let members_with_spare = usize::from(blueprint.members_per_shard() + 1);
    REPLICAS_AND_CLIENTS + 2 * usize::from(blueprint.spec.shards) * members_with_spare
}

fn check_name(name: &str, single_shard: bool) -> Result<(), String> {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.len() <= 128
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !is_word {
        return Err("is not a setting's name".into());
    }
    let matches = |pattern: &str| {
        pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
    };
    let fence = single_shard
        .then_some((FENCE, "with one shard the operator uses it to fence a cut-off primary"));
    match OWNED
        .iter()
        .copied()
        .chain(fence)
        .find(|(patterns, _)| patterns.split_whitespace().any(matches))
    {
        Some((_, why)) => Err(format!("cannot be set: {why}")),
        None => Ok(()),
    }
}

fn text_of(value: &Value) -> Result<String, String> {
    match value {
        Value::Bool(on) => Ok(if *on { "yes" } else { "no" }.to_owned()),
        // YAML reads `1e6` as a fraction, which this prints with no point.
        Value::Number(number)
            if let Some(fraction) = number.as_f64().filter(|_| number.is_f64()) =>
        {
            Ok(fraction.to_string())
        }
        Value::Number(number) => Ok(number.to_string()),
        Value::String(text) if text.len() <= limit::SETTING_LENGTH => Ok(text.clone()),
        Value::String(_) => Err(format!("is longer than {} bytes", limit::SETTING_LENGTH)),
        _ => Err("must be a string, a number or a boolean".into()),
    }
}

/// Turns what people type into what Valkey reads.
fn respell(name: &str, text: String) -> String {
    let lower = text.to_ascii_lowercase();
    let is_odd_size =
        lower.ends_with('i') || (lower.contains(['.', ' ', 'i']) && lower.ends_with('b'));
    match lower.as_str() {
        _ if TEXT.contains(&name) => text,
        "no" | "false" | "off" if name == "save" => String::new(),
        "true" | "yes" => "yes".to_owned(),
        "false" | "no" => "no".to_owned(),
        // A module's setting may well take these words.
        "on" if !name.contains('.') => "yes".to_owned(),
        "off" if !name.contains('.') => "no".to_owned(),
        _ => size(&lower).filter(|_| is_odd_size).map_or(text, |bytes| bytes.to_string()),
    }
}

/// The bytes in Valkey's `1g` and `1gb`, and in `1Gi` and `1.5 GiB`.
pub fn size(text: &str) -> Option<u64> {
    let lower = text.to_ascii_lowercase();
    let (number, unit) =
        lower.split_at(lower.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(lower.len()));
    let suffix = match unit.split_at_checked(1) {
        None | Some(("b", "")) => String::new(),
        Some(("k", "")) => "k".to_owned(),
        Some((letter @ ("m" | "g"), "")) => letter.to_ascii_uppercase(),
        Some((letter, "b" | "i" | "ib")) => format!("{}i", letter.to_ascii_uppercase()),
        Some(_) => return None,
    };
    quantity::bytes(&format!("{}{suffix}", number.trim_end()))
}

pub fn memory_limit(blueprint: &Blueprint) -> Result<Option<u64>, InvalidSpec> {
    const FIELD: &str = "spec.resources.limits.memory";
    let limits = blueprint.spec.resources.as_ref().and_then(|resources| resources.limits.as_ref());
    let Some(typed) = limits.and_then(|limits| limits.get("memory")) else { return Ok(None) };
    match read_quantity(FIELD, &typed.0)? {
        limit @ SMALLEST_LIMIT.. => Ok(Some(limit)),
        limit => Err(InvalidSpec {
            field: FIELD.into(),
            problem: format!("is {} ({limit} bytes), below 32Mi", typed.0),
        }),
    }
}

fn read_quantity(field: &str, typed: &str) -> Result<u64, InvalidSpec> {
    let problem = || format!("is {typed:.32?}, which is not a quantity such as 512Mi, 2Gi or 500m");
    quantity::bytes(typed).ok_or_else(|| InvalidSpec { field: field.into(), problem: problem() })
}
