//! Redis 8 with the names, labels, ports and settings that Bitnami's charts give a release called `web`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::VALKEY_IMAGES;
use crate::harness::{World, eventually, mentions};

pub const NAME: &str = "web-redis";
pub const PASSWORD: &str = "marker-of-bitnami";

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Standalone,
    Sentinel,
    Cluster,
}

impl Shape {
    pub fn full_name(self) -> String {
        if self == Self::Cluster { format!("{NAME}-cluster") } else { NAME.to_owned() }
    }
}

pub fn install(world: &World, shape: Shape) -> Result<()> {
    let full_name = shape.full_name();
    let (chart, component, pods, service) = match shape {
        Shape::Standalone => ("redis", Some("master"), 1, format!("{NAME}-master")),
        Shape::Sentinel => ("redis", Some("node"), 3, NAME.to_owned()),
        Shape::Cluster => ("redis-cluster", None, 6, full_name.clone()),
    };
    let mut labels = json!({"app.kubernetes.io/name": chart, "app.kubernetes.io/instance": "web"});
    component.iter().for_each(|component| labels["app.kubernetes.io/component"] = json!(component));
    let metadata = |name: &str| json!({"name": name, "labels": {"release": "web"}});
    let (headless, set) = (
        format!("{full_name}-headless"),
        component.map_or(full_name.clone(), |it| format!("{NAME}-{it}")),
    );
    let mut ports = vec![json!({"name": "tcp-redis", "port": 6379})];
    ports
        .extend((shape == Shape::Sentinel).then(|| json!({"name": "tcp-sentinel", "port": 26379})));
    let objects = [
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata(&full_name), "stringData": {"redis-password": PASSWORD}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata(&service), "spec": {"selector": labels, "ports": ports}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata(&headless),
            "spec": {"selector": labels, "ports": ports, "clusterIP": "None", "publishNotReadyAddresses": true}}),
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata(&set), "spec": {
            "replicas": pods, "serviceName": headless, "podManagementPolicy": "Parallel", "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod(world, shape)},
        }}),
    ];
    objects.iter().try_for_each(|object| world.apply(object))?;
    world.kubectl(&["rollout", "status", &format!("statefulset/{set}"), "--timeout=180s"])?;
    if shape == Shape::Cluster {
        let nodes =
            (0..pods).map(|pod| Ok(format!("{}:6379 ", world.ip_of(&format!("{set}-{pod}"))?)));
        let nodes = nodes.collect::<Result<String>>()?;
        world.shell(&format!(
            "valkey-cli -a {PASSWORD} --cluster create {nodes} --cluster-replicas 1 --cluster-yes"
        ))?;
    }
    Ok(())
}

/// The image has no shell, so an init container writes what the chart's start scripts would.
fn pod(world: &World, shape: Shape) -> Value {
    let domain = format!("{NAME}-headless.{}.svc", world.namespace);
    let (first, own) = (format!("{NAME}-node-0.{domain}"), format!("$HOSTNAME.{domain}"));
    let common =
        format!("requirepass {PASSWORD}\nprotected-mode no\ndir /etc/redis\nlocale-collate C");
    let disabled = "rename-command FLUSHDB \\\"\\\"\nrename-command FLUSHALL \\\"\\\"";
    let (of_shape, more) = match shape {
        Shape::Standalone => (disabled.to_owned(), String::new()),
        Shape::Cluster => ("cluster-enabled yes".to_owned(), String::new()),
        Shape::Sentinel => (
            format!("{disabled}\nreplica-announce-ip {own}"),
            format!(
                "[ $HOSTNAME = {NAME}-node-0 ] || echo 'replicaof {first} 6379' >>redis.conf
                 until valkey-cli -h {first} -p 1 ping 2>&1 | grep -q refused; do sleep 1; done
                 echo \"{common}\nport 26379\nsentinel resolve-hostnames yes\nsentinel announce-hostnames yes\nsentinel announce-ip {own}
                 sentinel monitor orders {first} 6379 2\nsentinel auth-pass orders {PASSWORD}\" >sentinel.conf"
            ),
        ),
    };
    let script = format!(
        "cd /etc/redis; echo \"{common}\nmasterauth {PASSWORD}\nappendonly yes\nsave ''\n{of_shape}\" >redis.conf\n{more}"
    );
    let container = |name: &str, image: &str, command: &[&str], port: Option<u16>| {
        json!({
            "name": name, "image": image, "command": command,
            "readinessProbe": port.map(|port| json!({"tcpSocket": {"port": port}, "periodSeconds": 1})),
            "volumeMounts": [{"name": "config", "mountPath": "/etc/redis"}],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        })
    };
    let image = &world.site.target.images.services;
    let mut containers =
        vec![container("redis", image, &["/redis-8", "/etc/redis/redis.conf"], Some(6379))];
    let sentinel = ["/redis-8", "/etc/redis/sentinel.conf", "--sentinel"];
    containers.extend(
        (shape == Shape::Sentinel).then(|| container("sentinel", image, &sentinel, Some(26379))),
    );
    json!({
        "nodeSelector": {"kubernetes.io/hostname": world.site.nodes[0]},
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 1001, "fsGroup": 1001, "seccompProfile": {"type": "RuntimeDefault"}},
        "initContainers": [container("configure", VALKEY_IMAGES[1], &["sh", "-c", &script], None)],
        "containers": containers,
        "volumes": [{"name": "config", "emptyDir": {}}],
    })
}

/// Returns once every Sentinel names another primary, and the old one follows it.
pub fn fail_over(world: &World) -> Result<()> {
    let call = |node, port, command: &str| {
        let host = format!("{NAME}-node-{node}.{NAME}-headless");
        world
            .shell(&format!("REDISCLI_AUTH={PASSWORD} valkey-cli -e -h {host} -p {port} {command}"))
    };
    eventually(|| call(0, 26379, "sentinel failover orders"))?;
    for node in 0..3 {
        eventually(|| {
            let primary = call(node, 26379, "sentinel get-master-addr-by-name orders")?;
            ensure!(!primary.contains("node-0"), "Sentinel {node} names {primary}");
            Ok(())
        })?;
    }
    eventually(|| mentions(&call(0, 6379, "role")?, &["slave"]))
}

pub fn uninstall(world: &World) -> Result<()> {
    world
        .kubectl(&[
            "delete",
            "statefulsets,services,secrets",
            "--selector=release=web",
            "--cascade=foreground",
        ])
        .map(drop)
}
