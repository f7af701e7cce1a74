//! Which pod a command is for, going by the resource's status.

use std::fmt;

use anyhow::{Context, Result};
use valkey_operator_api::{MemberRole, MemberState, MemberStatus, ShardStatus};
use valkey_topology::{Slot, SlotSet};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target<'a> {
    pub shard: u16,
    pub pod: &'a str,
}

impl<'a> Target<'a> {
    /// The named pod, or else a primary that is ready.
    pub fn first(shards: &'a [ShardStatus], pod: Option<&str>) -> Result<Self> {
        let find = |is_wanted: &dyn Fn(&MemberStatus) -> bool| {
            shards.iter().find_map(|shard| Self::find(shard, is_wanted))
        };
        match pod {
            Some(pod) => find(&|member| member.name == pod)
                .with_context(|| format!("{pod} is not one of the cluster's pods")),
            None => find(&|member| is_primary(member) && member.state == MemberState::Ready)
                .context("no primary is ready: name a pod with --pod"),
        }
    }

    /// Or the last one, which may answer although the operator cannot see it.
    pub fn primary_of(shard: &'a ShardStatus) -> Option<Self> {
        let was_primary = |member: &MemberStatus| shard.primary.as_ref() == Some(&member.name);
        Self::find(shard, &is_primary).or_else(|| Self::find(shard, &was_primary))
    }

    fn find(shard: &'a ShardStatus, is_wanted: &dyn Fn(&MemberStatus) -> bool) -> Option<Self> {
        let member = shard.members.iter().find(|member| is_wanted(member))?;
        Some(Self { shard: shard.index, pod: &member.name })
    }
}

fn is_primary(member: &MemberStatus) -> bool {
    member.role == Some(MemberRole::Primary)
}

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shard {}, pod {}", self.shard, self.pod)
    }
}

/// A `MOVED` or `ASK` error.
#[derive(Debug, PartialEq)]
pub struct Redirect {
    /// Absent for `ASK`, which leads to a node that does not own the slot yet.
    slot: Option<Slot>,
    pub address: String,
}

impl Redirect {
    /// In what `valkey-cli -e` has written to its standard error.
    pub fn among(errors: &[u8]) -> Option<Self> {
        let line = str::from_utf8(errors).ok()?.trim_end().lines().last()?;
        let [kind @ ("MOVED" | "ASK"), slot, address] = line.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let slot = slot.parse().ok()?;
        Some(Self { slot: (kind == "MOVED").then_some(slot), address: address.to_owned() })
    }

    /// The address may be a Service's or an outside one, so the slot is what tells the pod.
    /// Absent if the status is behind the servers.
    pub fn target<'a>(&self, shards: &'a [ShardStatus], tried: &[Target]) -> Option<Target<'a>> {
        let slot = self.slot?;
        let owns = |shard: &&ShardStatus| {
            let slots = shard.slots.as_ref().and_then(|slots| slots.parse::<SlotSet>().ok());
            slots.is_some_and(|slots| slots.contains(slot))
        };
        Target::primary_of(shards.iter().find(owns)?).filter(|target| !tried.contains(target))
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use serde_json::{from_value, json};
    use valkey_operator_test_servers::{Server, Subnet, with_each_version};
    use valkey_operator_wire::Connection;

    use super::*;

    fn shards() -> Vec<ShardStatus> {
        let member = |name, role, state| json!({"name": name, "role": role, "state": state});
        from_value(json!([
            {"index": 0, "slots": "0-8191", "primary": "db-0-1", "members": [
                member("db-0-0", Some("Replica"), "Ready"), member("db-0-1", None, "Unreachable")]},
            {"index": 1, "slots": "8192-16383", "members": [
                member("db-1-0", Some("Replica"), "Ready"), member("db-1-1", Some("Primary"), "Ready")]},
        ]))
        .unwrap()
    }

    #[test]
    fn the_first_pod_is_the_named_one_or_a_primary_that_is_ready() {
        let shards = shards();
        let first = |pod| Target::first(&shards, pod).map(|target| target.to_string()).ok();
        assert_eq!(first(None).unwrap(), "shard 1, pod db-1-1");
        assert_eq!(first(Some("db-0-0")).unwrap(), "shard 0, pod db-0-0");
        assert_eq!(first(Some("db-cache-0-0")), None);
    }

    #[test]
    fn a_redirect_leads_to_the_primary_of_its_slot_once() {
        let shards = shards();
        let next = |error: &str, tried: &[Target]| {
            Redirect::among(error.as_bytes()).unwrap().target(&shards, tried)
        };
        let owner = Target { shard: 0, pod: "db-0-1" };
        assert_eq!(next("MOVED 8191 10.0.0.1:6380\n", &[]), Some(owner));
        assert_eq!(next("MOVED 8191 10.0.0.1:6380\n", &[owner]), None);
        assert_eq!(next("ASK 8191 10.0.0.1:6380\n", &[]), None);
        for error in ["", "ERR no such key\n", "MOVED far away\n", "ERR MOVED 1 a:1\n"] {
            assert_eq!(Redirect::among(error.as_bytes()), None, "{error}");
        }
    }

    #[test]
    #[ignore = "needs valkey-server: run `cargo xtask test`"]
    fn valkey_cli_gives_a_redirect_as_an_error_and_prints_nothing_else() -> Result<()> {
        with_each_version(|program| {
            let (subnet, mut servers) =
                (Subnet::unused(), [Server::new(program)?, Server::new(program)?]);
            let asked = servers[0].start(subnet.host(0), "")?;
            let owner = servers[1].start(subnet.host(1), "")?;
            let mut connection = Connection::open(owner, None)?;
            connection.call(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"])?;
            let (host, port) = (asked.ip().to_string(), asked.port().to_string());
            connection.call(&["CLUSTER", "MEET", &host, &port])?;

            let mut cli = Command::new(program.with_file_name("valkey-cli"));
            cli.args(["-e", "-h", &host, "-p", &port, "get", "a"]);
            for _ in 0..300 {
                let output = cli.output()?;
                if let Some(redirect) = Redirect::among(&output.stderr) {
                    let slot = Some(Slot::of_key(b"a"));
                    assert_eq!(redirect, Redirect { slot, address: owner.to_string() });
                    assert!(output.stdout.is_empty() && !output.status.success());
                    return Ok(());
                }
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
            anyhow::bail!("no redirect came: {:?}", cli.output()?)
        })
    }
}
