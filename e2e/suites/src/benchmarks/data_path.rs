//! Pipelined writes to a primary with one replica, beside bare servers that differ in one thing each.
//!
//! Throughput drifts by a third from run to run, so the pairs take turns in a rotating order, and each run is compared with
//! the bare pair's in the same round.

use anyhow::{Context, Result};
use serde_json::json;

use crate::harness::{World, idle_container};

crate::runner::cases! {
    shared: [],
    alone: [pipelined_writes],
}

const ROUNDS: usize = 21;
const LOAD: &str = "-t set -d 512 -P 16 -n 400000 -r 100000 --csv";
const TLS: &str = "--tls-cert-file /files/tls.crt --tls-key-file /files/tls.key --tls-ca-cert-file /files/ca.crt --tls-auth-clients no --tls-replication yes";

fn pipelined_writes(world: &World) -> Result<()> {
    let mut ours = Vec::new();
    for mode in ["Replication", "Cluster"] {
        let spec = json!({"mode": mode, "shards": 1, "scheduling": world.on_two_nodes()});
        let cluster = world.create(&mode.to_lowercase(), spec)?;
        cluster.ready()?;
        let (ip, password) = (world.ip_of(&cluster.primary(0)?)?, cluster.password()?);
        ours.push((format!("ours in {mode} mode"), format!("-h {ip} -a {password}")));
    }
    let ip = start_bare_pairs(world)?;
    let bare =
        ["bare", "bare, replicating over TLS", "bare, in cluster mode", "bare, with io-threads 2"];
    let bare =
        (7000..).zip(bare).map(|(port, what)| (what.to_owned(), format!("-h {ip} -p {port}")));
    let pairs: Vec<_> = bare.chain(ours).collect();

    world.visitor("shell")?;
    let run = |(_, server): &(String, String)| {
        let table = world.shell(&format!("valkey-benchmark {server} {LOAD} 2>/dev/null"))?;
        let rate = table.lines().last().and_then(|row| row.split('"').nth(3)?.parse::<f64>().ok());
        rate.with_context(|| format!("no rate in {table}"))
    };
    let round = |number: usize| {
        let mut order: Vec<_> = pairs.iter().collect();
        order.rotate_left(number % pairs.len());
        let mut rates = order.into_iter().map(run).collect::<Result<Vec<_>>>()?;
        rates.rotate_right(number % pairs.len());
        anyhow::Ok(rates)
    };
    let rounds = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
    for (index, (what, _)) in pairs.iter().enumerate() {
        let [_, rate, _] = quartiles(rounds.iter().map(|round| round[index]).collect());
        let [low, share, high] = quartiles(rounds.iter().map(|it| it[index] / it[0]).collect());
        println!(
            "        {what}: {rate:.0} a second; {share:.2} of bare, with quartiles {low:.2} and {high:.2}"
        );
    }
    Ok(())
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}

/// On ports from 7000 of two pods, which are placed like ours. Returns the address of the primaries' pod.
fn start_bare_pairs(world: &World) -> Result<String> {
    for (pod, node) in ["primaries", "replicas"].into_iter().zip(&world.site.nodes[1..]) {
        let mut container = idle_container("valkey");
        container["volumeMounts"] = json!([{"name": "files", "mountPath": "/files"}]);
        let spec = json!({
            "nodeName": node,
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 999, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
            "volumes": [{"name": "files", "secret": {"secretName": "cluster.nodes"}}],
        });
        world.apply(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod}, "spec": spec}),
        )?;
    }
    world.kubectl(&["wait", "--for=condition=Ready", "pod/primaries", "pod/replicas"])?;
    let ip = world.ip_of("primaries")?;
    let start = "valkey-server --save '' --daemonize yes --pidfile '' --dir /tmp --protected-mode no --repl-diskless-sync-delay 0 --port";
    let primaries = format!(
        "{start} 7000; {start} 7001 --tls-port 7101 {TLS}; {start} 7002 --cluster-enabled yes; {start} 7003 --io-threads 2
         sleep 1; valkey-cli -e -p 7002 cluster addslotsrange 0 16383"
    );
    let replicas = format!(
        "{start} 7000 --replicaof {ip} 7000; {start} 7001 --replicaof {ip} 7101 {TLS}
         {start} 7002 --cluster-enabled yes; {start} 7003 --replicaof {ip} 7003
         sleep 1; valkey-cli -e -p 7002 cluster meet {ip} 7002
         sleep 2; valkey-cli -e -p 7002 cluster replicate $(valkey-cli -h {ip} -p 7002 cluster myid)
         sleep 3; for port in 7000 7001 7002 7003; do valkey-cli -p $port role | grep -qx connected; done"
    );
    for (pod, script) in [("primaries", primaries), ("replicas", replicas)] {
        world.kubectl(&["exec", pod, "--", "sh", "-ec", &script])?;
    }
    Ok(ip)
}
