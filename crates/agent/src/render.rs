//! Completes `valkey.conf` with what only this pod knows.

use std::path::Path;
use std::time::{Duration, SystemTime};

use valkey_operator_agent_core::{Now, ServerStart, Values};
use valkey_operator_contract::{Settings, port, quote};
use valkey_topology::Endpoint;

use crate::announcement::Announcement;
use crate::mounted::Mounted;
use crate::pod::Pod;
use crate::{bundle, nodes_folder};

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
    let at_start = Now { elapsed: Duration::ZERO, wall: SystemTime::now() };
    settings.extend(Announcement::new(&pod.identity.name, &mounted.config).values(
        &mounted.config,
        None,
        at_start,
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
