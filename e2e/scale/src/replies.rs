//! A settled node's view, in Valkey's words.

use std::sync::LazyLock;

use valkey_operator_contract::port;
use valkey_topology::{NodeEntry, NodeView, Slot};

use crate::servers::Member;

/// A real `INFO` has about this many more fields, which the operator has to read past.
static OTHER_FIELDS: LazyLock<String> = LazyLock::new(|| {
    (0..210).map(|number| format!("a_field_of_no_interest_{number}:12345\r\n")).collect()
});

pub fn info(view: &NodeView, member: &Member) -> String {
    let (info, addresses) = (&view.info, &member.mounted.addresses);
    let mut lines = vec![
        format!("valkey_version:{}", info.version),
        format!("run_id:{}", info.run_id),
        format!("config_file:{}", member.identity.config_file_name()),
        format!("uptime_in_seconds:{}", info.uptime_seconds),
        format!("server_time_usec:{}000", info.clock_ms),
        format!("master_replid:{}", info.position.replication_id),
        format!("master_repl_offset:{}", info.position.offset),
        "cluster_enabled:1".to_owned(),
    ];
    lines.extend(info.upstream.map(|_| "role:slave\r\nmaster_link_status:up".to_owned()));
    lines.extend(info.replicas.iter().enumerate().map(|(number, replica)| {
        format!(
            "slave{number}:ip={},state=online,offset={},lag=0",
            addresses[&replica.ip], replica.offset
        )
    }));
    lines.join("\r\n") + "\r\n" + &OTHER_FIELDS
}

pub fn cluster_info(view: &NodeView) -> String {
    format!(
        "cluster_state:ok\r\ncluster_slots_ok:{}\r\ncluster_known_nodes:{}\r\ncluster_current_epoch:{}\r\n",
        Slot::COUNT,
        view.nodes.all().count(),
        view.info.current_epoch
    )
}

pub fn cluster_nodes(view: &NodeView, member: &Member) -> String {
    let line = |entry: &NodeEntry| {
        let NodeEntry { id, answered_ms, epoch, slots, .. } = entry;
        let ip = entry.address.ip.map(|ip| member.mounted.addresses[&ip].to_string());
        let ip = ip.unwrap_or_default();
        let myself = if *id == view.id() { "myself," } else { "" };
        let role =
            entry.follows().map_or("master -".to_owned(), |primary| format!("slave {primary}"));
        let (tls, bus) = (port::TLS, port::BUS);
        format!(
            "{id} {ip}:{tls}@{bus},{ip} {myself}{role} 0 {answered_ms} {epoch} connected {slots}\n"
        )
    };
    view.nodes.all().map(line).collect()
}
