use serde_json::json;
use valkey_operator_convert::{Hints, Migration};

use crate::{hints, mentions, refusals, run, service_names, spec, yaml};

fn of(chart: &str) -> Hints {
    Hints { chart: Some(chart.into()), release: Some("web".into()), ..hints() }
}

fn convert(chart: &str, values: &str) -> Migration {
    run(values, &of(chart)).unwrap().0
}

#[test]
fn the_defaults_are_the_charts() {
    let migration = convert("bitnami/redis-20.1.0", "{}");
    let wanted = "
        mode: Replication
        replicas: 3
        auth:
          passwordSecret: &secret {name: web-redis, key: redis-password}
          defaultUser: {commands: [+@all, +config|get, -flushall, -flushdb], keys: ['*'], channels: ['*']}
        config: {maxmemory: '0'}
        extraServices: [{name: web-redis-master}, {name: web-redis-replicas, to: Replicas}, {name: web-redis-headless}]
        follow: {host: web-redis-vkc-source.shop.svc, port: 6379, passwordSecret: *secret}
        persistence: {size: 8Gi}
        resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {cpu: 150m, memory: 192Mi}}";
    assert_eq!(*spec(&migration), yaml(wanted));
    assert_eq!(
        migration.cluster["metadata"],
        json!({"name": "web-redis-vkc", "namespace": "shop"})
    );
    assert_eq!(
        migration.source_service["spec"]["selector"],
        yaml(
            "{app.kubernetes.io/name: redis, app.kubernetes.io/instance: web, app.kubernetes.io/component: master}"
        )
    );
    for chart in ["redis-18.0.0", "redis"] {
        assert!(spec(&convert(chart, "{}"))["resources"].is_null(), "{chart}");
    }
}

#[test]
fn only_a_secret_that_the_chart_made_has_to_be_put_back() {
    let steps = |values| convert("valkey", values).steps.join("\n");
    assert!(
        steps("{}")
            .contains("saved=$(kubectl get secret web-valkey -o json -n shop)\nhelm uninstall web")
    );
    let own =
        "auth: {existingSecret: '{{ .Release.Name }}-login', existingSecretPasswordKey: word}";
    assert!(!steps(own).contains("get secret"));
    let migration = convert("valkey", own);
    assert_eq!(
        spec(&migration)["auth"]["passwordSecret"],
        json!({"name": "web-login", "key": "word"})
    );
}

#[test]
fn names_follow_the_release_the_overrides_and_the_version() {
    let first = |chart, values| service_names(&convert(chart, values))[0].to_owned();
    assert_eq!(first("valkey", "{}"), "web-valkey-primary");
    assert_eq!(first("valkey-1.0.3", "{}"), "web-valkey-master");
    assert_eq!(first("redis", "nameOverride: we"), "web-master");
    assert_eq!(first("redis", "fullnameOverride: cache"), "cache-master");
    assert_eq!(first("redis", "{replicaCount: 2, redis: {nameOverride: db}}"), "web-db-master");
    for (chart, values) in [("valkey", "master: {count: 1}"), ("redis", "usePassword: false")] {
        assert!(run(values, &of(chart)).unwrap_err().contains("pass its version"));
    }
    for name in ["web", "web-redis", "web-redis-master"] {
        let migration = run("{}", &Hints { name: Some(name.into()), ..of("redis") }).unwrap().0;
        assert!(refusals(&migration)[0].contains("pass another --name"), "{name}");
    }
}

#[test]
fn with_sentinel_every_pod_goes_by_the_replicas_values() {
    let migration = convert(
        "valkey-3.0.0",
        "
        sentinel: {enabled: yes, service: {createPrimary: true, ports: {sentinel: 26380}}}
        primary: {persistence: {size: 1Gi}}
        replica: {replicaCount: '3', persistence: {size: 2Gi}, disableCommands: null}",
    );
    let ours = spec(&migration);
    let services = "
        - {name: web-valkey, to: AnyPod, sentinelPort: 26380}
        - {name: web-valkey-primary}
        - {name: web-valkey-headless, to: AnyPod, sentinelPort: 26379}";
    assert_eq!(ours["extraServices"], yaml(services));
    assert_eq!(
        [&ours["sentinel"], &ours["follow"]["sentinel"]],
        [&json!({"group": "myprimary"}); 2]
    );
    assert_eq!(
        json!([
            ours["replicas"],
            ours["follow"]["port"],
            ours["persistence"]["size"],
            ours["auth"]["defaultUser"]
        ]),
        json!([2, 26379, "2Gi", null])
    );
    assert_eq!(migration.dropped, ["primary.persistence.size: 1Gi"]);
}

#[test]
fn a_cluster_keeps_its_shards() {
    let migration = convert(
        "redis-cluster-11.0.0",
        "
        usePassword: false
        cluster: {nodes: 12, replicas: 2}
        redis:
          useAOFPersistence: 'no'
          configmap: maxmemory 100mb
          resources: {limits: {cpu: 0.5, memory: 1Gi}}
          extraEnvVars: [{name: REDIS_DISABLE_COMMANDS, value: 'KEYS,CONFIG'}, {name: TZ, value: UTC}]",
    );
    let ours = spec(&migration);
    assert_eq!(json!([ours["mode"], ours["shards"], ours["replicas"]]), json!([null, 4, 2]));
    assert_eq!(service_names(&migration), ["web-redis-cluster", "web-redis-cluster-headless"]);
    assert_eq!(ours["config"], json!({"appendonly": "no", "maxmemory": "100mb"}));
    assert_eq!(ours["resources"], json!({"limits": {"cpu": "0.5", "memory": "1Gi"}}));
    assert_eq!(ours["auth"]["anonymous"], true);
    assert_eq!(ours["auth"]["defaultUser"]["commands"], json!(["+@all", "-config", "-keys"]));
    assert_eq!(migration.dropped, ["redis.extraEnvVars: [TZ]"]);
}

