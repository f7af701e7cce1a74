#![cfg(test)]

use serde_json::{Value, json};
use valkey_operator_compat::{Kind, Outcome, Translation};

fn resource(kind: Kind, spec: &str) -> Value {
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"name": "db", "namespace": "shop"}, "spec": serde_yaml::from_str::<Value>(spec).unwrap()})
}

fn translate(kind: Kind, spec: &str) -> Translation {
    kind.translate(&resource(kind, spec), "cluster.local")
}

fn noted(translation: &Translation, blocks: bool) -> Vec<&str> {
    translation
        .notes
        .iter()
        .filter(|note| note.blocks == blocks)
        .map(|note| note.field.as_str())
        .collect()
}

#[test]
fn defaults_are_theirs_and_so_is_the_need_for_a_password() {
    let shape = |kind, spec| {
        ["shards", "replicas", "auth"]
            .map(|field| translate(kind, spec).cluster["spec"][field].clone())
    };
    assert_eq!(shape(Kind::Hyperspike, "null"), [json!(3), json!(0), Value::Null]);
    assert_eq!(
        shape(Kind::ValkeyIo, "shards: 2"),
        [json!(2), json!(0), json!({"anonymous": true})]
    );
    assert_eq!(shape(Kind::Amadeus, "{}"), [json!(3), json!(1), json!({"anonymous": true})]);
}

#[test]
fn every_spelling_of_tls_closes_plaintext() {
    for spelling in [
        "tls: {certificate: {secretName: s}}",
        "networking: {tls: {certificate: {secretName: s}}}",
        "networking: {tls: {certificates: {server: {secretName: s}}}}",
    ] {
        let translation = translate(Kind::ValkeyIo, &format!("{{shards: 1, {spelling}}}"));
        assert_eq!(
            translation.cluster["spec"]["tls"],
            json!({"required": true, "servicePort": 6379, "secretName": "s", "serverName": "valkey-db.shop.svc.cluster.local"})
        );
        assert_eq!(
            translation.services[0]["spec"]["ports"],
            json!([{"name": "valkey", "port": 6379, "targetPort": 6380}])
        );
        assert_eq!(noted(&translation, true), [""; 0]);
    }
    let tls = &translate(
        Kind::Hyperspike,
        "{tls: true, certIssuer: ca, clusterPreferredEndpointType: hostname}",
    )
    .cluster["spec"]["tls"];
    assert_eq!(
        *tls,
        json!({"required": true, "servicePort": 6379, "secretName": "db-tls", "issuerRef": {"name": "ca", "kind": "ClusterIssuer"}})
    );
}

#[test]
fn old_and_new_placement_mean_the_same() {
    let old = translate(
        Kind::ValkeyIo,
        "{shards: 1, nodeSelector: {a: b}, podDisruptionBudget: Disabled, exporterImage: e}",
    );
    let new = translate(
        Kind::ValkeyIo,
        "{shards: 1, scheduling: {nodeSelector: {a: b}}, podDisruptionBudget: {mode: Disabled}, exporter: {image: e}}",
    );
    assert_eq!((&old.cluster, &old.notes, &new.notes), (&new.cluster, &vec![], &vec![]));
    assert_eq!(
        new.cluster["spec"]["scheduling"],
        json!({"nodeSelector": {"a": "b"}, "disruptionBudget": false})
    );
    let zones = &translate(
        Kind::ValkeyIo,
        "{shards: 1, scheduling: {zone: {spread: {shard: {mode: Required}}}}}",
    )
    .cluster["spec"]["scheduling"];
    assert_eq!(
        (&zones["spread"], &zones["topologySpreadConstraints"][0]["whenUnsatisfiable"]),
        (&Value::Null, &json!("DoNotSchedule"))
    );
    let scoped = translate(
        Kind::ValkeyIo,
        "{shards: 1, topologySpreadConstraints: [{maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule}]}",
    );
    assert_eq!(
        scoped.cluster["spec"]["scheduling"]["topologySpreadConstraints"][0]["matchLabelKeys"],
        json!(["valkey-operator.rs/shard"])
    );
}

