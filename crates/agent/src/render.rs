//! Completes `valkey.conf` and the ACL file with what only this pod knows.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use valkey_operator_contract::{Settings, file, port, quote, user};
use valkey_topology::guard::{Admission, Probation, Start};
use valkey_topology::{Endpoint, Version};

use crate::fence::{self, Standing};
use crate::mounted::Mounted;
use crate::pod::Pod;

pub type Credentials = BTreeMap<&'static str, String>;

pub fn server_config(pod: &Pod, mounted: &Mounted, shared: &Settings, start: &Start) -> String {
    let standing = Standing {
        probation: Probation::at(start),
        in_lone_shard: false,
        granted: false,
        admitted: Admission::at(start) == Admission::Admitted,
    };
    let mut settings = vec![
        ("port", port::CLIENT.to_string()),
        ("tls-port", port::TLS.to_string()),
        ("dir", pod.data.display().to_string()),
        ("aclfile", pod.acl_file().display().to_string()),
        ("protected-mode", "no".to_owned()),
        // Clients need no certificate. The bus demands one regardless.
        ("tls-auth-clients", "no".to_owned()),
    ];
    settings.extend(match mounted.config.standalone {
        true => vec![("replica-announce-ip", pod.ip.to_string())],
        false => vec![
            ("cluster-enabled", "yes".to_owned()),
            ("cluster-port", port::BUS.to_string()),
            ("cluster-announce-ip", pod.ip.to_string()),
            // A replica that wandered to another shard would leave its StatefulSet's shard short.
            ("cluster-allow-replica-migration", "no".to_owned()),
            ("tls-cluster", "yes".to_owned()),
        ],
    });
    settings.extend(credentials(pod, mounted));
    settings.extend(fence::values(shared, &mounted.config, standing));
    let mut text = format!("{}\n{}", shared.0, lines(settings));
    if mounted.config.standalone && !standing.admitted {
        let Endpoint { host, port } = Endpoint::nowhere();
        text += &format!("replicaof {host} {port}\n");
    }
    text
}

pub fn lines(settings: impl IntoIterator<Item = (&'static str, String)>) -> String {
    settings
        .into_iter()
        .map(|(name, value)| format!("{name} {}\n", quote(value.as_bytes())))
        .collect()
}

/// Setting these again makes a running server read the certificate files anew.
pub fn credentials(pod: &Pod, mounted: &Mounted) -> Credentials {
    let path = |name: &str| pod.config.join(name).display().to_string();
    [
        ("tls-ca-cert-file", path(file::CA)),
        ("tls-cert-file", path(file::CERTIFICATE)),
        ("tls-key-file", path(file::KEY)),
        ("tls-client-cert-file", path(file::CERTIFICATE)),
        ("tls-client-key-file", path(file::KEY)),
        ("tls-replication", "yes".to_owned()),
        ("primaryuser", user::replication(mounted.me.shard)),
        ("primaryauth", mounted.replication_password.clone()),
    ]
    .into()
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
