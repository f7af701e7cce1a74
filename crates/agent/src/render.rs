//! Completes `valkey.conf` with what only this pod knows.

use valkey_operator_contract::{Settings, port, quote};
use valkey_topology::guard::{Admission, Candidacy, Probation, Start};
use valkey_topology::{Endpoint, Version};

use crate::access::{self, Values};
use crate::fence::{self, Standing};
use crate::mounted::Mounted;
use crate::pod::Pod;

pub const DISKLESS_LOAD: &str = "repl-diskless-load";

pub fn server_config(
    pod: &Pod,
    mounted: &Mounted,
    shared: &Settings,
    credentials: Values,
    start: &Start,
) -> String {
    let standing = Standing {
        probation: Probation::at(start),
        candidacy: Candidacy::default(),
        in_single_shard: false,
        granted: false,
        serves_replicas: Admission::at(start) == Admission::Admitted,
    };
    let mut settings = vec![
        ("tls-port", port::TLS.to_string()),
        ("dir", pod.data.display().to_string()),
        ("aclfile", pod.acl_file().display().to_string()),
        ("protected-mode", "no".to_owned()),
    ];
    settings.extend(match mounted.config.replication_mode {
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
    settings.extend(credentials);
    settings.extend(access::announcement(
        pod,
        mounted,
        Version::default(),
        mounted.config.tls.announces_names,
    ));
    settings.extend(fence::values(shared, &mounted.config, standing));
    // A full sync would go through the node's disk. This way keeps the old copy until the new one is whole.
    let defaults = pod.is_memory_only(shared).then(|| (DISKLESS_LOAD, "swapdb".to_owned()));
    let mut text = format!("{}{}\n{}", lines(defaults), shared.0, lines(settings));
    if mounted.config.replication_mode && !standing.serves_replicas {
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
