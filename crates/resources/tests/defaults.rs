//! What a spec gets that does not ask for it.

#![cfg(test)]

mod common;

use serde_json::{Value, json};
use valkey_operator_resources::keyring::{Account, Keyring};
use valkey_operator_resources::secrets::{self, Extent};
use valkey_operator_resources::{DEFAULT_IMAGE, install, network, workload};

use self::common::{acl_rules, blueprint, template};

/// The digests are those of 0.1.0. If the first changes, a new operator restarts every cluster at
/// once. If the second does, it changes their settings, and if the third, their users or certificates.
/// A new default belongs in the pod template or the agent, which reach a cluster only by its own rolling update.
#[test]
fn a_new_operator_finds_the_released_clusters_current() {
    let volume = json!({"size": "1Gi"});
    let cases = [
        (json!({}), ["622d151657d87d0e", "7c5f163e870efb13", "bce2a851dcff1d85"]),
        (
            json!({"mode": "Replication", "shards": 1}),
            ["622d151657d87d0e", "7c5f163e870efb13", "e4426fd892a7d4a9"],
        ),
        (
            json!({"persistence": volume, "resources": {"limits": {"memory": "1Gi"}}, "metrics": {}, "tls": {}}),
            ["3069d86187ca7928", "9522291ec397c645", "fb568c70fff00fff"],
        ),
        (
            json!({"persistence": volume, "config": {"appendonly": false}}),
            ["cfccf90b0d1113e7", "d10af916fe9e486a", "a93cdab4ce1d2e9c"],
        ),
    ];
    for (mut spec, released) in cases {
        // What nodes announce is the one default that a new operator changes at once.
        if spec["mode"].is_null() && spec["tls"].is_null() {
            spec["announce"] = "PodIP".into();
        }
        let mut blueprint = blueprint(spec.clone());
        blueprint.operator.default_image = "valkey/valkey:9.1.0".into();
        let extent = Extent { shards: blueprint.spec.shards, single_pod: false, members: 2 };
        let files = secrets::node(&blueprint, &Keyring::default(), extent).1;
        let desired = blueprint.desired_revision().unwrap();
        assert_eq!([desired.spec_digest, desired.settings_digest, files], released, "{spec}");
    }
}

#[test]
fn default_images_name_their_registry() {
    for default in [DEFAULT_IMAGE, "valkey/valkey:9.1.0"] {
        let mut blueprint = blueprint(json!({"metrics": {}}));
        blueprint.operator.default_image = default.into();
        for container in workload::template(&blueprint, 0).unwrap().spec.unwrap().containers {
            let image = container.image.unwrap();
            assert!(image.split('/').next().unwrap().contains('.'), "{image}");
        }
    }
}

#[test]
fn pods_request_what_neither_the_spec_nor_the_namespace_does() {
    let resources = |spec| template(spec)["spec"]["containers"][0]["resources"].take();
    assert_eq!(resources(json!({})), json!({"requests": {"cpu": "25m", "memory": "64Mi"}}));
    let own = json!({"limits": {"memory": "32Mi"}});
    assert_eq!(resources(json!({"resources": own})), own);

    let mut limited = blueprint(json!({}));
    limited.namespace_requests = ["memory".to_owned()].into();
    let pod = json!(workload::template(&limited, 0).unwrap());
    assert_eq!(pod["spec"]["containers"][0]["resources"], json!({"requests": {"cpu": "25m"}}));
}

#[test]
fn maxmemory_follows_a_limit_that_is_not_the_specs() {
    let limited = json!({"resources": {"limits": {"memory": "100M"}}});
    let cases = [
        (json!({}), 100_000_000, Some(60_000_000)),
        (limited.clone(), 100_000_000, None),
        (limited, 50_000_000, Some(30_000_000)),
        (json!({"config": {"MaxMemory": 0}}), 100_000_000, None),
    ];
    for (spec, limit, wanted) in cases {
        assert_eq!(blueprint(spec.clone()).max_memory_for(limit), wanted, "{spec}");
    }
}

#[test]
fn with_tls_nothing_leads_to_plaintext_unasked() {
    let published = |mut spec: Value, flag: &str| {
        spec["externalAccess"] = json!({"type": "NodePort", flag: true});
        let service = network::external_service(&blueprint(spec), None)?;
        Some(Vec::from_iter(service.spec?.ports?.iter().map(|port| port.port)))
    };
    assert_eq!(published(json!({"tls": {}}), "allowAnonymous"), Some(vec![6380]));
    assert_eq!(published(json!({"tls": {}}), "allowPlaintext"), Some(vec![6379, 6380]));
    let anonymous = json!({"auth": {"anonymous": true}});
    assert_eq!(published(anonymous.clone(), "allowPlaintext"), None);
    assert_eq!(published(anonymous, "allowAnonymous"), Some(vec![6379, 6380]));

    let keyring =
        Keyring { accounts: [("default".into(), Account::default())].into(), ..Keyring::default() };
    let secret = secrets::connection(&blueprint(json!({"tls": {}})), &keyring, "default").unwrap();
    assert_eq!(secret.data.unwrap()["uri"].0, b"rediss://default:@orders.shop.svc.corp.test:6380");
}

#[test]
fn a_category_gives_nothing_beyond_the_keys_that_is_not_named() {
    let rules = |commands: Value, keys: &str| {
        let user = json!({"name": "a", "commands": commands, "keys": [keys]});
        format!("{} ", acl_rules(user))
    };
    let withholds = |commands, keys, command: &str| {
        let rules = rules(commands, keys);
        let parent = command.split('|').next().unwrap();
        let last = |rule: String| rules.rfind(&rule);
        last(format!(" -{command} "))
            > last(format!(" +{command} ")).max(last(format!(" +{parent} ")))
    };
    for keys in ["a:*", "%R~*"] {
        assert!(withholds(json!(["@write"]), keys, "flushall"), "{keys}");
    }
    assert!(!withholds(json!(["@write"]), "*", "flushall"));
    assert!(!withholds(json!(["FLUSHALL", "@write"]), "a:*", "flushall"));
    assert!(!withholds(json!(["@write", "function"]), "a:*", "function|flush"));
    assert!(withholds(json!(["@admin"]), "*", "config|get"));

    let given_back = |commands| {
        rules(commands, "a:*").split_once(" -cluster ").unwrap().1.contains("+cluster|links")
    };
    assert!(given_back(json!(["cluster|links", "@read", "-@dangerous"])));
    assert!(!given_back(json!(["cluster|links", "-@all", "@read"])));
}

#[test]
fn no_pod_runs_as_the_operator() {
    let is_refused = |namespace: &str, account| {
        let mut blueprint = blueprint(json!({"pod": {"serviceAccountName": account}}));
        blueprint.namespace = namespace.into();
        blueprint.desired_revision().is_err()
    };
    assert!(
        is_refused("operators", install::OPERATOR.name)
            && is_refused("operators", install::COMPAT.name)
    );
    assert!(!is_refused("operators", "valkey") && !is_refused("shop", install::OPERATOR.name));
}

#[test]
fn no_service_sets_the_operators_variables() {
    for program in [install::OPERATOR, install::COMPAT] {
        let deployment =
            program.objects().into_iter().find(|it| it["kind"] == "Deployment").unwrap();
        assert_eq!(deployment["spec"]["template"]["spec"]["enableServiceLinks"], false);
    }
}
