//! Completes `valkey.conf` and the ACL file with what only this pod knows.

use std::fs;

use anyhow::{Context, Result};
use valkey_operator_contract::{Settings, file, port, quote, user};
use valkey_topology::Version;
use valkey_topology::guard::Probation;

use crate::fence;
use crate::mounted::Mounted;
use crate::pod::Pod;

pub fn server_config(
    pod: &Pod,
    mounted: &Mounted,
    shared: &Settings,
    probation: Probation,
) -> String {
    let mut settings = vec![
        ("port", port::CLIENT.to_string()),
        ("tls-port", port::TLS.to_string()),
        ("cluster-port", port::BUS.to_string()),
        ("cluster-announce-ip", pod.ip.to_string()),
        ("dir", pod.data.display().to_string()),
        ("aclfile", pod.acl_file().display().to_string()),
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
    settings.extend(fence::values(shared, probation, false, false));
    format!("{}\n{}", shared.0, lines(settings))
}

pub fn lines(settings: impl IntoIterator<Item = (&'static str, String)>) -> String {
    settings
        .into_iter()
        .map(|(name, value)| format!("{name} {}\n", quote(value.as_bytes())))
        .collect()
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

/// Only this shard's replication user may copy, and it is off until the server is admitted.
///
/// Before the server has started its version is unknown, so it gets what every version reads.
pub fn acl(mounted: &Mounted, version: Version, admitted: bool) -> String {
    let shared = if version.migrates_atomically() { &mounted.users_9 } else { &mounted.users };
    let name = user::replication(mounted.me.shard);
    let state = if admitted { "on" } else { "off" };
    let own = format!(
        "user {name} {state} >{} +ping +psync +sync +replconf",
        mounted.replication_password
    );
    let others = shared.lines().filter(|line| user_of(line) != name);
    others.chain([own.as_str()]).flat_map(|line| [line, "\n"]).collect()
}

pub fn user_of(line: &str) -> &str {
    line.split(' ').nth(1).unwrap_or_default()
}

pub fn write_acl(pod: &Pod, text: &str) -> Result<()> {
    fs::write(pod.acl_file(), text).context("cannot write the ACL file")
}
