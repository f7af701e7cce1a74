use serde_json::json;

use crate::{hints, refusals, run, service_names, spec};

fn resource(kind: &str, name: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: redis.redis.opstreelabs.in/v1beta2, kind: {kind}, metadata: {{name: {name}}}, spec: {spec}}}\n"
    )
}

#[test]
fn a_single_server_takes_its_settings_from_the_config_map() {
    let server = resource(
        "Redis",
        "db",
        "{redisConfig: {additionalRedisConfig: more, maxMemoryPercentOfLimit: 50}, kubernetesConfig: {resources: {limits: {memory: 1Gi}}}, \
         storage: {volumeClaimTemplate: {spec: {storageClassName: fast, resources: {requests: {storage: 2Gi}}}}}}",
    );
    let map = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: more}, data: {redis-additional.conf: timeout 5}}";
    let migration = run(&format!("{server}{map}"), &hints()).unwrap().0;
    let ours = spec(&migration);
    assert_eq!(service_names(&migration), ["db", "db-headless", "db-additional"]);
    assert_eq!(ours["config"], json!({"maxmemory": "536870912", "timeout": "5"}));
    assert_eq!(ours["persistence"], json!({"size": "2Gi", "storageClassName": "fast"}));
    assert_eq!(json!([ours["replicas"], ours["auth"]]), json!([0, {"anonymous": true}]));
    assert!(refusals(&run(&server, &hints()).unwrap().0)[0].contains("get configmap more"));
}

#[test]
fn a_replication_is_followed_at_its_primary_or_through_its_sentinel() {
    let secret = |name| format!("kubernetesConfig: {{redisSecret: {{name: {name}, key: word}}}}");
    let servers =
        resource("RedisReplication", "db", &format!("{{clusterSize: 3, {}}}", secret("a")));
    let alone = run(&servers, &hints()).unwrap().0;
    assert_eq!(alone.source_service["spec"]["selector"]["redis-role"], "master");
    assert_eq!(spec(&alone)["replicas"], 2);

    let watches = format!("{{redisSentinelConfig: {{redisReplicationName: db}}, {}}}", secret("b"));
    let sentinel = resource("RedisSentinel", "watch", &watches);
    let both = run(&format!("{sentinel}{servers}"), &hints()).unwrap().0;
    let follow = json!({
        "host": "db-vkc-source.shop.svc", "port": 26379, "passwordSecret": {"name": "a", "key": "word"},
        "sentinel": {"group": "myMaster", "passwordSecret": {"name": "b", "key": "word"}},
    });
    assert_eq!(spec(&both)["follow"], follow);
    assert_eq!(both.source_service["spec"]["selector"]["app"], "watch-sentinel");
    assert!(service_names(&both).contains(&"watch-sentinel"));
    assert!(run(&sentinel, &hints()).unwrap_err().contains("get redisreplication db"));
}

#[test]
fn a_clusters_followers_are_shared_among_its_leaders() {
    let convert = |spec| run(&resource("RedisCluster", "db", spec), &hints()).unwrap().0;
    let shape = |text| ["shards", "replicas"].map(|field| spec(&convert(text))[field].clone());
    assert_eq!(shape("{clusterSize: 3}"), [3, 1]);
    assert_eq!(
        shape("{clusterSize: 3, redisLeader: {replicas: 4}, redisFollower: {replicas: 8}}"),
        [4, 2]
    );
    for text in ["{}", "{clusterSize: 0}", "{clusterSize: 3, acl: {secret: {secretName: users}}}"] {
        assert_eq!(refusals(&convert(text)).len(), 1, "{text}");
    }
}
