#![cfg(test)]

mod common;

use serde_json::{Value, json};
use valkey_operator_resources::keyring::{Account, Keyring, Staged};
use valkey_operator_resources::secrets::{self, Extent};
use valkey_operator_resources::{annotation, job, policy};

use self::common::{acl_rules, blueprint, template};

fn settings(spec: Value) -> String {
    template(spec)["metadata"]["annotations"][annotation::SETTINGS].as_str().unwrap().to_owned()
}

#[test]
fn a_value_stays_one_argument() {
    let text = settings(
        json!({"config": {"Syslog-Ident": "a\"\nport 1\\é", "timeout": 30, "lazyfree-lazy-expire": true}}),
    );
    let wanted = "lazyfree-lazy-expire \"yes\"\nsyslog-ident \"a\\\"\\x0aport 1\\\\\\xc3\\xa9\"\ntimeout \"30\"\n";
    assert!(text.ends_with(wanted), "{text}");
}

#[test]
fn values_are_taken_as_people_type_them() {
    let spellings = [
        ("lazyfree-lazy-expire", json!("True"), "yes"),
        ("appendfsync", json!(false), "no"),
        ("activedefrag", json!("Off"), "no"),
        ("save", json!("no"), ""),
        ("maxmemory", json!("1GB"), "1GB"),
        ("maxmemory", json!("1Gi"), "1073741824"),
        ("maxmemory", json!("1.5 GiB"), "1610612736"),
        ("maxmemory", json!(1e9), "1000000000"),
        ("maxmemory-clients", json!("10%"), "10%"),
        ("availability-zone", json!("1Gi"), "1Gi"),
    ];
    for (name, typed, wanted) in spellings {
        let desired = blueprint(json!({"config": {name: typed}})).desired_revision().unwrap();
        assert_eq!(desired.settings.get(&[name]), Some(wanted), "{name}");
    }
    let room = |size| {
        blueprint(json!({"config": {"maxmemory": size}})).desired_revision().unwrap().capacity
    };
    assert_eq!(
        [room("2k"), room("2KB"), room("3m"), room("0")],
        [Some(2000), Some(2048), Some(3_000_000), None]
    );
}

#[test]
fn memory_settings_follow_the_limit_and_the_user_has_the_last_word() {
    let text = settings(
        json!({"resources": {"limits": {"memory": "1G"}}, "config": {"maxmemory": "1mb"}}),
    );
    assert!(
        text.contains("maxmemory \"600000000\"\n")
            && text.contains("repl-backlog-size \"20000000\""),
        "{text}"
    );
    assert!(text.ends_with("maxmemory \"1mb\"\n"), "{text}");
}

#[test]
fn a_volume_with_no_append_only_file_gets_snapshots() {
    let text = settings(json!({"persistence": {"size": "1Gi"}, "config": {"appendonly": false}}));
    assert!(text.contains("save \"3600 1 300 100 60 10000\"\n"), "{text}");
}

#[test]
fn the_node_timeout_is_read_back_from_the_settings() {
    let timeout = |spec| {
        blueprint(spec).desired_revision().unwrap().settings.node_timeout().unwrap().as_millis()
    };
    assert_eq!(
        [timeout(json!({})), timeout(json!({"config": {"cluster-node-timeout": 15000}}))],
        [2000, 15000]
    );
}

#[test]
fn faults_that_the_schema_cannot_see_are_named() {
    let faults = [
        (
            json!({"config": {"TLS-Port": 1}}),
            "spec.config[\"TLS-Port\"] cannot be set: the operator manages addresses",
        ),
        (
            json!({"resources": {"requests": {"cpu": "abc"}}}),
            "spec.resources.requests.cpu is \"abc\"",
        ),
        (json!({"config": {"loadmodule": "/a.so"}}), "use spec.modules"),
        (
            json!({"modules": [{"path": "/a.so", "args": ["x".repeat(40_000)]}]}),
            "the limit is 32768",
        ),
        (json!({"config": {"a\nb": 1}}), "is not a setting's name"),
        (json!({"config": {"save": ["1", "2"]}}), "must be a string, a number or a boolean"),
        (json!({"config": {"save": "1".repeat(1025)}}), "is longer than 1024 bytes"),
        (json!({"config": {"hz": 1, "HZ": 2}}), "is set twice"),
        (json!({"shards": 1, "config": {"min-replicas-to-write": 1}}), "fence"),
        (
            json!({"resources": {"limits": {"memory": "512m"}}}),
            "spec.resources.limits.memory is 512m (0 bytes), below 32Mi",
        ),
        (json!({"config": {"maxclients": 2}}), "must be at least 50"),
        (json!({"resources": {"limits": {"memory": "1gb"}}}), "not a quantity such as 512Mi"),
    ];
    for (spec, wanted) in faults {
        let problem = blueprint(spec).desired_revision().unwrap_err().to_string();
        assert!(problem.contains(wanted), "{problem}");
    }
}