#[test]
fn redundancy_memory_bounds_and_placement_are_kept() {
    let spec = |kind, spec: &str| {
        let translation = translate(kind, spec);
        assert_eq!(noted(&translation, true), [""; 0], "{spec}");
        translation.cluster["spec"].clone()
    };
    for (kind, own) in [(Kind::ValkeyIo, "shards: 1,"), (Kind::Hyperspike, ""), (Kind::Amadeus, "")]
    {
        let ours = spec(
            kind,
            &format!(
                "{{{own} replicasPerShard: 2, evictionPolicy: allkeys-lru, antiAffinity: required}}"
            ),
        );
        assert_eq!(
            [&ours["replicas"], &ours["config"]["maxmemory-policy"], &ours["scheduling"]["spread"]],
            [&json!(2), &json!("allkeys-lru"), &json!("RequireNodes")]
        );
    }

    let rule = |shard: &str| {
        let labels = json!({shard: "0", "app.kubernetes.io/component": "valkey-node"});
        json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "z", "labelSelector": {"matchLabels": labels}}]})
    };
    let ours = spec(
        Kind::ValkeyIo,
        &json!({"shards": 1, "podAntiAffinity": rule("valkey.io/shard-index")}).to_string(),
    );
    assert_eq!(ours["scheduling"]["affinity"]["podAntiAffinity"], rule("valkey-operator.rs/shard"));
    assert_eq!(ours["pod"]["labels"]["app.kubernetes.io/component"], "valkey-node");

    let patched = "{shards: 1, resources: {limits: {memory: 1Gi}}, containers: [{name: server, resources: {limits: {cpu: '1'}}}]}";
    assert_eq!(
        spec(Kind::ValkeyIo, patched)["resources"],
        json!({"limits": {"cpu": "1", "memory": "1Gi"}})
    );
    let flags = "{podTemplate: {spec: {containers: [{args: [--v=6, --max-memory=100, --max-memory-policy, allkeys-lfu]}]}}}";
    assert_eq!(
        spec(Kind::Amadeus, flags)["config"],
        json!({"maxmemory": "100", "maxmemory-policy": "allkeys-lfu"})
    );
}

#[test]
fn users_keep_their_rights() {
    let app = "{name: app, keys: {readOnly: ['a:*']}, commands: {allow: ['@read'], deny: [keys]}, permissions: '+set &news'}";
    let old = translate(
        Kind::ValkeyIo,
        &format!(
            "{{shards: 1, users: [{app}, {{name: default, enabled: false}}, {{name: gone, resetpass: true, nopass: true}}]}}"
        ),
    );
    let new = translate(
        Kind::ValkeyIo,
        &format!("{{shards: 1, acl: {{users: [{app}, {{name: default, state: Disabled}}]}}}}"),
    );
    let user = json!({"name": "app", "commands": ["+@read", "-keys", "+set"], "keys": ["%R~a:*"], "channels": ["&news"], "passwordSecret": {"name": "db-users", "key": "app"}});
    assert_eq!(
        (&old.cluster["spec"]["users"], &old.cluster["spec"]["auth"]),
        (&json!([user]), &json!({"disableDefaultUser": true}))
    );
    assert_eq!((old.cluster, noted(&new, true)), (new.cluster.clone(), vec![]));
}

#[test]
fn a_hardened_server_container_gives_the_pod_its_user() {
    let server = |context: &str| {
        let spec = format!(
            "{{shards: 1, podSecurityContext: {{fsGroup: 7}}, containers: [{{name: server, securityContext: {context}}}]}}"
        );
        translate(Kind::ValkeyIo, &spec)
    };
    let hardened = server(
        "{runAsUser: 7, runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, \
         capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}",
    );
    assert_eq!(
        hardened.cluster["spec"]["pod"]["securityContext"],
        json!({"fsGroup": 7, "runAsUser": 7, "seccompProfile": {"type": "RuntimeDefault"}})
    );
    assert_eq!((noted(&hardened, true), noted(&hardened, false)), (vec![], vec!["spec.exporter"]));
    let root = server("{runAsUser: 0, privileged: true}");
    assert_eq!(root.cluster["spec"]["pod"]["securityContext"], json!({"fsGroup": 7}));
    assert_eq!((noted(&root, true).len(), noted(&root, false).len()), (0, 3));
}

