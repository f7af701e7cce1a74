//! The `CLUSTER` subcommands that the operator and the agent use.

use std::net::IpAddr;

use valkey_topology::{Failover, MigrationState, NodeId, OpenSlot, Operation};

use super::Network;
use super::server::Link;
use crate::Millis;

pub const LOADING: &str = "it is loading";
const BAN: Millis = 60_000;
const SWITCH_OVER: Millis = 5000;

type Reply = Result<(), &'static str>;

fn refuse_if(condition: bool, error: &'static str) -> Reply {
    if condition { Err(error) } else { Ok(()) }
}

impl Network {
    pub fn run(&mut self, ip: IpAddr, operation: &Operation) -> Reply {
        let now = self.now;
        let server = self.servers.get_mut(&ip).ok_or("connection refused")?;
        refuse_if(server.is_loading(now), LOADING)?;
        let file = &mut server.file;
        match operation {
            Operation::SetEpoch(epoch) => {
                refuse_if(
                    file.entries.len() > 1 || file.me().epoch != 0,
                    "the node knows others or has an epoch",
                )?;
                (file.me_mut().epoch, file.current_epoch) =
                    (*epoch, file.current_epoch.max(*epoch));
            }
            Operation::BumpEpoch => file.bump_epoch(),
            Operation::DropSlots(slots) => file
                .entries
                .values_mut()
                .for_each(|entry| entry.slots = entry.slots.difference(slots)),
            Operation::AddSlots(slots) => {
                refuse_if(
                    file.owners().any(|(_, owner)| owner.slots.overlaps(slots)),
                    "slot is already busy",
                )?;
                file.me_mut().slots = file.me().slots.union(slots);
            }
            Operation::Meet { ip: other, .. } => self.meet(ip, *other),
            Operation::Replicate(primary) => {
                let entry = file.entries.get(primary).ok_or("unknown node")?;
                refuse_if(
                    *primary == file.id || entry.follows.is_some(),
                    "can only replicate another primary",
                )?;
                let is_empty = file.me().slots.is_empty() && server.keys.is_empty();
                refuse_if(server.follows().is_none() && !is_empty, "the node must be empty")?;
                server.follow(*primary);
                self.broadcast(ip);
            }
            Operation::Forget(id) => {
                refuse_if(
                    *id == file.id || file.me().follows == Some(*id),
                    "cannot forget myself or my primary",
                )?;
                let is_banned = server.banned.get(id).is_some_and(|&until| until >= now);
                refuse_if(file.entries.remove(id).is_none() && !is_banned, "unknown node")?;
                file.open.retain(
                    |_,
                     &mut (OpenSlot::Migrating { to: other, .. }
                     | OpenSlot::Importing { from: other, .. })| other != *id,
                );
                server.banned.insert(*id, now + BAN);
                server.failed.remove(id);
            }
            Operation::Migrate { slots, to } => return self.queue_job(ip, slots, *to),
            Operation::CancelMigrations => {
                refuse_if(
                    !server.jobs.iter().any(|job| job.told.is_running()),
                    "no migrations ongoing",
                )?;
                for job in server.jobs.iter_mut().filter(|job| job.told.is_running()) {
                    (job.told.state, job.told.updated) =
                        (MigrationState::Failed("cancelled".to_owned()), now / 1000);
                }
            }
            Operation::Stabilize(slot) => drop(file.open.remove(slot)),
            Operation::Failover(how) => {
                server.failover_requests += 1;
                let primary = server.follows().ok_or("not a replica")?;
                return self.fail_over(ip, primary, *how);
            }
        }
        Ok(())
    }

    fn meet(&mut self, ip: IpAddr, other: IpAddr) {
        let Some(theirs) = self.dial(ip, Some(other)).map(|other| other.file.id) else { return };
        let (now, ours) = (self.now, self.servers[&ip].file.id);
        self.server(ip).introduce(theirs, Some(other), now);
        self.server(other).introduce(ours, Some(ip), now);
        self.exchange(ip, other);
    }

    fn fail_over(&mut self, ip: IpAddr, primary: NodeId, how: Failover) -> Reply {
        match how {
            Failover::Takeover => self.take_over(ip),
            Failover::Force => self.stand(ip, true),
            Failover::Coordinated => {
                let server = &self.servers[&ip];
                refuse_if(server.failed.contains_key(&primary), "the primary is down")?;
                let address = server.file.entries.get(&primary).and_then(|entry| entry.ip);
                let paused = self
                    .dial(ip, address)
                    .filter(|old| old.file.id == primary)
                    .ok_or("the primary is down")?;
                let can_catch_up =
                    server.link == Link::Up { run: paused.run } && self.reaches(paused.ip, ip);
                let (old, until) = (paused.ip, self.now + SWITCH_OVER);
                self.server(old).paused_until = until;
                self.server(ip).coordinated_failovers += 1;
                if can_catch_up {
                    self.copy(ip);
                    self.stand(ip, true);
                }
            }
        }
        Ok(())
    }
}
