//! The changes of a spec that the operator carries out, and that lose data or lock clients out.

use std::fmt;

use valkey_operator_api::{
    Announce, Preset, RetentionPolicy, Rights, Tls, User, ValkeyCluster, ValkeyClusterSpec,
};
use valkey_operator_resources::{Blueprint, OperatorConfig, job};

pub struct Harm {
    pub kind: Kind,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Data,
    Clients,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Data { "Can lose data" } else { "Locks clients out" })
    }
}

pub fn between(old: &ValkeyClusterSpec, new: &ValkeyClusterSpec) -> Vec<Harm> {
    let [old, new] = &[old, new].map(|spec| {
        Blueprint::new(&ValkeyCluster::new("", spec.clone()), OperatorConfig::default())
    });
    let found = |kind, changes: Vec<(bool, &str)>| {
        let harmful = changes.into_iter().filter(|(is_made, _)| *is_made);
        harmful.map(|(_, why)| Harm { kind, why: why.to_owned() }).collect::<Vec<_>>()
    };
    let users = old.spec.users.iter().filter_map(|user| to_user(user, &new.spec.users));
    let clients = [to_sign_in(old, new), to_tls(old, new), to_network(old, new)].concat();
    found(Kind::Data, to_data(old, new))
        .into_iter()
        .chain(found(Kind::Clients, clients))
        .chain(users.map(|why| Harm { kind: Kind::Clients, why }))
        .collect()
}

