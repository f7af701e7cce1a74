//! Completes `valkey.conf` and the ACL file with what only this pod knows.

use std::fs;

use anyhow::{Context, Result};
use valkey_operator_contract::{file, port, quote, user};
use valkey_topology::guard::{FENCE_LAG, Probation};

use crate::mounted::Mounted;
use crate::pod::Pod;

pub const MIN_REPLICAS: &str = "min-replicas-to-write";

pub fn write_server_config(pod: &Pod, mounted: &Mounted, probation: Probation) -> Result<()> {
    let mut settings = vec![
        ("port", port::CLIENT.to_string()),
        ("tls-port", port::TLS.to_string()),
        ("cluster-port", port::BUS.to_string()),
        ("cluster-announce-ip", pod.ip.to_string()),
        ("dir", pod.data.display().to_string()),
        ("aclfile", pod.acl_file().display().to_string()),
        (MIN_REPLICAS, mounted.min_replicas(probation, false).to_owned()),
        ("primaryuser", user::replication(mounted.me.shard)),
    ];
    let fixed = [
        ("cluster-enabled", "yes"),
        // A replica that wandered to another shard would leave its StatefulSet's shard short.
        ("cluster-allow-replica-migration", "no"),
        ("protected-mode", "no"),
        ("tls-cluster", "yes"),
        ("tls-replication", "yes"),
        // Clients need no certificate. The bus demands one regardless.
        ("tls-auth-clients", "no"),
    ];
    settings.extend(fixed.map(|(name, value)| (name, value.to_owned())));
    settings.extend(credentials(pod, mounted));
    if mounted.config.members.len() == 1 {
        settings.push(("min-replicas-max-lag", FENCE_LAG.as_secs().to_string()));
        settings.push(("repl-ping-replica-period", "1".to_owned()));
    }
    let own = settings.iter().map(|(name, value)| format!("{name} {}\n", quote(value.as_bytes())));
    let text: String = [format!("{}\n", mounted.settings)].into_iter().chain(own).collect();
    fs::write(pod.server_config_file(), text).context("cannot write the server's configuration")
}

/// Setting these again makes a running server read the certificate files anew.
pub fn credentials(pod: &Pod, mounted: &Mounted) -> [(&'static str, String); 4] {
    let path = |name: &str| pod.config.join(name).display().to_string();
    [
        ("tls-ca-cert-file", path(file::CA)),
        ("tls-cert-file", path(file::CERTIFICATE)),
        ("tls-key-file", path(file::KEY)),
        ("primaryauth", mounted.replication_password.clone()),
    ]
}

/// Only this shard's replication user exists here, and it is off until the server is admitted.
/// Returns the text, for a server that is already running.
pub fn write_acl(pod: &Pod, mounted: &Mounted, admitted: bool) -> Result<String> {
    let name = user::replication(mounted.me.shard);
    let state = if admitted { "on" } else { "off" };
    let text = format!(
        "{}user {name} {state} >{} +ping +psync +sync +replconf\n",
        mounted.users, mounted.replication_password
    );
    fs::write(pod.acl_file(), &text).context("cannot write the ACL file")?;
    Ok(text)
}
