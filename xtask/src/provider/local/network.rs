//! The cluster's private network: a bridge in the control plane's sandbox, and a link to each node.
//! Nothing joins it to the host's, so every cluster can use the same addresses.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::node::Node;
use super::sandbox::Sandbox;
use super::{Local, control_plane};
use crate::process::Run;

pub const API_PORT: u16 = 6443;

/// The control plane's number on the bridge.
const CONTROL_PLANE: u8 = 1;

/// Nodes, pods and Services have addresses of this one family.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Network {
    Ipv4,
    Ipv6,
}

impl Network {
    pub fn control_plane(self) -> IpAddr {
        self.on_bridge(CONTROL_PLANE)
    }

    pub fn api_server(self) -> SocketAddr {
        SocketAddr::new(self.control_plane(), API_PORT)
    }

    pub fn node_address(self, number: u8) -> IpAddr {
        self.on_bridge(node_on_bridge(number))
    }

    pub fn api_service(self) -> &'static str {
        match self {
            Self::Ipv4 => "10.96.0.1",
            Self::Ipv6 => "fd00:10:96::1",
        }
    }

    pub fn service_range(self) -> &'static str {
        match self {
            Self::Ipv4 => "10.96.0.0/16",
            Self::Ipv6 => "fd00:10:96::/112",
        }
    }

    pub fn pod_range(self) -> &'static str {
        match self {
            Self::Ipv4 => "10.244.0.0/16",
            Self::Ipv6 => "fd00:10:244::/56",
        }
    }

    pub fn pod_range_of(self, number: u8) -> String {
        match self {
            Self::Ipv4 => format!("10.244.{number}.0/24"),
            Self::Ipv6 => format!("fd00:10:244:{number:x}::/64"),
        }
    }

    pub fn create_bridge(self, control: &Sandbox) -> Result<()> {
        let hardware_address = hardware_address(CONTROL_PLANE);
        self.make_router(control)?;
        control.run(&format!("ip link add nodes address {hardware_address} up type bridge"))?;
        self.add_address(control, "nodes", self.control_plane())?;
        // Pod traffic between nodes is routed here, and should not be taught a short cut.
        // On IPv6 the nodes ignore redirects, as all routers do.
        control.run(
            "sysctl -w net.ipv4.conf.all.send_redirects=0 net.ipv4.conf.nodes.send_redirects=0",
        )
    }

    pub fn connect(self, control: &Sandbox, node: &Node, sandbox: &Sandbox) -> Result<()> {
        let (link, address) = (node.name(), self.node_address(node.number));
        let hardware_address = hardware_address(node_on_bridge(node.number));
        self.make_router(sandbox)?;
        // The kernel drops a dead node's link in its own time, so this may or may not find one.
        control.run(&format!("ip link delete {link}")).ok();
        // Stays among the host's processes, where the node's PID has its meaning.
        control
            .enter_only(&["--net"])
            .args(["ip", "link", "add", &link, "type", "veth", "peer", "name", "eth0"])
            .args(["address", &hardware_address, "netns", &sandbox.pid().to_string()])
            .run_quietly()?;
        control.run(&format!("ip link set {link} master nodes up"))?;
        control
            .run(&format!("ip route replace {} via {address}", self.pod_range_of(node.number)))?;

        sandbox.run("ip link set eth0 up")?;
        self.add_address(sandbox, "eth0", address)?;
        sandbox.run(&format!("ip route add default via {}", self.control_plane()))
    }

    /// The control plane has no kube-proxy, so it borrows that of a running node.
    pub fn route_services(self, cluster: &Local) -> Result<()> {
        let Some(node) = cluster.nodes().find(|node| node.sandbox().is_ok()) else { return Ok(()) };
        let (range, node) = (self.service_range(), self.node_address(node.number));
        control_plane::sandbox(cluster)?.run(&format!("ip route replace {range} via {node}"))
    }

    fn on_bridge(self, host: u8) -> IpAddr {
        match self {
            Self::Ipv4 => [10, 200, 0, host].into(),
            Self::Ipv6 => [0xfd00, 0x10, 0x200, 0, 0, 0, 0, u16::from(host)].into(),
        }
    }

    /// Comes before the sandbox has links, since they take their settings from these.
    fn make_router(self, sandbox: &Sandbox) -> Result<()> {
        sandbox.run("ip link set lo up")?;
        sandbox.run(match self {
            Self::Ipv4 => "sysctl -w net.ipv4.ip_forward=1",
            // Nothing could bind to a new address while the kernel looked for a duplicate of it.
            Self::Ipv6 => {
                "sysctl -w net.ipv6.conf.all.forwarding=1 net.ipv6.conf.default.accept_dad=0"
            }
        })
    }

    fn add_address(self, sandbox: &Sandbox, link: &str, address: IpAddr) -> Result<()> {
        sandbox.run(&match self {
            Self::Ipv4 => format!("ip address add {address}/24 dev {link}"),
            Self::Ipv6 => format!("ip address add {address}/64 dev {link} nodad"),
        })
    }
}

impl fmt::Display for Network {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Ipv4 => "IPv4",
            Self::Ipv6 => "IPv6",
        })
    }
}

fn node_on_bridge(number: u8) -> u8 {
    10 + number
}

/// Fixed, so that neighbours' caches stay right when a node leaves or returns.
fn hardware_address(host: u8) -> String {
    format!("02:00:00:00:00:{host:02x}")
}
