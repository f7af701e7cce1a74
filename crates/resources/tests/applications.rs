//! What applications meet: addresses, Sentinel, users and modules.
#![cfg(test)]

mod common;

use serde_json::{Value, json};
use valkey_operator_contract::NodeConfig;
use valkey_operator_resources::keyring::{Account, CopyPhase, Keyring, LiveCopy, Restore};
use valkey_operator_resources::secrets::{self, Extent};
use valkey_operator_resources::{Blueprint, PodService, annotation, policy};

use self::common::{acl_rules, blueprint, template};

const EXTENT: Extent = Extent { shards: 3, single_pod: false, members: 2 };

fn keyring(rules: Option<&str>) -> Keyring {
    let account = Account { rules: rules.map(str::to_owned), ..Account::default() };
    Keyring { accounts: [("default".into(), account)].into(), ..Keyring::default() }
}

fn node_config(blueprint: &Blueprint) -> NodeConfig {
    secrets::node_config(blueprint, &keyring(None), EXTENT)
}

#[test]
fn a_node_announces_its_service_unless_clients_verify_its_name() {
    let announced = |spec: Value, ip: &str| {
        let mut blueprint = blueprint(spec);
        let service = PodService { ip: ip.parse().unwrap(), announced_from: None };
        blueprint.pod_services.insert("orders-0-0".into(), service);
        let mut config = node_config(&blueprint);
        let host = config.external.remove("orders-0-0").map(|it| it.host);
        config.tls.announces_names.then(|| host.unwrap_or("the pod's name".into()))
    };
    let cases = [
        (json!({}), "10.96.0.7", Some("10.96.0.7")),
        (json!({}), "fd00::7", Some("orders-0-0-ip.shop.svc.corp.test")),
        (json!({"tls": {"serverName": "db"}}), "10.96.0.7", Some("10.96.0.7")),
        (json!({"tls": {}}), "10.96.0.7", Some("the pod's name")),
        (json!({"announce": "Hostname"}), "10.96.0.7", Some("the pod's name")),
        (json!({"announce": "PodIP"}), "10.96.0.7", None),
    ];
    for (spec, ip, wanted) in cases {
        assert_eq!(announced(spec.clone(), ip).as_deref(), wanted, "{spec}");
    }
}

#[test]
fn sentinel_is_in_the_secret_the_certificate_and_the_policy() {
    let spec = |sentinel| json!({"mode": "Replication", "shards": 1, "networkPolicy": {}, "sentinel": sentinel});
    let with = blueprint(spec(json!({})));
    let secret = secrets::connection(&with, &keyring(None), "default").unwrap().data.unwrap();
    let host = "orders-sentinel.shop.svc.corp.test";
    assert_eq!(
        [&secret["sentinel-host"].0, &secret["sentinel-group"].0],
        [host.as_bytes(), b"mymaster"]
    );
    assert!(
        [with.certificate_names(), with.announced_names()]
            .iter()
            .all(|it| it.contains(&host.into()))
    );
    assert_eq!(
        json!(policy::network_policy(&with))["spec"]["ingress"][3]["ports"][2]["port"],
        26379
    );

    // An agent of the first release has no endpoint, so its pod must be replaced. Another name needs no restart.
    let digest = |sentinel| blueprint(spec(sentinel)).desired_revision().unwrap().spec_digest;
    assert_ne!(digest(json!({})), digest(Value::Null));
    assert_eq!(digest(json!({})), digest(json!({"group": "other"})));
}

/// Whether the last rule that names the command allows it.
fn is_given(mut user: Value, command: &str) -> bool {
    user["name"] = "app".into();
    acl_rules(user)
        .rsplit(' ')
        .find(|rule| rule[1..].eq_ignore_ascii_case(command))
        .is_some_and(|rule| rule.starts_with('+'))
}

#[test]
fn channels_bring_their_commands_unless_the_user_has_chosen_some() {
    let may = |commands: Value| {
        let user = json!({"commands": commands, "channels": ["news"]});
        ["subscribe", "publish"].map(|command| is_given(user.clone(), command))
    };
    assert_eq!(may(json!(["-@all", "get"])), [true, true]);
    assert_eq!(may(json!(["SUBSCRIBE"])), [true, false]);
    assert_eq!(may(json!(["-publish"])), [true, false]);
    assert!(!is_given(json!({"commands": ["-publish"], "channels": ["a"]}), "spublish"));
    assert_eq!(may(json!(["pubsub|numsub"])), [false, false]);
    assert!(!is_given(
        json!({"commands": ["@read", "-pubsub|channels"], "channels": ["a"]}),
        "pubsub"
    ));
    assert_eq!(may(json!(["-@pubsub"])), [false, false]);
    assert!(!is_given(json!({"preset": "ReadOnly", "channels": ["news"]}), "publish"));
    assert!(!is_given(json!({"commands": ["get"]}), "subscribe"));
}