type Changes = Vec<(bool, &'static str)>;

fn to_data(old: &Blueprint, new: &Blueprint) -> Changes {
    let becomes = |holds: &dyn Fn(&Blueprint) -> bool| !holds(old) && holds(new);
    let [before, after] = [old, new].map(|it| it.desired_revision().ok());
    let [room_before, room_after] = [&before, &after].map(|it| it.as_ref()?.capacity);
    let evicts = |it: &Blueprint| it.desired_revision().is_ok_and(|desired| desired.evicts);
    let lacks_aof =
        |it: &Blueprint| it.desired_revision().is_ok_and(|desired| !desired.settings.uses_aof());
    let is_scheduled = |it: &Blueprint| it.spec.backup.iter().any(|it| it.schedule.is_some());
    let databases = |it: &Blueprint| {
        Some(it.desired_revision().ok()?.settings.databases(it.is_replication_mode()))
    };
    let has_volumes = new.spec.persistence.is_some();
    let loses_module = |path: &String| new.spec.modules.iter().all(|module| module.path != *path);
    vec![
        (
            becomes(&|it| it.spec.persistence.is_none()),
            "without spec.persistence the data is in memory alone, and the volumes are no longer written",
        ),
        (
            has_volumes && becomes(&lacks_aof) && old.spec.persistence.is_some(),
            "without appendonly, a crash loses every write since the last snapshot",
        ),
        (
            !has_volumes && becomes(&|it| it.spec.replicas == 0),
            "with no replica and no volume, a shard's data goes with its one pod",
        ),
        (
            becomes(&|it| it.retention().when_deleted == Some(RetentionPolicy::Delete)),
            "the volumes will be deleted with the resource",
        ),
        (
            becomes(&|it| it.retention().when_scaled == Some(RetentionPolicy::Delete)),
            "the volumes of members that have left are deleted",
        ),
        (becomes(&|it| !it.spec.deletion_protection), "nothing stops a deletion any more"),
        (
            becomes(&|it| it.auth().anonymous),
            "with no password, anyone who reaches the pods can read and delete keys",
        ),
        (
            databases(new).is_some() && databases(new) < databases(old),
            "the keys of the databases beyond the lower number cannot be loaded",
        ),
        (becomes(&evicts), "the new maxmemory-policy evicts keys"),
        (
            evicts(old)
                && evicts(new)
                && room_after.is_some_and(|capacity| capacity < room_before.unwrap_or(u64::MAX)),
            "keys that do not fit in the lower memory limit are evicted",
        ),
        (
            old.spec.modules.iter().any(|module| loses_module(&module.path)),
            "the keys of a module that is removed cannot be loaded",
        ),
        (becomes(&|it| !is_scheduled(it)), "no more backups are scheduled"),
        (
            is_scheduled(old) && job::scheduled_keep(new) < job::scheduled_keep(old),
            "the next backup removes those beyond the lower spec.backup.keep",
        ),
        (
            becomes(&|it| it.spec.fence == Some(false)),
            "without the fence, a partition loses the writes of the old primary",
        ),
        (
            new.source_name().is_some() && new.source_name() != old.source_name(),
            "spec.follow replaces the keys with the source's, and makes the cluster read-only",
        ),
        (
            new.spec
                .restore
                .as_ref()
                .is_some_and(|it| old.spec.restore.as_ref().is_none_or(|old| old.id != it.id)),
            "spec.restore replaces the keys with a backup's, unless this cluster has had its id before",
        ),
    ]
}

fn to_sign_in(old: &Blueprint, new: &Blueprint) -> Changes {
    let is_kept = |name: &String| new.spec.extra_services.iter().any(|it| it.name == *name);
    let loses_service = old.spec.extra_services.iter().any(|it| !is_kept(&it.name));
    let (old, new) = (old.auth(), new.auth());
    vec![
        (loses_service, "a Service of spec.extraServices is deleted"),
        (new.disable_default_user && !old.disable_default_user, "the default user is turned off"),
        (
            new.default_user.as_ref().is_some_and(|new| {
                old.default_user.as_ref().is_none_or(|old| may_lose_rights(old, new))
            }),
            "the default user may lose commands, keys or channels",
        ),
        (old.anonymous && !new.anonymous, "clients need a password"),
        (
            new.password_secret.is_some() && new.password_secret != old.password_secret,
            "the default user's password is replaced, unless the new Secret has the same",
        ),
    ]
}

fn to_tls(old: &Blueprint, new: &Blueprint) -> Changes {
    let loses_names = old.spec.tls.is_some() && new.spec.tls.is_none();
    let had_tls = old.spec.tls.is_some();
    let [old, new]: [Tls; 2] = [old, new].map(|it| it.spec.tls.clone().unwrap_or_default());
    let has_other_issuer = old.secret_name != new.secret_name || old.issuer_ref != new.issuer_ref;
    vec![
        (new.required && !old.required, "the plaintext port is closed"),
        (
            new.client_ca_secret_name.is_some()
                && new.client_ca_secret_name != old.client_ca_secret_name,
            "clients need a certificate from the CA in spec.tls.clientCaSecretName",
        ),
        (old.service_port != new.service_port, "the Services' TLS port changes"),
        (
            loses_names || (had_tls && (has_other_issuer || old.server_name != new.server_name)),
            "TLS clients meet another certificate or other names than those that they verify",
        ),
    ]
}

fn to_network(old: &Blueprint, new: &Blueprint) -> Changes {
    let clients = |it: &Blueprint| it.spec.network_policy.as_ref().map(|it| it.clients.clone());
    let is_narrowed = match (clients(old), clients(new)) {
        (Some(Some(before)), Some(Some(after))) => before.iter().any(|peer| !after.contains(peer)),
        (before, after) => after.is_some() && after != before,
    };
    let address = |it: &Blueprint| it.external_access().map(|it| (it.kind, it.domain.clone()));
    let group = |it: &Blueprint| it.spec.sentinel.as_ref().map(|it| it.group.clone());
    vec![
        (
            group(old).is_some() && group(old) != group(new),
            "Sentinel clients no longer find their group",
        ),
        (
            old.announce() == Some(Announce::ServiceIp)
                && new.spec.announce.is_some_and(|announce| announce != Announce::ServiceIp),
            "the Service of each pod goes, whose address cluster clients have been given",
        ),
        (is_narrowed, "the NetworkPolicy admits fewer clients"),
        (
            address(old).is_some() && address(old) != address(new),
            "the external addresses are removed or change",
        ),
        (
            address(new).is_some() && old.publishes_plaintext() && !new.publishes_plaintext(),
            "the plaintext port is no longer exposed",
        ),
    ]
}

fn to_user(old: &User, users: &[User]) -> Option<String> {
    let name = &old.name;
    let Some(new) = users.iter().find(|user| user.name == *name) else {
        return Some(format!("user {name} is removed, with its Secret and its connections"));
    };
    if new.password_secret.is_some() && new.password_secret != old.password_secret {
        return Some(format!(
            "the password of user {name} is replaced, unless the new Secret has the same"
        ));
    }
    may_lose_rights(&old.rights(), &new.rights())
        .then(|| format!("user {name} may lose commands, keys or channels"))
}

fn may_lose_rights(old: &Rights, new: &Rights) -> bool {
    let lacks = |list: &[String], rule: &String| !list.contains(rule);
    let loses = |old: &[String], new: &[String], all: &str| {
        let has_all = new.iter().any(|rule| rule.trim_start_matches(['+', '~', '&']) == all);
        !has_all && old.iter().any(|rule| !rule.starts_with('-') && lacks(new, rule))
    };
    let loses_patterns = |of: fn(&Rights) -> &Vec<String>| {
        let [old, new] = [old, new].map(|rights| match of(rights) {
            none if none.is_empty() && rights.preset.is_some() => vec!["*".to_owned()],
            listed => listed.clone(),
        });
        loses(&old, &new, "*")
    };
    (old.preset.is_some() && new.preset != old.preset && new.preset != Some(Preset::ReadWrite))
        || loses(&old.commands, &new.commands, "@all")
        || loses_patterns(|rights| &rights.keys)
        || loses_patterns(|rights| &rights.channels)
        || new.commands.iter().any(|rule| rule.starts_with('-') && lacks(&old.commands, rule))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn kinds(old: &Value, new: &Value) -> Vec<Kind> {
        let [old, new] = [old, new].map(|spec| from_value(spec.clone()).unwrap());
        between(&old, &new).into_iter().map(|harm| harm.kind).collect()
    }

    #[test]
    fn a_change_is_marked_in_the_direction_that_harms() {
        let (volumes, nothing) = (json!({"persistence": {"size": "1Gi"}}), json!({}));
        let backup =
            |keep| json!({"backup": {"destination": {}, "schedule": "@daily", "keep": keep}});
        let user = |keys| json!({"users": [{"name": "app", "keys": keys}]});
        let preset =
            |preset, keys| json!({"users": [{"name": "app", "preset": preset, "keys": keys}]});
        let cases = [
            (&volumes, &nothing, Kind::Data),
            (
                &volumes,
                &json!({"persistence": {"size": "1Gi"}, "config": {"appendonly": false}}),
                Kind::Data,
            ),
            (
                &volumes,
                &json!({"persistence": {"size": "1Gi", "retention": {"whenDeleted": "Delete"}}}),
                Kind::Data,
            ),
            (&nothing, &json!({"replicas": 0}), Kind::Data),
            (&nothing, &json!({"config": {"maxmemory-policy": "allkeys-lru"}}), Kind::Data),
            (&backup(7), &backup(1), Kind::Data),
            (&backup(7), &nothing, Kind::Data),
            (&user(json!([])), &nothing, Kind::Clients),
            (&user(json!(["*"])), &user(json!(["a:*"])), Kind::Clients),
            (&nothing, &json!({"auth": {"disableDefaultUser": true}}), Kind::Clients),
            (&nothing, &json!({"auth": {"defaultUser": {"preset": "ReadWrite"}}}), Kind::Clients),
            (&preset("ReadWrite", json!([])), &preset("ReadOnly", json!([])), Kind::Clients),
            (&preset("ReadOnly", json!([])), &preset("ReadOnly", json!(["a:*"])), Kind::Clients),
            (&json!({"sentinel": {}}), &nothing, Kind::Clients),
            (&nothing, &json!({"announce": "PodIP"}), Kind::Clients),
            (&json!({"deletionProtection": true}), &nothing, Kind::Data),
            (&json!({"config": {"cluster-databases": 4}}), &nothing, Kind::Data),
            (&json!({"tls": {}}), &json!({"tls": {"required": true}}), Kind::Clients),
            (&json!({"tls": {}}), &nothing, Kind::Clients),
            (&nothing, &json!({"networkPolicy": {}}), Kind::Clients),
            (&json!({"externalAccess": {"type": "NodePort"}}), &nothing, Kind::Clients),
        ];
        for (old, new, kind) in cases {
            assert_eq!((kinds(old, new), kinds(new, old)), (vec![kind], vec![]), "{old} to {new}");
        }
        let open = json!({"auth": {"anonymous": true}});
        assert_eq!(
            [kinds(&open, &nothing), kinds(&nothing, &open)],
            [[Kind::Clients], [Kind::Data]]
        );
        assert_eq!(kinds(&nothing, &json!({"shards": 5, "config": {"timeout": 1}})), []);
    }
}