#[test]
fn arguments_that_load_a_module_become_modules_and_settings() {
    for args in [
        "['--loadmodule /m.so fast', '--m.depth 2']",
        "[--loadmodule, /m.so, fast, --m.depth, '2']",
        "['loadmodule /m.so fast', 'm.depth 2']",
    ] {
        let spec = format!("{{shards: 1, containers: [{{name: server, args: {args}}}]}}");
        let translation = translate(Kind::ValkeyIo, &spec);
        let ours = &translation.cluster["spec"];
        assert_eq!(noted(&translation, true), [""; 0], "{args}");
        assert_eq!(ours["modules"], json!([{"path": "/m.so", "args": ["fast"]}]), "{args}");
        assert_eq!(ours["config"], json!({"m.depth": "2"}), "{args}");
    }
    let ours = translate(Kind::ValkeyIo, "{shards: 1, config: {loadmodule: /m.so}}").cluster;
    assert_eq!(ours["spec"]["modules"], json!([{"path": "/m.so"}]));
}

#[test]
fn what_would_cost_something_that_matters_blocks() {
    let cases = [
        (Kind::ValkeyIo, "{shards: 1, networking: {tls: {later: x}}}", "spec.networking.tls"),
        (Kind::ValkeyIo, "{shards: 1, users: [{name: a, nopass: true}]}", "spec.users.0"),
        (
            Kind::ValkeyIo,
            "{shards: 1, users: [{name: a, permissions: '>MARKER'}]}",
            "spec.users.0.permissions",
        ),
        (
            Kind::ValkeyIo,
            "{shards: 1, users: [{name: default, permissions: '+get ~*'}]}",
            "spec.users.0",
        ),
        (Kind::ValkeyIo, "{shards: 1, users: yes}", "spec.users"),
        (
            Kind::ValkeyIo,
            "{shards: 1, persistence: {size: 1Gi, later: x}}",
            "spec.persistence.later",
        ),
        (
            Kind::ValkeyIo,
            "{shards: 1, containers: [{name: server, args: [--requirepass, MARKER]}]}",
            "spec.containers.0.args",
        ),
        (Kind::ValkeyIo, "{shards: three}", "spec.shards"),
        (Kind::ValkeyIo, "{shards: 1, replicas: 1, replicasPerShard: 2}", "spec.replicasPerShard"),
        (Kind::ValkeyIo, "{shards: 1, minReplicas: 1}", "spec.minReplicas"),
        (Kind::ValkeyIo, "{shards: 1, memoryLimit: 1Gi}", "spec.memoryLimit"),
        (Kind::ValkeyIo, "{shards: 1, antiAffinity: {type: strict}}", "spec.antiAffinity.type"),
        (Kind::ValkeyIo, "{shards: 1, affinity: 1, podAffinity: {}}", "spec"),
        (
            Kind::ValkeyIo,
            "{shards: 1, evictionPolicy: a, config: {maxmemory-policy: b}}",
            "spec.evictionPolicy",
        ),
        (
            Kind::ValkeyIo,
            "{shards: 1, nodeSelector: {a: b}, scheduling: {nodeSelector: {c: d}}}",
            "spec.scheduling.nodeSelector",
        ),
        (
            Kind::ValkeyIo,
            "{shards: 1, scheduling: {node: {spread: {primaries: {mode: Required}}}}}",
            "spec.scheduling.node.spread.primaries.mode",
        ),
        (
            Kind::ValkeyIo,
            "{shards: 1, exporter: {enabled: true, args: [--basic-auth-password=MARKER]}}",
            "spec.exporter.args",
        ),
        (
            Kind::Hyperspike,
            "{topologySpreadConstraints: [{maxSkew: 1}]}",
            "spec.topologySpreadConstraints.0.maxSkew",
        ),
        (Kind::Hyperspike, "{ha: {enabled: true}}", "spec.ha.enabled"),
        (
            Kind::Amadeus,
            "{podTemplate: {spec: {containers: [{command: [redis-server, /etc/redis.conf]}]}}}",
            "spec.podTemplate.spec.containers.0.command",
        ),
        (Kind::Amadeus, "{zoneAwareReplication: true}", "spec.zoneAwareReplication"),
        (
            Kind::Amadeus,
            "{podTemplate: {spec: {containers: [{args: ['--max-memory=$(LIMIT)']}]}}}",
            "spec.podTemplate.spec.containers.0.args",
        ),
        (
            Kind::Amadeus,
            "{podTemplate: {metadata: {labels: {app.kubernetes.io/name: redis}}, spec: {topologySpreadConstraints: \
             [{maxSkew: 1, topologyKey: z, labelSelector: {matchLabels: {app.kubernetes.io/name: redis}}}]}}}",
            "spec.affinity",
        ),
        (
            Kind::ValkeyIo,
            "{shards: 1, networking: {tls: {certificate: {secretName: s}, clientAuth: {mode: required}}}}",
            "spec.networking.tls.clientAuth.mode",
        ),
        (
            Kind::ValkeyIo,
            "{shards: 1, containers: [{name: server, env: [{name: A, value: MARKER}]}]}",
            "spec.containers.0.env",
        ),
        (
            Kind::Hyperspike,
            "{externalAccess: {enabled: true, type: LoadBalancer, loadBalancer: {sourceRanges: [a]}}}",
            "spec.externalAccess.loadBalancer.sourceRanges",
        ),
        (Kind::Hyperspike, "{servicePassword: {name: db, key: password}}", "spec.servicePassword"),
        (
            Kind::Amadeus,
            "{podTemplate: {spec: {containers: [{name: a}, {name: b}]}}}",
            "spec.podTemplate.spec.containers",
        ),
        (Kind::Hyperspike, "{tls: true}", "spec.tls"),
        (Kind::Hyperspike, "{anonymousAuth: 'false'}", "spec.anonymousAuth"),
        (
            Kind::Hyperspike,
            "{storage: {spec: {dataSource: {name: snapshot}}}}",
            "spec.storage.spec.dataSource.name",
        ),
        (Kind::Hyperspike, "{resources: [1]}", "spec"),
        (
            Kind::Amadeus,
            "{podTemplate: {spec: {containers: [{name: redis-node, args: [--requirepass, MARKER]}]}}}",
            "spec.podTemplate.spec.containers.0.args",
        ),
    ];
    for (kind, spec, field) in cases {
        let translation = translate(kind, spec);
        assert_eq!(noted(&translation, true).first(), Some(&field), "{spec}");
        let status = kind.status(
            &resource(kind, spec),
            &Outcome { notes: &translation.notes, name_conflict: None, cluster: None },
            "now",
        );
        assert!(
            status["conditions"][0]["message"].as_str().unwrap().contains(field)
                && !status.to_string().contains("MARKER"),
            "{status}"
        );
    }
}

#[test]
fn anything_else_that_is_dropped_is_named() {
    assert_eq!(
        noted(
            &translate(
                Kind::Hyperspike,
                "{colour: red, prometheus: false, externalAccess: {enabled: true}}"
            ),
            false
        ),
        ["spec.externalAccess", "spec.colour"]
    );
    let translation = translate(
        Kind::Amadeus,
        "{serviceName: s, AdditionalLabels: {a: b}, podTemplate: {spec: {hostNetwork: true, containers: [{image: i}]}}}",
    );
    assert_eq!(
        noted(&translation, false),
        ["spec.podTemplate.spec.containers.0.image", "spec.podTemplate.spec.hostNetwork"]
    );
    assert_eq!(
        (
            &translation.services[0]["metadata"]["name"],
            &translation.cluster["spec"]["pod"]["labels"]["a"]
        ),
        (&json!("s"), &json!("b"))
    );
}
