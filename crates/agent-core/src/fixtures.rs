//! Views of servers, for tests. Node 1 is the primary.

use std::net::IpAddr;

use std::sync::Arc;
use std::time::Duration;

use valkey_operator_contract::MemberId;
use valkey_topology::NodeView;

use crate::Config;

pub fn config() -> Config {
    Config {
        node: Arc::default(),
        settings: Arc::default(),
        me: MemberId { shard: 0, ordinal: 0 },
        ip: ip(1),
        namespace: None,
        has_volume: false,
        grace: Duration::ZERO,
        memory_bytes: 1 << 30,
    }
}

pub fn id(number: u8) -> String {
    number.to_string().repeat(40)
}

pub fn ip(number: u8) -> IpAddr {
    IpAddr::from([10, 0, 0, number])
}

/// `role` is the flags and the primary's ID, and `claim` the epoch, link and slots.
pub fn line(number: u8, role: &str, claim: &str) -> String {
    format!("{} {}:6379@16379 {role} 0 0 {claim}\n", id(number), ip(number))
}

pub fn view(number: u8, nodes: String, info: &str) -> NodeView {
    let info = format!(
        "valkey_version:9.1.0\nrun_id:r\nmaster_replid:history\n{}",
        info.replace(' ', "\n")
    );
    NodeView::new(ip(number), info.parse().unwrap(), nodes.parse().unwrap())
}

pub fn replica(number: u8, primary_flags: &str, info: &str) -> NodeView {
    let nodes = line(number, &format!("myself,slave {}", id(1)), "5 connected")
        + &line(1, &format!("{primary_flags} -"), "5 connected 0-16383");
    view(number, nodes, &format!("role:slave {info}"))
}
