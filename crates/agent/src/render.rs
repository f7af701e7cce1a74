//! Completes `valkey.conf` with what only this pod knows.

use std::path::Path;

use valkey_operator_agent_core::{ServerStart, Values};
use valkey_operator_contract::{Settings, port, quote};
use valkey_topology::{Endpoint, Version};

use crate::mounted::Mounted;
use crate::pod::Pod;
use crate::{access, bundle, nodes_folder};

pub fn server_config(
    pod: &Pod,
    mounted: &Mounted,
    shared: &Settings,
    credentials: Values,
    start: ServerStart,
) -> String {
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
            (
                "cluster-config-file",
                nodes_folder::link(&pod.run).join(nodes_folder::FILE).display().to_string(),
            ),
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
    settings.extend(start.settings);
    let bundled = bundle::modules(Path::new("/"), shared);
    settings.extend(bundled.iter().map(|module| ("loadmodule", module.display().to_string())));
    let mut text = format!("{}{}\n{}", lines(start.defaults), shared.0, lines(settings));
    if start.is_detached_replica {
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