#[test]
fn settings_are_read_as_the_server_reads_them() {
    let migration = convert(
        "redis",
        r#"
        commonConfiguration: |
          # A comment.
          MaxMemory-Policy allkeys-lru
          save 900 1
          save 60 1000
          notify-keyspace-events ""
          bind 0.0.0.0
          rename-command KEYS ""
        master:
          disableCommands: []
          configuration: timeout 10
          extraFlags: ["--timeout 20", --databases, 4]"#,
    );
    let config = "{maxmemory: '0', maxmemory-policy: allkeys-lru, save: 900 1 60 1000, notify-keyspace-events: '', timeout: '20', databases: '4'}";
    assert_eq!(spec(&migration)["config"], yaml(config));
    assert_eq!(
        spec(&migration)["auth"]["defaultUser"]["commands"],
        json!(["+@all", "+config|get", "-keys"])
    );
    assert!(mentions(&migration, "commonConfiguration sets bind, which cannot be set"));
    let tight = "master: {resourcesPreset: nano, extraFlags: [--maxmemory 180mb]}";
    assert!(mentions(&convert("redis", tight), "over 80%") && !mentions(&migration, "over 80%"));
}

#[test]
fn access_is_no_wider_than_it_was() {
    let migration = convert(
        "redis",
        "
        auth: {acl: {enabled: true, userSecret: users, users: [{username: app, commands: +get}]}}
        tls: {enabled: true, autoGenerated: true}
        networkPolicy: {allowExternal: false, ingressNSMatchLabels: {team: a}}
        master: {service: {type: LoadBalancer}}",
    );
    let ours = spec(&migration);
    let tls = "{required: true, servicePort: 6379, secretName: web-redis-crt, clientCaSecretName: web-redis-crt, serverName: web-redis-master.shop.svc.cluster.local}";
    let clients = "
        - podSelector: {matchLabels: {web-redis-client: 'true'}}
        - {namespaceSelector: {matchLabels: {team: a}}, podSelector: {matchLabels: {}}}";
    assert_eq!((&ours["tls"], &ours["networkPolicy"]["clients"]), (&yaml(tls), &yaml(clients)));
    assert_eq!(ours["pod"]["labels"], json!({"web-redis-client": "true"}));
    assert_eq!(ours["users"][0]["commands"], json!(["+get", "-flushall", "-flushdb"]));
    assert!(ours["externalAccess"].is_null() && mentions(&migration, "was LoadBalancer"));
    assert!(migration.steps[2].contains("get secret web-redis web-redis-crt"));
}

#[test]
fn rules_about_the_old_pods_select_the_new_ones() {
    let rule =
        |labels: &str| format!("{{topologyKey: zone, labelSelector: {{matchLabels: {labels}}}}}");
    let affinity = |own: &str| {
        let rules = [rule(own), rule("{app: other}")].join(", ");
        format!(
            "{{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{rules}]}}}}"
        )
    };
    let old = affinity("{app.kubernetes.io/name: redis, app.kubernetes.io/component: replica}");
    let migration = convert("redis", &format!("master: {{affinity: {old}}}"));
    let new = affinity("{valkey-operator.rs/cluster: web-redis-vkc}");
    assert_eq!(spec(&migration)["scheduling"], json!({"affinity": yaml(&new)}));
}

#[test]
fn what_cannot_be_kept_safely_is_refused_and_no_password_is_repeated() {
    for (values, refusal) in [
        ("{auth: {enabled: false}, commonConfiguration: requirepass MARKER}", "sets requirepass"),
        ("master: {extraFlags: --requirepass MARKER}", "sets requirepass"),
        ("master: {extraFlags: {requirepass: MARKER}}", "must be text"),
        ("master: {args: [--requirepass, MARKER]}", "master.args"),
        ("master: {extraEnvVars: [{name: REDIS_PASSWORD, value: MARKER}]}", "sets PASSWORD"),
        ("auth: {acl: {enabled: true, users: [{username: a, password: MARKER}]}}", "userSecret"),
        ("auth: {enabled: 'false'}", "auth.enabled must be true or false"),
        ("auth: {existingSecret: '{{ .Values.name }}'}", "template"),
        ("existingConfigmap: mine", "kubectl get configmap mine"),
        ("master: {count: 2}", "several primaries"),
        ("{architecture: standalone, sentinel: {enabled: true}}", "needs architecture"),
        ("master: {resources: {limits: {memory: 1Mi}}}", "below 32Mi"),
        ("{auth: {password: MARKER}, global: {redis: {password: MARKER}}, redisPwd: MARKER}", ""),
        (
            "commonConfiguration: \"masterauth MARKER\\nldap.bind_passwd MARKER\\nrename-command CONFIG MARKER\"",
            "",
        ),
        (
            "master: {sidecars: [{name: a, args: [MARKER]}], podAnnotations: {check: 'password=MARKER'}}",
            "",
        ),
        (
            "{extraDeploy: [{stringData: {a: MARKER}}], url: 'redis://:MARKER@db', other: MARKER}",
            "",
        ),
    ] {
        let migration = convert("redis", values);
        let refusals = refusals(&migration).join(" ");
        assert!(
            refusals.contains(refusal) && refusals.is_empty() == refusal.is_empty(),
            "{values}: {refusals}"
        );
        assert!(!format!("{migration:?}").contains("MARKER"), "{values}");
    }
}