#[test]
fn every_user_may_check_a_server_unless_that_is_denied_by_name() {
    assert!(is_given(json!({"commands": ["-@all"]}), "info"));
    assert!(!is_given(json!({"commands": ["@all", "-INFO"]}), "info"));
    assert!(!is_given(json!({"commands": ["-@connection", "select|0"]}), "select"));
    assert!(!is_given(json!({"commands": ["-client"]}), "client|id"));
}

#[test]
fn a_preset_covers_all_keys_unless_some_are_listed() {
    let rules = |keys| acl_rules(json!({"name": "app", "preset": "ReadWrite", "keys": keys}));
    assert!(rules(json!([])).starts_with("resetchannels ~* &* "));
    let narrow = rules(json!(["a:*"]));
    assert!(narrow.starts_with("resetchannels ~a:* &* ") && narrow.contains(" -function|flush "));
}

/// Valkey would drop the transactions in an append-only file that the limits forbid.
#[test]
fn the_default_users_limits_are_in_no_acl_file() {
    let limited = blueprint(json!({"auth": {"defaultUser": {"preset": "ReadOnly"}}}));
    let keyring = keyring(Some("+get"));
    let file =
        secrets::node(&limited, &keyring, EXTENT).0.data.unwrap().remove("users.acl").unwrap();
    let file = String::from_utf8(file.0).unwrap();
    let lines = Vec::from_iter(file.lines().filter(|line| line.starts_with("user default ")));
    assert!(matches!(lines[..], [line] if line.ends_with(" ~* &* +@all")), "{lines:?}");

    let config = secrets::node_config(&limited, &keyring, EXTENT);
    assert!(config.limited_default_user.unwrap().ends_with(" +get"));
    assert!(config.unverified_users[0].contains(" +@read "));

    // They count as accepted unless a server refuses them, so one must try them.
    let restoring = Keyring { restore: Some(Restore::Pending), ..keyring };
    let config = secrets::node_config(&limited, &restoring, EXTENT);
    assert!(config.unverified_users[0].starts_with("user default off resetchannels "));
}

#[test]
fn a_module_is_loaded_from_where_its_init_container_puts_it() {
    let spec = |image: &str| {
        let modules = json!([{"path": "/a.so"}, {"path": "/lib/b.so", "image": image}, {"path": "/$(c).so", "volume": "mine"}]);
        json!({"modules": modules, "pod": {"volumes": [{"name": "mine"}]}})
    };
    let pod = template(spec("b:1"));
    let settings = pod["metadata"]["annotations"][annotation::SETTINGS].as_str().unwrap();
    let containers = &pod["spec"]["initContainers"];
    let expected = [("b:1", "/lib/b.so"), ("agent:1", "/source/$$(c).so")];
    for (container, (image, source)) in containers.as_array().unwrap()[1..].iter().zip(expected) {
        assert_eq!([&container["image"], &container["command"][2]], [image, source]);
        let file = container["command"][3].as_str().unwrap().replace("$$", "$");
        assert!(settings.contains(&format!("loadmodule {file:?}\n")), "{settings}");
    }
    assert_eq!(containers.as_array().unwrap().len(), 3);

    let digest = |image| blueprint(spec(image)).desired_revision().unwrap().spec_digest;
    assert_ne!(digest("b:1"), digest("b:2"));
    let unknown = blueprint(json!({"modules": [{"path": "/a.so", "volume": "typo"}]}));
    assert_eq!(
        unknown.desired_revision().unwrap_err().to_string(),
        "spec.modules[0].volume is \"typo\", which is not in spec.pod.volumes"
    );
}

#[test]
fn only_the_copier_writes_to_its_copy_and_it_loses_that_right_when_clients_get_it() {
    let blueprint = blueprint(json!({"users": [{"name": "app", "preset": "ReadWrite"}]}));
    let account =
        |rules: Option<&str>| Account { rules: rules.map(Into::into), ..Account::default() };
    let accounts =
        [("default".to_owned(), account(None)), ("app".to_owned(), account(Some("+@all")))];
    let users = |phase| {
        let copy = Some(LiveCopy { id: "a".into(), source: "old:6379".into(), phase });
        let keyring = Keyring { accounts: accounts.clone().into(), copy, ..Keyring::default() };
        let file = secrets::node(&blueprint, &keyring, EXTENT)
            .0
            .data
            .unwrap()
            .remove("users.acl")
            .unwrap();
        let limited = secrets::node_config(&blueprint, &keyring, EXTENT).limited_default_user;
        let lines = Vec::from_iter(
            String::from_utf8(file.0).unwrap().lines().map(str::to_owned).chain(limited),
        );
        ["default", "app", valkey_operator_contract::user::JOB].map(|name| {
            match lines.iter().rfind(|line| line.starts_with(&format!("user {name} "))) {
                Some(line) if line.contains(" off ") => "out",
                Some(line) if line.contains("+@all") && !line.ends_with("-@write") => "writes",
                Some(_) => "reads",
                None => "out",
            }
        })
    };
    assert_eq!(users(CopyPhase::FirstCopy), ["out", "out", "writes"]);
    assert_eq!(users(CopyPhase::Following), ["reads", "reads", "writes"]);
    assert_eq!(users(CopyPhase::Ending), ["writes", "writes", "reads"]);
}