#[test]
fn the_revision_changes_only_with_what_pods_are_made_from() {
    let revision = |spec| blueprint(spec).desired_revision().unwrap().spec_digest;
    // If this value changes, every running cluster looks out of date after an upgrade.
    assert_eq!(revision(json!({})), "ab5291e9d365c09c");
    let harmless = json!({"replicas": 3, "shards": 9, "config": {"hz": 20}, "resources": {}, "paused": true, "auth": {"anonymous": true}, "pod": {}, "scheduling": {"disruptionBudget": false}});
    assert_eq!(revision(harmless), revision(json!({})));
    assert_ne!(revision(json!({"persistence": {"size": "1Gi"}})), revision(json!({})));
    let volume =
        json!({"size": "2Gi", "storageClassName": "fast", "retention": {"whenDeleted": "Delete"}});
    assert_eq!(
        revision(json!({"persistence": volume})),
        revision(json!({"persistence": {"size": "1Gi"}}))
    );
}

#[test]
fn the_users_security_context_is_laid_over_ours() {
    let security = |pod| template(json!({"pod": pod}))["spec"]["securityContext"].take();
    let own_user = security(json!({"securityContext": {"runAsUser": 5}}));
    assert_eq!(
        [&own_user["runAsUser"], &own_user["fsGroup"], &own_user["runAsNonRoot"]],
        [&json!(5), &json!(999), &json!(true)]
    );
    assert_eq!(security(json!({"platformAssignsUser": true})).get("runAsUser"), None);
}

#[test]
fn any_password_is_escaped_in_the_uri_and_hashed_in_the_acl() {
    let account = Account {
        password: Staged::new(k8s_openapi::ByteString(b"p @/\n>x".into())),
        ..Account::default()
    };
    let (blueprint, credentials) = (
        blueprint(json!({})),
        Keyring { accounts: [("default".into(), account)].into(), ..Keyring::default() },
    );
    let text = |secret: k8s_openapi::api::core::v1::Secret, key| {
        String::from_utf8(secret.data.unwrap().remove(key).unwrap().0).unwrap()
    };
    assert_eq!(
        text(secrets::connection(&blueprint, &credentials, "default").unwrap(), "uri"),
        "redis://default:p%20%40%2F%0A%3Ex@orders.shop.svc.corp.test:6379"
    );
    let users = text(
        secrets::node(
            &blueprint,
            &credentials,
            Extent { shards: 3, single_pod: false, members: 2 },
        )
        .0,
        "users.acl",
    );
    assert!(
        users.starts_with("user default on #")
            && users.lines().count() == 4
            && !users.contains('>'),
        "{users}"
    );
}

#[test]
fn a_users_rules_take_either_spelling_and_end_with_what_none_may_do() {
    let user = json!({"name": "a", "commands": ["+@all", "get", "-keys"], "keys": ["a:*", "%R~b", "~c", "%d"], "channels": ["e", "&f"]});
    let rules = acl_rules(user);
    assert!(rules.starts_with("resetchannels ~a:* %R~b ~c ~%d &e &f +@connection"), "{rules}");
    assert!(
        rules.contains("+@all -config|get ")
            && rules.contains(" +get -keys +info ")
            && rules.ends_with("-acl|load -acl|save -config|set"),
        "{rules}"
    );
}

#[test]
fn an_empty_list_of_clients_allows_nobody() {
    let ingress = |wanted| {
        json!(policy::network_policy(&blueprint(json!({"networkPolicy": wanted}))))["spec"]["ingress"].take()
    };
    assert_eq!(ingress(json!({}))[3]["from"], json!([{"podSelector": {}}]));
    assert_eq!(ingress(json!({"clients": []})).as_array().unwrap().len(), 3);
}

#[test]
fn a_scheduled_backups_name_fits_a_label_and_differs_between_resources() {
    let name = |cluster: &str, uid: &str| {
        let mut blueprint = blueprint(json!({}));
        (blueprint.name, blueprint.uid) = (cluster.to_owned(), uid.to_owned());
        job::scheduled_name(&blueprint, "202612250300")
    };
    assert_eq!(name("orders", "1f0c9e52-7d"), "orders-202612250300-1f0c9");
    assert_eq!(name("orders", "b83a41d6-02"), "orders-202612250300-b83a4");
    assert_eq!(name(&"n".repeat(48), "1f0c9e52-7d").len(), 63);
}

#[test]
fn a_restore_job_is_outdated_by_any_change_of_the_servers() {
    let location = serde_json::from_value(json!({"claim": {"name": "backups"}})).unwrap();
    let job = job::ClusterJob::Restore(valkey_operator_resources::keyring::Files {
        id: None,
        location,
        names: Vec::new(),
    });
    let revision = |spec| job.build(&blueprint(spec)).unwrap().metadata.annotations;
    for correction in [
        json!({"image": "valkey/valkey:9.0.3"}),
        json!({"config": {"cluster-databases": 4}}),
        json!({"config": {"maxmemory": "1gb"}}),
        json!({"pod": {"agentImage": "agent:2"}}),
    ] {
        assert_ne!(revision(correction.clone()), revision(json!({})), "{correction}");
    }
    assert_eq!(revision(json!({"networkPolicy": {}})), revision(json!({})));
}
