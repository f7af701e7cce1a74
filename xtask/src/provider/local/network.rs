//! The cluster's private network: a bridge in the control plane's sandbox, and a link to each node.
//! Nothing joins it to the host's, so every cluster can use the same addresses.

use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::Result;

use super::node::Node;
use super::sandbox::Sandbox;
use super::{Local, control_plane};
use crate::process::Run;

pub const CONTROL_PLANE: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 1);
pub const API_SERVER: SocketAddrV4 = SocketAddrV4::new(CONTROL_PLANE, 6443);
pub const API_SERVICE: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);
pub const SERVICE_RANGE: &str = "10.96.0.0/16";
pub const POD_RANGE: &str = "10.244.0.0/16";

pub fn node_address(number: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 200, 0, 10 + number)
}

pub fn pod_range_of(number: u8) -> String {
    format!("10.244.{number}.0/24")
}

/// Fixed, so that neighbours' caches stay right when a node leaves or returns.
fn hardware_address(address: Ipv4Addr) -> String {
    format!("02:00:00:00:00:{:02x}", address.octets()[3])
}

pub fn create_bridge(control: &Sandbox) -> Result<()> {
    let hardware_address = hardware_address(CONTROL_PLANE);
    control.run("ip link set lo up")?;
    control.run(&format!("ip link add nodes address {hardware_address} up type bridge"))?;
    control.run(&format!("ip address add {CONTROL_PLANE}/24 dev nodes"))?;
    control.run("sysctl -w net.ipv4.ip_forward=1")?;
    // Pod traffic between nodes is routed here, and should not be taught a short cut.
    control.run("sysctl -w net.ipv4.conf.all.send_redirects=0 net.ipv4.conf.nodes.send_redirects=0")
}

pub fn connect(control: &Sandbox, node: &Node, sandbox: &Sandbox) -> Result<()> {
    let (link, address) = (node.name(), node_address(node.number));
    // The kernel drops a dead node's link in its own time, so this may or may not find one.
    control.run(&format!("ip link delete {link}")).ok();
    // Stays among the host's processes, where the node's PID has its meaning.
    control
        .enter_only(&["--net"])
        .args(["ip", "link", "add", &link, "type", "veth", "peer", "name", "eth0"])
        .args(["address", &hardware_address(address), "netns", &sandbox.pid().to_string()])
        .run_quietly()?;
    control.run(&format!("ip link set {link} master nodes up"))?;
    control.run(&format!("ip route replace {} via {address}", pod_range_of(node.number)))?;

    sandbox.run("ip link set lo up")?;
    sandbox.run("ip link set eth0 up")?;
    sandbox.run(&format!("ip address add {address}/24 dev eth0"))?;
    sandbox.run(&format!("ip route add default via {CONTROL_PLANE}"))?;
    sandbox.run("sysctl -w net.ipv4.ip_forward=1")
}

/// The control plane has no kube-proxy, so it borrows that of a running node.
pub fn route_services(cluster: &Local) -> Result<()> {
    let Some(node) = cluster.nodes().find(|node| node.sandbox().is_ok()) else { return Ok(()) };
    control_plane::sandbox(cluster)?
        .run(&format!("ip route replace {SERVICE_RANGE} via {}", node_address(node.number)))
}
